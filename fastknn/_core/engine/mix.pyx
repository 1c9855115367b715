# Mixing a point's columns before it is coded. One large value would make the step coarse for all the others.
#
# x -> x - 2 mean(x) over four columns is a reflection, so any number of them keep Euclidean distances. Each
# moves a point by under 2^-50 of its length, and a column meets at most 20. That is under 1e-8 steps in all,
# which the margin of error_of covers.

cdef inline void reflect(double* values, Py_ssize_t hop) noexcept nogil:
    """Four runs of `hop` values."""
    cdef vd[4] x
    cdef vd total
    cdef Py_ssize_t j
    cdef int i
    for j in range(0, hop, 8):
        for i in range(4):
            x[i] = vd_load(values + i * hop + j)
        total = vd_add(vd_add(x[0], x[1]), vd_add(x[2], x[3]))
        for i in range(4):
            vd_store(values + i * hop + j, vd_mul_add(total, vd_set(-0.5), x[i]))


cdef void mix(double* values, Py_ssize_t padded, Py_ssize_t points) noexcept nogil:
    """Spread each column over those with its index mod 8, for `points` stored column by column.

    Each round reflects columns four times as far apart, and its last block overlaps the one before.
    """
    cdef Py_ssize_t start, hop = 8
    while 4 * hop <= padded:
        start = 0
        while start < padded:
            reflect(values + points * min(start, padded - 4 * hop), points * hop)
            start += 4 * hop
        hop = min(4 * hop, max(2 * hop, padded >> 5 << 3))


def rounding_errors(Segment segment):
    """What byte codes lose of a typical row, as a share of its distance from the centre: (plain, mixed)."""
    cdef double[:, ::1] points = sample_and_centre(segment, CENTRE_SAMPLE)
    cdef Py_ssize_t i, n = len(points) - 1, padded = points.shape[1]
    cdef list owner = []
    cdef uint8_t* codes = <uint8_t*>allocate(owner, padded)
    cdef double[2] totals = [0, 0]
    cdef double span, squares, steps
    cdef double* gaps
    cdef Code code
    cdef int mixed
    for i in range(n):
        gaps = &points[i, 0]
        subtract(gaps, &points[n, 0], padded, gaps)
        for mixed in range(2):
            if mixed:
                mix(gaps, padded, 1)
            span = extent(gaps, NULL, padded, &squares)
            steps = vd_least(tile_steps(vd_set(span), vd_set(squares), padded, True))
            code = encode(SQUARES, gaps, NULL, padded, steps, 0, codes)
            totals[mixed] += code.error / sqrt(code.true_size + 1) / n
    return totals[0], totals[1]
