# The entry points: a Searcher answers queries from a fixed list of segments, and shares out the work.

cdef enum:
    RANKED_SHARE = 1024  # queries to a task, which may end in part of a heat
    ORDERED_TOGETHER = 1 << 19  # queries put in order of home leaf at a time

VECTOR_LANES = LANES


cdef class Queries:
    """Rows whose values have been checked."""

    cdef cnp.ndarray array
    cdef Rows rows


cdef class Searcher:
    cdef readonly tuple segments
    cdef readonly Py_ssize_t n_rows
    cdef public double asked  # the sum of `weight` over the calls so far
    cdef public double review_at  # when `asked` passes this, the segments deserve more structure
    cdef list owner
    cdef Layout* layouts
    cdef Py_ssize_t n_layouts
    cdef Py_ssize_t[3] counts
    cdef double share  # of the rows, that the screen has lately looked at
    cdef const Table* table  # made for the first podium
    cdef bint ranks_fail  # a podium left most queries of a trial, or of a call
    cdef Py_ssize_t tried_k
    cdef Backoff guessing  # for calls too short to grow cautious on their own

    def __init__(self, segments):
        cdef Segment segment
        self.segments, self.owner, self.share = tuple(segments), [], 0.25
        self.layouts = <Layout*>allocate(self.owner, len(self.segments) * sizeof(Layout))
        for segment in self.segments:
            self.layouts[self.n_layouts] = segment.layout
            self.n_layouts += 1
            self.n_rows += segment.layout.rows.n

    @property
    def work(self):
        """So far: (pairs looked at, rows measured after bounds, queries searched twice)."""
        return self.counts[0], self.counts[1], self.counts[2]

    cdef bint may_rank(self, Py_ssize_t n, Py_ssize_t k) except -1:
        """Whether n queries do best on a podium. If they may, this makes its table."""
        cdef const Layout* main = self.layouts
        if self.n_layouts > 1 or main.ranking == NEVER or not fits_podium(main, k):
            return False
        if main.ranking == BY_COST and (self.ranks_fail or not pays_to_rank(main, self.table, n, k)):
            return False
        if self.table == NULL:
            self.table = read_table(self.owner, main)
        if self.tried_k != k and main.ranking == BY_COST:
            self.ranks_fail, self.tried_k = not passes_trial(self.table, k), k
        return main.ranking == ALWAYS or not self.ranks_fail

    cpdef double weight(self, Py_ssize_t n, Py_ssize_t k) except -1:
        """What a call with n queries adds to `asked`."""
        if self.may_rank(n, k):
            return weight_of_ranking(self.layouts, n, k)
        return weight_of_call(self.layouts, self.n_rows, n, k)

    cdef int answer(self, Request* request, object n_jobs, object progress) except -1:
        """Answer request.queries.rows, a run of queries at a time."""
        cdef const Layout* main = request.layouts
        cdef Rows rows = request.queries.rows
        cdef Py_ssize_t i, looked, retried, n = rows.n, k = wanted(request)
        cdef double each, cycles = 0, shared = 0
        cdef int threads, faults
        cdef bint by_rows, counts_on_ranks = self.may_rank(n, k)
        cdef bint is_short = k and n < 16 and way_for(request, main) == SCREEN
        cdef Way way
        cdef Desk sketch
        cdef list owner = None
        cdef void* block = NULL
        request.n_layouts, request.guesses = self.n_layouts, not is_short or is_due(&self.guessing)
        for i in range(self.n_layouts):
            way = way_for(request, self.layouts + i)
            each = cycles_per_query(self.layouts + i, way, k, self.share)
            cycles, shared = cycles + each, shared + (0 if way == WALK else each)
        if counts_on_ranks and not (request.groups or request.post or rows.traits.flags & TINY):
            request.table = self.table
            cycles, shared = cost_of_ranks(main, n, k) + 100 + 2 * rows.d, 0
        threads = threads_for(n_jobs, n * (cycles + 100 * k))
        way = way_for(request, main)
        request.flocks = way == WALK and pays_to_flock(main, n, k)
        request.batch = batch_size(request, way, shared)
        by_rows = n <= request.batch and not request.post
        by_rows = by_rows and splits_rows(main, way, n, k, threads, shared, self.share)
        if not by_rows:
            threads = min(threads, n)
            request.batch = min(request.batch, round_up(ceil_div(n, threads), TILE_QUERIES))
        request.threads = threads
        request.desks.size = round_up(furnish(request, &sketch, NULL), 2 * LINE)
        if threads * request.desks.size >= LARGE:
            owner = []
            request.desks.base = <char*>allocate(owner, threads * request.desks.size)
        else:
            block = malloc(threads * request.desks.size + LINE)
            if block == NULL:
                raise MemoryError
            request.desks.base = <char*>round_up(<Py_ssize_t>block, LINE)
        for i in range(threads):
            (<Desk*>scratch_of(&request.desks, i)).ready = False
        try:
            for i in range(2 * threads if request.post else 0):
                request.turn, report = i, within_share(progress, i, 1, 2 * threads + 1)
                run(meet_pairs, request, threads if i else 2 * threads, threads, report)
            if request.post:
                progress = within_share(progress, 2 * threads, 1, 2 * threads + 1)
            if by_rows:
                request.start, request.stop = 0, n
                request.items = threads * <Py_ssize_t>(1 + n * shared / threads / 1e8)
                run(answer_from_rows, request, request.items, threads, progress)
                run(deliver_merged, request, 1, 1)
            elif n == 1:
                request.start, request.stop, request.items = 0, 1, 1
                run(answer_queries, request, 1, 1, progress)
            else:
                self.share_queries(request, cycles + 100 * k, progress)
        finally:
            looked, retried = self.counts[0], self.counts[2]
            faults = clear_desks(request, self.counts)
            free(block)
        if way == SCREEN and main.tree.n_nodes and not request.table:
            self.share = (3 * self.share + (self.counts[0] - looked) / <double>main.n_members) / (3 + n)
        if is_short and request.guesses:
            note_try(&self.guessing, 8 * (self.counts[2] - retried) > n)
        if counts_on_ranks and request.ranked <= 0:  # the call has weighed too little
            self.ranks_fail = True
            self.asked += weight_of_call(main, self.n_rows, n, k)
        if faults & OUT_OF_MEMORY:
            raise MemoryError("not enough memory for the neighbours found")
        if faults:
            raise RuntimeError("the queries, or rows indexed with copy=False, were changed while in use")
        return 0

    cdef int share_queries(self, Request* request, double cycles, object progress) except -1:
        cdef const Layout* main = request.layouts
        cdef Py_ssize_t first = 0, n, total = request.queries.rows.n
        cdef Py_ssize_t each = request.batch if request.batch > FLOCK else 256
        cdef int threads = request.threads
        cdef const int32_t* firsts
        cdef Layout part
        cdef list owner
        if request.table:
            each = RANKED_SHARE
        while first < total:
            part, owner, firsts = request.queries, [], NULL
            part.rows.data += first * part.rows.row_step
            part.rows.n = part.n_members = min(ORDERED_TOGETHER, total - first)
            if repeats_often(request, &part, cycles, threads):
                firsts = find_firsts(owner, &part, threads)
                keep_firsts(owner, &part, firsts)
            n = part.n_members
            request.start, request.stop, request.order = first, first + n, NULL
            if main.tree.n_leaves > 1 and n >= 32 and not request.table:
                part.tree, part.projection = main.tree, main.projection
                request.order = order_queries(owner, &part, request.flocks, threads)
            request.items = min(n, round_up(ceil_div(n, each), threads))
            request.queries.members, report = part.members, within_share(progress, first, part.rows.n, total)
            run(answer_queries, request, request.items, threads, report)
            request.queries.members = NULL
            if firsts:
                echo(request, firsts, part.rows.n)
            first += ORDERED_TOGETHER
        return 0

    cdef Rows check_rows(self, cnp.ndarray Q, object n_jobs) except *:
        cdef Rows rows = rows_of(Q)
        if rows.d != self.layouts.rows.d:
            raise ValueError(f"Q has {rows.d} columns, but the index has {self.layouts.rows.d}")
        take_in(Q, rows, &rows, &self.layouts.space, NULL, "Q", n_jobs)
        return rows

    def checked(self, cnp.ndarray Q, n_jobs):
        """Q, for any searcher of the same index."""
        cdef Queries queries = Queries.__new__(Queries)
        queries.array, queries.rows = Q, self.check_rows(Q, n_jobs)
        return queries

    def count_distinct(self, Queries queries not None, n_jobs):
        """About how many of the queries `query` would search for. A few are not worth a look."""
        cdef Request request
        self.start_request(&request, queries.rows)
        request.queries.n_members = n = queries.rows.n
        return n if n < 128 else int(sample_repeats(request.queries, n_jobs).distinct)

    cdef void start_request(self, Request* request, Rows rows) noexcept:
        memset(request, 0, sizeof(Request))
        request.layouts, request.queries.space, request.queries.rows = self.layouts, self.layouts.space, rows

    cdef tuple nearest(self, Rows rows, Py_ssize_t k, n_jobs, progress):
        cdef Request request
        self.start_request(&request, rows)
        found = empty_answer(&request, rows.n, k)
        if rows.n:
            self.answer(&request, n_jobs, progress)
        return found

    def query(self, Queries queries not None, Py_ssize_t k, n_jobs, progress):
        return self.nearest(queries.rows, k, n_jobs, progress)

    def query_if_plain(self, Q, k, n_jobs):
        """The short cut for everyday arguments. None if they need a closer look, or a review is due."""
        cdef Rows rows
        if not (cnp.PyArray_CheckExact(Q) and type(k) is int and describe(<cnp.ndarray>Q, &rows)):
            return None
        if not 1 <= k <= self.n_rows or self.asked + self.weight(rows.n, k) > self.review_at:
            return None
        rows = self.check_rows(<cnp.ndarray>Q, n_jobs)
        self.asked += self.weight(rows.n, k)
        return self.nearest(rows, k, n_jobs, None)

    def pairing_gap(self, Py_ssize_t k):
        """How far beyond a row's k-th neighbour its mailbox would reach. Infinite if it can have none."""
        if self.n_layouts > 1 or way_of(self.layouts, self.n_rows, k + 1) != SCREEN:
            return INFINITY
        return pairing_error(self.layouts) * (1 + first_caution(&self.layouts.space))

    def query_self(self, Py_ssize_t k, const int64_t[::1] groups, Py_ssize_t letters, n_jobs, progress):
        """Given a finite pairing_gap, and mailboxes of over k `letters`, each pair is summed only once."""
        cdef Request request
        cdef Post post
        cdef Py_ssize_t i
        cdef list owner = []
        self.start_request(&request, self.layouts.rows)
        found = empty_answer(&request, self.n_rows, k)
        request.drops_own_row = groups is None
        request.k += request.drops_own_row
        if groups is not None:
            request.groups = &groups[0]
            request.layouts = with_groups(owner, self.layouts, self.n_layouts, request.groups)
        if letters:
            post.layout, post.groups = request.layouts, request.groups
            post.k, post.room = k, round_up(letters, 8)
            post.caution = first_caution(&self.layouts.space)
            with suppress(MemoryError):  # each row can search instead
                open_post(owner, &post)
                request.post = &post
        for i in range(self.n_layouts):
            request.queries.rows, request.queries.first = self.layouts[i].rows, self.layouts[i].first
            request.order = NULL
            n = request.queries.rows.n
            self.answer(&request, n_jobs, within_share(progress, request.queries.first, n, self.n_rows))
            request.distances += request.queries.rows.n * k
            request.indices += request.queries.rows.n * k
        return found

    def query_radius(self, Queries queries not None, cnp.ndarray radii not None, n_jobs, progress):
        """`radii` is contiguous float64: one, or one for each query."""
        cdef Request request
        cdef Py_ssize_t n = queries.rows.n
        cdef list owner = []
        self.start_request(&request, queries.rows)
        request.k, request.postings = self.n_rows + 1, <Posting*>allocate(owner, n * sizeof(Posting))
        request.radii, request.radius_step = <double*>cnp.PyArray_DATA(radii), cnp.PyArray_SIZE(radii) > 1
        try:
            if n:
                self.answer(&request, n_jobs, progress)
            return joined(request.postings, n, n_jobs)
        finally:
            free_pages(request.pages)


cdef tuple empty_answer(Request* request, Py_ssize_t n, Py_ssize_t k):
    cdef cnp.npy_intp[2] shape = [n, k]
    cdef cnp.ndarray distances = empty(2, shape, cnp.NPY_FLOAT64, 8)
    cdef cnp.ndarray indices = empty(2, shape, cnp.NPY_INT64, 8)
    request.k, request.distances = k, <double*>cnp.PyArray_DATA(distances)
    request.indices = <int64_t*>cnp.PyArray_DATA(indices)
    return distances, indices


def within_share(progress, start, n, total):
    """Report the progress of n of the queries as progress of them all."""
    return progress and (lambda share: progress((start + share * n) / total))


def first_of_pairs(double[:, ::1] distances, double[:, ::1] rows, Py_ssize_t k):
    """Put the first k (distance, row) pairs of each line in order, in place."""
    cdef double[::1] spare = np.empty(sort_spare(distances.shape[1]))
    cdef Py_ssize_t i
    with nogil:
        for i in range(distances.shape[0]):
            sort_pairs(&distances[i, 0], &rows[i, 0], distances.shape[1], k, &spare[0])
