"""A query's memory is its output plus fixed tiles, and running out of memory is a MemoryError."""

import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from fastknn import Index, KNNClassifier
from fastknn._core import threads
from tests.core.problems import METRICS, check_query
from tests.process.launch import assert_team_of, in_new_process, linux_only

MB = 1 << 20


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize(("rows", "queries"), [("u1", "u1"), ("f8", "f4"), ("f4", "f8"), ("f2", "f2")])
@pytest.mark.parametrize("distinct", [True, False])
def test_queries_are_neither_converted_nor_tabled(metric, p, rows, queries, distinct):
    n, d = (400_000, 2) if metric == "haversine" else (30_000, 100)
    # On two columns, more rows get a tree, and sorting the queries for it takes more than a copy would.
    X = np.random.default_rng(0).integers(0, 2, (32 if metric == "haversine" else 100, d))
    index = Index(X.astype(rows), metric=metric, p=p, n_jobs=1).prepare()
    Q = np.broadcast_to(X[0].astype(queries), (n // 20 if metric == "minkowski" else n, d))
    if distinct:  # equal queries would be searched only once
        Q = (1.5 * np.random.default_rng(1).random(Q.shape, np.float32)).astype(queries)
    matching = (
        10 * len(Q) if len(np.unique(Q[:100], axis=0)) < 50 else 0
    )  # for at most 2^19 queries at a time
    tracemalloc.start()
    try:
        found = index.query(Q)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - sum(side.nbytes for side in found) < 10 * MB + matching


@contextmanager
def memory_left(size):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def with_ever_more_memory(call, check):
    """Let the call fail at one allocation after another, checking after each, until it has enough."""
    for failures, size in enumerate(MB * 1.3 ** np.arange(40)):
        try:
            with memory_left(int(size)):
                return call(), failures
        except MemoryError:
            check()
    raise AssertionError("no amount of memory was enough")


@linux_only
@pytest.mark.parametrize(("n", "d"), [(1_000_000, 3), (200_000, 60)])
@in_new_process
def test_building_and_adding(n, d):
    X = np.random.default_rng(0).random((n, d), np.float32)
    index = Index(X[: n // 2])

    def is_whole(n_rows):
        assert_array_equal(index.data, X[:n_rows])

    assert with_ever_more_memory(lambda: index.add(X[n // 2 :]), lambda: is_whole(n // 2))[1]
    with_ever_more_memory(index.prepare, lambda: is_whole(n))
    check_query(X, X[:2] + 0.01, 5, index=index)


@linux_only
@pytest.mark.parametrize("d", [3, 20])
@in_new_process
def test_answers_too_large(d):
    X = np.random.default_rng(0).random((200_000, d), np.float32)
    index = Index(X).prepare()
    nearest = index.query(X[:10], 5)
    for call in (lambda: index.query(X[:10], len(X)), lambda: index.query_radius(X[:10], np.inf)):
        found, failures = with_ever_more_memory(call, lambda: assert_equal(index.query(X[:10], 5), nearest))
        assert failures
        assert_equal(found, call())


@linux_only
@in_new_process
def test_fitting():
    X = np.random.default_rng(0).random((300_000, 30), np.float32)
    y = np.arange(len(X)) % 5
    model = KNNClassifier(1).fit(X[:100_000], y[:100_000] % 2)

    def is_whole():
        assert model.classes_.tolist() == [0, 1]
        assert model.predict(X[3:4]) == 1

    with pytest.raises(MemoryError), memory_left(4 * MB):
        model.fit(X, y)
    is_whole()
    assert with_ever_more_memory(lambda: model.partial_fit(X[100_000:], y[100_000:]), is_whole)[1]
    assert_array_equal(model.predict(X[-5:]), y[-5:])


def test_an_answer_beyond_any_machine():
    index = Index(np.zeros((1_000_000, 1), np.uint8))
    with pytest.raises(MemoryError):
        index.query(np.broadcast_to(np.uint8(0), (100_000_000, 1)), 1_000_000)


@linux_only
@in_new_process
def test_no_room_for_the_stacks_of_workers():
    X = np.random.default_rng(0).random((5000, 3))
    threads.forced_limit = 16
    with memory_left(16 * MB):  # enough for the work; the stacks take 2 MB or more each
        found = Index(X).query(X)
    assert_equal(found, Index(X).query(X))
    assert_team_of(16)


@linux_only
@in_new_process
def test_queries_go_on_when_a_structure_does_not_fit():
    X = np.random.default_rng(0).random((1_000_000, 3))
    index = Index(X, n_jobs=1)
    with memory_left(10 * MB):
        found = [index.query(X[row : row + 1])[1].item() for row in range(80)]
    assert found == list(range(80))
