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
    int32_t[TILE_WORDS] sums  # of the tile whose rows are being listed; first, to be aligned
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


cdef inline vf tile_value(Operation op, vi total, const float* steps, const Probe* probe) noexcept nogil:
    cdef vf x, base
    if op >= FLOAT_DOT:
        return as_floats(total)
    if op == BYTE_GAP:
        return to_floats(bytes_greatest(total))
    x, base = as_floats(vi_load(steps)), as_floats(vi_load(steps + PANEL))
    if op == BYTE_DOT:
        return vf_mul_add(vf_mul(to_floats(total), x), vf_set(probe.factor), base)
    return vf_add(vf_mul_add(to_floats(total), vf_set(-2), base), vf_abs(vf_sub(x, vf_set(probe.outside))))


cdef inline uint64_t passing_rows(
    Operation op, const Probe* probe, const float* steps, const int32_t* sums, int32_t extra
) noexcept nogil:
    """Which of a panel's rows pass a query's test, with `extra` added to their sums."""
    cdef uint64_t mask = 0
    cdef vf value
    cdef int v
    for v in range(TILE_VECTORS):
        value = tile_value(
            op, vi_add(vi_load(sums + v * LANES), vi_set(extra)), steps + v * LANES, probe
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
    cdef const float* step
    cdef const uint8_t* gaps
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
    elif op == BYTE_MIN:
        for i in range(n):
            step = step_of(layout, cell, rows[i])
            take_on_grid(probe, cell, step[PANEL] - 2.0 * sums[i], step[0], slots[rows[i]])
    elif op == BYTE_GAP:
        for i in range(n):
            gaps = <const uint8_t*>(sums + i)
            take_on_grid(probe, cell, max(gaps[0], gaps[1], gaps[2], gaps[3]), 0, slots[rows[i]])
    else:
        for i in range(n):
            take_float(probe, layout, cell, (<const float*>sums)[i], slots[rows[i]])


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
        take_burst(op, screen, cell, probe, &hits.rows[at], &hits.sums[at], min(n - at, SPAN))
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
        if op == BYTE_DOT:
            mask = passing_rows(BYTE_DOT, probe, steps, sums, 0)
        else:
            mask = passing_rows(op, probe, steps, sums, 0)
        list_hits(probe.hits, mask, PANEL, cell, row, sums, 0)
        if probe.hits.n >= min(probe.pool.trigger - probe.pool.count, SPAN - 8):
            take_and_aim(op, screen, cell, probe)
