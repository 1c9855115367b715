# Partitioning, selection and sorting of float64 arrays, with vectors and few branches.
# Row numbers travel as float64 too, so that one set of primitives moves keys and rows alike.

cdef enum:
    FEW_VECTORS = 4
    FEW = 8 * FEW_VECTORS  # up to here, comparing all pairs beats partitioning


cdef inline void move_chosen_first(
    double* values, Py_ssize_t n, const uint8_t* masks, double* spare
) noexcept nogil:
    """Stably move the values whose bit is set to the front. `spare` holds n + 8; no bit is set past n."""
    cdef Py_ssize_t i, front = 0, back = 0, whole = n & ~7
    cdef double[8] tail
    cdef unsigned mask
    cdef vd x
    for i in range(0, whole, 8):
        x = vd_load(values + i)
        mask = masks[i >> 3]
        vd_store_chosen(values + front, x, mask)
        vd_store_chosen(spare + back, x, mask ^ 255)
        front += count_bits(mask)
        back = i + 8 - front
    if whole < n:
        x = vd_load_n(values + whole, n - whole, 0)
        mask = masks[whole >> 3]
        vd_store_chosen(tail, x, mask)
        vd_store_n(values + front, vd_load(tail), count_bits(mask))
        vd_store_chosen(spare + back, x, mask ^ 255)
        front += count_bits(mask)
    memcpy(values + front, spare, (n - front) * sizeof(double))


cdef inline void rank(const double* values, Py_ssize_t n, int vectors, vd* lanes, vd* ranks) noexcept nogil:
    """Load n <= 8 * vectors values, padded with infinity, and count for each the values below it."""
    cdef Py_ssize_t i
    cdef int v
    cdef vd x
    for v in range(vectors):
        lanes[v] = vd_load_n(values + 8 * v, n - 8 * v, INFINITY)
        ranks[v] = vd_set(0)
    for i in range(n):
        x = vd_set(values[i])
        for v in range(vectors):
            ranks[v] = vd_add_if_lt(ranks[v], vd_set(1), x, lanes[v])


cdef inline double kth_of_few(const double* values, Py_ssize_t n, Py_ssize_t k, int vectors) noexcept nogil:
    cdef vd[FEW_VECTORS] lanes, ranks
    cdef vd best = vd_set(0)
    cdef int v
    rank(values, n, vectors, lanes, ranks)
    for v in range(vectors):
        best = vd_max(best, vd_add_if_lt(vd_set(0), lanes[v], ranks[v], vd_set(k)))
    return vd_greatest(best)


