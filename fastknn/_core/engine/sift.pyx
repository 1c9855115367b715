# Testing a strip's sums, one query at a time, and listing the rows that pass.

# One query's sums with the n rows from a cell's `first` on.
cdef struct Strip:
    const Cell* cell
    Py_ssize_t first, n
    const int32_t* sums
    Probe* probe
    Hits* hits


# The same, in a form that stays in registers.
cdef struct Test:
    const int32_t* sums
    const float* steps
    const float* bases
    vi extra
    vf factor, outside, limit


cdef inline Test test_of(const Strip* strip) noexcept nogil:
    cdef const Probe* probe = strip.probe
    return Test(
        strip.sums, strip.cell.steps + strip.first, probe.bases + strip.first,
        vi_set(<uint32_t>probe.offset + <uint32_t>probe.bonus), vf_set(probe.factor), vf_set(probe.outside),
        vf_set(probe.limit),
    )


cdef inline vf tested_value(Operation op, const Test* test, Py_ssize_t i) noexcept nogil:
    """What bounds.pyx compares with the limit, for a vector of rows from the i-th."""
    cdef vi total = vi_load(test.sums + i)
    cdef vf x, base
    if op >= FLOAT_DOT:
        return as_floats(total)
    if op == BYTE_GAP:
        return to_floats(bytes_greatest(total))
    x, base = vf_load(test.steps + i), vf_load(test.bases + i)
    if op == BYTE_DOT:
        return vf_mul_add(vf_mul(to_floats(vi_add(total, test.extra)), x), test.factor, base)
    return vf_add(vf_mul_add(to_floats(total), vf_set(-2), base), vf_abs(vf_sub(x, test.outside)))


cdef inline uint64_t find_passing(Operation op, const Strip* strip, uint64_t* masks) noexcept nogil:
    """Write a mask of the rows that pass for each SPAN rows. Returns a mask of those that have any.

    Past the strip's end the sums are stale, and their bits are cleared.
    """
    cdef Py_ssize_t span, spans = (strip.n + SPAN - 1) >> 6
    cdef uint64_t mask, occupied = 0
    cdef Test test = test_of(strip)
    cdef int v
    for span in range(spans):
        mask = 0
        for v in range(SPAN // LANES):
            mask |= <uint64_t>vf_le(tested_value(op, &test, span * SPAN + v * LANES), test.limit) << v * LANES
        masks[span] = mask
        occupied |= <uint64_t>(mask != 0) << span
    masks[spans - 1] &= ~0ULL >> (-strip.n & (SPAN - 1))
    return occupied


cdef inline void list_hits(const Strip* strip, uint64_t mask, Py_ssize_t start) noexcept nogil:
    """List the SPAN rows from `start` whose bit is set, a few to each branch."""
    cdef Hits* hits = strip.hits
    cdef Py_ssize_t i, n = hits.n, first = strip.first
    cdef uint32_t offset = strip.probe.offset
    while True:
        for _ in range(4):
            i = start + first_bit(mask | 1ULL << (SPAN - 1))
            hits.rows[n], hits.sums[n] = first + i, <uint32_t>strip.sums[i] + offset
            n += mask != 0
            mask &= mask - 1
        if not mask:
            break
    hits.n = n


cdef inline void take_passing(
    Operation op, Screen* screen, const Strip* strip, const uint64_t* masks, uint64_t occupied
) noexcept nogil:
    """Some may be left on the list."""
    while occupied:
        list_hits(strip, masks[first_bit(occupied)], SPAN * first_bit(occupied))
        occupied &= occupied - 1
        if strip.hits.n >= SPAN - 8:
            take_hits(op, screen, strip.cell, strip.probe, strip.hits)


cdef inline void sift(Operation op, Screen* screen, const Strip* strip) noexcept nogil:
    """A list waits until it may be enough to tighten the reach, or what it means is about to change."""
    cdef Probe* probe = strip.probe
    cdef uint64_t[FIRST_SPANS] masks
    cdef bint is_last = strip.first + strip.n == strip.cell.n
    take_passing(op, screen, strip, masks, find_passing(op, strip, masks))
    if strip.hits.n and (is_last or op >= FLOAT_DOT or strip.hits.n >= probe.pool.trigger - probe.pool.count):
        take_hits(op, screen, strip.cell, probe, strip.hits)
    if probe.reach != probe.pool.reach and not is_last:
        aim(probe, screen.layout, strip.cell, op >= FLOAT_DOT)
