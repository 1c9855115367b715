# The metrics. Each has one float64 routine that defines its distance, and a *view* that the search uses:
# a point for each row, and a norm (a term for each column, and a way to combine terms) between points.
#
#   metric       point                  norm        key                distance from key
#   euclidean    the row                SQUARES     the norm's value   sqrt
#   cosine       the row at length 1    SQUARES     the norm's value   half
#   manhattan    the row                ABSOLUTES   the norm's value   itself
#   chebyshev    the row                LARGEST     the norm's value   itself
#   haversine    on the unit sphere     SQUARES     the squared chord  its own routine
#   minkowski    the row                the nearest of the three       its own routine

cdef enum Norm:
    SQUARES, ABSOLUTES, LARGEST


cdef enum Family:
    EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, MINKOWSKI, HAVERSINE


METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "minkowski", "haversine")  # as in Family


cdef struct Space:
    Family family
    Norm norm
    double p
    Py_ssize_t d  # columns of a point
    Py_ssize_t padded  # the same, in whole vectors
    double low, high  # low * norm <= key <= high * norm; 1 except for Minkowski
    double stretch, pad  # key * stretch + pad covers every float64 rounding of a key or a distance
    double[2] limits  # the largest magnitude in the first column, and in the others

# Squares of up to 2e150, over a million columns, stay finite.
cdef double LARGEST_VALUE = 1e150
# A sum of squares below this may have lost terms to underflow.
cdef double TINY_SQUARES = 2.0**-900


cdef Space space_of(str metric, double p, Py_ssize_t d) except *:
    cdef Space space
    cdef double ratio
    if metric == "minkowski":
        metric = {1: "manhattan", 2: "euclidean", INFINITY: "chebyshev"}.get(p, metric)
    space.family = <Family><int>METRICS.index(metric)
    space.norm = ABSOLUTES if space.family == MANHATTAN else LARGEST if space.family == CHEBYSHEV else SQUARES
    space.p, space.d, space.low, space.high = p, d, 1, 1
    # A sum of d terms is off by less than d * 2^-53 of itself: 1e-10 at a million columns.
    space.stretch, space.pad = 1 + 1e-9, TINY_SQUARES
    space.limits[0] = space.limits[1] = LARGEST_VALUE
    if space.family == HAVERSINE:
        # A computed chord is within e = 1e-14 of the true one, and (c + e)^2 <= (1 + 1e-7) c^2 + 1e-20.
        space.d, space.stretch, space.pad = 3, 1 + 2e-7, 1e-20
        space.limits[0], space.limits[1] = np.float32(np.pi / 2), np.float32(2 * np.pi)
    elif space.family == MINKOWSKI:
        # Hoelder: the p-norm lies between the q-norm and d^(1/p - 1/q) times the q-norm.
        space.norm = ABSOLUTES if p < 4.0 / 3 else SQUARES if p < 4 else LARGEST
        ratio = pow(d, 1 / p - (1 if space.norm == ABSOLUTES else 0.5 if space.norm == SQUARES else 0))
        ratio = key_of_length(&space, ratio)
        space.low, space.high = min(ratio, 1), max(ratio, 1)
    space.padded = round_up(space.d, 8)
    return space


cdef inline vd gap_of(int turn, vd a, vd b) noexcept nogil:
    """a - b. Where adders and multipliers are separate units, the two take turns; the bits are the same."""
    return vd_mul_add(b, vd_set(-1), a) if turn & 1 else vd_sub(a, b)


cdef inline vd term(Norm norm, vd gap) noexcept nogil:
    return vd_mul(gap, gap) if norm == SQUARES else vd_abs(gap)


cdef inline vd combine(Norm norm, vd a, vd b) noexcept nogil:
    return vd_max(a, b) if norm == LARGEST else vd_add(a, b)


cdef inline double sum_in_order(const double* parts) noexcept nogil:
    return parts[0] + parts[1] + parts[2] + parts[3] + parts[4] + parts[5] + parts[6] + parts[7]


