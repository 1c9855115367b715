from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as splitters
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, mean_squared_error

from fastknn import Index, KNNClassifier, KNNRegressor, _curve, select_k
from fastknn._folds import dealt_folds

RNG = np.random.default_rng(0)
# Few distinct rows and unequal classes: distances and votes tie all the time.
X, Y = RNG.integers(3, size=(48, 3)), RNG.choice(list("aaabbc"), 48)
TARGETS, GROUPS = RNG.random((48, 2)), RNG.integers(8, size=48)
KS = [1, 2, 3, 4, 6, 11]

SPLITS = {
    "rows": ({}, splitters.LeaveOneOut()),
    "groups": ({"groups": GROUPS}, splitters.LeaveOneGroupOut()),
    "folds": ({"cv": splitters.StratifiedKFold(4)}, splitters.StratifiedKFold(4)),
    "shuffled": ({"cv": (shuffle := splitters.ShuffleSplit(3, test_size=0.3, random_state=0))}, shuffle),
    "group folds": ({"cv": splitters.GroupKFold(3), "groups": GROUPS}, splitters.GroupKFold(3)),
}


def refit(model, y, splitter, groups=None):
    """(true, predicted) over all held-out rows."""
    pairs = [
        (y[test], model.fit(X[train], y[train]).predict(X[test]))
        for train, test in splitter.split(X, Y, groups)
    ]
    return map(np.concatenate, zip(*pairs, strict=True))


def noisy(n_rows, n_classes=2, noise=1.0):
    rng = np.random.default_rng(1)
    y = rng.integers(n_classes, size=n_rows)
    return y[:, None] + noise * rng.normal(size=(n_rows, 2)), y


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_break": "lowest", "metric": "manhattan"},
        {"weights": "distance", "class_weight": {"c": 3}},
        {"weights": "softmax", "temperature": 0.5},
        {"weights": lambda d: 1.5 - d / (1 + d[:, -1:])},
        {"class_weight": "balanced"},
    ],
)
def test_errors_equal_refitting(split, options):
    held_out, splitter = SPLITS[split]
    plain, balanced = (
        select_k(X, Y, KS, scoring=name, **held_out, **options) for name in ("error", "balanced_error")
    )
    for at, k in enumerate(KS):
        true, predicted = refit(KNNClassifier(k, **options), Y, splitter, held_out.get("groups"))
        assert plain.errors[at] == np.mean(true != predicted)
        assert balanced.errors[at] == pytest.approx(1 - balanced_accuracy_score(true, predicted))


@pytest.mark.parametrize("split", ["rows", "groups", "shuffled"])
@pytest.mark.parametrize("y", [TARGETS, TARGETS[:, 0]])
@pytest.mark.parametrize(
    ("scoring", "measure"), [(None, mean_squared_error), ("absolute_error", mean_absolute_error)]
)
def test_regression_errors_equal_refitting(split, y, scoring, measure, monkeypatch):
    monkeypatch.setattr(_curve, "_BLOCK_VALUES", 50)
    held_out, splitter = SPLITS[split]
    errors = [
        measure(*refit(KNNRegressor(k, weights="distance"), y, splitter, held_out.get("groups"))) for k in KS
    ]
    assert_allclose(select_k(X, y, KS, scoring=scoring, weights="distance", **held_out).errors, errors)


def test_features_are_fitted_inside_each_fold():
    options, splitter = {"standardize": True, "n_components": 2}, splitters.KFold(3)
    errors = [np.not_equal(*refit(KNNClassifier(k, **options), Y, splitter)).mean() for k in KS]
    assert_array_equal(select_k(X, Y, KS, cv=splitter, **options).errors, errors)
    assert_array_equal(select_k(X, Y, KS, cv=splitter.split(X), **options).errors, errors)


def test_one_search_serves_every_k(monkeypatch):
    asked, query = [], Index.query
    monkeypatch.setattr(
        Index, "query", lambda self, Q, k, **rest: asked.append(k) or query(self, Q, k, **rest)
    )
    assert_array_equal(select_k(X, Y, [9, 2, 2, 5], cv=3).ks, [2, 5, 9])
    assert asked == [9, 9, 9]


