"""Finds identical rows, and gives rows a key to sort by that depends on their values alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastknn._core.distinct import number_rows
from fastknn._validation import as_choice, as_group_codes

_CHUNK_VALUES = 1 << 15  # keeps the temporaries in cache


def distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """(points, codes), where no point repeats and points[codes] equals rows."""
    # Adding False gives -0.0 the bytes of 0.0, and every True the same byte.
    plain = np.add(rows, False, order="C") if rows.dtype.kind in "fb" else np.ascontiguousarray(rows)
    firsts, codes = number_rows(plain.view(np.uint8))
    return plain if len(firsts) == len(plain) else plain[firsts], codes.astype(np.intp)


def held_out_groups(
    groups: object, n_rows: int, kinds: Callable[[], NDArray[np.intp]]
) -> NDArray[np.int64] | None:
    """The codes of a `groups` argument. `kinds()` gives those of "duplicates": one for each distinct row."""
    if groups is None:
        return None
    if isinstance(groups, str):
        as_choice(groups, "groups, if not a label for each row,", ("duplicates",))
    codes = kinds() if isinstance(groups, str) else as_group_codes(groups, n_rows)
    if not codes.any():
        raise ValueError("groups must make at least 2 groups, but all rows fall in one")
    return codes


def content_ranks(points: NDArray[Any]) -> NDArray[np.intp]:
    """Each point's place in a scrambled order that is the same for any order, dtype or layout of them."""
    salts = np.random.default_rng(0).integers(2**64, size=points.shape[1:], dtype=np.uint64)
    hashes = np.empty(len(points), np.uint64)
    step = max(1, _CHUNK_VALUES // points.shape[1])
    for at in range(0, len(points), step):
        bits = points[at : at + step].astype(np.float64).view(np.uint64) ^ salts
        for _ in range(2):  # small integers differ only in their high bits
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(0x9E3779B97F4A7C15)
        hashes[at : at + step] = bits.sum(axis=1)
    ranks = np.empty(len(points), np.intp)
    ranks[np.argsort(hashes)] = np.arange(len(points))
    return ranks
