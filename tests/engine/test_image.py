"""Every kind of image gives the same result as its array, with the axes and spacing that it states."""

import pickle

import nibabel as nib
import numpy as np
import pytest

import napari_fcm
from napari_fcm import Canvas, Image, evaluate, fit, measure_classes, measure_objects, segment, split_objects
from napari_fcm.batch import Specimen
from napari_fcm.engine import add_noise, centers_from_strokes, grow_objects, noise_sweep
from napari_fcm.io import read_image, write_image

SPACING = [3.0, 0.5, 0.5]
TRUTH = np.ones((6, 24, 28), np.uint8)
TRUTH[1:5, 4:14, 5:15] = 2
VOLUME = np.random.default_rng(0).normal(100.0 * TRUTH, 25).astype(np.float32)
PAINTED = TRUTH * (np.arange(24)[:, None] % 4 == 1).astype(np.uint8)


def itk_image(array, spacing):
    itk = pytest.importorskip("SimpleITK")
    image = itk.GetImageFromArray(array)
    image.SetSpacing(spacing[::-1])
    return image


@pytest.fixture(params=["record", "file", "nibabel", "SimpleITK"])
def wrapped(request, tmp_path):
    """The volume as one kind of image, and a function that puts a ZYX array in that kind's order."""
    if request.param == "nibabel":
        return nib.Nifti1Image(VOLUME.T, np.diag([*SPACING[::-1], 1])), np.transpose
    if request.param == "SimpleITK":
        return itk_image(VOLUME, SPACING), np.asarray
    if request.param == "file":
        write_image(tmp_path / "a.ome.tif", VOLUME, axes="ZYX", spacing=SPACING, unit="mm")
        return read_image(tmp_path / "a.ome.tif"), np.asarray
    return Image(VOLUME, "ZYX", SPACING, unit="mm"), np.asarray


def test_segment_keeps_the_axes_and_spacing(wrapped):
    image, turn = wrapped
    result, expected = segment(image, 2, "flicm"), segment(VOLUME, 2, "flicm", spacing=SPACING)
    assert dict(zip(result.axes, result.parameters["spacing"], strict=True)) == {"Z": 3, "Y": 0.5, "X": 0.5}
    np.testing.assert_array_equal(result.memberships[0], turn(expected.memberships[0]))
    assert not np.array_equal(expected.memberships, segment(VOLUME, 2, "flicm").memberships)
    np.testing.assert_array_equal(result.corrected(image), turn(VOLUME))


def test_the_other_calls_take_it_too(wrapped):
    image, turn = wrapped
    objects = split_objects(turn(TRUTH == 2), image)
    assert measure_objects(objects, image)["volume"].tolist() == [300]
    assert measure_classes(turn(TRUTH), image)["volume"][1] == 300
    assert grow_objects(objects, image).max() == 1
    assert evaluate(turn(TRUTH), image=image) == pytest.approx(evaluate(TRUTH, image=VOLUME), rel=0.05)
    assert centers_from_strokes(image, turn(PAINTED)) == pytest.approx([100, 200], abs=5)
    assert add_noise(image, gaussian_var=0.01, rng=0).shape == turn(VOLUME).shape
    assert noise_sweep(image, turn(TRUTH), ["frfcm"], levels=[0], n_clusters=2)["accuracy"][0] > 0.95


def test_a_model_counts_in_micrometres_whatever_the_unit(wrapped):
    image, turn = wrapped
    model = fit(image, strokes=turn(PAINTED))
    assert model.spacing == (3000, 500, 500)
    same = Image(VOLUME, "ZYX", [3000, 500, 500], unit="um")
    np.testing.assert_array_equal(turn(segment(same, model=model).labels), segment(image, model=model).labels)
    with pytest.raises(ValueError, match="Check spacing"):
        segment(Image(VOLUME, "ZYX", SPACING, unit="um"), model=model)


def test_arguments_replace_what_the_image_says(wrapped):
    image, turn = wrapped
    assert segment(image, 2, "fcm", spacing=(1, 2, 3)).parameters["spacing"] == [1, 2, 3]
    planes = segment(image, 2, "fcm", axes="XYT" if turn is np.transpose else "TYX")
    assert planes.parameters["spacing"] == [0.5, 0.5] and planes.centers.shape == (6, 2)


def test_steps_of_one_are_a_calibration_only_with_a_unit_or_as_an_argument():
    image, painted = VOLUME[2], PAINTED[2]
    assert fit(Image(image, "YX", (1, 1)), strokes=painted).spacing is None
    assert fit(Image(image, "YX", (1, 1), unit="µm"), strokes=painted).pixel_size == 1
    assert fit(image, strokes=painted, spacing=(1, 1)).pixel_size == 1


