# A query's first visit: its sums are held back, so that the most promising rows can be taken first.

cdef inline float opening_limit(
    Operation op, const Probe* probe, const Cell* cell, const float* steps, Py_ssize_t stride,
    Py_ssize_t panels, Py_ssize_t k,
) noexcept nogil:
    """A little above the k-th least held value: the k-th least of the least values of 2k or more groups."""
    cdef Py_ssize_t count = min(panels, ceil_div(2 * k, PANEL)) * PANEL, panel, i = 0
    cdef float[FIRST_ROWS] least
    cdef double[FIRST_ROWS + 8] keys
    # The value at distance 0, so that the keys are not negative. Wild rows' values are raised to it.
    cdef float lowest = -min(probe.square / cell.unit / cell.unit if op == BYTE_DOT else probe.blur, 1e30)
    cdef vi sums
    cdef vf value, floor_value = vf_set(lowest)
    cdef int v
    for panel in range(panels):
        for v in range(TILE_VECTORS):
            sums = vi_load(probe.held + panel * PANEL + v * LANES)
            value = tile_value(op, sums, steps + panel * stride + v * LANES, probe)
            value = vf_min(
                vf_max(value, floor_value),
                vf_set(FLT_MAX) if panel * PANEL < count else as_floats(vi_load(&least[i + v * LANES])),
            )
            vi_store(&least[i + v * LANES], as_bits(value))
        i = i + PANEL if i + PANEL < count else 0
    while 2 * count >= 5 * k and count % (2 * LANES) == 0:
        count //= 2
        for i in range(count // LANES):
            value = vf_min(
                as_floats(vi_load(&least[i * LANES])), as_floats(vi_load(&least[count + i * LANES]))
            )
            vi_store(&least[i * LANES], as_bits(value))
    for i in range(0, count, 8):
        vd_store(&keys[i], vd_sub(vd_load_floats_n(&least[i], count - i), vd_set(lowest)))
    return lowest + kth_smallest(keys, count, k, k // 16, keys)


cdef inline void take_held(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t n, Probe* probe, int32_t extra, uint64_t* taken
) noexcept nogil:
    """Take the held rows that pass and are not yet `taken`."""
    cdef const float* steps = step_of(screen.layout, cell, 0)
    cdef Py_ssize_t stride = panel_words(screen.layout), row
    cdef uint64_t mask
    cdef int i
    for row in range(0, n, 64):
        mask = 0
        for i in range(SPAN // PANEL):
            if row + i * PANEL < n:
                mask |= passing_rows(op, probe, steps, probe.held + row + i * PANEL, extra) << i * PANEL
                steps += stride
        mask &= ~taken[row >> 6]
        taken[row >> 6] = mask
        list_hits(probe.hits, mask, SPAN, cell, row, probe.held + row, extra)
        if probe.hits.n >= SPAN - 8 or row + SPAN >= n:
            take_hits(op, screen, cell, probe)


cdef inline void open_with_best(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t n, Probe* probe
) noexcept nogil:
    """Take the held sums of a query's first n rows: the most promising first, then the rest as usual.

    In row order, the reach would shrink slowly and let several times as many through.
    """
    cdef const Layout* layout = screen.layout
    cdef Pool* pool = probe.pool
    cdef uint32_t start = probe.start
    cdef uint64_t[FIRST_SPANS] taken
    cdef int i
    for i in range(ceil_div(n, SPAN)):
        taken[i] = 0
    probe.limit = opening_limit(
        op, probe, cell, step_of(layout, cell, 0), panel_words(layout), ceil_div(n, PANEL), pool.bench.k,
    )
    pool.trigger = pool.bench.limit
    take_held(op, screen, cell, n, probe, 0, taken)
    serve(screen, 0)
    tighten(pool)
    aim(probe, layout, cell, False)
    take_held(op, screen, cell, n, probe, <int32_t>(<uint32_t>probe.start - start), taken)
    probe.held = NULL
    if probe.reach != pool.reach:
        aim(probe, layout, cell, False)
