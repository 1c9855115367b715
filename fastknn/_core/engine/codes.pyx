# Rounding a point to byte codes, and measuring what the rounding lost.

cdef struct Code:
    double step  # point ~ origin + step * codes
    double error  # the norm of what rounding lost, in steps
    double size  # the codes' squared length
    double true_size  # the point's squared distance from the origin, in steps
    double total  # the codes' sum
    double outside  # on a grid: the norm of what clamping lost, in steps


# Steps no smaller than this have squares and inverses that are normal numbers.
cdef double LEAST_SPAN = 1e-140


cdef inline double span_around(const double* point, const double* origin, Py_ssize_t padded) noexcept nogil:
    return max(norm_between(LARGEST, point, origin, padded, 1), LEAST_SPAN)


cdef inline int code_range(int widest, Py_ssize_t padded) noexcept nogil:
    """The largest code: narrower for very wide rows, so that a dot product stays below 2^29."""
    return widest if padded <= 32768 else min(widest, <int>sqrt(2.0**29 / padded))


cdef inline double own_steps(
    const double* point, const double* origin, Py_ssize_t padded, int widest
) noexcept nogil:
    """Each point has a step of its own, so that no outlier blurs other rows.

    Callers find several before they encode any: each is a long chain of waits, and so these overlap.
    """
    return code_range(widest, padded) / span_around(point, origin, padded)


cdef inline Code encode_scaled(
    const double* point, const double* origin, Py_ssize_t padded, double steps, int offset, uint8_t* codes
) noexcept nogil:
    """Signed codes around `origin`, with `steps` to a unit of length."""
    cdef vd scale = vd_set(steps), error = vd_set(0), size = vd_set(0), total = vd_set(0)
    cdef vd true_size = vd_set(0), x, whole
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        x = vd_mul(vd_sub(vd_load(point + j), vd_load(origin + j)), scale)
        whole = nearest_integer(x)
        error = vd_add(error, term(SQUARES, vd_sub(x, whole)))
        size = vd_add(size, vd_mul(whole, whole))
        true_size = vd_add(true_size, vd_mul(x, x))
        total = vd_add(total, whole)
        vd_store_bytes(codes + j, vd_add(whole, vd_set(offset)) if offset else whole)
    # The margin covers the float64 rounding above: under 1e-13 steps in each column.
    return Code(
        1 / steps, sqrt(vd_sum(error)) * 1.0001 + 1e-6, vd_sum(size), vd_sum(true_size), vd_sum(total), 0
    )


cdef inline Code encode_on_grid(
    Norm norm, const double* point, const double* origin, Py_ssize_t padded, double step, uint8_t* codes
) noexcept nogil:
    """Codes from 0 to 255 above `origin`, on a step that the rows share, for ABSOLUTES and LARGEST."""
    cdef vd scale = vd_set(1 / step), error = vd_set(0), outside = vd_set(0), total = vd_set(0)
    cdef vd x, inside, whole
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        x = vd_mul(vd_sub(vd_load(point + j), vd_load(origin + j)), scale)
        inside = vd_min(vd_max(x, vd_set(0)), vd_set(255))
        whole = nearest_integer(inside)
        outside = combine(norm, outside, vd_abs(vd_sub(x, inside)))
        error = combine(norm, error, vd_abs(vd_sub(inside, whole)))
        total = vd_add(total, whole)
        vd_store_bytes(codes + j, whole)
    if norm == LARGEST:
        return Code(step, vd_greatest(error) + 1e-6, 0, 0, 0, vd_greatest(outside))
    return Code(step, vd_sum(error) + 1e-6, 0, 0, vd_sum(total), vd_sum(outside))


cdef inline void encode_floats(
    const double* point, const double* origin, Py_ssize_t padded, double unit, float* out
) noexcept nogil:
    cdef vd scale = vd_set(1 / unit)
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        vd_store_floats(out + j, vd_mul(vd_sub(vd_load(point + j), vd_load(origin + j)), scale))


cdef enum:
    STRIP = 16  # rows put in a panel together, so that each cache line of it is written once


cdef inline void put_in_panel(
    const void* rows, Py_ssize_t row_size, Py_ssize_t words, int32_t* slot
) noexcept nogil:
    cdef Py_ssize_t w
    cdef int i
    for w in range(words):
        for i in range(STRIP):
            memcpy(slot + w * PANEL + i, <const char*>rows + i * row_size + 4 * w, 4)
