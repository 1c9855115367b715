# What becomes of the rows that pass a tile: they are offered to the pool with bounds (bounds.pyx), or, if
# they passed on a projection, first queued for a check of their whole codes.

cdef enum:
    QUEUE = 32  # rows whose whole codes are on their way from memory; a power of 2
    FIRST_ROWS = 2048  # the most rows whose sums a query's first visit holds back
    FIRST_PANELS = FIRST_ROWS >> 4
    TILE_WORDS = TILE * LANES


cdef struct Waiting:
    Probe* probe
    Py_ssize_t slot


cdef struct Screen:
    int32_t[TILE_WORDS] sums  # of the last tile that passed a row; first, to be aligned
    const Layout* layout
    bint own_codes  # of both the rows and the queries, so that sums of codes are exact
    Py_ssize_t piece, pieces  # search only every pieces-th cell, from this one
    Py_ssize_t doubtful, screened  # pairs that passed yet may be out of reach; pairs in all
    int float_visits, setbacks  # cells to go before bytes get another try; their failures in a row
    Py_ssize_t queued, served
    Waiting[QUEUE] queue
    Probe nobody  # fills a tile that is short of queries
    Probe* probes
    Probe** lists  # a batch for each level of the tree
    double* norms  # 8 for each entry of `lists`
    Py_ssize_t batch
    double* points  # projected queries
    Projector projector
    int32_t* panel  # of float32
    double* point
    float* floats
    int32_t* first_sums


