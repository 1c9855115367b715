"""Turns each query's neighbours, nearest first, into a class, class shares or an average.

A neighbour's weight depends only on its own distance and the nearest one, and weights are added in
order. So the tally after j neighbours is, bit for bit, that of a search for j, and one pass serves every k.
"""

cimport numpy as cnp
from libc.math cimport exp, frexp, ldexp, nextafter
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from fastknn._core.arrays cimport empty, plain
from fastknn._core.threads cimport Task, run, threads_for

cnp.import_array()


cpdef enum Weighting:
    UNIFORM
    DISTANCE
    SOFTMAX
    GIVEN  # `distances` holds the weights themselves


cdef enum:
    ITEM_VOTES = 4096  # some 10 us of work, and its labels fit in L1
    THREAD_ITEMS = 2  # the fewest items for a thread: the search has just woken the workers
    CACHE_LINE = 128  # keeps the threads' scratch memory apart


cdef struct Ballots:
    const double* distances
    const int64_t* indices
    Py_ssize_t queries, width, training_rows
    Weighting weighting
    double temperature
    const int64_t* ks  # rising; a result is written after each of these counts of neighbours
    Py_ssize_t n_ks
    int64_t only_k
    Py_ssize_t item_queries
    char* scratch
    Py_ssize_t scratch_bytes
    bint out_of_range


cdef struct Tally:
    double weight
    int64_t first  # 1 + the position of the class's nearest member, or 0


cdef union Score:
    double value
    int64_t bits  # doubles that are not negative sort like their bits


cdef struct Election:
    Ballots ballots
    const int32_t* codes
    Py_ssize_t n_classes
    const double* class_weights  # NULL, or what multiplies each class's tally
    const double* class_sizes  # NULL, or what divides it: unlike a reciprocal, this keeps ties exact
    bint lowest
    # One of these three is the result.
    int32_t* winners
    double* shares
    uint8_t* misses
    const int32_t* truth  # each query's code, for `misses`


cdef struct Averaging:
    Ballots ballots
    const double* targets
    Py_ssize_t outputs
    double* means


cdef inline double weight_unit(const Ballots* b, const double* distances) noexcept nogil:
    """A power of two near the nearest distance: unit / d rounds like 1 / d, but cannot overflow."""
    cdef int exponent
    if b.weighting != DISTANCE or distances[0] == 0:
        return 0
    frexp(distances[0], &exponent)
    return ldexp(0.5, exponent)


cdef inline double weight(const Ballots* b, const double* distances, Py_ssize_t j,
                          double unit) noexcept nogil:
    if b.weighting == UNIFORM:
        return 1
    if b.weighting == DISTANCE:
        return unit / distances[j] if unit else <double>(distances[j] == 0)
    if b.weighting == SOFTMAX:
        return exp((distances[0] - distances[j]) / b.temperature)
    return distances[j]


cdef inline void declare(const Election* e, Py_ssize_t query, Py_ssize_t stop, int32_t leader) noexcept nogil:
    if e.winners:
        e.winners[query * e.ballots.n_ks + stop] = leader
    elif e.misses:
        e.misses[query * e.ballots.n_ks + stop] = leader != e.truth[query]


cdef inline double score(const Election* e, const Tally* tallies, int32_t code) noexcept nogil:
    if e.class_weights:
        return tallies[code].weight * e.class_weights[code]
    if e.class_sizes:
        return tallies[code].weight / e.class_sizes[code]
    return tallies[code].weight


cdef inline int32_t count(const Election* e, Py_ssize_t query, const int32_t* votes,
                          Tally* tallies) noexcept nogil:
    """Scores only grow, so after each vote the leader is the former leader or the class just voted for."""
    cdef const Ballots* b = &e.ballots
    cdef const double* distances = b.distances + query * b.width
    cdef double unit = weight_unit(b, distances)
    cdef Score total
    cdef int64_t rank, ahead, best = -1, best_rank = 0
    cdef int32_t code, leader = 0
    cdef Py_ssize_t j = 0, stop
    cdef Tally* tally
    for stop in range(b.n_ks):
        while j < b.ks[stop]:
            code = votes[j]
            tally = tallies + code
            tally.weight += weight(b, distances, j, unit)
            j += 1
            tally.first += j * (tally.first == 0)
            total.value = score(e, tallies, code)
            rank = code if e.lowest else tally.first
            # A mask, because no CPU can predict a branch on who leads.
            ahead = -<int64_t>(total.bits + (rank < best_rank) > best)
            best ^= (best ^ total.bits) & ahead
            best_rank ^= (best_rank ^ rank) & ahead
            leader ^= (leader ^ code) & <int32_t>ahead
        declare(e, query, stop, leader)
    return leader


