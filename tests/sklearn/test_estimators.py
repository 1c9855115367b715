"""The drop-in classes beside scikit-learn's. Its own tests run in `.ci/sklearn-suite`."""

import pickle
import pickletools
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.neighbors as theirs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.utils.estimator_checks import check_estimator

import fastknn
import fastknn.sklearn as ours
from tests import reference

CLASSES = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "KNeighborsTransformer"]
SUPERVISED = CLASSES[:2]

rng = np.random.default_rng(0)
X, Q, y = rng.random((60, 2)), rng.random((15, 2)), rng.integers(3, size=60)
FRAME = pd.DataFrame(X, columns=["a", "b"])


def both(name, **options):
    return getattr(ours, name)(**options), getattr(theirs, name)(**options)


def spoiled(values, bad):
    values = values.astype(float)
    values[7] = bad
    return values


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", CLASSES)
def test_check_estimator(name):
    check_estimator(getattr(ours, name)())


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    "options",
    [
        *({"metric": metric} for metric in ("l1", "l2", "cityblock", "infinity", "cosine", "haversine")),
        *({"p": p} for p in (1, 2, 3.5, np.inf)),
        *({"algorithm": algorithm} for algorithm in ("brute", "kd_tree", "ball_tree")),
        {"p": None, "metric_params": {"p": 3}},
    ],
    ids=str,
)
def test_covered_calls_run_on_the_engine_with_the_same_attributes(name, options, monkeypatch):
    model, parent = both(name, **options)
    expected = parent.fit(FRAME, y).kneighbors(FRAME[:9] / 2)
    monkeypatch.delattr(theirs._base.NeighborsBase, "_fit")
    monkeypatch.delattr(theirs._base.KNeighborsMixin, "kneighbors")
    assert_allclose(model.fit(FRAME, y).kneighbors(FRAME[:9] / 2), expected, atol=1e-12)
    assert isinstance(model, type(parent))
    assert model.engine_ == "fastknn"
    for attribute in (attribute for attribute in vars(parent) if not attribute.startswith("_")):
        np.testing.assert_equal(getattr(model, attribute), getattr(parent, attribute), attribute)


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (csr_matrix(X), {}),
        (FRAME.astype(pd.SparseDtype(float, 0)), {}),
        (X, {"metric": "canberra"}),
        (X, {"metric": lambda a, b: abs(a - b).sum()}),
        (X, {"metric_params": {"w": [1.0, 5.0]}}),
        (X * 20, {"metric": "haversine"}),
        (reference.distances(X, X), {"metric": "precomputed"}),
    ],
)
def test_the_rest_runs_on_the_parent(name, rows, options):
    model, parent = both(name, **options)
    assert_array_equal(model.fit(rows, y).predict(rows), parent.fit(rows, y).predict(rows))
    assert model.engine_ == "sklearn"


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize(("queries", "metric"), [(csr_matrix(Q), "l2"), (Q * 20, "haversine")])
def test_uncovered_queries_on_an_engine_fit(name, queries, metric):
    model, parent = both(name, metric=metric, algorithm="brute")
    assert_allclose(model.fit(X, y).predict(queries), parent.fit(X, y).predict(queries))


def test_refit_switches_engine():
    model = ours.NearestNeighbors().fit(X)
    assert model.fit(csr_matrix(Q)).engine_ == "sklearn"
    assert model.kneighbors(X)[1].max() < len(Q)
    assert model.fit(X).engine_ == "fastknn"


@pytest.mark.parametrize("queries", [Q, None], ids=["queries", "leave-one-out"])
@pytest.mark.parametrize("weights", ["uniform", None, "distance", lambda d: np.exp(-d), lambda d: 0.1 - d])
@pytest.mark.parametrize(
    ("name", "targets"),
    [
        *(("KNeighborsClassifier", labels) for labels in (y, y > 0, y * 1.0, y.astype(str), y.tolist())),
        ("KNeighborsClassifier", pd.Series(y).map("abc".__getitem__)),
        ("KNeighborsClassifier", np.column_stack([y, y[::-1] % 2])),
        *(("KNeighborsRegressor", values) for values in (y, X, X[:, :1], X[:, 0].astype(np.float32))),
    ],
)
def test_predictions_equal_the_parents(name, targets, weights, queries):
    model, parent = (each.fit(X, targets) for each in both(name, n_neighbors=4, weights=weights))
    found, expected = model.predict(queries), parent.predict(queries)
    if name == "KNeighborsRegressor":
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert_allclose(found, expected, rtol=1e-5)
    else:
        assert_array_equal(found, expected, strict=True)
        shares = model.predict_proba(queries), parent.predict_proba(queries)
        assert_allclose(np.hstack(shares[0]), np.hstack(shares[1]))


