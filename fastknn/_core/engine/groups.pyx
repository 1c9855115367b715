# Tables for one query_self call with groups, so that a query never steps through its own group row by row.

cdef void find_other_groups(const Layout* layout, const int64_t* groups, int32_t* other_group) noexcept nogil:
    """For each row, its first later copy in another group, or -1."""
    cdef Py_ssize_t row, later
    for row in range(layout.rows.n - 1, -1, -1):
        later = layout.next_copy[row]
        other_group[row] = other_group[later] if later >= 0 and groups[later] == groups[row] else later


cdef int64_t sole_group_of_leaf(const Layout* layout, const int64_t* groups, Py_ssize_t leaf) noexcept nogil:
    cdef const Tree* tree = &layout.tree
    cdef Py_ssize_t start = tree.starts[leaf], stop = tree.starts[leaf + 1], i, row
    cdef int64_t group = -1
    if layout.n_cells and start < stop:
        start, stop = layout.cells[start].first, layout.cells[stop - 1].first + layout.cells[stop - 1].n
    for i in range(start, stop):
        row = layout.slots[i] if layout.n_cells else <Py_ssize_t>tree.columns[tree.d * tree.stride + i]
        if (i > start and groups[row] != group) or (layout.other_group and layout.other_group[row] >= 0):
            return -1
        group = groups[row]
    return group


cdef void find_sole_groups(const Layout* layout, const int64_t* groups, int64_t* sole_group) noexcept nogil:
    """For each child in the tree, the group that all its rows and their copies share, or -1."""
    cdef const int32_t* children = layout.tree.children
    cdef Py_ssize_t i, below
    for i in range(8 * layout.tree.n_nodes - 1, -1, -1):
        sole_group[i] = -1
        if children[i] < 0:
            sole_group[i] = sole_group_of_leaf(layout, groups, ~children[i])
        elif children[i] > 0:
            sole_group[i] = sole_group[8 * children[i]]
            for below in range(8 * children[i], 8 * children[i] + 8):
                if children[below] and sole_group[below] != sole_group[i]:
                    sole_group[i] = -1


cdef Layout* with_groups(list owner, const Layout* layouts, Py_ssize_t n, const int64_t* groups) except NULL:
    cdef Layout* copies = <Layout*>allocate(owner, n * sizeof(Layout))
    cdef Layout* layout
    cdef Py_ssize_t i
    memcpy(copies, layouts, n * sizeof(Layout))
    for i in range(n):
        layout = copies + i
        if layout.next_copy != NULL:
            layout.other_group = <int32_t*>allocate(owner, 4 * layout.rows.n)
        layout.sole_group = <int64_t*>allocate(owner, 64 * layout.tree.n_nodes)
        with nogil:
            if layout.next_copy != NULL:
                find_other_groups(layout, groups + layout.first, <int32_t*>layout.other_group)
            find_sole_groups(layout, groups + layout.first, <int64_t*>layout.sole_group)
    return copies
