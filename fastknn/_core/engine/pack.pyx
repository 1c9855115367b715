# Packing one cell: a run of rows that share an origin, as panels of byte codes.

cdef double FARTHEST = 2.0**100  # steps outside a grid: panels record no more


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
    double* steps  # each row's Code.step; on a grid, its Code.outside
    double* sizes
    double* true_sizes


cdef inline Py_ssize_t code_words(const Layout* layout) noexcept nogil:
    """Of 32 bits."""
    if layout.mixed or layout.space.norm == ABSOLUTES:
        return (layout.cell_d + 7) >> 3 << 1
    return (layout.cell_d + 3) >> 2


cdef inline Py_ssize_t panel_words(const Layout* layout) noexcept nogil:
    return code_words(layout) * PANEL


cdef inline Py_ssize_t cell_words(const Layout* layout, Py_ssize_t n) noexcept nogil:
    """The panels, steps and bases of n rows."""
    cdef int arrays = 3 if layout.space.norm == SQUARES else 1
    return 0 if layout.floats_only else round_up(n, PANEL) * code_words(layout) + arrays * round_up(n, SPAN)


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
    packer.true_sizes = <double*>carve(&cursor, 8 * job.cell_size)
    return cursor - <uintptr_t>base


cdef void project_cell(Packer* packer, const Layout* layout, const Cell* cell) noexcept nogil:
    """Project a cell's rows into packer.points, and write each one's Record and whole codes."""
    cdef const Projection* projection = &layout.projection
    cdef const int32_t* rows = layout.slots + cell.first
    cdef const double* point = packer.point
    cdef Record* record
    cdef double steps = 1
    cdef Code code
    cdef Py_ssize_t i, ahead = rows_ahead(&layout.rows)
    for i in range(cell.n):
        read_point(layout, rows[i], packer.point)
        if i + ahead < cell.n:  # any sooner, it would delay this row
            prefetch_row(&layout.rows, rows[i + ahead])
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


cdef void summarise(Cell* cell, const Packer* packer) noexcept nogil:
    """Under SQUARES, find the extremes of a cell's codes, and its unit.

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
    for i in range(0, n, 8):
        step = vd_select(vd_le(vd_load(steps + i), limit), vd_load(steps + i), vd_set(0))
        unit, total = vd_max(unit, step), vd_add(total, step)
        squares = vd_max(squares, vd_mul(vd_mul(step, step), vd_load(packer.sizes + i)))
    cell.widest, cell.size = vd_greatest(widest), sqrt(vd_greatest(size))
    cell.unit = vd_greatest(unit)
    cell.longest = sqrt(vd_greatest(squares)) * (1 + 1e-15)
    cell.radius = min(cell.size * vd_sum(total) / (n - wild), cell.longest)


cdef inline vd base_of(vd step, vd size, double error, unsigned tame) noexcept nogil:
    size = vd_sub(vd_mul(size, vd_set(1 - 2.0**-19)), vd_set(error * error))
    return vd_select(tame, vd_mul(vd_mul(step, step), size), vd_set(-FLT_MAX))


cdef void finish_panels(const Layout* layout, Cell* cell, const Packer* packer) noexcept nogil:
    """Write each row's step and any bases (bounds.pyx says what they mean). Those shut out the padding."""
    cdef Py_ssize_t i, n
    cdef unsigned tame
    cdef vd step, base, far
    for i in range(0, round_up(cell.n, SPAN), 8):
        n = cell.n - i
        step = vd_load_n(packer.steps + i, n, 0)
        if layout.space.norm == SQUARES:
            tame = vd_le(step, vd_set(cell.unit))
            step = vd_select(tame, vd_mul(step, vd_set(1 / cell.unit)), vd_set(0))
            base = base_of(step, vd_load_n(packer.sizes + i, n, 0), cell.error, tame)
            far = base_of(step, vd_load_n(packer.true_sizes + i, n, 0), 0, tame)
            vd_store_floats(cell.bases + i, vd_select(first_lanes(n), base, vd_set(INFINITY)))
            vd_store_floats(cell.far_bases + i, vd_select(first_lanes(n), far, vd_set(INFINITY)))
        vd_store_floats(cell.steps + i, vd_min(step, vd_set(FARTHEST)))


