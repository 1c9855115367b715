# The float64 searches: a tree's nearest leaves, or every row. Both sum in the contract's order, so for
# all metrics but Minkowski and haversine the keys that they offer are exact.

cdef enum:
    BLOCK_VECTORS = 4
    BLOCK = 8 * BLOCK_VECTORS  # points whose keys are summed side by side
    SCAN_ROWS = 256  # a scan reads this many narrow rows at a time ...
    NARROW = 16  # ... of at most this many columns


cdef inline void offer_norms(Pool* pool, const Space* space, vd norms, vd rows, unsigned mask) noexcept nogil:
    if space.family == MINKOWSKI:
        offer_lanes(pool, vd_mul(norms, vd_set(space.low)), vd_mul(norms, vd_set(space.high)), rows, mask)
    else:
        offer_lanes(pool, norms, norms, rows, mask)


cdef inline void scan_columns(
    Norm norm, bint likely, Pool* pool, const Space* space, const double* columns, Py_ssize_t stride,
    Py_ssize_t n,
) noexcept nogil:
    """Offer n points that are stored column by column, with their row numbers last. Reads whole blocks.

    If some are `likely` within reach, they are offered without a branch that would often be mispredicted.
    """
    cdef const double* point = pool.point
    cdef Py_ssize_t j, column, start, d = space.d
    cdef vd[BLOCK_VECTORS] totals, parts
    cdef vd least
    cdef int v
    while n > 0:
        for v in range(BLOCK_VECTORS):
            totals[v] = vd_set(0)
        for j in range(min(d, 8)):
            for v in range(BLOCK_VECTORS):
                parts[v] = term(norm, vd_sub(vd_load(columns + j * stride + 8 * v), vd_set(point[j])))
            for column in range(j + 8, d, 8):
                for v in range(BLOCK_VECTORS):
                    parts[v] = combine(norm, parts[v], term(
                        norm, vd_sub(vd_load(columns + column * stride + 8 * v), vd_set(point[column]))
                    ))
            for v in range(BLOCK_VECTORS):
                totals[v] = combine(norm, totals[v], parts[v])
        least = vd_min(vd_min(totals[0], totals[1]), vd_min(totals[2], totals[3]))
        if likely or vd_le(vd_mul(least, vd_set(space.low)), vd_set(pool.reach)):
            start = pool.count
            for v in range(BLOCK_VECTORS):
                offer_norms(
                    pool, space, totals[v], vd_load(columns + d * stride + 8 * v), first_lanes(n - 8 * v)
                )
            offered(pool, start)
        columns += BLOCK
        n -= BLOCK


# A node on the way down: its children, and the least key in each that is still to visit.
cdef struct Level:
    double[8] keys
    const int32_t* children
    char[56] padding  # keeps each level's keys on one cache line


# A window of 8 that puts infinity in one lane. Adding it spares the next load a wait on a narrow store.
cdef double[15] VISITED = [0, 0, 0, 0, 0, 0, 0, INFINITY, 0, 0, 0, 0, 0, 0, 0]


cdef inline vd box_keys(Norm norm, const Layout* layout, Py_ssize_t node, const double* point) noexcept nogil:
    cdef vd norms = box_norms(norm, &layout.tree, node, point)
    return vd_mul(norms, vd_set(layout.space.low)) if layout.space.family == MINKOWSKI else norms


cdef inline Py_ssize_t walk(
    Norm norm, Pool* pool, const Layout* layout, int32_t home, Level* levels
) noexcept nogil:
    """Search a tree from the query's home leaf outwards, nearest box first. Returns the points scanned."""
    cdef const Tree* tree = &layout.tree
    cdef Level* level = levels + tree.depth - 1
    cdef Level* root = level + 1
    cdef Py_ssize_t scanned = 0, start, n
    cdef int32_t child = ~home, place = tree.leaf_parents[home]
    cdef unsigned lane = place & 7
    cdef vd keys
    # The way down to the home leaf is known, so its boxes are all tested at once and not in turn.
    while True:
        root -= 1
        root.children = tree.children + (place & ~7)
        keys = box_keys(norm, layout, place >> 3, pool.point)
        vd_store(root.keys, vd_add(keys, vd_load(&VISITED[7 - (place & 7)])))
        if place < 8:
            break
        place = tree.parents[place >> 3]
    while True:
        if all_excluded(pool, layout, level.children + lane - tree.children):
            keys = vd_load(level.keys)
        elif child > 0:
            level += 1
            level.children = tree.children + 8 * child
            keys = box_keys(norm, layout, child, pool.point)
        else:
            start, n = tree.starts[~child], tree.starts[~child + 1] - tree.starts[~child]
            scan_columns(norm, True, pool, &layout.space, tree.columns + start, tree.stride, n)
            scanned += n
            keys = vd_load(level.keys)
        while not vd_le(keys, vd_set(pool.reach)):
            if level == root:
                return scanned
            level -= 1
            keys = vd_load(level.keys)
        lane = first_bit(vd_le(keys, vd_set(vd_least(keys))))
        child = level.children[lane]
        vd_store(level.keys, vd_add(keys, vd_load(&VISITED[7 - lane])))


