"""Throughput with one process for each core."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

Interval = tuple[float, float, float]
"""A median, and the low and high ends of an interval around it."""

_work: Callable[[int], Any]


def interval(times: Sequence[float]) -> Interval:
    """Their median, and order statistics around it that hold it 95% of the time, or the ends."""
    ordered = sorted(times)
    inset = max(int((len(times) - 1.96 * len(times) ** 0.5) / 2) - 1, 0)
    return statistics.median(times), ordered[inset], ordered[-1 - inset]


def _call(index: int) -> Any:
    return _work(index)


def on_all_cores(
    work: Callable[[int], Any], count: int, repeats: int
) -> tuple[Interval, list[Any]]:
    """Seconds an item for ``work(0..count-1)`` in warm, forked processes; the results."""
    global _work
    _work = work  # Inherited by the fork, so that no model is pickled.
    chunk = max(1, count // (8 * CORES))
    times = []
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        pool.map(_call, [0] * (2 * CORES), 1)
        for _ in range(repeats):
            start = time.perf_counter()
            results = pool.map(_call, range(count), chunk)
            times.append((time.perf_counter() - start) / count)
    return interval(times), results


def one_by_one(work: Callable[[int], Any], indices: Sequence[int]) -> list[float]:
    """Seconds for each item, in this process."""
    times = []
    for index in indices:
        start = time.perf_counter()
        work(index)
        times.append(time.perf_counter() - start)
    return times
