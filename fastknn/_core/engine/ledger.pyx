# Answers within a radius, whose sizes are not known in advance. Each thread writes them one after another on
# pages of its own, as a malloc for each would take longer than many a search. They are joined at the end.

cdef enum:
    LARGEST_PAGE = 1 << 17  # in float64s, unless one answer needs more
    JOINED_TOGETHER = 64


cdef struct Page:
    Page* older
    Py_ssize_t used, size  # of the float64s that follow


# Where a query's `count` distances are. Its row numbers follow them.
cdef struct Posting:
    const double* distances
    Py_ssize_t count


cdef inline double* room_on_page(Page** newest, Py_ssize_t size) noexcept nogil:
    """NULL if there is no memory."""
    cdef Page* page = newest[0]
    cdef Py_ssize_t more
    if page == NULL or page.used + size > page.size:
        more = max(size, min(4 * page.size, <Py_ssize_t>LARGEST_PAGE) if page else 512)
        page = <Page*>malloc(sizeof(Page) + 8 * more)
        if page == NULL:
            return NULL
        page[0] = Page(newest[0], 0, more)
        newest[0] = page
    page.used += size
    return <double*>(page + 1) + page.used - size


cdef void move_pages(Page* pages, Page** others) noexcept nogil:
    cdef Page* older
    while pages:
        older = pages.older
        pages.older = others[0]
        others[0], pages = pages, older


cdef void free_pages(Page* page) noexcept nogil:
    cdef Page* older
    while page:
        older = page.older
        free(page)
        page = older


cdef struct Joining:
    const Posting* postings
    Py_ssize_t n
    int64_t* offsets
    double* distances
    int64_t* indices


cdef void join_some(void* context, Py_ssize_t item, int _thread) noexcept nogil:
    cdef const Joining* job = <Joining*>context
    cdef Py_ssize_t i
    cdef Posting own
    for i in range(JOINED_TOGETHER * item, min(JOINED_TOGETHER * (item + 1), job.n)):
        own = job.postings[min(i + 8, job.n - 1)]
        prefetch_bytes(own.distances, 16 * min(own.count, 16))
        own = job.postings[i]
        memcpy(job.distances + job.offsets[i], own.distances, 8 * own.count)
        memcpy(job.indices + job.offsets[i], own.distances + own.count, 8 * own.count)


cdef tuple joined(const Posting* postings, Py_ssize_t n, n_jobs):
    """(distances, indices, offsets)."""
    cdef cnp.npy_intp i, size = n + 1
    cdef cnp.ndarray offsets = empty(1, &size, cnp.NPY_INT64, 8)
    cdef Joining job = Joining(postings, n, <int64_t*>cnp.PyArray_DATA(offsets), NULL, NULL)
    job.offsets[0] = size = 0
    for i in range(n):
        size += postings[i].count
        job.offsets[i + 1] = size
    cdef cnp.ndarray distances = empty(1, &size, cnp.NPY_FLOAT64, 8)
    cdef cnp.ndarray indices = empty(1, &size, cnp.NPY_INT64, 8)
    job.distances, job.indices = <double*>cnp.PyArray_DATA(distances), <int64_t*>cnp.PyArray_DATA(indices)
    run(join_some, &job, ceil_div(n, JOINED_TOGETHER), threads_for(n_jobs, 4.0 * size + 20.0 * n))
    return distances, indices, offsets
