"""A worst case for each shortcut that discards rows, so that a bound made too tight changes an answer.

Random data leaves bounds slack, as rounding errors point every way. Here they point along the line from the
query to the row. A radius that ends on a row tests lower bounds, and a close contest for k tests upper ones.
"""

import numpy as np
import pytest

from fastknn import Index
from tests.core.problems import check_query, check_self

pytestmark = pytest.mark.usefixtures("isa")

NORMS = ["euclidean", "manhattan", "chebyshev"]


def check_edges(X, Q, metric="euclidean", p=2, ranks=(1, 2, 3, 5, 8)):
    """Each k, and a radius that ends on the k-th row, give a prefix of the ranking that discards nothing."""
    index = check_query(X, Q, len(X), metric, p)
    distances, indices = index.query(Q, len(X))
    for k in ranks:
        assert np.array_equal(index.query(Q, k), (distances[:, :k], indices[:, :k])), f"k={k}"
        inside = distances <= distances[:, k - 1, None]
        found = index.query_radius(Q, distances[:, k - 1])
        assert np.array_equal(found[:2], (distances[inside], indices[inside])), f"radius at row {k}"


def diagonal(positions, d):
    """Points whose columns are all equal, and so all round the same way."""
    return np.repeat(np.asarray(positions)[:, None], d, axis=1)


def pinned(positions, d):
    """The diagonal with 127 in its first column, which fixes the step of the byte codes."""
    points = diagonal(positions, d)
    points[:, 0] = 127
    return points


def around_zero(X):
    """X after enough zero rows to put the origin of its codes at exactly 0."""
    return np.vstack([np.zeros((3 * len(X), X.shape[1])), X])


@pytest.mark.parametrize("path", ["flat", "projected"])
@pytest.mark.parametrize("sizes", [(6, 12), (60, 127)])
def test_byte_dot_near(force, rng, path, sizes):
    """With a projection, the same bound is taken from each row's record."""
    force(path)
    check_edges(around_zero(pinned(rng.uniform(*sizes, 64), 33)), pinned(rng.uniform(*sizes, 200), 33))


@pytest.mark.parametrize("d", [12, 16, 32, 64, 80, 128, 300, 1100])
@pytest.mark.parametrize("columns", ["all", "first pairs", "last pairs", "last lap"])
def test_narrow_sums_do_not_wrap(force, rng, d, columns):
    """Parallel points meet Cauchy-Schwarz, in whichever columns one 16-bit sum covers."""
    force("flat")
    j = np.arange(d)
    used = {"all": j >= 0, "first pairs": j % 4 < 2, "last pairs": j % 4 > 1, "last lap": j >= d - 48}
    X, Q = (used[columns] * rng.uniform(1, 1.05, (n, d)) * rng.choice([-1, 1], (n, 1)) for n in (16, 12))
    check_edges(around_zero(X), Q)


