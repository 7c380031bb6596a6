"""The cores and memory that this process may use, within a container's or a Slurm job's limits."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """The least of the cores that it may run on, its group's quota and its job's."""
    counts = [_runnable(), *_numbers(os.environ.get("SLURM_CPUS_PER_TASK", ""))]
    for group in _groups("cpu"):
        quota = _read(group, "cpu.max") or _read(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        counts += [math.ceil(quota[0] / quota[1])] if len(quota) == 2 else []
    return min(counts)


@functools.cache
def workers() -> int:
    """How many batches are under way at once: one for each core, and a spare one."""
    return min(cores(), 16) + 1


def free_memory() -> int:
    """In bytes. A group's use includes files that it has cached, so only our own is taken off."""
    limits = [x * 2**20 for x in _numbers(os.environ.get("SLURM_MEM_PER_NODE", ""))]
    limits += [x * 2**20 * cores() for x in _numbers(os.environ.get("SLURM_MEM_PER_CPU", ""))]
    for group in _groups("memory"):
        limits += _read(group, "memory.max", "memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return max(min([psutil.virtual_memory().available, *(x - used for x in limits)]), 0)


def keep_within_limits() -> None:
    """Size XLA's threads, which heed no quota, unless it has started or the user has chosen."""
    if cores() < _runnable():
        os.environ.setdefault("NPROC", str(cores()))


def _runnable() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and those above it, in either version."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(name.lstrip("/"))
                yield from (_GROUPS / controllers / each for each in (own, *own.parents))


def _read(group: Path, *files: str) -> list[int]:
    present = (group / name for name in files if os.access(group / name, os.R_OK))
    return _numbers(" ".join(path.read_text() for path in present))


def _numbers(text: str) -> list[int]:
    """Those that are limits: "max", -1 and 0 all mean that there is none."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word)]
