import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastknn import KNNClassifier, KNNRegressor
from tests import reference, vote_reference

BOTH = pytest.mark.parametrize("model", [KNNClassifier, KNNRegressor])
WEIGHTS = st.sampled_from(["uniform", "distance", "softmax"])
X3, Y3 = [[0], [2], [5]], [1, 0, 0]

# Test accuracy in percent for k = 1 to 11. The "lowest" rows are published with the UCI data sets.
ACCURACIES = {
    ("optdigits", "lowest"): "98.00 97.38 97.83 97.61 97.89 97.77 97.66 97.66 97.72 97.55 97.89",
    ("pendigits", "lowest"): "97.74 97.37 97.80 97.66 97.60 97.57 97.54 97.54 97.46 97.48 97.34",
    ("optdigits", "nearest"): "98.00 98.00 97.89 98.22 97.83 98.16 97.77 97.94 97.77 97.89 97.89",
    ("pendigits", "nearest"): "97.74 97.74 97.83 97.88 97.71 97.77 97.60 97.68 97.57 97.60 97.43",
}


@pytest.mark.parametrize(("name", "tie_break"), ACCURACIES)
def test_published_accuracies(real_data, name, tie_break):
    X, y, Q, truth = real_data(name)
    scores = [KNNClassifier(k, tie_break=tie_break).fit(X, y).score(Q, truth) for k in range(1, 12)]
    assert " ".join(f"{100 * score:.2f}" for score in scores) == ACCURACIES[name, tie_break]


def test_fashion_mnist(real_data):
    X, y, Q, truth = real_data("fashion_mnist")
    model = KNNClassifier(5).fit(X, y)
    assert (model.predict(Q) == truth).sum() == 8567
    assert (model.set_params(tie_break="lowest").predict(Q) == truth).sum() == 8554
    assert (model.set_params(n_neighbors=1).predict(Q) == truth).sum() == 8497


@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 40),
    weights=WEIGHTS,
    tie_break=st.sampled_from(["nearest", "lowest"]),
    class_weight=st.sampled_from([None, "balanced", {"a": 2, "c": 0.5}]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
)
def test_classifier_equals_the_reference(seed, k, weights, tie_break, class_weight, metric):
    rng = np.random.default_rng(seed)
    X, Q, y = rng.integers(3, size=(40, 3)), rng.integers(4, size=(25, 3)), rng.choice(list("abcc"), 40)
    options = {"weights": weights, "temperature": 0.3, "tie_break": tie_break, "class_weight": class_weight}
    model = KNNClassifier(k, metric=metric, **options).fit(X, y)
    labels, shares = vote_reference.classify(*reference.query(X, Q, k, metric), y, **options)
    assert_array_equal(model.predict(Q), labels)
    assert_allclose(model.predict_proba(Q), shares, rtol=1e-14)
    assert_array_equal(model.classes_[model.predict_proba(Q).argmax(axis=1)], labels)


@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 40),
    weights=WEIGHTS,
    outputs=st.sampled_from([(), (1,), (3,)]),
)
def test_regressor_equals_the_reference(seed, k, weights, outputs):
    rng = np.random.default_rng(seed)
    X, Q, y = rng.integers(3, size=(40, 3)), rng.integers(4, size=(25, 3)), rng.random((40, *outputs))
    predicted = KNNRegressor(k, weights=weights, metric="minkowski", p=1).fit(X, y).predict(Q)
    expected = vote_reference.regress(*reference.query(X, Q, k, "manhattan"), y, weights=weights)
    assert predicted.shape == (25, *outputs)
    assert_allclose(predicted, expected, rtol=1e-13)


@pytest.mark.parametrize(("near", "lowest"), [("a", "a"), ("z", "b")])
def test_a_tie_goes_to_the_near_row_whatever_its_name(near, lowest):
    model = KNNClassifier(2).fit([[0], [10]], [near, "b"])
    assert model.predict([[1]]) == [near]
    assert model.set_params(tie_break="lowest").predict([[1]]) == [lowest]
    assert_array_equal(model.predict_proba([[1]]), [[0.5, 0.5]])


