# Users' arrays: reading any dtype and layout as float64, copying, and finding values out of range.

cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64


cdef struct Rows:
    const char* data
    Py_ssize_t n, d
    Py_ssize_t row_step, column_step, item_size  # in bytes
    Kind kind
    bint tiny  # see TINY; set by take_rows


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


cdef inline vd load_lanes(Kind kind, const void* row, Py_ssize_t j, Py_ssize_t n) noexcept nogil:
    """n <= 8 values of a contiguous FLOAT64 or FLOAT32 row from column j, and then zeros."""
    if kind == FLOAT64:
        return vd_load(<const double*>row + j) if n == 8 else vd_load_n(<const double*>row + j, n, 0)
    return vd_load_floats(<const float*>row + j) if n == 8 else vd_load_floats_n(<const float*>row + j, n)


cdef inline void read_floats(Kind kind, const void* row, Py_ssize_t d, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, d & ~7, 8):
        vd_store(out + j, load_lanes(kind, row, j, 8))
    if d & 7:
        vd_store(out + (d & ~7), load_lanes(kind, row, d & ~7, d & 7))


cdef inline void read_row(const Rows* rows, Py_ssize_t row, double* out) noexcept nogil:
    """One row as float64, padded with zeros to whole vectors, as every point in the engine is."""
    cdef const char* first = rows.data + row * rows.row_step
    cdef Py_ssize_t d = rows.d
    if rows.kind == FLOAT64 and rows.column_step == 8:
        read_floats(FLOAT64, first, d, out)
    elif rows.kind == FLOAT32 and rows.column_step == 4:
        read_floats(FLOAT32, first, d, out)
    else:
        vd_store(out + ((d - 1) & ~7), vd_set(0))
        widen(rows.kind, first, rows.column_step, d, out)


cdef inline void prefetch_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    if rows.column_step == rows.item_size:
        prefetch_bytes(rows.data + row * rows.row_step, min(max(rows.d * rows.item_size, LINE), 4096))


cdef enum:
    OUT_OF_RANGE = 1  # NaN too
    TINY = 2  # not 0, but below 1e-100. Between rows without such values, no square underflows


cdef int inspect(Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double limit) noexcept nogil:
    """What is remarkable about n values, given the largest magnitude allowed."""
    cdef double[256] buffer
    cdef const double* values = buffer
    cdef Py_ssize_t i, start, count
    cdef vd x, allowed = vd_set(0), tiny = vd_set(0), above = vd_set(limit * (1 + 2.0**-52))
    for start in range(0, n, 256):
        count = min(256, n - start)
        if kind == FLOAT64 and step == 8:
            values = <const double*>first + start
        else:
            widen(kind, first + start * step, step, count, buffer)
        for i in range(0, count, 8):
            x = vd_abs(vd_load(values + i) if i + 8 <= count else vd_load_n(values + i, count - i, 0))
            allowed = vd_add_if_lt(allowed, vd_set(1), x, above)
            if kind == FLOAT64:
                tiny = vd_add_if_lt(tiny, x, x, vd_set(1e-100))
    return OUT_OF_RANGE * (vd_sum(allowed) != round_up(n, 8)) | TINY * (vd_sum(tiny) > 0)


cdef int inspect_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t n, const double* limits) noexcept nogil:
    """The first column's limit is limits[0], and the others' limits[1]."""
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i
    cdef int found = 0
    if rows.kind >= BOOL and limits[0] >= 2.0**64:
        return 0
    if limits[0] == limits[1] and rows.row_step == rows.d * rows.column_step:
        return inspect(rows.kind, first, rows.column_step, n * rows.d, limits[0])
    if limits[0] == limits[1] and (n == 1 or rows.d >= 8 and rows.column_step == rows.item_size):
        for i in range(n):
            found |= inspect(rows.kind, first + i * rows.row_step, rows.column_step, rows.d, limits[0])
        return found
    for i in range(rows.d):
        found |= inspect(rows.kind, first + i * rows.column_step, rows.row_step, n, limits[i > 0])
    return found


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
    bint[4] found  # by what `inspect` returned; threads only ever set these


cdef void take_block(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef Intake* job = <Intake*>context
    cdef Py_ssize_t start = item * job.block, n = min(job.block, job.source.n - start)
    cdef int found
    if job.kept.data != job.source.data:
        copy_rows(&job.source, start, n, <char*>job.kept.data + start * job.kept.row_step)
    found = inspect_rows(&job.kept, start, n, job.limits)
    if found:
        job.found[found] = True


cdef Py_ssize_t take_rows(Rows source, Rows* kept, const double* limits, object n_jobs) except -2:
    """Copy `source` to `kept` unless they are the same, and return the first row out of range, or -1."""
    cdef Intake job
    cdef Py_ssize_t row
    job.source, job.kept, job.limits = source, kept[0], limits
    job.block = max(16, 32768 // source.d)  # stays in the L2 cache between its copy and its check
    memset(job.found, 0, sizeof(job.found))
    if source.n * source.d < 4096:
        take_block(&job, 0, 0)
    else:
        run(take_block, &job, ceil_div(source.n, job.block), threads_for(n_jobs, 0.3 * source.n * source.d))
    kept.tiny = job.found[TINY]
    if job.found[OUT_OF_RANGE] or job.found[OUT_OF_RANGE | TINY]:
        for row in range(source.n):
            if inspect_rows(kept, row, 1, limits) & OUT_OF_RANGE:
                return row
    return -1