@pytest.mark.parametrize("labels", [y, pd.Series(y)[::-1], y.astype(str)])
@pytest.mark.parametrize("sample_weight", [None, X[:, 0]])
def test_score_equals_the_parents(labels, sample_weight):
    model, parent = (each.fit(X, labels) for each in both("KNeighborsClassifier"))
    assert model.score(None, labels, sample_weight) == parent.score(None, labels, sample_weight)


@given(st.integers(0, 99), st.integers(1, 30), st.sampled_from(["uniform", "distance"]))
def test_ties_follow_the_core(seed, k, weights):
    rows = np.random.default_rng(seed).integers(3, size=(60, 3))
    model = ours.KNeighborsClassifier(1, weights=weights).fit(rows, y).set_params(n_neighbors=k)
    core = fastknn.KNNClassifier(k, weights=weights, tie_break="lowest").fit(rows, y)
    assert_array_equal(model.kneighbors(rows), reference.query(rows, rows, k))
    assert_array_equal(model.kneighbors(), reference.query_self(rows, k))
    assert_array_equal(model.predict(rows), core.predict(rows))


def test_distances_are_exact_far_from_the_origin():
    model = ours.NearestNeighbors(n_neighbors=2, algorithm="brute").fit(1.7e9 + np.c_[[0, 3, 7, 12]])
    assert_array_equal(model.kneighbors([[1.7e9 + 8]]), ([[1, 4]], [[2, 3]]))


def test_values_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match=r"1e\+?150"):
        ours.NearestNeighbors().fit(X * 1e160)


@pytest.mark.parametrize(
    "hold", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, pl.DataFrame, lambda a: a.astype(object)]
)
def test_any_container_gives_the_same_neighbours(hold):
    assert_array_equal(ours.NearestNeighbors().fit(hold(X)).kneighbors(hold(Q)), reference.query(X, Q, 5))


def outcome(call, model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call(model)
        except (TypeError, ValueError) as error:
            return type(error), str(error)
    return [(warning.category, str(warning.message)[:55]) for warning in caught]


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.predict(Q),
        lambda m: m.fit(X, None),
        lambda m: m.fit(X, y[1:]),
        lambda m: m.fit(X, y[:, None]),
        lambda m: m.fit(X, y + 0.5),
        lambda m: m.fit(X, y.astype(object)),
        lambda m: m.fit(X, spoiled(y, np.nan)),
        lambda m: m.fit(X[:, 0], y),
        lambda m: m.fit(X.astype(str), y),
        lambda m: m.fit(spoiled(X, np.nan), y),
        lambda m: m.fit(X, y).predict(spoiled(Q, np.inf)),
        lambda m: m.fit(X, y).predict(Q[:0]),
        lambda m: m.fit(X, y).predict(Q[0]),
        lambda m: m.fit(X, y).predict(Q[:, :1]),
        lambda m: m.fit(X, y).predict(FRAME),
        lambda m: m.fit(FRAME, y).predict(Q),
        lambda m: m.fit(FRAME, y).predict(FRAME[["b", "a"]]),
        lambda m: m.fit(FRAME.set_axis(["a", 1], axis=1), y),
        lambda m: m.fit(FRAME, y).fit(X, y).predict(FRAME),
        lambda m: m.fit(X, y).score(X, y[:1]),
        lambda m: m.fit(X, y).kneighbors(Q, 0),
        lambda m: m.fit(X, y).kneighbors(Q, 2.0),
        lambda m: m.fit(X, y).kneighbors(Q, 61),
        lambda m: m.fit(X, y).kneighbors(None, 60),
        lambda m: m.set_params(weights=np.zeros_like).fit(X, y).predict(Q),
        lambda m: m.fit(X, y).set_params(n_neighbors=5.0).fit(X, y),
        lambda m: m.set_params(metric="cosine", algorithm="kd_tree").fit(X, y),
    ],
)
def test_errors_and_warnings_are_the_parents(call):
    found, expected = (outcome(call, model) for model in both("KNeighborsClassifier"))
    assert expected
    assert found == expected


