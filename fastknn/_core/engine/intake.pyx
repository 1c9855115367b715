# Taking an array in: one pass copies it, checks its values and, for cosine, measures its rows.

cdef inline void merge_traits(Traits* traits, Traits more) noexcept nogil:
    traits.flags |= more.flags
    traits.low, traits.high = min(traits.low, more.low), max(traits.high, more.high)


cdef inline bint has_range(const Traits* traits) noexcept nogil:
    return not traits.flags & FRACTIONAL and traits.high - traits.low <= 255


cdef inline void inspect_range(const double* values, Py_ssize_t n, Traits* traits) noexcept nogil:
    cdef vd x, fraction = vd_set(0), low = vd_set(traits.low), high = vd_set(traits.high)
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        x = vd_load(values + i) if i + 8 <= n else vd_load_n(values + i, n - i, values[0])
        low, high = vd_min(low, x), vd_max(high, x)
        fraction = vd_max(fraction, vd_abs(vd_sub(vd_abs(x), nearest_integer(vd_abs(x)))))
    if vd_lt(vd_set(0), fraction):
        traits.flags |= FRACTIONAL
    else:
        traits.low, traits.high = vd_least(low), vd_greatest(high)


cdef inline bint are_ordinary(Kind kind, const char* values, double limit, char* copy) noexcept nogil:
    """True only if none of 256 floats is out of range or tiny. Any `copy` is written meanwhile, for free."""
    cdef vf even = vf_set(0), odd = vf_set(0), narrow
    cdef vd x, total = vd_set(0), tiny = vd_set(0)
    cdef int i
    if kind == FLOAT32:
        for i in range(256 // LANES):
            narrow = vf_load(<const float*>values + i * LANES)
            even, odd = odd, vf_mul_add(narrow, vf_set(0), even)  # only a finite value times 0 is not NaN
            if copy:
                vi_store(<float*>copy + i * LANES, as_bits(narrow))
        return limit >= FLT_MAX and vf_le(even, odd) == (1 << LANES) - 1
    for i in range(0, 256, 8):
        x = vd_load(<const double*>values + i)
        if copy:
            vd_store(<double*>copy + i, x)
        x = vd_abs(x)
        total, tiny = vd_add(total, x), vd_add_if_lt(tiny, x, x, vd_set(TINY_BELOW))
    return vd_le(total, vd_set(limit)) & vd_le(tiny, vd_set(0)) == 255


cdef void inspect(
    Kind kind, const char* first, Py_ssize_t step, Py_ssize_t n, double limit, Traits* traits, char* copy
) noexcept nogil:
    """Add what n values show to `traits`, given the largest magnitude allowed. Only floats take a `copy`."""
    cdef double[256] buffer
    cdef const double* values = &buffer[0]
    cdef Py_ssize_t i, start, count
    cdef vd x, allowed = vd_set(0), tiny = vd_set(0), above = vd_set(limit * (1 + 2.0**-52))
    cdef bint is_safe = kind >= BOOL and limit >= 2.0**64
    cdef bint is_plain = kind == FLOAT64 and step == 8 or kind == FLOAT32 and step == 4
    cdef const char* run
    for start in range(0, n, 256):
        if is_safe and kind <= UINT8 and (kind == BOOL or traits.high - traits.low > 127):
            traits.low = -128 if kind == INT8 else 0  # the type's own range is nearly as good
            traits.high = 1 if kind == BOOL else traits.low + 255
            return
        if is_safe and not has_range(traits):
            return
        run, count = first + start * step, min(256, n - start)
        if is_plain and traits.flags & FRACTIONAL and count == 256:
            if are_ordinary(kind, run, limit, copy + start * step if copy else NULL):
                allowed = vd_add(allowed, vd_set(256 // 8))
                continue
        if copy:
            run = <char*>memcpy(copy + start * step, run, count * step)
        if kind == FLOAT64 and step == 8:
            values = <const double*>run
        else:
            widen(kind, run, step, count, buffer)
        if not traits.flags & FRACTIONAL:
            inspect_range(values, count, traits)
        for i in range(0, 0 if is_safe else count, 8):
            x = vd_abs(vd_load(values + i) if i + 8 <= count else vd_load_n(values + i, count - i, 0))
            allowed = vd_add_if_lt(allowed, vd_set(1), x, above)
            if kind == FLOAT64:
                tiny = vd_add_if_lt(tiny, x, x, vd_set(TINY_BELOW))
    if not is_safe:
        traits.flags |= OUT_OF_RANGE * (vd_sum(allowed) != round_up(n, 8)) | TINY * (vd_sum(tiny) > 0)


cdef Traits inspect_rows(
    const Rows* rows, Py_ssize_t start, Py_ssize_t n, const double* limits
) noexcept nogil:
    """The first column's limit is limits[0], and the others' limits[1]."""
    cdef const char* first = rows.data + start * rows.row_step
    cdef Traits traits = Traits(0, INFINITY, -INFINITY)
    cdef Py_ssize_t i
    if limits[0] == limits[1] and rows.row_step == rows.d * rows.column_step:
        inspect(rows.kind, first, rows.column_step, n * rows.d, limits[0], &traits, NULL)
    elif limits[0] == limits[1] and (n == 1 or rows.d >= 8 and rows.column_step == rows.item_size):
        for i in range(n):
            inspect(rows.kind, first + i * rows.row_step, rows.column_step, rows.d, limits[0], &traits, NULL)
    else:
        for i in range(rows.d):
            inspect(rows.kind, first + i * rows.column_step, rows.row_step, n, limits[i > 0], &traits, NULL)
    return traits


cdef inline void gather_items(const Rows* rows, const char* row, Py_ssize_t size, char* out) noexcept nogil:
    cdef Py_ssize_t j, step = rows.column_step
    for j in range(rows.d):
        memcpy(out + j * size, row + j * step, size)


cdef void copy_rows(const Rows* rows, Py_ssize_t start, Py_ssize_t n, char* out) noexcept nogil:
    cdef const char* first = rows.data + start * rows.row_step
    cdef Py_ssize_t i, width = rows.d * rows.item_size
    if are_adjacent(rows):
        memcpy(out, first, n * width)
        return
    for i in range(n):
        if rows.item_size == 8:
            gather_items(rows, first + i * rows.row_step, 8, out + i * width)
        elif rows.item_size == 4:
            gather_items(rows, first + i * rows.row_step, 4, out + i * width)
        elif rows.item_size == 2:
            gather_items(rows, first + i * rows.row_step, 2, out + i * width)
        else:
            gather_items(rows, first + i * rows.row_step, 1, out + i * width)


cdef inline bint lengths_by_column(const Rows* rows, Py_ssize_t first, double* lengths) noexcept nogil:
    """For 256 rows of too few columns to fill a vector. Returns whether any is 0."""
    cdef const char* values = rows.data + first * rows.row_step
    cdef double[256] column
    cdef Py_ssize_t i, j, zeros = 0
    for j in range(rows.d):
        widen(rows.kind, values + j * rows.column_step, rows.row_step, 256, column)
        for i in range(256):
            lengths[i] = (lengths[i] if j else 0) + column[i] * column[i]
    for i in range(256):
        lengths[i] = sqrt(lengths[i])
        zeros += lengths[i] == 0
    return zeros > 0


cdef bint measure_lengths(
    const Rows* rows, Py_ssize_t first, Py_ssize_t n, bint tiny, double* room, double* lengths
) noexcept nogil:
    """Returns whether any may be 0."""
    cdef const void* sources[9]
    cdef Py_ssize_t i, j, count
    cdef unsigned small = 0
    cdef Run eight
    cdef vd found
    cdef Py_ssize_t done = n & ~255 if rows.d <= 4 else 0
    for i in range(0, done, 256):
        small |= lengths_by_column(rows, first + i, lengths + i)
    for i in range(done, n, 8):
        count = min(8, n - i)
        eight = read_run(rows, first + i, count, room)
        for j in range(8):
            sources[j] = eight.first + min(j, count - 1) * eight.step
        found = vd_sqrt(norms_together(eight.kind, SQUARES, sources, count, NULL, rows.d, NULL))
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
    Traits* found  # for each block


cdef void take_block(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Intake* job = <Intake*>context
    cdef Py_ssize_t start = item * job.block, n = min(job.block, job.source.n - start)
    cdef Traits* found = job.found + item
    cdef char* copy = <char*>job.kept.data + start * job.kept.row_step
    if job.kept.data == job.source.data:
        copy = NULL
    if are_plain(&job.source) and are_adjacent(&job.source) and job.limits[0] == job.limits[1]:
        found[0] = Traits(0, INFINITY, -INFINITY)
        inspect(
            job.source.kind, job.source.data + start * job.source.row_step, job.source.item_size,
            n * job.source.d, job.limits[0], found, copy,
        )
    else:
        if copy:
            copy_rows(&job.source, start, n, copy)
        found[0] = inspect_rows(&job.kept, start, n, job.limits)
    if job.lengths != NULL:
        found.flags |= ZERO_ROW * measure_lengths(
            &job.kept, start, n, found.flags & TINY, <double*>scratch_of(&job.scratch, thread),
            job.lengths + start,
        )


cdef int take_in(
    cnp.ndarray array, Rows source, Rows* kept, const Space* space, double* lengths, str name, object n_jobs
) except -1:
    """Copy an array's rows to `kept` unless they are the same, and raise if a value is out of range."""
    cdef Intake job
    cdef Py_ssize_t i, row, blocks
    cdef list owner
    cdef int threads = threads_for(n_jobs, source.n * (0.4 * source.d + (0 if lengths == NULL else 10)))
    job.source, job.kept, job.lengths = source, kept[0], lengths
    job.limits = &space.limits[0]
    job.block = max(16, 32768 // source.d)  # stays in the L2 cache
    job.found, blocks = &kept.traits, 1 if source.n <= job.block else ceil_div(source.n, job.block)
    if blocks > 1 or lengths != NULL:
        owner = []
    if blocks > 1:
        job.found = <Traits*>allocate(owner, blocks * sizeof(Traits))
    if lengths != NULL:
        job.scratch = scratch_for(owner, threads, 64 * (source.d + 8))
    if source.n * source.d < 4096:
        take_block(&job, 0, 0)
    else:
        run(take_block, &job, blocks, threads)
    kept.traits = job.found[0]
    for i in range(1, blocks):
        merge_traits(&kept.traits, job.found[i])
    if kept.traits.flags & OUT_OF_RANGE:
        for row in range(source.n):
            if inspect_rows(kept, row, 1, space.limits).flags & OUT_OF_RANGE:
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
