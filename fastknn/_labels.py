"""Labels of any sortable type, as sorted classes and an int32 code for each row."""

from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastknn._core.distinct import number_rows
from fastknn._core.labels import count_labels, number_objects

Array = NDArray[Any]
Codes = NDArray[np.int32]
Tally = tuple[Array, Codes, NDArray[np.int64]]

# The types that measurements come in. Databases give Decimal.
CONTINUOUS = (float, np.floating, Decimal, Fraction)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, whose comparisons have no truth value."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:
        return True


def _objects(values: Any) -> Array:
    """One element for each value, even if the values are tuples."""
    return np.fromiter(values, object, len(values))


def _as_column(y: Any, n_rows: int | None, name: str) -> Array:
    if type(y) is np.ndarray:
        labels = y
    elif isinstance(y, list | tuple):
        # NumPy would turn [1, "a"] and ["a", nan] into text, and [-1, 2**63] into floats.
        nested = len(y) and (isinstance(y[0], list) or (hasattr(y[0], "__array__") and not np.isscalar(y[0])))
        labels = np.array([np.asarray(row).tolist() for row in y], object) if nested else _objects(y)
    elif np.ma.isMaskedArray(y) and np.ma.is_masked(y):
        labels = np.where(y.mask, np.array(None), y.data)
    else:
        labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        found = f"shape {labels.shape}" if labels.ndim else type(y).__name__
        raise ValueError(f"{name} must be 1-D, with one label for each row, not {found}")
    if n_rows is not None and len(labels) != n_rows:
        raise ValueError(f"{name} has {len(labels)} labels, but there are {n_rows} rows")
    return labels


def _distinct(labels: Array) -> tuple[Array, Codes]:
    """(values, codes) with labels == values[codes]. Values are unsorted, and may still repeat."""
    if labels.dtype.kind in "biufSUMm":
        raw = np.ascontiguousarray(labels).view(np.uint8).reshape(len(labels), labels.itemsize)
        firsts, codes = number_rows(raw)
        return labels[firsts], codes
    items = labels.tolist()
    try:
        values, codes = number_objects(items)
    except TypeError:  # sortable, but not hashable
        return _objects(items), np.arange(len(items), dtype=np.int32)
    return _objects(values), codes


def _narrowed(classes: Array) -> Array:
    """Objects in NumPy's own dtype for them, if that changes no value."""
    if not all(map(np.isscalar, classes)):
        return classes
    narrow = np.array(classes.tolist())
    return narrow if narrow.tolist() == classes.tolist() or narrow.dtype.kind in "Mm" else classes


def _sort_labels(labels: Array, listed: bool, name: str) -> tuple[Array, Codes]:
    """encode_labels for a column of any type. Only its distinct values are sorted."""
    values, codes = _distinct(labels)
    if values.dtype.kind == "O":
        missing = np.fromiter(map(is_missing, values), bool, len(values))
    else:
        missing = values != values
    if missing.any():
        raise ValueError(
            f"{name} has a missing value at row {missing[codes].argmax()}: drop such rows, or label them"
        )
    try:
        classes, order = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one sortable type: {error}") from error
    if classes.dtype.kind == "O" and (
        listed or all(isinstance(label, Integral | np.bool_) for label in classes)
    ):
        classes = _narrowed(classes)
    return classes, order.astype(np.int32).take(codes)


def encode_labels(y: object, n_rows: int | None, name: str = "y") -> tuple[Array, Codes]:
    """(classes, codes), where classes is sorted and classes[codes] equals y in value and type."""
    labels = _as_column(y, n_rows, name)
    counted = count_labels(labels)
    return counted[:2] if counted else _sort_labels(labels, isinstance(y, list | tuple), name)


def tally_labels(y: object, n_rows: int | None) -> Tally:
    """encode_labels, and the rows in each class."""
    labels = _as_column(y, n_rows, "y")
    if counted := count_labels(labels):
        return counted
    classes, codes = _sort_labels(labels, isinstance(y, list | tuple), "y")
    return classes, codes, np.bincount(codes)


def non_class(classes: Array) -> float | None:
    """A fractional or infinite number among these values, which shows that they are measurements."""
    if classes.dtype.kind == "O":
        classes = np.array([value for value in classes if isinstance(value, CONTINUOUS)], np.float64)
    if classes.dtype.kind != "f":
        return None
    faulty = classes[np.isinf(classes) | (classes != np.floor(classes))]
    return float(faulty[0]) if len(faulty) else None


def check_classes(classes: Array) -> None:
    """Refuse labels that a classifier would turn into one class for each row."""
    if (value := non_class(classes)) is not None:
        raise ValueError(
            f"y has the value {value}, but labels that are numbers must be finite and whole: use "
            "KNNRegressor for a continuous target, or pass these classes as strings or integers"
        )


def merge_classes(old: Array, new: Array) -> tuple[Array, Codes, Codes]:
    """The sorted union of two sets of classes, and the codes that old and new have in it."""
    if old.dtype.kind == new.dtype.kind or not len(new):
        both: Any = np.concatenate([old, new]) if len(new) else old
    else:
        both = old.tolist() + new.tolist()
    try:
        classes, codes = encode_labels(both, None)
    except TypeError as error:
        raise TypeError(f"y has labels such as {new[0]!r}, unlike the classes such as {old[0]!r}") from error
    return old if len(classes) == len(old) else classes, codes[: len(old)], codes[len(old) :]
