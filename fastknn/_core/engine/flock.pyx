# Queries that are close together search a tree as one, a lane each, and share all its branches.
#
# They sum in float32, from the first of them as origin. A point that any of them has within reach is listed
# with its sums. Each lane keeps its k + 1 least ranks (ranks.pyx), which number the points as listed.
#
# Let v be a query, K its key with a point (a box's nearest, say), and e = 2^-24. Rounding the two moves their
# distance by e (2 |v| + distance), and 4 e |v| distance <= 2^-30 |v|^2 + 2^-16 K. So a sum is within A + B K
# of the key. A is 2^-29 |v|^2, or 2^-22 |v| without squares, plus 2 LEAST_RANK. With the sum's own roundings,
# B = 2^-16 + (d + 8) e < 1.2 * 2^-16.
#
# If the first k sums are at most H, the reach is H (1 + 2^-14) + 3 A + 2 Space.pad; only haversine's pad is
# large enough to matter. A point whose sum or key is beyond that is farther than each of them, by more than
# `narrow` allows for. If the next rank's sum is beyond it, they are the answer, and are measured. If not, the
# pool decides among all that are within it.
# A query that ends with no reach, or in a flock whose list fills up, walks the tree alone (scan.pyx).

cdef enum:
    FLOCK = 16
    FLOCK_VECTORS = FLOCK // LANES
    WHOLE_FLOCK = (1 << FLOCK) - 1
    FLOCK_COLUMNS = 32  # B holds up to here
    LISTED = 1024  # a power of 2
    MOST_RANKS = 97
    SPREAD = 16  # the most leaves from a flock's first home to its last

cdef double LEAST_RANK = 1e-30, LAST_RANK = 2.0**100  # sums start at LEAST_RANK, so none is subnormal


cdef struct Flock:
    int32_t[FLOCK * (LISTED + AT_ONCE)] sums  # a line of lanes for each point listed
    int32_t[FLOCK * MOST_RANKS] ranks  # and for each place in the order
    double[FLOCK * FLOCK_COLUMNS] queries  # and for each column
    float[FLOCK * FLOCK_COLUMNS] floats  # the same, from the origin
    float[FLOCK] reach, margins  # margins: 3 A + 2 pad
    int32_t[FLOCK] below  # added to a sum's bits, this makes them negative if it is within reach
    int32_t[FLOCK] homes  # places in tree.children
    int32_t[FLOCK] own_groups
    int32_t[LISTED] points  # their positions in the tree
    double[LISTED] rows
    double[2 * FLOCK_COLUMNS] box  # of the queries
    const double* origin
    const int64_t* groups  # as in Bench
    const Layout* layout
    Py_ssize_t k, n, n_homes, scanned  # n: points listed, or -1 if they would not fit
    Backoff backoff


cdef inline bint may_flock(const Layout* layout, Py_ssize_t k) noexcept nogil:
    if layout.other_group:  # a row's copies may be in other groups
        return False
    if layout.next_copy and k > 8 and not layout.eager:  # a walk stops at k copies, but a flock at k rows
        return False
    return 0 < k < MOST_RANKS and layout.space.d <= FLOCK_COLUMNS and layout.space.family != MINKOWSKI


cdef inline bint are_fit_to_flock(Flock* flock, const Layout* layout, Pool** pools) noexcept nogil:
    return layout.eager or is_due(&flock.backoff) and 0 <= pools[FLOCK - 1].home - pools[0].home <= SPREAD


cdef inline void set_reach(Flock* flock) noexcept nogil:
    cdef vf most, margin
    cdef Py_ssize_t q
    cdef int v
    for v in range(FLOCK_VECTORS):
        most = as_floats(vi_or(vi_load(&flock.ranks[FLOCK * (flock.k - 1) + v * LANES]), vi_set(LISTED - 1)))
        margin = vf_load(&flock.margins[v * LANES])
        vi_store(&flock.reach[v * LANES], as_bits(vf_mul_add(most, vf_set(1 + 2.0**-14), margin)))
    for q in range(FLOCK):
        flock.below[q] = ~(<int32_t*>flock.reach)[q]


