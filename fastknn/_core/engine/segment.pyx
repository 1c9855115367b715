# A segment: a run of an index's rows, and whatever has been built to search them.
# Building makes a new segment that shares the old one's memory, so a search never sees a change.

cdef struct Fork:
    double at  # points with point[column] < at go to child[0]
    int32_t column, middle
    int32_t[2] child  # a fork, or ~leaf


cdef struct Tree:
    Py_ssize_t d, n_nodes, n_leaves, depth  # no tree: n_nodes is 0
    Fork* forks  # binary, to route a point to its home leaf
    int32_t root  # a fork, or ~leaf
    int32_t* children  # 8 for each node: a node, or ~leaf
    int32_t* parents  # for each node but the root, its place in `children`
    int32_t* leaf_parents
    double* boxes  # for each node and column, the children's 8 lows and 8 highs
    int32_t* starts  # leaf i has the points, or the cells, from starts[i] to starts[i + 1]
    double* columns  # the points, column by column, and then their row numbers
    Py_ssize_t stride


cdef struct Cell:
    const double* origin
    int32_t* panels  # each: the codes of PANEL rows, word by word
    float* steps  # for each row; on a grid, its Code.outside
    float* bases  # these two only under SQUARES
    float* far_bases
    Py_ssize_t first, n  # its slots
    Py_ssize_t lowest_row
    double unit  # the grid's step; or the largest step, wild rows aside. Panels count in this unit
    double widest  # no row is over 256 of these from the origin, in any column of its codes
    double error, size  # the largest Code.error, and the longest vector of codes
    double radius  # size times the mean step, or `longest` if that is less
    double outside  # on a grid: the largest Code.outside, in steps
    double longest  # the largest step times length of codes


cdef struct Projection:
    Py_ssize_t m  # components; 0 if there is no projection
    const float* basis  # d x m, as_panels
    const double* origin
    double gain, noise  # see project.pyx
    char* records  # for each slot, a Record and the codes of the whole row
    Py_ssize_t record_size


cdef enum Ranking:
    BY_COST, ALWAYS, NEVER


cdef struct Layout:
    Space space
    Rows rows
    Py_ssize_t first  # the index's number for row 0
    const double* lengths  # cosine: each row's length
    const int32_t* zeros  # cosine: the zero vectors
    const int32_t* members  # the rows to search: not zero vectors nor later copies. NULL: all rows
    const int32_t* next_copy  # the next row equal to this one, or -1. NULL: copies are searched as rows
    const int32_t* later_copies  # how many next_copy leads to
    const int32_t* other_group  # during a search by groups: see groups.pyx
    const int64_t* sole_group
    Py_ssize_t n_zeros, n_members
    Projection projection
    Tree tree
    Cell* cells
    int32_t* slots  # the row in each slot
    int32_t* sizes  # if the rows are their own codes: each slot's Code.size
    double lowest_code, highest_code  # and the values that a query's codes can hold as they are
    double doubt  # for costs: the rows that byte codes leave to measure in vain, for each neighbour
    Py_ssize_t n_cells, cell_d  # cell_d: columns of the cells' points
    bint eager  # for tests: use what is built, and skim, flock or echo, where that would not pay
    Ranking ranking  # for tests: whether queries try a podium
    bint mixed  # the byte codes are of mixed gaps: see mix.pyx
    bint floats_only  # the cells have no byte codes


cdef inline bint are_own_codes(const Layout* layout) noexcept nogil:
    """Whether Euclidean rows are whole numbers so close together that they need no rounding to be codes."""
    cdef const Traits* traits = &layout.rows.traits
    if layout.space.family != EUCLIDEAN or layout.space.padded >= 32768 or not has_range(traits):
        return False
    return traits.high - traits.low <= 2 * OWN_RANGE + 1 and -2.0**50 < traits.low < 2.0**50


cdef inline bint are_codes_too(const Layout* layout, const Traits* queries) noexcept nogil:
    if not are_own_codes(layout) or not has_range(queries):
        return False
    return layout.lowest_code <= queries.low and queries.high <= layout.highest_code


cdef inline Py_ssize_t member(const Layout* layout, Py_ssize_t i) noexcept nogil:
    return i if layout.members == NULL else layout.members[i]


# A job over a segment's rows or members, a block at a time.
cdef struct Pass:
    const Layout* layout
    Py_ssize_t n, block
    Scratch scratch
    void* out


