cimport numpy as cnp


cdef inline cnp.ndarray plain(object values, int dtype, int ndim):
    """An aligned, C-ordered array. Cheaper than a memoryview, which matters for one row."""
    return cnp.PyArray_FROMANY(values, dtype, ndim, ndim, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
