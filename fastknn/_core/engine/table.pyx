# A small segment as podiums read it (podium.pyx): in float64 to measure, and in float32 to rank.
# A searcher makes it once, and all calls and threads share it.

cdef struct Table:
    const Layout* layout
    double* points  # the members'
    float* floats  # the same from `origin`, in `unit`s: 8 rows at a time, column by column
    float* sizes
    double* origin
    double unit
    int32_t low_bits  # of a rank: they hold a row's position


cdef inline bint fits_table(const Layout* layout) noexcept nogil:
    cdef Py_ssize_t n = layout.n_members, padded = layout.space.padded
    if layout.space.family >= MINKOWSKI or layout.rows.traits.flags & TINY:
        return False
    return max(n, padded) <= 4096 and round_up(n, 8) * padded <= 1 << 18


cdef vd encode_lanes(
    const Table* table, const void** points, Py_ssize_t n, double factor, float* out, Py_ssize_t stride,
    double* room,
) noexcept nogil:
    """Write 8 points as float32 columns, times `factor`. Returns the sums of their terms: their sizes.

    The lanes from n on are put far away. Only a query can be clamped, and its size then shows it.
    """
    cdef const Space* space = &table.layout.space
    cdef vd x, size = vd_set(0), scale = vd_set(1 / table.unit)
    cdef Py_ssize_t j
    turn_eight(FLOAT64, points, space.d, table.origin, room, 8, space.d, NULL)
    for j in range(space.d):
        x = vd_select(first_lanes(n), vd_mul(vd_load(room + 8 * j), scale), vd_set(1e16))
        x = vd_max(vd_min(x, vd_set(1e16)), vd_set(-1e16))
        size = vd_add(size, term(space.norm, x))
        vd_store_floats(out + j * stride, vd_mul(x, vd_set(factor)))
    return size


cdef const Table* read_table(list owner, const Layout* layout) except NULL:
    cdef Py_ssize_t i, j, n = layout.n_members, d = layout.space.d, padded = layout.space.padded
    cdef Py_ssize_t held = round_up(n, 8)
    cdef uintptr_t cursor = <uintptr_t>allocate(owner, (12 * held + 72) * padded + 4 * held + 4 * LINE)
    cdef Table* table = <Table*>carve(&cursor, sizeof(Table))
    cdef double* room = <double*>carve(&cursor, 64 * padded)
    cdef const void* points[8]
    cdef vd span = vd_set(1e-100)  # so that float64 too can tell apart any keys that ranks do
    table.layout, table.low_bits = layout, (1 << bits_for(held)) - 1
    table.points = <double*>carve(&cursor, 8 * held * padded)
    table.floats, table.sizes = <float*>carve(&cursor, 4 * held * padded), <float*>carve(&cursor, 4 * held)
    table.origin = <double*>carve(&cursor, 8 * padded)
    for i in range(n):
        read_values(layout, member(layout, i), table.points + i * padded)
    find_centre(table.points, min(n, CENTRE_SAMPLE), padded, table.origin)
    for i in range(n):
        for j in range(0, padded, 8):
            span = vd_max(span, vd_abs(gaps_at(table.points + i * padded, table.origin, j)))
    table.unit = vd_greatest(span)
    for i in range(0, n, 8):
        for j in range(8):
            points[j] = table.points + min(i + j, n - 1) * padded
        vd_store_floats(table.sizes + i, encode_lanes(table, points, n - i, 1, table.floats + i * d, 8, room))
    return table
