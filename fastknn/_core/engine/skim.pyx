# A scan in float32, for a handful of queries and nothing built. The tile's roles are swapped: the queries
# make its panel, and the rows go by as they are stored.
#
# Points are taken from an origin among the queries, or from 0 where float32 rows are read in place. As in
# bounds.pyx, rounding them moves a distance by under a query's `drift`, and summing by a share under `blur`.
# The drift also covers squares that underflow, and under cosine the 2^-51 by which multiplying by an inverse
# length differs from dividing.
# No query is near float32's limit, so a row that overflows is far away, and its sum is infinite, never NaN.

cdef enum:
    MOST_SKIMMED = 64  # queries: more would repay byte codes


cdef double[8] COUNTING = [0, 1, 2, 3, 4, 5, 6, 7]


cdef struct Skim:
    const Layout* layout
    Layout stored  # the same, but with rows not scaled to length 1
    const double* origin
    double* origins  # the same, 8 times over
    float* panel  # for each LANES queries, their columns
    float* floats  # 8 rows
    double* room
    const char* ahead  # later rows come from memory meanwhile, so many lines for each 16 columns
    Py_ssize_t lines
    double blur
    double[MOST_SKIMMED] drifts
    float[MOST_SKIMMED] limits


cdef inline bint skims_in_place(const Layout* layout) noexcept nogil:
    return layout.rows.kind == FLOAT32 and reads_in_place(layout)


