# The kd-tree: binary forks that partition the points, folded into nodes of 8 boxes that one vector tests.
# Built on all members it is searched down to the points (scan.pyx); built on a sample it only assigns
# the members to cells (cells.pyx).

cdef enum:
    DEEPEST = 96  # forks below this depth halve by position, which bounds the depth on any data
    TOP_FORKS = 256  # forks made a level at a time, before threads take whole subtrees


cdef struct Branch:
    Py_ssize_t start, stop, depth
    int32_t* link  # where its fork's number, or ~0 for a leaf, goes


cdef struct Growth:
    Tree* tree
    Branch* branches
    double* spare
    uint8_t* masks
    Py_ssize_t leaf_size
    Py_ssize_t first_fork  # of this level; -1 once each branch is grown to its leaves


# One thread's share of the forks and of the spare memory.
cdef struct Plot:
    Py_ssize_t next_fork, last_fork
    double* spare
    uint8_t* masks


cdef inline double spread(const double* values, Py_ssize_t n, Py_ssize_t hop, double* mean) noexcept nogil:
    """The squared deviation, and mean, of a vector from every `hop` of n >= 8 values, and the last vector."""
    cdef vd base = vd_set(values[0]), x = vd_sub(vd_load(values + n - 8), base)
    cdef vd total = x, squares = vd_mul(x, x)
    cdef Py_ssize_t i = 0, count = 8
    cdef double shift
    while i < n - 8:
        x = vd_sub(vd_load(values + i), base)
        total, squares = vd_add(total, x), vd_add(squares, vd_mul(x, x))
        i += hop
        count += 8
    shift = vd_sum(total) / count
    mean[0] = values[0] + shift
    return vd_sum(squares) - shift * shift * count


cdef double balanced(const double* values, Py_ssize_t n, Py_ssize_t hop, double at) noexcept nogil:
    """While under a sixth of the sample lies on one side of `at`, move it to the mean of the other side.

    The move is kept only if both sides stay occupied, so a rare value still gets a side of its own.
    """
    cdef Py_ssize_t i, below, count
    cdef double earlier = at
    cdef vd x, low, high
    for _ in range(8):
        below = count = 0
        low = high = vd_set(0)
        i = 0
        while i < n - 7:
            x = vd_load(values + i)
            below += count_bits(vd_lt(x, vd_set(at)))
            count += 8
            low, high = vd_add_if_lt(low, x, x, vd_set(at)), vd_add_if_lt(high, x, vd_set(at), x)
            i += hop
        if below == 0 or below == count:
            break
        if count <= 6 * below <= 5 * count:
            return at
        earlier, at = at, vd_sum(low) / below if 2 * below > count else vd_sum(high) / (count - below)
    return earlier


cdef void split(const Tree* tree, Branch branch, Plot* plot, Fork* fork) noexcept nogil:
    """Partition a branch near the mean of its most spread column, judged on a sample."""
    cdef Py_ssize_t n = branch.stop - branch.start, i, j, front = 0
    cdef Py_ssize_t hop = max(8, n >> (2 if n < 512 else 4 if n < 16384 else 6))
    cdef double* first = tree.columns + branch.start
    cdef double widest = 0, width, mean
    cdef unsigned mask
    fork.column = 0
    while branch.depth < DEEPEST:
        for j in range(tree.d):
            width = spread(first + j * tree.stride, n, hop, &mean)
            if width > widest:
                widest, fork.column, fork.at = width, j, mean
        if widest > 0 or hop == 8:
            break
        hop = 8
    if widest > 0:
        first += fork.column * tree.stride
        if n > 256:
            fork.at = balanced(first, n, hop, fork.at)
        for i in range(0, n, 8):
            mask = vd_lt(vd_load_n(first + i, n - i, INFINITY), vd_set(fork.at))
            plot.masks[i >> 3] = mask
            front += count_bits(mask)
    if 0 < front < n:
        for j in range(tree.d + 1):
            move_chosen_first(tree.columns + j * tree.stride + branch.start, n, plot.masks, plot.spare)
    else:
        fork.at, front = INFINITY, n // 2
    fork.middle = branch.start + front


cdef void grow(const Growth* job, Branch branch, Plot* plot) noexcept nogil:
    cdef Fork* fork
    while branch.stop - branch.start > job.leaf_size and plot.next_fork < plot.last_fork:
        if branch.stop - branch.start > 16384 and stopped():
            break
        fork = job.tree.forks + plot.next_fork
        branch.link[0] = plot.next_fork
        plot.next_fork += 1
        split(job.tree, branch, plot, fork)
        grow(job, Branch(branch.start, fork.middle, branch.depth + 1, &fork.child[0]), plot)
        branch = Branch(fork.middle, branch.stop, branch.depth + 1, &fork.child[1])
    branch.link[0] = ~0


