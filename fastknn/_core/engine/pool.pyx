# The collector. A search knows a query only by its pool: it reads `reach`, and offers rows with bounds
# on their keys. Top-k, radius, and exclusion by group all live here.
#
# Invariant: a row whose key exceeds `reach` is not in the answer. It holds because reach is either the
# radius, or (rounding included) the k-th smallest upper bound among admitted rows. Rows whose bound equals
# reach stay in, so ties are decided only by exact distance and row number.
#
# Rounding errors mostly cancel, so a search first takes upper bounds that are only likely (see `caution`).
# Lower bounds are always proven, so no row within the final reach is ever lost. An answer that ends within
# that reach is therefore right (`is_proven`), and any other is searched for again, with proven bounds.

cdef enum:
    OUT_OF_MEMORY = 1
    TOO_FEW_FOUND = 2  # only if an array was given NaN after its check
    BURST = SPAN + 8  # the most that a search may write between two calls of `offered`


# What the pools of one thread share.
cdef struct Bench:
    const Layout* layout  # the segment being searched
    bint exact_keys  # offers carry the contract's own sums, not bounds
    bint in_integers  # the pools have their `bytes` for this segment: see integers.pyx
    double caution  # the share of a byte code's worst error that upper bounds allow for: 1, or a guess
    double* values  # room for 8 rows. Any offer may overwrite it
    uint64_t* masks  # one for each row, if `shares_rows` can come true
    double* spare  # room to select among a pool's offers
    int32_t* tickets  # see network.pyx
    Py_ssize_t ticket_lines
    Backoff sorting  # by tickets
    const int64_t* groups  # by the index's row numbers; NULL if rows aren't excluded by group
    Py_ssize_t k, limit  # limit: the most offers that may wait
    Py_ssize_t patience  # the new offers that are worth a selection
    Py_ssize_t measured  # exact distances taken
    int faults
    const Rows* queries


cdef struct Pool:
    double reach
    Py_ssize_t count, trigger  # offers that wait, and the count at which to tighten
    double* low
    double* high
    double* rows  # the segment's row numbers
    Bench* bench
    Py_ssize_t kept, room  # rows with an exact distance
    Py_ssize_t listed  # rows after those, about to be measured
    double* distances
    double* found  # the index's row numbers
    double* spare
    double worst  # no distance above this is in the answer
    bint in_order, on_heap, is_zero
    Py_ssize_t query  # its row among the queries
    int64_t group  # the one to exclude, if the bench has groups
    int32_t home  # its leaf in the first segment, or -1
    double* values  # the query, as the metrics take it
    double* point
    uint8_t* bytes  # its values less the lowest_byte of the segment, while the bench is in_integers


cdef inline int traits_of_pairs(const Bench* bench) noexcept nogil:
    return bench.layout.rows.traits.flags | bench.queries.traits.flags


cdef inline bint keys_are_whole(const Bench* bench) noexcept nogil:
    return bench.layout.space.family <= CHEBYSHEV and not traits_of_pairs(bench) & FRACTIONAL


cdef inline void start_pool(Pool* pool, const Space* space, double radius) noexcept nogil:
    pool.count = pool.kept = pool.listed = 0
    pool.trigger = min(pool.bench.k, pool.bench.limit)
    pool.reach, pool.worst, pool.in_order = DBL_MAX, radius, True
    if radius < DBL_MAX:
        narrow(pool, space, key_of_distance(space, radius))


cdef inline void narrow(Pool* pool, const Space* space, double key) noexcept nogil:
    pool.reach = min(pool.reach, key * space.stretch + space.pad)


cdef inline bint is_proven(const Pool* pool, const Space* space) noexcept nogil:
    """For a pool that is complete and in order. Half of what `narrow` allows still covers all rounding."""
    cdef double key
    if pool.kept < pool.bench.k:
        return False
    key = key_of_distance(space, pool.distances[pool.kept - 1])
    return key * (1 + space.stretch) / 2 + space.pad / 2 <= pool.reach


cdef inline bint excluded(const Pool* pool, Py_ssize_t row) noexcept nogil:
    return pool.bench.groups != NULL and pool.bench.groups[row] == pool.group


