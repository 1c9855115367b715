/* AArch64 NEON with the dot-product extension. sdot is signed by signed, so row codes carry no offset. */
#include <arm_neon.h>

enum { LANES = 4, TILE_VECTORS = 4, TILE_QUERIES = 5, ROW_RANGE = 127, ROW_OFFSET = 0, NARROW_SUMS = 0, PART_LANES = 2 };
enum { FUSED = 1 };
typedef float64x2_t part;
typedef float32x4_t vf;
typedef int32x4_t vi;

OP int count_bits(unsigned m) { return vaddv_u8(vcnt_u8(vcreate_u8(m))); }
OP unsigned part_mask(uint64x2_t m) { return (unsigned)((vgetq_lane_u64(m, 0) & 1) | (vgetq_lane_u64(m, 1) & 2)); }

OP part part_set(double x) { return vdupq_n_f64(x); }
OP part part_load(const double *p) { return vld1q_f64(p); }
OP part part_load_floats(const float *p) { return vcvt_f64_f32(vld1_f32(p)); }
OP part part_load_halves(const uint16_t *p) {
    uint32_t pair;
    memcpy(&pair, p, 4);
    return vcvt_f64_f32(vget_low_f32(vcvt_f32_f16(vreinterpret_f16_u32(vdup_n_u32(pair)))));
}
OP part part_load_ints(const void *p, int size, int is_signed) {
    return vcvtq_f64_s64(vsetq_lane_s64(int_at(p, 1, size, is_signed), vdupq_n_s64(int_at(p, 0, size, is_signed)), 1));
}
OP void part_store(double *p, part a) { vst1q_f64(p, a); }
OP void parts_store_floats(float *p, const part *a) { for (int j = 0; j < 4; j += 2) vst1q_f32(p + 2 * j, vcvt_high_f32_f64(vcvt_f32_f64(a[j]), a[j + 1])); }
OP void parts_store_words(int32_t *p, const part *a) {
    for (int j = 0; j < 4; j += 2) vst1q_s32(p + 2 * j, vuzp1q_s32(vreinterpretq_s32_f64(a[j]), vreinterpretq_s32_f64(a[j + 1])));
}
OP void parts_store_bytes(uint8_t *p, const part *a) {
    uint8x16x4_t table = {{vreinterpretq_u8_f64(a[0]), vreinterpretq_u8_f64(a[1]), vreinterpretq_u8_f64(a[2]), vreinterpretq_u8_f64(a[3])}};
    vst1_u8(p, vqtbl4_u8(table, vcreate_u8(0x3830282018100800)));
}
OP part part_load_n(const double *p, ptrdiff_t n, double rest) { return n > 1 ? part_load(p) : n > 0 ? vld1q_lane_f64(p, part_set(rest), 0) : part_set(rest); }
OP part part_load_floats_n(const float *p, ptrdiff_t n) { return n > 1 ? part_load_floats(p) : vsetq_lane_f64(n > 0 ? *p : 0, part_set(0), 0); }
OP void part_store_n(double *p, part a, ptrdiff_t n) { if (n > 1) part_store(p, a); else if (n > 0) vst1q_lane_f64(p, a, 0); }
OP part part_add(part a, part b) { return vaddq_f64(a, b); }
OP part part_sub(part a, part b) { return vsubq_f64(a, b); }
OP part part_mul(part a, part b) { return vmulq_f64(a, b); }
OP part part_mul_add(part a, part b, part c) { return vfmaq_f64(c, a, b); }
OP part part_div(part a, part b) { return vdivq_f64(a, b); }
OP part part_min(part a, part b) { return vminq_f64(a, b); }
OP part part_max(part a, part b) { return vmaxq_f64(a, b); }
OP part part_abs(part a) { return vabsq_f64(a); }
OP part part_sqrt(part a) { return vsqrtq_f64(a); }
OP unsigned part_lt(part a, part b) { return part_mask(vcltq_f64(a, b)); }
OP unsigned part_le(part a, part b) { return part_mask(vcleq_f64(a, b)); }
OP part part_if_lt(part x, part a, part b) { return vbslq_f64(vcltq_f64(a, b), x, part_set(0)); }
OP part part_select(unsigned m, part a, part b) { return vbslq_f64(vtstq_u64(vdupq_n_u64(m), vsetq_lane_u64(2, vdupq_n_u64(1), 1)), a, b); }
OP void part_transpose(part *r) { part a = r[0]; r[0] = vzip1q_f64(a, r[1]), r[1] = vzip2q_f64(a, r[1]); }
OP part part_compress(part a, unsigned m) { return vbslq_f64(vdupq_n_u64(0 - (uint64_t)(m & 1)), a, vdupq_laneq_f64(a, 1)); }

