# Arranging the members into cells, which pack.pyx then fills. There are three arrangements:
#   "given"      in row order, which costs nothing.
#   "central"    nearest the centre first. In many dimensions those rows are most queries' neighbours, so
#                reaches shrink early; and outliers end up together, where they blur no one else's grid.
#   "partition"  by the leaves of a tree grown on a sample, so that a cell's rows are close together, its
#                codes fine, and its box worth testing.

cdef enum:
    RINGS = 4096  # "central" sorts by the norm's logarithm, in 128 steps an octave
    LEAF_SAMPLE = 16  # the most sampled points in a leaf of the partition


cdef void box_cells(Tree* tree, const double* boxes) noexcept nogil:
    cdef Py_ssize_t i, j, cell, padded = round_up(tree.d, 8)
    cdef double* box
    for i in range(8 * tree.n_nodes):
        for j in range(tree.d):
            box = box_of(tree, i >> 3, j) + (i & 7)
            box[0], box[8] = INFINITY, -INFINITY
            if tree.children[i] < 0:
                for cell in range(tree.starts[~tree.children[i]], tree.starts[~tree.children[i] + 1]):
                    box[0] = min(box[0], boxes[2 * padded * cell + j])
                    box[8] = max(box[8], boxes[2 * padded * cell + padded + j])
    box_nodes(tree)


