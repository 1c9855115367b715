# Which way a call searches a segment, from rough costs in CPU cycles. No answer depends on them.

cdef enum Way:
    SCAN, WALK, SCREEN


cpdef enum:  # _plan.py shares these
    TREE_COLUMNS = 5  # up to here a tree wins on any data
    TRIAL_COLUMNS = 32  # the most that _plan.py tries one on
    READING = 4  # what a call costs a scan, in queries, to read the rows at all
    PYTHON_CYCLES = 200_000  # the fixed cost of one step of planning or building


cdef inline double cycles_to_scan(const Layout* layout) noexcept nogil:
    """For each row and query, in float64."""
    return (layout.space.d + 2) * 2.4 / LANES


cdef inline double cycles_to_skim(const Layout* layout, Py_ssize_t n_queries) noexcept nogil:
    """The same in float32."""
    cdef Py_ssize_t batch = min(n_queries, MOST_SKIMMED)
    cdef double d = layout.space.d, tile = (d + 3) * (0.65 if layout.space.norm == SQUARES else 1)
    return (ceil_div(batch, LANES) * tile + (0 if skims_in_place(layout) else 6 + d / 4)) / batch


cdef inline double cycles_in_integers(const Layout* layout) noexcept nogil:
    """The same where the rows are bytes, and the queries are presumed to be."""
    cdef double each = 0.7 if layout.space.norm == SQUARES else 0.45
    return 15 + layout.space.d * each / LANES if holds_bytes(layout) else INFINITY


cdef inline double cycles_in_float64(const Layout* layout) noexcept nogil:
    """To measure one row."""
    return 25 + layout.space.d * (0.1 + 3.2 / LANES)


cdef inline double cycles_to_measure(const Layout* layout, bint is_known) noexcept nogil:
    """For each row that bounds leave. They may have pinned its key down."""
    return 25 if is_known else min(cycles_in_float64(layout), 30 + cycles_in_integers(layout))


