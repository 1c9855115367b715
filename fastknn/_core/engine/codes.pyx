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
    return code_range(widest, padded) / span_around(point, origin, padded)


# Narrow sums. One takes the first two columns of each word of a lap, and another the last two: 64 columns.
# It may wrap on the way, but ends right if the product of the signed codes a and b fits 16 bits. By
# Cauchy-Schwarz it does if |a| |b| < 2^15 over those columns, so rows and queries each keep to a limit.
# Rounding adds at most sqrt(64) / 2 to a length. Own codes are within 22, which keeps to both limits.

cdef enum:
    OWN_RANGE = ROW_RANGE - NARROW_SUMS * (ROW_RANGE - 21)  # own codes are from -OWN_RANGE - 1 to OWN_RANGE


cdef inline Py_ssize_t lap_words(Py_ssize_t d) noexcept nogil:
    """Shorter laps take longer, but allow finer codes, which wide rows need as their distances crowd."""
    return 32 if d <= 128 else 16 if d <= 512 else 8


cdef inline vd tile_steps(vd spans, vd squares, Py_ssize_t padded, bint are_rows) noexcept nogil:
    """The steps to a unit of length for 8 points. Each has its own, so that no outlier blurs the others.

    From the origin, `spans` are their largest gaps, and `squares` the most that one narrow sum covers.
    """
    cdef double limit = min(100 + padded, 181)  # rows of few columns are short, and leave queries more
    spans = vd_mul(vd_max(spans, vd_set(LEAST_SPAN)), vd_set(1.0 / code_range(ROW_RANGE if are_rows else 127, padded)))
    if NARROW_SUMS:
        limit = (limit if are_rows else 32767 / limit) - 4
        spans = vd_max(spans, vd_mul(vd_sqrt(squares), vd_set(1 / limit)))
    return vd_div(vd_set(1), spans)


cdef inline double extent(
    const double* point, const double* origin, Py_ssize_t padded, double* squares
) noexcept nogil:
    """One point's span, and its `squares`, for tile_steps."""
    cdef Py_ssize_t j = 0, stop, lap = 4 * lap_words(padded) if NARROW_SUMS else padded
    cdef vd x, sums, span = vd_set(0)
    cdef double[8] lanes
    cdef double most = 0
    while j < padded:
        sums, stop = vd_set(0), min(j + lap, padded)
        while j < stop:
            x = vd_sub(vd_load(point + j), vd_load(origin + j))
            span, sums, j = vd_max(span, vd_abs(x)), vd_mul_add(x, x, sums), j + 8
        vd_store(lanes, sums)
        most = max(most, lanes[0] + lanes[4] + (lanes[1] + lanes[5]), lanes[2] + lanes[6] + (lanes[3] + lanes[7]))
    squares[0] = most if NARROW_SUMS else 0
    return vd_greatest(span)


cdef inline Py_ssize_t lap_room(Py_ssize_t padded) noexcept nogil:
    """The bytes that start_laps needs beside a query's codes, on each side."""
    return round_up(padded // 8, 4 * LANES) if NARROW_SUMS else 0


cdef inline void start_laps(uint8_t* codes, Py_ssize_t padded) noexcept nogil:
    """Before a query's codes, write for each lap the two narrow sums that cancel the rows' offset.

    A vector of zeros must follow the codes.
    """
    cdef Py_ssize_t j = 0, stop, lap = 4 * lap_words(padded)
    cdef uint32_t* start = <uint32_t*>codes
    cdef uint32_t low, both
    cdef vi sums
    while j < padded:
        sums, stop, start = vi_set(0), min(j + lap, padded), start - 1
        while j < stop:
            sums = bytes_dot(sums, vi_set(ROW_OFFSET * 0x01010101U), vi_load(codes + j))
            j += 4 * LANES
        low, both = -vi_sum(sums), -vi_sum(bytes_total(sums))
        start[0] = (both - low) << 16 | low & 0xFFFF


# The sums behind a Code. The lanes are one point's columns, or 8 points.
cdef struct Tally:
    vd error, size, true_size, total, outside


cdef inline Tally empty_tally() noexcept nogil:
    return Tally(vd_set(0), vd_set(0), vd_set(0), vd_set(0), vd_set(0))


cdef inline vd round_codes(Norm norm, vd x, Tally* tally) noexcept nogil:
    """Round x, which is in steps. Under SQUARES codes are signed; otherwise, clamped to a grid of 0 to 255."""
    cdef vd inside = x if norm == SQUARES else vd_min(vd_max(x, vd_set(0)), vd_set(255))
    cdef vd whole = nearest_integer(inside), lost = vd_sub(inside, whole)
    tally.total = vd_add(tally.total, whole)
    if norm == SQUARES:
        tally.error = vd_mul_add(lost, lost, tally.error)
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
        x = vd_mul(vd_sub(vd_load(point + j), vd_load(origin + j)), vd_set(steps))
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
        vd_store_floats(out + j, vd_mul(vd_sub(vd_load(point + j), vd_load(origin + j)), scale))
