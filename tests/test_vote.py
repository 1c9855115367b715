import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastknn._core import threads
from fastknn._vote import ClassScale, VoteRule
from tests import vote_reference

WEIGHTS = ["uniform", "distance", "softmax"]


def neighbors(rng, queries, k, rows):
    """Distances from few values, so that ties and exact matches are common."""
    return np.sort(rng.integers(0, 5, (queries, k)) / 2, axis=1), rng.integers(rows, size=(queries, k))


@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 12),
    n_classes=st.integers(1, 6),
    weights=st.sampled_from(WEIGHTS),
    tie_break=st.sampled_from(["nearest", "lowest"]),
)
def test_one_pass_gives_the_vote_at_every_k(seed, k, n_classes, weights, tie_break):
    rng = np.random.default_rng(seed)
    distances, indices = neighbors(rng, 20, k, 30)
    codes, targets, ks = rng.integers(n_classes, size=30), rng.normal(size=(30, 2)), np.arange(1, k + 1)
    rule = VoteRule(weights, 0.7, tie_break)
    winners = rule.winners(distances, indices, codes, n_classes, ks=ks)
    means = rule.means(distances, indices, targets, ks)
    truth = rng.integers(n_classes, size=20)
    misses = rule.misses(distances, indices, codes, n_classes, ClassScale(), truth, ks[::2])
    assert_array_equal(misses, winners[:, ::2] != truth[:, None])
    assert_array_equal(rule.means(distances, indices, targets[:, 1], ks), means[..., 1])
    for at in ks:
        near = distances[:, :at], indices[:, :at]
        expected, _ = vote_reference.classify(
            *near, codes, weights=weights, temperature=0.7, tie_break=tie_break
        )
        assert_array_equal(winners[:, at - 1], expected)
        assert_array_equal(rule.shares(*near, codes, n_classes).argmax(axis=1), expected)
        assert_array_equal(means[:, at - 1], rule.means(*near, targets))


@pytest.mark.parametrize("weights", WEIGHTS)
def test_threads_and_batches_change_nothing(weights, monkeypatch):
    monkeypatch.setattr(threads, "forced_limit", 5)
    rng = np.random.default_rng(0)
    distances, indices = neighbors(rng, 20_001, 7, 500)
    codes, targets = rng.integers(9, size=500), rng.normal(size=500)
    many, one = VoteRule(weights), VoteRule(weights, n_jobs=1)
    for method, rest in (("winners", (codes, 9)), ("shares", (codes, 9)), ("means", (targets,))):
        result = getattr(many, method)(distances, indices, *rest)
        assert_array_equal(result, getattr(one, method)(distances, indices, *rest))
        assert_array_equal(result[-1:], getattr(many, method)(distances[-1:], indices[-1:], *rest))


def test_more_neighbours_than_a_work_item_holds():
    indices = np.arange(10_000)[None]
    assert VoteRule().winners(indices * 1.0, indices, (indices[0] > 4_000) * 1, 2) == [1]


@pytest.mark.parametrize("tie_break", ["nearest", "lowest"])
@pytest.mark.parametrize(
    ("n_classes", "k"), [(1, 9), (2, 8), (8, 255), (8, 256), (10, 63), (10, 64), (70, 90)]
)
def test_tallies_of_any_size(n_classes, k, tie_break):
    votes = np.random.default_rng(0).integers(n_classes, size=(40, k))
    votes[0], votes[1] = 0, n_classes - 1
    near, codes = (np.ones(votes.shape), votes), np.arange(n_classes)
    expected, _ = vote_reference.classify(*near, codes, tie_break=tie_break)
    assert_array_equal(VoteRule(tie_break=tie_break).winners(*near, codes, n_classes), expected)


def test_balanced_ties_are_exact():
    # 49 * (1 / 49) is below 1, which would hand the tie to the farther class.
    codes, indices = np.array([0] * 49 + [1]), np.arange(50)[None]
    assert VoteRule().winners(indices * 1.0, indices, codes, 2, ClassScale.balanced(np.bincount(codes))) == [
        0
    ]


@pytest.mark.parametrize("unit", [5e-324, 1e-310, 1e150])
def test_distance_weights_hold_at_any_magnitude(unit):
    shares = VoteRule("distance").shares(np.array([[1.0, 3.0]]) * unit, np.array([[0, 1]]), np.arange(2), 2)
    assert_allclose(shares, [[0.75, 0.25]])


@pytest.mark.parametrize(("index", "code"), [(-1, 0), (2, 0), (0, 2), (0, -1)])
def test_nothing_is_read_out_of_range(index, code):
    with pytest.raises(ValueError, match="out of range"):
        VoteRule().winners(np.zeros((1, 1)), np.array([[index]]), np.array([code, 0]), 2)


def test_malformed_neighbours_are_refused():
    with pytest.raises(ValueError, match="out of range"):
        VoteRule().means(np.zeros((1, 1)), np.array([[2]]), np.zeros(2))
    with pytest.raises(ValueError, match="one shape"):
        VoteRule().means(np.zeros((1, 2)), np.array([[0]]), np.zeros(2))
    with pytest.raises(ValueError, match="ks must rise"):
        VoteRule().means(np.zeros((1, 1)), np.array([[0]]), np.zeros(2), np.array([2]))
