"""Averages a (held-out rows, ks) table of losses, with standard errors, in two passes over its rows."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastknn._core.arrays cimport plain
from fastknn._core.threads cimport run

cnp.import_array()


cdef enum:
    ITEM_VALUES = 1 << 20  # a millisecond between looks at Ctrl-C


ctypedef fused Loss:
    uint8_t
    double


cdef struct Table:
    const void* losses
    bint is_bool, has_means
    Py_ssize_t rows, width, item_rows
    const int32_t* strata  # or NULL for one stratum
    const int64_t* units  # or NULL if each row is its own
    double* sizes  # for each stratum
    double* means  # (strata, width)
    double* scales  # this and the next two have a value for each k
    double* residuals
    double* squares


cdef inline void visit(const Table* t, const Loss* losses, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t stratum = t.strata[row] if t.strata else 0, at
    cdef double* means = t.means + stratum * t.width
    if not t.has_means:
        t.sizes[stratum] += 1
        for at in range(t.width):
            means[at] += losses[at]
        return
    cdef double share = 1 / t.sizes[stratum]
    for at in range(t.width):
        t.residuals[at] += (losses[at] - means[at]) * share
    if not t.units or row + 1 == t.rows or t.units[row + 1] != t.units[row]:
        for at in range(t.width):
            t.squares[at] += (t.residuals[at] * t.scales[at]) * (t.residuals[at] * t.scales[at])
            t.residuals[at] = 0


cdef void visit_item(void* context, Py_ssize_t item, int thread) noexcept nogil:
    cdef Table t = (<Table*>context)[0]  # a copy, which no store can alias
    cdef Py_ssize_t row
    for row in range(item * t.item_rows, min((item + 1) * t.item_rows, t.rows)):
        if t.is_bool:
            visit(&t, <const uint8_t*>t.losses + row * t.width, row)
        else:
            visit(&t, <const double*>t.losses + row * t.width, row)


cdef cnp.ndarray zeros(cnp.npy_intp length, double** data):
    cdef cnp.ndarray array = cnp.PyArray_ZEROS(1, &length, cnp.NPY_FLOAT64, 0)
    data[0] = <double*>cnp.PyArray_DATA(array)
    return array


def mean_losses(cnp.ndarray losses not None, cnp.ndarray strata, cnp.ndarray units):
    """(each column's mean, its standard error). Losses are bool, or floats that are not negative.

    strata: None, or a code for each row. Every stratum that has rows weighs the same.
    units: None, or a number for each row. A run of equal numbers is one independent observation.
    """
    cdef Table t
    cdef double* errors
    cdef double* stderr
    cdef Py_ssize_t n_strata = 1, used = 0, stratum, at
    t.is_bool, t.has_means, t.strata, t.units = cnp.PyArray_ISBOOL(losses), False, NULL, NULL
    losses = plain(losses, cnp.NPY_BOOL if t.is_bool else cnp.NPY_FLOAT64, 2)
    t.losses, t.rows, t.width = cnp.PyArray_DATA(losses), losses.shape[0], losses.shape[1]
    if strata is not None:
        strata = plain(strata, cnp.NPY_INT32, 1)
        if strata.shape[0] != t.rows or strata.min() < 0:
            raise ValueError("strata must hold a code for each row")
        t.strata, n_strata = <int32_t*>cnp.PyArray_DATA(strata), int(strata.max()) + 1
    if units is not None:
        units = plain(units, cnp.NPY_INT64, 1)
        if units.shape[0] != t.rows:
            raise ValueError("units must hold a number for each row")
        t.units = <int64_t*>cnp.PyArray_DATA(units)
    result = zeros(t.width, &errors), zeros(t.width, &stderr)
    _alive = (
        zeros(n_strata, &t.sizes), zeros(n_strata * t.width, &t.means),
        zeros(t.width, &t.scales), zeros(t.width, &t.residuals), zeros(t.width, &t.squares),
    )
    t.item_rows = 1 + ITEM_VALUES // (1 + t.width)
    cdef Py_ssize_t items = (t.rows + t.item_rows - 1) // t.item_rows
    run(visit_item, &t, items, 1)

    # The misses of independent rows have a variance that follows from their mean.
    cdef bint binomial = t.is_bool and not t.units
    cdef double mean
    for stratum in range(n_strata):
        if t.sizes[stratum]:
            used += 1
            for at in range(t.width):
                mean = t.means[stratum * t.width + at] / t.sizes[stratum]
                t.means[stratum * t.width + at] = mean
                errors[at] += mean
                if binomial:
                    t.squares[at] += mean * (1 - mean) / t.sizes[stratum]
    for at in range(t.width):
        # No residual exceeds the sum of the means. In units of it, squares of squared errors stay finite.
        t.scales[at] = 1 if binomial else 1 / max(errors[at], 1e-300)
    if not binomial:
        t.has_means = True
        run(visit_item, &t, items, 1)
    for at in range(t.width):
        errors[at] /= used
        stderr[at] = sqrt(t.squares[at]) / t.scales[at] / used
    return result
