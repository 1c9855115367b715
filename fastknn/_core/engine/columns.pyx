# The passes behind `standardize` and `n_components`: (row - origin) / scale, written out or summed by column.
# No search uses them. Blocks have a fixed size, so no sum depends on the threads, the layout or the CPU.

cdef struct Centring:
    Rows rows
    const double* origin
    const double* scale  # or NULL
    double* out
    Py_ssize_t block
    Scratch scratch
    bint sums, out_of_range


cdef inline void add_to_columns(vd x, double* sums, Py_ssize_t padded) noexcept nogil:
    vd_store(sums, vd_min(vd_load(sums), x))
    vd_store(sums + padded, vd_max(vd_load(sums + padded), x))
    vd_store(sums + 2 * padded, vd_add(vd_load(sums + 2 * padded), x))
    vd_store(sums + 3 * padded, vd_add(vd_load(sums + 3 * padded), vd_mul(x, x)))


cdef void centre_block(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Centring* job = <Centring*>context
    cdef Py_ssize_t row, j, d = job.rows.d, padded = round_up(d, 8)
    cdef double* values = <double*>scratch_of(&job.scratch, thread)
    cdef double* sums = values + padded
    cdef unsigned allowed = 255
    cdef vd x
    memset(sums, 0, 32 * padded * job.sums)
    for row in range(item * job.block, min(job.rows.n, (item + 1) * job.block)):
        read_row(&job.rows, row, 1, values)
        for j in range(0, padded, 8):
            allowed &= vd_le(vd_abs(vd_load(values + j)), vd_set(LARGEST_VALUE))
            x = vd_sub(vd_load(values + j), vd_load(job.origin + j))
            x = vd_div(x, vd_load(job.scale + j)) if job.scale else x
            if job.sums:
                add_to_columns(x, sums + j, padded)
            elif j + 8 <= d:
                vd_store(job.out + row * d + j, x)
            else:
                vd_store_n(job.out + row * d + j, x, d - j)
    if job.sums:
        memcpy(job.out + 4 * padded * item, sums, 32 * padded)
    if allowed != 255:
        job.out_of_range = True


cdef const double* padded_copy(list owner, const double[::1] values, Py_ssize_t d) except NULL:
    cdef double* copy = <double*>allocate(owner, 8 * round_up(d, 8))
    if len(values) != d:
        raise ValueError("the rows and the features don't match")
    vd_store(copy + ((d - 1) & ~7), vd_set(1))
    memcpy(copy, &values[0], 8 * d)
    return copy


def centred(cnp.ndarray X not None, origin, scale, bint sums, n_jobs):
    """(X - origin) / scale, and whether any value of X is out of range. `scale` may be None.

    With `sums`, four lines for each block of rows in place of the values: their least and greatest, 0
    included, their sum, and the sum of their squares.
    """
    cdef list owner = []
    cdef Rows rows = rows_of(X)
    cdef Py_ssize_t padded = round_up(rows.d, 8), block = max(64 if sums else 1, 32768 // padded)
    cdef int threads = threads_for(n_jobs, 2.0 * rows.n * padded)
    cdef cnp.npy_intp[2] shape = [rows.n, rows.d]
    cdef cnp.ndarray out = (
        np.empty((ceil_div(rows.n, block), 4, padded)) if sums else empty(2, shape, cnp.NPY_FLOAT64, 8)
    )
    cdef Centring job = Centring(
        rows, padded_copy(owner, origin, rows.d), NULL, <double*>cnp.PyArray_DATA(out), block,
        scratch_for(owner, threads, 40 * padded), sums, False,
    )
    if scale is not None:
        job.scale = padded_copy(owner, scale, rows.d)
    run(centre_block, &job, ceil_div(rows.n, block), threads)
    return out[..., : rows.d] if sums else out, job.out_of_range
