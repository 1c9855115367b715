# Latitudes and longitudes as points on the unit sphere. They serve only for bounds, so libm is not needed.
#
# A sine is within 1e-15 (the series' tail 2e-18, M_PI 3e-16, rounding the rest), and a cosine's argument
# within 5e-16. So a coordinate is within 3e-15, a point within 5e-15, and a chord within the 1e-14 that
# space_of allows.

cdef double[11] SINE_TERMS = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]


cdef inline vd sine(vd x) noexcept nogil:
    """For |x| <= 7: Taylor's series to the 21st power, after taking off half turns."""
    cdef vd turns = nearest_integer(vd_mul(x, vd_set(1 / M_PI))), total, square
    cdef int n
    x = vd_mul_add(turns, vd_set(-M_PI), x)
    square, total = vd_mul(x, x), vd_set(SINE_TERMS[10])
    for n in range(9, -1, -1):
        total = vd_mul_add(total, square, vd_set(SINE_TERMS[n]))
    turns = vd_sub(vd_abs(turns), vd_set(1))  # 0 where the sign changes, else +-1
    return vd_mul(vd_mul(x, total), vd_mul_add(vd_abs(turns), vd_set(2), vd_set(-1)))


cdef void to_sphere(vd latitudes, vd longitudes, double* columns, Py_ssize_t stride) noexcept nogil:
    """Write 8 points as 3 columns."""
    cdef vd ring = sine(vd_sub(vd_set(M_PI / 2), vd_abs(latitudes)))
    vd_store(columns, vd_mul(ring, sine(vd_sub(vd_set(M_PI / 2), vd_abs(longitudes)))))
    vd_store(columns + stride, vd_mul(ring, sine(longitudes)))
    vd_store(columns + 2 * stride, sine(latitudes))


cdef inline void point_on_sphere(const double* angles, double* point) noexcept nogil:
    """`point` may be `angles` itself."""
    cdef double[24] columns
    to_sphere(vd_set(angles[0]), vd_set(angles[1]), columns, 8)
    vd_store(point, vd_set(0))
    point[0], point[1], point[2] = columns[0], columns[8], columns[16]
