"""Selection and sorting by (distance, row), against NumPy: at each size where the method changes."""

import numpy as np
import pytest

from fastknn import Index
from fastknn._index import merge_neighbors
from tests import reference
from tests.core.problems import METRICS, check_query, check_self

pytestmark = pytest.mark.usefixtures("isa")

PATTERNS = {
    "distinct": lambda rng, n: rng.random(n),
    "rising": lambda rng, n: np.arange(n, dtype=float),
    "falling": lambda rng, n: np.arange(n, 0.0, -1),
    "valley": lambda rng, n: np.abs(np.arange(n) - n / 2),
    "zeros": lambda rng, n: np.zeros(n),
    "three values": lambda rng, n: rng.integers(3, size=n).astype(float),
    "one tie": lambda rng, n: np.maximum(rng.permutation(n), 1.0),
    "ulps apart": lambda rng, n: 1 + rng.integers(n, size=n) * 2.0**-52,
    "every magnitude": lambda rng, n: 10.0 ** rng.integers(-320, 150, n),
}


def first_pairs(distances, rows, k):
    order = np.lexsort((rows, distances))[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(rows, order, axis=1)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_merge_of_any_widths(pattern):
    rng = np.random.default_rng(0)
    for n in (1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 47, 48, 49, 50, 64, 65, 1000):
        distances = np.array([PATTERNS[pattern](rng, n) for _ in range(3)])
        rows = np.array([rng.permutation(n) for _ in range(3)], np.int64)
        cuts = np.sort(rng.integers(n + 1, size=3))
        parts = list(zip(np.hsplit(distances, cuts), np.hsplit(rows, cuts), strict=True))
        for k in {1, n // 2 + 1, n}:
            assert_same(merge_neighbors(parts, k), first_pairs(distances, rows, k))


@pytest.mark.parametrize("n", [32, 100])
def test_merge_tells_huge_row_numbers_apart(n):
    rng = np.random.default_rng(1)
    distances, rows = rng.integers(n, size=(1, n)).astype(float), 2**47 - 1 - rng.permutation(n)[None]
    assert_same(merge_neighbors([(distances, rows)], n), first_pairs(distances, rows, n))


def test_merge_leaves_its_parts_alone():
    distances, rows = np.array([[2.0, 1.0]]), np.array([[0, 1]])
    merge_neighbors([(distances, rows)], 2)
    assert (distances.tolist(), rows.tolist()) == ([[2, 1]], [[0, 1]])


def test_merge_of_no_queries():
    part = np.empty((0, 3)), np.empty((0, 3), np.int64)
    assert_same(merge_neighbors([part, part], 3), part)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_k_is_a_prefix_of_the_stable_sort(force, pattern):
    """From the origin, a row's one value is its distance, so the pattern is the order of the offers."""
    values = PATTERNS[pattern](np.random.default_rng(2), 3000)
    order = np.argsort(values, kind="stable")[None]
    for path in ("scan", "tree", "flat", "cells", "tree + repeats"):
        force(path)
        index = Index(values[:, None], metric="manhattan")
        for k in (1, 2, 16, 17, 32, 33, 100, 500, 501, 2999, 3000):
            assert_same(index.query([[0.0]], k), (values[order[:, :k]], order[:, :k]))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_pools_that_are_sorted_together(force, pattern):
    """Each query has other rows within reach, so the network's lanes differ in length and scale."""
    values = PATTERNS[pattern](np.random.default_rng(2), 2100)[:, None]
    Q = np.append(values[::110], [[0.0]], axis=0)
    for path, metric in (("scan", "manhattan"), ("flat", "euclidean")):
        force(path, 1)
        index, expected = Index(values, metric=metric), reference.query(values, Q, 2049, metric)
        for k in (32, 33, 64, 65, 700, 2048, 2049):
            assert_same(index.query(Q, k), [side[:, :k] for side in expected])


@pytest.mark.parametrize(("metric", "p"), METRICS[:5] + METRICS[-1:])
@pytest.mark.parametrize("path", ["tree", "tree + repeats"])
def test_reaches_that_jump_from_one_query_to_the_next(force, path, metric, p):
    """A tree search for many neighbours starts from a guess, which here is often too short, or exactly 0."""
    force(path, 2)
    rng = np.random.default_rng(5)
    spreads = np.array([0, 0, 1e-9, 1e-3, 0.1, 0.1])[:, None][members := rng.integers(6, size=250)]
    X = rng.uniform(-1, 1, (6, 2))[members] + spreads * rng.uniform(-1, 1, (250, 2))
    index = Index(X[:200], metric=metric, p=p)
    index.add(X[200:])
    check_query(X, np.vstack([X[:60], rng.uniform(-1, 1, (60, 2))]), 32, metric, p, index)
    for k, groups in ((40, None), (220, None), (35, members)):
        check_self(X, k, groups, metric, p, index)


@pytest.mark.parametrize("path", ["scan", "tree", "cells", "cells + repeats"])
def test_large_k_among_ties_on_several_threads(force, path):
    force(path, 3)
    rng = np.random.default_rng(3)
    X, Q = rng.integers(4, size=(30_000, 6)), rng.integers(4, size=(2, 6))
    index, (distances, indices) = Index(X), reference.query(X, Q, len(X))
    for k in (40, 4000, len(X)):
        assert_same(index.query(Q, k), (distances[:, :k], indices[:, :k]))


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", np.int32), ("cosine", np.float32), ("chebyshev", np.float16)]
)
@pytest.mark.parametrize("path", ["flat", "cells + repeats", "scan"])
def test_many_queries_that_share_their_rows(force, path, metric, dtype):
    """Each row is then read once for all its queries: measured by row, or scanned by column."""
    force(path, 2)
    rng = np.random.default_rng(4)
    X, Q = ((1000 * rng.normal(size=(n, 133))).astype(dtype) for n in (301, 170))
    index = Index(X, metric=metric)
    distances, indices = reference.query(X, Q, 30, metric)
    for k in (7, 30):
        assert_same(index.query(Q, k), (distances[:, :k], indices[:, :k]))