cdef inline void rank_listed(Flock* flock, Py_ssize_t start) noexcept nogil:
    """Take in the points listed from `start` on."""
    cdef Py_ssize_t i, k = flock.k
    cdef vi held, low_bits = vi_set(LISTED - 1), place = vi_set(start - (LISTED - 1))
    cdef vi[FLOCK_VECTORS * AT_ONCE] new
    cdef int p, v
    for v in range(FLOCK_VECTORS * (AT_ONCE - 1)):
        vi_store(&flock.sums[FLOCK * flock.n + v * LANES], as_bits(vf_set(INFINITY)))
    for i in range(start, flock.n, 4):  # AT_ONCE
        for p in range(AT_ONCE):
            for v in range(FLOCK_VECTORS):
                held = vi_load(&flock.sums[FLOCK * (i + p) + v * LANES])
                new[v * AT_ONCE + p] = vi_add(vi_or(held, low_bits), place)
            place = vi_add(place, vi_set(1))
        merge_ranks(FLOCK_VECTORS, flock.ranks, FLOCK, k + 1, new)
    set_reach(flock)


cdef inline unsigned lanes_within_reach(const Flock* flock, const vi* sums) noexcept nogil:
    cdef unsigned within = 0
    cdef int v
    for v in range(FLOCK_VECTORS):
        within |= vf_le(as_floats(sums[v]), vf_load(&flock.reach[v * LANES])) << v * LANES
    return within


cdef inline uint32_t sum_points(
    Operation op, const Flock* flock, const float* floats, Py_ssize_t count, vi* out
) noexcept nogil:
    """Returns a mask of the points that any query has within reach."""
    cdef const int32_t* points[AT_ONCE]
    cdef Operands operands = Operands(<int32_t*>flock.floats, FLOCK, &points[0], BLOCK, 0, 0, 0)
    cdef vi[AT_ONCE * FLOCK_VECTORS] sums
    cdef Py_ssize_t i, d = flock.layout.tree.d
    cdef vi total, signs, mask = vi_set(0)  # in each lane, a bit for each point
    cdef uint32_t[LANES] masks
    cdef uint32_t wanted = 0
    cdef int p, v
    for i in range((count - 1) & -AT_ONCE, -1, -4):  # AT_ONCE
        for p in range(AT_ONCE):
            points[p] = <const int32_t*>floats + i + p
        for p in range(AT_ONCE * FLOCK_VECTORS):
            sums[p] = as_bits(vf_set(LEAST_RANK))
        tile(op, FLOCK_VECTORS, AT_ONCE, &operands, 0, d, sums)
        for p in range(AT_ONCE - 1, -1, -1):
            signs = vi_set(0)
            for v in range(FLOCK_VECTORS):
                total = out[(i + p) * FLOCK_VECTORS + v] = sums[p * FLOCK_VECTORS + v]
                signs = vi_or(signs, vi_add(total, vi_load(&flock.below[v * LANES])))
            mask = vi_count_lt(vi_add(mask, mask), signs, vi_set(0))
    vi_store(masks, mask)
    for v in range(LANES):
        wanted |= masks[v]
    return wanted & ~0U >> (32 - count)


cdef inline void shut_out_own_group(Flock* flock, Py_ssize_t i) noexcept nogil:
    """Make a listed point's sum infinite for the queries of its group."""
    cdef int32_t group = flock.groups[<Py_ssize_t>flock.rows[i]]
    cdef int32_t* sums = &flock.sums[FLOCK * i]
    cdef Py_ssize_t q
    for q in range(FLOCK):
        sums[q] = max(sums[q], 0x7F800000 * (flock.own_groups[q] == group))


