/* The 8-lane `vd`, made of the narrower `part` of an instruction set that lacks such a register. */
enum { PARTS = 8 / PART_LANES };
typedef struct { part p[PARTS]; } vd;

#define PARTWISE for (int j = 0, at = 0; j < PARTS; j++, at += PART_LANES)
#define GATHERED(value) vd r; PARTWISE r.p[j] = value; return r
#define UNARY(op) OP vd vd_##op(vd a) { GATHERED(part_##op(a.p[j])); }
#define BINARY(op) OP vd vd_##op(vd a, vd b) { GATHERED(part_##op(a.p[j], b.p[j])); }
#define COMPARE(op) OP unsigned vd_##op(vd a, vd b) { unsigned m = 0; PARTWISE m |= part_##op(a.p[j], b.p[j]) << at; return m; }
#define LOAD(op, type) OP vd vd_##op(const type *p) { GATHERED(part_##op(p + at)); }
#define STORE(op, type) OP void vd_##op(type *p, vd a) { parts_##op(p, a.p); }
#define REDUCE(name, op, scalar) OP double vd_##name(vd a) { \
    double lanes[PART_LANES], x, y; \
    for (int j = 1; j < PARTS; j++) a.p[0] = part_##op(a.p[0], a.p[j]); \
    part_store(lanes, a.p[0]); \
    x = lanes[0]; \
    for (int j = 1; j < PART_LANES; j++) y = lanes[j], x = scalar; \
    return x; }

UNARY(abs) UNARY(sqrt)
BINARY(add) BINARY(sub) BINARY(mul) BINARY(div) BINARY(min) BINARY(max)
COMPARE(lt) COMPARE(le)
LOAD(load, double) LOAD(load_floats, float) LOAD(load_halves, uint16_t)
STORE(store_floats, float) STORE(store_words, int32_t) STORE(store_bytes, uint8_t)
REDUCE(sum, add, x + y) REDUCE(least, min, x < y ? x : y) REDUCE(greatest, max, x > y ? x : y)

OP vd vd_set(double x) { GATHERED(part_set(x)); }
OP vd vd_add_if_lt(vd s, vd x, vd a, vd b) { GATHERED(part_add(s.p[j], part_if_lt(x.p[j], a.p[j], b.p[j]))); }
OP vd vd_load_ints(const void *p, int size, int is_signed) { GATHERED(part_load_ints((const char *)p + at * size, size, is_signed)); }
OP void vd_transpose(vd *r) {
    part squares[PARTS][PARTS][PART_LANES];
    for (int i = 0; i < PARTS; i++) PARTWISE {
        for (int lane = 0; lane < PART_LANES; lane++) squares[i][j][lane] = r[i * PART_LANES + lane].p[j];
        part_transpose(squares[i][j]);
    }
    for (int i = 0; i < PARTS; i++) PARTWISE for (int lane = 0; lane < PART_LANES; lane++) r[at + lane].p[i] = squares[i][j][lane];
}
OP vd vd_mul_add(vd a, vd b, vd c) { GATHERED(part_mul_add(a.p[j], b.p[j], c.p[j])); }
OP vd vd_select(unsigned m, vd a, vd b) { GATHERED(part_select(m >> at, a.p[j], b.p[j])); }
OP vd vd_load_n(const double *p, ptrdiff_t n, double rest) { GATHERED(part_load_n(p + at, n - at, rest)); }
OP vd vd_load_floats_n(const float *p, ptrdiff_t n) { GATHERED(part_load_floats_n(p + at, n - at)); }
OP void vd_store_n(double *p, vd a, ptrdiff_t n) { PARTWISE part_store_n(p + at, a.p[j], n - at); }
OP void vd_store(double *p, vd a) { PARTWISE part_store(p + at, a.p[j]); }
OP void vd_store_chosen(double *p, vd a, unsigned m) {
    PARTWISE {
        unsigned own = m >> at & ((1u << PART_LANES) - 1);
        part_store(p, part_compress(a.p[j], own));
        p += count_bits(own);
    }
}
