"""Numbers the distinct rows of a table of bytes in one pass, where sorting would outlast an index's build."""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from fastknn._core.threads cimport run

import numpy as np


cdef enum:
    ITEM_BYTES = 1 << 20  # a few milliseconds between looks at Ctrl-C


cdef struct Table:
    const uint8_t* data
    Py_ssize_t rows, width, item_rows
    int32_t* slots  # open addressing, at most half full: 1 + a code, or 0
    int shift
    int32_t* firsts
    int32_t* codes
    int32_t found


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state ^= word
    return (state ^ (state >> 32)) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t digest(const uint8_t* row, Py_ssize_t width) noexcept nogil:
    cdef uint64_t state = 0, word = 0
    cdef Py_ssize_t at
    for at in range(width // 8):
        memcpy(&word, row + 8 * at, 8)
        state = mix(state, word)
    word = 0
    for at in range(width - width % 8, width):
        word = word << 8 | row[at]
    return mix(state, word)


cdef void number_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Table* t = <Table*>context
    cdef const uint8_t* row
    cdef uint64_t slot, mask = ~(<uint64_t>0) >> t.shift
    cdef Py_ssize_t i
    for i in range(item * t.item_rows, min((item + 1) * t.item_rows, t.rows)):
        row = t.data + i * t.width
        slot = digest(row, t.width) >> t.shift
        while t.slots[slot] and memcmp(row, t.data + t.firsts[t.slots[slot] - 1] * t.width, t.width):
            slot = (slot + 1) & mask
        if not t.slots[slot]:
            t.firsts[t.found] = <int32_t>i
            t.found += 1
            t.slots[slot] = t.found
        t.codes[i] = t.slots[slot] - 1


def number_rows(const uint8_t[:, ::1] data):
    """(firsts, codes): row i equals row firsts[codes[i]], and codes count up in order of appearance."""
    cdef Table t
    t.rows, t.width, t.found = data.shape[0], data.shape[1], 0
    if t.rows >= 2**31:
        raise ValueError(f"{t.rows} rows are more than the limit of 2**31 - 1")
    bits = int(t.rows).bit_length() + 1
    firsts, codes = np.empty(t.rows, np.int32), np.empty(t.rows, np.int32)
    cdef int32_t[::1] slot_view = np.zeros(1 << bits, np.int32), first_view = firsts, code_view = codes
    if t.rows:
        t.data, t.slots, t.firsts, t.codes = &data[0, 0], &slot_view[0], &first_view[0], &code_view[0]
        t.shift, t.item_rows = 64 - bits, 1 + ITEM_BYTES // (t.width + 8)
        run(number_item, &t, (t.rows + t.item_rows - 1) // t.item_rows, 1)
    return firsts[:t.found], codes
