/* Operating-system and OpenMP primitives for threads.pyx. */
#ifndef _OPENMP
#error "fastknn needs a C compiler with OpenMP"
#endif
#include <omp.h>

#if defined(_MSC_VER)
#define OPENMP_RUNTIME "vcomp"
#elif defined(KMP_VERSION_MAJOR)
#define OPENMP_RUNTIME "libomp"
#else
#define OPENMP_RUNTIME "libgomp"
#define GNU_OPENMP
#endif

/* Have every fork() first dismiss the forking thread's idle workers, so that the child starts its own. */
#ifdef GNU_OPENMP
#include <pthread.h>
static void dismiss_workers(void) { omp_pause_resource_all(omp_pause_soft); }
static inline void dismiss_workers_at_fork(void) { pthread_atfork(dismiss_workers, NULL, NULL); }
#else
static inline void dismiss_workers_at_fork(void) {}
#endif

/* A pointer of each thread's own; and an atomic addition that returns the earlier value. */
#if defined(_MSC_VER)
#include <intrin.h>
static __declspec(thread) void *current_job;
static inline long long fetch_add(long long *p, long long x) { return _InterlockedExchangeAdd64(p, x); }
#else
static __thread void *current_job;
static inline long long fetch_add(long long *p, long long x) { return __atomic_fetch_add(p, x, __ATOMIC_RELAXED); }
#endif

/* Give up the core for a moment. Windows can't sleep for less than a tick of 16 ms. */
#ifdef _WIN32
#include <windows.h>
static inline void nap(void) { SwitchToThread(); }
#else
#include <time.h>
static inline void nap(void) { nanosleep(&(struct timespec){0, 100000}, NULL); }
#endif

/* OpenMP ends the process if it can't start a worker, as under a limit on memory or on processes. So each
   calling thread first tries a team of a new size with threads of its own, all alive at once. */
#ifdef _WIN32
static inline int can_start_team(int threads) { (void)threads; return 1; }
#else
#include <pthread.h>
static __thread int largest_team = 1;
static void *start_rest(void *left) {
    pthread_t next;
    if (left && !pthread_create(&next, NULL, start_rest, (void *)((size_t)left - 1))) pthread_join(next, &left);
    return left;
}
static inline int can_start_team(int threads) {
    if (threads > largest_team && !start_rest((void *)(size_t)(threads - largest_team))) largest_team = threads;
    return threads <= largest_team;
}
#endif
