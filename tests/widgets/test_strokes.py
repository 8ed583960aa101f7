from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_fcm import engine, io
from napari_fcm.widgets.layers import plane


def textures(seed=0, edge=48):
    """Smooth on the left and rough on the right, with one mean."""
    rough = np.broadcast_to(np.arange(96) >= edge, (80, 96))
    return np.random.default_rng(seed).normal(500, np.where(rough, 80, 8)).astype(np.float32), 1 + rough


def stroke(layer, label, column, rows=range(15, 65, 2), lead=()):
    layer.brush_size = 5
    with layer.block_history():
        for row in rows:
            layer.paint((*lead, row, column), label)


def live(user, widget):
    user.qtbot.wait(5)
    user.until(lambda: not widget.preview.busy)
    assert not widget.preview.note.value.startswith("No preview"), widget.preview.note.value
    return widget.preview.layer.data


def teach(user, unaided=False):
    widget = user.open("Find")
    widget.teach.add_button.native.click()
    widget.teach.keep.value = unaided
    return widget, widget.teach.layer.value


def test_one_click_starts_from_the_unaided_result_and_one_stroke_corrects_it(user, discs):
    image, _ = discs()
    image[70:90, 4:124] = np.random.default_rng(1).normal(2500, 15, (20, 120))  # Bright debris.
    source = user.viewer.add_image(image, scale=(2, 2))
    widget, labels = user.segment()
    unaided = labels.data.copy()
    widget.teach.add_button.native.click()
    strokes = widget.teach.layer.value
    user.assert_on(strokes, source)
    assert user.viewer.layers.selection.active is strokes and strokes.mode == "paint"
    assert widget.teach.classes.names == {1: "class 1", 2: "class 2"}
    np.testing.assert_array_equal(live(user, widget), unaided)
    assert user.viewer.layers[-1] is strokes and strokes.mode == "paint" and not labels.visible
    with strokes.block_history():
        for column in range(10, 60):
            strokes.paint((80, column), 1)
    expected = engine.segment(image, strokes=strokes.data, start=unaided, spacing=(2, 2)).labels
    assert (unaided[80, 10:60] == 2).all() and (expected[80, 10:60] == 1).all()
    np.testing.assert_array_equal(live(user, widget), expected)
    strokes.undo()
    np.testing.assert_array_equal(live(user, widget), unaided)


def test_sensitivity_changes_the_preview_and_is_saved_with_the_model(user, tmp_path):
    user.viewer.add_image(textures()[0])
    widget, strokes = teach(user)
    stroke(strokes, 1, 20)
    stroke(strokes, 2, 75)
    before = np.sum(live(user, widget) == 2)
    widget.teach.sensitivity.value = 0.5
    more = live(user, widget).copy()
    assert np.sum(more == 2) > before
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    assert io.load_model(path).parameters == {"sensitivity": 0.5}
    widget.teach.sensitivity.value = 0
    widget.open_model(path)
    assert widget.teach.sensitivity.value == 0.5
    np.testing.assert_array_equal(live(user, widget), more)


def test_painted_numbers_and_names_reach_layers_and_tables(user):
    image, truth = textures()
    user.viewer.add_image(image, name="a")
    widget, strokes = teach(user)
    widget.teach.class_button.native.click()
    assert strokes.selected_label == 3
    for row, name in [(0, "gap"), (2, "cells")]:
        widget.teach.classes.native.item(row).setText(name)
    stroke(strokes, 1, 20)
    stroke(strokes, 3, 75)
    widget.teach.uncertainty.value = True
    shown = live(user, widget).copy()
    assert np.mean(shown == 2 * truth - 1) > 0.93
    doubt = user.viewer.layers["where to paint"].data
    assert doubt[:, 44:52].mean() > doubt[:, :30].mean()
    user.run(widget)
    layer = user.viewer.layers["a labels"]
    np.testing.assert_array_equal(layer.data, shown)
    assert "where to paint" not in user.viewer.layers and layer.features["class"].tolist() == ["gap", "cells"]
    user.run(measure := user.open("Classes"))
    assert (measure.table.columns["label"].tolist(), measure.table.columns["class"].tolist()) == (
        [1, 3],
        ["gap", "cells"],
    )
    widget.teach.enabled_box.value = False
    user.run(widget)
    np.testing.assert_array_equal(layer.data, engine.segment(image, 2).labels)


def test_strokes_outlast_the_widget(user):
    image, truth = textures()
    user.viewer.add_image(image, name="a")
    widget, strokes = teach(user)
    widget.teach.classes.native.item(0).setText("gap")
    user.close(widget)
    stroke(strokes, 1, 20)
    stroke(strokes, 2, 75)
    user.qtbot.wait(20)
    assert not widget.preview.checkbox.value
    widget = user.open("Find")
    widget.teach.keep.value = False
    user.run(widget)
    assert "gap" in widget.status.value and np.mean(user.viewer.layers["a labels"].data == truth) > 0.93


