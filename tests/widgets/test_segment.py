import gc
import json
import tempfile

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from qtpy.QtWidgets import QApplication

from napari_fcm import engine
from napari_fcm.cli import main
from napari_fcm.io.settings import load_settings
from napari_fcm.widgets.layers import arrays
from napari_fcm.widgets.panels.segment import open_method


def replay(user, widget):
    """The labels that the copied script gives."""
    widget.copy_button.native.click()
    names = {"viewer": user.viewer}
    exec(QApplication.clipboard().text(), names)
    return np.asarray(names["labels"])


def test_a_newcomer_sees_image_classes_and_run(user, steps):
    image, _ = steps()
    user.viewer.add_image(image, name="cells")
    widget, layer = user.segment()
    assert layer.name == "cells labels"
    np.testing.assert_array_equal(layer.data, engine.segment(image, 2).labels)
    assert widget.inputs.image.visible and widget.inputs.classes.visible and widget.run_button.visible
    assert not any(w.visible for w in (widget.method.choice, widget.inputs.mask, widget.cancel_button))
    assert all(field.tooltip for field in widget.method.parameters)


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_every_output_sits_on_a_rotated_anisotropic_stack(user, steps):
    image, _ = steps((5, 24, 30))
    affine = np.eye(4)
    affine[:3] = [[0.8, 0.6, 0, 3], [-0.6, 0.8, 0, -2], [0, 0, 1, 9]]
    place = {"scale": (4, 0.5, 0.5), "translate": (1, 2, 3), "rotate": 30, "affine": affine}
    source = user.viewer.add_image(image, units="um", axis_labels=tuple("zyx"), metadata={"id": 7}, **place)
    widget = user.open("Find", "bcfcm")
    widget.inputs.classes.value = 2
    for box in widget.extras.values():
        box.value = True
    user.run(widget)
    result = engine.segment(image, 2, "bcfcm", spacing=(4, 0.5, 0.5))
    expected = {
        "labels": result.labels,
        "memberships": result.memberships,
        "fractions": result.fractions,
        "uncertainty": engine.uncertainty(result.memberships),
        "bias field": result.bias_field,
        "corrected": result.corrected(image),
    }
    for name, data in expected.items():
        layer = user.viewer.layers[f"image bcfcm {name}"]
        np.testing.assert_array_equal(layer.data, data)
        user.assert_on(layer, source)
        assert layer.affine is not source.affine
        assert layer.metadata["id"] == 7
        assert json.loads(json.dumps(layer.metadata["napari_fcm"]))["parameters"]["spacing"] == [4, 0.5, 0.5]
    assert source.metadata == {"id": 7}
    assert widget.inputs.image.choices == (user.viewer.layers["image bcfcm corrected"], source)


def test_memberships_sit_on_a_sheared_flipped_layer(user, steps):
    source = user.viewer.add_image(steps((4, 20, 20))[0], scale=(2, -1, 1), shear=(0, 0, 0.4))
    widget = user.open("Find", "fcm")
    widget.extras["memberships"].value = widget.extras["bias field"].value = True
    user.run(widget)
    user.assert_on(user.viewer.layers[1], source)
    assert "No bias field layer" in widget.status.value


@pytest.mark.parametrize(
    ("shape", "labels", "role", "axes"),
    [
        ((3, 20, 20), None, "slice by slice", "TYX"),
        ((2, 3, 20, 20), None, None, "TZYX"),
        ((3, 1, 20, 20), None, None, "ZTYX"),
        ((3, 2, 20, 20), "zcyx", None, "ZCYX"),
        ((3, 2, 20, 20), "ztyx", None, "ZTYX"),
    ],
)
def test_leading_axes(user, steps, shape, labels, role, axes):
    image, truth = steps(shape)
    user.viewer.add_image(image, axis_labels=labels and tuple(labels))
    widget = user.open("Find")
    widget.inputs.classes.value = 2
    assert len(widget.inputs.main.role_fields) == len(shape) - 2
    user.until(lambda: all(field.visible for field in widget.inputs.main.role_fields.values()))
    if role:
        widget.inputs.main.role_fields[0].value = role
    user.run(widget)
    layer = user.viewer.layers[-1]
    assert layer.metadata["napari_fcm"]["parameters"]["axes"] == axes
    assert layer.data.shape == shape and np.mean(layer.data == truth) > 0.98


def test_rgba(user, steps):
    image = np.stack([steps(seed=seed)[0] for seed in range(4)], -1).clip(0, 255).astype(np.uint8)
    source = user.viewer.add_image(image, rgb=True, scale=(2, 2))
    widget, layer = user.segment()
    user.assert_on(layer, source)
    np.testing.assert_array_equal(layer.data, engine.segment(image, 2).labels)
    np.testing.assert_array_equal(replay(user, widget), layer.data)


