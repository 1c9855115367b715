"""One case: time fastknn, check its answers, and find the fastest peer."""

import hashlib
import json
import sys
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.check import check
from benchmarks.data import Array
from benchmarks.entrants import FASTKNN, Answer, Entrant, peers
from benchmarks.processes import CORES, isolated, time_limit

CEILING = 60.0  # seconds: the time to beat before any peer has finished
SLACK = 0.1  # seconds added to each limit, for a cold start
RUNS = 3
SINGLE_ROWS = 1_000
SAVED = Path(__file__).parent.parent / ".benchmarks" / "peers"


@dataclass(frozen=True)
class Result:
    case: Case
    shape: tuple[int, int, int]  # rows, columns, queries
    seconds: float
    peers: dict[str, float]  # those that finished within their limit

    @property
    def peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__, default="-")

    @property
    def peer_seconds(self) -> float:
        return self.peers.get(self.peer, np.nan)

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def best_time(run: Callable[[], Any], budget: float = 0.5, to_beat: float = CEILING) -> tuple[float, Any]:
    """The least time of at least RUNS runs and `budget` seconds, and the last run's result.

    A run far behind `to_beat` ends the process, and runs clearly behind it are not repeated.
    """
    times: list[float] = []
    while len(times) < RUNS or sum(times) < budget:
        result = None  # its memory is freed off the clock
        with time_limit(CEILING if times else 1.5 * to_beat + SLACK):
            start = perf_counter()
            result = run()
            times.append(perf_counter() - start)
        if min(times) > 1.25 * to_beat and sum(times) > 3 * SLACK:
            break
    return min(times), result


def single_row_time(answer: Answer, Q: Array, to_beat: float = CEILING) -> float:
    """The mean time of a call, over different rows so that one query's path does not stay in cache."""
    rows = [Q[i : i + 1] for i in range(min(len(Q), SINGLE_ROWS))]

    def run() -> None:
        for row in rows:
            answer(row)

    return best_time(run, to_beat=min(to_beat * len(rows), CEILING))[0] / len(rows)


def qualify(build: Callable[[], Answer], Q: Array, to_beat: float) -> None:
    """End the process if the first queries each take four times what the leader needs, its build included."""
    count = max(len(Q) // 16, 128 * CORES)
    if 8 * count <= len(Q) and 3 * SLACK < to_beat < CEILING:
        with time_limit(1.5 * to_beat + SLACK):
            answer = build()
        with time_limit(4 * to_beat * count / len(Q) + SLACK):
            answer(Q[:count])


def measure(entrant: Entrant, case: Case, folder: Path, budget: float, to_beat: float) -> float:
    """Seconds for build plus query, or for one single-row call. Runs in the entrant's own process."""
    warnings.filterwarnings("ignore", "KD Tree structure is not a good choice")
    X, y, Q = (np.load(folder / f"{name}.npy") for name in "XyQ")
    build = partial(entrant.build, case, X, y)
    if case.one_row:
        answer, Q = build(), Q[:SINGLE_ROWS]
        seconds = single_row_time(answer, Q, to_beat)
        if entrant == FASTKNN:
            answers = map(answer, np.split(Q, len(Q)))
            check(case, X, y, Q, [np.vstack(part) for part in zip(*answers, strict=True)])
        return seconds
    few = case.k + 50
    with time_limit(CEILING):
        entrant.build(case, X[:few], y[:few])(X[:few])  # lazy imports and thread pools start off the clock
    qualify(build, Q, to_beat)
    seconds, result = best_time(lambda: build()(Q), budget, to_beat)
    if entrant == FASTKNN:
        check(case, X, y, Q, result)
    return seconds


def contest(case: Case, *, budget: float, only: Collection[str] = (), shrink: int = 1) -> Result:
    """With `only`, the other peers keep the times saved by their last run of the same case."""
    X, y, Q, _ = case.data.load(shrink)
    Q = X if case.on_itself else Q
    saved = SAVED / f"{hashlib.sha256(repr((case, shrink)).encode()).hexdigest()[:16]}.json"
    times: dict[str, float] = json.loads(saved.read_text()) if only and saved.exists() else {}
    times = {name: seconds for name, seconds in times.items() if name not in only}
    with TemporaryDirectory() as folder:
        for name, array in zip("XyQ", (X, y, Q), strict=True):
            np.save(Path(folder, name), array)

        def time(entrant: Entrant, to_beat: float) -> float:
            work = partial(measure, entrant, case, Path(folder), budget, to_beat)
            return isolated(entrant.module, work, case.avx2)

        try:
            seconds = time(FASTKNN, CEILING)
        except (ChildProcessError, TimeoutError) as error:
            raise SystemExit(f"fastknn failed or ran out of time on {case}") from error
        for peer in peers(case, X.shape[1], len(Q)):
            if only and peer.name not in only:
                continue
            try:
                found = time(peer, CEILING if only else min(times.values(), default=CEILING))
                times[peer.name] = min(found, times.get(peer.name, found))
            except TimeoutError:
                pass
            except ChildProcessError as error:
                print(f"{case.name}: {peer.name} failed: {error}", file=sys.stderr)
    SAVED.mkdir(parents=True, exist_ok=True)
    saved.write_text(json.dumps(times))
    return Result(case, (len(X), X.shape[1], len(Q)), seconds, times)
