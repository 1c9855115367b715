"""Reading stored values as float64."""

import numpy as np
import pytest

from fastknn import Index
from tests.core.problems import check_query, draw

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("columns", [1, 13])
def test_every_float16(columns):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    X = np.repeat(values[:, None], columns, axis=1)
    distances = Index(np.full((1, columns), -70_000.0), metric="chebyshev").query(X)[0]
    np.testing.assert_array_equal(distances[:, 0], values.astype(np.float64) + 70_000)


@pytest.mark.parametrize("columns", [3, 13])
def test_any_byte_but_zero_is_true(columns):
    X = np.full((1, columns), 200, np.uint8).view(bool)
    assert Index(X, metric="manhattan").query(np.zeros((1, columns)))[0] == columns


def test_int64_rounds_as_a_cast_does():
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 64, 4000)
    edges = [0, -1, 2**31, 2**32, -(2**32), 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**63 - 1, -(2**63)]
    Q = np.concatenate([edges, values]).repeat(9).reshape(-1, 9)
    distances, _ = Index(np.full((1, 9), -1.0), metric="chebyshev").query(Q)
    np.testing.assert_array_equal(distances[:, 0], np.abs(Q[:, 0].astype(np.float64) + 1))


def test_cosine_of_subnormal_rows():
    distances, _ = Index([[5e-324, 5e-324], [5e-324, 0]], metric="cosine").query([[1, 1]], 2)
    np.testing.assert_allclose(distances, [[0, 1 - np.sqrt(0.5)]], atol=1e-15)


@pytest.mark.parametrize("path", [None, "skim", "flat"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_the_largest_fractions_are_not_taken_for_whole(force, path, metric):
    force(path)
    for offset in (sign * size for sign in (1, -1) for size in (2.0**51 - 400, 3e15, 2.0**52 - 400)):
        X = offset + np.outer(np.arange(40) + 0.5, np.eye(8)[0])
        check_query(X, np.full((16, 8), offset), 2, metric)
        check_query(np.floor(X), X[:16], 2, metric)


PLACES = [*range(250, 530, 7), 1279, 1280, 1499]  # around the runs of 256 values that are checked at once


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(
    ("dtype", "bad"),
    [*((dtype, bad) for dtype in ("f4", "f8") for bad in (np.nan, np.inf, -np.inf)), ("f8", -1.0001e150)],
)
def test_a_bad_float_is_found_wherever_it_is(rng, dtype, bad, copy):
    X = rng.random((300, 5), dtype)
    for at in PLACES:
        faulty = X.copy()
        faulty.flat[at] = bad
        with pytest.raises(ValueError, match=f"row {at // 5}, column {at % 5}"):
            Index(faulty, copy=copy)


def test_a_tiny_value_is_found_wherever_it_is(rng):
    for at in PLACES:
        X = rng.random((300, 5))
        X[at // 5] = -1e-200 * (np.arange(5) == at % 5)
        assert Index(X).query(np.zeros((1, 5)))[0] == 1e-200


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("whole_rows", [0, 100, 9000])
def test_the_copy_is_whole_however_it_is_checked(rng, dtype, whole_rows):
    X = rng.normal(size=(9000, 7)).astype(dtype)
    X[:whole_rows] = X[:whole_rows].round()
    X[5000:5100] = min(float(np.finfo(dtype).max), 1e150)  # each is allowed, though their sum is not
    assert Index(X).data.tobytes() == X.tobytes()


@pytest.mark.parametrize("d", [1, 2, 4, 5])
@pytest.mark.parametrize("kind", ["normal", "sparse", "tiny", "bytes"])
def test_lengths_of_many_narrow_rows(kind, d):
    check_query(*draw(kind, 0, 700, 8, d), 700, "cosine")


@pytest.mark.parametrize("path", ["scan", "flat"])
@pytest.mark.parametrize("scale", [2.0**-1030, 2.0**-340, 1, 2.0**440])
def test_unit_vectors_round_as_division_does(force, path, scale):
    """Each row's length is its first value b, and a / b is as near to a rounding boundary as can be."""
    force(path)
    odd = (np.random.default_rng(0).integers(3 << 51, 1 << 53, 3000) | 1).tolist()
    pairs = [(b, a) for b in odd for side in (1, -1) if 2 * (a := side * pow(2, -54, b) % b) > b]
    X = np.zeros((len(pairs), 17))
    X[:, :2] = np.array(pairs, np.float64) * [scale, scale * 2.0**-40]
    check_query(X, np.eye(1, 17), len(X), "cosine")
