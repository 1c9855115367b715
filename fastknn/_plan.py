"""Decides what to build over a segment, from a sample of its rows and the queries it has been asked.

Every structure gives the same answers, so these choices affect only time and memory. They rest on counts,
never on a clock. Costs are in rough CPU cycles.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastknn import _runtime

if TYPE_CHECKING:
    from fastknn._core.engine_portable import Segment

PATHS = ("scan", "tree", "flat", "cells", "projected", "floats", "float cells")
# Tests name one of PATHS here, with " + repeats" to link repeated rows too.
forced: str | None = None

Floats = NDArray[np.float32]
TUNE: dict[str, int] = {}


def first_review(segment: Segment) -> float:
    """The queries that a plain scan serves before anything is built: about the cost of the cheapest build."""
    n, d = segment.shape
    if forced or (segment.norm == "powers" and n * d > 2000):
        return 0
    return math.inf if n < 64 else 8 + 200_000 / (n * (d + 4))


def build(segment: Segment, asked: float, n_jobs: int | None) -> tuple[Segment, float]:
    """The structure that `asked` queries repay, and the number of queries that would repay a better one."""
    if not segment.shape[0]:
        return segment, math.inf
    if forced:
        path, _, repeats = forced.partition(" + ")
        if repeats:
            segment = _runtime.engine.without_repeats(segment, n_jobs)
        return _force(segment, path, n_jobs), math.inf
    d = segment.shape[1]
    if d <= 4:
        return _force(segment, "tree", n_jobs), math.inf
    return _runtime.engine.packed(segment, 512, d < 64, False, n_jobs), math.inf


def _force(segment: Segment, path: str, n_jobs: int | None) -> Segment:
    engine = _runtime.engine
    if path == "scan":
        return segment
    if path == "tree":
        return engine.with_tree(segment, TUNE.get("leaf", 32), n_jobs)
    if path == "projected" and segment.norm == "squares":
        basis = _principal_directions(_directions(segment, TUNE.get("sample", 2048)), TUNE.get("m", 16), n_jobs)
        segment = engine.projected(segment, basis, n_jobs)
    return engine.packed(segment, TUNE.get("cell", 64), path not in ("flat", "floats"), "float" in path, n_jobs)


def _directions(segment: Segment, n: int) -> Floats:
    """A sample of the points as unit vectors from their centre, so that no outlier outweighs the rest."""
    points = segment.sample(n).points()
    points -= _runtime.engine.centre_of(segment)[: points.shape[1]]
    points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None] + 1e-150
    return points.astype(np.float32)


def _principal_directions(sample: Floats, m: int, n_jobs: int | None) -> Floats:
    """Close to the m leading principal directions, in order, by subspace iteration from sampled rows."""
    engine = _runtime.engine
    basis = np.ascontiguousarray(sample[np.arange(m) * len(sample) // m].T)
    for _ in range(TUNE.get("rounds", 2)):
        basis = engine.orthonormal(engine.matmul(sample.T, engine.matmul(sample, basis, n_jobs), n_jobs))
    return basis
