# Reading a segment's rows as the searches take them: one point, 8 at a time, or column by column.

cdef inline bint read_values(const Layout* layout, Py_ssize_t row, double* out) noexcept nogil:
    """A row as the metrics take it: under cosine, at length 1. False for a zero vector under cosine."""
    cdef Py_ssize_t padded = layout.space.padded
    cdef double length
    if layout.lengths != NULL and layout.lengths[row] >= 2.0**-1000:
        read_row(&layout.rows, row, layout.lengths[row], out)
        return True
    read_row(&layout.rows, row, 1, out)
    if layout.space.family != COSINE:
        return True
    length = euclidean(out, NULL, padded)
    if 0 < length < 2.0**-1000:  # too near underflow to have all its digits
        divide(&layout.rows, out, 2.0**-600)
        length = euclidean(out, NULL, padded)
    if length > 0:
        divide(&layout.rows, out, length)
    return length > 0


cdef inline void read_point(const Layout* layout, Py_ssize_t row, double* out) noexcept nogil:
    read_values(layout, row, out)
    if layout.space.family == HAVERSINE:
        point_on_sphere(out, out)


cdef inline bint reads_in_place(const Layout* layout) noexcept nogil:
    return are_plain(&layout.rows) and layout.space.family != COSINE and layout.space.family != HAVERSINE


cdef inline Kind find_points(
    const Layout* layout, const double* numbers, Py_ssize_t n, bint reused, double* room, const void** rows
) noexcept nogil:
    """Find the points of n <= 8 rows, in place if possible, else in `room`. An odd last one is given twice.

    Rows that will be `reused` always go there, converted once, aligned and padded.
    """
    cdef bint in_place = reads_in_place(layout) and not reused
    cdef bint adjacent = not (in_place or reused) and n == 8 and layout.space.family <= CHEBYSHEV
    cdef Py_ssize_t i
    cdef Run eight
    for i in range(1, n if adjacent else 0):
        adjacent &= numbers[i] == numbers[0] + i
    if adjacent:
        eight = read_run(&layout.rows, <Py_ssize_t>numbers[0], 8, room)
        for i in range(8):
            rows[i] = eight.first + i * eight.step
        return eight.kind
    for i in range(n if in_place else 0):
        rows[i] = layout.rows.data + <Py_ssize_t>numbers[i] * layout.rows.row_step
    for i in range(0 if in_place else n):
        rows[i] = room + i * layout.space.padded
        read_point(layout, <Py_ssize_t>numbers[i], room + i * layout.space.padded)
    rows[n] = rows[n - 1]
    return layout.rows.kind if in_place else FLOAT64


cdef inline void turn_eight(
    Kind kind, const void** rows, Py_ssize_t d, const double* origin, double* columns, Py_ssize_t stride,
    Py_ssize_t width, const Ahead* ahead,
) noexcept nogil:
    """Write 8 rows of d FLOAT64 or FLOAT32 values, less any `origin`, as `width` columns: zeros past d."""
    cdef vd[8] square
    cdef Py_ssize_t i, j
    for j in range(0, d, 8):
        fetch_column(ahead, 0, 8, j)
        if kind == FLOAT32:
            for i in range(8):
                square[i] = load_lanes(FLOAT32, rows[i], j, min(8, d - j))
        else:
            for i in range(8):
                square[i] = load_lanes(FLOAT64, rows[i], j, min(8, d - j))
        for i in range(8 if origin else 0):
            square[i] = vd_sub(square[i], vd_load(origin + j))
        vd_transpose(square)
        for i in range(8):
            if j + i < width:
                vd_store(columns + (j + i) * stride, square[i])


cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


cdef void read_columns(
    const Layout* layout, Py_ssize_t start, Py_ssize_t n, double* columns, Py_ssize_t stride, double* room
) noexcept nogil:
    """The points of n members, column by column, and then their row numbers. `room` holds 8 points.

    Each column is filled up to whole vectors, with copies of other points.
    """
    cdef const Rows* rows = &layout.rows
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i, j, row, d = layout.space.d, padded = layout.space.padded, done = n & ~7
    cdef const void* points[8]
    cdef Run eight
    cdef vd lengths, x
    cdef Divisor divisor
    cdef Ahead ahead
    cdef bint may_underflow = layout.lengths != NULL and rows.traits.flags & TINY
    if layout.members != NULL or may_underflow:
        done = 0
    elif d <= 3 or rows.column_step != rows.item_size:
        for j in range(rows.d):
            widen(rows.kind, first + j * rows.column_step, rows.row_step, done, columns + j * stride)
    else:
        for i in range(0, done, 8):
            eight = read_run(rows, start + i, 8, room)
            for j in range(8):
                points[j] = eight.first + j * eight.step
            turn_eight(eight.kind, points, d, NULL, columns + i, stride, d, NULL)
    for i in range(0, done if layout.lengths != NULL else 0, 8):
        lengths = vd_load(layout.lengths + start + i)
        divisor = divisor_of(lengths)
        for j in range(d):
            x = vd_load(columns + j * stride + i)
            vd_store(columns + j * stride + i, quotient(x, &divisor) if FUSED else vd_div(x, lengths))
    for i in range(0, done if layout.space.family == HAVERSINE else 0, 8):
        to_sphere(vd_load(columns + i), vd_load(columns + stride + i), columns + i, stride)
    for i in range(0, done, 8):
        vd_store(columns + d * stride + i, vd_add(vd_set(start + i), vd_load(LANE_NUMBERS)))
    for i in range(done, n, 8):
        for j in range(8):
            look_ahead(&ahead, j, rows, member(layout, start + min(i + j + 8, n - 1)))
            columns[d * stride + i + j] = row = member(layout, start + min(i + j, n - 1))
            points[j] = room + j * padded
            read_point(layout, row, room + j * padded)
        turn_eight(FLOAT64, points, d, NULL, columns + i, stride, d, &ahead)
