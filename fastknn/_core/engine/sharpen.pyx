# Under cosine, close bounds on offers from each row x as it is stored, which spares the losers a division.
#
# For a unit query q, the key is 2 - (|x|^2 + 1 - |x - q|^2) / |x|. Each sum of squares, those behind the
# lengths included, is off by under e = (d + 16) 2^-53 of itself, and none exceeds (|x| + 1)^2. With the key's
# own rounding that comes to under 5 e (|x| + 1)^2 / |x|, and it is given 16.

cdef inline void sharpen(Pool* pool, const Layout* layout) noexcept nogil:
    cdef const Rows* rows = &layout.rows
    cdef const void* sources[5]
    cdef double[8] squares
    cdef Ahead ahead
    cdef double length, key, error
    cdef Py_ssize_t i, j, n
    for i in range(0, pool.count, 4):
        n = min(4, pool.count - i)
        for j in range(4):
            look_ahead_for(&ahead, j, layout, <Py_ssize_t>pool.rows[min(i + j + 4, pool.count - 1)])
            sources[j] = rows.data + <Py_ssize_t>pool.rows[i + min(j, n - 1)] * rows.row_step
        vd_store(squares, norms_together(rows.kind, SQUARES, sources, n, pool.values, rows.d, &ahead))
        for j in range(n):
            length = layout.lengths[<Py_ssize_t>pool.rows[i + j]]
            key = 2 - (length * length + 1 - squares[j]) / length
            error = (rows.d + 16) * 2.0**-49 * (length + 1) * (length + 1) / length
            pool.low[i + j] = max(pool.low[i + j], key - error)
            pool.high[i + j] = min(pool.high[i + j], key + error)


cdef void sharpen_crowded(Pool** pools, Py_ssize_t n_pools) noexcept nogil:
    """Only where most offers will lose, and measuring would read a row for each."""
    cdef const Bench* bench = pools[0].bench
    cdef const Rows* rows = &bench.layout.rows
    cdef Py_ssize_t q, waiting = 0
    if rows.d < 64 or not are_plain(rows) or rows.traits.flags & TINY:
        return
    for q in range(n_pools):
        if pools[q].count > 2 * bench.k + 2:
            drop_beyond_reach(pools[q])
        waiting += pools[q].count
    for q in range(0 if shares_rows(bench.layout, waiting // 2) else n_pools):
        if pools[q].count > 2 * bench.k + 2 and not stopped():
            sharpen(pools[q], bench.layout)
            narrow_to_kth(pools[q], 0)
            drop_beyond_reach(pools[q])
