# A query's first strip, of which the most promising rows are taken first.

cdef inline float opening_limit(Operation op, const Strip* strip, Py_ssize_t k) noexcept nogil:
    """A little above the k-th least tested value: the k-th least of the least values of 2k or more groups."""
    cdef const Probe* probe = strip.probe
    cdef const Cell* cell = strip.cell
    cdef Py_ssize_t panels = ceil_div(strip.n, PANEL)
    cdef Py_ssize_t count = min(panels, ceil_div(2 * k, PANEL)) * PANEL, panel, i = 0
    cdef float[FIRST_ROWS] least
    cdef double[FIRST_ROWS + 8] keys
    # The value at distance 0, so that the keys are not negative. Wild rows' values are raised to it.
    cdef float lowest = -min(probe.square / cell.unit / cell.unit if op == BYTE_DOT else probe.blur, 1e30)
    cdef vf value, floor_value = vf_set(lowest)
    cdef Test test = test_of(strip)
    cdef int v
    for panel in range(panels):
        for v in range(TILE_VECTORS):
            value = tested_value(op, &test, panel * PANEL + v * LANES)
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


cdef inline void open_with_best(Operation op, Screen* screen, const Strip* strip) noexcept nogil:
    """In row order, the reach would shrink slowly and let several times as many through."""
    cdef Probe* probe = strip.probe
    cdef Pool* pool = probe.pool
    cdef uint64_t[FIRST_SPANS] best, rest
    cdef uint64_t occupied = 0
    cdef Py_ssize_t i
    probe.limit = opening_limit(op, strip, pool.bench.k)
    pool.trigger = pool.bench.limit
    take_passing(op, screen, strip, best, find_passing(op, strip, best))
    take_hits(op, screen, strip.cell, probe, strip.hits)
    serve(screen, 0)
    tighten(pool)
    aim(probe, screen.layout, strip.cell, False)
    find_passing(op, strip, rest)
    for i in range(ceil_div(strip.n, SPAN)):
        rest[i] &= ~best[i]
        occupied |= <uint64_t>(rest[i] != 0) << i
    take_passing(op, screen, strip, rest, occupied)
    if strip.hits.n:
        take_hits(op, screen, strip.cell, probe, strip.hits)
    if probe.reach != pool.reach:
        aim(probe, screen.layout, strip.cell, False)
