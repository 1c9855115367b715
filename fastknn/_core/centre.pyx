"""Widens rows to float64, centres them and scales them, in one pass."""

cimport numpy as cnp
from libc.stdint cimport uint8_t

from fastknn._core.threads cimport run, thread_count

import numpy as np

cnp.import_array()


cdef enum:
    ITEM_VALUES = 65536  # some 30 us of work, which repays waking a thread

# The dtypes that are read in place.
DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


ctypedef fused Stored:
    uint8_t
    float
    double


cdef struct Centring:
    const char* data
    int dtype
    Py_ssize_t rows, columns, item_rows
    const double* mean
    const double* scale  # or NULL
    double* result


cdef inline void subtract(const Stored* row, const double* mean, Py_ssize_t columns,
                          double* centred) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        centred[j] = <double>row[j] - mean[j]


cdef void centre_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef const Centring* c = <Centring*>context
    cdef Py_ssize_t row, j, start
    for row in range(item * c.item_rows, min((item + 1) * c.item_rows, c.rows)):
        start = row * c.columns
        if c.dtype == cnp.NPY_UINT8:
            subtract(<const uint8_t*>c.data + start, c.mean, c.columns, c.result + start)
        elif c.dtype == cnp.NPY_FLOAT32:
            subtract(<const float*>c.data + start, c.mean, c.columns, c.result + start)
        else:
            subtract(<const double*>c.data + start, c.mean, c.columns, c.result + start)
        if c.scale:
            for j in range(c.columns):
                c.result[start + j] /= c.scale[j]


def centre(cnp.ndarray rows not None, const double[::1] mean not None, const double[::1] scale,
           double[:, ::1] result not None, n_jobs):
    """result = (rows - mean) / scale, for C-ordered rows of one of DTYPES. `scale` may be None."""
    cdef Centring c
    c.rows, c.columns = result.shape[0], result.shape[1]
    if not (
        rows.ndim == 2 and rows.shape[0] == c.rows and rows.shape[1] == mean.shape[0] == c.columns > 0
        and cnp.PyArray_ISCARRAY_RO(rows) and rows.dtype in DTYPES
        and (scale is None or scale.shape[0] == c.columns)
    ):
        raise ValueError("the rows and the features don't match")
    c.data, c.dtype = <char*>cnp.PyArray_DATA(rows), cnp.PyArray_TYPE(rows)
    c.mean, c.scale, c.result = &mean[0], NULL, &result[0, 0]
    if scale is not None:
        c.scale = &scale[0]
    c.item_rows = 1 + ITEM_VALUES // c.columns
    cdef Py_ssize_t items = (c.rows + c.item_rows - 1) // c.item_rows
    run(centre_item, &c, items, min(thread_count(n_jobs), items) if items > 1 else 1)
