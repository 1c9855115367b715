"""Queries that rank a small table in float32 lanes: their answers, and the worst cases of those ranks."""

import numpy as np
import pytest

from fastknn import Index
from tests.core.problems import KINDS, METRICS, check_query, check_self, draw

pytestmark = pytest.mark.usefixtures("isa")

NORMS = [("euclidean", 2), ("chebyshev", np.inf), ("manhattan", 1)]


@pytest.fixture(autouse=True)
def ranking(force):
    force("podium", 2)


def passes_over_the_table(index, Q, k):
    """For each query: 1 if the podium answers it, and 2 if it has to scan as well."""
    index.query(Q[:1], k)
    searcher = index._state[0]
    before = searcher.work[0]
    index.query(Q, k)
    return (searcher.work[0] - before) / len(Q) / len(index)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data(force, kind):
    for seed, (metric, p) in enumerate(METRICS[:4] * 2):
        force("podium + repeats" if seed % 3 == 0 else "podium", 2)
        X, Q = draw(kind, seed, 97 + seed, 43, (1, 3, 4, 9, 20)[(seed + len(kind)) % 5], metric)
        check_query(X, Q, (1, 5, 49)[(seed + len(kind)) % 3], metric, p)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("d", [2, 30])
def test_it_answers_ordinary_queries_itself(rng, metric, d):
    X, Q = (1e-40 * (rng.normal(size=(n, d)) + (0 if metric == "cosine" else 1e6)) for n in (150, 300))
    assert passes_over_the_table(Index(X, metric=metric), Q, 3) < 1.05


def test_tight_clusters_go_from_products_to_gaps(rng):
    centres = 1000 * rng.normal(size=(4, 12))
    X, Q = (centres[rng.integers(4, size=n)] + rng.normal(size=(n, 12)) for n in (120, 1000))
    index = Index(X, n_jobs=1)
    assert passes_over_the_table(index, Q, 2) < 1.2
    check_query(X, Q[:200], 2, index=index)


def test_every_size_of_table_up_to_two_tiles(rng):
    for n in range(2, 18):
        for d in (2, 5):
            check_query(rng.normal(size=(n, d)), rng.normal(size=(33, d)), 1 + n // 3)


def test_query_self_with_copies_and_zero_vectors(rng):
    X = rng.normal(size=(90, 4))[rng.integers(90, size=100)]
    X[::17] = 0
    for metric in ("euclidean", "cosine"):
        for k in (1, 48):
            check_self(X, k, None, metric, 2, Index(X, metric=metric))


@pytest.mark.parametrize(("metric", "norm"), NORMS)
@pytest.mark.parametrize("spacing", [1e-2, 1e-3, 1e-4, 1e-7])
def test_rows_about_a_unit_of_rank_apart(rng, metric, norm, spacing):
    X = rng.normal(size=(1100, 3))
    X *= rng.uniform(1, 1 + spacing, (1100, 1)) / np.linalg.norm(X, norm, axis=1, keepdims=True)
    X[np.arange(1100) % 150 > 0] *= 3  # the near rows differ widely in their positions
    for k in (1, 4):
        check_query(X, spacing * rng.normal(size=(40, 3)), k, metric)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "manhattan"])
@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("offset", [3e2, 3e3, 1e6, 1e7, 1e8])
def test_a_cluster_that_float32_can_barely_resolve(rng, metric, d, offset):
    X = rng.normal(size=(60, d))
    X[-12:] += offset
    check_query(X, offset + rng.normal(size=(64, d)), 1, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("scale", [1e6, 1e15, 1e17, 1e22, 1e23, 1e44, 1e140])
def test_a_far_query_and_a_far_row(rng, metric, d, scale):
    X, Q = rng.normal(size=(21, d)), rng.normal(size=(40, d))
    check_query(X, scale * Q, 2, metric)
    X[-1] *= scale
    check_query(X, Q, 1, metric)


def test_directions_too_close_for_float64_squares(rng):
    X, Q = (np.column_stack([np.full(n, 1e100), 1e-65 * rng.uniform(1, 2, n)]) for n in (30, 20))
    check_query(X, Q, 2, "cosine")
