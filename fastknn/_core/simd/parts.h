/* The 8-lane `vd`, made of the narrower `part` of an instruction set that lacks such a register. */
enum { PARTS = 8 / PART_LANES };
typedef struct { part p[PARTS]; } vd;

#define PARTWISE for (int j = 0, at = 0; j < PARTS; j++, at += PART_LANES)
#define GATHERED(value) vd r; PARTWISE r.p[j] = value; return r
#define UNARY(op) OP vd vd_##op(vd a) { GATHERED(part_##op(a.p[j])); }
#define BINARY(op) OP vd vd_##op(vd a, vd b) { GATHERED(part_##op(a.p[j], b.p[j])); }
#define COMPARE(op) OP unsigned vd_##op(vd a, vd b) { unsigned m = 0; PARTWISE m |= part_##op(a.p[j], b.p[j]) << at; return m; }
#define LOAD(op, type) OP vd vd_##op(const type *p) { GATHERED(part_##op(p + at)); }
#define STORE(op, type) OP void vd_##op(type *p, vd a) { PARTWISE part_##op(p + at, a.p[j]); }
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
STORE(store, double) STORE(store_floats, float) STORE(store_bytes, uint8_t)
REDUCE(sum, add, x + y) REDUCE(least, min, x < y ? x : y) REDUCE(greatest, max, x > y ? x : y)

OP vd vd_set(double x) { GATHERED(part_set(x)); }
OP vd vd_add_if_lt(vd s, vd x, vd a, vd b) { GATHERED(part_add(s.p[j], part_if_lt(x.p[j], a.p[j], b.p[j]))); }
OP vd vd_load_ints(const void *p, int size, int is_signed) { GATHERED(part_load_ints((const char *)p + at * size, size, is_signed)); }
OP void vd_transpose(vd *r) {
    vd old[8];
    part square[PART_LANES];
    memcpy(old, r, sizeof(old));
    for (int i = 0; i < PARTS; i++) PARTWISE {
        for (int lane = 0; lane < PART_LANES; lane++) square[lane] = old[i * PART_LANES + lane].p[j];
        part_transpose(square);
        for (int lane = 0; lane < PART_LANES; lane++) r[at + lane].p[i] = square[lane];
    }
}
OP vd vd_load_n(const double *p, ptrdiff_t n, double rest) {
    double lanes[8];
    if (n >= 8) return vd_load(p);
    vd_store(lanes, vd_set(rest));
    for (int j = 0; j < n; j++) lanes[j] = p[j];
    return vd_load(lanes);
}
OP vd vd_load_floats_n(const float *p, ptrdiff_t n) {
    float lanes[8] = {0};
    for (int j = 0; j < n && j < 8; j++) lanes[j] = p[j];
    return vd_load_floats(lanes);
}
OP void vd_store_n(double *p, vd a, ptrdiff_t n) {
    double lanes[8];
    vd_store(lanes, a);
    for (int j = 0; j < n && j < 8; j++) p[j] = lanes[j];
}
OP void vd_store_chosen(double *p, vd a, unsigned m) {
    PARTWISE {
        unsigned own = m >> at & ((1u << PART_LANES) - 1);
        part_store(p, part_compress(a.p[j], own));
        p += count_bits(own);
    }
}
