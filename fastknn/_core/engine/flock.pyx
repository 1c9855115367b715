# Eight queries that are close together search a tree as one, a lane each, and share all its branches.
#
# A point that any of them has within reach is listed with its eight keys. Each lane keeps its k + 1 least
# *ranks* in order, by min and max alone. A rank is the key's float32 bits, with the point's place in the list
# written over the lowest 10. Call the next bit a unit. A rank is within one unit of its key, so the reach is
# set two units above the k-th rank: the first k are then nearer, by far more than rounding, than any point
# that is beyond it. If the next rank is beyond it, they are the answer. If not, the pool decides among all.
# A query that ends with no reach, or in a flock whose list fills up, walks the tree alone (scan.pyx).

cdef enum:
    FLOCK = 8
    LISTED = 1024  # a power of 2
    AT_ONCE = 4  # points that share a pass over the ranks
    MOST_RANKS = 97
    SPREAD = 4  # the most leaves from a flock's first home to its last

cdef double LEAST_RANK = 1e-30, LAST_RANK = 1e30  # ranks are of normal float32 numbers


cdef struct Flock:
    double[FLOCK * LISTED] keys
    double[LISTED] rows
    int32_t[FEWEST * MOST_RANKS] ranks  # a line of lanes for each place in the order
    double[8 * FLOCK] columns  # of the queries
    double[8] lows, highs  # their box
    double[FLOCK] reach
    int32_t[FLOCK] homes  # places in tree.children
    double[FLOCK] own_groups
    const int64_t* groups  # as in Bench
    const Layout* layout
    Py_ssize_t k, n, scanned  # n: points listed, or -1 if they would not fit
    Backoff backoff


