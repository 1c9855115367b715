# A group of queries meets a cell's panels, a tile at a time.

cdef inline void run_laps(
    Operation op, int queries, const Operands* operands, Probe** group, vi* sums, int32_t* totals
) noexcept nogil:
    """A tile with narrow sums (see steps.pyx). After each lap they join the 32-bit `totals`."""
    cdef Py_ssize_t w = 0, before = -1
    cdef Py_ssize_t lap = lap_words(4 * operands.words) if op == BYTE_DOT else 32  # 32 * 2 * 255 < 2^15
    cdef int i
    while True:
        for i in range(queries * TILE_VECTORS):
            sums[i] = vi_set(
                operands.queries[i // TILE_VECTORS][before] if op == BYTE_DOT and ROW_OFFSET else 0
            )
        tile(op, TILE_VECTORS, queries, operands, w, min(w + lap, operands.words), sums)
        if w == 0:
            for i in range(queries * TILE_VECTORS):
                sums[i] = vi_add(bytes_total(sums[i]), vi_set(group[i // TILE_VECTORS].start))
                vi_store(totals + i * LANES, sums[i])
        else:
            for i in range(queries * TILE_VECTORS):
                sums[i] = vi_add(bytes_total(sums[i]), vi_load(totals + i * LANES))
                vi_store(totals + i * LANES, sums[i])
        w, before = w + lap, before - 1
        if w >= operands.words:
            break


cdef inline void sweep(
    Operation op, int queries, Screen* screen, const Cell* cell, const int32_t* panel, Py_ssize_t row,
    Py_ssize_t stop, Probe** group,
) noexcept nogil:
    """Run the tile over the panels that hold a cell's rows from `row` to `stop`. One branch a tile."""
    cdef const int32_t* words[TILE_QUERIES]
    cdef Operands operands = Operands(
        panel, PANEL, &words[0], 1, screen.layout.cell_d if op >= FLOAT_DOT else code_words(screen.layout),
        screened_power(&screen.layout.space), group[0].factor,
    )
    cdef const float* steps
    cdef vi[TILE] sums
    cdef vf[TILE_QUERIES] excess
    cdef vf value, least
    cdef unsigned passing
    cdef bint in_laps = NARROW_SUMS and op <= BYTE_MIN
    # Gaps need registers of their own, so those tiles take the queries in two halves.
    cdef int first = queries if op <= BYTE_MIN else (queries + 1) // 2, rest = first * TILE_VECTORS, q, v
    for q in range(queries):
        words[q], group[q].hits = group[q].words, &screen.hits[q]
    while row < stop:
        if in_laps:
            run_laps(op, queries, &operands, group, sums, screen.sums)
        else:
            for q in range(queries):  # one flat loop would be too long for GCC to unroll
                for v in range(TILE_VECTORS):
                    sums[q * TILE_VECTORS + v] = vi_set(group[q].start)
            tile(op, TILE_VECTORS, first, &operands, 0, operands.words, sums)
            if first < queries:
                operands.queries = &words[first]
                tile(op, TILE_VECTORS, queries - first, &operands, 0, operands.words, &sums[rest])
                operands.queries = &words[0]
        steps = <const float*>operands.panel + operands.words * PANEL
        for q in range(queries):
            for v in range(TILE_VECTORS):
                value = tile_value(op, sums[q * TILE_VECTORS + v], steps + v * LANES, group[q])
                excess[q] = value if v == 0 else vf_min(excess[q], value)
            excess[q] = vf_sub(excess[q], vf_set(group[q].limit))
            least = excess[q] if q == 0 else vf_min(least, excess[q])
        if vf_le(least, vf_set(0)):
            passing = 0
            for q in range(0 if in_laps else queries):
                for v in range(TILE_VECTORS):
                    vi_store(&screen.sums[q * PANEL + v * LANES], sums[q * TILE_VECTORS + v])
            for q in range(queries):
                passing |= <unsigned>(vf_le(excess[q], vf_set(0)) != 0) << q
            take_tile(op, screen, cell, row, steps, group, passing)
        operands.panel += (operands.words + 2) * PANEL
        row += PANEL
    for q in range(queries):
        if screen.hits[q].n:
            take_and_aim(op, screen, cell, group[q])


cdef inline void sweep_group(
    Operation op, Screen* screen, const Cell* cell, const int32_t* panel, Py_ssize_t row, Py_ssize_t stop,
    Probe** probes, Py_ssize_t n,
) noexcept nogil:
    """Sweep with the smallest tile that holds n <= TILE_QUERIES queries."""
    cdef Probe* group[TILE_QUERIES]
    cdef int q
    screen.nobody.words = probes[0].words
    for q in range(TILE_QUERIES):
        group[q] = probes[q] if q < n else &screen.nobody
    if n == 1:
        sweep(op, 1, screen, cell, panel, row, stop, group)
    elif op == BYTE_DOT and n <= TILE_QUERIES // 2:
        sweep(op, TILE_QUERIES // 2, screen, cell, panel, row, stop, group)
    else:
        sweep(op, TILE_QUERIES, screen, cell, panel, row, stop, group)
