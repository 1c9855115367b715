"""Classification problems whose Bayes error is known.

They follow the learning model of generator, supervisor and learner: `generate` draws rows, `supervise`
labels them at random by the true class probabilities, and no learner, however much it is shown, can
err less often than `bayes_error`.

>>> problem = Gaussians(n_classes=3, seed=0)
>>> X_train, y_train = problem.sample(1000)
>>> X_test, y_test = problem.sample(1000)
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastknn._bounds import as_class_count
from fastknn._validation import as_count, as_rows, check_values

__all__ = ["Gaussians", "Problem", "Triangular"]

Seed = int | np.random.Generator | None


class Problem(ABC):
    """A seeded stream of labelled rows: each call draws new ones, and the same seed repeats the stream."""

    def __init__(self, n_classes: int, n_features: int, seed: Seed) -> None:
        self.n_classes = as_class_count(n_classes)
        self.n_features = as_count(n_features, "n_features")
        self._rng = np.random.default_rng(seed)

    @property
    @abstractmethod
    def bayes_error(self) -> float:
        """The lowest error that any classifier can have."""

    @abstractmethod
    def _draw(self, n_rows: int) -> NDArray[np.float64]: ...

    @abstractmethod
    def _densities(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each class's density at each row, up to a factor per row."""

    def generate(self, n_rows: int) -> NDArray[np.float64]:
        """The generator: unlabelled rows."""
        return self._draw(as_count(n_rows, "n_rows"))

    def posterior(self, X: ArrayLike) -> NDArray[np.float64]:
        """The true probability of each class at each row. Its argmax is the Bayes classifier."""
        rows = as_rows(X).astype(np.float64, copy=False)
        if rows.shape[1] != self.n_features:
            raise ValueError(f"X has {rows.shape[1]} columns, but the problem has {self.n_features}")
        check_values(rows, "X")
        densities = self._densities(rows)
        return np.asarray(densities / densities.sum(axis=1, keepdims=True))

    def supervise(self, X: ArrayLike) -> NDArray[np.int64]:
        """The supervisor: a label from 0 to n_classes - 1 for each row, drawn from the posterior."""
        thresholds = self.posterior(X).cumsum(axis=1)[:, :-1]
        return np.asarray((self._rng.random((len(thresholds), 1)) >= thresholds).sum(axis=1), np.int64)

    def sample(self, n_rows: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """(X, y): what a learner gets to see."""
        X = self.generate(n_rows)
        return X, self.supervise(X)


class Triangular(Problem):
    """Cover and Hart's example: two equally likely classes on [0, 1], with densities 2 - 2x and 2x.

    The Bayes error is 1/4. On unlimited data the k-NN error is (k + 3) / (4 (k + 2)) for odd k.
    """

    def __init__(self, *, seed: Seed = 0) -> None:
        super().__init__(2, 1, seed)

    @property
    def bayes_error(self) -> float:
        return 0.25

    def _draw(self, n_rows: int) -> NDArray[np.float64]:
        return self._rng.random((n_rows, 1))

    def _densities(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        if ((rows < 0) | (rows > 1)).any():
            raise ValueError("X must lie in [0, 1] for the triangular problem")
        return np.hstack([1 - rows, rows])


class Gaussians(Problem):
    """Equally likely normal classes of unit variance, with neighbouring `means` `separation` apart.

    The means are the corners of a regular polygon in the first two columns, or lie in a row if there is
    only one. Further columns are noise: they leave the Bayes error alone and make it harder to reach.
    """

    def __init__(
        self, n_classes: int = 2, n_features: int = 2, separation: float = 2.0, *, seed: Seed = 0
    ) -> None:
        super().__init__(n_classes, n_features, seed)
        if not isinstance(separation, int | float | np.integer | np.floating):
            raise TypeError(f"separation must be a number, not {separation!r}")
        self.separation = float(separation)
        if not 0 <= self.separation < math.inf:
            raise ValueError(f"separation must be finite and at least 0, not {separation}")
        classes = np.arange(self.n_classes)
        self.means = np.zeros((self.n_classes, self.n_features))
        if self.n_features == 1:
            self.means[:, 0] = self.separation * (classes - classes.mean())
        else:
            angles = 2 * np.pi * classes / self.n_classes
            radius = self.separation / (2 * np.sin(np.pi / self.n_classes))
            self.means[:, :2] = radius * np.column_stack([np.cos(angles), np.sin(angles)])

    @property
    def bayes_error(self) -> float:
        margin = self.separation / 2
        one_side = math.erfc(margin / math.sqrt(2)) / 2
        if self.n_features == 1:
            return 2 * one_side * (self.n_classes - 1) / self.n_classes
        # Each class owns a wedge. The mass outside it is one half-plane's plus 2 T(margin, cot(pi / M)),
        # and Owen's T is a smooth integral over an angle.
        nodes, weights = np.polynomial.legendre.leggauss(200)
        span = np.pi / 2 - np.pi / self.n_classes
        heights = np.exp(-((margin / np.cos(span * (nodes + 1) / 2)) ** 2) / 2)
        return one_side + float(weights @ heights) * span / (2 * np.pi)

    def _draw(self, n_rows: int) -> NDArray[np.float64]:
        centres = self.means[self._rng.integers(self.n_classes, size=n_rows)]
        return centres + self._rng.standard_normal(centres.shape)

    def _densities(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        logs = rows @ self.means.T - (self.means**2).sum(axis=1) / 2
        return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)))