cdef void grow_branch(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    """Branches are in order of position, and each takes the memory that goes with its positions."""
    cdef Growth* job = <Growth*>context
    cdef Branch branch = job.branches[item]
    cdef Plot plot = Plot(
        TOP_FORKS + branch.start // 4, TOP_FORKS + branch.stop // 4,
        job.spare + branch.start + 16 * item, job.masks + branch.start // 8 + LINE * item,
    )
    if job.first_fork < 0:
        grow(job, branch, &plot)
    elif branch.stop - branch.start > job.leaf_size:
        branch.link[0] = job.first_fork + item
        split(job.tree, branch, &plot, job.tree.forks + job.first_fork + item)


cdef int grow_forks(Tree* tree, Py_ssize_t n, Py_ssize_t leaf_size, int threads) except -1:
    cdef list owner = []
    cdef Branch[TOP_FORKS] branches, parents
    cdef Py_ssize_t i, count = 1, before
    cdef Fork* fork
    cdef Growth job = Growth(
        tree, &branches[0], <double*>allocate(owner, 8 * (n + 16 * TOP_FORKS)),
        <uint8_t*>allocate(owner, n // 8 + LINE * TOP_FORKS), leaf_size, 0,
    )
    branches[0] = Branch(0, n, 0, &tree.root)
    while threads > 1 and count < 4 * threads and job.first_fork + count <= TOP_FORKS // 2:
        run(grow_branch, &job, count, threads)
        memcpy(parents, branches, count * sizeof(Branch))
        before, count = count, 0
        for i in range(before):
            branches[count] = parents[i]
            count += 1
            if parents[i].stop - parents[i].start > leaf_size:
                fork = tree.forks + job.first_fork + i
                branches[count - 1] = Branch(
                    parents[i].start, fork.middle, parents[i].depth + 1, &fork.child[0]
                )
                branches[count] = Branch(fork.middle, parents[i].stop, parents[i].depth + 1, &fork.child[1])
                count += 1
        job.first_fork += before
    job.first_fork = -1
    return run(grow_branch, &job, count, threads)


cdef int32_t fold(Tree* tree, Branch branch, Py_ssize_t leaf_size) noexcept nogil:
    """Number a branch's nodes and leaves in order, and return its node. Only counts if tree.starts is NULL.

    The largest child is opened until there are 8, or until all suit a subtree of full nodes.
    """
    cdef Branch[8] parts
    cdef Py_ssize_t i, size, largest, widest, count = 1, node = tree.n_nodes, full = 0
    cdef int32_t child
    cdef Fork* fork
    tree.n_nodes += 1
    tree.depth = max(tree.depth, branch.depth + 1)
    size = 6 * leaf_size
    while size < branch.stop - branch.start:
        full, size = size, 6 * size
    if branch.stop - branch.start <= 8 * leaf_size:
        full = 0
    parts[0] = branch
    while count < 8:
        largest, widest = -1, full
        for i in range(count):
            if parts[i].link[0] >= 0 and parts[i].stop - parts[i].start > widest:
                largest, widest = i, parts[i].stop - parts[i].start
        if largest < 0:
            break
        for i in range(count, largest, -1):
            parts[i] = parts[i - 1]
        fork = tree.forks + parts[largest].link[0]
        parts[largest].stop = parts[largest + 1].start = fork.middle
        parts[largest].link, parts[largest + 1].link = &fork.child[0], &fork.child[1]
        count += 1
    for i in range(8):
        if i < count and parts[i].link[0] >= 0:
            parts[i].depth = branch.depth + 1
            child = fold(tree, parts[i], leaf_size)
        elif i < count:
            child = parts[i].link[0] = ~tree.n_leaves
            if tree.starts != NULL:
                tree.starts[tree.n_leaves] = parts[i].start
            tree.n_leaves += 1
        else:
            child = 0  # the root is nobody's child, so 0 marks an unused lane
        if tree.starts != NULL:
            tree.children[8 * node + i] = child
            if child > 0:
                tree.parents[child] = 8 * node + i
            elif child < 0:
                tree.leaf_parents[~child] = 8 * node + i
    return node


cdef inline double* box_of(const Tree* tree, Py_ssize_t node, Py_ssize_t column) noexcept nogil:
    return tree.boxes + (node * tree.d + column) * 16


cdef void box_leaves(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    """Fit the boxes of the leaves of 64 nodes to their points, and empty the other lanes' boxes."""
    cdef const Tree* tree = <Tree*>context
    cdef Py_ssize_t node, lane, leaf, i, j, start, stop
    cdef const double* values
    cdef vd low, high, x
    for node in range(64 * item, min(64 * item + 64, tree.n_nodes)):
        for lane in range(8):
            start = stop = 0
            leaf = ~tree.children[8 * node + lane]
            if leaf >= 0:
                start, stop = tree.starts[leaf], tree.starts[leaf + 1]
            for j in range(tree.d):
                values = tree.columns + j * tree.stride
                low, high = vd_set(INFINITY), vd_set(-INFINITY)
                for i in range(start, stop, 8):
                    x = vd_load_n(values + i, stop - i, values[start])
                    low, high = vd_min(low, x), vd_max(high, x)
                box_of(tree, node, j)[lane] = vd_least(low)
                box_of(tree, node, j)[lane + 8] = vd_greatest(high)


cdef void box_nodes(Tree* tree) noexcept nogil:
    """Fit each node's box to its children's. Children have higher numbers than their parents."""
    cdef Py_ssize_t i, j
    for i in range(8 * tree.n_nodes - 1, -1, -1):
        if tree.children[i] > 0:
            for j in range(tree.d):
                box_of(tree, i >> 3, j)[i & 7] = vd_least(vd_load(box_of(tree, tree.children[i], j)))
                box_of(tree, i >> 3, j)[(i & 7) + 8] = vd_greatest(
                    vd_load(box_of(tree, tree.children[i], j) + 8)
                )


cdef inline vd box_norms(Norm norm, const Tree* tree, Py_ssize_t node, const double* point) noexcept nogil:
    """The norm from a point to each of a node's 8 boxes: no point inside is nearer. Empty: infinity."""
    cdef const double* box = box_of(tree, node, 0)
    cdef vd total = vd_set(0), x
    cdef Py_ssize_t j
    for j in range(tree.d):
        x = vd_set(point[j])
        x = vd_sub(vd_max(vd_load(box + 16 * j), vd_min(x, vd_load(box + 16 * j + 8))), x)
        total = combine(norm, total, term(norm, x))
    return total


cdef void fill_columns(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef const Tree* tree = <Tree*>job.out
    cdef Py_ssize_t first = item * job.block, stop = min(job.n, first + job.block), start, n, i, j
    cdef Reader reader
    carve_reader(&reader, job.layout, scratch_of(&job.scratch, thread))
    if not job.layout.projection.m:
        read_columns(job.layout, first, stop - first, tree.columns + first, tree.stride, reader.points)
        return
    start = first
    while start < stop:
        n = min(PROJECTED_TOGETHER, stop - start)
        read_for_tree(&reader, job.layout, start, n)
        for j in range(LEADING):
            for i in range(n):
                tree.columns[j * tree.stride + start + i] = reader.points[i * LEADING + j]
        start += PROJECTED_TOGETHER


cdef Tree plant(
    list owner, list columns_owner, const Layout* layout, Py_ssize_t leaf_size, object n_jobs
) except *:
    """A tree over the members, with leaves of at most leaf_size >= 8 points. Its boxes are left unset."""
    cdef list temporary = []
    cdef Py_ssize_t j, n = layout.n_members
    cdef int threads = threads_for(n_jobs, 4.0 * n * (layout.space.d + 4))
    cdef Tree tree
    cdef Reader reader
    cdef Pass job = pass_over(temporary, layout, n, threads, carve_reader(&reader, layout, NULL), &tree)
    memset(&tree, 0, sizeof(Tree))
    tree.d = LEADING if layout.projection.m else layout.space.d
    tree.stride = round_up(n + 64, 16) + 8  # an odd number of lines, so that columns don't share cache sets
    tree.columns = <double*>allocate(columns_owner, 8 * (tree.d + 1) * tree.stride)
    tree.forks = <Fork*>allocate(owner, sizeof(Fork) * (TOP_FORKS + n // 4))
    run(fill_columns, &job, ceil_div(n, job.block), threads)
    for j in range(tree.d):  # scans read whole blocks, and a NaN in one would hide its points
        memset(tree.columns + j * tree.stride + n, 0, 8 * (tree.stride - n))
    grow_forks(&tree, n, leaf_size, threads)
    with nogil:
        fold(&tree, Branch(0, n, 0, &tree.root), leaf_size)
    tree.children = <int32_t*>allocate(owner, 32 * tree.n_nodes)
    tree.boxes = <double*>allocate(owner, 128 * tree.d * tree.n_nodes)
    tree.starts = <int32_t*>allocate(owner, 4 * tree.n_leaves + 4)
    tree.parents = <int32_t*>allocate(owner, 4 * tree.n_nodes)
    tree.leaf_parents = <int32_t*>allocate(owner, 4 * tree.n_leaves)
    tree.n_nodes = tree.n_leaves = 0
    with nogil:
        fold(&tree, Branch(0, n, 0, &tree.root), leaf_size)
    tree.starts[tree.n_leaves] = n
    return tree


def with_tree(Segment segment, Py_ssize_t leaf_size, n_jobs):
    """The segment with a tree over all its members."""
    cdef Segment result = segment.clone()
    cdef Tree* tree = &result.layout.tree
    tree[0] = plant(result.owner, result.owner, &segment.layout, leaf_size, n_jobs)
    run(box_leaves, tree, ceil_div(tree.n_nodes, 64), threads_for(n_jobs, 100.0 * tree.n_nodes * tree.d))
    with nogil:
        box_nodes(tree)
    return result
