"""Segments the visible plane whenever a setting, a stroke or the plane changes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from .... import engine
from ....engine.types import Progress
from ...controls.edits import EditWatcher
from ...controls.layout import Note
from ...controls.panel import Panel
from ...jobs import Worker, describe
from ...layers.colours import class_colormap
from ...layers.image_layers import ImageLayers
from ...layers.outputs import add_temporary, is_temporary, preload_labels
from ...layers.plane import Plane

_SLOW = 1.0  # Seconds after which a preview shows its progress.
_AT_REST = 400  # Milliseconds after the slider's last move, when the whole plane is labelled again.


class Previewed(NamedTuple):
    """One plane's labels, and its uncertainty if that is wanted. `result` is for the histogram.

    `relabel` quickly gives the labels of a region at another sensitivity, or None if it cannot.
    """

    labels: np.ndarray
    background: int | None
    uncertainty: np.ndarray | None = None
    result: engine.Segmentation | None = None
    notes: tuple[str, ...] = ()
    relabel: Callable[[float, Sequence[slice]], np.ndarray | None] | None = None


@dataclass(frozen=True)
class Request:
    """`compute` is called in a job. With `full_resolution`, a large plane is cut down rather than shrunk."""

    inputs: ImageLayers
    compute: Callable[[Plane, Progress], Previewed]
    full_resolution: bool = False


class Preview:
    """A checkbox, and the temporary layers that it keeps up to date.

    `on_result` is called with what each plane gave.
    """

    def __init__(
        self, panel: Panel, request: Callable[[], Request], on_result: Callable[[Previewed], object]
    ) -> None:
        self._worded = panel.worded
        self._viewer, self._request, self._on_result = panel.viewer, request, on_result
        self.checkbox = CheckBox(
            text="Preview the visible plane",
            tooltip="Without strokes, classes are fitted to this plane alone,\n"
            "so a run on the whole volume can differ.",
        )
        self.note = Note()
        self.layers: dict[str, Layer] = {}
        self.worker = Worker(panel.native, self._end, self._waiting)
        self._partial, self._started = False, 0.0
        self._shown: tuple[Plane, Previewed] | None = None  # While nothing but the sensitivity has changed.
        self._sensitivity: float | None = None  # One that is still to be shown.
        self._is_drafting = False
        self._edits = EditWatcher(panel.native, self.refresh, 150)
        # Changes that come together, as from loading settings, start one job.
        self._soon = QTimer(panel.native)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._start)
        self.checkbox.changed.connect(self._toggle)
        for name in ("point", "order", "ndisplay"):
            self._viewer.dims.events[name].connect(self.refresh)
        self._viewer.scene.camera.events.center.connect(self._panned)
        self._viewer.layers.events.removed.connect(self._removed)

    @property
    def layer(self) -> Layer | None:
        return self.layers.get("preview")

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or self._edits.isActive() or self.worker.busy

    def refresh(self, *_: object) -> None:
        self._shown = None
        if self.checkbox.value:
            self._soon.start(0)

    def drag(self, sensitivity: float) -> None:
        """Follow the slider. A running job is not cancelled, or nothing would show until it rests."""
        self._sensitivity = sensitivity
        if self._shown is None or self._shown[1].relabel is None or self.layer is None:
            if not self.busy:
                self.refresh()
        elif not (self._is_drafting and self.worker.busy):
            self._draft(self.layer, *self._shown)

    def _draft(self, layer: Layer, plane: Plane, found: Previewed) -> None:
        """Relabel the part that is on screen, with the fit that is there."""
        sensitivity, self._sensitivity, relabel = self._sensitivity, None, found.relabel
        assert sensitivity is not None and relabel is not None
        region = plane.between(*layer.corner_pixels)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            if (part := relabel(sensitivity, region)) is not None:
                labels = found.labels.copy()
                labels[region] = part
                yield partial(_fill, layer, plane.spread(labels))

        self._is_drafting = True
        self._soon.stop()
        self.worker.start(work)

    def _panned(self, *_: object) -> None:
        if self.checkbox.value and self._partial:
            self._soon.start(200)

    def _toggle(self, on: bool) -> None:
        self.refresh()
        if not on:
            self._soon.stop()
            self._edits.watch()
            self.worker.cancel()
            self.note.say("")
            for name in list(self.layers):
                self._remove(name)

    def _remove(self, name: str) -> None:
        if (layer := self.layers.pop(name, None)) in self._viewer.layers and is_temporary(layer):
            selected = [each for each in self._viewer.layers.selection if each is not layer]
            self._viewer.layers.remove(layer)
            self._viewer.layers.selection = selected or self._viewer.layers.selection

    def _removed(self, event: Event) -> None:
        if event.value is self.layer:
            del self.layers["preview"]
            self.checkbox.value = False

    def _start(self) -> None:
        self._sensitivity, self._is_drafting = None, False
        try:
            if self._viewer.dims.ndisplay != 2:
                raise ValueError("the preview needs the 2-D view")
            request = self._request()
            plane = Plane.visible(request.inputs, self._viewer, request.full_resolution)
            grid = request.inputs.grid
            place = {"affine": plane.affine(), **{k: grid.place[k] for k in ("units", "axis_labels")}}
            self._partial = plane.is_partial
            self._edits.watch(*request.inputs.arrays)
        except Exception as error:
            self.worker.cancel()
            self._end(error)
            return

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            found = request.compute(plane, progress)
            preload_labels()
            doubt = None if found.uncertainty is None else plane.spread(found.uncertainty)

            def show() -> None:
                self._show("preview", plane.spread(found.labels), place)
                self._show("where to paint", doubt, place)
                self.note.say("\n".join(map(self._worded, found.notes)))
                self._shown = None if self._soon.isActive() else (plane, found)
                self._on_result(found)

            yield show

        self._started = time.monotonic()
        self.worker.start(work)

    def _show(self, name: str, data: np.ndarray | None, place: dict[str, Any]) -> None:
        layer, layers = self.layers.get(name), self._viewer.layers
        if data is None:
            self._remove(name)
            return
        if (
            layer is None
            or layer not in layers
            or not is_temporary(layer)
            or (layer.ndim, tuple(layer.units)) != (data.ndim, place["units"])
        ):
            self._remove(name)
            style: dict[str, Any] = {"colormap": class_colormap(), "opacity": 0.5}
            if name != "preview":
                style = {
                    "colormap": "gray",
                    "blending": "additive",
                    "contrast_limits": (0.3, 1),
                    "opacity": 0.8,
                    "rgb": False,
                }
            options = {"name": name, **style, **place}
            layer = self.layers[name] = Layer.create(
                data, options, "labels" if name == "preview" else "image"
            )
            selected = list(layers.selection)  # The user may be painting strokes.
            add_temporary(self._viewer, layer, "preview")
            layers.selection = selected
        else:
            _fill(layer, data)
            if not np.array_equal(layer.affine.affine_matrix, place["affine"]):
                layer.affine = place["affine"]
        layer.editable = False

    def _waiting(self, fraction: float, notice: str) -> None:
        if notice:
            self.note.say(notice)
        elif time.monotonic() - self._started > _SLOW:
            self.note.say(f"Computing the preview: {fraction:.0%}")

    def _end(self, error: Exception | None) -> None:
        if error is None:
            if self._sensitivity is not None:
                self.drag(self._sensitivity)
            elif self._is_drafting and not self._soon.isActive():
                self._soon.start(_AT_REST)
            return
        self._shown = None
        self.note.say(f"No preview: {self._worded(describe(error))}")
        for layer in filter(is_temporary, self.layers.values()):
            _fill(layer, np.broadcast_to(layer.data.dtype.type(0), layer.data.shape))


def _fill(layer: Layer, data: np.ndarray) -> None:
    layer.data = data
    layer.editable = False  # napari has just turned it on.