def test_multiscale_is_segmented_at_full_resolution(user, steps):
    image, _ = steps()
    user.viewer.add_image([image, image[::2, ::2]], multiscale=True)
    widget, layer = user.segment()
    np.testing.assert_array_equal(layer.data, engine.segment(image, 2).labels)
    np.testing.assert_array_equal(replay(user, widget), layer.data)


@pytest.mark.parametrize("wrap", [lambda a: da.from_array(a, 16), zarr.array, lambda a: a.astype(">f4")])
def test_small_lazy_and_big_endian_layers_give_plain_labels(user, steps, wrap):
    image, _ = steps()
    user.viewer.add_image(wrap(image))
    widget, layer = user.segment()
    assert isinstance(layer.data, np.ndarray)
    np.testing.assert_array_equal(layer.data, engine.segment(image, 2).labels)
    np.testing.assert_array_equal(replay(user, widget), layer.data)


@pytest.mark.parametrize("keep_lazy", [False, True])
def test_a_large_lazy_layer_takes_the_dask_path(user, steps, monkeypatch, keep_lazy):
    monkeypatch.setattr(arrays, "LOAD_LIMIT", 1000)
    given, segment = [], engine.segment
    monkeypatch.setattr(engine, "segment", lambda image, **kw: given.append(image) or segment(image, **kw))
    image, truth = steps((6, 40, 48))
    user.viewer.add_image(zarr.array(image, chunks=(3, 20, 48)), name="big")
    widget = user.open("Find")
    widget.inputs.classes.value = 2
    widget.keep_lazy.value, widget.extras["uncertainty"].value = keep_lazy, True
    user.run(widget)
    labels, doubt = user.viewer.layers["big labels"], user.viewer.layers["big uncertainty"]
    assert all(isinstance(array, da.Array) for array in (given[0].data, labels.data, doubt.data))
    assert not doubt.visible
    assert np.mean(np.asarray(labels.data) == truth) > 0.99
    np.testing.assert_array_equal(replay(user, widget), labels.data)


def test_a_large_multiscale_layer_gets_a_pyramid_that_cleans_up(user, steps, monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "LOAD_LIMIT", 1000)
    monkeypatch.setattr(arrays, "TILE", 16)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    image, truth = steps((45, 50))
    user.viewer.add_image([da.from_array(image, 20), da.from_array(image[::2, ::2])], multiscale=True)
    widget, layer = user.segment()
    assert [level.shape for level in layer.data] == [(45, 50), (23, 25), (12, 13)]
    np.testing.assert_array_equal(layer.data[2], np.asarray(layer.data[0])[::4, ::4])
    user.run(measure := user.open("Classes"))
    np.testing.assert_allclose(measure.table.columns["pixels"], np.bincount(truth.ravel())[1:], atol=10)
    (first,) = tmp_path.iterdir()
    user.run(widget)
    user.until(lambda: gc.collect() >= 0 and not first.exists())


def test_further_channels_and_a_mask(user, steps):
    across, down = steps((40, 40))[0], steps((40, 40), seed=1)[0].T
    second = user.viewer.add_image(down, name='it\'s "green"')
    mask = user.viewer.add_labels(np.pad(np.ones((32, 32), np.uint8), 4))
    user.viewer.add_image(across)
    widget, layer = user.segment(4, channels=[second], mask=mask)
    expected = engine.segment(np.stack([across, down], -1), 4, mask=mask.data, axes="YXC").labels
    np.testing.assert_array_equal(layer.data, expected)
    assert len(np.unique(layer.data)) == 5
    np.testing.assert_array_equal(replay(user, widget), expected)


def test_a_mask_on_another_grid_is_refused(user, steps):
    image, truth = steps()
    mask = user.viewer.add_labels(truth, scale=(2, 2), translate=(0, 6))
    user.viewer.add_image(image, scale=(2, 2))
    widget = user.open("Find")
    widget.inputs.mask.value = mask
    user.run(widget, error="does not lie on")
    mask.data = truth[1:]
    user.run(widget, error="has shape (39, 48)")


def test_one_channel_of_a_stack(user, steps):
    image, truth = steps((3, 20, 30))
    stack = np.stack([image[:, :, ::-1] * 5, image], axis=1)
    source = user.viewer.add_image(stack, axis_labels=tuple("zcyx"))
    widget = user.open("Find", "bcfcm")
    widget.inputs.channel.value = 1
    for box in widget.extras.values():
        box.value = True
    user.run(widget)
    labels = user.viewer.layers[-1]
    assert np.mean(labels.data == truth[:, None]) > 0.99 and widget.inputs.channel.visible
    np.testing.assert_array_equal(replay(user, widget), labels.data[:, 0])
    widget.inputs.channel.value = None
    user.run(widget)
    for layer in user.viewer.layers:
        assert layer.data.shape[-4:] == stack.shape
        user.assert_on(layer, source)


