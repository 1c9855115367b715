"""A seeded differential fuzz of Index against the NumPy reference: `python -m tests.fuzz --help`.

Each case is drawn from (seed, number) alone. It may ask far more queries than the reference can answer in
good time, so that batching and threads are exercised; a sample is then checked, and only that is counted.
"""

import argparse
import faulthandler
import multiprocessing
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib import import_module
from itertools import count

import numpy as np

from fastknn import Index, _plan, _runtime
from fastknn._core import threads
from tests import reference
from tests.core.problems import KINDS, METRICS, PATHS, assert_answers, draw
from tests.layouts import DTYPES, LAYOUTS

# Limits on one case: values in X, (query, row, column) triples for the engine and for the reference, and
# neighbours returned.
MOST_VALUES, MOST_WORK, MOST_REFERENCE_WORK, MOST_FOUND = 2e6, 3e8, 6e6, 2e6
HANG_SECONDS = 300
FORCED = (*PATHS, *_plan.BATCH_PATHS * 2, "flocks + repeats", "podium", "podium + repeats")


@dataclass
class Case:
    seed: int
    isa: str
    path: str | None
    threads: int
    mode: str
    metric: str
    p: float
    kind: str
    n: int
    d: int
    n_queries: int
    n_checked: int
    k: int


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def log_uniform(rng, most):
    return int(np.exp(rng.uniform(0, np.log(max(1, int(most)) + 1))))


def draw_case(seed, number):
    rng = np.random.default_rng([seed, number])
    metric, p = pick(rng, [*METRICS, METRICS[0], METRICS[0], METRICS[1]])
    d = 2 if metric == "haversine" else log_uniform(rng, pick(rng, [16, 130, 2100]))
    most_rows = min(60_000, MOST_VALUES / d)
    n = max(log_uniform(rng, most_rows) for _ in range(2))
    pair_work = (d + 8) * (20 if metric in ("minkowski", "haversine") else 1)
    mode = pick(rng, ["query", "query", "radius", "self", "groups"])
    if mode in ("self", "groups"):
        n = n_queries = max(2, min(n, int((MOST_WORK / pair_work) ** 0.5)))
    else:
        most = min(5000, MOST_WORK / (n * pair_work), MOST_FOUND / (n if mode == "radius" else d))
        n_queries = max(log_uniform(rng, most) for _ in range(2))
    return Case(
        seed=int(rng.integers(2**63)),
        isa=pick(rng, _runtime.AVAILABLE_ISAS),
        path=pick(rng, FORCED) if rng.random() < 0.7 else None,
        threads=pick(rng, [1, 2, 3, 7]),
        mode=mode,
        metric=metric,
        p=p,
        kind=pick(rng, KINDS),
        n=n,
        d=d,
        n_queries=n_queries,
        n_checked=int(np.clip(MOST_REFERENCE_WORK / (n * (d + 16)), 1, min(n_queries, 400))),
        k=log_uniform(rng, min(n, pick(rng, [20, n]), MOST_FOUND / n_queries)),
    )


def draw_data(rng, case):
    """Rows and queries, now and then at another magnitude, far apart, rounded, blank or in other dtypes."""
    X, Q = draw(case.kind, case.seed, case.n, case.n_queries, case.d, case.metric)
    change = pick(rng, [None, None, "scale", "shift", "far", "dtypes", "round", "run", "edge"])
    if change is None or case.metric == "haversine":
        return X, Q
    X, Q = X.astype(np.float64), Q.astype(np.float64)
    factor = 10.0 ** rng.uniform(-150, 150) if change == "scale" else 10.0 ** rng.uniform(0, 12)
    if change == "scale":
        X, Q = X * factor, Q * factor
    elif change == "shift":
        X, Q = X + factor, Q + factor
    elif change == "edge":  # whole numbers and halves, where float32 or float64 runs out of digits for them
        offset, grain = pick(rng, [-1, 1]) * 2.0 ** (pick(rng, [24, 53]) - rng.integers(4)), pick(rng, [1, 2])
        X, Q = ((4 * rows).round() / grain + offset for rows in (X, Q))
    elif change == "far":
        Q = Q * factor
    elif change == "round":  # from some row on, so that whole and fractional segments meet
        start = rng.integers(len(X)) * rng.integers(2)
        X[start:], Q = X[start:].round(), Q.round() if rng.random() < 0.7 else Q
    elif change == "run":  # long enough to fill whole batches and cells
        for rows in (X, Q):
            rows[slice(*np.sort(rng.integers(len(rows) + 1, size=2)))] = pick(rng, [0, 0, X[0]])
    else:
        dtype = pick(rng, DTYPES)
        return convert(X * 40, dtype), convert(Q * 40, pick(rng, [dtype, pick(rng, DTYPES)]))
    return convert(X, X.dtype), convert(Q, Q.dtype)


