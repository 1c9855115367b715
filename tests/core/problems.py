"""Seeded data of every awkward kind, and the comparison with the reference."""

import numpy as np

from fastknn import Index, _plan
from tests import reference

PATHS = (*_plan.PATHS, "tree + repeats", "cells + repeats", None)
METRICS = [
    ("euclidean", 2),
    ("cosine", 2),
    ("manhattan", 2),
    ("chebyshev", 2),
    ("minkowski", 1.2),
    ("minkowski", 2.5),
    ("minkowski", 3),
    ("minkowski", 4),
    ("minkowski", 200),
    ("haversine", 2),
]


def one_outlier(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.integers(n), rng.integers(d)] = 10.0 ** rng.choice([4, 20, 140])
    return X


def low_rank(rng, n, d):
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 1e-3 * rng.normal(size=(n, d))


KINDS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)).astype(np.float32),
    "ties": lambda rng, n, d: rng.integers(0, 3, (n, d), np.uint8),
    "bytes": lambda rng, n, d: rng.integers(-128, 128, (n, d), np.int8),
    "repeats": lambda rng, n, d: rng.normal(size=(7, d))[rng.integers(7, size=n)],
    "sparse": lambda rng, n, d: rng.random((n, d)) < 1 / d,
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "outlier": one_outlier,
    "scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-6, 7, d),
    "offset": lambda rng, n, d: (
        rng.normal(size=(n, d)) + 1.7e9 * (np.arange(n)[:, None] % 2) * (np.arange(d) == 0)
    ),
    "clusters": lambda rng, n, d: (
        rng.normal(size=(5, d))[rng.integers(5, size=n)] + 1e-9 * rng.normal(size=(n, d))
    ),
    "low rank": low_rank,
    "sorted": lambda rng, n, d: np.sort(rng.random((n, d)), axis=0)[::-1].astype(np.float16),
    "huge": lambda rng, n, d: rng.normal(size=(n, d)) * 1e149,
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.choice([-135, -145, -170, -310]),
    "row scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-140, 140, (n, 1)),
}


def draw(kind, seed, n, n_queries, d, metric="euclidean"):
    """Rows and queries of one kind. Some queries are rows."""
    rng = np.random.default_rng(seed)
    data = KINDS[kind](rng, n + n_queries, 2 if metric == "haversine" else d)
    if metric == "haversine":
        data = np.fmod(data.astype(np.float64), [np.pi / 2, 2 * np.pi])
    return data[:n], data[n - n_queries // 4 :][:n_queries] if n >= n_queries else data[n:]


def assert_answers(found, expected, table, metric):
    """Equal bit for bit; but for metrics that call libm, up to its last digits."""
    if metric not in ("minkowski", "haversine"):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        return
    distances, indices = found
    tolerance = {
        "rtol": 1e-7 if metric == "haversine" else 1e-12,
        "atol": 1e-160 if metric == "haversine" else 1e-320,
    }
    np.testing.assert_allclose(distances, expected[0], **tolerance)
    np.testing.assert_allclose(np.take_along_axis(table, indices, axis=1), distances, **tolerance)
    steps = np.diff(distances, axis=1)
    assert ((steps > 0) | ((steps == 0) & (np.diff(indices, axis=1) > 0))).all()


def check_query(X, Q, k, metric="euclidean", p=2, index=None):
    index = Index(X, metric=metric, p=p) if index is None else index
    table = reference.distances(X, Q, metric, p)
    assert_answers(index.query(Q, k), reference.nearest(table, k), table, metric)
    return index


def check_self(X, k, groups, metric, p, index):
    labels = np.arange(len(X)) if groups is None else groups
    table = np.where(labels[:, None] == labels, np.inf, reference.distances(X, X, metric, p))
    assert_answers(index.query_self(k, groups=groups), reference.nearest(table, k), table, metric)


def check_radius(Q, k, index):
    """With each radius at a reported neighbour's distance, the answer is a prefix of the full ranking."""
    distances, indices = index.query(Q, len(index))
    radii = distances[:, k - 1]
    inside = distances <= radii[:, None]
    expected = distances[inside], indices[inside], np.append(0, np.cumsum(inside.sum(axis=1)))
    for ours, theirs in zip(index.query_radius(Q, radii), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
