"""Progress and cancellation for a dask computation."""

import contextvars
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from .buffers import spare_memory
from .progress import report
from .threads import thread_count

R = TypeVar("R")


def watched(compute: Callable[..., R]) -> R:
    """Call ``compute(**options)``, a dask computation, and report the share of its tasks that are done.

    It runs on another thread, so that this one can be cancelled while a long task is running. The callbacks
    are an argument, because dask's context manager would apply them to other threads' computations too.
    """
    import dask

    fraction, cancelled = 0.0, False

    def after_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        nonlocal fraction
        if cancelled:
            raise CancelledError
        done = len(state["finished"])
        fraction = done / (done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

    # Outside the main thread dask would start four more threads than cores, and each needs memory.
    workers = dask.config.get("num_workers", None) or thread_count()
    options = {"callbacks": [(None, None, None, after_task, None)], "num_workers": workers}
    pool, context = ThreadPoolExecutor(1), contextvars.copy_context()
    context.run(spare_memory.set, {})  # dask copies the context into its threads.
    future = pool.submit(context.run, lambda: compute(**options))
    pool.shutdown(wait=False)
    try:
        while not wait([future], 0.05).done:
            report(fraction)
    finally:
        cancelled = True
    return future.result()
