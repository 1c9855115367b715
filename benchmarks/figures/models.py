"""The estimators, select_k and the drop-in classes."""

import atexit
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.cases import GEONAMES, SIFT
from benchmarks.contest import best_time, single_row_time
from benchmarks.data import Arrays, Real
from benchmarks.figures import Table, in_turns
from benchmarks.processes import isolated
from benchmarks.report import duration, times

CORE = ("fastknn", "KNNClassifier")
DROP_IN = ("fastknn.sklearn", "KNeighborsClassifier")
SKLEARN = ("sklearn.neighbors", "KNeighborsClassifier")
FASHION, LETTER, OPTDIGITS = Real("fashion_mnist"), Real("letter"), Real("optdigits")
BATCHES = (FASHION, SIFT, LETTER, GEONAMES)


def classify(module: str, name: str, data: Arrays, one_row: bool, **options: Any) -> tuple[float, float]:
    """The time of fit plus predict at k = 5, or of one single-row predict; and the accuracy."""
    classifier = getattr(import_module(module), name)
    if one_row:
        model = classifier(5, **options).fit(data.X, data.y)
        seconds, predicted = single_row_time(model.predict, data.Q), model.predict(data.Q)
    else:
        seconds, predicted = best_time(lambda: classifier(5, **options).fit(data.X, data.y).predict(data.Q))
    return seconds, float(np.mean(predicted == data.y_true))


def classify_time(classifier: tuple[str, str], data: Arrays, one_row: bool = False) -> float:
    """scikit-learn gets the better of one job and all cores."""
    settings = (None, -1) if classifier == SKLEARN and not one_row else (None,)
    runs = (partial(classify, *classifier, data, one_row, n_jobs=n_jobs) for n_jobs in settings)
    return min(isolated(classifier[0], run)[0] for run in runs)


def predict_and_search(data: Arrays) -> list[float]:
    from fastknn import KNNClassifier

    model = KNNClassifier(5).fit(data.X, data.y)
    # predict frees the neighbours before it returns, so the search alone does too.
    return in_turns(partial(model.predict, data.Q), lambda: len(model.kneighbors(data.Q)))


def predict(shrink: int) -> Table:
    yield "data", "predict", "kneighbors", "predict's extra cost"
    for source in BATCHES:
        whole, search = isolated("fastknn", partial(predict_and_search, source.load(shrink)))
        yield source.name, duration(whole), duration(search), f"{whole / search - 1:+.1%}"


def predict_one(shrink: int) -> Table:
    yield "data", "KNNClassifier", "scikit-learn", "ratio"
    ours, theirs = (classify_time(which, OPTDIGITS.load(shrink), one_row=True) for which in (CORE, SKLEARN))
    yield OPTDIGITS.name, duration(ours), duration(theirs), times(theirs / ours)


def drop_in(shrink: int) -> Table:
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    iris = Arrays(X[::2].copy(), y[::2], X[1::2].copy(), y[1::2])
    yield "data", "drop-in", "KNNClassifier", "drop-in's extra cost", "scikit-learn", "scikit-learn / drop-in"
    cases = [("iris", iris, False), ("iris, one row", iris, True)]
    cases += [("optdigits, one row", OPTDIGITS.load(shrink), True)]
    cases += [(source.name, source.load(shrink), False) for source in BATCHES]
    for name, data, one_row in cases:
        ours, core, theirs = (classify_time(which, data, one_row) for which in (DROP_IN, CORE, SKLEARN))
        extra = f"{ours / core - 1:+.1%}"
        yield name, duration(ours), duration(core), extra, duration(theirs), times(theirs / ours)


def components(shrink: int) -> Table:
    yield "features", "fit plus predict", "accuracy"
    data = FASHION.load(shrink)
    for name, count in (("784 raw pixels", None), ("50 principal components", 50)):
        seconds, accuracy = isolated("fastknn", partial(classify, *CORE, data, False, n_components=count))
        yield name, duration(seconds), f"{accuracy:.2%}"


KS, FOLDS = range(1, 31), 5


def run_select_k(data: Arrays, cv: int | None) -> tuple[float, int]:
    import fastknn

    return best_time(lambda: fastknn.select_k(data.X, data.y, KS, cv=cv).k)


def run_grid_search(data: Arrays, n_jobs: int | None) -> tuple[float, int]:
    from joblib.externals.loky import get_reusable_executor
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": KS}, cv=FOLDS, n_jobs=n_jobs, refit=False)
    result = best_time(lambda: search.fit(data.X, data.y).best_params_["n_neighbors"])
    # A forked process runs no exit handlers, so joblib's workers and folders would outlive it.
    get_reusable_executor(reuse=True).shutdown()
    atexit._run_exitfuncs()
    return result


def select_k(shrink: int) -> Table:
    yield "method", "time", "best k", "GridSearchCV's time over it"
    data = LETTER.load(shrink)
    grid = min(isolated("sklearn.neighbors", partial(run_grid_search, data, n_jobs)) for n_jobs in (None, -1))
    for name, (seconds, k) in {
        f"GridSearchCV, {FOLDS} folds": grid,
        f"select_k, {FOLDS} folds": isolated("fastknn", partial(run_select_k, data, FOLDS)),
        "select_k, leave-one-out": isolated("fastknn", partial(run_select_k, data, None)),
    }.items():
        yield name, duration(seconds), str(k), times(grid[0] / seconds)
