"""The k-nearest-neighbour classifier and regressor."""

from collections.abc import Set
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastknn._labels import check_classes, encode_labels, merge_classes, tally_labels
from fastknn._model import KNNModel
from fastknn._targets import Labels, Targets
from fastknn._validation import as_targets
from fastknn._vote import ClassScale, ClassWeight, Weights

Array = NDArray[Any]


def _score_weights(sample_weight: object, n_rows: int) -> Array | None:
    if n_rows == 0:
        raise ValueError("score needs at least one row")
    if sample_weight is None:
        return None
    weights = as_targets(sample_weight, n_rows, "sample_weight")
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be 1-D and non-negative, and not all zero")
    return weights


class KNNClassifier(KNNModel[Labels]):
    """Classifies each row by a vote of its exact nearest training rows.

    n_neighbors: the number of voters, or "auto" to choose it by leave-one-out at fit.
    weights: "uniform", "distance" (1 / d), "softmax" (exp(-d / temperature)), or a function from a
        (queries, k) array of distances to weights of that shape.
    class_weight: None, "balanced", or a dict of label: weight that multiplies each class's votes.
    tie_break: "nearest" gives a tied vote to the class with the nearest member, "lowest" to the lowest label.
    metric, p, n_jobs: as for `Index`.
    standardize: scale each column to mean 0 and variance 1.
    n_components: search this many principal components, or enough for this share of the variance.
    """

    __module__ = "fastknn"  # pickles name the public home
    _estimator_type = "classifier"

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = 5,
        *,
        weights: Weights = "uniform",
        temperature: float = 1.0,
        class_weight: ClassWeight = None,
        tie_break: str = "nearest",
        metric: str = "euclidean",
        p: float = 2,
        standardize: bool = False,
        n_components: int | float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.metric = metric
        self.p = p
        self.standardize = standardize
        self.n_components = n_components
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object) -> Self:
        """Learn from the rows of X and their labels y, of any sortable type. Both are copied."""
        return self._start(X, lambda n_rows: Labels.of(tally_labels(y, n_rows), self.class_weight))

    def partial_fit(self, X: object, y: object, classes: object = None) -> Self:
        """Add rows. New classes may appear at any time; `classes` gives them their columns in advance.

        Extracted features, and the k of "auto", stay as the first call fitted them.
        """

        def declare(labels: Labels) -> Labels:
            if classes is None:
                return labels
            declared, _ = encode_labels(
                list(classes) if isinstance(classes, Set) else classes, None, "classes"
            )
            return labels.extended(declared, np.empty(0, int), self.class_weight)

        if self._fit is None:
            return self._start(
                X,
                lambda n_rows: declare(Labels.of(tally_labels(y, n_rows), self.class_weight, complete=False)),
            )
        fit, _ = self._ready()
        rows = fit.rows(X)
        new = encode_labels(y, len(rows))
        fit.grow(rows, lambda labels: declare(labels.extended(*new, self.class_weight)))
        return self

    def predict(self, X: object, *, progress: bool = False) -> Array:
        """The winning label for each row of X."""
        rule, distances, indices, y = self._search(X, progress)
        return y.classes.take(rule.winners(distances, indices, y.values, len(y.classes), y.scale))

    def predict_proba(self, X: object, *, progress: bool = False) -> NDArray[np.float64]:
        """Each class's share of the vote, in the order of `classes_`. A row's argmax is its prediction."""
        rule, distances, indices, y = self._search(X, progress)
        return rule.shares(distances, indices, y.values, len(y.classes), y.scale)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """The share of the rows of X that are classified as y says."""
        rule, distances, indices, known = self._search(X, False)
        weights = _score_weights(sample_weight, len(indices))
        classes, codes = encode_labels(y, len(indices))
        check_classes(classes)
        _, known_codes, true_codes = merge_classes(known.classes, classes)
        winners = rule.winners(distances, indices, known.values, len(known.classes), known.scale)
        return float(np.average(known_codes[winners] == true_codes[codes], weights=weights))

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._fitted().y.classes

    def _dump_y(self, y: Labels) -> dict[str, Any]:
        return {"codes": y.values, "classes": y.classes, "counts": y.counts, "class_scale": y.scale._asdict()}

    def _load_y(self, state: dict[str, Any]) -> Labels:
        codes, classes = np.asarray(state["codes"]), np.asarray(state["classes"])
        return Labels(codes, codes, classes, state["counts"], ClassScale(**state["class_scale"]))


class KNNRegressor(KNNModel[Targets]):
    """Predicts the weighted mean of the targets of each row's exact nearest training rows.

    The parameters are those of `KNNClassifier`, without `class_weight` and `tie_break`.
    """

    __module__ = "fastknn"
    _estimator_type = "regressor"

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = 5,
        *,
        weights: Weights = "uniform",
        temperature: float = 1.0,
        metric: str = "euclidean",
        p: float = 2,
        standardize: bool = False,
        n_components: int | float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.metric = metric
        self.p = p
        self.standardize = standardize
        self.n_components = n_components
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object) -> Self:
        """Learn from the rows of X and their targets y, (rows,) or (rows, outputs). Both are copied."""
        return self._start(X, lambda n_rows: Targets.of(as_targets(y, n_rows)))

    def partial_fit(self, X: object, y: object) -> Self:
        """Add rows. Extracted features, and the k of "auto", stay as the first call fitted them."""
        if self._fit is None:
            return self.fit(X, y)
        fit, _ = self._ready()
        rows = fit.rows(X)
        new = as_targets(y, len(rows))
        fit.grow(rows, lambda targets: targets.extended(new))
        return self

    def predict(self, X: object, *, progress: bool = False) -> NDArray[np.float64]:
        """The prediction for each row of X, with as many outputs as y had."""
        rule, distances, indices, y = self._search(X, progress)
        return rule.means(distances, indices, y.values)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """R squared, averaged over the outputs. A constant output scores 1 if predicted exactly, else 0."""
        predicted = self.predict(X)
        weights = _score_weights(sample_weight, len(predicted))
        true = self._fitted().y.matched(as_targets(y, len(predicted)))
        gaps = true - predicted
        shifted = true - true[0]  # exactly 0 for a constant output, whose mean may round
        # In units of the largest value, squares neither vanish nor overflow when weighted.
        unit = np.maximum(np.abs(gaps).max(axis=0), np.abs(shifted).max(axis=0)).clip(1e-300)
        residual, shifted = np.average((gaps / unit) ** 2, axis=0, weights=weights), shifted / unit
        spread = np.average(
            (shifted - np.average(shifted, axis=0, weights=weights)) ** 2, axis=0, weights=weights
        )
        return float(
            np.mean(np.where(spread > 0, 1 - residual / np.where(spread > 0, spread, 1), residual == 0))
        )

    def _dump_y(self, y: Targets) -> dict[str, Any]:
        return {"targets": y.values}

    def _load_y(self, state: dict[str, Any]) -> Targets:
        return Targets.of(np.asarray(state["targets"]))
