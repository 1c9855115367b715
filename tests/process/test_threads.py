"""How many threads fastknn starts, and how it behaves among the caller's."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastknn import Index, KNNClassifier, _process, runtime_info, select_k
from fastknn._core import threads
from tests import reference
from tests.core.problems import draw
from tests.process.launch import assert_team_of, in_new_process, linux_only, other_threads, run_python

X, Q = draw("normal", 0, 6000, 2000, 24)


def work(n_jobs):
    """Every kind of parallel work. Returns the workers that are left waiting for more."""
    for rows in (X[:2000], X[:, :3]):
        index = Index(rows, metric="cosine", n_jobs=n_jobs).prepare()
        index.add(rows)
        index.query_radius(rows[:500], 0.01)
        index.query_self(2)
    y = np.arange(len(X)) % 3
    select_k(X[:2000], y[:2000], [1, 3], n_jobs=n_jobs)
    KNNClassifier(n_components=5, n_jobs=n_jobs).fit(X, y).predict(Q)
    Index(X, n_jobs=n_jobs).query(Q)
    return other_threads()


@linux_only
@in_new_process
def test_n_jobs_is_a_real_cap():
    threads.forced_limit = 6
    for n_jobs, size in {1: 1, 2: 2, -3: 4, 5: 5, None: 6, -1: 6, 100: 6}.items():
        work(n_jobs)
        assert_team_of(size)


@linux_only
@in_new_process
def test_a_small_call_starts_no_threads():
    threads.forced_limit = 6
    Index(X[:100]).query(Q[:1], 5)
    assert other_threads() == 0


@in_new_process
def test_late_workers_raise_the_bar_for_a_team_for_a_while():
    usual = threads.least_for_team(5)
    threads.note_delay(0.0005, 5)
    assert threads.least_for_team(5) == usual
    # (when a team is 10 ms late, until when short jobs then stay alone)
    for now, until in ((10, 10.04), (10.05, 10.13), (10.14, 10.30), (20, 20.04)):
        threads.note_delay(0.01, now)
        assert threads.least_for_team(until - 0.001) > threads.least_for_team(until + 0.001) == usual
    threads.note_delay(3600, 30)  # the process was suspended
    assert threads.least_for_team(31.001) == usual


@linux_only
@in_new_process
def test_only_long_jobs_start_a_team_while_workers_are_late():
    threads.note_delay(1, 1e15)
    Index(X).query(Q[:100])
    assert other_threads() == 0
    Index(np.tile(X, (8, 1)) + np.arange(8 * len(X))[:, None] * 1e-9).query(Q)
    assert_team_of(runtime_info()["threads"])


@linux_only
@in_new_process
def test_affinity_is_followed_as_it_changes():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    assert (runtime_info()["threads"], work(None), work(2)) == (1, 0, 0)
    os.sched_setaffinity(0, cores)
    if threads.runtime == "libgomp":  # libomp reads it only once
        assert runtime_info()["threads"] == min(len(cores), _process.cpu_quota())


@linux_only
def test_omp_num_threads():
    assert (
        run_python(f"from {__name__} import work; print(work(None), work(2))", OMP_NUM_THREADS="1") == "0 0"
    )


@linux_only
@in_new_process
def test_threadpoolctl():
    from threadpoolctl import threadpool_limits

    default = runtime_info()["threads"]
    with threadpool_limits(1, "openmp"):
        assert (runtime_info()["threads"], work(None)) == (1, 0)
    work(None)
    assert_team_of(default)


@in_new_process
def test_no_setting_of_the_process_is_changed():
    from threadpoolctl import threadpool_info

    before = threadpool_info()
    Index(X, n_jobs=1).query(Q)
    assert threadpool_info() == before


V2, V1 = "0::/pod/box\n", "5:memory:/x\n4:cpu,cpuacct:/box\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (V2, {"pod/box/cpu.max": "150000 100000\n"}, 2),
        (V2, {"pod/box/cpu.max": "10000 100000\n"}, 1),
        (V2, {"pod/box/cpu.max": "800000 100000\n", "pod/cpu.max": "300000 100000\n"}, 3),
        (V2, {"cpu.max": "400000 100000\n"}, 4),
        (V2, {"pod/box/cpu.max": "max 100000\n"}, _process.UNLIMITED),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "250000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 3),
        (
            V1,
            {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "1\n"},
            _process.UNLIMITED,
        ),
        ("", {}, _process.UNLIMITED),
    ],
)
def test_a_container_quota_is_read(tmp_path, groups, files, cores):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _process.cpu_quota(tmp_path) == cores


@linux_only
def test_a_container_quota_is_obeyed():
    code = f"""
