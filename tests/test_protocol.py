import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import base, exceptions, neighbors
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from fastknn import KNNClassifier, KNNRegressor

X = np.random.default_rng(0).normal(size=(90, 3))
Y = np.sort(X[:, 0] + X[:, 1] > 0) * 1  # sorted, so that folds differ unless they are stratified
PAIRS = pytest.mark.parametrize(
    ("ours", "theirs"),
    [(KNNClassifier, neighbors.KNeighborsClassifier), (KNNRegressor, neighbors.KNeighborsRegressor)],
)


@PAIRS
def test_grid_search_over_a_pipeline(ours, theirs):
    def scores(model):
        name = type(model).__name__.lower()
        grid = {f"{name}__n_neighbors": [1, 5], f"{name}__weights": ["uniform", "distance"]}
        search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, error_score="raise").fit(
            X, Y
        )
        return [*search.cv_results_["mean_test_score"], *search.predict(X + 0.1)]

    assert_allclose(scores(ours()), scores(theirs()))


def test_scorers_that_need_probabilities():
    ours, theirs = KNNClassifier(), neighbors.KNeighborsClassifier()
    assert_allclose(*(cross_val_score(model, X, Y, scoring="roc_auc") for model in (ours, theirs)))


@PAIRS
def test_clone_and_introspection(ours, theirs):
    fitted = ours(3, weights="softmax").fit(X, Y)
    check_is_fitted(fitted)
    fresh = base.clone(fitted)
    assert fresh.get_params() == fitted.get_params()
    assert repr(fresh) == f"{ours.__name__}(n_neighbors=3, weights='softmax')"
    assert base.is_classifier(fresh) == base.is_classifier(theirs()) != base.is_regressor(fresh)
    for call in (check_is_fitted, lambda model: model.predict(X)):
        with pytest.raises(exceptions.NotFittedError):
            call(fresh)


def test_an_unknown_parameter_changes_nothing():
    model = KNNClassifier()
    with pytest.raises(ValueError, match="no parameter 'k'"):
        model.set_params(n_neighbors=1, k=1)
    assert model.n_neighbors == 5


def test_only_numpy_is_imported():
    code = """if True:
        import sys, fastknn
        model = fastknn.KNNClassifier("auto", standardize=True).fit([[0], [1], [2]], list("aab"))
        repr(model), model.get_params(), model.predict([[0]]), fastknn.select_k([[0], [1]], [0, 1], cv=2)
        print([name for name in ("sklearn", "scipy", "pandas", "tqdm") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
