"""Queries that search a tree sixteen at a time: their answers, and the worst cases of their float32 ranks."""

import numpy as np
import pytest

from fastknn import Index
from tests.core.problems import KINDS, METRICS, check_query, check_self, draw

pytestmark = pytest.mark.usefixtures("isa")


@pytest.fixture(autouse=True)
def flocking(force):
    force("flocks", 2)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data(force, kind):
    for seed, (metric, p) in enumerate([*METRICS[:4], METRICS[-1]] * 2):
        force("flocks + repeats" if seed % 3 == 0 else "flocks", 2)
        X, Q = draw(kind, seed, 200, 43, (1, 2, 3, 5, 8, 9, 17, 32)[(seed + len(kind)) % 8], metric)
        check_query(X, Q, (1, 5, 40)[(seed + len(kind)) % 3], metric, p)


def test_later_segments_and_query_self(rng):
    X = rng.random((300, 2))
    index = Index(X[:250])
    index.add(X[250:])
    for k in (1, 95, 96):
        check_self(X, k, None, "euclidean", 2, index)


@pytest.mark.parametrize("path", ["flocks", "flocks + repeats"])
def test_groups_that_are_scattered_or_fill_a_region(force, rng, path):
    force(path)
    X = rng.random((120, 2))[rng.integers(120, size=200)]
    index = Index(X[:160])
    index.add(X[160:])
    for groups in (rng.integers(3, size=200), X[:, 0] > 0.4):
        check_self(X, 4, groups, "euclidean", 2, index)


def test_fewer_rows_in_the_first_segment_than_k(rng):
    X = rng.random((60, 2))
    index = Index(X[:45])
    index.add(X[45:])
    for k in (44, 45, 46):
        check_query(X, rng.random((32, 2)), k, index=index)


@pytest.mark.parametrize(("metric", "norm"), [("euclidean", 2), ("chebyshev", np.inf), ("manhattan", 1)])
@pytest.mark.parametrize("spacing", [1e-2, 1e-3, 1e-7])
def test_rows_about_a_unit_of_rank_apart(rng, metric, norm, spacing):
    angles = rng.uniform(0, 2 * np.pi, 100)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    X /= np.linalg.norm(X, norm, axis=1, keepdims=True)
    X *= rng.uniform(1, 1 + spacing, (100, 1))
    for k in (1, 2, 7, 30):
        check_query(X, spacing * rng.normal(size=(40, 2)), k, metric)


@pytest.mark.parametrize(("metric", "norm"), [("euclidean", 2), ("manhattan", 1)])
def test_sums_that_round_to_either_side_of_a_unit_of_rank(rng, metric, norm):
    for _ in range(10):
        X = rng.normal(size=(3, 32))
        X *= rng.uniform(1 - 1e-7, 1 + 1e-7, (3, 1)) / np.linalg.norm(X, norm, axis=1, keepdims=True)
        X = np.vstack([X, rng.normal(9, 1, (40, 32))])
        check_query(X, 1e-8 * rng.normal(size=(32, 32)), 1, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("apart", [1e3, 1e5, 1e6, 1e7, 1e9, 1e14, 1e20, 1e40])
def test_queries_far_from_the_first_of_their_flock(force, rng, metric, apart):
    force("flocks", 1)
    X, Q = (rng.normal(size=(n, 3)) for n in (200, 32))
    X[100:] += apart
    Q[1:] += apart
    for k in (1, 4):
        check_query(X, Q, k, metric)


def test_places_closer_than_their_chords_can_tell(rng):
    X, Q = (0.7 + 1e-12 * rng.random((n, 2)) for n in (100, 1000))
    check_query(X, Q, 20, "haversine")


def test_many_queries_to_a_leaf_make_closer_flocks(rng):
    X, Q = rng.random((200, 2)), rng.random((4000, 2))
    looked = []
    for batch in (Q[:128], Q):
        looked.append(check_query(X, batch, 1)._state[0].work[0] / len(batch))
    assert looked[0] > 1.5 * looked[1]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", [1e-170, 1e-42, 1e-29, 1e-21, 1e-14, 1e15, 1e16, 1e20, 1e30, 1e31, 1e140])
def test_norms_at_the_ends_of_float32(rng, metric, scale):
    X, Q = (scale * rng.normal(size=(n, 2)) for n in (80, 32))
    check_query(X, Q, 6, metric)


def test_distances_that_underflow_beside_ordinary_ones(rng):
    X = np.vstack([rng.random((80, 2)), [[1e-200, 0]]])
    check_query(X, np.zeros((32, 2)), 1)


def test_more_points_within_reach_than_can_be_listed(rng):
    angles = rng.uniform(0, 2 * np.pi, 1500)
    check_query(np.column_stack([np.cos(angles), np.sin(angles)]), 1e-9 * rng.normal(size=(32, 2)), 2)
