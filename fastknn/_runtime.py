"""Chooses the engine for this CPU, once, at import."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, TypedDict

from fastknn._core import cpu, threads

AVAILABLE_ISAS = cpu.supported_isas()
_isa = os.environ.get("FASTKNN_ISA") or AVAILABLE_ISAS[0]
if _isa not in AVAILABLE_ISAS:
    raise ImportError(f"FASTKNN_ISA is {_isa!r}, but this CPU can run only: {', '.join(AVAILABLE_ISAS)}")

if TYPE_CHECKING:
    from fastknn._core import engine_portable as engine
else:
    engine = import_module(f"fastknn._core.engine_{_isa}")

__all__ = ["AVAILABLE_ISAS", "engine", "runtime_info"]


class RuntimeInfo(TypedDict):
    isa: str
    available_isas: tuple[str, ...]
    threads: int
    openmp: str


def runtime_info() -> RuntimeInfo:
    """The instruction set in use, those this CPU could use, the default threads, and the OpenMP runtime."""
    return {
        "isa": engine.__name__.rpartition("_")[2],
        "available_isas": AVAILABLE_ISAS,
        "threads": threads.thread_count(None),
        "openmp": threads.runtime,
    }
