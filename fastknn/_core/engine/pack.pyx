# Packing the members into cells: runs of rows that share an origin, as panels of byte codes.
# The members are arranged in one of three ways:
#   "given"      in row order, which costs nothing.
#   "central"    nearest the centre first. In many dimensions those rows are most queries' neighbours, so
#                reaches shrink early; and outliers end up together, where they blur no one else's grid.
#   "partition"  by the leaves of a tree grown on a sample, so that a cell's rows are close together, its
#                codes fine, and its box worth testing.

cdef enum:
    CENTRE_SAMPLE = 24  # points that place a cell's origin
    RINGS = 4096  # "central" sorts by the norm's logarithm, in 128 steps an octave
    LEAF_SAMPLE = 16  # the most sampled points in a leaf of the partition


cdef struct Packing:
    Layout* layout
    const double* shared_origin  # NULL: each cell has its own
    double* boxes  # with a partition: each cell's lows, then its highs
    Py_ssize_t cell_size
    Scratch scratch


cdef struct Packer:
    Projector projector
    double* point
    double* points  # all of a projected cell's; else a sample
    Code* codes
    uint8_t* bytes


cdef inline Py_ssize_t code_words(const Layout* layout) noexcept nogil:
    return (layout.cell_d + 3) >> 2


cdef inline Py_ssize_t panel_words(const Layout* layout) noexcept nogil:
    return (code_words(layout) + 2) * PANEL


cdef inline int32_t* slot_of(const Layout* layout, const Cell* cell, size_t row) noexcept nogil:
    return cell.panels + row // PANEL * panel_words(layout) + row % PANEL


cdef Py_ssize_t carve_packer(Packer* packer, const Packing* job, char* base) noexcept nogil:
    cdef uintptr_t cursor = <uintptr_t>base
    cdef Py_ssize_t padded = job.layout.space.padded, m = job.layout.projection.m
    carve_projector(&packer.projector, &cursor, padded, m)
    packer.point = <double*>carve(&cursor, 8 * padded)
    packer.points = <double*>carve(&cursor, 8 * (job.cell_size * m if m else CENTRE_SAMPLE * padded))
    packer.codes = <Code*>carve(&cursor, sizeof(Code) * job.cell_size)
    packer.bytes = <uint8_t*>carve(&cursor, STRIP * max(padded, m))
    return cursor - <uintptr_t>base


cdef inline const double* read_slot(
    Packer* packer, const Layout* layout, const Cell* cell, Py_ssize_t i
) noexcept nogil:
    cdef Py_ssize_t ahead = i + rows_ahead(&layout.rows)
    if ahead < cell.n and layout.slots[cell.first + ahead] - layout.slots[cell.first + i] != ahead - i:
        prefetch_row(&layout.rows, layout.slots[cell.first + ahead])
    read_point(layout, layout.slots[cell.first + i], packer.point)
    return packer.point


cdef inline const double* cell_point(
    Packer* packer, const Layout* layout, const Cell* cell, Py_ssize_t i
) noexcept nogil:
    if layout.projection.m:
        return packer.points + i * layout.cell_d
    return read_slot(packer, layout, cell, i)


cdef void project_cell(Packer* packer, const Layout* layout, const Cell* cell) noexcept nogil:
    """Project a cell's rows into packer.points, and write each one's Record and whole codes."""
    cdef const Projection* projection = &layout.projection
    cdef const double* point
    cdef Record* record
    cdef Code code
    cdef Py_ssize_t i
    for i in range(cell.n):
        point = read_slot(packer, layout, cell, i)
        record = <Record*>(projection.records + (cell.first + i) * projection.record_size)
        code = encode_scaled(
            point, projection.origin, layout.space.padded, ROW_RANGE, ROW_OFFSET, <uint8_t*>(record + 1)
        )
        record[0] = Record(code.step, code.error, <int32_t>code.size)
        feed(&packer.projector, layout, point)
        if packer.projector.n == PROJECTED_TOGETHER or i == cell.n - 1:
            project(
                &packer.projector, layout, projection.m,
                packer.points + (i + 1 - packer.projector.n) * projection.m,
            )


