/* Goes before simd/avx512.h, so that it compiles for AVX2. SIMDe has most of its intrinsics; here are the rest. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define __mmask8 uint8_t
#define _mm_popcnt_u32 __builtin_popcount
#define _mm512_cmplt_epi32_mask(a, b) _mm512_cmpgt_epi32_mask(b, a)
#undef _mm512_madd_epi16 /* Debian 12's SIMDe gives this name the arguments of the masked form */
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* A vector whose first n lanes, of type `to`, are each an expression of their number `i_`. */
#define BY_LANE(Vector, to, n, lane) ({                                           \
    union { Vector whole; to lanes[sizeof(Vector) / sizeof(to)]; } out_ = {0};    \
    for (int i_ = 0; i_ < n; i_++) out_.lanes[i_] = (to)(lane);                   \
    out_.whole;                                                                   \
})
#define CONVERT(Vector, to, n, from, a) ({ __auto_type in_ = a; BY_LANE(Vector, to, n, ((from *)&in_)[i_]); })
#define REDUCE(type, n, a, step) ({                                               \
    type total_ = ((type *)&a)[0];                                                \
    for (int i_ = 1; i_ < n; i_++) { type x_ = ((type *)&a)[i_]; total_ = step; } \
    total_;                                                                       \
})

#define _mm512_cvtepi8_epi64(a) CONVERT(__m512i, int64_t, 8, int8_t, a)
#define _mm512_cvtepu8_epi64(a) CONVERT(__m512i, int64_t, 8, uint8_t, a)
#define _mm512_cvtepi16_epi64(a) CONVERT(__m512i, int64_t, 8, int16_t, a)
#define _mm512_cvtepu16_epi64(a) CONVERT(__m512i, int64_t, 8, uint16_t, a)
#define _mm512_cvtepi64_epi8(a) CONVERT(__m128i, int8_t, 8, int64_t, a)
#define _mm512_cvtepi64_pd(a) CONVERT(__m512d, double, 8, int64_t, a)
#define _mm512_cvtps_pd(a) CONVERT(__m512d, double, 8, float, a)
#define _mm512_cvtpd_ps(a) CONVERT(__m256, float, 8, double, a)
#define _mm512_cvtepi32_ps(a) CONVERT(__m512, float, 16, int32_t, a)
#define _mm512_cvttps_epi32(a) CONVERT(__m512i, int32_t, 16, float, a)
#define _mm512_reduce_add_pd(a) REDUCE(double, 8, a, total_ + x_)
#define _mm512_reduce_min_pd(a) REDUCE(double, 8, a, x_ < total_ ? x_ : total_)
#define _mm512_reduce_max_pd(a) REDUCE(double, 8, a, x_ > total_ ? x_ : total_)
#define _mm256_maskz_loadu_ps(m, p) BY_LANE(__m256, float, 8, (m) >> i_ & 1 ? (p)[i_] : 0)
#define _mm512_mask_loadu_pd(rest, m, p) BY_LANE(__m512d, double, 8, (m) >> i_ & 1 ? (p)[i_] : (rest)[i_])
#define _mm512_mask_storeu_pd(p, m, a) for (int i_ = 0; i_ < 8; i_++) if ((m) >> i_ & 1) (p)[i_] = (a)[i_]
#define _mm512_shuffle_f64x2(a, b, pairs) \
    BY_LANE(__m512d, double, 8, (i_ < 4 ? a : b)[((pairs) >> (i_ & 6) & 3) * 2 + (i_ & 1)])
