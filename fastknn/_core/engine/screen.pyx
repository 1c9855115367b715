# The screen: a batch of queries goes down the partition together, and each cell meets the queries whose
# reach touches its box, a tile at a time. Rows that pass are offered with bounds (bounds.pyx).

cdef enum:
    QUEUE = 32  # rows whose whole codes are on their way from memory; a power of 2
    FIRST_ROWS = 2048  # the most rows whose sums a query's first visit holds back
    FIRST_PANELS = FIRST_ROWS >> 4
    TILE_WORDS = TILE * LANES


cdef struct Waiting:
    Probe* probe
    Py_ssize_t slot


cdef struct Screen:
    int32_t[TILE_WORDS] sums  # of the last tile that passed a row; first, to be aligned
    const Layout* layout
    Py_ssize_t piece, pieces  # search only every pieces-th cell, from this one
    Py_ssize_t passed, screened  # pairs that passed a tile with a finite reach; pairs in all
    Py_ssize_t queued, served
    Waiting[QUEUE] queue
    Probe nobody  # fills a tile that is short of queries
    Probe* probes
    Probe** lists  # a batch for each level of the tree
    double* norms  # 8 for each entry of `lists`
    Py_ssize_t batch
    double* points  # projected queries
    Projector projector
    int32_t* panel  # of float32
    double* point
    float* floats
    int32_t* first_sums


cdef void serve(Screen* screen, Py_ssize_t may_wait) noexcept nogil:
    cdef Waiting waiting
    cdef Py_ssize_t start
    while screen.queued - screen.served > may_wait:
        waiting = screen.queue[screen.served & (QUEUE - 1)]
        screen.served += 1
        start = waiting.probe.pool.count
        take_record(waiting.probe, screen.layout, waiting.slot)
        offered(waiting.probe.pool, start)


cdef inline void aim(Probe* probe, const Layout* layout, const Cell* cell, bint floats) noexcept nogil:
    if probe.reach != probe.pool.reach:
        follow_reach(probe, layout)
    if floats:
        aim_floats(probe, layout, cell)
    elif layout.space.norm == SQUARES:
        aim_squares(probe, cell)
    else:
        aim_grid(probe, layout, cell)


