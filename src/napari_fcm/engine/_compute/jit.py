"""The decorator that compiles a function with numba. A function that has it is called a kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from .cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` to run on one thread without the GIL. Its input must hold no NaN or infinity.

    `map_threads` spreads kernels over the cores. Do not use numba's ``parallel=True``: beside napari's own
    parallel code it aborts the process on the workqueue layer, and it hangs after a fork on OpenMP.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(compiled)
    return cast(F, compiled)
