# Users' arrays: reading any dtype and layout as float64, copying, and finding values out of range.

cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64


cdef struct Rows:
    const char* data
    Py_ssize_t n, d
    Py_ssize_t row_step, column_step, item_size  # in bytes
    Kind kind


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


cdef inline void convert(const number* first, Py_ssize_t step, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    if step == sizeof(number):
        for i in range(n):
            out[i] = <double>first[i]
    else:
        for i in range(n):
            out[i] = <double>(<const number*>(<const char*>first + i * step))[0]


cdef inline double from_half(uint16_t bits) noexcept nogil:
    """Move sign, exponent and mantissa to their float64 places, and mend the exponent's bias."""
    cdef uint64_t wide = <uint64_t>(bits & 0x8000) << 48 | <uint64_t>(bits & 0x7FFF) << 42
    cdef double x
    wide |= 0x7FF0000000000000ULL if (bits & 0x7C00) == 0x7C00 else 0
    memcpy(&x, &wide, 8)
    return x * 2.0**1008


cdef void widen(Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double* out) noexcept nogil:
    """Read n values, `step` bytes apart, as float64."""
    cdef Py_ssize_t i
    if kind == FLOAT64:
        convert(<const double*>first, step, n, out)
    elif kind == FLOAT32:
        convert(<const float*>first, step, n, out)
    elif kind == FLOAT16 and step == 2:
        for i in range(n):
            out[i] = from_half((<const uint16_t*>first)[i])
    elif kind == FLOAT16:
        for i in range(n):
            out[i] = from_half((<const uint16_t*>(first + i * step))[0])
    elif kind == INT8:
        convert(<const int8_t*>first, step, n, out)
    elif kind == UINT8 or kind == BOOL:
        convert(<const uint8_t*>first, step, n, out)
        if kind == BOOL:  # any byte but 0 is True
            for i in range(n):
                out[i] = min(out[i], 1.0)
    elif kind == INT16:
        convert(<const int16_t*>first, step, n, out)
    elif kind == UINT16:
        convert(<const uint16_t*>first, step, n, out)
    elif kind == INT32:
        convert(<const int32_t*>first, step, n, out)
    elif kind == UINT32:
        convert(<const uint32_t*>first, step, n, out)
    elif kind == INT64:
        convert(<const int64_t*>first, step, n, out)
    else:
        convert(<const uint64_t*>first, step, n, out)


cdef inline void read_row(const Rows* rows, Py_ssize_t row, double* out) noexcept nogil:
    """One row as float64, padded with zeros to whole vectors, as every point in the engine is."""
    cdef const char* first = rows.data + row * rows.row_step
    cdef Py_ssize_t j, d = rows.d
    if rows.kind == FLOAT64 and rows.column_step == 8:
        for j in range(0, d, 8):
            vd_store(out + j, vd_load_n(<const double*>first + j, d - j, 0))
    elif rows.kind == FLOAT32 and rows.column_step == 4 and d >= 8:
        for j in range(0, d - 7, 8):
            vd_store(out + j, vd_load_floats(<const float*>first + j))
        if d & 7:
            vd_store(out + (d & ~7), vd_set(0))
            vd_store(out + d - 8, vd_load_floats(<const float*>first + d - 8))
    else:
        vd_store(out + ((d - 1) & ~7), vd_set(0))
        widen(rows.kind, first, rows.column_step, d, out)


cdef inline void prefetch_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    if rows.column_step == rows.item_size:
        prefetch_bytes(rows.data + row * rows.row_step, min(max(rows.d * rows.item_size, LINE), 4096))


cdef bint within(Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double limit) noexcept nogil:
    """Whether n values all lie in [-limit, limit]. NaN does not."""
    cdef double[256] values
    cdef Py_ssize_t i, start, count
    cdef unsigned fine = 255
    for start in range(0, n, 256):
        count = min(256, n - start)
        widen(kind, first + start * step, step, count, values)
        for i in range(0, count, 8):
            fine &= vd_le(vd_abs(vd_load_n(&values[i], count - i, 0)), vd_set(limit))
    return fine == 255


cdef bint rows_within(const Rows* rows, Py_ssize_t start, Py_ssize_t n, const double* limits) noexcept nogil:
    """Whether the first column is within limits[0] and the others within limits[1]."""
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i
    if rows.kind >= BOOL and limits[0] >= 2.0**64:
        return True
    if limits[0] == limits[1] and (n == 1 or rows.row_step == rows.d * rows.column_step):
        return within(rows.kind, first, rows.column_step, n * rows.d, limits[0])
    for i in range(rows.d):
        if not within(rows.kind, first + i * rows.column_step, rows.row_step, n, limits[i > 0]):
            return False
    return True


cdef inline void gather_items(const Rows* rows, const char* row, Py_ssize_t size, char* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(rows.d):
        memcpy(out + j * size, row + j * rows.column_step, size)


cdef void copy_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t n, char* out) noexcept nogil:
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i, width = rows.d * rows.item_size
    if rows.column_step == rows.item_size and rows.row_step == width:
        memcpy(out, first, n * width)
        return
    for i in range(n):
        if rows.item_size == 8:
            gather_items(rows, first + i * rows.row_step, 8, out + i * width)
        elif rows.item_size == 4:
            gather_items(rows, first + i * rows.row_step, 4, out + i * width)
        else:
            gather_items(rows, first + i * rows.row_step, rows.item_size, out + i * width)


cdef struct Intake:
    Rows source, kept
    const double* limits
    Py_ssize_t block
    uint8_t* bad  # for each block


cdef void take_block(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef Intake* job = <Intake*>context
    cdef Py_ssize_t start = item * job.block, n = min(job.block, job.source.n - start)
    if job.kept.data != job.source.data:
        copy_rows(&job.source, start, n, <char*>job.kept.data + start * job.kept.row_step)
    job.bad[item] = not rows_within(&job.kept, start, n, job.limits)


cdef Py_ssize_t take_rows(Rows source, Rows kept, const double* limits, object n_jobs) except -2:
    """Copy `source` to `kept` unless they are the same, and return the first row out of range, or -1."""
    cdef list owner = []
    # A block stays in the L2 cache between its copy and its check.
    cdef Py_ssize_t block = max(16, 32768 // source.d), blocks = ceil_div(source.n, block), item, row
    cdef Intake job = Intake(source, kept, limits, block, <uint8_t*>allocate(owner, blocks))
    run(take_block, &job, blocks, threads_for(n_jobs, 0.3 * source.n * source.d))
    for item in range(blocks):
        if job.bad[item]:
            for row in range(item * block, source.n):
                if not rows_within(&kept, row, 1, limits):
                    return row
    return -1
