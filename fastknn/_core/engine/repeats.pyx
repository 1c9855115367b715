# Repeated rows. Equal rows are at equal distances from everything, so only the first of each set need be
# searched, and it leads to the others in order. Equal queries are answered once, too.

cdef inline const char* identity_of(
    const Layout* layout, Py_ssize_t row, double* room, Py_ssize_t* size
) noexcept nogil:
    """Bytes that are the same only for equal rows: those stored, if they will do.

    Under cosine, rows with one unit vector are equal. That is worth a look if their lengths are known,
    or if it is only a sign.
    """
    cdef const Rows* rows = &layout.rows
    cdef const char* stored = rows.data + row * rows.row_step
    size[0] = 8 * rows.d
    if layout.space.family == COSINE and rows.d == 1:
        widen(rows.kind, stored, rows.column_step, 1, room)
        room[0] = (room[0] > 0) - (room[0] < 0)
    elif layout.lengths != NULL or rows.column_step != rows.item_size:
        read_values(layout, row, room)
    else:
        size[0] = rows.d * rows.item_size
        return stored
    return <const char*>room


cdef inline bint are_equal(const Layout* layout, Py_ssize_t a, Py_ssize_t b, double* room) noexcept nogil:
    """Most equal rows are stored alike, which spares making their identities. `room` holds 2 points."""
    cdef const Rows* rows = &layout.rows
    cdef Py_ssize_t size = rows.d * rows.item_size
    cdef const char* one = rows.data + a * rows.row_step
    cdef const char* other = rows.data + b * rows.row_step
    if rows.column_step == rows.item_size and not memcmp(one, other, size):
        return True
    one = identity_of(layout, a, room, &size)
    other = identity_of(layout, b, room + layout.space.padded, &size)
    return not memcmp(one, other, size)


cdef inline int32_t hash_of(const char* data, Py_ssize_t size) noexcept nogil:
    """Always negative, unlike a position."""
    cdef uint64_t word, total = 0, salt = 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t j
    for j in range(size & ~7, size):
        total = total << 8 | <uint8_t>data[j]
    for j in range(0, size - 7, 8):
        memcpy(&word, data + j, 8)
        word = (word ^ word >> 29) * salt
        word = (word ^ word >> 32) * salt  # after one round, changes of sign in two words could cancel
        total, salt = total + (word ^ word >> 29), salt + 0x632BE59BD9B4E01AULL
    return ~<int32_t>(next_random(total ^ total >> 32) >> 33)