def test_strokes_on_several_planes_add_up(user):
    images, truths = zip(*(textures(seed, 40 + 8 * seed) for seed in range(3)), strict=True)
    user.viewer.add_image(np.stack(images), axis_labels=tuple("tyx"))
    widget, strokes = teach(user)
    stroke(strokes, 1, 20, lead=(0,))
    user.qtbot.wait(5)
    user.until(lambda: not widget.preview.busy)
    assert widget.preview.note.value.startswith("No preview")
    stroke(strokes, 2, 80, lead=(2,))
    user.viewer.dims.set_current_step(0, 1)
    assert np.mean(live(user, widget)[1] == truths[1]) > 0.93
    user.run(widget)
    user.viewer.dims.set_current_step(0, 2)  # A new plane is no new stroke.
    user.qtbot.wait(20)
    assert widget.preview.layer is None and user.viewer.layers[-1].visible


def test_strokes_on_several_images_are_saved_reopened_and_run_as_a_batch(user, tmp_path):
    (folder := tmp_path / "images").mkdir()
    for seed, name in enumerate("abc"):
        tifffile.imwrite(folder / f"{name}.tif", textures(seed, 40 + 8 * seed)[0])
    second, first = (user.viewer.open(folder / f"{name}.tif")[0] for name in "ba")
    widget, strokes = teach(user)
    stroke(strokes, 1, 20)
    widget.inputs.image.value = second
    widget.teach.add_button.native.click()
    assert not first.visible and not strokes.visible
    stroke(other := widget.teach.layer.value, 2, 75)
    widget.teach.classes.native.item(1).setText("cells")
    user.run(widget)
    taught, painted = user.viewer.layers["b labels"].data, [strokes.data, other.data]
    assert np.mean(taught == textures(1, 48)[1]) > 0.93
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out" / "b_labels.tif"), taught)

    user.viewer.window.remove_dock_widget("all")
    user.viewer.layers.clear()
    user.viewer.open(folder / "b.tif")
    (widget := user.open("Find")).open_model(path)
    assert widget.teach.classes.names[2] == "cells" and "a.tif" in widget.teach.note.value
    user.run(widget)
    np.testing.assert_array_equal(user.viewer.layers["b labels"].data, taught)
    stroke(user.viewer.layers["b strokes"], 1, 10, range(20, 30))
    live(user, widget)
    widget.save_model(path)
    user.wait(widget)
    assert sorted(each.source for each in io.load_model(path).strokes) == ["a.tif", "b.tif"]
    user.viewer.open(folder / "a.tif")
    np.testing.assert_array_equal(user.viewer.layers["a strokes"].data, painted[0])


def test_a_large_plane_is_previewed_around_the_centre_of_the_canvas(user, monkeypatch):
    monkeypatch.setattr(plane, "MOST_PIXELS", 32**2)
    image, _ = textures()
    user.viewer.add_image([image, image[::2, ::2]], multiscale=True)
    widget, strokes = teach(user)
    stroke(strokes, 1, 20)
    stroke(strokes, 2, 75)
    for column, label in [(20, 1), (76, 2)]:
        user.viewer.scene.camera.center = (40, column)
        shown = live(user, widget)
        assert shown.shape == (32, 32) and np.mean(shown == label) > 0.95
        assert widget.preview.layer.data_to_world((16, 16)) == pytest.approx((40, column))


def test_an_unaided_model_keeps_its_classes_on_an_image_that_lacks_one(user, steps, tmp_path):
    image, _ = steps(classes=3)
    user.viewer.add_image(image)
    widget, _ = user.segment(3)
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    widget.inputs.image.value = user.viewer.add_image(image[:, :32])
    widget.open_model(path)
    user.run(widget)
    assert not widget.inputs.classes.native.isEnabled()
    expected = engine.segment(image[:, :32], model=io.load_model(path)).labels
    np.testing.assert_array_equal(user.viewer.layers[-1].data, expected)
    path.write_text("{}")
    widget.open_model(path)
    assert widget.status.value.startswith("Error")


@pytest.mark.parametrize("stacked", [False, True])
def test_prior_maps(user, steps, stacked):
    image, truth = steps()
    image += np.random.default_rng(1).normal(0, 60, image.shape)
    maps = np.stack([np.where(truth == label, 0.9, 0.1) for label in (1, 2)])
    layers = [user.viewer.add_image(each) for each in ([maps] if stacked else maps)]
    user.viewer.add_image(image)
    widget = user.open("Find", "fcm")
    widget.inputs.priors.value = layers
    widget.preview.checkbox.value = True
    expected = engine.segment(image, 2, "fcm", priors=maps).labels
    assert not np.array_equal(expected, engine.segment(image, 2, "fcm").labels)
    np.testing.assert_array_equal(live(user, widget), expected)
    user.run(widget)
    layer, names = user.viewer.layers[-1], {"viewer": user.viewer}
    exec(layer.metadata["napari_fcm"]["script"], names)
    np.testing.assert_array_equal(layer.data, expected)
    np.testing.assert_array_equal(names["labels"], expected)


