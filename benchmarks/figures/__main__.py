"""Measure the figures of docs/benchmarks.md that are not a race between searches."""

import argparse

from benchmarks import report
from benchmarks.figures import memory, models, search

FIGURES = {
    "predict": models.predict,
    "predict-one": models.predict_one,
    "select-k": models.select_k,
    "components": models.components,
    "drop-in": models.drop_in,
    "add": search.add,
    "identical": search.identical,
    "peak-rate": search.peak_rate,
    "dask": search.dask,
    "memory": memory.peak,
    "scaling": memory.scaling,
    "query-memory": memory.per_query,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"figures (default: all): {' '.join(FIGURES)}")
    args = report.parse(parser, peers=False)
    if unknown := set(args.names) - set(FIGURES):
        parser.error(f"no figure is called {', '.join(sorted(unknown))}")
    for name in args.names or FIGURES:
        try:
            header, *rows = FIGURES[name](args.shrink)
        except FileNotFoundError as error:
            print(f"\n{name}: skipped, as {error}")
            continue
        print(f"\n{name}")
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        for cells in (header, *rows):
            report.show(cells, [-widths[0], *widths[1:]])
        if args.write:
            report.write(name, report.table(header, rows))


if __name__ == "__main__":
    main()