cdef void serve(Screen* screen, Py_ssize_t may_wait) noexcept nogil:
    """The products come first, so that no mispredicted test holds up their loads."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t i, first = screen.served, n = screen.queued - first - may_wait
    cdef int32_t[QUEUE] products
    cdef const Waiting* waiting
    for i in range(n):
        waiting = &screen.queue[(first + i) & (QUEUE - 1)]
        products[i] = whole_product(waiting.probe, layout, waiting.slot)
    for i in range(n):
        waiting = &screen.queue[(first + i) & (QUEUE - 1)]
        take_record(waiting.probe, layout, waiting.slot, products[i])
    screen.served = first + n


cdef inline void aim(Probe* probe, const Layout* layout, const Cell* cell, bint floats) noexcept nogil:
    cdef const Pool* pool = probe.pool
    cdef double radius
    if probe.reach != pool.reach:
        follow_reach(probe, layout)
    radius = probe.radius
    # If these rows' keys are whole, a nearer one's is at most the last whole key below the worst so far.
    # That one itself need not be whole: it may be from another segment.
    if ties_lose(pool, layout.first + cell.lowest_row) and keys_are_whole(pool.bench):
        if not layout.projection.m:
            radius = floor(key_of_length(&layout.space, pool.worst) * layout.space.stretch)
            radius += 0.01 - (length_of_key(&layout.space, radius) >= pool.worst)
            radius = min(probe.radius, length_of_key(&layout.space, max(radius, 0)))
    if floats:
        aim_floats(probe, layout, cell, radius)
    elif layout.space.norm == SQUARES:
        aim_squares(probe, cell, radius)
    else:
        aim_grid(probe, layout, cell, radius)


cdef inline double lane_value(Operation op, int32_t total, const float* step, float factor) noexcept nogil:
    """tile_value for one row of a tile other than BYTE_DOT."""
    cdef uint8_t[4] gaps
    cdef float value
    memcpy(gaps, &total, 4)
    memcpy(&value, &total, 4)
    if op == BYTE_GAP:
        return max(gaps[0], gaps[1], gaps[2], gaps[3])
    return step[PANEL] + <double>factor * total if op == BYTE_MIN else value


cdef inline vf tile_value(Operation op, vi total, const float* steps, float factor) noexcept nogil:
    cdef vf x
    if op >= FLOAT_DOT:
        return as_floats(total)
    if op == BYTE_GAP:
        return to_floats(bytes_greatest(total))
    x = to_floats(total)
    if op == BYTE_DOT:
        x = vf_mul(x, as_floats(vi_load(steps)))
    return vf_mul_add(x, vf_set(factor), as_floats(vi_load(steps + PANEL)))


cdef inline uint64_t passing_rows(
    Operation op, const Probe* probe, const float* steps, const int32_t* sums, int32_t extra, Py_ssize_t n
) noexcept nogil:
    """Which of a panel's first n rows pass a query's test, with `extra` added to their sums."""
    cdef uint64_t mask = 0
    cdef vf value
    cdef int v
    for v in range(TILE_VECTORS):
        value = tile_value(
            op, vi_add(vi_load(sums + v * LANES), vi_set(extra)), steps + v * LANES, probe.factor
        )
        mask |= <uint64_t>vf_le(value, vf_set(probe.limit)) << v * LANES
    return mask & ~0ULL >> (64 - min(n, PANEL))


cdef inline void take_row(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* step, int32_t total,
    Probe* probe,
) noexcept nogil:
    """One row of the cell that passed with this sum. The reach may shrink, but the query stays aimed."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t slot = cell.first + row
    cdef double key
    if op == BYTE_DOT and layout.projection.m:
        if screen.queued - screen.served == QUEUE:
            serve(screen, QUEUE // 2)
        prefetch_bytes(record_of(layout, slot), layout.projection.record_size)
        screen.queue[screen.queued & (QUEUE - 1)] = Waiting(probe, slot)
        screen.queued += 1
    elif op == BYTE_DOT and screen.own_codes:
        # Both are codes at step 1 from one origin: |a - b|^2 = |a|^2 + |b|^2 - 2 a.b, all whole and exact.
        key = layout.sizes[slot] + probe.code.size - 2 * (total - probe.bonus)
        offer(probe.pool, key, key, layout.slots[slot])
    elif op == BYTE_DOT:
        take_squares(probe, cell, step[0], step[PANEL], total, layout.slots[slot])
    else:
        take_value(
            probe, layout, cell, op >= FLOAT_DOT, lane_value(op, total, step, probe.factor),
            layout.slots[slot],
        )


cdef inline void take_panel(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* steps, const int32_t* sums,
    Probe* probe,
) noexcept nogil:
    cdef Pool* pool = probe.pool
    cdef uint64_t mask = passing_rows(op, probe, steps, sums, 0, cell.n - row)
    cdef Py_ssize_t i, start = pool.count
    cdef int lane
    while mask:
        lane, mask = first_bit(mask), mask & (mask - 1)
        take_row(op, screen, cell, row + lane, steps + lane, sums[lane], probe)
    if not screen.layout.projection.m:
        for i in range(start, pool.count if pool.count - start > 2 else 0):
            screen.doubtful += pool.high[i] > pool.reach
        offered(pool, start)
    if probe.reach != pool.reach:
        aim(probe, screen.layout, cell, op >= FLOAT_DOT)


cdef void take_tile(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* steps, Probe** group,
    unsigned passing,
) noexcept nogil:
    cdef int q
    while passing:
        q, passing = first_bit(passing), passing & (passing - 1)
        if op < FLOAT_DOT and group[q].held != NULL:
            memcpy(group[q].held + row, &screen.sums[q * PANEL], 4 * PANEL)
        elif op == BYTE_DOT:
            take_panel(BYTE_DOT, screen, cell, row, steps, &screen.sums[q * PANEL], group[q])
        else:
            take_panel(op, screen, cell, row, steps, &screen.sums[q * PANEL], group[q])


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
            value = tile_value(op, sums, steps + panel * stride + v * LANES, probe.factor)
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
    """Take the held rows that pass and are not yet `taken`. Listing them first saves a branch a panel."""
    cdef const float* steps = <const float*>cell.panels + code_words(screen.layout) * PANEL
    cdef Py_ssize_t stride = panel_words(screen.layout), panel, i, row, start, count = 0
    cdef int32_t[FIRST_ROWS + 4] rows
    cdef uint64_t mask
    for panel in range(ceil_div(n, PANEL)):
        row = panel * PANEL
        mask = passing_rows(
            op, probe, steps + panel * stride, probe.held + row, extra, n - row
        ) & ~taken[panel]
        taken[panel] = mask
        while True:
            for _ in range(4):
                rows[count] = row + first_bit(mask | 1ULL << 63)
                count += mask != 0
                mask &= mask - 1
            if not mask:
                break
    start = probe.pool.count
    for i in range(count):
        row = rows[i]
        take_row(
            op, screen, cell, row, steps + <size_t>row // PANEL * stride + <size_t>row % PANEL,
            <int32_t>(<uint32_t>probe.held[row] + <uint32_t>extra), probe,
        )
        if (i & 63 == 63 or i == count - 1) and not screen.layout.projection.m:
            offered(probe.pool, start)
            start = probe.pool.count


cdef inline void open_with_best(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t n, Probe* probe
) noexcept nogil:
    """Take the held sums of a query's first n rows: the most promising first, then the rest as usual.

    In row order, the reach would shrink slowly and let several times as many through.
    """
    cdef const Layout* layout = screen.layout
    cdef Pool* pool = probe.pool
    cdef uint32_t start = probe.start
    cdef uint64_t[FIRST_PANELS] taken
    memset(taken, 0, sizeof(taken) if n > 16 * PANEL else 8 * 16)
    probe.limit = opening_limit(
        op, probe, cell, <const float*>cell.panels + code_words(layout) * PANEL, panel_words(layout),
        ceil_div(n, PANEL), pool.bench.k,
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
