"""Runs work off the GUI thread, with progress and cancellation."""

import atexit
import logging
import textwrap
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator

from napari.qt.threading import GeneratorWorker
from qtpy.compat import isalive
from qtpy.QtCore import QObject, QTimer

from .. import engine
from ..batch.errors import explain
from ..engine.messages import Message
from ..engine.types import Progress

#: Runs on a thread. It yields functions for the GUI thread, and must not touch a widget itself.
Work = Callable[[Progress], Iterator[Callable[[], object]]]

_REPORT_MS = 100  # Each repaint takes time from the job.
logger = logging.getLogger("napari_fcm")


class Cancelled(Exception):
    """Raised in a job's thread to stop it."""


def part(progress: Progress, index: int, count: int) -> Progress:
    """The progress callback of one of `count` equal steps."""
    return lambda fraction: progress((index + fraction) / count)


_running = threading.local()


def announce(text: str) -> None:
    """From a job's thread, say in its widget what the job is doing."""
    _running.job.notice = text


def describe(error: BaseException) -> Message:
    """A short message for the status line. The traceback goes to the debug log."""
    logger.debug("A widget reported an error", exc_info=error)
    message = explain(error)
    return Message(textwrap.shorten(message.problem, 600, placeholder="…"), *message.remedies)


class _Job(logging.Handler):
    """One run on napari's worker. Its thread only writes these attributes, so it outlives any widget."""

    def __init__(self, work: Work, owner: QObject) -> None:
        super().__init__(logging.WARNING)
        self.fraction = 0.0
        self.notice = ""
        self.error: Exception | None = None
        # Not `worker.quit`, which would leave `_run` suspended for good, with all that the work holds.
        self.cancelled = False
        self.worker = GeneratorWorker(self._run, work)
        # Not a slot on `destroyed`: if a job's thread collects a closed dock, Qt calls a slot that is gone.
        self._owner = weakref.ref(owner)

    @property
    def wanted(self) -> bool:
        stopped = self.cancelled or self.worker.abort_requested  # napari aborts its workers when it quits.
        return not stopped and (owner := self._owner()) is not None and isalive(owner)

    def emit(self, record: logging.LogRecord) -> None:
        """Keep what the engine logs, such as why its first run waits."""
        self.notice = record.getMessage()

    def _progress(self, fraction: float) -> None:
        if not self.wanted or not threading.main_thread().is_alive():
            raise Cancelled
        self.fraction = fraction

    def _run(self, work: Work) -> Iterator[Callable[[], object]]:
        logger.addHandler(self)
        _running.job = self
        try:
            # The widgets show these themselves, but napari's worker has just put "always" before all filters.
            warnings.filterwarnings("ignore", "", engine.SegmentationWarning, r"napari_fcm\.(batch|widgets)")
            self._progress(0.0)
            for step in work(self._progress):
                yield step
                self._progress(self.fraction)
        except Cancelled:
            pass
        except Exception as error:  # The worker would take a RuntimeError for its own deletion, and hang.
            self.error = error
        finally:
            logger.removeHandler(self)
            del _running.job


class Worker(QObject):
    """Runs one job at a time for a widget, and calls back on the GUI thread only.

    Parameters
    ----------
    owner : QObject
        When it is destroyed, the job is cancelled.
    on_progress : callable
        Takes the fraction done and the engine's latest notice.
    on_end : callable
        Takes the error, or None. It is not called for a cancelled job.
    """

    def __init__(
        self,
        owner: QObject,
        on_end: Callable[[Exception | None], object],
        on_progress: Callable[[float, str], object] = lambda fraction, notice: None,
    ) -> None:
        super().__init__(owner)
        self._on_end, self._on_progress = on_end, on_progress
        self._job: _Job | None = None
        self._next: Work | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_REPORT_MS)
        self._timer.timeout.connect(self._report)

    @property
    def busy(self) -> bool:
        """Whether a result is still to come."""
        return self._next is not None or (self._job is not None and self._job.wanted)

    @property
    def idle(self) -> bool:
        """Whether even a cancelled job's thread has ended."""
        return self._job is None

    def start(self, work: Work) -> None:
        """Cancel the current job, and start `work` as soon as its thread has ended."""
        self.cancel()
        self._next = work
        self._advance()

    def cancel(self) -> None:
        """Drop the job's results at once. Its thread stops at its next progress report."""
        self._next = None
        if self._job is not None:
            self._job.cancelled = True

    def _advance(self) -> None:
        if self._next is not None and self._job is None:
            self._job, self._next = _Job(self._next, self), None
            self._job.worker.yielded.connect(self._step)
            self._job.worker.finished.connect(self._finished)
            self._job.worker.start()
            self._timer.start()

    def _step(self, step: Callable[[], object]) -> None:
        if (job := self._job) is not None and job.wanted:
            try:
                step()
            except Exception as error:
                job.cancelled = True
                self._on_end(error)

    def _report(self) -> None:
        if self._job is not None and self._job.wanted:
            self._on_progress(self._job.fraction, self._job.notice)

    def _finished(self) -> None:
        job, self._job = self._job, None
        self._timer.stop()
        if job is not None and job.wanted:
            self._on_end(job.error)
        self._advance()


# napari waits for its workers when its event loop ends, but a script may never have started that.
atexit.register(GeneratorWorker.await_workers)