OP vf vf_set(float x) { return vdupq_n_f32(x); }
OP vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
OP vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
OP vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
OP vf vf_mul_add(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
OP vf vf_min(vf a, vf b) { return vminq_f32(a, b); }
OP vf vf_max(vf a, vf b) { return vmaxq_f32(a, b); }
OP vf vf_abs(vf a) { return vabsq_f32(a); }
OP unsigned vf_le(vf a, vf b) {
    static const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcleq_f32(a, b), vld1q_u32(bits)));
}
OP vf as_floats(vi a) { return vreinterpretq_f32_s32(a); }
OP vi as_bits(vf a) { return vreinterpretq_s32_f32(a); }
OP vf to_floats(vi a) { return vcvtq_f32_s32(a); }
OP vi to_ints(vf a) { return vcvtq_s32_f32(a); }

#define U8 vreinterpretq_u8_s32
OP vi vi_set(int32_t x) { return vdupq_n_s32(x); }
OP vi vi_set_pair(int64_t x) { return vreinterpretq_s32_s64(vdupq_n_s64(x)); }
OP vi vi_load(const void *p) { return vreinterpretq_s32_u8(vld1q_u8((const uint8_t *)p)); }
OP void vi_store(void *p, vi a) { vst1q_u8((uint8_t *)p, U8(a)); }
OP vi vi_add(vi a, vi b) { return vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
OP vi vi_or(vi a, vi b) { return vorrq_s32(a, b); }
OP vi vi_xor(vi a, vi b) { return veorq_s32(a, b); }
OP vi vi_min(vi a, vi b) { return vminq_s32(a, b); }
OP vi vi_max(vi a, vi b) { return vmaxq_s32(a, b); }
OP vi vi_count_lt(vi s, vi a, vi b) { return vsubq_s32(s, vreinterpretq_s32_u32(vcltq_s32(a, b))); }
OP int32_t vi_sum(vi a) { return vaddvq_s32(a); }
OP vi bytes_dot(vi s, vi row, vi query) { return vdotq_s32(s, vreinterpretq_s8_s32(row), vreinterpretq_s8_s32(query)); }
OP vi bytes_dot_wide(vi s, vi row, vi query) { return bytes_dot(s, row, query); }
OP vi bytes_add_gaps(vi s, vi a, vi b) {
    return vreinterpretq_s32_u32(vdotq_u32(vreinterpretq_u32_s32(s), vabdq_u8(U8(a), U8(b)), vdupq_n_u8(1)));
}
OP vi gaps_total(vi a, vi b) { return vpaddq_s32(a, b); }
OP vi bytes_total(vi s) { return s; }
OP vi bytes_add_squares(vi s, vi a) { return vreinterpretq_s32_u32(vdotq_u32(vreinterpretq_u32_s32(s), U8(a), U8(a))); }
OP vi bytes_max(vi a, vi b) { return vreinterpretq_s32_u8(vmaxq_u8(U8(a), U8(b))); }
OP vi bytes_gap(vi a, vi b) { return vreinterpretq_s32_u8(vabdq_u8(U8(a), U8(b))); }
OP vi bytes_greatest(vi a) {
    a = bytes_max(a, vshlq_n_s32(a, 16));
    return vreinterpretq_s32_u32(vshrq_n_u32(vreinterpretq_u32_s32(bytes_max(a, vshlq_n_s32(a, 8))), 24));
}
#undef U8
