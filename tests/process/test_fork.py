"""A forked child finishes its search, whoever ran OpenMP before the fork and whenever fastknn was imported.

fastknn is imported inside the steps, since when that happens is part of each scenario.
"""

import ctypes
import multiprocessing
import signal
import threading

import numpy as np
import pytest

from tests import reference
from tests.process.launch import PATIENCE, in_new_process, linux_only, other_threads, run_python

pytestmark = linux_only

X = np.random.default_rng(0).normal(size=(5000, 12))


def search(index=None):
    from fastknn import Index

    distances, indices = (Index(X) if index is None else index).query(X[:1000], 3)
    np.testing.assert_equal((distances[:5], indices[:5]), reference.query(X, X[:5], 3))


def in_child(action, *arguments):
    def act():
        signal.alarm(PATIENCE // 2)
        action(*arguments)

    child = multiprocessing.get_context("fork").Process(target=act)
    child.start()
    child.join()
    assert child.exitcode == 0


def play(steps, library):
    """Take the steps in order. Those after a fork are taken by the child."""
    for i, step in enumerate(steps):
        if step == "fork":
            return in_child(play, steps[i + 1 :], library)
        if step in ("fastknn", "joblib"):
            __import__(step)
        elif step == "other":
            # What any library compiled with -fopenmp does, on the very runtime that fastknn links to.
            ctypes.CDLL(library).GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
            assert other_threads() > 0
        else:
            search()
            assert (other_threads() == 0) == (step == "serial")


# A search must be "parallel", or else be serial on the runtime that the step names.
@pytest.mark.parametrize(
    "scenario",
    [
        "fastknn fork parallel",
        "parallel fork parallel fork parallel",
        "fastknn other fork parallel",
        "other fastknn fork parallel",
        "parallel fork other",
        "other fork libgomp",
        "other fork fastknn fork libgomp",
        "fork parallel fork parallel",
        "joblib parallel fork libomp",
    ],
)
def test_scenario(scenario):
    from fastknn import runtime_info
    from fastknn._core import threads

    if runtime_info()["threads"] < 2:
        pytest.skip("this process may use only one core")
    steps = ["serial" if step == runtime_info()["openmp"] else step for step in scenario.split()]
    run_python(f"from {__name__} import play; play({steps}, {threads.__file__!r})")


@in_new_process
def test_the_parent_goes_on_with_its_workers():
    from fastknn._core import threads

    threads.forced_limit = 3
    for _ in range(2):
        search()
        assert other_threads() >= 2
        in_child(search)


@in_new_process
def test_fork_while_another_thread_builds():
    from fastknn import Index, _plan

    index, building, forked, build = Index(X), threading.Event(), threading.Event(), _plan.build

    def wait_then_build(*arguments):
        _plan.build = build
        building.set()
        forked.wait()
        return build(*arguments)

    _plan.build = wait_then_build
    threading.Thread(target=index.prepare).start()
    try:
        assert building.wait(PATIENCE)
        in_child(search, index)
    finally:
        forked.set()
    search(index)
