"""Time each public call with pytest-benchmark, to compare one commit with another. No time is asserted."""

import pickle

import numpy as np
import pytest

import fastknn
from benchmarks.cases import JOBS, Case
from benchmarks.check import check
from benchmarks.data import Generated
from benchmarks.entrants import build_fastknn
from benchmarks.sweep import DTYPES, METRICS

pytestmark = pytest.mark.benchmark(max_time=0.3, min_rounds=3)

SOURCES = {
    "3-columns": Generated("uniform", 50_000, 3, 5_000, "float64"),
    "16-columns": Generated("heavy-tailed", 10_000, 16, 1_000),
    "128-columns": Generated("low-rank", 10_000, 128, 1_000),
}
K = 10


@pytest.fixture(scope="module", params=SOURCES)
def source(request):
    return SOURCES[request.param]


@pytest.fixture(scope="module")
def data(source):
    return source.load()


@pytest.fixture(scope="module")
def index(data):
    return fastknn.Index(data.X).prepare()


def time_and_check(benchmark, source, **options):
    case = Case("", source, **options)
    X, y, Q, _ = source.load()
    Q = X if case.on_itself else Q
    check(case, X, y, Q, benchmark(lambda: build_fastknn(case, X, y)(Q)))


@pytest.mark.parametrize("call", JOBS)
def test_build_and_answer(benchmark, source, call):
    time_and_check(benchmark, source, call=call)


@pytest.mark.parametrize("metric", METRICS)
def test_metric(benchmark, metric):
    sphere = metric == "haversine"
    source = Generated("clustered", 10_000, 2 if sphere else 32, 1_000, radians=sphere)
    time_and_check(benchmark, source, metric=metric, p=3 if metric == "minkowski" else 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype(benchmark, dtype):
    time_and_check(benchmark, Generated("clustered", 10_000, 32, 1_000, dtype))


@pytest.mark.parametrize("k", [1, 100, 1_000])
def test_k(benchmark, source, k):
    time_and_check(benchmark, source, k=k)


def test_build(benchmark, data):
    assert len(benchmark(lambda: fastknn.Index(data.X).prepare())) == len(data.X)


def test_query_one_row(benchmark, data, index):
    assert benchmark(index.query, data.Q[:1], K)[1].shape == (1, K)


def test_query_radius(benchmark, data, index):
    radii = index.query(data.Q, K)[0][:, -1]
    offsets = benchmark(index.query_radius, data.Q, radii)[2]
    assert np.diff(offsets).min() >= K


def test_add(benchmark, data):
    def grow():
        index = fastknn.Index(data.X[:100])
        for piece in np.array_split(data.X[100:], 100):
            index.add(piece)
            index.query(data.Q[:1], K)
        return index

    assert len(benchmark(grow)) == len(data.X)


def test_pickle(benchmark, index):
    assert len(benchmark(lambda: pickle.loads(pickle.dumps(index)))) == len(index)


def test_predict_one_row(benchmark, data):
    model = fastknn.KNNClassifier(K).fit(data.X, data.y)
    assert benchmark(model.predict, data.Q[:1]) == model.predict(data.Q)[0]


@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax"])
def test_predict_proba(benchmark, data, weights):
    model = fastknn.KNNClassifier(K, weights=weights).fit(data.X, data.y)
    np.testing.assert_allclose(benchmark(model.predict_proba, data.Q).sum(axis=1), 1)


def test_partial_fit(benchmark, data):
    def grow():
        model = fastknn.KNNClassifier(K)
        for X, y in zip(np.split(data.X, 100), np.split(data.y, 100), strict=True):
            model.partial_fit(X, y)
        return model

    assert len(benchmark(grow).classes_) == 3


def test_fit_features(benchmark, data):
    model = fastknn.KNNClassifier(K, standardize=True, n_components=2)
    assert len(benchmark(model.fit, data.X, data.y).classes_) == 3


def test_select_k_by_folds(benchmark, data):
    assert len(benchmark(fastknn.select_k, data.X, data.y, range(1, 31), cv=5).errors) == 30


def test_estimate_bayes_error(benchmark, data):
    # The labels are random among three classes, so every rule errs two times in three.
    assert benchmark(fastknn.estimate_bayes_error, data.X, data.y).nn_error == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize("k", [1, 15])
@pytest.mark.parametrize("bounds", ["cover_hart_bounds", "bayes_error_bounds"])
def test_bounds(benchmark, bounds, k):
    low, high = benchmark(getattr(fastknn, bounds), np.linspace(0, 0.5, 1_000), 2, k)
    assert (low <= high).all()
