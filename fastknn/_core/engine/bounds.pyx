# What a tile's sums prove. For each kind of tile, `aim` turns a query's reach into a test for sift.pyx,
#
#     SQUARES:    base[row] + factor * step[row] * sum  <=  limit
#     ABSOLUTES:  sum + |outside[row] - outside|  <=  limit      (other tiles:  sum <= limit)
#
# which every row within reach passes; and `take` turns a passing row's sum into bounds on its key.

# One query, as the screen sees it.
cdef struct Probe:
    int32_t offset  # what a 32-bit BYTE_DOT sum starts from, to end as that of the signed codes
    int32_t bonus, added  # what its test adds to that; what the present strip's sums had added already
    float factor, limit, outside
    const int32_t* words  # its codes or floats, for the tile
    const float* bases  # those of the cell's that it is aimed at
    Pool* pool
    double reach  # the pool's, when the next three were set
    double length  # the same, not squared
    double radius  # in the cells' space, no row within reach is farther than this
    double box_limit  # nor has a larger norm
    const double* point  # in the cells' space
    const double* origin  # the one that `code` was made for
    Code code
    double square, drift, error, blur, slack, rounding, unit  # left by aim for take
    int32_t home  # its leaf
    uint8_t* codes
    float* floats
    double noise  # with a projection: its allowance for rounding, and the codes of the whole query
    Code whole
    uint8_t* whole_codes


cdef inline void follow_reach(Probe* probe, const Layout* layout) noexcept nogil:
    probe.reach = probe.pool.reach
    probe.length = probe.radius = length_of_key(&layout.space, max(probe.reach, 0))
    probe.box_limit = probe.reach / layout.space.low if layout.space.family == MINKOWSKI else probe.reach
    if layout.projection.m:
        probe.radius = probe.radius * layout.projection.gain + probe.noise
        probe.box_limit = probe.radius * probe.radius * layout.space.stretch
    probe.box_limit = min(probe.box_limit, DBL_MAX)  # empty boxes, at infinity, must stay out


# Bytes, SQUARES. From the cell's origin the row is u = s a + (at most s E), the query v = t b + (at most
# t F), and |a| <= A. A row within r passes both of these:
#   near:  |s a|^2 + |t b|^2 - 2 s t a.b = |s a - t b|^2  <=  (r + t F + s E)^2      (triangle inequality)
#   far:   |u|^2 + |v|^2 - 2 s t (a.b + A F + E |v| / t)  <=  |u - v|^2  <=  r^2     (Cauchy-Schwarz)
# "Far" is the tighter once r exceeds |u| and |v| on average, as it does among many independent columns.
#
#            base               square    drift  error  blur
#   near     |s a|^2 - s^2 E^2  |t b|^2   t F    E      0
#   far      |u|^2              |v|^2     0      0      A F + E |v| / t
#
# With R = r + drift, both read  base - 2 t s (a.b + blur + R error / t)  <=  R^2 - square,  where what is
# added to the sum is the bonus. Each float32 rounding is under 2^-24 of the base, the square, R^2 or the
# bonus, and each of these is given 2^-19.
# If the rows are all about as long, |s a| <= L is tighter than s A: then slack = 2 t F L replaces A F.

cdef inline void aim_squares(Probe* probe, const Cell* cell, double radius) noexcept nogil:
    cdef double t = probe.code.step, inverse = 1 / cell.unit, wide, room, bonus
    cdef double beyond = max(2 * radius - cell.radius, 0)
    cdef bint far = beyond * beyond > t * t * probe.code.true_size
    probe.bases, probe.error = cell.far_bases if far else cell.bases, 0 if far else cell.error
    probe.square = t * t * (probe.code.true_size if far else probe.code.size)
    probe.drift = 0 if far else t * probe.code.error
    probe.blur = cell.size * probe.code.error if far and cell.radius < cell.longest else 0
    probe.blur += cell.error * sqrt(probe.code.true_size) if far else 0
    probe.slack = 2 * t * probe.code.error * cell.longest if far and cell.radius >= cell.longest else 0
    wide = radius + probe.drift
    probe.rounding = t * t * (
        probe.code.size + probe.code.true_size
    ) * 2.0**-19 + cell.unit * cell.unit * 1e-30
    room = (wide * wide + probe.slack) * (1 + 2.0**-19) - probe.square + probe.rounding
    bonus = (probe.blur + wide * probe.error / t) * (1 + 2.0**-19) + 1
    if bonus > 2.0**29:  # too much for the sum: grant every row the most that it could be worth
        room, bonus = room + 2 * t * cell.unit * bonus, 0
    probe.bonus = <int32_t>bonus
    probe.offset = <int32_t><int64_t>(-ROW_OFFSET * probe.code.total)
    if probe.square * inverse * inverse < 1e30:
        probe.factor, probe.limit = -2 * t * inverse, min(room * inverse * inverse, FLT_MAX)
    else:  # beyond float32's range: pass all
        probe.factor, probe.limit = 0, FLT_MAX


