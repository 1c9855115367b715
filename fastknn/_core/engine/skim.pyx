# A scan in float32, which needs nothing built: for few queries, or few rows. The tile's roles are swapped:
# the queries make its panel, and the rows go by as they are stored.
#
# Points are taken from an origin among the queries, or from 0 where float32 rows are read in place. As in
# bounds.pyx, rounding them moves a distance by under a query's `drift`, and summing by a share under `blur`.
# The drift also covers squares that underflow, and under cosine the 2^-51 by which multiplying by an inverse
# length differs from dividing.
# No query is near float32's limit, so a row that overflows is far away, and its sum is infinite, never NaN.
#
# Float32 holds every whole number up to 2^24. So among whole numbers, if a query is within 2^23 of both the
# origin and a row, neither was rounded. If their sum also ends under 2^24, nor was that: it is the key.

cdef enum:
    MOST_SKIMMED = 96  # queries that share a pass over the rows: whole vectors, and whole tiles
    SKIM_WORDS = 16
    SKIM_STRIP = 32 * SKIM_WORDS


cdef struct Skim:
    const Layout* layout
    Layout stored  # the same, but with rows not scaled to length 1
    const double* origin
    double* origins  # the same, 8 times over
    float* panel  # for each `panel_width` of queries, their columns
    float* floats  # 8 rows
    double* room
    const char* ahead  # later rows come from memory meanwhile, so many lines for each 16 columns
    Py_ssize_t lines
    float* sums  # for each LANES queries, a line for each row of the strip
    float* least
    Py_ssize_t strip, credit  # credit: the offers left before it gives up
    bint adjacent
    double blur, exact_below  # sums under this are keys
    double[MOST_SKIMMED] drifts
    float[MOST_SKIMMED] limits


cdef inline bint skims_in_place(const Layout* layout) noexcept nogil:
    return layout.rows.kind == FLOAT32 and reads_in_place(layout)


