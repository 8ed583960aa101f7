"""Progress and cancellation for a dask computation."""

import contextvars
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from .progress import report

R = TypeVar("R")


def watched(compute: Callable[..., R]) -> R:
    """Call ``compute(callbacks=...)``, a dask computation, and report the share of its tasks that are done.

    It runs on another thread, so that this one can be cancelled while a long task is running. Callbacks are
    passed as an argument because, as a context, they would catch other threads' computations too.
    """
    fraction, cancelled = 0.0, False

    def after_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        nonlocal fraction
        if cancelled:
            raise CancelledError
        done = len(state["finished"])
        fraction = done / (done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

    pool = ThreadPoolExecutor(1)
    future = pool.submit(
        contextvars.copy_context().run, lambda: compute(callbacks=[(None, None, None, after_task, None)])
    )
    pool.shutdown(wait=False)
    try:
        while not wait([future], 0.05).done:
            report(fraction)
    finally:
        cancelled = True
    return future.result()
