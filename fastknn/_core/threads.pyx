"""The one gateway to OpenMP: how many threads to use, and a parallel loop that Ctrl-C can stop."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from openmp cimport omp_get_max_threads, omp_get_num_procs, omp_get_wtime

from fastknn import _process


cdef extern from "os.h" nogil:
    const char* OPENMP_RUNTIME
    bint OPENMP_HANGS_AFTER_FORK
    void dismiss_workers_at_fork()
    long long fetch_add(long long* counter, long long amount)


# Short enough for Ctrl-C to feel instant, long enough that waiting for the GIL (5 ms) costs little.
cdef double POLL_SECONDS = 0.04

runtime = OPENMP_RUNTIME.decode()

# libgomp waits for ever on workers that a fork left behind. A process that was forked before this import
# may hold such a team from another library, and so must stay on one thread.
cdef int ceiling = _process.cpu_quota()
if OPENMP_HANGS_AFTER_FORK and _process.forked_without_exec():
    ceiling = 1
else:
    dismiss_workers_at_fork()

# Tests set this to run more threads than the machine has cores.
forced_limit = 0


cpdef int thread_count(object n_jobs) except -1:
    """The threads that a valid `n_jobs` allows now. Negative values count back from all cores."""
    cdef int limit = forced_limit or min(omp_get_max_threads(), omp_get_num_procs(), ceiling)
    if n_jobs is None:
        return limit
    return min(n_jobs, limit) if n_jobs > 0 else max(1, limit + 1 + n_jobs)


cdef struct Job:
    Task task
    void* context
    long long items
    long long taken


cdef void poll(Job* job, object progress, list errors) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if progress is not None:
            progress(min(1.0, <double>fetch_add(&job.taken, 0) / job.items))
    except BaseException as error:
        fetch_add(&job.taken, job.items)
        errors.append(error)


cdef void work(Job* job, int thread, object progress, list errors) noexcept nogil:
    cdef double polled = omp_get_wtime()
    cdef long long item = fetch_add(&job.taken, 1)
    while item < job.items:
        job.task(job.context, item, thread)
        if thread == 0 and omp_get_wtime() - polled > POLL_SECONDS:
            poll(job, progress, errors)
            polled = omp_get_wtime()
        item = fetch_add(&job.taken, 1)


cdef int run(Task task, void* context, Py_ssize_t items, int threads, object progress=None) except -1:
    """Call task(context, item, thread) for each item in range(items), without the GIL.

    Between items the calling thread handles signals and calls progress(share done), so an item should
    take at most some 50 ms. If either raises, the items not yet begun are dropped and the error propagates.
    """
    cdef Job job
    cdef list errors
    if items == 1:
        with nogil:
            task(context, 0, 0)
        return 0
    job = Job(task, context, items, 0)
    errors = []
    if threads > 1 and items > 1:
        with nogil, parallel(num_threads=threads):
            work(&job, threadid(), progress, errors)
    else:
        with nogil:
            work(&job, 0, progress, errors)
    if errors:
        raise errors.pop()
    return PyErr_CheckSignals()