@pytest.mark.parametrize("weights", ["distance", lambda d: 1 / d**2])
def test_only_an_exact_match_votes(weights):
    assert_array_equal(KNNClassifier(3, weights=weights).fit(X3, Y3).predict_proba([[0]]), [[0, 1]])
    assert KNNRegressor(3, weights=weights).fit(X3, Y3).predict([[0]]) == [1]


def test_cold_softmax_stays_finite():
    model = KNNClassifier(3, weights="softmax", temperature=0.01).fit(X3, Y3)
    assert_allclose(model.predict_proba([[-100]]), [[0, 1]], atol=1e-80)


def test_huge_weights_from_a_function_do_not_overflow():
    model = KNNClassifier(3, weights=lambda d: np.full_like(d, 1e308)).fit(X3, Y3)
    assert_allclose(model.predict_proba([[1]]), [[2 / 3, 1 / 3]])


@BOTH
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros_like, "only zeros"),
        (lambda d: d * np.nan, "NaN"),
        (lambda d: d - 2, "negative"),
        (lambda d: d[0], "shape"),
        (lambda d: None, "real numbers"),
    ],
)
def test_bad_weights_from_a_function(model, weights, message):
    with pytest.raises(ValueError, match=message):
        model(3, weights=weights).fit(X3, Y3).predict([[1]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_neighbors", value) for value in (0, 2.5, True, "best", None)),
        *(("weights", value) for value in ("inverse", None, [1, 2])),
        *(("temperature", value) for value in (0, -1, np.nan, np.inf, "hot")),
        *(("class_weight", value) for value in ("even", [1, 2], {0: 0}, {0: np.nan}, {0: "1"}, {"0": 2})),
        *(("n_components", value) for value in (0, 2, 1.0, "all")),
        ("tie_break", "random"),
        ("metric", "hamming"),
        ("standardize", "no"),
        ("n_jobs", 0),
    ],
)
def test_a_bad_option_is_named_at_fit(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        KNNClassifier(**{name: value}).fit(X3, Y3)


@BOTH
@pytest.mark.parametrize("standardize", [False, True])
def test_bad_input_is_named_and_changes_nothing(model, standardize):
    fitted = model(1, standardize=standardize).fit(X3, Y3)
    for X, y, message in [
        ([[0, 1], [1, np.nan]], [0, 1], "NaN.* row 1, column 1"),
        ([[np.inf], [1]], [0, 1], "row 0, column 0"),
        (np.empty((0, 1)), [], "at least one row"),
        ([[0], [1]], [0, 1, 2], "2 rows"),
        ([[0], [1]], [0, np.nan], "row 1"),
        ([[0], [1]], None, "NoneType"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.fit(X, y)
    for Q, message in [([[1, 2]], "2 columns.* 1"), ([[0], [np.nan]], "row 1, column 0"), ([1], "reshape")]:
        with pytest.raises(ValueError, match=message):
            fitted.predict(Q)
    assert_array_equal(fitted.predict(X3), Y3)


@BOTH
def test_k_above_the_number_of_rows(model):
    with pytest.raises(ValueError, match=r"7.* 3"):
        model(7).fit(X3, Y3).predict([[1]])


@BOTH
def test_use_before_fit(model):
    with pytest.raises(ValueError, match="not fitted"):
        model().predict([[1]])
    assert not hasattr(model(), "n_features_in_")


@BOTH
@pytest.mark.parametrize("options", [{}, {"weights": np.ones_like}, {"n_components": 1}])
def test_no_queries(model, options):
    assert model(1, **options).fit(X3, Y3).predict(np.empty((0, 1))).shape == (0,)


def test_one_row_of_one_class():
    model = KNNClassifier(1).fit([[3]], ["only"])
    assert model.predict([[0]]) == ["only"]
    assert_array_equal(model.predict_proba([[0]]), [[1]])


@BOTH
def test_the_model_owns_its_data(model):
    X, y = np.array(X3, float), np.array(Y3, float)
    fitted = model(1).fit(X, y)
    X[:], y[:] = 9, 9
    assert_array_equal(fitted.predict(X3), Y3)


def test_kneighbors():
    model = KNNClassifier(2).fit(X3, Y3).prepare()
    assert_array_equal(model.kneighbors([[4]]), [[[1, 2]], [[2, 1]]])
    assert_array_equal(model.kneighbors([[4]], 3, return_distance=False), [[2, 1, 0]])
    assert_array_equal(model.kneighbors(n_neighbors=1), [[[2], [2], [3]], [[1], [0], [1]]])


def test_voting_options_need_no_refit():
    model = KNNClassifier(3).fit(X3, Y3)
    assert model.predict([[0.1]]) == [0]
    model.weights = "distance"
    assert model.predict([[0.1]]) == [1]
    model.set_params(weights="uniform", n_neighbors=1, n_jobs=1)
    assert (model.predict([[0.1]]), model.n_neighbors_) == ([1], 1)
    with pytest.raises(ValueError, match="fit again"):
        model.set_params(n_neighbors="auto").predict([[0.1]])


def test_accuracy():
    model = KNNClassifier(1).fit(X3, Y3)
    assert model.score(X3, [1.0, 0.0, 7.0]) == 2 / 3
    assert model.score(X3, [1, 0, -7], sample_weight=[1, 0, 3]) == 1 / 4
    with pytest.raises(TypeError, match="unlike the classes"):
        model.score(X3, ["1", "0", "0"])
    with pytest.raises(ValueError, match="sample_weight"):
        model.score(X3, Y3, sample_weight=[0, 0, 0])


def test_r_squared():
    from sklearn.metrics import r2_score

    rng = np.random.default_rng(0)
    X, y, weights = rng.random((60, 2)), rng.random((60, 2)), rng.random(60)
    model = KNNRegressor(3).fit(X, y)
    assert model.score(X, y, weights) == pytest.approx(r2_score(y, model.predict(X), sample_weight=weights))
    constant = KNNRegressor(1).fit(X3, [0.1] * 3)
    assert (constant.score(X3, [[0.1]] * 3), constant.score(X3, [0.7] * 3)) == (1, 0)


def test_predict_holds_no_table_of_classes():
    X = np.arange(2_000.0)[:, None]
    model = KNNClassifier(3).fit(X, np.arange(len(X))).prepare()
    tracemalloc.start()
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(predicted, np.arange(len(X)))
    assert peak < len(X) ** 2


@BOTH
def test_progress(model, capsys):
    assert_array_equal(model(1).fit(X3, Y3).predict(X3, progress=True), Y3)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["predict", "predict_proba", "kneighbors"])
def test_errors_name_the_estimators_own_arguments(method):
    rows, y = np.arange(3.0)[:, None], [0, 1, 1]
    with pytest.raises(ValueError, match="n_neighbors=4 is more than the 3 training rows"):
        getattr(KNNClassifier(4).fit(rows, y), method)(rows)
    with pytest.raises(ValueError, match="X has NaN at row 1, column 0"):
        getattr(KNNClassifier(1).fit(rows, y), method)([[0], [np.nan]])
    with pytest.raises(ValueError, match="X, after feature extraction, has"):
        getattr(KNNClassifier(1, standardize=True).fit(rows * 1e-200, y), method)(rows)


@pytest.mark.parametrize("unit", [1e-170, 1e149])
def test_r_squared_holds_at_any_magnitude(unit):
    rows, y = np.arange(5)[:, None], np.array([1, 3, 2, 5, 4.0])
    scores = [KNNRegressor(2).fit(rows, t).score(rows, t, np.full(5, 1e20)) for t in (y, y * unit)]
    assert scores == pytest.approx([1 - 4.75 / 10] * 2)


def test_classes_may_be_declared_as_a_set():
    assert KNNClassifier().partial_fit([[0]], ["b"], classes={"c", "a"}).classes_.tolist() == ["a", "b", "c"]
