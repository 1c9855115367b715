# Which way a call searches a segment, from rough costs in CPU cycles. No answer depends on them.

cdef enum Way:
    SCAN, WALK, SCREEN


cpdef enum:  # _plan.py shares these
    TREE_COLUMNS = 5  # up to here a tree wins on any data
    TRIAL_COLUMNS = 32  # the most that _plan.py tries one on
    PYTHON_CYCLES = 200_000  # the fixed cost of one step of planning or building


cdef inline double cycles_to_scan(const Layout* layout) noexcept nogil:
    """For each row and query, in float64."""
    return (layout.space.d + 2) * 2.4 / LANES


cdef inline double cycles_to_skim(const Layout* layout, Py_ssize_t n_queries) noexcept nogil:
    """The same in float32."""
    cdef Py_ssize_t batch = min(n_queries, MOST_SKIMMED)
    cdef double d = layout.space.d, tile = (d + 3) * (0.65 if layout.space.norm == SQUARES else 1)
    return (ceil_div(batch, LANES) * tile + (0 if skims_in_place(layout) else 6 + d / 4)) / batch


cdef inline bint pays_to_skim(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    """Against a float64 scan of n rows. k is 0 for a radius, whose answers may be any share of the rows."""
    cdef double d = layout.space.d, saved
    if layout.space.family >= MINKOWSKI or n_queries == 0:
        return False
    if layout.lengths != NULL and layout.rows.traits.flags & TINY:  # a length may have no inverse
        return False
    saved = cycles_to_scan(layout) - cycles_to_skim(layout, n_queries)
    if layout.rows.n * d * layout.rows.item_size > 1 << 24 and not scans_in_place(layout, n_queries):
        saved += d * min(layout.rows.item_size, 4) / 4 / n_queries  # the scan waits for memory as it converts
    saved *= n
    return layout.eager or k > 0 and d > 1 and saved > k * (25 + 0.6 * d) + 1000 / n_queries


cdef inline bint screens_exactly(const Layout* layout) noexcept nogil:
    return are_own_codes(layout) or layout.space.family == MANHATTAN and has_range(&layout.rows.traits)


cdef inline double share_of_scan(const Layout* layout, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """The cost of bounding and measuring k rows, over that of a scan of all n. k is 0 for a radius."""
    cdef Py_ssize_t d = layout.space.d
    cdef double scan = 12 + d * (1 if LANES == 16 else 1.5)  # it gains more than the screen from wide vectors
    return k * (250.0 if screens_exactly(layout) else 500.0 + 3 * d) / (n * scan)


cdef inline double cycles_to_screen(const Layout* layout, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """For each query, on n rows. Bytes cost more than float32 to set up, and leave more doubt."""
    cdef double d = layout.space.d, coarse = 1 if NARROW_SUMS else 0.25
    cdef double doubt = 0 if screens_exactly(layout) else coarse * (20 + d / 2)
    return n * (d + 12) * 0.22 / LANES + 500 + (1.5 + 2.5 * coarse) * d + k * doubt


cdef inline double screen_gain(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    return n * cycles_to_skim(layout, n_queries) - cycles_to_screen(layout, n, k)


cdef inline double cycles_to_build(const Layout* layout, Py_ssize_t n) noexcept nogil:
    """Placing a grid takes one more pass over the rows."""
    return n * (50.0 + layout.space.d * (2 if layout.space.norm == SQUARES else 3)) + PYTHON_CYCLES


cdef inline double cycles_to_rank(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    """For each query, on a podium."""
    cdef double d = layout.space.d, tile = d * (0.6 if layout.space.norm == SQUARES else 1.1)
    cdef double lanes = round_up(n_queries, HEAT) * (tile + 1.5 + 0.55 * places_for(k)) / LANES
    return layout.n_members * (lanes + 30 + 3 * d) / n_queries


cdef inline double cycles_once_built(const Layout* layout, Py_ssize_t k) noexcept nogil:
    """What a podium has to beat on a small table: a tree, or else a pool's work and the screen's."""
    cdef double d = layout.space.d
    if d <= TREE_COLUMNS or layout.tree.n_nodes and not layout.n_cells:
        return min(130 + d * d * (18 + k / 3.0), 600 + 80 * k)
    return 400 + 100 * k + cycles_to_screen(layout, layout.n_members, k)


cdef inline bint pays_to_rank(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    cdef const Traits* traits = &layout.rows.traits
    cdef Py_ssize_t n = layout.n_members
    cdef double others
    if n_queries < 48 or not fits_podium(layout, k):
        return False
    if has_range(traits) and (traits.high - traits.low < 8 or layout.space.norm == LARGEST):  # too many ties
        return False
    others = cycles_once_built(layout, k)
    if not (layout.n_cells or layout.tree.n_nodes):
        others += cycles_to_build(layout, n) / n_queries
    others = min(others, 400 + 100 * k + n * cycles_to_skim(layout, n_queries))
    return cycles_to_rank(layout, n_queries, k) < others


cdef inline Way way_of(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t n = layout.n_members
    if not layout.n_cells:
        return WALK if layout.tree.n_nodes else SCAN
    if layout.floats_only or layout.eager:
        return SCREEN
    if share_of_scan(layout, layout.rows.n, k) > 1:
        return SCAN
    if n_queries < LANES or layout.tree.n_nodes or not pays_to_skim(layout, n, n_queries, k):
        return SCREEN
    return SCREEN if screen_gain(layout, n, n_queries, k) > 0 else SCAN


cdef double cycles_per_query(const Layout* layout, Way way, Py_ssize_t k) noexcept nogil:
    """Only to decide on threads, and on looking for equal queries."""
    cdef double n = layout.n_members
    if layout.floats_only:
        return n * layout.cell_d
    if way == SCREEN:
        return n * (layout.cell_d + 8) / (128 if layout.tree.n_nodes else 32)
    if way == WALK:
        return layout.space.d * (300 + 20 * min(n, k))
    return n * (layout.space.d + 4) / 2


cdef double weight_of_call(const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k) noexcept:
    """How far a call on n rows goes to repay a build, in queries that scan them in float64.

    Reading the rows at all costs about 4. The larger k is, the less of a scan any structure saves.
    """
    cdef double d = layout.space.d, saved = 1, gain, build
    cdef bint may_walk = d <= TRIAL_COLUMNS and 3 * k <= n
    if layout.space.family != MINKOWSKI:
        saved -= share_of_scan(layout, n, k)
    saved = min(max(1.25 * saved, 0.625 * may_walk), 1)
    if n_queries > 1 and pays_to_skim(layout, n, n_queries, k):
        gain = n * cycles_to_skim(layout, n_queries) * (1 if may_walk else 0.2)  # links may pay anywhere
        gain = max(gain, screen_gain(layout, n, n_queries, k))
        build = cycles_to_build(layout, n) * (3 if may_walk else 0.75)  # a tree takes a trial too
        if n_queries * gain < build:  # this call alone would not repay it
            return (n_queries * gain / (n * cycles_to_scan(layout)) + 4) * saved
    return (n_queries + 4) * saved


cdef double weight_of_ranking(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept:
    """The same for a call on a podium."""
    cdef double cycles = cycles_to_rank(layout, n_queries, k)
    cdef double scan = layout.n_members * cycles_to_scan(layout) + 1000 / max(layout.space.d, 2)
    return n_queries * max(cycles - cycles_once_built(layout, k), 0) / scan + 4