def convert(values, dtype):
    """The values, clipped to what both the dtype and fastknn can hold."""
    if dtype.kind == "b":
        return values > 0
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    most = min(float(limits.max) * (1 - 2**-52), 1e150)
    return values.clip(max(float(limits.min), -most), most).astype(dtype)


def build(rng, case, X, Q):
    """An index of X in any layout: whole or added in pieces, and fresh, in use or prepared."""
    first, *rest = np.split(X, np.sort(rng.integers(1, len(X) + 1, pick(rng, [0, 0, 0, 1, 6]))))
    index = Index(pick(rng, LAYOUTS.values())(first), metric=case.metric, p=case.p, copy=rng.random() < 0.5)
    for rows in rest:
        if rng.random() < 0.5:
            index.query(Q[:50])
        index.add(pick(rng, LAYOUTS.values())(rows))
    return index.prepare() if rng.random() < 0.4 else index


def check_radius(rng, case, index, Q, checked, table):
    """Radii lie at, just under or well under a neighbour's distance."""
    distances, indices = ranking = index.query(Q[checked], case.n)
    assert_answers(ranking, reference.nearest(table, case.n), table, case.metric)
    radii = index.query(Q, case.k)[0][:, -1] * rng.choice([1, 1, 1 - 2**-53, 0.7, 0], len(Q))
    *found, offsets = index.query_radius(Q, radii)
    inside = distances <= radii[checked, None]
    np.testing.assert_array_equal(np.diff(offsets)[checked], inside.sum(axis=1))
    places = np.concatenate([np.arange(offsets[i], offsets[i + 1]) for i in checked])
    np.testing.assert_equal([side[places] for side in found], [distances[inside], indices[inside]])


def check(case):
    """Raise unless fastknn answers as the reference does. Sets the engine, path and threads for good."""
    _runtime.engine = import_module(f"fastknn._core.engine_{case.isa}")
    _plan.forced, threads.forced_limit = case.path, case.threads
    rng = np.random.default_rng([case.seed, 1])
    X, Q = draw_data(rng, case)
    index, k = build(rng, case, X, Q), case.k
    Q = X if case.mode in ("self", "groups") else pick(rng, LAYOUTS.values())(Q)
    checked = rng.choice(len(Q), case.n_checked, replace=False)
    table = reference.distances(X, Q[checked], case.metric, case.p)
    if case.mode == "radius":
        return check_radius(rng, case, index, Q, checked, table)
    if case.mode == "query":
        found = index.query(Q, k)
        alone = checked[:1]
        np.testing.assert_equal(index.query(Q[alone], k), tuple(side[alone] for side in found))
    else:
        groups = rng.permutation(case.n) % (1 + log_uniform(rng, case.n) if case.mode == "groups" else case.n)
        k = min(k, case.n - np.bincount(groups).max())
        table[groups[checked, None] == groups] = np.inf
        found = index.query_self(k, groups=groups if case.mode == "groups" else None)
    assert_answers([side[checked] for side in found], reference.nearest(table, k), table, case.metric)


def check_in_worker(case):
    faulthandler.enable()
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    check(case)


def fuzz(seed, n_queries):
    """Run cases in another process, so that a crash or a hang is reported too. Returns the failures."""
    done, failures, worker = 0, 0, None
    for number in count():
        case = draw_case(seed, number)
        worker = worker or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        if error := worker.submit(check_in_worker, case).exception():
            failures += 1
            summary = " ".join(traceback.format_exception_only(error)[0].split())[:200]
            print(f"FAILED: python -m tests.fuzz --seed {seed} --case {number}\n  {case}\n  {summary}")
            worker = None if isinstance(error, BrokenProcessPool) else worker
        done += case.n_checked
        if done >= n_queries or number % 200 == 199:
            print(f"{done:,} queries in {number + 1:,} cases, {failures} failed", flush=True)
        if done >= n_queries:
            return failures


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--queries", type=int, default=100_000, help="stop after checking this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run only this case, in this process")
    arguments = parser.parse_args()
    if arguments.case is None:
        sys.exit(fuzz(arguments.seed, arguments.queries) > 0)
    print(case := draw_case(arguments.seed, arguments.case), flush=True)
    check(case)
    print("passed")


if __name__ == "__main__":
    main()
