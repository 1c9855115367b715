import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastknn import KNNClassifier, KNNRegressor, select_k
from fastknn._storage import FORMAT

# The files in this folder are pickles of these models in format 1. They are never rewritten.
FIXTURES = Path(__file__).parent / "pickles"
X = pd.DataFrame(np.arange(90).reshape(30, 3) ** 2 % 101, columns=list("abc"))
Q = X[:9] + 0.25
MODELS = {
    "classifier": (KNNClassifier(4, class_weight={"x": 1.5}, metric="manhattan"), list("xyz") * 10),
    "classifier-features": (
        KNNClassifier("auto", weights="distance", class_weight="balanced", standardize=True, n_components=2),
        (X["a"] > 60).tolist(),
    ),
    "regressor": (KNNRegressor(3, weights="softmax", temperature=9.0), X[["c", "a"]].to_numpy() / 7),
}
EACH = pytest.mark.parametrize("name", MODELS)


def fit(name):
    model, y = MODELS[name]
    return copy.copy(model).fit(X, y)


def answers(model):
    return getattr(model, "predict_proba", model.predict)(Q)


@EACH
@pytest.mark.parametrize(
    "restore", [lambda model: pickle.loads(pickle.dumps(model)), copy.copy, copy.deepcopy]
)
def test_a_copy_answers_alike_and_grows_apart(name, restore):
    y = MODELS[name][1]
    model = fit(name).partial_fit(X[:2] + 1, y[:2])
    restored = restore(model)
    assert restored.get_params() == model.get_params()
    assert_array_equal(answers(restored), answers(model))
    model.partial_fit(Q[:1], y[:1])
    before = answers(model)
    restored.partial_fit(Q[1:3], y[1:3])
    assert_array_equal(answers(model), before)
    assert (model.n_samples_fit_, restored.n_samples_fit_) == (33, 34)


@EACH
def test_format_1_still_opens(name):
    stored, fresh = pickle.loads((FIXTURES / f"{name}-1.pickle").read_bytes()), fit(name)
    assert stored.get_params() == fresh.get_params()
    assert stored.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(answers(stored), answers(fresh))


@EACH
def test_a_pickle_names_only_numpy_and_the_public_class(name):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    model = fit(name)
    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in named if not name.startswith("numpy")} == {f"fastknn.{type(model).__name__}"}


def test_a_newer_format_is_refused():
    state = fit("regressor").__getstate__() | {"format": FORMAT + 1}
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*upgrade"):
        KNNRegressor().__setstate__(state)


def test_the_fitted_metric_is_kept_though_the_parameter_changed():
    model = fit("classifier").set_params(metric="chebyshev")
    assert_array_equal(copy.deepcopy(model).kneighbors(Q), model.kneighbors(Q))


@EACH
def test_memory_maps(name, tmp_path):
    model, y = fit(name), MODELS[name][1]
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(answers(mapped), answers(model))
    assert type(mapped.predict(Q)) is np.ndarray
    for each in (mapped, model):
        each.partial_fit(Q[:0], y[:0]).partial_fit(Q[:3], y[:3])
    assert_array_equal(answers(mapped), answers(model))


def test_a_selection_pickles():
    result = select_k(X, MODELS["classifier"][1])
    assert b"fastknn._" not in pickle.dumps(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
