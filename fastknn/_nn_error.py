"""The leave-one-out 1-NN error, averaged over ties, and the sample size that it is worth.

Identical rows collapse into one *point*, and only points are searched. A point that several groups share
is its own nearest. Any other looks for the nearest points that hold another group's rows. Labels are then
counted per point and never per pair of rows, so a million copies of a row cost no more than their sort.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastknn._duplicates import distinct_rows
from fastknn._index import Index

Codes = NDArray[np.intp]

# Distances this close tie: 0.3 - 0.2 and 0.2 - 0.1 differ in float64, and so do standardized grid steps.
_TIE_SLACK = 1 + 1e-9
_BATCH_PAIRS = 1 << 20  # bounds the memory spent on ties


class Outcomes(NamedTuple):
    """One entry per *class of rows*: those with the same values, group and label, which fare alike."""

    n_rows: Codes
    group: Codes
    miss: NDArray[np.float64]  # the share of the tied nearest rows with another label
    drawn_group: Codes  # the group of one of those rows, drawn at random
    drawn_miss: NDArray[np.bool_]  # whether that row has another label

    @property
    def error(self) -> float:
        return float(np.average(self.miss, weights=self.n_rows))


def leave_one_out(rows: NDArray[Any], labels: Codes, groups: Codes, **search: Any) -> Outcomes:
    """Classify each row by its nearest rows in other groups, of which there must be some."""
    if search["metric"] == "cosine":
        # Division rounds correctly, so all multiples of a row become the same point.
        rows = rows.astype(np.float64)
        largest = np.abs(rows).max(axis=1, keepdims=True)
        rows /= np.where(largest > 0, largest, 1)
    points, codes = distinct_rows(rows)
    table = _Table(codes, groups, labels)
    rng = np.random.default_rng(0)
    ties = _nearest_points(Index(points, copy=False, **search), table.owners)
    batches = [table.outcomes(*batch, rng) for batch in ties]
    return Outcomes(*map(np.concatenate, zip(*batches, strict=True)))


def confidence_interval(outcomes: Outcomes, confidence: float) -> tuple[float, float]:
    """Wilson's interval, at the number of independent trials that would be as noisy as these."""
    n_rows, n_groups = int(outcomes.n_rows.sum()), np.count_nonzero(np.bincount(outcomes.group))
    # One drawn neighbour per row keeps the graph linear in size, and only adds to the average's variance.
    drawn_error = float(np.average(outcomes.drawn_miss, weights=outcomes.n_rows))
    variance = _graph_variance(outcomes, outcomes.n_rows * (outcomes.drawn_miss - drawn_error) / n_rows)
    size = min(n_rows, drawn_error * (1 - drawn_error) / variance) if variance > 0 else float(n_groups)
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    if n_groups < n_rows:
        # A variance from few groups is biased low and is noisy itself: this is Student's t, to two terms.
        freedom = int(n_groups) - 1
        z *= 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
        size *= freedom / (freedom + 1)
    error, pull = outcomes.error, z * z / size
    centre, reach = error + pull / 2, (pull * (error * (1 - error) + pull / 4)) ** 0.5
    return max(0.0, min(error, (centre - reach) / (1 + pull))), min(
        1.0, max(error, (centre + reach) / (1 + pull))
    )


def _graph_variance(outcomes: Outcomes, residuals: NDArray[np.float64]) -> float:
    """The sum of r_i r_j over all pairs of edges (group -> neighbour's group) that touch.

    Squaring each node's total counts every such pair once, and twice if the edges share both ends.
    The result is never taken below that of independent groups.
    """
    tails, heads = outcomes.group, outcomes.drawn_group
    n_nodes = int(tails.max()) + 1
    leaving, arriving = np.bincount(tails, residuals, n_nodes), np.bincount(heads, residuals, n_nodes)
    links = np.unique(np.minimum(tails, heads) * n_nodes + np.maximum(tails, heads), return_inverse=True)[1]
    touching = np.square(leaving + arriving).sum() - np.square(np.bincount(links, residuals)).sum()
    return float(max(touching, np.square(leaving).sum()))


