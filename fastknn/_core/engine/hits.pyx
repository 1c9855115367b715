# What becomes of the rows that pass a tile: they are offered to the pool with bounds (bounds.pyx), or, if
# they passed on a projection, first queued for a check of their whole codes.

cdef enum:
    QUEUE = 32  # rows whose whole codes are on their way from memory; a power of 2
    FIRST_ROWS = 2048  # the most rows whose sums a query's first visit holds back
    FIRST_SPANS = FIRST_ROWS >> 6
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
    Hits[TILE_QUERIES] hits
    Probe nobody  # fills a tile that is short of queries
    Probe* probes
    Probe** lists  # a batch for each level of the tree
    double* norms  # 8 for each entry of `lists`
    Py_ssize_t batch
    double* points  # projected queries
    Projector projector
    int32_t* panel  # of float32
    double* gaps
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
    Operation op, const Probe* probe, const float* steps, const int32_t* sums, int32_t extra
) noexcept nogil:
    """Which of a panel's rows pass a query's test, with `extra` added to their sums."""
    cdef uint64_t mask = 0
    cdef vf value
    cdef int v
    for v in range(TILE_VECTORS):
        value = tile_value(
            op, vi_add(vi_load(sums + v * LANES), vi_set(extra)), steps + v * LANES, probe.factor
        )
        mask |= <uint64_t>vf_le(value, vf_set(probe.limit)) << v * LANES
    return mask


cdef inline void list_hits(
    Hits* hits, uint64_t mask, int width, const Cell* cell, Py_ssize_t row, const int32_t* sums, int32_t extra
) noexcept nogil:
    """List those of `width` rows whose bit is set, a few to each branch."""
    cdef Py_ssize_t n = hits.n
    cdef int lane
    mask &= ~0ULL >> (64 - min(cell.n - row, 64))
    while True:
        for _ in range(4 if width == SPAN else 2):
            lane = first_bit(mask | 1ULL << (width - 1))
            hits.rows[n], hits.sums[n] = row + lane, <uint32_t>sums[lane] + <uint32_t>extra
            n += mask != 0
            mask &= mask - 1
        if not mask:
            break
    hits.n = n


cdef inline const float* step_of(const Layout* layout, const Cell* cell, Py_ssize_t row) noexcept nogil:
    return <const float*>slot_of(layout, cell, row) + code_words(layout) * PANEL


cdef inline void take_burst(
    Operation op, Screen* screen, const Cell* cell, Probe* probe, const int32_t* rows, const int32_t* sums,
    Py_ssize_t n,
) noexcept nogil:
    """Offer n <= SPAN rows of the cell that passed with these sums."""
    cdef const Layout* layout = screen.layout
    cdef const int32_t* slots = layout.slots + cell.first
    cdef double[SPAN] steps, bases, totals, numbers
    cdef const float* step = NULL
    cdef Py_ssize_t i
    cdef double key
    if op == BYTE_DOT and screen.own_codes:
        # Both are codes at step 1 from one origin: |a - b|^2 = |a|^2 + |b|^2 - 2 a.b, all whole and exact.
        for i in range(n):
            key = layout.sizes[cell.first + rows[i]] + probe.code.size - 2 * (sums[i] - probe.bonus)
            offer(probe.pool, key, key, slots[rows[i]])
    elif op == BYTE_DOT:
        for i in range(n):
            step = step_of(layout, cell, rows[i])
            steps[i], bases[i], totals[i], numbers[i] = step[0], step[PANEL], sums[i], slots[rows[i]]
        for i in range(0, n, 8):
            take_squares(
                probe, cell, vd_load_n(&steps[i], n - i, 0), vd_load_n(&bases[i], n - i, 0),
                vd_load_n(&totals[i], n - i, 0), vd_load(&numbers[i]), first_lanes(n - i),
            )
    else:
        for i in range(n):
            if op == BYTE_MIN:
                step = step_of(layout, cell, rows[i])
            take_value(probe, layout, cell, op >= FLOAT_DOT, lane_value(op, sums[i], step, probe.factor), slots[rows[i]])


cdef void take_hits(Operation op, Screen* screen, const Cell* cell, Probe* probe) noexcept nogil:
    """Empty a query's list. The reach may shrink, but the query stays aimed."""
    cdef const Layout* layout = screen.layout
    cdef Hits* hits = probe.hits
    cdef Pool* pool = probe.pool
    cdef Py_ssize_t i, at, start, n = hits.n
    hits.n = 0
    if layout.projection.m:
        for i in range(n):
            if screen.queued - screen.served == QUEUE:
                serve(screen, QUEUE // 2)
            prefetch_bytes(record_of(layout, cell.first + hits.rows[i]), layout.projection.record_size)
            screen.queue[screen.queued & (QUEUE - 1)] = Waiting(probe, cell.first + hits.rows[i])
            screen.queued += 1
        return
    for at in range(0, n, 64):
        start = pool.count
        take_burst(op, screen, cell, probe, &hits.rows[at], &hits.sums[at], min(n - at, 64))
        for i in range(start, pool.count if pool.count - start > 8 else 0):
            screen.doubtful += pool.high[i] > pool.reach
        offered(pool, start)


cdef inline void take_and_aim(Operation op, Screen* screen, const Cell* cell, Probe* probe) noexcept nogil:
    take_hits(op, screen, cell, probe)
    if probe.reach != probe.pool.reach:
        aim(probe, screen.layout, cell, op >= FLOAT_DOT)


cdef void take_tile(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* steps, Probe** group,
    unsigned passing,
) noexcept nogil:
    """List the rows that passed. A list waits until it may be enough to tighten the reach."""
    cdef const int32_t* sums
    cdef Probe* probe
    cdef uint64_t mask
    while passing:
        probe, sums = group[first_bit(passing)], &screen.sums[first_bit(passing) * PANEL]
        passing &= passing - 1
        if op < FLOAT_DOT and probe.held != NULL:
            memcpy(probe.held + row, sums, 4 * PANEL)
            continue
        mask = passing_rows(BYTE_DOT, probe, steps, sums, 0) if op == BYTE_DOT else passing_rows(op, probe, steps, sums, 0)
        list_hits(probe.hits, mask, PANEL, cell, row, sums, 0)
        if probe.hits.n >= min(probe.pool.trigger - probe.pool.count, SPAN - 8):
            take_and_aim(op, screen, cell, probe)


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
