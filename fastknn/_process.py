"""What Linux says about this process: its CPU quota, and whether it is a fork."""

import math
from pathlib import Path

UNLIMITED = 2**31 - 1
_FORKED_WITHOUT_EXEC = 0x40


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def cpu_quota(root: Path = Path("/")) -> int:
    """The cores, rounded up, that the tightest cgroup (v1 or v2) above this process allows."""
    quota = UNLIMITED
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            words = " ".join(_read(folder / file) for file in files).split()
            if len(words) == 2 and words[0].isdigit():
                quota = min(quota, math.ceil(int(words[0]) / int(words[1])))
    return quota


def _forked_without_exec() -> bool:
    """Whether this process is a copy of its parent, rather than a freshly started program."""
    after_name = _read(Path("/proc/self/stat")).rpartition(")")[2].split()
    return bool(after_name) and bool(int(after_name[6]) & _FORKED_WITHOUT_EXEC)


# The OpenMP runtimes that a fork may have left with missing workers. fastknn._core has this read before any
# compiled module loads one.
_maps = _read(Path("/proc/self/maps")) if _forked_without_exec() else ""
INHERITED_RUNTIMES = [name for name in ("libgomp", "libomp") if name in _maps]