cdef inline uint64_t take_hits(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* steps, Probe* probe,
    const int32_t* sums, uint64_t eligible,
) noexcept nogil:
    """Deal with the eligible rows of one panel, from `row` of the cell on, that pass one query's test.

    Returns their mask. The reach may shrink, but the query is left aimed as it was.
    """
    cdef const Layout* layout = screen.layout
    cdef const Projection* projection = &layout.projection
    cdef Py_ssize_t slot = cell.first + row, start = probe.pool.count
    cdef uint64_t mask = 0, taken
    cdef float[PANEL] values
    cdef vf value
    cdef int lane, v
    for v in range(TILE_VECTORS):
        value = tile_value(op, vi_load(sums + v * LANES), steps + v * LANES, probe.factor)
        mask |= <uint64_t>vf_le(value, vf_set(probe.limit)) << v * LANES
        if op != BYTE_DOT:
            vi_store(&values[v * LANES], as_bits(value))
    taken = mask = mask & eligible & ~0ULL >> (64 - min(cell.n - row, PANEL))
    if not mask:
        return 0
    if op == BYTE_DOT and projection.m:
        while mask:
            lane, mask = first_bit(mask), mask & (mask - 1)
            prefetch_bytes(projection.records + (slot + lane) * projection.record_size, projection.record_size)
            if screen.queued - screen.served == QUEUE:
                serve(screen, QUEUE // 2)
            screen.queue[screen.queued & (QUEUE - 1)] = Waiting(probe, slot + lane)
            screen.queued += 1
    else:
        while mask:
            lane = first_bit(mask)
            if op == BYTE_DOT:
                lane &= ~7
                take_squares(probe, cell, steps + lane, sums + lane, layout.slots + slot + lane, mask >> lane & 255)
                mask &= ~(255ULL << lane)
            else:
                take_value(probe, layout, cell, op >= FLOAT_DOT, values[lane], layout.slots[slot + lane])
                mask &= mask - 1
        screen.passed += probe.pool.count - start if probe.reach < DBL_MAX else 0
        offered(probe.pool, start)
    return taken


cdef void take_tile(
    Operation op, Screen* screen, const Cell* cell, Py_ssize_t row, const float* steps, Probe** group,
    unsigned passing,
) noexcept nogil:
    cdef Probe* probe
    cdef int q
    while passing:
        q, passing = first_bit(passing), passing & (passing - 1)
        probe = group[q]
        if op < FLOAT_DOT and probe.held != NULL:
            memcpy(probe.held + row, &screen.sums[q * PANEL], 4 * PANEL)
            continue
        if op == BYTE_DOT:
            take_hits(BYTE_DOT, screen, cell, row, steps, probe, &screen.sums[q * PANEL], ~0ULL)
        else:
            take_hits(op, screen, cell, row, steps, probe, &screen.sums[q * PANEL], ~0ULL)
        if probe.reach != probe.pool.reach:
            aim(probe, screen.layout, cell, op >= FLOAT_DOT)


cdef inline void open_with_best(Operation op, Screen* screen, const Cell* cell, Py_ssize_t n, Probe* probe) noexcept nogil:
    """Take the held sums of a query's first n rows: the most promising first, then the rest as usual.

    In row order, the reach would shrink slowly and let several times as many through. The k-th least of
    some groups' least values is at or a little above the k-th least value, and far cheaper to find.
    """
    cdef const Layout* layout = screen.layout
    cdef Pool* pool = probe.pool
    cdef Py_ssize_t panel, panels = ceil_div(n, PANEL), k = pool.bench.k + (pool.own_row >= 0), i
    cdef Py_ssize_t groups = min(panels, ceil_div(2 * k, PANEL)), count = groups * PANEL, step = panel_words(layout)
    cdef const float* steps = <const float*>cell.panels + code_words(layout) * PANEL
    cdef int32_t* sums = probe.held
    cdef int32_t start = probe.start
    cdef uint64_t[FIRST_PANELS] taken
    cdef float[FIRST_ROWS] least
    cdef double[FIRST_ROWS + 8] keys
    cdef double lowest
    cdef vf value
    cdef vd bottom = vd_set(FLT_MAX)
    cdef int v
    for panel in range(panels):
        i = panel % groups * PANEL if groups > 1 else 0
        for v in range(TILE_VECTORS):
            value = tile_value(op, vi_load(sums + panel * PANEL + v * LANES), steps + panel * step + v * LANES, probe.factor)
            value = vf_min(value, vf_set(FLT_MAX) if panel < groups else as_floats(vi_load(&least[i + v * LANES])))
            vi_store(&least[i + v * LANES], as_bits(value))
    while count >= 4 * k and count > 16 and count % 16 == 0:
        count //= 2
        for i in range(count):
            least[i] = min(least[i], least[count + i])
    for i in range(0, count, 8):
        bottom = vd_min(bottom, vd_load_floats(&least[i]))
    lowest = vd_least(bottom)
    for i in range(0, count, 8):
        vd_store(&keys[i], vd_sub(vd_load_floats(&least[i]), vd_set(lowest)))
    probe.held, probe.limit = NULL, (lowest + kth_smallest(keys, count, k, keys)) * (1 + 1e-6 * (lowest > 0))
    pool.trigger = pool.bench.limit
    for panel in range(panels):
        taken[panel] = take_hits(op, screen, cell, panel * PANEL, steps + panel * step, probe, sums + panel * PANEL, ~0ULL)
    serve(screen, 0)
    tighten(pool)
    for panel in range(panels):
        if panel == 0 or probe.reach != pool.reach:
            aim(probe, layout, cell, False)
        for i in range(PANEL if probe.start != start else 0):
            sums[panel * PANEL + i] = <int32_t>(<uint32_t>sums[panel * PANEL + i] + <uint32_t>probe.start - <uint32_t>start)
        take_hits(op, screen, cell, panel * PANEL, steps + panel * step, probe, sums + panel * PANEL, ~taken[panel])
    aim(probe, layout, cell, False)


cdef inline void screen_group(Operation op, Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t q, row = 0, stop = cell.n, first = min(cell.n, FIRST_ROWS)
    cdef const Pool* pool
    for q in range(n):
        pool = probes[q].pool
        if pool.reach == DBL_MAX and pool.count == 0 and 2 * pool.bench.k + 2 <= first:
            probes[q].held, stop = screen.first_sums + q * FIRST_ROWS, first
    while row < cell.n:
        sweep_group(op, screen, cell, cell.panels + row // PANEL * panel_words(screen.layout), row, stop, probes, n)
        for q in range(n):
            if probes[q].held != NULL:
                open_with_best(op, screen, cell, first, probes[q])
        row, stop = stop, cell.n


cdef inline void sweep(
    Operation op, int queries, Screen* screen, const Cell* cell, const int32_t* panel, Py_ssize_t row,
    Py_ssize_t stop, Probe** group,
) noexcept nogil:
    """Run the tile over the panels that hold a cell's rows from `row` to `stop`. One branch a tile."""
    cdef const int32_t* words[TILE_QUERIES]
    cdef Operands operands = Operands(
        panel, PANEL, &words[0], 1, screen.layout.cell_d if op >= FLOAT_DOT else code_words(screen.layout),
        screened_power(&screen.layout.space), group[0].factor,
    )
    cdef const float* steps
    cdef vi[TILE] sums
    cdef vf[TILE_QUERIES] excess
    cdef vf value, least
    cdef unsigned passing
    cdef int q, v
    for q in range(queries):
        words[q] = group[q].words
    while row < stop:
        for q in range(queries):
            for v in range(TILE_VECTORS):
                sums[q * TILE_VECTORS + v] = vi_set(group[q].start)
        tile(op, TILE_VECTORS, queries, &operands, sums)
        steps = <const float*>operands.panel + operands.words * PANEL
        for q in range(queries):
            for v in range(TILE_VECTORS):
                vi_store(&screen.sums[q * PANEL + v * LANES], sums[q * TILE_VECTORS + v])
                value = tile_value(op, sums[q * TILE_VECTORS + v], steps + v * LANES, group[q].factor)
                excess[q] = value if v == 0 else vf_min(excess[q], value)
            excess[q] = vf_sub(excess[q], vf_set(group[q].limit))
            least = excess[q] if q == 0 else vf_min(least, excess[q])
        if vf_le(least, vf_set(0)):
            passing = 0
            for q in range(queries):
                passing |= <unsigned>(vf_le(excess[q], vf_set(0)) != 0) << q
            take_tile(op, screen, cell, row, steps, group, passing)
        operands.panel += (operands.words + 2) * PANEL
        row += PANEL


cdef inline vf tile_value(Operation op, vi total, const float* steps, float factor) noexcept nogil:
    cdef vf x
    if op >= FLOAT_DOT:
        return as_floats(total)
    if op == BYTE_GAP:
        return to_floats(bytes_greatest(total))
    x = to_floats(total)
    if op == BYTE_DOT:
        x = vf_mul(x, as_floats(vi_load(steps)))
    return vf_mul_add(x, vf_set(factor), as_floats(vi_load(steps + PANEL)))


cdef inline void sweep_group(
    Operation op, Screen* screen, const Cell* cell, const int32_t* panel, Py_ssize_t row, Py_ssize_t stop,
    Probe** probes, Py_ssize_t n,
) noexcept nogil:
    """Sweep with the smallest tile that holds n <= TILE_QUERIES queries."""
    cdef Probe* group[TILE_QUERIES]
    cdef int q
    screen.nobody.words = probes[0].words
    for q in range(TILE_QUERIES):
        group[q] = probes[q] if q < n else &screen.nobody
    if n == 1:
        sweep(op, 1, screen, cell, panel, row, stop, group)
    elif op == BYTE_DOT and n <= TILE_QUERIES // 2:
        sweep(op, TILE_QUERIES // 2, screen, cell, panel, row, stop, group)
    else:
        sweep(op, TILE_QUERIES, screen, cell, panel, row, stop, group)


cdef void visit_with_floats(Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    """Screen in float32, on panels that are made as they are needed, and so take no lasting memory."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t i, row, count
    for i in range(n):
        encode_for_floats(probes[i], layout, cell)
        aim(probes[i], layout, cell, True)
    row = 0
    while row < cell.n:
        if stopped():
            return
        for i in range(PANEL):
            if row + i < cell.n:
                read_point(layout, layout.slots[cell.first + row + i], screen.point)
                encode_floats(screen.point, cell.origin, layout.space.padded, cell.unit, screen.floats)
            put_in_panel(screen.floats, layout.cell_d, screen.panel + i)
        i = 0
        while i < n:
            count = 1 if layout.space.family == MINKOWSKI else min(n - i, TILE_QUERIES)
            if layout.space.family == MINKOWSKI:
                sweep(FLOAT_POWERS, 1, screen, cell, screen.panel, row, row + 1, probes + i)
            elif layout.space.norm == SQUARES:
                sweep_group(FLOAT_SQUARES, screen, cell, screen.panel, row, row + 1, probes + i, count)
            elif layout.space.norm == ABSOLUTES:
                sweep_group(FLOAT_ABSOLUTES, screen, cell, screen.panel, row, row + 1, probes + i, count)
            else:
                sweep_group(FLOAT_LARGEST, screen, cell, screen.panel, row, row + 1, probes + i, count)
            i += count
        row += PANEL


cdef void prepare_group(const Layout* layout, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t q, padded = (layout.cell_d + 7) & ~7
    cdef Probe* probe
    for q in range(n):
        probe = probes[q]
        if probe.origin != cell.origin:
            probe.origin, probe.words = cell.origin, <int32_t*>probe.codes
            if layout.space.norm == SQUARES:
                probe.code = encode_scaled(probe.point, cell.origin, padded, 127, 0, probe.codes)
            else:
                probe.code = encode_on_grid(layout.space.norm, probe.point, cell.origin, padded, cell.unit, probe.codes)
    for q in range(n):
        aim(probes[q], layout, cell, False)


cdef void visit(Screen* screen, const Cell* cell, Probe** probes, Py_ssize_t n) noexcept nogil:
    """Screen one cell in bytes; but once they let through a third of its rows, in float32."""
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t count
    screen.screened += n * cell.n
    screen.passed = 0
    if n > TILE_QUERIES:
        prefetch_bytes(layout.slots + cell.first, 4 * cell.n)
    while n > 0 and not layout.floats_only and (3 * screen.passed < TILE_QUERIES * cell.n or n < TILE_QUERIES):
        count, screen.passed = min(n, TILE_QUERIES), 0
        prepare_group(layout, cell, probes, count)
        if layout.space.norm == SQUARES:
            screen_group(BYTE_DOT, screen, cell, probes, count)
        elif layout.space.norm == ABSOLUTES:
            screen_group(BYTE_MIN, screen, cell, probes, count)
        else:
            screen_group(BYTE_GAP, screen, cell, probes, count)
        probes += count
        n -= count
    if n > 0:
        visit_with_floats(screen, cell, probes, n)


cdef void visit_leaf(Screen* screen, Py_ssize_t leaf, Probe** probes, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef Py_ssize_t cell
    for cell in range(layout.tree.starts[leaf], layout.tree.starts[leaf + 1]):
        if (screen.pieces == 1 or cell % screen.pieces == screen.piece) and not (n > 8 and stopped()):
            visit(screen, layout.cells + cell, probes, n)
    serve(screen, 0)


cdef void descend(Screen* screen, Py_ssize_t node, Probe** probes, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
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
            count += (norms[8 * i + lane] <= probes[i].box_limit) & (probes[i].home != ~child)
        if count and child > 0:
            descend(screen, child, chosen, count, depth + 1)
        elif count:
            visit_leaf(screen, ~child, chosen, count)


cdef void start_probes(Screen* screen, Pool** pools, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef const Projection* projection = &layout.projection
    cdef Py_ssize_t i, padded = layout.space.padded
    cdef Probe* probe
    for i in range(n):
        probe = screen.lists[i] = screen.probes + i
        probe.pool, probe.point, probe.origin, probe.home = pools[i], pools[i].point, NULL, 0
        probe.held = NULL
        if projection.m:
            memset(probe.whole_codes + padded, 0, 4 * LANES)
            probe.whole = encode_scaled(probe.point, projection.origin, padded, 127, 0, probe.whole_codes)
            probe.noise = 2 * projection.noise * probe.whole.step * sqrt(probe.whole.true_size) + LEAST_SPAN
            feed(&screen.projector, layout, probe.point)
            probe.point = screen.points + i * projection.m
            if screen.projector.n == PROJECTED_TOGETHER or i == n - 1:
                project(&screen.projector, layout, projection.m, screen.points + (i + 1 - screen.projector.n) * projection.m)
        follow_reach(probe, layout)


cdef void search_cells(Screen* screen, Pool** pools, Py_ssize_t n) noexcept nogil:
    cdef const Layout* layout = screen.layout
    cdef Probe** probes = screen.lists
    cdef Py_ssize_t i, first = 0
    start_probes(screen, pools, n)
    if not layout.tree.n_nodes:
        for i in range(screen.piece * layout.n_cells // screen.pieces, (screen.piece + 1) * layout.n_cells // screen.pieces):
            if n > 8 and stopped():
                break
            visit(screen, layout.cells + i, probes, n)
        serve(screen, 0)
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
