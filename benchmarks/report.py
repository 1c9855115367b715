"""The options that the commands share, and their output: tables, the machine, the docs."""

import argparse
import os
import platform
import re
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from benchmarks.contest import Result
from benchmarks.entrants import PEERS
from benchmarks.processes import CORES, CPU_INFO, isolated

DOCS = Path(__file__).parent.parent / "docs"
PACKAGES = "numpy faiss-cpu scikit-learn scikit-learn-intelex scipy pykdtree napf pynanoflann".split()  # noqa: SIM905
THREAD_SETTINGS = re.compile(r"(OMP|OPENBLAS|MKL)_NUM_THREADS|OMP_WAIT_POLICY")


def parse(parser: argparse.ArgumentParser, *, peers: bool) -> argparse.Namespace:
    parser.add_argument("--write", action="store_true", help="put the results in docs/benchmarks.md")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this, for a trial run")
    if peers:
        parser.add_argument(
            "--only",
            action="append",
            default=[],
            choices=["fastknn", *PEERS],
            help="time only fastknn and this library; other peers keep their last times",
        )
        parser.add_argument("-v", "--verbose", action="store_true", help="show each peer that finished")
    args = parser.parse_args()
    if args.write and (args.shrink != 1 or (peers and (args.only or args.names))):
        parser.error("--write needs a whole run at full size")
    if args.write and (settings := list(filter(THREAD_SETTINGS.fullmatch, os.environ))):
        parser.error(f"--write needs default threading: unset {', '.join(settings)}")
    return args


def duration(seconds: float) -> str:
    if seconds != seconds:
        return "-"
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def times(ratio: float) -> str:
    return "-" if ratio != ratio else f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 3 else 2}f}x"


def outcome(result: Result) -> list[str]:
    return [duration(result.seconds), result.peer, duration(result.peer_seconds), times(result.ratio)]


def show(cells: Sequence[str], widths: Sequence[int]) -> None:
    """Print one aligned line; a negative width aligns left."""
    padded = (cell.ljust(-w) if w < 0 else cell.rjust(w) for cell, w in zip(cells, widths, strict=True))
    print("  ".join(padded).rstrip(), flush=True)


def show_peers(result: Result) -> None:
    ranking = sorted(result.peers.items(), key=lambda item: item[1])
    print("    " + ", ".join(f"{name} {duration(seconds)}" for name, seconds in ranking), flush=True)


def summary(results: Iterable[Result]) -> str:
    raced = [result for result in results if result.peers]
    if not raced:
        return "No peer has been timed."
    mean, worst = geometric_mean(result.ratio for result in raced), min(raced, key=lambda r: r.ratio)
    return (
        f"Geometric mean of {len(raced)} cases: **{times(mean)}**. "
        f"Lowest: {times(worst.ratio)} (case {worst.case.name})."
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def blas_kernel(package: str) -> str:
    from threadpoolctl import threadpool_info

    return next(
        (
            str(lib.get("architecture"))
            for lib in threadpool_info()
            if package in lib["filepath"] and lib["user_api"] == "blas"
        ),
        "none",
    )


def instruction_set() -> str:
    import fastknn

    return str(fastknn.runtime_info()["isa"])


def machine() -> str:
    """The CPU, the kernels that the timed processes report, and the versions."""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", CPU_INFO, re.MULTILINE))
    cpu = fields.get("model name", platform.machine())
    if "cpu family" in fields:
        cpu += f" (family {fields['cpu family']}, model {fields['model']})"
    return (
        f"{CORES} cores of an {cpu}; fastknn on its `{isolated('fastknn', instruction_set)}` kernels, "
        f"faiss on OpenBLAS's `{isolated('faiss', partial(blas_kernel, 'faiss'))}`. "
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in PACKAGES)}."
    )


def write(name: str, *paragraphs: str) -> None:
    """Replace what stands between the two markers called `name` in the docs."""
    page, start, end = DOCS / "benchmarks.md", f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = page.read_text("utf-8").split(start)
    page.write_text("\n\n".join([before + start, *paragraphs, end + rest.split(end)[1]]), "utf-8")