cdef void visit_as_flock(Flock* flock, int32_t leaf) noexcept nogil:
    cdef const Tree* tree = &flock.layout.tree
    cdef Norm norm = flock.layout.space.norm
    cdef Py_ssize_t i, j, n, start, count, before, stop = tree.starts[leaf + 1]
    cdef const double* rows = tree.columns + tree.d * tree.stride
    cdef const double* column
    cdef float[FLOCK_COLUMNS * BLOCK] floats
    cdef vi[BLOCK * FLOCK_VECTORS] sums
    cdef uint32_t wanted
    for start in range(tree.starts[leaf], stop, 32):  # BLOCK
        count = min(stop - start, BLOCK)
        n = before = flock.n
        if not 0 <= n <= LISTED - BLOCK:
            flock.n = -1
            return
        for j in range(tree.d):
            column = tree.columns + j * tree.stride + start
            for i in range(0, 32, 8):  # BLOCK
                vd_store_floats(&floats[j * BLOCK + i], vd_sub(vd_load(column + i), vd_set(flock.origin[j])))
        if norm == SQUARES:
            wanted = sum_points(FLOAT_SQUARES, flock, floats, count, sums)
        elif norm == ABSOLUTES:
            wanted = sum_points(FLOAT_ABSOLUTES, flock, floats, count, sums)
        else:
            wanted = sum_points(FLOAT_LARGEST, flock, floats, count, sums)
        flock.scanned += FLOCK * count
        if not wanted:
            continue
        while wanted:
            i, wanted = first_bit(wanted), wanted & (wanted - 1)
            for j in range(FLOCK_VECTORS):
                vi_store(&flock.sums[FLOCK * n + j * LANES], sums[i * FLOCK_VECTORS + j])
            flock.points[n], flock.rows[n], n = start + i, rows[start + i], n + 1
        flock.n = n
        for i in range(before, n if flock.groups else 0):
            shut_out_own_group(flock, i)
        rank_listed(flock, before)


cdef inline void sum_box(Norm norm, const Flock* flock, const float* box, vi* out) noexcept nogil:
    """Rounding keeps numbers in order, so clamping rounded ones gives the rounded nearest point."""
    cdef vf[FLOCK_VECTORS] sums
    cdef vf query, nearest
    cdef Py_ssize_t j
    cdef int v
    for v in range(FLOCK_VECTORS):
        sums[v] = vf_set(LEAST_RANK)
    for j in range(flock.layout.tree.d):
        for v in range(FLOCK_VECTORS):
            query = vf_load(&flock.floats[FLOCK * j + v * LANES])
            nearest = vf_max(vf_set(box[16 * j]), vf_min(query, vf_set(box[16 * j + 8])))
            sums[v] = float_step(norm_in_floats(norm), sums[v], nearest, query, NULL)
    for v in range(FLOCK_VECTORS):
        out[v] = as_bits(sums[v])


cdef inline void visit_children(Norm norm, Flock* flock, Py_ssize_t node) noexcept nogil:
    """Those that any query has within reach, but for the home leaves. The nearest to the flock go first."""
    cdef const Tree* tree = &flock.layout.tree
    cdef const double* box = box_of(tree, node, 0)
    cdef const double* highs = &flock.box[flock.layout.space.padded]
    cdef float[16 * FLOCK_COLUMNS] floats
    cdef vd x, low, high, apart = vd_set(0)
    cdef vi[8 * FLOCK_VECTORS] sums
    cdef unsigned near, lane, wanted = 0
    cdef int32_t child
    cdef Py_ssize_t j
    for j in range(tree.d):
        low, high = vd_load(box + 16 * j), vd_load(box + 16 * j + 8)
        x = vd_max(vd_sub(low, vd_set(highs[j])), vd_sub(vd_set(flock.box[j]), high))
        apart = combine(norm, apart, term(norm, vd_max(x, vd_set(0))))
        vd_store_floats(&floats[16 * j], vd_sub(low, vd_set(flock.origin[j])))
        vd_store_floats(&floats[16 * j + 8], vd_sub(high, vd_set(flock.origin[j])))
    x = vd_max(vd_load_floats(flock.reach), vd_load_floats(&flock.reach[8]))
    near = vd_le(apart, vd_set(vd_greatest(x)))
    for j in range(flock.n_homes):
        near &= ~(<unsigned>(flock.homes[j] >> 3 == node) << (flock.homes[j] & 7))
    while near:
        lane, near = first_bit(near), near & (near - 1)
        sum_box(norm, flock, &floats[lane], &sums[lane * FLOCK_VECTORS])
        wanted |= <unsigned>(lanes_within_reach(flock, &sums[lane * FLOCK_VECTORS]) != 0) << lane
    near = wanted & vd_le(apart, vd_set(vd_least(apart)))
    wanted = near | (wanted ^ near) << 8
    while wanted and flock.n >= 0:
        lane, wanted = first_bit(wanted) & 7, wanted & (wanted - 1)
        child = tree.children[8 * node + lane]
        if lanes_within_reach(flock, &sums[lane * FLOCK_VECTORS]):
            if child > 0:
                descend_as_flock(flock, child)
            else:
                visit_as_flock(flock, ~child)


