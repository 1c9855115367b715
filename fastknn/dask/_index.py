"""An index for each chunk, and the graph that queries them all.

query block --> search on each chunk's worker --> merges of FAN_IN results --> last merge and finish
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from fastknn import _index as core
from fastknn._validation import as_count, as_rows, check_column_names, column_names
from fastknn.dask._blocks import Block, as_table, row_blocks, rows_counted_from

Array = NDArray[Any]
Neighbors = tuple[NDArray[np.float64], NDArray[np.int64]]
Finish = Callable[[Array, Array], tuple[Array, ...]]

# A merge holds this many partial results at once. More would save few tasks.
FAN_IN = 8
# The most that a block of NumPy queries, or its result from one chunk, may weigh.
BLOCK_BYTES = 2**25
# The scheduler sends about this much in the time that a round of messages takes.
INLINE_BYTES = 2**24
# Fewer queries than this don't repay a task of their own.
MIN_BLOCK_ROWS = 256
# The core's merge holds ids as float64.
MAX_IDS = 2**53


class Shard:
    """One chunk's index, on its worker.

    A neighbour's id is `global row * n_codes + its code`. Ids sort as rows do, so a classifier's labels
    ride through the merges, and no machine needs them all.
    """

    def __init__(
        self, rows: Array, start: int, codes: Array | None, n_codes: int, metric: str, p: float
    ) -> None:
        with rows_counted_from(start):
            # One thread, as Dask runs a task on each of a worker's threads. No copy: chunks never change.
            self.index = core.Index(rows, metric=metric, p=p, n_jobs=1, copy=False)
        self.start, self.codes, self.n_codes = start, codes, n_codes

    def search(self, queries: Array, first_query: int, k: int) -> Neighbors:
        with rows_counted_from(first_query):
            distances, local = self.index.query(queries, min(k, len(self.index)))
        ids = local + self.start
        return distances, ids if self.codes is None else ids * self.n_codes + self.codes.take(local)

    def __sizeof__(self) -> int:
        """What Dask weighs when it decides which of two inputs to move."""
        return int(self.index.data.nbytes)


def _merge(k: int, *parts: Neighbors) -> Neighbors:
    return core.merge_neighbors(list(parts), min(k, sum(ids.shape[1] for _, ids in parts)))


def _conclude(finish: Finish, k: int, *parts: Neighbors) -> tuple[Array, ...]:
    return finish(*_merge(k, *parts))


def _unchanged(*found: Array) -> tuple[Array, ...]:
    return found


def _homes(futures: Sequence[Any]) -> dict[Any, Sequence[str]]:
    """The workers that hold each key."""
    return futures[0].client.who_has(futures) if futures else {}


def _preferably_on(workers: Sequence[str]) -> Any:
    """Unasked, Dask may move a chunk or an index to its task. If the worker is lost, another takes over."""
    return dask.annotate(workers=list(workers), allow_other_workers=True) if workers else nullcontext()


class Shards:
    """The built indexes of a table's chunks. `codes`, if given, has an array or a Delayed for each chunk."""

    def __init__(
        self, table: Any, metric: str, p: float, codes: Sequence[Any] = (), n_codes: int = 1
    ) -> None:
        self.n_rows, self.n_features = table.shape
        if not table.size:
            raise ValueError(f"X needs at least one row and one column, not shape {table.shape}")
        if self.n_rows * n_codes > MAX_IDS:
            raise ValueError(
                f"rows times classes ({self.n_rows:,} x {n_codes:,}) must not exceed {MAX_IDS:,}"
            )
        core.Index(np.zeros((1, self.n_features)), metric=metric, p=p)  # refuses bad options before any load
        homes, shards = _homes(distributed.futures_of(table)), []
        for chunk, (start, length, rows) in enumerate(row_blocks(table)):
            if length:
                with _preferably_on(homes.get(rows.key, ())):
                    own_codes = codes[chunk] if codes else None
                    shards.append(dask.delayed(Shard)(rows, start, own_codes, n_codes, metric, p))
        self._shards = dask.persist(*shards)
        self._futures = distributed.futures_of(self._shards)  # none, under a local scheduler
        for future in self._futures:
            distributed.wait(future)
            if future.status == "error":
                future.result()  # raises

    def answer(self, Q: Any, k: int, finish: Finish, like: Sequence[Array]) -> tuple[Any, ...]:
        """`finish(distances, ids)` over all of Q, in Dask arrays if Q is one. `like` has their types."""
        chunked = dask.is_dask_collection(Q)
        queries = as_table(Q, "Q") if chunked else as_rows(Q, "Q")
        if queries.shape[1] != self.n_features:
            raise ValueError(f"Q has {queries.shape[1]} columns, but the index has {self.n_features}")
        if k > self.n_rows:
            raise ValueError(f"k={k} is more than the {self.n_rows} rows of the index")
        homes = _homes(self._futures)
        blocks = row_blocks(queries) if chunked else self._cut(queries, k)
        searched = [self._partial_results(block, k, homes) for block in blocks]
        if not chunked and len(blocks) == 1:  # the last merge runs here, which saves a round of messages
            return _conclude(finish, k, *dask.compute(*searched[0]))
        results = [dask.delayed(_conclude)(finish, k, *parts) for parts in searched]
        if not chunked:
            return tuple(map(np.concatenate, zip(*dask.compute(*results), strict=True)))
        if self._futures:
            # Submitted now: optimising an array's graph would drop the placement, and indexes would move.
            results = list(dask.persist(*results))
        return tuple(
            da.concatenate(
                [
                    da.from_delayed(result[place], (block.length, *empty.shape[1:]), meta=empty)
                    for block, result in zip(blocks, results, strict=True)
                ]
            )
            for place, empty in enumerate(like)
        )

    def _cut(self, queries: Array, k: int) -> list[Block]:
        """As few blocks as keep every thread busy and every message small."""
        threads = sum(self._futures[0].client.nthreads().values()) if self._futures else CPU_COUNT
        for_threads = min(-(-threads // len(self._shards)), len(queries) // MIN_BLOCK_ROWS)
        for_size = -(-max(queries.nbytes, 16 * k * len(queries)) // BLOCK_BYTES)
        count = max(1, for_threads, for_size)
        # As a task of its own, a block reaches each worker once, but a round of messages later.
        send = np.asarray if queries.nbytes * len(self._shards) <= INLINE_BYTES else dask.delayed
        edges = [len(queries) * block // count for block in range(count + 1)]
        return [Block(start, stop - start, send(queries[start:stop])) for start, stop in pairwise(edges)]

    def _partial_results(self, block: Block, k: int, homes: dict[Any, Sequence[str]]) -> list[Any]:
        """The block's searches, merged down to at most FAN_IN."""
        parts = []
        for shard in self._shards:
            with _preferably_on(homes.get(shard.key, ())):
                parts.append(dask.delayed(Shard.search)(shard, block.rows, block.start, k))
        while len(parts) > FAN_IN:
            parts = [
                dask.delayed(_merge)(k, *parts[first : first + FAN_IN])
                for first in range(0, len(parts), FAN_IN)
            ]
        return parts

    def neighbors(self, Q: Any, k: int, finish: Finish = _unchanged) -> tuple[Any, Any]:
        distances, indices = self.answer(Q, k, finish, (np.empty((0, k)), np.empty((0, k), np.int64)))
        return distances, indices


class Index:
    """`fastknn.Index` over the rows of a Dask array. Builds an index for each chunk, on the workers."""

    __module__ = "fastknn.dask"

    def __init__(self, X: Any, *, metric: str = "euclidean", p: float = 2) -> None:
        self._shards = Shards(as_table(X, "X"), metric, p)
        self._names = column_names(X)
        self.metric, self.p, self.n_features = metric, p, self._shards.n_features

    def __len__(self) -> int:
        return int(self._shards.n_rows)

    def query(self, Q: Any, k: int = 1) -> tuple[Any, Any]:
        """(distances, indices) of each query's k nearest rows: Dask arrays if Q is one, else NumPy."""
        if self._names is not None:
            check_column_names(Q, self._names, "Q")
        return self._shards.neighbors(Q, as_count(k, "k"))
