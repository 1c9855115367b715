# A query's first strip, of which the most promising rows are taken first.

cdef inline float opening_limit(Operation op, const Strip* strip, Py_ssize_t k) noexcept nogil:
    """A little above the k-th least tested value: the k-th least of the least values of about 2k groups."""
    cdef const Probe* probe = strip.probe
    cdef Py_ssize_t i, group, count = round_up(min(strip.n, max(2 * k - 4, k)), max(LANES, 8))
    cdef double unit = strip.cell.unit
    cdef float[FIRST_ROWS] least
    cdef double[FIRST_ROWS + 8] keys
    # The value at distance 0, so that the keys are not negative. Wild rows' values are raised to it.
    cdef float lowest = -min(probe.square / unit / unit, 1e30) if op == BYTE_DOT else 0
    cdef Test test = test_of(probe, strip.cell, strip.first)
    cdef vf value
    for group in range(count // LANES):
        value, i = vf_set(FLT_MAX), group * LANES
        while i < strip.n:
            value, i = vf_min(value, tested_value(op, &test, strip.sums, i)), i + count
        vi_store(&least[group * LANES], as_bits(vf_max(value, vf_set(lowest))))
    for i in range(0, count, 8):
        vd_store(&keys[i], vd_sub(vd_load_floats(&least[i]), vd_set(lowest)))
    return lowest + kth_smallest(keys, count, k, k // 16, keys)


cdef inline void open_with_best(Operation op, Screen* screen, const Strip* strip) noexcept nogil:
    """In row order, the reach would shrink slowly and let several times as many through."""
    cdef Probe* probe = strip.probe
    cdef Pool* pool = probe.pool
    cdef uint64_t[FIRST_SPANS] best, rest
    cdef uint64_t occupied = 0
    cdef Py_ssize_t i
    probe.limit = opening_limit(op, strip, pool.bench.k)
    pool.trigger = pool.bench.limit
    take_passing(op, screen, strip, best, find_passing(op, strip, best))
    take_hits(op, screen, strip.cell, probe, strip.hits)
    serve(screen, 0)
    tighten(pool)
    aim(probe, screen.layout, strip.cell, False)
    find_passing(op, strip, rest)
    for i in range(ceil_div(strip.n, SPAN)):
        rest[i] &= ~best[i]
        occupied |= <uint64_t>(rest[i] != 0) << i
    take_passing(op, screen, strip, rest, occupied)
    if strip.hits.n:
        take_hits(op, screen, strip.cell, probe, strip.hits)
    if probe.reach != pool.reach:
        aim(probe, screen.layout, strip.cell, False)
