/* Plain C for any CPU: lanes that the compiler may map to whatever vectors it has. */
enum { LANES = 4, TILE_VECTORS = 4, TILE_QUERIES = 2, ROW_RANGE = 126, ROW_OFFSET = 0, NARROW_SUMS = 1, PART_LANES = 1 };
enum { FUSED = 0 };
typedef double part;
typedef union { int32_t i[4]; float f[4]; int16_t h[8]; uint8_t u[16]; } vi;
typedef vi vf;

/* GCC vectorises a short loop only if it has not unrolled it first. */
#if defined(__GNUC__) && !defined(__clang__)
#define KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define KEEP_LOOP
#endif
#define EACH(n, lane) vi r; KEEP_LOOP for (int j = 0; j < n; j++) r.lane; return r
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

OP int count_bits(unsigned m) { return (int)((0x4332322132212110 >> 4 * (m & 15) & 7) + (0x4332322132212110 >> 4 * (m >> 4) & 7)); }

OP part part_set(double x) { return x; }
OP part part_load(const double *p) { return *p; }
OP part part_load_floats(const float *p) { float x; memcpy(&x, p, 4); return x; }
OP part part_load_halves(const uint16_t *p) { return from_half(*p); }
OP part part_load_ints(const void *p, int size, int is_signed) { return int_at(p, 0, size, is_signed); }
OP void part_store(double *p, part a) { *p = a; }
OP void parts_store_floats(float *p, const part *a) { for (int j = 0; j < 8; j++) p[j] = (float)a[j]; }
OP uint64_t bits_of(part a) { uint64_t bits; memcpy(&bits, &a, 8); return bits; }
OP void parts_store_bytes(uint8_t *p, const part *a) { for (int j = 0; j < 8; j++) p[j] = (uint8_t)bits_of(a[j]); }
OP void parts_store_words(int32_t *p, const part *a) { for (int j = 0; j < 8; j++) p[j] = (int32_t)bits_of(a[j]); }
OP part part_load_n(const double *p, ptrdiff_t n, double rest) { return n > 0 ? *p : rest; }
OP part part_load_floats_n(const float *p, ptrdiff_t n) { return n > 0 ? part_load_floats(p) : 0; }
OP void part_store_n(double *p, part a, ptrdiff_t n) { if (n > 0) *p = a; }
OP part part_add(part a, part b) { return a + b; }
OP part part_sub(part a, part b) { return a - b; }
OP part part_mul(part a, part b) { return a * b; }
OP part part_mul_add(part a, part b, part c) { return a * b + c; }
OP part part_div(part a, part b) { return a / b; }
OP part part_min(part a, part b) { return LESSER(a, b); }
OP part part_max(part a, part b) { return GREATER(a, b); }
OP part part_abs(part a) { return fabs(a); }
OP part part_sqrt(part a) { return sqrt(a); }
OP unsigned part_lt(part a, part b) { return a < b; }
OP unsigned part_le(part a, part b) { return a <= b; }
OP part part_if_lt(part x, part a, part b) { return a < b ? x : 0; }
OP part part_select(unsigned m, part a, part b) { return m & 1 ? a : b; }
OP void part_transpose(part *r) { (void)r; }
OP part part_compress(part a, unsigned m) { (void)m; return a; }

OP vf vf_set(float x) { EACH(4, f[j] = x); }
OP vf vf_add(vf a, vf b) { EACH(4, f[j] = a.f[j] + b.f[j]); }
OP vf vf_sub(vf a, vf b) { EACH(4, f[j] = a.f[j] - b.f[j]); }
OP vf vf_mul(vf a, vf b) { EACH(4, f[j] = a.f[j] * b.f[j]); }
OP vf vf_mul_add(vf a, vf b, vf c) { return vf_add(vf_mul(a, b), c); }
OP vf vf_min(vf a, vf b) { EACH(4, f[j] = LESSER(a.f[j], b.f[j])); }
OP vf vf_max(vf a, vf b) { EACH(4, f[j] = GREATER(a.f[j], b.f[j])); }
OP vf vf_abs(vf a) { EACH(4, f[j] = fabsf(a.f[j])); }
OP unsigned vf_le(vf a, vf b) { return (a.f[0] <= b.f[0]) | (a.f[1] <= b.f[1]) << 1 | (a.f[2] <= b.f[2]) << 2 | (a.f[3] <= b.f[3]) << 3; }
OP vf as_floats(vi a) { return a; }
OP vi as_bits(vf a) { return a; }
OP vf to_floats(vi a) { EACH(4, f[j] = (float)a.i[j]); }
OP vi to_ints(vf a) { EACH(4, i[j] = (int32_t)a.f[j]); }

