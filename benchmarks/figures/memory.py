"""Peak memory, and growth with size. Memory is the kernel's count of resident pages, so C's counts too."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cases import UNIFORM3
from benchmarks.contest import best_time
from benchmarks.data import Generated
from benchmarks.figures import Table
from benchmarks.processes import isolated
from benchmarks.report import duration, times
from benchmarks.sweep import DTYPES, FLOATS, METRICS

K = 10


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"


def added_peak(run: Callable[[], Any]) -> tuple[int, Any]:
    """The bytes that `run` adds to this process's peak memory, and its result."""

    def high_water_mark() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # freed pages that are still resident would hide new use
    Path("/proc/self/clear_refs").write_text("5")  # lowers the mark to the present use
    before = high_water_mark()
    result = run()
    return high_water_mark() - before, result


def whole_peak(source: Generated, metric: str, shrink: int) -> tuple[int, int]:
    """The array's bytes, and those added by building every structure and querying it."""
    from fastknn import Index

    X, _, Q, _ = source.load(shrink)

    def run() -> None:
        index = Index(X, metric=metric)
        index.query(Q, K)
        index.prepare().query(Q[:1], K)

    return X.nbytes, added_peak(run)[0]


def peak(shrink: int) -> Table:
    yield "data", "metric", "array", "added to peak memory", "over the array's size"
    cases = [(kind, "euclidean") for kind in ("normal", "low-rank", "heavy-tailed")] + [
        ("low-rank", "cosine")
    ]
    for kind, metric in cases:
        source = Generated(kind, 1_000_000, 128, 10_000)
        size, added = isolated("fastknn", partial(whole_peak, source, metric, shrink))
        yield kind, metric, megabytes(size), megabytes(added), times(added / size)


def build_and_query(source: Generated, shrink: int) -> tuple[float, float]:
    from fastknn import Index

    X, _, Q, _ = source.load(shrink)
    build, index = best_time(lambda: Index(X).prepare())
    return build, best_time(lambda: index.query(Q, K))[0]


def scaling(shrink: int) -> Table:
    yield "rows x columns", "queries", "build", "query", "added to peak memory"
    for usual in (UNIFORM3, Generated("normal", 100_000, 128, 10_000)):
        found = []
        for source in (usual, replace(usual, rows=10 * usual.rows)):
            build, query = isolated("fastknn", partial(build_and_query, source, shrink))
            added = isolated("fastknn", partial(whole_peak, source, "euclidean", shrink))[1]
            found.append((build, query, added))
            sizes = f"{source.rows:,} x {source.columns}", f"{source.queries:,}"
            yield *sizes, duration(build), duration(query), megabytes(added)
        yield "growth", "", *(times(large / small) for small, large in zip(*found, strict=True))


def beyond_output(source: Generated, metric: str, shrink: int) -> int:
    from fastknn import Index

    X, _, Q, _ = source.load(shrink)
    index = Index(X, metric=metric, p=3 if metric == "minkowski" else 2).prepare()
    index.query(Q[:500], K)  # threads' stacks and the code's pages are not the query's memory
    added, output = added_peak(lambda: index.query(Q, K))
    return max(0, added - sum(int(array.nbytes) for array in output))


def per_query(shrink: int) -> Table:
    def cell(dtype: str, metric: str) -> str:
        sphere = metric == "haversine"
        if sphere and dtype not in FLOATS:
            return "-"
        sources = (
            Generated("clustered", 10_000, 2 if sphere else 16, m, dtype, radians=sphere)
            for m in (10_000, 100_000)
        )
        extras = (isolated("fastknn", partial(beyond_output, source, metric, shrink)) for source in sources)
        return " / ".join(f"{extra / 1e6:.1f}" for extra in extras)

    yield "dtype", *METRICS
    for dtype in DTYPES:
        yield dtype, *(cell(dtype, metric) for metric in METRICS)
