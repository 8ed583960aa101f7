"""Follows the edits of a labels layer. napari raises no event of its own for undo and redo."""

from collections.abc import Callable, Iterator
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer

from .jobs import Progress, Work, Worker
from .outputs import checksum
from .panel import Panel

_EVENTS = ("paint", "data", "set_data")


class EditWatcher(QTimer):
    """Calls back `delay` milliseconds after a layer may have changed. A new plane counts too, once edited."""

    def __init__(self, owner: QObject, callback: Callable[[], object], delay: int = 0) -> None:
        super().__init__(owner)
        self.layer: Layer | None = None
        self._edited = False
        self.setSingleShot(True)
        self.setInterval(delay)
        self.timeout.connect(callback)

    def watch(self, layer: Layer | None) -> None:
        self.stop()
        self._edited &= layer is self.layer
        for name in _EVENTS:
            if self.layer is not None:
                self.layer.events[name].disconnect(self._event)
            if layer is not None:
                layer.events[name].connect(self._event)
        self.layer = layer

    def _event(self, event: Any) -> None:
        self._edited |= event.type != "set_data"  # That is all that undo raises, and only a stroke is undone.
        if self._edited:
            self.start()


class Follower:
    """Repeats a measurement in the background whenever its labels have been edited."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._watcher = EditWatcher(panel.native, self._start, 150)
        self._prepare: Callable[[], Work] | None = None
        self._measured: int | None = None
        self.worker = Worker(panel.native, self._end)

    @property
    def layer(self) -> Layer | None:
        return self._watcher.layer

    @property
    def busy(self) -> bool:
        return self._watcher.isActive() or self.worker.busy

    def follow(self, layer: Layer | None, prepare: Callable[[], Work] | None = None) -> None:
        """Follow this layer from now on, or none. `prepare` is called on the GUI thread after each edit."""
        self.worker.cancel()
        self._watcher.watch(layer)
        self._prepare, self._measured = prepare, None

    def _start(self) -> None:
        if self._prepare is None or self.layer is None:
            return
        with self._panel.reporting_errors():
            measure, data = self._prepare(), self.layer.data

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                if (now := checksum(data)) is None or now != self._measured:
                    yield lambda: setattr(self, "_measured", None)
                    yield from measure(progress)
                    yield lambda: setattr(self, "_measured", now)

            self.worker.start(work)

    def _end(self, error: Exception | None) -> None:
        if error is not None:
            self._panel.show_error(error)
