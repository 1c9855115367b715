"""Look for slow corners: race fastknn on cases drawn from a seed."""

import argparse
from collections.abc import Mapping

import numpy as np

from benchmarks import report
from benchmarks.cases import JOBS, Case
from benchmarks.contest import Result, contest
from benchmarks.data import KINDS, Generated

RANGES = {"rows": (100, 2_000_000), "columns": (1, 2_000), "queries": (1, 500_000), "k": (1, 1_000)}
# Relative odds: the common choices come up more often, and each is likely to appear in 60 cases.
METRICS = {"euclidean": 5, "cosine": 2, "manhattan": 2, "chebyshev": 1, "minkowski": 1, "haversine": 1}
FLOATS = {"float64": 4, "float32": 4, "float16": 1}
DTYPES = FLOATS | {"uint8": 1, "bool": 1, "int8": 0.5, "int16": 0.5, "int32": 0.5, "int64": 0.5}
CALLS = dict.fromkeys(JOBS, 1) | {"query": 4, "KNNClassifier": 2}

# The caps that keep a case to a few seconds and under a gigabyte. They know nothing of fastknn's speed.
MAX_PEER_SECONDS = 1.0
MAX_VALUES = 60_000_000
MAX_NEIGHBORS = 5_000_000
SECONDS_PER_TERM = {"euclidean": 1e-11, "cosine": 1e-11, "manhattan": 3e-11, "chebyshev": 1e-10}
SLOW = 0.010  # seconds: a peer that takes longer should be beaten twice over

HEADER = ["case", "rows x columns", "queries", "k", "metric", "dtype", "data", "call"]
HEADER += ["fastknn", "fastest peer", "its time", "ratio", ""]
WIDTHS = [4, 16, 7, 4, -13, -7, -12, -20, 9, -12, 9, 6, 0]


def affordable(rows: int, columns: int, queries: int, k: int, metric: str) -> bool:
    """Whether a shape is within the caps, by a rough model of a peer's time on two cores."""
    if metric == "haversine":
        seconds = rows * 3e-6 + queries * 1e-4
    else:
        scan = rows * queries * (columns * SECONDS_PER_TERM.get(metric, 5e-9) + 3e-10)
        tree = rows * 3e-7 + queries * (k + 4) * (3e-7 if metric == "minkowski" else 3e-8) * 2.0 ** min(
            columns / 1.5, 40
        )
        seconds = min(scan, tree)
    return (
        k < rows
        and (rows + queries) * columns <= MAX_VALUES
        and queries * k <= MAX_NEIGHBORS
        and seconds + queries * k * 1e-7 <= MAX_PEER_SECONDS
    )


def draw(seed: int, number: int) -> Case:
    """Case `number` of a seed. Sizes are log-uniform over RANGES, redrawn until they are affordable."""
    rng = np.random.default_rng([seed, number])

    def choose(odds: Mapping[str, float]) -> str:
        weights = np.array(list(odds.values()))
        return str(rng.choice(list(odds), p=weights / weights.sum()))

    metric, call = choose(METRICS), choose(CALLS)
    sphere = metric == "haversine"
    kind = choose({kind: kind != "normal" for kind in KINDS})
    dtype = choose(FLOATS if sphere else DTYPES)
    p = float(rng.choice([1.5, 3, 4])) if metric == "minkowski" else 2
    while True:
        rows, columns, queries, k = (
            int(low * ((high + 1) / low) ** rng.random()) for low, high in RANGES.values()
        )
        data = Generated(
            kind, rows, 2 if sphere else columns, queries, dtype, int(rng.integers(2**31)), sphere
        )
        case = Case(str(number), data, k=k, metric=metric, p=p, call=call)
        if affordable(rows, data.columns, rows if case.on_itself else queries, k, metric):
            return case


def cells(result: Result) -> list[str]:
    case, (rows, columns, queries) = result.case, result.shape
    assert isinstance(case.data, Generated)
    metric = f"minkowski {case.p:g}" if case.metric == "minkowski" else case.metric
    flag = (
        "lost" if result.ratio < 1 else "under 2x" if result.ratio < 2 and result.peer_seconds > SLOW else ""
    )
    sizes = [f"{rows:,} x {columns}", f"{queries:,}", str(case.k)]
    return [
        case.name,
        *sizes,
        metric,
        case.data.dtype,
        case.data.kind,
        case.call,
        *report.outcome(result),
        flag,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", type=int, metavar="number", help="run only these cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60)
    args = report.parse(parser, peers=True)

    report.show(HEADER, WIDTHS)
    results = []
    for number in args.names or range(args.cases):
        results.append(contest(draw(args.seed, number), budget=0.1, only=args.only, shrink=args.shrink))
        report.show(cells(results[-1]), WIDTHS)
        if args.verbose:
            report.show_peers(results[-1])
    flags = [cells(result)[-1] for result in results]
    summary = (
        f"Seed {args.seed}. {report.summary(results)} Slower than the fastest peer: {flags.count('lost')}. "
        f"Faster, but under 2x where the peer takes over {SLOW * 1e3:g} ms: {flags.count('under 2x')}."
    )
    print(summary)
    if args.write:
        every_case = report.table(HEADER, map(cells, results))
        report.write("sweep", summary, "<details><summary>Every case</summary>", every_case, "</details>")


if __name__ == "__main__":
    main()
