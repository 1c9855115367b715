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
    double* point  # room for 8
    double* points  # all of a projected cell's; else a sample
    double* gaps  # from the cell's origin to 8 of them, column by column
    double* steps  # of each row
    double* sizes  # of its codes under SQUARES; otherwise their total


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
    packer.point = <double*>carve(&cursor, 64 * padded)
    packer.points = <double*>carve(&cursor, 8 * (job.cell_size * m if m else CENTRE_SAMPLE * padded))
    packer.gaps = <double*>carve(&cursor, 64 * max(padded, m))
    packer.steps = <double*>carve(&cursor, 8 * job.cell_size)
    packer.sizes = <double*>carve(&cursor, 8 * job.cell_size)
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
        code = encode(
            SQUARES, point, projection.origin, layout.space.padded, steps, ROW_OFFSET, <uint8_t*>(record + 1)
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


cdef void summarise(Cell* cell, const Packer* packer, Norm norm) noexcept nogil:
    """Find the extremes of a cell's codes, and its unit.

    Float32 can't hold bases for rows a billion times wider than most, such as those with a fill value.
    If such wild rows are few, they are left out of the unit, and every query measures them.
    """
    cdef const double* steps = packer.steps
    cdef vd limit = vd_set(1e9 * median_of_three(steps[0], steps[cell.n // 2], steps[cell.n - 1]))
    cdef vd total = vd_set(0), squares = total, widest = total, size = total, unit = total, step
    cdef Py_ssize_t i, wild = 0, n = round_up(cell.n, 8)  # the last row is repeated
    for i in range(0, n, 8):
        wild += count_bits(vd_lt(limit, vd_load(steps + i)))
        widest, size = vd_max(widest, vd_load(steps + i)), vd_max(size, vd_load(packer.sizes + i))
    if 4 * wild > cell.n:
        limit, wild = vd_set(INFINITY), 0
    for i in range(0, n if norm == SQUARES else 0, 8):
        step = vd_select(vd_le(vd_load(steps + i), limit), vd_load(steps + i), vd_set(0))
        unit, total = vd_max(unit, step), vd_add(total, step)
        squares = vd_max(squares, vd_mul(vd_mul(step, step), vd_load(packer.sizes + i)))
    cell.widest, cell.size = vd_greatest(widest), sqrt(vd_greatest(size))
    cell.unit = vd_greatest(unit) if norm == SQUARES else cell.widest
    cell.longest = sqrt(vd_greatest(squares)) * (1 + 1e-15)
    cell.radius = min(cell.size * vd_sum(total) / (n - wild), cell.longest)


cdef void finish_panels(const Layout* layout, Cell* cell, const Packer* packer) noexcept nogil:
    """Write each row's step and base (bounds.pyx says what they mean), and shut out the padding."""
    cdef Py_ssize_t i, w, words = code_words(layout)
    cdef unsigned real, tame
    cdef float* slot
    cdef vd step, base
    for i in range(0, round_up(cell.n, PANEL), 8):
        slot, real = <float*>slot_of(layout, cell, i), first_lanes(cell.n - i)
        step, base = vd_load_n(packer.steps + i, cell.n - i, 0), vd_load_n(packer.sizes + i, cell.n - i, 0)
        tame = vd_le(step, vd_set(cell.unit))
        step = vd_select(tame, vd_mul(step, vd_set(1 / cell.unit)), vd_set(0))
        if layout.space.norm == SQUARES:
            base = vd_sub(vd_mul(base, vd_set(1 - 2.0**-19)), vd_set(cell.error * cell.error))
            base = vd_select(tame, vd_mul(vd_mul(step, step), base), vd_set(-FLT_MAX))
        vd_store_floats(slot + words * PANEL, step)
        vd_store_floats(slot + (words + 1) * PANEL, vd_select(real, base, vd_set(INFINITY)))
        for w in range(0 if real else words):
            memset(slot + w * PANEL, 0, 32)


cdef inline void turn_gaps(
    Kind kind, const void** points, Py_ssize_t d, const double* origin, double* box, Py_ssize_t boxed,
    double* gaps,
) noexcept nogil:
    cdef vd[8] square
    cdef vd low, high, x
    cdef Py_ssize_t j
    cdef int i
    for j in range(0, boxed, 8):
        low, high = vd_load(box + j), vd_load(box + boxed + j)
        for i in range(8):
            x = load_lanes(kind, points[i], j, min(8, d - j))
            low, high = vd_min(low, x), vd_max(high, x)
        vd_store(box + j, low)
        vd_store(box + boxed + j, high)
    for j in range(0, d, 8):
        for i in range(8):
            square[i] = vd_sub(load_lanes(kind, points[i], j, min(8, d - j)), vd_load(origin + j))
        vd_transpose(square)
        for i in range(8):
            vd_store(gaps + 8 * (j + i), square[i])


cdef void read_gaps(
    const Layout* layout, const Cell* cell, Py_ssize_t first, double* room, double* box, double* gaps
) noexcept nogil:
    """From a cell's origin to 8 of its points, column by column; past the end, the last is repeated.

    `room` holds 8 points, or with a projection all the cell's. If there is a `box`, it is widened.
    """
    cdef Py_ssize_t i, boxed = round_up(layout.tree.d, 8) if box else 0
    cdef const int32_t* slots = layout.slots + cell.first
    cdef const void* points[9]
    cdef double[8] rows
    cdef Kind kind = FLOAT64
    for i in range(8):
        points[i], rows[i] = room + min(first + i, cell.n - 1) * layout.cell_d, slots[min(first + i, cell.n - 1)]
    if not layout.projection.m:
        for i in range(first + 8, min(first + 16, cell.n)):
            prefetch_row(&layout.rows, slots[i])
        kind = find_points(layout, rows, 8, False, room, points)
    if kind == FLOAT32:
        turn_gaps(FLOAT32, points, layout.cell_d, cell.origin, box, boxed, gaps)
    else:
        turn_gaps(FLOAT64, points, layout.cell_d, cell.origin, box, boxed, gaps)


cdef inline vd measure_gaps(const double* gaps, Py_ssize_t words, vd* squares) noexcept nogil:
    """The spans of 8 points, and their `squares` for tile_steps."""
    cdef vd[2] spans, sums
    cdef Py_ssize_t w, start = 0, lap = lap_words(4 * words)
    cdef vd x
    cdef int i
    spans[0] = spans[1] = squares[0] = vd_set(0)
    while start < words:
        sums[0] = sums[1] = vd_set(0)
        for w in range(start, min(start + lap, words)):
            for i in range(4):
                x = vd_load(gaps + 32 * w + 8 * i)
                spans[i & 1], sums[i >> 1] = vd_max(spans[i & 1], vd_abs(x)), vd_mul_add(x, x, sums[i >> 1])
        squares[0] = vd_max(squares[0], vd_max(sums[0], sums[1]))
        start += lap
    return vd_max(spans[0], spans[1])


cdef inline vd encode_eight(
    Norm norm, Packer* packer, const Layout* layout, const Cell* cell, Py_ssize_t first
) noexcept nogil:
    """Put the codes of the packer's gaps in their panel. Returns the tallied errors."""
    cdef Py_ssize_t w, words = code_words(layout)
    cdef int32_t* slot = slot_of(layout, cell, first)
    cdef const double* gaps = packer.gaps
    cdef Tally tally = empty_tally()
    cdef vd word, squares, steps = vd_set(1 if norm == SQUARES else 1 / cell.widest)
    cdef int i, offset = 0 if norm != SQUARES else ROW_OFFSET or 128  # no byte of a sum may be negative
    if norm == SQUARES and not layout.sizes:
        steps = measure_gaps(gaps, words, &squares)
        steps = tile_steps(steps, squares, round_up(layout.cell_d, 8), True)
    for w in range(words):
        word = vd_set(ROUNDER + offset * <double>0x01010101)
        for i in range(4):
            word = vd_mul_add(
                round_codes(norm, vd_mul(vd_load(gaps + 32 * w + 8 * i), steps), &tally), vd_set(1 << 8 * i), word
            )
        vd_store_words(slot + w * PANEL, word)
        for i in range(8 if offset > ROW_OFFSET else 0):
            slot[w * PANEL + i] ^= <int32_t>0x80808080U
    vd_store(packer.steps + first, vd_div(vd_set(1), steps) if norm == SQUARES else vd_set(cell.widest))
    vd_store(packer.sizes + first, tally.size if norm == SQUARES else tally.total)
    return tally.error


cdef void pack_cell(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Packing* job = <Packing*>context
    cdef const Layout* layout = job.layout
    cdef Cell* cell = layout.cells + item
    cdef Py_ssize_t i, boxed = round_up(layout.tree.d, 8)
    cdef double* box = job.boxes + 2 * boxed * item
    cdef Norm norm = layout.space.norm
    cdef vd most = vd_set(0), squares
    cdef int32_t lowest = INT32_MAX
    cdef Packer packer
    carve_packer(&packer, job, scratch_of(&job.scratch, thread))
    if layout.projection.m:
        project_cell(&packer, layout, cell)
    if norm != SQUARES and not layout.floats_only:
        cell.widest = place_grid(&packer, layout, cell, <double*>cell.origin)
    elif job.shared_origin == NULL:
        place_centre(&packer, layout, cell, <double*>cell.origin)
    empty_box(box, boxed)
    for i in range(0, cell.n, 8):
        read_gaps(layout, cell, i, packer.points if layout.projection.m else packer.point, box, packer.gaps)
        if layout.floats_only:
            most = vd_max(most, measure_gaps(packer.gaps, code_words(layout), &squares))
        elif norm == SQUARES:
            most = vd_max(most, encode_eight(SQUARES, &packer, layout, cell, i))
        else:
            most = vd_max(most, encode_eight(ABSOLUTES if norm == ABSOLUTES else LARGEST, &packer, layout, cell, i))
    for i in range(cell.n):
        lowest = min(lowest, layout.slots[cell.first + i])
    cell.lowest_row = lowest
    if layout.floats_only:
        cell.widest = max(vd_greatest(most), LEAST_SPAN) / 255
        return
    cell.error = error_of(norm, vd_greatest(most))
    summarise(cell, &packer, norm)
    finish_panels(layout, cell, &packer)
    for i in range(cell.n if layout.sizes else 0):
        layout.sizes[cell.first + i] = <int32_t>packer.sizes[i]
