# Testing a strip's sums, one query at a time, and listing the rows that pass.

# One query's sums with the n rows from a cell's `first` on.
cdef struct Strip:
    const Cell* cell
    Py_ssize_t first, n
    const int32_t* sums
    Probe* probe
    Hits* hits
    uint32_t spans  # as in Seat


# The same, in a form that stays in registers.
cdef struct Test:
    const float* steps
    const float* bases
    int32_t extra
    float factor, outside, limit


cdef inline bint is_gated(Operation op) noexcept nogil:
    """Whether a tile's sums are tested in their registers, and stored only if a row passes.

    A tile of fewer rows is too short for that: the next one would stall behind the test's chain of waits.
    Narrow sums can neither start with the bonus nor be tested before their last lap.
    """
    return PANEL == SPAN and op == BYTE_DOT and not NARROW_SUMS


cdef inline Test test_of(const Probe* probe, const Cell* cell, Py_ssize_t first) noexcept nogil:
    return Test(
        cell.steps + first, probe.bases + first, probe.bonus - probe.added,
        probe.factor, probe.outside, probe.limit,
    )


cdef inline vf value_of(Operation op, const Test* test, vi total, Py_ssize_t i) noexcept nogil:
    """What bounds.pyx compares with the limit, for a vector of rows from the i-th."""
    cdef vf x = vf_load(test.steps + i)
    if op == BYTE_DOT:
        return vf_mul_add(vf_mul(to_floats(total), x), vf_set(test.factor), vf_load(test.bases + i))
    return vf_add(to_floats(total), vf_abs(vf_sub(x, vf_set(test.outside))))


cdef inline vf tested_value(Operation op, const Test* test, const int32_t* sums, Py_ssize_t i) noexcept nogil:
    cdef vi total = vi_load(sums + i)
    if op >= FLOAT_DOT:
        return as_floats(total)
    if op == BYTE_LARGEST:
        return to_floats(bytes_greatest(total))
    return value_of(op, test, vi_add(total, vi_set(test.extra)) if op == BYTE_DOT else total, i)


cdef inline uint64_t find_passing(Operation op, const Strip* strip, uint64_t* masks) noexcept nogil:
    """Write a mask of the rows that pass for each of strip.spans. Returns a mask of those that have any.

    Past the strip's end the sums are stale, and their bits are cleared.
    """
    cdef Py_ssize_t span = -1, last = (strip.n - 1) >> 6
    cdef uint64_t mask, occupied = 0
    cdef Test test = test_of(strip.probe, strip.cell, strip.first)
    cdef const int32_t* sums = strip.sums
    cdef vf value
    cdef int v
    cdef uint32_t left = strip.spans
    while left != 0 if is_gated(op) else span < last:
        span, left, mask = first_bit(left) if is_gated(op) else span + 1, left & (left - 1), 0
        for v in range(SPAN // LANES):
            value = tested_value(op, &test, sums, span * SPAN + v * LANES)
            mask |= <uint64_t>vf_le(value, vf_set(test.limit)) << v * LANES
        masks[span] = mask
        occupied |= <uint64_t>(mask != 0) << span
    if strip.spans >> last:
        masks[last] &= ~0ULL >> (-strip.n & (SPAN - 1))
    return occupied


cdef inline void list_hits(const Strip* strip, uint64_t mask, Py_ssize_t start) noexcept nogil:
    """List the SPAN rows from `start` whose bit is set, a few to each branch."""
    cdef Hits* hits = strip.hits
    cdef Py_ssize_t i, n = hits.n, first = strip.first
    cdef uint32_t added = strip.probe.added
    while True:
        for _ in range(4):
            i = start + first_bit(mask | 1ULL << (SPAN - 1))
            hits.rows[n], hits.sums[n] = first + i, <uint32_t>strip.sums[i] - added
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
    if strip.spans:
        take_passing(op, screen, strip, masks, find_passing(op, strip, masks))
    if strip.hits.n and (is_last or op >= FLOAT_DOT or strip.hits.n >= probe.pool.trigger - probe.pool.count):
        take_hits(op, screen, strip.cell, probe, strip.hits)
    if probe.reach != probe.pool.reach and not is_last:
        aim(probe, screen.layout, strip.cell, op >= FLOAT_DOT)