cdef inline void widen_box(double* box, Py_ssize_t padded, const double* point) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        vd_store(box + j, vd_min(vd_load(box + j), vd_load(point + j)))
        vd_store(box + padded + j, vd_max(vd_load(box + padded + j), vd_load(point + j)))


cdef inline void empty_box(double* box, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(padded):
        box[j], box[padded + j] = INFINITY, -INFINITY


cdef void place_centre(Packer* packer, const Layout* layout, const Cell* cell, double* origin) noexcept nogil:
    cdef Py_ssize_t i, n = min(cell.n, CENTRE_SAMPLE), padded = layout.space.padded
    if layout.projection.m:
        find_centre(packer.points, cell.n, layout.cell_d, origin)
        return
    for i in range(n):
        prefetch_row(&layout.rows, layout.slots[cell.first + i * cell.n // n])
    for i in range(n):
        read_point(layout, layout.slots[cell.first + i * cell.n // n], packer.points + i * padded)
    find_centre(packer.points, n, padded, origin)


cdef double place_grid(Packer* packer, const Layout* layout, const Cell* cell, double* origin) noexcept nogil:
    """Put the origin at the cell's lowest corner and return the step. Small integers land on the grid."""
    cdef Py_ssize_t i, padded = layout.space.padded
    cdef double span
    empty_box(packer.points, padded)
    for i in range(cell.n):
        widen_box(packer.points, padded, read_slot(packer, layout, cell, i))
    memcpy(origin, packer.points, 8 * padded)
    span = span_around(packer.points + padded, origin, padded)
    return 1 / floor(255 / span) if span <= 255 and span == floor(span) else span / 255 * (1 + 1e-15)


cdef void finish_panels(const Layout* layout, Cell* cell, const Code* codes) noexcept nogil:
    """Write each row's step and base (bounds.pyx says what they mean), and shut out the padding."""
    cdef Py_ssize_t i, w, words = code_words(layout)
    cdef int32_t* slot
    cdef double step, base, inverse = 1 / cell.unit
    for i in range(round_up(cell.n, PANEL)):
        slot = slot_of(layout, cell, i)
        if i >= cell.n:
            step, base = 0, INFINITY
            for w in range(words):
                slot[w * PANEL] = 0
        elif layout.space.norm == SQUARES:
            step = codes[i].step * inverse
            base = step * step * (codes[i].size * (1 - 2.0**-19) - cell.error * cell.error)
        else:
            step, base = 1, codes[i].total
        (<float*>slot)[words * PANEL], (<float*>slot)[(words + 1) * PANEL] = step, base


cdef void pack_cell(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Packing* job = <Packing*>context
    cdef const Layout* layout = job.layout
    cdef Cell* cell = layout.cells + item
    cdef Py_ssize_t i, padded = round_up(layout.cell_d, 8), boxed = round_up(layout.tree.d, 8)
    cdef bint on_grid = layout.space.norm != SQUARES and not layout.floats_only
    cdef double unit = 0, error = 0, size = 0, steps = 0
    cdef const double* point
    cdef Packer packer
    cdef Code code
    carve_packer(&packer, job, scratch_of(&job.scratch, thread))
    if layout.projection.m:
        project_cell(&packer, layout, cell)
    if on_grid:
        unit = place_grid(&packer, layout, cell, <double*>cell.origin)
    elif job.shared_origin == NULL:
        place_centre(&packer, layout, cell, <double*>cell.origin)
    empty_box(job.boxes + 2 * boxed * item, boxed)
    for i in range(cell.n):
        point = cell_point(&packer, layout, cell, i)
        widen_box(job.boxes + 2 * boxed * item, boxed, point)
        if layout.floats_only:
            unit = max(unit, span_around(point, cell.origin, padded) / 255)
            continue
        if not on_grid:
            code = encode_scaled(
                point, cell.origin, padded, ROW_RANGE, ROW_OFFSET, packer.bytes + i % STRIP * padded
            )
        else:
            code = encode_on_grid(
                layout.space.norm, point, cell.origin, padded, unit, packer.bytes + i % STRIP * padded
            )
        if i % STRIP == STRIP - 1 or i == cell.n - 1:
            put_in_panel(packer.bytes, padded, code_words(layout), slot_of(layout, cell, i - i % STRIP))
        packer.codes[i].step, packer.codes[i].size = code.step, code.size
        if on_grid:
            packer.codes[i].total = code.total
        unit, error, size = max(unit, code.step), max(error, code.error), max(size, code.size)
        steps += code.step
    cell.unit, cell.error, cell.size = unit, error, sqrt(size)
    cell.radius = cell.size * steps / cell.n
    if not layout.floats_only:
        finish_panels(layout, cell, packer.codes)


cdef void box_cells(Tree* tree, const double* boxes) noexcept nogil:
    cdef Py_ssize_t i, j, cell, padded = round_up(tree.d, 8)
    cdef double* box
    for i in range(8 * tree.n_nodes):
        for j in range(tree.d):
            box = box_of(tree, i >> 3, j) + (i & 7)
            box[0], box[8] = INFINITY, -INFINITY
            if tree.children[i] < 0:
                for cell in range(tree.starts[~tree.children[i]], tree.starts[~tree.children[i] + 1]):
                    box[0] = min(box[0], boxes[2 * padded * cell + j])
                    box[8] = max(box[8], boxes[2 * padded * cell + padded + j])
    box_nodes(tree)


cdef int cut_cells(
    Segment result, const Entry* order, const int32_t* ends, Py_ssize_t runs, Py_ssize_t size
) except -1:
    """Cut each run of members into equal cells of at most `size` rows, and fill in their slots."""
    cdef Layout* layout = &result.layout
    cdef Py_ssize_t leaf, i, start = 0, each
    cdef Cell* cell
    layout.cells = <Cell*>allocate(result.owner, sizeof(Cell) * (runs + layout.n_members // size))
    layout.slots = <int32_t*>allocate(result.owner, 4 * (layout.n_members + PANEL))
    for leaf in range(runs):
        if layout.tree.n_nodes:
            layout.tree.starts[leaf] = layout.n_cells
        while start < ends[leaf]:
            each = round_up(ceil_div(ends[leaf] - start, ceil_div(ends[leaf] - start, size)), PANEL)
            cell = layout.cells + layout.n_cells
            cell.first, cell.n = start, min(each, ends[leaf] - start)
            start += cell.n
            layout.n_cells += 1
    if layout.tree.n_nodes:
        layout.tree.starts[runs] = layout.n_cells
    with nogil:
        for i in range(layout.n_members):
            layout.slots[i] = member(layout, i if order == NULL else order[i].at)
        memset(layout.slots + layout.n_members, 0, 4 * PANEL)
    return 0


cdef inline int64_t log_norm(const Layout* layout, Py_ssize_t i, const double* centre, double* point) noexcept nogil:
    cdef double norm
    cdef int64_t bits
    read_point(layout, member(layout, i), point)
    if layout.space.norm == SQUARES:
        norm = norm_between(SQUARES, point, centre, layout.space.padded, 1)
    else:
        norm = norm_between(layout.space.norm, point, centre, layout.space.padded, 1)
    memcpy(&bits, &norm, 8)
    return bits >> 45


cdef struct Rings:
    const double* centre
    int32_t* keys


cdef void find_rings(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef Rings* rings = <Rings*>job.out
    cdef Py_ssize_t i
    for i in range(item * job.block, min(job.n, (item + 1) * job.block)):
        rings.keys[i] = log_norm(job.layout, i, rings.centre, <double*>scratch_of(&job.scratch, thread))


cdef Entry* order_from_centre(list owner, const Layout* layout, const double* centre, int threads) except NULL:
    cdef Py_ssize_t i, n = layout.n_members
    cdef Rings rings = Rings(centre, <int32_t*>allocate(owner, 4 * n))
    cdef Pass job = pass_over(owner, layout, n, threads, 8 * layout.space.padded, &rings)
    cdef Entry* order = <Entry*>allocate(owner, sizeof(Entry) * n)
    cdef int32_t[RINGS] ends
    cdef int32_t lowest
    run(find_rings, &job, ceil_div(n, job.block), threads)
    with nogil:
        lowest = <int32_t>median_of_three(rings.keys[0], rings.keys[n // 2], rings.keys[n - 1]) - RINGS // 2
        for i in range(n):
            rings.keys[i] = min(max(rings.keys[i] - lowest, 0), RINGS - 1)
        order_by_key(rings.keys, n, 0, ends, RINGS, order)
    return order


def packed(Segment segment, Py_ssize_t cell_size, str arrangement, bint floats_only, n_jobs):
    """The segment with its members in cells of about cell_size rows, a multiple of 64."""
    cdef Segment result = segment.clone(), sample
    cdef Layout* layout = &result.layout
    cdef list temporary = []
    cdef bint partition = arrangement == "partition"
    cdef Entry* order = NULL
    cdef double* centre
    cdef Py_ssize_t i, panels = 0, n = layout.n_members, padded
    cdef int threads = threads_for(n_jobs, n * (50.0 + layout.space.d))
    cdef Packing job = Packing(
        layout, NULL, NULL, 2 * cell_size if partition else cell_size, Scratch(NULL, 0)
    )
    cdef Packer packer
    cdef int32_t all_rows = n
    cdef int32_t* ends
    cdef int32_t* words
    cdef double* origins
    layout.cell_d = layout.projection.m or layout.space.d
    layout.floats_only = floats_only or layout.space.family == MINKOWSKI
    padded = round_up(layout.cell_d, 8)
    if partition:
        # Leaves average about 0.7 of their limit.
        sample = segment.sample(max(1, n * LEAF_SAMPLE * 7 // (10 * cell_size)))
        layout.tree = plant(result.owner, temporary, &sample.layout, LEAF_SAMPLE, n_jobs)
        layout.tree.columns = NULL
        ends = <int32_t*>allocate(temporary, 4 * layout.tree.n_leaves)
        cut_cells(
            result, order_by_leaf(temporary, layout, 0, ends, threads), ends, layout.tree.n_leaves,
            job.cell_size,
        )
    else:
        centre = <double*>result.hold(centre_of(segment))
        if arrangement == "central":
            order = order_from_centre(temporary, layout, centre, threads)
        cut_cells(result, order, &all_rows, 1, cell_size)
        if layout.space.norm == SQUARES and not layout.projection.m:
            job.shared_origin = centre
    temporary.clear()
    for i in range(layout.n_cells):
        panels += 0 if layout.floats_only else ceil_div(layout.cells[i].n, PANEL)
    words = <int32_t*>allocate(result.owner, 4 * panels * panel_words(layout))
    origins = <double*>allocate(result.owner, 0 if job.shared_origin else 8 * padded * layout.n_cells)
    for i in range(layout.n_cells):
        layout.cells[i].origin = job.shared_origin if job.shared_origin else origins + i * padded
        layout.cells[i].panels = words
        words += 0 if layout.floats_only else ceil_div(layout.cells[i].n, PANEL) * panel_words(layout)
    if layout.projection.m:
        layout.projection.record_size = sizeof(Record) + layout.space.padded
        layout.projection.records = <char*>allocate(result.owner, n * layout.projection.record_size + LINE)
    job.boxes = <double*>allocate(temporary, 16 * round_up(layout.tree.d, 8) * layout.n_cells)
    job.scratch = scratch_for(temporary, threads, carve_packer(&packer, &job, NULL))
    run(pack_cell, &job, layout.n_cells, threads)
    with nogil:
        box_cells(&layout.tree, job.boxes)
    return result