@pytest.mark.parametrize("rows", [spoiled(X, np.nan)[:, :1], X[1:, :1], csr_matrix(X[1:, :1])])
def test_a_failed_fit_changes_nothing(rows):
    model = ours.KNeighborsClassifier().fit(FRAME, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"NaN|inconsistent"):
        model.fit(rows, y)
    assert pickle.dumps(model) == before
    assert model.score(FRAME, y) == theirs.KNeighborsClassifier().fit(X, y).score(X, y)


@pytest.mark.parametrize("name", SUPERVISED)
def test_later_edits_to_the_training_data_change_nothing(name):
    rows, targets = X.copy(), y * 1.0
    model = getattr(ours, name)().fit(rows, targets)
    expected = model.predict(Q)
    rows[:], targets[:] = 0, 0
    assert_array_equal(model.predict(Q), expected)


def test_fit_copies_no_more_than_the_core():
    rows, labels = np.asfortranarray(rng.random((2000, 200))), np.arange(2000) % 3
    peaks = []
    for model in (fastknn.KNNClassifier(), ours.KNeighborsClassifier()):
        tracemalloc.start()
        model.fit(rows, labels)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + rows.nbytes / 10


@pytest.mark.parametrize("name", CLASSES)
def test_pickles_hold_the_rows_once_and_name_only_public_classes(name, tmp_path):
    rows = rng.random((60, 100))
    model = getattr(ours, name)(p=3).fit(rows, y)
    pickled = pickle.dumps(model)
    words = [word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)]
    assert [word for word in words if word.startswith("fastknn.")] == ["fastknn.sklearn"]
    assert len(pickled) < 1.2 * rows.nbytes
    joblib.dump(model, tmp_path / "model")
    for loaded in (pickle.loads(pickled), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert_array_equal(loaded.kneighbors(), model.kneighbors())
    with pytest.raises(ValueError, match="upgrade fastknn"):
        model.__setstate__({**model.__getstate__(), "format": 99})


@pytest.mark.parametrize("kind", [ours.KNeighborsClassifier, ours.KNeighborsRegressor, ours.NearestNeighbors])
@pytest.mark.parametrize("bad", [3.0, 0, "3", [3]])
def test_accepted_parameters_do_not_excuse_similar_ones(kind, bad):
    rows, labels = np.eye(6), np.arange(6) % 2
    model = kind(n_neighbors=3).fit(rows, labels)
    with pytest.raises(ValueError, match="The 'n_neighbors' parameter of"):
        model.set_params(n_neighbors=bad).fit(rows, labels)


@pytest.mark.parametrize("k", [3, np.int64(3)])
def test_the_warning_about_a_column_of_labels_names_the_caller(k):
    with pytest.warns(UserWarning, match="column-vector") as caught:
        ours.KNeighborsClassifier(k).fit(np.eye(6), np.arange(6)[:, None] % 2)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "rows", "targets"),
    [
        ("KNeighborsRegressor", X, pd.Series(pd.to_timedelta(spoiled(y, np.nan), unit="h"))),
        ("KNeighborsClassifier", X, y.astype("S1")),
        ("KNeighborsClassifier", (X * 1e6).astype("m8[s]"), y),
    ],
)
def test_durations_and_bytes_are_taken_as_the_parent_takes_them(name, rows, targets):
    found, expected = (model.fit(rows, targets).predict(rows) for model in both(name))
    assert_array_equal(found, expected, strict=True)


def test_targets_that_are_objects_must_be_numbers():
    model, targets = ours.KNeighborsRegressor(), (y * 1e200).astype(object)
    assert_array_equal(model.fit(X, targets).predict(Q), model.fit(X, y * 1e200).predict(Q), strict=True)
    targets[7] = None
    with pytest.raises(ValueError, match="y has a missing value at row 7"):
        model.fit(X, targets)
