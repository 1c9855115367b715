"""The Cover-Hart bounds between the Bayes error and the large-sample error of the k-NN rule."""

import math
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastknn._validation import as_count

Rates = NDArray[np.float64]


@overload
def cover_hart_bounds(bayes_error: float, n_classes: int, k: int = 1) -> tuple[float, float]: ...
@overload
def cover_hart_bounds(bayes_error: ArrayLike, n_classes: int, k: int = 1) -> tuple[Any, Any]: ...
def cover_hart_bounds(bayes_error: ArrayLike, n_classes: int, k: int = 1) -> tuple[Any, Any]:
    """(low, high): the range of the k-NN error on unlimited training data, given the Bayes error.

    A number gives two floats, and an array two arrays. Two classes get the sharp bound for this k;
    more classes get the 1-NN bound, which holds for every k. Vote ties must go to the nearest member
    (`tie_break="nearest"`) or at random.

    >>> cover_hart_bounds(0.25, n_classes=2)
    (0.25, 0.375)
    """
    bound, rates = _bound_for(n_classes, k), _as_rates(bayes_error, "bayes_error")
    # The slack admits chance written as 1 - 1/M, or rounded to float32.
    if (rates > bound.chance + 1e-7).any():
        raise ValueError(
            f"bayes_error can't exceed {bound.chance:.6g}, the error of guessing among {n_classes} classes, "
            f"but is {rates.max():.6g}"
        )
    rates = np.minimum(rates, bound.chance)
    return _pair(rates, np.clip(bound.knn_error(rates), rates, bound.chance))


@overload
def bayes_error_bounds(knn_error: float, n_classes: int, k: int = 1) -> tuple[float, float]: ...
@overload
def bayes_error_bounds(knn_error: ArrayLike, n_classes: int, k: int = 1) -> tuple[Any, Any]: ...
def bayes_error_bounds(knn_error: ArrayLike, n_classes: int, k: int = 1) -> tuple[Any, Any]:
    """(low, high): the range of the Bayes error, given the k-NN error on unlimited training data.

    The inverse of `cover_hart_bounds`. An error worse than guessing gives the error of guessing at both
    ends. For an error measured on finite data, `low` is only an estimate: see `estimate_bayes_error`.

    >>> bayes_error_bounds(0.375, n_classes=2)
    (0.25, 0.375)
    """
    bound = _bound_for(n_classes, k)
    rates = np.minimum(_as_rates(knn_error, "knn_error"), bound.chance)
    return _pair(np.where(rates < bound.chance, np.minimum(bound.bayes_error(rates), rates), rates), rates)


def as_class_count(n_classes: int) -> int:
    count = as_count(n_classes, "n_classes")
    if count < 2:
        raise ValueError(f"n_classes must be at least 2, not {count}")
    return count


class _CoverHart:
    """R_k <= R* (2 - R* / chance), for any k and any number of classes."""

    def __init__(self, n_classes: int) -> None:
        self.chance = (n_classes - 1) / n_classes

    def knn_error(self, bayes_error: Rates) -> Rates:
        return bayes_error * (2 - bayes_error / self.chance)

    def bayes_error(self, knn_error: Rates) -> Rates:
        # The root of the quadratic, in the form that doesn't cancel near 0.
        return np.asarray(knn_error / (1 + np.sqrt(1 - knn_error / self.chance)))


class _TwoClassMajority:
    """The sharp bound for two classes and a vote of k = 2m + 1.

    Where the rarer class has probability r, the vote errs with probability a(r) = r + (1 - 2r) T(r), for
    T(r) = P(Binomial(k, r) > m). The bound is a's least concave majorant: the tangent from the origin
    up to the knee where it touches a, and a itself from there.
    """

    chance = 0.5

    def __init__(self, m: int) -> None:
        self._m = m
        self._log_ways = math.lgamma(2 * m + 2) - math.lgamma(m + 2) - math.lgamma(m + 1)
        # Term j of T is at most exp(-j^2 / (m + j + 1)) of the first: later ones vanish in float64.
        j = np.arange(1, min(m, 40 + 7 * math.isqrt(m)) + 1)
        self._terms = np.cumprod(np.r_[1.0, (m + 1 - j) / (m + 1 + j)])[::-1]
        # r T'(r) is m + 1 times T's first term, so a(r) / r peaks where the ratio is (m + 1)(1 - 2r).
        self._knee = _root(lambda r: self._tail_over_first_term(r) - (m + 1) * (1 - 2 * r), np.zeros(()))
        self._slope = self._vote_error(self._knee) / self._knee

    def knn_error(self, bayes_error: Rates) -> Rates:
        curve = self._vote_error(np.maximum(bayes_error, self._knee))
        return np.where(bayes_error < self._knee, self._slope * bayes_error, curve)

    def bayes_error(self, knn_error: Rates) -> Rates:
        line = knn_error / self._slope
        curve = _root(lambda r: self._vote_error(r) - knn_error, np.full_like(knn_error, self._knee))
        return np.where(line < self._knee, line, curve)

    def _tail_over_first_term(self, r: Rates) -> Rates:
        return np.asarray(np.polyval(self._terms, r / (1 - r)), np.float64)

    def _vote_error(self, r: Rates) -> Rates:
        first_term = r * np.exp(self._log_ways + self._m * np.log(r * (1 - r)))
        return np.asarray(r + (1 - 2 * r) * first_term * self._tail_over_first_term(r))


def _root(rising: Callable[[Rates], Rates], low: Rates) -> Rates:
    """Where a rising function crosses 0 between `low` and 1/2, by bisection down to the last digit."""
    step = 0.5 - low
    for _ in range(54):
        step = step / 2
        low = np.where(rising(low + step) <= 0, low + step, low)
    return low


def _bound_for(n_classes: int, k: int) -> _CoverHart | _TwoClassMajority:
    # With fair ties, an even k errs exactly as often as k - 1.
    n_classes, m = as_class_count(n_classes), (as_count(k, "k") - 1) // 2
    return _TwoClassMajority(m) if n_classes == 2 and m > 0 else _CoverHart(n_classes)


def _as_rates(values: ArrayLike, name: str) -> Rates:
    rates = np.asarray(values)
    if rates.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or an array of numbers, not {values!r}")
    outside = ~((rates >= 0) & (rates <= 1))
    if outside.any():
        raise ValueError(f"{name} must be a fraction from 0 to 1, not {rates[outside][0]}")
    return rates.astype(np.float64)


def _pair(low: Rates, high: Rates) -> tuple[Any, Any]:
    return (low, high) if low.ndim else (float(low), float(high))
