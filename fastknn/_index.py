"""Index: checks arguments, and keeps the segments that the engine searches."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastknn import _plan, _runtime
from fastknn._progress import progress_bar
from fastknn._storage import FORMAT, check_format
from fastknn._validation import (
    as_choice,
    as_count,
    as_group_codes,
    as_n_jobs,
    as_radii,
    as_rows,
    as_training_rows,
    check_column_names,
    column_names,
)

if TYPE_CHECKING:
    from fastknn._core.engine_portable import Queries, Searcher, Segment

Neighbors = tuple[NDArray[np.float64], NDArray[np.int64]]

MAX_ROWS = 2**31 - 1024  # the engine numbers a segment's rows in int32
MAX_COLUMNS = 1_000_000  # its allowances for rounding and overflow are proven up to here


class _Part(NamedTuple):
    """A segment before and after building. `born` and `review_at` are readings of Searcher.asked."""

    plain: Segment  # once its copies are linked, they stay so
    built: Segment
    born: float
    review_at: float
    borrowed: bool
    recipe: _plan.Recipe | None = None


class Index:
    """Exact nearest-neighbour search over the rows of X.

    Neighbours come in order of (distance, row index), with the same bits whatever the batch, the threads
    and the CPU. Any number of threads may query one index, also while another adds to it.

    metric: "euclidean", "cosine", "manhattan", "chebyshev", "minkowski" (with `p` >= 1) or "haversine"
        (latitude and longitude in radians).
    n_jobs: the most threads to use. None or -1 is every core that the process may use.
    copy: with False, X is searched in place (a memory map, say), and must not change afterwards.
    """

    __module__ = "fastknn"
    _p: float
    _n_jobs: int | None

    def __init__(
        self,
        X: ArrayLike,
        *,
        metric: str = "euclidean",
        p: float = 2,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self._metric = str(as_choice(metric, "metric", _runtime.engine.METRICS))
        if isinstance(p, bool) or not isinstance(p, (int, float, np.integer, np.floating)):
            raise TypeError(f"p must be a number, not {p!r}")
        if not p >= 1:
            raise ValueError(f"p must be at least 1, not {p}")
        if p != 2 and metric != "minkowski":
            raise ValueError(f"p={p} has no effect on metric={metric!r}: pass metric='minkowski'")
        self._p: float = float(p)
        self._n_jobs: int | None = as_n_jobs(n_jobs)
        rows = as_training_rows(X)
        if rows.shape[1] > MAX_COLUMNS:
            raise ValueError(f"X has {rows.shape[1]:,} columns, above the limit of {MAX_COLUMNS:,}")
        if metric == "haversine" and rows.shape[1] != 2:
            raise ValueError(f"haversine needs 2 columns (latitude, longitude), not {rows.shape[1]}")
        self._names = column_names(X)
        self._locks: dict[int, threading.RLock] = {}
        self._publish([self._part(rows, 0, 0, copy=bool(copy), borrowed=not copy)], 0)

    def __len__(self) -> int:
        return self._state[0].n_rows

    def __repr__(self) -> str:
        power = f", p={self._p:g}" if self._metric == "minkowski" else ""
        return f"<Index of {len(self):,} x {self.n_features:,}, metric={self._metric!r}{power}>"

    @property
    def metric(self) -> str:
        return self._metric

    @property
    def p(self) -> float:
        return self._p

    @property
    def n_features(self) -> int:
        return int(self._state[1][0].plain.rows.shape[1])

    @property
    def n_jobs(self) -> int | None:
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._n_jobs = as_n_jobs(n_jobs)

    @property
    def data(self) -> NDArray[Any]:
        """The rows, read-only, in the dtype they came in. After `add`, this joins them into a new array."""
        rows = _joined(self._state[1]).view()
        rows.setflags(write=False)
        return rows

    def query(self, Q: ArrayLike, k: int = 1, *, progress: bool = False) -> Neighbors:
        """The (distances, indices) of each query's k nearest rows, both of shape (len(Q), k)."""
        if not progress and (found := self._state[0].query_if_plain(Q, k, self._n_jobs)):
            return found
        queries, k = self._rows(Q, "Q"), as_count(k, "k")
        if k > len(self):
            raise ValueError(f"k={k} is more than the {len(self)} rows of the index")
        checked = self._state[0].checked(queries, self._n_jobs)  # a bad query shouldn't wait for a build
        distinct = self._state[0].count_distinct(checked, self._n_jobs)
        with progress_bar(len(queries), "query") if progress else nullcontext() as report:
            return self._searcher_for(distinct, k, checked).query(checked, k, self._n_jobs, report)

    def query_self(self, k: int, *, groups: ArrayLike | None = None, progress: bool = False) -> Neighbors:
        """Each row's k nearest among the other rows or, with a label per row, among the other groups."""
        k, codes, largest = as_count(k, "k"), None, 1
        with self._lock():  # so that no row is added between checking the groups and taking the searcher
            n = len(self)
            if groups is not None:
                codes = as_group_codes(groups, n)
                largest = int(np.bincount(codes).max())
            if k > n - largest:
                others = "other rows" if codes is None else "rows outside the largest group"
                raise ValueError(f"k={k} is more than the {n - largest} {others}, of {n} in the index")
            searcher = self._searcher_for(n, k, None)
        letters = _plan.mailbox_size(searcher, k, codes, self._metric, self._n_jobs)
        with progress_bar(n, "query") if progress else nullcontext() as report:
            return searcher.query_self(k, codes, letters, self._n_jobs, report)

    def query_radius(
        self, Q: ArrayLike, radius: ArrayLike, *, progress: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
        """The rows at most `radius` from each query, nearest first, as (distances, indices, offsets).

        Query i's are at offsets[i]:offsets[i + 1]. `radius` is one number, or one for each query.
        """
        queries = self._rows(Q, "Q")
        radii = as_radii(radius, len(queries))
        checked = self._state[0].checked(queries, self._n_jobs)
        with progress_bar(len(queries), "query") if progress else nullcontext() as report:
            return self._searcher_for(len(queries), 0, checked).query_radius(
                checked, radii, self._n_jobs, report
            )

    def add(self, X: ArrayLike) -> None:
        """Copy more rows in. They take the next indices. If this fails, the index is as it was."""
        rows = self._rows(X, "X")
        if not len(rows):
            return
        with self._lock():
            searcher, earlier = self._state
            parts = [*earlier, self._part(rows, searcher.n_rows, searcher.asked, copy=True)]
            # Each segment is kept over twice the size of the next. So there are at most log2(n) of them,
            # and a row is copied and built over O(log n) times.
            cut, size = len(parts) - 1, len(rows)
            while cut and not parts[cut - 1].borrowed and len(parts[cut - 1].plain.rows) <= 2 * size:
                cut -= 1
                size += len(parts[cut].plain.rows)
            if cut < len(parts) - 1:
                first = parts[cut].plain.first
                parts[cut:] = [self._part(_joined(parts[cut:]), first, searcher.asked, copy=False)]
            self._publish(parts, searcher.asked)

    def prepare(self) -> Self:
        """Build now all that queries would otherwise build once they repay it. Returns the index."""
        self._review(math.inf, _plan.Call())
        return self

    def __getstate__(self) -> dict[str, Any]:
        options = {"metric": self._metric, "p": self._p, "n_jobs": self._n_jobs}
        return {"format": FORMAT, "rows": self.data, "names": self._names, **options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        Index.__init__(
            self, state["rows"], metric=state["metric"], p=state["p"], n_jobs=state["n_jobs"], copy=False
        )
        self._names = state.get("names")

    def _lock(self) -> threading.RLock:
        """One for each process: a forked child may have inherited a lock that no thread of its holds."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _rows(self, X: ArrayLike, name: str) -> NDArray[Any]:
        if self._names is not None:
            check_column_names(X, self._names, name)
        rows = as_rows(X, name)
        if rows.shape[1] != self.n_features:
            raise ValueError(f"{name} has {rows.shape[1]} columns, but the index has {self.n_features}")
        return rows

    def _part(
        self, rows: NDArray[Any], first: int, asked: float, *, copy: bool, borrowed: bool = False
    ) -> _Part:
        if first + len(rows) > MAX_ROWS:
            raise ValueError(f"{first + len(rows):,} rows are above the limit of {MAX_ROWS:,} in one index")
        plain = _runtime.engine.Segment(rows, self._metric, self._p, first, copy, self._n_jobs)
        return _Part(plain, plain, asked, asked + _plan.first_review(plain), borrowed)

    def _publish(self, parts: Sequence[_Part], asked: float) -> None:
        """Switch to these parts in one step. Calls under way keep the searcher they have."""
        searcher = _runtime.engine.Searcher(part.built for part in parts)
        searcher.asked, searcher.review_at = asked, min(part.review_at for part in parts)
        self._state: tuple[Searcher, tuple[_Part, ...]] = searcher, tuple(parts)

    def _searcher_for(self, n_queries: int, k: int, queries: Queries | None) -> Searcher:
        """k is 0 for a radius, and the queries None for the index's own rows."""
        weight = self._state[0].weight(n_queries, k)
        if self._state[0].asked + weight > self._state[0].review_at:
            call = _plan.Call(n_queries, k, queries is None, queries) if k else _plan.Call()
            self._review(self._state[0].asked + weight, call)
        searcher = self._state[0]
        searcher.asked += weight
        return searcher

    def _review(self, expected: float, call: _plan.Call) -> None:
        """Rebuild each part whose structure `expected` queries have outgrown."""
        with self._lock():
            for i, born in [(i, p.born) for i, p in enumerate(self._state[1]) if expected > p.review_at]:
                try:
                    self._rebuild(i, expected - born, call)
                except MemoryError:  # a scan needs none; try again later
                    if expected == math.inf:
                        raise
                    self._revise(i, review_at=born + 4 * (expected - born))

    def _rebuild(self, i: int, asked: float, call: _plan.Call) -> None:
        part = self._state[1][i]
        plain, plan = _plan.choose(part.plain, asked, call, self._n_jobs)
        review_at, built = part.born + plan.review_at, part.built
        if plain is not part.plain or plan.recipe is None or plan.recipe != part.recipe:
            del part, built  # the old structure goes first, so that memory never holds two large ones
            self._revise(i, plain=plain, built=plain, recipe=None)
            built = _plan.build(plan, self._n_jobs)
        elif built.doubt != plan.segment.doubt:
            built = built.with_doubt(plan.segment.doubt)
        self._revise(i, built=built, recipe=plan.recipe, review_at=review_at)

    def _revise(self, i: int, **changes: Any) -> None:
        searcher, parts = self._state
        self._publish([*parts[:i], parts[i]._replace(**changes), *parts[i + 1 :]], searcher.asked)


def _joined(parts: Sequence[_Part]) -> NDArray[Any]:
    arrays = [part.plain.rows for part in parts]
    if len(arrays) == 1:
        return arrays[0]
    width, done = arrays[0].shape[1], 0
    joined, step = np.empty((sum(map(len, arrays)), width), np.result_type(*arrays)), 2**22 // width
    for rows in arrays:
        for start in range(0, len(rows), step):  # in blocks, as Ctrl-C waits for each
            block = rows[start : start + step]
            joined[done : done + len(block)] = block
            done += len(block)
    return joined


def merge_neighbors(parts: Iterable[Neighbors], k: int) -> Neighbors:
    """The first k by (distance, index) of several answers to the same queries, from different rows."""
    distances, rows = (np.concatenate(side, axis=1, dtype=np.float64) for side in zip(*parts, strict=True))
    distances, rows = np.ascontiguousarray(distances), np.ascontiguousarray(rows)
    _runtime.engine.first_of_pairs(distances, rows, k)
    return distances[:, :k].copy(), rows[:, :k].astype(np.int64)
