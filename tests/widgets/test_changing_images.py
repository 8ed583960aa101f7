"""Nothing that belongs to one image outlives it, or acts where the user cannot see it."""

import numpy as np
import pytest
import tifffile

from napari_fcm import io


def left_half(image):
    return np.broadcast_to(np.arange(image.shape[-1]) < image.shape[-1] // 2, image.shape).astype(np.uint8)


def test_a_mask_stays_with_its_image(user, discs):
    image = discs()[0]
    mask = user.viewer.add_labels(left_half(image))
    second, first = (user.viewer.add_image(discs(seed=seed)[0]) for seed in (1, 0))
    segment, _ = user.segment(mask=mask)
    assert segment.inputs.more.note.visible and "Mask" in segment.inputs.more.note.value
    split = user.open("Objects")
    for layer, count in (second, 12), (first, 6):
        segment.inputs.image.value = layer
        assert ("Mask" in segment.inputs.more.note.value) == (layer is first)
        user.run(segment)
        user.run(split)
        assert len(split.table.columns["label"]) == count


@pytest.mark.parametrize("name", ["Find", "Compare methods", "Noise sweep"])
def test_each_image_has_its_own_further_layers(user, steps, name):
    image, truth = steps()
    labels = user.viewer.add_labels(truth)
    further, second, first = (user.viewer.add_image(image) for _ in range(3))
    widget = user.open(name)
    own = widget.inputs.priors if name == "Find" else widget.reference
    fields = widget.inputs.mask, widget.inputs.channels, own
    for field in fields:
        field.choose([labels, further])
    chosen = [field.chosen() for field in fields]
    assert all(chosen)
    widget.inputs.image.value = second
    assert not any(field.chosen() for field in fields)
    widget.inputs.image.value = first
    assert [field.chosen() for field in fields] == chosen


def test_the_channel_follows_its_name(user, steps, tmp_path):
    layers = []
    for names in ["GFP", "DAPI"], ["DAPI", "GFP"]:
        path = tmp_path / f"{names[0]}.ome.tif"
        tifffile.imwrite(path, steps((2, 20, 20))[0], metadata={"axes": "CYX", "Channel": {"Name": names}})
        layers += user.viewer.open(path)
    form = user.open("Find").inputs
    form.channel.value = 0
    form.image.value = layers[0]
    assert (form.channel.value, form.channel.current_choice) == (1, "DAPI")


def test_what_evaluate_is_given_stays_with_the_results_of_one_image(user, discs):
    image, inside = discs()
    truth, other = (user.viewer.add_labels(inside.astype(np.uint8)) for _ in range(2))
    user.viewer.add_image(image)
    user.segment()
    _, objects = user.split()
    evaluate = user.open("Evaluate")
    evaluate.reference.value = evaluate.mask.value = truth
    evaluate.inputs.labels.value = objects
    assert evaluate.reference.value is evaluate.mask.value is truth
    evaluate.inputs.labels.value = other
    assert evaluate.reference.value is evaluate.mask.value is evaluate.inputs.image.value is None


def test_channel_names_stay_with_their_image(user, steps):
    second, _ = (user.viewer.add_image(steps((2, 20, 20))[0], axis_labels=tuple("cyx")) for _ in range(2))
    segment, _ = user.segment()
    measure = user.open("Classes")
    measure.inputs.names.value = "DAPI, GFP"
    segment.inputs.image.value = second
    user.run(segment)
    user.run(measure)
    assert "mean_intensity_0" in measure.table.columns


def test_status_lines_and_tables_go_with_their_image(user, discs, tmp_path):
    truth = user.viewer.add_labels(discs()[1].astype(np.uint8))
    user.viewer.add_image(discs(seed=1)[0])
    image = user.viewer.add_image(discs()[0])
    segment, _ = user.segment()
    assert user.save_settings(tmp_path / "a.json").startswith("Saved")
    widgets = [user.open(name) for name in ("Objects", "Classes", "Evaluate", "Noise sweep")]
    sweep = widgets[-1]
    sweep.reference.value, sweep.methods.value, sweep.levels.value = truth, ["fcm"], "0"
    for widget in widgets:
        user.run(widget)
    tables = [widgets[0].table, widgets[1].table, widgets[2].scores, sweep.table]
    assert all(table.columns for table in tables)
    user.viewer.layers.remove(image)
    assert not any(widget.status.value for widget in (user.panel(), segment, *widgets))
    assert not any(table.columns or table.visible for table in tables)
    assert sweep.plot.native.pixmap().isNull()


def test_class_names_go_with_the_last_strokes(user, discs):
    second, first = (user.viewer.add_image(discs(seed=seed)[0]) for seed in range(2))
    widget = user.open("Find")
    widget.teach.add_strokes()
    widget.teach.classes.native.item(1).setText("mitotic")
    widget.teach.keep.value = False
    widget.inputs.image.value = second
    assert widget.folds["teach"].note.value == "In use: strokes on 1 image"
    user.viewer.layers.remove(first)
    assert not widget.teach.classes.names and not widget.folds["teach"].note.value
    widget.inputs.classes.value = 3
    widget.teach.add_strokes()
    assert list(widget.teach.classes.names.values()) == ["class 1", "class 2", "class 3"]
    assert widget.teach.keep.value


def test_a_deleted_mask_no_longer_limits_the_strokes_of_another_image(user, steps, tmp_path):
    image, truth = steps()
    mask = user.viewer.add_labels(left_half(image))
    second, _ = (user.viewer.add_image(image) for _ in range(2))
    widget = user.open("Find")
    widget.inputs.mask.value = mask
    widget.teach.add_strokes()
    widget.teach.keep.value = False
    widget.teach.layer.value.data[5:35, [10, 40]] = 1, 2
    widget.inputs.image.value = second
    user.viewer.layers.remove(mask)
    user.run(widget)
    assert np.mean(user.viewer.layers[-1].data == truth) > 0.95


def test_a_rerun_removes_the_layers_that_it_no_longer_makes(user, steps):
    user.viewer.add_image(steps(classes=3)[0], name="a")
    widget = user.open("Find", "fcm")
    for ticked in True, False:
        for name in "memberships", "fractions":
            widget.extras[name].value = ticked
        user.run(widget)
        if ticked:
            user.viewer.layers["a fcm fractions"].name = "mine"
    assert [layer.name for layer in user.viewer.layers] == ["a", "mine", "a fcm labels"]


def test_the_preview_goes_with_the_last_image(user, steps):
    image = user.viewer.add_image(steps()[0])
    widget = user.open("Find", "fcm")
    widget.preview.checkbox.value = True
    user.until(lambda: widget.preview.layer is not None)
    user.viewer.layers.remove(image)
    assert not user.viewer.layers and not widget.preview.note.value


def test_leave_to_replace_results_holds_for_one_folder_and_one_run(user, discs, tmp_path):
    io.write_image(tmp_path / "a.tif", discs()[0], axes="YX")
    user.viewer.open(tmp_path / "a.tif")
    user.segment()
    batch = user.open("Batch")
    batch.overwrite.value = True
    batch.out.value = tmp_path / "out"
    assert not batch.overwrite.value
    batch.overwrite.value = True
    user.run(batch)
    assert batch.report_button.visible and not batch.overwrite.value
    batch.out.value = tmp_path / "other"
    assert not batch.report_button.visible and not batch.status.value


def test_an_empty_field_says_what_it_does(user):
    split = user.open("Objects")
    shown = {
        name: split.parameters.fields[name].native.placeholderText()
        for name in ("min_size", "max_size", "neck")
    }
    assert shown == {"min_size": "all but specks", "max_size": "no limit", "neck": "0.02"}
    split.parameters.fill({"max_size": 50})
    assert user.open("Find") and user.panel().steps["objects"].note.value == "Set here: Largest object"


def test_the_tiles_of_a_comparison_go_with_their_image(user, steps):
    image = user.viewer.add_image(steps()[0], name="a")
    compare = user.open("Compare methods")
    compare.methods.value = ["fcm"]
    user.run(compare)
    user.viewer.layers.remove(image)
    user.until(lambda: [layer.name for layer in user.viewer.layers] == ["a fcm"])
    assert not compare.table.columns
