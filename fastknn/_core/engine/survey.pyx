# The sums behind _survey.py, which says what they mean. In NumPy they would take a fifth of a short call.

cpdef enum:
    PROBES = 32  # sampled rows that stand in for queries, evenly spaced
    STRANGERS = 2 * PROBES  # real queries in a sample


def directions(Segment segment, Queries queries):
    """Each member's unit vector from the centre, and its distance over the median one. For a sample.

    Any queries take the probes' places, and those halfway between.
    """
    cdef const Layout* layout = &segment.layout
    cdef Py_ssize_t i, n = layout.n_members, padded = layout.space.padded, taken = STRANGERS
    cdef Layout asking = segment.layout
    cdef double[::1] centre = centre_of(segment), point = np.empty(padded), lengths = np.empty(n)
    cdef float[:, ::1] units = np.empty((n, padded), np.float32)
    cdef float[::1] ratios = np.empty(n, np.float32)
    if queries is not None:
        asking.rows, asking.lengths, taken = queries.rows, NULL, 0
    with nogil:
        for i in range(n):
            if i + 2 < n:
                prefetch_row(&layout.rows, member(layout, i + 2))
            if i == taken * n // STRANGERS:
                read_point(&asking, taken * asking.rows.n // STRANGERS, &point[0])
                taken += 1
            else:
                read_point(layout, member(layout, i), &point[0])
            lengths[i] = max(euclidean(&point[0], &centre[0], padded), LEAST_SPAN)
            encode_floats(&point[0], &centre[0], padded, lengths[i], &units[i, 0])
    cdef double median = np.sort(lengths.base)[n // 2]
    for i in range(n):
        ratios[i] = min(max(lengths[i] / median, 1e-6), 1e6)
    return units.base[:, :layout.space.d], ratios.base


def probe_squares(const float[:, ::1] products, const float[::1] lengths, const float[::1] sizes):
    """Squared distances [row, probe], from the directions' products and the rows' squared `sizes`."""
    cdef Py_ssize_t i, p, n = len(lengths)
    cdef float[:, ::1] squares = np.empty((n, PROBES), np.float32)
    cdef float[PROBES] factors, own
    for p in range(PROBES):
        factors[p], own[p] = -2 * lengths[p * n // PROBES], sizes[p * n // PROBES]
    for i in range(n):
        for p in range(PROBES):
            squares[i, p] = products[i, p] * lengths[i] * factors[p] + sizes[i] + own[p]
    for p in range(PROBES):
        squares[p * n // PROBES, p] = INFINITY
    return squares.base


def count_neighbours(const float[:, ::1] squares, const float[::1] lengths):
    """On average, a probe's rows that are near, tied, in its crowd, and more central than its nearest."""
    cdef Py_ssize_t i, p, n = len(lengths)
    cdef float[PROBES] least, nearest, close
    cdef int near = 0, tied = 0, crowded = 0, central = 0
    for p in range(PROBES):
        least[p], nearest[p], close[p] = INFINITY, 0, (0.03 * lengths[p * n // PROBES]) ** 2
    for i in range(n):
        for p in range(PROBES):
            nearest[p] = lengths[i] if squares[i, p] < least[p] else nearest[p]
            least[p] = min(squares[i, p], least[p])
    for i in range(n):
        for p in range(PROBES):
            near += squares[i, p] <= 4 * least[p]
            tied += squares[i, p] <= <float>1.0001 * least[p]
            crowded += squares[i, p] <= close[p]
            central += lengths[i] < nearest[p]
    return [count / float(PROBES) for count in (near, tied, crowded, central)]
