# Turning a pool's offers into exact distances.

cdef enum:
    MEASURED_TOGETHER = 64  # pools: one bit each in a row's mask
    QUERY_BYTES = 3 << 18  # their queries stay in the L2 cache


cdef double measure_row(Pool* pool, Py_ssize_t row) noexcept nogil:
    """The distances that don't follow from a key: Minkowski, haversine, and Euclidean near underflow."""
    cdef const Space* space = &pool.bench.layout.space
    cdef double* values = pool.bench.values
    read_values(pool.bench.layout, row, values)
    if space.family == EUCLIDEAN:
        return euclidean(values, pool.values, space.padded)
    if space.family == MINKOWSKI:
        return minkowski(space, values, pool.values)
    return haversine(values, pool.values)


cdef void keep_exact_keys(Pool* pool, const double* keys, const double* rows, Py_ssize_t n) noexcept nogil:
    """The pool has room for n more. `keys` may be that room itself."""
    cdef const Layout* layout = pool.bench.layout
    cdef Py_ssize_t i, kept = pool.kept
    cdef double[8] lanes
    cdef bint may_underflow = layout.space.family == EUCLIDEAN and traits_of_pairs(pool.bench) & TINY != 0
    cdef unsigned mask, tiny
    cdef vd x
    for i in range(0, n, 8):
        x = vd_load(keys + i)
        mask = first_lanes(n - i)
        tiny = mask & vd_lt(x, vd_set(TINY_SQUARES)) if may_underflow else 0
        x = distances_of_keys(&layout.space, x)
        while tiny:
            vd_store(lanes, x)
            lanes[first_bit(tiny)] = measure_row(pool, <Py_ssize_t>rows[i + first_bit(tiny)])
            tiny, x = tiny & (tiny - 1), vd_load(lanes)
        mask &= vd_le(x, vd_set(pool.worst))
        vd_store_chosen(pool.distances + kept, x, mask)
        vd_store_chosen(pool.found + kept, vd_add(vd_load(rows + i), vd_set(layout.first)), mask)
        kept += count_bits(mask)
    pool.in_order &= kept == pool.kept
    pool.kept = kept


cdef inline void keep_pinned(Pool* pool) noexcept nogil:
    """Where keys are whole, bounds that admit only one need no measuring.

    A guess at most halves the gap between them. So with a gap under 0.2 the key is within 0.4 of `high`.
    """
    cdef Py_ssize_t i, n = 0, count = pool.count
    cdef vd low, high, rows
    cdef unsigned mask, pinned
    pool.count = 0
    for i in range(0, count if make_room(pool, count) else 0, 8):
        low, high, rows = vd_load(pool.low + i), vd_load(pool.high + i), vd_load(pool.rows + i)
        mask = first_lanes(count - i) & vd_le(low, vd_set(pool.reach))
        pinned = mask & vd_lt(vd_sub(high, low), vd_set(0.2)) & vd_lt(high, vd_set(2.0**40))
        offer_lanes(pool, low, high, rows, mask ^ pinned)
        vd_store_chosen(pool.distances + pool.kept + n, nearest_integer(high), pinned)
        vd_store_chosen(pool.found + pool.kept + n, rows, pinned)
        n += count_bits(pinned)
    if n:
        keep_exact_keys(pool, pool.distances + pool.kept, pool.found + pool.kept, n)


cdef inline Py_ssize_t shortlist(Pool* pool, bint only_likely) noexcept nogil:
    """Move offers to the free room after the rows found: all, or the k likeliest. Returns how many."""
    cdef Bench* bench = pool.bench
    cdef Py_ssize_t i, count = pool.count
    cdef vd low, high, rows, cut = vd_set(INFINITY), half = vd_set(0.5)
    cdef unsigned mask, chosen
    if only_likely:
        cut = vd_set(kth_smallest(pool.high, count, bench.k, 0, bench.spare))
    pool.count = 0
    for i in range(0, count if make_room(pool, count) else 0, 8):
        low, high, rows = vd_load(pool.low + i), vd_load(pool.high + i), vd_load(pool.rows + i)
        mask = first_lanes(count - i) & vd_le(low, vd_set(pool.reach))
        chosen = mask & vd_le(high, cut)
        if only_likely:
            chosen &= vd_le(vd_add(vd_mul(low, half), vd_mul(high, half)), vd_set(pool.reach))
            offer_lanes(pool, low, high, rows, mask ^ chosen)
        vd_store_chosen(pool.found + pool.kept + pool.listed, rows, chosen)
        pool.listed += count_bits(chosen)
    return pool.listed


