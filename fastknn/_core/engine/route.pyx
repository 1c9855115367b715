# Finding points' home leaves: to assign members to cells, and to put queries in an order that keeps the
# same leaves in cache.

cdef void route(
    const Tree* tree, const double* points, Py_ssize_t step, Py_ssize_t n, int32_t* leaves
) noexcept nogil:
    """The home leaves of n points. They descend side by side, so that no one waits for its loads."""
    cdef const Fork* fork
    cdef int32_t done = tree.root, child
    cdef Py_ssize_t i
    for i in range(n):
        leaves[i] = tree.root
    while done >= 0:
        done = -1
        for i in range(n):
            fork = tree.forks + (leaves[i] if leaves[i] >= 0 else tree.root)
            child = fork.child[points[i * step + fork.column] >= fork.at]
            leaves[i] ^= (leaves[i] ^ child) & ~(leaves[i] >> 31)
            done &= leaves[i]
    for i in range(n):
        leaves[i] = ~leaves[i]


# Reading points as a tree sees them: the leading components if there is a projection.
cdef struct Reader:
    Projector projector
    double* points
    Py_ssize_t step


cdef Py_ssize_t carve_reader(Reader* reader, const Layout* layout, char* base) noexcept nogil:
    cdef uintptr_t cursor = <uintptr_t>base
    reader.step = LEADING if layout.projection.m else layout.space.padded
    reader.points = <double*>carve(&cursor, 8 * max(PROJECTED_TOGETHER * reader.step, layout.space.padded))
    carve_projector(&reader.projector, &cursor, layout.space.padded, layout.projection.m)
    return cursor - <uintptr_t>base


cdef void read_for_tree(Reader* reader, const Layout* layout, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        read_point(
            layout, member(layout, start + i), reader.points + (0 if layout.projection.m else i * reader.step)
        )
        if layout.projection.m:
            prefetch_row(&layout.rows, member(layout, min(start + i + 1, layout.n_members - 1)))
            feed(
                &reader.projector, layout, reader.points,
                span_around(reader.points, layout.projection.origin, layout.space.padded),
            )
    if layout.projection.m:
        project(&reader.projector, layout, LEADING, reader.points)


cdef struct Homes:
    int32_t* keys  # for each member: its leaf's number, and then `cuts` bits for its part of the leaf's box
    int cuts
    int[8] bits  # how many of those each column has


cdef inline int32_t key_within(
    const Homes* homes, const Tree* tree, int32_t leaf, const double* point
) noexcept nogil:
    cdef int32_t place = tree.leaf_parents[leaf], key = leaf
    cdef const double* box = box_of(tree, place >> 3, 0) + (place & 7)
    cdef double share
    cdef Py_ssize_t j
    for j in range(min(tree.d, 8)):
        share = fabs(point[j] - box[16 * j]) / (box[16 * j + 8] - box[16 * j] + 1e-300)
        key = key << homes.bits[j] | <int32_t>((share if share < 0.999 else 0.999) * (1 << homes.bits[j]))
    return key


cdef void route_members(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef const Homes* homes = <Homes*>job.out
    cdef int32_t* keys
    cdef Reader reader
    cdef Py_ssize_t i, start, n
    carve_reader(&reader, job.layout, scratch_of(&job.scratch, thread))
    start = item * job.block
    while start < min(job.n, (item + 1) * job.block):
        n, keys = min(PROJECTED_TOGETHER, job.n - start), homes.keys + start
        read_for_tree(&reader, job.layout, start, n)
        route(&job.layout.tree, reader.points, reader.step, n, keys)
        for i in range(n if homes.cuts else 0):
            keys[i] = key_within(homes, &job.layout.tree, keys[i], reader.points + i * reader.step)
        start += PROJECTED_TOGETHER


cdef const int32_t* find_homes(list owner, const Layout* layout, int cuts, int threads) except NULL:
    cdef Py_ssize_t j, n = layout.n_members, d = min(layout.tree.d, 8)
    cdef Homes homes
    cdef Reader reader
    cdef Pass job = pass_over(owner, layout, n, threads, carve_reader(&reader, layout, NULL), &homes)
    homes.keys, homes.cuts = <int32_t*>allocate(owner, 4 * n), cuts
    for j in range(d):
        homes.bits[j] = (cuts + j) // d
    run(route_members, &job, ceil_div(n, job.block), threads)
    return homes.keys


cdef Entry* order_by_leaf(list owner, const Layout* layout, int32_t* ends, int threads) except NULL:
    """(position, home leaf) for each member, in order of leaf; and where each leaf's run ends."""
    cdef list temporary = []
    cdef Entry* order = <Entry*>allocate(owner, sizeof(Entry) * layout.n_members)
    cdef const int32_t* leaves = find_homes(temporary, layout, 0, threads)
    with nogil:
        order_by_key(leaves, layout.n_members, 0, ends, layout.tree.n_leaves, order)
    return order


cdef Entry* order_queries(list owner, const Layout* queries, bint finely, int threads) except NULL:
    """The same, but among few queries, several leaves share a run. `finely` cuts up those that have many."""
    cdef list temporary = []
    cdef Py_ssize_t i, runs, n = queries.n_members, leaves = queries.tree.n_leaves
    cdef Entry* order = <Entry*>allocate(owner, sizeof(Entry) * n)
    cdef int shift = 0, cuts = 0
    while leaves >> shift > 4 * n:
        shift += 1
    while finely and (16 * leaves) << cuts < n:
        cuts += 1
    runs = ((leaves << cuts) >> shift) + 1
    cdef const int32_t* keys = find_homes(temporary, queries, cuts, threads)
    cdef int32_t* ends = <int32_t*>allocate(temporary, 4 * runs)
    with nogil:
        order_by_key(keys, n, shift, ends, runs, order)
        for i in range(n if cuts else 0):
            order[i].key >>= cuts
    return order
