# The register tile: a panel of rows, stored column by column in 32-bit words, against a few queries.
# A word is four byte codes or one float32. Callers pass constants for the operation and the tile's
# shape, so each call site compiles to its own unrolled loop with the sums in registers.

cdef enum Operation:
    BYTE_DOT  # sum of products
    BYTE_ABSOLUTES  # sum of |a - b|. Its words have 64 bits, so its panels have half the rows
    BYTE_LARGEST  # largest |a - b|, still spread over a lane's four bytes
    FLOAT_DOT
    FLOAT_SQUARES
    FLOAT_ABSOLUTES
    FLOAT_LARGEST
    FLOAT_POWERS  # sum of (|a - b| / unit)^p
    FLOAT_PRODUCTS  # the same for p = 3 or 4, multiplied out

cdef enum:
    SPAN = 64  # rows that one mask covers
    PANEL = LANES * TILE_VECTORS  # rows in a panel: 16 to 64
    TILE = TILE_VECTORS * TILE_QUERIES
    MOST_SUMS = TILE + 16  # room for any caller's tile: a flock's has up to 16
    HALF_TILE = (TILE_QUERIES + 1) // 2


cdef struct Operands:
    const int32_t* panel
    Py_ssize_t panel_step  # words from one column to the next
    const int32_t** queries
    Py_ssize_t query_step
    Py_ssize_t words
    float p, unit  # FLOAT_POWERS holds the unit as log2(unit) + 127, and FLOAT_PRODUCTS as its inverse


cdef inline Operation norm_in_floats(Norm norm) noexcept nogil:
    return <Operation>(<int>FLOAT_SQUARES + <int>norm)


cdef inline vf vf_load(const float* values) noexcept nogil:
    return as_floats(vi_load(values))


cdef inline vf bend(vf x, float c0, float c1, float c2) noexcept nogil:
    """x + f (1 - f) (c0 + c1 f + c2 f^2), where f is the fraction of x >= 0."""
    cdef vf f = vf_sub(x, to_floats(to_ints(x)))
    cdef vf curve = vf_mul_add(vf_mul_add(vf_set(c2), f, vf_set(c1)), f, vf_set(c0))
    return vf_mul_add(vf_mul(f, vf_sub(vf_set(1), f)), curve, x)


cdef inline vf power(vf x, float p, float log_unit) noexcept nogil:
    """(x / unit)^p, clamped to [2^-100, 2^100], for an x that is off by under 3e-4 of itself.

    A float's bits, read as a number, are a piecewise linear log2; `bend` corrects each piece. The error
    is under 1.2e-4 in the logarithm, 1e-5 in the exponential, and 5e-5 from rounding (all in log2).
    """
    cdef vf log = bend(vf_mul(to_floats(as_bits(x)), vf_set(2.0**-23)), 0.43873, -0.23906, 0.08213)
    log = vf_mul_add(vf_sub(log, vf_set(log_unit)), vf_set(p), vf_set(127))
    log = bend(vf_min(vf_max(log, vf_set(27)), vf_set(227)), -0.30697, -0.06559, -0.01356)
    return as_floats(to_ints(vf_mul(log, vf_set(2.0**23))))


cdef inline vi byte_step(Operation op, vi total, vi rows, vi query) noexcept nogil:
    if op == BYTE_DOT:
        return bytes_dot(total, rows, query)
    if op == BYTE_ABSOLUTES:
        return bytes_add_gaps(total, rows, query)
    return bytes_max(total, bytes_gap(rows, query))


cdef inline vf float_step(Operation op, vf total, vf rows, vf query, const Operands* operands) noexcept nogil:
    cdef vf square, gap = vf_sub(rows, query)
    cdef float least
    if op == FLOAT_DOT:
        return vf_mul_add(rows, query, total)
    if op == FLOAT_SQUARES:
        return vf_mul_add(gap, gap, total)
    if op == FLOAT_LARGEST:
        return vf_max(total, vf_abs(gap))
    if op == FLOAT_ABSOLUTES:  # as in gap_of, the multipliers take some of the adders' work
        return vf_mul_add(vf_abs(gap), vf_set(1), total) if FUSED else vf_add(total, vf_abs(gap))
    if op == FLOAT_POWERS:
        return vf_add(total, power(vf_abs(gap), operands.p, operands.unit))
    least = 2.0**-33 if operands.p == 3 else 2.0**-25  # clamps each term as `power` does
    gap = vf_max(vf_mul(vf_abs(gap), vf_set(operands.unit)), vf_set(least))
    square = vf_mul(gap, gap)
    return vf_mul_add(square, gap if operands.p == 3 else square, total)


cdef inline vi spread_word(Operation op, const int32_t* word) noexcept nogil:
    cdef int64_t pair
    cdef int32_t bits
    if op == BYTE_ABSOLUTES:
        memcpy(&pair, word, 8)
        return vi_set_pair(pair)
    memcpy(&bits, word, 4)
    return vi_set(bits)


cdef inline void tile(
    Operation op, int vectors, int queries, const Operands* operands, Py_ssize_t w, Py_ssize_t stop, vi* sums
) noexcept nogil:
    """Accumulate the words from w to `stop` into sums[query * vectors + vector]."""
    cdef const int32_t* panel = operands.panel + w * operands.panel_step
    cdef vi[TILE_VECTORS] rows
    cdef vf[MOST_SUMS] floats  # a sum that changed its type in each turn would be copied in each turn too
    cdef vi word
    cdef int i, q, v
    for q in range(queries if op >= FLOAT_DOT else 0):
        for v in range(vectors):
            floats[q * vectors + v] = as_floats(sums[q * vectors + v])
    while True:
        for v in range(vectors):
            rows[v] = vi_load(panel + v * LANES)
        for q in range(queries):
            word = spread_word(op, operands.queries[q] + w * operands.query_step)
            for v in range(vectors):
                i = q * vectors + v
                if op >= FLOAT_DOT:
                    floats[i] = float_step(op, floats[i], as_floats(rows[v]), as_floats(word), operands)
                else:
                    sums[i] = byte_step(op, sums[i], rows[v], word)
        panel += operands.panel_step
        w += 1
        if w == stop:
            break
    for q in range(queries if op >= FLOAT_DOT else 0):
        for v in range(vectors):
            sums[q * vectors + v] = as_bits(floats[q * vectors + v])


cdef enum:
    SPINNING = 12  # independent sums: more than latency times throughput
    SPIN_ROUNDS = 1 << 16


cdef void spin(void* _context, Py_ssize_t _item, int _thread) noexcept nogil:
    cdef volatile int32_t opaque = 0x11223344  # so that the compiler can't do the sums itself
    cdef vi[SPINNING] sums
    cdef vi query = vi_set(opaque)
    cdef int i
    for i in range(SPINNING):
        sums[i] = vi_set(opaque)
    for _ in range(SPIN_ROUNDS):
        for i in range(SPINNING):
            sums[i] = bytes_dot(sums[i], sums[(i + 1) % SPINNING], query)
    for i in range(SPINNING):
        opaque = vi_sum(sums[i])


def spin_dot_products(Py_ssize_t rounds, n_jobs):
    """Run byte dot products in registers, on every thread, to time their peak. Returns the products."""
    cdef int threads = thread_count(n_jobs)
    cdef Py_ssize_t items = threads * ceil_div(rounds, SPIN_ROUNDS)
    run(spin, NULL, items, threads)
    return items * SPIN_ROUNDS * SPINNING * LANES * 4
