# query_self with half the products: each pair of rows meets once, and is posted to the mailbox of whichever
# of the two has the other within its radius. Each row's pool then collects its mail instead of searching.
#
# Rows i and j are within e_i and e_j of their codes' points, which are D apart. So j is beyond i's radius r
# if D > r + e_i + e_j, and nothing else is ever dropped. Radii only shrink. They are guesses (pool.pyx), so
# a row whose answer doesn't end within its last radius is searched for in the ordinary way.
#
# All is in float32, in units of the largest step. Each row's squared length is lowered by 2^-17 of it and of
# e^2, which is more than all the rounding in D^2 and in its limit, and by 1e-30 for underflow.

cdef struct Letter:
    float square  # just under D^2
    int32_t slot


cdef struct Mailbox:
    int32_t count, trigger


cdef struct Post:
    const Layout* layout
    const int64_t* groups
    Py_ssize_t k, room  # the other rows wanted; the letters that a mailbox holds
    double unit, caution
    float* steps  # these, and the mailboxes, are by slot
    float* sizes
    float* errors
    float* radii  # negative once the mailbox has overflowed
    Mailbox* boxes
    Letter* letters
    int32_t* slots  # by row


cdef double pairing_error(const Layout* layout) noexcept nogil:
    """About e_i + e_j. Infinite unless the codes share one origin, and no row is wild or linked."""
    cdef const Cell* cell
    cdef Py_ssize_t i, j
    cdef double total = 0
    if layout.space.norm != SQUARES or layout.floats_only or not layout.n_cells:
        return INFINITY
    if layout.tree.n_nodes or layout.projection.m or layout.next_copy or layout.sizes:  # own codes tie often
        return INFINITY
    for i in range(layout.n_cells):
        cell = layout.cells + i
        if cell.unit != cell.widest or cell.origin != layout.cells.origin:
            return INFINITY
        for j in range(cell.n):
            total += cell.steps[j] * cell.unit * cell.error
    return 2 * total / layout.n_members


cdef int open_post(list owner, Post* post) except -1:
    cdef const Layout* layout = post.layout
    cdef Py_ssize_t c, i, slot, n = layout.n_members + SPAN
    cdef const Cell* cell
    cdef double scale, error, size
    post.letters = <Letter*>allocate(owner, sizeof(Letter) * post.room * n)
    post.steps, post.unit = <float*>allocate(owner, 16 * n), 0
    post.sizes, post.errors, post.radii = post.steps + n, post.steps + 2 * n, post.steps + 3 * n
    post.boxes, post.slots = <Mailbox*>allocate(owner, 8 * n), <int32_t*>allocate(owner, 4 * layout.rows.n)
    memset(post.steps, 0, 16 * n)
    for c in range(layout.n_cells):
        post.unit = max(post.unit, layout.cells[c].unit)
    for c in range(layout.n_cells):
        cell = layout.cells + c
        scale = cell.unit / post.unit
        for i in range(cell.n):
            slot, error = cell.first + i, cell.steps[i] * scale * cell.error
            size = cell.bases[i] * scale * scale + error * error
            post.steps[slot], post.errors[slot], post.radii[slot] = cell.steps[i] * scale, error, 1e15
            post.sizes[slot] = size - (size + error * error) * 2.0**-17 - 1e-30
            post.boxes[slot] = Mailbox(0, min(2 * post.k + 8, post.room))
            post.slots[layout.slots[slot]] = slot
    return 0


