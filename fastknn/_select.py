"""select_k: the held-out error at every k, and the k to use."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastknn._curve import HeldOut, Scorer
from fastknn._duplicates import distinct_rows, held_out_groups
from fastknn._estimators import KNNClassifier, KNNRegressor
from fastknn._folds import Fold, make_folds
from fastknn._index import Index
from fastknn._labels import CONTINUOUS, Tally, non_class, tally_labels
from fastknn._model import KNNModel, leave_out
from fastknn._targets import Labels, Targets
from fastknn._validation import as_choice, as_count, as_targets, as_training_rows

Array = NDArray[Any]
Model = TypeVar("Model", KNNClassifier, KNNRegressor)

_CLASSIFYING = ("error", "balanced_error")
_SCORINGS = {
    "error": "error rate",
    "balanced_error": "balanced error rate",
    "squared_error": "mean squared error",
    "absolute_error": "mean absolute error",
}
_RULES = {"best": "the lowest", "one_se": "the largest within one standard error of the lowest"}
_SHOWN_KS = 8


@dataclass(frozen=True, eq=False, repr=False)
class KSelection:
    """The chosen `k`, and the `errors` and their `stderr` at each of `ks`. Prints as a summary."""

    __module__ = "fastknn"  # pickles name the public home

    k: int
    ks: NDArray[np.int64]
    errors: NDArray[np.float64]
    stderr: NDArray[np.float64]
    scoring: str
    rule: str
    method: str  # how rows were held out, in words
    n_copies: int  # held-out rows at distance 0 from a training row
    is_falling: bool  # the lowest error lies in the last quarter of ks

    def __repr__(self) -> str:
        chosen, best = int(np.searchsorted(self.ks, self.k)), int(self.errors.argmin())
        spaced = np.geomspace(1, len(self.ks), _SHOWN_KS).round().astype(int) - 1
        shown = range(len(self.ks)) if len(self.ks) <= _SHOWN_KS else sorted({*spaced, chosen, best})
        style = ".2%" if self.scoring in _CLASSIFYING else ".4g"
        lines = [
            f"k = {self.k}: {_RULES[self.rule]} {_SCORINGS[self.scoring]}",
            f"{self.method}; {len(self.ks)} values of k from {self.ks[0]} to {self.ks[-1]}",
            f"{'k':>6} {'error':>10} {'std. error':>11}",
        ]
        for at in shown:
            mark = "  <- chosen" if at == chosen else "  <- lowest" if at == best else ""
            lines.append(f"{self.ks[at]:>6} {self.errors[at]:>10{style}} {self.stderr[at]:>11{style}}{mark}")
        lines.append("The lowest point of a curve is optimistic: measure the chosen k on fresh rows.")
        if self.is_falling:
            lines.append("The error is lowest near the end of the grid, so a larger k may do better.")
        if self.n_copies:
            lines.append(
                f"{self.n_copies:,} held-out rows equal a training row. "
                "If they are copies, pass groups='duplicates'."
            )
        return "\n".join(lines)


def _as_classes(y: Any, n_rows: int) -> Tally | None:
    """None for a target to regress: several outputs, or floats that are fractional or too varied."""
    first = y[0] if isinstance(y, (list, tuple)) and y else None
    if not isinstance(first, tuple) and (np.shape(y)[1:] if first is None else np.shape(first)) > (1,):
        return None
    tally = tally_labels(y, n_rows)
    classes, _, counts = tally
    if non_class(classes) is not None:
        return None
    if len(classes) > max(20, n_rows**0.5):
        if any(isinstance(label, CONTINUOUS) for label in classes):
            return None
        if 2 * np.count_nonzero(counts == 1) > len(classes):
            raise ValueError(
                f"most of the {len(classes):,} values in y occur once, so they may not be classes: pass "
                "scoring='squared_error' to regress, or scoring='error' to classify"
            )
    return tally


def _new_model(kind: type[Model], scoring: str, options: dict[str, Any]) -> Model:
    try:
        return kind(1, **options)
    except TypeError:
        known = [name for name in kind._defaults() if name != "n_neighbors"]
        raise TypeError(
            f"select_k with scoring={scoring!r} has no option {min(options.keys() - known)!r}: it tries "
            f"each of ks, with the options {', '.join(known)}"
        ) from None


def _as_ks(ks: Iterable[int], limit: int) -> NDArray[np.int64]:
    values: Sequence[int]
    if isinstance(ks, range) and ks.start > 0 and ks.step > 0:
        values = ks
    elif isinstance(ks, Iterable):
        values = sorted({as_count(k, "each of ks") for k in ks})
    else:
        raise TypeError(f"ks must list the values of k to try, such as range(1, 31), not {ks!r}")
    if not values:
        raise ValueError("ks is empty")
    if values[-1] > limit:
        raise ValueError(f"ks reaches {values[-1]}, but the smallest training set has {limit} rows")
    return np.fromiter(values, np.int64, len(values))


def _search_folds(
    model: KNNModel[Any], rows: Array, folds: list[Fold], progress: bool, k: int
) -> Iterator[HeldOut]:
    for train, test in folds:
        features, index = model._build(rows.take(train, axis=0), copy=False)
        queries = rows.take(test, axis=0)
        distances, indices = index.query(
            queries if features is None else features.transform(queries), k, progress=progress
        )
        yield HeldOut(test, distances, train.take(indices), train)


def select_k(
    X: object,
    y: object,
    ks: Iterable[int] | None = None,
    *,
    cv: object = None,
    groups: object = None,
    rule: str = "best",
    scoring: str | None = None,
    seed: int = 0,
    progress: bool = False,
    **options: Any,
) -> KSelection:
    """The held-out error at every k, equal to refitting at each, for the price of one search.

    ks: the values to try. By default 1 to 30 (odd only for two classes), widened up to 240 while the
        error is still falling.
    cv: None for leave-one-out, a number of stratified folds (shuffled by `seed`), an object with a
        `split` method, or (training rows, test rows) pairs.
    groups: a label for each row, or "duplicates" for identical rows. A group is held out whole.
    rule: "best" takes the lowest error; "one_se" the largest k within one standard error of it.
    scoring: "error" or "balanced_error" to classify, "squared_error" or "absolute_error" to regress.
        By default "squared_error" if y is continuous or has several outputs, else "error".
    options: those of `KNNClassifier` or `KNNRegressor`. Features are fitted inside each fold of `cv`;
        leave-one-out fits them once, on all rows, without their labels.
    """
    as_choice(rule, "rule", _RULES)
    rows = as_training_rows(X)
    if scoring is None:
        tally = _as_classes(y, len(rows))
        scoring = "squared_error" if tally is None else "error"
    else:
        tally = (
            tally_labels(y, len(rows)) if as_choice(scoring, "scoring", _SCORINGS) in _CLASSIFYING else None
        )
    model: KNNClassifier | KNNRegressor
    known: Labels | Targets
    if tally is not None:
        model = _new_model(KNNClassifier, scoring, options)
        known = Labels.of(tally, model.class_weight)
    else:
        model = _new_model(KNNRegressor, scoring, options)
        known = Targets.of(as_targets(y, len(rows)))
    vote = model._new_rule()
    codes = held_out_groups(groups, len(rows), lambda: distinct_rows(rows)[1])
    unit = "" if codes is None else f" in {codes.max() + 1:,} groups"

    if cv is None:
        limit = len(rows) - (1 if codes is None else int(np.bincount(codes).max()))
        if limit < 1:
            raise ValueError("holding rows out needs at least 2 rows, not 1")
        search = partial(leave_out, model._build(rows, copy=False)[1], codes, progress)
        method = "Leave-one-out" if codes is None else "Leave-one-group-out"
    else:
        # Checks the values, as a fold's own index would name the wrong row.
        Index(rows, metric=model.metric, p=model.p, n_jobs=model.n_jobs, copy=False)
        folds = make_folds(cv, rows, known.values, scoring in _CLASSIFYING, codes, seed)
        limit = min(len(train) for train, _ in folds)
        search = partial(_search_folds, model, rows, folds, progress)
        method = f"{len(folds)} held-out set{'s' * (len(folds) > 1)}"

    scorer = Scorer(known, vote, scoring, codes)
    if ks is None:
        curve = scorer.default_curve(search, limit)
    else:
        grid = _as_ks(ks, limit)
        curve = scorer.curve(search(int(grid[-1])), grid)
    at = curve.errors.argmin()
    if rule == "one_se":
        at = np.flatnonzero(curve.errors <= curve.errors[at] + curve.stderr[at])[-1]
    method += f" on {len(rows):,} rows{unit}"
    is_falling = curve.is_falling and bool(curve.ks[-1] < limit)
    return KSelection(
        int(curve.ks[at]),
        curve.ks,
        curve.errors,
        curve.stderr,
        scoring,
        rule,
        method,
        curve.n_copies,
        is_falling,
    )
