"""Seeded simulations that hold the classifier, the bounds and the interval to the theory."""

import numpy as np
import pytest

from fastknn import KNNClassifier, bayes_error_bounds, cover_hart_bounds, estimate_bayes_error
from fastknn.datasets import Gaussians, Triangular


def risk(problem, k, n_train, n_test):
    """A fitted rule's error, free of the test labels' noise because the posterior is known."""
    model, X = KNNClassifier(k).fit(*problem.sample(n_train)), problem.generate(n_test)
    return 1 - problem.posterior(X)[np.arange(n_test), model.predict(X)].mean()


def triangular_nn_error(n):
    return 1 / 3 + (3 * n + 5) / (2 * (n + 1) * (n + 2) * (n + 3))


@pytest.mark.parametrize("k", [1, 2, 3, 5, 8, 15])
def test_triangular_error_on_a_large_sample(k):
    odd = k - 1 + k % 2
    expected = (odd + 3) / (4 * (odd + 2))
    assert risk(Triangular(), k, 100_000, 100_000) == pytest.approx(expected, abs=0.004)
    assert expected < cover_hart_bounds(0.25, 2, k)[1]


@pytest.mark.parametrize("n", [1, 2, 5])
def test_triangular_error_on_a_few_rows(n):
    problem = Triangular()
    measured = np.mean([risk(problem, 1, n, 50) for _ in range(2000)])
    assert measured == pytest.approx(triangular_nn_error(n), abs=0.009)


@pytest.mark.parametrize("k", [1, 2, 7])
@pytest.mark.parametrize("separation", [1.0, 3.0])
@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_the_measured_error_lies_inside_the_bounds(n_classes, separation, k):
    problem = Gaussians(n_classes, 2, separation)
    error = risk(problem, k, 30_000, 30_000)
    low, high = cover_hart_bounds(problem.bayes_error, n_classes, k)
    assert low < error < high
    low, high = bayes_error_bounds(error, n_classes, k)
    assert low < problem.bayes_error < high


@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_the_estimate_brackets_the_bayes_error(n_classes):
    problem = Gaussians(n_classes)
    result = estimate_bayes_error(*problem.sample(10_000))
    assert result.lower_estimate < problem.bayes_error < result.upper_bound


def coverage(results, truth):
    return np.mean([low <= truth <= high for low, high in (result.nn_error_interval for result in results)])


def test_the_interval_covers_the_triangular_error():
    problem = Triangular()
    results = [estimate_bayes_error(*problem.sample(300), standardize=False) for _ in range(600)]
    assert 0.92 <= coverage(results, triangular_nn_error(299)) <= 0.98


def plain(problem, rng):
    return *problem.sample(200), None


def discrete(problem, rng):
    X, y = problem.sample(200)
    return X.round(), y, None


def shifted_subjects(problem, rng):
    (X, y), subjects = problem.sample(200), np.arange(200) % 20
    return X + rng.normal(size=(20, problem.n_features))[subjects] / 2, y, subjects


@pytest.mark.parametrize(
    ("problem", "draw"),
    [
        (Gaussians(3, 10), plain),
        (Gaussians(10, 2), plain),
        (Gaussians(), discrete),
        (Gaussians(), shifted_subjects),
    ],
)
def test_the_interval_covers_the_mean_error(problem, draw):
    rng = np.random.default_rng(0)
    samples = (draw(problem, rng) for _ in range(400))
    results = [estimate_bayes_error(X, y, groups=groups, standardize=False) for X, y, groups in samples]
    # A leave-one-out error is unbiased, so the mean over the samples stands in for the truth.
    assert coverage(results, np.mean([result.nn_error for result in results])) >= 0.92
