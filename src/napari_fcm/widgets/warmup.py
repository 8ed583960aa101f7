"""Compiles the kernels ahead of the first Run. ``python -m napari_fcm.widgets.warmup`` does it now.

Compiling makes so many Python objects that the collector walks all of napari's several times, and stops every
thread while it does. So other processes fill numba's cache, and a job waits for the kernels that it needs.
"""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .. import engine
from ..batch import class_table, find_objects, object_table
from ..engine import DEFAULT_METHOD
from ..engine.compute import cache_folder, start_python
from ..io import Settings

LONGEST_WAIT = 120  # Seconds. A process that takes longer is not waited for.
_UNNOTICED = 2  # Seconds. Finding the kernels in the cache takes less, and needs no explanation.
#: Each row gets a process, so that the later steps are ready by the time that the first is.
_AHEAD = ("segment", "count", "strokes"), ("objects", "cells", "examples")


class Compiler:
    """A process that runs a tiny job of each of these kinds, and names each when it is done."""

    def __init__(self, *kinds: str) -> None:
        self._ready = {kind: threading.Event() for kind in kinds}
        self._deadline = time.monotonic() + LONGEST_WAIT
        self.process = start_python("-m", __name__, *self._ready, stdout=subprocess.PIPE)
        threading.Thread(target=self._listen, name="napari-fcm-warmup", daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                if ready := self._ready.get(line.decode(errors="replace").strip()):
                    ready.set()
        self._deadline = 0  # However it ended, nothing more will come.
        self.process.wait()

    def wait(self, kind: str, meanwhile: Callable[[], object]) -> None:
        while time.monotonic() < self._deadline and not self._ready[kind].wait(0.05):
            meanwhile()


_compilers: dict[str, Compiler] = {}
_starting = threading.Lock()


def compile_ahead(*methods: str) -> None:
    """Start compiling what every user needs, and any published `methods`, unless that has been done."""
    if getattr(sys, "frozen", False):  # Such a program has no interpreter.
        return
    with _starting, contextlib.suppress(OSError):  # Each job then compiles for itself.
        for kinds in (*_AHEAD, *((method,) for method in methods if method != DEFAULT_METHOD)):
            if kinds[0] not in _compilers:
                _compilers.update(dict.fromkeys(kinds, Compiler(*kinds)))


def await_kernels(progress: Callable[[float], object], *kinds: str) -> None:
    """Wait until the cache has the kernels for these kinds of job. This belongs in a job."""
    from .jobs import announce  # The other processes need not load Qt.

    start = time.monotonic()

    def meanwhile() -> None:
        if time.monotonic() - start > _UNNOTICED:
            announce("napari-fcm is preparing its code. This is needed only once on a computer.")
        progress(0.0)

    for kind in filter(_compilers.__contains__, kinds):
        _compilers[kind].wait(kind, meanwhile)
    announce("")


def kernels_for(settings: Settings) -> list[str]:
    """The kinds of job in `settings`."""
    method = settings.model.method if settings.model else settings.parameters.get("method", DEFAULT_METHOD)
    needed = {
        "segment" if method == DEFAULT_METHOD else method: True,
        "count": settings.parameters.get("n_clusters") == "auto",
        "objects": settings.objects is not None,
        "cells": any(settings.measurements.get(name) for name in ("cell_channel", "spot_channel", "ring")),
    }
    return [kind for kind in needed if needed[kind]]


def _discs() -> Iterator[tuple[np.ndarray, str]]:
    """Tiny images with their axes, the commonest kind first."""
    for shape, axes, dtype in [
        ((64, 64), "YX", "uint16"),
        ((64, 64), "YX", "uint8"),
        ((64, 64), "YX", "float32"),
        ((64, 64, 3), "YXS", "uint8"),
        ((12, 64, 64), "ZYX", "uint16"),
    ]:
        rows, columns = np.indices(shape)[axes.index("Y") :][:2]
        discs = np.hypot(rows % 32 - 16, columns % 32 - 16) < 9
        yield np.random.default_rng(0).normal(60 + 100 * discs, 8).astype(dtype), axes


def _segment() -> None:
    for image, axes in _discs():
        for count in 2, 3:
            engine.segment(image, count, axes=axes)
    engine.segment(next(_discs())[0], 2, field="background")  # Uneven light has kernels of its own.
    engine.vote_object_class(engine.segment(next(_discs())[0], 2))


def _count() -> None:
    engine.segment(next(_discs())[0], "auto").fractions.sum()


def _objects() -> None:
    for data, axes in _discs():
        image, settings = engine.Image(data, axes), Settings(objects={}).checked()
        labels = np.uint8(1) + ((data[..., 0] if "S" in axes else data) > 110)
        labels[..., 16, 16] = 1  # A hole to fill and a neck to cut need kernels of their own.
        labels[..., 45:52, 16:48] = 2
        class_table(image, labels)
        objects = find_objects(image, labels, settings).labels
        object_table(image, objects.astype(np.uint16), settings)  # As they come back from their layer.


def _strokes() -> None:
    strokes = np.zeros((64, 64), np.uint8)
    strokes[16, 12:20], strokes[32] = 2, 1
    engine.segment(next(_discs())[0], 2, strokes=strokes)


def _cells() -> None:
    data = next(_discs())[0]
    engine.measure_objects(engine.split_objects(data > 110), data, ring=2, cell_channel=0, spot_channel=0)


def _examples() -> None:
    from ..engine.examples import tuning

    data = next(_discs())[0]
    tuning.STEPS = 1  # Tuning compiles nothing, and this process only compiles.
    engine.segment(data, model=engine.fit(data, objects=engine.split_objects(data > 110)))


def _published(method: str) -> None:
    engine.segment(next(_discs())[0], 2, method)


_TINY_JOBS = {job.__name__[1:]: job for job in (_segment, _count, _objects, _strokes, _cells, _examples)}


def main() -> None:
    if cache_folder() is None:
        sys.exit("No folder can hold the compiled kernels: set NUMBA_CACHE_DIR to one that is writable.")
    for kind in sys.argv[1:] or _TINY_JOBS:
        _TINY_JOBS.get(kind, partial(_published, kind))()
        print(kind, flush=True)


if __name__ == "__main__":
    main()
