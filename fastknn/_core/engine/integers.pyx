# Norms between rows that are stored as bytes and queries that the same type can hold, summed in integers.
#
# Float64 rounds none of these terms or sums, in any order, so the integers are the contract's own keys.
# Signed bytes have their top bit flipped, which adds 128 to each and keeps their gaps.

cdef uint8_t[128] ONES_THEN_ZEROS = [255] * 64 + [0] * 64


cdef inline bint holds_bytes(const Layout* layout) noexcept nogil:
    """A row fills a vector, and its sum of squares fits int32."""
    cdef const Rows* rows = &layout.rows
    if layout.space.family == COSINE or not 4 * LANES <= rows.d <= INT32_MAX // (255 * 255):
        return False
    return (rows.kind == INT8 or rows.kind == UINT8) and rows.column_step == 1


cdef inline int lowest_byte(const Layout* layout) noexcept nogil:
    return -128 if layout.rows.kind == INT8 else 0


cdef inline bint sums_in_integers(const Layout* layout, const Traits* queries) noexcept nogil:
    if not holds_bytes(layout) or not has_range(queries):
        return False
    return lowest_byte(layout) <= queries.low and queries.high <= lowest_byte(layout) + 255


cdef inline void store_as_bytes(const Layout* layout, const double* query, uint8_t* out) noexcept nogil:
    cdef vd shift = vd_set(ROUNDER - lowest_byte(layout))
    cdef Py_ssize_t j
    for j in range(0, layout.space.padded, 8):
        vd_store_bytes(out + j, vd_add(vd_load(query + j), shift))


cdef inline vi add_byte_terms(Norm norm, vi total, vi row, vi query) noexcept nogil:
    if norm == SQUARES:
        return bytes_add_squares(total, bytes_gap(row, query))
    return byte_step(BYTE_ABSOLUTES if norm == ABSOLUTES else BYTE_LARGEST, total, row, query)


cdef inline int32_t add_up_byte_terms(Norm norm, vi total) noexcept nogil:
    cdef int32_t[LANES] lanes
    cdef int i
    if norm != LARGEST:
        return vi_sum(total)
    vi_store(lanes, bytes_greatest(total))
    for i in range(1, LANES):
        lanes[0] = max(lanes[0], lanes[i])
    return lanes[0]


cdef inline void four_integer_norms(
    Norm norm, const Layout* layout, const char** rows, const uint8_t* query, const Ahead* ahead, int first,
    double* out,
) noexcept nogil:
    """The last vector overlaps the one before. What they share is set to ones on both sides, for no gap."""
    cdef Py_ssize_t j = 0, last = layout.rows.d - 4 * LANES
    cdef vi x, shared, flip = vi_set(0x80808080U if layout.rows.kind == INT8 else 0)
    cdef vi[4] totals
    cdef int i
    for i in range(4):
        totals[i] = vi_set(0)
    while j < last:
        fetch_column(ahead, first, 4, j)
        x = vi_load(query + j)
        for i in range(4):
            totals[i] = add_byte_terms(norm, totals[i], vi_xor(vi_load(rows[i] + j), flip), x)
        j += 4 * LANES
    fetch_column(ahead, first, 4, last)
    shared = vi_load(&ONES_THEN_ZEROS[64 - (j - last)])
    x = vi_or(vi_load(query + last), shared)
    for i in range(4):
        totals[i] = add_byte_terms(norm, totals[i], vi_or(vi_xor(vi_load(rows[i] + last), flip), shared), x)
        out[i] = add_up_byte_terms(norm, totals[i])


cdef void integer_norms(
    const Layout* layout, const double* numbers, Py_ssize_t n, const uint8_t* query, const Ahead* ahead,
    double* out,
) noexcept nogil:
    """From the query to the n <= 8 rows with these numbers, rounded up to fours. So are the rows `ahead`."""
    cdef const char* rows[4]
    cdef int i, first
    for first in range(0, n, 4):
        for i in range(4):
            rows[i] = layout.rows.data + <Py_ssize_t>numbers[min(first + i, n - 1)] * layout.rows.row_step
        if layout.space.norm == SQUARES:
            four_integer_norms(SQUARES, layout, rows, query, ahead, first, out + first)
        elif layout.space.norm == ABSOLUTES:
            four_integer_norms(ABSOLUTES, layout, rows, query, ahead, first, out + first)
        else:
            four_integer_norms(LARGEST, layout, rows, query, ahead, first, out + first)
