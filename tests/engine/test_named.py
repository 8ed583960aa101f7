"""An xarray's dimension names and coordinates are honoured."""

import numpy as np
import pytest
import xarray as xr

from napari_fcm.engine import add_noise, centers_from_strokes, disagreement, evaluate, noise_sweep, segment
from napari_fcm.io import read_image, write_image


@pytest.fixture
def image():
    return (
        np.random.default_rng(0).normal(np.arange(20) // 10, 0.1, (5, 20, 20))
        * np.arange(1, 6)[:, None, None]
    )


@pytest.mark.parametrize(
    ("dims", "axes"), [("t y x", "TYX"), ("Z Y X", "ZYX"), ("channel row col", "CYX"), ("time z x", "TZX")]
)
def test_names_give_the_axes(image, dims, axes):
    result = segment(xr.DataArray(image, dims=dims.split()), 2, "fcm")
    assert result.axes == axes
    np.testing.assert_array_equal(result.labels, segment(image, 2, "fcm", axes=axes).labels)


def test_coordinates_give_the_spacing_unless_it_is_given(image):
    coords = {"z": -2.0 * np.arange(5), "y": 0.5 * np.arange(20), "x": 7 + 0.25 * np.arange(20)}
    named = xr.DataArray(image, coords)
    assert segment(named, 2, "fcm").parameters["spacing"] == [2, 0.5, 0.25]
    assert segment(named, 2, "fcm", axes="TYX").parameters["spacing"] == [0.5, 0.25]
    assert segment(named, 2, "fcm", spacing=(1, 1, 1)).parameters["spacing"] == [1, 1, 1]
    assert segment(xr.DataArray(image), 2, "fcm").axes == "ZYX"


def test_a_mask_is_matched_by_name(image):
    mask = np.zeros((20, 20), bool)
    mask[:7] = True
    result = segment(
        xr.DataArray(image, dims=("t", "y", "x")), 2, "fcm", xr.DataArray(mask.T, dims=("x", "y"))
    )
    np.testing.assert_array_equal(result.labels[0] > 0, mask)


@pytest.mark.parametrize(
    ("dims", "coords", "message"),
    [
        ("run y x", {}, "dimension 'run'"),
        ("z y x", {"y": np.arange(20), "x": np.arange(20)}, "but not 'z'"),
        ("t y x", {"y": np.arange(20) ** 2, "x": np.arange(20)}, "not evenly spaced"),
        ("t y x", {d: (d, np.arange(20), {"units": u}) for d, u in (("y", "nm"), ("x", "um"))}, "nm and um"),
    ],
)
def test_what_could_mean_two_things_is_asked(image, dims, coords, message):
    with pytest.raises(ValueError, match=message):
        segment(xr.DataArray(image, coords, dims.split()), 2, "fcm")


def test_priors_are_matched_by_name(image):
    left = np.where(np.arange(20) < 10, 0.9, 0.1) * np.ones((20, 1))
    priors, named = np.stack([1 - left, left]), xr.DataArray(image[0], dims=("y", "x"))
    turned = xr.DataArray(priors.transpose(0, 2, 1), dims=("tissue", "x", "y"))
    expected = segment(image[0], method="fcm", priors=priors).memberships
    for given in turned, list(turned):
        np.testing.assert_array_equal(segment(named, method="fcm", priors=given).memberships, expected)


def test_noise_and_files_take_the_axes(image, tmp_path):
    named = xr.DataArray(image, dims=("t", "y", "x"))
    np.testing.assert_array_equal(
        add_noise(named, bias=0.5, rng=0), add_noise(image, bias=0.5, axes="TYX", rng=0)
    )
    write_image(tmp_path / "series.tif", named)
    assert read_image(tmp_path / "series.tif").axes == "TYX"


def test_references_are_matched_by_name(image):
    named = xr.DataArray(image, dims=("t", "y", "x"))
    truth = xr.DataArray(np.broadcast_to(1 + np.arange(20) // 10, image.shape), dims=named.dims)
    turned, result = truth.transpose("t", "x", "y"), segment(named, 2, "fcm")
    for given in turned, [turned, truth]:
        assert evaluate(result, given, image=named)["accuracy"] == 1
    assert not disagreement(truth, turned, mask=turned[0] == 1).any()
    assert noise_sweep(named, turned, ["fcm"], levels=[0], n_clusters=2)["accuracy"] == [1]
    expected = evaluate(truth.values, image=image, axes="TYX")
    assert evaluate(turned, image=named) == evaluate(truth, image=image) == expected


def test_the_labels_names_leave_room_for_an_images_channels(image):
    labels = np.broadcast_to(1 + np.arange(20) // 10, (20, 20))
    colour = np.moveaxis(image[:3], 0, -1)
    assert evaluate(xr.DataArray(labels, dims=("y", "x")), image=colour) == evaluate(labels, image=colour)


def test_strokes_are_matched_by_name(image):
    strokes = np.zeros((20, 20), int)
    strokes[:, 2], strokes[:, 15] = 1, 2
    found = centers_from_strokes(
        xr.DataArray(image, dims=("c", "y", "x")), xr.DataArray(strokes.T, dims=("x", "y"))
    )
    np.testing.assert_array_equal(found, centers_from_strokes(image, strokes, axes="CYX"))


def test_a_result_matches_other_arrays_to_its_image_by_name(image):
    named = xr.DataArray(image[0], dims=("y", "x"))
    result, truth = segment(named, 2, "fcm"), (named > 0.5).T
    assert evaluate(result, truth)["accuracy"] == 1 and not disagreement(result, truth).any()
    assert evaluate(result, image=named.T) == evaluate(result, image=image[0])
    np.testing.assert_array_equal(result.corrected(named.T), result.corrected(image[0]))
