import tracemalloc
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastknn._nn_error import confidence_interval, leave_one_out
from fastknn.datasets import Gaussians
from tests import reference


def tied_nearest(X, groups, metric):
    """The (rows, rows) table of who votes for whom."""
    table = reference.distances(X, X, metric)
    table[(X[:, None] == X).all(axis=2)] = 0
    table[groups[:, None] == groups] = np.inf
    return table <= table.min(axis=1, keepdims=True) * (1 + 1e-9) + 1e-20


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.integers(2, 150),
    n_columns=st.integers(1, 4),
    n_values=st.sampled_from([1, 2, 3, 6, 1000]),
    n_groups=st.sampled_from([2, 3, 20, None]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine"]),
)
def test_the_error_is_the_average_over_all_tied_rows(seed, n_rows, n_columns, n_values, n_groups, metric):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(n_values, size=(n_rows, n_columns)), rng.integers(3, size=n_rows)
    groups = rng.permutation(n_rows) % (n_groups or n_rows)
    voters, wrong = tied_nearest(X, groups, metric), y[:, None] != y
    misses = (voters & wrong).sum(axis=1) / voters.sum(axis=1)

    outcomes = leave_one_out(X, y, groups, metric=metric)
    found = zip(
        np.repeat(outcomes.group, outcomes.n_rows), np.repeat(outcomes.miss, outcomes.n_rows), strict=True
    )
    assert sorted(found) == sorted(zip(groups, misses, strict=True))
    edges = {(groups[i], groups[j], wrong[i, j]) for i, j in np.argwhere(voters)}
    assert set(zip(outcomes.group, outcomes.drawn_group, outcomes.drawn_miss, strict=True)) <= edges
    low, high = confidence_interval(outcomes, 0.95)
    assert 0 <= low <= outcomes.error <= high <= 1
    assert low < high


def test_the_interval_is_wilsons_with_the_variance_of_the_neighbour_graph():
    X, y = Gaussians().sample(300)
    ends = np.column_stack([np.arange(300), reference.query_self(X, 1)[1]])
    misses = y != y[ends[:, 1]]
    overlap = (ends[:, None, :, None] == ends[None, :, None, :]).any(axis=(2, 3))
    error, residuals = misses.mean(), misses - misses.mean()
    size = error * (1 - error) / (residuals @ overlap @ residuals / 300**2)
    assert size < 300

    interval = np.array(confidence_interval(leave_one_out(X, y, np.arange(300), metric="euclidean"), 0.9))
    scores = (interval - error) / np.sqrt(interval * (1 - interval) / size)
    assert scores == pytest.approx([NormalDist().inv_cdf(0.05), NormalDist().inv_cdf(0.95)])


def test_heavy_repeats_take_linear_memory():
    # 100,000 rows at the origin, and 200 lone rows that each tie with all of them.
    X = np.vstack([np.zeros((100_000, 200), np.uint8), np.eye(200, dtype=np.uint8)])
    y = np.arange(len(X)) % 2
    tracemalloc.start()
    error = leave_one_out(X, y, np.arange(len(X)), metric="euclidean").error
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error == pytest.approx((100_000 * 50_000 / 99_999 + 100) / len(X), rel=1e-12)
    assert peak < 400 * len(X)
