/* AVX2 with FMA and F16C. maddubs saturates at 16 bits, so row codes have 7: 2 * 127 * 128 < 2^15. */
#include <immintrin.h>

enum { LANES = 8, TILE_VECTORS = 2, TILE_QUERIES = 6, ROW_RANGE = 63, ROW_OFFSET = 64, NARROW_SUMS = 1, PART_LANES = 4 };
enum { FUSED = 1 };
typedef __m256d part;
typedef __m256 vf;
typedef __m256i vi;

OP int count_bits(unsigned m) { return _mm_popcnt_u32(m); }

OP part part_set(double x) { return _mm256_set1_pd(x); }
OP part part_load(const double *p) { return _mm256_loadu_pd(p); }
OP part part_load_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
OP part part_load_halves(const uint16_t *p) { return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)p))); }
OP part part_load_ints(const void *p, int size, int is_signed) {
    int32_t word;
    memcpy(&word, p, 4);
    __m128i x = size == 1 ? _mm_cvtsi32_si128(word) : _mm_loadl_epi64((const __m128i *)p);
    if (size == 1) return _mm256_cvtepi32_pd(is_signed ? _mm_cvtepi8_epi32(x) : _mm_cvtepu8_epi32(x));
    return _mm256_cvtepi32_pd(is_signed ? _mm_cvtepi16_epi32(x) : _mm_cvtepu16_epi32(x));
}
OP void part_store(double *p, part a) { _mm256_storeu_pd(p, a); }
OP void parts_store_floats(float *p, const part *a) { _mm256_storeu_ps(p, _mm256_set_m128(_mm256_cvtpd_ps(a[1]), _mm256_cvtpd_ps(a[0]))); }
OP vi low_words(const part *a) { return _mm256_castps_si256(_mm256_shuffle_ps(_mm256_castpd_ps(a[0]), _mm256_castpd_ps(a[1]), 0x88)); }
OP void parts_store_bytes(uint8_t *p, const part *a) {
    vi bytes = _mm256_shuffle_epi8(low_words(a), _mm256_set1_epi32(0x0C080400));
    _mm_storel_epi64((__m128i *)p, _mm_unpacklo_epi16(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}
OP void parts_store_words(int32_t *p, const part *a) { _mm256_storeu_si256((vi *)p, _mm256_permute4x64_epi64(low_words(a), 0xD8)); }
OP vi lanes_below(ptrdiff_t n) { return _mm256_cmpgt_epi64(_mm256_set1_epi64x(n), _mm256_setr_epi64x(0, 1, 2, 3)); }
OP part part_load_n(const double *p, ptrdiff_t n, double rest) {
    return _mm256_or_pd(_mm256_maskload_pd(p, lanes_below(n)), _mm256_andnot_pd(_mm256_castsi256_pd(lanes_below(n)), part_set(rest)));
}
OP part part_load_floats_n(const float *p, ptrdiff_t n) {
    return _mm256_cvtps_pd(_mm_maskload_ps(p, _mm_cmpgt_epi32(_mm_set1_epi32((int)n), _mm_setr_epi32(0, 1, 2, 3))));
}
OP void part_store_n(double *p, part a, ptrdiff_t n) { _mm256_maskstore_pd(p, lanes_below(n), a); }
OP part part_add(part a, part b) { return _mm256_add_pd(a, b); }
OP part part_sub(part a, part b) { return _mm256_sub_pd(a, b); }
OP part part_mul(part a, part b) { return _mm256_mul_pd(a, b); }
OP part part_mul_add(part a, part b, part c) { return _mm256_fmadd_pd(a, b, c); }
OP part part_div(part a, part b) { return _mm256_div_pd(a, b); }
OP part part_min(part a, part b) { return _mm256_min_pd(a, b); }
OP part part_max(part a, part b) { return _mm256_max_pd(a, b); }
OP part part_abs(part a) { return _mm256_andnot_pd(part_set(-0.0), a); }
OP part part_sqrt(part a) { return _mm256_sqrt_pd(a); }
OP unsigned part_lt(part a, part b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ)); }
OP unsigned part_le(part a, part b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ)); }
OP part part_if_lt(part x, part a, part b) { return _mm256_and_pd(x, _mm256_cmp_pd(a, b, _CMP_LT_OQ)); }
OP part part_select(unsigned m, part a, part b) {
    return _mm256_blendv_pd(b, a, _mm256_castsi256_pd(_mm256_sllv_epi64(_mm256_set1_epi64x(m), _mm256_setr_epi64x(63, 62, 61, 60))));
}
OP void part_transpose(part *r) {
    part a = _mm256_unpacklo_pd(r[0], r[1]), b = _mm256_unpackhi_pd(r[0], r[1]);
    part c = _mm256_unpacklo_pd(r[2], r[3]), d = _mm256_unpackhi_pd(r[2], r[3]);
    r[0] = _mm256_permute2f128_pd(a, c, 0x20), r[1] = _mm256_permute2f128_pd(b, d, 0x20);
    r[2] = _mm256_permute2f128_pd(a, c, 0x31), r[3] = _mm256_permute2f128_pd(b, d, 0x31);
}
OP part part_compress(part a, unsigned m) {
    /* For each mask, the 32-bit halves of its lanes. */
    static const int32_t halves[16][8] = {
        {0}, {0, 1}, {2, 3}, {0, 1, 2, 3}, {4, 5}, {0, 1, 4, 5}, {2, 3, 4, 5}, {0, 1, 2, 3, 4, 5}, {6, 7}, {0, 1, 6, 7},
        {2, 3, 6, 7}, {0, 1, 2, 3, 6, 7}, {4, 5, 6, 7}, {0, 1, 4, 5, 6, 7}, {2, 3, 4, 5, 6, 7}, {0, 1, 2, 3, 4, 5, 6, 7}};
    return _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(a), _mm256_loadu_si256((const vi *)halves[m])));
}

