# Turning a flock's ranks into its queries' answers. flock.pyx has the proof.

cdef inline vd measure_listed(
    Norm norm, const Flock* flock, const int32_t* places, const double* queries
) noexcept nogil:
    """The keys, in the contract's order, of 8 queries with the points listed in the low bits of `places`."""
    cdef const Tree* tree = &flock.layout.tree
    cdef const double* points[8]
    cdef double[8] values
    cdef vd part, keys = vd_set(0)
    cdef Py_ssize_t i, lane, j
    for i in range(8):
        points[i] = tree.columns + flock.points[places[i] & (LISTED - 1)]
    for lane in range(min(tree.d, 8)):
        part = vd_set(0)
        for j in range(lane, tree.d, 8):
            for i in range(8):
                values[i] = points[i][j * tree.stride]
            part = combine(norm, part, term(norm, vd_sub(vd_load(values), vd_load(queries + FLOCK * j))))
        keys = combine(norm, keys, part)
    return keys


cdef inline void keep_ranked(
    Norm norm, const Flock* flock, Pool** pools, Py_ssize_t lane, unsigned sure
) noexcept nogil:
    """For the 8 pools from this lane on."""
    cdef const Space* space = &flock.layout.space
    cdef Placing placing = Placing(pools, 0, vd_set(-1), 0)
    cdef const int32_t* ranks
    cdef double[8] angles
    cdef Py_ssize_t q, place
    cdef vd keys
    for place in range(flock.k):
        ranks = &flock.ranks[FLOCK * place + lane]
        for q in range(8):
            pools[q].found[place] = flock.rows[ranks[q] & (LISTED - 1)]
        if space.family == HAVERSINE:
            for q in range(8):
                angles[q] = measure_row(pools[q], <Py_ssize_t>pools[q].found[place])
            keep_place(&placing, vd_load(angles))
        else:
            keys = measure_listed(norm, flock, ranks, &flock.queries[lane])
            keep_place(&placing, distances_of_keys(space, keys))
    close_places(&placing, sure)


cdef void offer_listed(const Flock* flock, Pool* pool, int q) noexcept nogil:
    cdef int32_t[LISTED + 8] within
    cdef double[FLOCK * FLOCK_COLUMNS] query
    cdef double[8] rows
    cdef Py_ssize_t i, j, start, n = 0
    cdef vd keys
    for i in range(flock.n):
        within[n] = i
        n += (<const float*>flock.sums)[FLOCK * i + q] <= flock.reach[q]
    memset(&within[n], 0, 32)
    for j in range(flock.layout.tree.d):
        vd_store(&query[FLOCK * j], vd_set(pool.point[j]))
    narrow(pool, &flock.layout.space, flock.reach[q])
    pool.trigger = pool.bench.limit
    for i in range(0, n, 8):
        keys, start = measure_listed(flock.layout.space.norm, flock, &within[i], query), pool.count
        for j in range(8):
            rows[j] = flock.rows[within[i + j]]
        offer_lanes(pool, keys, keys, vd_load(rows), first_lanes(n - i))
        offered(pool, start)


cdef unsigned answer_flock(Flock* flock, Pool** pools) noexcept nogil:
    """Returns a mask of the pools that have no reach."""
    cdef Norm norm = flock.layout.space.norm
    cdef vi[FLOCK_VECTORS] lanes
    cdef unsigned sure, unsure, left
    cdef int first, q, v, answered = 0
    for v in range(FLOCK_VECTORS):
        lanes[v] = as_bits(vf_set(LAST_RANK))
    left = lanes_within_reach(flock, lanes)
    for v in range(FLOCK_VECTORS):  # the least that the next rank's sum can be
        lanes[v] = vi_or(vi_load(&flock.ranks[FLOCK * flock.k + v * LANES]), vi_set(LISTED - 1))
        lanes[v] = vi_add(lanes[v], vi_set(1 - LISTED))
    unsure = left | lanes_within_reach(flock, lanes)
    if traits_of_pairs(pools[0].bench) & TINY:  # see keep_exact_keys
        unsure = WHOLE_FLOCK
    for first in range(0, 16, 8):  # FLOCK
        sure = ~unsure >> first & 255
        answered += count_bits(sure)
        if sure and norm == SQUARES:
            keep_ranked(SQUARES, flock, pools + first, first, sure)
        elif sure:
            keep_ranked(grid_norm(norm), flock, pools + first, first, sure)
    unsure ^= left
    while unsure:
        q, unsure = first_bit(unsure), unsure & (unsure - 1)
        offer_listed(flock, pools[q], q)
    note_try(&flock.backoff, 2 * answered < FLOCK)
    return left
