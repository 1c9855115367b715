# A group of queries meets a strip of rows, a tile at a time, and leaves its sums for sift.pyx to test.

# The n rows from a cell's `first` on, whose panels start at `panel`.
cdef struct Stretch:
    const int32_t* panel
    const Cell* cell
    Py_ssize_t first, n
    bint keep_all  # the sums are wanted even where no row passes the queries' present tests


cdef inline bint gate(
    Operation op, int queries, const vi* sums, const Stretch* rows, Py_ssize_t row, const Seat* seats,
    unsigned* passing,
) noexcept nogil:
    """Whether any row of this tile passes. `passing` is 0 for each query that none passes for.

    This drops only what sift.pyx would. The sums started with the bonus, so the values are those that it
    takes; if their least is above the limit, all are; and no query is aimed anew before its sifting.
    """
    cdef unsigned every = 0
    cdef Test test
    cdef vf value, least
    cdef int q, v
    for q in range(queries):
        test = test_of(seats[q].probe, rows.cell, rows.first + row)
        for v in range(TILE_VECTORS):
            value = value_of(op, &test, sums[q * TILE_VECTORS + v], v * LANES)
            least = vf_min(least, value) if v else value
        passing[q] = vf_le(least, vf_set(test.limit))
        every |= passing[q]
    return every != 0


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
    Operation op, int queries, const Operands* operands, Py_ssize_t length, const Stretch* rows,
    Py_ssize_t row, Seat* seats, int32_t* out,
) noexcept nogil:
    """Only narrow sums (see steps.pyx) take more than one lap of `length` words."""
    cdef Py_ssize_t w = 0, before = -1
    cdef vi[TILE] sums
    cdef unsigned[TILE_QUERIES] passing
    cdef int32_t start = 0
    cdef int q, v
    while True:
        for q in range(queries):
            if op == BYTE_DOT and (ROW_OFFSET or is_gated(op)):
                start = operands.queries[q][before] if NARROW_SUMS else seats[q].start
            for v in range(TILE_VECTORS):
                sums[q * TILE_VECTORS + v] = vi_set(start)
        tile(op, TILE_VECTORS, queries, operands, w, min(w + length, operands.words), sums)
        if w > 0:
            store_tile(op, queries, sums, True, out)
        elif not is_gated(op) or rows.keep_all:
            store_tile(op, queries, sums, False, out)
        elif gate(op, queries, sums, rows, row, seats, passing):
            store_tile(op, queries, sums, False, out)
            for q in range(queries):
                seats[q].spans |= <uint32_t>(passing[q] != 0) << (row >> 6)
        w, before = w + length, before - 1
        if w >= operands.words or not (NARROW_SUMS and op <= BYTE_MIN):
            break


cdef inline void sweep(
    Operation op, int queries, Screen* screen, Stretch rows, Probe** group, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Sum the rows against the group's queries from `first` on, of which there are `count` <= `queries`."""
    cdef const Layout* layout = screen.layout
    cdef const int32_t* words[TILE_QUERIES]
    cdef Operands operands = Operands(
        rows.panel, PANEL, &words[0], 1, layout.cell_d if op >= FLOAT_DOT else code_words(layout),
        screened_power(&layout.space), group[first].factor,
    )
    cdef Py_ssize_t row = 0, length = operands.words
    cdef int32_t* out = screen.sums + first * STRIP_STEP
    cdef Seat* seats = &screen.seats[first]
    cdef uint32_t spans = 0 if is_gated(op) and not rows.keep_all else ~0U >> (32 - ceil_div(rows.n, SPAN))
    cdef Probe* probe
    cdef int q
    if NARROW_SUMS and op <= BYTE_MIN:
        length = min(length, lap_words(4 * length) if op == BYTE_DOT else 32)  # 32 * 2 * 255 < 2^15
    for q in range(queries):
        probe = group[first + min(q, count - 1)]
        words[q], probe.added = probe.words, probe.bonus if is_gated(op) else 0
        seats[q] = Seat(probe, <uint32_t>probe.offset + probe.added, spans)
    while row < rows.n:
        run_laps(op, queries, &operands, length, &rows, row, seats, out + row)
        operands.panel += operands.words * PANEL
        row += PANEL


cdef inline void sweep_group(
    Operation op, Screen* screen, Stretch rows, Probe** group, Py_ssize_t count
) noexcept nogil:
    """Use the smallest tile that holds the queries. Gaps need registers too, and so take half as many."""
    cdef Py_ssize_t q = 0
    while q < count:
        if q + 1 == count or op >= FLOAT_POWERS:
            sweep(op, 1, screen, rows, group, q, 1)
            q += 1
        elif op > BYTE_MIN or count <= HALF_TILE:
            sweep(op, HALF_TILE, screen, rows, group, q, count - q)
            q += HALF_TILE
        else:
            sweep(op, TILE_QUERIES, screen, rows, group, 0, count)
            break


cdef void sum_strip(
    Operation op, Screen* screen, Stretch rows, Probe** group, Py_ssize_t count
) noexcept nogil:
    """Fill screen.sums and screen.seats for count <= TILE_QUERIES queries."""
    if op == BYTE_DOT:
        sweep_group(BYTE_DOT, screen, rows, group, count)
    elif op == BYTE_MIN:
        sweep_group(BYTE_MIN, screen, rows, group, count)
    elif op == BYTE_GAP:
        sweep_group(BYTE_GAP, screen, rows, group, count)
    elif op == FLOAT_SQUARES:
        sweep_group(FLOAT_SQUARES, screen, rows, group, count)
    elif op == FLOAT_ABSOLUTES:
        sweep_group(FLOAT_ABSOLUTES, screen, rows, group, count)
    elif op == FLOAT_LARGEST:
        sweep_group(FLOAT_LARGEST, screen, rows, group, count)
    elif op == FLOAT_POWERS:
        sweep_group(FLOAT_POWERS, screen, rows, group, count)
    else:
        sweep_group(FLOAT_PRODUCTS, screen, rows, group, count)
