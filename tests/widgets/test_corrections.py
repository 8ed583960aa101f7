"""The correction tools, worked with the mouse on the canvas."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_fcm.widgets.controls.corrections import CorrectionTools


def bars():
    objects = np.zeros((60, 80), np.uint16)
    objects[10:20, 10:70], objects[30:40, 10:40], objects[30:40, 40:70] = 1, 2, 3
    return objects


@pytest.fixture
def tools(user):
    tools = CorrectionTools(user.viewer)
    user.viewer.window.add_dock_widget(tools)
    yield tools
    tools.attach(None)


@pytest.mark.parametrize("stacked", ["", "t", "z"])
def test_each_tool_is_one_step_of_undo(user, tools, stacked):
    data = np.stack([bars()] * 3) if stacked else bars()
    ones = [1] * len(stacked)
    layer = user.viewer.add_labels(data, axis_labels=(*stacked, "y", "x"), scale=(*ones, 0.5, 0.4))
    layer.translate = (*[0] * len(stacked), 30, -7)
    tools.attach(layer)
    states, centre = [data.copy()], user.viewer.scene.camera.center
    for tool, line, labels in [
        ("split", [(5, 50), (25, 50)], {1, 2, 3, 4}),
        ("merge", [(35, 30), (35, 50)], {1, 2, 4}),
        ("delete", [(15, 20)], {2, 4}),
        ("add", [(45, 10), (45, 30), (55, 30), (55, 10)], {2, 4, 5}),
    ]:
        tools.buttons[tool].native.click()
        user.drag(layer, *line)
        assert set((data[1] if stacked else data).flat) == {0, *labels}
        states.append(data.copy())
    assert user.viewer.scene.camera.center == centre
    if stacked:
        assert set(data[0].flat) == ({0, 2, 4} if stacked == "z" else {0, 1, 2, 3})
    for state in states[-2::-1]:
        layer.undo()
        np.testing.assert_array_equal(data, state)
    for state in states[1:]:
        layer.redo()
        np.testing.assert_array_equal(data, state)


def test_erasing_a_line_gives_two_objects_in_one_step(user, tools):
    layer = user.viewer.add_labels(bars())
    tools.attach(layer)
    layer.mode, layer.brush_size = "erase", 2
    user.drag(layer, (5, 45), (15, 50), (25, 55))
    erased = layer.data.copy()
    assert erased[15, [20, 50, 65]].tolist() == [1, 0, 4]
    layer.undo()
    np.testing.assert_array_equal(layer.data, bars())
    layer.redo()
    np.testing.assert_array_equal(layer.data, erased)


def test_a_tool_is_put_down_with_another_mode_or_layer_but_not_to_pan(user, tools):
    image, layer = user.viewer.add_image(bars()), user.viewer.add_labels(bars())
    tools.attach(layer)
    tools.choose("delete")
    user.drag(layer, (2, 2))
    assert "click on it" in tools.note.value
    centre = user.viewer.scene.camera.center
    QTest.keyPress(user.canvas, Qt.Key.Key_Space)
    user.drag(layer, (15, 20), (15, 30), (15, 40))
    QTest.keyRelease(user.canvas, Qt.Key.Key_Space)
    assert user.viewer.scene.camera.center != centre and tools.tool == "delete" and not layer.mouse_pan
    layer.mode = "paint"
    assert tools.tool is None and layer.mode == "paint"
    tools.choose("delete")
    user.viewer.layers.selection.active = image
    assert not tools.buttons["delete"].native.isChecked() and layer.mode == "pan_zoom"
    np.testing.assert_array_equal(layer.data, bars())


def test_the_table_and_the_cells_between_membranes_follow_a_correction(user):
    y, x = np.ogrid[:96, :120]
    membranes = np.isin(y.clip(1, 94) % 24, (0, 23)) | np.isin(x.clip(1, 118) % 24, (0, 23))
    nuclei = np.hypot(y % 24 - 12, x % 24 - 12) < 5
    image = np.random.default_rng(0).normal(300 + 500.0 * np.stack([nuclei, membranes]), 20)
    user.viewer.add_image(image, axis_labels=tuple("cyx"))
    user.segment(channel=0)
    step = user.open("Objects")
    step.measurements.fill({"cell_channel": "1", "cell_stain": "membrane", "ring": 2})
    user.run(step)
    assert step.table.columns["cell_area"] == pytest.approx([24 * 24] * 20, rel=0.07)
    rings = step.table.columns["ring_area"]
    step.tools.choose("merge")
    user.drag(step.layer, (36, 36), (36, 60))
    user.until(lambda: not step.follower.busy)
    assert sorted(step.table.columns["cell_area"]) == pytest.approx([576] * 18 + [2 * 576], rel=0.07)
    assert step.table.columns["ring_area"].max() == pytest.approx(2 * rings.mean(), rel=0.05)
    user.segment(channel=1)
    step.measurements.fill({})
    user.split(membranes="bright")
    assert step.table.columns["area"] == pytest.approx([24 * 24] * 20, rel=0.07)
