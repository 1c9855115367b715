import numpy as np
import pytest

from fastknn.datasets import Gaussians, Triangular


@pytest.mark.parametrize(
    "problem",
    [
        Triangular(),
        Gaussians(),
        Gaussians(3, 1),
        Gaussians(3, 5, 1.0),
        Gaussians(10, 2, 3.0),
        Gaussians(4, 2, 0),
    ],
)
def test_the_bayes_classifier_has_the_stated_error(problem):
    X, y = problem.sample(200_000)
    assert X.shape == (200_000, problem.n_features)
    assert np.bincount(y) / len(y) == pytest.approx([1 / problem.n_classes] * problem.n_classes, abs=0.004)
    assert np.mean(problem.posterior(X).argmax(axis=1) != y) == pytest.approx(problem.bayes_error, abs=0.004)


def test_bayes_errors_with_a_closed_form():
    tail = 0.15865525393145707  # of the standard normal, beyond 1
    assert [Gaussians(2, d).bayes_error for d in (1, 2, 100)] == pytest.approx([tail] * 3, rel=1e-12)
    assert Gaussians(4).bayes_error == pytest.approx(1 - (1 - tail) ** 2, rel=1e-12)


def test_supervised_classes_are_unit_normals_about_their_means():
    problem = Gaussians(3, 4)
    X, y = problem.sample(60_000)
    for label, mean in enumerate(problem.means):
        assert X[y == label].mean(axis=0) == pytest.approx(mean, abs=0.03)
        assert np.cov(X[y == label].T) == pytest.approx(np.eye(4), abs=0.04)


@pytest.mark.parametrize("kind", [Triangular, Gaussians])
def test_a_seed_repeats_the_stream_and_each_call_draws_new_rows(kind):
    problem = kind(seed=1)
    first, second = problem.sample(50), problem.sample(50)
    np.testing.assert_equal(first, kind(seed=1).sample(50))
    assert not np.isin(first[0], second[0]).any()
    assert not np.isin(first[0], kind(seed=2).generate(50)).any()


def test_the_posterior_is_finite_far_from_every_mean():
    assert Gaussians().posterior([[1e6, 0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Gaussians(1), ValueError, "n_classes"),
        (lambda: Gaussians(2, 0), ValueError, "n_features"),
        (lambda: Gaussians(separation=np.nan), ValueError, "separation"),
        (lambda: Gaussians(separation="2"), TypeError, "separation"),
        (lambda: Gaussians().sample(2.5), TypeError, "n_rows"),
        (lambda: Gaussians().supervise([[1, 2, 3]]), ValueError, "3 columns"),
        (lambda: Gaussians().supervise([[1, np.nan]]), ValueError, "NaN"),
        (lambda: Triangular().supervise([[1.5]]), ValueError, r"\[0, 1\]"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()
