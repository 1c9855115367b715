"""A fresh process for each measurement.

Each library is imported once, in a host process that never computes. A measurement runs in a fork of that
host and ends with it, so no idle worker, cache or heap outlives it, and a slow one can be killed for free.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0))
CPU_INFO = Path("/proc/cpuinfo").read_text()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End this process if the block takes longer. SIGALRM's default action also stops compiled code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@cache
def host(module: str, avx2: bool) -> ProcessPoolExecutor:
    # faiss's OpenBLAS takes CPUs newer than itself for SSE ones, so its kernel is named outright.
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    environment = dict(os.environ)
    if "avx2" in CPU_INFO:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in CPU_INFO and not avx2 else "Haswell"
    if avx2:
        os.environ["FASTKNN_ISA"] = "avx2"
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    imported = pool.submit(preload, module)
    os.environ.clear()
    os.environ.update(environment)
    imported.result()
    return pool


def preload(module: str) -> None:
    import_module(module)


def in_fork(work: Callable[[], T]) -> T:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        return cast(T, receiver.recv())
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            raise TimeoutError from None
        raise ChildProcessError(f"the measurement ended with exit code {child.exitcode}") from None
    finally:
        child.join()


def isolated(module: str, work: Callable[[], T], avx2: bool = False) -> T:
    """The result of `work()`, from a process that has imported `module` and no other library."""
    return host(module, avx2).submit(in_fork, work).result()
