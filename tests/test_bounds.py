import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastknn import bayes_error_bounds, cover_hart_bounds


def vote_error(r, k):
    return r + (1 - 2 * r) * sum(
        math.comb(k, j) * r**j * (1 - r) ** (k - j) for j in range(k // 2 + 1, k + 1)
    )


def test_known_values():
    assert cover_hart_bounds(0.25, 2) == (0.25, 0.375)
    assert bayes_error_bounds(0.375, 2) == (0.25, 0.375)
    assert cover_hart_bounds(0.1, 10, k=7) == pytest.approx((0.1, 0.1 * (2 - 1 / 9)))


@pytest.mark.parametrize(
    ("k", "slope", "knee"),
    [
        (3, 1.31557, 0.2257),
        (5, 1.21755, 0.2955),
        (7, 1.17332, 0.3313),
        (9, 1.14727, 0.3537),
        (15, 1.10729, 0.3901),
        (101, 1.03649, 0.4607),
    ],
)
def test_two_class_bound_is_a_line_and_then_the_vote_error(k, slope, knee):
    line, curve = np.linspace(1e-9, knee, 20), np.linspace(knee + 1e-4, 0.5, 20)
    assert cover_hart_bounds(line, 2, k)[1] / line == pytest.approx(slope, abs=1e-5)
    assert cover_hart_bounds(curve, 2, k)[1] == pytest.approx(vote_error(curve, k), rel=1e-12)


@pytest.mark.parametrize("k", [1, 3, 25, 501])
def test_two_class_bound_is_the_least_concave_majorant(k):
    r = np.linspace(0, 0.5, 2001)
    high, vote = cover_hart_bounds(r, 2, k)[1], vote_error(r, k)
    assert (high >= vote - 1e-12).all()
    assert (np.diff(high, 2) < 1e-12).all()
    assert high[1] / r[1] == pytest.approx((vote[1:] / r[1:]).max(), rel=1e-4)
    assert np.array_equal(high, cover_hart_bounds(r, 2, k + 1)[1])


def test_huge_k_follows_the_normal_limit():
    k = 1_000_001
    assert (cover_hart_bounds(0.1, 2, k)[1] / 0.1 - 1) * math.sqrt(k) == pytest.approx(0.34, abs=0.001)


@given(st.floats(0, 1), st.sampled_from([2, 2, 3, 10, 1000]), st.integers(1, 60))
def test_each_function_inverts_the_other(share, n_classes, k):
    chance = (n_classes - 1) / n_classes
    low, high = cover_hart_bounds(share * chance, n_classes, k)
    assert low == share * chance <= high <= chance
    assert bayes_error_bounds(high, n_classes, k) == pytest.approx((low, high), rel=1e-6, abs=1e-300)


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_ends_of_the_range(n_classes, k):
    chance = (n_classes - 1) / n_classes
    assert cover_hart_bounds(0, n_classes, k) == bayes_error_bounds(0, n_classes, k) == (0, 0)
    assert cover_hart_bounds(1 - 1 / n_classes, n_classes, k) == pytest.approx((chance, chance))
    assert bayes_error_bounds(0.95, n_classes, k) == (chance, chance)


@pytest.mark.parametrize("function", [cover_hart_bounds, bayes_error_bounds])
@pytest.mark.parametrize("k", [1, 5])
def test_arrays_keep_their_shape_and_scalars_give_floats(function, k):
    rates = [[0.0, 0.1], [0.4, 0.5]]
    one_by_one = [[function(rate, 2, k) for rate in row] for row in rates]
    assert np.stack(function(rates, 2, k), axis=-1) == pytest.approx(np.array(one_by_one))
    assert [type(end) for end in function(np.float32(0.1), 2, k)] == [float, float]
    assert function([], 2, k)[1].shape == (0,)


@pytest.mark.parametrize("function", [cover_hart_bounds, bayes_error_bounds])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-0.1, 2), ValueError, "from 0 to 1, not -0.1"),
        ((12, 2), ValueError, "from 0 to 1, not 12"),
        (([0.1, np.nan], 2), ValueError, "not nan"),
        (("0.1", 2), TypeError, "must be a number"),
        ((0.1, 1), ValueError, "n_classes must be at least 2"),
        ((0.1, 2.5), TypeError, "n_classes"),
        ((0.1, 3, 0), ValueError, "k must be at least 1"),
    ],
)
def test_impossible_arguments_raise(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)


def test_a_bayes_error_worse_than_guessing_raises():
    with pytest.raises(ValueError, match=r"can't exceed 0\.5,.* 0\.51"):
        cover_hart_bounds([0.2, 0.51], 2)
