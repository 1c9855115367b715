import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from fastknn import KNNClassifier, _features
from fastknn._core import threads
from fastknn._features import Features, fit_features


def table(rows, columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns)) + 50


@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(0, 11), st.integers(1, 20) | st.just(150), st.integers(1, 19) | st.just(300)),
    dtype=st.sampled_from(["?", "u1", "i2", "f2", "f4", "f8"]),
)
def test_the_projection_is_the_plain_ordered_sum(isa, seed, shape, dtype):
    rng, (rows, columns, outputs) = np.random.default_rng(seed), shape
    X = (rng.random((rows, columns)) * 100).astype(dtype)
    mean, scale, components = rng.random(columns), 1 + rng.random(columns), rng.random((columns, outputs))
    centred = (X.astype(float) - mean) / scale
    assert_array_equal(Features(mean, scale, None).transform(X), centred)
    expected = np.cumsum(centred[:, :, None] * components, axis=1)[:, -1]
    assert_array_equal(Features(mean, scale, components).transform(X), expected)


def test_a_projection_does_not_depend_on_its_batch(monkeypatch):
    monkeypatch.setattr(threads, "forced_limit", 3)
    monkeypatch.setattr(_features, "_BLOCK_VALUES", 50_000)
    X = table(2_000, 60)
    features = fit_features(X, True, 21, None)
    assert_array_equal(features.transform(X), np.vstack([features.transform(row[None]) for row in X]))


@pytest.mark.parametrize("columns", [1, 7, 33, 251])
def test_the_scatter_matrix_is_the_plain_ordered_sum(isa, columns, monkeypatch):
    monkeypatch.setattr(threads, "forced_limit", 3)
    X, found = table(140, columns), np.ones((columns, columns))
    isa.add_product(X.T, X, found, True, None)
    expected = sum((np.outer(row, row) for row in X), start=np.ones_like(found))
    assert_array_equal(np.tril(found), np.tril(expected))


@pytest.mark.parametrize("shape", [(200, 12), (10, 40)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n_components", [4, 0.9])
def test_components_equal_scikit_learns(shape, standardize, n_components, monkeypatch):
    monkeypatch.setattr(_features, "_BLOCK_VALUES", 100)
    X = table(*shape)
    expected = PCA(n_components, svd_solver="full").fit_transform(
        StandardScaler(with_std=standardize).fit_transform(X)
    )
    assert_allclose(fit_features(X, standardize, n_components, None).transform(X), expected, atol=1e-9)


@pytest.mark.parametrize("n_components", [None, 3, 0.99])
@pytest.mark.parametrize("constant", [0, 0.1, 1e100])
def test_a_constant_column_is_harmless(n_components, constant):
    X, y = table(70, 4), np.arange(70)
    padded = np.c_[X, np.full(70, constant)]
    model = KNNClassifier(standardize=True, n_components=n_components)
    assert_allclose(model.fit(padded, y).kneighbors(), model.fit(X, y).kneighbors())


def test_rounding_noise_is_not_scaled_up():
    X, y = table(70, 4), np.arange(70)
    totals = (X / X.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(totals) > 0
    model = KNNClassifier(standardize=True)
    assert_allclose(model.fit(np.c_[X, totals], y).kneighbors(), model.fit(X, y).kneighbors())


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(("shape", "routine"), [((20, 4), "eigh"), ((4, 20), "svd")])
def test_ctrl_c_does_not_wait_for_lapack(shape, routine, monkeypatch):
    release, ended = threading.Event(), threading.Event()

    def stuck(*_, **__):
        assert threading.current_thread() is not threading.main_thread()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(10)
        ended.set()

    monkeypatch.setattr(_features, "_PROMPT_VALUES", 0)
    expected = PCA(2).fit_transform(table(*shape))
    assert_allclose(fit_features(table(*shape), False, 2, None).transform(table(*shape)), expected, atol=1e-9)
    monkeypatch.setattr(np.linalg, routine, stuck)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit_features(table(*shape), False, 2, None)
        assert not ended.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGINT, previous)


def test_identical_rows():
    model = KNNClassifier(1, standardize=True, n_components=0.5).fit(np.ones((4, 3)), [7, 8, 9, 9])
    assert (model.n_components_, model.n_features_in_, model.predict([[1, 2, 3]])) == (1, 3, [7])


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("factor", "shift"), [(1e-200, 0), (1e140, 0), (1, 1.7e9)])
def test_any_magnitude(standardize, factor, shift):
    X = table(50, 4)
    moved = X * factor + shift
    found = fit_features(moved, standardize, 2, None).transform(moved) / (1 if standardize else factor)
    assert_allclose(found, fit_features(X, standardize, 2, None).transform(X), atol=1e-5)


def test_nothing_to_do():
    assert fit_features(table(5, 2), False, None, None) is None


def test_coordinates_are_not_rescaled():
    with pytest.raises(ValueError, match="haversine"):
        KNNClassifier(1, metric="haversine", standardize=True).fit([[0, 0], [1, 1]], [0, 1])