def test_classes_start_at_two_unless_the_image_is_a_scan(user, steps):
    user.viewer.add_image(steps()[0])
    widget = user.open("Find")
    assert widget.inputs.n_clusters == 2 and not widget.inputs.channel.visible
    widget.inputs.image.value = user.viewer.add_image(steps()[0], units="mm")
    assert widget.inputs.n_clusters == 3
    widget.inputs.classes.value = 4
    widget.inputs.image.value = user.viewer.layers[0]
    assert widget.inputs.n_clusters == 4


@pytest.mark.parametrize("background", [1, 2])
def test_the_background_is_clear(user, discs, background):
    user.viewer.add_image(discs()[0] if background == 1 else 2000 - discs()[0])
    widget, layer = user.segment()
    assert layer.data[0, 0] == background
    assert (layer.get_color(background)[3], layer.get_color(3 - background)[3]) == (0, 1)
    widget.clear_background.value = False
    assert layer.get_color(background)[3] == 1


def test_settings_round_trip_and_drive_the_command_line(user, steps, tmp_path):
    image, _ = steps((3, 30, 30), 3)
    user.viewer.add_image(image)
    widget = user.open("Find")
    widget.method.choice.value = "fcm_s1"
    widget.method.parameters["m"].value, widget.method.parameters["tol"].value = "1.2345678", "1e-7"
    widget.inputs.main.role_fields[0].value = "time"
    widget.method.centres.value, widget.method.fixed.value = "90, 210, 290", False
    user.save_settings(path := tmp_path / "a.json")
    user.run(widget)
    first = user.viewer.layers.pop()
    tifffile.imwrite(stack := tmp_path / "stack.tif", image, photometric="minisblack")
    command = CliRunner().invoke(
        main, ["segment", str(stack), "--out", str(tmp_path / "out"), "--settings", str(path)]
    )
    assert command.exit_code == 0, command.output
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out" / "stack_labels.tif"), first.data)
    np.testing.assert_array_equal(engine.segment(image, **load_settings(path)).labels, first.data)
    user.close(widget)
    widget = user.open("Find")
    user.load_settings(path)
    user.run(widget)
    assert user.viewer.layers[-1].metadata == first.metadata
    assert first.metadata["napari_fcm"]["parameters"]["m"] == 1.2345678
    other = open_method("flicm", user.viewer)
    other.load_settings(path)
    assert "are for fcm_s1" in other.status.value
    path.write_text("{")
    assert "not valid JSON" in user.load_settings(path)


def test_errors_are_one_line(user):
    widget = user.open("Find")
    user.run(widget, error="no layer to use as Image")
    user.viewer.add_image(np.full((9, 9), np.nan))
    user.run(widget, error="only NaN")
    for text, message in [("1", "Fuzziness must be greater than 1"), ("two", "Fuzziness must be a number")]:
        widget.method.parameters["m"].value = text
        user.run(widget, error=message)
    assert "\n" not in widget.status.value and widget.run_button.visible


def test_renaming_keeps_the_choice(user, steps):
    first = user.viewer.add_image(steps()[0])
    widget = user.open("Find")
    user.viewer.add_image(steps()[0])
    first.name = "renamed"
    assert widget.inputs.image.value is first and widget.inputs.image.current_choice == "renamed"


@pytest.mark.parametrize(("channels", "wrap"), [(False, da.from_array), (True, np.asarray)])
def test_a_mask_is_where_it_is_finite_and_not_zero(user, steps, channels, wrap):
    image, truth = steps()
    values, inside = np.zeros(image.shape, np.float32), np.zeros(image.shape, bool)
    values[:10], values[10:20], values[20:25], values[25:30], inside[:20] = -1, 0.5, np.inf, np.nan, True
    if channels:  # What is marked on any channel counts.
        image, values = np.stack([image, image]), np.stack([values, np.where(values > 0, np.nan, 0)])
    options = {"axis_labels": tuple("cyx"[-image.ndim :]), "contrast_limits": (0, 1)}
    mask = user.viewer.add_image(wrap(values), **options)
    user.viewer.add_image(image, **options)
    widget, layer = user.segment(mask=mask)
    np.testing.assert_array_equal(layer.data, np.broadcast_to(truth * inside, image.shape))
    np.testing.assert_array_equal(replay(user, widget), truth * inside)
