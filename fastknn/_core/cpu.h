/* Whether this CPU, and the operating system's saved register state, support each instruction set. */
#if defined(__x86_64__) || defined(_M_X64)
#ifdef _MSC_VER
#include <intrin.h>
static void cpuid(int leaf, unsigned r[4]) { __cpuidex((int *)r, leaf, 0); }
static unsigned saved_state(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static void cpuid(int leaf, unsigned r[4]) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static unsigned saved_state(void) { unsigned a, d; __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); return a; }
#endif

static int has(int leaf, int reg, unsigned bits) {
    unsigned r[4];
    cpuid(0, r);
    if (r[0] < (unsigned)leaf) return 0;
    cpuid(leaf, r);
    return (r[reg] & bits) == bits;
}
/* FMA, POPCNT, OSXSAVE, AVX and F16C; XMM and YMM state; AVX2. */
static int has_avx2(void) { return has(1, 2, 1u << 12 | 1u << 23 | 7u << 27) && (saved_state() & 6) == 6 && has(7, 1, 1u << 5); }
/* Mask and ZMM state; F, DQ, BW and VL. */
static int has_avx512bw(void) { return has_avx2() && (saved_state() & 0xE0) == 0xE0 && has(7, 1, 3u << 16 | 3u << 30); }
/* VNNI too. */
static int has_avx512(void) { return has_avx512bw() && has(7, 2, 1u << 11); }
#else
static int has_avx2(void) { return 0; }
static int has_avx512bw(void) { return 0; }
static int has_avx512(void) { return 0; }
#endif

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
static int has_neon(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__aarch64__) && defined(__APPLE__)
static int has_neon(void) { return 1; } /* Every Arm Mac has the dot product. */
#else
static int has_neon(void) { return 0; }
#endif
