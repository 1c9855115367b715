"""Turns select_k's `cv` into (training rows, held-out rows) pairs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastknn._validation import as_count

Array = NDArray[Any]
Fold = tuple[Array, Array]


def dealt_folds(count: int, strata: Array, groups: Array | None, seed: int) -> list[Fold]:
    """Deal shuffled rows, or whole groups from large to small, to the folds, one stratum after another."""
    units = np.arange(len(strata)) if groups is None else groups
    sizes = np.bincount(units)
    if not 2 <= count <= len(sizes):
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"cv must be from 2 to the number of {kind}, {len(sizes)}, not {count}")
    unit_strata = np.zeros(len(sizes), strata.dtype)
    np.maximum.at(unit_strata, units, strata)
    try:
        shuffled = np.random.default_rng(seed).permutation(len(sizes))
    except (TypeError, ValueError) as error:
        raise type(error)(f"seed must be an integer of at least 0, not {seed!r}") from error
    fold_of = np.empty(len(sizes), np.intp)
    fold_of[shuffled[np.lexsort((-sizes[shuffled], unit_strata[shuffled]))]] = np.arange(len(sizes)) % count
    folds = fold_of[units]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def make_folds(cv: Any, rows: Array, y: Array, stratify: bool, groups: Array | None, seed: int) -> list[Fold]:
    """The folds of a count, of an object with `split`, or of an iterable of pairs."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        strata = y if stratify else np.zeros(len(rows), np.intp)
        return dealt_folds(as_count(cv, "cv, if it has no split method,"), strata, groups, seed)
    if hasattr(cv, "split"):
        cv = cv.split(rows, y) if groups is None else cv.split(rows, y, groups)
    everything = np.arange(len(rows))
    folds: list[Fold] = []
    for pair in cv:
        try:
            train, test = (everything[np.asarray(side)] if len(side) else everything[:0] for side in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give pairs of training and test row numbers: {error}") from error
        if not len(train) or not len(test):
            raise ValueError(f"split {len(folds)} of cv has {len(train)} training and {len(test)} test rows")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"split {len(folds)} of cv puts a group on both sides: pass a fold count, or a splitter that "
                "keeps groups whole"
            )
        folds.append((train, test))
    if not folds:
        raise ValueError("cv gave no splits")
    return folds
