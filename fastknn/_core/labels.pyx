"""Numbers labels without sorting them: small whole numbers by counting, and objects by their hashes."""

cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastknn._core.arrays cimport plain

cnp.import_array()


cdef enum:
    MAX_LABEL = 1 << 29  # so that every difference fits in int32
    MIN_SPAN = 1024  # a table this long is cheaper than any sort, however few the labels
    SIGNAL_ITEMS = 1 << 16  # a millisecond between looks at Ctrl-C
    LANES = 4  # separate counts for successive labels, so that a run of one class doesn't wait on itself


ctypedef fused Label:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef bint narrow(Label* labels, Py_ssize_t n, int32_t* values) noexcept nogil:
    """Copy the labels as int32. False if that changes any, or one is beyond MAX_LABEL."""
    cdef uint64_t beyond = 0
    cdef Py_ssize_t i
    for i in range(n):
        if Label is float or Label is double:
            if not (-MAX_LABEL < labels[i] < MAX_LABEL and <int32_t>labels[i] == labels[i]):
                return False
        elif Label is uint64_t:
            beyond |= labels[i] // MAX_LABEL
        else:
            beyond |= (<uint64_t><int64_t>labels[i] + MAX_LABEL) // (2 * MAX_LABEL)
        values[i] = <int32_t>labels[i]
    return not beyond


cdef bint narrow_any(const void* labels, char kind, int size, Py_ssize_t n, int32_t* out) noexcept nogil:
    cdef bint sign = kind == b"i"
    cdef Py_ssize_t i
    if kind == b"f":
        return narrow(<float*>labels, n, out) if size == 4 else size == 8 and narrow(<double*>labels, n, out)
    if kind == b"b":
        for i in range(n):
            out[i] = (<uint8_t*>labels)[i] != 0  # in a view of other bytes, True may be any of them
        return True
    if size == 1:
        return narrow(<int8_t*>labels, n, out) if sign else narrow(<uint8_t*>labels, n, out)
    if size == 2:
        return narrow(<int16_t*>labels, n, out) if sign else narrow(<uint16_t*>labels, n, out)
    if size == 4:
        return narrow(<int32_t*>labels, n, out) if sign else narrow(<uint32_t*>labels, n, out)
    return narrow(<int64_t*>labels, n, out) if sign else narrow(<uint64_t*>labels, n, out)


cdef cnp.ndarray int32s(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_INT32, 0)


def count_labels(cnp.ndarray labels not None):
    """(sorted classes, codes, counts) of a column of whole numbers in a short range. Otherwise None."""
    cdef Py_ssize_t n = labels.shape[0], i, span, lane
    if not (cnp.PyArray_ISNUMBER(labels) and not cnp.PyArray_ISCOMPLEX(labels) and 0 < n <= 0x7fffffff):
        return None
    labels = plain(labels, cnp.PyArray_TYPE(labels), 1)
    cdef cnp.ndarray result = int32s(n)
    cdef int32_t* codes = <int32_t*>cnp.PyArray_DATA(result)
    cdef const void* data = cnp.PyArray_DATA(labels)
    cdef char kind = labels.descr.kind
    cdef int size = cnp.PyArray_ITEMSIZE(labels)
    cdef int32_t low = MAX_LABEL, high = -MAX_LABEL
    with nogil:
        if narrow_any(data, kind, size, n, codes):
            for i in range(n):
                low, high = min(low, codes[i]), max(high, codes[i])
    span = <Py_ssize_t>high - low + 1
    if not 0 < span <= max(MIN_SPAN, n // LANES):
        return None

    cdef cnp.npy_intp cells = span * LANES, found = 0
    cdef cnp.ndarray scratch = cnp.PyArray_ZEROS(1, &cells, cnp.NPY_INT32, 0)
    cdef int32_t* table = <int32_t*>cnp.PyArray_DATA(scratch)
    with nogil:
        for i in range(n):
            table[<Py_ssize_t>(codes[i] - low) * LANES + (i & (LANES - 1))] += 1
        for i in range(span):
            table[i] = table[i * LANES]
            for lane in range(1, LANES):
                table[i] += table[i * LANES + lane]
            found += table[i] > 0
    cdef cnp.ndarray classes = int32s(found), counts = cnp.PyArray_EMPTY(1, &found, cnp.NPY_INT64, 0)
    found = 0
    for i in range(span):
        if table[i]:
            (<int32_t*>cnp.PyArray_DATA(classes))[found] = <int32_t>(low + i)
            (<int64_t*>cnp.PyArray_DATA(counts))[found] = table[i]
            table[i] = <int32_t>found
            found += 1
    if low or found < span:
        with nogil:
            for i in range(n):
                codes[i] = table[codes[i] - low]
    return plain(classes, cnp.PyArray_TYPE(labels), 1), result, counts


def number_objects(list items not None):
    """(a dict whose keys are the distinct items in order of appearance, each item's place in it)."""
    cdef dict places = {}
    cdef cnp.ndarray result = int32s(len(items))
    cdef int32_t* codes = <int32_t*>cnp.PyArray_DATA(result)
    cdef PyObject* place
    cdef Py_ssize_t i
    for i in range(len(items)):
        place = PyDict_GetItemWithError(places, items[i])
        codes[i] = <object>place if place else places.setdefault(items[i], len(places))
        if i % SIGNAL_ITEMS == 0:
            PyErr_CheckSignals()
    return places, result
