# The vector primitives that the engine is written in. No pointer needs more than its type's alignment.
# A mask has one bit a lane, the first lane lowest.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    enum:
        LANES  # 32-bit lanes in a vf or vi
        TILE_VECTORS  # the register tile: this many vectors of rows ...
        TILE_QUERIES  # ... against this many queries
        ROW_RANGE  # bytes_dot is exact for row codes from -ROW_RANGE - 1 to ROW_RANGE ...
        ROW_OFFSET  # ... stored with this added, and query codes from -128 to 127
        NARROW_SUMS  # whether bytes_dot keeps two 16-bit sums in a lane, which wrap around
        FUSED  # whether vd_mul_add rounds only once

    int first_bit(uint64_t mask)  # the position of the lowest set bit; mask is not 0
    int count_bits(unsigned mask)  # the set bits of an 8-bit mask
    unsigned first_lanes(Py_ssize_t n)  # the mask of the lanes below n, of 8
    float from_half(uint16_t bits)  # a float16's value
    void prefetch(const void* address)  # a hint; any address is allowed

    # Eight float64 lanes on every instruction set, with IEEE rounding of each operation.
    ctypedef struct vd:
        pass
    vd vd_set(double x)
    vd vd_load(const double* p)
    vd vd_load_n(const double* p, Py_ssize_t n, double rest)  # reads only the lanes below n
    vd vd_load_floats(const float* p)
    vd vd_load_floats_n(const float* p, Py_ssize_t n)  # the other lanes are 0
    vd vd_load_halves(const uint16_t* p)  # float16
    vd vd_load_ints(const void* p, int size, bint is_signed)  # of 1 or 2 bytes each
    void vd_store(double* p, vd a)
    void vd_store_n(double* p, vd a, Py_ssize_t n)  # writes only the lanes below n
    void vd_store_chosen(double* p, vd a, unsigned mask)  # the chosen lanes in order; may overwrite all 8
    void vd_store_floats(float* p, vd a)
    void vd_store_bytes(uint8_t* p, vd a)  # the low byte of each lane's bits
    void vd_store_words(int32_t* p, vd a)  # the low 32
    vd vd_add(vd a, vd b)
    vd vd_sub(vd a, vd b)
    vd vd_mul(vd a, vd b)
    vd vd_mul_add(vd a, vd b, vd c)  # a * b + c
    vd vd_div(vd a, vd b)
    vd vd_min(vd a, vd b)
    vd vd_max(vd a, vd b)
    vd vd_abs(vd a)
    vd vd_sqrt(vd a)
    unsigned vd_lt(vd a, vd b)
    unsigned vd_le(vd a, vd b)
    vd vd_add_if_lt(vd total, vd x, vd a, vd b)  # total + x where a < b, else total
    vd vd_select(unsigned mask, vd chosen, vd others)
    void vd_transpose(vd* eight)  # in place: lane j of vector i becomes lane i of vector j
    double vd_sum(vd a)  # in any order: never used for a reported distance
    double vd_least(vd a)
    double vd_greatest(vd a)

    # LANES float32 lanes.
    ctypedef struct vf:
        pass
    vf vf_set(float x)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_mul_add(vf a, vf b, vf c)  # a * b + c, fused or not
    vf vf_min(vf a, vf b)
    vf vf_max(vf a, vf b)
    vf vf_abs(vf a)
    unsigned vf_le(vf a, vf b)

    # LANES int32 lanes, or four bytes in each.
    ctypedef struct vi:
        pass
    vf as_floats(vi a)  # the same bits
    vi as_bits(vf a)
    vf to_floats(vi a)  # the nearest value
    vi to_ints(vf a)  # towards zero
    vi vi_set(int32_t x)
    vi vi_set_pair(int64_t x)  # in each pair of lanes
    vi vi_load(const void* p)
    void vi_store(void* p, vi a)
    vi vi_add(vi a, vi b)  # wraps around
    vi vi_or(vi a, vi b)
    vi vi_xor(vi a, vi b)
    vi vi_min(vi a, vi b)
    vi vi_max(vi a, vi b)
    vi vi_count_lt(vi total, vi a, vi b)  # total + 1 where a < b, else total
    int32_t vi_sum(vi a)  # wraps around
    vi bytes_dot(vi total, vi row, vi query)  # adds each lane's four products; query bytes are signed
    vi bytes_total(vi total)  # as int32: with NARROW_SUMS, the sum of each lane's signed halves
    vi bytes_dot_wide(vi total, vi row, vi query)  # bytes_dot, but always into int32
    vi bytes_add_gaps(vi total, vi a, vi b)  # adds each pair of lanes' eight |a - b|; unsigned, as below
    vi gaps_total(vi first, vi second)  # of two such totals: a lane for each pair, in order
    vi bytes_add_squares(vi total, vi a)  # adds each lane's four
    vi bytes_max(vi a, vi b)
    vi bytes_gap(vi a, vi b)  # |a - b|
    vi bytes_greatest(vi a)  # each lane's largest byte
