"""Runs work off the GUI thread, with progress and cancellation."""

import gc
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QObject, QTimer

Progress = Callable[[float], None]
#: Runs on a thread. It yields functions for the GUI thread, and must not touch a widget itself.
Work = Callable[[Progress], Iterator[Callable[[], object]]]

_POLL_MS = 5
_REPORT_SECONDS = 0.1  # Each repaint takes time from the job.
_SWITCH_SECONDS = 2e-4
logger = logging.getLogger("napari_fcm")


class Cancelled(Exception):
    """Raised in a job's thread to stop it."""


def part(progress: Progress, index: int, count: int) -> Progress:
    """The progress callback of one of `count` equal steps."""
    return lambda fraction: progress((index + fraction) / count)


def describe(error: BaseException) -> str:
    """A short message for the status line. The traceback goes to the debug log."""
    logger.debug("A widget reported an error", exc_info=error)
    text = str(error).strip().partition("\n")[0]
    if not text or not isinstance(error, ValueError | TypeError | OSError | MemoryError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text if len(text) <= 400 else text[:400] + "…"


class _Courtesy:
    """Keeps the GUI thread lively while any job runs, and puts the interpreter back afterwards.

    Importing and compiling are pure Python. Qt takes the GIL hundreds of times in one repaint and would wait
    5 ms each time, and the garbage they make would set off collections of napari's whole heap, which hold the
    GIL for a fifth of a second and finalise Qt objects on the wrong thread. Young garbage is still collected.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._jobs:
                self._interval, self._thresholds = sys.getswitchinterval(), gc.get_threshold()
                sys.setswitchinterval(min(self._interval, _SWITCH_SECONDS))
                gc.set_threshold(*self._thresholds[:2], 2**30)
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if not self._jobs:
                    sys.setswitchinterval(self._interval)
                    gc.set_threshold(*self._thresholds)


_courtesy = _Courtesy()


class _Job(logging.Handler):
    """One run. Its thread only writes these attributes, so it outlives any widget safely."""

    def __init__(self, work: Work) -> None:
        super().__init__(logging.WARNING)
        self.fraction = 0.0
        self.notice = ""
        self.reported = time.monotonic()
        self.cancelled = False
        self.error: Exception | None = None
        self.steps: deque[Callable[[], object]] = deque()
        self.thread = threading.Thread(target=self._run, args=(work,), name="napari-fcm job")

    def emit(self, record: logging.LogRecord) -> None:
        """Keep what the engine logs, such as why its first run waits."""
        self.notice = record.getMessage()

    def _progress(self, fraction: float) -> None:
        if self.cancelled or not threading.main_thread().is_alive():
            raise Cancelled
        self.fraction = fraction

    def _run(self, work: Work) -> None:
        logger.addHandler(self)
        try:
            with _courtesy():
                for step in work(self._progress):
                    self._progress(self.fraction)
                    self.steps.append(step)
        except Cancelled:
            pass
        except Exception as error:
            self.error = error
        finally:
            logger.removeHandler(self)


class Worker:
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
        self._on_end, self._on_progress = on_end, on_progress
        self._jobs: list[_Job] = []  # At most one; a list, so that `destroyed` need not refer to `self`.
        self._next: Work | None = None
        self._timer = QTimer(owner)
        self._timer.setInterval(_POLL_MS)
        self._timer.timeout.connect(self._poll)
        jobs = self._jobs
        owner.destroyed.connect(lambda *_: _abandon(jobs))

    @property
    def busy(self) -> bool:
        """Whether a result is still to come."""
        return self._next is not None or any(not job.cancelled for job in self._jobs)

    @property
    def idle(self) -> bool:
        """Whether even a cancelled job's thread has ended."""
        return not self._jobs

    def start(self, work: Work) -> None:
        """Cancel the current job, and start `work` as soon as its thread has ended."""
        self.cancel()
        self._next = work
        self._timer.start()
        self._poll()

    def cancel(self) -> None:
        """Drop the job's results at once. Its thread stops at its next progress report."""
        self._next = None
        _abandon(self._jobs)

    def _poll(self, *_: Any) -> None:
        if self._jobs:
            self._attend(self._jobs[0])
        if self._jobs:
            return
        if self._next is None:
            self._timer.stop()
        else:
            self._jobs.append(_Job(self._next))
            self._next = None
            self._jobs[0].thread.start()

    def _attend(self, job: _Job) -> None:
        alive = job.thread.is_alive()
        if job.steps and not job.cancelled:
            try:
                job.steps.popleft()()  # One a turn, so that Qt repaints between two new layers.
            except Exception as error:
                job.cancelled = True
                self._on_end(error)
        elif not alive:
            self._jobs.clear()
            if not job.cancelled:
                self._on_end(job.error)
        elif not job.cancelled and time.monotonic() > job.reported + _REPORT_SECONDS:
            job.reported = time.monotonic()
            self._on_progress(job.fraction, job.notice)


def _abandon(jobs: list[_Job]) -> None:
    for job in jobs:
        job.cancelled = True