cdef void hash_members(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef double* room = <double*>scratch_of(&job.scratch, thread)
    cdef const char* data
    cdef Py_ssize_t i, size
    for i in range(item * job.block, min(job.n, (item + 1) * job.block)):
        data = identity_of(job.layout, member(job.layout, i), room, &size)
        (<int32_t*>job.out)[i] = hash_of(data, size)


cdef inline Py_ssize_t slot_for(int32_t hashed, Py_ssize_t slots) noexcept nogil:
    return <uint64_t>~hashed * slots >> 31


cdef inline Py_ssize_t table_size(Py_ssize_t n) noexcept nogil:
    return n + n // 2 + 1


cdef void match_hashes(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    """Replace each hash that occurred before by the position where it first did. For one thread."""
    cdef Pass* job = <Pass*>context
    cdef Py_ssize_t i, slot, first, n = job.n, slots = table_size(n)
    cdef int32_t* hashes = <int32_t*>job.out
    cdef int32_t* table = hashes + n
    if item == 0:
        memset(table, -1, 4 * slots)
    for i in range(item * job.block, min(n, (item + 1) * job.block)):
        prefetch(table + slot_for(hashes[min(i + 32, n - 1)], slots))
        prefetch(hashes + table[slot_for(hashes[min(i + 12, n - 1)], slots)])
        slot = slot_for(hashes[i], slots)
        while (table[slot] >= 0) & (hashes[max(table[slot], 0)] != hashes[i]):
            slot = slot + 1 if slot + 1 < slots else 0
        table[slot] = first = min(<uint32_t>table[slot], <uint32_t>i)  # an empty slot is the largest
        hashes[i] = first if first < i else hashes[i]


cdef void confirm_matches(void* context, Py_ssize_t item, int thread) noexcept nogil:
    """A member that shares only its hash with the first is left on its own."""
    cdef Pass* job = <Pass*>context
    cdef const Layout* layout = job.layout
    cdef double* room = <double*>scratch_of(&job.scratch, thread)
    cdef int32_t* firsts = <int32_t*>job.out
    cdef Py_ssize_t i, stop = min(job.n, (item + 1) * job.block)
    for i in range(item * job.block, stop):
        prefetch_ends(&layout.rows, member(layout, max(firsts[min(i + 12, stop - 1)], 0)))
        if firsts[i] < 0 or not are_equal(layout, member(layout, i), member(layout, firsts[i]), room):
            firsts[i] = i


cdef inline double cycles_to_match(const Layout* layout) noexcept nogil:
    """For each member."""
    return 30 + layout.rows.d * (3 if layout.lengths != NULL else layout.rows.item_size / 3.0)


cdef int32_t* find_firsts(list owner, const Layout* layout, object n_jobs) except NULL:
    """For each member, the position among the members of the first that equals it; or rarely its own."""
    cdef Py_ssize_t n = layout.n_members
    cdef int threads = threads_for(n_jobs, n * cycles_to_match(layout) / 2)
    cdef int32_t* firsts = <int32_t*>allocate(owner, 4 * (n + table_size(n)))
    cdef Pass job = pass_over(owner, layout, n, threads, 16 * layout.space.padded, firsts)
    run(hash_members, &job, ceil_div(n, job.block), threads)
    run(match_hashes, &job, ceil_div(n, job.block), 1)
    run(confirm_matches, &job, ceil_div(n, job.block), threads)
    return firsts


cdef int keep_firsts(list owner, Layout* layout, const int32_t* firsts) except -1:
    """Leave only the first of each set of equal members."""
    cdef int32_t i, count = 0
    with nogil:
        for i in range(layout.n_members):
            count += firsts[i] == i
    cdef int32_t* members = <int32_t*>allocate(owner, 4 * (<Py_ssize_t>count + 1))
    with nogil:
        count = 0
        for i in range(layout.n_members):
            members[count] = member(layout, i)
            count += firsts[i] == i
    layout.members, layout.n_members = members, count
    return 0


cdef struct Repeats:
    double copies  # how many members equal a typical one
    double distinct  # about the most that differ


cdef Repeats sample_repeats(Layout layout, object n_jobs) except *:
    """Rows of a kind that the sample lacks are about as common as those that it has once (Good-Turing)."""
    cdef list owner = []
    cdef Py_ssize_t i, pairs = 0, kinds = 0, single = 0, n = layout.n_members
    keep_sample(owner, &layout, 3 * <Py_ssize_t>sqrt(n))
    cdef const int32_t* firsts = find_firsts(owner, &layout, n_jobs)
    cdef int32_t* counts = <int32_t*>allocate(owner, 4 * layout.n_members)
    cdef double size = layout.n_members
    for i in range(layout.n_members):
        counts[i], kinds = 0, kinds + (firsts[i] == i)
        pairs, single = pairs + counts[firsts[i]], single + (firsts[i] == i) - (counts[firsts[i]] == 1)
        counts[firsts[i]] += 1
    return Repeats(1 + 2.0 * n * pairs / size / size, kinds + (single + 1) * (n - size) / size)


def mean_copies(Segment segment, n_jobs):
    return sample_repeats(segment.layout, n_jobs).copies


cdef struct Links:
    const int32_t* firsts
    int32_t* next_copy
    int32_t* later_copies


cdef void link_copies(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    """From the last member back, each goes in right after its first. For one thread."""
    cdef Pass* job = <Pass*>context
    cdef Links links = (<Links*>job.out)[0]
    cdef Py_ssize_t i, row, first, last = job.n - 1 - item * job.block
    for i in range(last, max(last - job.block, -1), -1):
        row, first = member(job.layout, i), member(job.layout, links.firsts[i])
        links.next_copy[row], links.later_copies[row] = links.next_copy[first], links.later_copies[first]
        links.next_copy[first] = links.next_copy[first] if row == first else row
        links.later_copies[first] += row != first


def without_repeats(Segment segment, n_jobs):
    """The segment with only the first of each set of equal rows as a member."""
    cdef Segment result = segment.clone()
    cdef const Layout* layout = &segment.layout
    cdef list temporary = []
    cdef Py_ssize_t n = layout.rows.n
    cdef int32_t* next_copy = <int32_t*>allocate(result.owner, 8 * n)
    cdef Links links = Links(find_firsts(temporary, layout, n_jobs), next_copy, next_copy + n)
    cdef Pass job = pass_over(temporary, layout, layout.n_members, 1, 0, &links)
    with nogil:
        memset(links.next_copy, -1, 4 * n)
        memset(links.later_copies, 0, 4 * n)
    run(link_copies, &job, ceil_div(job.n, job.block), 1)
    result.layout.next_copy, result.layout.later_copies = links.next_copy, links.later_copies
    keep_firsts(result.owner, &result.layout, links.firsts)
    return result
