# A group of queries meets a strip of rows, a tile at a time, and leaves its sums for sift.pyx to test.
# Testing each tile's sums as they end would stall the next tile behind a long chain of waits.

cdef inline void store_tile(
    Operation op, int queries, const vi* sums, bint adding, int32_t* out
) noexcept nogil:
    cdef int32_t* place
    cdef vi total
    cdef int q, v
    for q in range(queries):  # one flat loop would be too long for GCC to unroll
        for v in range(TILE_VECTORS):
            place, total = out + q * STRIP_STEP + v * LANES, sums[q * TILE_VECTORS + v]
            total = bytes_total(total) if op <= BYTE_MIN else total
            vi_store(place, vi_add(total, vi_load(place)) if adding else total)


cdef inline void run_laps(
    Operation op, int queries, const Operands* operands, Py_ssize_t length, int32_t* out
) noexcept nogil:
    """Only narrow sums (see steps.pyx) take more than one lap of `length` words."""
    cdef bint offset = NARROW_SUMS and ROW_OFFSET and op == BYTE_DOT
    cdef Py_ssize_t w = 0, before = -1
    cdef vi[TILE] sums
    cdef int q, v
    while True:
        for q in range(queries):
            for v in range(TILE_VECTORS):
                sums[q * TILE_VECTORS + v] = vi_set(operands.queries[q][before] if offset else 0)
        tile(op, TILE_VECTORS, queries, operands, w, min(w + length, operands.words), sums)
        if w == 0:
            store_tile(op, queries, sums, False, out)
        else:
            store_tile(op, queries, sums, True, out)
        w, before = w + length, before - 1
        if w >= operands.words or not (NARROW_SUMS and op <= BYTE_MIN):
            break


cdef inline void sweep(
    Operation op, int queries, const Layout* layout, const int32_t* panel, Py_ssize_t n, Probe** group,
    Py_ssize_t count, int32_t* out,
) noexcept nogil:
    """Sum n rows against count <= `queries` queries."""
    cdef const int32_t* words[TILE_QUERIES]
    cdef Operands operands = Operands(
        panel, PANEL, &words[0], 1, layout.cell_d if op >= FLOAT_DOT else code_words(layout),
        screened_power(&layout.space), group[0].factor,
    )
    cdef Py_ssize_t length = operands.words
    cdef int q
    if NARROW_SUMS and op <= BYTE_MIN:
        length = min(length, lap_words(4 * length) if op == BYTE_DOT else 32)  # 32 * 2 * 255 < 2^15
    for q in range(queries):
        words[q] = group[min(q, count - 1)].words
    while n > 0:
        run_laps(op, queries, &operands, length, out)
        operands.panel += operands.words * PANEL
        out, n = out + PANEL, n - PANEL


cdef inline void sweep_group(
    Operation op, const Layout* layout, const int32_t* panel, Py_ssize_t n, Probe** group, Py_ssize_t count,
    int32_t* out,
) noexcept nogil:
    """Use the smallest tile that holds the queries. Gaps need registers too, and so take half as many."""
    cdef Py_ssize_t q = 0
    while q < count:
        if q + 1 == count or op >= FLOAT_POWERS:
            sweep(op, 1, layout, panel, n, group + q, 1, out + q * STRIP_STEP)
            q += 1
        elif op > BYTE_MIN or count <= HALF_TILE:
            sweep(op, HALF_TILE, layout, panel, n, group + q, count - q, out + q * STRIP_STEP)
            q += HALF_TILE
        else:
            sweep(op, TILE_QUERIES, layout, panel, n, group, count, out)
            break


cdef void sum_strip(
    Operation op, Screen* screen, const int32_t* panel, Py_ssize_t n, Probe** group, Py_ssize_t count
) noexcept nogil:
    """Fill screen.sums from the panels of n rows, for count <= TILE_QUERIES queries."""
    if op == BYTE_DOT:
        sweep_group(BYTE_DOT, screen.layout, panel, n, group, count, screen.sums)
    elif op == BYTE_MIN:
        sweep_group(BYTE_MIN, screen.layout, panel, n, group, count, screen.sums)
    elif op == BYTE_GAP:
        sweep_group(BYTE_GAP, screen.layout, panel, n, group, count, screen.sums)
    elif op == FLOAT_SQUARES:
        sweep_group(FLOAT_SQUARES, screen.layout, panel, n, group, count, screen.sums)
    elif op == FLOAT_ABSOLUTES:
        sweep_group(FLOAT_ABSOLUTES, screen.layout, panel, n, group, count, screen.sums)
    elif op == FLOAT_LARGEST:
        sweep_group(FLOAT_LARGEST, screen.layout, panel, n, group, count, screen.sums)
    elif op == FLOAT_POWERS:
        sweep_group(FLOAT_POWERS, screen.layout, panel, n, group, count, screen.sums)
    else:
        sweep_group(FLOAT_PRODUCTS, screen.layout, panel, n, group, count, screen.sums)
