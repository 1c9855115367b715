# Taking an array in: one pass copies it, checks its values and, for cosine, measures its rows.

cdef enum:
    OUT_OF_RANGE = 1  # NaN too
    TINY = 2  # not 0, but below 1e-100. Between rows without such values, no square underflows
    FRACTIONAL = 4  # may not be a whole number
    NOT_SIGNED_CODE = 8  # may not be a whole number from -ROW_RANGE - 1 to ROW_RANGE
    NOT_UNSIGNED_CODE = 16  # the same, once ROW_RANGE + 1 is taken off
    NOT_CODE = NOT_SIGNED_CODE | NOT_UNSIGNED_CODE
    ZERO_ROW = 32  # may be a zero vector, if lengths are measured
    TRAITS = 6


cdef inline int traits_of_range(double low, double high) noexcept nogil:
    return (
        NOT_SIGNED_CODE * ((low < -ROW_RANGE - 1) | (high > ROW_RANGE))
        | NOT_UNSIGNED_CODE * ((low < 0) | (high > 2 * ROW_RANGE + 1))
    )


cdef int inspect(Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double limit) noexcept nogil:
    """The traits of n values, given the largest magnitude allowed."""
    cdef double[256] buffer
    cdef const double* values = &buffer[0]
    cdef Py_ssize_t i, start, count
    cdef int found = 0
    cdef vd x, allowed = vd_set(0), tiny = vd_set(0), fraction = vd_set(0), low = vd_set(0), high = vd_set(0)
    cdef vd above = vd_set(limit * (1 + 2.0**-52))
    cdef bint is_safe = kind >= BOOL and limit >= 2.0**64
    for start in range(0, n, 256):
        count = min(256, n - start)
        if kind == FLOAT64 and step == 8:
            values = <const double*>first + start
        else:
            widen(kind, first + start * step, step, count, buffer)
        for i in range(0, 0 if found & FRACTIONAL else count, 8):
            x = vd_load(values + i) if i + 8 <= count else vd_load_n(values + i, count - i, 0)
            low, high = vd_min(low, x), vd_max(high, x)
            fraction = vd_max(fraction, vd_abs(vd_sub(x, nearest_integer(x))))
        for i in range(0, 0 if is_safe else count, 8):
            x = vd_abs(vd_load(values + i) if i + 8 <= count else vd_load_n(values + i, count - i, 0))
            allowed = vd_add_if_lt(allowed, vd_set(1), x, above)
            if kind == FLOAT64:
                tiny = vd_add_if_lt(tiny, x, x, vd_set(1e-100))
        if vd_lt(vd_set(0), fraction):
            found = FRACTIONAL | NOT_CODE
        elif is_safe and traits_of_range(vd_least(low), vd_greatest(high)) == NOT_CODE:
            break
    if not found:
        found = traits_of_range(vd_least(low), vd_greatest(high))
    if is_safe:
        return found
    return found | OUT_OF_RANGE * (vd_sum(allowed) != round_up(n, 8)) | TINY * (vd_sum(tiny) > 0)


cdef int inspect_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t n, const double* limits) noexcept nogil:
    """The first column's limit is limits[0], and the others' limits[1]."""
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i
    cdef int found = 0
    if BOOL <= rows.kind <= UINT8 and limits[0] >= 255 and (ROW_RANGE == 127 or rows.kind == BOOL):
        return 0 if rows.kind == BOOL else NOT_UNSIGNED_CODE if rows.kind == INT8 else NOT_SIGNED_CODE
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


cdef bint measure_lengths(
    const Rows* rows, Py_ssize_t first, Py_ssize_t n, bint tiny, double* room, double* lengths
) noexcept nogil:
    """Returns whether any may be 0."""
    cdef const void* sources[9]
    cdef Py_ssize_t i, j, count
    cdef unsigned small = 0
    cdef Run eight
    cdef vd found
    for i in range(0, n, 8):
        count = min(8, n - i)
        eight = read_run(rows, first + i, count, room)
        for j in range(8):
            sources[j] = eight.first + min(j, count - 1) * eight.step
        found = vd_sqrt(norms_together(eight.kind, SQUARES, sources, count, NULL, rows.d))
        vd_store_n(lengths + i, found, count)
        small |= vd_le(found, vd_set(0)) & first_lanes(count)
    for i in range(n if tiny else 0):
        if lengths[i] <= 2.0**-450:
            read_row(rows, first + i, 1, room)
            lengths[i] = euclidean(room, NULL, round_up(rows.d, 8))
    return small != 0


cdef struct Intake:
    Rows source, kept
    const double* limits
    double* lengths
    Py_ssize_t block
    Scratch scratch
    bint[TRAITS] found  # by bit; threads only ever set these


cdef void take_block(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Intake* job = <Intake*>context
    cdef Py_ssize_t start = item * job.block, n = min(job.block, job.source.n - start)
    cdef int found, bit
    if job.kept.data != job.source.data:
        copy_rows(&job.source, start, n, <char*>job.kept.data + start * job.kept.row_step)
    found = inspect_rows(&job.kept, start, n, job.limits)
    if job.lengths != NULL:
        found |= ZERO_ROW * measure_lengths(
            &job.kept, start, n, found & TINY, <double*>scratch_of(&job.scratch, thread), job.lengths + start
        )
    for bit in range(TRAITS):
        if found >> bit & 1 and not job.found[bit]:
            job.found[bit] = True


cdef int take_in(
    cnp.ndarray array, Rows source, Rows* kept, const Space* space, double* lengths, str name, object n_jobs
) except -1:
    """Copy an array's rows to `kept` unless they are the same, and raise if a value is out of range."""
    cdef Intake job
    cdef Py_ssize_t row
    cdef int bit
    cdef int threads = threads_for(n_jobs, source.n * (0.4 * source.d + (0 if lengths == NULL else 10)))
    job.source, job.kept, job.lengths = source, kept[0], lengths
    job.limits = &space.limits[0]
    job.block = max(16, 32768 // source.d)  # stays in the L2 cache
    memset(job.found, 0, sizeof(job.found))
    if lengths != NULL:
        owner = []
        job.scratch = scratch_for(owner, threads, 64 * (source.d + 8))
    if source.n * source.d < 4096:
        take_block(&job, 0, 0)
    else:
        run(take_block, &job, ceil_div(source.n, job.block), threads)
    kept.traits = 0
    for bit in range(TRAITS):
        kept.traits |= job.found[bit] << bit
    if kept.traits & OUT_OF_RANGE:
        for row in range(source.n):
            if inspect_rows(kept, row, 1, space.limits) & OUT_OF_RANGE:
                raise ValueError(f"{name} has {complaint(array[row].astype(np.float64), row, space)}")
    return 0


cdef str complaint(cnp.ndarray values, Py_ssize_t row, const Space* space):
    limits = np.where(np.arange(len(values)), space.limits[1], space.limits[0])
    column = np.argmin(np.abs(values) <= limits)
    value, place = values[column], f"at row {row}, column {column}"
    if not np.isfinite(value):
        return f"{'NaN' if np.isnan(value) else 'infinity'} {place}: drop or fill it"
    if space.family == HAVERSINE:
        return (
            f"{value:g} {place}, but haversine takes (latitude, longitude) in radians, within "
            "[-pi/2, pi/2] and [-2 pi, 2 pi]: convert degrees with numpy.radians"
        )
    return f"{value:g} {place}, outside the range of +-{LARGEST_VALUE:g}: rescale it"
