"""Progress and cancellation, carried by a context variable so that no inner function needs an argument."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..types import Progress


@dataclass
class _Reporter:
    callback: Progress
    start: float = 0.0
    width: float = 1.0
    done: float = 0.0
    stopped: bool = False
    # dask copies the context into its threads. They must not call `callback`, but they end when the work has
    # been cancelled or has failed.
    thread: int = field(default_factory=threading.get_ident)


_current: ContextVar[_Reporter | None] = ContextVar("progress", default=None)


@contextmanager
def reporting(callback: Progress | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `callback`, which may raise to cancel it."""
    if callback is not None and not callable(callback):
        raise TypeError(f"progress must be a function of the fraction done, not {callback!r}")
    reporter = None if callback is None else _Reporter(callback)
    token = _current.set(reporter)
    try:
        report(0.0)
        yield
        report(1.0)
    except BaseException:
        if reporter:
            reporter.stopped = True
        raise
    finally:
        _current.reset(token)


def stage(start: float, stop: float) -> AbstractContextManager[None]:
    """Treat the enclosed work as the part from `start` to `stop` of the current stage."""
    reporter = _current.get()
    if reporter is None or reporter.thread != threading.get_ident():
        return nullcontext()
    return _stage(reporter, start, stop)


@contextmanager
def _stage(reporter: _Reporter, start: float, stop: float) -> Iterator[None]:
    outer = reporter.start, reporter.width
    reporter.start, reporter.width = outer[0] + start * outer[1], (stop - start) * outer[1]
    try:
        yield
        report(1.0)
    finally:
        reporter.start, reporter.width = outer


def report(fraction: float = 0.0) -> None:
    """Report the finished fraction of the stage. ``report()`` only gives the caller a chance to cancel."""
    reporter = _current.get()
    if reporter is None:
        return
    if reporter.stopped:
        raise CancelledError
    if reporter.thread == threading.get_ident():
        reporter.done = min(1.0, max(reporter.done, reporter.start + fraction * reporter.width))
        reporter.callback(reporter.done)
