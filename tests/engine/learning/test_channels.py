"""A model finds its channels by name, and a grey picture that was saved as RGB is a grey image."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from napari_fcm import (
    Canvas,
    Image,
    Model,
    SegmentationWarning,
    evaluate,
    find_spots,
    fit,
    measure_classes,
    measure_objects,
    segment,
    split_objects,
)
from napari_fcm.batch import analyse
from napari_fcm.io import Settings

Y, X = np.indices((64, 64))
NUCLEI, OTHER = (np.hypot(Y % 32 - at, X % 32 - at) < 7 for at in (9, 23))
TRUTH = (1 + NUCLEI).astype(np.uint8)
PAINTED = TRUTH * (Y % 4 == 1)
STAINS = np.random.default_rng(0).normal(50 + 120 * np.array([NUCLEI, OTHER, NUCLEI & OTHER]), 8)
GREY = STAINS[0].clip(0, 255).astype(np.uint8)


def stains(**numbers):
    return Image(STAINS[list(numbers.values())], "CYX", channel_names=list(numbers))


def as_rgb(grey, alpha=False):
    return np.dstack([grey] * 3 + [np.full_like(grey, 255)] * alpha)


@pytest.fixture(scope="module", params=["strokes", "auto", "frfcm"])
def model(request):
    image = stains(DAPI=0, GFP=1)
    if request.param == "strokes":
        return fit(image, strokes=PAINTED)
    return segment(image, 3, request.param).model


@pytest.mark.parametrize(
    "channels", [{"GFP": 1, "DAPI": 0}, {"gfp": 1, "Dapi": 0}, {"GFP": 1, "RFP": 2, "DAPI": 0}]
)
def test_channels_are_found_by_name(model, channels):
    expected, image = segment(stains(DAPI=0, GFP=1), model=model), stains(**channels)
    stored = Model.from_dict(model.to_dict())
    assert stored.channel_names == ("DAPI", "GFP")
    np.testing.assert_array_equal(segment(image, model=stored).labels, expected.labels)
    np.testing.assert_array_equal(Canvas(image).preview(stored)[0], expected.labels)
    np.testing.assert_array_equal(analyse(image, Settings(model=stored)).result.labels, expected.labels)


def test_outputs_follow_the_images_own_order(model):
    expected, turned = stains(DAPI=0, GFP=1), stains(GFP=1, DAPI=0)
    first, second = segment(expected, model=model), segment(turned, model=model)
    np.testing.assert_array_equal(second.centers, first.centers[:, ::-1])
    np.testing.assert_array_equal(second.corrected(turned), first.corrected(expected)[::-1])


def test_one_channel_of_another_name_takes_the_place_that_is_left(model):
    with pytest.warns(SegmentationWarning, match="no channel named GFP, so its channel EGFP"):
        labels = segment(stains(EGFP=1, DAPI=0), model=model).labels
    np.testing.assert_array_equal(labels, segment(stains(DAPI=0, GFP=1), model=model).labels)


@pytest.mark.parametrize(
    ("channels", "unknown"),
    [({"EGFP": 1, "Hoechst": 0}, "DAPI and which is GFP"), ({"EGFP": 1, "RFP": 2, "DAPI": 0}, "GFP")],
)
def test_names_that_could_match_in_two_ways_are_asked_about(model, channels, unknown):
    for run in (lambda image: segment(image, model=model), lambda image: Canvas(image).preview(model)):
        with pytest.raises(ValueError, match=f"not known which is {unknown}: give channel_names"):
            run(stains(**channels))


@pytest.mark.parametrize("answer", [{"channels": ["Hoechst", "EGFP"]}, {"channel_names": ["GFP", "DAPI"]}])
def test_settings_can_answer(model, answer):
    labels = analyse(stains(EGFP=1, Hoechst=0), Settings(model=model, **answer)).result.labels
    np.testing.assert_array_equal(labels, segment(stains(DAPI=0, GFP=1), model=model).labels)


def test_unnamed_channels_go_by_position_and_an_xarray_has_names(model):
    expected = segment(stains(DAPI=0, GFP=1), model=model).labels
    named = xr.DataArray(STAINS[1::-1], {"c": ["GFP", "DAPI"]}, ("c", "y", "x"))
    np.testing.assert_array_equal(segment(named, model=model).labels, expected)
    np.testing.assert_array_equal(segment(STAINS[:2], axes="CYX", model=model).labels, expected)


def test_a_fit_puts_its_images_in_one_order():
    first = stains(DAPI=0, GFP=1)
    expected = fit([first, first], strokes=[PAINTED] * 2).to_dict()
    assert fit([first, Canvas(stains(gfp=1, dapi=0))], strokes=[PAINTED] * 2).to_dict() == expected
    with pytest.raises(ValueError, match="image 1: the model needs the channels DAPI, GFP"):
        fit([first, stains(a=1, b=0)], 2, method="fcm")


def test_a_model_of_one_channel_picks_it():
    model = fit(stains(DAPI=0, GFP=1).with_channels(["DAPI"]), strokes=PAINTED)
    for image in stains(GFP=1, DAPI=0), stains(Hoechst=0):
        assert np.mean(segment(image, model=model).labels == TRUTH) > 0.98


def test_damaged_channel_names_are_refused(model):
    document = model.to_dict()
    document["described"]["channel_names"] = ["DAPI"]
    with pytest.raises(ValueError, match=r"damaged.*channel_names"):
        Model.from_dict(document)


@pytest.mark.parametrize("method", ["auto", "bcfcm"])
@pytest.mark.parametrize("picture", [as_rgb(GREY), as_rgb(GREY, alpha=True), da.from_array(as_rgb(GREY), 32)])
def test_grey_saved_as_rgb_is_segmented_as_grey(picture, method):
    result = segment(picture, 2, method)
    expected = segment(picture[..., 0], 2, method)
    np.testing.assert_array_equal(result.memberships, expected.memberships)
    np.testing.assert_array_equal(result.centers, np.stack([expected.centers] * 3, -1))
    np.testing.assert_array_equal(result.corrected(picture)[..., 2], expected.corrected(picture[..., 0]))
    assert result.model.n_channels == 1 and evaluate(result, TRUTH, image=picture)["accuracy"] > 0.98


def test_grey_saved_as_rgb_takes_centres_of_either_shape():
    expected = segment(GREY, method="fcm", centers=[50, 170], max_iter=0).labels
    for centers in [50, 170], [[50] * 3, [170] * 3], [[40, 50, 60], [160, 170, 180]]:
        labels = segment(as_rgb(GREY), method="fcm", centers=centers, max_iter=0).labels
        np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("how", [{"strokes": [PAINTED] * 2}, {"n_clusters": 2}])
def test_models_pass_between_grey_and_grey_saved_as_rgb(how):
    model = fit([GREY, GREY], **how)
    assert fit([as_rgb(GREY), GREY], **how).to_dict() == model.to_dict()
    expected, picture = segment(GREY, model=model).labels, as_rgb(GREY, alpha=True)
    np.testing.assert_array_equal(segment(picture, model=model).labels, expected)
    np.testing.assert_array_equal(Canvas(picture).preview(model)[0], expected)


def test_a_model_with_three_equal_channels_takes_a_grey_image():
    # Release 0.2 made such models from grey pictures that were saved as RGB.
    model = fit(np.stack([GREY] * 3), strokes=PAINTED, axes="CYX")
    assert model.n_channels == 3
    np.testing.assert_array_equal(
        segment(GREY, model=model).labels, segment(as_rgb(GREY), model=model).labels
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_one_coloured_pixel_makes_a_colour_image(lazy):
    picture = as_rgb(np.tile(GREY, (3, 3)))
    picture[-1, -1, 2] += 1
    assert not Image(da.from_array(picture, 50) if lazy else picture).is_grey


def test_a_grey_picture_among_colour_ones_stays_in_colour():
    colour = np.moveaxis(STAINS, 0, -1)
    model = fit([as_rgb(STAINS[2]), colour], strokes=[None, PAINTED])
    assert model.n_channels == 3 and segment(as_rgb(STAINS[2]), model=model).labels.max() == 1
    with pytest.raises(ValueError, match="fitted on 3 channels, but this image has 1"):
        segment(GREY, model=model)


def test_objects_and_tables_take_it_as_grey():
    picture, objects = as_rgb(GREY), split_objects(NUCLEI, GREY)
    np.testing.assert_array_equal(split_objects(NUCLEI, picture), objects)
    np.testing.assert_array_equal(find_spots(picture), find_spots(GREY))
    np.testing.assert_equal(measure_objects(objects, picture), measure_objects(objects, GREY))
    np.testing.assert_equal(measure_classes(TRUTH, picture), measure_classes(TRUTH, GREY))
    tables = [analyse(Image(*each), Settings(objects={})).tables for each in ((picture, "YXS"), (GREY, "YX"))]
    np.testing.assert_equal(*tables)