cdef inline bint pays_to_skim(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    """Against a float64 scan of n rows. k is 0 for a radius, whose answers may be any share of the rows."""
    cdef double d = layout.space.d, saved
    if layout.space.family >= MINKOWSKI or n_queries > MOST_SKIMMED:
        return False
    if layout.lengths != NULL and layout.rows.traits.flags & TINY:  # a length may have no inverse
        return False
    saved = n_queries * (d + 2) * 2.2 / LANES - ceil_div(n_queries, LANES) * (d + 3) * 0.6  # cycles a row
    saved -= 0 if skims_in_place(layout) else 6 + d / 8
    return layout.eager or k > 0 and d > 3 and saved * n > n_queries * (k + 2) * (400 + d)


cdef inline Py_ssize_t skim_room(const Space* space, Py_ssize_t n_pools) noexcept nogil:
    """In doubles."""
    return (20 + round_up(min(n_pools, MOST_SKIMMED), LANES) // 2) * space.padded


cdef inline void set_limit(Skim* skim, const Pool* pool, Py_ssize_t q) noexcept nogil:
    cdef const Space* space = &skim.layout.space
    cdef double length = (length_of_key(space, max(pool.reach, 0)) + skim.drifts[q]) / (1 - skim.blur)
    skim.limits[q] = key_of_length(space, length) if length < 1e18 else INFINITY


cdef bint start_skim(Skim* skim, Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    """Fill the panel. False if a query is beyond float32's range."""
    cdef Py_ssize_t q, j, d = skim.layout.space.d, padded = skim.layout.space.padded
    cdef double length
    skim.blur = (padded + 8) * 2.0**-23
    memset(skim.panel, 0, 4 * d * round_up(n_pools, LANES))
    for q in range(MOST_SKIMMED):
        skim.limits[q] = -1
    for q in range(n_pools):
        length = norm_between(ABSOLUTES, pools[q].point, skim.origin, padded, 1)
        if length > 1e17:
            return False
        skim.drifts[q] = length * 2.0**-22 + padded * 1e-18 + (1e-15 if skim.layout.lengths else 0)
        set_limit(skim, pools[q], q)
        encode_floats(pools[q].point, skim.origin, padded, 1, skim.floats)
        for j in range(d):
            skim.panel[(q // LANES * d + j) * LANES + q % LANES] = skim.floats[j]
    return True


cdef inline void find_adjacent_floats(const Skim* skim, Py_ssize_t start, const void** rows) noexcept nogil:
    """The same for the 8 rows from `start`, which are one run of values and need no scaling."""
    cdef Py_ssize_t j, d = skim.layout.space.d
    cdef Run eight = read_run(&skim.layout.rows, start, 8, skim.room)
    if skim.origin:
        encode_floats(<const double*>eight.first, skim.origins, 8 * d, 1, skim.floats)
        eight.first = <const char*>skim.floats
    for j in range(8):
        rows[j] = eight.first + 4 * j * d


cdef inline void find_floats(const Skim* skim, const double* numbers, const void** rows) noexcept nogil:
    """Point to 8 rows in float32."""
    cdef Py_ssize_t j, d = skim.layout.space.d, padded = skim.layout.space.padded
    cdef Kind kind = find_points(&skim.stored, numbers, 8, False, skim.room, rows)
    cdef const double* lengths = skim.layout.lengths
    cdef const double* origin = skim.origin
    cdef const void* row
    cdef float* out
    cdef vd scale
    cdef int i
    for i in range(8 if origin else 0):
        scale = vd_set(1 / lengths[<Py_ssize_t>numbers[i]] if lengths else 1)
        row, out = rows[i], skim.floats + i * padded
        for j in range(0, d - 8, 8):
            vd_store_floats(out + j, vd_sub(vd_mul(load_lanes(kind, row, j, 8), scale), vd_load(origin + j)))
        j = padded - 8
        vd_store_floats(out + j, vd_sub(vd_mul(load_lanes(kind, row, j, d - j), scale), vd_load(origin + j)))
        rows[i] = out


cdef void offer_skimmed(
    Skim* skim, Pool* pool, Py_ssize_t q, const float* sums, const double* numbers, Py_ssize_t n
) noexcept nogil:
    """Offer n <= 8 rows to query q, from its lane of their sums."""
    cdef Norm norm = skim.layout.space.norm
    cdef Py_ssize_t i, start = pool.count
    cdef double reach = pool.reach
    cdef double[8] keys
    cdef vd length, low, high, drift = vd_set(skim.drifts[q])
    for i in range(8):
        keys[i] = sums[i * LANES]
    length = vd_sqrt(vd_load(keys)) if norm == SQUARES else vd_load(keys)
    low = vd_max(vd_sub(vd_mul(vd_min(length, vd_set(1e18)), vd_set(1 - skim.blur)), drift), vd_set(0))
    high = vd_mul_add(length, vd_set(1 + skim.blur), drift)
    high = vd_min(term(norm, high), vd_set(DBL_MAX))
    offer_lanes(pool, term(norm, low), high, vd_load(numbers), first_lanes(n))
    offered(pool, start)
    if pool.reach != reach:
        set_limit(skim, pool, q)


cdef inline unsigned skim_tile(
    Operation op, Skim* skim, const void** rows, Py_ssize_t first, float* out
) noexcept nogil:
    """Sum 8 rows against LANES queries from the `first`. Returns a mask of those that any row may suit."""
    cdef Py_ssize_t w, d = skim.layout.space.d
    cdef Operands operands = Operands(
        <int32_t*>skim.panel + first * d, LANES, <const int32_t**>rows, 1, d, 0, 0
    )
    cdef vi[8] sums
    cdef vf least
    cdef int i
    for i in range(8):
        sums[i] = vi_set(0)
    for w in range(0, d, 16):
        for _ in range(skim.lines):
            prefetch(skim.ahead)
            skim.ahead += LINE
        tile(op, 1, 8, &operands, w, min(w + 16, d), sums)
    for i in range(8):
        vi_store(out + i * LANES, sums[i])
        least = vf_min(least, as_floats(sums[i])) if i else as_floats(sums[i])
    return vf_le(least, vf_load(&skim.limits[first]))


cdef Py_ssize_t skim_rows(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t start, Py_ssize_t stop, double* room
) noexcept nogil:
    """Offer the members from `start` on. Returns where it ended: early, if float32 rules out too few."""
    cdef Py_ssize_t i, q, first, n, padded = layout.space.padded, k = pools[0].bench.k, work = 0
    cdef Py_ssize_t credit = n_pools * (12 * k + 24)  # of offers: what a shrinking reach needs, and more
    cdef const void* rows[9]
    cdef double[8] numbers
    cdef float[8 * LANES] sums
    cdef unsigned mask
    cdef bint adjacent = layout.members == NULL and are_adjacent(&layout.rows)
    cdef Skim skim
    skim.layout, skim.stored, skim.origin = layout, layout[0], NULL
    skim.stored.space.family, skim.stored.lengths = EUCLIDEAN, NULL
    skim.room, skim.origins = room, room + 8 * padded
    skim.floats, skim.panel = <float*>(room + 16 * padded), <float*>(room + 20 * padded)
    if not skims_in_place(layout):
        skim.origin = pools[0].point
        for i in range(8):
            memcpy(skim.origins + i * layout.space.d, skim.origin, 8 * layout.space.d)
    if not start_skim(&skim, pools, n_pools):
        return start
    skim.lines = 0
    if adjacent and outgrows_cache(layout):
        skim.lines = ceil_div(2 * layout.rows.item_size, ceil_div(n_pools, LANES))  # 8 x 16 values in all
    while start < stop and credit > 0:
        skim.ahead = layout.rows.data + (start + 8) * layout.rows.row_step + 2048
        n = min(8, stop - start)
        if adjacent and n == 8 and layout.lengths == NULL:
            vd_store(numbers, vd_add(vd_set(start), vd_load(COUNTING)))
            find_adjacent_floats(&skim, start, rows)
        else:
            for i in range(8):
                numbers[i] = member(layout, start + min(i, n - 1))
            find_floats(&skim, numbers, rows)
        first = 0
        while first < n_pools:
            if layout.space.norm == SQUARES:
                mask = skim_tile(FLOAT_SQUARES, &skim, rows, first, sums)
            elif layout.space.norm == ABSOLUTES:
                mask = skim_tile(FLOAT_ABSOLUTES, &skim, rows, first, sums)
            else:
                mask = skim_tile(FLOAT_LARGEST, &skim, rows, first, sums)
            while mask:
                q, mask = first + first_bit(mask), mask & (mask - 1)
                offer_skimmed(&skim, pools[q], q, &sums[q - first], numbers, n)
                # A reach within the rounding may be 0, at which only a float64 scan can end.
                credit -= 1 if pools[q].reach > key_of_length(&layout.space, 2 * skim.drifts[q]) else 3 * k
            first += LANES
        start, work = start + n, work + padded * n_pools
        credit += n_pools * (start & 127 < 8)  # and one a query for every 128 rows
        if work > 1 << 16:
            work = 0
            if stopped():
                return stop
    return start
