"""Follows the edits of layers, so that no table shows numbers from before an edit."""

from collections.abc import Callable, Iterable

from napari.components import ViewerModel
from napari.layers import Labels, Layer
from napari.utils.events import Event, EventEmitter
from qtpy.QtCore import QObject, QTimer

from ..jobs import Work, Worker

_CONTENT = ("paint", "data", "set_data")
_CALIBRATION = ("scale", "units")


def _undone(layer: Layer) -> int:
    """How many edits could be redone. napari has no public name for this, and no event for undo or redo."""
    return len(layer._redo_history) if isinstance(layer, Labels) else 0


class EditWatcher(QTimer):
    """Calls back `delay` milliseconds after one of its layers was edited."""

    def __init__(
        self, owner: QObject, callback: Callable[[], object], delay: int = 0, events: Iterable[str] = _CONTENT
    ) -> None:
        super().__init__(owner)
        #: Each watched layer, with the number of its edits that are undone.
        self.layers: dict[Layer, int] = {}
        self._events = tuple(events)
        self.setSingleShot(True)
        self.setInterval(delay)
        self.timeout.connect(callback)

    def watch(self, *layers: Layer | None) -> None:
        """Watch only these layers from now on."""
        for emitter in self._emitters():
            emitter.disconnect(self._event)
        self.layers = {layer: _undone(layer) for layer in layers if layer is not None}
        for emitter in self._emitters():
            emitter.connect(self._event)

    def _emitters(self) -> list[EventEmitter]:
        return [k.events[name] for k in self.layers for name in self._events if name in k.events.emitters]

    def _event(self, event: Event) -> None:
        # Undo and redo raise only `set_data`, which napari also raises for each new plane.
        before, self.layers[event.source] = self.layers[event.source], _undone(event.source)
        if event.type != "set_data" or before != self.layers[event.source]:
            self.start()


class Follower:
    """Keeps a table true to the layers that it was measured from.

    `withdraw` is called when the table cannot be brought up to date. It takes the error, or a sentence.
    Nothing is done while `run`, the worker of the widget's own jobs, is busy.
    """

    def __init__(
        self, owner: QObject, viewer: ViewerModel, run: Worker, withdraw: Callable[[Exception | str], object]
    ) -> None:
        self._run, self._withdraw = run, withdraw
        self._edited = EditWatcher(owner, self._update, 150, _CONTENT + _CALIBRATION)
        self._outdated = EditWatcher(owner, self._cannot_update, 150, _CONTENT + _CALIBRATION)
        self._prepare: Callable[[], Work] | None = None
        self._optional: set[Layer] = set()
        self.worker = Worker(owner, self._end)
        viewer.layers.events.removed.connect(self._removed)

    @property
    def busy(self) -> bool:
        return self._edited.isActive() or self._outdated.isActive() or self.worker.busy

    def follow(
        self,
        layers: Iterable[Layer | None] = (),
        prepare: Callable[[], Work] | None = None,
        *,
        optional: Iterable[Layer] = (),
        fixed: Iterable[Layer | None] = (),
    ) -> None:
        """Repeat the measurement after each edit of `layers`, and withdraw it if one of them is deleted.

        Parameters
        ----------
        prepare : callable
            Is called on the GUI thread, and returns the work that measures again.
        optional : iterable of Layer
            Further layers to follow. If one is deleted, the measurement is repeated without it.
        fixed : iterable of Layer
            An edit of one of these needs a whole new run, so it withdraws the table.
        """
        self.worker.cancel()
        self._optional, self._prepare = set(optional), prepare
        self._edited.watch(*layers, *self._optional)
        self._outdated.watch(*fixed)

    def stop(self) -> None:
        self.follow()
        self._edited.stop()
        self._outdated.stop()

    def unnoticed(self, step: Callable[[], object]) -> None:
        """Take a step that changes a followed layer, without measuring again for it."""
        was_due = self._edited.isActive()
        step()
        if not was_due:
            self._edited.stop()

    def _update(self) -> None:
        if self._run.busy:
            self._edited.start()
        elif self._prepare is not None:
            try:
                self.worker.start(self._prepare())
            except Exception as error:
                self._withdraw(error)

    def _cannot_update(self) -> None:
        if self._run.busy:
            self._outdated.start()
        else:
            self._withdraw("A layer was changed, so the results no longer hold. Run again.")

    def _removed(self, event: Event) -> None:
        if event.value in self._optional:
            self._optional.remove(event.value)
            self._edited.watch(*(layer for layer in self._edited.layers if layer is not event.value))
            self._edited.start()
        elif event.value in self._edited.layers or event.value in self._outdated.layers:
            self._withdraw("")

    def _end(self, error: Exception | None) -> None:
        if error is not None:
            self._withdraw(error)
