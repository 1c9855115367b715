"""The classifier over a Dask array."""

from functools import partial
from typing import Any, NamedTuple, Self

import dask
import numpy as np
from numpy.typing import NDArray

from fastknn._labels import check_classes, encode_labels, merge_classes
from fastknn._protocol import Estimator, not_fitted
from fastknn._validation import as_count, check_column_names, column_names
from fastknn._vote import ClassScale, ClassWeight, VoteRule, Weights, class_scale
from fastknn.dask._blocks import as_table, row_blocks, rows_counted_from, sized
from fastknn.dask._index import Shards

Array = NDArray[Any]


def _tally(labels: Array, start: int) -> tuple[Array, Array]:
    """A block's own classes, and their counts."""
    with rows_counted_from(start):
        classes, codes = encode_labels(labels, None)
    return classes, np.bincount(codes)


def _recode(labels: Array, global_codes: Array) -> Array:
    return global_codes.take(encode_labels(labels, None)[1])


def _label_chunks(y: Any, lengths: tuple[int, ...]) -> Any:
    """A Dask collection of labels, in chunks of these lengths."""
    labels = sized(y)
    if labels.shape not in ((sum(lengths),), (sum(lengths), 1)):
        raise ValueError(f"y must have one label for each of {sum(lengths)} rows, not shape {labels.shape}")
    return labels.reshape(-1).rechunk((lengths,))


def _encode(y: Any, lengths: tuple[int, ...]) -> tuple[Array, Array, list[Any]]:
    """The classes, their counts, and the codes of each chunk. Dask labels never leave the workers."""
    if not dask.is_dask_collection(y):
        classes, codes = encode_labels(y, sum(lengths))
        return classes, np.bincount(codes), np.split(codes, np.cumsum(lengths)[:-1])
    blocks = row_blocks(_label_chunks(y, lengths))
    tallies = dask.compute(*(dask.delayed(_tally)(block.rows, block.start) for block in blocks))
    found, counts = zip(*tallies, strict=True)
    classes, codes = encode_labels(np.concatenate([own for own in found if len(own)]), None)
    tables = np.split(codes, np.cumsum([len(own) for own in found])[:-1])
    recoded = [dask.delayed(_recode)(block.rows, table) for block, table in zip(blocks, tables, strict=True)]
    return classes, np.bincount(codes, np.concatenate(counts)), recoded


def _vote(
    rule: VoteRule, classes: Array, scale: ClassScale, shares: bool, distances: Array, ids: Array
) -> tuple[Array]:
    places, codes = np.arange(ids.size).reshape(ids.shape), (ids % len(classes)).astype(np.int32).ravel()
    if shares:
        return (rule.shares(distances, places, codes, len(classes), scale),)
    return (classes.take(rule.winners(distances, places, codes, len(classes), scale)),)


def _count_right(predicted: Array, labels: Any, start: int) -> int:
    with rows_counted_from(start):
        true_classes, true = encode_labels(labels, len(predicted))
    check_classes(true_classes)
    classes, codes = encode_labels(predicted, None)
    _, shared, true_shared = merge_classes(classes, true_classes)
    return int(np.count_nonzero(shared[codes] == true_shared[true]))


def _global_rows(n_classes: int, distances: Array, ids: Array) -> tuple[Array, Array]:
    return distances, ids // n_classes


class _Fit(NamedTuple):
    shards: Shards
    classes: Array
    scale: ClassScale
    names: list[Any] | None


class KNNClassifier(Estimator):
    """`fastknn.KNNClassifier` over the rows of a Dask array.

    Results are Dask arrays for Dask queries, and NumPy arrays for any others.
    """

    __module__ = "fastknn.dask"
    _estimator_type = "classifier"
    _fit: _Fit | None = None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        temperature: float = 1.0,
        class_weight: ClassWeight = None,
        tie_break: str = "nearest",
        metric: str = "euclidean",
        p: float = 2,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.metric = metric
        self.p = p

    def fit(self, X: Any, y: Any) -> Self:
        """Build an index for each chunk of X. y is a Dask array in any chunks, or labels in memory."""
        self._options()
        table = as_table(X, "X")
        classes, counts, codes = _encode(y, table.chunks[0])
        check_classes(classes)
        scale = class_scale(self.class_weight, classes, counts)
        shards = Shards(table, self.metric, self.p, codes, len(classes))
        self._fit = _Fit(shards, classes, scale, column_names(X))
        return self

    def predict(self, X: Any) -> Any:
        """The winning label for each row of X."""
        return self._elect(X, shares=False)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._elect(X, shares=True)

    def score(self, X: Any, y: Any) -> float:
        """The share of the rows of X that are classified as y says."""
        predicted = self.predict(X)
        if not len(predicted):
            raise ValueError("score needs at least one row")
        if dask.is_dask_collection(predicted) and dask.is_dask_collection(y):
            labels = row_blocks(_label_chunks(y, predicted.chunks[0]))
            pairs = zip(row_blocks(predicted), labels, strict=True)
            count = dask.delayed(_count_right)
            right = sum(dask.compute(*(count(a.rows, b.rows, a.start) for a, b in pairs if a.length)))
        else:  # one of them fits in memory, so both do
            predicted, y = dask.compute(predicted, y, traverse=False)
            right = _count_right(predicted, y, 0)
        return float(right / len(predicted))

    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """(distances, indices) of the training rows nearest to each row of X, nearest first."""
        fit = self._fitted(X)
        k = as_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        found = fit.shards.neighbors(X, k, partial(_global_rows, len(fit.classes)))
        return found if return_distance else found[1]

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._fitted().classes

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _options(self) -> tuple[int, VoteRule]:
        rule = VoteRule(self.weights, self.temperature, self.tie_break, n_jobs=1)
        return as_count(self.n_neighbors, "n_neighbors"), rule

    def _fitted(self, queries: Any = None) -> _Fit:
        if self._fit is None:
            raise not_fitted(self)
        if self._fit.names is not None:
            check_column_names(queries, self._fit.names)
        return self._fit

    def _elect(self, X: Any, shares: bool) -> Any:
        fit, (k, rule) = self._fitted(X), self._options()
        like = np.empty((0, len(fit.classes))) if shares else fit.classes[:0]
        return fit.shards.answer(X, k, partial(_vote, rule, fit.classes, fit.scale, shares), [like])[0]
