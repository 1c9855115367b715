# The screen: a batch of queries goes down the partition together, and each cell meets the queries whose
# reach touches its box, a tile at a time.

cdef enum:
    MOST_DEBT = 4  # so that a few hard queries don't send the whole batch to float32


cdef inline Strip strip_of(
    Screen* screen, const Cell* cell, Py_ssize_t first, Py_ssize_t n, Probe** group, Py_ssize_t q
) noexcept nogil:
    cdef const int32_t* sums = screen.sums + q * STRIP_STEP
    return Strip(cell, first, n, sums, group[q], &screen.hits[q], screen.seats[q].spans)


cdef inline void screen_group(
    Operation op, Screen* screen, const Cell* cell, Probe** group, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t q, row = 0, k = group[0].pool.bench.k
    cdef Py_ssize_t n = min(cell.n, FIRST_ROWS, 64 * k + 128)  # a longer opening costs more than it saves
    cdef unsigned opening = 0
    cdef Stretch rows
    cdef Strip strip
    for q in range(count if 3 * k + 3 <= 2 * n else 0):
        opening |= <unsigned>(group[q].pool.reach == DBL_MAX and group[q].pool.count == 0) << q
    while row < cell.n:
        n = n if opening else min(cell.n - row, STRIP)
        rows = Stretch(cell.panels + row * code_words(screen.layout), cell, row, n, opening != 0)
        sum_strip(op, screen, rows, group, count)
        for q in range(count):
            strip = strip_of(screen, cell, row, n, group, q)
            if opening >> q & 1:
                open_with_best(op, screen, &strip)
            else:
                sift(op, screen, &strip)
        row, opening = row + n, 0


cdef inline Py_ssize_t float_rows(Py_ssize_t padded) noexcept nogil:
    """The rows of a float32 strip: what the L1 cache holds."""
    return PANEL * max(1, min(<Py_ssize_t>STRIP, 4096 // padded) // PANEL)


cdef inline Operation float_operation(const Space* space) noexcept nogil:
    if space.family == MINKOWSKI:
        return FLOAT_PRODUCTS if multiplies_out(space) else FLOAT_POWERS
    return norm_in_floats(space.norm)


cdef void visit_with_floats(
    Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t count
) noexcept nogil:
    """Screen in float32, on panels that are made as they are needed, and so take no lasting memory."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t i, j, q, n, row = 0, d = layout.cell_d
    cdef vd scale = vd_set(1 / cell.widest)
    cdef Operation op = float_operation(&layout.space)
    cdef float* slot
    cdef Stretch rows
    cdef Strip strip
    for q in range(count):
        encode_for_floats(probes[q], layout, cell)
        aim(probes[q], layout, cell, True)
    while row < cell.n and not stopped():
        # Strips start short, as the reach may yet be wide.
        n = min(cell.n - row, max(row, PANEL), float_rows(layout.space.padded))
        for i in range(0, round_up(n, PANEL), 8):
            if i < n:
                read_gaps(layout, cell, row + i, probes[0].pool.bench.values, NULL, screen.gaps)
            slot = <float*>screen.panel + i // PANEL * PANEL * d + i % PANEL
            for j in range(d):
                vd_store_floats(slot + j * PANEL, vd_mul(vd_load(screen.gaps + 8 * j), scale))
        i, rows = 0, Stretch(screen.panel, cell, row, n, False)
        while i < count:
            sum_strip(op, screen, rows, probes + i, min(count - i, TILE_QUERIES))
            for q in range(min(count - i, TILE_QUERIES)):
                strip = strip_of(screen, cell, row, n, probes + i, q)
                sift(FLOAT_SQUARES, screen, &strip)  # all float32 sums are tested alike
            i += TILE_QUERIES
        row += n


cdef inline void encode_queries(
    Norm norm, const Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n
) noexcept nogil:
    """Each step is a long chain of waits, so all the queries take it before the next."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t q, padded = (layout.cell_d + 7) & ~7
    cdef const double* origin = cell.origin
    cdef const double* points[TILE_QUERIES]
    cdef double[8] steps, squares
    for q in range(n):
        points[q] = probes[q].point
        if layout.mixed:
            points[q], origin = screen.gaps + q * padded, NULL
            subtract(probes[q].point, cell.origin, padded, screen.gaps + q * padded)
            mix(screen.gaps + q * padded, padded, 1)
    vd_store(squares, vd_set(0))
    vd_store(steps, vd_set(1 if norm == SQUARES else 1 / cell.unit))
    if norm == SQUARES and not (screen.own_codes and layout.sizes):
        for q in range(n):
            steps[q] = extent(points[q], origin, padded, &squares[q])
        vd_store(steps, tile_steps(vd_load(steps), vd_load(squares), padded, False))
    for q in range(n):
        probes[q].origin, probes[q].words = cell.origin, <int32_t*>probes[q].codes
        if NARROW_SUMS:
            vi_store(probes[q].codes + padded, vi_set(0))
        probes[q].code = encode(norm, points[q], origin, padded, steps[q], 0, probes[q].codes)
    for q in range(n if norm == SQUARES and NARROW_SUMS and ROW_OFFSET else 0):
        start_laps(probes[q].codes, padded)


cdef void prepare_group(Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t q, count = 0
    cdef Probe* stale[TILE_QUERIES]
    for q in range(n):
        stale[count] = probes[q]
        count += probes[q].origin != cell.origin
    if count and layout.space.norm == SQUARES:
        encode_queries(SQUARES, screen, cell, stale, count)
    elif count:
        encode_queries(grid_norm(layout.space.norm), screen, cell, stale, count)
    for q in range(n):
        aim(probes[q], layout, cell, False)


cdef inline bint mostly_ties(const Bench* bench) noexcept nogil:
    """Whether a crowd of offers is likely to have equal keys, which float32 would not part either."""
    cdef const Layout* layout = bench.layout
    return keys_are_whole(bench) and (layout.space.norm == LARGEST or has_range(&layout.rows.traits))


cdef void visit(Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    """Screen one cell in bytes; but in float32, for a while, if the rows they leave in doubt cost more."""
    cdef const Layout* layout = screen.layout
    cdef const Bench* bench = probes[0].pool.bench
    cdef Py_ssize_t q, count, measured, wasted
    cdef const char* ahead = NULL
    cdef const char* end = NULL
    cdef Py_ssize_t share = 0
    cdef double cost
    cdef bint in_bytes = is_due(&screen.bytes)
    if n >= 16 * TILE_QUERIES and cell + screen.pieces < layout.cells + layout.n_cells:
        # The next cell comes from memory a share at a time, while the tiles are busy with this one.
        ahead = <const char*>cell[screen.pieces].panels
        end = ahead + 4 * cell_words(layout, cell[screen.pieces].n)
        share = round_up(ceil_div(end - ahead, ceil_div(n, TILE_QUERIES)), LINE)
    screen.screened += n * cell.n
    if n > TILE_QUERIES:
        prefetch_bytes(layout.slots + cell.first, 4 * cell.n)
    # Making float32 panels costs more than a few queries can gain from them.
    while n > 0 and not layout.floats_only and (in_bytes or n < TILE_QUERIES):
        count, screen.doubtful, measured = min(n, TILE_QUERIES), 0, bench.measured
        if ahead < end:
            prefetch_bytes(ahead, share)
            ahead += share
        prepare_group(screen, cell, probes, count)
        if layout.space.norm == SQUARES:
            screen_group(BYTE_DOT, screen, cell, probes, count)
        elif layout.space.norm == ABSOLUTES:
            screen_group(BYTE_ABSOLUTES, screen, cell, probes, count)
        else:
            screen_group(BYTE_LARGEST, screen, cell, probes, count)
        # A doubt costs little until it has to be measured, and a burst of measuring may be for older offers.
        wasted = min(screen.doubtful, bench.measured - measured)
        if 4 * cell.n > layout.n_members and not mostly_ties(bench):  # few rows are left to settle it
            for q in range(count):
                wasted += max(0, probes[q].pool.count - 2 * bench.k)
        probes += count
        n -= count
        if layout.projection.m:  # float32 panels are made from whole rows, which its cells don't hold
            continue
        cost = wasted * (80 + layout.cell_d // 2) / (TILE_QUERIES * cell.n * (1 + layout.cell_d / 16.0))
        screen.debt = max(screen.debt + cost - 1, 0)
        if screen.debt > MOST_DEBT:
            note_try(&screen.bytes, True)
            in_bytes, screen.debt = False, 0
        elif screen.debt == 0 and in_bytes:
            note_try(&screen.bytes, False)
    if n > 0:
        visit_with_floats(screen, cell, probes, n)


cdef void visit_cells(
    Screen* screen, Py_ssize_t start, Py_ssize_t stop, Probe** probes, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t cell
    for cell in range(start, stop):
        if (screen.pieces == 1 or cell % screen.pieces == screen.piece) and not (n > 8 and stopped()):
            visit(screen, screen.layout.cells + cell, probes, n)
    serve(screen, 0)


cdef inline void visit_leaf(Screen* screen, Py_ssize_t leaf, Probe** probes, Py_ssize_t n) noexcept nogil:
    visit_cells(screen, screen.layout.tree.starts[leaf], screen.layout.tree.starts[leaf + 1], probes, n)


cdef void descend(
    Screen* screen, Py_ssize_t node, Probe** probes, Py_ssize_t n, Py_ssize_t depth
) noexcept nogil:
    """Take the queries through a node's children, in the order that suits most of them."""
    cdef const Layout* layout = screen.layout
    cdef const Tree* tree = &layout.tree
    cdef Probe** chosen = screen.lists + (depth + 1) * screen.batch
    cdef double* norms = screen.norms + 8 * depth * screen.batch
    cdef double[8] totals
    cdef vd total = vd_set(0), x
    cdef Py_ssize_t i, count
    cdef unsigned wanted = 0
    cdef int32_t child
    cdef int lane
    for i in range(n):
        if layout.space.norm == SQUARES:
            x = box_norms(SQUARES, tree, node, probes[i].point)
        else:
            x = box_norms(layout.space.norm, tree, node, probes[i].point)
        vd_store(norms + 8 * i, x)
        total = vd_add(total, x)
        wanted |= vd_le(x, vd_set(probes[i].box_limit))
    vd_store(totals, total)
    while wanted:
        lane = first_bit(wanted)
        for i in range(lane + 1, 8):
            lane = i if (wanted >> i & 1) & (totals[i] < totals[lane]) else lane
        wanted &= ~(1 << lane)
        child, count = tree.children[8 * node + lane], 0
        for i in range(n):
            if probes[i].reach != probes[i].pool.reach:
                follow_reach(probes[i], layout)
            chosen[count] = probes[i]
            if not all_excluded(probes[i].pool, layout, 8 * node + lane):
                count += (norms[8 * i + lane] <= probes[i].box_limit) & (probes[i].home != ~child)
        if count and child > 0:
            descend(screen, child, chosen, count, depth + 1)
        elif count:
            visit_leaf(screen, ~child, chosen, count)


cdef void start_probes(Screen* screen, Pool** pools, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef const Projection* projection = &layout.projection
    cdef Py_ssize_t i, padded = layout.space.padded
    cdef double steps
    cdef Probe* probe
    for i in range(n):
        probe = screen.lists[i] = screen.probes + i
        probe.pool, probe.point, probe.origin, probe.home = pools[i], pools[i].point, NULL, 0
        if projection.m:
            memset(probe.whole_codes + padded, 0, 4 * LANES)
            steps = 1 if screen.own_codes else own_steps(probe.point, projection.origin, padded, 127)
            probe.whole = encode(SQUARES, probe.point, projection.origin, padded, steps, 0, probe.whole_codes)
            probe.noise = 2 * projection.noise * probe.whole.step * sqrt(probe.whole.true_size) + LEAST_SPAN
            feed(&screen.projector, layout, probe.point, 127 * probe.whole.step)
            probe.point = screen.points + i * projection.m
            if screen.projector.n == PROJECTED_TOGETHER or i == n - 1:
                project(
                    &screen.projector, layout, projection.m,
                    screen.points + (i + 1 - screen.projector.n) * projection.m,
                )
        follow_reach(probe, layout)


cdef void search_cells(Screen* screen, Pool** pools, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef Probe** probes = screen.lists
    cdef Py_ssize_t i, first = 0
    screen.own_codes = are_codes_too(layout, &pools[0].bench.queries.traits)
    start_probes(screen, pools, n)
    if not layout.tree.n_nodes:
        visit_cells(screen, 0, layout.n_cells, probes, n)
        return
    # Home leaves first: they give each query a tight reach. Neighbouring queries mostly share one.
    for i in range(n):
        probes[i].home = pools[i].home if layout.first == 0 else -1
        if probes[i].home < 0:
            route(&layout.tree, probes[i].point, 0, 1, &probes[i].home)
    for i in range(1, n + 1):
        if i == n or probes[i].home != probes[first].home:
            visit_leaf(screen, probes[first].home, probes + first, i - first)
            first = i
    descend(screen, 0, probes, n, 0)