cdef inline Py_ssize_t skim_strip(const Layout* layout) noexcept nogil:
    """The rows whose sums wait for their test. Ctrl-C waits for them too."""
    return round_up(min(layout.n_members, <Py_ssize_t>SKIM_STRIP, (1 << 21) // layout.space.padded), 8)


cdef Py_ssize_t carve_skim(Skim* skim, const Layout* layout, Py_ssize_t n_pools, char* base) noexcept nogil:
    cdef uintptr_t cursor = <uintptr_t>base
    cdef Py_ssize_t padded = layout.space.padded, lanes = round_up(min(n_pools, MOST_SKIMMED), LANES)
    skim.layout, skim.strip = layout, skim_strip(layout)
    skim.room, skim.origins = <double*>carve(&cursor, 64 * padded), <double*>carve(&cursor, 64 * padded)
    skim.floats, skim.panel = <float*>carve(&cursor, 32 * padded), <float*>carve(&cursor, 4 * lanes * padded)
    skim.sums = <float*>carve(&cursor, 4 * lanes * skim.strip)
    skim.least = <float*>carve(&cursor, 4 * LANES * skim.strip)
    return cursor - <uintptr_t>base


cdef inline void set_limit(Skim* skim, const Pool* pool, Py_ssize_t q) noexcept nogil:
    cdef const Space* space = &skim.layout.space
    cdef double length = (length_of_key(space, max(pool.reach, 0)) + skim.drifts[q]) / (1 - skim.blur)
    skim.limits[q] = key_of_length(space, length) if length < 1e18 else INFINITY


cdef inline Py_ssize_t panel_width(Py_ssize_t first, Py_ssize_t n_pools) noexcept nogil:
    """Two vectors of queries share each value of a row, while there are so many."""
    return 2 * LANES if n_pools - first > LANES else LANES


cdef bint start_skim(Skim* skim, Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    """Fill the panel. False if a query is beyond float32's range."""
    cdef Py_ssize_t q, j, first, d = skim.layout.space.d, padded = skim.layout.space.padded
    cdef const Layout* layout = skim.layout
    cdef double length
    skim.stored, skim.origin = layout[0], NULL if skims_in_place(layout) else pools[0].point
    skim.stored.space.family, skim.stored.lengths = EUCLIDEAN, NULL
    for j in range(8 if skim.origin else 0):
        memcpy(skim.origins + j * d, skim.origin, 8 * d)
    skim.adjacent, skim.lines = layout.members == NULL and are_adjacent(&layout.rows), 0
    if is_streamed(layout):
        skim.lines = ceil_div(2 * layout.rows.item_size, ceil_div(n_pools, LANES))  # 8 x 16 values in all
    skim.blur = (padded + 8) * 2.0**-23
    skim.exact_below = min(key_of_length(&layout.space, 2.0**23), 2.0**24) * keys_are_whole(pools[0].bench)
    memset(skim.panel, 0, 4 * d * round_up(n_pools, LANES))
    for q in range(MOST_SKIMMED):
        skim.limits[q] = -1
    for q in range(n_pools):
        length = norm_between(ABSOLUTES, pools[q].point, skim.origin, padded, 1)
        if length > 1e17:
            return False
        skim.exact_below *= length < 2.0**23
        skim.drifts[q] = length * 2.0**-22 + padded * 1e-18 + (1e-15 if skim.layout.lengths else 0)
        set_limit(skim, pools[q], q)
        encode_floats(pools[q].point, skim.origin, padded, 1, skim.floats)
        first = q & -2 * LANES
        for j in range(d):
            skim.panel[first * d + j * panel_width(first, n_pools) + q - first] = skim.floats[j]
    return True


cdef inline void find_adjacent_floats(const Skim* skim, Py_ssize_t start, const void** rows) noexcept nogil:
    """Point to the 8 rows from `start` in float32. They are one run of values, and need no scaling."""
    cdef Py_ssize_t j, d = skim.layout.space.d
    cdef Run eight = read_run(&skim.layout.rows, start, 8, skim.room)
    if skim.origin:
        encode_floats(<const double*>eight.first, skim.origins, 8 * d, 1, skim.floats)
        eight.first = <const char*>skim.floats
    for j in range(8):
        rows[j] = eight.first + 4 * j * d


cdef inline void find_floats(const Skim* skim, const double* numbers, const void** rows) noexcept nogil:
    """The same for any 8 rows."""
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


cdef inline void skim_tile(
    Operation op, int vectors, Skim* skim, const void** rows, Py_ssize_t first, float* out
) noexcept nogil:
    """Sum 8 / vectors rows against so many vectors of queries from the `first`."""
    cdef Py_ssize_t w, d = skim.layout.space.d
    cdef Operands operands = Operands(
        <int32_t*>skim.panel + first * d, vectors * LANES, <const int32_t**>rows, 1, d, 0, 0
    )
    cdef vi[8] sums
    cdef int i
    for i in range(8):
        sums[i] = vi_set(0)
    for w in range(0, d, 16):
        for _ in range(skim.lines):
            prefetch(skim.ahead)
            skim.ahead += LINE
        tile(op, vectors, 8 // vectors, &operands, w, min(w + 16, d), sums)
    for i in range(8):
        vi_store(out + (i % vectors * skim.strip + i // vectors) * LANES, sums[i])


cdef inline void skim_eight(
    Operation op, Skim* skim, const void** rows, Py_ssize_t n_pools, float* out
) noexcept nogil:
    cdef Py_ssize_t i, first = 0
    while first < n_pools:
        if panel_width(first, n_pools) == LANES:
            skim_tile(op, 1, skim, rows, first, out + first * skim.strip)
        else:
            for i in range(0, 8, 4):
                skim_tile(op, 2, skim, rows + i, first, out + first * skim.strip + i * LANES)
        first += 2 * LANES


cdef void sum_skimmed(Skim* skim, Py_ssize_t n_pools, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """For each LANES queries, write a line of sums for each of n members."""
    cdef const Layout* layout = skim.layout
    cdef Py_ssize_t i, j
    cdef const void* rows[9]
    cdef double[8] numbers
    for i in range(0, n, 8):
        skim.ahead = layout.rows.data + (start + i + 8) * layout.rows.row_step + 4096
        if skim.adjacent and i + 8 <= n and layout.lengths == NULL:
            find_adjacent_floats(skim, start + i, rows)
        else:
            for j in range(8):
                numbers[j] = member(layout, start + min(i + j, n - 1))
            find_floats(skim, numbers, rows)
        if layout.space.norm == SQUARES:
            skim_eight(FLOAT_SQUARES, skim, rows, n_pools, skim.sums + i * LANES)
        elif layout.space.norm == ABSOLUTES:
            skim_eight(FLOAT_ABSOLUTES, skim, rows, n_pools, skim.sums + i * LANES)
        else:
            skim_eight(FLOAT_LARGEST, skim, rows, n_pools, skim.sums + i * LANES)


cdef inline vd most_key(const Skim* skim, Py_ssize_t q, vd length) noexcept nogil:
    length = vd_mul_add(length, vd_set(1 + skim.blur), vd_set(skim.drifts[q]))
    return vd_min(term(skim.layout.space.norm, length), vd_set(DBL_MAX))


cdef void open_lanes(
    Skim* skim, Pool** pools, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n
) noexcept nogil:
    """Set the reach of `count` queries from the first strip, of n >= k rows that no query excludes.

    The k-th least of some groups' least sums is that of a row which k - 1 others are no farther than.
    """
    cdef const Space* space = &skim.layout.space
    cdef const float* sums = skim.sums + first * skim.strip
    cdef Py_ssize_t i, q, k = pools[0].bench.k, groups = min(n, 3 * k)
    cdef float* least = skim.least
    cdef vi x
    for q in range(groups):
        x, i = vi_load(sums + q * LANES), q + groups
        while i < n:
            x, i = vi_min(x, vi_load(sums + i * LANES)), i + groups  # their bits are in order
        vi_store(least + q * LANES, x)
    sort_lanes(<int32_t*>least, groups)
    for q in range(first, first + count):
        narrow(
            pools[q], space,
            vd_least(most_key(skim, q, vd_set(length_of_key(space, least[(k - 1) * LANES + q - first])))),
        )
        set_limit(skim, pools[q], q)


cdef void offer_skimmed(
    Skim* skim, Pool* pool, Py_ssize_t q, const double* sums, const double* numbers, Py_ssize_t n
) noexcept nogil:
    cdef Norm norm = skim.layout.space.norm
    cdef Py_ssize_t i, start = pool.count
    cdef double reach = pool.reach
    cdef vd length, low, high
    for i in range(0, n, 8):
        low = high = vd_load_n(sums + i, n - i, 0)
        if vd_le(vd_set(skim.exact_below), high):
            length = vd_sqrt(high) if norm == SQUARES else high
            low = vd_sub(vd_mul(vd_min(length, vd_set(1e18)), vd_set(1 - skim.blur)), vd_set(skim.drifts[q]))
            low, high = term(norm, vd_max(low, vd_set(0))), most_key(skim, q, length)
        offer_lanes(pool, low, high, vd_load(numbers + i), first_lanes(n - i))
    # A reach within the rounding may be 0, at which only a float64 scan can end.
    skim.credit -= (pool.count - start) * (
        1 if reach > key_of_length(&skim.layout.space, 2 * skim.drifts[q]) else 3 * pool.bench.k
    )
    offered(pool, start)
    if pool.reach != reach:
        set_limit(skim, pool, q)


cdef void sift_lanes(
    Skim* skim, Pool** pools, Py_ssize_t first, Py_ssize_t count, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Offer the n members from `start` to those of `count` queries whose limit they are within."""
    cdef const float* sums = skim.sums + first * skim.strip
    cdef vi mask, above = vi_add(vi_load(&skim.limits[first]), vi_set(1)), occupied = vi_set(0)
    cdef uint32_t[SKIM_WORDS * LANES] masks  # in each query's lane, a bit for each of 32 rows
    cdef uint32_t[LANES] words  # a bit for each of its masks that has any
    cdef double[SPAN] keys, numbers
    cdef Py_ssize_t i, w, row, q, found
    cdef uint32_t bits, left
    for w in range((n - 1) >> 5, -1, -1):
        mask = vi_set(0)
        for row in range(min(n - 1, 32 * w + 31) & ~7, 32 * w - 1, -8):
            for i in range(7, -1, -1):
                mask = vi_count_lt(vi_add(mask, mask), vi_load(sums + (row + i) * LANES), above)
        vi_store(&masks[w * LANES], mask)
        occupied = vi_count_lt(vi_count_lt(vi_add(occupied, occupied), mask, vi_set(0)), vi_set(0), mask)
    vi_store(words, occupied)
    for q in range(count):
        left, found = words[q], 0
        while left:
            w, left = first_bit(left), left & (left - 1)
            bits = masks[w * LANES + q]
            while bits:
                row, bits = 32 * w + first_bit(bits), bits & (bits - 1)
                keys[found] = sums[row * LANES + q]
                numbers[found] = member(skim.layout, start + min(row, n - 1))
                found += row < n  # the last row was summed again, to make 8
            if found > SPAN - 32 or not left:
                offer_skimmed(skim, pools[first + q], first + q, keys, numbers, found)
                found = 0


cdef Py_ssize_t skim_rows(
    Pool** pools, Py_ssize_t n_pools, Py_ssize_t k, const Layout* layout, Py_ssize_t start, Py_ssize_t stop,
    double* room,
) noexcept nogil:
    """Offer the members from `start` on. Returns where it ended: early, if float32 rules out too few.

    k is 0 for a radius, which may rightly take in many rows: this goes on while under a quarter pass.
    """
    cdef Py_ssize_t first, count, n, seen = 0, work = 0
    cdef bint opens = pools[0].bench.groups == NULL and 0 < k <= min(stop - start, skim_strip(layout))
    cdef Skim skim
    carve_skim(&skim, layout, n_pools, <char*>room)
    if not start_skim(&skim, pools, n_pools):
        return start
    skim.credit = n_pools * (12 * k + 24)  # what a shrinking reach needs, and more
    while start < stop and skim.credit > 0:
        n = min(stop - start, skim.strip if opens else min(max(seen, 32), skim.strip))
        sum_skimmed(&skim, n_pools, start, n)
        first = 0
        while first < n_pools:
            count = min(n_pools - first, LANES)
            if opens and seen == 0:
                open_lanes(&skim, pools, first, count, n)
            sift_lanes(&skim, pools, first, count, start, n)
            first += LANES
        start, seen, work = start + n, seen + n, work + n * n_pools * layout.space.padded
        skim.credit += n_pools * n // (128 if k else 4)
        if work > 1 << 19:
            work = 0
            if stopped():
                return stop
    return start