cdef inline double cost_of_skim(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    """Each cost is for one query on n rows."""
    cdef bint is_exact = layout.space.family <= CHEBYSHEV and has_range(&layout.rows.traits)
    cdef double measuring = k * cycles_to_measure(layout, is_exact)
    return n * cycles_to_skim(layout, n_queries) + measuring + 1000 / n_queries


cdef inline bint pays_to_skim(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    """Against a float64 scan. k is 0 for a radius: if that takes in too many rows, a skim gives up."""
    cdef double d = layout.space.d, scan = cycles_to_scan(layout)
    if layout.space.family >= MINKOWSKI or n_queries == 0:
        return False
    if layout.lengths != NULL and layout.rows.traits.flags & TINY:  # a length may have no inverse
        return False
    if layout.rows.n * d * layout.rows.item_size > 1 << 24 and not scans_in_place(layout, n_queries):
        scan += d * min(layout.rows.item_size, 4) / 4 / n_queries  # it waits for memory as it converts
    return layout.eager or d > 1 and cost_of_skim(layout, n, n_queries, k) < n * scan


cdef inline bint starts_by_skim(
    const Bench* bench, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    """Now that the queries are known, and so whether they can be scanned in integers."""
    cdef const Layout* layout = bench.layout
    if bench.in_integers and not layout.eager:
        if n * cycles_in_integers(layout) < cost_of_skim(layout, n, n_queries, k):
            return False
    return pays_to_skim(layout, n, n_queries, k)


cdef inline double cost_unbuilt(
    const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    cdef double cost = n * cycles_to_scan(layout)
    if pays_to_skim(layout, n, n_queries, k):
        cost = cost_of_skim(layout, n, n_queries, k)
    return min(cost, n * cycles_in_integers(layout))


cdef inline double cost_of_screen(const Layout* layout, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Bytes cost more than float32 to set up, and leave more rows in doubt."""
    cdef double d = layout.space.d, coarse = 1 if NARROW_SUMS else 0.25
    cdef bint is_exact = are_own_codes(layout)
    is_exact |= layout.space.family == MANHATTAN and has_range(&layout.rows.traits)
    cdef double left = k + (0 if is_exact else layout.doubt * (k + min(d, n) / 16))
    cdef double fixed = 500 + (1.5 + 2.5 * coarse) * d
    return n * (d + 12) * 0.22 / LANES + fixed + left * cycles_to_measure(layout, is_exact)


cdef inline double cycles_to_build(const Layout* layout, Py_ssize_t n) noexcept nogil:
    """The first structure: a tree with large leaves, or plain cells, where a grid takes one more pass."""
    cdef double d = layout.space.d
    if d <= TREE_COLUMNS:
        return n * (36 + 6 * d) + PYTHON_CYCLES
    return n * (50 + d * (2 if layout.space.norm == SQUARES else 3)) + PYTHON_CYCLES


cdef inline double cost_of_ranks(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    """On a podium."""
    cdef double d = layout.space.d, tile = d * (0.6 if layout.space.norm == SQUARES else 1.1)
    cdef double lanes = round_up(n_queries, HEAT) * (tile + 1.5 + 0.55 * places_for(k)) / LANES
    return layout.n_members * lanes / n_queries + k * cycles_in_float64(layout)


cdef inline double cost_of_pool(Py_ssize_t k) noexcept nogil:
    """The offers and selections, which a podium does without."""
    return 400 + 100 * k


cdef inline double cost_once_built(const Layout* layout, Py_ssize_t k) noexcept nogil:
    """What a podium has to beat on a small table: a tree, or else the screen."""
    cdef double d = layout.space.d
    if d <= TREE_COLUMNS or layout.tree.n_nodes and not layout.n_cells:
        return min(130 + d * d * (18 + k / 3.0), 600 + 80 * k) + k * cycles_in_float64(layout)
    return cost_of_pool(k) + cost_of_screen(layout, layout.n_members, k)


cdef inline bint pays_to_rank(
    const Layout* layout, const Table* table, Py_ssize_t n_queries, Py_ssize_t k
) noexcept nogil:
    cdef const Traits* traits = &layout.rows.traits
    cdef Py_ssize_t n = layout.n_members
    cdef double others, reading = 0 if table else n * (30 + 3 * layout.space.d)
    if n_queries < 48:
        return False
    if has_range(traits) and (traits.high - traits.low < 8 or layout.space.norm == LARGEST):  # too many ties
        return False
    others = cost_once_built(layout, k)
    if not (layout.n_cells or layout.tree.n_nodes):
        others += cycles_to_build(layout, n) / n_queries
    others = min(others, cost_of_pool(k) + cost_of_skim(layout, n, n_queries, k))
    others = min(others, cost_of_pool(k) + n * cycles_in_integers(layout))
    return cost_of_ranks(layout, n_queries, k) + reading / n_queries < others


cdef inline double gain_from_flocks(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    """Roughly how many times more points a tree's search can afford to meet, if its queries flock."""
    return min(max(2 * sqrt(n_queries / <double>layout.n_members), 1), 4) if may_flock(layout, k) else 1


cdef inline bint pays_to_flock(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    """At small k, a flock meets many points that few of its queries need. At large k, ranks are slow."""
    cdef double width = min(max(layout.space.d - 2, 0), 4)
    if not may_flock(layout, k):
        return False
    return layout.eager or n_queries >= layout.tree.n_leaves * (1.5 + width * width / (k * k) + k * k / 900.0)


cdef inline Way way_of(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t n = layout.n_members
    if not layout.n_cells:
        return WALK if layout.tree.n_nodes else SCAN
    if layout.floats_only or layout.eager:
        return SCREEN
    cdef double screen = cost_of_screen(layout, n // 4 if layout.tree.n_nodes else n, k)
    return SCREEN if screen < cost_unbuilt(layout, n, n_queries, k) else SCAN


cdef double cycles_per_query(const Layout* layout, Way way, Py_ssize_t k, double share) noexcept nogil:
    """Only to decide on threads, and on looking for equal queries. `share` is what a partition lets by."""
    cdef double n = layout.n_members
    if layout.floats_only:
        return n * layout.cell_d
    if way == SCREEN and layout.tree.n_nodes:
        return n * share * (layout.cell_d + 8) / 32 + 5000 + (40 + 3 * k) * layout.space.d
    if way == SCREEN:
        return n * (layout.cell_d + 8) / 32
    if way == WALK:
        return layout.space.d * (300 + 20 * min(n, k))
    return n * (layout.space.d + 4) / 2


cdef bint splits_rows(
    const Layout* layout, Way way, Py_ssize_t n_queries, Py_ssize_t k, int threads, double shared,
    double share,
) noexcept nogil:
    """Whether threads do better to split the rows than so few queries, whose passes take `shared` cycles."""
    if threads == 1 or shared <= threads * (20000.0 + 300 * k):  # each would find its own k
        return False
    if way == SCREEN and layout.tree.n_nodes and (layout.projection.m or share < 0.3):
        # These prune by a tight reach, which only the thread with a query's home cell would have.
        return n_queries <= max(1, threads // 4) and share > 0.1
    if way == SCREEN:
        return n_queries < TILE_QUERIES * threads
    if way == SCAN and n_queries <= 64 and pays_to_skim(layout, layout.n_members // threads, n_queries, k):
        return True
    return n_queries <= 16 * threads


cdef double weight_of_call(const Layout* layout, Py_ssize_t n, Py_ssize_t n_queries, Py_ssize_t k) noexcept:
    """How far a call on n rows goes to repay a build, in queries that scan them in float64.

    A call that alone repays the build counts in full, and so does any once there is a structure: the plan
    weighs a better one against that one's queries, not a scan's.
    """
    if layout.n_cells or layout.tree.n_nodes:
        return n_queries + READING
    cdef double scan = n * cycles_to_scan(layout), cost = cost_unbuilt(layout, n, n_queries, k), gain = cost
    cdef double build = cycles_to_build(layout, n)
    if layout.space.d <= TREE_COLUMNS:  # its nearest leaves spare most offers too, and flocks the selections
        gain += 250 + 30 * k * log2(max(n / (4.0 * k + 1), 1))
    elif layout.space.d <= TRIAL_COLUMNS and 3 * k <= n:  # a tree takes a trial too, and then some steps
        gain, build = max(cost - min(cost_of_screen(layout, n, k), 2500), 0.2 * cost), 3 * build
    elif layout.space.family != MINKOWSKI:
        gain, build = max(cost - cost_of_screen(layout, n, k), 0.2 * cost), 0.75 * build  # links may pay
    cdef double weight = n_queries * gain / scan + READING * min(gain / cost, 1)
    return weight if n_queries * gain < build else max(weight, n_queries + READING)


cdef double weight_of_ranking(const Layout* layout, Py_ssize_t n_queries, Py_ssize_t k) noexcept:
    """The same for a call on a podium."""
    cdef double gain = max(cost_of_ranks(layout, n_queries, k) - cost_once_built(layout, k), 0)
    return n_queries * gain / (layout.n_members * cycles_to_scan(layout)) + READING
