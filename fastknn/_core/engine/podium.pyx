# Many queries on a small table, where a pool's offers would cost more than the sums.
#
# A *heat* of queries, a lane each, meets every row in float32. Each lane keeps its few least ranks
# (ranks.pyx), which number the rows by their positions.
#
# Points are taken from the table's centre, in units of its span. Let v be the query, u a row, K their key,
# and e = 2^-24. As |u| <= |v| + distance, a rank is off by at most A + B K, where B is `blur` and A is:
#
#   sums of gaps        2^-22 |v|            rounding u and v moves the distance by e (2 |v| + distance)
#   of squared gaps     2^-30 |v|^2          the same, with 4 e |v| distance <= 2^-31 |v|^2 + 2^-15 K
#   |u|^2+|v|^2-2 u.v   8 (d + 8) e |v|^2    all roundings, under (d + 8) e (|u| + |v|)^2; and the sum
#                                            starts A higher, so that it is never negative
#
# and 1e-30 more for underflow. So a row that ranks above the limit (k-th rank + 2 A) (1 + 3 B) is farther
# than each of the first k, by far more than float64's rounding. If the last rank kept is above the limit,
# those within it are measured, and hold the answer. If not, the query searches as usual.
# No value may be TINY, so that a distance follows from its key.

cdef enum:
    HEAT = 2 * LANES
    MOST_PLACES = 64


cdef struct Podium:
    const Table* table
    Operation op
    double* room  # for 8 points
    float* panel  # of the heat
    float[HEAT] starts
    double[HEAT] margins  # A
    int32_t[HEAT * MOST_PLACES] ranks  # a line of lanes for each place in the order
    Py_ssize_t places
    Backoff backoff


cdef inline Py_ssize_t places_for(Py_ssize_t k) noexcept nogil:
    return k + 1 + (k + 2) // 4


cdef inline bint fits_podium(const Layout* layout, Py_ssize_t k) noexcept nogil:
    return fits_table(layout) and k > 0 and places_for(k) <= min(layout.n_members, MOST_PLACES)


cdef Podium* furnish_podium(uintptr_t* cursor, bint real, const Table* table, Py_ssize_t k) noexcept nogil:
    cdef const Space* space = &table.layout.space
    cdef Podium sketch
    cdef Podium* place = <Podium*>carve(cursor, sizeof(Podium))
    cdef Podium* podium = place if real else &sketch
    podium.table, podium.places, podium.backoff = table, places_for(k), Backoff(0, 0)
    podium.op = FLOAT_DOT if space.norm == SQUARES and space.d > 3 else float_operation(space)
    podium.room = <double*>carve(cursor, 64 * space.padded)
    podium.panel = <float*>carve(cursor, 4 * HEAT * space.padded)
    return place


cdef inline void load_heat(Podium* podium, const void** points) noexcept nogil:
    """A query of size over 1e14 gets no limit. The others are unclamped, and rank the padding last."""
    cdef const Space* space = &podium.table.layout.space
    cdef double share = 2.0**-30 if space.norm == SQUARES else 2.0**-22, factor = 1
    cdef vd size, margin
    cdef Py_ssize_t q
    if podium.op == FLOAT_DOT:
        share, factor = (space.d + 8) * 2.0**-21, -2
    for q in range(0, HEAT, 8):
        size = encode_lanes(podium.table, points + q, 8, factor, podium.panel + q, HEAT, podium.room)
        margin = vd_mul_add(size, vd_set(share), vd_set(1e-30))
        vd_store_floats(&podium.starts[q], vd_add(size, margin))
        vd_store(&podium.margins[q], vd_add_if_lt(margin, vd_set(INFINITY), vd_set(1e14), size))


cdef inline void rank_rows(Operation op, Podium* podium) noexcept nogil:
    cdef const Table* table = podium.table
    cdef Py_ssize_t row, d = table.layout.space.d, n = table.layout.n_members, places = podium.places
    cdef const int32_t* rows[AT_ONCE]
    cdef const int32_t* floats = <int32_t*>table.floats
    cdef const float* sizes = table.sizes
    cdef Operands operands = Operands(<int32_t*>podium.panel, HEAT, &rows[0], 8, d, 0, 0)
    cdef vi low_bits = vi_set(table.low_bits), place = vi_set(-table.low_bits)
    cdef vi[2 * AT_ONCE] sums, new
    cdef vf start
    cdef int p, v
    for row in range(2 * places):
        vi_store(&podium.ranks[row * LANES], as_bits(vf_set(INFINITY)))
    for row in range(0, n, 4):  # AT_ONCE
        for p in range(AT_ONCE):
            rows[p] = floats + (row & ~7) * d + (row & 7) + p
            for v in range(2):
                start = vf_add(vf_set(sizes[row + p]), vf_load(&podium.starts[v * LANES]))
                sums[2 * p + v] = as_bits(start) if op == FLOAT_DOT else vi_set(0)
        tile(op, 2, AT_ONCE, &operands, 0, d, sums)
        for p in range(AT_ONCE):
            for v in range(2):
                new[v * AT_ONCE + p] = vi_add(vi_or(sums[2 * p + v], low_bits), place)
            place = vi_add(place, vi_set(1))
        merge_ranks(2, podium.ranks, HEAT, places, new)


