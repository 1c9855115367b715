# Placing the origins that codes are measured from: for a whole segment, or for one cell.

cdef enum:
    CENTRE_SAMPLE = 24  # points that place a cell's origin


cdef void find_centre(const double* points, Py_ssize_t n, Py_ssize_t padded, double* centre) noexcept nogil:
    """The mean of medians of three of n points: nearly as steady as the mean, but deaf to outliers.

    Summing differences from the first median makes it exact in a constant column, however large.
    """
    cdef Py_ssize_t i, j, triples = ceil_div(n, 3)
    cdef vd a, b, c, total, first = vd_set(0)
    for j in range(0, padded, 8):
        total = vd_set(0)
        for i in range(triples):
            a = vd_load(points + i * padded + j)
            b = vd_load(points + min(i + triples, n - 1) * padded + j)
            c = vd_load(points + min(i + 2 * triples, n - 1) * padded + j)
            a = vd_max(vd_min(a, b), vd_min(vd_max(a, b), c))
            first = first if i else a
            total = vd_add(total, vd_sub(a, first))
        vd_store(centre + j, vd_add(first, vd_mul(total, vd_set(1.0 / triples))))


cdef cnp.ndarray sample_and_centre(Segment segment, Py_ssize_t most):
    """The points of at most so many members, and lastly a point in the middle of them."""
    cdef Segment sample = segment.sample(most)
    cdef Py_ssize_t i, n = sample.layout.n_members, padded = sample.layout.space.padded
    cdef double[:, ::1] points = np.empty((n + 1, padded))
    for i in range(n):
        read_point(&sample.layout, member(&sample.layout, i), &points[i, 0])
    find_centre(&points[0, 0], n, padded, &points[n, 0])
    return points.base


cdef cnp.ndarray centre_of(Segment segment):
    cdef cnp.ndarray points = sample_and_centre(segment, 96)
    return points[len(points) - 1].copy()


cdef const double* place_origin(Segment segment) except NULL:
    """For codes that all rows share: the centre or, for own codes, the nearest point at which they fit."""
    cdef Layout* layout = &segment.layout
    cdef double* origin = <double*>segment.hold(centre_of(segment))
    cdef Traits traits = layout.rows.traits
    cdef Py_ssize_t j
    layout.lowest_code, layout.highest_code = -INFINITY, INFINITY
    for j in range(layout.space.d if are_own_codes(layout) else 0):
        origin[j] = min(max(floor(origin[j] + 0.5), traits.high - OWN_RANGE), traits.low + OWN_RANGE + 1)
        layout.lowest_code = max(layout.lowest_code, origin[j] - OWN_RANGE - 1)
        layout.highest_code = min(layout.highest_code, origin[j] + OWN_RANGE)
    return origin


cdef void place_centre(const Layout* layout, const Cell* cell, double* points, double* origin) noexcept nogil:
    """`points` holds a projected cell's; else it is left with a sample of them."""
    cdef Py_ssize_t i, n = min(cell.n, CENTRE_SAMPLE), padded = layout.space.padded
    if layout.projection.m:
        find_centre(points, cell.n, layout.cell_d, origin)
        return
    for i in range(n):
        prefetch_row(&layout.rows, layout.slots[cell.first + i * cell.n // n])
    for i in range(n):
        read_point(layout, layout.slots[cell.first + i * cell.n // n], points + i * padded)
    find_centre(points, n, padded, origin)


cdef double usual_span(const Layout* layout, const Cell* cell, double* points, double* centre) noexcept nogil:
    """Three rows in four are this near the cell's centre in every column."""
    cdef Py_ssize_t i, n = min(cell.n, CENTRE_SAMPLE), padded = layout.space.padded
    cdef double[CENTRE_SAMPLE + 8] spans
    place_centre(layout, cell, points, centre)
    for i in range(n):
        spans[i] = span_around(points + i * padded, centre, padded)
    return kth_smallest(spans, n, n - n // 4, 0, spans)


cdef inline bint shares_grid(const Layout* layout) noexcept nogil:
    """Whether one grid holds every row exactly, so that a query need not be coded anew for each cell."""
    return layout.space.norm != SQUARES and not layout.floats_only and has_range(&layout.rows.traits)


cdef const double* place_shared_grid(Segment segment) except NULL:
    cdef const Layout* layout = &segment.layout
    corner = np.zeros(layout.space.padded)
    corner[:layout.space.d] = layout.rows.traits.low
    return <double*>segment.hold(corner)


cdef inline double whole_unit(double span) noexcept nogil:
    """A step that puts whole numbers on a grid, if they span at most 255."""
    return 1 / floor(255 / span)


cdef void place_grid(const Layout* layout, Cell* cell, double* sample, double* box) noexcept nogil:
    """Set the origin, at the grid's lowest corner, and the step. Small integers land on the grid.

    Under ABSOLUTES the grid leaves out far outliers, which would make it coarse for every row.
    """
    cdef Py_ssize_t i, padded = layout.space.padded
    cdef double* origin = <double*>cell.origin
    cdef const void* points[9]
    cdef double span, half = 0
    cdef Ahead ahead
    empty_box(box, padded)
    for i in range(0, cell.n, 8):
        find_slots(layout, cell, i, sample, box, padded, points, &ahead)
    span = span_around(box + padded, box, padded)
    if span <= 255 and span == floor(span):
        cell.unit = cell.widest = whole_unit(span)
    else:
        cell.unit = cell.widest = span / 255 * (1 + 1e-15)
        half = usual_span(layout, cell, sample, origin) if layout.space.norm == ABSOLUTES else 0
    if LEAST_SPAN < half < span / 8:
        cell.unit = half / 127
        for i in range(padded):
            box[i] = max(box[i], min(origin[i] - half, box[padded + i] - 2 * half))
    memcpy(origin, box, 8 * padded)
