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
    # A tile's 3 x 8 sums take 12 of the 16 two-lane registers that every 64-bit CPU has.
    TILE_ROWS = 3
    TILE_OUTPUTS = 8
    ITEM_PRODUCTS = 262144  # some 30 us of work, which repays waking a thread

# The dtypes that are read in place, and the multiple to which components are padded.
DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))
PADDING = TILE_OUTPUTS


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
    const double* panels  # (outputs / TILE_OUTPUTS rounded up, columns, TILE_OUTPUTS), or NULL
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


cdef void multiply(const double* centred, const double* panel, Py_ssize_t columns,
                   double* tile) noexcept nogil:
    cdef double[TILE_ROWS * TILE_OUTPUTS] sums
    cdef Py_ssize_t j, r, c
    for c in range(TILE_ROWS * TILE_OUTPUTS):
        sums[c] = 0
    for j in range(columns):
        for r in range(TILE_ROWS):
            for c in range(TILE_OUTPUTS):
                sums[r * TILE_OUTPUTS + c] += centred[r * columns + j] * panel[j * TILE_OUTPUTS + c]
    for c in range(TILE_ROWS * TILE_OUTPUTS):
        tile[c] = sums[c]


cdef void project_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef const Projection* p = <Projection*>context
    cdef Py_ssize_t row = item * p.item_rows, stop = min(row + p.item_rows, p.rows), rows, output, r, c
    cdef double* centred = p.scratch + thread * (TILE_ROWS * p.columns + 16)
    cdef double[TILE_ROWS * TILE_OUTPUTS] tile
    while row < stop:
        rows = min(TILE_ROWS, stop - row)
        for r in range(rows):
            centre(p, row + r, centred + r * p.columns if p.panels else p.result + (row + r) * p.columns)
        output = 0
        while p.panels and output < p.outputs:
            multiply(centred, p.panels + output * p.columns, p.columns, tile)
            for r in range(rows):
                for c in range(min(TILE_OUTPUTS, p.outputs - output)):
                    p.result[(row + r) * p.outputs + output + c] = tile[r * TILE_OUTPUTS + c]
            output += TILE_OUTPUTS
        row += rows


def project(cnp.ndarray rows not None, const double[::1] mean not None, const double[::1] scale,
            const double[:, :, ::1] panels, double[:, ::1] result not None, n_jobs):
    """Fill `result` from C-ordered rows of one of DTYPES. `scale` and `panels` may be None."""
    cdef Projection p
    p.rows, p.outputs, p.columns = result.shape[0], result.shape[1], mean.shape[0]
    if not (
        rows.ndim == 2 and rows.shape[0] == p.rows and rows.shape[1] == p.columns > 0
        and cnp.PyArray_ISCARRAY_RO(rows) and rows.dtype in DTYPES
        and (scale is None or scale.shape[0] == p.columns)
        and (p.outputs == p.columns if panels is None else
             panels.shape[0] * TILE_OUTPUTS >= p.outputs and panels.shape[1] == p.columns
             and panels.shape[2] == TILE_OUTPUTS)
    ):
        raise ValueError("the rows and the features don't match")
    p.data, p.dtype = <char*>cnp.PyArray_DATA(rows), cnp.PyArray_TYPE(rows)
    p.mean, p.result = &mean[0], &result[0, 0]
    p.scale = p.panels = NULL
    if scale is not None:
        p.scale = &scale[0]
    if panels is not None:
        p.panels = &panels[0, 0, 0]
    p.item_rows = TILE_ROWS * (1 + ITEM_PRODUCTS // (TILE_ROWS * p.columns * (p.outputs if p.panels else 4)))
    cdef Py_ssize_t items = (p.rows + p.item_rows - 1) // p.item_rows
    cdef int threads = min(thread_count(n_jobs), items) if items > 1 else 1
    cdef cnp.ndarray scratch = np.zeros(threads * (TILE_ROWS * p.columns + 16))
    p.scratch = <double*>cnp.PyArray_DATA(scratch)
    run(project_item, &p, items, threads)
