# Scratch blocks that are carved up without the GIL, and other small helpers.

cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


# Equal blocks of scratch memory, one for each thread.
cdef struct Scratch:
    char* base
    Py_ssize_t size


cdef Scratch scratch_for(list owner, int threads, Py_ssize_t size) except *:
    size = round_up(size, 2 * LINE)
    return Scratch(<char*>allocate(owner, threads * size), size)


cdef inline char* scratch_of(Scratch* scratch, int thread) noexcept nogil:
    return scratch.base + thread * scratch.size


cdef inline void* carve(uintptr_t* cursor, Py_ssize_t size) noexcept nogil:
    """The next `size` bytes of a block. Carving from address 0 measures the block that is needed."""
    cdef uintptr_t start = cursor[0]
    cursor[0] += (size + LINE - 1) & ~<Py_ssize_t>(LINE - 1)
    return <void*>start


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    at = 0
    while at < size:
        prefetch(<const char*>start + at)
        at += LINE
    prefetch(<const char*>start + size - 1)
