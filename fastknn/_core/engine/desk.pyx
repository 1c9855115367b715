# A call's request, and one thread's working memory for it.

cdef enum:
    LARGEST_BATCH = 480  # queries that share one pass over the cells: enough to hide the memory traffic
    SMALL_BATCH = 60  # where there is no such traffic, their pools stay in the cache too
    RANKED_BATCH = 64  # whole heats on every instruction set
    CACHED_CYCLES = 1 << 14  # a screen this short reads at most 512 KB
    BATCH_BYTES = 12 << 20  # the most pool memory in a batch


# What a call asks for, and where its answers go.
cdef struct Request:
    const Layout* layouts
    Py_ssize_t n_layouts
    Layout queries  # its members, if it has any, count from `start`
    bint drops_own_row  # the queries are the index's rows from queries.first on, and k counts their own
    const int64_t* groups  # the same, but their whole group is excluded
    Post* post  # the same, and their pairs have met (pairs.pyx). NULL: each query searches
    Py_ssize_t turn  # of that meeting
    Py_ssize_t k
    const double* radii  # NULL: top-k
    Py_ssize_t radius_step  # from one query's to the next's: 0 or 1
    double* distances
    int64_t* indices
    Posting* postings  # radius: in place of those two
    Page* pages  # that they point into, once the desks are cleared
    const Entry* order  # of the queries from `start` on. NULL: as they come
    const Table* table  # if the queries try a podium first
    Py_ssize_t ranked  # those that it answered, less those that it left
    bint guesses  # whether upper bounds may be only likely at first
    bint flocks  # whether those that are close together may search the first segment as a flock
    Py_ssize_t batch  # queries searched together
    Py_ssize_t start, stop, items  # the queries, and the tasks that share them or the rows
    Scratch desks
    int threads


cdef struct Desk:
    bint ready, loaded
    bint skims  # scan_room has room for that
    double caution  # for a batch's first search
    Bench bench
    Pool* pools
    Pool** active
    Py_ssize_t n_active, scanned, retried, ranked
    Level* levels
    Guess guess
    Flock* flock
    Podium* podium
    double* scan_room
    Screen* screen
    Page* pages


cdef inline Py_ssize_t wanted(const Request* request) noexcept nogil:
    return 0 if request.radii != NULL else request.k


cdef inline Way way_for(const Request* request, const Layout* layout) noexcept nogil:
    return way_of(layout, request.queries.rows.n, wanted(request))


