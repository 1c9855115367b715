"""The drop-in search, transformer and graph function."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn import neighbors
from sklearn.neighbors import kneighbors_graph as parent_graph
from sklearn.neighbors._base import KNeighborsMixin
from sklearn.utils import check_array
from sklearn.utils._param_validation import validate_params

from fastknn.sklearn._search import EngineSearch

Array = NDArray[Any]


def _split(values: Array, offsets: Array) -> Array:
    """An array of arrays, one for each query."""
    pieces = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(pieces, object, len(offsets) - 1)


class NearestNeighbors(EngineSearch, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors` on fastknn. `engine_` says which of the two runs."""

    __module__ = "fastknn.sklearn"  # pickles name the public home

    def fit(self, X: Any, y: Any = None) -> Any:
        """Index the rows of X; y is ignored. Returns the estimator."""
        self._check_params()
        return self._fit(X)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        index, found = self._ready_index(), None
        reach = self.radius if radius is None else radius
        if index is not None and (return_distance or not sort_results):
            found = (
                index.query_radius(index.data, reach)
                if X is None
                else self._query(index.query_radius, X, reach)
            )
        if found is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        distances, indices, offsets = found
        if X is None:
            own = np.flatnonzero(indices == np.arange(len(offsets) - 1).repeat(np.diff(offsets)))
            distances, indices = np.delete(distances, own), np.delete(indices, own)
            offsets = offsets - own.searchsorted(offsets)
        if not sort_results:  # scikit-learn's callers expect the order of the rows
            graph = csr_array((distances, indices, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))
            graph.sort_indices()
            distances, indices = graph.data, graph.indices.astype(np.intp, copy=False)
        pieces = _split(indices, offsets)
        return (_split(distances, offsets), pieces) if return_distance else pieces


class KNeighborsTransformer(EngineSearch, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer` on fastknn. `engine_` says which of the two runs.

    In the graph of the training rows, each row's own entry comes first, even among duplicates.
    """

    __module__ = "fastknn.sklearn"

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        distances, indices = super().kneighbors(X, n_neighbors)
        if X is not None and len(indices) == self.n_samples_fit_ and self.metric != "precomputed":
            late = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
            if len(late) and self._is_training_data(X):
                indices[late] = _own_first(distances[late], indices[late], late[:, None])
        return (distances, indices) if return_distance else indices

    def _is_training_data(self, X: Any) -> bool:
        rows = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        if issparse(rows) or issparse(self._fit_X):
            return not (rows != self._fit_X).sum()
        return np.array_equal(rows, self._fit_X, equal_nan=self._index is None)


def _own_first(distances: Array, indices: Array, own: Array) -> Array:
    """Move each row's own index to the front of its ties. If they crowded it out, it replaces the last."""
    is_own = indices == own
    is_own[:, -1] = True
    place = is_own.argmax(axis=1, keepdims=True)
    tied = np.take_along_axis(distances, place, axis=1) == distances[:, :1]
    return np.where(tied & (np.arange(indices.shape[1]) <= place), np.hstack([own, indices[:, :-1]]), indices)


@validate_params(parent_graph._skl_parameter_constraints, prefer_skip_nested_validation=False)
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.kneighbors_graph` on fastknn."""
    options = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    if not isinstance(X, KNeighborsMixin):
        X = KNeighborsTransformer(n_neighbors=n_neighbors, **options).fit(X)
    return parent_graph(X, n_neighbors, mode=mode, include_self=include_self, **options)
