"""From a box of corrected objects to a model, and on to a batch."""

import csv

import numpy as np
import pytest
import tifffile
from scipy import spatial

from napari_fcm import engine, io


def walled(seed=0):
    """64 cells that only their walls tell apart, in an empty margin, and their truth."""
    rng = np.random.default_rng(seed)
    centres = np.mgrid[24:140:16, 24:140:16].reshape(2, -1).T + rng.uniform(-3, 3, (64, 2))
    distance, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices((160, 160)), 0, -1), 2)
    truth = (nearest[..., 0] + 1) * (distance[..., 0] < 13)
    to_wall = np.minimum(np.diff(distance)[..., 0] / 2, abs(distance[..., 0] - 13))
    return rng.normal(100 + 25 * (truth > 0) + 80 * np.exp(-(to_wall**2) / 2), 6).astype(np.uint16), truth


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("ab"):
        tifffile.imwrite(tmp_path / "in" / f"{name}.tif", walled(seed)[0])
    return tmp_path / "in"


def open_form(user):
    user.open("Find").inputs.classes.value = 2
    user.open("Objects")
    form = user.panel().examples
    form.fold.expanded = True
    return form


def draw_box(user, form, first, last):
    form.box_button.native.click()
    user.wait(form)
    user.qtbot.wait(50)  # The dock takes its room from the canvas.
    user.viewer.fit_to_view(margin=0.2)
    user.drag(form.marks.objects, first, np.add(first, last) / 2, last)
    user.until(lambda: form.tools.tool)
    return form.marks


def test_one_box_gives_a_model_that_a_batch_applies_with_the_same_table(user, folder, tmp_path):
    user.viewer.open(folder / "a.tif")
    form, truth = open_form(user), walled()[1]
    step = user.panel().objects
    marks = draw_box(user, form, (2.5, 2.5), (80.5, 80.5))
    before = step.layer.data.copy()
    box = np.zeros(truth.shape, bool)
    box[3:81, 3:81] = True
    np.testing.assert_array_equal(marks.objects.data > 0, (before > 0) & box)
    marks.objects.data_setitem(box.nonzero(), truth[box])
    user.run(form)
    assert "on 1 image" in form.status.value and len(step.table.columns["label"]) == 64
    assert step.layer.visible and not marks.objects.visible

    step.table.export(tmp_path / "viewer.csv")
    user.wait(step)
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch)
    ours = [{k: v for k, v in row.items() if k != "layer"} for row in rows(tmp_path / "viewer.csv")]
    theirs = rows(tmp_path / "out" / "objects.csv")
    assert [{key: row[key] for key in ours[0]} for row in theirs if row["file"].endswith("a.tif")] == ours
    assert sum(row["file"].endswith("b.tif") for row in theirs) == 64


def test_boxes_and_strokes_on_two_images_are_saved_and_come_back(user, folder, tmp_path):
    images = [user.viewer.open(folder / name)[0] for name in ("a.tif", "b.tif")]
    form, find = open_form(user), user.open("Find")
    form.from_result.value = False
    for seed, image in enumerate(images):
        find.inputs.image.value = image
        marks = draw_box(user, form, (2.5, 2.5), (60.5, 60.5))
        assert form.tools.tool == "add" and not marks.objects.data.any()
        if seed == 0:
            user.run(form, error="no box holds an object")
        marks.objects.data[:70, :70] = walled(seed)[1][:70, :70]
    user.run(form)
    form.brushes["Background"].native.click()
    user.drag(marks.strokes, (155, 20), (155, 100))
    user.run(form)
    find.save_model(tmp_path / "model.json")
    user.wait(find)
    model = io.load_model(tmp_path / "model.json")
    for seed, examples in enumerate(model.examples):
        expected = np.full((160, 160), -1)
        expected[3:61, 3:61] = walled(seed)[1][3:61, 3:61]
        np.testing.assert_array_equal(examples.to_array(), expected)
    np.testing.assert_array_equal(model.strokes[1].to_array(), marks.strokes.data)
    objects = engine.segment(walled(1)[0], model=model).objects
    np.testing.assert_array_equal(user.panel().objects.layer.data, objects)

    user.viewer.window.remove_dock_widget("all")
    user.viewer.layers.clear()
    user.viewer.open(folder / "a.tif")
    form, find = open_form(user), user.open("Find")
    find.open_model(tmp_path / "model.json")
    assert "also taught on b.tif" in form.note.value and len(form.marks.boxes.data) == 1
    user.viewer.open(folder / "b.tif")
    assert not form.note.value and not find.teach.add_button.enabled
    user.run(form)
    again = find.teach.opened
    assert [each.source for each in again.examples] == ["a.tif", "b.tif"]
    np.testing.assert_array_equal(engine.segment(walled(1)[0], model=again).objects, objects)


@pytest.mark.parametrize("axis", ["t", "z", "c"])
def test_a_box_lies_on_one_plane_and_takes_in_more_objects_as_it_grows(user, discs, axis):
    image = np.stack([discs(seed=seed)[0] for seed in range(5)])
    user.viewer.add_image(image, axis_labels=(axis, "y", "x"), scale=(1, 0.5, 0.5), translate=(0, 9, 9))
    form = open_form(user)
    if axis == "c":
        user.open("Find").inputs.channel.value = 1
    marks = draw_box(user, form, (0.5, 0.5), (31.5, 47.5))
    first = marks.objects.data[2].copy()
    corners = marks.boxes.data[0].copy()
    corners[corners[:, 2] > 40, 2] = 95.5
    marks.boxes.data = [corners]
    user.until(lambda: marks.objects.data[2, 16, 80])
    marked = marks.examples("").to_array()
    plane = marked if axis == "c" else marked[2]
    assert (marked >= 0).sum() == (plane[1:32, 1:96] >= 0).sum() == 31 * 95
    assert np.unique(plane).tolist() == [-1, 0, 1, 2, 3] and plane[16, 52] == first[16, 44]
