# Packing one cell: a run of rows that share an origin, as panels of byte codes.

cdef enum:
    CENTRE_SAMPLE = 24  # points that place a cell's origin


cdef struct Packing:
    Layout* layout
    const double* shared_origin  # NULL: each cell has its own
    double* boxes  # with a partition: each cell's lows, then its highs
    Py_ssize_t cell_size
    Scratch scratch


cdef struct Packer:
    Projector projector
    double* point  # room for STRIP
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
    packer.point = <double*>carve(&cursor, 8 * max(padded, STRIP * min(padded, 64)))
    packer.points = <double*>carve(&cursor, 8 * (job.cell_size * m if m else CENTRE_SAMPLE * padded))
    packer.codes = <Code*>carve(&cursor, sizeof(Code) * job.cell_size)
    packer.bytes = <uint8_t*>carve(&cursor, STRIP * max(padded, m))
    return cursor - <uintptr_t>base


cdef inline const double* read_slot(
    const Layout* layout, const Cell* cell, Py_ssize_t i, double* point
) noexcept nogil:
    """The point of a cell's i-th row. A later one is fetched meanwhile; any sooner would delay this one."""
    cdef const int32_t* rows = layout.slots + cell.first
    cdef Py_ssize_t ahead = i + rows_ahead(&layout.rows)
    read_point(layout, rows[i], point)
    if ahead < cell.n:
        prefetch_row(&layout.rows, rows[ahead])
    return point


cdef void project_cell(Packer* packer, const Layout* layout, const Cell* cell) noexcept nogil:
    """Project a cell's rows into packer.points, and write each one's Record and whole codes."""
    cdef const Projection* projection = &layout.projection
    cdef const double* point
    cdef Record* record
    cdef double steps = 1
    cdef Code code
    cdef Py_ssize_t i
    for i in range(cell.n):
        point = read_slot(layout, cell, i, packer.point)
        record = <Record*>record_of(layout, cell.first + i)
        if not are_own_codes(layout):
            steps = own_steps(point, projection.origin, layout.space.padded, ROW_RANGE)
        code = encode_scaled(
            point, projection.origin, layout.space.padded, steps, ROW_OFFSET, <uint8_t*>(record + 1)
        )
        record[0] = Record(code.step, code.error, <int32_t>code.size)
        feed(&packer.projector, layout, point, ROW_RANGE * code.step)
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
        widen_box(packer.points, padded, read_slot(layout, cell, i, packer.point))
    memcpy(origin, packer.points, 8 * padded)
    span = span_around(packer.points + padded, origin, padded)
    return 1 / floor(255 / span) if span <= 255 and span == floor(span) else span / 255 * (1 + 1e-15)


cdef void summarise(Cell* cell, const Code* codes) noexcept nogil:
    """Find the extremes of a cell's codes, and its unit.

    Float32 can't hold bases for rows a billion times wider than most, such as those with a fill value.
    If such wild rows are few, they are left out of the unit, and every query measures them.
    """
    cdef double limit = 1e9 * median_of_three(codes[0].step, codes[cell.n // 2].step, codes[cell.n - 1].step)
    cdef double steps = 0, squares = 0, widest = 0, error = 0, size = 0, unit = 0
    cdef Py_ssize_t i, wild = 0
    for i in range(cell.n):
        wild += codes[i].step > limit
        widest, error, size = max(widest, codes[i].step), max(error, codes[i].error), max(size, codes[i].size)
    if 4 * wild > cell.n:
        limit, wild = INFINITY, 0
    for i in range(cell.n):
        if codes[i].step <= limit:
            unit, steps = max(unit, codes[i].step), steps + codes[i].step
            squares = max(squares, codes[i].step * codes[i].step * codes[i].size)
    cell.unit, cell.widest, cell.error, cell.size = unit, widest, error, sqrt(size)
    cell.longest = sqrt(squares) * (1 + 1e-15)
    cell.radius = min(cell.size * steps / (cell.n - wild), cell.longest)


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
        elif codes[i].step > cell.unit:
            step, base = 0, -FLT_MAX
        elif layout.space.norm == SQUARES:
            step = codes[i].step * inverse
            base = step * step * (codes[i].size * (1 - 2.0**-19) - cell.error * cell.error)
        else:
            step, base = 1, codes[i].total
        (<float*>slot)[words * PANEL], (<float*>slot)[(words + 1) * PANEL] = step, base


cdef inline void encode_rows(
    Packer* packer, const Layout* layout, Cell* cell, Py_ssize_t first, Py_ssize_t n, double* box
) noexcept nogil:
    """Encode n rows of one strip, and widen the cell's box to cover them."""
    cdef Py_ssize_t i, padded = round_up(layout.cell_d, 8)
    cdef const double* points = packer.points + first * padded if layout.projection.m else packer.point
    cdef double[STRIP] steps
    cdef uint8_t* codes
    cdef Code code
    for i in range(0 if layout.projection.m else n):
        read_slot(layout, cell, first + i, packer.point + i * padded)
    for i in range(n):
        widen_box(box, round_up(layout.tree.d, 8), points + i * padded)
        if layout.floats_only:
            cell.widest = max(cell.widest, span_around(points + i * padded, cell.origin, padded) / 255)
        elif layout.space.norm == SQUARES:
            steps[i] = 1 if layout.sizes else own_steps(points + i * padded, cell.origin, padded, ROW_RANGE)
    for i in range(0 if layout.floats_only else n):
        codes = packer.bytes + (first + i) % STRIP * padded
        if layout.space.norm == SQUARES:
            code = encode_scaled(points + i * padded, cell.origin, padded, steps[i], ROW_OFFSET, codes)
        else:
            code = encode_on_grid(
                layout.space.norm, points + i * padded, cell.origin, padded, cell.widest, codes
            )
            packer.codes[first + i].total = code.total
        packer.codes[first + i].step, packer.codes[first + i].size = code.step, code.size
        packer.codes[first + i].error = code.error


cdef void pack_cell(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Packing* job = <Packing*>context
    cdef const Layout* layout = job.layout
    cdef Cell* cell = layout.cells + item
    cdef Py_ssize_t i = 0, padded = round_up(layout.cell_d, 8), boxed = round_up(layout.tree.d, 8)
    cdef Py_ssize_t together = STRIP if padded <= 64 else 1
    cdef int32_t lowest = INT32_MAX
    cdef Packer packer
    carve_packer(&packer, job, scratch_of(&job.scratch, thread))
    cell.widest = 0
    if layout.projection.m:
        project_cell(&packer, layout, cell)
    if layout.space.norm != SQUARES and not layout.floats_only:
        cell.widest = place_grid(&packer, layout, cell, <double*>cell.origin)
    elif job.shared_origin == NULL:
        place_centre(&packer, layout, cell, <double*>cell.origin)
    empty_box(job.boxes + 2 * boxed * item, boxed)
    while i < cell.n:
        encode_rows(&packer, layout, cell, i, min(together, cell.n - i), job.boxes + 2 * boxed * item)
        i += together
        if (i % STRIP == 0 or i >= cell.n) and not layout.floats_only:
            put_in_panel(packer.bytes, padded, code_words(layout), slot_of(layout, cell, (i - 1) & -STRIP))
    for i in range(cell.n):
        lowest = min(lowest, layout.slots[cell.first + i])
    cell.lowest_row = lowest
    if not layout.floats_only:
        summarise(cell, packer.codes)
        finish_panels(layout, cell, packer.codes)
    for i in range(cell.n if layout.sizes else 0):
        layout.sizes[cell.first + i] = <int32_t>packer.codes[i].size
