# Choosing the step of a point's signed codes: as fine as the tile's arithmetic allows.

# Steps no smaller than this have squares and inverses that are normal numbers.
cdef double LEAST_SPAN = 1e-140


cdef inline vd gaps_at(const double* point, const double* origin, Py_ssize_t j) noexcept nogil:
    """With no origin, the point holds its gaps already."""
    return vd_sub(vd_load(point + j), vd_load(origin + j)) if origin else vd_load(point + j)


cdef inline void subtract(
    const double* point, const double* origin, Py_ssize_t padded, double* gaps
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, padded, 8):
        vd_store(gaps + j, gaps_at(point, origin, j))


cdef inline double span_around(const double* point, const double* origin, Py_ssize_t padded) noexcept nogil:
    return max(norm_between(LARGEST, point, origin, padded, 1), LEAST_SPAN)


cdef inline int code_range(int widest, Py_ssize_t padded) noexcept nogil:
    """The largest code: narrower for very wide rows, so that a dot product stays below 2^29."""
    return widest if padded <= 32768 else min(widest, <int>sqrt(2.0**29 / padded))


cdef inline double own_steps(
    const double* point, const double* origin, Py_ssize_t padded, int widest
) noexcept nogil:
    """The steps to a unit of length, for codes that no tile reads."""
    return code_range(widest, padded) / span_around(point, origin, padded)


# NARROW_SUMS spare the tile a third of its instructions. Over a *lap* of words, one 16-bit sum takes the
# first two columns of each word and another the last two: at most 64 columns. It may wrap on the way, but
# ends right if the product of the signed codes a and b fits. By Cauchy-Schwarz it does if |a| |b| < 2^15 over
# those columns, so rows and queries each keep to a limit on that length. Rounding adds at most sqrt(64) / 2
# to it. Own codes are within 22, and so within both limits.

cdef enum:
    OWN_RANGE = ROW_RANGE - NARROW_SUMS * (ROW_RANGE - 21)  # own codes are from -OWN_RANGE - 1 to OWN_RANGE


cdef inline Py_ssize_t lap_words(Py_ssize_t d) noexcept nogil:
    """Shorter laps take longer, but allow finer codes, which wide rows need as their distances crowd."""
    return 32 if d <= 128 else 16 if d <= 1024 else 8


cdef inline vd tile_steps(vd spans, vd squares, Py_ssize_t padded, bint are_rows) noexcept nogil:
    """The steps to a unit of length for 8 points. Each has its own, so that no outlier blurs the others.

    From the origin, `spans` are their largest gaps, and `squares` the most that one narrow sum covers.
    """
    # Row codes are the narrower. Over few columns or a short lap they are short too, and leave queries more.
    cdef double limit = min(100 + padded, 181) if padded <= 128 else 150
    cdef int widest = code_range(ROW_RANGE if are_rows else 127, padded)
    spans = vd_mul(vd_max(spans, vd_set(LEAST_SPAN)), vd_set(1.0 / widest))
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
            x = gaps_at(point, origin, j)
            span, sums, j = vd_max(span, vd_abs(x)), vd_mul_add(x, x, sums), j + 8
        vd_store(lanes, sums)
        most = max(most, (lanes[0] + lanes[4]) + (lanes[1] + lanes[5]))
        most = max(most, (lanes[2] + lanes[6]) + (lanes[3] + lanes[7]))
    squares[0] = most if NARROW_SUMS else 0
    return vd_greatest(span)


cdef inline vd measure_gaps(const double* gaps, Py_ssize_t words, vd* squares) noexcept nogil:
    """The spans of 8 points, and their `squares` for tile_steps."""
    cdef vd[2] spans, sums
    cdef Py_ssize_t w, start = 0, lap = lap_words(4 * words)
    cdef vd x
    cdef int i
    spans[0] = spans[1] = squares[0] = vd_set(0)
    while start < words:
        sums[0] = sums[1] = vd_set(0)
        for w in range(start, min(start + lap, words)):
            for i in range(4):
                x = vd_load(gaps + 32 * w + 8 * i)
                spans[i & 1], sums[i >> 1] = vd_max(spans[i & 1], vd_abs(x)), vd_mul_add(x, x, sums[i >> 1])
        squares[0] = vd_max(squares[0], vd_max(sums[0], sums[1]))
        start += lap
    return vd_max(spans[0], spans[1])


cdef inline Py_ssize_t lap_room(Py_ssize_t padded) noexcept nogil:
    """The bytes that start_laps needs beside a query's codes, on each side."""
    return round_up(padded // 8, 4 * LANES) if NARROW_SUMS else 0


cdef inline void start_laps(uint8_t* codes, Py_ssize_t padded) noexcept nogil:
    """Before a query's codes, write for each lap the two narrow sums that cancel the rows' offset.

    A vector of zeros must follow the codes. If a lap is shorter than a vector, the lanes past it add nothing.
    """
    cdef Py_ssize_t j = 0, stop, lap = 4 * lap_words(padded)
    cdef uint32_t* start = <uint32_t*>codes
    cdef uint32_t low, both
    cdef uint32_t[LANES] offsets
    cdef vi sums
    cdef int i
    for i in range(LANES):
        offsets[i] = ROW_OFFSET * 0x01010101U * (4 * i < lap)
    while j < padded:
        sums, stop, start = vi_set(0), min(j + lap, padded), start - 1
        while j < stop:
            sums = bytes_dot(sums, vi_load(offsets), vi_load(codes + j))
            j += min(4 * LANES, lap)
        low, both = -vi_sum(sums), -vi_sum(bytes_total(sums))
        start[0] = (both - low) << 16 | low & 0xFFFF
