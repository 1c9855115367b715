# One piece of a parallel job. `thread` is below the job's thread count, and selects scratch memory.
ctypedef void (*Task)(void* context, Py_ssize_t item, int thread) noexcept nogil

cpdef int thread_count(object n_jobs) except -1
cdef int threads_for(object n_jobs, double cycles) except -1
cdef int run(Task task, void* context, Py_ssize_t items, int threads, object progress=*) except -1
cdef bint stopped() noexcept nogil
