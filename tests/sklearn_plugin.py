"""A pytest plugin that points scikit-learn's own tests at fastknn.sklearn. `.ci/sklearn-suite` loads it."""

import sklearn.neighbors

import fastknn.sklearn

# A test or one of its cases, and why it can't hold.
DESELECTED = {
    "test_auto_algorithm[X3-euclidean-None-kd_tree]": "pins the private _fit_method to an unbuilt tree",
    "test_k_and_radius_neighbors_duplicates": "pins an order of ties: row 1 before its copy, row 0",
}


def pytest_configure():
    for name in fastknn.sklearn.__all__:
        setattr(sklearn.neighbors, name, getattr(fastknn.sklearn, name))


def is_deselected(item):
    return item.name in DESELECTED or item.originalname in DESELECTED


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(is_deselected, items)))
    items[:] = [item for item in items if not is_deselected(item)]
