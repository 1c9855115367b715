# Repeated rows. Only the first of each set of equal rows is searched, and it leads to the others in order.
# Equal rows are at equal distances, so this costs no exactness, and ties among them cost no time.

cdef inline uint32_t hash_values(const double* values, Py_ssize_t d) noexcept nogil:
    cdef uint64_t bits, total = 0, salt = 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t j
    for j in range(d):
        memcpy(&bits, values + j, 8)
        bits = (bits ^ bits >> 32) * salt
        total += bits ^ bits >> 29
        salt += 0x632BE59BD9B4E01AULL
    return <uint32_t>(next_random(total ^ total >> 32) >> 32)


cdef void hash_members(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef double* values = <double*>scratch_of(&job.scratch, thread)
    cdef Py_ssize_t i
    for i in range(item * job.block, min(job.n, (item + 1) * job.block)):
        if job.layout.members != NULL and i + 8 < job.n:
            prefetch_row(&job.layout.rows, job.layout.members[i + 8])
        read_values(job.layout, member(job.layout, i), values)
        (<uint32_t*>job.out)[i] = hash_values(values, job.layout.rows.d)


def hashes(Segment segment, n_jobs):
    """A 32-bit hash of each member's values."""
    cdef const Layout* layout = &segment.layout
    cdef cnp.ndarray out = np.empty(layout.n_members, np.uint32)
    cdef list owner = []
    cdef int threads = threads_for(n_jobs, layout.n_members * (20.0 + layout.rows.d))
    cdef Pass job = pass_over(
        owner, layout, layout.n_members, threads, 8 * layout.space.padded, cnp.PyArray_DATA(out)
    )
    run(hash_members, &job, ceil_div(job.n, job.block), threads)
    return out


cdef struct Linking:
    const Layout* layout
    const uint32_t* hashes
    const int32_t* order  # members, by bucket
    const int32_t* ends
    int32_t* next_copy
    uint8_t* leads  # for each row: is it the first of its kind?
    Scratch scratch

cdef enum:
    BUCKET_SLOTS = 8192  # a bucket's hash table stays in the L1 cache


cdef bint equal_rows(const Layout* layout, Py_ssize_t a, Py_ssize_t b, double* values) noexcept nogil:
    cdef const Rows* rows = &layout.rows
    if rows.column_step == rows.item_size and layout.space.family != COSINE:
        return not memcmp(rows.data + a * rows.row_step, rows.data + b * rows.row_step, rows.d * rows.item_size)
    read_values(layout, a, values)
    read_values(layout, b, values + layout.space.padded)
    return not memcmp(values, values + layout.space.padded, 8 * rows.d)


cdef void link_bucket(void* context, Py_ssize_t item, int thread) noexcept nogil:
    """Go through a bucket from its last member, keeping the earliest of each kind so far in the table."""
    cdef Linking* job = <Linking*>context
    cdef int32_t[BUCKET_SLOTS] table
    cdef Py_ssize_t i, at, row, other, slot, used = 0, start = job.ends[item - 1] if item else 0
    memset(table, -1, sizeof(table))
    for at in range(job.ends[item] - 1, start - 1, -1):
        if at - 8 >= start:
            prefetch_row(&job.layout.rows, member(job.layout, job.order[at - 8]))
        i = job.order[at]
        row, slot = member(job.layout, i), job.hashes[i] & (BUCKET_SLOTS - 1)
        job.leads[row] = True
        while table[slot] >= 0:
            other = member(job.layout, table[slot])
            if job.hashes[table[slot]] == job.hashes[i] and equal_rows(
                job.layout, row, other, <double*>scratch_of(&job.scratch, thread)
            ):
                job.next_copy[row], job.leads[other], table[slot] = other, False, i
                break
            slot = (slot + 1) & (BUCKET_SLOTS - 1)
        else:
            if used < BUCKET_SLOTS * 3 // 4:  # a row left out is merely searched on its own
                table[slot] = i
                used += 1


def without_repeats(Segment segment, n_jobs):
    """The segment with only the first of each set of equal rows as a member."""
    cdef Segment result = segment.clone()
    cdef Py_ssize_t n = segment.layout.n_members, buckets = ceil_div(n, BUCKET_SLOTS // 2), i
    cdef cnp.ndarray codes = hashes(segment, n_jobs), leads = np.zeros(segment.layout.rows.n, bool)
    cdef list owner = []
    cdef int threads = threads_for(n_jobs, 30.0 * n)
    cdef int32_t* keys = <int32_t*>allocate(owner, 4 * n)
    cdef Linking job = Linking(
        &segment.layout,
        <uint32_t*>cnp.PyArray_DATA(codes),
        <int32_t*>allocate(owner, 4 * n),
        <int32_t*>allocate(owner, 4 * buckets),
        <int32_t*>result.hold(np.full(len(leads), -1, np.int32)),
        <uint8_t*>cnp.PyArray_DATA(leads),
        scratch_for(owner, threads, 16 * segment.layout.space.padded),
    )
    with nogil:
        for i in range(n):
            keys[i] = (<uint64_t>job.hashes[i] * buckets) >> 32
        order_by_key(keys, n, <int32_t*>job.ends, buckets, <int32_t*>job.order)
    run(link_bucket, &job, buckets, threads)
    result.layout.next_copy = job.next_copy
    result.set_members(np.flatnonzero(leads))
    return result