cdef inline void offer_squares(
    Pool* pool, vd middle, vd rounding, vd doubt, vd error, vd rows, unsigned mask
) noexcept nogil:
    """With D^2 = middle +- (rounding + doubt), the distance is within D +- error. Square that."""
    cdef vd most = vd_max(vd_add(middle, rounding), vd_set(0))
    doubt = vd_mul_add(vd_sqrt(vd_add(most, doubt)), vd_add(error, error), doubt)
    most = vd_mul_add(vd_set(pool.bench.caution), doubt, vd_mul_add(error, error, most))
    offer_lanes(pool, vd_sub(vd_sub(middle, rounding), doubt), most, rows, mask)


cdef inline void take_squares(
    Probe* probe, const Cell* cell, vd step, vd base, vd total, vd rows, unsigned mask
) noexcept nogil:
    cdef vd s = vd_mul(step, vd_set(cell.unit)), error = vd_mul(s, vd_set(probe.error))
    cdef vd size = vd_mul_add(base, vd_set(cell.unit * cell.unit), vd_mul(error, error))
    cdef vd both = vd_mul(s, vd_set(2 * probe.code.step))
    cdef vd middle = vd_sub(vd_add(size, vd_set(probe.square)), vd_mul(both, total))
    cdef vd rounding = vd_mul_add(vd_mul_add(error, error, size), vd_set(2.0**-18), vd_set(probe.rounding))
    cdef unsigned wild = mask & vd_le(base, vd_set(-FLT_MAX))  # see summarise
    if wild:
        offer_lanes(probe.pool, vd_set(0), vd_set(DBL_MAX), rows, wild)
    offer_squares(
        probe.pool, middle, rounding, vd_mul_add(both, vd_set(probe.blur), vd_set(probe.slack)),
        vd_add(error, vd_set(probe.drift)), rows, mask ^ wild,
    )


# Bytes, ABSOLUTES and LARGEST. Rows and query share the step s, and are clamped to the grid from X and Q
# steps outside it. In each column, what clamping keeps of a gap and what it removes have one sign. In steps,
#   ABSOLUTES:  |Q - X| - (E + F)  <=  distance - sum |a - b|  <=  Q + X + (E + F)
#   LARGEST:          - (E + F)    <=  distance - max |a - b|  <=  Q + (E + F),     as here X is 0.
# The part of Q beyond the cell's largest X adds to |Q - X| for every row. The test takes the rest in float32,
# where each rounding is under 2^-24 of that rest or of the radius; these are given 2^-21.
# `drift` and `blur` are what to add to the tested value for the lower and the upper bound. Under ABSOLUTES,
# a guess at the upper one (pool.pyx) allows for only a share of E + F.

cdef inline void aim_grid(Probe* probe, const Layout* layout, const Cell* cell, double radius) noexcept nogil:
    cdef double outside = probe.code.outside, rounding = 0
    cdef double error = cell.error + probe.code.error + outside * 1e-9
    radius /= cell.unit
    probe.outside, probe.bases = 0, cell.bases
    probe.drift, probe.blur = -error, error + outside
    if layout.space.norm == ABSOLUTES:
        probe.outside = min(outside, cell.outside, FARTHEST)
        probe.drift = max(outside - cell.outside, 0) - error - probe.outside * 2.0**-23
        probe.blur = outside + error * probe.pool.bench.caution
        rounding = (probe.outside + max(radius - probe.drift, 0)) * 2.0**-21
    probe.limit = max(min(radius - probe.drift + rounding, 1e36), -1e30) + 0.001
    if layout.space.norm == LARGEST and outside * (1 - 1e-9) - 1e-6 > radius:
        probe.limit = -1


cdef inline void take_on_grid(
    Probe* probe, const Cell* cell, vd value, vd outside, vd rows, unsigned mask
) noexcept nogil:
    """Rows that passed, from the norms between the codes and their own X."""
    cdef vd unit = vd_set(cell.unit), apart = vd_abs(vd_sub(outside, vd_set(probe.outside)))
    cdef vd low = vd_add(vd_add(value, vd_set(probe.drift)), vd_mul_add(outside, vd_set(-2.0**-23), apart))
    cdef vd high = vd_mul_add(outside, vd_set(1 + 2.0**-23), vd_add(value, vd_set(probe.blur)))
    high = vd_select(vd_lt(outside, vd_set(FARTHEST)), vd_mul(high, unit), vd_set(DBL_MAX))
    offer_lanes(probe.pool, vd_mul(low, unit), high, rows, mask)


