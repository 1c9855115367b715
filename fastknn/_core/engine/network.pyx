# Sorting the rows of several pools at once, a lane each. A sorting network has no branch to mispredict, and
# between lanes it needs no shuffles. It sorts 31-bit *tickets*: a distance, coarsely, above its position.
# They only bring the rows close to their order; the exact distances and row numbers then settle it.

cdef enum:
    FEWEST_TICKETS = 33
    MOST_TICKETS = 2048


cdef inline Py_ssize_t ticket_room(Py_ssize_t k, Py_ssize_t room) noexcept nogil:
    """The lines of LANES tickets, for pools that start with this room."""
    return min(room, <Py_ssize_t>MOST_TICKETS) if FEWEST_TICKETS <= k <= MOST_TICKETS else 0


cdef inline int bits_for(Py_ssize_t n) noexcept nogil:
    """To number n things."""
    cdef int bits = 0
    while 1 << bits < n:
        bits += 1
    return bits


cdef void sort_lanes(int32_t* lines, Py_ssize_t n) noexcept nogil:
    """Sort each lane of n lines, by Batcher's merge exchange (Knuth's algorithm 5.2.2M)."""
    cdef Py_ssize_t i, j, q, apart, r, half = LANES << bits_for(n) >> 1, p = half  # all counted in lanes
    cdef vi a, b
    while p >= LANES:
        q, apart, r = half, p, 0
        while apart:
            i, j = r, 0
            while i < n * LANES - apart:
                a, b = vi_load(lines + i), vi_load(lines + apart + i)
                vi_store(lines + i, vi_min(a, b))
                vi_store(lines + apart + i, vi_max(a, b))
                j += LANES
                i = j + (j & -p) + r  # the next with i & p == r
            q, apart, r = q >> 1, q - p, p
        p >>= 1


cdef inline void issue_tickets(const Pool* pool, Py_ssize_t n, int bits, int32_t* lane) noexcept nogil:
    """Whole keys often tie. Then the row numbers are fitted in the least gap that two distances can have."""
    cdef const double* distances = pool.distances
    cdef const double* found = pool.found
    cdef Py_ssize_t i, kept = pool.kept
    cdef vd farthest = vd_set(1e-290), last = vd_set(1)
    cdef double scale, row_scale, gap = keys_are_whole(pool.bench)
    for i in range(0, kept, 8):
        farthest = vd_max(farthest, vd_load(distances + min(i, kept - 8)))
        last = vd_max(last, vd_load(found + min(i, kept - 8)))
    if pool.bench.layout.space.family == EUCLIDEAN:
        gap /= 2 * vd_greatest(farthest)
    scale = ((INT32_MAX >> bits) - 1) / (vd_greatest(farthest) + gap)
    row_scale = 0.99 * scale * gap / vd_greatest(last)
    for i in range(kept):
        lane[i * LANES] = <int32_t>(distances[i] * scale + found[i] * row_scale) << bits | <int32_t>i
    for i in range(kept, n):
        lane[i * LANES] = INT32_MAX


cdef inline bint follow_tickets(Pool* pool, int bits, const int32_t* lane, double* spare) noexcept nogil:
    """False if they leave too much out of order, and the pool is still to be sorted.

    `spare` holds two values for each ticket.
    """
    cdef double* distances = pool.distances
    cdef double* found = pool.found
    cdef Py_ssize_t i, at, n = pool.kept
    cdef unsigned doubts = 0
    memcpy(spare, distances, 8 * n)
    memcpy(spare + n, found, 8 * n)
    for i in range(n):
        at = lane[i * LANES] & ((1 << bits) - 1)
        distances[i], found[i] = spare[at], spare[n + at]
    for i in range(0, n - 1, 8):
        at = min(i, n - 9)
        doubts |= vd_le(vd_load(distances + at + 1), vd_load(distances + at))
    if doubts and not sort_by_insertion(distances, found, n, n):
        return False
    pool.kept, pool.in_order = pool.bench.k, True
    return True


cdef void sort_together(Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    cdef Bench* bench = pools[0].bench
    cdef Py_ssize_t q, n = 0, failures = 0
    for q in range(n_pools):
        n = max(n, pools[q].kept)
    cdef int bits = bits_for(n)
    for q in range(n_pools):
        issue_tickets(pools[q], n, bits, bench.tickets + q)
    sort_lanes(bench.tickets, n)
    for q in range(n_pools):
        failures += not follow_tickets(pools[q], bits, bench.tickets + q, bench.spare)
    note_try(&bench.sorting, 2 * failures > n_pools)


cdef void trim_all(Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    cdef Bench* bench = pools[0].bench
    cdef Pool* unsorted[LANES]
    cdef Py_ssize_t q, n = 0
    for q in range(n_pools if bench.ticket_lines and is_due(&bench.sorting) else 0):
        unsorted[n] = pools[q]
        n += not pools[q].in_order and bench.k <= pools[q].kept <= bench.ticket_lines
        if n == LANES or n >= 3 and q == n_pools - 1:
            sort_together(unsorted, n)
            n = 0
    for q in range(n_pools):
        trim(pools[q])
