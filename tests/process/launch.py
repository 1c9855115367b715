"""Runs a test in a Python of its own, for what would change or hang the process. Doesn't import fastknn."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Only a hang should take this long, however slow or busy the machine.
PATIENCE = 120

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc, fork or limits")


def run_python(code, **variables):
    """What the code prints, in a new Python without the caller's OpenMP limits or any BLAS threads."""
    environment = {name: value for name, value in os.environ.items() if name[:4] not in ("OMP_", "KMP_")}
    environment |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1", **variables}
    # The checkout goes last on the path, so that it doesn't hide an installed fastknn.
    prelude = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
    command = [sys.executable, "-X", "faulthandler", "-c", prelude + code]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"
    return result.stdout.strip()


def in_new_process(test):
    """Decorate a test whose arguments are all literals."""

    @functools.wraps(test)
    def launch(**arguments):
        run_python(f"from {test.__module__} import {test.__name__} as test; test.__wrapped__(**{arguments})")

    return launch


def other_threads():
    """The threads of this process beside the caller, those that Python didn't start included."""
    return len(os.listdir("/proc/self/task")) - 1


def assert_team_of(size):
    """Threads that have been told to end may linger on a busy machine, so wait for them."""
    deadline = time.monotonic() + PATIENCE / 4
    while 1 + other_threads() > size and time.monotonic() < deadline:
        time.sleep(0.01)
    assert 1 + other_threads() == size, f"{1 + other_threads()} threads, not {size}"
