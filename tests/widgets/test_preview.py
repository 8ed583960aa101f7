import dask.array as da
import numpy as np
import pytest

from napari_fcm import engine
from napari_fcm.widgets.layers import plane


def previewed(user, widget):
    widget.preview.checkbox.value = True
    user.until(lambda: not widget.preview.busy)
    assert widget.preview.note.value == ""
    return widget.preview.layer


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
@pytest.mark.parametrize("tilt", [0, 0.1])
def test_it_follows_the_plane_on_screen_and_the_parameters(user, tilt):
    image = np.full((6, 30, 40), 10.0) + np.random.default_rng(0).random((6, 30, 40))
    for z in range(6):
        image[z, :, 5 * z + 5 :] += 100
    affine = np.eye(4)
    affine[:2, :2] = [[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]]
    source = user.viewer.add_image(da.from_array(image), scale=(3, 1, 1), translate=(5, 0, 2), affine=affine)
    widget = user.open("Find")
    widget.inputs.classes.value = 2
    for step in (2, 3):
        user.viewer.dims.set_current_step(0, step)
        layer = previewed(user, widget)
        on_screen = source._slice.image.raw  # What napari really shows has no public name.
        np.testing.assert_array_equal(layer._slice.image.raw, 1 + (on_screen > 50))
        user.assert_on(layer, source)
    widget.method.choice.value, widget.inputs.classes.value = "fcm", 3
    assert previewed(user, widget) is layer and layer.data.max() == 3
    assert user.viewer.layers.selection.active is source and layer not in widget.inputs.mask.choices


def test_a_side_view_with_a_mask_and_channels(user, steps):
    image, truth = steps((12, 2, 10, 24))
    mask = user.viewer.add_labels((np.indices(image.shape)[0] > 2).astype(np.uint8))
    user.viewer.add_image(image, axis_labels=tuple("zcyx"))
    user.viewer.dims.order = (1, 2, 0, 3)
    widget = user.open("Find")
    widget.inputs.classes.value, widget.inputs.mask.value = 2, mask
    assert np.mean(previewed(user, widget).data == truth * mask.data) > 0.98


def test_a_huge_multiscale_plane_uses_a_coarser_level(user, steps, monkeypatch):
    monkeypatch.setattr(plane, "MOST_PIXELS", 500)
    image, truth = steps()
    mask = user.viewer.add_labels(np.pad(np.ones((20, 48), np.uint8), [(20, 0), (0, 0)]))
    user.viewer.add_image([image, image[::2, ::2]], multiscale=True)
    widget = user.open("Find")
    widget.inputs.classes.value, widget.inputs.mask.value = 2, mask
    layer = previewed(user, widget)
    assert np.mean(layer.data == (truth * mask.data)[::2, ::2]) > 0.98
    np.testing.assert_allclose(layer.data_to_world((19.5, 23.5)), (39.5, 47.5))


@pytest.mark.parametrize("end", ["untick", "run", "close", "delete"])
def test_the_layer_goes_when_it_is_done_with(user, steps, end):
    user.viewer.add_image(steps()[0])
    widget = user.open("Find")
    layer = previewed(user, widget)
    {
        "untick": widget.preview.checkbox.native.click,
        "run": lambda: user.run(widget),
        "close": lambda: user.close(widget),
        "delete": lambda: user.viewer.layers.remove(layer),
    }[end]()
    assert layer not in user.viewer.layers and not widget.preview.checkbox.value


def test_a_blank_plane_empties_the_preview_and_says_why(user, steps):
    user.viewer.add_image(np.stack([steps()[0], np.zeros((40, 48))]))
    user.viewer.dims.set_current_step(0, 0)
    widget = user.open("Find")
    widget.method.parameters["detect_empty"].value = False  # Otherwise the plane is one class, and no error.
    layer = previewed(user, widget)
    user.viewer.dims.set_current_step(0, 1)
    user.until(lambda: not widget.preview.busy)
    assert "constant" in widget.preview.note.value and not layer.data.any()


def test_the_histogram_marks_the_centres_of_the_frame_on_screen(user, steps, monkeypatch):
    image, _ = steps()
    user.viewer.add_image(np.stack([image, image / 2]), axis_labels=tuple("tyx"))
    marked, curves = [], engine.membership_curves
    monkeypatch.setattr(engine, "membership_curves", lambda x, v, m: marked.append(v) or curves(x, v, m))
    widget, _ = user.segment()
    widget.folds["preview"].expanded = True
    for frame, centres in enumerate([(100, 200), (50, 100)]):
        user.viewer.dims.set_current_step(0, frame)
        user.until(lambda: not widget.plot.worker.busy)
        np.testing.assert_allclose(marked[-1], centres, atol=3)
    assert not widget.plot.native.pixmap().isNull()
