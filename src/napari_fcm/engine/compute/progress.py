"""Progress and cancellation, carried by a context variable so that no inner function needs an argument."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

Callback = Callable[[float], object]


@dataclass
class _Reporter:
    callback: Callback
    start: float = 0.0
    width: float = 1.0
    done: float = 0.0


_current: ContextVar[_Reporter | None] = ContextVar("progress", default=None)


@contextmanager
def reporting(callback: Callback | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `callback`, which may raise to cancel it."""
    if callback is not None and not callable(callback):
        raise TypeError(f"progress must be a function of the fraction done, not {callback!r}")
    token = _current.set(None if callback is None else _Reporter(callback))
    try:
        report(0.0)
        yield
        report(1.0)
    finally:
        _current.reset(token)


@contextmanager
def stage(start: float, stop: float) -> Iterator[None]:
    """Treat the enclosed work as the part from `start` to `stop` of the current stage."""
    reporter = _current.get()
    if reporter is None:
        yield
        return
    outer = reporter.start, reporter.width
    reporter.start, reporter.width = outer[0] + start * outer[1], (stop - start) * outer[1]
    try:
        yield
        report(1.0)
    finally:
        reporter.start, reporter.width = outer


def report(fraction: float = 0.0) -> None:
    """Report how far the stage is. Progress never falls, so ``report()`` is just a chance to cancel."""
    reporter = _current.get()
    if reporter is not None:
        reporter.done = min(1.0, max(reporter.done, reporter.start + fraction * reporter.width))
        reporter.callback(reporter.done)
