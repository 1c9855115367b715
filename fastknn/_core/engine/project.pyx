# Projection onto a few leading directions, in float32, for a lower bound on Euclidean distance.
#
# The basis B need not be orthonormal nor the best one. With s >= |B|, |B(q - x)| <= s |q - x|. Rounding
# to float32 and summing d products moves each of the m components of a point v (taken from the origin)
# by under (d + 4) 2^-24 s |v|, so the whole by under `noise` |v|. A row within r of the query q has
# |x| <= |q| + r, so their computed projections are within  gain * r + 2 noise |q|,  gain = s + noise.

cdef enum:
    LEADING = 16  # the components that the partition and its boxes use; m is a multiple of this
    DEPTH = 2048 // PANEL  # the rows of a matrix whose panel stays in the L1 cache


cdef struct Record:
    double step
    float error
    int32_t size


cdef inline const Record* record_of(const Layout* layout, Py_ssize_t slot) noexcept nogil:
    return <Record*>(layout.projection.records + slot * layout.projection.record_size)


cdef struct Matrix:
    const float* data
    Py_ssize_t rows, columns, row_step, column_step  # steps in floats


cdef inline void multiply_tile(
    int vectors, const Operands* operands, Py_ssize_t w, Py_ssize_t n, Py_ssize_t m, float* out
) noexcept nogil:
    """Add the DEPTH terms from the w-th on to n rows of `out`."""
    cdef vi[TILE] sums
    cdef int q, v
    for q in range(TILE_QUERIES):
        for v in range(vectors):
            sums[q * vectors + v] = vi_load(out + q * m + v * LANES) if w and q < n else vi_set(0)
    tile(FLOAT_DOT, vectors, TILE_QUERIES, operands, w, min(w + DEPTH, operands.words), sums)
    for q in range(TILE_QUERIES):
        if q < n:
            for v in range(vectors):
                vi_store(out + q * m + v * LANES, sums[q * vectors + v])


cdef const float* as_panels(list owner, const float[:, ::1] b) except NULL:
    """Each PANEL columns in one run. Their rows would otherwise compete for a few sets of the cache."""
    cdef Py_ssize_t i, j, depth = b.shape[0], m = b.shape[1]
    cdef float* panels = <float*>allocate(owner, 4 * depth * round_up(m, PANEL))
    if m % LEADING:
        raise ValueError("the shape doesn't suit the tile")
    for i in range(depth):
        for j in range(0, m, 16):
            memcpy(panels + panel_start(depth, j) + i * PANEL, &b[i, j], 64)
    return panels


cdef inline Py_ssize_t panel_start(Py_ssize_t depth, size_t column) noexcept nogil:
    return column // PANEL * PANEL * depth + column % PANEL


