"""The arrays: real sets from the folder named by FASTKNN_DATA, and seeded generated ones."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Arrays(NamedTuple):
    X: Array
    y: Array
    Q: Array
    y_true: Array


def shrunk(rows: int, queries: int, shrink: int) -> tuple[int, int]:
    """The sizes for a trial run, with rows enough for any case's k."""
    return max(rows // shrink, min(rows, 1_001)), max(queries // shrink, min(queries, 100))


@dataclass(frozen=True)
class Real:
    name: str
    dtype: str = "float32"
    queries: int | None = None
    standardized: bool = False
    radians: bool = False

    @property
    def path(self) -> Path:
        return Path(os.environ.get("FASTKNN_DATA", "")) / f"{self.name}.npz"

    def load(self, shrink: int = 1) -> Arrays:
        if not self.path.is_file():
            raise FileNotFoundError(f"FASTKNN_DATA names no folder with {self.path.name}")
        with np.load(self.path) as file:
            X, y, Q, y_true = (file[key] for key in ("X_train", "y_train", "X_test", "y_test"))
        if self.standardized:
            mean, spread = X.mean(axis=0), X.std(axis=0)
            X, Q = ((rows - mean) / np.where(spread, spread, 1) for rows in (X, Q))
        if self.radians:
            X, Q = np.radians(X), np.radians(Q)
        n, m = shrunk(len(X), self.queries or len(Q), shrink)
        X, Q = (np.ascontiguousarray(rows, self.dtype) for rows in (X[:n], Q[:m]))
        return Arrays(X, y[:n], Q, y_true[:m])


def normal(rng: np.random.Generator, n: int, d: int) -> Array:
    return rng.standard_normal((n, d), np.float32)


def uniform(rng: np.random.Generator, n: int, d: int) -> Array:
    return rng.random((n, d))


def clustered(rng: np.random.Generator, n: int, d: int) -> Array:
    count = int(rng.integers(3, 200))
    spread, member = rng.uniform(0.02, 0.5, (count, 1)).astype(np.float32), rng.integers(count, size=n)
    return np.asarray(normal(rng, count, d)[member] + spread[member] * normal(rng, n, d))


def heavy_tailed(rng: np.random.Generator, n: int, d: int) -> Array:
    """Student's t with two degrees of freedom, in columns of unequal scale."""
    return rng.standard_t(2, (n, d)) * rng.lognormal(size=d)


def low_rank(rng: np.random.Generator, n: int, d: int) -> Array:
    rank = int(rng.integers(1, max(1, min(d // 4, 32)), endpoint=True))
    return np.asarray(normal(rng, n, rank) @ normal(rng, rank, d) + 0.05 * normal(rng, n, d))


def surface(rng: np.random.Generator, n: int, d: int) -> Array:
    """A curved sheet of two or three dimensions."""
    rank = int(rng.integers(2, 4))
    return np.asarray(
        np.sin(3 * rng.random((n, rank), np.float32) @ normal(rng, rank, d) + normal(rng, 1, d))
    )


def repeated(rng: np.random.Generator, n: int, d: int) -> Array:
    """Each distinct row occurs 3 to 100 times on average."""
    distinct = normal(rng, max(2, n // int(rng.integers(3, 100))), d)
    return distinct[rng.integers(len(distinct), size=n)]


KINDS: dict[str, Callable[[np.random.Generator, int, int], Array]] = {
    "normal": normal,
    "uniform": uniform,
    "clustered": clustered,
    "heavy-tailed": heavy_tailed,
    "low-rank": low_rank,
    "surface": surface,
    "repeated": repeated,
}


def stored_as(values: Array, dtype: str) -> Array:
    """Floats as they are; integers spread over the type's range (at most +-30,000), outliers clipped."""
    if np.dtype(dtype).kind == "f":
        limit = np.finfo(np.float16).max
        return values.clip(-limit, limit, out=values).astype(dtype, copy=False)
    sample = values[:: max(1, len(values) // 1000)]
    if dtype == "bool":
        return np.asarray(values > np.median(sample))
    low, high = max(np.iinfo(dtype).min, -30_000), min(np.iinfo(dtype).max, 30_000)
    start, end = np.quantile(sample, (0.001, 0.999)).tolist()
    return np.asarray(np.rint(low + (values - start) * ((high - low) / (end - start))).clip(low, high), dtype)


@dataclass(frozen=True)
class Generated:
    """Rows and queries from one distribution, with random labels of three classes."""

    kind: str
    rows: int
    columns: int
    queries: int
    dtype: str = "float32"
    seed: int = 0
    radians: bool = False

    def load(self, shrink: int = 1) -> Arrays:
        rng = np.random.default_rng(self.seed)
        n, m = shrunk(self.rows, self.queries, shrink)
        values = KINDS[self.kind](rng, n + m, self.columns)
        if self.radians:
            values = np.tanh(values / 2) * (1.5, 3.0)
        values, labels = stored_as(values, self.dtype), rng.integers(3, size=n + m)
        return Arrays(values[:n], labels[:n], values[n:], labels[n:])