def test_the_unaided_start_follows_a_change_of_prior_maps(user, steps):
    image, truth = steps()
    shares = np.stack([truth == 1, truth == 2]) * 0.6 + 0.2
    first, second = user.viewer.add_image(shares), user.viewer.add_image(shares[::-1])
    source = user.viewer.add_image(image)
    widget = user.open("Find")
    widget.inputs.image.value, widget.inputs.priors.value = source, [first]
    widget.teach.add_button.native.click()
    np.testing.assert_array_equal(live(user, widget), truth)
    widget.inputs.priors.value = [second]
    np.testing.assert_array_equal(live(user, widget), 3 - truth)


def test_a_model_has_the_channel_of_its_run(user, steps, tmp_path):
    user.viewer.add_image(np.stack([steps()[0], 9 * steps()[0]]), axis_labels=tuple("cyx"))
    widget, _ = user.segment(channel=1)
    widget.inputs.channel.value = 0
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    assert io.load_model(path).channels == (1,)


def test_an_image_keeps_its_axes_while_another_is_chosen(user):
    first = user.viewer.add_image(np.stack([textures(seed)[0] for seed in range(3)]))
    widget = user.open("Find")
    widget.inputs.main.role_fields[0].value = "time"
    widget.inputs.image.value = user.viewer.add_image(first.data.copy())
    assert widget.inputs.main.grid().axes == "ZYX"
    widget.inputs.image.value = first
    assert widget.inputs.main.grid().axes == "TYX"


def test_strokes_stay_on_an_image_that_is_calibrated_or_renamed(user):
    image = user.viewer.add_image(textures()[0])
    widget, strokes = teach(user)
    image.scale, image.translate = (0.3, 0.3), (5, 0)
    user.assert_on(strokes, image)
    user.close(widget)
    image.name, image.scale = "renamed", (2, 2)
    assert user.open("Find").teach.layer.value is strokes
    user.assert_on(strokes, image)


def test_labels_that_are_opened_later_can_be_chosen_as_strokes(user):
    user.viewer.add_image(textures()[0])
    widget = user.open("Find")
    widget.folds["teach"].expanded = widget.teach.more.expanded = True
    user.viewer.add_labels(np.zeros((80, 96), np.uint8))
    user.qtbot.wait(20)
    assert widget.teach.layer.visible


def test_closing_one_of_an_opened_models_images_leaves_the_model_as_it_is(user, tmp_path):
    images = {name: textures(seed)[0] for seed, name in enumerate("ab")}
    painted = np.zeros((2, 80, 96), np.uint8)
    painted[:, 15:65, 20], painted[:, 15:65, 75] = 1, 2
    model = engine.fit(list(images.values()), strokes=list(painted), sources=list(images))
    io.save_model(path := tmp_path / "model.json", model)
    for name, image in images.items():
        user.viewer.add_image(image, name=name)
    (widget := user.open("Find")).open_model(path)
    for name in "a strokes", "a":
        user.viewer.layers.remove(name)
    widget.save_model(again := tmp_path / "again.json")
    user.wait(widget)
    assert io.load_model(again).to_dict() == io.load_model(path).to_dict()
    user.viewer.add_image(images["a"], name="a")
    np.testing.assert_array_equal(user.viewer.layers["a strokes"].data, painted[0])


def test_the_preview_finds_a_models_channels_by_name(user, tmp_path):
    (image, truth), other = textures(), textures(1, 20)[0]
    painted = np.zeros(image.shape, np.uint8)
    painted[15:65, [10, 35]], painted[15:65, [55, 75]] = 1, 2
    model = engine.fit(np.stack([image, other]), strokes=painted, axes="CYX", sources=["elsewhere"])
    io.save_model(path := tmp_path / "m.json", replace(model, described={"channel_names": ["actin", "DNA"]}))
    second, first = user.viewer.add_image(image, name="actin"), user.viewer.add_image(other, name="DNA")
    widget = user.open("Find")
    widget.inputs.image.value = first
    widget.inputs.channels.value = [second]
    widget.open_model(path)
    widget.preview.checkbox.value = True
    shown = live(user, widget).copy()
    user.run(widget)
    assert np.mean(shown == truth) > 0.9
    np.testing.assert_array_equal(shown, user.viewer.layers["DNA labels"].data)


def test_one_tick_turns_deep_features_on_and_an_opened_model_sets_it(user):
    pytest.importorskip("torch")
    pytest.importorskip("huggingface_hub")
    image, _ = textures()
    user.viewer.add_image(image, name="a")
    widget, strokes = teach(user)
    stroke(strokes, 1, 20)
    stroke(strokes, 2, 75)
    classic = live(user, widget).copy()
    widget.teach.deep.native.click()
    model = engine.fit(image, strokes=strokes.data, features="deep")
    expected = engine.segment(image, model=model).labels
    assert (expected != classic).any()
    np.testing.assert_array_equal(live(user, widget), expected)
    widget.teach.deep.native.click()
    np.testing.assert_array_equal(live(user, widget), classic)
    widget.teach.use_model(model)
    assert widget.teach.deep.value
    np.testing.assert_array_equal(live(user, widget), expected)
