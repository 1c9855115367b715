"""Compare a sample of fastknn's answers with the NumPy reference."""

from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.cases import Case
from benchmarks.data import Array
from tests import reference

SAMPLE_WORK = 2e8  # values that the reference may visit: about a second
CHUNK = 2**17  # values that keep the reference's temporaries in cache


def vote(labels: Array, lowest: bool) -> Array:
    """The commonest label of each row; among equals the lowest, or else the one met first."""
    counts = np.stack([(labels == label).sum(axis=1) for label in range(labels.max() + 1)], axis=1)
    if lowest:
        return np.asarray(counts.argmax(axis=1))
    first = np.take_along_axis(counts, labels, axis=1).argmax(axis=1)
    return np.asarray(labels[np.arange(len(labels)), first])


def check_neighbors(case: Case, X: Array, Q: Array, distances: Array, indices: Array) -> None:
    count = int(np.clip(SAMPLE_WORK / (len(X) * (X.shape[1] + 40)), 3, 50))
    sample = np.random.default_rng(0).permutation(len(Q))[:count]
    chunks = np.array_split(X, X.size // CHUNK + 1)
    table = np.hstack([reference.distances(chunk, Q[sample], case.metric, case.p) for chunk in chunks])
    if case.on_itself:
        table[np.arange(len(sample)), sample] = np.inf
    nearest, order = reference.nearest(table, case.k)
    if case.metric in ("minkowski", "haversine"):  # libm's last digit may differ, and so reorder near ties
        assert_allclose(distances[sample], nearest, rtol=1e-12)
        assert_allclose(np.take_along_axis(table, indices[sample], axis=1), nearest, rtol=1e-12)
        assert np.diff(np.sort(indices[sample])).all(), "a row is listed twice"
    else:
        assert_array_equal(indices[sample], order)
        assert_array_equal(distances[sample], nearest)


def check(case: Case, X: Array, y: Array, Q: Array, answer: Any) -> None:
    """Raise AssertionError on a wrong answer. Predictions must all follow from checked neighbours."""
    import fastknn

    if case.job in ("search", "self"):
        return check_neighbors(case, X, Q, *answer)
    index = fastknn.Index(X, metric=case.metric, p=case.p)
    distances, indices = index.query_self(case.k) if case.on_itself else index.query(Q, case.k)
    check_neighbors(case, X, Q, distances, indices)
    labels = y[indices]
    if case.job == "regress":
        assert_allclose(answer, labels.mean(axis=1), rtol=1e-12)
    elif case.job == "classify":
        assert_array_equal(answer, vote(labels, lowest=case.call == "KNeighborsClassifier"))
    else:
        for k in {1, (case.k + 1) // 2, case.k}:
            assert_allclose(answer[k - 1], np.mean(vote(labels[:, :k], lowest=False) != y), rtol=1e-12)
