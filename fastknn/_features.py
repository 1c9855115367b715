"""Feature extraction: standardized columns and principal components."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastknn import _runtime
from fastknn._validation import as_count, as_n_jobs, as_rows, as_training_rows, check_values

Array = NDArray[Any]
Floats = NDArray[np.float64]

# Rows are widened to float64 a block at a time: 4 MB stay in the cache.
_BLOCK_VALUES = 2**19
_PROMPT_VALUES = 2**18  # LAPACK decomposes a matrix of this size in some 30 ms
_ALL = slice(None)
_ROUNDING = 2.0**-50  # a column that varies by less than this share of its values is constant


def _blocks(rows: Array) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // rows.shape[1])
    return (slice(start, start + step) for start in range(0, len(rows), step))


def _centred(
    rows: Array, block: slice, origin: Floats, scale: Floats | None, n_jobs: int | None, *, sums: bool = False
) -> Floats:
    found, out_of_range = _runtime.engine.centred(rows[block], origin, scale, sums, n_jobs)
    if out_of_range:
        check_values(rows, "X")
    return found


class Features:
    """The map x -> (x - mean) / scale @ components. A row's image depends on that row alone."""

    def __init__(
        self, mean: Floats, scale: Floats | None, components: Floats | None, n_jobs: int | None = None
    ) -> None:
        self.mean, self.scale, self.components, self.n_jobs = mean, scale, components, n_jobs

    def arrays(self) -> dict[str, Floats | None]:
        """The constructor's arguments that define the map."""
        return {"mean": self.mean, "scale": self.scale, "components": self.components}

    def transform(self, X: object) -> Floats:
        """The features of each row of X, in a new array."""
        rows = as_rows(X)
        if rows.shape[1] != len(self.mean):
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the features were fitted on {len(self.mean)}"
            )
        if self.components is None:
            return _centred(rows, _ALL, self.mean, self.scale, self.n_jobs)
        result = np.zeros((len(rows), self.components.shape[1]))
        for block in _blocks(rows):
            centred = _centred(rows, block, self.mean, self.scale, self.n_jobs)
            _runtime.engine.add_product(centred, self.components, result[block], False, self.n_jobs)
        return result


def _decomposed(routine: Callable[[Floats], Any], matrix: Floats) -> Any:
    """LAPACK is deaf to Ctrl-C, so a large matrix goes to a thread that the caller can walk away from."""
    if matrix.size <= _PROMPT_VALUES:
        return routine(matrix)
    from concurrent.futures import ThreadPoolExecutor  # slow to import, as it brings in logging

    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(routine, matrix).result()
    finally:
        pool.shutdown(wait=False)


def _principal_axes(rows: Array, mean: Floats, scale: Floats, n_jobs: int | None) -> tuple[Floats, Floats]:
    """(variances up to a factor, axes as columns), largest first."""
    if len(rows) < rows.shape[1]:  # the covariance matrix would be larger than the data
        centred = _centred(rows, _ALL, mean, scale, n_jobs)
        axes, lengths, _ = _decomposed(partial(np.linalg.svd, full_matrices=False), centred.T)
        return lengths**2, axes
    scatter = np.zeros((len(mean), len(mean)))
    for block in _blocks(rows):
        centred = _centred(rows, block, mean, scale, n_jobs)
        _runtime.engine.add_product(centred.T, centred, scatter, True, n_jobs)
    variances, axes = _decomposed(np.linalg.eigh, scatter)  # reads the lower triangle
    return np.maximum(variances[::-1], 0), axes[:, ::-1]


def _as_components(n_components: Any, shape: tuple[int, ...]) -> int | float:
    if isinstance(n_components, Real) and not isinstance(n_components, Integral):
        if not 0 < float(n_components) < 1:
            raise ValueError(f"n_components must be a count, or a share between 0 and 1, not {n_components}")
        return float(n_components)
    count = as_count(n_components, "n_components")
    if count > min(shape):
        raise ValueError(f"n_components={count} is more than {shape[0]} rows of {shape[1]} columns can give")
    return count


def check_metric(metric: object, standardize: object, n_components: object) -> None:
    """Refuse features for a metric whose columns have a fixed meaning."""
    if metric == "haversine" and (standardize or n_components is not None):
        raise ValueError(
            "haversine needs latitude and longitude as they are: drop standardize and n_components"
        )


def fit_features(
    X: object, standardize: bool, n_components: int | float | None, n_jobs: int | None
) -> Features | None:
    """The features that these options ask for, fitted on X; None if they ask for the columns as they are."""
    if not isinstance(standardize, bool | np.bool_):
        raise TypeError(f"standardize must be True or False, not {standardize!r}")
    if not standardize and n_components is None:
        return None
    rows, n_jobs = as_training_rows(X), as_n_jobs(n_jobs)
    wanted = None if n_components is None else _as_components(n_components, rows.shape)

    # Summing offsets from the first row makes a constant column's mean exact.
    first = rows[0].astype(np.float64)
    lows, highs, sums, _ = _centred(rows, _ALL, first, None, n_jobs, sums=True).swapaxes(0, 1)
    mean, span = first + sums.sum(axis=0) / len(rows), highs.max(axis=0) - lows.min(axis=0)
    # In units of a power of two near the span, squares neither overflow nor vanish.
    unit = np.ldexp(1.0, np.frexp(span if standardize else np.full_like(span, span.max()))[1])
    scale = None
    if standardize:
        squares = _centred(rows, _ALL, mean, unit, n_jobs, sums=True)[:, 3].sum(axis=0)
        deviation = unit * np.sqrt(squares / len(rows))
        scale = unit = np.where((deviation > 0) & (span > _ROUNDING * np.abs(mean)), deviation, 1.0)
    if wanted is None:
        return Features(mean, scale, None, n_jobs)

    variances, axes = _principal_axes(rows, mean, unit, n_jobs)
    if isinstance(wanted, float):
        explained = np.cumsum(variances)
        wanted = int(np.searchsorted(explained, wanted * explained[-1])) + 1
    axes = axes[:, :wanted]
    # LAPACK may return either sign.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(wanted)])
    return Features(mean, scale, np.ascontiguousarray(axes * signs), n_jobs)
