"""Centres, scales and projects rows in a fixed order of operations.

Output c of a row is the sum over its columns j, from first to last, of (x[j] - mean[j]) / scale[j] *
components[j, c]. BLAS would choose its order by the CPU and the size of the batch.
"""

cimport numpy as cnp
from libc.stdint cimport uint8_t

from fastknn._core.threads cimport run, thread_count

import numpy as np

cnp.import_array()


cdef enum:
    STEP = 8  # columns added between two visits to a sum: their factors take half of 16 vector registers
    SUMS = 256  # outputs worked on at once
    GAP = 16  # keeps the threads' scratch memory on separate cache lines
    ITEM_PRODUCTS = 262144  # some 30 us of work, which repays waking a thread

# The dtypes that are read in place.
DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


ctypedef fused Stored:
    uint8_t
    float
    double


cdef struct Projection:
    const char* data
    int dtype
    Py_ssize_t rows, columns, item_rows, outputs
    const double* mean
    const double* scale  # or NULL
    const double* components  # (columns, outputs), or NULL
    double* result
    double* scratch


cdef inline void subtract(const Stored* row, const double* mean, Py_ssize_t columns,
                          double* centred) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        centred[j] = <double>row[j] - mean[j]


cdef void centre(const Projection* p, Py_ssize_t row, double* centred) noexcept nogil:
    cdef Py_ssize_t j, start = row * p.columns
    if p.dtype == cnp.NPY_UINT8:
        subtract(<const uint8_t*>p.data + start, p.mean, p.columns, centred)
    elif p.dtype == cnp.NPY_FLOAT32:
        subtract(<const float*>p.data + start, p.mean, p.columns, centred)
    else:
        subtract(<const double*>p.data + start, p.mean, p.columns, centred)
    if p.scale:
        for j in range(p.columns):
            centred[j] /= p.scale[j]


cdef void multiply(const Projection* p, const double* centred, double* result) noexcept nogil:
    """Vectors run across the outputs, which keeps the order of each sum."""
    cdef double[SUMS] sums  # local, so that the compiler knows they overlap nothing
    cdef double[STEP] factors
    cdef const double* components
    cdef Py_ssize_t outputs = p.outputs, first = 0, width, j, c, s
    cdef double total
    while first < outputs:
        width = min(SUMS, outputs - first)
        for c in range(width):
            sums[c] = 0
        for j in range(p.columns // STEP):
            components = p.components + j * STEP * outputs + first
            for s in range(STEP):
                factors[s] = centred[j * STEP + s]
            for c in range(width):
                total = sums[c]
                for s in range(STEP):
                    total += factors[s] * components[s * outputs + c]
                sums[c] = total
        for j in range(p.columns - p.columns % STEP, p.columns):
            for c in range(width):
                sums[c] += centred[j] * p.components[j * outputs + first + c]
        for c in range(width):
            result[first + c] = sums[c]
        first += width


cdef void project_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef const Projection* p = <Projection*>context
    cdef double* centred = p.scratch + thread * (p.columns + GAP)
    cdef Py_ssize_t row
    for row in range(item * p.item_rows, min((item + 1) * p.item_rows, p.rows)):
        if p.components:
            centre(p, row, centred)
            multiply(p, centred, p.result + row * p.outputs)
        else:
            centre(p, row, p.result + row * p.outputs)


def project(cnp.ndarray rows not None, const double[::1] mean not None, const double[::1] scale,
            const double[:, ::1] components, double[:, ::1] result not None, n_jobs):
    """Fill `result` from C-ordered rows of one of DTYPES. `scale` and `components` may be None."""
    cdef Projection p
    p.rows, p.columns = result.shape[0], mean.shape[0]
    p.outputs = p.columns if components is None else components.shape[1]
    if not (
        rows.ndim == 2 and rows.shape[0] == p.rows and rows.shape[1] == p.columns > 0
        and cnp.PyArray_ISCARRAY_RO(rows) and rows.dtype in DTYPES and result.shape[1] == p.outputs > 0
        and (scale is None or scale.shape[0] == p.columns)
        and (components is None or components.shape[0] == p.columns)
    ):
        raise ValueError("the rows and the features don't match")
    p.data, p.dtype = <char*>cnp.PyArray_DATA(rows), cnp.PyArray_TYPE(rows)
    p.mean, p.result = &mean[0], &result[0, 0]
    p.scale = p.components = NULL
    if scale is not None:
        p.scale = &scale[0]
    if components is not None:
        p.components = &components[0, 0]
    p.item_rows = 1 + ITEM_PRODUCTS // (p.columns * (p.outputs if p.components else 4))
    cdef Py_ssize_t items = (p.rows + p.item_rows - 1) // p.item_rows
    cdef int threads = min(thread_count(n_jobs), items) if items > 1 else 1
    cdef cnp.ndarray scratch = np.empty(threads * (p.columns + GAP))
    p.scratch = <double*>cnp.PyArray_DATA(scratch)
    run(project_item, &p, items, threads)
