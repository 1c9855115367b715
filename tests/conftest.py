import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from fastknn import _plan, _runtime
from fastknn._core import threads

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Load a set from the folder named by FASTKNN_DATA as (X_train, y_train, X_test, y_test), or skip."""

    def load(name):
        path = Path(os.environ.get("FASTKNN_DATA", "")) / f"{name}.npz"
        if not path.is_file():
            pytest.skip(f"FASTKNN_DATA names no folder with {path.name}")
        with np.load(path) as arrays:
            return tuple(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))

    return load


def patched(module, name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, value)
        yield value


@pytest.fixture(scope="module", params=_runtime.AVAILABLE_ISAS)
def isa(request):
    """Run a test on each instruction set that the CPU has. Yields that engine."""
    yield from patched(_runtime, "engine", import_module(f"fastknn._core.engine_{request.param}"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def force(monkeypatch):
    """force(path, n_threads): new indexes take one of _plan.PATHS, on more threads than cores if asked."""

    def set_both(path, n_threads=0):
        monkeypatch.setattr(_plan, "forced", path)
        monkeypatch.setattr(threads, "forced_limit", n_threads)

    return set_both
