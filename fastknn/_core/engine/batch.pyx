# The steps that answer a batch of queries at a desk, and the tasks that threads run them in.

cdef inline Py_ssize_t query_at(const Request* request, Py_ssize_t i) noexcept nogil:
    i -= request.start
    return request.start + member(&request.queries, i if request.order == NULL else request.order[i].at)


cdef void load_batch(const Request* request, Desk* desk, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef const Layout* queries = &request.queries
    cdef Py_ssize_t i, query
    cdef double radius
    cdef Pool* pool
    desk.n_active, desk.loaded, desk.bench.caution = 0, True, desk.caution
    for i in range(n):
        pool, query = desk.pools + i, query_at(request, start + i)
        radius = request.radii[query * request.radius_step] if request.radii else INFINITY
        start_pool(pool, &queries.space, radius)
        pool.query, pool.group = query, 0 if request.groups == NULL else request.groups[queries.first + query]
        pool.home = -1 if request.order == NULL else request.order[start + i - request.start].key
        pool.is_zero = not read_values(queries, query, pool.values)
        if queries.space.family == HAVERSINE:
            point_on_sphere(pool.values, pool.point)
            pool.values[2] = cos(pool.values[0])
        desk.active[desk.n_active] = pool
        desk.n_active += not pool.is_zero


cdef inline void turn_to(Desk* desk, const Layout* layout) noexcept nogil:
    cdef Py_ssize_t q
    desk.bench.layout, desk.bench.in_integers = layout, sums_in_integers(layout, &desk.bench.queries.traits)
    for q in range(desk.n_active if desk.bench.in_integers else 0):
        store_as_bytes(layout, desk.active[q].values, desk.active[q].bytes)


cdef bint settle_batch(Desk* desk) noexcept nogil:
    """False if it was interrupted, which leaves offers that no other segment may meet."""
    cdef Py_ssize_t q = 0, n = desk.n_active
    cdef const Space* space = &desk.bench.layout.space
    cdef Py_ssize_t together = n if n <= 1 else ceil_div(n, ceil_div(n, measured_together(space)))
    while q < n and not (n > 16 and stopped()):
        settle(desk.active + q, min(together, n - q), 0)
        q += together
    return q >= n


cdef void scan_share(const Request* request, Desk* desk, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Layout* layout = desk.bench.layout
    cdef Py_ssize_t q, n = desk.n_active
    desk.scanned += n * (stop - start)
    for q in range(n):
        desk.active[q].trigger = min(desk.bench.limit, 2 * request.k)
    if desk.skims and n <= MOST_SKIMMED and starts_by_skim(&desk.bench, stop - start, n, wanted(request)):
        desk.bench.exact_keys = False
        start = skim_rows(desk.active, n, wanted(request), layout, start, stop, desk.scan_room)
        if not settle_batch(desk):
            return
        desk.bench.exact_keys = True
    search_rows(desk.active, n, layout, start, stop, desk.scan_room)


cdef inline void walk_batch(const Request* request, Desk* desk, const Layout* layout) noexcept nogil:
    cdef bint is_first = layout == request.layouts
    cdef bint in_order = is_first and request.order != NULL
    cdef bint flocks = in_order and request.flocks, guesses = in_order and wanted(request) >= BLOCK
    cdef Py_ssize_t i, q, n
    cdef Pool** pools
    cdef unsigned left
    for i in range(ceil_div(desk.n_active, FLOCK)):
        pools, n = desk.active + i * FLOCK, min(desk.n_active - i * FLOCK, FLOCK)
        left = (1 << n) - 1
        if flocks and n == FLOCK and are_fit_to_flock(desk.flock, layout, pools):
            left = search_as_flock(desk.flock, pools)
            desk.scanned += desk.flock.scanned
        while left:
            q, left = first_bit(left), left & (left - 1)
            if guesses:
                desk.scanned += search_tree_by_guess(pools[q], layout, desk.levels, &desk.guess)
            else:
                desk.scanned += search_tree(pools[q], layout, pools[q].home if is_first else -1, desk.levels)


cdef void search_batch(
    const Request* request, Desk* desk, Py_ssize_t piece, Py_ssize_t pieces
) noexcept nogil:
    """Search one of `pieces` shares of every segment, and measure what is offered."""
    cdef const Layout* layout
    cdef Py_ssize_t i, n = desk.n_active
    cdef Way way
    for i in range(request.n_layouts if n else 0):
        layout = request.layouts + i
        turn_to(desk, layout)
        way = way_for(request, layout)
        desk.bench.exact_keys = way != SCREEN and layout.space.family < MINKOWSKI
        desk.bench.patience = request.k // 2 if way != SCAN else request.k + 8  # a scan's offers cost little
        if way == SCREEN:
            desk.screen.layout, desk.screen.piece, desk.screen.pieces = layout, piece, pieces
            search_cells(desk.screen, desk.active, n)
        elif way == WALK:
            if piece == 0:
                walk_batch(request, desk, layout)
        else:
            scan_share(
                request, desk, piece * layout.n_members // pieces, (piece + 1) * layout.n_members // pieces
            )
        if not settle_batch(desk):
            return


cdef void meet_pairs(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Request* request = <Request*>context
    cdef Desk* desk = desk_of(request, thread)
    meet_blocks(request.post, desk.screen, 2 * request.threads, request.turn, item, desk.bench.spare)


cdef void collect_batch(const Request* request, Desk* desk) noexcept nogil:
    cdef Py_ssize_t q
    desk.bench.caution, desk.bench.exact_keys = min(request.post.caution, 0.5), False  # below 1: a guess
    turn_to(desk, request.layouts)
    for q in range(desk.n_active):
        collect(request.post, desk.active[q])
    settle_batch(desk)


cdef inline void write_pairs(
    const Pool* pool, Py_ssize_t start, Py_ssize_t stop, double* distances, int64_t* indices
) noexcept nogil:
    cdef const double* nearest = pool.distances
    cdef const double* found = pool.found
    cdef Py_ssize_t i
    cdef double shifted
    cdef int64_t bits
    for i in range(start, stop):
        shifted = found[i] + ROUNDER  # unlike a cast, this has vector instructions everywhere
        memcpy(&bits, &shifted, 8)
        distances[i], indices[i] = nearest[i], bits & INT32_MAX


cdef bint deliver(const Request* request, Desk* desk, Pool* pool) noexcept nogil:
    """Write out a pool's answer, unless it rests on a wrong guess."""
    cdef double* distances
    cdef int64_t* indices
    cdef Py_ssize_t i, own = 0, query = pool.query, width = request.k - request.drops_own_row
    for i in range(request.n_layouts):
        if request.layouts[i].next_copy != NULL:
            keep_copies(pool, request.layouts, request.n_layouts)
            break
    if request.queries.space.family == COSINE:
        for i in range(request.n_layouts):
            keep_zero_vectors(pool, request.layouts + i)
    put_in_order(pool)
    if pool.bench.caution < 1 and not is_proven(pool, &request.queries.space):
        return False
    if request.radii == NULL:
        distances, indices = request.distances + query * width, request.indices + query * width
        if pool.kept < request.k:
            pool.bench.faults |= TOO_FEW_FOUND
            return True
    else:
        distances = room_on_page(&desk.pages, 2 * pool.kept)
        if distances == NULL:
            pool.bench.faults |= OUT_OF_MEMORY
            return True
        indices, request.postings[query] = <int64_t*>(distances + pool.kept), Posting(distances, pool.kept)
    if not request.drops_own_row:
        write_pairs(pool, 0, pool.kept, distances, indices)
        return True
    while own < width and pool.found[own] != request.queries.first + query:  # copies may crowd it out
        own += 1
    write_pairs(pool, 0, own, distances, indices)
    write_pairs(pool, own + 1, pool.kept, distances - 1, indices - 1)
    return True


cdef void answer_batch(const Request* request, Desk* desk, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t left
    load_batch(request, desk, start, n)
    if request.table and desk.n_active:
        desk.scanned += desk.n_active * request.layouts.n_members
        left = hold_heats(desk.podium, desk.active, desk.n_active)
        desk.ranked, desk.n_active = desk.ranked + desk.n_active - 2 * left, left
    if request.post:
        collect_batch(request, desk)
    else:
        search_batch(request, desk, 0, 1)
    deliver_batch(request, desk, n)


cdef void deliver_batch(const Request* request, Desk* desk, Py_ssize_t n) noexcept nogil:
    """Queries whose guess was wrong search again first."""
    cdef Py_ssize_t i
    desk.n_active = 0
    for i in range(n):
        desk.active[desk.n_active] = desk.pools + i
        desk.n_active += not deliver(request, desk, desk.pools + i)
    if desk.n_active:
        if 32 * (desk.n_active - 1) >= n:
            desk.caution = min(1, 2 * desk.caution)
        desk.bench.caution = 1
        desk.retried += desk.n_active
        for i in range(desk.n_active):
            start_pool(desk.active[i], &request.queries.space, INFINITY)
        search_batch(request, desk, 0, 1)
        for i in range(desk.n_active):
            deliver(request, desk, desk.active[i])


cdef void answer_queries(void* context, Py_ssize_t item, int thread) noexcept nogil:
    """A task that takes a share of the queries."""
    cdef Request* request = <Request*>context
    cdef Desk* desk = desk_of(request, thread)
    cdef Py_ssize_t total = request.stop - request.start, i, n, ahead, k = request.k - request.drops_own_row
    cdef Py_ssize_t start = request.start + share_start(total, item, request.items)
    cdef Py_ssize_t stop = request.start + share_start(total, item + 1, request.items)
    while start < stop:
        n = min(request.batch, stop - start)
        for i in range(start + FLOCK, min(start + FLOCK + n, stop) if n <= FLOCK and request.order else 0):
            ahead = query_at(request, i)
            prefetch_row(&request.queries.rows, ahead)
            if request.radii == NULL:
                prefetch_bytes(request.distances + ahead * k, 8 * min(k, 128))
                prefetch_bytes(request.indices + ahead * k, 8 * min(k, 128))
            else:
                prefetch(request.postings + ahead)
                prefetch(request.radii + ahead * request.radius_step)
        answer_batch(request, desk, start, n)
        start += n
        if desk.bench.faults or (start & 31 < n or request.k > 1000) and stopped():
            return


cdef inline Py_ssize_t share_start(Py_ssize_t total, Py_ssize_t item, Py_ssize_t items) noexcept nogil:
    """Shares are equal, and whole tiles where that leaves enough of them."""
    if items == 1:
        return item * total
    if total < 4 * TILE_QUERIES * items:
        return item * total // items
    return min(total, item * ceil_div(total, TILE_QUERIES) // items * TILE_QUERIES)


cdef void answer_from_rows(void* context, Py_ssize_t item, int thread) noexcept nogil:
    """A task that takes a share of the rows, for one batch. The thread's pools carry over to its next."""
    cdef Request* request = <Request*>context
    cdef Desk* desk = desk_of(request, thread)
    if not desk.loaded:
        load_batch(request, desk, request.start, request.stop - request.start)
    search_batch(request, desk, item, request.items)


cdef void deliver_merged(void* context, Py_ssize_t _item, int _thread) noexcept nogil:
    """Pour every thread's pools into those of the first that took a share, and deliver them.

    Each lost no row of its shares within its own reach, so together they lost none within the least.
    """
    cdef Request* request = <Request*>context
    cdef Desk* first = NULL
    cdef Desk* desk
    cdef Py_ssize_t q, i
    cdef int thread
    for thread in range(request.threads):
        desk = <Desk*>scratch_of(&request.desks, thread)
        if desk.ready and desk.loaded:
            desk.loaded = False
            first = desk if first == NULL else first
            for q in range(request.stop - request.start if desk != first else 0):
                first.pools[q].reach = min(first.pools[q].reach, desk.pools[q].reach)
                for i in range(desk.pools[q].kept):
                    keep(first.pools + q, desk.pools[q].distances[i], <Py_ssize_t>desk.pools[q].found[i])
    deliver_batch(request, first, request.stop - request.start)
