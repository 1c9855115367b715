"""The one gateway to OpenMP: how many threads to use, and a parallel loop that Ctrl-C can stop."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cython.parallel cimport parallel, threadid
from openmp cimport omp_get_max_threads, omp_get_num_procs, omp_get_wtime

import os

from fastknn import _process


cdef extern from "os.h" nogil:
    const char* OPENMP_RUNTIME
    void dismiss_workers_at_fork()
    long long fetch_add(long long* counter, long long amount)
    void nap()
    bint can_start_team(int threads)
    void* current_job  # one for each thread


# Short enough for Ctrl-C to feel instant, long enough that waiting for the GIL (5 ms) costs little.
cdef double POLL_SECONDS = 0.04
cdef double WAKING_CYCLES = 4e4  # what a team of workers costs, even with free cores

runtime = OPENMP_RUNTIME.decode()

cdef int ceiling = _process.cpu_quota()


def check_libomp_after_fork():
    """libomp starts afresh in a child unless this variable forbids it, and scikit-learn and joblib set it."""
    global ceiling
    if "KMP_INIT_AT_FORK" in os.environ:
        ceiling = 1


# OpenMP waits for ever on workers that a fork left behind, so a process that may hold such a team stays on
# one thread.
if runtime == "libomp":
    os.register_at_fork(after_in_child=check_libomp_after_fork)
    if runtime in _process.INHERITED_RUNTIMES:
        check_libomp_after_fork()
elif runtime in _process.INHERITED_RUNTIMES:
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


# A team can't start or end until each of its threads has had a core. Where others hold the cores, as BLAS's
# idle threads do after each product, that takes a time slice of the OS. Short jobs then do better alone.
cdef double crowded_until = 0, crowded_for = 0


cpdef void note_delay(double seconds, double now) noexcept:
    """A job took this much longer than one thread would have. The next try waits longer each time."""
    global crowded_until, crowded_for
    if seconds > 1e-3:
        crowded_for = min(max(4 * seconds, 2 * crowded_for if now < crowded_until + crowded_for else 0), 1)
        crowded_until = now + crowded_for


cpdef double least_for_team(double now) noexcept:
    """In cycles."""
    return 2e7 if now < crowded_until else WAKING_CYCLES


cdef int threads_for(object n_jobs, double cycles) except -1:
    """For a job of roughly so many cycles."""
    if cycles < WAKING_CYCLES or not forced_limit and cycles < least_for_team(omp_get_wtime()):
        return 1
    return thread_count(n_jobs)


# Each thread starts on a share of the items of its own, and then helps with the others. Threads that took
# neighbouring items would meet on each fresh huge page, which the OS would then clear once for each of them.
cdef enum:
    MOST_SHARES = 64


cdef struct Share:
    long long next, stop
    char[48] padding  # to a cache line


cdef struct Job:
    Task task
    void* context
    Share* shares
    int n_shares
    long long items
    PyObject* progress
    PyObject* errors
    long long done, failures
    long long working  # threads that have not yet run out of items
    long long busy  # nanoseconds, over all threads


# One thread's view of a job.
cdef struct Shift:
    Job* job
    bint polls
    double polled
    bint is_long  # it has polled


cdef void poll(Job* job) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if <object>job.progress is not None:
            (<object>job.progress)(<double>fetch_add(&job.done, 0) / job.items)
    except BaseException as error:
        fetch_add(&job.failures, 1)
        (<list>job.errors).append(error)


cdef bint stopped() noexcept nogil:
    """Whether the running job has been interrupted. A task that may run long asks now and then."""
    cdef Shift* shift = <Shift*>current_job
    cdef double now
    if shift == NULL:
        return False
    if shift.polls and not shift.job.failures:
        now = omp_get_wtime()
        if shift.polled == 0:
            shift.polled = now
        elif now - shift.polled > POLL_SECONDS:
            poll(shift.job)
            shift.polled, shift.is_long = omp_get_wtime(), True
    return (<volatile long long*>&shift.job.failures)[0] != 0


cdef void work(Job* job, int thread) noexcept nogil:
    global current_job
    cdef Shift shift = Shift(job, thread == 0, 0, False)
    cdef void* outer = current_job  # a signal handler may start a job inside a job
    cdef long long item
    cdef Share* share
    cdef int turn = 0
    current_job = &shift
    if job.items == 1:
        job.task(job.context, 0, thread)
    else:
        fetch_add(&job.working, 1)
        while turn < job.n_shares and not stopped():
            share = job.shares + (thread + turn) % job.n_shares
            item = fetch_add(&share.next, 1)
            if item < share.stop:
                job.task(job.context, item, thread)
                fetch_add(&job.done, 1)
            else:
                turn += 1
        fetch_add(&job.working, -1)
        # OpenMP's barrier is deaf to signals, and the others' last items of a long job may be long too.
        while shift.is_long and fetch_add(&job.working, 0) and not stopped():
            nap()
    current_job = outer


cdef void work_in_team(Job* job, int thread) noexcept nogil:
    cdef double start = omp_get_wtime()
    work(job, thread)
    fetch_add(&job.busy, <long long>((omp_get_wtime() - start) * 1e9))


cdef int run(Task task, void* context, Py_ssize_t items, int threads, object progress=None) except -1:
    """Call task(context, item, thread) for each item in range(items), without the GIL.

    Between items, and in stopped(), the calling thread handles signals and calls progress(share done).
    If either raises, the items not yet begun are dropped and the error propagates.
    """
    cdef list errors = []
    cdef double start, end
    cdef Share[MOST_SHARES] shares
    cdef int i, n = min(threads, <int>MOST_SHARES)
    cdef Job job = Job(
        task, context, &shares[0], n, items, <PyObject*>progress, <PyObject*>errors, 0, 0, 0, 0
    )
    for i in range(n):
        shares[i].next, shares[i].stop = i * items // n, (i + 1) * items // n
    if threads > 1 and items > 1 and can_start_team(threads):
        with nogil:
            start = omp_get_wtime()
            with parallel(num_threads=threads):
                work_in_team(&job, threadid())
            end = omp_get_wtime()
        note_delay(end - start - job.busy * 1e-9, end)
    else:
        with nogil:
            work(&job, 0)
    if errors:
        raise errors.pop()
    return PyErr_CheckSignals()
