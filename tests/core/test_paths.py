"""Every path, metric and mode equals the reference, on every instruction set."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastknn import Index
from tests.core.problems import KINDS, METRICS, PATHS, check_query, check_radius, check_self, draw

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_path_gives_the_same_bits(force, kind, metric, p):
    for d in (3, 27):
        X, Q = draw(kind, d, 700, 15, d, metric)
        force("scan")
        expected = check_query(X, Q, 7, metric, p).query(Q, 7)
        for path in PATHS:
            force(path)
            np.testing.assert_equal(Index(X, metric=metric, p=p).query(Q, 7), expected, err_msg=path)


@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kind=st.sampled_from(list(KINDS)),
    metric_p=st.sampled_from(METRICS),
    path=st.sampled_from(PATHS),
    n_threads=st.sampled_from([1, 2, 5]),
    seed=st.integers(0, 2**32),
)
def test_any_shape_and_mode(force, kind, metric_p, path, n_threads, seed):
    force(path, n_threads)
    rng = np.random.default_rng(seed)
    n, d, n_queries = (int(np.exp(rng.uniform(0, np.log(most)))) for most in (600, 90, 60))
    k = int(np.exp(rng.uniform(0, np.log(n + 1))))
    X, Q = draw(kind, seed, n, n_queries, d, metric_p[0])
    first, *rest = np.split(X, np.sort(rng.integers(1, n + 1, rng.choice([0, 0, 3]))))
    index = Index(first, metric=metric_p[0], p=metric_p[1])
    for rows in rest:
        index.add(rows)
    check_query(X, Q, k, *metric_p, index)
    check_radius(Q, k, index)
    groups = rng.integers(0, 5, n) if seed % 2 else None
    others = n - (1 if groups is None else np.bincount(groups).max())
    if others and n * d < 8000:
        check_self(X, min(k, others), groups, *metric_p, index)


@pytest.mark.parametrize("path", ["scan", "floats"])
@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("minkowski", 3)])
@pytest.mark.parametrize("d", [20, 100, 300])
def test_measuring_in_mid_search_leaves_the_rows_in_hand_alone(force, path, metric, p, d):
    """Ties at 0 beside a tiny value make the first queries measure, while the last has yet to see its row."""
    force(path, 1)
    for row in range(8, 200, 8):
        X = np.zeros((200, d), np.float64)
        X[row], X[-1, 0] = 1, 1e-200
        check_query(X, X[[0, 0, 0, row]], 1, metric, p)
