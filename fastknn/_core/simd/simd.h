/* Vector primitives. simd.pxd gives each one's contract; one header per instruction set implements them. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define OP static __forceinline
OP int first_bit(uint64_t x) { unsigned long i; _BitScanForward64(&i, x); return (int)i; }
OP void prefetch(const void *p) { (void)p; }
#else
#define OP static inline __attribute__((always_inline))
OP int first_bit(uint64_t x) { return __builtin_ctzll(x); }
OP void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
#endif

/* The mask of the first n of 8 lanes, for any n. */
OP unsigned first_lanes(ptrdiff_t n) { return (1u << (n < 0 ? 0 : n > 8 ? 8 : n)) - 1; }

#if defined(FASTKNN_AVX512)
#include "avx512.h"
#else
#if defined(FASTKNN_AVX2)
#include "avx2.h"
#elif defined(FASTKNN_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif
#include "parts.h"
#endif
