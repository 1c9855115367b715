"""What a sample says about a segment's geometry. Only the plan reads it: no answer depends on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastknn import _runtime

if TYPE_CHECKING:
    from fastknn._core.engine_portable import Queries, Segment

Floats = NDArray[np.float32]

PROBES, STRANGERS = _runtime.engine.PROBES, _runtime.engine.STRANGERS


class Survey:
    """Up to `size` rows, as directions from their centre so that no outlier outweighs the rest.

    share: the rows within twice the distance of a probe's nearest, which are about those that boxes let by.
    ties: the other sampled rows that are as near as that one, as with flags and categories.
    crowd: the rows so close to a probe that byte codes around one common origin can't rank them.
    centrality: how much nearer the centre the probes' neighbours are: 0 like any row, 1 the nearest of all.
    spread: the number of directions that the variance is spread over (the participation ratio).

    The probes are among the sampled rows, or else among the `queries`, which may be quite unlike them.
    """

    def __init__(
        self, segment: Segment, size: int, n_jobs: int | None, queries: Queries | None = None
    ) -> None:
        engine = _runtime.engine
        self._n_rows, self._n_jobs = segment.shape[0], n_jobs
        self._units, self._lengths = engine.directions(segment.sample(size), queries)
        n = len(self._lengths)
        self._probes = np.arange(0, n * PROBES, n) // PROBES
        self._strangers = np.arange(0 if queries is None else STRANGERS) * n // STRANGERS
        cosines = self._products(self._units)
        self._squares = self._probe_squares(cosines, self._lengths**2)
        near, tied, crowded, central = engine.count_neighbours(self._squares, self._lengths)
        self.share, self.ties, self.crowd = near / n, tied - 1, crowded / n
        self.centrality = 1 - 2 * central / n
        self.spread = cosines.size / max(float(np.einsum("ij,ij", cosines, cosines)) - PROBES, 1e-9)

    def principal_directions(self, m: int) -> Floats:
        """Close to the m leading ones, in order: two rounds of subspace iteration from sampled rows.

        Queries count too, as they may share a direction that the rows lack. Those that will judge it do not.
        """
        engine, units = _runtime.engine, np.delete(self._units, self._strangers[::2], axis=0)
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
        reaches = np.partition(self._squares.T.copy(), places, axis=1)[:, places] * 1.001 + 1e-6
        found = []
        for m in sizes:
            part = components[:, :m]
            own = np.einsum("ij,ij->i", part, part) * self._lengths**2
            squares = self._probe_squares(self._products(part), own)
            near, far = (max(1, np.count_nonzero(squares <= reach) / PROBES) for reach in reaches.T)
            found.append(near * scale * (2 * k / scale / rank) ** min(1, np.log(far / near) / np.log(4)))
        return found

    def _probe_squares(self, products: Floats, sizes: Floats) -> Floats:
        squares = _runtime.engine.probe_squares(products, self._lengths, sizes)
        squares[self._strangers] = np.inf
        return squares

    def _products(self, vectors: Floats) -> Floats:
        return _runtime.engine.matmul(vectors, np.ascontiguousarray(vectors[self._probes].T), self._n_jobs)