# Float32. Rounding u and v moves their distance by under 2^-24 (|u| + |v|) <= 2^-24 (2 |v| + distance),
# which with underflow is `drift`. Sums, and approximate powers and roots, change it by a share under `blur`.

cdef inline void encode_for_floats(Probe* probe, const Layout* layout, const Cell* cell) noexcept nogil:
    cdef Py_ssize_t padded = layout.space.padded
    cdef double length = norm_between(ABSOLUTES, probe.point, cell.origin, padded, 1)
    probe.origin, probe.words, probe.bases = NULL, <int32_t*>probe.floats, cell.bases
    probe.square = length + cell.widest * 256 * padded  # no row of the cell is farther
    probe.drift = length * 2.0**-22 + cell.widest * padded * 1e-17
    probe.blur = (padded + 8) * 2.0**-23 + (1e-3 if layout.space.family == MINKOWSKI else 0)
    if length < 1e15 * cell.widest:
        encode_floats(probe.point, cell.origin, padded, cell.widest, probe.floats)
    else:  # beyond float32's range: stand at the origin, and own up to the difference
        memset(probe.floats, 0, 4 * padded)
        probe.drift = 2 * length


cdef inline float screened_power(const Space* space) noexcept nogil:
    """Norms above p = 1e6 differ by under 2e-5."""
    return min(space.p, 1e6)


cdef inline void aim_floats(
    Probe* probe, const Layout* layout, const Cell* cell, double radius
) noexcept nogil:
    cdef double length = (min(radius, probe.square) + probe.drift) / (1 - probe.blur) / cell.widest
    if layout.space.family == MINKOWSKI:  # the tile measures in units of the reach, so no power overflows
        probe.unit, probe.limit = min(length, 1e30), 1
        probe.factor = 1 / probe.unit if multiplies_out(&layout.space) else log2(probe.unit) + 127
    else:
        probe.limit = min(key_of_length(&layout.space, length), FLT_MAX)


cdef inline void take_float(
    Probe* probe, const Layout* layout, const Cell* cell, double value, double root, Py_ssize_t row
) noexcept nogil:
    """One row that passed with this float32 sum. Under Minkowski, `root` is its p-th, by `power`."""
    cdef const Space* space = &layout.space
    cdef double length, low
    if space.family == MINKOWSKI:
        length = cell.widest * probe.unit * root
        low = length if value > 2.0**-60 else 0  # a smaller sum may be made of clamped terms
    else:
        low = length = cell.widest * length_of_key(space, value)
    offer(
        probe.pool, key_of_length(space, max(low * (1 - probe.blur) - probe.drift, 0)),
        min(key_of_length(space, length * (1 + probe.blur) + probe.drift), DBL_MAX), row,
    )


cdef inline void whole_products(
    int count, const Probe* probe, const Record** records, Py_ssize_t padded, double* out
) noexcept nogil:
    """The dot products of `count` <= 4 rows' whole codes with the query's, which end in zeros."""
    cdef vi[4] sums
    cdef Py_ssize_t j = 0
    cdef vi query
    cdef int i
    for i in range(count):
        sums[i] = vi_set(0)
    while j < padded:
        query = vi_load(probe.whole_codes + j)
        for i in range(count):
            sums[i] = bytes_dot_wide(sums[i], vi_load(<const uint8_t*>(records[i] + 1) + j), query)
        j += 4 * LANES
    for i in range(count):
        out[i] = <int32_t>(vi_sum(sums[i]) - <int64_t>(ROW_OFFSET * probe.whole.total))


cdef inline void take_records(
    Probe* probe, vd s, vd size, vd error, vd product, vd rows, unsigned mask
) noexcept nogil:
    """Rows that passed on their projections: bound them by their whole codes, as in "near" above."""
    cdef double t = probe.whole.step
    cdef vd sizes = vd_mul_add(vd_mul(s, s), size, vd_set(t * t * probe.whole.size))
    cdef vd middle = vd_sub(sizes, vd_mul(vd_mul(s, vd_set(2 * t)), product))
    cdef vd rounding = vd_mul(sizes, vd_set(1e-14)), wide
    cdef Py_ssize_t start = probe.pool.count
    error = vd_mul_add(s, error, vd_set(t * probe.whole.error))
    wide = vd_add(error, vd_set(probe.length))
    mask &= vd_le(vd_sub(middle, rounding), vd_mul(wide, wide))
    if mask:
        offer_squares(probe.pool, middle, rounding, vd_set(0), error, rows, mask)
        offered(probe.pool, start)
