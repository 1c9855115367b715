/* AVX-512, with or without VNNI. The tile's 24 sums, 4 row vectors and a query word fit the 32 registers. */
#include <immintrin.h>

enum { LANES = 16, TILE_VECTORS = 4, TILE_QUERIES = 6, FUSED = 1 };
typedef __m512d vd;
typedef __m512 vf;
typedef __m512i vi;

OP int count_bits(unsigned m) { return _mm_popcnt_u32(m); }

OP vd vd_set(double x) { return _mm512_set1_pd(x); }
OP vd vd_load(const double *p) { return _mm512_loadu_pd(p); }
OP vd vd_load_n(const double *p, ptrdiff_t n, double rest) { return _mm512_mask_loadu_pd(vd_set(rest), (__mmask8)first_lanes(n), p); }
OP vd vd_load_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
OP vd vd_load_floats_n(const float *p, ptrdiff_t n) { return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((__mmask8)first_lanes(n), p)); }
OP vd vd_load_halves(const uint16_t *p) { return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p))); }
OP vd vd_load_ints(const void *p, int size, int is_signed) {
    __m128i x = size == 1 ? _mm_loadl_epi64((const __m128i *)p) : _mm_loadu_si128((const __m128i *)p);
    if (size == 1) return _mm512_cvtepi64_pd(is_signed ? _mm512_cvtepi8_epi64(x) : _mm512_cvtepu8_epi64(x));
    return _mm512_cvtepi64_pd(is_signed ? _mm512_cvtepi16_epi64(x) : _mm512_cvtepu16_epi64(x));
}
OP void vd_store(double *p, vd a) { _mm512_storeu_pd(p, a); }
OP void vd_store_n(double *p, vd a, ptrdiff_t n) { _mm512_mask_storeu_pd(p, (__mmask8)first_lanes(n), a); }
OP void vd_store_floats(float *p, vd a) { _mm256_storeu_ps(p, _mm512_cvtpd_ps(a)); }
OP void vd_store_bytes(uint8_t *p, vd a) { _mm_storel_epi64((__m128i *)p, _mm512_cvtepi64_epi8(_mm512_castpd_si512(a))); }
OP void vd_store_words(int32_t *p, vd a) { _mm256_storeu_si256((__m256i *)p, _mm512_cvtepi64_epi32(_mm512_castpd_si512(a))); }
OP vd vd_add(vd a, vd b) { return _mm512_add_pd(a, b); }
OP vd vd_sub(vd a, vd b) { return _mm512_sub_pd(a, b); }
OP vd vd_mul(vd a, vd b) { return _mm512_mul_pd(a, b); }
OP vd vd_mul_add(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
OP vd vd_div(vd a, vd b) { return _mm512_div_pd(a, b); }
OP vd vd_min(vd a, vd b) { return _mm512_min_pd(a, b); }
OP vd vd_max(vd a, vd b) { return _mm512_max_pd(a, b); }
OP vd vd_abs(vd a) { return _mm512_abs_pd(a); }
OP vd vd_sqrt(vd a) { return _mm512_sqrt_pd(a); }
OP unsigned vd_lt(vd a, vd b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
OP unsigned vd_le(vd a, vd b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
OP vd vd_add_if_lt(vd s, vd x, vd a, vd b) { return _mm512_mask_add_pd(s, _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), s, x); }
OP vd vd_select(unsigned m, vd a, vd b) { return _mm512_mask_blend_pd((__mmask8)m, b, a); }
OP void vd_store_chosen(double *p, vd a, unsigned m) { vd_store(p, _mm512_mask_compress_pd(a, (__mmask8)m, a)); }
OP void vd_transpose(vd *r) {
    vd a[8], b[8];
    for (int i = 0; i < 4; i++) a[i] = _mm512_unpacklo_pd(r[2 * i], r[2 * i + 1]), a[i + 4] = _mm512_unpackhi_pd(r[2 * i], r[2 * i + 1]);
    for (int i = 0; i < 4; i++) b[i] = _mm512_shuffle_f64x2(a[2 * i], a[2 * i + 1], 0x88), b[i + 4] = _mm512_shuffle_f64x2(a[2 * i], a[2 * i + 1], 0xDD);
    for (int i = 0; i < 4; i++) r[i] = _mm512_shuffle_f64x2(b[2 * i], b[2 * i + 1], 0x88), r[i + 4] = _mm512_shuffle_f64x2(b[2 * i], b[2 * i + 1], 0xDD);
}
OP double vd_sum(vd a) { return _mm512_reduce_add_pd(a); }
OP double vd_least(vd a) { return _mm512_reduce_min_pd(a); }
OP double vd_greatest(vd a) { return _mm512_reduce_max_pd(a); }

OP vf vf_set(float x) { return _mm512_set1_ps(x); }
OP vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
OP vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
OP vf vf_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
OP vf vf_mul_add(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
OP vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
OP vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
OP vf vf_abs(vf a) { return _mm512_abs_ps(a); }
OP unsigned vf_le(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
OP vf as_floats(vi a) { return _mm512_castsi512_ps(a); }
OP vi as_bits(vf a) { return _mm512_castps_si512(a); }
OP vf to_floats(vi a) { return _mm512_cvtepi32_ps(a); }
OP vi to_ints(vf a) { return _mm512_cvttps_epi32(a); }

OP vi vi_set(int32_t x) { return _mm512_set1_epi32(x); }
OP vi vi_set_pair(int64_t x) { return _mm512_set1_epi64(x); }
OP vi vi_load(const void *p) { return _mm512_loadu_si512(p); }
OP void vi_store(void *p, vi a) { _mm512_storeu_si512(p, a); }
OP vi vi_add(vi a, vi b) { return _mm512_add_epi32(a, b); }
OP vi vi_or(vi a, vi b) { return _mm512_or_si512(a, b); }
OP vi vi_xor(vi a, vi b) { return _mm512_xor_si512(a, b); }
OP vi vi_min(vi a, vi b) { return _mm512_min_epi32(a, b); }
OP vi vi_max(vi a, vi b) { return _mm512_max_epi32(a, b); }
OP vi vi_count_lt(vi s, vi a, vi b) { return _mm512_mask_add_epi32(s, _mm512_cmplt_epi32_mask(a, b), s, vi_set(1)); }
OP int32_t vi_sum(vi a) { /* in GCC's _mm512_reduce_add_epi32, overflow is undefined */
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1));
    __m128i s = _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}

/* With the intrinsics, GCC 12 copies each sum to another register and back, or holds back the additions, and the tile spills. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__AVX512BW__)
#define INTO_SUM(intrinsics, code, ...) __asm__(code : __VA_ARGS__ : [a] "v"(a), [b] "v"(b)); return s
#else
#define INTO_SUM(intrinsics, ...) return intrinsics
#endif
#define IN_TWO_STEPS(intrinsics, term, add) vi t; INTO_SUM(intrinsics, term " %[b], %[a], %1; " add " %1, %0, %0", "+v"(s), "=&v"(t))
#ifdef FASTKNN_AVX512BW
enum { ROW_RANGE = 63, ROW_OFFSET = 64, NARROW_SUMS = 1 }; /* as in avx2.h */
OP vi bytes_dot(vi s, vi a, vi b) { IN_TWO_STEPS(_mm512_add_epi16(s, _mm512_maddubs_epi16(a, b)), "vpmaddubsw", "vpaddw"); }
OP vi bytes_total(vi s) { return _mm512_madd_epi16(s, _mm512_set1_epi16(1)); }
OP vi bytes_dot_wide(vi s, vi row, vi query) { return vi_add(s, bytes_total(_mm512_maddubs_epi16(row, query))); }
#else
enum { ROW_RANGE = 127, ROW_OFFSET = 128, NARROW_SUMS = 0 };
OP vi bytes_dot(vi s, vi a, vi b) { INTO_SUM(_mm512_dpbusd_epi32(s, a, b), "vpdpbusd %[b], %[a], %0", "+v"(s)); }
OP vi bytes_total(vi s) { return s; }
OP vi bytes_dot_wide(vi s, vi row, vi query) { return bytes_dot(s, row, query); }
#endif
OP vi bytes_add_gaps(vi s, vi a, vi b) { IN_TWO_STEPS(vi_add(s, _mm512_sad_epu8(a, b)), "vpsadbw", "vpaddd"); }
OP vi gaps_total(vi a, vi b) {
    return _mm512_permutex2var_epi32(a, _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0), b);
}
OP vi bytes_add_squares(vi s, vi a) {
    vi even = _mm512_and_si512(a, _mm512_set1_epi16(255)), odd = _mm512_srli_epi16(a, 8);
    return vi_add(s, vi_add(_mm512_madd_epi16(even, even), _mm512_madd_epi16(odd, odd)));
}
OP vi bytes_max(vi a, vi b) { return _mm512_max_epu8(a, b); }
OP vi bytes_gap(vi a, vi b) { return _mm512_or_si512(_mm512_subs_epu8(a, b), _mm512_subs_epu8(b, a)); }
OP vi bytes_greatest(vi a) {
    a = bytes_max(a, _mm512_slli_epi32(a, 16));
    return _mm512_srli_epi32(bytes_max(a, _mm512_slli_epi32(a, 8)), 24);
}
