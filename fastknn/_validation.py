"""Turns what users hold into arrays that the core can read, or says why it can't."""

import operator
from collections.abc import Collection
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastknn._labels import encode_labels, is_missing

# Squares of values up to this, and their sums, stay finite.
MAX_MAGNITUDE = 1e150

_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")
_NUMBERS = (Real, Decimal, np.bool_)
_TEXT_ADVICE = "convert numerals to numbers, and encode categories (one-hot, say)"
_DATE_ADVICE = "convert dates and durations to numbers, in a unit that suits the distance"
_MISSING_ADVICE = "fill in missing values, or drop their rows"


def _place(position: Any) -> str:
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), position, strict=False))


def _join_masked_rows(X: Any) -> Any:
    """A list of masked rows as one masked array, since asarray would drop their masks."""
    return np.ma.stack(X) if isinstance(X, list | tuple) and X and np.ma.isMaskedArray(X[0]) else X


def _as_array(X: Any, name: str) -> NDArray[Any]:
    if type(X) is np.ndarray:
        return X
    if hasattr(type(X), "todense"):
        raise TypeError(f"{name} is sparse, and fastknn searches dense data: pass {name}.toarray()")
    X = _join_masked_rows(X)
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError(f"{name} has a masked value at {_place(np.argwhere(X.mask)[0])}: {_MISSING_ADVICE}")
    if hasattr(type(X), "iloc") and X.ndim == 2:
        # pandas would box each value of a table with nullable columns, or with bool beside numbers,
        # and cast a missing category to an integer.
        dtypes = set(X.dtypes.tolist())
        kinds = {(dtype.categories.dtype if dtype.name == "category" else dtype).kind for dtype in dtypes}
        if not (len(dtypes) == 1 and dtypes <= _READABLE) and kinds <= set("biuf"):
            X = X.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            X = X.values  # asarray would first look for its protocols among the columns, which is slow
    elif hasattr(type(X), "get_columns"):
        # polars would count a date beside numbers in its column's own unit, which differs between tables.
        for column, dtype in enumerate(X.dtypes):
            if dtype.is_temporal():
                raise TypeError(
                    f"{name} must hold real numbers, but column {column} is {dtype}: {_DATE_ADVICE}"
                )
    try:
        if hasattr(type(X), "__dlpack__") and not hasattr(X, "__array__"):
            return np.from_dlpack(X)
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length: {error}") from error
    except (TypeError, RuntimeError, BufferError) as error:
        raise TypeError(f"NumPy can't read {name}, which must be in main memory: {error}") from error


def _from_objects(values: NDArray[Any], name: str) -> NDArray[np.float64]:
    """Objects as floats. astype alone would parse text, and turn None into NaN."""
    if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, values.flat))):
        position, value = next(item for item in np.ndenumerate(values) if not isinstance(item[1], _NUMBERS))
        if np.ndim(value) == 0 and is_missing(value):
            raise ValueError(f"{name} has a missing value at {_place(position)}: {_MISSING_ADVICE}")
        advice = f", which is text: {_TEXT_ADVICE}" if isinstance(value, str | bytes) else ""
        if isinstance(value, date | time | timedelta):
            advice = f": {_DATE_ADVICE}"
        raise TypeError(f"{name} must hold real numbers, but has {value!r} at {_place(position)}{advice}")
    try:
        return values.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} has a value beyond the limit of {MAX_MAGNITUDE:g}: rescale it") from error


def _as_real(values: NDArray[Any], name: str) -> NDArray[Any]:
    kind = values.dtype.kind
    if kind == "O":
        return _from_objects(values, name)
    if kind not in "biuf":
        advice = {
            "c": "put the real and imaginary parts of complex numbers in separate columns",
            "V": "use numpy.lib.recfunctions.structured_to_unstructured",
            **dict.fromkeys("Mm", _DATE_ADVICE),
        }.get(kind, f"it is text, so {_TEXT_ADVICE}")
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}: {advice}")
    dtype = values.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        return np.require(values, dtype if dtype in _READABLE else np.float64, "A")


