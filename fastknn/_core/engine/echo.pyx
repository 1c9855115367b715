# Repeated queries: the first of each set is answered, and the others get a copy of its answer.

cdef struct Echo:
    const Request* request
    const int32_t* firsts  # for each query from request.start on
    Py_ssize_t n, block


cdef bint repeats_often(const Request* request, const Layout* queries, double cycles, n_jobs) except -1:
    """Whether finding the equal queries repays it, if a search takes so many cycles for each."""
    cdef double cost = cycles_to_match(queries) + 10 * request.threads  # part of it is on one thread
    if request.radii != NULL or request.groups != NULL:  # equal queries may have different answers
        return False
    if request.layouts.eager and request.layouts.next_copy != NULL:
        return True
    if cycles < 2 * cost or queries.n_members * cycles < 40 * (3000 + 3 * sqrt(queries.n_members) * cost):
        return False  # even a sample would cost too much
    return cycles * (1 - 1 / sample_repeats(queries[0], n_jobs).copies) > max(2 * cost, cycles / 4)


cdef inline void trade_places(int64_t* indices, Py_ssize_t k, int64_t first, int64_t own) noexcept nogil:
    """Turn the first copy's neighbours among the other rows into those of a later copy.

    No row is nearer to either than the two are to each other: 0, or 1 for zero vectors under cosine. So
    all that precede the later one are at that distance, in row order, and the first goes in among them.
    """
    cdef Py_ssize_t j
    for j in range(k):
        if indices[j] > first:
            indices[j], first = first, indices[j]
            if first == own:
                return


cdef void echo_answers(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef const Echo* job = <Echo*>context
    cdef const Request* request = job.request
    cdef Py_ssize_t i, first, k = request.k - request.drops_own_row
    cdef Py_ssize_t offset = request.queries.first + request.start
    cdef double* distances = request.distances + request.start * k
    cdef int64_t* indices = request.indices + request.start * k
    for i in range(item * job.block, min(job.n, (item + 1) * job.block)):
        first = job.firsts[i]
        if first != i:
            memcpy(distances + i * k, distances + first * k, 8 * k)
            memcpy(indices + i * k, indices + first * k, 8 * k)
            if request.drops_own_row:
                trade_places(indices + i * k, k, offset + first, offset + i)


cdef int echo(const Request* request, const int32_t* firsts, Py_ssize_t n) except -1:
    cdef Echo job = Echo(request, firsts, n, ceil_div(8192, request.k))
    return run(echo_answers, &job, ceil_div(n, job.block), request.threads)
