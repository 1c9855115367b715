"""Race fastknn against the fastest peer on the fixed cases."""

import argparse
from functools import partial

from benchmarks import report
from benchmarks.cases import GROUPS, Case
from benchmarks.contest import Result, contest
from benchmarks.processes import CPU_INFO, isolated

HEADER = ["case", "rows x columns", "queries", "fastknn", "fastest peer", "its time", "ratio", "target"]
WIDTHS = [-18, 14, 7, 9, -14, 9, 6, -20]


def cells(result: Result) -> list[str]:
    (rows, columns, queries), (least, target) = result.shape, result.case.goals
    if "avx512_vnni" not in CPU_INFO:
        least, target = (max(goal / 2, min(goal, 2)) for goal in (least, target))
    missed = f", under {least:g}x" if result.ratio < least else ", missed" if result.ratio < target else ""
    sizes = [f"{rows:,} x {columns}", "1" if result.case.one_row else f"{queries:,}"]
    return [result.case.name, *sizes, *report.outcome(result), f"{target:g}x{missed}"]


def draw(results: list[Result]) -> None:
    from matplotlib.figure import Figure

    results = sorted(results, key=lambda result: result.ratio)
    figure = Figure(figsize=(8, 1 + 0.24 * len(results)), layout="constrained")
    ax = figure.subplots()
    ratios = [result.ratio for result in results]
    # On a logarithmic axis a bar starts at 1, so a lost case points left.
    ax.barh([r.case.name for r in results], [ratio - 1 for ratio in ratios], left=1, color="#0072B2")
    for row, result in enumerate(results):
        ax.text(1.04 * max(result.ratio, 1), row, f"{report.times(result.ratio)} {result.peer}", va="center")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(min(1, ratios[0]), 3 * ratios[-1]), ymargin=0.01)
    ax.set_xticks([tick for tick in (1, 2, 5, 10, 20, 50, 100, 200) if tick < 3 * ratios[-1]])
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.minorticks_off()
    ax.set_xlabel("The fastest peer's time over fastknn's (log scale)")
    ax.spines[["top", "right"]].set_visible(False)
    (report.DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(report.DOCS / "images" / "race.png", dpi=130)


def main() -> None:
    named: dict[str, list[Case]] = GROUPS | {case.name: [case] for group in GROUPS.values() for case in group}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"groups or cases (default: all): {' '.join(named)}")
    args = report.parse(parser, peers=True)
    if unknown := set(args.names) - set(named):
        parser.error(f"no group or case is called {', '.join(sorted(unknown))}")

    if not args.only:
        print(report.machine())
    report.show(HEADER, WIDTHS)
    results = []
    for case in dict.fromkeys(case for name in args.names or GROUPS for case in named[name]):
        try:
            results.append(contest(case, budget=0.5, only=args.only, shrink=args.shrink))
        except FileNotFoundError as error:
            if args.write:
                raise
            print(f"{case.name}: skipped, as {error}")
            continue
        report.show(cells(results[-1]), WIDTHS)
        if args.verbose:
            report.show_peers(results[-1])
    native = [result for result in results if not result.case.avx2]
    print(report.summary(native))

    if args.write:
        kernel = isolated("faiss", partial(report.blas_kernel, "faiss"), avx2=True)
        footer = f"{report.summary(native)} It leaves out sift-avx2, where faiss runs on `{kernel}`."
        report.write("race", report.table(HEADER, map(cells, results)), footer, report.machine())
        draw(native)


if __name__ == "__main__":
    main()
