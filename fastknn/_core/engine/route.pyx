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


cdef void route_members(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef Reader reader
    cdef Py_ssize_t start, n
    carve_reader(&reader, job.layout, scratch_of(&job.scratch, thread))
    start = item * job.block
    while start < min(job.n, (item + 1) * job.block):
        n = min(PROJECTED_TOGETHER, job.n - start)
        read_for_tree(&reader, job.layout, start, n)
        route(&job.layout.tree, reader.points, reader.step, n, <int32_t*>job.out + start)
        start += PROJECTED_TOGETHER


cdef Entry* order_by_leaf(
    list owner, const Layout* layout, int shift, int32_t* ends, int threads
) except NULL:
    """(position, home leaf) for each member, in order of leaf >> shift; and where each such run ends."""
    cdef list temporary = []
    cdef Py_ssize_t n = layout.n_members
    cdef Entry* order = <Entry*>allocate(owner, sizeof(Entry) * n)
    cdef int32_t* leaves = <int32_t*>allocate(temporary, 4 * n)
    cdef Reader reader
    cdef Pass job = pass_over(temporary, layout, n, threads, carve_reader(&reader, layout, NULL), leaves)
    run(route_members, &job, ceil_div(n, job.block), threads)
    with nogil:
        order_by_key(leaves, n, shift, ends, ((layout.tree.n_leaves - 1) >> shift) + 1, order)
    return order