cdef inline bint all_excluded(const Pool* pool, const Layout* layout, Py_ssize_t child) noexcept nogil:
    """Whether every row under tree.children[child] is in the query's own group."""
    return layout.sole_group != NULL and layout.sole_group[child] == pool.group


cdef inline Py_ssize_t first_admitted(const Pool* pool, const Layout* layout, Py_ssize_t row) noexcept nogil:
    """`row` or its first later copy that isn't excluded, or -1."""
    if row < 0 or not excluded(pool, layout.first + row):
        return row
    return -1 if layout.next_copy == NULL else layout.other_group[row]


cdef inline bint ties_lose(const Pool* pool, Py_ssize_t row) noexcept nogil:
    """Whether k rows are kept, and `row` of the index, or any later one, must be nearer to displace one."""
    return pool.kept == pool.bench.k and pool.found[pool.kept - 1] < row


cdef void drop_own_group(Pool* pool, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t i, row, count = start
    for i in range(start, pool.count):
        row = first_admitted(pool, pool.bench.layout, <Py_ssize_t>pool.rows[i])
        pool.low[count], pool.high[count], pool.rows[count] = pool.low[i], pool.high[i], row
        count += row >= 0
    pool.count = count


cdef void count_copies(Pool* pool, Py_ssize_t start) noexcept nogil:
    """A row with k copies sets the reach on its own."""
    cdef const int32_t* later_copies = pool.bench.layout.later_copies
    cdef double[2] bounds = [INFINITY, INFINITY]
    cdef double least = INFINITY
    cdef Py_ssize_t i, k = pool.bench.k
    for i in range(start, pool.count):
        bounds[1] = pool.high[i]
        least = min(least, bounds[later_copies[<Py_ssize_t>pool.rows[i]] + 1 >= k])  # with no branch
    if least < pool.reach:
        narrow(pool, &pool.bench.layout.space, least)
        drop_beyond_reach(pool)


cdef inline void offer(Pool* pool, double low, double high, Py_ssize_t row) noexcept nogil:
    pool.low[pool.count], pool.high[pool.count], pool.rows[pool.count] = low, high, row
    pool.count += low <= pool.reach


cdef inline void offer_lanes(Pool* pool, vd low, vd high, vd rows, unsigned mask) noexcept nogil:
    cdef Py_ssize_t count = pool.count
    mask &= vd_le(low, vd_set(pool.reach))
    vd_store_chosen(pool.low + count, low, mask)
    vd_store_chosen(pool.high + count, high, mask)
    vd_store_chosen(pool.rows + count, rows, mask)
    pool.count = count + count_bits(mask)


cdef inline void offered(Pool* pool, Py_ssize_t start) noexcept nogil:
    """End a burst of offers that began when pool.count was `start`."""
    if pool.bench.groups != NULL:
        drop_own_group(pool, start)
    elif pool.bench.layout.next_copy != NULL:
        count_copies(pool, start)
    if pool.count >= pool.trigger:
        tighten(pool)


cdef inline void drop_beyond_reach(Pool* pool) noexcept nogil:
    cdef Py_ssize_t i, count = pool.count
    pool.count = 0
    for i in range(0, count, 8):
        offer_lanes(
            pool, vd_load(pool.low + i), vd_load(pool.high + i), vd_load(pool.rows + i),
            first_lanes(count - i),
        )


cdef inline void narrow_to_kth(Pool* pool, Py_ssize_t slack) noexcept nogil:
    cdef Bench* bench = pool.bench
    narrow(pool, &bench.layout.space, kth_smallest(pool.high, pool.count, bench.k, slack, bench.spare))


cdef void tighten(Pool* pool) noexcept nogil:
    """Lower the reach by bounds alone. Only if they leave too many offers are some measured."""
    cdef Bench* bench = pool.bench
    if pool.count >= bench.k:
        narrow_to_kth(pool, bench.k // 6)
        drop_beyond_reach(pool)
    if pool.count > bench.limit - (bench.limit - min(bench.k, bench.limit // 2)) // 4:
        settle(&pool, 1, bench.limit // 2)
    pool.trigger = min(bench.limit, max(bench.k, pool.count + max(bench.patience, pool.count // 4) + 1))


cdef bint make_room(Pool* pool, Py_ssize_t more) noexcept nogil:
    """Only a radius or repeated rows can outgrow the room that a pool starts with."""
    cdef Py_ssize_t room = 2 * (pool.kept + more + 8)
    cdef double* block
    if pool.kept + more + 8 <= pool.room:
        return True
    block = NULL if pool.bench.faults else <double*>malloc(8 * (2 * room + sort_spare(room)))
    if block == NULL:
        pool.bench.faults |= OUT_OF_MEMORY
        pool.reach = -1  # end the search
        return False
    memcpy(block, pool.distances, 8 * pool.kept)
    memcpy(block + room, pool.found, 8 * pool.kept)
    if pool.on_heap:
        free(pool.distances)
    pool.distances, pool.found, pool.spare = block, block + room, block + 2 * room
    pool.room, pool.on_heap = room, True
    return True


cdef inline void keep(Pool* pool, double value, Py_ssize_t row) noexcept nogil:
    if value <= pool.worst and (pool.kept + 9 <= pool.room or make_room(pool, 1)):
        pool.distances[pool.kept], pool.found[pool.kept] = value, row
        pool.kept += 1
        pool.in_order = False


cdef inline void put_in_order(Pool* pool) noexcept nogil:
    if not pool.in_order:
        sort_pairs(pool.distances, pool.found, pool.kept, pool.bench.k, pool.spare)
        pool.kept, pool.in_order = min(pool.kept, pool.bench.k), True


cdef inline void trim(Pool* pool) noexcept nogil:
    """Once k rows are measured, keep the first k, and let the last of them set the reach."""
    cdef const Space* space = &pool.bench.layout.space
    if pool.kept >= pool.bench.k:
        put_in_order(pool)
        pool.worst = pool.distances[pool.kept - 1]
        narrow(pool, space, key_of_distance(space, pool.worst))


cdef void sort_run(Pool* pool, Py_ssize_t start, Py_ssize_t needed) noexcept nogil:
    sort_pairs(pool.distances + start, pool.found + start, pool.kept - start, needed, pool.spare)
    pool.kept = min(pool.kept, start + needed)


cdef void keep_copies(Pool* pool, const Layout* layouts, Py_ssize_t n_layouts) noexcept nogil:
    """Follow each row kept by its later copies. A row that k others precede has no copy in the answer."""
    cdef Py_ssize_t i = 0, tied, run_start, row, room, needed, originals, k = pool.bench.k
    cdef double last
    cdef const Layout* layout
    put_in_order(pool)
    originals = pool.kept
    # The full list grows after the originals, a run of equal distances at a time.
    while i < originals and pool.kept - originals < k:
        tied, run_start, needed, last = i, pool.kept, k - (pool.kept - originals), INFINITY
        while i < originals and pool.distances[i] == pool.distances[tied]:
            layout = layouts + n_layouts - 1
            while layout.first > pool.found[i]:
                layout -= 1
            row, room = <Py_ssize_t>pool.found[i] - layout.first, needed - (i - tied)
            while row >= 0 and room > 0 and layout.first + row < last:
                keep(pool, pool.distances[i], layout.first + row)
                row = -1 if layout.next_copy == NULL else first_admitted(pool, layout, layout.next_copy[row])
                room -= 1
            i += 1
            if pool.kept - run_start >= 2 * needed:  # so that many tied rows can't make it k times too long
                sort_run(pool, run_start, needed)
                last = pool.found[pool.kept - 1]
        if i - tied > 1:
            sort_run(pool, run_start, needed)
    pool.kept, pool.in_order = min(pool.kept - originals, k), True
    memmove(pool.distances, pool.distances + originals, 8 * pool.kept)
    memmove(pool.found, pool.found + originals, 8 * pool.kept)


cdef void keep_zero_vectors(Pool* pool, const Layout* layout) noexcept nogil:
    """Under cosine, a zero vector is at distance 1 from everything: add the first k such pairs."""
    cdef Py_ssize_t i, row, taken = 0
    for i in range((layout.rows.n if pool.is_zero else layout.n_zeros) if pool.worst >= 1 else 0):
        row = layout.first + (i if pool.is_zero else layout.zeros[i])
        if not excluded(pool, row):
            keep(pool, 1, row)
            taken += 1
            if taken == pool.bench.k:
                break
