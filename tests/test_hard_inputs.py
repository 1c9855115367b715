"""Inputs that break other kNN libraries, on every path and instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from fastknn import Index
from tests import reference
from tests.core.problems import METRICS, PATHS, check_query, draw

pytestmark = pytest.mark.usefixtures("isa", "path")


@pytest.fixture(params=PATHS)
def path(request, force):
    force(request.param)


def column(*values):
    return np.array(values, np.float64)[:, None]


def test_timestamps_do_not_cancel():
    assert_equal(Index(1.7e9 + column(0, 3, 7, 12)).query([[1.7e9 + 8]], 2), ([[1, 4]], [[2, 3]]))


@pytest.mark.parametrize("step", [1, 2])
def test_one_column_of_timestamps(rng, step):
    data = rng.normal(size=(600, 16))
    data[::step, 3] += 1.7e9
    check_query(data[:500], data[500:], 5)


def test_a_row_is_at_distance_zero_from_itself():
    for metric, p in METRICS:
        X, _ = draw("normal", 0, 100, 0, 16, metric)
        assert_equal(Index(X, metric=metric, p=p).query(X), (0, np.arange(100)[:, None]), metric)


def test_the_batch_size_changes_nothing(rng):
    data = rng.normal(size=(2200, 64)).astype(np.float32) + 1000
    X, Q = data[:200], data[200:]
    distances, indices = check_query(X, Q[:20], 5).query(Q, 5)
    for n in (1, 20, 1999):
        assert_equal(Index(X).query(Q[:n], 5), (distances[:n], indices[:n]))


def test_ties_have_one_answer(rng):
    X, Q = rng.integers(0, 3, (300, 4)), rng.integers(0, 3, (100, 4))
    distances, indices = check_query(X, Q, 10).query(Q, 10)
    assert_equal(Index(X[:, ::-1]).query(Q[:, ::-1], 10), (distances, indices))
    assert_equal(Index(X).query(Q, 3), (distances[:, :3], indices[:, :3]))


def test_a_row_is_left_out_by_its_index():
    others = [[j for j in range(6) if j != i] for i in range(6)]
    assert_equal(Index(np.ones((6, 3))).query_self(5), (0, others))


def test_thousands_of_identical_rows():
    assert_equal(
        Index(np.ones((20_000, 2))).query([[1, 1], [4, 5]], 3), ([[0] * 3, [5] * 3], [[0, 1, 2]] * 2)
    )


def test_a_radius_includes_its_edge():
    for metric, p in METRICS:
        X, Q = draw("normal", 0, 200, 40, 9, metric)
        index = Index(X, metric=metric, p=p)
        distances, indices = index.query(Q, 5)
        assert_array_equal(index.query_radius(Q, distances[:, 4])[1], indices.ravel(), metric)
        inside = np.nextafter(distances[:, 4], 0)
        assert_array_equal(index.query_radius(Q, inside)[1], indices[:, :4].ravel(), metric)


def test_high_powers_do_not_overflow():
    distances, indices = Index(column(100, 200, 400), metric="minkowski", p=200).query([[350]], 2)
    assert indices.tolist() == [[2, 1]]
    assert_allclose(distances, [[50, 150]], rtol=1e-14)


@pytest.mark.parametrize("scale", [1e149, 1e-170, 1e-300])
def test_squares_do_not_overflow_or_vanish(scale):
    distances, indices = Index(column(1, 2, 4) * scale).query([[3.5 * scale]], 2)
    assert indices.tolist() == [[2, 1]]
    assert_allclose(distances, [[0.5 * scale, 1.5 * scale]], rtol=1e-14)


def test_bad_values_are_named_with_their_place(rng):
    clean = rng.normal(size=(3000, 20))
    index = Index(clean[:100])
    for value, name, dtype in [
        (np.nan, "NaN", np.float32),
        (-np.inf, "infinity", np.float16),
        (1e160, r"1e\+160", np.float64),
    ]:
        for n, row, place in [(1, 0, 19), (3000, 0, 0), (3000, 2999, 19)]:
            bad = clean[:n].astype(dtype)
            bad[row, place] = value
            for call in (Index, index.add, index.query, lambda Q: index.query_radius(Q, 1)):
                with pytest.raises(ValueError, match=f"{name} at row {row}, column {place}"):
                    call(bad)
    check_query(clean[:100], clean[:20], 3, index=index)


def test_editing_the_array_afterwards_changes_nothing(rng):
    X, Q = rng.normal(size=(300, 6)), rng.normal(size=(30, 6))
    expected = reference.query(X, Q, 5)
    index = Index(X[:250])
    index.add(X[250:])
    X[:] = 0
    assert_equal(index.query(Q, 5), expected)


def with_outlier(X):
    X[17, 1] = 1e140
    return X


SHAPES = {
    "constant columns": lambda X, Q: (X * (np.arange(X.shape[1]) % 2) + 5, Q),
    "one huge outlier": lambda X, Q: (with_outlier(X), Q),
    "far queries": lambda X, Q: (X, Q * 10.0 ** np.arange(0, 144, 12)[:, None]),
    "far to near": lambda X, Q: (X[np.argsort(-np.linalg.norm(X, axis=1))], Q / 100),
    "zero vectors": lambda X, Q: (X * (X[:, :1] > 0), Q * (Q[:, :1] > 0)),
    "one row": lambda X, Q: (X[:1], Q),
    "one column": lambda X, Q: (X[:, :1], Q[:, :1]),
    "no queries": lambda X, Q: (X, Q[:0]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes(rng, shape):
    for d, metric in [(3, "euclidean"), (20, "euclidean"), (20, "cosine"), (20, "chebyshev")]:
        X, Q = SHAPES[shape](rng.normal(size=(300, d)), rng.normal(size=(12, d)))
        index = check_query(X, Q, len(X), metric)
        check_query(X, Q, min(len(X), 4), metric, index=index)
        assert_equal(index.query_radius(Q, 0.9), reference.query_radius(X, Q, 0.9, metric))