# How far the prefetching has come, through the pools' lists.
cdef struct Fetcher:
    Pool** pool
    Pool** end
    Py_ssize_t at
    Ahead ahead


cdef inline void fetch_listed(Fetcher* fetcher, const Layout* layout, Py_ssize_t n) noexcept nogil:
    cdef const Pool* pool
    cdef int i = 0
    while i < n and fetcher.pool < fetcher.end:
        pool = fetcher.pool[0]
        if fetcher.at < pool.listed:
            look_ahead_for(&fetcher.ahead, i, layout, <Py_ssize_t>pool.found[pool.kept + fetcher.at])
            fetcher.at, i = fetcher.at + 1, i + 1
        else:
            fetcher.pool, fetcher.at = fetcher.pool + 1, 0


cdef void measure_by_pool(Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    """Write the key of each listed row beside it; for Minkowski and haversine, its distance."""
    cdef const Bench* bench = pools[0].bench
    cdef const Layout* layout = bench.layout
    cdef Fetcher fetcher
    cdef const void* sources[9]
    cdef Py_ssize_t q, i, j, n, work = 0, together = 8 if rows_ahead(&layout.rows) >= 8 else 4
    cdef Pool* pool
    cdef Kind kind
    cdef const Ahead* ahead = &fetcher.ahead if outgrows_cache(layout) else NULL
    memset(&fetcher, 0, sizeof(Fetcher))
    fetcher.pool, fetcher.end = pools, pools + n_pools if ahead else pools
    for _ in range(ceil_div(rows_ahead(&layout.rows), together)):
        fetch_listed(&fetcher, layout, together)
    for q in range(n_pools):
        pool = pools[q]
        i = pool.kept
        while i < pool.kept + pool.listed:
            n = min(together, pool.kept + pool.listed - i)
            fetch_listed(&fetcher, layout, n)
            if layout.space.family >= MINKOWSKI:
                for j in range(i, i + n):
                    pool.distances[j] = measure_row(pool, <Py_ssize_t>pool.found[j])
            elif bench.in_integers:
                integer_norms(layout, pool.found + i, n, pool.bytes, ahead, pool.distances + i)
            else:
                kind = find_points(layout, pool.found + i, n, False, bench.values, sources)
                vd_store(
                    pool.distances + i,
                    norms_together(kind, layout.space.norm, sources, n, pool.values, layout.space.d, ahead),
                )
            i, work = i + n, work + n * layout.space.d
            if work > 1 << 16:
                work = 0
                if stopped():
                    return


cdef void measure_by_row(Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    """The same, but each row is read once for all the pools that list it. Their lists end up in row order."""
    cdef const Bench* bench = pools[0].bench
    cdef const Layout* layout = bench.layout
    cdef Py_ssize_t q, i, row, n, ahead = rows_ahead(&layout.rows), work = 0, padded = layout.space.padded
    cdef Py_ssize_t[MEASURED_TOGETHER] places
    cdef Py_ssize_t[8] takers
    cdef const void* queries[9]
    cdef double[8] keys
    cdef uint64_t mask
    memset(bench.masks, 0, 8 * layout.rows.n)
    for q in range(n_pools):
        places[q] = pools[q].kept
        for i in range(places[q], places[q] + pools[q].listed):
            bench.masks[<Py_ssize_t>pools[q].found[i]] |= 1ULL << q
    for row in range(layout.rows.n):
        mask = bench.masks[row]
        if row + ahead < layout.rows.n and bench.masks[row + ahead]:
            prefetch_row(&layout.rows, row + ahead)
        if mask:
            read_values(layout, row, bench.values)
        while mask:
            n = 0
            while mask and n < 8:
                takers[n], mask = first_bit(mask), mask & (mask - 1)
                queries[n] = queries[n + 1] = pools[takers[n]].values
                n += 1
            vd_store(keys, norms_together(FLOAT64, layout.space.norm, queries, n, bench.values, padded, NULL))
            for i in range(n):
                q = takers[i]
                pools[q].distances[places[q]], pools[q].found[places[q]] = keys[i], row
                places[q] += 1
            work += padded
        if work > 1 << 18:
            work = 0
            if stopped():
                return


cdef inline bint shares_rows(const Layout* layout, Py_ssize_t listed) noexcept nogil:
    """Whether so many pairs use each row often enough, and reading one costs enough, to go by row."""
    if listed < 2 * layout.rows.n or layout.space.d < 32 or layout.space.family >= MINKOWSKI:
        return False
    return not reads_in_place(layout) or outgrows_cache(layout) and listed >= 8 * layout.rows.n


cdef inline Py_ssize_t measured_together(const Space* space) noexcept nogil:
    return max(1, min(<Py_ssize_t>MEASURED_TOGETHER, QUERY_BYTES // (8 * space.padded)))


cdef void measure(Pool** pools, Py_ssize_t n_pools, Py_ssize_t listed) noexcept nogil:
    """Take the exact distance to each listed row, and keep those that count."""
    cdef Bench* bench = pools[0].bench
    cdef Pool* pool
    cdef Py_ssize_t q
    bench.measured += listed
    if shares_rows(bench.layout, listed) and not bench.in_integers:
        measure_by_row(pools, n_pools)
    else:
        measure_by_pool(pools, n_pools)
    if listed * bench.layout.space.d > 1 << 14 and stopped():  # some keys may be unwritten
        for q in range(n_pools):
            pools[q].listed = 0
    for q in range(n_pools):
        pool = pools[q]
        if pool.listed:
            keep_exact_keys(pool, pool.distances + pool.kept, pool.found + pool.kept, pool.listed)
            pool.listed = 0
    trim_all(pools, n_pools)
    for q in range(n_pools):
        drop_beyond_reach(pools[q])


cdef void settle(Pool** pools, Py_ssize_t n_pools, Py_ssize_t may_wait) noexcept nogil:
    """Measure offers until at most `may_wait` remain in each of n_pools <= MEASURED_TOGETHER."""
    cdef Bench* bench = pools[0].bench
    cdef Py_ssize_t q, listed = 0
    cdef Pool* pool
    if bench.exact_keys:
        for q in range(n_pools):
            pool = pools[q]
            if pool.count > FEW + bench.k + bench.k // 2:
                narrow_to_kth(pool, bench.k // 6)
                drop_beyond_reach(pool)
            if pool.count and make_room(pool, pool.count):
                keep_exact_keys(pool, pool.low, pool.rows, pool.count)
            pool.count = 0
        trim_all(pools, n_pools)
        return
    # The likeliest go first, as they may rule out the rest. In a batch, a good guess does so for less.
    if keys_are_whole(bench):
        for q in range(n_pools):
            keep_pinned(pools[q])
        trim_all(pools, n_pools)
    for q in range(n_pools):
        pool = pools[q]
        if pool.count > bench.k + 2 + bench.k // 8 and (may_wait or bench.caution > 0.5 or n_pools < 4):
            listed += shortlist(pool, True)
        elif pool.count > bench.k + 1:
            narrow_to_kth(pool, 0)
    if listed:
        measure(pools, n_pools, listed)
    if bench.layout.space.family == COSINE:
        sharpen_crowded(pools, n_pools)
    listed = 0
    for q in range(n_pools):
        if pools[q].count > may_wait:
            listed += shortlist(pools[q], False)
    if listed:
        measure(pools, n_pools, listed)