cdef inline void store_long_words(
    const Layout* layout, const Cell* cell, size_t first, Py_ssize_t w, const int32_t* halves
) noexcept nogil:
    """Under ABSOLUTES, the w-th words of 8 rows, from their first halves and then their second."""
    cdef size_t rows = PANEL // 2
    cdef int32_t* out = cell.panels + first // rows * panel_words(layout) // 2 + first % rows * 2 + w * PANEL
    cdef int i
    for i in range(8):
        out[2 * i], out[2 * i + 1] = halves[i], halves[8 + i]


cdef inline vd encode_eight(
    Norm norm, Packer* packer, const Layout* layout, const Cell* cell, Py_ssize_t first
) noexcept nogil:
    """Put the codes of the packer's gaps in their panel. Returns the tallied errors."""
    cdef Py_ssize_t w, words = code_words(layout)
    cdef int32_t* slot = slot_of(layout, cell, first)
    cdef const double* gaps = packer.gaps
    cdef Tally tally = empty_tally()
    cdef int32_t[16] halves
    cdef vd whole, word, squares, steps = vd_set(1 if norm == SQUARES else 1 / cell.unit)
    cdef int i, offset = 0 if norm != SQUARES else ROW_OFFSET or 128  # no byte of a sum may be negative
    if norm == SQUARES and not layout.sizes:
        steps = measure_gaps(gaps, words, &squares)
        steps = tile_steps(steps, squares, round_up(layout.cell_d, 8), True)
    for w in range(words):
        word = vd_set(ROUNDER + offset * <double>0x01010101)
        for i in range(4):
            whole = round_codes(norm, vd_mul(vd_load(gaps + 32 * w + 8 * i), steps), &tally)
            word = vd_mul_add(whole, vd_set(1 << 8 * i), word)
        if norm == ABSOLUTES:
            vd_store_words(&halves[8 * (w & 1)], word)
            if w & 1:
                store_long_words(layout, cell, first, w >> 1, halves)
            continue
        vd_store_words(slot + w * PANEL, word)
        for i in range(8 if offset > ROW_OFFSET else 0):
            slot[w * PANEL + i] ^= <int32_t>0x80808080U
    vd_store(packer.steps + first, vd_div(vd_set(1), steps) if norm == SQUARES else tally.outside)
    vd_store(packer.sizes + first, tally.size)
    vd_store(packer.true_sizes + first, tally.true_size)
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
    if shares_grid(layout):
        cell.unit = cell.widest = whole_unit(max(layout.rows.traits.high - layout.rows.traits.low, 1))
    elif norm != SQUARES and not layout.floats_only:
        place_grid(layout, cell, packer.points, packer.gaps)
    elif job.shared_origin == NULL:
        place_centre(layout, cell, packer.points, <double*>cell.origin)
    empty_box(box, boxed)
    if cell.n % PANEL and not layout.floats_only:  # for the padding
        memset(slot_of(layout, cell, cell.n & -PANEL), 0, 4 * panel_words(layout))
    for i in range(0, cell.n, 8):
        read_gaps(layout, cell, i, packer.points if layout.projection.m else packer.point, box, packer.gaps)
        if layout.mixed:
            mix(packer.gaps, 4 * code_words(layout), 8)
        if layout.floats_only:
            most = vd_max(most, measure_gaps(packer.gaps, code_words(layout), &squares))
        elif norm == SQUARES:
            most = vd_max(most, encode_eight(SQUARES, &packer, layout, cell, i))
        else:
            most = vd_max(most, encode_eight(grid_norm(norm), &packer, layout, cell, i))
    for i in range(cell.n):
        lowest = min(lowest, layout.slots[cell.first + i])
    cell.lowest_row = lowest
    if layout.floats_only:
        cell.widest = max(vd_greatest(most), LEAST_SPAN) / 255
        return
    cell.error = error_of(norm, vd_greatest(most))
    if norm == SQUARES:
        summarise(cell, &packer)
    else:
        most = vd_set(0)
        for i in range(0, cell.n, 8):
            most = vd_max(most, vd_load(packer.steps + i))
        cell.outside = vd_greatest(most)
    finish_panels(layout, cell, &packer)
    for i in range(cell.n if layout.sizes else 0):
        layout.sizes[cell.first + i] = <int32_t>packer.sizes[i]
