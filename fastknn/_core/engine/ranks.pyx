# What flocks and podiums share: queries that have a lane each, and so need no pool until they are answered.
#
# A *rank* is a float32 sum's bits, with a number for its row written over the lowest. Each lane keeps its
# few least ranks in order by min and max alone. The rows in those places are then measured, 8 at a time.

cdef enum:
    AT_ONCE = 4  # rows that share a pass over the ranks


cdef inline void merge_ranks(
    int vectors, int32_t* ranks, Py_ssize_t step, Py_ssize_t places, vi* new
) noexcept nogil:
    """Take AT_ONCE new ranks into each lane's least, which are in order in 2 or more lines `step` apart."""
    cdef vi held, lesser
    cdef int p, v
    while True:
        for v in range(vectors):
            held = vi_load(ranks + v * LANES)
            for p in range(v * AT_ONCE, (v + 1) * AT_ONCE):
                lesser, new[p] = vi_min(held, new[p]), vi_max(held, new[p])
                held = lesser
            vi_store(ranks + v * LANES, held)
        ranks, places = ranks + step, places - 1
        if places == 1:
            break
    for v in range(vectors):
        held = vi_load(ranks + v * LANES)
        for p in range(v * AT_ONCE, (v + 1) * AT_ONCE):
            held = vi_min(held, new[p])
        vi_store(ranks + v * LANES, held)


# 8 pools on their way through the places.
cdef struct Placing:
    Pool** pools
    Py_ssize_t place
    vd last
    unsigned disorder  # a mask of those whose distances have not all risen


cdef inline void keep_place(Placing* placing, vd distances) noexcept nogil:
    """The pools have the rows' numbers already."""
    cdef double[8] lanes
    cdef int q
    placing.disorder, placing.last = placing.disorder | vd_le(distances, placing.last), distances
    vd_store(lanes, distances)
    for q in range(8):
        placing.pools[q].distances[placing.place] = lanes[q]
    placing.place += 1


cdef inline void close_places(const Placing* placing, unsigned sure) noexcept nogil:
    """Leave their answer in the `sure` pools, and the others empty."""
    cdef Py_ssize_t n = placing.place, k = placing.pools[0].bench.k
    cdef int q
    for q in range(8):
        if (sure & placing.disorder) >> q & 1:
            sort_by_insertion(placing.pools[q].distances, placing.pools[q].found, n, n * n)
        placing.pools[q].kept = k * (sure >> q & 1)
