"""The memory and CPU limits of Linux control groups (containers), in versions 1 and 2.

`root` is the root of the file system. A limit applies if it is set on the process's group or on
any ancestor.
"""

import math
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")

# For each version: the files of the limits and of the usage, and the keys in memory.stat of the
# caches that the kernel reclaims before it throttles or kills a process.
MEMORY_FILES = {
    1: (
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
    2: (
        ("memory.max", "memory.high"),
        "memory.current",
        ("inactive_file", "active_file", "slab_reclaimable"),
    ),
}

# For each version: the files that between them hold the quota and the period.
CPU_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def read_memory_headroom(root: Path = ROOT) -> float:
    """Return the bytes left under the tightest memory limit; infinity if there is none."""
    headroom = math.inf
    for version, directory in _iterate_groups("memory", root):
        limit_files, usage_file, cache_keys = MEMORY_FILES[version]
        limits = [int(word) for word in _read_words(directory, *limit_files) if word != "max"]
        if limits:
            words = _read_words(directory, "memory.stat")
            statistics = dict(zip(words[::2], words[1::2], strict=True))
            reclaimable = sum(int(statistics.get(key, 0)) for key in cache_keys)
            usage = sum(map(int, _read_words(directory, usage_file)))
            headroom = min(headroom, min(limits) - max(0, usage - reclaimable))
    return max(0, headroom)


def read_cpu_quota(root: Path = ROOT) -> float:
    """Return the tightest CPU quota, rounded up to whole CPUs; infinity if there is none."""
    cpu_count = math.inf
    for version, directory in _iterate_groups("cpu", root):
        match _read_words(directory, *CPU_FILES[version]):
            case [quota, period] if quota not in ("max", "-1"):
                cpu_count = min(cpu_count, math.ceil(int(quota) / int(period)))
    return cpu_count


def _iterate_groups(controller: str, root: Path) -> Iterator[tuple[int, Path]]:
    """Yield the version and directory of each group that `controller` may limit us in."""
    mount = root / "sys/fs/cgroup"
    for line in _read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            version, hierarchy = (1, mount / controller) if controllers else (2, mount)
            group = Path(path.lstrip("/"))
            for ancestor in (group, *group.parents):
                yield version, hierarchy / ancestor


def _read_words(directory: Path, *file_names: str) -> list[str]:
    return [word for name in file_names for word in _read_text(directory / name).split()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:  # not Linux, or the controller is disabled or hidden
        return ""
