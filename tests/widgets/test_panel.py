"""The Segment panel's steps lead to each other, and each works on what the user sees."""

import numpy as np
import pytest
import tifffile
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from napari_fcm import engine, io


def done(user, panel):
    user.until(lambda: not panel.busy and not panel.find.preview.busy)
    assert not any("Error" in each.status.value for each in panel.panels)


def open_steps(panel):
    return [name for name, step in panel.steps.items() if step.expanded]


def soft_discs():
    rows, columns = np.indices((120, 160))
    light = 900 * np.exp(-(np.hypot(rows % 40 - 20, columns % 40 - 20) ** 2) / 120)
    return np.random.default_rng(0).normal(200 + light, 15).astype(np.uint16)


def test_a_later_step_first_runs_the_earlier_ones_that_are_out_of_date(user, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", image := soft_discs())
    user.viewer.open(tmp_path / "a.tif")
    panel = user.panel()
    assert open_steps(panel) == ["image", "find"]
    user.run(panel.find)
    assert open_steps(panel) == ["image", "find", "check"]
    panel.count_objects()
    done(user, panel)
    assert open_steps(panel) == ["objects"] and panel.objects.status.value.startswith("12 objects")
    panel.find.method.hints["sensitivity"].value = 0.5
    panel.open("batch")
    assert "before your last change" in panel.steps["objects"].note.value
    panel.batch.out.value = tmp_path / "out"
    panel.batch.run()
    done(user, panel)
    expected = engine.segment(image, 2, sensitivity=0.5).labels
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out" / "a_labels.tif"), expected)
    np.testing.assert_array_equal(panel.objects.layer.data > 0, expected == 2)
    assert open_steps(panel) == ["batch"] and panel.find.preview.layer is None


def test_one_slider_is_followed_without_a_new_fit_and_ends_on_the_exact_labels(user, monkeypatch):
    user.viewer.add_image(image := soft_discs())
    panel = user.panel()
    find, slider = panel.find, panel.find.method.hints["sensitivity"]
    user.run(find)
    user.viewer.fit_to_view()  # Only what is on screen follows a drag, and the dock has covered a part.
    slider.value = 0.1
    done(user, panel)
    expected, fits, drafts = engine.segment(image, 2, sensitivity=0.8).labels, [], []
    segment = engine.segment
    monkeypatch.setattr(engine, "segment", lambda *args, **kw: fits.append(1) or segment(*args, **kw))
    find.preview.layer.events.data.connect(lambda event: drafts.append((len(fits), event.value)))
    for value in 0.3, 0.5, 0.8:
        slider.value = value
    done(user, panel)
    assert np.mean([labels for count, labels in drafts if not count][-1] == expected) > 0.999
    np.testing.assert_array_equal(find.preview.layer.data, expected)

    find.teach.add_strokes()
    find.teach.layer.value.paint((20, 20), 2)
    user.until(lambda: find.teach.sensitivity.visible and not slider.visible)
    done(user, panel)
    before = find.preview.layer.data
    drafts.clear()
    find.teach.sensitivity.value = 0.5
    done(user, panel)
    exact = find.preview.layer.data
    assert len(drafts) == 2 and np.sum(drafts[0][1] != exact) < np.sum(before != exact) / 2


def test_sizes_are_typed_in_the_images_unit(user, discs, tmp_path):
    image = discs()[0]
    image[:32] = discs(radius=5)[0][:32]
    user.viewer.add_image(image, scale=(0.1, 0.1), units="um")
    split = user.open("Objects")
    smallest = split.parameters.fields["min_size"]
    assert smallest.label == "Smallest object, µm²"
    for typed, count in ("0.69", 12), ("0.695", 8):  # The small discs have 69 pixels.
        smallest.value = typed
        user.run(split)
        assert len(split.table.columns["label"]) == count
    user.save_settings(path := tmp_path / "a.json")
    assert io.read_settings(path).objects["min_size"] == 70
    user.load_settings(path)
    assert smallest.value == "0.7"
    user.open("Find").inputs.image.value = user.viewer.add_image(image)
    assert (smallest.label, smallest.value) == ("Smallest object, px", "70")


@pytest.mark.parametrize("elsewhere", [False, True])
def test_whole_cells_are_grown_around_edited_objects_or_those_from_elsewhere(user, discs, elsewhere):
    nuclei, inside = discs()
    user.viewer.add_image(np.dstack([nuclei, discs(radius=13)[0], nuclei]), rgb=True)
    user.open("Find").inputs.channel.value = 0
    split = user.open("Objects")
    if elsewhere:
        split.inputs.labels.value = user.viewer.add_labels(engine.split_objects(inside))
        split.as_they_are.value = True
    user.run(split)
    objects = split.layer
    objects.fill((16, 16), 0)
    stain = split.measurements.fields["cell_channel"]
    stain.native.setCurrentText("green")
    split.cells_button.native.click()
    done(user, user.panel())
    assert split.layer is objects and user.viewer.layers[-1].name.endswith("cells")
    np.testing.assert_allclose(split.table.columns["cell_area"], [np.pi * 13**2] * 11, rtol=0.1)


def test_classes_have_colours_that_are_saved_with_the_model(user, steps, tmp_path, monkeypatch):
    image, truth = steps(classes=3)
    user.viewer.add_image(image, name="a")
    find = user.open("Find")
    find.inputs.classes.value = 3
    find.teach.add_strokes()
    find.teach.layer.value.data = truth * (np.arange(40) % 5 == 0)[:, None]
    for row, name in enumerate(["brown", "tumour", "Background"]):
        find.teach.classes.native.item(row).setText(name)
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#00ff00"))
    find.teach.paint_with(2)
    find.teach.colour_button.native.click()
    find.save_model(path := tmp_path / "model.json")
    user.wait(find)
    assert io.load_model(path).colours == {1: "#a0560f", 2: "#00ff00"}
    user.close(find)
    user.viewer.layers.remove("a strokes")
    (find := user.open("Find")).open_model(path)
    user.run(find)
    colours = 255 * np.array([user.viewer.layers["a labels"].get_color(k) for k in (1, 2, 3)])
    np.testing.assert_allclose(colours, [[160, 86, 15, 255], [0, 255, 0, 255], [0, 0, 0, 0]], atol=0.5)
    path.write_text(path.read_text(encoding="utf-8").replace("#00ff00", "lime"), encoding="utf-8")
    with pytest.raises(ValueError, match="colour must be like"):
        io.load_model(path)


def test_the_table_takes_the_spare_height_and_no_more(user, discs):
    user.viewer.add_image(np.tile(discs()[0], (2, 2)))
    (panel := user.panel()).count_objects()
    done(user, panel)
    panel.open("cells", "table")
    user.qtbot.wait(200)
    body = panel.scroll_area.widget()
    assert panel.scroll_area.verticalScrollBar().maximum() == 0
    assert body.heightForWidth(body.width()) == body.height()


def test_the_image_that_is_worked_on_comes_into_view(user, discs):
    nuclei = user.viewer.add_image(discs()[0], name="DNA")
    cells = user.viewer.add_image(discs(radius=13)[0], name="actin")
    beside = user.viewer.add_image(discs()[0], translate=(0, 200))
    panel = user.panel()
    panel.find.inputs.image.value, panel.objects.inputs.measured.value = nuclei, [cells]
    user.run(panel.find)
    assert nuclei.visible and beside.visible and not cells.visible
    panel.objects.find_cells()
    assert "choose a Cell stain" in panel.objects.cells_note.value and not panel.busy
    panel.objects.measurements.fields["cell_channel"].value = "actin"
    assert cells.visible and not panel.objects.cells_note.value


def test_load_settings_also_opens_a_model(user, discs, tmp_path):
    user.viewer.add_image(image := discs()[0])
    io.save_model(path := tmp_path / "model.json", engine.fit(image, 3))
    user.load_settings(path)
    user.run(find := user.open("Find"))
    assert find.status.value.startswith("3 classes")
