"""A model that is saved in the viewer finds its channels by name, as the command does."""

import numpy as np
import pytest
import tifffile

from napari_fcm import io, segment

Y, X = np.indices((64, 64))
NUCLEI, OTHER = (np.hypot(Y % 32 - at, X % 32 - at) < 7 for at in (9, 23))
STAINS = np.random.default_rng(0).normal(50 + 120 * np.array([NUCLEI, OTHER]), 8).astype(np.uint8)


def write(path, image, names):
    tifffile.imwrite(path, image, ome=True, metadata={"axes": "CYX", "Channel": {"Name": names}})
    return path


def open_both_channels(user, widget, path):
    widget.inputs.image.value = user.viewer.open(path)[0]
    widget.inputs.channel.value = None


def paint(widget):
    widget.teach.add_button.native.click()
    widget.teach.keep.value = False
    strokes = widget.teach.layer.value
    strokes.data = np.broadcast_to((1 + NUCLEI) * (Y % 4 == 1), strokes.data.shape).astype(np.uint8)


@pytest.mark.parametrize("painted", [False, True])
def test_a_saved_model_has_the_names_of_its_channels(user, tmp_path, painted):
    widget = user.open("Find")
    open_both_channels(user, widget, write(tmp_path / "a.ome.tif", STAINS, ["DAPI", "GFP"]))
    widget.inputs.classes.value = 3
    if painted:
        paint(widget)
    user.run(widget)
    labels = next(layer for layer in user.viewer.layers if layer.name.endswith("labels")).data
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    model = io.load_model(path)
    assert model.channel_names == ("DAPI", "GFP")
    swapped = write(tmp_path / "b.ome.tif", STAINS[::-1], ["gfp", "dapi"])
    assert np.mean(segment(io.read_image(swapped), model=model).labels == labels) > 0.99

    user.viewer.layers.clear()
    open_both_channels(user, widget, write(tmp_path / "c.ome.tif", STAINS[::-1], ["EGFP", "DAPI"]))
    widget.open_model(path)
    user.run(widget)
    again = next(layer for layer in user.viewer.layers if layer.name.endswith("labels")).data
    assert np.mean(again == labels) > 0.99


@pytest.mark.parametrize("rgb_first", [False, True])
def test_a_model_passes_between_grey_and_grey_saved_as_rgb(user, tmp_path, rgb_first):
    first, second = (STAINS[0], np.dstack([STAINS[0]] * 3))[:: -1 if rgb_first else 1]
    user.viewer.add_image(first, name="a", rgb=rgb_first)
    paint(widget := user.open("Find"))
    user.run(widget)
    labels = user.viewer.layers["a labels"].data
    widget.save_model(path := tmp_path / "model.json")
    user.wait(widget)
    user.viewer.layers.clear()
    user.viewer.add_image(second, name="b", rgb=not rgb_first)
    widget.open_model(path)
    user.run(widget)
    np.testing.assert_array_equal(user.viewer.layers["b labels"].data, labels)
