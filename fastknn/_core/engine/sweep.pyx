# A group of queries meets a strip of rows, a tile at a time, and leaves its sums for sift.pyx to test.

cdef enum:
    LEAST_LAP = 16  # words between two looks at sums that only grow


# The n rows from a cell's `first` on, whose panels start at `panel`.
cdef struct Stretch:
    const int32_t* panel
    const Cell* cell
    Py_ssize_t first, n
    bint keep_all  # the sums are wanted even where no row passes the queries' present tests


cdef inline bint gate(
    int queries, const vi* sums, const Stretch* rows, Py_ssize_t row, const Seat* seats, unsigned* passing
) noexcept nogil:
    """Whether any row of this tile of dot products passes. `passing` has a 0 for each query with none.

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
            value = value_of(BYTE_DOT, &test, sums[q * TILE_VECTORS + v], v * LANES)
            least = vf_min(least, value) if v else value
        passing[q] = vf_le(least, vf_set(test.limit))
        every |= passing[q]
    return every != 0


cdef inline int tile_vectors(Operation op) noexcept nogil:
    """Those that a query's sums with a panel fill, once they are totalled."""
    return TILE_VECTORS // 2 if op == BYTE_ABSOLUTES else TILE_VECTORS


cdef inline vi total_of(Operation op, const vi* sums, int q, int v) noexcept nogil:
    sums += q * TILE_VECTORS
    if op == BYTE_ABSOLUTES:
        return gaps_total(sums[2 * v], sums[2 * v + 1])
    return bytes_total(sums[v]) if op == BYTE_DOT else sums[v]


cdef inline void store_tile(
    Operation op, int queries, const vi* sums, bint adding, int32_t* out
) noexcept nogil:
    cdef int32_t* place
    cdef vi total
    cdef int q, v
    for q in range(queries):  # one flat loop would be too long for GCC to unroll
        for v in range(tile_vectors(op)):
            place, total = out + q * STRIP_STEP + v * LANES, total_of(op, sums, q, v)
            vi_store(place, vi_add(total, vi_load(place)) if adding else total)


cdef inline void run_laps(
    int queries, const Operands* operands, Py_ssize_t length, const Stretch* rows, Py_ssize_t row,
    Seat* seats, int32_t* out,
) noexcept nogil:
    """A tile of dot products. Only narrow sums (see steps.pyx) take more than one lap of `length` words."""
    cdef Py_ssize_t w = 0, before = -1
    cdef vi[TILE] sums
    cdef unsigned[TILE_QUERIES] passing
    cdef int32_t start = 0
    cdef int q, v
    while True:
        for q in range(queries):
            if ROW_OFFSET or is_gated(BYTE_DOT):
                start = operands.queries[q][before] if NARROW_SUMS else seats[q].start
            for v in range(TILE_VECTORS):
                sums[q * TILE_VECTORS + v] = vi_set(start)
        tile(BYTE_DOT, TILE_VECTORS, queries, operands, w, min(w + length, operands.words), sums)
        if w > 0:
            store_tile(BYTE_DOT, queries, sums, True, out)
        elif not is_gated(BYTE_DOT) or rows.keep_all:
            store_tile(BYTE_DOT, queries, sums, False, out)
        elif gate(queries, sums, rows, row, seats, passing):
            store_tile(BYTE_DOT, queries, sums, False, out)
            for q in range(queries):
                seats[q].spans |= <uint32_t>(passing[q] != 0) << (row >> 6)
        w, before = w + length, before - 1
        if w >= operands.words or not NARROW_SUMS:
            break


cdef inline bint any_may_pass(Operation op, int queries, const vi* sums, const Seat* seats) noexcept nogil:
    cdef vi total, signs = vi_set(0)
    cdef int q, v
    for q in range(queries):
        for v in range(tile_vectors(op)):
            total = total_of(op, sums, q, v)
            total = bytes_greatest(total) if op == BYTE_LARGEST else total
            signs = vi_or(signs, vi_add(total, vi_set(seats[q].below)))
    return vf_le(to_floats(signs), vf_set(-1)) != 0