cdef void multiply(
    Matrix a, Py_ssize_t start, Py_ssize_t n, const float* b, Py_ssize_t m, float* out
) noexcept nogil:
    """out = a[start : start + n] @ b[:, :m], for b as_panels and m a multiple of LEADING."""
    cdef const int32_t* queries[TILE_QUERIES]
    cdef Operands operands = Operands(NULL, PANEL, &queries[0], a.column_step, a.columns, 0, 0)
    cdef Py_ssize_t i, j, block
    cdef int q
    for block in range(ceil_div(a.columns, DEPTH)):
        j = 0
        while j < m:
            operands.panel = <const int32_t*>b + panel_start(a.columns, j)
            i = 0
            while i < n:
                for q in range(TILE_QUERIES):
                    queries[q] = <const int32_t*>a.data + (start + min(i + q, n - 1)) * a.row_step
                if j + PANEL <= m:
                    multiply_tile(TILE_VECTORS, &operands, block * DEPTH, n - i, m, out + i * m + j)
                else:
                    multiply_tile(LEADING // LANES, &operands, block * DEPTH, n - i, m, out + i * m + j)
                i += TILE_QUERIES
            j += PANEL if j + PANEL <= m else LEADING


cdef enum:
    PROJECTED_TOGETHER = 24  # a multiple of every TILE_QUERIES but NEON's, and of the routing's width


# Points on their way through the projection.
cdef struct Projector:
    float* inputs
    float* outputs
    double[PROJECTED_TOGETHER] spans
    Py_ssize_t n


cdef void carve_projector(
    Projector* projector, uintptr_t* cursor, Py_ssize_t padded, Py_ssize_t m
) noexcept nogil:
    projector.inputs = <float*>carve(cursor, 4 * PROJECTED_TOGETHER * padded if m else 0)
    projector.outputs = <float*>carve(cursor, 4 * PROJECTED_TOGETHER * m)
    projector.n = 0


cdef inline void feed(
    Projector* projector, const Layout* layout, const double* point, double span
) noexcept nogil:
    """Each point goes in at its own scale, about its span, so that float32's range is never a limit."""
    cdef Py_ssize_t padded = layout.space.padded
    encode_floats(point, layout.projection.origin, padded, span, projector.inputs + projector.n * padded)
    projector.spans[projector.n] = span
    projector.n += 1


cdef void project(Projector* projector, const Layout* layout, Py_ssize_t m, double* out) noexcept nogil:
    """Write the first m components of the points fed, and empty the projector."""
    cdef Py_ssize_t i, j, d = layout.space.d
    multiply(
        Matrix(projector.inputs, projector.n, d, layout.space.padded, 1), 0, projector.n,
        layout.projection.basis, m, projector.outputs,
    )
    for i in range(projector.n):
        for j in range(i * m, (i + 1) * m, 8):
            vd_store(out + j, vd_mul(vd_load_floats(projector.outputs + j), vd_set(projector.spans[i])))
    projector.n = 0


cdef struct Product:
    Matrix a
    const float* b
    Py_ssize_t m
    float* out


cdef void multiply_block(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef Product* job = <Product*>context
    cdef Py_ssize_t start = item * PROJECTED_TOGETHER
    multiply(job.a, start, min(PROJECTED_TOGETHER, job.a.rows - start), job.b, job.m, job.out + start * job.m)


def matmul(const float[:, :] a, const float[:, ::1] b, n_jobs):
    """a @ b, for a b with a multiple of 16 columns. Unlike BLAS, it obeys n_jobs and wakes no other pool."""
    cdef cnp.ndarray out = np.empty((a.shape[0], b.shape[1]), np.float32)
    cdef list owner = []
    cdef Product job = Product(
        Matrix(&a[0, 0], a.shape[0], a.shape[1], a.strides[0] // 4, a.strides[1] // 4),
        as_panels(owner, b), b.shape[1], <float*>cnp.PyArray_DATA(out),
    )
    if a.shape[1] != b.shape[0]:
        raise ValueError("the shapes don't make a product")
    run(
        multiply_block, &job, ceil_div(job.a.rows, PROJECTED_TOGETHER),
        threads_for(n_jobs, out.size * a.shape[1] / 30),
    )
    return out


cdef inline double dot(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    cdef vd even = vd_set(0), odd = vd_set(0)
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        even, odd = odd, vd_add(even, vd_mul(vd_load(a + j), vd_load(b + j)))
    return vd_sum(vd_add(even, odd))


def orthonormal(columns):
    """Gram-Schmidt on the columns, in order, as float32. A column that adds nothing new becomes 0."""
    cdef Py_ssize_t d = columns.shape[0], m = columns.shape[1], padded = round_up(d, 8), first, i, k, j
    cdef double[:, ::1] vectors = np.zeros((round_up(m, 4), padded))
    cdef double[4] before
    cdef double share
    vectors.base[:m, :d] = columns.T
    with nogil:
        for first in range(0, m, 4):  # these stay in the L1 cache while the earlier ones go by
            for i in range(first, first + 4):
                before[i - first] = dot(&vectors[i, 0], &vectors[i, 0], padded)
            for k in range(first + 4):
                if k >= first:
                    share = dot(&vectors[k, 0], &vectors[k, 0], padded)
                    share = 1 / sqrt(share) if share > 1e-20 * before[k - first] else 0
                    for j in range(padded):
                        vectors[k, j] *= share
                for i in range(max(k + 1, first), first + 4):
                    share = dot(&vectors[i, 0], &vectors[k, 0], padded)
                    for j in range(padded):
                        vectors[i, j] -= share * vectors[k, j]
    return np.ascontiguousarray(vectors.base[:m, :d].T, np.float32)


def projected(Segment segment, basis, n_jobs):
    """The segment with a projection onto the columns of `basis`. It takes effect in `packed`."""
    cdef Segment result = segment.clone()
    cdef Projection* projection = &result.layout.projection
    cdef Py_ssize_t d = segment.layout.space.d
    basis = np.ascontiguousarray(basis, np.float32)
    # |B|^2 is at most the largest absolute row sum of B'B (Gershgorin), and float32 moves each entry of
    # that by under d 2^-24 of the largest.
    gram = np.abs(matmul(basis.T, basis, n_jobs), dtype=np.float64)
    norm = sqrt(gram.sum(axis=1).max() + gram.max() * len(gram) * d * 1.1 * 2.0**-24)
    projection.m, projection.basis = basis.shape[1], as_panels(result.owner, basis)
    projection.noise = (d + 4) * 1.1 * 2.0**-24 * norm * sqrt(projection.m)
    projection.gain = norm + projection.noise
    projection.origin = place_origin(result)
    return result
