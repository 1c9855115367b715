# Rounding a point to byte codes, and measuring what the rounding lost.

cdef struct Code:
    double step  # point ~ origin + step * codes
    double error  # the norm of what rounding lost, in steps
    double size  # the codes' squared length
    double true_size  # the point's squared distance from the origin, in steps
    double total  # the codes' sum
    double outside  # on a grid: the norm of what clamping lost, in steps


# The sums behind a Code. The lanes are one point's columns, or 8 points.
cdef struct Tally:
    vd error, size, true_size, total, outside


cdef inline Norm grid_norm(Norm norm) noexcept nogil:
    """The same norm, in a form that tells the compiler that it is not SQUARES."""
    return ABSOLUTES if norm == ABSOLUTES else LARGEST


cdef inline Tally empty_tally() noexcept nogil:
    return Tally(vd_set(0), vd_set(0), vd_set(0), vd_set(0), vd_set(0))


cdef inline vd round_codes(Norm norm, vd x, Tally* tally) noexcept nogil:
    """Round x, which is in steps. Codes are signed under SQUARES, or else clamped to a grid of 0 to 255."""
    cdef vd inside = x if norm == SQUARES else vd_min(vd_max(x, vd_set(0)), vd_set(255))
    cdef vd whole = nearest_integer(inside), lost = vd_sub(inside, whole)
    if norm == SQUARES:
        tally.total, tally.error = vd_add(tally.total, whole), vd_mul_add(lost, lost, tally.error)
        tally.size, tally.true_size = vd_mul_add(whole, whole, tally.size), vd_mul_add(x, x, tally.true_size)
    else:
        tally.error = combine(norm, tally.error, vd_abs(lost))
        tally.outside = combine(norm, tally.outside, vd_abs(vd_sub(x, inside)))
    return whole


cdef inline double error_of(Norm norm, double tallied) noexcept nogil:
    """The margin covers the float64 rounding: under 1e-13 steps in each column."""
    return (sqrt(tallied) * 1.0001 if norm == SQUARES else tallied) + 1e-6


cdef inline Code encode(
    Norm norm, const double* point, const double* origin, Py_ssize_t padded, double steps, int offset,
    uint8_t* codes,
) noexcept nogil:
    """One point's codes from `origin`, with `steps` to a unit of length, stored with `offset` added."""
    cdef Tally tally = empty_tally()
    cdef Py_ssize_t j
    cdef vd x
    for j in range(0, padded, 8):
        x = vd_mul(gaps_at(point, origin, j), vd_set(steps))
        vd_store_bytes(codes + j, vd_add(round_codes(norm, x, &tally), vd_set(ROUNDER + offset)))
    if norm == LARGEST:
        return Code(1 / steps, error_of(norm, vd_greatest(tally.error)), 0, 0, 0, vd_greatest(tally.outside))
    return Code(
        1 / steps, error_of(norm, vd_sum(tally.error)), vd_sum(tally.size), vd_sum(tally.true_size),
        vd_sum(tally.total), vd_sum(tally.outside),
    )


cdef inline void encode_floats(
    const double* point, const double* origin, Py_ssize_t padded, double unit, float* out
) noexcept nogil:
    cdef vd scale = vd_set(1 / unit)
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        vd_store_floats(out + j, vd_mul(gaps_at(point, origin, j), scale))