cdef inline double median_of_three(double a, double b, double c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef inline double pivot_for(const double* values, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A value whose rank is likely just past the k-th, seen from the nearer end."""
    cdef double[16] sample
    cdef Py_ssize_t i
    if n < 96:
        return median_of_three(values[n // 4], values[n // 2], values[n - n // 4])
    for i in range(16):
        sample[i] = values[(2 * i + 1) * n >> 5]
    return kth_of_few(sample, 16, min(16, max(1, 17 * k // n + (2 if 4 * k < 3 * n else -1))), 2)


cdef inline void tally(vd x, vd pivot, Py_ssize_t* below, Py_ssize_t* through) noexcept nogil:
    below[0] += count_bits(vd_lt(x, pivot))
    through[0] += count_bits(vd_le(x, pivot))


cdef double kth_smallest(
    const double* values, Py_ssize_t n, Py_ssize_t k, Py_ssize_t slack, double* spare
) noexcept nogil:
    """The k-th smallest (from 1) of n finite values that are not negative, or one of the `slack` after it.

    Up to k = 4 it is the k-th of 8 groups' least values: never smaller, and seldom much larger.
    `spare` holds n + 8.
    """
    cdef Py_ssize_t i, below, through, kept
    cdef unsigned mask
    cdef double pivot
    cdef double[8] least
    cdef vd x, at
    if k <= 4:
        at = vd_set(INFINITY)
        for i in range(0, n, 8):
            at = vd_min(at, vd_load_n(values + i, n - i, INFINITY))
        if k == 1:
            return vd_least(at)
        vd_store(least, at)
        return kth_of_few(least, 8, k, 1)
    while n > FEW:
        pivot = pivot_for(values, n, k)
        at = vd_set(pivot)
        below = through = kept = 0
        for i in range(0, n - 8, 8):
            tally(vd_load(values + i), at, &below, &through)
        tally(vd_load_n(values + ((n - 1) & ~7), ((n - 1) & 7) + 1, INFINITY), at, &below, &through)
        if below < k + slack and k <= through:
            return pivot
        for i in range(0, n, 8):
            x = vd_load(values + i) if i + 8 <= n else vd_load_n(values + i, n - i, pivot)
            mask = vd_lt(x, at) if k <= below else vd_lt(at, x)
            vd_store_chosen(spare + kept, x, mask)
            kept += count_bits(mask)
        if k > below:
            k -= through
        values, n = spare, kept
    if n <= 16:
        return kth_of_few(values, n, k, 2)
    return kth_of_few(values, n, k, 3) if n <= 24 else kth_of_few(values, n, k, 4)


cdef inline void sort_few(double* distances, double* rows, Py_ssize_t n, int vectors) noexcept nogil:
    cdef vd[FEW_VECTORS] lanes, ranks
    cdef double[FEW] old_distances, old_rows, places
    cdef vd total = vd_set(0)
    cdef Py_ssize_t i, place
    cdef int v
    rank(distances, n, vectors, lanes, ranks)
    for v in range(vectors):
        vd_store(&old_distances[8 * v], lanes[v])
        vd_store(&old_rows[8 * v], vd_load_n(rows + 8 * v, n - 8 * v, 0))
        total = vd_add(total, ranks[v])
    # Equal distances share a rank, which lowers the total. Padding has rank n.
    if vd_sum(total) != n * (n - 1) // 2 + n * (8 * vectors - n):
        for v in range(vectors):
            vd_store(&places[8 * v], vd_add(vd_mul(ranks[v], vd_set(2.0**47)), vd_load(&old_rows[8 * v])))
        rank(places, n, vectors, lanes, ranks)
    for v in range(vectors):
        vd_store(&places[8 * v], ranks[v])
    for i in range(n):
        place = <Py_ssize_t>places[i]
        distances[place] = old_distances[i]
        rows[place] = old_rows[i]


cdef inline Py_ssize_t sort_spare(Py_ssize_t n) noexcept nogil:
    """The doubles of spare room that sorting n pairs needs: the values set aside, then their masks."""
    return n + 8 + n // 64 + 1


cdef void sort_pairs(
    double* distances, double* rows, Py_ssize_t n, Py_ssize_t k, double* spare
) noexcept nogil:
    """Put the first k of n pairs in order of (distance, row). Distances are finite; rows distinct, < 2^47."""
    cdef uint8_t* masks
    cdef Py_ssize_t i, a, b, c, front
    cdef uint64_t seed = n
    cdef unsigned mask
    cdef vd x, at, at_row
    while n > FEW:
        if n > 1 << 16 and stopped():
            return
        # The pivot is the median of three scattered pairs, so neither side is empty.
        seed = next_random(seed)
        a = ((seed >> 32) * (n // 3)) >> 32
        b, c = a + n // 3, a + n // 3 * 2
        if precedes(distances, rows, b, a):
            a, b = b, a
        if precedes(distances, rows, c, b):
            b = a if precedes(distances, rows, c, a) else c
        at, at_row = vd_set(distances[b]), vd_set(rows[b])
        masks = <uint8_t*>(spare + n + 8)
        front = 0
        for i in range(0, n, 8):
            x = vd_load(distances + i) if i + 8 <= n else vd_load_n(distances + i, n - i, INFINITY)
            mask = vd_lt(x, at)
            if mask != vd_le(x, at):
                mask |= vd_le(x, at) & vd_lt(vd_load_n(rows + i, n - i, 0), at_row)
            masks[i >> 3] = mask
            front += count_bits(mask)
        move_chosen_first(distances, n, masks, spare)
        move_chosen_first(rows, n, masks, spare)
        if front < k:
            sort_pairs(distances + front, rows + front, n - front, k - front, spare)
        n = front
    if n > 16:
        sort_few(distances, rows, n, 4)
    elif n > 8:
        sort_few(distances, rows, n, 2)
    elif n > 1:
        sort_few(distances, rows, n, 1)


cdef inline bint precedes(
    const double* distances, const double* rows, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    return distances[a] < distances[b] or (distances[a] == distances[b] and rows[a] < rows[b])


cdef struct Entry:
    int32_t at, key


cdef void order_by_key(
    const int32_t* keys, Py_ssize_t n, int shift, int32_t* ends, Py_ssize_t runs, Entry* order
) noexcept nogil:
    """A stable counting sort of range(n) by key >> shift. ends[run] is where each run ends."""
    cdef Py_ssize_t i
    cdef int32_t total = 0
    memset(ends, 0, runs * sizeof(int32_t))
    for i in range(n):
        ends[keys[i] >> shift] += 1
    for i in range(runs):
        ends[i], total = total, total + ends[i]
    for i in range(n):
        order[ends[keys[i] >> shift]] = Entry(i, keys[i])
        ends[keys[i] >> shift] += 1


cdef inline uint64_t next_random(uint64_t seed) noexcept nogil:
    """Knuth's MMIX generator; use the high bits."""
    return seed * 6364136223846793005ULL + 1442695040888963407ULL