cdef inline Py_ssize_t most_waiting(const Space* space, Py_ssize_t k, bint screens) noexcept nogil:
    """Bounds leave more offers waiting the wider the rows, as distances crowd together."""
    return 2 * k + 64 + (min(space.d, 512) * (k + 64) // 192 if screens else 0)


cdef Py_ssize_t batch_size(const Request* request, Way way, double shared) noexcept nogil:
    """`way` is the first segment's, and `shared` a query's cycles in passes that a batch can share."""
    cdef const Layout* main = request.layouts
    cdef Py_ssize_t pool_bytes, most = LARGEST_BATCH, n = request.queries.rows.n, k = wanted(request)
    if request.table:
        return RANKED_BATCH
    if not shared:
        return FLOCK if request.flocks or ticket_room(k, k) else 1
    if way == SCAN and pays_to_skim(main, main.n_members, n, k):
        most = MOST_SKIMMED
    elif not main.tree.n_nodes and shared < CACHED_CYCLES:
        most = SMALL_BATCH
    pool_bytes = 40 * most_waiting(&main.space, k, way == SCREEN) + 16 * k + 14 * request.queries.rows.d
    return min(n, most, max(1, BATCH_BYTES // pool_bytes))


cdef inline double first_caution(const Space* space) noexcept nogil:
    """In d columns, independent errors add up to about 1 / sqrt(d) of their worst case."""
    return min(1, 2.5 / sqrt(space.d))


cdef Py_ssize_t furnish(const Request* request, Desk* desk, char* base) noexcept nogil:
    """Lay a desk out from `base` and return its size. With a NULL base, only measure."""
    cdef uintptr_t cursor = <uintptr_t>base
    cdef const Space* space = &request.queries.space
    cdef const Layout* layout
    cdef Py_ssize_t i, batch = request.batch, depth = 0, m = 0, k = wanted(request), masks = 0
    cdef Py_ssize_t limit, waiting, room, lines, letters = request.post.room if request.post else 0
    cdef Py_ssize_t scans = 0, skims = 0  # bytes
    cdef bint screens = request.post != NULL, in_integers = False
    cdef Skim sketch
    cdef Pool pool
    desk.skims = False
    for i in range(request.n_layouts):
        layout = request.layouts + i
        depth, m = max(depth, layout.tree.depth), max(m, layout.projection.m)
        in_integers |= sums_in_integers(layout, &request.queries.rows.traits)
        screens |= way_for(request, layout) == SCREEN
        if way_for(request, layout) == SCAN:
            scans, skims = 8 * scan_room(space, batch), max(skims, carve_skim(&sketch, layout, batch, NULL))
            desk.skims |= pays_to_skim(layout, layout.n_members, batch, k)
    limit = max(most_waiting(space, k, screens), letters)
    waiting, room = limit + BURST, k + limit + BURST + 8
    lines = ticket_room(k, room) if batch > 2 else 0
    for i in range(request.n_layouts if screens or scans else 0):
        if shares_rows(request.layouts + i, min(batch, measured_together(space)) * (limit + BURST)):
            masks = max(masks, request.layouts[i].rows.n)
    carve(&cursor, sizeof(Desk))
    desk.bench = Bench(
        request.layouts, False, False, 1, <double*>carve(&cursor, 64 * space.padded),
        <uint64_t*>carve(&cursor, 8 * masks),
        <double*>carve(&cursor, 8 * (sort_spare(room) + 2 * letters + lines)),  # see follow_tickets
        <int32_t*>carve(&cursor, 4 * LANES * lines), lines, Backoff(0, 0), request.groups, request.k,
        limit, 0, 0, 0, &request.queries.rows,
    )
    desk.pools = <Pool*>carve(&cursor, batch * sizeof(Pool))
    desk.active = <Pool**>carve(&cursor, batch * sizeof(Pool*))
    desk.levels = <Level*>carve(&cursor, 2 * depth * sizeof(Level))
    desk.flock = <Flock*>carve(&cursor, sizeof(Flock) * request.flocks)
    if request.flocks and base != NULL:
        desk.flock.backoff = Backoff(0, 0)
    desk.podium = furnish_podium(&cursor, base != NULL, request.table, k) if request.table else NULL
    desk.scan_room = <double*>carve(&cursor, max(scans, skims * desk.skims))
    desk.screen = furnish_screen(&cursor, base != NULL, space.padded, batch, depth, m) if screens else NULL
    desk.guess, desk.pages = Guess(DBL_MAX, 0.5), NULL
    desk.ready, desk.loaded, desk.scanned, desk.retried, desk.ranked = True, False, 0, 0, 0
    desk.caution = 1
    if screens and request.guesses and k and (space.norm == SQUARES or space.family == MANHATTAN):
        desk.caution = first_caution(space)
    pool.bench, pool.spare, pool.room, pool.on_heap = &desk.bench, desk.bench.spare, room, False
    for i in range(batch):
        pool.values = <double*>carve(&cursor, 8 * space.padded)
        pool.point = <double*>carve(&cursor, 64) if space.family == HAVERSINE else pool.values
        pool.bytes = <uint8_t*>carve(&cursor, space.padded * in_integers)
        pool.low, pool.high = <double*>carve(&cursor, 8 * waiting), <double*>carve(&cursor, 8 * waiting)
        pool.rows = <double*>carve(&cursor, 8 * waiting)
        pool.distances, pool.found = <double*>carve(&cursor, 8 * room), <double*>carve(&cursor, 8 * room)
        if base != NULL:
            desk.pools[i] = pool
    return cursor - <uintptr_t>base


cdef Screen* furnish_screen(
    uintptr_t* cursor, bint real, Py_ssize_t padded, Py_ssize_t batch, Py_ssize_t depth, Py_ssize_t m
) noexcept nogil:
    cdef Screen sketch
    cdef Screen* place = <Screen*>carve(cursor, sizeof(Screen))
    cdef Screen* screen = place if real else &sketch
    cdef Py_ssize_t i, margin = lap_room(max(padded, m)), width = max(padded, m) + 2 * margin
    cdef uint8_t* codes = <uint8_t*>carve(cursor, batch * width) + margin
    cdef Py_ssize_t whole_width = round_up(padded + 4 * LANES, LINE) if m else 0
    cdef uint8_t* whole_codes = <uint8_t*>carve(cursor, batch * whole_width)
    cdef float* floats = <float*>carve(cursor, 4 * batch * padded)
    screen.probes = <Probe*>carve(cursor, batch * sizeof(Probe))
    screen.lists = <Probe**>carve(cursor, (depth + 1) * batch * sizeof(Probe*))
    screen.norms = <double*>carve(cursor, 64 * depth * batch)
    screen.points = <double*>carve(cursor, 8 * batch * m)
    screen.gaps = <double*>carve(cursor, 64 * max(padded, m))
    screen.panel = <int32_t*>carve(cursor, 4 * float_rows(padded) * padded)
    carve_projector(&screen.projector, cursor, padded, m)
    screen.sums = <int32_t*>carve(cursor, 8 * HALF_TILE * STRIP_STEP)
    screen.batch, screen.queued, screen.served, screen.screened = batch, 0, 0, 0
    screen.bytes, screen.debt, screen.looks = Backoff(0, 0), 0, Backoff(0, 0)
    for i in range(TILE_QUERIES):
        screen.hits[i].n = 0
    for i in range(batch if real else 0):
        screen.probes[i].codes, screen.probes[i].floats = codes + i * width, floats + i * padded
        screen.probes[i].whole_codes = whole_codes + i * whole_width
    return place


cdef inline Desk* desk_of(Request* request, int thread) noexcept nogil:
    cdef char* base = scratch_of(&request.desks, thread)
    if not (<Desk*>base).ready:
        furnish(request, <Desk*>base, base)
    return <Desk*>base


cdef int clear_desks(Request* request, Py_ssize_t* work) noexcept nogil:
    """Free what the pools allocated, add up the work done, and return the faults."""
    cdef int faults = 0
    cdef Desk* desk
    cdef Py_ssize_t i
    cdef int thread
    for thread in range(request.threads):
        desk = <Desk*>scratch_of(&request.desks, thread)
        if desk.ready:
            faults |= desk.bench.faults
            work[0] += desk.scanned + (desk.screen.screened if desk.screen != NULL else 0)
            work[1] += desk.bench.measured
            work[2] += desk.retried
            request.ranked += desk.ranked
            move_pages(desk.pages, &request.pages)
            for i in range(request.batch):
                if desk.pools[i].on_heap:
                    free(desk.pools[i].distances)
    return faults
