"""The mixin that puts an Index behind scikit-learn's neighbour estimators.

It answers only what the engine covers. Every other call, the invalid ones too, goes on to the scikit-learn
class behind it, so that errors and warnings are scikit-learn's own.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import assert_all_finite, validate_data

from fastknn._index import Index
from fastknn._storage import FORMAT, check_format
from fastknn._validation import as_rows, column_names

Found = TypeVar("Found")

_METRICS = {
    **{name: name for name in ("euclidean", "manhattan", "chebyshev", "cosine", "haversine")},
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_PLAIN = frozenset((int, float, str, type(None)))


@lru_cache(maxsize=256, typed=True)
def _are_valid(kind: Any, /, **params: Any) -> bool:
    try:
        validate_parameter_constraints(kind._parameter_constraints, params, kind.__name__)
    except ValueError:
        return False
    return True


def _plain_rows(X: Any) -> NDArray[Any] | None:
    """X as an array, if it plainly is a table of numbers."""
    if type(X) in (np.ndarray, list) or (hasattr(X, "columns") and not hasattr(X, "sparse")):
        try:
            rows = as_rows(X)
        except (TypeError, ValueError):
            return None
        if rows.size:
            return rows
    return None


def _are_numbers(rows: Any) -> bool:
    """scikit-learn's check also lets by sparse rows, dates and durations."""
    return isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"


class EngineSearch(NeighborsBase):
    """Goes before a scikit-learn neighbour estimator in a list of bases."""

    _index: Index | None = None
    _fit_X: Any

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        """Cached, as every `fit` and `clone` would otherwise inspect the constructor's signature."""
        return super()._get_param_names()

    def _check_params(self) -> None:
        """scikit-learn's check can outlast a small fit, so its verdict on plain values is remembered."""
        kind: type = type(self)
        params = {name: getattr(self, name) for name in self._get_param_names()}
        accepted = _PLAIN.issuperset(map(type, params.values())) and _are_valid(kind, **params)
        if not accepted and not get_config()["skip_parameter_validation"]:
            self._validate_params()

    def _fit(self, X: Any, y: Any = None) -> Self:
        before = vars(self).copy()
        try:
            self._index = self._fit_engine(X, y)
            if self._index is None:
                super()._fit(X, y)
        except BaseException:
            self.__dict__ = before
            raise
        self.engine_ = "sklearn" if self._index is None else "fastknn"
        return self

    def _effective_metric(self) -> tuple[str, dict[str, Any]] | None:
        """The metric and its parameters as scikit-learn reports them, if the engine covers it."""
        extra = dict(self.metric_params or {})
        if self.metric != "minkowski":
            covered = isinstance(self.metric, str) and self.metric in _METRICS and not extra
            return (self.metric, {}) if covered else None
        p, w = extra.pop("p", self.p), extra.pop("w", None)
        if extra or w is not None or p is None or not p >= 1:
            return None
        return (_NAMED_POWERS[p], {}) if p in _NAMED_POWERS else ("minkowski", {"p": p, "w": None})

    def _fit_engine(self, X: Any, y: Any) -> Index | None:
        """Set the attributes that scikit-learn's `_fit` would, with an Index in place of its tree."""
        metric = self._effective_metric()
        if isinstance(X, EngineSearch) and X._index is not None:
            X = X._fit_X
        if metric is None or issparse(X) or isinstance(X, KDTree | BallTree | NeighborsBase):
            return None
        if not self._takes_targets(y) or not _are_numbers(rows := self._validated(X, reset=True)):
            return None
        self.effective_metric_, self.effective_metric_params_ = metric
        index = self._attempt(self._new_index, rows, True)
        if index is not None:
            self._fit_targets(rows, y)
            self._check_algorithm_metric()
            # "brute" lets the parent answer a sparse query from these same rows.
            self._fit_X, self._fit_method, self._tree = index.data, "brute", None
            self.n_samples_fit_ = len(index)
        return index

    def _new_index(self, rows: NDArray[Any], copy: bool) -> Index:
        metric = _METRICS.get(self.effective_metric_, self.effective_metric_)
        p = self.effective_metric_params_.get("p", 2)
        return Index(rows, metric=metric, p=p, n_jobs=self.n_jobs, copy=copy)

    def _takes_targets(self, y: Any) -> bool:
        return True

    def _fit_targets(self, rows: NDArray[Any], y: Any) -> None:
        """Check and keep y, if the estimator has a use for it."""

    def _validated(self, X: Any, reset: bool) -> Any:
        """scikit-learn's `validate_data`, less its copy and its pass over the values: the engine has both."""
        rows = _plain_rows(X)
        if rows is None:
            return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        names = column_names(X)
        if reset:
            self.n_features_in_ = rows.shape[1]
            if names and len({name for name in names if type(name) is str}) == len(names):
                self.feature_names_in_ = np.array(names, object)
        fitted = getattr(self, "feature_names_in_", None)
        if rows.shape[1] != self.n_features_in_ or names != (None if fitted is None else fitted.tolist()):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return rows

    def _attempt(self, call: Callable[..., Found], rows: NDArray[Any], *args: Any) -> Found | None:
        """`call(rows, *args)`, or None for angles beyond the engine's range, which scikit-learn accepts."""
        try:
            return call(rows, *args)
        except ValueError:
            assert_all_finite(rows, estimator_name=type(self).__name__, input_name="X")
            if self.effective_metric_ == "haversine":
                return None
            raise

    def _ready_index(self) -> Index | None:
        index = self._index
        if index is not None and index.n_jobs != self.n_jobs:
            index.n_jobs = self.n_jobs
        return index

    def _query(self, search: Callable[..., Found], X: Any, reach: Any) -> Found | None:
        """`search(X, reach)`, or None if the call is the parent's."""
        rows = self._validated(X, reset=False)
        if _are_numbers(rows):
            return self._attempt(search, rows, reach)
        if issparse(rows) and self.algorithm in ("kd_tree", "ball_tree"):
            raise ValueError(f"{self.algorithm} does not work with sparse matrices: set algorithm='brute'")
        return None

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        index, found = self._ready_index(), None
        k: Any = self.n_neighbors if n_neighbors is None else n_neighbors
        if index is not None and isinstance(k, (int, np.integer)) and 0 < k <= len(index) - (X is None):
            found = index.query_self(int(k)) if X is None else self._query(index.query, X, int(k))
        if found is None:
            return super().kneighbors(X, n_neighbors, return_distance)
        return found if return_distance else found[1]

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "format": FORMAT}
        state.pop("_index", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        super().__setstate__({name: value for name, value in state.items() if name != "format"})
        if state.get("engine_") == "fastknn":
            # No copy: the rows are the pickle's own, or a memory map that several processes share.
            self._index = self._new_index(self._fit_X, copy=False)
            self._fit_X = self._index.data
