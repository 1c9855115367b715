"""What the classifier and the regressor share: fitting, growing, searching and pickling."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from fastknn._curve import HeldOut, Scorer
from fastknn._features import Features, check_metric, fit_features
from fastknn._index import Index
from fastknn._protocol import Estimator, not_fitted
from fastknn._storage import FORMAT, check_format
from fastknn._targets import Labels, Targets
from fastknn._validation import (
    as_count,
    as_rows,
    as_training_rows,
    check_column_names,
    check_values,
    column_names,
)
from fastknn._vote import VoteRule, Weights

Array = NDArray[Any]
Neighbors = tuple[NDArray[np.float64], NDArray[np.int64]]
Y = TypeVar("Y", Labels, Targets)


@dataclass(slots=True)
class Fit(Generic[Y]):
    """All that `fit` learns. It is published by one assignment, so a failed fit changes nothing."""

    index: Index
    versions: tuple[Y, Y]  # the targets before and after the last attempt to add rows
    features: Features | None
    names: list[Any] | None
    chosen_k: int | None
    locks: dict[int, threading.Lock] = field(default_factory=dict)

    @property
    def n_columns(self) -> int:
        return self.index.n_features if self.features is None else len(self.features.mean)

    def rows(self, X: object) -> Array:
        """X as the index takes it."""
        if self.names is not None:
            check_column_names(X, self.names)
        rows = as_rows(X)
        if rows.shape[1] != self.n_columns:
            raise ValueError(f"X has {rows.shape[1]} columns, but the model was fitted on {self.n_columns}")
        return rows if self.features is None else self.features.transform(rows)

    def query(self, X: object, k: int, progress: bool) -> Neighbors:
        rows = self.rows(X)
        try:
            return self.index.query(rows, k, progress=progress)
        except ValueError as error:
            fault = error
        # The index calls its arguments k and Q, which the caller has never heard of.
        if k > len(self.index):
            raise ValueError(f"n_neighbors={k} is more than the {len(self.index)} training rows")
        check_values(rows, "X" if self.features is None else "X, after feature extraction,")
        raise fault

    def lock(self) -> threading.Lock:
        """Keeps writers apart. One for each process, as a fork may inherit a lock that nobody will free."""
        return self.locks.setdefault(os.getpid(), threading.Lock())

    def grow(self, rows: Array, extend: Callable[[Y], Y]) -> None:
        """Add rows and their targets, or neither: the targets count only once the index has the rows."""
        with self.lock():
            y = self.y
            self.versions = y, extend(y)
            self.index.add(rows)

    @property
    def y(self) -> Y:
        """Targets for every row that a finished search can have found."""
        n_rows = len(self.index)
        before, after = self.versions  # read second, so that they are no older than n_rows
        return after if len(after.values) == n_rows else before


def leave_out(index: Index, groups: Array | None, progress: bool, k: int) -> Iterator[HeldOut]:
    """Each row's k neighbours outside its own group."""
    yield HeldOut(slice(None), *index.query_self(k, groups=groups, progress=progress))


def _choose_k(index: Index, y: Labels | Targets, rule: VoteRule) -> int:
    """What select_k chooses by default, from an index that is already built."""
    if len(index) == 1:
        return 1
    scorer = Scorer(y, rule, "error" if isinstance(y, Labels) else "squared_error")
    curve = scorer.default_curve(partial(leave_out, index, None, False), len(index) - 1)
    return int(curve.ks[curve.errors.argmin()])