def test_folds_are_stratified_and_seeded():
    strata = np.repeat([0, 1, 2], [50, 10, 5])
    folds = dealt_folds(5, strata, None, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(65))
    for train, test in folds:
        assert (np.bincount(strata[test]).tolist(), len(train)) == ([10, 2, 1], 52)
    first, again, other = (select_k(*noisy(100), KS, cv=5, seed=seed).errors.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_folds_keep_groups_whole():
    for train, test in dealt_folds(4, (Y == "a") * 1, GROUPS, 0):
        assert len(set(GROUPS[test])) == 2
        assert not set(GROUPS[train]) & set(GROUPS[test])


@pytest.mark.parametrize("cv", [None, 4])
def test_copied_rows_are_counted_and_can_be_grouped(cv):
    rows, y = noisy(100)
    twice = np.tile(rows, (2, 1)), np.tile(y, 2)
    leaky, grouped = select_k(*twice, [1], cv=cv), select_k(*twice, [1], cv=cv, groups="duplicates")
    assert leaky.errors[0] < 0.15 < 0.25 < grouped.errors[0]
    assert leaky.n_copies > 100 and "groups='duplicates'" in str(leaky)
    assert grouped.n_copies == 0


def test_standard_errors():
    rows, y = noisy(200)
    result = select_k(rows, y, KS)
    assert_allclose(result.stderr, np.sqrt(result.errors * (1 - result.errors) / 100))
    # Neither repeating the splits nor copying each row within its group adds evidence.
    folds = list(splitters.KFold(4).split(rows))
    assert_allclose(select_k(rows, y, KS, cv=folds * 3).stderr, select_k(rows, y, KS, cv=folds).stderr)
    copied = select_k(np.repeat(rows, 3, axis=0), np.repeat(y, 3), [1], groups="duplicates")
    assert copied.stderr[0] == pytest.approx(result.stderr[0])


def test_rules():
    best, cautious = (select_k(*noisy(150, 3, 0.6), range(1, 140), rule=rule) for rule in ("best", "one_se"))
    assert best.k == best.ks[best.errors.argmin()]
    within = best.errors <= best.errors.min() + best.stderr[best.errors.argmin()]
    assert best.k < cautious.k == best.ks[within].max() < 139


def test_the_default_grid():
    assert_array_equal(select_k(*noisy(200, 2, 0.01)).ks, range(1, 30, 2))
    assert_array_equal(select_k(*noisy(200, 3, 0.01)).ks, range(1, 31))
    assert_array_equal(select_k(*noisy(13, 3), cv=2).ks, range(1, 7))
    assert_array_equal(select_k([[0], [1]], [0, 1]).ks, [1])


def test_the_default_grid_widens_up_to_its_cap(monkeypatch):
    rng = np.random.default_rng(0)
    rows, pure_noise = rng.random((600, 5)), rng.normal(size=(600, 20))
    result = select_k(rows, pure_noise)
    assert result.ks[-1] == 240 and result.is_falling and "larger k" in str(result)
    monkeypatch.setattr(_curve, "_MAX_NEIGHBORS", 600 * 100)
    assert select_k(rows, pure_noise).ks[-1] == 60


@pytest.mark.parametrize(
    ("y", "scoring"),
    [
        (GROUPS, "error"),
        (GROUPS * 1.0, "error"),
        (GROUPS[:, None], "error"),
        ([(group, "a") for group in GROUPS], "error"),
        (GROUPS / 2, "squared_error"),
        (np.arange(48.0), "squared_error"),
        (TARGETS.tolist(), "squared_error"),
        ([Decimal(int(group)) / 2 for group in GROUPS], "squared_error"),
        (np.arange(48) // 2, "error"),
    ],
)
def test_the_task_follows_y(y, scoring):
    assert select_k(X, y, [1]).scoring == scoring


@pytest.mark.parametrize(("model", "scoring"), [(KNNClassifier, "error"), (KNNRegressor, "squared_error")])
@pytest.mark.parametrize("options", [{}, {"standardize": True, "weights": "distance"}])
def test_auto(model, scoring, options):
    rows, y = noisy(200, 3)
    fitted, k = model("auto", **options).fit(rows, y), select_k(rows, y, scoring=scoring, **options).k
    assert (fitted.n_neighbors, fitted.n_neighbors_) == ("auto", k)
    assert_array_equal(fitted.predict(rows + 0.1), model(k, **options).fit(rows, y).predict(rows + 0.1))
    assert model("auto").fit([[0]], [1]).n_neighbors_ == 1


def test_summary(capsys):
    result = select_k(*noisy(200, 3), range(1, 100), progress=True)
    assert "200/200" in capsys.readouterr().err
    lines = str(result).splitlines()
    assert lines[0] == f"k = {result.k}: the lowest error rate"
    assert lines[1] == "Leave-one-out on 200 rows; 99 values of k from 1 to 99"
    (chosen,) = (line for line in lines if line.endswith("<- chosen"))
    assert chosen.split()[:2] == [str(result.k), f"{result.errors.min():.2%}"]
    assert len(lines) < 16


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ks": [48]}, "48.* 47 rows"),
        ({"ks": [25], "cv": 2}, "25.* 24 rows"),
        ({"ks": []}, "empty"),
        ({"ks": [0]}, "at least 1"),
        ({"ks": [1.5]}, "integer"),
        ({"ks": 5}, "range"),
        ({"cv": 1}, "from 2"),
        ({"cv": 9, "groups": GROUPS}, "groups, 8"),
        ({"cv": "loo"}, "cv"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0], [99])]}, "row numbers"),
        ({"cv": [([0], [])]}, "0 test rows"),
        ({"cv": [(range(24), range(24, 48))], "groups": GROUPS}, "both sides"),
        ({"groups": np.zeros(48)}, "2 groups"),
        ({"groups": GROUPS[1:]}, "48 rows"),
        ({"groups": "copies"}, "duplicates"),
        ({"y": np.arange(48) * 1000}, "occur once.*squared_error"),
        ({"y": TARGETS, "class_weight": "balanced"}, "squared_error.*class_weight"),
        ({"cv": 3, "seed": -1}, "seed"),
        ({"X": X[:, :2] / 2 + (np.arange(48)[:, None] == 40) * 2, "cv": 3, "metric": "haversine"}, "row 40"),
        ({"rule": "worst"}, "rule"),
        ({"scoring": "f1"}, "scoring"),
        ({"n_neighbors": 3}, "n_neighbors"),
        ({"wieghts": "distance"}, "wieghts"),
        ({"X": np.where(np.arange(48)[:, None] == 40, np.nan, X), "cv": 3}, "row 40"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(**{"X": X, "y": Y, **arguments})


def test_targets_too_small_to_square_are_refused():
    for choose in (KNNRegressor("auto").fit, lambda *data: select_k(*data, scoring="squared_error")):
        with pytest.raises(ValueError, match="squared errors vanish: rescale it"):
            choose(X, TARGETS * 2.0**-600)
    for scoring, scale in (("squared_error", 2.0**-490), ("absolute_error", 2.0**-600)):
        assert select_k(X, TARGETS * scale, scoring=scoring).k == select_k(X, TARGETS, scoring=scoring).k
