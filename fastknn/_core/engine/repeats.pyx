# Repeated rows. Only the first of each set of equal rows is searched, and it leads to the others in order.
# Equal rows are at equal distances, so this costs no exactness, and ties among them cost no time.

cdef enum:
    HASHED_TOGETHER = 24  # divides every Pass.block


cdef void hash_members(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef double* room = <double*>scratch_of(&job.scratch, thread)
    cdef double* columns = room + 8 * job.layout.space.padded
    cdef uint64_t[HASHED_TOGETHER] totals
    cdef uint64_t bits, salt
    cdef Py_ssize_t i, j, n, start = item * job.block
    while start < min(job.n, (item + 1) * job.block):
        n, salt = min(<Py_ssize_t>HASHED_TOGETHER, job.n - start), 0x9E3779B97F4A7C15ULL
        read_columns(job.layout, start, n, columns, HASHED_TOGETHER, room)
        memset(totals, 0, sizeof(totals))
        for j in range(job.layout.space.d):
            for i in range(round_up(n, 8)):
                memcpy(&bits, columns + j * HASHED_TOGETHER + i, 8)
                bits = (bits ^ bits >> 32) * salt
                totals[i] += bits ^ bits >> 29
            salt += 0x632BE59BD9B4E01AULL
        for i in range(n):
            (<int32_t*>job.out)[start + i] = <int32_t>(next_random(totals[i] ^ totals[i] >> 32) >> 33)
        start += n


def hashes(Segment segment, n_jobs):
    """A 31-bit hash of each member's values."""
    cdef Layout values = segment.layout
    cdef const Layout* layout = &values
    if values.space.family == HAVERSINE:  # the angles will do
        values.space = space_of("euclidean", 2, 2)
    cdef cnp.ndarray out = np.empty(layout.n_members, np.int32)
    cdef list owner = []
    cdef int threads = threads_for(n_jobs, layout.n_members * (20.0 + layout.rows.d))
    cdef Py_ssize_t room = 8 * (8 + HASHED_TOGETHER) * (layout.space.padded + 1)
    cdef Pass job = pass_over(owner, layout, layout.n_members, threads, room, cnp.PyArray_DATA(out))
    run(hash_members, &job, ceil_div(job.n, job.block), threads)
    return out


cdef enum:
    BUCKET_SLOTS = 4096  # a bucket's hash table stays in the L1 cache


cdef struct Linking:
    const Layout* layout
    Entry* order  # each member and its hash, by bucket: the hash's high bits
    int32_t* ends
    Scratch scratch


cdef bint equal_rows(const Layout* layout, Py_ssize_t a, Py_ssize_t b, double* values) noexcept nogil:
    cdef const Rows* rows = &layout.rows
    if rows.column_step == rows.item_size:
        if not memcmp(rows.data + a * rows.row_step, rows.data + b * rows.row_step, rows.d * rows.item_size):
            return True
    read_values(layout, a, values)
    read_values(layout, b, values + layout.space.padded)
    return not memcmp(values, values + layout.space.padded, 8 * rows.d)


cdef void link_bucket(void* context, Py_ssize_t item, int thread) noexcept nogil:
    """Go through a bucket from its last member, keeping the earliest of each kind so far in the table."""
    cdef Linking* job = <Linking*>context
    cdef double* values = <double*>scratch_of(&job.scratch, thread)
    cdef Entry[BUCKET_SLOTS] table
    cdef Entry entry
    cdef Py_ssize_t i, slot, used = 0, start = job.ends[item - 1] if item else 0
    memset(table, -1, sizeof(table))
    for i in range(job.ends[item] - 1, start - 1, -1):
        if i - 12 >= start:
            prefetch_row(&job.layout.rows, member(job.layout, job.order[i - 12].at))
        entry = Entry(member(job.layout, job.order[i].at), job.order[i].key)
        slot = entry.key & (BUCKET_SLOTS - 1)
        while table[slot].at >= 0 and not (
            table[slot].key == entry.key and equal_rows(job.layout, entry.at, table[slot].at, values)
        ):
            slot = (slot + 1) & (BUCKET_SLOTS - 1)
        job.order[i] = Entry(entry.at, table[slot].at)  # from here on: the row, and its next copy
        if table[slot].at >= 0 or used < BUCKET_SLOTS * 3 // 4:  # a row left out is searched on its own
            used += table[slot].at < 0
            table[slot] = entry


def without_repeats(Segment segment, n_jobs):
    """The segment with only the first of each set of equal rows as a member."""
    cdef Segment result = segment.clone()
    cdef Py_ssize_t n = segment.layout.n_members, rows = segment.layout.rows.n, i, count = 0
    cdef int bits = int(n // (BUCKET_SLOTS // 2)).bit_length(), threads = threads_for(n_jobs, 30.0 * n)
    cdef const int32_t[::1] keys = hashes(segment, n_jobs)
    cdef uint8_t[::1] follows = np.zeros(rows + 1, np.uint8)
    cdef list owner = []
    cdef int32_t* next_copy = <int32_t*>allocate(result.owner, 8 * rows + 4 * n + 4)
    cdef int32_t* later_copies = next_copy + rows
    cdef int32_t* members = later_copies + rows
    cdef Linking job = Linking(
        &segment.layout, <Entry*>allocate(owner, sizeof(Entry) * n), <int32_t*>allocate(owner, 4 << bits),
        scratch_for(owner, threads, 16 * segment.layout.space.padded),
    )
    with nogil:
        order_by_key(&keys[0], n, 31 - bits, job.ends, 1 << bits, job.order)
    run(link_bucket, &job, 1 << bits, threads)
    with nogil:  # on one thread: neighbouring rows are in different buckets, and would share cache lines
        memset(next_copy, -1, 4 * rows)
        memset(later_copies, 0, 4 * rows)
        for i in range(n):
            next_copy[job.order[i].at] = job.order[i].key
            follows[job.order[i].key + 1] = True
        for i in range(rows - 1, -1, -1):
            later_copies[i] = later_copies[max(next_copy[i], i)] + (next_copy[i] >= 0)
        for i in range(n):
            members[count] = member(&segment.layout, i)
            count += not follows[members[count] + 1]
    result.layout.next_copy, result.layout.later_copies = next_copy, later_copies
    result.layout.members, result.layout.n_members = members, count
    return result