cdef void thin(Post* post, Py_ssize_t slot, double* spare) noexcept nogil:
    """Shrink a row's radius to about its k-th letter, and drop those that it rules out."""
    cdef Mailbox* box = post.boxes + slot
    cdef Letter* letters = post.letters + slot * post.room
    cdef double* squares = spare + post.room + 8
    cdef double* errors = squares + post.room
    cdef Py_ssize_t i, n = 0, count = box.count
    cdef vd limit, most = vd_set(0), own = vd_set(post.errors[slot])
    cdef unsigned mask
    cdef float radius
    for i in range(count):
        squares[i], errors[i] = letters[i].square, post.errors[letters[i].slot]
    for i in range(0, count, 8):
        limit = vd_add(own, vd_load_n(errors + i, count - i, 0))
        vd_store(errors + i, limit)
        vd_store(squares + i, vd_max(vd_load_n(squares + i, count - i, 0), vd_set(0)))
        most = vd_max(most, limit)
    radius = sqrt(kth_smallest(squares, count, post.k, post.k // 8, spare)) + post.caution * vd_greatest(most)
    radius = min(radius, post.radii[slot])
    for i in range(0, count, 8):  # a letter moves as one float64
        limit = vd_add(vd_set(radius), vd_load(errors + i))
        mask = first_lanes(count - i) & vd_le(vd_load(squares + i), vd_mul(limit, limit))
        vd_store_chosen(<double*>letters + n, vd_load(<double*>letters + i), mask)
        n += count_bits(mask)
    if n > post.room - 1 - post.room // 16:
        radius, n = -1, 0
    post.radii[slot], box.count, box.trigger = radius, n, min(n + max(post.k, n // 2) + 4, post.room)


cdef inline void send(Post* post, Py_ssize_t slot, Letter letter, double* spare) noexcept nogil:
    cdef Mailbox* box = post.boxes + slot
    post.letters[slot * post.room + box.count] = letter
    box.count += post.radii[slot] >= 0
    if box.count == box.trigger:
        thin(post, slot, spare)


cdef inline bint is_within(float square, float limit) noexcept nogil:
    return square <= limit * limit


cdef inline void send_burst(
    Post* post, Py_ssize_t own, const int32_t* others, const float* squares, Py_ssize_t n, double* spare
) noexcept nogil:
    """Most of these n <= 64 are for just one of the two rows. A branch on which would be mispredicted."""
    cdef const int32_t* rows = post.layout.slots
    cdef uint64_t mine = 0, theirs = 0, counts
    cdef Py_ssize_t i
    cdef float error
    for i in range(n):
        error, counts = post.errors[own] + post.errors[others[i]], others[i] > own
        if post.groups:
            counts &= post.groups[rows[others[i]]] != post.groups[rows[own]]
        mine |= (counts & is_within(squares[i], post.radii[own] + error)) << i
        theirs |= (counts & is_within(squares[i], post.radii[others[i]] + error)) << i
    while mine:
        i, mine = first_bit(mine), mine & (mine - 1)
        send(post, own, Letter(squares[i], others[i]), spare)
    while theirs:
        i, theirs = first_bit(theirs), theirs & (theirs - 1)
        send(post, others[i], Letter(squares[i], own), spare)


cdef inline void sift_pairs(Post* post, Py_ssize_t own, const Strip* strip, double* spare) noexcept nogil:
    """Turn a strip's sums into D^2, and send the pairs that either row has within its radius.

    Past the strip's end the sums are stale and the radii may be another thread's: those bits are cleared.
    """
    cdef Py_ssize_t span, i, spans = ceil_div(strip.n, SPAN)
    cdef vf factor = vf_set(-2 * post.steps[own]), size = vf_set(post.sizes[own]), square, limit
    cdef vf error = vf_set(post.errors[own]), radius = vf_set(post.radii[own])
    cdef const float* steps = post.steps + strip.first
    cdef const float* sizes = post.sizes + strip.first
    cdef const float* errors = post.errors + strip.first
    cdef const float* radii = post.radii + strip.first
    cdef int32_t* sums = <int32_t*>strip.sums
    cdef Hits* hits = strip.hits
    cdef uint64_t[FIRST_SPANS] masks
    cdef uint64_t mask
    cdef int v
    for span in range(spans):
        mask = 0
        for v in range(SPAN // LANES):
            i = span * SPAN + v * LANES
            square = vf_mul(to_floats(vi_load(sums + i)), vf_load(steps + i))
            square = vf_mul_add(square, factor, vf_add(size, vf_load(sizes + i)))
            limit = vf_add(vf_max(radius, vf_load(radii + i)), vf_add(error, vf_load(errors + i)))
            vi_store(sums + i, as_bits(square))
            mask |= <uint64_t>vf_le(square, vf_mul(limit, limit)) << v * LANES
        masks[span] = mask
    masks[spans - 1] &= ~0ULL >> (-strip.n & (SPAN - 1))
    for span in range(spans):
        list_hits(strip, masks[span], SPAN * span)
        if hits.n >= SPAN - 8 or span == spans - 1:
            for i in range(0, hits.n, 64):
                send_burst(post, own, &hits.rows[i], <float*>&hits.sums[i], min(hits.n - i, 64), spare)
            hits.n = 0


cdef inline const Cell* cell_holding(const Cell* cell, Py_ssize_t slot) noexcept nogil:
    """This cell or a later one."""
    while slot >= cell.first + cell.n:
        cell += 1
    return cell


cdef inline void take_codes(Probe* probe, const Layout* layout, const int32_t* words) noexcept nogil:
    """Make a row's codes, from their place in a panel, the probe's."""
    cdef Py_ssize_t w, padded = round_up(layout.cell_d, 8)
    cdef uint32_t* codes = <uint32_t*>probe.codes
    cdef int32_t total = 0
    memset(probe.codes + padded - 4, 0, 4 + 4 * LANES * NARROW_SUMS)
    for w in range(code_words(layout)):
        codes[w] = words[w * PANEL]
        if ROW_OFFSET:
            codes[w] = (codes[w] + (128 - ROW_OFFSET) * 0x01010101U) ^ 0x80808080U
    for w in range(0 if NARROW_SUMS else padded):
        total += <int8_t>probe.codes[w]
    if NARROW_SUMS and ROW_OFFSET:
        start_laps(probe.codes, padded)
    probe.words, probe.offset, probe.bonus = <int32_t*>probe.codes, -ROW_OFFSET * total, 0


cdef void meet_run(
    Post* post, Screen* screen, Py_ssize_t first, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    double* spare,
) noexcept nogil:
    """The probes, which hold `count` slots from `first` on, meet the later slots from start to stop."""
    cdef const Cell* cell = post.layout.cells
    cdef Py_ssize_t i, q, n, row, skipped
    cdef Stretch rows
    cdef Strip strip
    start = max(start, first // PANEL * PANEL)
    while start < stop and not stopped():
        cell = cell_holding(cell, start)
        n, i = min(min(stop, cell.first + cell.n) - start, STRIP), 0
        while i < min(count, start + n - first):
            skipped = max(0, first + i - start) // PANEL * PANEL
            strip = Strip(cell, start + skipped, n - skipped, NULL, NULL, &screen.hits[0], 0)
            row = strip.first - cell.first
            rows = Stretch(slot_of(post.layout, cell, row), cell, row, strip.n, True)
            sum_strip(BYTE_DOT, screen, rows, screen.lists + i, min(count - i, TILE_QUERIES))
            screen.screened += strip.n * min(count - i, TILE_QUERIES)
            for q in range(min(count - i, TILE_QUERIES)):
                strip.sums, strip.probe = screen.sums + q * STRIP_STEP, screen.lists[i + q]
                sift_pairs(post, first + i + q, &strip, spare)
            i += TILE_QUERIES
        start += n


cdef inline Py_ssize_t block_start(const Layout* layout, Py_ssize_t block, Py_ssize_t blocks) noexcept nogil:
    return min(round_up(block * layout.n_members // blocks, PANEL), layout.n_members)


cdef void meet_blocks(
    Post* post, Screen* screen, Py_ssize_t blocks, Py_ssize_t turn, Py_ssize_t item, double* spare
) noexcept nogil:
    """A round-robin among an even number of blocks of slots, so that no mailbox has two threads at a time.

    In turn 0 each block meets itself. In each of the `blocks - 1` others, every block meets another.
    """
    cdef const Layout* layout = post.layout
    cdef const Cell* cell = layout.cells
    cdef Py_ssize_t i, n, first, stop, start, end, a = item, b = item, last = blocks - 1
    if turn:
        a, b = (turn + item) % last, (turn + last - item) % last if item else last
        a, b = min(a, b), max(a, b)
    first, stop, screen.layout = block_start(layout, a, blocks), block_start(layout, a + 1, blocks), layout
    start, end = block_start(layout, b, blocks), block_start(layout, b + 1, blocks)
    while first < stop:
        n = min(screen.batch, stop - first)
        for i in range(n):
            cell, screen.lists[i] = cell_holding(cell, first + i), screen.probes + i
            take_codes(screen.probes + i, layout, slot_of(layout, cell, first + i - cell.first))
        meet_run(post, screen, first, n, start, end, spare)
        first += n


cdef void collect(const Post* post, Pool* pool) noexcept nogil:
    """Offer a row its letters, and itself."""
    cdef Py_ssize_t i, j, n, other, own = post.slots[pool.query]
    cdef const Letter* letters = post.letters + own * post.room
    cdef double radius = post.radii[own] * post.unit
    cdef double[8] squares, errors, sizes, rows
    cdef vd unit = vd_set(post.unit * post.unit)
    pool.reach = min(radius * radius, DBL_MAX) if radius >= 0 else -1
    if post.groups == NULL:
        offer(pool, 0, 0, pool.query)
    for i in range(0, post.boxes[own].count, 8):
        n = min(post.boxes[own].count - i, 8)
        for j in range(8):
            squares[j], other = letters[i + min(j, n - 1)].square, letters[i + min(j, n - 1)].slot
            errors[j], rows[j] = <double>post.errors[own] + post.errors[other], post.layout.slots[other]
            sizes[j] = <double>post.sizes[own] + post.sizes[other] + errors[j] * errors[j] + 1e-24
        offer_squares(
            pool, vd_mul(vd_load(squares), unit), vd_mul(vd_mul(vd_load(sizes), vd_set(2.0**-15)), unit),
            vd_set(0), vd_mul(vd_load(errors), vd_set(post.unit)), vd_load(rows), first_lanes(n),
        )
