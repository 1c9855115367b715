# The searches without bounds: a tree's nearest leaves, or every row. They sum in integers or in the
# contract's order, so for all metrics but Minkowski and haversine the keys they offer are exact.

cdef enum:
    BLOCK_VECTORS = 4
    BLOCK = 8 * BLOCK_VECTORS  # points whose keys are summed side by side
    SCAN_VALUES = 2048  # a scan turns about this many into columns at a time, in the L1 cache
    WIDEST_BY_COLUMN = 96  # a block of these stays in the L1 cache


cdef inline void offer_norms(Pool* pool, const Space* space, vd norms, vd rows, unsigned mask) noexcept nogil:
    if space.family == MINKOWSKI:
        offer_lanes(pool, vd_mul(norms, vd_set(space.low)), vd_mul(norms, vd_set(space.high)), rows, mask)
    else:
        offer_lanes(pool, norms, norms, rows, mask)


cdef inline void sum_block(
    Norm norm, int vectors, int count, Pool** pools, Py_ssize_t d, const double* columns,
    Py_ssize_t stride, vd* blocks,
) noexcept nogil:
    """`count` vectors of norms, summed in the contract's order: so many `vectors` in each pool's block."""
    cdef vd[POINTS_TOGETHER * BLOCK_VECTORS] parts, totals
    cdef Py_ssize_t j, column
    cdef int v
    for v in range(count):
        totals[v] = block_term(norm, vectors, v, pools, columns, 0) if d <= 8 else vd_set(0)
    for j in range(1, d if d <= 8 else 0):
        for v in range(count):
            totals[v] = combine(norm, totals[v], block_term(norm, vectors, v, pools, columns + j * stride, j))
    for j in range(8 if d > 8 else 0):
        for v in range(count):
            parts[v] = block_term(norm, vectors, v, pools, columns + j * stride, j)
        for column in range(j + 8, d, 8):
            for v in range(count):
                parts[v] = combine(
                    norm, parts[v], block_term(norm, vectors, v, pools, columns + column * stride, column)
                )
        for v in range(count):
            totals[v] = combine(norm, totals[v], parts[v])
    for v in range(count):
        blocks[v // vectors * BLOCK_VECTORS + v % vectors] = totals[v]


cdef inline vd block_term(
    Norm norm, int vectors, int v, Pool** pools, const double* column, Py_ssize_t j
) noexcept nogil:
    return term(norm, gap_of(v, vd_load(column + 8 * (v % vectors)), vd_set(pools[v // vectors].point[j])))


cdef inline void open_with_block(
    Pool* pool, const Space* space, const vd* norms, Py_ssize_t n
) noexcept nogil:
    """Set the reach from a query's first block, so that most of the block need not be offered.

    With no row excluded, k of these n have keys of at most `high` times the k-th norm: the pool's invariant.
    """
    cdef Bench* bench = pool.bench
    cdef double[BLOCK] held
    cdef int v
    if bench.k < n and bench.groups == NULL and bench.layout.next_copy == NULL:  # copies set it for less
        for v in range(BLOCK_VECTORS):
            vd_store(&held[8 * v], norms[v])
        narrow(pool, space, space.high * kth_smallest(held, n, bench.k, 0, NULL))
        pool.trigger = min(bench.limit, bench.k + bench.patience + 1)


cdef inline void scan_columns(
    Norm norm, int count, bint likely, Pool** pools, const Space* space, const double* columns,
    Py_ssize_t stride, Py_ssize_t n,
) noexcept nogil:
    """Offer n points that are stored column by column, with their row numbers last. Reads whole blocks.

    If some are `likely` within reach, they are offered without a branch that would often be mispredicted.
    """
    cdef const double* rows = columns + space.d * stride
    cdef vd[POINTS_TOGETHER * BLOCK_VECTORS] totals
    cdef const vd* own
    cdef vd least
    cdef Py_ssize_t start
    cdef int q, v, vectors = BLOCK_VECTORS if count == 1 else VECTORS_TOGETHER
    while n > 0:
        for v in range(BLOCK_VECTORS // vectors):
            sum_block(
                norm, vectors, count * vectors, pools, space.d, columns + 8 * v * vectors, stride,
                &totals[v * vectors],
            )
        for q in range(count):
            own = &totals[q * BLOCK_VECTORS]
            least = vd_min(vd_min(own[0], own[1]), vd_min(own[2], own[3]))
            if likely or vd_le(vd_mul(least, vd_set(space.low)), vd_set(pools[q].reach)):
                start = pools[q].count
                if pools[q].reach == DBL_MAX:
                    open_with_block(pools[q], space, own, min(n, BLOCK))
                for v in range(BLOCK_VECTORS):
                    offer_norms(pools[q], space, own[v], vd_load(rows + 8 * v), first_lanes(n - 8 * v))
                offered(pools[q], start)
        columns, rows, n = columns + BLOCK, rows + BLOCK, n - BLOCK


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
    cdef bint likely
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
            likely = LANES == 16 and n <= BLOCK  # narrower vectors pay more for an offer than for a branch
            scan_columns(norm, 1, likely, &pool, &layout.space, tree.columns + start, tree.stride, n)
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


# Queries that come in order of home leaf have much the same reach as the one before.
cdef struct Guess:
    double reach, margin  # the last query's, and the share to add


cdef Py_ssize_t search_tree_by_guess(
    Pool* pool, const Layout* layout, Level* levels, Guess* guess
) noexcept nogil:
    """Start a new pool at a guessed reach, which spares it most offers and selections when k is large.

    If the pool's own bounds end below the guess, the guess discarded nothing that they would not have.
    """
    cdef double reach = guess.reach * (1 + guess.margin)
    cdef Py_ssize_t scanned = 0
    if reach < DBL_MAX:
        pool.reach, pool.trigger = reach, pool.bench.limit
        scanned = search_tree(pool, layout, pool.home, levels)
        tighten(pool)
        guess.margin = min(max(guess.margin * (0.98 if pool.reach < reach else 1.25), 0.01), 4)
    if not pool.reach < min(reach, DBL_MAX):
        start_pool(pool, &layout.space, INFINITY)
        scanned += search_tree(pool, layout, pool.home, levels)
        tighten(pool)
    guess.reach = pool.reach
    return scanned


cdef inline bint scans_in_place(const Layout* layout, Py_ssize_t n_pools) noexcept nogil:
    return reads_in_place(layout) and n_pools < POINTS_TOGETHER


cdef inline Py_ssize_t scan_rows(const Space* space) noexcept nogil:
    """The rows that are turned into columns at a time."""
    return BLOCK * max(1, SCAN_VALUES // BLOCK // max(space.d, 8))


cdef inline bint goes_by_column(const Space* space, Py_ssize_t n_pools) noexcept nogil:
    """Turning rows into columns spares each pair the adding up of its lanes, but has to be repaid."""
    return space.d <= min(<Py_ssize_t>WIDEST_BY_COLUMN, 24 * n_pools * n_pools)


cdef inline Py_ssize_t scan_room(const Space* space, Py_ssize_t n_pools) noexcept nogil:
    return (space.d + 1) * scan_rows(space) if goes_by_column(space, n_pools) else 8 * space.padded


cdef inline void scan_for_all(
    Norm norm, Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n,
    const double* columns,
) noexcept nogil:
    cdef const Rows* rows = &layout.rows
    cdef Py_ssize_t q = 0, count, share = 0, stride = round_up(n, BLOCK)
    cdef const char* ahead = rows.data + (first + n) * rows.row_step
    cdef bint likely = first + n <= 32 * min(pools[0].bench.k, rows.n)
    if is_streamed(layout):
        share = ceil_div(n * rows.row_step, n_pools)  # of the next rows, to fetch meanwhile
    while q < n_pools:
        count = POINTS_TOGETHER if layout.space.d > 8 and q + POINTS_TOGETHER <= n_pools else 1
        if share:
            prefetch_bytes(ahead + q * share, count * share)
        if count > 1:
            scan_columns(norm, POINTS_TOGETHER, likely, pools + q, &layout.space, columns, stride, n)
        else:
            scan_columns(norm, 1, likely, pools + q, &layout.space, columns, stride, n)
        q += count


cdef void scan_by_column(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n, double* room
) noexcept nogil:
    cdef Py_ssize_t j, stride = round_up(n, BLOCK)
    for j in range(layout.space.d + 1 if n < stride else 0):  # whatever fills the last block must not be NaN
        memset(room + (j + 1) * stride - BLOCK, 0, 8 * BLOCK)
    read_columns(layout, first, n, room, stride, pools[0].bench.values)
    if layout.space.norm == SQUARES:
        scan_for_all(SQUARES, pools, n_pools, layout, first, n, room)
    elif layout.space.norm == ABSOLUTES:
        scan_for_all(ABSOLUTES, pools, n_pools, layout, first, n, room)
    else:
        scan_for_all(LARGEST, pools, n_pools, layout, first, n, room)


cdef inline void offer_eight(Pool* pool, vd norms, const double* rows, Py_ssize_t n) noexcept nogil:
    cdef const Space* space = &pool.bench.layout.space
    cdef Py_ssize_t start = pool.count
    if vd_le(vd_mul(norms, vd_set(space.low)), vd_set(pool.reach)):
        offer_norms(pool, space, norms, vd_load(rows), first_lanes(n))
        offered(pool, start)


cdef inline void meet_together(
    Norm norm, Pool** pools, const void** sources, const double* rows, Py_ssize_t n, Py_ssize_t padded
) noexcept nogil:
    cdef const double* points[POINTS_TOGETHER]
    cdef vd[24] lanes
    cdef int i
    for i in range(POINTS_TOGETHER):
        points[i] = pools[i].point
    for i in range(8 // VECTORS_TOGETHER):
        sum_lanes(
            norm, FLOAT64, VECTORS_TOGETHER, sources + i * VECTORS_TOGETHER, POINTS_TOGETHER, points,
            padded & ~7, 1, NULL, 0, &lanes[i * VECTORS_TOGETHER],
        )
    for i in range(POINTS_TOGETHER):
        offer_eight(pools[i], add_up_eight(norm, &lanes[8 * i]), rows, n)


cdef void scan_by_row(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n, double* room
) noexcept nogil:
    """Up to 8 rows, which stay in the cache while the queries go by."""
    cdef const Space* space = &layout.space
    cdef const void* sources[9]
    cdef double[8] rows
    cdef Py_ssize_t i, q = 0
    cdef Ahead later
    cdef Ahead* ahead = NULL
    cdef Kind kind
    cdef vd norms
    if is_streamed(layout) and scans_in_place(layout, n_pools):
        ahead = &later
        stream_ahead(ahead, &layout.rows, first)
    for i in range(8):
        rows[i] = member(layout, first + min(i, n - 1))
    kind = find_points(layout, rows, 8, n_pools >= POINTS_TOGETHER, room, sources)
    while q + POINTS_TOGETHER <= n_pools:
        if space.norm == SQUARES:
            meet_together(SQUARES, pools + q, sources, rows, n, space.padded)
        elif space.norm == ABSOLUTES:
            meet_together(ABSOLUTES, pools + q, sources, rows, n, space.padded)
        else:
            meet_together(LARGEST, pools + q, sources, rows, n, space.padded)
        q += POINTS_TOGETHER
    for q in range(q, n_pools):
        norms, ahead = norms_together(kind, space.norm, sources, n, pools[q].point, space.d, ahead), NULL
        offer_eight(pools[q], norms, rows, n)


cdef void scan_in_integers(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Up to BLOCK rows, which stay in the cache while the queries go by."""
    cdef double[BLOCK] rows, norms
    cdef Py_ssize_t i, q
    cdef Ahead later
    cdef Ahead* ahead = &later if is_streamed(layout) else NULL
    for i in range(BLOCK):
        rows[i] = member(layout, first + min(i, n - 1))
    for q in range(n_pools):
        for i in range(0, n, 8):
            if ahead:
                stream_ahead(ahead, &layout.rows, first + i)
            integer_norms(layout, &rows[i], 8, pools[q].bytes, ahead, &norms[i])
        for i in range(0, n, 8):
            offer_eight(pools[q], vd_load(&norms[i]), &rows[i], n - i)
        ahead = NULL


cdef void search_rows(
    Pool** pools, Py_ssize_t n_pools, const Layout* layout, Py_ssize_t start, Py_ssize_t stop, double* room
) noexcept nogil:
    """Offer the members from start to stop to every pool, reading each once."""
    cdef bint in_integers = pools[0].bench.in_integers, by_column = goes_by_column(&layout.space, n_pools)
    cdef Py_ssize_t step = BLOCK if in_integers else scan_rows(&layout.space) if by_column else 8, work = 0, q
    while start < stop:
        # k rows at distance 0 leave no place for a later row: such a query is done, and moves to the end.
        for q in range(n_pools - 1, -1, -1):
            if pools[q].worst == 0 and ties_lose(pools[q], layout.first + member(layout, start)):
                n_pools -= 1
                pools[q], pools[n_pools] = pools[n_pools], pools[q]
        if n_pools == 0:
            return
        if in_integers:
            scan_in_integers(pools, n_pools, layout, start, min(step, stop - start))
        elif by_column:
            scan_by_column(pools, n_pools, layout, start, min(step, stop - start), room)
        else:
            scan_by_row(pools, n_pools, layout, start, min(step, stop - start), room)
        start += step
        work += step * n_pools * layout.space.d
        if work > 1 << 16:
            work = 0
            if stopped():
                return
