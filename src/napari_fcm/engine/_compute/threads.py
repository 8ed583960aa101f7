"""Runs functions that release the GIL on all cores, and gives their results in a fixed order."""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from .progress import report

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()


def thread_count() -> int:
    """``NUMBA_NUM_THREADS`` if it is set, else the number of cores this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cores))


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    # Each process needs its own pool, because threads do not survive a fork.
    return ThreadPoolExecutor(workers, thread_name_prefix="napari-fcm")


@contextmanager
def serial() -> Iterator[None]:
    """Keep the enclosed work on this thread, for callers that already use every core."""
    before = getattr(_local, "serial", False)
    _local.serial = True
    try:
        yield
    finally:
        _local.serial = before


def map_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``[function(item) for item in items]`` on all cores. The caller can cancel between items."""
    other_threads = 0 if len(items) < 2 or getattr(_local, "serial", False) else thread_count() - 1
    results: list[Any] = [None] * len(items)
    if not other_threads:
        for index, item in enumerate(items):
            results[index] = function(item)
            report()
        return results
    indices = itertools.count()
    failed = threading.Event()

    def work() -> None:
        try:
            while not failed.is_set() and (index := next(indices)) < len(items):
                results[index] = function(items[index])
                report()
        except BaseException:
            failed.set()
            raise

    serial_work = serial()(work)
    pool = _pool(os.getpid(), other_threads)
    futures = [pool.submit(serial_work) for _ in range(min(other_threads, len(items) - 1))]
    try:
        serial_work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results