def _nearest_points(index: Index, owners: Codes) -> Iterator[tuple[Codes, Codes, Codes]]:
    """Batches of (points, how many nearest points each has, those in one list), covering each point once."""
    alone = np.flatnonzero(owners >= 0)
    nearest, is_tied, radii = np.arange(len(index)), np.zeros(len(index), bool), np.zeros(len(index))
    if len(alone):
        k = min(2, len(index) - int(np.bincount(owners[alone]).max()))
        # Leaving out only the row itself is the engine's faster case.
        distances, indices = index.query_self(k, groups=owners if k < 2 or _repeats(owners[alone]) else None)
        nearest[alone], radii = indices[alone, 0], distances[:, 0] * _TIE_SLACK
        is_tied[alone] = distances[alone, -1] <= radii[alone]
    clear = np.flatnonzero(~is_tied)
    yield clear, np.ones_like(clear), nearest[clear]

    pending, size = np.flatnonzero(is_tied), 64
    while len(pending):
        points, pending = pending[:size], pending[size:]
        _, found, offsets = index.query_radius(index.data[points], radii[points])
        # The point's own group is found too: its rows are discounted when the labels are counted.
        yield points, np.diff(offsets), found
        size = max(1, min(4 * size, size * _BATCH_PAIRS // len(found)))


def _repeats(codes: Codes) -> bool:
    return bool(np.bincount(codes).max() > 1)


class _Table:
    """The rows sorted by (point, group, label), so that every count is the length of a run."""

    def __init__(self, points: Codes, groups: Codes, labels: Codes) -> None:
        self._n_groups, self._n_labels = int(groups.max()) + 1, int(labels.max()) + 1
        cells = points * self._n_groups + groups
        order = np.lexsort((labels, cells))
        points, self._groups, self._labels = points[order], groups[order], labels[order]
        self._point_starts = np.r_[0, np.cumsum(np.bincount(points))]
        self._cells = cells[order]
        # A cell is named by its first row here, which keeps the product within 64 bits.
        self._classes = np.searchsorted(self._cells, self._cells) * self._n_labels + self._labels
        self._point_labels = np.sort(points * self._n_labels + self._labels)
        self._class_starts = np.r_[0, np.flatnonzero(np.diff(self._classes)) + 1, len(points)]
        self._first_classes = np.r_[0, np.cumsum(np.bincount(points[self._class_starts[:-1]]))]
        first, last = self._groups[self._point_starts[:-1]], self._groups[self._point_starts[1:] - 1]
        # The one group that holds a point, or a negative number of its own if several share it.
        self.owners = np.where(first == last, first, -1 - np.arange(len(first)))

    def outcomes(self, points: Codes, n_nearest: Codes, nearest: Codes, rng: np.random.Generator) -> Outcomes:
        """The outcomes of all rows at `points`, given each point's nearest points."""
        n_classes = self._first_classes[points + 1] - self._first_classes[points]
        classes = _ranges(self._first_classes[points], n_classes)
        starts = self._class_starts[classes]
        group, label = self._groups[starts], self._labels[starts]

        # An edge joins a class of rows to one of its nearest points.
        n_edges = np.repeat(n_nearest, n_classes)
        first_edges = np.cumsum(n_edges) - n_edges
        targets = nearest[_ranges(np.repeat(np.cumsum(n_nearest) - n_nearest, n_classes), n_edges)]
        own_start, n_own, n_voters, n_agree = self._voters(
            targets, np.repeat(group, n_edges), np.repeat(label, n_edges)
        )
        total = np.add.reduceat(n_voters, first_edges)
        miss = (total - np.add.reduceat(n_agree, first_edges)) / total

        ends = np.cumsum(n_voters)
        ticket = np.cumsum(total) - total + rng.integers(total)
        edge = np.searchsorted(ends, ticket, side="right")
        drawn = self._point_starts[targets[edge]] + ticket - (ends - n_voters)[edge]
        drawn += np.where(drawn >= own_start[edge], n_own[edge], 0)
        count = self._class_starts[classes + 1] - starts
        return Outcomes(count, group, miss, self._groups[drawn], self._labels[drawn] != label)

    def _voters(self, points: Codes, groups: Codes, labels: Codes) -> tuple[Codes, Codes, Codes, Codes]:
        """At each point: the start and length of the group's run, the other rows, and those that agree."""
        own_start = self._point_starts[points]
        n_rows = self._point_starts[points + 1] - own_start
        n_own = (self._groups[own_start] == groups).astype(np.intp)
        n_agree = (self._labels[own_start] == labels) * (1 - n_own)
        # That settles points of one row. The others take binary searches.
        many = np.flatnonzero(n_rows > 1)
        points, groups, labels = points[many], groups[many], labels[many]
        own_start[many], n_own[many] = _run(self._cells, points * self._n_groups + groups)
        own_agree = _run(self._classes, own_start[many] * self._n_labels + labels)[1] * (n_own[many] > 0)
        n_agree[many] = _run(self._point_labels, points * self._n_labels + labels)[1] - own_agree
        return own_start, n_own, n_rows - n_own, n_agree


def _run(ordered: Codes, keys: Codes) -> tuple[Codes, Codes]:
    """The start and length of each key's run."""
    starts = np.searchsorted(ordered, keys)
    return starts, np.searchsorted(ordered, keys, side="right") - starts


def _ranges(starts: Codes, lengths: Codes) -> Codes:
    """All the ranges [start, start + length), one after another."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths))
