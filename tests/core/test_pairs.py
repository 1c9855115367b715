"""query_self that sums each pair once: its answers, its bounds' worst cases, and when it is chosen."""

import numpy as np
import pytest

from fastknn import Index, _plan
from tests.core.problems import KINDS, check_self, draw
from tests.core.test_tight_bounds import diagonal, pinned

pytestmark = pytest.mark.usefixtures("isa")


def searched_again(X, k, groups=None, metric="euclidean"):
    """Check the answers. Returns the share of the rows that their letters did not settle."""
    index = Index(X, metric=metric)
    check_self(X, k, groups, metric, 2, index)
    assert _plan.mailbox_size(index._state[0], k, groups, metric, None)
    return index._state[0].work[2] / len(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data(force, kind, metric):
    for path, d, groups in (("pairs", 11, None), ("mixed pairs", 35, np.arange(150) % 3)):
        force(path, 2)
        X, _ = draw(kind, d, 150, 0, d)
        check_self(X, 4, groups, metric, 2, Index(X, metric=metric))


@pytest.mark.parametrize("n_threads", [1, 2, 3, 7])
@pytest.mark.parametrize(("n", "d"), [(70, 130), (333, 12), (700, 4)])
def test_every_pair_meets(force, n, d, n_threads):
    force("pairs", n_threads)
    X = np.random.default_rng(n).normal(size=(n, d))
    assert searched_again(X, 1) < 0.1
    assert searched_again(X, n // 40, np.arange(n) % 2) < 0.1


def test_zero_vectors_have_no_mailbox(force):
    force("pairs")
    X = np.random.default_rng(0).normal(size=(200, 40)) * (np.arange(200)[:, None] % 4 > 0)
    searched_again(X, 3, metric="cosine")


def test_a_whole_batch_of_zero_vectors(force):
    force("pairs")
    X = np.random.default_rng(0).normal(size=(1100, 20)) * (np.arange(1100)[:, None] < 100)
    searched_again(X, 3, metric="cosine")


def test_a_mailbox_that_overflows(force):
    force("pairs")
    X = np.random.default_rng(0).normal(size=(300, 9))
    X[::5] = X[0] + 1e-6 * X[1::5]
    assert 0.2 <= searched_again(X, 3) < 0.5


@pytest.mark.parametrize(("k", "n_threads"), [(1, 1), (2, 4)])
def test_errors_along_the_line_between_two_rows(force, k, n_threads):
    """Both rows' errors count in full, and some guesses are wrong."""
    force("pairs", n_threads)
    shares = []
    for seed in range(4):
        X = pinned(np.random.default_rng(seed).uniform(-20, 20, 70), 72)
        shares.append(searched_again(np.vstack([X, -X]), k))
    assert 0 < np.mean(shares) < 0.9


def test_a_wild_row_rules_it_out(force):
    force("pairs")
    X = np.random.default_rng(0).normal(size=(150, 11))
    X[7, 0] = 1e20
    assert not _plan.mailbox_size(Index(X).prepare()._state[0], 1, None, "euclidean", None)


@pytest.mark.parametrize("scale", [1e-130, 1, 1e145])
def test_exact_codes_allow_for_float32(force, scale):
    """On the diagonal the codes lose nothing, and rows are closer together than float32 can tell."""
    force("pairs")
    rng = np.random.default_rng(0)
    for spacing in (1e-2, 1e-3, 1e-4):
        positions = np.arange(-4, 5)[:, None] + spacing * rng.random((9, 14))
        searched_again(diagonal(scale * positions.ravel(), 4), 2)


def test_rows_whose_squares_underflow_beside_larger_ones(force):
    """Zeros put the origin at 0. Each size of row fills whole cells, and so is not wild in any."""
    force("pairs")
    sizes = np.repeat([0, 5e-24, 1], [256, 64, 64])[:, None]
    for seed in range(2):
        searched_again(sizes * np.random.default_rng(seed).normal(3, 1, (len(sizes), 3)), 2)


def test_mailboxes_that_cannot_be_allocated(force, monkeypatch):
    force("pairs")
    monkeypatch.setattr(_plan, "mailbox_size", lambda *_: 2**48)
    X = np.random.default_rng(0).normal(size=(150, 11))
    check_self(X, 2, None, "euclidean", 2, Index(X))
