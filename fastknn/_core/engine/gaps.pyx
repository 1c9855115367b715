# Reading a cell's points 8 at a time, as columns of gaps from its origin: each point gets a lane.

cdef inline void empty_box(double* box, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(padded):
        box[j], box[padded + j] = INFINITY, -INFINITY


cdef inline void widen_box(
    Kind kind, const void** points, Py_ssize_t d, double* box, Py_ssize_t boxed, const Ahead* ahead
) noexcept nogil:
    cdef vd low, high, x
    cdef Py_ssize_t j
    cdef int i
    for j in range(0, boxed, 8):
        fetch_column(ahead, 0, 8, j)
        low, high = vd_load(box + j), vd_load(box + boxed + j)
        for i in range(8):
            x = load_lanes(kind, points[i], j, min(8, d - j))
            low, high = vd_min(low, x), vd_max(high, x)
        vd_store(box + j, low)
        vd_store(box + boxed + j, high)


cdef Kind find_slots(
    const Layout* layout, const Cell* cell, Py_ssize_t first, double* room, double* box, Py_ssize_t boxed,
    const void** points, Ahead* ahead,
) noexcept nogil:
    """Find 8 of a cell's points, repeating its last, and widen a box of `boxed` columns to cover them.

    `room` has space for 8 points; or, with a projection, it holds all the cell's, and `ahead` is NULL.
    """
    cdef const int32_t* slots = layout.slots + cell.first
    cdef double[8] rows
    cdef Kind kind = FLOAT64
    cdef Py_ssize_t i, at
    for i in range(8):
        at = min(first + i, cell.n - 1)
        points[i], rows[i] = room + at * layout.cell_d, slots[at]
    if not layout.projection.m:
        for i in range(8):
            look_ahead(ahead, i, &layout.rows, slots[min(first + i + 16, cell.n - 1)])
        kind = find_points(layout, rows, 8, False, room, points)
    if kind == FLOAT32:
        widen_box(FLOAT32, points, layout.cell_d, box, boxed, ahead)
    else:
        widen_box(FLOAT64, points, layout.cell_d, box, boxed, ahead)
    return kind


cdef void read_gaps(
    const Layout* layout, const Cell* cell, Py_ssize_t first, double* room, double* box, double* gaps
) noexcept nogil:
    """`box` is the cell's in the partition, or NULL."""
    cdef const void* points[9]
    cdef Py_ssize_t boxed = round_up(layout.tree.d, 8) if box else 0
    cdef Ahead later
    cdef Ahead* ahead = NULL if layout.projection.m else &later
    cdef Kind kind = find_slots(layout, cell, first, room, box, boxed, points, ahead)
    turn_eight(kind, points, layout.cell_d, cell.origin, gaps, 8, round_up(layout.cell_d, 8), ahead)
