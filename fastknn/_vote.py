"""The vote, apart from any search: checked options, applied to (distances, indices) sorted nearest first.

    rule = VoteRule("distance", tie_break="lowest")
    classes[rule.winners(distances, indices, codes, len(classes))]

Codes are read in place if they are contiguous int32, and targets if they are contiguous float64.
"""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastknn._core.vote import Weighting, average, elect
from fastknn._validation import as_choice, as_n_jobs

Array = NDArray[Any]
Weights = str | Callable[[NDArray[np.float64]], ArrayLike]
ClassWeight = str | Mapping[Any, float] | None

_WEIGHTINGS = {name: int(Weighting[name.upper()]) for name in ("uniform", "distance", "softmax")}


class ClassScale(NamedTuple):
    """Each class's tally is multiplied by its weight, or divided by its size."""

    weights: Array | None = None
    sizes: Array | None = None

    @classmethod
    def balanced(cls, counts: Array) -> Self:
        """Every class weighs the same in all. A class without rows gets no votes to divide."""
        return cls(sizes=np.maximum(counts, 1.0))


UNSCALED = ClassScale()


def class_scale(
    class_weight: ClassWeight, classes: Array, counts: Array, *, complete: bool = True
) -> ClassScale:
    """What `class_weight` means for these classes. If they are not `complete`, it may name others."""
    if class_weight is None:
        return UNSCALED
    if isinstance(class_weight, str) and class_weight == "balanced":
        return ClassScale.balanced(counts)
    if not isinstance(class_weight, Mapping):
        error = ValueError if isinstance(class_weight, str) else TypeError
        raise error(f"class_weight must be None, 'balanced' or a dict of label: weight, not {class_weight!r}")
    for label, weight in class_weight.items():
        if not (isinstance(weight, Real) and 1e-100 <= float(weight) <= 1e100):
            raise ValueError(f"class_weight[{label!r}] must be positive (1e-100 to 1e100), not {weight!r}")
    named = sum(label in class_weight for label in classes)
    # A fold may lack a rare class, so a spare key counts as a slip only if some class goes without.
    if complete and named < min(len(class_weight), len(classes)):
        spare = [label for label in class_weight if label not in set(classes)]
        raise ValueError(f"class_weight names {spare}, which y lacks: its classes are {classes}")
    return ClassScale(weights=np.array([class_weight.get(label, 1) for label in classes], np.float64))


def _called_weights(function: Callable[[Array], ArrayLike], distances: Array) -> Array:
    """function(distances), checked, and scaled by a power of two so that no sum overflows."""
    with np.errstate(divide="ignore", over="ignore"):
        weights = np.asarray(function(distances.copy()))
    if weights.shape != distances.shape or weights.dtype.kind not in "biuf":
        raise ValueError(
            f"the weights function must return real numbers in the distances' shape {distances.shape}, "
            f"not {weights.dtype} of shape {weights.shape}"
        )
    weights = weights.astype(np.float64, copy=False)
    largest = weights.max(axis=1, keepdims=True)
    for faulty, fault in (
        (np.isnan(largest), "NaN"),
        (weights < 0, "a negative weight"),
        (largest == 0, "only zeros"),
    ):
        if faulty.any():
            raise ValueError(f"the weights function returned {fault} for query {np.argwhere(faulty)[0, 0]}")
    # Infinite weights, as 1 / d**2 gives to exact matches, share the whole vote.
    scaled: Array = np.ldexp(weights, -np.frexp(largest)[1])
    return np.where(np.isinf(largest), np.isinf(weights), scaled)


class VoteRule:
    """How neighbours are weighted and ties broken. With `ks` (rising), results gain an axis over k."""

    def __init__(
        self,
        weights: Weights = "uniform",
        temperature: float = 1.0,
        tie_break: str = "nearest",
        n_jobs: int | None = None,
    ) -> None:
        self.options = weights, temperature, tie_break, n_jobs
        self._function = weights if callable(weights) else None
        if self._function is None:
            self._weighting = _WEIGHTINGS[as_choice(weights, "weights, if not a function,", _WEIGHTINGS)]
        else:
            self._weighting = int(Weighting.GIVEN)
        if not isinstance(temperature, (float, Real)):  # an abstract class is slow to ask
            raise TypeError(f"temperature must be a number, not {temperature!r}")
        self._temperature: float = float(temperature)
        if not 0 < self._temperature < math.inf:
            raise ValueError(f"temperature must be positive and finite, not {temperature}")
        self._lowest: bool = as_choice(tie_break, "tie_break", ("nearest", "lowest")) == "lowest"
        self._n_jobs: int | None = as_n_jobs(n_jobs)

    def winners(
        self,
        distances: Array,
        indices: Array,
        codes: Array,
        n_classes: int,
        scale: ClassScale = UNSCALED,
        ks: Array | None = None,
    ) -> NDArray[np.int32]:
        """The code of the winning class for each query."""
        return self._elect(distances, indices, codes, n_classes, scale, False, None, ks)

    def misses(
        self,
        distances: Array,
        indices: Array,
        codes: Array,
        n_classes: int,
        scale: ClassScale,
        truth: Array,
        ks: Array,
    ) -> NDArray[np.bool_]:
        """Whether each query's winner differs from its code in `truth`."""
        return self._elect(distances, indices, codes, n_classes, scale, False, truth, ks)

    def shares(
        self, distances: Array, indices: Array, codes: Array, n_classes: int, scale: ClassScale = UNSCALED
    ) -> NDArray[np.float64]:
        """Each class's share of each query's vote. A row's argmax is its winner."""
        return self._elect(distances, indices, codes, n_classes, scale, True, None)

    def means(
        self, distances: Array, indices: Array, targets: Array, ks: Array | None = None
    ) -> NDArray[np.float64]:
        """The weighted mean of the neighbours' targets, which are (rows,) or (rows, outputs)."""
        if self._function is not None:
            if ks is not None:
                return _each_k(self.means, distances, indices, ks, targets)
            distances = _called_weights(self._function, distances)
        return average(distances, indices, targets, self._weighting, self._temperature, ks, self._n_jobs)

    def _elect(
        self,
        distances: Array,
        indices: Array,
        codes: Array,
        n_classes: int,
        scale: ClassScale,
        shares: bool,
        truth: Array | None,
        ks: Array | None = None,
    ) -> Array:
        if self._function is not None:
            if ks is not None:
                return _each_k(self._elect, distances, indices, ks, codes, n_classes, scale, shares, truth)
            distances = _called_weights(self._function, distances)
        return elect(
            distances, indices, codes, n_classes, self._weighting, self._temperature, self._lowest,
            scale.weights, scale.sizes, ks, shares, truth, self._n_jobs,
        )  # fmt: skip


def _each_k(
    method: Callable[..., Array], distances: Array, indices: Array, ks: Array, *rest: object
) -> Array:
    """A weights function may look at a whole row of distances, so it has to see each k by itself."""
    return np.stack([method(distances[:, :k], indices[:, :k], *rest) for k in ks], axis=1)