cdef enum:
    POINTS_TOGETHER = 3  # points that share the loads of ...
    VECTORS_TOGETHER = 2 + LANES // 16 * 2  # ... this many vectors: as many as the registers allow


cdef inline void add_terms(
    Norm norm, Kind kind, int count, const void** rows, int n_points, const double** points, Py_ssize_t j,
    Py_ssize_t n, double scale, vd* totals,
) noexcept nogil:
    cdef vd gap, x
    cdef int p, i
    for p in range(n_points):
        x = vd_set(0) if n_points == 1 and points[0] == NULL else vd_load(points[p] + j)
        for i in range(count):
            gap = gap_of(i, load_lanes(kind, rows[i], j, n), x)
            gap = term(norm, gap if scale == 1 else vd_mul(gap, vd_set(scale)))
            totals[p * count + i] = combine(norm, totals[p * count + i], gap)


cdef inline void sum_lanes(
    Norm norm, Kind kind, int count, const void** rows, int n_points, const double** points, Py_ssize_t d,
    double scale, const Ahead* ahead, int first, vd* out,
) noexcept nogil:
    """The terms from count <= 4 rows of d values to each point, in out[8 * point + row]. NULL is the origin.

    This is the contract's order of summation: lane j takes the columns j mod 8, and lanes add left to right.
    Rows go side by side, as one sum alone waits on its own additions. As many of the rows `ahead`, from the
    `first` on, are fetched meanwhile.
    """
    cdef vd[12] totals
    cdef Py_ssize_t j
    cdef int i
    for i in range(n_points * count):
        totals[i] = vd_set(0)
    for j in range(0, d & ~7, 8):
        fetch_column(ahead, first, count, j)
        add_terms(norm, kind, count, rows, n_points, points, j, 8, scale, totals)
    if d & 7:
        add_terms(norm, kind, count, rows, n_points, points, d & ~7, d & 7, scale, totals)
    for i in range(n_points * count):
        out[i // count * 8 + i % count] = totals[i]


cdef inline vd add_up_eight(Norm norm, vd* lanes) noexcept nogil:
    cdef int i
    vd_transpose(lanes)
    for i in range(1, 8):
        lanes[0] = combine(norm, lanes[0], lanes[i])
    return lanes[0]


cdef inline vd eight_norms(
    Norm norm, Kind kind, const void** rows, Py_ssize_t n, const double* point, Py_ssize_t d,
    const Ahead* ahead,
) noexcept nogil:
    cdef vd[8] totals
    cdef Py_ssize_t i
    for i in range(4, 8):
        totals[i] = totals[i - 4] = vd_set(0)
    for i in range(0, n - 2, 4):
        sum_lanes(norm, kind, 4, rows + i, 1, &point, d, 1, ahead, i, &totals[i])
    if (n - 1) & 3 < 2:
        i = (n - 1) & 4
        sum_lanes(norm, kind, 2, rows + i, 1, &point, d, 1, ahead, i, &totals[i])
    return add_up_eight(norm, totals)


cdef inline vd eight_norms_of(
    Kind kind, Norm norm, const void** rows, Py_ssize_t n, const double* point, Py_ssize_t d,
    const Ahead* ahead,
) noexcept nogil:
    if norm == SQUARES:
        return eight_norms(SQUARES, kind, rows, n, point, d, ahead)
    if norm == ABSOLUTES:
        return eight_norms(ABSOLUTES, kind, rows, n, point, d, ahead)
    return eight_norms(LARGEST, kind, rows, n, point, d, ahead)


cdef vd norms_together(
    Kind kind, Norm norm, const void** rows, Py_ssize_t n, const double* point, Py_ssize_t d,
    const Ahead* ahead,
) noexcept nogil:
    """The norms from n <= 8 rows to a point. If n is odd, rows[n] is read too."""
    if kind == FLOAT32:
        return eight_norms_of(FLOAT32, norm, rows, n, point, d, ahead)
    return eight_norms_of(FLOAT64, norm, rows, n, point, d, ahead)


cdef inline double norm_between(
    Norm norm, const double* a, const double* b, Py_ssize_t padded, double scale
) noexcept nogil:
    cdef const void* row = a
    cdef double[8] parts
    cdef vd total
    sum_lanes(norm, FLOAT64, 1, &row, 1, &b, padded & ~7, scale, NULL, 0, &total)
    vd_store(parts, total)
    return vd_greatest(total) if norm == LARGEST else sum_in_order(parts)


cdef inline double euclidean(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    cdef double squares = norm_between(SQUARES, a, b, padded, 1)
    if squares < TINY_SQUARES:
        return sqrt(norm_between(SQUARES, a, b, padded, 2.0**600)) * 2.0**-600
    return sqrt(squares)


cdef inline bint multiplies_out(const Space* space) noexcept nogil:
    """Whether the float32 tile takes Minkowski's powers by multiplying."""
    return space.p == 3 or space.p == 4


cdef inline bint is_small_power(double p) noexcept nogil:
    return p <= 16 and 2 * p == floor(2 * p)


cdef inline vd to_power(vd x, double p) noexcept nogil:
    """Small whole and half powers are multiplied out, which is many times faster than libm."""
    cdef double[8] lanes
    cdef vd result
    cdef int i
    if is_small_power(p):
        result = vd_set(1) if p == floor(p) else vd_sqrt(x)
        for _ in range(<int>p):
            result = vd_mul(result, x)
        return result
    vd_store(lanes, x)
    for i in range(8):
        lanes[i] = pow(lanes[i], p) if lanes[i] else 0
    return vd_load(lanes)


cdef double minkowski(const Space* space, const double* a, const double* b) noexcept nogil:
    """The plain formula, which keeps ties between integers exact; in units of the largest gap if it must."""
    cdef double unit = norm_between(LARGEST, a, b, space.padded, 1)
    cdef double[8] parts
    cdef Py_ssize_t j
    cdef vd gaps, total = vd_set(0)
    cdef int exponent
    frexp(unit, &exponent)
    if unit == 0 or space.p * (abs(exponent) + 1) < 900:
        unit = 1
    for j in range(0, space.padded, 8):
        gaps = vd_abs(vd_sub(vd_load(a + j), vd_load(b + j)))
        total = vd_add(total, to_power(gaps if unit == 1 else vd_div(gaps, vd_set(unit)), space.p))
    vd_store(parts, total)
    return unit * pow(sum_in_order(parts), 1 / space.p)


cdef double haversine(const double* a, const double* b) noexcept nogil:
    """b[2] is the cosine of b's latitude."""
    cdef double north = sin((a[0] - b[0]) / 2), east = sin((a[1] - b[1]) / 2)
    return 2 * asin(sqrt(min(max(north * north + cos(a[0]) * b[2] * (east * east), 0), 1)))


cdef inline double key_of_length(const Space* space, double length) noexcept nogil:
    return length * length if space.norm == SQUARES else length


cdef inline double length_of_key(const Space* space, double key) noexcept nogil:
    return sqrt(key) if space.norm == SQUARES else key


cdef inline vd distances_of_keys(const Space* space, vd keys) noexcept nogil:
    """Right unless a value is TINY. Minkowski and haversine have no such rule: theirs pass unchanged."""
    if space.family == COSINE:
        return vd_mul(keys, vd_set(0.5))
    return vd_sqrt(keys) if space.family == EUCLIDEAN else keys


cdef inline double key_of_distance(const Space* space, double value) noexcept nogil:
    if space.family == COSINE:
        return 2 * value
    if space.family == HAVERSINE:
        value = 2 * sin(value / 2) if value < 3.14 else 2
    return key_of_length(space, value)
