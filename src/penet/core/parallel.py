"""Work that runs side by side."""

import math
import multiprocessing
import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from penet.core.launch import die_with_parent

MOST_WORKERS = 8
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_job: list[Any] = []  # in a worker: the function and its items


def cores() -> int:
    """Those that this process may use, which in a container or a job are fewer than the machine's."""
    return min([os.process_cpu_count() or 1, *_quotas(CGROUPS, MEMBERSHIP)])


@cache
def _quotas(root: Path, membership: Path) -> list[int]:
    """In cores, rounded up: the CPU quotas of this process's control group, version 1 or 2, and of those above it."""
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        home, names = (root / "cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")) if controllers else (root, ("cpu.max",))
        for level in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # no such level inside a container, or no limit there
                quota, period = map(int, " ".join((home / level / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def workers() -> int:
    return min(cores(), MOST_WORKERS)


def forked_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` in forked processes, for work that holds the GIL. They share this one's memory, so only results travel."""
    count = min(workers(), len(items))
    if count < 2 or sys.platform != "linux":
        return map(function, items)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (function, items))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # libraries' idle thread pools
        return _until_done(pool, pool.map(_work, range(len(items))))


def _adopt(*job: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    die_with_parent()
    threadpool_limits(1)
    _job[:] = job


def _work(index: int) -> Any:
    return _job[0](_job[1][index])


def _until_done[R](pool: ProcessPoolExecutor, results: Iterator[R]) -> Iterator[R]:
    try:
        yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def threaded_map[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map` in threads, which takes only a few items ahead of its results."""
    pool, running = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
