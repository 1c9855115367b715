# Fetching rows from memory before they are needed.

cdef inline void prefetch_ends(const Rows* rows, Py_ssize_t row) noexcept nogil:
    prefetch(rows.data + row * rows.row_step)
    prefetch(rows.data + row * rows.row_step + (rows.d - 1) * rows.column_step)


cdef inline void prefetch_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    if rows.column_step == rows.item_size:
        prefetch_bytes(rows.data + row * rows.row_step, min(max(rows.d * rows.item_size, LINE), 4096))


# Rows that a loop over columns fetches from memory meanwhile, at its own pace. Fetching them all at once
# would stall it, and a CPU may then drop some.
cdef struct Ahead:
    const char* rows[8]
    Py_ssize_t pace  # bytes to a column


cdef inline void look_ahead(Ahead* ahead, int i, const Rows* rows, Py_ssize_t row) noexcept nogil:
    """Make `row` the i-th. Its ends, which such a loop may not come to, are fetched now."""
    ahead.rows[i] = rows.data + row * rows.row_step
    ahead.pace = rows.item_size if rows.column_step == rows.item_size else 0
    prefetch_ends(rows, row)


cdef inline void stream_ahead(Ahead* ahead, const Rows* rows, Py_ssize_t first) noexcept nogil:
    """For a scan that has come to the 8 adjacent rows from `first`."""
    cdef int i
    ahead.pace = rows.item_size
    for i in range(8):
        ahead.rows[i] = rows.data + (first + i + 4) * rows.row_step + 8192


cdef inline void fetch_column(const Ahead* ahead, int first, int count, Py_ssize_t j) noexcept nogil:
    cdef int i
    for i in range(count if ahead else 0):
        prefetch(ahead.rows[first + i] + j * ahead.pace)


cdef inline Py_ssize_t rows_ahead(const Rows* rows) noexcept nogil:
    """How far ahead to prefetch scattered rows: about as many cache lines as a core can wait for."""
    cdef Py_ssize_t size = rows.d * rows.item_size
    return 16 if size <= LINE else 8 if size <= 4 * LINE else 3 if size <= 16 * LINE else 1


cdef inline bint outgrows_cache(const Layout* layout) noexcept nogil:
    return layout.rows.n * layout.rows.d * layout.rows.item_size > 1 << 19


cdef inline void look_ahead_for(Ahead* ahead, int i, const Layout* layout, Py_ssize_t row) noexcept nogil:
    if layout.lengths != NULL:
        prefetch(layout.lengths + row)
    look_ahead(ahead, i, &layout.rows, row)


cdef inline bint is_streamed(const Layout* layout) noexcept nogil:
    """Whether a scan reads one long run of memory, which it then fetches ahead."""
    return layout.members == NULL and are_adjacent(&layout.rows) and outgrows_cache(layout)
