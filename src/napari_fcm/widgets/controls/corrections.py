"""A row of tools that correct the objects of a labels layer with the mouse."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
from magicgui.widgets import Container, PushButton
from napari.components import ViewerModel
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ..layers.grid import LayerGrid, default_roles
from ..layers.outputs import RECORD
from .layout import Note, row, sentence

#: Each tool is the method of `PlaneEditor` with its name.
TOOLS = {
    "split": "Draw a line across an object.",
    "merge": "Drag from one object into the next.",
    "delete": "Click on an object, or drag across several.",
    "add": "Draw around the object.",
}
_KEYS = "Ctrl+Z undoes, and Space pans."
#: napari's mode while a tool is in use. It shows a cross, keeps the camera still and changes no pixel.
_MODE = "pick"


class CorrectionTools(Container):
    """Split, Merge, Delete and Add, for the layer given to `attach`. Each use is one step of its undo.

    While a layer is attached, the pieces that napari's eraser cuts off an object become objects too.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.layer: Labels | None = None
        self.tool: str | None = None
        self._grid: LayerGrid | None = None
        self.buttons = {tool: PushButton(text=tool.title(), tooltip=hint) for tool, hint in TOOLS.items()}
        self.note = Note()
        super().__init__(widgets=[row(*self.buttons.values()), self.note], labels=False)
        self.margins = (0, 0, 0, 0)
        for tool, button in self.buttons.items():
            button.native.setCheckable(True)
            button.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Or Space would press it again.
            button.changed.connect(partial(self._toggle, tool), max_args=0)
        viewer.layers.selection.events.active.connect(self._put_down_if_left)
        self.attach(None)

    def attach(self, layer: Labels | None, grid: LayerGrid | None = None) -> None:
        """Correct this layer from now on, or none. `grid` says what its axes are, if a user has said so."""
        self._grid = grid
        if layer is not self.layer:
            self.choose(None)
            if self.layer is not None:
                self.layer.events.paint.disconnect(self._painted)
                self.layer.events.mode.disconnect(self._put_down_if_left)
            if layer is not None:
                layer.events.paint.connect(self._painted)
                layer.events.mode.connect(self._put_down_if_left)
        self.layer, self.enabled = layer, layer is not None

    def choose(self, tool: str | None) -> None:
        """Take up one of `TOOLS`, or put it down. The mouse then pans again."""
        layer, held, self.tool = self.layer, self.tool, None
        if layer is not None and held:
            layer.mouse_drag_callbacks.remove(self._drag)
            layer.bind_key("Space", None, overwrite=True)
            if layer.mode == _MODE:
                layer.mode = "pan_zoom"
        if layer is not None and tool and layer in self.viewer.layers:
            self.viewer.layers.selection.active, layer.visible = layer, True
            layer.mode = "pan_zoom"  # Other tools for this layer are put down.
            layer.mode, self.tool = _MODE, tool
            layer.mouse_drag_callbacks.append(self._drag)
            layer.bind_key("Space", _pan_while_held, overwrite=True)
        for name, button in self.buttons.items():
            button.native.setChecked(name == self.tool)
        self.note.say(f"{TOOLS[self.tool]} {_KEYS}" if self.tool else "")

    def _toggle(self, tool: str) -> None:
        self.choose(None if tool == self.tool else tool)

    def _put_down_if_left(self) -> None:
        layer = self.layer
        if self.tool and layer and (layer.mode != _MODE or self.viewer.layers.selection.active is not layer):
            self.choose(None)

    def _editor(self, layer: Labels, position: np.ndarray, shown: list[int]) -> Any:
        """For the plane along the axes `shown` through a position, in the layer's pixels."""
        from ...engine.analysis.editing import PlaneEditor

        roles = layer.metadata.get(RECORD, {}).get("roles") or default_roles(layer, self.viewer)
        grid = self._grid or LayerGrid.of(layer, roles)
        index = np.rint(position).astype(int).tolist()
        if any(not 0 <= index[axis] < n for axis, n in enumerate(layer.data.shape) if axis not in shown):
            raise ValueError(f"'{layer.name}' has no plane here")
        plane = tuple(slice(None) if axis in shown else at for axis, at in enumerate(index))
        return PlaneEditor(layer.data, plane, grid.axes, grid.spacing)

    def _drag(self, layer: Labels, event: Event) -> Iterator[None]:
        if event.button != 1 or layer.mouse_pan or not (tool := self.tool):
            return
        first = self.viewer.dims.ndim - layer.ndim
        shown, points = sorted(axis - first for axis in event.dims_displayed), []
        # The canvas has no public name.
        trail = _Trail(cast(Any, self.viewer).window._qt_viewer.canvas.native)
        try:
            while True:
                points.append(layer.world_to_data(event.position))
                trail.extend(*event.pos)
                if event.type == "mouse_release":
                    break
                yield
        finally:
            trail.deleteLater()
        try:
            if len(shown) != 2:
                raise ValueError("switch to the 2-D view to correct objects")
            edit = getattr(self._editor(layer, points[0], shown), tool)(np.array(points)[:, shown])
        except ValueError as error:
            self.note.say(sentence(str(error)))
            return
        layer.data_setitem(edit.indices, edit.values)
        layer.selected_label = int(edit.values.max()) or layer.selected_label
        self.note.say(f"{TOOLS[tool]} {_KEYS}")

    def _painted(self, event: Event) -> None:
        """After the eraser, number the pieces. That joins the eraser's own step of the history."""
        layer, (indices, labels) = event.source, _erased(event.value)
        if not len(labels):
            return
        first = self.viewer.dims.ndim - layer.ndim
        shown = sorted(axis - first for axis in self.viewer.dims.displayed)[-2:]
        with contextlib.suppress(ValueError):  # The layer cannot be corrected, but erasing is no mistake.
            edit = self._editor(layer, indices[:, 0], shown).separate(tuple(indices), labels)
            if len(edit.values):
                event.value.append((edit.indices, layer.data[edit.indices], edit.values))
                layer.data[edit.indices] = edit.values
                layer.refresh()


def _erased(step: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The indices and earlier labels of the pixels that napari's tools set to 0 in a step of the history."""
    indices, labels = [], []
    for change in step:
        if getattr(change, "new_value", None) == 0:
            inside = np.ones(change.old_values.shape, bool) if change.mask is None else change.mask
            indices.append(np.argwhere(inside) + [part.start for part in change.slice_key])
            labels.append(change.old_values.ravel())
    return (np.vstack(indices).T, np.concatenate(labels)) if labels else (np.zeros(0), np.zeros(0))


def _pan_while_held(layer: Labels) -> Iterator[None]:
    """As napari's own Space does, but without a change of mode, which would put the tool down."""
    layer.mouse_pan = True
    yield
    layer.mouse_pan = layer.mode == "pan_zoom"


class _Trail(QWidget):
    """Shows the line over the canvas while it is drawn."""

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._points: list[QPointF] = []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.resize(canvas.size())
        self.show()

    def extend(self, x: float, y: float) -> None:
        self._points.append(QPointF(float(x), float(y)))
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in ("black", 4), ("white", 2):  # So it shows on any image.
            painter.setPen(QPen(QColor(colour), width))
            painter.drawPolyline(QPolygonF(self._points))
