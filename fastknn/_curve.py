"""The held-out error at every k, from one search for the largest k and one pass of cumulative votes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastknn._core.losses import mean_losses
from fastknn._targets import Labels, Targets
from fastknn._validation import MAX_MAGNITUDE
from fastknn._vote import ClassScale, VoteRule

Array = NDArray[Any]

# The default grid ends at FIRST_K, and doubles up to LAST_K while the error is still falling,
# unless the neighbours of all rows would then take more than a gigabyte.
FIRST_K, LAST_K, _MAX_NEIGHBORS = 30, 240, 2**26
_BLOCK_VALUES = 2**21  # bounds the predictions that are held at once


class HeldOut(NamedTuple):
    """Rows and their nearest training rows, all numbered as in the whole table."""

    rows: Array | slice  # a slice only for all rows, each held out once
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
        return len(self.ks) > 1 and (int(self.ks[self.errors.argmin()]) > 0.75 * int(self.ks[-1]))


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

    def __post_init__(self) -> None:
        if self.scoring == "squared_error" and 0 < np.ptp(self.y.values, axis=0).max() < 1 / MAX_MAGNITUDE:
            raise ValueError(
                f"y varies by under {1 / MAX_MAGNITUDE:g}, so its squared errors vanish: rescale it"
            )

    def curve(self, held_out: Iterable[HeldOut], ks: Array) -> Curve:
        rows: list[Any] = []
        losses, n_copies = [], 0
        for part in held_out:
            n_copies += len(part.distances) - int(np.count_nonzero(part.distances[:, 0]))
            rows.append(part.rows)
            losses.append(self._losses(part, ks))
        if isinstance(rows[0], slice):
            errors, stderr = self._average(losses[0], rows[0], self.groups)
        else:
            # A group, or a row that several splits hold out, counts as one observation.
            held = np.concatenate(rows)
            units = held if self.groups is None else self.groups[held]
            repeats = np.bincount(units).max() > 1
            errors, stderr = self._average(np.concatenate(losses), held, units if repeats else None)
        return Curve(ks, errors, stderr, n_copies)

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

    def _losses(self, part: HeldOut, ks: Array) -> Array:
        """A (rows, ks) table."""
        y, true = self.y, self.y.values[part.rows]
        if isinstance(y, Targets):
            return self._gaps(part, true, ks)
        n_classes, scale = len(y.classes), y.scale
        # Balanced class weights are those that a refit without the held-out rows would have.
        if scale.sizes is not None and part.train is not None:
            scale = ClassScale.balanced(np.bincount(y.values[part.train], minlength=n_classes))
        elif scale.sizes is not None:
            misses = np.empty((len(true), len(ks)), bool)
            # Without groups, all rows of a class leave the same counts behind.
            for block in _members(true if self.groups is None else self.groups):
                gone = true[block[:1] if self.groups is None else block]
                scale = ClassScale.balanced(y.counts - np.bincount(gone, minlength=n_classes))
                near = part.distances[block], part.indices[block]
                misses[block] = self.rule.misses(*near, y.values, n_classes, scale, true[block], ks)
            return misses
        return self.rule.misses(part.distances, part.indices, y.values, n_classes, scale, true, ks)

    def _gaps(self, part: HeldOut, true: Array, ks: Array) -> Array:
        """The squared or absolute errors, averaged over the outputs."""
        losses = np.empty((len(true), len(ks)))
        step = max(1, _BLOCK_VALUES // (len(ks) * true[0].size))
        measure = np.square if self.scoring == "squared_error" else np.abs
        for start in range(0, len(true), step):
            block = slice(start, start + step)
            gaps = self.rule.means(part.distances[block], part.indices[block], self.y.values, ks)
            gaps -= true[block, None]
            if gaps.ndim == 2:
                measure(gaps, out=losses[block])
            else:
                measure(gaps, out=gaps).mean(axis=2, out=losses[block])
        return losses

    def _average(self, losses: Array, rows: Array | slice, units: Array | None) -> tuple[Array, Array]:
        """The mean loss at each k, and its standard error if each unit is one observation."""
        strata = self.y.values[rows] if self.scoring == "balanced_error" else None
        if units is not None:
            order = np.argsort(units, kind="stable")
            losses, units, strata = losses[order], units[order], None if strata is None else strata[order]
        errors, stderr = mean_losses(losses, strata, units)
        # Held-out rows share their neighbours, which makes n of them worth about n / 2.
        return errors, stderr * 2**0.5
