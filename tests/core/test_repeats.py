"""Equal rows, which are searched once, and equal queries, which are answered once."""

import numpy as np
import pytest

from fastknn import Index
from tests import reference
from tests.core.problems import METRICS, check_query, check_radius, check_self, draw
from tests.layouts import LAYOUTS

pytestmark = pytest.mark.usefixtures("isa")


def members(index):
    return index._state[1][0].built.shape[0]


def pairs_looked_at(index):
    return index._state[0].work[0]


@pytest.mark.parametrize(("metric", "p"), METRICS[:5] + METRICS[-1:])
@pytest.mark.parametrize(("kind", "d"), [("repeats", 1), ("repeats", 9), ("ties", 3), ("sparse", 11)])
def test_copies_get_the_answer_of_their_own(force, kind, d, metric, p):
    force("flocks + repeats" if d < 9 else "skim + repeats", 3)
    X, Q = draw(kind, d, 150, 90, d, metric)
    index = Index(X[:110], metric=metric, p=p)
    index.add(X[110:])
    for k in (1, 12, 149):
        check_query(X, Q, k, metric, p, index)
        check_self(X, k, None, metric, p, index)
    check_self(X, 5, np.arange(150) % 4, metric, p, index)


def test_equal_queries_keep_their_own_radii(force, rng):
    force("skim + repeats")
    index = Index(rng.random((50, 4)))
    check_radius(np.zeros((6, 4)), 3, index)
    offsets = index.query_radius(np.zeros((3, 4)), [0, 9, 0])[2]
    assert offsets.tolist() == [0, 0, 50, 50]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("d", "dtype"), [(1, np.float16), (13, np.uint8), (40, np.float64)])
def test_many_equal_queries_are_searched_once(rng, layout, d, dtype):
    X, distinct = (rng.uniform(0, 200, (n, d)).astype(dtype) for n in (300, 20))
    index, kinds = Index(X), rng.integers(20, size=2000)
    expected = [side[kinds] for side in reference.query(X, distinct, 100)]
    assert np.array_equal(index.query(LAYOUTS[layout](distinct[kinds]), 100), expected)
    assert pairs_looked_at(index) <= len(distinct) * len(X) * 2


def test_one_column_under_cosine_is_only_a_sign(rng):
    X, Q = (rng.normal(size=(n, 1)) * rng.integers(3, size=(n, 1)) for n in (300, 2000))
    assert pairs_looked_at(check_query(X, Q, 50, "cosine")) <= 3 * len(X)


def test_rows_that_share_only_a_hash_stay_apart(force, rng):
    """Among so many values, about 40 pairs do. The queries are also more than one run holds."""
    values = rng.random((600_000, 1))
    values[-1000:] = values[-2000:-1000]
    force("flocks + repeats")
    index = Index([[0.0]], metric="manhattan")
    np.testing.assert_array_equal(index.query(values)[0], values)
    assert pairs_looked_at(index) < len(values)
    force("tree + repeats")
    index = Index(values)
    np.testing.assert_array_equal(index.query([[0.0]], len(values))[0], np.sort(values.T))
    assert members(index) < len(values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int32])
@pytest.mark.parametrize("levels", [(-1, 1), (0, 1)])
def test_rows_that_differ_in_few_bits_are_all_linked(rng, dtype, levels):
    bits = rng.choice(2**16, (1000, 1), replace=False) >> np.arange(16) & 1
    assert members(Index(np.tile(np.array(levels, dtype)[bits], (20, 1))).prepare()) == len(bits)


def test_parallel_rows_are_equal_under_cosine(rng):
    X = np.eye(12)[rng.integers(12, size=3000)] * rng.uniform(1, 9, (3000, 1))
    index = check_query(
        X, X[:9] + rng.random((9, 12)), 5, "cosine", index=Index(X, metric="cosine").prepare()
    )
    assert members(index) == 12
    check_self(X[:900], 80, None, "cosine", 2, Index(X[:900], metric="cosine").prepare())


def test_copies_that_stand_side_by_side_are_found(rng):
    X = np.repeat(rng.random((2000, 3)), 40, axis=0)
    index = Index(X).prepare()
    assert members(index) == 2000
    index.query(X, 50)
    assert pairs_looked_at(index) < 2000 * 1000


def test_query_self_on_more_copies_than_one_run_holds():
    rows = np.arange(600_000)
    found = Index(rows[:, None] % 5, metric="manhattan").query_self(2)[1]
    copies = rows[:, None] % 5 + [0, 5, 10]
    np.testing.assert_array_equal(found, copies[:, :2] + 5 * (copies[:, :2] >= rows[:, None]))


@pytest.mark.parametrize(("share", "builds"), [(0, False), (0.3, True)])
def test_only_distinct_queries_count_towards_a_build(rng, share, builds):
    X, Q = rng.random((3000, 2)), rng.random((1000, 2)) * (rng.random((1000, 1)) < share)
    part = check_query(X, Q, 3)._state[1][0]
    assert (part.built is not part.plain) == builds
