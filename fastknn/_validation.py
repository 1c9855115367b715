"""Turns what users hold into arrays that the core can read, or says why it can't."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_rows(X: object, name: str = "X") -> NDArray[Any]:
    """X as a 2-D array of bool, integers or floats of at most 64 bits, in any layout, copied only if needed.

    Values are not looked at: the core rejects NaN and infinity as it reads them.
    """
    rows = np.asarray(X)
    if rows.ndim != 2:
        raise ValueError(f"{name} must be 2-D (rows x columns), not of shape {rows.shape}")
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {rows.dtype}")
    return rows


def as_count(value: Any, name: str) -> int:
    """A whole number of at least 1."""
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return operator.index(value)


def as_n_jobs(n_jobs: Any) -> int | None:
    """None, or a whole number other than 0."""
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool | np.bool_) or not hasattr(n_jobs, "__index__"):
        raise TypeError(f"n_jobs must be an integer or None, not {n_jobs!r}")
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: use None or -1 for every core")
    return operator.index(n_jobs)


def as_group_codes(groups: object, n_rows: int) -> NDArray[np.int64]:
    """One integer per row, equal where the groups are equal."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups must have one entry for each of the {n_rows} rows, not shape {labels.shape}")
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)