class KNNModel(Estimator, ABC, Generic[Y]):
    n_neighbors: int | Literal["auto"]
    weights: Weights
    temperature: float
    metric: str
    p: float
    standardize: bool
    n_components: int | float | None
    n_jobs: int | None

    _fit: Fit[Y] | None = None
    _rule: VoteRule | None = None

    @abstractmethod
    def _dump_y(self, y: Y) -> dict[str, Any]:
        """The targets as plain arrays."""

    @abstractmethod
    def _load_y(self, state: dict[str, Any]) -> Y:
        """The inverse of _dump_y."""

    def _new_rule(self) -> VoteRule:
        return VoteRule(*self._vote_options())

    def _vote_options(self) -> tuple[Weights, float, str, int | None]:
        """With n_neighbors, these are the parameters that need no refit."""
        return self.weights, self.temperature, getattr(self, "tie_break", "nearest"), self.n_jobs

    def _fitted(self) -> Fit[Y]:
        if self._fit is None:
            raise not_fitted(self)
        return self._fit

    def _ready(self) -> tuple[Fit[Y], VoteRule]:
        """The fit and the vote, brought up to date with parameters that changed since the last call."""
        fit, rule = self._fitted(), self._rule
        if rule is None or rule.options != self._vote_options():
            rule = self._new_rule()
            fit.index.n_jobs = self.n_jobs
            if fit.features is not None:
                fit.features.n_jobs = fit.index.n_jobs
            self._rule = rule
        return fit, rule

    def _is_auto(self) -> bool:
        if isinstance(self.n_neighbors, str) and self.n_neighbors != "auto":
            raise ValueError(f"n_neighbors must be an integer or 'auto', not {self.n_neighbors!r}")
        return isinstance(self.n_neighbors, str)

    def _k(self, fit: Fit[Y]) -> int:
        if type(self.n_neighbors) is int or not self._is_auto():
            return as_count(self.n_neighbors, "n_neighbors")
        if fit.chosen_k is None:
            raise ValueError("n_neighbors='auto' was set after fit: call fit again")
        return fit.chosen_k

    def _build(self, rows: Array, *, copy: bool) -> tuple[Features | None, Index]:
        check_metric(self.metric, self.standardize, self.n_components)
        features = fit_features(rows, self.standardize, self.n_components, self.n_jobs)
        if features is not None:
            rows, copy = features.transform(rows), False
        return features, Index(rows, metric=self.metric, p=self.p, n_jobs=self.n_jobs, copy=copy)

    def _start(self, X: object, read_y: Callable[[int], Y]) -> Self:
        rule, auto = self._new_rule(), self._is_auto()
        if not auto:
            as_count(self.n_neighbors, "n_neighbors")
        rows = as_training_rows(X)
        y = read_y(len(rows))
        features, index = self._build(rows, copy=True)
        chosen_k = _choose_k(index, y, rule) if auto else None
        self._fit, self._rule = Fit(index, (y, y), features, column_names(X), chosen_k), rule
        return self

    def _search(self, X: object, progress: bool) -> tuple[VoteRule, Array, Array, Y]:
        fit, rule = self._ready()
        distances, indices = fit.query(X, self._k(fit), progress)
        return rule, distances, indices, fit.y

    @overload
    def kneighbors(
        self,
        X: object = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
        *,
        progress: bool = ...,
    ) -> Neighbors: ...

    @overload
    def kneighbors(
        self,
        X: object = ...,
        n_neighbors: int | None = ...,
        *,
        return_distance: Literal[False],
        progress: bool = ...,
    ) -> NDArray[np.int64]: ...

    def kneighbors(
        self,
        X: object = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        progress: bool = False,
    ) -> Neighbors | NDArray[np.int64]:
        """(distances, indices) of the training rows nearest to each row of X, nearest first.

        Without X, each training row's neighbours among the others. Distances are between extracted
        features, if there are any.
        """
        fit, _ = self._ready()
        k = self._k(fit) if n_neighbors is None else as_count(n_neighbors, "n_neighbors")
        if X is None:
            found: Neighbors = fit.index.query_self(k, progress=progress)
        else:
            found = fit.query(X, k, progress)
        return found if return_distance else found[1]

    def prepare(self) -> Self:
        """Build the search structures now, so that no later call has to. Returns the estimator."""
        self._ready()[0].index.prepare()
        return self

    @property
    def n_neighbors_(self) -> int:
        """The k in use: `n_neighbors`, or the choice that "auto" made."""
        return self._k(self._fitted())

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen at fit."""
        return self._fitted().n_columns

    @property
    def n_components_(self) -> int:
        """The number of columns that are searched, after feature extraction."""
        return self._fitted().index.n_features

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return len(self._fitted().index)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names seen at fit, if they are all strings."""
        names = self._fitted().names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ is set only by a fit on a table with named columns")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in ("_fit", "_rule")}
        state = {"format": FORMAT, "attributes": attributes, "fit": None}
        if (fit := self._fit) is not None:
            with fit.lock():
                rows, y = fit.index.data, fit.y
            state["fit"] = {
                "rows": rows,
                "metric": fit.index.metric,
                "p": fit.index.p,
                "features": None if fit.features is None else fit.features.arrays(),
                "names": fit.names,
                "chosen_k": fit.chosen_k,
                **self._dump_y(y),
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])
        if (fit := state["fit"]) is not None:
            # No copy: the rows are the pickle's own, or a memory map that several processes share.
            index = Index(fit["rows"], metric=fit["metric"], p=fit["p"], n_jobs=self.n_jobs, copy=False)
            features = None if fit["features"] is None else Features(**fit["features"], n_jobs=self.n_jobs)
            y = self._load_y(fit)
            self._fit = Fit(index, (y, y), features, fit["names"], fit["chosen_k"])
