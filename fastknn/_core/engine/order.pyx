# Partitioning, selection and sorting of float64 arrays, with vectors and few branches.
# Row numbers travel as float64 too, so that one set of primitives moves keys and rows alike.

cdef extern from *:
    const double ROUNDER "0x1.8p52"  # adding it rounds a number below 2^51, and leaves that in the low bits

cdef enum:
    FEWEST = 8 + LANES // 16 * 8  # a whole vector of either width
    FEW = 48  # up to here, comparing all pairs beats partitioning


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


cdef inline void count_below(const int32_t* keys, Py_ssize_t n, int size, vi* ranks) noexcept nogil:
    """For each of `size` keys, how many of the first n are below it."""
    cdef Py_ssize_t i
    cdef int v
    for v in range(size // LANES):
        ranks[v] = vi_set(0)
    for i in range(n):
        for v in range(size // LANES):
            ranks[v] = vi_count_lt(ranks[v], vi_set(keys[i]), vi_load(keys + LANES * v))


cdef inline vd load_of_few(const double* values, Py_ssize_t n, int size, int v, double rest) noexcept nogil:
    """The v-th vector of n values, where size - 16 < n <= size."""
    return vd_load(values + 8 * v) if 8 * v + 16 < size else vd_load_n(values + 8 * v, n - 8 * v, rest)


cdef inline void rank(const double* values, Py_ssize_t n, int size, vd* lanes, vi* ranks) noexcept nogil:
    """Load n <= size values, padded with infinity, and rank them in float32, whose bits are in order too."""
    cdef int32_t[FEW] keys
    cdef int v
    for v in range(size // 8):
        lanes[v] = load_of_few(values, n, size, v, INFINITY)
        vd_store_floats(<float*>&keys[8 * v], vd_abs(lanes[v]))  # -0 is 0
    count_below(keys, n, size, ranks)


cdef inline double kth_of_few(const double* values, Py_ssize_t n, Py_ssize_t k, int size) noexcept nogil:
    """The k-th smallest, or a later one that float32 can't tell from it.

    Never an earlier one: rounding keeps the order, so the k smallest all rank below k.
    """
    cdef vd[FEW] lanes
    cdef vi[FEW] ranks
    cdef vd best = vd_set(0)
    cdef uint64_t first = 0
    cdef int v
    rank(values, n, size, lanes, ranks)
    for v in range(size // LANES):
        first |= <uint64_t>vf_le(to_floats(ranks[v]), vf_set(k - 1)) << LANES * v
    first &= (1ULL << n) - 1
    for v in range(size // 8):
        best = vd_max(best, vd_select(first >> 8 * v & 255, lanes[v], vd_set(0)))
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
    return kth_of_few(sample, 16, min(16, max(1, 17 * k // n + (2 if 4 * k < 3 * n else -1))), 16)


cdef inline void tally(vd x, vd pivot, Py_ssize_t* below, Py_ssize_t* through) noexcept nogil:
    below[0] += count_bits(vd_lt(x, pivot))
    through[0] += count_bits(vd_le(x, pivot))


cdef double kth_smallest(
    const double* values, Py_ssize_t n, Py_ssize_t k, Py_ssize_t slack, double* spare
) noexcept nogil:
    """The k-th smallest (from 1) of n finite values that are not negative, or one of the `slack` after it,
    or one that equals it in float32 (beyond whose range that may be infinity).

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
        return kth_of_few(least, 8, k, FEWEST)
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
        return kth_of_few(values, n, k, 16)
    return kth_of_few(values, n, k, 32) if n <= 32 else kth_of_few(values, n, k, FEW)


cdef bint sort_by_insertion(double* distances, double* rows, Py_ssize_t n, Py_ssize_t moves) noexcept nogil:
    """For pairs that are nearly in order. Gives up, and returns False, after about so many moves."""
    cdef Py_ssize_t i, j
    for i in range(1, n):
        for j in range(i, 0, -1):
            if precedes(distances, rows, j - 1, j):
                break
            distances[j], distances[j - 1] = distances[j - 1], distances[j]
            rows[j], rows[j - 1] = rows[j - 1], rows[j]
            moves -= 1
        if moves < 0:
            return False
    return True


cdef inline void sort_few(double* distances, double* rows, Py_ssize_t n, int size) noexcept nogil:
    cdef double[FEW] old_distances, old_rows
    cdef int32_t[FEW] places, keys
    cdef vd[FEW] lanes
    cdef vi[FEW] ranks
    cdef vi total = vi_set(0)
    cdef Py_ssize_t i
    cdef bint tied
    cdef vd last
    cdef int v
    rank(distances, n, size, lanes, ranks)
    for v in range(size // 8):
        vd_store(&old_distances[8 * v], lanes[v])
        vd_store(&old_rows[8 * v], load_of_few(rows, n, size, v, 0))
    for v in range(size // LANES):
        vi_store(&places[LANES * v], ranks[v])
        total = vi_add(total, ranks[v])
    # Equal keys share a rank, which lowers the total. Padding has rank n.
    tied = vi_sum(total) != n * (n - 1) // 2 + n * (size - n)
    if tied:  # most such ties are true ones, so the rows' numbers settle them, if they are short enough
        last = vd_set(0)
        for v in range(size // 8):
            last = vd_max(last, vd_load(&old_rows[8 * v]))
            vd_store_words(&keys[8 * v], vd_add(vd_load(&old_rows[8 * v]), vd_set(ROUNDER)))
        for i in range(size if vd_le(vd_set(1 << 25), last) else 0):
            keys[i] = i
        for i in range(size):
            keys[i] += places[i] << 25
        count_below(keys, n, size, ranks)
        for v in range(size // LANES):
            vi_store(&places[LANES * v], ranks[v])
    for i in range(n):
        distances[places[i]], rows[places[i]] = old_distances[i], old_rows[i]
    if tied:
        sort_by_insertion(distances, rows, n, n * n)


cdef inline Py_ssize_t sort_spare(Py_ssize_t n) noexcept nogil:
    """The doubles of spare room that sorting n pairs needs: the values set aside, then their masks."""
    return n + 8 + n // 64 + 1


cdef void sort_pairs(
    double* distances, double* rows, Py_ssize_t n, Py_ssize_t k, double* spare
) noexcept nogil:
    """Put the first k of n pairs in order of (distance, row). Distances are finite, and rows distinct."""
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
    if n > 32:
        sort_few(distances, rows, n, FEW)
    elif n > 16:
        sort_few(distances, rows, n, 32)
    elif n > FEWEST:
        sort_few(distances, rows, n, 16)
    elif n > 1:
        sort_few(distances, rows, n, FEWEST)


cdef inline bint precedes(
    const double* distances, const double* rows, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    return (distances[a] < distances[b]) | (distances[a] == distances[b]) & (rows[a] < rows[b])  # no branch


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
