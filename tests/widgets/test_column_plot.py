"""The histogram of a column, the objects in its colours, and the cut between negative and positive."""

import csv

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_fcm.io import read_settings, write_image

POSITIVE = "mean_intensity_PH3"


@pytest.fixture
def counted(user, tmp_path):
    """36 nuclei in two files, of which the first four have a second stain, and are larger."""
    y, x = np.indices((120, 120))
    number, random = y // 20 * 6 + x // 20, np.random.default_rng(0)
    inside = np.hypot(y % 20 - 10, x % 20 - 10) < np.where(number < 4, 8, 6)
    stain = np.where(np.arange(36) < 4, 900, 50) * random.lognormal(0, 0.15, 36)
    (tmp_path / "plate").mkdir()
    for name, clean in ("PH3", stain[number] * inside), ("DNA", 900 * inside):
        path = tmp_path / "plate" / f"A1_{name}.tif"
        write_image(path, random.normal(100 + clean, 5).astype(np.uint16), spacing=(0.5, 0.5), unit="um")
        user.viewer.open(path)[0].name = name
    user.segment()
    widget = user.open("Objects")
    widget.inputs.measured.value = [user.viewer.layers["PH3"]]
    user.run(widget)
    user.panel().open("table")
    return widget, widget.layer


def colours(layer):
    return [tuple(layer.get_color(label)) for label in layer.features["label"]]


def test_a_column_colours_the_objects_and_only_proposes_a_cut(counted):
    widget, layer = counted
    plot, own = widget.plot, colours(layer)
    assert list(widget.table.columns)[:4] == ["frame", "label", POSITIVE, "area"]
    plot.column.value = POSITIVE
    greens = np.array(colours(layer))[np.argsort(layer.features[POSITIVE]), 1]
    assert np.all(np.diff(greens) >= 0) and greens[0] < greens[-1]
    assert 200 < float(plot.cut.value) < 700 and plot.positive is None and "positive" not in layer.features
    plot.column.value = "mean_intensity_DNA"
    assert "only one population" in plot.note.value and not plot.cut.value
    plot.column.value = ""
    assert colours(layer) == own


def test_a_batch_finds_the_same_positives(user, counted, tmp_path):
    widget, layer = counted
    widget.plot.column.value = POSITIVE
    widget.plot.is_cut.value = True
    assert "4 of 36 objects (11.1%)" in widget.plot.note.value and len(set(colours(layer))) == 2
    widget.plot.column.value = "area"  # Looking at another column keeps the cut.
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch)
    with (tmp_path / "out" / "objects.csv").open(encoding="utf-8-sig") as file:
        found = [row["positive"] == "True" for row in csv.DictReader(file)]
    assert found == layer.features["positive"].tolist() == widget.table.columns["positive"].tolist()


def test_the_cut_is_dragged_typed_saved_and_loaded(user, counted, tmp_path):
    widget, layer = counted
    plot, left = widget.plot, Qt.MouseButton.LeftButton
    plot.column.value = POSITIVE
    user.wait(plot.histogram)
    QTest.mousePress(plot.histogram.native, left, pos=QPoint(0, 40))
    assert "36 of 36" in plot.note.value and plot.positive is None
    QTest.mouseRelease(plot.histogram.native, left, pos=QPoint(140, 40))
    assert layer.features["positive"].sum() == 4 and plot.is_cut.value
    for text, count in ("5000", 0), ("much", 0), ("300", 4):
        plot.cut.value = text
        QTest.keyClick(plot.cut.native, Qt.Key.Key_Return)
        assert layer.features["positive"].sum() == count
    user.save_settings(tmp_path / "job.json")
    assert read_settings(tmp_path / "job.json").positive == {"column": POSITIVE, "cut": 300}
    plot.is_cut.value = False
    assert "positive" not in layer.features and "positive" not in widget.table.columns
    user.load_settings(tmp_path / "job.json")
    user.run(widget)
    assert widget.layer.features["positive"].sum() == 4 and plot.column.value == POSITIVE


def test_a_value_is_typed_and_then_ticked(counted):
    plot = counted[0].plot
    plot.column.value = "mean_intensity_DNA"
    QTest.keyClicks(plot.cut.native, "500")
    plot.cut.native.editingFinished.emit()  # As when the click takes the focus.
    plot.is_cut.native.click()
    assert plot.positive == {"column": "mean_intensity_DNA", "cut": 500}


def test_the_cut_follows_an_edit_and_a_new_count(user, counted):
    widget, layer = counted
    widget.plot.column.value = POSITIVE
    widget.plot.is_cut.value = True
    user.run(widget)
    assert widget.layer is layer and layer.features["positive"].sum() == 4
    layer.fill((10, 10), 0)
    user.until(lambda: "3 of 35" in widget.plot.note.value)
    widget.inputs.measured.value = []
    user.run(widget)
    assert widget.plot.positive is None and "not used" in widget.plot.note.value


def test_a_cut_on_a_size_is_saved_in_the_unit_of_the_files(user, counted):
    widget, _ = counted
    for name in "DNA", "PH3":
        user.viewer.layers[name].scale, user.viewer.layers[name].units = (500, 500), "nm"
    user.run(user.open("Find"))
    user.run(widget)
    widget.plot.column.value = "area"
    widget.plot.set_cut(40e6)
    assert widget.layer.features["positive"].sum() == 4 and widget.plot.positive["cut"] == pytest.approx(40)


def test_tracked_objects_have_the_colours_of_the_frame_on_screen(user):
    labels = np.zeros((2, 20, 20), np.uint8)
    labels[0, :2, :2], labels[0, 5:, 5:], labels[1, :15, :15], labels[1, 18:, 18:] = 1, 2, 1, 2
    layer = user.viewer.add_labels(labels, axis_labels=("t", "y", "x"))
    widget = user.open("Objects")
    widget.as_they_are.value = True
    user.run(widget)
    widget.plot.column.value = "area"
    user.viewer.dims.set_point(0, 0)
    first = colours(layer)[:2]
    user.viewer.dims.set_point(0, 1)
    assert first[0] != first[1] and colours(layer)[:2] == first[::-1]


def test_objects_can_have_the_colours_of_their_classes(user, discs):
    image = discs()[0]
    image[:32] = discs(bright=2500)[0][:32]
    user.viewer.add_image(image)
    labels = user.segment(3)[1]
    widget = user.open("Objects")
    widget.classes.value = "2, 3"
    user.run(widget)
    widget.plot.column.value = "class"
    np.testing.assert_allclose(
        colours(widget.layer), [labels.get_color(k) for k in [3] * 4 + [2] * 8], atol=0.01
    )


@pytest.mark.parametrize(
    ("dtype", "last"), [("u1", 255), ("i1", 127), ("u2", 3000), ("i4", 9), ("i4", 10**6)]
)
def test_labels_of_any_type_and_size_get_their_colours(user, dtype, last):
    objects = np.zeros((20, 30), dtype)
    objects[2:5, 2:5], objects[2:5, 10:13], objects[8:18, 8:18] = 1, 3, last
    layer, widget = user.viewer.add_labels(objects), user.open("Objects")
    widget.as_they_are.value = True
    user.run(widget)
    widget.plot.column.value = "area"
    small, same, large, unmeasured, background = layer.colormap.map(np.array([1, 3, last, 2, 0], dtype))
    assert small.tolist() == same.tolist() and small[1] < large[1]
    assert unmeasured == pytest.approx([0.5, 0.5, 0.5, 1], abs=0.01) and background[3] == 0
