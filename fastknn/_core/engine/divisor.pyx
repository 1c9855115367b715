# Dividing many values by one number b, with the same bits as division but several times as fast.
#
# Let r be 1 / b rounded, and r + rest the same to 2^-104. Then a (r + rest) rounds to a neighbour q of a / b,
# so e = a - b q is exact, and q + e r rounds as a / b does (Markstein's theorem). Nothing underflows or
# overflows if b is the length of a row without TINY values, and mul_add is FUSED.

cdef struct Divisor:
    vd negated, inverse, rest


cdef inline Divisor divisor_of(vd b) noexcept nogil:
    cdef vd negated = vd_mul(b, vd_set(-1)), inverse = vd_div(vd_set(1), b)
    return Divisor(negated, inverse, vd_mul(vd_mul_add(negated, inverse, vd_set(1)), inverse))


cdef inline vd quotient(vd a, const Divisor* b) noexcept nogil:
    cdef vd near = vd_mul_add(a, b.inverse, vd_mul(a, b.rest))
    return vd_mul_add(vd_mul_add(near, b.negated, a), b.inverse, near)
