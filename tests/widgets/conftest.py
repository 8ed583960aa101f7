"""A real viewer, shared by a module's tests, and a way to work its widgets as a user does."""

import gc

import napari
import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget

from napari_fcm.widgets.panels.segment import open_method

STEPS = {
    "Find": ("find", "image", "find", "check"),
    "Objects": ("objects", "objects"),
    "Classes": ("classes", "table"),
    "Batch": ("batch", "batch"),
}
TIMEOUT_MS = 120_000  # Only a first run, which compiles, comes anywhere near this.


@pytest.fixture(scope="module")
def shared_viewer(qapp):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    gc.freeze()  # napari collects garbage whenever a layer is removed, which is slow on a large heap.
    yield viewer
    gc.unfreeze()
    viewer.close()
    qapp.processEvents()


class User:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.widgets = viewer, qtbot, []

    def panel(self):
        """The Segment panel."""
        return self.viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")[1]

    def open(self, name, method=None):
        """A widget from the menu, or the part of the Segment panel that does one of its `STEPS`."""
        if name in STEPS:
            panel = open_method(method, self.viewer) if method else self.panel()
            part, *steps = STEPS[name]
            panel.open(*steps)
            if "table" in steps:
                panel.rows.value = "class"
            widget = getattr(panel, part)
            self.widgets += panel.panels
        else:
            self.widgets.append(widget := self.viewer.window.add_plugin_dock_widget("napari-fcm", name)[1])
        return widget

    def close(self, widget):
        dock = widget.native
        while not isinstance(dock, QDockWidget):
            dock = dock.parent()
        self.viewer.window.remove_dock_widget(dock)

    def save_settings(self, path):
        """Returns what the panel then says."""
        (panel := self.panel()).save_settings(path)
        self.wait(panel.find)
        return panel.status.value

    def load_settings(self, path):
        (panel := self.panel()).load_settings(path)
        return panel.status.value

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def wait(self, widget):
        self.until(lambda: not any(each.worker.busy for each in [widget, *self.widgets]))

    def run(self, widget, error=None):
        """Press Run and wait. The status line must show `error`, or no error at all."""
        widget.run_button.native.click()
        self.wait(widget)
        if error is None:
            assert "Error" not in widget.status.value
        else:
            assert widget.status.value.startswith("Error") and error in widget.status.value

    def segment(self, classes=2, **values):
        """Segment the active image, and return the widget and its labels layer."""
        widget = self.open("Find")
        widget.inputs.classes.value = classes
        for name, value in values.items():
            getattr(widget.inputs, name).value = value
        self.run(widget)
        return widget, self.viewer.layers[-1]

    def split(self, **parameters):
        """Split the newest labels, and return the widget and its layer."""
        widget = self.open("Objects")
        widget.parameters.fill(parameters)
        self.run(widget)
        return widget, self.viewer.layers[-1]

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def drag(self, layer, *pixels):
        """Press the mouse on the first of a layer's pixels (row, column), and move it through the others."""
        self.qtbot.wait(30)  # The canvas takes its size, and is drawn.
        visual = self.viewer.window._qt_viewer.canvas.layer_to_visual[layer].node
        to_canvas = visual.get_transform("visual", "canvas")
        places = [to_canvas.map((x + 0.5, y + 0.5)) for y, x in pixels]
        places = [QPoint(round(x / w), round(y / w)) for x, y, _, w in places]
        QTest.mousePress(self.canvas, Qt.MouseButton.LeftButton, pos=places[0])
        for place in places[1:]:
            self.qtbot.wait(25)  # napari drops moves that come sooner.
            QTest.mouseMove(self.canvas, place)
        self.qtbot.wait(25)
        QTest.mouseRelease(self.canvas, Qt.MouseButton.LeftButton, pos=places[-1])

    def assert_on(self, layer, source):
        """Every pixel of `layer` has the world position of the same pixel of `source`."""
        extra = layer.ndim - source.ndim
        for index in [np.zeros(source.ndim), *7 * np.eye(source.ndim)]:
            position = layer.data_to_world([0] * extra + list(index))[extra:]
            np.testing.assert_allclose(position, source.data_to_world(index), atol=1e-9)
        assert layer.units[extra:] == source.units
        assert layer.axis_labels[extra:] == source.axis_labels


@pytest.fixture
def user(shared_viewer, qtbot):
    user = User(shared_viewer, qtbot)
    yield user
    shared_viewer.window.remove_dock_widget("all")
    for widget in user.widgets:
        user.until(lambda widget=widget: widget.worker.idle)
    shared_viewer.layers.clear()
    shared_viewer.canvas.grid.enabled = False
    shared_viewer.dims.ndisplay = 2
    shared_viewer.dims.order = (0, 1)


@pytest.fixture
def discs():
    """Makes a noisy uint16 image of bright discs on a grid of 3 × 4, and their truth."""

    def make(bright=1000, radius=8, seed=0):
        rows, columns = np.indices((96, 128))
        inside = np.hypot(rows % 32 - 16, columns % 32 - 16) < radius
        return np.random.default_rng(seed).normal(200 + bright * inside, 15).astype(np.uint16), inside

    return make


@pytest.fixture
def steps():
    """Makes a noisy float image of bands along its last axis, at 100, 200 and so on, and its truth."""

    def make(shape=(40, 48), classes=2, seed=0):
        truth = np.broadcast_to(1 + np.arange(shape[-1]) * classes // shape[-1], shape).astype(np.uint8)
        return np.random.default_rng(seed).normal(100.0 * truth, 8).astype(np.float32), truth

    return make
