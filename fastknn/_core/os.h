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
#define OPENMP_HANGS_AFTER_FORK 1
#endif

/* Have every fork() first dismiss the forking thread's idle workers, so that the child starts its own. */
#ifdef OPENMP_HANGS_AFTER_FORK
#include <pthread.h>
static void dismiss_workers(void) { omp_pause_resource_all(omp_pause_soft); }
static inline void dismiss_workers_at_fork(void) { pthread_atfork(dismiss_workers, NULL, NULL); }
#else
#define OPENMP_HANGS_AFTER_FORK 0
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
