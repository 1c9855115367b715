"""Is my model the limit, or my data? Estimates the Bayes error from the 1-NN error."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastknn._bounds import bayes_error_bounds
from fastknn._duplicates import content_ranks, distinct_rows, held_out_groups
from fastknn._features import check_metric, fit_features
from fastknn._index import Index
from fastknn._labels import encode_labels, non_class
from fastknn._nn_error import Codes, confidence_interval, leave_one_out

_TREND_PARTS = (8, 4, 2)
_TREND_ROWS = 20_000  # scoring this many rows puts a point of the trend within about half a percent


@dataclass(frozen=True, repr=False)
class BayesErrorEstimate:
    """What `estimate_bayes_error` found. Errors are fractions; printing gives a summary."""

    __module__ = "fastknn"  # pickles name the public home

    nn_error: float
    """The leave-one-out error of the 1-NN rule, averaged over ties."""
    nn_error_interval: tuple[float, float]
    """A confidence interval for that rule's true error at this sample size."""
    upper_bound: float
    """The Bayes error is at most this, at the given confidence: the top of the interval."""
    lower_estimate: float
    """The Cover-Hart inverse of `nn_error`. Not a bound: it is too high until the 1-NN error has settled."""
    trend: dict[int, float]
    """The 1-NN error by sample size, at about n/8, n/4, n/2 and n rows."""
    standardized: bool
    """Whether the figures are those of standardized columns."""
    nn_error_by_scaling: dict[str, float]
    """The 1-NN error of each scaling that was tried: "raw", "standardized" or both."""
    n_duplicates: int
    """The rows that repeat an earlier row of X."""
    n_rows: int
    n_classes: int
    n_groups: int | None
    """The groups that were held out, or None if single rows were."""
    confidence: float

    @property
    def still_falling(self) -> bool:
        """Whether the 1-NN error on half or a quarter of the rows lies above the interval on all of them."""
        return any(error > self.nn_error_interval[1] for error in list(self.trend.values())[-3:-1])

    def __repr__(self) -> str:
        level, (low, high) = f"{100 * self.confidence:g}%", self.nn_error_interval
        held_out = "each row" if self.n_groups is None else f"each of {self.n_groups:,} groups"
        columns = "standardized" if self.standardized else "raw"
        others = [f" ({name}: {e:.2%})" for name, e in self.nn_error_by_scaling.items() if name != columns]
        leak = "; if they are copies, these figures are too low: pass groups='duplicates'"
        lines = {
            "upper bound": f"{self.upper_bound:.2%} with {level} confidence",
            "lower estimate": f"{self.lower_estimate:.2%} (too high until the 1-NN error has settled)",
            "1-NN error": f"{self.nn_error:.2%} ({level} interval {low:.2%} to {high:.2%})",
            "columns": columns + "".join(others),
            "by sample size": "; ".join(f"{error:.2%} at {size:,}" for size, error in self.trend.items()),
            "trend": "still falling: more rows would help" if self.still_falling else "no clear fall",
            "duplicate rows": f"{self.n_duplicates:,}"
            + (leak if self.n_duplicates and not self.n_groups else ""),
        }
        title = f"Bayes error of {self.n_classes} classes, from {self.n_rows:,} rows with {held_out} held out"
        return "\n".join([title, *(f"  {name:<16}{text}" for name, text in lines.items())])


def estimate_bayes_error(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    metric: str = "euclidean",
    p: float = 2,
    standardize: bool | None = None,
    n_components: int | float | None = None,
    n_jobs: int | None = None,
) -> BayesErrorEstimate:
    """Estimate the lowest error that any classifier could reach on these columns.

    A model that errs more often than `upper_bound` can be improved. One near `lower_estimate` is probably
    limited by the data.

    `groups` gives each row a group that is held out as a whole, such as a patient or a source image;
    `groups="duplicates"` groups identical rows. `standardize=None` tries raw and standardized columns
    and keeps the lower error. The other options are `KNNClassifier`'s. Scaling and components are fitted
    once on all rows, without their labels. The result doesn't depend on the order of the rows.
    """
    if not isinstance(confidence, int | float | np.integer | np.floating):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}")
    check_metric(metric, standardize, n_components)
    search: dict[str, Any] = {"metric": metric, "p": p, "n_jobs": n_jobs}
    # The index checks the options and the values while rows still have the caller's numbers.
    rows = Index(X, copy=False, **search).data
    classes, narrow_labels = encode_labels(y, len(rows))
    if len(classes) < 2:
        raise ValueError(f"y must have at least 2 classes, not {len(classes)}")
    if len(classes) == len(rows):
        raise ValueError("y must hold classes, not measurements or identifiers, but no two labels are equal")
    if (value := non_class(classes)) is not None:
        raise ValueError(f"y must hold classes, not measurements, but has the value {value}")
    labels = narrow_labels.astype(np.intp)
    points, kinds = distinct_rows(rows)
    kinds, n_duplicates = content_ranks(points)[kinds], len(rows) - len(points)
    del points
    codes = held_out_groups(groups, len(rows), lambda: kinds)

    # In an order set by their contents, rows meet the same rounding and the same random draws every time.
    order = np.argsort(kinds * len(classes) + labels) if codes is None else np.lexsort((labels, codes, kinds))
    rows, labels = rows[order], labels[order]
    held_out = np.arange(len(rows)) if codes is None else codes[order]

    if standardize is None and metric == "haversine":
        standardize = False
    tried = []
    for scaling in (False, True) if standardize is None else (standardize,):
        features = fit_features(rows, scaling, n_components, n_jobs)
        space = rows if features is None else features.transform(rows)
        tried.append((bool(scaling), space, leave_one_out(space, labels, held_out, **search)))
    standardized, space, outcomes = min(tried, key=lambda trial: trial[2].error)

    interval = confidence_interval(outcomes, float(confidence))
    return BayesErrorEstimate(
        nn_error=outcomes.error,
        nn_error_interval=interval,
        upper_bound=bayes_error_bounds(interval[1], len(classes))[1],
        lower_estimate=bayes_error_bounds(outcomes.error, len(classes))[0],
        trend=dict(_trend(space, labels, held_out, search)) | {len(rows): outcomes.error},
        standardized=standardized,
        nn_error_by_scaling={"standardized" if scaled else "raw": found.error for scaled, _, found in tried},
        n_duplicates=n_duplicates,
        n_rows=len(rows),
        n_classes=len(classes),
        n_groups=None if codes is None else int(codes.max()) + 1,
        confidence=float(confidence),
    )


def _trend(
    rows: NDArray[Any], labels: Codes, groups: Codes, search: dict[str, Any]
) -> Iterator[tuple[int, float]]:
    """(size, error) on random parts of the rows, averaged over several parts of each size."""
    # Less data means fewer groups, where there are enough to deal two to every part.
    units = groups if groups.max() + 1 >= 2 * max(_TREND_PARTS) else np.arange(len(rows))
    seats = np.random.default_rng(0).permutation(int(units.max()) + 1)[units]
    for n_parts in _TREND_PARTS:
        sizes: list[int] = []
        errors = []
        for number in range(n_parts):
            part = np.flatnonzero(seats % n_parts == number)
            if sum(sizes) < _TREND_ROWS and (groups[part] != groups[part[:1]]).any():
                sizes.append(len(part))
                errors.append(leave_one_out(rows[part], labels[part], groups[part], **search).error)
        if sizes:
            yield sum(sizes) // len(sizes), float(np.average(errors, weights=sizes))
