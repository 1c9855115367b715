"""Pictures of the k-NN rule. Needs matplotlib (the `plot` extra).

Each function draws on `ax`, or on a new figure if there is none, and returns the axes.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from fastknn import BayesErrorEstimate, KNNClassifier, KSelection, bayes_error_bounds, cover_hart_bounds
from fastknn._features import fit_features
from fastknn._labels import encode_labels
from fastknn._validation import as_count, as_rows, column_names

__all__ = ["cover_hart", "decision_boundary", "error_curve", "neighbors"]

# Okabe and Ito's colour-blind-safe hues, then three of Paul Tol's. Shape tells the classes apart too,
# and the two cycles differ in length so that 110 classes pass before a pair repeats.
_COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#882255", "#777777"),
)
_MARKERS = "os^Dv<P>Xph"
_BLUE, _VERMILION = _COLORS[0], _COLORS[5]
_LEGEND_CLASSES = 20  # a longer legend is taller than the axes


def neighbors(X: ArrayLike, y: ArrayLike, query: ArrayLike, k: int = 5, *, ax: Axes | None = None) -> Axes:
    """A close-up of a query among two-column rows: its k Euclidean neighbours and their enclosing circle."""
    rows, point = _two_columns(X), np.reshape(query, (1, -1))
    if point.size != 2:
        raise ValueError(f"query must be one point of 2 coordinates, not of shape {np.shape(query)}")
    model = KNNClassifier(as_count(k, "k")).fit(rows, y)
    distances, indices = model.kneighbors(point)
    centre, radius = point[0].astype(np.float64), distances[0, -1]

    ax = _scatter_classes(ax, rows, y, _axis_names(X), size=45)
    ax.add_patch(Circle(tuple(centre), radius, fill=False, color="black", linestyle="--"))
    spokes = [(centre, row) for row in rows[indices[0]]]
    ax.add_collection(LineCollection(spokes, colors="0.3", linewidths=0.8, zorder=0, label=f"{k} nearest"))
    if radius > 0:
        view = np.array([-2.5, 2.5]) * radius
        ax.set(xlim=centre[0] + view, ylim=centre[1] + view)
    ax.scatter(centre[0], centre[1], s=220, marker="*", color="black", edgecolors="white", label="query")
    ax.set(aspect="equal", title=f"k = {k}: the vote goes to class {model.predict(point)[0]}")
    return _legend_beside(ax)


def decision_boundary(
    X: ArrayLike, y: ArrayLike, k: int = 5, *, resolution: int = 400, ax: Axes | None = None, **options: Any
) -> Axes:
    """The regions that `KNNClassifier(k, **options)` gives each class, under the training rows.

    X has two columns, or any number with `n_components=2`, which draws the plane of those components.
    `resolution` is the number of grid points along each axis.
    """
    names = _axis_names(X)
    if (n_components := options.pop("n_components", None)) is not None:
        features = fit_features(as_rows(X), options.pop("standardize", False), n_components, None)
        X = X if features is None else features.transform(as_rows(X))
        names = ["principal component 1", "principal component 2"]
    rows = _two_columns(X)
    model = KNNClassifier(as_count(k, "k"), **options).fit(rows, y)
    low, high = rows.min(axis=0), rows.max(axis=0)
    margin = np.where(high > low, (high - low) / 20, 0.5)
    low, high = low - margin, high + margin
    across, up = np.linspace(low, high, max(2, as_count(resolution, "resolution"))).T
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    regions = np.searchsorted(model.classes_, model.predict(grid.reshape(-1, 2))).reshape(grid.shape[:2])

    ax = _scatter_classes(ax, rows, y, names, size=min(36, max(5, 6000 / len(rows))))
    tints = to_rgba_array(_COLORS, alpha=0.25)[regions % len(_COLORS)]
    ax.imshow(tints, origin="lower", extent=(low[0], high[0], low[1], high[1]), aspect="auto", zorder=0)
    for code in np.unique(regions)[1:]:
        ax.contour(across, up, regions == code, levels=[0.5], colors="0.25", linewidths=0.5, zorder=0.5)
    ax.set_title(f"Decision boundary, k = {k}")
    return _legend_beside(ax)


def error_curve(selection: KSelection, *, ax: Axes | None = None) -> Axes:
    """The result of `select_k`: the error at each k, a band of one standard error, and the choice."""
    ks, errors, stderr = selection.ks, selection.errors, selection.stderr
    ax = _axes(ax)
    ax.plot(ks, errors, color=_BLUE, marker="o", markersize=3, label="held-out error")
    ax.fill_between(
        ks, errors - stderr, errors + stderr, color=_BLUE, alpha=0.2, linewidth=0, label="± 1 standard error"
    )
    ax.axvline(selection.k, color=_VERMILION, linestyle=":")
    ax.plot(selection.k, errors[ks == selection.k], "D", color=_VERMILION, label=f"chosen: k = {selection.k}")
    if ks.max() > 100 * ks.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if selection.scoring in ("error", "balanced_error"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="neighbours, k", ylabel=selection.scoring.replace("_", " "), title="Choosing k")
    ax.legend()
    return ax


def cover_hart(
    error: BayesErrorEstimate | float | None = None,
    n_classes: int | None = None,
    k: int = 1,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The region that the Cover-Hart bounds allow, and the Bayes errors that fit a measured k-NN `error`.

    `error` is a number, with `n_classes`, or the result of `estimate_bayes_error`, which also shows its
    interval. Without one, only the region is drawn.
    """
    interval = None
    if isinstance(error, BayesErrorEstimate):
        if k != 1 or n_classes not in (None, error.n_classes):
            raise ValueError(f"the estimate is for k=1 and {error.n_classes} classes: pass neither with it")
        n_classes, interval, error = error.n_classes, error.nn_error_interval, error.nn_error
    if n_classes is None:
        raise TypeError("n_classes is needed unless error is the result of estimate_bayes_error")
    low, high = bayes_error_bounds(1.0 if error is None else float(error), n_classes, k)
    chance = (n_classes - 1) / n_classes
    # A small error would be lost in a corner of the whole region.
    reach = min(chance, 2 * (interval[1] if interval else high)) or chance
    bayes_errors = np.linspace(0, reach, 200)
    floor, ceiling = cover_hart_bounds(bayes_errors, n_classes, k)

    ax = _axes(ax)
    ax.fill_between(bayes_errors, floor, ceiling, color=_BLUE, alpha=0.2, linewidth=0)
    ax.plot(bayes_errors, ceiling, color=_BLUE, label=f"highest {k}-NN error on unlimited data")
    ax.plot(bayes_errors, floor, color=_BLUE, linestyle="--", label="lowest: the Bayes error itself")
    if error is not None:
        ax.axhline(error, color=_VERMILION, linestyle=":", label=f"measured error: {error:.1%}")
        label = f"Bayes errors that fit it: {low:.1%} to {high:.1%}"
        ax.plot([low, high], [error, error], color=_VERMILION, linewidth=3, marker="o", label=label)
    if interval:
        ax.axhspan(*interval, color=_VERMILION, alpha=0.12, linewidth=0, label="confidence interval")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Bayes error", ylabel=f"{k}-NN error", title=f"Cover-Hart bounds, {n_classes} classes")
    ax.set(xlim=(0, reach), ylim=(0, None))
    ax.legend(fontsize="small")
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.figure(layout="constrained").add_subplot() if ax is None else ax


def _two_columns(X: ArrayLike) -> NDArray[np.float64]:
    rows = as_rows(X)
    if rows.shape[1] != 2:
        raise ValueError(f"X must have 2 columns to be drawn, not {rows.shape[1]}: select or project two")
    return rows.astype(np.float64)


def _axis_names(X: ArrayLike) -> list[str]:
    return [str(name) for name in column_names(X) or ("column 0", "column 1")]


def _scatter_classes(
    ax: Axes | None, rows: NDArray[np.float64], y: ArrayLike, names: list[str], size: float
) -> Axes:
    classes, codes = encode_labels(y, len(rows))
    ax = _axes(ax)
    for code, label in enumerate(classes):
        ax.scatter(
            rows[codes == code, 0],
            rows[codes == code, 1],
            s=size,
            color=_COLORS[code % len(_COLORS)],
            marker=_MARKERS[code % len(_MARKERS)],
            edgecolors="0.15",
            linewidths=0.25,
            label=f"class {label}" if len(classes) <= _LEGEND_CLASSES else None,
        )
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def _legend_beside(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax
