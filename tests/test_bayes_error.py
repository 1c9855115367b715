import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from fastknn import estimate_bayes_error, select_k
from fastknn.datasets import Gaussians


def test_wine_needs_standardized_columns():
    X, y = load_wine(return_X_y=True)
    raw, best = estimate_bayes_error(X, y, standardize=False), estimate_bayes_error(X, y)
    assert (raw.lower_estimate, best.lower_estimate) == pytest.approx((0.127, 0.023), abs=5e-4)
    assert (raw.standardized, best.standardized) == (False, True)
    assert best.nn_error_by_scaling == {"raw": raw.nn_error, "standardized": best.nn_error}
    assert best.lower_estimate < best.nn_error < best.upper_bound == best.nn_error_interval[1]


def test_raw_columns_win_where_standardizing_inflates_noise():
    X, y = Gaussians(2, 20, 4.0).sample(400)
    X[:, 1:] /= 1000
    assert not estimate_bayes_error(X, y).standardized


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"standardize": False, "n_components": 2},
        {"standardize": False, "metric": "cosine"},
        {"standardize": False, "metric": "minkowski", "p": 3},
        {"standardize": False, "groups": np.arange(300) % 7},
    ],
)
def test_without_ties_the_error_is_that_of_leave_one_out(options):
    X, y = Gaussians(3, 4).sample(300)
    X *= [1, 2, 3, 0.5]
    expected = select_k(X, y, [1], **options).errors[0]
    assert estimate_bayes_error(X, y, **options).nn_error == pytest.approx(expected)


def test_haversine_is_never_standardized():
    X, y = Gaussians().sample(100)
    assert list(estimate_bayes_error(X / 10, y, metric="haversine").nn_error_by_scaling) == ["raw"]


@pytest.mark.parametrize("grouping", ["none", "duplicates", "given"])
def test_a_discrete_table_gives_one_answer_in_any_order_and_container(grouping):
    X, y = Gaussians(3, 3).sample(300)
    X, given = X.round(), np.arange(300) % 40

    def estimate(X, y, order):
        groups = {"none": None, "duplicates": "duplicates", "given": given[order]}[grouping]
        return estimate_bayes_error(X, y, groups=groups)

    same, by_class = np.arange(300), np.argsort(y)
    expected = estimate(X, y, same)
    assert estimate(X[by_class].astype(np.int8), y[by_class], by_class) == expected
    assert estimate(pd.DataFrame(X), pd.Series(y).map({0: "a", 1: "b", 2: "c"}), same) == expected
    assert estimate(X.tolist(), y.tolist(), same) == expected


def test_rounding_does_not_break_ties():
    X, y = load_iris(return_X_y=True)
    in_cm, in_mm = (estimate_bayes_error(rows[:, :2], y) for rows in (X, (10 * X).round()))
    assert in_cm.nn_error_by_scaling == pytest.approx(in_mm.nn_error_by_scaling)


def test_copies_are_counted_and_can_be_held_out():
    X, y = Gaussians().sample(200)
    clean = estimate_bayes_error(X, y)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    leaky, grouped = estimate_bayes_error(X, y), estimate_bayes_error(X, y, groups="duplicates")
    assert (clean.n_duplicates, leaky.n_duplicates, grouped.n_duplicates) == (0, 400, 400)
    assert leaky.nn_error == 0
    assert ["groups='duplicates'" in str(result) for result in (clean, leaky, grouped)] == [
        False,
        True,
        False,
    ]
    # Copies add no information, so they must not narrow the interval either.
    assert grouped.nn_error == pytest.approx(clean.nn_error)
    assert grouped.nn_error_interval == pytest.approx(clean.nn_error_interval, abs=0.002)


def test_the_trend_tells_whether_the_error_has_settled():
    settled = estimate_bayes_error(*Gaussians(2, 1).sample(1600))
    assert list(settled.trend) == [200, 400, 800, 1600]
    assert settled.trend[1600] == settled.nn_error
    assert not settled.still_falling

    X = np.random.default_rng(0).random((1600, 2))
    chessboard = estimate_bayes_error(X, (8 * X).astype(int).sum(axis=1) % 2)
    assert (np.diff(list(chessboard.trend.values())) < 0).all()
    assert chessboard.still_falling


def test_no_observed_error_is_no_proof_of_none():
    result = estimate_bayes_error(*Gaussians(2, 2, 50.0).sample(100))
    assert result.nn_error == result.lower_estimate == 0
    assert result.upper_bound == pytest.approx(1.96**2 / (100 + 1.96**2), abs=1e-5)


@pytest.mark.parametrize(("X", "error"), [([[0], [1], [2]], 1), ([[0], [0], [0]], 2 / 3)])
def test_three_rows_rule_nothing_out(X, error):
    result = estimate_bayes_error(X, ["a", "b", "a"])
    assert (result.nn_error, result.upper_bound, result.trend[3]) == (error, 0.5, error)


def test_the_summary_gives_the_figures_and_calls_only_the_upper_one_a_bound():
    result = estimate_bayes_error(*load_wine(return_X_y=True), confidence=0.9)
    summary = str(result)
    assert f"upper bound     {result.upper_bound:.2%} with 90% confidence" in summary
    assert f"lower estimate  {result.lower_estimate:.2%}" in summary
    assert "standardized (raw: 23.03%)" in summary
    assert summary.count("bound") == 1


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"X": [[0], [1], [np.nan], [3]]}, ValueError, "row 2, column 0"),
        ({"X": np.empty((0, 2)), "y": []}, ValueError, "row"),
        ({"y": [0, 1]}, ValueError, "4 rows"),
        ({"y": [1, 1, 1, 1]}, ValueError, "at least 2 classes"),
        ({"y": [0.1, 0.25, 0.7, 1.3]}, ValueError, "measurements"),
        ({"groups": "duplicate"}, ValueError, "'duplicates'"),
        ({"groups": [0, 1]}, ValueError, "groups"),
        ({"groups": [5, 5, 5, 5]}, ValueError, "at least 2 groups"),
        ({"confidence": 95}, ValueError, "confidence"),
        ({"confidence": "high"}, TypeError, "confidence"),
        ({"metric": "l7"}, ValueError, "metric"),
        ({"metric": "haversine", "standardize": True}, ValueError, "haversine"),
        ({"standardize": "yes"}, TypeError, "standardize"),
    ],
)
def test_bad_input_raises(changes, error, message):
    with pytest.raises(error, match=message):
        estimate_bayes_error(**{"X": [[0], [1], [2], [3]], "y": [0, 0, 1, 1], **changes})


def test_the_result_pickles_under_its_public_name():
    result = estimate_bayes_error([[0], [1], [5], [6]], [0, 0, 1, 1])
    assert b"fastknn._" not in pickle.dumps(result)
    assert pickle.loads(pickle.dumps(result)) == result
