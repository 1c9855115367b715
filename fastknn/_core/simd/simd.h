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

/* A subnormal goes by way of a normal number, as other libraries may have set the CPU to flush them to 0. */
OP float from_half(uint16_t bits) {
    uint32_t exponent = bits & 0x7C00, subnormal = 0u - (exponent == 0), special = 0u - (exponent == 0x7C00);
    uint32_t wide = ((uint32_t)(bits & 0x7FFF) << 13) + ((112 + (subnormal & 1) + (special & 112)) << 23);
    uint32_t offset = subnormal & 113u << 23;
    float x, surplus;
    memcpy(&x, &wide, 4), memcpy(&surplus, &offset, 4);
    x -= surplus;
    memcpy(&wide, &x, 4);
    wide |= (uint32_t)(bits & 0x8000) << 16;
    memcpy(&x, &wide, 4);
    return x;
}

OP int int_at(const void *p, int j, int size, int is_signed) {
    if (size == 1) return is_signed ? ((const int8_t *)p)[j] : ((const uint8_t *)p)[j];
    return is_signed ? ((const int16_t *)p)[j] : ((const uint16_t *)p)[j];
}

#if defined(FASTKNN_AVX512) || defined(FASTKNN_AVX512BW)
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