cdef int cut_cells(
    Segment result, const Entry* order, const int32_t* ends, Py_ssize_t runs, Py_ssize_t size
) except -1:
    """Cut each run of members into equal cells of at most `size` rows, and fill in their slots."""
    cdef Layout* layout = &result.layout
    cdef Py_ssize_t leaf, i, start = 0, each
    cdef Cell* cell
    layout.cells = <Cell*>allocate(result.owner, sizeof(Cell) * (runs + layout.n_members // size))
    layout.slots = <int32_t*>allocate(result.owner, 4 * (layout.n_members + PANEL))
    for leaf in range(runs):
        if layout.tree.n_nodes:
            layout.tree.starts[leaf] = layout.n_cells
        while start < ends[leaf]:
            each = round_up(ceil_div(ends[leaf] - start, ceil_div(ends[leaf] - start, size)), PANEL)
            cell = layout.cells + layout.n_cells
            cell.first, cell.n = start, min(each, ends[leaf] - start)
            start += cell.n
            layout.n_cells += 1
    if layout.tree.n_nodes:
        layout.tree.starts[runs] = layout.n_cells
    with nogil:
        for i in range(layout.n_members):
            layout.slots[i] = member(layout, i if order == NULL else order[i].at)
        memset(layout.slots + layout.n_members, 0, 4 * PANEL)
    return 0


cdef inline int64_t log_norm(
    const Layout* layout, Py_ssize_t i, const double* centre, double* point
) noexcept nogil:
    cdef double norm
    cdef int64_t bits
    read_point(layout, member(layout, i), point)
    if layout.space.norm == SQUARES:
        norm = norm_between(SQUARES, point, centre, layout.space.padded, 1)
    else:
        norm = norm_between(layout.space.norm, point, centre, layout.space.padded, 1)
    memcpy(&bits, &norm, 8)
    # Under LARGEST whole octaves do, and leave more rows in their own order, which settles its many ties.
    return bits >> (52 if layout.space.norm == LARGEST else 45)


cdef struct Rings:
    const double* centre
    int32_t* keys


cdef void find_rings(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef Rings* rings = <Rings*>job.out
    cdef Py_ssize_t i
    for i in range(item * job.block, min(job.n, (item + 1) * job.block)):
        rings.keys[i] = log_norm(job.layout, i, rings.centre, <double*>scratch_of(&job.scratch, thread))


cdef Entry* order_from_centre(
    list owner, const Layout* layout, const double* centre, int threads
) except NULL:
    cdef Py_ssize_t i, n = layout.n_members
    cdef Rings rings = Rings(centre, <int32_t*>allocate(owner, 4 * n))
    cdef Pass job = pass_over(owner, layout, n, threads, 8 * layout.space.padded, &rings)
    cdef Entry* order = <Entry*>allocate(owner, sizeof(Entry) * n)
    cdef int32_t[RINGS] ends
    cdef int32_t lowest
    run(find_rings, &job, ceil_div(n, job.block), threads)
    with nogil:
        lowest = <int32_t>median_of_three(rings.keys[0], rings.keys[n // 2], rings.keys[n - 1]) - RINGS // 2
        for i in range(n):
            rings.keys[i] = min(max(rings.keys[i] - lowest, 0), RINGS - 1)
        order_by_key(rings.keys, n, 0, ends, RINGS, order)
    return order


def packed(Segment segment, Py_ssize_t cell_size, str arrangement, str coding, n_jobs):
    """The segment with its members in cells of about cell_size rows, a multiple of 64.

    `coding` is "plain", "mixed" (which only rounded signed codes heed) or "floats".
    """
    cdef Segment result = segment.clone(), sample
    cdef Layout* layout = &result.layout
    cdef list temporary = []
    cdef bint partition = arrangement == "partition"
    cdef Entry* order = NULL
    cdef cnp.ndarray centre
    cdef Py_ssize_t i, size = 0, n = layout.n_members, padded
    cdef int threads = threads_for(n_jobs, n * (50.0 + layout.space.d))
    cdef Packing job = Packing(
        layout, NULL, NULL, 2 * cell_size if partition else cell_size, Scratch(NULL, 0)
    )
    cdef Packer packer
    cdef Cell* cell
    cdef int32_t all_rows = n
    cdef int32_t* ends
    cdef int32_t* words
    cdef double* origins
    layout.cell_d = layout.projection.m or layout.space.d
    layout.floats_only = coding == "floats" or layout.space.family == MINKOWSKI
    padded = round_up(layout.cell_d, 8)
    layout.mixed = coding == "mixed" and layout.space.norm == SQUARES
    layout.mixed &= not (layout.floats_only or are_own_codes(layout))
    if partition:
        # Leaves average about 0.7 of their limit.
        sample = segment.sample(max(1, n * LEAF_SAMPLE * 7 // (10 * cell_size)))
        layout.tree = plant(result.owner, temporary, &sample.layout, LEAF_SAMPLE, n_jobs)
        layout.tree.columns = NULL
        ends = <int32_t*>allocate(temporary, 4 * layout.tree.n_leaves)
        cut_cells(
            result, order_by_leaf(temporary, layout, ends, threads), ends, layout.tree.n_leaves,
            job.cell_size,
        )
    else:
        if arrangement == "central":
            centre = centre_of(segment)
            order = order_from_centre(temporary, layout, <double*>cnp.PyArray_DATA(centre), threads)
        cut_cells(result, order, &all_rows, 1, cell_size)
    if are_own_codes(layout) and not (layout.projection.m or layout.floats_only):
        layout.sizes = <int32_t*>allocate(result.owner, 4 * n)
    if layout.sizes or (layout.space.norm == SQUARES and not (layout.projection.m or partition)):
        job.shared_origin = place_origin(result)
    elif shares_grid(layout):
        job.shared_origin = place_shared_grid(result)
    temporary.clear()
    for i in range(layout.n_cells):
        size += cell_words(layout, layout.cells[i].n)
    words = <int32_t*>allocate(result.owner, 4 * size)
    origins = <double*>allocate(result.owner, 0 if job.shared_origin else 8 * padded * layout.n_cells)
    for i in range(layout.n_cells):
        cell = layout.cells + i
        cell.origin = job.shared_origin if job.shared_origin else origins + i * padded
        cell.panels, words = words, words + cell_words(layout, cell.n)
        cell.steps = cell.bases = cell.far_bases = <float*>words - round_up(cell.n, SPAN)
        if layout.space.norm == SQUARES:
            cell.bases -= round_up(cell.n, SPAN)
            cell.far_bases -= 2 * round_up(cell.n, SPAN)
    if layout.projection.m:
        layout.projection.record_size = sizeof(Record) + layout.space.padded
        layout.projection.records = <char*>allocate(result.owner, n * layout.projection.record_size + LINE)
    job.boxes = <double*>allocate(temporary, 16 * round_up(layout.tree.d, 8) * layout.n_cells)
    job.scratch = scratch_for(temporary, threads, carve_packer(&packer, &job, NULL))
    run(pack_cell, &job, layout.n_cells, threads)
    with nogil:
        box_cells(&layout.tree, job.boxes)
    return result