OP vi vi_set(int32_t x) { EACH(4, i[j] = x); }
OP vi vi_set_pair(int64_t x) { vi r; memcpy(r.u, &x, 8), memcpy(r.u + 8, &x, 8); return r; }
OP vi vi_load(const void *p) { vi r; memcpy(&r, p, 16); return r; }
OP void vi_store(void *p, vi a) { memcpy(p, &a, 16); }
OP vi vi_add(vi a, vi b) { EACH(4, i[j] = (int32_t)((uint32_t)a.i[j] + (uint32_t)b.i[j])); }
OP vi vi_or(vi a, vi b) { EACH(4, i[j] = a.i[j] | b.i[j]); }
OP vi vi_xor(vi a, vi b) { EACH(4, i[j] = a.i[j] ^ b.i[j]); }
OP vi vi_min(vi a, vi b) { EACH(4, i[j] = LESSER(a.i[j], b.i[j])); }
OP vi vi_max(vi a, vi b) { EACH(4, i[j] = GREATER(a.i[j], b.i[j])); }
OP vi vi_count_lt(vi s, vi a, vi b) { EACH(4, i[j] = s.i[j] + (a.i[j] < b.i[j])); }
OP int32_t vi_sum(vi a) { return (int32_t)((uint32_t)a.i[0] + a.i[1] + a.i[2] + a.i[3]); }
#define LOW(a) ((int16_t)(uint16_t)(a.h[j] * 256) >> 8)
OP vi bytes_dot(vi s, vi a, vi b) { EACH(8, h[j] = (int16_t)(s.h[j] + LOW(a) * LOW(b) + (a.h[j] >> 8) * (b.h[j] >> 8))); }
OP vi bytes_total(vi s) { EACH(4, i[j] = ((int32_t)((uint32_t)s.i[j] << 16) >> 16) + (s.i[j] >> 16)); }
OP vi bytes_dot_wide(vi s, vi a, vi b) { return vi_add(s, bytes_total(bytes_dot(vi_set(0), a, b))); }
OP vi bytes_max(vi a, vi b) { EACH(16, u[j] = GREATER(a.u[j], b.u[j])); }
OP vi bytes_gap(vi a, vi b) { EACH(16, u[j] = GREATER(a.u[j], b.u[j]) - LESSER(a.u[j], b.u[j])); }
OP vi halves_of(vi a) { EACH(8, h[j] = (int16_t)((a.h[j] & 255) + ((uint16_t)a.h[j] >> 8))); }
OP vi add_halves(vi s, vi a) { EACH(4, i[j] = (int32_t)((uint32_t)s.i[j] + (a.i[j] & 65535) + ((uint32_t)a.i[j] >> 16))); }
OP vi bytes_add_gaps(vi s, vi a, vi b) { return add_halves(s, halves_of(bytes_gap(a, b))); }
OP vi squares_of(vi a, int at) { EACH(8, h[j] = (int16_t)(((uint16_t)a.h[j] >> at & 255) * ((uint16_t)a.h[j] >> at & 255))); }
OP vi bytes_add_squares(vi s, vi a) { return add_halves(add_halves(s, squares_of(a, 0)), squares_of(a, 8)); }
OP vi gaps_total(vi a, vi b) { vi r = {{a.i[0] + a.i[1], a.i[2] + a.i[3], b.i[0] + b.i[1], b.i[2] + b.i[3]}}; return r; }
OP vi bytes_greatest(vi a) { EACH(4, i[j] = GREATER(GREATER(a.u[4 * j], a.u[4 * j + 1]), GREATER(a.u[4 * j + 2], a.u[4 * j + 3]))); }
