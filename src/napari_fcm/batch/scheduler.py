"""Spreads a batch's images over the cores."""

import functools
import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from ..engine.arrays import is_lazy
from ..engine.compute import serial, thread_count
from ..engine.image import Image
from ..engine.types import Progress
from .items import Item
from .planning import Task

#: An image of more values has the cores to itself. It keeps them busy, and several would fill the memory.
_SIDE_BY_SIDE = 2**22
_MOST_WORKERS = 8  # More would only wait for one another's Python.
_PULSE = 0.1  # Seconds between two chances to cancel.

Done = TypeVar("Done")


def schedule(
    stems: Mapping[Item, str],
    prepare: Callable[[Item, str], tuple[Task, Image | None]],
    carry_out: Callable[[Item, Task, Image | None, Progress], Done],
    progress: Progress,
) -> Generator[tuple[Item, Future[Done]], None, None]:
    """Each item with its finished work, in order. One thread reads ahead, since few formats allow more.

    `progress` is called on this thread, with the number of images done. If it raises, or the iterator is
    closed, the work in hand stops at its next chance.
    """
    items, workers = list(stems), min(thread_count(), _MOST_WORKERS)
    shares: dict[Item, float] = {}
    running: deque[tuple[Item, Future[Done]]] = deque()
    stopped, finished = threading.Event(), 0

    def note(item: Item, fraction: float) -> None:
        if stopped.is_set():
            raise CancelledError
        shares[item] = fraction

    def work(item: Item, read: Future[tuple[Task, Image | None]]) -> Done:
        note(item, 0)
        return carry_out(item, *read.result(), functools.partial(note, item))

    def finish(future: Future[Any]) -> None:
        while True:
            progress(finished + sum(shares.get(item, 0) for item, _ in running))
            if wait([future], _PULSE).done:
                return

    def collect(left: int) -> Iterator[tuple[Item, Future[Done]]]:
        nonlocal finished
        while running and (len(running) > left or running[0][1].done()):
            finish(running[0][1])
            finished += 1
            yield running.popleft()

    with (
        ThreadPoolExecutor(1, "napari-fcm-reader") as reader,
        ThreadPoolExecutor(workers, "napari-fcm-batch") as pool,
    ):
        try:
            ahead = reader.submit(prepare, items[0], stems[items[0]])
            for index, item in enumerate(items, 1):
                finish(read := ahead)
                alone = len(items) == 1 or (read.exception() is None and _is_large(read.result()[1]))
                yield from collect(0 if alone else 2 * workers)
                running.append((item, pool.submit(work if alone else serial()(work), item, read)))
                if index < len(items):
                    ahead = reader.submit(prepare, items[index], stems[items[index]])
                if alone:
                    yield from collect(0)
            yield from collect(0)
            progress(finished)
        finally:
            stopped.set()


def _is_large(image: Image | None) -> bool:
    return image is not None and (is_lazy(image.data) or math.prod(image.data.shape) > _SIDE_BY_SIDE)