cdef inline void count_heads(const Election* e, Py_ssize_t query, const int32_t* votes, int64_t* standings,
                             bint lowest) noexcept nogil:
    """count() where every vote weighs 1, so that one integer orders the classes.

    Its high half is the class's votes, and its low half is larger for the class that wins a tie.
    """
    cdef const Ballots* b = &e.ballots
    cdef int64_t standing, best = 0
    cdef int32_t rank
    cdef Py_ssize_t j, stop = 0
    for j in range(b.ks[b.n_ks - 1]):
        standing = max(standings[votes[j]], <int64_t>INT32_MAX - (votes[j] if lowest else j)) + (1LL << 32)
        standings[votes[j]] = standing
        best = max(best, standing)
        if j + 1 == b.ks[stop]:
            rank = INT32_MAX - <int32_t>best
            declare(e, query, stop, rank if lowest else votes[rank])
            stop += 1
    if e.n_classes <= b.width:
        for j in range(e.n_classes):
            standings[j] = 0
    else:
        for j in range(b.width):
            standings[votes[j]] = 0


cdef inline int32_t count_packed(const Election* e, const int32_t* votes, int bits) noexcept nogil:
    """count_heads() for one k, where all tallies fit in a register: no vote waits for another's store."""
    cdef uint64_t tallies = 0, mask = (1ULL << bits) - 1, most = 0
    cdef Py_ssize_t j
    for j in range(e.ballots.ks[0]):
        tallies += 1ULL << (bits * votes[j])
    for j in range(e.n_classes):
        most = max(most, (tallies >> (bits * j)) & mask)
    j = 0
    while (tallies >> (bits * (j if e.lowest else votes[j]))) & mask != most:
        j += 1
    return <int32_t>j if e.lowest else votes[j]


cdef inline void share_out(const Election* e, const int32_t* votes, const Tally* tallies, int32_t winner,
                           double* shares) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(e.ballots.width):
        if tallies[votes[j]].first == j + 1:
            total += score(e, tallies, votes[j])
    for j in range(e.ballots.width):
        shares[votes[j]] = score(e, tallies, votes[j]) / total
    # argmax takes the first of equal shares. One unit in the last place makes it take the winner.
    for j in range(e.ballots.width):
        if (votes[j] < winner) & (shares[votes[j]] == shares[winner]):
            shares[winner] = nextafter(shares[winner], 2)