@pytest.mark.parametrize("d", [25, 40, 100, 136, 260])
def test_mixing_keeps_the_distance_along_every_column(force, rng, d):
    """A single column's value mixes into codes of one size, which lose almost nothing to hide behind."""
    force("mixed")
    X, Q = (np.eye(d) * rng.uniform(1, 1.001, d) * side for side in (1, -1))
    check_edges(around_zero(X), np.vstack([Q, -3 * Q])[:: d // 12], ranks=(1, 3 * d + 1, 3 * d + 5))


def test_byte_dot_far_where_the_rows_round_away_from_the_query(force, rng):
    """The query's codes are exact, and it is at right angles to the rows but for their errors."""
    force("flat")
    for length in (100, 1000):
        Q = length * diagonal(rng.uniform(1, 2, 12), 34) * (np.arange(34) > 0)
        check_edges(around_zero(pinned(rng.uniform(-3, 3, 32), 34)), Q, ranks=range(1, 16))


@pytest.mark.parametrize("scale", [2.5, 8, 1e3])
def test_byte_dot_far(force, rng, scale):
    force("flat")
    for _ in range(4):
        X = around_zero(pinned(rng.uniform(115, 127, 16), 100))
        check_edges(X, scale * pinned(rng.uniform(115, 127, 50), 100))


def test_byte_dot_far_where_the_query_rounds_towards_the_wrong_row(force, rng):
    """Rows on either side, exact in bytes, of a query whose own codes can't tell which is nearer."""
    force("flat")
    X = pinned(np.tile([127.0, -127.0], 8), 33) * rng.uniform(0.9999, 1, (16, 1))
    check_edges(around_zero(X), 1000 * pinned(rng.uniform(-0.5, 0.5, 100), 33))


@pytest.mark.parametrize("scale", [1e-130, 1, 1e145])
def test_byte_dot_of_exact_codes_allows_for_float32(force, rng, scale):
    """On the diagonal the codes lose nothing, and only the tile's own rounding is left."""
    force("flat")
    X, Q = (diagonal(scale * rng.uniform(1, 1.001, n), 2000) for n in (16, 6))
    check_edges(around_zero(X), Q)


def test_byte_dot_of_rows_a_float32_ulp_apart(force, rng):
    force("flat")
    for length in rng.uniform(1, 2, 8):
        X = length * rng.uniform(1, 1 + 3e-6, (64, 1)) * rng.choice([-1, 1], (64, 1))
        check_edges(around_zero(X), rng.uniform(0, 1e-7, (4, 1)), ranks=range(193, 257, 8))


def test_byte_dot_with_a_query_at_the_origin(force, rng):
    """Its step is so small that the allowance for the rows' errors does not fit the sum."""
    force("flat")
    X = around_zero(pinned(rng.uniform(60, 127, 64), 33))
    check_edges(X, 1e-12 * pinned(rng.uniform(60, 127, 6), 33), ranks=range(193, 257, 3))


@pytest.mark.parametrize("d", [32768, 140_000])
def test_byte_dot_of_the_largest_codes_does_not_wrap(force, rng, d):
    force("flat")
    X = diagonal(np.append(np.zeros(8), rng.uniform(1, 2, 4) * [1, -1, 1, -1]).astype(np.float32), d)
    index = Index(X)
    distances, indices = index.query(X[8:10], len(X))
    np.testing.assert_equal(index.query(X[8:10], 2), (distances[:, :2], indices[:, :2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1e-30, 1e-6, 1, 1e6, 1e30])
def test_cosine_bounded_from_rows_as_stored(force, rng, dtype, length):
    """Directions closer together than the cancellation in that bound, which grows away from length 1."""
    force("flat")
    for spacing in (1e-3, 1e-6, 1e-8):
        points = rng.normal(size=70) + spacing * rng.normal(size=(103, 70))
        X = np.vstack([points[3:], rng.normal(size=(400, 70))]) * length * rng.uniform(0.1, 1, (500, 1))
        check_edges(X.astype(dtype), points[:3], "cosine")


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
@pytest.mark.parametrize("in_order", [False, True])
def test_grid(force, rng, metric, in_order):
    """In order, each cell has a grid of its own that most queries lie outside."""
    force("flat")
    positions = rng.uniform(0, 1, 256)
    X = diagonal(np.sort(positions) if in_order else positions, 9)
    check_edges(X, diagonal(rng.uniform(-0.1, 1.1, 300), 9), metric)


@pytest.mark.parametrize("path", ["flat", "floats", "cells"])
@pytest.mark.parametrize("far", [30, 1e6, 1e9, 1e31, 1e45, 1e140])
def test_grid_that_leaves_out_outliers(force, rng, path, far):
    """Outside the grid, a row on the query's side meets the lower bound, and one on the other the upper."""
    force(path)
    X, Q = (diagonal(rng.uniform(0, 1, n), 3) for n in (192, 48))
    for points, share in ((X, 8), (Q, 2)):
        n = len(points[::share])
        points[::share, 1] = far * rng.choice([-1, 1, 2], n) * (1 + 2.0 ** -rng.integers(2, 28, n))
    check_edges(X, np.vstack([Q, 3 * Q[:8]]), "manhattan", ranks=(1, 2, 3, 5, 8, *range(168, 192, 3)))


def test_outliers_too_far_for_a_panel_to_record(force, rng):
    """The nearer one is in a later segment with a coarser grid, and all other rows are excluded."""
    force("flat")
    X = np.vstack([rng.random((600, 3)), 100 * rng.random((200, 3))])
    X[[0, -1], 0] = 3e40, 1e40
    index = Index(X[:600], metric="manhattan")
    index.add(X[600:])
    check_self(X, 1, X[:, 0] > 1e9, "manhattan", 2, index)


@pytest.mark.parametrize(("metric", "p"), [*((metric, 2) for metric in NORMS), ("minkowski", 3)])
class TestFloat32:
    @pytest.fixture(autouse=True, params=["floats", "skim"])
    def in_floats(self, force, request):
        force(request.param)

    def test_rows_an_ulp_apart(self, rng, metric, p):
        for offset in rng.uniform(1e6, 2e6, 4):
            X, Q = (offset + rng.uniform(0, 1, (n, 1)) for n in (16, 50))
            check_edges(around_zero(X), Q, metric, p)

    def test_long_sums(self, rng, metric, p):
        """The query is the origin, so the only error is in proportion to the distance."""
        X = around_zero(diagonal(rng.uniform(1, 1 + 1e-5, 16), 500))
        check_edges(X, X[:1], metric, p, ranks=range(49, 65))

    @pytest.mark.parametrize("outlier", [1e24, 1e25, 1e46])
    def test_underflow_beside_an_outlier(self, rng, metric, p, outlier):
        X = rng.normal(size=(64, 2))
        X[-1] = outlier
        check_edges(X, rng.normal(size=(30, 2)), metric, p)

    @pytest.mark.parametrize("far", [1e12, 1e14, 1e40])
    def test_queries_beyond_its_range(self, rng, metric, p, far):
        X = np.vstack([rng.normal(size=(64, 2)), far * rng.normal(size=(64, 2))])
        check_edges(X, far * rng.normal(size=(30, 2)), metric, p)


@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
class TestSkim:
    @pytest.fixture(autouse=True)
    def skimming(self, force):
        force("skim")

    def test_queries_that_float32_rounds_towards_the_wrong_row(self, rng, metric, dtype):
        """The first is the origin, far from the others."""
        X, Q = (1 + 1e-6 * rng.random((n, 2)) for n in (24, 40))
        check_edges(X.astype(dtype), np.vstack([[-3, 5], Q]), metric)

    @pytest.mark.parametrize("scale", [1e-44, 1e-23, 1e-20, 1e16, 1e19, 1e37])
    def test_sums_that_underflow_or_overflow(self, rng, metric, dtype, scale):
        X, Q = (scale * rng.normal(size=(40, 5))).astype(dtype), rng.normal(size=(9, 5))
        for size in (scale, min(scale, 1e16)):
            check_edges(X, size * Q, metric)

    def test_rows_that_differ_only_in_how_they_round(self, rng, metric, dtype):
        direction = rng.normal(size=(1, 6))
        check_edges((direction * rng.uniform(1, 9, (24, 1))).astype(dtype), direction, metric)

    @pytest.mark.parametrize("k", [1, 2, 7, 13, 40])
    def test_a_first_strip_that_holds_the_whole_answer(self, rng, metric, dtype, k):
        """Each of the nearest rows leads a group of its own, so the k-th group's least sum has no slack."""
        X = np.column_stack([np.arange(1.0, 42), np.full((41, 4), 50)]).astype(dtype)
        index = check_query(X, np.array([[0.3, 50, 50, 50, 50]]) + 1e-3 * rng.random((20, 5)), k, metric)
        check_self(X, min(k, 30), np.arange(len(X)) // 4, metric, 2, index)

    def test_ties_hand_over_to_float64(self, rng, metric, dtype):
        X = rng.integers(1, 3, (2000, 4)).astype(dtype)
        check_query(X, np.vstack([X[:3], X[:3] + 0.5]), 3, metric)


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
class TestWholeNumbersInFloat32:
    """Sums that are taken for exact. Float32 rows are read from 0, and others from the first query."""

    @pytest.fixture(autouse=True)
    def skimming(self, force):
        force("skim")

    @pytest.mark.parametrize("gap", [2**12 - 1, 2**12, 2**23 - 4, 2**24 - 4, 2**24])
    def test_sums_around_the_last_whole_float(self, rng, metric, dtype, gap):
        X = rng.integers(4, size=(24, 3)) + np.array([gap, 0, 0])
        check_edges(X.astype(dtype), rng.integers(2, size=(9, 3)), metric)

    @pytest.mark.parametrize("offset", [2**23 - 9, 2**24 - 9, 2**25])
    def test_queries_far_from_the_origin(self, rng, metric, dtype, offset):
        X, Q = (rng.integers(20, size=(n, 2)) + np.array([offset, 0]) for n in (24, 9))
        check_edges(X.astype(dtype), np.vstack([[0, 0], Q]), metric)

    def test_a_row_that_rounds_though_its_sum_does_not(self, metric, dtype):
        X = (2**24 + np.arange(24)[:, None]) * [1, 0]
        check_edges(X.astype(dtype), np.array([[0, 0], [2**23 - 1, 0]]), metric)

    def test_fractional_queries(self, rng, metric, dtype):
        check_edges(rng.integers(9, size=(24, 3)).astype(dtype), 9 * rng.random((9, 3)), metric)


@pytest.mark.parametrize("p", [1.001, 1.5, 3, 4, 7, 200, 1e7])
def test_approximate_powers(force, rng, p):
    """Rows in every direction, whose distances differ by less than the powers' error."""
    force("floats")
    X = rng.uniform(-1, 1, (256, 2))
    X /= np.abs(X).max(axis=1, keepdims=True)
    X *= rng.uniform(1, 1 + 1e-4, (256, 1)) / np.linalg.norm(X, p, axis=1, keepdims=True)
    for scale in rng.uniform(1, 2, 3):
        check_edges(scale * X, 1e-5 * rng.normal(size=(8, 2)), "minkowski", p)


def test_powers_too_small_to_tell_apart(force, rng):
    """At a high p, every row well within the first reach has the same clamped sum."""
    force("floats")
    check_edges(rng.normal(size=(256, 2)), rng.normal(size=(20, 2)), "minkowski", 200)


@pytest.mark.parametrize("d", [20, 60])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_projection_that_keeps_the_whole_distance(force, rng, d, offset):
    """Rows in a plane. Far from the centre, float32 moves their projections by more than their spacing."""
    force("projected")
    plane = rng.normal(size=(2, d))
    X, Q = ((rng.normal(size=(n, 2)) + offset * rng.integers(-2, 3, (n, 1))) @ plane for n in (600, 20))
    check_edges(X, Q)


@pytest.mark.parametrize("path", ["tree", "cells"])
@pytest.mark.parametrize(("metric", "p"), [*((metric, 2) for metric in NORMS), ("minkowski", 3)])
def test_boxes_whose_corner_is_a_row(force, rng, path, metric, p):
    """Queries midway between rows also tie across boxes, where the lower row number must win."""
    force(path)
    X = diagonal(rng.permutation(400) / 8, 3)
    check_edges(X, X[:150] + 1 / 16, metric, p)


@pytest.mark.parametrize("path", ["scan", "tree", "float cells"])
@pytest.mark.parametrize("p", [1.2, 1.5, 3, 5])
def test_minkowski_at_both_ends_of_its_norm_ratio(force, rng, path, p):
    """Along an axis all norms agree, and along the diagonal they differ the most."""
    force(path)
    d = 4
    directions = np.vstack([np.eye(d)[0], np.full(d, -(d ** (-1 / p)))])
    for _ in range(3):
        X = directions[rng.integers(2, size=300)] * rng.uniform(1, 1 + 1e-4, (300, 1))
        check_edges(X, np.zeros((1, d)), "minkowski", p)


@pytest.mark.parametrize("path", ["scan", "tree"])
@pytest.mark.parametrize("k", [1, 2, 5, 12])
def test_a_first_block_that_holds_the_whole_answer(force, rng, path, k):
    """Its k-th key sets the reach: not that of its padding, of an excluded row, nor of Minkowski's norm."""
    force(path)
    X = diagonal(np.arange(1.0, 21), 3)
    for metric, p in (("euclidean", 2), ("minkowski", 1.5), ("minkowski", 5)):
        index = check_query(X, np.zeros((1, 3)), k, metric, p)
        check_self(X, k, np.arange(len(X)) // 4, metric, p, index)


@pytest.mark.parametrize("path", ["scan", "tree"])
@pytest.mark.parametrize("spacing", [1e-15, 1e-11, 1e-9, 1e-3])
def test_haversine_where_the_chord_is_coarse(force, rng, path, spacing):
    """Between close points the chord has lost its last digits, and near the antipode the angle has."""
    force(path)
    X, Q = (np.array([0.7, 2.1]) + spacing * rng.normal(size=(n, 2)) for n in (100, 20))
    check_edges(X, np.vstack([Q, Q * [-1, 1] - [0, np.pi]]), "haversine")


@pytest.mark.parametrize("spacing", [1e-8, 1e-4])
def test_haversine_chords_are_fine_at_every_angle(force, rng, spacing):
    """Rings of near ties, at each quarter turn, where the sine's series changes over, and between them."""
    force("scan")
    for latitude in (-1.57, 0, 1.2):
        for longitude in np.arange(-8, 9) * np.pi / 4 * (1 - 1e-9):
            angles = rng.uniform(0, 2 * np.pi, 16)
            steps = np.column_stack([np.cos(angles), np.sin(angles) / np.cos(latitude)])
            X = [latitude, longitude] + spacing * steps * rng.uniform(1, 1 + 1e-6, (16, 1))
            check_edges(X.clip(-2 * np.pi, 2 * np.pi), np.array([[latitude, longitude]]), "haversine")


@pytest.mark.parametrize("path", ["scan", "tree", "flat"])
@pytest.mark.parametrize("scale", [1, 1e-161])
def test_unequal_squares_with_equal_roots(force, rng, path, scale):
    """Rows on a circle tie in distance, but not in the keys that searches compare, which may underflow."""
    force(path)
    angles = rng.uniform(0, 2 * np.pi, 200)
    check_edges(1.2 * scale * np.column_stack([np.cos(angles), np.sin(angles)]), np.zeros((1, 2)))


@pytest.mark.parametrize("path", ["scan + repeats", "tree + repeats", "flat + repeats"])
@pytest.mark.parametrize("copies", [2, 5])
def test_a_row_with_nearly_k_copies(force, rng, path, copies):
    """Its copies end the search only if k of them count: not the query's own row, nor its group's."""
    force(path)
    X = rng.permutation(np.repeat(rng.normal(size=(16, 3)), copies, axis=0))
    ranks = (copies - 1, copies, copies + 1)
    check_edges(X, X[:20] + 1e-3, ranks=ranks)
    for k in ranks:
        for groups in (None, rng.integers(2, size=len(X))):
            check_self(X, k, groups, "euclidean", 2, Index(X))


@pytest.mark.parametrize("path", ["flat", "projected"])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_wrong_guess_at_the_reach_is_searched_again(force, rng, path, n_threads):
    """Errors that all point one way add up to their worst case, which no guess allows for."""
    force(path, n_threads)
    X, Q = pinned(rng.uniform(-40, 40, 64), 300), pinned(rng.uniform(-40, 40, 600), 300)
    X = np.vstack([X, -X])
    index = check_query(X, Q, 2)
    assert 0 < index._state[0].work[2] < len(Q)
    check_self(X, 2, None, "euclidean", 2, index)
    check_self(X, 2, rng.integers(5, size=len(X)), "euclidean", 2, index)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_lone_query_with_a_wrong_guess_is_searched_again(force, rng, n_threads):
    """With this many rows threads split them, and either one may have guessed too short a reach."""
    force("flat", n_threads)
    X, Q = pinned(np.arange(-40, 40, 8.3).repeat(4), 300), pinned(rng.uniform(-40, 40, 100), 300)
    X = np.vstack([np.zeros((71 * 64, 300)), X])  # an odd cell goes to the second thread
    index, retries = Index(X).prepare(), []
    expected = np.stack(index.query(Q, 41), axis=1)[:, :, None, :1]
    for query, answer in zip(Q[:, None], expected, strict=True):
        fresh = type(index._state[0])(index._state[0].segments)  # it has not yet learnt to stop guessing
        assert np.array_equal(fresh.query(fresh.checked(query, 1), 1, None, None), answer)
        retries.append(fresh.work[2])
    assert sum(retries) >= 2
    before = index._state[0].work[2]
    for _ in range(40):
        index.query(Q[None, np.argmax(retries)], 1)
        index.query_radius(Q[:1], 1)  # makes no guess, and so counts for nothing
    assert index._state[0].work[2] - before < 10


# The ends of each instruction set's codes, signed and unsigned, and one step beyond them.
CODE_RANGES = [
    (low - below, low + 2 * top + 1 + above)
    for top in (21, 23, 127)
    for low in (-top - 1, 0)
    for below, above in ((0, 0), (1, 0), (0, 1))
]


@pytest.mark.parametrize(("low", "high"), CODE_RANGES)
def test_integers_at_the_ends_of_the_codes(force, rng, low, high):
    """Rows that are their own codes, with queries that are too, that are out of range, or not whole."""
    X, Q = (rng.choice([low, low + 1, high - 1, high], (n, 128)) for n in (200, 8))
    X[:2], Q[:2] = [[low], [high]], [[low], [high]]
    for path, metric in (("flat", "euclidean"), ("projected", "euclidean"), *(("cells", m) for m in NORMS)):
        force(path)
        index = check_query(X.astype(np.float32), Q, 3, metric)
        for queries in (Q + 1, Q - 1, Q + 0.25):
            check_query(X, queries, 3, metric, index=index)


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("path", ["flat", "projected", "floats"])
@pytest.mark.parametrize("spread", [3, 40, 3000])
def test_whole_keys_are_pinned_only_by_narrow_bounds(force, rng, metric, path, spread):
    force(path)
    X, Q = (10**9 + rng.integers(spread, size=(n, 5)) for n in (500, 24))
    check_edges(X, Q, metric)


@pytest.mark.parametrize("lengths", [(1, 1), (0.2, 1)])
def test_byte_dot_far_from_rows_of_equal_or_unequal_length(force, rng, lengths):
    """The query's error lies along the rows, the longest of which sets the allowance for it."""
    force("flat")
    X = pinned(np.tile([127.0, -127.0], 32), 33) * rng.uniform(*lengths, (64, 1))
    check_edges(around_zero(X), 1000 * pinned(rng.uniform(-0.5, 0.5, 40), 33))


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("path", ["flat", "cells", "floats"])
def test_whole_rows_after_fractional_ones(force, rng, metric, path):
    """A whole key can beat a fractional one from an earlier segment by less than 1."""
    force(path)
    whole, Q = rng.integers(4, size=(100, 6)), rng.integers(4, size=(30, 6))
    fractional = rng.integers(4, size=(400, 6)) + rng.choice([-1e-3, 1e-3], (400, 6))
    index = Index(fractional, metric=metric)
    index.add(whole)
    for k in (1, 5):
        check_query(np.vstack([fractional, whole]), Q, k, metric, index=index)


def test_byte_dot_far_by_the_longest_row(force, rng):
    """Spikes of the same length raise the mean step, so that length is the tighter bound on the others."""
    force("flat")
    flat = diagonal(np.tile([126.3, -126.3], 16), 33) * (np.arange(33) > 0)
    spikes = np.linalg.norm(flat[0]) * np.eye(33)[1:]
    X = np.vstack([flat, spikes]) * rng.uniform(0.9999, 1, (64, 1))
    check_edges(around_zero(X), 1000 * pinned(rng.uniform(-0.5, 0.5, 40), 33))


@pytest.mark.parametrize("path", ["flat", "floats"])
@pytest.mark.parametrize(
    ("metric", "p"), [("manhattan", 2), ("chebyshev", 2), ("minkowski", 3), ("euclidean", 2)]
)
def test_tiles_whose_sums_meet_their_limits_in_the_first_lap(force, rng, path, metric, p):
    """Whole tiles of rows are exactly at the reach, or just beyond it, until their last column."""
    force(path)
    X = np.zeros((320, 264), np.uint8)
    X[:, 0] = np.repeat([100, 101, 100, 255, 100], 64)
    X[:, -1] = rng.choice([0, 101, 150], 320)
    check_edges(X, np.zeros((7, 264)), metric, p, ranks=(1, 8, 70))


def test_byte_gaps_whose_sums_float32_rounds(force, rng):
    """Every sum is above 2^24, and most of it is in by a tile's last look."""
    force("flat")
    X = np.full((80, 72_400), 255, np.uint8)
    X[:, 66_000:] = 0
    X[:, [0, -1]] = rng.integers(4, size=(80, 2))
    check_edges(X, np.zeros((1, 72_400), np.uint8), "manhattan", ranks=(1, 9, 30))
