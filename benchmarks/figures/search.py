"""Index: growth by `add`, identical rows, the screen's rate, and Dask."""

from functools import partial

import numpy as np

from benchmarks.cases import GAUSS768, SIFT
from benchmarks.contest import best_time
from benchmarks.data import Array, Arrays, Generated
from benchmarks.figures import Table, in_turns
from benchmarks.processes import isolated
from benchmarks.report import duration, times

K = 10


def grow_or_build(data: Arrays) -> list[float]:
    from fastknn import Index

    pieces, rows = np.split(data.X, range(100, len(data.X), 100)), np.split(data.Q, len(data.Q))

    def grow() -> None:
        index = Index(pieces[0])
        index.query(rows[0], K)
        for piece, row in zip(pieces[1:], rows[1:], strict=False):
            index.add(piece)
            index.query(row, K)

    def build() -> None:
        index = Index(data.X)
        for row in rows[: len(pieces)]:
            index.query(row, K)

    return in_turns(grow, build)


def add(shrink: int) -> Table:
    yield "data", "1,000 adds with queries", "one build plus the queries", "cost"
    for kind, columns in (("uniform", 3), ("normal", 16), ("normal", 128), ("low-rank", 128)):
        data = Generated(kind, 100_000, columns, 1_000).load(shrink)
        grown, built = isolated("fastknn", partial(grow_or_build, data))
        yield f"{kind}, {columns} columns", duration(grown), duration(built), times(grown / built)


def search_time(X: Array, Q: Array, n_jobs: int | None = None) -> float:
    from fastknn import Index

    return best_time(lambda: Index(X, n_jobs=n_jobs).query(Q, K))[0]


def identical(shrink: int) -> Table:
    yield "rows", "queries", "build plus query", "cost"
    X, _, Q, _ = Generated("uniform", 20_000, 2, 20_000, "float64").load(shrink)
    same = np.full_like(X, 0.5)
    cases = {
        ("random", "random"): (X, Q),
        ("identical", "random"): (same, Q),
        ("identical", "the same"): (same, same),
    }
    seconds = [isolated("fastknn", partial(search_time, *arrays)) for arrays in cases.values()]
    for names, time in zip(cases, seconds, strict=True):
        yield *names, duration(time), times(time / seconds[0])


def rates(data: Arrays) -> list[float]:
    """Multiply-adds a second: in registers only, in a query, and in a build plus query."""
    from fastknn import Index
    from fastknn._runtime import engine

    rounds = 1_000
    while best_time(partial(engine.spin_dot_products, rounds, None), budget=0)[0] < 0.05:
        rounds *= 2
    spin, index = partial(engine.spin_dot_products, rounds, None), Index(data.X).prepare()
    peak, query, whole = in_turns(
        spin, lambda: index.query(data.Q, K), lambda: Index(data.X).query(data.Q, K)
    )
    work = data.X.size * len(data.Q)
    return [spin() / peak, work / query, work / whole]


def peak_rate(shrink: int) -> Table:
    yield "gauss768", "billion multiply-adds a second", "share of the peak"
    found = isolated("fastknn", partial(rates, GAUSS768.load(shrink)))
    for name, rate in zip(
        ("byte dot products in registers", "query", "build plus query"), found, strict=True
    ):
        yield name, f"{rate / 1e9:,.0f}", f"{rate / found[0]:.0%}"


def cluster_time(data: Arrays) -> float:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from fastknn.dask import Index

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        X = da.from_array(data.X, chunks=(-(-len(data.X) // 2), -1)).persist()
        wait(X)
        return best_time(lambda: Index(X).query(data.Q, K), budget=2)[0]


def dask(shrink: int) -> Table:
    yield "sift", "build plus query", "cost"
    data = SIFT.load(shrink)
    alone = isolated("fastknn", partial(search_time, data.X, data.Q, n_jobs=2))
    spread = isolated("fastknn", partial(cluster_time, data))
    yield "one process of two threads", duration(alone), times(1)
    yield "two Dask workers of one thread", duration(spread), times(spread / alone)