cdef void elect_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Election e = (<Election*>context)[0]  # a copy, which no store below can alias
    cdef const Ballots* b = &e.ballots
    cdef Py_ssize_t start = item * b.item_queries, stop = min(start + b.item_queries, b.queries), query, j
    cdef const int64_t* indices = b.indices + start * b.width
    cdef Tally* tallies = <Tally*>(b.scratch + thread * b.scratch_bytes)
    cdef int32_t* votes = <int32_t*>(tallies + e.n_classes)
    cdef int32_t winner
    cdef int bits
    # Labels are fetched in a loop of their own, so that their cache misses overlap.
    for j in range((stop - start) * b.width):
        votes[j] = e.codes[indices[j]] if <uint64_t>indices[j] < <uint64_t>b.training_rows else -1
        if <uint32_t>votes[j] >= <uint64_t>e.n_classes:
            (<Ballots*>context).out_of_range = True
            return
    if b.weighting == UNIFORM and not (e.class_weights or e.class_sizes or e.shares):
        bits = min(32, 64 // e.n_classes)
        for query in range(start, stop):
            if b.n_ks == 1 and e.n_classes <= b.ks[0] < (1LL << bits):
                declare(&e, query, 0, count_packed(&e, votes, bits))
            else:
                count_heads(&e, query, votes, <int64_t*>tallies, e.lowest)
            votes += b.width
        return
    for query in range(start, stop):
        winner = count(&e, query, votes, tallies)
        if e.shares:
            share_out(&e, votes, tallies, winner, e.shares + query * e.n_classes)
        for j in range(b.width):
            tallies[votes[j]].weight = 0
            tallies[votes[j]].first = 0
        votes += b.width


cdef inline bint average_query(const Averaging* a, Py_ssize_t query, double* sums, Py_ssize_t outputs,
                               bint uniform) noexcept nogil:
    """False if a neighbour is out of range."""
    cdef const Ballots* b = &a.ballots
    cdef const double* distances = b.distances + query * b.width
    cdef double unit = 0 if uniform else weight_unit(b, distances), total = 0, w
    cdef Py_ssize_t j = 0, stop, output
    cdef int64_t row
    for output in range(outputs):
        sums[output] = 0
    for stop in range(b.n_ks):
        while j < b.ks[stop]:
            row = b.indices[query * b.width + j]
            if <uint64_t>row >= <uint64_t>b.training_rows:
                return False
            w = 1 if uniform else weight(b, distances, j, unit)
            total += w
            for output in range(outputs):
                sums[output] += w * a.targets[row * outputs + output]
            j += 1
        for output in range(outputs):
            a.means[(query * b.n_ks + stop) * outputs + output] = sums[output] / total
    return True


cdef void average_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Averaging a = (<Averaging*>context)[0]
    cdef const Ballots* b = &a.ballots
    cdef Py_ssize_t start = item * b.item_queries, query
    cdef double only_sum
    cdef bint done
    for query in range(start, min(start + b.item_queries, b.queries)):
        # Constant arguments keep the sum of the common cases in a register.
        if a.outputs != 1:
            done = average_query(&a, query, <double*>(b.scratch + thread * b.scratch_bytes), a.outputs, False)
        elif b.weighting == UNIFORM:
            done = average_query(&a, query, &only_sum, 1, True)
        else:
            done = average_query(&a, query, &only_sum, 1, False)
        if not done:
            (<Ballots*>context).out_of_range = True
            return


cdef tuple read_ballots(Ballots* b, object distances, object indices, Weighting weighting, double temperature,
                        object ks):
    """Fill in b, and return the arrays that it points into."""
    cdef cnp.ndarray near = plain(distances, cnp.NPY_FLOAT64, 2), rows = plain(indices, cnp.NPY_INT64, 2)
    cdef cnp.ndarray stops = None
    cdef Py_ssize_t stop
    b.queries, b.width = rows.shape[0], rows.shape[1]
    if near.shape[0] != b.queries or near.shape[1] != b.width or not 0 < b.width <= INT32_MAX:
        raise ValueError("distances and indices must have one shape, with at least one neighbour a row")
    b.distances, b.indices = <double*>cnp.PyArray_DATA(near), <int64_t*>cnp.PyArray_DATA(rows)
    b.weighting, b.temperature, b.out_of_range = weighting, temperature, False
    b.item_queries = max(1, min(b.queries, ITEM_VOTES // b.width))
    b.only_k = b.width
    b.ks, b.n_ks = &b.only_k, 1
    if ks is not None:
        stops = plain(ks, cnp.NPY_INT64, 1)
        b.ks, b.n_ks = <int64_t*>cnp.PyArray_DATA(stops), stops.shape[0]
        if not b.n_ks:
            raise ValueError("ks is empty")
        for stop in range(b.n_ks):
            if not (b.ks[stop - 1] if stop else 0) < b.ks[stop] <= b.width:
                raise ValueError(f"ks must rise from at least 1 to at most {b.width}")
    return near, rows, stops


cdef int run_ballots(Task task, Ballots* b, Py_ssize_t scratch_bytes, object n_jobs) except -1:
    """b is the first member of the task's context. Each thread gets zeroed scratch memory."""
    cdef Py_ssize_t items = (b.queries + b.item_queries - 1) // b.item_queries
    cdef int threads = min(threads_for(n_jobs, 4.0 * b.queries * b.width), max(1, items // THREAD_ITEMS))
    b.scratch_bytes = (scratch_bytes // CACHE_LINE + 2) * CACHE_LINE
    b.scratch = <char*>calloc(threads, b.scratch_bytes)
    if not b.scratch:
        raise MemoryError("no memory to count the votes")
    try:
        run(task, b, items, threads)
    finally:
        free(b.scratch)
    if b.out_of_range:
        raise ValueError("a neighbour's index or label is out of range")
    return 0


cdef cnp.ndarray per_class(object values, Py_ssize_t n_classes, const double** data):
    data[0] = NULL
    if values is None:
        return None
    cdef cnp.ndarray array = plain(values, cnp.NPY_FLOAT64, 1)
    if array.shape[0] != n_classes:
        raise ValueError(f"expected a value for each of {n_classes} classes, not {array.shape[0]}")
    data[0] = <double*>cnp.PyArray_DATA(array)
    return array


def elect(distances, indices, codes, Py_ssize_t n_classes, Weighting weighting, double temperature,
          bint lowest, class_weights, class_sizes, ks, bint shares, truth, n_jobs):
    """The winning codes, (queries,) or (queries, ks); or with `shares`, a (queries, classes) table.

    Given each query's code in `truth`, it returns whether each winner is wrong.
    """
    cdef Election e
    cdef cnp.ndarray labels = plain(codes, cnp.NPY_INT32, 1), result
    _alive = (
        read_ballots(&e.ballots, distances, indices, weighting, temperature, None if shares else ks),
        per_class(class_weights, n_classes, &e.class_weights),
        per_class(class_sizes, n_classes, &e.class_sizes),
    )
    cdef cnp.npy_intp[2] shape = [e.ballots.queries, n_classes if shares else e.ballots.n_ks]
    e.codes, e.ballots.training_rows = <int32_t*>cnp.PyArray_DATA(labels), labels.shape[0]
    e.n_classes, e.lowest = n_classes, lowest
    e.winners, e.shares, e.misses = NULL, NULL, NULL
    if shares:
        result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
        e.shares = <double*>cnp.PyArray_DATA(result)
    elif truth is None:
        result = cnp.PyArray_EMPTY(1 if ks is None else 2, shape, cnp.NPY_INT32, 0)
        e.winners = <int32_t*>cnp.PyArray_DATA(result)
    else:
        truth = plain(truth, cnp.NPY_INT32, 1)
        if len(truth) != e.ballots.queries:
            raise ValueError("truth must hold a code for each query")
        result = cnp.PyArray_EMPTY(1 if ks is None else 2, shape, cnp.NPY_BOOL, 0)
        e.misses, e.truth = <uint8_t*>cnp.PyArray_DATA(result), <int32_t*>cnp.PyArray_DATA(truth)
    cdef Py_ssize_t votes = e.ballots.item_queries * e.ballots.width
    run_ballots(elect_item, &e.ballots, n_classes * sizeof(Tally) + votes * sizeof(int32_t), n_jobs)
    return result


def average(distances, indices, cnp.ndarray targets not None, Weighting weighting, double temperature, ks,
            n_jobs):
    """Weighted means of shape (queries, [ks,] [outputs]) from targets of shape (rows, [outputs])."""
    cdef Averaging a
    cdef bint several = targets.ndim > 1
    targets = plain(targets, cnp.NPY_FLOAT64, 1 + several)
    _alive = read_ballots(&a.ballots, distances, indices, weighting, temperature, ks)
    a.targets, a.ballots.training_rows = <double*>cnp.PyArray_DATA(targets), targets.shape[0]
    a.outputs = targets.shape[1] if several else 1
    cdef cnp.npy_intp[3] shape = [a.ballots.queries, a.outputs if ks is None else a.ballots.n_ks, a.outputs]
    cdef cnp.ndarray result = empty(1 + (ks is not None) + several, shape, cnp.NPY_FLOAT64, 8)
    a.means = <double*>cnp.PyArray_DATA(result)
    run_ballots(average_item, &a.ballots, a.outputs * sizeof(double), n_jobs)
    return result