def as_rows(X: object, name: str = "X") -> NDArray[Any]:
    """X as a 2-D array of bool, integers or floats of at most 64 bits, in any layout, copied only if needed.

    The array is aligned and in native byte order. Values are not looked at: the core rejects NaN and
    infinity as it reads them.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _READABLE and X.flags.aligned:
        return X
    rows = _as_array(X, name)
    if rows.ndim == 0:
        raise TypeError(f"{name} must be a 2-D array, a table or a list of rows, not {type(X).__name__}")
    if rows.ndim != 2 and rows.dtype.kind != "V":
        if rows.ndim > 2:
            fix = f"use {name}.reshape(len({name}), -1) to flatten each row"
        elif rows.dtype.kind == "O" and len(rows) and np.ndim(rows[0]):
            fix = f"use numpy.stack({name}) to join a column of vectors"
        else:
            fix = (
                f"use [{name}] or {name}.reshape(1, -1) for one row, or {name}.reshape(-1, 1) for one column"
            )
        raise ValueError(f"{name} must be 2-D (rows x columns), not of shape {rows.shape}: {fix}")
    return _as_real(rows, name)


def as_training_rows(X: object) -> NDArray[Any]:
    """as_rows, for a table that must not be empty."""
    rows = as_rows(X)
    if not rows.size:
        raise ValueError(f"X needs at least one row and one column, not shape {rows.shape}")
    return rows


def check_values(values: NDArray[Any], name: str) -> None:
    """Reject NaN, infinity and huge values, for arrays that no index reads."""
    if values.dtype.kind != "f" or not values.size:
        return
    if not (float(values.min()) >= -MAX_MAGNITUDE and float(values.max()) <= MAX_MAGNITUDE):
        position = tuple(np.argwhere(~(np.abs(values, dtype=np.float64) <= MAX_MAGNITUDE))[0])
        value = values[position]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else value
        advice = _MISSING_ADVICE if np.isnan(value) else f"values must be within +-{MAX_MAGNITUDE:g}"
        raise ValueError(f"{name} has {found} at {_place(position)}: {advice}")


def as_targets(y: object, n_rows: int, name: str = "y") -> NDArray[np.float64]:
    """A new, finite float64 array of shape (rows,) or (rows, outputs)."""
    values = _as_array(y, name)
    if values.ndim not in (1, 2) or len(values) != n_rows or 0 in values.shape[1:]:
        found = f"shape {values.shape}" if values.ndim else type(y).__name__
        raise ValueError(
            f"{name} must have a value, or a row of values, for each of {n_rows} rows, not {found}"
        )
    real = values if values.dtype in _READABLE else _as_real(values, name)
    targets = real.astype(np.float64, order="C")
    if real.dtype.kind == "f":
        check_values(targets, name)
    return targets


def column_names(X: Any) -> list[Any] | None:
    """The names of a pandas, polars or Arrow table's columns."""
    if type(X) is np.ndarray:
        return None
    for attribute in ("column_names", "columns"):
        if hasattr(type(X), attribute):
            names = getattr(X, attribute)
            return list(names.tolist() if hasattr(names, "tolist") else names)  # pandas iterates slowly
    return None


def check_column_names(X: object, fitted: list[Any], name: str = "X") -> None:
    """Refuse a table whose columns are not those of the training table, in their order."""
    names = column_names(X)
    if names is None or names == fitted:
        return
    known, given = set(fitted), set(names)
    if known == given:
        raise ValueError(f"{name} has the training columns in another order: select them as {name}[{fitted}]")
    # Numbers are what pandas calls columns that nobody named, so they promise nothing.
    if all(any(isinstance(column, str | tuple) for column in side) for side in (known, given)):
        raise ValueError(
            f"{name} has other columns than the training table: "
            f"missing {[column for column in fitted if column not in given]}, "
            f"unexpected {[column for column in names if column not in known]}"
        )


def as_choice(value: object, name: str, choices: Collection[str]) -> str:
    """One of the names in `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _as_integer(value: Any, name: str, expected: str) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} must be {expected}, not {value!r}")
    return operator.index(value)


def as_count(value: Any, name: str) -> int:
    """A whole number of at least 1."""
    count = value if type(value) is int else _as_integer(value, name, "an integer")
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return count


def as_n_jobs(n_jobs: Any) -> int | None:
    """None, or a whole number other than 0."""
    if n_jobs is None:
        return None
    count = n_jobs if type(n_jobs) is int else _as_integer(n_jobs, "n_jobs", "an integer or None")
    if count == 0:
        raise ValueError("n_jobs must not be 0: use None or -1 for every core")
    return count


def as_radii(radius: object, n_queries: int) -> NDArray[np.float64]:
    """A new array of one radius, or of one for each query."""
    radii = _as_array(radius, "radius")
    if radii.dtype.kind not in "iuf":
        raise TypeError(f"radius must be a number, or one for each query, not {radius!r}")
    if radii.shape not in ((), (n_queries,)):
        raise ValueError(f"radius must be one number or {n_queries}, not of shape {radii.shape}")
    if not (least := radii.min(initial=0) if radii.ndim else radii.item()) >= 0:
        raise ValueError(f"radius must be 0 or more, not {least}")
    return radii.astype(np.float64, order="C")


def as_group_codes(groups: object, n_rows: int) -> NDArray[np.int64]:
    """One integer per row, counting from 0 without gaps, equal where the groups are equal."""
    return encode_labels(groups, n_rows, "groups")[1].astype(np.int64)
