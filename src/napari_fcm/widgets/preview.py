"""Segments the visible plane whenever a setting or the plane changes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels
from qtpy.QtCore import QTimer

from .. import engine
from .arrays import load
from .colours import class_colormap
from .jobs import Progress, Worker, describe
from .outputs import RECORD, preload_labels
from .panel import Note, Panel
from .plane import Plane
from .subject import Subject

#: Returns the subject, and a function that gives `segment`'s other arguments and is to be called in a job.
Request = Callable[[], tuple[Subject, Callable[[Progress], dict[str, Any]]]]


class Preview:
    """A checkbox, and the temporary layer that it keeps up to date.

    `on_result` is called with each plane's segmentation.
    """

    def __init__(self, panel: Panel, request: Request, on_result: Callable[[Any], object]) -> None:
        self._viewer, self._request, self._on_result = panel.viewer, request, on_result
        self.checkbox = CheckBox(
            text="Preview the visible plane",
            tooltip="Classes are fitted to this plane alone, so a run on the whole volume can differ.",
        )
        self.note = Note()
        self.layer: Labels | None = None
        self.transparent = False
        self.worker = Worker(panel.native, self._end, self._waiting)
        # Changes that come together, as from loading settings, start one job.
        self._soon = QTimer(panel.native)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._start)
        self.checkbox.changed.connect(self._toggle)
        for name in ("point", "order", "ndisplay"):
            self._viewer.dims.events[name].connect(self.refresh)
        self._viewer.layers.events.removed.connect(self._removed)

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or self.worker.busy

    def refresh(self, *_: Any) -> None:
        if self.checkbox.value:
            self._soon.start(0)

    def _toggle(self, on: bool) -> None:
        self.refresh()
        if not on:
            self._soon.stop()
            self.worker.cancel()
            self.note.say("")
            self._remove()

    def _remove(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _removed(self, event: Any) -> None:
        if event.value is self.layer:
            self.layer = None
            self.checkbox.value = False

    def _start(self) -> None:
        try:
            if self._viewer.dims.ndisplay != 2:
                raise ValueError("the preview needs the 2-D view")
            subject, settings = self._request()
            plane = Plane.visible(subject, self._viewer)
            place = {"affine": plane.affine(), **{k: subject.grid.place[k] for k in ("units", "axis_labels")}}
        except Exception as error:
            self.worker.cancel()
            self._end(error)
            return

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            flat = plane.subject()
            image, mask = (None if a is None else load(a, progress) for a in flat.read(progress))
            result = engine.segment(
                image, mask=mask, progress=progress, **flat.geometry, **settings(progress)
            )
            preload_labels()
            yield lambda: self._show(plane.spread(result.labels), place)
            yield lambda: self._on_result(result)

        self.worker.start(work)

    def _show(self, labels: np.ndarray, place: dict[str, Any]) -> None:
        layer = self.layer
        if layer is None or layer.ndim != labels.ndim or tuple(layer.units) != place["units"]:
            self._remove()
            selected = list(self._viewer.layers.selection)
            self.layer = layer = self._viewer.add_labels(
                labels,
                name="preview",
                colormap=class_colormap(self.transparent),
                opacity=0.5,
                metadata={RECORD: {"output": "preview"}},
                **place,
            )
            self._viewer.layers.selection = selected  # The user may be painting strokes.
        else:
            layer.data = labels
            if not np.array_equal(layer.affine.affine_matrix, place["affine"]):
                layer.affine = place["affine"]
        layer.editable = False

    def _waiting(self, fraction: float, notice: str) -> None:
        if notice:
            self.note.say(notice)

    def _end(self, error: Exception | None) -> None:
        self.note.say("" if error is None else f"No preview: {describe(error)}")
        if error is not None and self.layer is not None:
            # Emptied rather than hidden: on Mesa, napari 0.10 crashes after a hidden layer is removed.
            self.layer.data = np.broadcast_to(np.uint8(0), self.layer.data.shape)
            self.layer.editable = False
