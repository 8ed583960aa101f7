import gc
import weakref

import numpy as np
import pytest
from napari.layers import Layer
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_fcm import io
from napari_fcm.widgets import nifti


def test_a_rerun_updates_its_own_layer(user, steps):
    source = user.viewer.add_image(steps(classes=3)[0])
    widget, layer = user.segment()
    layer.opacity, source.scale = 0.9, (3, 2)
    widget.inputs.classes.value = 3
    user.run(widget)
    assert list(user.viewer.layers) == [source, layer]
    assert (layer.data.max(), layer.opacity) == (3, 0.9)
    assert layer.metadata["napari_fcm"]["parameters"]["n_clusters"] == 3
    user.assert_on(layer, source)


@pytest.mark.parametrize(
    "edit",
    [
        lambda layer: layer.paint((5, 5), 9),
        lambda layer: layer.data.__setitem__((5, 5), 9),
        lambda layer: setattr(layer, "data", np.full_like(layer.data, 9)),
    ],
    ids=["paint", "console", "replace"],
)
def test_edited_labels_are_never_overwritten(user, steps, edit):
    user.viewer.add_image(steps()[0])
    widget, edited = user.segment()
    edit(edited)
    user.run(widget)
    user.run(widget)
    assert edited.data[5, 5] == 9
    assert len(user.viewer.layers) == 3 and user.viewer.layers[-1].data[5, 5] == 1


def test_a_renamed_layer_is_never_overwritten(user, steps):
    user.viewer.add_image(steps(classes=3)[0], name="cells")
    widget, kept = user.segment()
    kept.name = "two classes"
    widget.inputs.classes.value = 3
    user.run(widget)
    user.run(widget)
    assert [layer.name for layer in user.viewer.layers] == ["cells", "two classes", "cells labels"]
    assert (kept.data.max(), user.viewer.layers[-1].data.max()) == (2, 3)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_column_that_the_user_added_survives_a_rerun(user, steps, in_place):
    user.viewer.add_image(steps()[0])
    user.segment()
    user.run(split := user.open("Objects"))
    objects = user.viewer.layers[-1]
    if in_place:
        objects.features["note"] = "mitotic"
    else:
        objects.features = objects.features.assign(note="mitotic")
    user.run(split)
    assert set(objects.features["note"]) == {"mitotic"}
    assert objects in user.viewer.layers and user.viewer.layers[-1] is not objects


def test_a_layer_of_the_same_name_is_not_taken_for_an_output(user, steps):
    theirs = user.viewer.add_labels(np.zeros((40, 48), np.uint8), name="cells labels")
    user.viewer.add_image(steps()[0], name="cells")
    _, layer = user.segment()
    assert layer is not theirs and not theirs.data.any()


def test_each_image_has_its_own_output_and_a_deleted_one_returns(user, steps):
    first = user.viewer.add_image(steps()[0], name="a")
    widget, labels = user.segment()
    widget.inputs.image.value = user.viewer.add_image(steps((20, 20))[0], name="b")
    user.run(widget)
    user.viewer.layers.remove(labels)
    widget.inputs.image.value = first
    user.run(widget)
    assert [layer.name for layer in user.viewer.layers] == ["a", "b", "b labels", "a labels"]


@pytest.mark.parametrize("name", ["Find", "Objects", "Classes", "Compare methods"])
def test_deleted_layers_are_let_go(user, discs, name):
    user.viewer.add_image(discs()[0])
    widget = user.segment()[0]
    if name == "Find":
        widget.folds["preview"].expanded = True
        widget.teach.add_button.native.click()
        widget.teach.layer.value.paint((16, 16), 2)
        user.until(lambda: widget.preview.layer is not None and not widget.preview.busy)
    user.run(user.open(name))
    widget.folds["preview"].expanded = False
    arrays = [weakref.ref(layer.data) for layer in user.viewer.layers]
    user.viewer.layers.clear()
    user.until(lambda: gc.collect() >= 0 and all(array() is None for array in arrays))


def test_objects_are_saved_only_with_their_own_image(user, discs, tmp_path):
    user.viewer.add_image(discs()[0])
    widget = user.segment()[0]
    user.split()
    del user.viewer.layers[1]
    widget.inputs.image.value = user.viewer.add_image(discs()[0])
    user.save_settings(tmp_path / "a.json")
    assert io.read_settings(tmp_path / "a.json").objects is None


def test_a_layer_that_a_run_reads_is_not_replaced_by_it(user, steps):
    user.viewer.add_image(steps()[0])
    widget, labels = user.segment()
    widget.inputs.mask.value, widget.inputs.classes.value = labels, 3
    user.run(widget)
    assert labels.data.max() == 2 and user.viewer.layers[-1] is not labels


def test_the_users_copies_of_temporary_layers_stay(user, steps):
    user.viewer.add_image(steps()[0], name="a")
    compare, segment = user.open("Compare methods"), user.open("Find", "fcm")
    compare.methods.value = ["fcm"]
    user.run(compare)
    copy = user.viewer.add_layer(Layer.create(*user.viewer.layers["under a fcm"].as_layer_data_tuple()))
    compare.side_by_side.value = False
    segment.preview.checkbox.value = True
    user.until(lambda: not segment.preview.busy)
    segment.preview.layer.name = "kept"
    segment.preview.checkbox.value = False
    assert [layer.name for layer in user.viewer.layers] == ["a", "a fcm", copy.name, "kept"]


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_a_name_without_its_ending_replaces_no_file_unasked(user, steps, tmp_path, monkeypatch, answer):
    (path := tmp_path / "mine.json").write_text("mine", encoding="utf-8")
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: True)
    monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(tmp_path / "mine")])
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton[answer])
    user.viewer.add_image(steps()[0])
    user.panel().save_button.native.click()
    user.wait(user.open("Find"))
    assert (path.read_text(encoding="utf-8") == "mine") == (answer == "No")


def test_the_nifti_writer_replaces_no_file_that_was_not_named(user, steps, tmp_path):
    (path := tmp_path / "a.nii.gz").write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        nifti.write_labels(str(tmp_path / "a"), [user.viewer.add_labels(steps()[1]).as_layer_data_tuple()])
    assert path.read_bytes() == b"mine"
