"""The held-out error at every k, from one search for the largest k and one pass of cumulative votes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastknn._targets import Labels, Targets
from fastknn._vote import ClassScale, VoteRule

Array = NDArray[Any]

# The default grid ends at FIRST_K, and doubles up to LAST_K while the error is still falling,
# unless the neighbours of all rows would then take more than a gigabyte.
FIRST_K, LAST_K, _MAX_NEIGHBORS = 30, 240, 2**26
_BLOCK_VALUES = 2**21  # bounds the predictions that are held at once


class HeldOut(NamedTuple):
    """Rows and their nearest training rows, all numbered as in the whole table."""

    rows: Array
    distances: Array
    indices: Array
    train: Array | None = None  # None: all rows outside the held-out row's group


class Curve(NamedTuple):
    ks: NDArray[np.int64]
    errors: NDArray[np.float64]
    stderr: NDArray[np.float64]
    n_copies: int

    @property
    def is_falling(self) -> bool:
        """Whether the lowest error lies in the last quarter of the grid."""
        return len(self.ks) > 1 and bool(self.ks[self.errors.argmin()] > 0.75 * self.ks[-1])


def _members(codes: Array) -> list[Array]:
    """The positions of each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


@dataclass
class Scorer:
    """Measures a vote on held-out rows. `scoring` is one of select_k's."""

    y: Labels | Targets
    rule: VoteRule
    scoring: str
    groups: Array | None = None

    def curve(self, held_out: Iterable[HeldOut], ks: Array) -> Curve:
        rows, losses, n_copies = [], [], 0
        for part in held_out:
            n_copies += int(np.count_nonzero(part.distances[:, 0] == 0))
            for block, scale in self._blocks(part, len(ks)):
                rows.append(part.rows[block])
                losses.append(self._losses(rows[-1], part.distances[block], part.indices[block], scale, ks).T)
        return Curve(ks, *self._average(np.concatenate(rows), np.concatenate(losses, axis=1)), n_copies)

    def default_curve(self, search: Callable[[int], Iterable[HeldOut]], limit: int) -> Curve:
        """The curve over the default grid, for training sets of at least `limit` rows."""
        step = 2 if isinstance(self.y, Labels) and np.count_nonzero(self.y.counts) == 2 else 1
        last = FIRST_K
        while True:
            ks = np.arange(1, min(last, limit) + 1, step)
            curve = self.curve(search(int(ks[-1])), ks)
            too_wide = last >= min(limit, LAST_K) or 2 * last * len(self.y.values) > _MAX_NEIGHBORS
            if too_wide or not curve.is_falling:
                return curve
            last *= 2

    def _blocks(self, part: HeldOut, n_ks: int) -> Iterator[tuple[Array | slice, ClassScale]]:
        """Pieces of `part`, each with the class weights that a refit without its rows would have."""
        y, scale = self.y, ClassScale()
        if isinstance(y, Labels):
            scale = y.scale
            if scale.sizes is not None and part.train is not None:
                scale = ClassScale.balanced(np.bincount(y.values[part.train], minlength=len(y.classes)))
            elif scale.sizes is not None:
                # Without groups, all rows of a class leave the same counts behind.
                for block in _members(y.values if self.groups is None else self.groups):
                    gone = y.values[block[:1] if self.groups is None else block]
                    yield block, ClassScale.balanced(y.counts - np.bincount(gone, minlength=len(y.classes)))
                return
        step = max(1, _BLOCK_VALUES // (n_ks * y.values[0].size))
        for start in range(0, len(part.rows), step):
            yield slice(start, start + step), scale

    def _losses(self, rows: Array, distances: Array, indices: Array, scale: ClassScale, ks: Array) -> Array:
        """A (rows, ks) table."""
        y, true = self.y, self.y.values[rows][:, None]
        if isinstance(y, Labels):
            return np.not_equal(
                self.rule.winners(distances, indices, y.values, len(y.classes), scale, ks), true
            )
        gaps = np.abs(self.rule.means(distances, indices, y.values, ks) - true)
        losses = gaps * gaps if self.scoring == "squared_error" else gaps
        return np.asarray(losses.mean(axis=2) if losses.ndim == 3 else losses)

    def _average(self, rows: Array, losses: Array) -> tuple[Array, Array]:
        """The mean of each row of the (ks, held-out rows) table of losses, and its standard error."""
        strata = np.zeros(len(rows), np.intp)
        if self.scoring == "balanced_error":
            strata = np.unique(self.y.values[rows], return_inverse=True)[1]
        sizes = np.bincount(strata)
        shares = 1 / (len(sizes) * sizes[strata])
        # A group, or a row that several splits hold out, counts as one observation.
        units = rows if self.groups is None else self.groups[rows]
        errors, stderr = np.empty(len(losses)), np.empty(len(losses))
        for at, loss in enumerate(losses):
            means = np.bincount(strata, loss) / sizes if len(sizes) > 1 else loss.mean(keepdims=True)
            residuals = np.bincount(units, (loss - means.take(strata)) * shares)
            largest = np.abs(residuals).max() or 1.0  # squared errors may overflow if squared again
            # Held-out rows share their neighbours, which makes n of them worth about n / 2.
            errors[at], stderr[at] = means.mean(), largest * np.sqrt(2 * np.square(residuals / largest).sum())
        return errors, stderr