from pathlib import Path
files, read = {{"/proc/self/cgroup": "0::/", "/sys/fs/cgroup/cpu.max": "50000 100000"}}, Path.read_text
Path.read_text = lambda path, *more, **options: files.get(str(path)) or read(path, *more, **options)
from {__name__} import work
print(work(None))"""
    assert run_python(code) == "0"


@pytest.mark.parametrize(
    "call", [Index.prepare, lambda index: index.query(Q), lambda index: index.query_self(5)]
)
def test_the_gil_is_released(call):
    """With switching all but off, the other thread can only run while a call has let go of the GIL."""
    index, ticks, over, interval = Index(X, n_jobs=1), [], threading.Event(), sys.getswitchinterval()

    def tick():
        while not over.wait(1e-4):
            ticks.append(1)

    sys.setswitchinterval(1000)
    ticker = threading.Thread(target=tick)
    ticker.start()
    try:
        for _ in range(500):
            call(index)
            if ticks:
                break
            index = Index(X, n_jobs=1)
            ticks.clear()
        assert ticks
    finally:
        over.set()
        sys.setswitchinterval(interval)
        ticker.join()


@pytest.mark.parametrize("d", [3, 24])
def test_many_threads_share_a_fresh_index(force, d):
    force(None, 3)
    batches = [Q[:1, :d], Q[:7, :d], Q[:, :d], Q[:90, :d]] * 6
    expected = [Index(X[:, :d]).query(batch, 4) for batch in batches[:4]] * 6
    index = Index(X[:, :d])
    with ThreadPoolExecutor(8) as pool:
        assert_equal(list(pool.map(index.query, batches, [4] * len(batches))), expected)


@pytest.mark.parametrize("d", [3, 24])
def test_queries_see_whole_additions(d):
    rows, queries, step = X[:, :d], Q[:10, :d], 200
    table = reference.distances(rows, queries)
    answers = {n: reference.nearest(table[:, :n], 4) for n in range(step, len(rows) + 1, step)}
    index, answered, over = Index(rows[:step]), threading.Semaphore(0), threading.Event()

    def ask():
        try:
            while not over.is_set():
                before, found, after = len(index), index.query(queries, 4), len(index)
                assert any(np.array_equal(found, answers[n]) for n in range(before, after + 1, step))
                assert len(index.query_radius(queries[:1], np.inf)[1]) in answers
                answered.release()
        finally:
            answered.release(len(answers))

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask) for _ in range(4)]
        try:
            while len(index) < len(rows):
                answered.acquire()
                index.add(rows[len(index) :][:step])
                time.sleep(0.001)
        finally:
            over.set()
        for asker in askers:
            asker.result()
    assert_equal(index.query(queries, 4), answers[len(rows)])


def test_additions_from_many_threads_are_all_kept():
    index, blocks = Index([[0]]), np.arange(1, 20_001).reshape(100, 200, 1)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(index.add, blocks))
    assert_equal(np.sort(index.data[1:].reshape(100, 200, 1), axis=0), blocks)
    assert_equal(index.query(index.data), (0, np.arange(len(index))[:, None]))


def test_python_exits_while_a_daemon_thread_searches():
    code = f"""
import threading, time
from {__name__} import Index, X
def serve():
    while True:
        Index(X.repeat(4, axis=0)).query_self(50)
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.3)
print("over")"""
    assert run_python(code) == "over"