def test_a_record_brings_its_mask_priors_names_and_times():
    mask, series = np.arange(28) < np.full((24, 1), 20), VOLUME[1:3]
    priors = [TRUTH[2] == 2, TRUTH[2] == 1]
    image = Image(series, "TYX", channel_names=["T1"], times=[0, 4.5], mask=mask, priors=priors)
    labels = segment(image, method="fcm").labels
    np.testing.assert_array_equal(labels, segment(series, 2, "fcm", mask, "TYX", priors=priors).labels)
    assert labels[0, 8, 8] == 1 and not labels[..., 20:].any()
    table = measure_classes(labels, image)
    assert table["time"].tolist() == [0, 0, 4.5, 4.5] and "mean_intensity_T1" in table


def test_a_mask_that_lies_elsewhere_is_refused():
    affine = np.diag([0.5, 0.5, 3, 1])
    image, mask = nib.Nifti1Image(VOLUME.T, affine), (TRUTH.T == 2).astype(np.uint8)
    np.testing.assert_array_equal(segment(image, 2, "fcm", nib.Nifti1Image(mask, affine)).labels > 0, mask)
    with pytest.raises(ValueError, match="mask and the image differ in orientation"):
        segment(image, 2, "fcm", nib.Nifti1Image(mask, affine * [-1, 1, 1, 1]))


def test_library_images_agree_with_their_files(tmp_path):
    itk = pytest.importorskip("SimpleITK")
    series = nib.Nifti1Image(np.stack([VOLUME.T] * 2, -1), np.diag([0.5, 0.5, 3, 1]))
    series.header.set_xyzt_units("micron")
    series.to_filename(path := tmp_path / "series.nii")
    colour = np.stack([VOLUME[2], VOLUME[3], VOLUME[0]], -1).clip(0, 255).astype(np.uint8)
    write_image(picture := tmp_path / "colour.png", colour)
    for given, file in (nib.load(path), read_image(path)), (itk.ReadImage(picture), read_image(picture)):
        ours, theirs = napari_fcm.engine.as_image(given), file.to_image()
        assert (ours.axes, list(ours.spacing or ()), ours.unit) == (
            theirs.axes,
            list(theirs.spacing or ()),
            theirs.unit,
        )
        np.testing.assert_array_equal(ours.data, theirs.data)


@pytest.mark.parametrize(("channel_axis", "axes"), [(0, "CZYX"), (1, "ZCYX"), (-1, "ZYXC")])
def test_channel_axis_is_another_way_to_give_axes(channel_axis, axes):
    image = np.stack([VOLUME, -VOLUME[::-1]], channel_axis)
    result = segment(image, 2, "fcm", channel_axis=channel_axis)
    assert result.axes == axes
    np.testing.assert_array_equal(result.labels, segment(image, 2, "fcm", axes=axes).labels)
    assert fit([image], 2, method="fcm", channel_axis=channel_axis).n_channels == 2
    assert Canvas(image, channel_axis=channel_axis).image.axes == axes
    objects = split_objects(TRUTH == 2, image, channel_axis=channel_axis)
    for measure in measure_objects, measure_classes:
        expected = measure(objects, image, axes=axes)
        np.testing.assert_equal(measure(objects, image, channel_axis=channel_axis), expected)


def test_channel_axis_keeps_what_an_image_says_about_its_other_axes():
    contrasts = nib.Nifti1Image(np.stack([VOLUME.T, -VOLUME.T], -1), np.diag([0.5, 0.5, 3, 1]))
    result = segment(contrasts, 2, "fcm", channel_axis=-1)
    assert result.axes == "XYZC" and result.parameters["spacing"] == [0.5, 0.5, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel_axis": 3}, "channel_axis is 3"),
        ({"channel_axis": "C"}, "must be an integer"),
        ({"channel_axis": 0, "axes": "CYX"}, "not both"),
    ],
)
def test_a_wrong_channel_axis_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        segment(VOLUME, 2, "fcm", **arguments)


def test_fit_takes_the_mask_of_a_single_image():
    mask = TRUTH == 2
    expected = fit([VOLUME], 2, method="fcm", masks=[mask]).to_dict()
    assert expected != fit(VOLUME, 2, method="fcm").to_dict()
    for images in VOLUME, [VOLUME]:
        assert fit(images, 2, method="fcm", mask=mask).to_dict() == expected
    with pytest.raises(ValueError, match="give masks"):
        fit([VOLUME, VOLUME], 2, mask=mask)
    with pytest.raises(ValueError, match="not both"):
        fit(VOLUME, 2, mask=mask, masks=mask)


def test_a_canvas_can_be_pickled_after_use():
    canvas = Canvas(VOLUME[2])
    model = fit(canvas, strokes=PAINTED[2])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(canvas)).preview(model)[0], canvas.preview(model)[0]
    )


def test_specimen_is_another_name_for_image():
    assert Specimen is Image
