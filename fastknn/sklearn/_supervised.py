"""The drop-in classifier and regressor."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from fastknn._labels import encode_labels
from fastknn._validation import as_rows
from fastknn._vote import VoteRule
from fastknn.sklearn._search import EngineSearch

Array = NDArray[Any]


def _is_column_of(y: Any, kinds: str) -> bool:
    """Whether y is a 1-D array or Series of one of these NumPy kinds."""
    return isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in kinds and y.ndim == 1


class EngineVote(EngineSearch):
    def fit(self, X: Any, y: Any) -> Any:
        """Index the rows of X, and keep their targets y. Returns the estimator."""
        self._check_params()
        return self._fit(X, y)

    def _takes_targets(self, y: Any) -> bool:
        return y is not None and not issparse(y)

    def _checked_targets(self, rows: Array, y: Any) -> Array:
        is_plain = _is_column_of(y, "biuU") or (_is_column_of(y, "f") and np.isfinite(np.asarray(y)).all())
        if is_plain and len(y) == len(rows):
            return np.asarray(y)
        checked: Array = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        check_consistent_length(rows, checked)
        return checked

    def _vote(self, X: Any, count: Callable[[VoteRule, Array, Array], Any]) -> Any:
        """`count(rule, distances, indices)`, or None if the vote is the parent's."""
        if self._index is None:
            return None
        distances, indices = self.kneighbors(X)
        weights = "uniform" if self.weights is None else self.weights
        try:
            return count(VoteRule(weights, tie_break="lowest", n_jobs=self.n_jobs), distances, indices)
        except ValueError:
            if callable(weights):  # scikit-learn accepts negative weights, and has its own error for zeros
                return None
            raise


class KNeighborsClassifier(EngineVote, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier` on fastknn. `engine_` says which of the two runs."""

    __module__ = "fastknn.sklearn"  # pickles name the public home

    def _fit_targets(self, rows: Array, y: Any) -> None:
        y = self._checked_targets(rows, y)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Please use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
            y = y[:, 0]
        # scikit-learn's check sorts y, so it sees the whole of y only where it may have something to say.
        table = y.reshape(len(y), -1)
        if y.dtype.kind not in "biufU":
            check_classification_targets(table[:1])
        classes, codes = zip(*(encode_labels(column, None) for column in table.T), strict=True)
        if any(2 * len(c) > len(y) or (c.dtype.kind == "f" and (c % 1).any()) for c in classes):
            check_classification_targets(table)
        self.outputs_2d_ = y.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.stack(codes).T if self.outputs_2d_ else codes[0]  # each output's codes are contiguous

    def _each_output(self, X: Any, count: Callable[[VoteRule, Array, Array, Array, Array], Array]) -> Any:
        def count_all(rule: VoteRule, distances: Array, indices: Array) -> Any:
            if not self.outputs_2d_:
                return count(rule, distances, indices, self._y, self.classes_)
            return [count(rule, distances, indices, *y) for y in zip(self._y.T, self.classes_, strict=True)]

        return self._vote(X, count_all)

    def predict(self, X: Any) -> Any:
        labels = self._each_output(X, _labels)
        if labels is None:
            return super().predict(X)
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels

    def predict_proba(self, X: Any) -> Any:
        shares = self._each_output(X, _shares)
        return super().predict_proba(X) if shares is None else shares

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        predicted = self.predict(X)
        # For whole numbers, accuracy_score's checks find nothing, and take longer than a small search.
        plain = _is_column_of(y, "biu") and _is_column_of(predicted, "biu") and len(y) == len(predicted)
        if plain and sample_weight is None:
            return float(np.mean(predicted == np.asarray(y)))
        return accuracy_score(y, predicted, sample_weight=sample_weight)


def _labels(rule: VoteRule, distances: Array, indices: Array, codes: Array, classes: Array) -> Array:
    return classes.take(rule.winners(distances, indices, codes, len(classes)))


def _shares(rule: VoteRule, distances: Array, indices: Array, codes: Array, classes: Array) -> Array:
    return rule.shares(distances, indices, codes, len(classes))


class KNeighborsRegressor(EngineVote, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor` on fastknn. `engine_` says which of the two runs."""

    __module__ = "fastknn.sklearn"

    def _fit_targets(self, rows: Array, y: Any) -> None:
        y = self._checked_targets(rows, y)
        if y.dtype.kind == "O":
            y = as_rows(y.reshape(len(y), -1), "y").reshape(y.shape)
        self._y = np.array(y, np.float64 if y.dtype.kind in "biuf" else None, order="C")
        # scikit-learn's plain mean keeps the precision of y, and its weighted mean is float64.
        self._mean_dtype = y.dtype if y.dtype.kind == "f" else self._y.dtype

    def predict(self, X: Any) -> Any:
        if self._index is None or self._y.dtype != np.float64:  # durations, say
            return super().predict(X)
        means = self._vote(X, lambda rule, distances, indices: rule.means(distances, indices, self._y))
        if means is None:
            return super().predict(X)
        return means.astype(self._mean_dtype, copy=False) if self.weights in (None, "uniform") else means
