import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastknn import Index, KNNClassifier, KNNRegressor


@given(seed=st.integers(0, 2**32), class_weight=st.sampled_from([None, "balanced", {"cc": 3}]))
def test_batches_equal_one_fit(seed, class_weight):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(60, 2)), [*rng.choice(["d", "a", "bbb", "e"], 59).tolist(), "cc"]
    targets = rng.random((60, 2))
    classifier, regressor = KNNClassifier(class_weight=class_weight), KNNRegressor()
    cuts = [0, 1, *sorted(rng.integers(1, 60, 6)), 60]  # some batches are empty
    for batch in map(slice, cuts, cuts[1:]):
        classifier.partial_fit(X[batch], y[batch])
        regressor.partial_fit(X[batch], targets[batch])
    whole = KNNClassifier(class_weight=class_weight).fit(X, y)
    assert_array_equal(classifier.classes_, whole.classes_, strict=True)
    assert_array_equal(classifier.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(regressor.predict(X), KNNRegressor().fit(X, targets).predict(X))


def test_classes_declared_in_advance():
    model = KNNClassifier(1, class_weight="balanced").partial_fit([[0]], [5], classes=[9, 5, 1])
    assert_array_equal(model.classes_, [1, 5, 9])
    assert_array_equal(model.partial_fit([[4]], [1]).predict_proba([[0], [3]]), [[0, 1, 0], [1, 0, 0]])


def test_labels_of_another_width_keep_their_values():
    model = KNNClassifier(1).fit([[0]], np.array([2**63 + 1], np.uint64)).partial_fit([[1]], np.array([-1]))
    assert model.partial_fit([[2]], [2**63]).predict([[0], [1], [2]]).tolist() == [2**63 + 1, -1, 2**63]


def test_features_stay_as_first_fitted():
    model = KNNRegressor(1, standardize=True).partial_fit([[-2], [2]], [0, 1]).partial_fit([[100]], [2])
    assert_array_equal(model.kneighbors([[90]]), [[[5]], [[2]]])


@pytest.mark.parametrize("model", [KNNClassifier, KNNRegressor])
def test_a_failure_changes_nothing(model, monkeypatch):
    fitted = model(1).fit([[0], [1]], [3, 4]).partial_fit([[2]], [5])
    for X, y in [([[np.nan]], [1]), ([[7, 7]], [1]), ([[7]], ["1"]), ([[7]], [1, 2]), ([[7]], [[1, 2]])]:
        with pytest.raises((ValueError, TypeError)):
            fitted.partial_fit(X, y)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Index, "add", lambda *_: np.empty(2**60, np.uint8))
        fitted.partial_fit([[7]], [1])
    assert fitted.n_samples_fit_ == 3
    assert_array_equal(fitted.partial_fit([[9]], [6]).predict([[0], [1], [2], [7]]), [3, 4, 5, 6])
    assert_array_equal(getattr(fitted, "classes_", [3, 4, 5, 6]), [3, 4, 5, 6])


def test_labels_are_not_copied_at_every_call():
    model, stores = KNNClassifier(1).fit([[0]], [0]), []
    for row in range(1, 300):
        stores.append(model.partial_fit([[row]], [row // 10])._fit.y.store)
    assert len(set(map(id, stores))) < 20


@pytest.mark.parametrize("model", [KNNClassifier, KNNRegressor])
def test_predicting_while_others_add(model):
    """Row i is labelled -i, so every new class shifts all codes, and any mix-up shows."""
    fitted = model(1).fit([[0]], [0])

    def add(rows):
        for row in rows:
            fitted.partial_fit([[row]], [-row])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            writers = [pool.submit(add, range(first, 300, 2)) for first in (1, 2)]
            while not all(writer.done() for writer in writers):
                first, last = fitted.predict([[0], [1000]])
                assert first == 0
                assert fitted.predict([[-last]]) == [last]
    finally:
        sys.setswitchinterval(interval)
    assert [writer.exception() for writer in writers] == [None, None]
    assert_array_equal(fitted.predict(np.arange(300)[:, None]), -np.arange(300))
