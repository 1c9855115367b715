# The float64 matrix product behind `n_components`. No search uses it.
#
# Each sum takes its terms from first to last, rounding every product, so its bits depend on neither the
# other rows, the threads nor the instruction set. BLAS promises none of that, and ignores n_jobs.

cdef enum:
    BAND_VECTORS = PANEL // 16  # with TILE_QUERIES rows, the sums fill as many registers as the screen's
    BAND = 8 * BAND_VECTORS
    BAND_DEPTH = 128  # a packed band of b stays in the L1 cache
    BAND_ROWS = 240  # the rows of a that repay packing it: a multiple of every TILE_QUERIES


cdef struct OrderedProduct:
    const double* a
    const double* b
    double* out
    Py_ssize_t rows, depth, columns, row_step, depth_step  # the steps of a, in doubles
    bint lower


cdef inline void add_tile(const OrderedProduct* p, int n, const double* a, const double* band,
                          Py_ssize_t depth, double* out, Py_ssize_t width) noexcept nogil:
    """Add n rows of a, times a packed band, to `width` columns of out."""
    cdef vd[TILE_QUERIES * BAND_VECTORS] sums
    cdef Py_ssize_t[BAND_VECTORS] lanes
    cdef Py_ssize_t j
    cdef int i, v
    for v in range(BAND_VECTORS):
        lanes[v] = max(0, min(8, width - 8 * v))
        for i in range(n):
            sums[i * BAND_VECTORS + v] = vd_load_n(out + i * p.columns + 8 * v, lanes[v], 0)
    for j in range(depth):
        for i in range(n):
            for v in range(BAND_VECTORS):
                sums[i * BAND_VECTORS + v] = vd_add(
                    sums[i * BAND_VECTORS + v],
                    vd_mul(vd_set(a[i * p.row_step + j * p.depth_step]), vd_load(band + j * BAND + 8 * v)),
                )
    for v in range(BAND_VECTORS):
        for i in range(n):
            vd_store_n(out + i * p.columns + 8 * v, sums[i * BAND_VECTORS + v], lanes[v])


cdef void add_band(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef const OrderedProduct* p = <OrderedProduct*>context
    cdef Py_ssize_t bands = ceil_div(p.columns, BAND), left = item % bands * BAND
    cdef Py_ssize_t top = item // bands * BAND_ROWS, bottom = min(top + BAND_ROWS, p.rows)
    cdef Py_ssize_t width = min(<Py_ssize_t>BAND, p.columns - left), first = 0, depth, row, j, v
    cdef double[BAND_DEPTH * BAND + 8] memory
    cdef double* band = <double*>round_up(<Py_ssize_t>&memory[0], 64)
    cdef const double* a
    if p.lower:
        top = max(top, left - left % TILE_QUERIES)
    while top < bottom and first < p.depth:
        depth = min(<Py_ssize_t>BAND_DEPTH, p.depth - first)
        for j in range(depth):
            for v in range(BAND_VECTORS):
                vd_store(
                    band + j * BAND + 8 * v,
                    vd_load_n(p.b + (first + j) * p.columns + left + 8 * v, max(0, min(8, width - 8 * v)), 0),
                )
        row = top
        while row < bottom:
            a = p.a + row * p.row_step + first * p.depth_step
            if row + TILE_QUERIES <= bottom:
                add_tile(p, TILE_QUERIES, a, band, depth, p.out + row * p.columns + left, width)
                row += TILE_QUERIES
            else:
                add_tile(p, 1, a, band, depth, p.out + row * p.columns + left, width)
                row += 1
        first += depth


def add_product(const double[:, :] a not None, const double[:, ::1] b not None, double[:, ::1] out not None,
                bint lower, n_jobs):
    """out += a @ b. With `lower`, only the lower triangle of out is sure to get its share."""
    if a.shape[1] != b.shape[0] or out.shape[0] != a.shape[0] or out.shape[1] != b.shape[1]:
        raise ValueError("the shapes don't make a product")
    cdef OrderedProduct p = OrderedProduct(
        &a[0, 0], &b[0, 0], &out[0, 0], a.shape[0], a.shape[1], b.shape[1], a.strides[0] // 8,
        a.strides[1] // 8, lower,
    )
    cdef int threads = threads_for(n_jobs, <double>p.rows * p.depth * p.columns / 8)
    run(add_band, &p, ceil_div(p.rows, BAND_ROWS) * ceil_div(p.columns, BAND), threads)