cdef inline bint may_flock(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    """With more columns, a flock meets more points that only some of its queries need."""
    cdef Py_ssize_t d = layout.space.d
    if not (0 < k < MOST_RANKS and d <= 8 and layout.space.family < MINKOWSKI):
        return False
    if layout.other_group:  # a row's copies may be in other groups
        return False
    if layout.eager:
        return True
    if d > 5 or layout.next_copy and k > 8:  # a walk stops at k copies, but a flock at k rows
        return False
    return n_queries >= layout.tree.n_leaves * (2 if d <= 3 else 3 + 64 // k)


cdef inline bint are_fit_to_flock(Flock* flock, const Layout* layout, Pool** pools) noexcept nogil:
    return layout.eager or is_due(&flock.backoff) and 0 <= pools[FLOCK - 1].home - pools[0].home <= SPREAD


cdef inline void merge_ranks(
    int vectors, int32_t* ranks, Py_ssize_t step, Py_ssize_t places, vi* new
) noexcept nogil:
    """Take AT_ONCE new ranks into each lane's least, which are in order in 2 or more lines `step` apart."""
    cdef vi held, lesser
    cdef int p, v
    while True:
        for v in range(vectors):
            held = vi_load(ranks + v * LANES)
            for p in range(v * AT_ONCE, (v + 1) * AT_ONCE):
                lesser, new[p] = vi_min(held, new[p]), vi_max(held, new[p])
                held = lesser
            vi_store(ranks + v * LANES, held)
        ranks, places = ranks + step, places - 1
        if places == 1:
            break
    for v in range(vectors):
        held = vi_load(ranks + v * LANES)
        for p in range(v * AT_ONCE, (v + 1) * AT_ONCE):
            held = vi_min(held, new[p])
        vi_store(ranks + v * LANES, held)


cdef inline void rank_listed(Flock* flock, const float* floats, Py_ssize_t start) noexcept nogil:
    """Take in the points listed from `start` on, given their keys in float32."""
    cdef Py_ssize_t i, k = flock.k
    cdef vi held, place, low_bits = vi_set(LISTED - 1)
    cdef int32_t[FEWEST] limits
    cdef vi[AT_ONCE] new
    cdef int p, v
    for v in range(FEWEST // LANES):
        place = vi_set(start - (LISTED - 1))
        for i in range(0, flock.n - start, 4):
            for p in range(AT_ONCE):
                new[p] = vi_add(vi_or(vi_load(floats + FLOCK * (i + p) + v * LANES), low_bits), place)
                place = vi_add(place, vi_set(1))
            merge_ranks(1, &flock.ranks[v * LANES], FEWEST, k + 1, new)
        held = vi_or(vi_load(&flock.ranks[FEWEST * (k - 1) + v * LANES]), low_bits)
        vi_store(&limits[v * LANES], vi_add(held, vi_set(LISTED + 1)))
    vd_store(flock.reach, vd_load_floats(<float*>limits))


cdef inline uint64_t sum_points(
    Norm norm, const Flock* flock, const double* points, Py_ssize_t count, vd* norms
) noexcept nogil:
    """In the contract's order, for up to 8 columns. Returns a mask of the points within any query's reach."""
    cdef const Tree* tree = &flock.layout.tree
    cdef vd column, reach = vd_load(flock.reach)
    cdef vd[AT_ONCE] totals
    cdef uint64_t wanted = 0
    cdef Py_ssize_t i, j
    cdef unsigned four
    cdef int p
    for i in range(0, count, 4):
        for p in range(AT_ONCE):
            totals[p] = term(norm, gap_of(p, vd_set(points[i + p]), vd_load(flock.columns)))
        for j in range(1, tree.d):
            column = vd_load(&flock.columns[FLOCK * j])
            for p in range(AT_ONCE):
                totals[p] = combine(
                    norm, totals[p], term(norm, gap_of(p, vd_set(points[j * tree.stride + i + p]), column))
                )
        four = 0
        for p in range(AT_ONCE):
            norms[i + p] = totals[p]
            four |= <unsigned>(vd_le(totals[p], reach) != 0) << p
        wanted |= <uint64_t>four << i
    return wanted & ((1ULL << count) - 1)


cdef inline vd outside_group(const Flock* flock, vd keys, double group) noexcept nogil:
    """A row's keys, made infinite for the queries of its own group."""
    cdef vd apart = vd_abs(vd_sub(vd_load(flock.own_groups), vd_set(group)))
    return vd_add_if_lt(keys, vd_set(INFINITY), apart, vd_set(1))


cdef void visit_as_flock(Flock* flock, int32_t leaf) noexcept nogil:
    cdef const Tree* tree = &flock.layout.tree
    cdef Norm norm = flock.layout.space.norm
    cdef Py_ssize_t i, n, start, count, before, stop = tree.starts[leaf + 1]
    cdef float[FLOCK * (BLOCK + AT_ONCE)] floats
    cdef vd[BLOCK] norms
    cdef uint64_t wanted
    cdef double row
    cdef vd keys
    for start in range(tree.starts[leaf], stop, 32):
        count, n = min(stop - start, BLOCK), flock.n
        if not 0 <= n <= LISTED - BLOCK:
            flock.n = -1
            return
        if norm == SQUARES:
            wanted = sum_points(SQUARES, flock, tree.columns + start, count, norms)
        elif norm == ABSOLUTES:
            wanted = sum_points(ABSOLUTES, flock, tree.columns + start, count, norms)
        else:
            wanted = sum_points(LARGEST, flock, tree.columns + start, count, norms)
        flock.scanned, before = flock.scanned + FLOCK * count, n
        while wanted:
            i, wanted = first_bit(wanted), wanted & (wanted - 1)
            keys, row = norms[i], tree.columns[tree.d * tree.stride + start + i]
            if flock.groups:
                keys = outside_group(flock, keys, flock.groups[<Py_ssize_t>row])
            vd_store(&flock.keys[FLOCK * n], keys)
            vd_store_floats(&floats[FLOCK * (n - before)], vd_add(keys, vd_set(LEAST_RANK)))
            flock.rows[n], n = row, n + 1
        for i in range(AT_ONCE - 1):
            vd_store_floats(&floats[FLOCK * (n - before + i)], vd_set(INFINITY))
        flock.n = n
        rank_listed(flock, floats, before)


cdef inline void visit_children(Norm norm, Flock* flock, Py_ssize_t node) noexcept nogil:
    """Those that any query has within reach, but for the home leaves. The nearest to the flock go first."""
    cdef const Tree* tree = &flock.layout.tree
    cdef const double* box = box_of(tree, node, 0)
    cdef vd x, own, apart = vd_set(0)
    cdef vd[8] norms
    cdef unsigned near, lane, wanted = 0
    cdef int32_t child
    cdef Py_ssize_t j
    for j in range(tree.d):
        x = vd_sub(vd_load(box + 16 * j), vd_set(flock.highs[j]))
        x = vd_max(vd_max(x, vd_sub(vd_set(flock.lows[j]), vd_load(box + 16 * j + 8))), vd_set(0))
        apart = combine(norm, apart, term(norm, x))
    near = vd_le(apart, vd_set(vd_greatest(vd_load(flock.reach))))
    for j in range(FLOCK):
        near &= ~(<unsigned>(flock.homes[j] >> 3 == node) << (flock.homes[j] & 7))
    while near:
        lane, near, own = first_bit(near), near & (near - 1), vd_set(0)
        for j in range(tree.d):
            x = vd_load(&flock.columns[FLOCK * j])
            x = vd_sub(vd_max(vd_set(box[16 * j + lane]), vd_min(x, vd_set(box[16 * j + 8 + lane]))), x)
            own = combine(norm, own, term(norm, x))
        norms[lane] = own
        wanted |= <unsigned>(vd_le(own, vd_load(flock.reach)) != 0) << lane
    near = wanted & vd_le(apart, vd_set(vd_least(apart)))
    wanted = near | (wanted ^ near) << 8
    while wanted and flock.n >= 0:
        lane, wanted = first_bit(wanted) & 7, wanted & (wanted - 1)
        child = tree.children[8 * node + lane]
        if vd_le(norms[lane], vd_load(flock.reach)):
            if child > 0:
                descend_as_flock(flock, child)
            else:
                visit_as_flock(flock, ~child)


cdef void descend_as_flock(Flock* flock, Py_ssize_t node) noexcept nogil:
    if flock.layout.space.norm == SQUARES:
        visit_children(SQUARES, flock, node)
    else:
        visit_children(flock.layout.space.norm, flock, node)


cdef inline void keep_ranked(const Flock* flock, Pool* pool, int q) noexcept nogil:
    cdef Family family = flock.layout.space.family
    cdef double* distances = pool.distances
    cdef double* found = pool.found
    cdef Py_ssize_t i, at, k = flock.k
    cdef double key, before = -1
    cdef bint in_order = True
    for i in range(k):
        at = flock.ranks[FEWEST * i + q] & (LISTED - 1)
        key = flock.keys[FLOCK * at + q]
        key = sqrt(key) if family == EUCLIDEAN else key * 0.5 if family == COSINE else key
        distances[i], found[i] = key, flock.rows[at]
        in_order, before = in_order & (before < key), key
    if not in_order:
        sort_by_insertion(distances, found, k, k * k)
    pool.kept = k
    trim(pool)


cdef void offer_listed(const Flock* flock, Pool* pool, int q) noexcept nogil:
    cdef Py_ssize_t i, first, start
    cdef double key
    narrow(pool, &flock.layout.space, flock.reach[q])
    pool.trigger = pool.bench.limit
    for first in range(0, flock.n, 64):
        start = pool.count
        for i in range(first, min(first + 64, flock.n)):
            key = flock.keys[FLOCK * i + q]
            offer(pool, key, key, <Py_ssize_t>flock.rows[i])
        offered(pool, start)


cdef unsigned search_as_flock(Flock* flock, Pool** pools) noexcept nogil:
    """Search the first segment for FLOCK new pools. Returns a mask of those that it could not serve."""
    cdef const Bench* bench = pools[0].bench
    cdef const Layout* layout = bench.layout
    cdef Py_ssize_t i, k = bench.k
    cdef unsigned seen, left = 0
    cdef vd[FLOCK] points
    cdef vd low = vd_set(INFINITY), high = vd_set(-INFINITY)
    cdef float next_rank
    cdef int q, answered = 0
    flock.layout, flock.groups, flock.k, flock.n, flock.scanned = layout, bench.groups, k, 0, 0
    for q in range(FLOCK):
        points[q], flock.homes[q] = vd_load(pools[q].point), layout.tree.leaf_parents[pools[q].home]
        low, high, flock.own_groups[q] = vd_min(low, points[q]), vd_max(high, points[q]), pools[q].group
    vd_store(flock.lows, low)
    vd_store(flock.highs, high)
    vd_transpose(points)
    for q in range(FLOCK):
        vd_store(&flock.columns[FLOCK * q], points[q])
    vd_store(flock.reach, vd_set(LAST_RANK))
    for i in range((k + 1) * FEWEST // LANES):
        vi_store(&flock.ranks[i * LANES], as_bits(vf_set(LAST_RANK)))
    for q in range(FLOCK):
        seen = 0
        for i in range(q):
            seen |= flock.homes[i] == flock.homes[q]
        if not seen:
            visit_as_flock(flock, pools[q].home)
    descend_as_flock(flock, 0)
    for q in range(FLOCK):
        memcpy(&next_rank, &flock.ranks[FEWEST * k + q], 4)
        if flock.n < 0 or flock.reach[q] >= LAST_RANK:
            left |= 1U << q
        elif next_rank >= flock.reach[q] and not traits_of_pairs(bench) & TINY:  # see keep_exact_keys
            keep_ranked(flock, pools[q], q)
            answered += 1
        else:
            offer_listed(flock, pools[q], q)
    note_try(&flock.backoff, 2 * answered < FLOCK)
    return left
