# What becomes of the rows that pass a test: they are offered to the pool with bounds (bounds.pyx), or, if
# they passed on a projection, first queued for a check of their whole codes.

cdef enum:
    QUEUE = 32  # rows whose whole codes are on their way from memory; a power of 2
    STRIP = 1024  # rows whose sums wait for their test
    FIRST_ROWS = 2048  # the most in a query's first strip
    FIRST_SPANS = FIRST_ROWS >> 6
    STRIP_STEP = FIRST_ROWS + 176  # from one query's sums to the next's, which then use other cache sets
    HITS = 2 * SPAN


# Rows of a cell that passed one query's test.
cdef struct Hits:
    Py_ssize_t n
    int32_t[HITS] rows, sums


# A query's place in the tile.
cdef struct Seat:
    const Probe* probe
    uint32_t start  # of its sums
    int32_t below  # added to a sum that can only grow, this makes it negative while it may yet pass
    uint32_t spans  # those of the strip to sift: no row passes in the others, whose sums may be stale


cdef struct Waiting:
    Probe* probe
    Py_ssize_t slot


cdef struct Screen:
    const Layout* layout
    bint own_codes  # of both the rows and the queries, so that sums of codes are exact
    Py_ssize_t piece, pieces  # search only every pieces-th cell, from this one
    Py_ssize_t doubtful, screened  # pairs that passed yet may be out of reach; pairs in all
    Backoff bytes  # cells are screened in float32 meanwhile
    double debt  # what bytes have lately cost beyond float32, in a group's visits
    Backoff looks  # whether a tile can end early
    Py_ssize_t queued, served
    Waiting[QUEUE] queue
    Hits[TILE_QUERIES] hits
    Seat[2 * HALF_TILE] seats
    Probe* probes
    Probe** lists  # a batch for each level of the tree
    double* norms  # 8 for each entry of `lists`
    Py_ssize_t batch
    double* points  # projected queries
    Projector projector
    int32_t* panel  # of float32
    double* gaps
    int32_t* sums  # of the present strip


cdef void serve(Screen* screen, Py_ssize_t may_wait) noexcept nogil:
    """The products come first, so that no mispredicted test holds up their loads."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t i, j, first = screen.served, n = screen.queued - first - may_wait
    cdef double[QUEUE] steps, sizes, errors, products, rows
    cdef uint64_t starts = 1ULL << n  # of each query's run of rows
    cdef const Waiting* waiting
    cdef const Record* records[QUEUE]
    cdef Probe* probe = NULL
    for i in range(n):
        waiting = &screen.queue[(first + i) & (QUEUE - 1)]
        starts |= <uint64_t>(waiting.probe != probe) << i
        probe, records[i] = waiting.probe, record_of(layout, waiting.slot)
        steps[i], sizes[i], errors[i] = records[i].step, records[i].size, records[i].error
        rows[i] = layout.slots[waiting.slot]
    i = 0
    while i < n:
        j, probe = first_bit(starts >> (i + 1)) + 1, screen.queue[(first + i) & (QUEUE - 1)].probe
        if j >= 4:
            whole_products(4, probe, &records[i], layout.space.padded, &products[i])
        elif j >= 2:
            whole_products(2, probe, &records[i], layout.space.padded, &products[i])
        else:
            whole_products(1, probe, &records[i], layout.space.padded, &products[i])
        i += 4 if j >= 4 else min(j, 2)
    i = 0
    while i < n:
        j = min(first_bit(starts >> (i + 1)) + 1, 8)
        take_records(
            screen.queue[(first + i) & (QUEUE - 1)].probe, vd_load_n(&steps[i], j, 0),
            vd_load_n(&sizes[i], j, 0), vd_load_n(&errors[i], j, 0), vd_load_n(&products[i], j, 0),
            vd_load_n(&rows[i], j, 0), first_lanes(j),
        )
        i += j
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


cdef inline void take_burst(
    Operation op, Screen* screen, const Cell* cell, Probe* probe, const int32_t* rows, const int32_t* sums,
    Py_ssize_t n,
) noexcept nogil:
    """Offer n <= SPAN rows of the cell that passed with these sums."""
    cdef const Layout* layout = screen.layout
    cdef const int32_t* slots = layout.slots + cell.first
    cdef double[SPAN] steps, bases, totals, numbers
    cdef const uint8_t* gaps
    cdef Py_ssize_t i
    cdef const float* values = <const float*>sums
    cdef const float* roots = values
    cdef float[SPAN] room
    cdef double key
    cdef vf root
    if op == BYTE_DOT and screen.own_codes:
        # Both are codes at step 1 from one origin: |a - b|^2 = |a|^2 + |b|^2 - 2 a.b, all whole and exact.
        for i in range(n):
            key = layout.sizes[cell.first + rows[i]] + probe.code.size - 2 * <double>sums[i]
            offer(probe.pool, key, key, slots[rows[i]])
    elif op == BYTE_DOT:
        for i in range(n):
            steps[i], bases[i] = cell.steps[rows[i]], probe.bases[rows[i]]
            totals[i], numbers[i] = sums[i], slots[rows[i]]
        for i in range(0, n, 8):
            take_squares(
                probe, cell, vd_load_n(&steps[i], n - i, 0), vd_load_n(&bases[i], n - i, 0),
                vd_load_n(&totals[i], n - i, 0), vd_load(&numbers[i]), first_lanes(n - i),
            )
    elif op < FLOAT_DOT:
        for i in range(n):
            gaps, numbers[i] = <const uint8_t*>(sums + i), slots[rows[i]]
            if op == BYTE_ABSOLUTES:
                totals[i], steps[i] = sums[i], cell.steps[rows[i]]
            else:
                totals[i], steps[i] = max(gaps[0], gaps[1], gaps[2], gaps[3]), 0
        for i in range(0, n, 8):
            take_on_grid(
                probe, cell, vd_load_n(&totals[i], n - i, 0), vd_load_n(&steps[i], n - i, 0),
                vd_load(&numbers[i]), first_lanes(n - i),
            )
    else:
        for i in range(ceil_div(n, LANES) if layout.space.family == MINKOWSKI else 0):
            root = power(vf_load(values + i * LANES), 1 / screened_power(&layout.space), 127)
            vi_store(&room[i * LANES], as_bits(root))
            roots = room
        for i in range(n):
            take_float(probe, layout, cell, values[i], roots[i], slots[rows[i]])


cdef void take_hits(Operation op, Screen* screen, const Cell* cell, Probe* probe, Hits* hits) noexcept nogil:
    """Empty a query's list. The reach may shrink, but the query stays aimed."""
    cdef const Layout* layout = screen.layout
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