cdef void descend_as_flock(Flock* flock, Py_ssize_t node) noexcept nogil:
    if flock.layout.space.norm == SQUARES:
        visit_children(SQUARES, flock, node)
    else:
        visit_children(grid_norm(flock.layout.space.norm), flock, node)


cdef bint gather_flock(Flock* flock, Pool** pools) noexcept nogil:
    """False if the queries are too far apart for float32."""
    cdef const Space* space = &flock.layout.space
    cdef double share = 3 * (2.0**-29 if space.norm == SQUARES else 2.0**-22)
    cdef const void* points[FLOCK]
    cdef vd x, size
    cdef Py_ssize_t first, j, q
    flock.origin = pools[0].point
    for q in range(FLOCK):
        points[q], flock.own_groups[q] = pools[q].point, pools[q].group
    empty_box(flock.box, space.padded)
    for first in range(0, 16, 8):  # FLOCK
        widen_box(FLOAT64, points + first, space.padded, flock.box, space.padded, NULL)
        turn_eight(FLOAT64, points + first, space.padded, NULL, &flock.queries[first], FLOCK, space.d, NULL)
        size = vd_set(0)
        for j in range(space.d):
            x = vd_sub(vd_load(&flock.queries[FLOCK * j + first]), vd_set(flock.origin[j]))
            size = vd_add(size, term(space.norm, x))
            vd_store_floats(&flock.floats[FLOCK * j + first], x)
        if vd_lt(vd_set(LAST_RANK), size):
            return False
        x = vd_mul_add(size, vd_set(share), vd_set(6 * LEAST_RANK + 2 * space.pad))
        vd_store_floats(&flock.margins[first], x)
    return True


cdef inline void visit_homes(Flock* flock, Pool** pools) noexcept nogil:
    cdef Py_ssize_t i, q
    cdef int32_t home
    cdef bint seen
    flock.n_homes = 0
    for q in range(FLOCK):
        seen, home = False, flock.layout.tree.leaf_parents[pools[q].home]
        for i in range(flock.n_homes):
            seen |= flock.homes[i] == home
        if not seen:
            flock.homes[flock.n_homes] = home
            flock.n_homes += 1
            visit_as_flock(flock, pools[q].home)


cdef unsigned search_as_flock(Flock* flock, Pool** pools) noexcept nogil:
    """Search the first segment for FLOCK new pools. Returns a mask of those that it could not serve."""
    cdef const Bench* bench = pools[0].bench
    cdef Py_ssize_t i
    flock.layout, flock.groups, flock.k, flock.n, flock.scanned = bench.layout, bench.groups, bench.k, 0, 0
    if gather_flock(flock, pools):
        for i in range((flock.k + 1) * FLOCK_VECTORS):  # a power of 2, so it names the first point listed
            vi_store(&flock.ranks[i * LANES], as_bits(vf_set(LAST_RANK)))
        set_reach(flock)
        visit_homes(flock, pools)
        descend_as_flock(flock, 0)
    if flock.n > 0:
        return answer_flock(flock, pools)
    note_try(&flock.backoff, True)
    return WHOLE_FLOCK
