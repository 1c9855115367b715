# Users' arrays: reading any dtype and layout as float64.

cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64


cdef enum:
    OUT_OF_RANGE = 1  # NaN too
    TINY = 2  # not 0, but below TINY_BELOW. Between rows without such values, no square underflows
    FRACTIONAL = 4  # may not be a whole number
    ZERO_ROW = 8  # may be a zero vector, if lengths are measured


cdef double TINY_BELOW = 1e-100


cdef struct Traits:
    int flags  # what some value is
    double low, high  # no value lies beyond these, if `has_range`


cdef struct Rows:
    const char* data
    Py_ssize_t n, d
    Py_ssize_t row_step, column_step, item_size  # in bytes
    Kind kind
    Traits traits  # set by take_in


ctypedef fused number:
    double
    float
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t


cdef bint describe(cnp.ndarray array, Rows* rows) noexcept:
    """Fill in `rows`, and say whether the engine can read the array in place."""
    cdef char letter = array.descr.kind
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyArray_NDIM(array) != 2 or not cnp.PyArray_ISBEHAVED_RO(array) or size > 8:
        return False
    if letter == b"f":
        rows.kind = FLOAT64 if size == 8 else FLOAT32 if size == 4 else FLOAT16
    elif letter == b"i" or letter == b"u":
        rows.kind = <Kind>(<int>INT8 + 2 * first_bit(size) + (letter == b"u"))
    elif letter == b"b":
        rows.kind = BOOL
    else:
        return False
    rows.data = cnp.PyArray_BYTES(array)
    rows.n, rows.d = cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1)
    rows.row_step, rows.item_size = cnp.PyArray_STRIDE(array, 0), size
    rows.column_step = cnp.PyArray_STRIDE(array, 1) if rows.d > 1 else size
    return True


cdef Rows rows_of(cnp.ndarray array) except *:
    cdef Rows rows
    if not describe(array, &rows):
        raise TypeError("the engine reads only aligned, native 2-D arrays of real numbers")
    return rows


cdef inline float small_value(Kind kind, int32_t stored) noexcept nogil:
    if kind == FLOAT16:
        return from_half(stored)
    return min(stored, 1) if kind == BOOL else stored  # any byte but 0 is True


cdef inline vd small_values(Kind kind, const void* first) noexcept nogil:
    cdef vd x
    if kind == FLOAT16:
        return vd_load_halves(<const uint16_t*>first)
    x = vd_load_ints(first, 1 if kind <= UINT8 else 2, kind == INT8 or kind == INT16)
    return vd_min(x, vd_set(1)) if kind == BOOL else x


cdef inline double from_int64(int64_t x) noexcept nogil:
    """The same as a cast, in steps that have vector instructions everywhere. Only the last sum rounds."""
    cdef uint64_t upper = <uint64_t>x >> 32 ^ 0x4530000080000000ULL  # 2^84 + 2^63 + the upper half of x
    cdef uint64_t lower = <uint64_t>x & 0xFFFFFFFFULL | 0x4330000000000000ULL  # 2^52 + its lower half
    cdef double high, low
    memcpy(&high, &upper, 8)
    memcpy(&low, &lower, 8)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


cdef inline void convert(
    const number* first, Py_ssize_t step, Py_ssize_t n, double* out, Kind kind
) noexcept nogil:
    """`kind` matters only for FLOAT16 and BOOL, which have no C type of their own."""
    cdef Py_ssize_t i
    cdef number x
    if step == sizeof(number) and sizeof(number) <= 2 and n >= 8:
        for i in range(0, n - 8, 8):
            vd_store(out + i, small_values(kind, first + i))
        vd_store(out + n - 8, small_values(kind, first + n - 8))
    elif step == sizeof(number) and sizeof(number) > 2:
        for i in range(n):
            out[i] = from_int64(<int64_t>first[i]) if kind == INT64 else <double>first[i]
    else:
        for i in range(n):
            x = (<const number*>(<const char*>first + i * step))[0]
            out[i] = small_value(kind, <int32_t>x) if sizeof(number) <= 2 else <double>x