OP vf vf_set(float x) { return _mm256_set1_ps(x); }
OP vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
OP vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
OP vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
OP vf vf_mul_add(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
OP vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
OP vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
OP vf vf_abs(vf a) { return _mm256_andnot_ps(vf_set(-0.0f), a); }
OP unsigned vf_le(vf a, vf b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }
OP vf as_floats(vi a) { return _mm256_castsi256_ps(a); }
OP vi as_bits(vf a) { return _mm256_castps_si256(a); }
OP vf to_floats(vi a) { return _mm256_cvtepi32_ps(a); }
OP vi to_ints(vf a) { return _mm256_cvttps_epi32(a); }

OP vi vi_set(int32_t x) { return _mm256_set1_epi32(x); }
OP vi vi_set_pair(int64_t x) { return _mm256_set1_epi64x(x); }
OP vi vi_load(const void *p) { return _mm256_loadu_si256((const vi *)p); }
OP void vi_store(void *p, vi a) { _mm256_storeu_si256((vi *)p, a); }
OP vi vi_add(vi a, vi b) { return _mm256_add_epi32(a, b); }
OP vi vi_or(vi a, vi b) { return _mm256_or_si256(a, b); }
OP vi vi_xor(vi a, vi b) { return _mm256_xor_si256(a, b); }
OP vi vi_min(vi a, vi b) { return _mm256_min_epi32(a, b); }
OP vi vi_max(vi a, vi b) { return _mm256_max_epi32(a, b); }
OP vi vi_count_lt(vi s, vi a, vi b) { return _mm256_sub_epi32(s, _mm256_cmpgt_epi32(b, a)); }
OP int32_t vi_sum(vi a) {
    __m128i s = _mm_add_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}
OP vi bytes_dot(vi s, vi row, vi query) {
#if defined(__GNUC__) && !defined(__clang__)
    /* With the intrinsics, GCC 12 takes all of a tile's products before it adds any, and the sums spill. */
    vi products;
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(s), "=&x"(products) : "x"(row), "xm"(query));
    return s;
#else
    return _mm256_add_epi16(s, _mm256_maddubs_epi16(row, query));
#endif
}
OP vi bytes_dot_wide(vi s, vi row, vi query) {
    return vi_add(s, _mm256_madd_epi16(_mm256_maddubs_epi16(row, query), _mm256_set1_epi16(1)));
}
OP vi bytes_add_gaps(vi s, vi a, vi b) {
#if defined(__GNUC__) && !defined(__clang__)
    vi gaps; /* as in bytes_dot */
    __asm__("vpsadbw %3, %2, %1; vpaddd %1, %0, %0" : "+x"(s), "=&x"(gaps) : "x"(a), "xm"(b));
    return s;
#else
    return vi_add(s, _mm256_sad_epu8(a, b));
#endif
}
OP vi gaps_total(vi a, vi b) {
    return _mm256_permute4x64_epi64(as_bits(_mm256_shuffle_ps(as_floats(a), as_floats(b), 0x88)), 0xD8);
}
OP vi bytes_total(vi s) {
#if defined(__GNUC__) && !defined(__clang__)
    /* GCC 12 would hold the constant in a register that the tile needs. */
    static const vi ones = {0x1000100010001, 0x1000100010001, 0x1000100010001, 0x1000100010001};
    __asm__("vpmaddwd %2, %1, %0" : "=x"(s) : "x"(s), "m"(ones));
    return s;
#else
    return _mm256_madd_epi16(s, _mm256_set1_epi16(1));
#endif
}
OP vi bytes_add_squares(vi s, vi a) {
    vi even = _mm256_and_si256(a, _mm256_set1_epi16(255)), odd = _mm256_srli_epi16(a, 8);
    return vi_add(s, vi_add(_mm256_madd_epi16(even, even), _mm256_madd_epi16(odd, odd)));
}
OP vi bytes_max(vi a, vi b) { return _mm256_max_epu8(a, b); }
OP vi bytes_gap(vi a, vi b) { return _mm256_or_si256(_mm256_subs_epu8(a, b), _mm256_subs_epu8(b, a)); }
OP vi bytes_greatest(vi a) {
    a = bytes_max(a, _mm256_slli_epi32(a, 16));
    return _mm256_srli_epi32(bytes_max(a, _mm256_slli_epi32(a, 8)), 24);
}