cdef void run_heat(Podium* podium, const void** points) noexcept nogil:
    load_heat(podium, points)
    if podium.op == FLOAT_DOT:
        rank_rows(FLOAT_DOT, podium)
    elif podium.op == FLOAT_SQUARES:
        rank_rows(FLOAT_SQUARES, podium)
    elif podium.op == FLOAT_ABSOLUTES:
        rank_rows(FLOAT_ABSOLUTES, podium)
    else:
        rank_rows(FLOAT_LARGEST, podium)


cdef inline unsigned find_limits(
    const Podium* podium, Py_ssize_t lane, Py_ssize_t k, vd* limits
) noexcept nogil:
    """For the 8 queries from this lane on. Returns a mask of those whose last rank is above theirs."""
    cdef const float* ranks = <float*>&podium.ranks[lane]
    cdef double blur = (podium.table.layout.space.d + 64 + podium.table.low_bits) * 2.0**-23 + 2.0**-15
    cdef vd kth = vd_load_floats(ranks + (k - 1) * HEAT)
    limits[0] = vd_mul(vd_mul_add(vd_load(&podium.margins[lane]), vd_set(2), kth), vd_set(1 + 3 * blur))
    return vd_lt(limits[0], vd_load_floats(ranks + (podium.places - 1) * HEAT))


cdef inline vd measure_place(
    Norm norm, const Podium* podium, Pool** pools, Py_ssize_t lane, Py_ssize_t place
) noexcept nogil:
    """For 8 pools, note the row in this place, and return their keys."""
    cdef const Table* table = podium.table
    cdef const Layout* layout = table.layout
    cdef const int32_t* ranks = &podium.ranks[place * HEAT + lane]
    cdef Py_ssize_t at, padded = layout.space.padded
    cdef const void* row
    cdef const double* point
    cdef vd[8] parts
    cdef int q
    for q in range(8):
        at = min(ranks[q] & table.low_bits, layout.n_members - 1)  # a clamped query may rank the padding
        row, point, pools[q].found[place] = table.points + at * padded, pools[q].values, member(layout, at)
        sum_lanes(norm, FLOAT64, 1, &row, 1, &point, padded & ~7, 1, NULL, 0, &parts[q])
    return add_up_eight(norm, parts)


cdef unsigned keep_placed(const Podium* podium, Pool** pools, Py_ssize_t lane) noexcept nogil:
    """Measure the rows that the 8 pools from this lane on have placed. Returns a mask of those answered."""
    cdef const Space* space = &podium.table.layout.space
    cdef const float* ranks = <float*>&podium.ranks[lane]
    cdef Placing placing = Placing(pools, 0, vd_set(-1), 0)
    cdef vd keys, limit
    cdef unsigned sure = find_limits(podium, lane, pools[0].bench.k, &limit)
    while sure & vd_le(vd_load_floats(ranks + placing.place * HEAT), limit):
        if space.norm == SQUARES:
            keys = measure_place(SQUARES, podium, pools, lane, placing.place)
        else:
            keys = measure_place(grid_norm(space.norm), podium, pools, lane, placing.place)
        keep_place(&placing, distances_of_keys(space, keys))
    close_places(&placing, sure)
    return sure


cdef Py_ssize_t hold_heats(Podium* podium, Pool** pools, Py_ssize_t n) noexcept nogil:
    """Answer what it can of n > 0 new pools. Returns how many are left, and moves those to the front."""
    cdef Py_ssize_t first = 0, lane, q, count, left = 0
    cdef Pool* heat[HEAT]
    cdef const void* points[HEAT]
    cdef unsigned answered
    if not is_due(&podium.backoff):
        return n
    while first < n:
        count = min(n - first, HEAT)
        for q in range(HEAT):
            heat[q] = pools[first + min(q, count - 1)]
            points[q] = heat[q].values
        run_heat(podium, points)
        for lane in range(0, count, 8):
            answered = keep_placed(podium, heat + lane, lane)
            for q in range(min(count - lane, 8) if answered != 255 else 0):
                pools[left] = heat[lane + q]
                left += not answered >> q & 1
        first += HEAT
    if podium.op == FLOAT_DOT and 8 * left > n:  # products are quicker, but blur a tight cluster
        podium.op = FLOAT_SQUARES
    else:
        note_try(&podium.backoff, 2 * left > n)
    return left


cdef bint passes_trial(const Table* table, Py_ssize_t k) except -1:
    """Whether ranks settle most of 8 points between rows. Copies, ties and far outliers may prevent it."""
    cdef list owner = []
    cdef Py_ssize_t q, j, n = table.layout.n_members, padded = table.layout.space.padded
    cdef uintptr_t cursor = 0
    cdef const void* points[HEAT]
    cdef const double* row
    cdef const double* other
    cdef vd limits
    furnish_podium(&cursor, False, table, k)
    cursor = <uintptr_t>allocate(owner, cursor + 64 * padded)
    cdef double* between = <double*>carve(&cursor, 64 * padded)
    cdef Podium* podium = furnish_podium(&cursor, True, table, k)
    for q in range(8):
        row, other = table.points + q * n // 8 * padded, table.points + (q * n // 8 + 1) % n * padded
        for j in range(padded):
            between[q * padded + j] = row[j] + 0.123 * (other[j] - row[j])
    for q in range(HEAT):
        points[q] = between + q % 8 * padded
    podium.op = float_operation(&table.layout.space)
    run_heat(podium, points)
    return count_bits(find_limits(podium, 0, k, &limits)) > 4
