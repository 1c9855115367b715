"""Finds identical rows in one pass and one sort of integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK_VALUES = 1 << 15  # keeps the temporaries in cache


def distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """(examples, codes): the index of one row of each kind, and each row's kind.

    Kinds are numbered by their values alone, whatever the rows' order, dtype or layout.
    """
    step = max(1, _CHUNK_VALUES // rows.shape[1])
    salts = np.asarray(np.random.default_rng(0).integers(2**64, size=rows.shape[1:], dtype=np.uint64))
    hashes = np.concatenate([_hash(rows[at : at + step], salts) for at in range(0, len(rows), step)])
    order = np.argsort(hashes)
    # Equal hashes only make rows adjacent, and their values decide: different rows are never merged.
    is_new = np.r_[True, np.diff(hashes[order]) != 0]
    suspects = np.flatnonzero(~is_new)
    for at in range(0, len(suspects), step):
        part = suspects[at : at + step]
        is_new[part] = (rows[order[part]] != rows[order[part - 1]]).any(axis=1)
    codes = np.empty_like(order)
    codes[order] = np.cumsum(is_new) - 1
    return order[is_new], codes


def _hash(rows: NDArray[Any], salts: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # Adding 0 turns -0.0 into 0.0. Small integers differ only in their high bits, hence the folds.
    bits = np.add(rows, 0.0, dtype=np.float64).view(np.uint64) ^ salts
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits.sum(axis=1))
