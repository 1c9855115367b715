"""Ctrl-C ends a long call and leaves the object usable. `python -m tests.process.latency` times it."""

import os
import signal
import sys
import threading
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastknn import Index, KNNClassifier, _index, select_k
from tests.core.problems import check_query
from tests.process.launch import in_new_process

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@contextmanager
def ctrl_c_after(cpu_seconds):
    """Python's own handler for Ctrl-C, on a timer that a busy machine doesn't hurry."""
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def endless(n_jobs=None):
    """An index of noise on which nothing can be pruned, and queries that would take it most of an hour."""
    X = np.random.default_rng(0).integers(0, 256, (30_000, 256), np.uint8)
    return X, Index(X, metric="minkowski", p=2.5, n_jobs=n_jobs).prepare(), np.tile(X[::-1] ^ 85, (4, 1))


@pytest.mark.parametrize("n_jobs", [1, None])
@in_new_process
def test_queries(n_jobs):
    X, index, Q = endless(n_jobs)
    y = np.arange(len(X)) % 2
    model = KNNClassifier(1000, metric="minkowski", p=2.5, n_jobs=n_jobs).fit(X, y)
    expected = model.predict(Q[:1])
    for call in (
        lambda: index.query(Q, 500),
        lambda: index.query_self(500),
        lambda: index.query_radius(Q, 900),
        lambda: model.predict(Q),
        lambda: select_k(X, y, range(1, 500), metric="minkowski", p=2.5, n_jobs=n_jobs),
    ):
        with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.15):
            call()
    check_query(X, Q[:1], 5, "minkowski", 2.5, index)
    assert_array_equal(model.predict(Q[:1]), expected)


@in_new_process
def test_a_real_sigint():
    _, index, Q = endless()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        index.query(Q, 500)


@pytest.mark.parametrize(("n", "d"), [(1_000_000, 3), (500_000, 60)])
@in_new_process
def test_building_and_adding_at_any_moment(n, d):
    X = np.random.default_rng(0).random((n, d), np.float32)
    interrupted = 0
    while interrupted < 3:  # the timer is coarse, and a build may slip between its ticks
        index = Index(X[: n // 2])
        for delay in 0.001 * 1.7 ** np.arange(30):
            try:
                with ctrl_c_after(delay):
                    index.add(X[len(index) :])
                    index.prepare()
                break
            except KeyboardInterrupt:
                interrupted += 1
            assert len(index) in (n // 2, n)
            assert index.query(X[len(index) - 1 :][:1])[1] == len(index) - 1
    assert_array_equal(index.data, X)
    check_query(X, X[:2] + 0.01, 5, index=index)


@in_new_process
def test_progress_is_reported_during_the_call_and_may_end_it():
    X, index, Q = endless()
    shares = []

    def report(share):
        shares.append(share)
        check_query(X[:2000], Q[:2], 3)  # a search inside a search, as a signal handler might start
        if len(shares) == 3:
            raise ZeroDivisionError

    _index.progress_bar = lambda *_: nullcontext(report)
    with pytest.raises(ZeroDivisionError):
        index.query(Q, 500, progress=True)
    assert 0 <= shares[0] <= shares[1] <= shares[2] < 1