cdef void widen(Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double* out) noexcept nogil:
    """Read n values, `step` bytes apart, as float64."""
    if kind == FLOAT64:
        convert(<const double*>first, step, n, out, FLOAT64)
    elif kind == FLOAT32:
        convert(<const float*>first, step, n, out, FLOAT32)
    elif kind == FLOAT16:
        convert(<const uint16_t*>first, step, n, out, FLOAT16)
    elif kind == INT8:
        convert(<const int8_t*>first, step, n, out, INT8)
    elif kind == UINT8:
        convert(<const uint8_t*>first, step, n, out, UINT8)
    elif kind == BOOL:
        convert(<const uint8_t*>first, step, n, out, BOOL)
    elif kind == INT16:
        convert(<const int16_t*>first, step, n, out, INT16)
    elif kind == UINT16:
        convert(<const uint16_t*>first, step, n, out, UINT16)
    elif kind == INT32:
        convert(<const int32_t*>first, step, n, out, INT32)
    elif kind == UINT32:
        convert(<const uint32_t*>first, step, n, out, UINT32)
    elif kind == INT64:
        convert(<const int64_t*>first, step, n, out, INT64)
    else:
        convert(<const uint64_t*>first, step, n, out, UINT64)


cdef inline vd nearest_integer(vd x) noexcept nogil:
    """Within 2^51 of 0. Above, some whole number; below, maybe not even that."""
    return vd_sub(vd_add(x, vd_set(ROUNDER)), vd_set(ROUNDER))


cdef inline vd load_lanes(Kind kind, const void* row, Py_ssize_t j, Py_ssize_t n) noexcept nogil:
    """n <= 8 values of a contiguous FLOAT64 or FLOAT32 row from column j, and then zeros."""
    if kind == FLOAT64:
        return vd_load(<const double*>row + j) if n == 8 else vd_load_n(<const double*>row + j, n, 0)
    return vd_load_floats(<const float*>row + j) if n == 8 else vd_load_floats_n(<const float*>row + j, n)


cdef inline bint divides_quickly(const Rows* rows) noexcept nogil:
    return FUSED and rows.d > 16 and not rows.traits.flags & TINY


cdef inline void read_floats(
    Kind kind, const void* row, Py_ssize_t d, double divisor, bint quickly, double* out
) noexcept nogil:
    cdef Py_ssize_t j, whole = d & ~7
    cdef Divisor prepared
    cdef vd x
    if quickly and divisor != 1:
        prepared = divisor_of(vd_set(divisor))
        for j in range(0, whole, 8):
            vd_store(out + j, quotient(load_lanes(kind, row, j, 8), &prepared))
    else:
        for j in range(0, whole, 8):
            x = load_lanes(kind, row, j, 8)
            vd_store(out + j, x if divisor == 1 else vd_div(x, vd_set(divisor)))
    if whole < d:
        x = load_lanes(kind, row, whole, d - whole)
        vd_store(out + whole, x if divisor == 1 else vd_div(x, vd_set(divisor)))


cdef inline void divide(const Rows* rows, double* values, double divisor) noexcept nogil:
    """`values` were read from one of the rows."""
    read_floats(FLOAT64, values, (rows.d + 7) & ~7, divisor, divides_quickly(rows), values)


cdef inline void read_row(const Rows* rows, Py_ssize_t row, double divisor, double* out) noexcept nogil:
    """One row as float64, padded with zeros to whole vectors, as every point in the engine is.

    Dividing here lets the divisions run while the rest of the row is on its way from memory.
    """
    cdef const char* first = rows.data + row * rows.row_step
    cdef Py_ssize_t d = rows.d
    if rows.kind == FLOAT64 and rows.column_step == 8:
        read_floats(FLOAT64, first, d, divisor, divides_quickly(rows), out)
    elif rows.kind == FLOAT32 and rows.column_step == 4:
        read_floats(FLOAT32, first, d, divisor, divides_quickly(rows), out)
    else:
        vd_store(out + ((d - 1) & ~7), vd_set(0))
        widen(rows.kind, first, rows.column_step, d, out)
        if divisor != 1:
            divide(rows, out, divisor)


cdef inline bint are_plain(const Rows* rows) noexcept nogil:
    """Whether load_lanes can read the rows in place."""
    return rows.kind <= FLOAT32 and rows.column_step == rows.item_size


cdef inline bint are_adjacent(const Rows* rows) noexcept nogil:
    return rows.column_step == rows.item_size and rows.row_step == rows.d * rows.item_size


# A few neighbouring rows that load_lanes can read, `step` bytes apart.
cdef struct Run:
    Kind kind
    const char* first
    Py_ssize_t step


cdef inline Run read_run(const Rows* rows, Py_ssize_t start, Py_ssize_t n, double* room) noexcept nogil:
    """In place if possible, else in `room`, which holds n points."""
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i
    if are_plain(rows):
        return Run(rows.kind, first, rows.row_step)
    if rows.row_step == rows.d * rows.column_step:
        widen(rows.kind, first, rows.column_step, n * rows.d, room)
    else:
        for i in range(n):
            widen(rows.kind, first + i * rows.row_step, rows.column_step, rows.d, room + i * rows.d)
    return Run(FLOAT64, <const char*>room, 8 * rows.d)