cdef Py_ssize_t search_tree(Pool* pool, const Layout* layout, int32_t home, Level* levels) noexcept nogil:
    """`home` is -1 if not yet known. `levels` holds twice the tree's depth."""
    if home < 0:
        route(&layout.tree, pool.point, 0, 1, &home)
    if layout.space.norm == SQUARES:
        return walk(SQUARES, pool, layout, home, levels)
    if layout.space.norm == ABSOLUTES:
        return walk(ABSOLUTES, pool, layout, home, levels)
    return walk(LARGEST, pool, layout, home, levels)


cdef inline Py_ssize_t scan_room(const Space* space) noexcept nogil:
    return (space.d + 1) * SCAN_ROWS if space.d <= NARROW else 8 * space.padded


cdef void scan_narrow(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n, double* room
) noexcept nogil:
    cdef const Space* space = &layout.space
    cdef Py_ssize_t j, q
    read_columns(layout, first, n, room, SCAN_ROWS, pools[0].bench.values)
    for j in range(space.d if n < SCAN_ROWS else 0):  # whatever fills the last block must not be NaN
        memset(room + j * SCAN_ROWS + n, 0, 8 * (-n & (BLOCK - 1)))
    for q in range(n_pools):
        if space.norm == SQUARES:
            scan_columns(SQUARES, False, pools[q], space, room, SCAN_ROWS, n)
        elif space.norm == ABSOLUTES:
            scan_columns(ABSOLUTES, False, pools[q], space, room, SCAN_ROWS, n)
        else:
            scan_columns(LARGEST, False, pools[q], space, room, SCAN_ROWS, n)


cdef void scan_wide(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n, double* room
) noexcept nogil:
    """Up to 8 rows, which stay in the L1 cache while the queries go by."""
    cdef const Space* space = &layout.space
    cdef const void* sources[8]
    cdef double[8] rows, norms
    cdef Py_ssize_t i, q, start
    cdef Kind kind
    for i in range(8):
        rows[i] = member(layout, first + min(i, n - 1))
    for i in range(0, 8, 4):
        find_rows(layout, &rows[i], n_pools > 2, room + i * space.padded, &sources[i], &kind)
    for q in range(n_pools):
        for i in range(0, 8, 4):
            norms_together(kind, space.norm, &sources[i], pools[q].point, space.d, &norms[i])
        start = pools[q].count
        offer_norms(pools[q], space, vd_load(norms), vd_load(rows), first_lanes(n))
        offered(pools[q], start)


cdef void search_rows(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t start, Py_ssize_t stop, double* room
) noexcept nogil:
    """Offer the members from start to stop to every pool, reading each once."""
    cdef Py_ssize_t step = SCAN_ROWS if layout.space.d <= NARROW else 8, work = 0, q
    while start < stop:
        # k rows at distance 0 leave no place for a later row: such a query is done, and moves to the end.
        for q in range(n_pools - 1, -1, -1):
            if pools[q].worst == 0 and ties_lose(pools[q], layout.first + member(layout, start)):
                n_pools -= 1
                pools[q], pools[n_pools] = pools[n_pools], pools[q]
        if n_pools == 0:
            return
        if layout.space.d <= NARROW:
            scan_narrow(pools, n_pools, layout, start, min(step, stop - start), room)
        else:
            scan_wide(pools, n_pools, layout, start, min(step, stop - start), room)
        start += step
        work += step * n_pools * layout.space.d
        if work > 1 << 16:
            work = 0
            if stopped():
                return