cdef Pass pass_over(
    list owner, const Layout* layout, Py_ssize_t n, int threads, Py_ssize_t scratch, void* out
) except *:
    cdef Py_ssize_t block = round_up(max(1, 16384 // layout.space.padded), 24)
    return Pass(layout, n, block, scratch_for(owner, threads, scratch), out)


cdef void set_zeros_aside(Layout* layout, int32_t* room) noexcept:
    cdef int32_t* zeros = room + layout.rows.n + 1
    cdef Py_ssize_t row, count = 0
    with nogil:
        for row in range(layout.rows.n):
            room[row - count] = zeros[count] = row
            count += layout.lengths[row] == 0
    layout.members, layout.n_members, layout.zeros, layout.n_zeros = room, layout.rows.n - count, zeros, count


cdef int keep_sample(list owner, Layout* layout, Py_ssize_t n) except -1:
    """Leave at most n members: in order, and at random gaps, so that some are close together too."""
    cdef Py_ssize_t i, skip, at = 0, spare = layout.n_members - n
    cdef uint64_t seed = 0
    cdef int32_t* rows
    if spare > 0:
        rows = <int32_t*>allocate(owner, 4 * n)
        for i in range(n):
            seed = next_random(seed)
            skip = min(<Py_ssize_t>(<int64_t>(seed >> 32) * 2.0**-32 * (1 + 2.0 * spare / (n - i))), spare)
            rows[i], at, spare = member(layout, at + skip), at + skip + 1, spare - skip
        layout.members, layout.n_members = rows, n
    return 0


cdef class Segment:
    cdef Layout layout
    cdef list owner
    cdef readonly cnp.ndarray rows

    def __init__(self, cnp.ndarray X, str metric, double p, Py_ssize_t first, bint copy, n_jobs):
        """Check X's values and, if asked, copy it. Nothing is built: the segment is searched by a scan."""
        cdef Layout* layout = &self.layout
        cdef Rows source = rows_of(X)
        self.owner = []
        self.rows = empty(2, cnp.PyArray_DIMS(X), cnp.PyArray_TYPE(X), source.item_size) if copy else X.view()
        cnp.PyArray_CLEARFLAGS(self.rows, cnp.NPY_ARRAY_WRITEABLE)
        if copy and cnp.PyArray_BASE(self.rows):  # or else a view could be made writable again
            cnp.PyArray_CLEARFLAGS(<cnp.ndarray>cnp.PyArray_BASE(self.rows), cnp.NPY_ARRAY_WRITEABLE)
        layout.space, layout.rows = space_of(metric, p, source.d), rows_of(self.rows)
        layout.first, layout.n_members, layout.doubt = first, source.n, 0.8 if NARROW_SUMS else 0.2
        if layout.space.family == COSINE:
            layout.lengths = <double*>allocate(self.owner, 8 * source.n)
        take_in(X, source, &layout.rows, &layout.space, <double*>layout.lengths, "X", n_jobs)
        if layout.rows.traits.flags & ZERO_ROW:
            set_zeros_aside(layout, <int32_t*>allocate(self.owner, 8 * source.n + 8))

    cdef void* hold(self, cnp.ndarray array) except NULL:
        self.owner.append(array)
        return cnp.PyArray_DATA(array)

    cdef Segment clone(self):
        cdef Segment twin = Segment.__new__(Segment)
        twin.layout, twin.owner, twin.rows = self.layout, list(self.owner), self.rows
        return twin

    def sample(self, Py_ssize_t n):
        cdef Segment part = self.clone()
        keep_sample(part.owner, &part.layout, n)
        return part

    def with_doubt(self, double doubt):
        cdef Segment twin = self.clone()
        twin.layout.doubt = doubt
        return twin

    def eager(self):
        cdef Segment twin = self.clone()
        twin.layout.eager = True
        return twin

    def ranking(self, bint always):
        cdef Segment twin = self.clone()
        twin.layout.ranking = ALWAYS if always else NEVER
        return twin

    @property
    def first(self):
        return self.layout.first

    @property
    def shape(self):
        """(members, columns of a point)."""
        return self.layout.n_members, self.layout.space.d

    @property
    def doubt(self):
        return self.layout.doubt

    @property
    def is_own_codes(self):
        return are_own_codes(&self.layout)

    @property
    def scan_cycles(self):
        """For one query, in float64."""
        return self.layout.n_members * cycles_to_scan(&self.layout)

    @property
    def build_cycles(self):
        """For its first structure."""
        return cycles_to_build(&self.layout, self.layout.n_members)

    def gains_from_cells(self, Py_ssize_t n_queries, Py_ssize_t k):
        """Whether such a call would cost less on the screen than in a scan, if no box prunes."""
        cdef Py_ssize_t n = self.layout.n_members
        return cost_of_screen(&self.layout, n, k) < cost_unbuilt(&self.layout, n, n_queries, k)

    def gain_from_flocks(self, Py_ssize_t n_queries, Py_ssize_t k):
        """For a tree, in one call."""
        return gain_from_flocks(&self.layout, n_queries, k)

    @property
    def measuring_cycles(self):
        """Roughly, for each row that bounds leave in doubt."""
        cdef const Space* space = &self.layout.space
        return 160 + space.d * (1 if space.family != MINKOWSKI else 3 if is_small_power(space.p) else 50)

    @property
    def norm(self):
        """The norm that compares points."""
        if self.layout.space.family == MINKOWSKI:
            return "products" if multiplies_out(&self.layout.space) else "powers"
        return ("squares", "absolutes", "largest")[<int>self.layout.space.norm]
