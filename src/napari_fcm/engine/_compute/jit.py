"""The one way in which kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from .cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` as a serial kernel that releases the GIL. Its input must hold no NaN or infinity.

    ``parallel=True`` is avoided on purpose: beside napari's own parallel kernels it aborts the process on
    numba's workqueue layer, and hangs after a fork on OpenMP. `map_threads` spreads kernels over the cores.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(compiled)
    return cast(F, compiled)


class OnFirstCompile(event.Listener):
    """Calls `action` with the first of our kernels that numba's cache does not have."""

    def __init__(self, action: Callable[[Any], object]) -> None:
        self._action, self._done = action, False

    def on_start(self, event: Any) -> None:
        compiling = event.data["dispatcher"]
        if not self._done and compiling.py_func.__module__.startswith("napari_fcm"):
            self._done = True
            self._action(compiling)

    def on_end(self, event: Any) -> None:
        pass


def _explain_the_wait(compiling: Any) -> None:
    logging.getLogger("napari_fcm").warning(
        "napari-fcm is compiling its kernels for this machine. Later runs reuse them."
    )


event.register("numba:compile", OnFirstCompile(_explain_the_wait))