cdef inline Py_ssize_t run_growing(
    Operation op, int queries, const Operands* operands, Py_ssize_t lap, const Seat* seats, int32_t* out
) noexcept nogil:
    """Any other tile. Given a `lap`, it looks after each whether to go on. Returns the words summed.

    These sums only grow, so once all are above their limits, no later column can bring one back. sift.pyx
    then drops them as they stand: it tests at least the sum, against the same limit.
    """
    cdef Py_ssize_t w = 0, stop = lap if lap else operands.words
    cdef vi[TILE] sums
    cdef int q, v
    for q in range(queries):
        for v in range(TILE_VECTORS):
            sums[q * TILE_VECTORS + v] = vi_set(0)
    while True:
        tile(op, TILE_VECTORS, queries, operands, w, stop, sums)
        if not lap or stop == operands.words or not any_may_pass(op, queries, sums, seats):
            break
        w, stop = stop, stop + lap if stop + 2 * lap <= operands.words else operands.words
    store_tile(op, queries, sums, False, out)
    return stop


cdef inline int32_t below_limit(Operation op, const Probe* probe) noexcept nogil:
    """As in Seat. Float32 sums are not negative, so their bits are in order."""
    if op >= FLOAT_DOT:
        return ~(<const int32_t*>&probe.limit)[0]
    return ~<int32_t>min(max(probe.limit * (1 + 2.0**-22), -1), 2.0**30)  # sift.pyx rounds sums over 2^24


cdef inline void sweep(
    Operation op, int queries, Screen* screen, Stretch rows, Probe** group, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Sum the rows against the group's queries from `first` on, of which there are `count` <= `queries`."""
    cdef const Layout* layout = screen.layout
    cdef const int32_t* words[TILE_QUERIES]
    cdef int size = 2 if op == BYTE_ABSOLUTES else 1  # of a word, in 32 bits
    cdef Operands operands = Operands(
        rows.panel, PANEL, &words[0], size, layout.cell_d if op >= FLOAT_DOT else code_words(layout) // size,
        screened_power(&layout.space), group[first].factor,
    )
    cdef Py_ssize_t row = 0, lap = operands.words, summed = 0, step = LANES * tile_vectors(op)
    cdef int32_t* out = screen.sums + first * STRIP_STEP
    cdef Seat* seats = &screen.seats[first]
    cdef uint32_t spans = 0 if is_gated(op) and not rows.keep_all else ~0U >> (32 - ceil_div(rows.n, SPAN))
    cdef Probe* probe
    cdef int q
    if NARROW_SUMS and op == BYTE_DOT:
        lap = min(lap, lap_words(4 * lap))
    for q in range(queries):
        probe = group[first + min(q, count - 1)]
        words[q], probe.added = probe.words, probe.bonus if is_gated(op) else 0
        seats[q] = Seat(probe, <uint32_t>probe.offset + probe.added, 0, spans)
    if op != BYTE_DOT and operands.words >= 2 * LEAST_LAP and not rows.keep_all and is_due(&screen.looks):
        lap = max(<Py_ssize_t>LEAST_LAP, operands.words // 12)
        for q in range(queries):
            seats[q].below = below_limit(op, seats[q].probe)
        while row < rows.n:
            summed += run_growing(op, queries, &operands, lap, seats, out + row)
            operands.panel, row = operands.panel + operands.words * PANEL, row + step
        note_try(&screen.looks, 8 * summed * step > 7 * operands.words * row)
    while row < rows.n:
        if op == BYTE_DOT:
            run_laps(queries, &operands, lap, &rows, row, seats, out + row)
        else:
            run_growing(op, queries, &operands, 0, seats, out + row)
        operands.panel, row = operands.panel + operands.words * PANEL, row + step


cdef inline void sweep_group(
    Operation op, Screen* screen, Stretch rows, Probe** group, Py_ssize_t count
) noexcept nogil:
    """Use the smallest tile that holds the queries. Gaps need registers too, and so take half as many."""
    cdef Py_ssize_t q = 0
    while q < count:
        if q + 1 == count or op >= FLOAT_POWERS:
            sweep(op, 1, screen, rows, group, q, 1)
            q += 1
        elif op > BYTE_ABSOLUTES or count <= HALF_TILE:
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
    elif op == BYTE_ABSOLUTES:
        sweep_group(BYTE_ABSOLUTES, screen, rows, group, count)
    elif op == BYTE_LARGEST:
        sweep_group(BYTE_LARGEST, screen, rows, group, count)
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
