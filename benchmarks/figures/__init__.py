"""Measurements that are not a race between searches. Each takes `shrink` and yields a table, header first.

A figure runs in the main process, and hands each of its timings to `isolated`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from benchmarks.contest import best_time

Table = Iterator[Sequence[str]]


def in_turns(*runs: Callable[[], Any]) -> list[float]:
    """Each run's least time. Taking turns spreads the machine's drift over all of them."""
    rounds = [[best_time(run, budget=0.1)[0] for run in runs] for _ in range(3)]
    return [min(times) for times in zip(*rounds, strict=True)]
