"""A pytest plugin that points scikit-learn's own tests at fastknn.sklearn. `.ci/sklearn-suite` loads it."""

import sklearn.neighbors

import fastknn.sklearn

# A case, and why it can't hold.
DESELECTED = {
    "test_auto_algorithm[X3-euclidean-None-kd_tree]": "pins the private _fit_method to an unbuilt tree",
}


def pytest_configure():
    for name in fastknn.sklearn.__all__:
        setattr(sklearn.neighbors, name, getattr(fastknn.sklearn, name))


def pytest_collection_modifyitems(config, items):
    dropped = [item for item in items if item.name in DESELECTED]
    items[:] = [item for item in items if item.name not in DESELECTED]
    config.hook.pytest_deselected(items=dropped)
