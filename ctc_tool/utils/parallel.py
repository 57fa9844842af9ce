"""Order-preserving parallel map on threads. NumPy, OpenCV, codecs and LiteRT release the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
ReturnValue = TypeVar("ReturnValue")

# The files with the CPU quota and its period, for cgroup v2 and cgroup v1.
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
# Bounds the memory use for large frames, independently of the core count.
MAX_CONCURRENT_PIXELS = 2**26
# A run allocates millions of long-lived objects, so frequent garbage collection frees little.
GC_THRESHOLD = 100_000


def count_usable_cores() -> int:
    """Return the core count, limited by the CPU affinity and the cgroup quota of this process."""
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    for file_names in CPU_QUOTA_FILES:
        if (CGROUP_DIRECTORY / file_names[0]).exists():
            quota, period = " ".join(
                (CGROUP_DIRECTORY / name).read_text() for name in file_names
            ).split()
            if quota.isdecimal():
                return min(core_count or 1, math.ceil(int(quota) / int(period)))
    return core_count or 1


def max_concurrent_frames(shape: tuple[int, ...], workers: int) -> int:
    """Return how many frames of `shape` fit `MAX_CONCURRENT_PIXELS`, between 1 and `workers`."""
    return max(1, min(workers, MAX_CONCURRENT_PIXELS // math.prod(shape)))


def map_in_order(
    function: Callable[[Item], ReturnValue], items: Iterable[Item], workers: int | None = None
) -> Generator[ReturnValue, None, None]:
    """Yield `function(item)` in input order, computed on `workers` threads (default: all cores).

    At most `2 * workers + 1` items are pending, which bounds the memory use. Each call runs in a
    copy of the caller's context variables.
    """
    workers = workers or count_usable_cores()
    if workers == 1:
        yield from map(function, items)
        return
    pending: deque[Future[ReturnValue]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
