"""Probes the CPU from baseline code: merely importing an engine that it lacks is an illegal instruction."""

cdef extern from "cpu.h":
    bint has_avx512()
    bint has_avx512bw()
    bint has_avx2()
    bint has_neon()


def supported_isas():
    """The instruction sets that can run here, fastest first."""
    found = {"avx512": has_avx512(), "avx512bw": has_avx512bw(), "avx2": has_avx2(), "neon": has_neon()}
    return (*[isa for isa in found if found[isa]], "portable")
