"""What a sample says about a segment's geometry. Only the plan reads it: no answer depends on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastknn import _runtime

if TYPE_CHECKING:
    from fastknn._core.engine_portable import Segment

Floats = NDArray[np.float32]

PROBES = 32  # sampled rows that stand in for queries


class Survey:
    """Up to `size` rows, as directions from their centre so that no outlier outweighs the rest."""

    def __init__(self, segment: Segment, size: int, n_jobs: int | None) -> None:
        self._n_rows, self._n_jobs = segment.shape[0], n_jobs
        self._units, lengths = _runtime.engine.directions(segment.sample(size))
        self._lengths = np.clip(lengths / np.sort(lengths)[len(lengths) // 2], 1e-6, 1e6).astype(np.float32)
        self._probes = np.arange(PROBES) * len(lengths) // PROBES
        self._cosines = self._products(self._units)
        self._squares = self._squared_distances(self._cosines, self._lengths**2)

    @property
    def share(self) -> float:
        """The rows within twice the distance of the nearest sampled one: about those that boxes let by."""
        return float((self._squares <= 4 * self._squares.min(axis=1, keepdims=True)).mean())

    @property
    def ties(self) -> float:
        """The other sampled rows that are as near as a probe's nearest, as with flags and categories."""
        return float((self._squares <= 1.0001 * self._squares.min(axis=1, keepdims=True)).sum()) / PROBES - 1

    @property
    def crowd(self) -> float:
        """The rows so close to a probe that byte codes around one common origin can't rank them."""
        return float((self._squares <= (0.03 * self._lengths[self._probes, None]) ** 2).mean())

    @property
    def centrality(self) -> float:
        """How much nearer the centre the probes' neighbours are: 0 like any row, 1 the nearest of all."""
        nearest = self._lengths[self._squares.argmin(axis=1)]
        return 1 - 2 * float((self._lengths < nearest[:, None]).mean())

    @property
    def spread(self) -> float:
        """The number of directions that the variance is spread over (the participation ratio)."""
        pairs = float(np.einsum("ij,ij", self._cosines, self._cosines)) - PROBES
        return self._cosines.size / max(pairs, 1e-9)

    def principal_directions(self, m: int) -> Floats:
        """Close to the m leading ones, in order: two rounds of subspace iteration from sampled rows."""
        engine, units = _runtime.engine, self._units
        basis = np.ascontiguousarray(units[(2 * np.arange(m) + 1) * len(units) // (2 * m)].T)
        for _ in range(2):
            basis = engine.orthonormal(
                engine.matmul(units.T, engine.matmul(units, basis, self._n_jobs), self._n_jobs)
            )
        return basis

    def survivors(self, basis: Floats, sizes: Sequence[int], k: int) -> list[float]:
        """For each number of leading components, the rows that a query's reach would not rule out.

        For most of a search the reach is near rank 2k among all rows. They are counted at the sampled row
        of about that rank and at four times its rank, and the power law through the two counts is followed.
        """
        components = _runtime.engine.matmul(self._units, basis, self._n_jobs)
        scale = self._n_rows / len(components)
        rank = min(max(1, round(2 * k / scale)), (len(components) - 1) // 4)
        places = rank - 1, 4 * rank - 1
        reaches = np.partition(self._squares, places, axis=1)[:, places] * 1.001 + 1e-6
        found = []
        for m in sizes:
            part = components[:, :m]
            own = np.einsum("ij,ij->i", part, part) * self._lengths**2
            squares = self._squared_distances(self._products(part), own)
            near, far = (max(1, np.count_nonzero(squares <= reach[:, None]) / PROBES) for reach in reaches.T)
            found.append(near * scale * (2 * k / scale / rank) ** min(1, np.log(far / near) / np.log(4)))
        return found

    def _products(self, vectors: Floats) -> Floats:
        probes = np.ascontiguousarray(vectors[self._probes].T)
        return np.ascontiguousarray(_runtime.engine.matmul(vectors, probes, self._n_jobs).T)

    def _squared_distances(self, products: Floats, own: NDArray[Any]) -> Floats:
        """From each probe to each other row. `own` holds the squared lengths."""
        squares: Floats = products * self._lengths * (-2 * self._lengths[self._probes, None])
        squares += own
        squares += own[self._probes, None]
        squares[np.arange(PROBES), self._probes] = np.inf
        return squares
