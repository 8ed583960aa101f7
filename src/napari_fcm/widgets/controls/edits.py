"""Follows the edits of a labels layer. napari raises no event of its own for undo and redo."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer

from ..jobs import Work, Worker
from .panel import Panel

_EVENTS = ("paint", "data", "set_data")


def _undone(layer: Layer | None) -> int:
    """How many edits could be redone. This has no public name."""
    return len(getattr(layer, "_redo_history", ()))


class EditWatcher(QTimer):
    """Calls back `delay` milliseconds after a layer was edited."""

    def __init__(self, owner: QObject, callback: Callable[[], object], delay: int = 0) -> None:
        super().__init__(owner)
        self.layer: Layer | None = None
        self._undone = 0
        self.setSingleShot(True)
        self.setInterval(delay)
        self.timeout.connect(callback)

    def watch(self, layer: Layer | None) -> None:
        self.stop()
        for name in _EVENTS:
            if self.layer is not None:
                self.layer.events[name].disconnect(self._event)
            if layer is not None:
                layer.events[name].connect(self._event)
        self.layer, self._undone = layer, _undone(layer)

    def _event(self, event: Any) -> None:
        # Undo and redo raise only `set_data`, as a new plane does too.
        before, self._undone = self._undone, _undone(self.layer)
        if event.type != "set_data" or before != self._undone:
            self.start()


class Follower:
    """Repeats a measurement in the background whenever its labels have been edited."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._watcher = EditWatcher(panel.native, self._start, 150)
        self._prepare: Callable[[], Work] | None = None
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
        self._prepare = prepare

    def _start(self) -> None:
        if self._prepare is not None:
            with self._panel.reporting_errors():
                self.worker.start(self._prepare())

    def _end(self, error: Exception | None) -> None:
        if error is not None:
            self._panel.show_error(error)
