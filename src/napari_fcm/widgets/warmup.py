"""Compiles the kernels ahead of the first Run. ``python -m napari_fcm.widgets.warmup`` does it now.

Compiling makes so many Python objects that the collector walks all of napari's several times, and stops every
thread while it does. So another process fills numba's cache, and a job waits for the kernels that it needs.
"""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from .. import engine
from ..batch import class_table, find_objects, object_table
from ..engine import DEFAULT_METHOD
from ..engine.compute import cache_folder, start_python
from ..io import Settings

LONGEST_WAIT = 120  # Seconds. A process that takes longer is not waited for.


class Compiler:
    """A process that runs a tiny job of each kind, starting with `first`, and names each when it is done."""

    def __init__(self, first: str) -> None:
        self._ready = {kind: threading.Event() for kind in (first, *_TINY_JOBS)}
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


_compiler: Compiler | None = None


def compile_ahead(first: str) -> None:
    """Start compiling, once for each process."""
    global _compiler
    if _compiler is None and not getattr(sys, "frozen", False):  # A frozen program has no interpreter.
        with contextlib.suppress(OSError):  # Each job then compiles for itself.
            _compiler = Compiler(first)


def await_kernels(progress: Callable[[float], object], *kinds: str) -> None:
    """Wait until the cache has the kernels for these kinds of job. This belongs in a job."""
    from .jobs import announce  # The other process need not load Qt.

    def meanwhile() -> None:
        announce("napari-fcm is preparing its code. This takes long only the first time on a computer.")
        progress(0.0)

    if _compiler is not None:
        for kind in kinds:
            _compiler.wait(kind, meanwhile)
        announce("")


def kernels_for(settings: Settings) -> list[str]:
    """The kinds of job in `settings`. A published method has few kernels, and compiles them itself."""
    unaided = settings.model is None and settings.parameters.get("method", DEFAULT_METHOD) == DEFAULT_METHOD
    needed = {
        "segment": unaided,
        "count": unaided and settings.parameters.get("n_clusters") == "auto",
        "objects": settings.objects is not None,
        "strokes": settings.model is not None,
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


_TINY_JOBS = {"segment": _segment, "count": _count, "objects": _objects, "strokes": _strokes}


def main() -> None:
    if cache_folder() is None:
        sys.exit("No folder can hold the compiled kernels: set NUMBA_CACHE_DIR to one that is writable.")
    for kind in sys.argv[1:] or _TINY_JOBS:
        _TINY_JOBS[kind]()
        print(kind, flush=True)


if __name__ == "__main__":
    main()
