cimport numpy as cnp


cdef inline cnp.ndarray plain(object values, int dtype, int ndim):
    """An aligned, C-ordered array. Cheaper than a memoryview, which matters for one row."""
    return cnp.PyArray_FROMANY(values, dtype, ndim, ndim, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef enum:
    LINE = 64  # bytes in a cache line
    HUGE_PAGE = 1 << 21
    LARGE = HUGE_PAGE >> 1  # so that rounding up to huge pages at most doubles the memory that a block uses


cdef inline void* allocate(list owner, Py_ssize_t size) except NULL:
    """`size` bytes, starting on a cache line, that live as long as `owner`. One more line may be read.

    The first use of a huge page costs less than that of 50 small ones. NumPy asks the OS for them from 4 MB
    on, which leaves out an array's ragged ends. So a large block gets whole ones, amid untouched padding.
    """
    cdef size_t unit = HUGE_PAGE if size >= LARGE else LINE
    cdef cnp.npy_intp padded = (size + LINE + 2 * unit - 1) & -unit
    cdef cnp.ndarray block = cnp.PyArray_EMPTY(1, &padded, cnp.NPY_UINT8, 0)
    owner.append(block)
    return <void*>((<size_t>cnp.PyArray_DATA(block) + unit - 1) & -unit)


cdef inline cnp.ndarray empty(int ndim, cnp.npy_intp* shape, int dtype, Py_ssize_t item_size):
    cdef double size = item_size
    cdef cnp.ndarray array
    cdef list owner
    cdef int i
    for i in range(ndim):
        size *= shape[i]
    if not LARGE <= size < 1e15:  # beyond that, NumPy has the right error
        return cnp.PyArray_EMPTY(ndim, shape, dtype, 0)
    owner = []
    array = cnp.PyArray_SimpleNewFromData(ndim, shape, dtype, allocate(owner, <Py_ssize_t>size))
    cnp.set_array_base(array, owner[0])
    return array
