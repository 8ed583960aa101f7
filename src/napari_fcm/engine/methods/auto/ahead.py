"""Shares a first run's compiling with a second process, since numba compiles on one thread at a time.

That process starts with the kernels that a fit needs last, and leaves them in numba's cache. Nothing waits
for it: whatever is not there in time, the run compiles itself.
"""

import contextlib
import functools
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from ..._compute.jit import OnFirstCompile
from ..._compute.processes import start_python
from ..._compute.threads import thread_count

_first = threading.Lock()  # The first fit takes it, for good.


@contextlib.contextmanager
def compiling_ahead(count: int) -> Iterator[None]:
    """Around a fit of `count` classes. Only if the first one has to compile does anything happen."""
    if _first.acquire(blocking=False):
        with event.install_listener("numba:compile", OnFirstCompile(functools.partial(_start, count))):
            yield
    else:
        yield


def _may_start() -> bool:
    """Not on one core or in a worker, nor where the executable is some program that embeds Python."""
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    return is_python and thread_count() > 1 and multiprocessing.parent_process() is None


def _start(count: int, compiling: Any) -> None:
    if compiling.stats.cache_path and _may_start():
        env = os.environ | {"NUMBA_NUM_THREADS": "1"}  # With one thread, it starts no process in its turn.
        with contextlib.suppress(OSError):
            start_python("-c", f"from {__name__} import rehearse; rehearse({count:d})", env=env)


def rehearse(count: int) -> None:
    """The classes, and then a run without shading, by which time the first process has the early kernels."""
    from ...segmentation import segment
    from .classes import search

    image = np.random.default_rng(0).normal(np.arange(64) * count // 64, 0.1, (64, 64)).astype(np.float32)
    search(image.reshape(1, -1), np.ones(image.size, np.float32), count, np.array([0.01]))
    segment(image, count, field="none")
