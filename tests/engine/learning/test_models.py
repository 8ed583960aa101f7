"""One model for many images without strokes, and prior probabilities."""

import json

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import METHODS, Model, as_image, evaluate, fit, segment
from napari_fcm.engine._run import mosaic
from napari_fcm.engine.learning.sampling import FrameSampler

pytestmark = pytest.mark.filterwarnings("ignore::napari_fcm.engine.SegmentationWarning")


def phases(scenes, seed, levels=(50, 120, 200), present=(1, 2, 3), shape=(96, 96)):
    index = (scenes.truth(seed, shape, 0.6) - 1) * scenes.truth(seed + 50, shape, 0.5)
    truth = np.take(present, index, mode="clip")
    return np.random.default_rng(seed).normal(np.take(levels, truth - 1), 6), truth


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [1, 2])
def test_a_model_gives_its_own_image_the_same_labels(scenes, method, channels):
    image = scenes.cells(0, (64, 64), noise=25)[0] * np.linspace(0.85, 1.15, 64)
    image, axes = (image, "YX") if channels == 1 else (np.stack([image, 900 - 2 * image.T]), "CYX")
    result = segment(image, 2, method, axes=axes)
    model = Model.from_dict(json.loads(json.dumps(result.model.to_dict())))
    again = segment(image, model=model, axes=axes)
    np.testing.assert_array_equal(again.labels, result.labels)
    assert again.parameters["method"] == method
    assert fit(image, 2, method=method, axes=axes).to_dict() == model.to_dict()


@pytest.mark.parametrize("method", METHODS)
def test_a_class_keeps_its_number_where_another_is_missing(scenes, method):
    lots = [
        phases(scenes, seed, present=present)
        for seed, present in enumerate([(1,), (1, 2), (1, 2, 3), (2, 3), (1, 3), (3,)])
    ]
    model = fit([image for image, _ in lots], 3, method=method, names=["pore", "clay", "grain"])
    for image, truth in lots:
        result = segment(image, model=model)
        within = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
        assert np.mean((result.labels == truth)[within]) > 0.99
        assert result.names == ("pore", "clay", "grain") and len(result.memberships) == 3


@pytest.mark.parametrize("method", ["auto", "fcm", "bcfcm"])
def test_each_image_has_its_own_scale_and_an_empty_well_no_objects(scenes, method):
    model = segment(scenes.cells(0)[0], 2, method).model
    image, truth = scenes.cells(1, cover=0.1)
    empty = np.random.default_rng(2).normal(100, 10, image.shape)
    series = np.array([7 * image + 500, image / 3, empty, np.full_like(image, 100)])
    for given in (series, da.from_array(series, chunks=64)):
        labels = np.asarray(segment(given, model=model, axes="TYX").labels)
        assert np.mean(labels[:2] == truth) > 0.99 and np.all(labels[2:] == 1)


@pytest.mark.parametrize("method", ["auto", "bcfcm"])
def test_each_image_has_its_own_shading(scenes, method):
    (first, _), (second, truth) = (phases(scenes, seed, (100, 150, 200), shape=(160, 160)) for seed in (0, 1))
    ramp = np.linspace(0.8, 1.2, 160)
    for model in (
        segment(first * ramp, 3, method).model,
        fit([first * ramp, first * ramp[::-1]], 3, method=method),
    ):
        assert np.mean(segment(second * ramp[:, None], model=model).labels == truth) > 0.97


def test_a_background_that_drifts_is_no_field_of_objects(scenes):
    def field(seed, background):
        image, truth = scenes.cells(seed, cover=0.15, noise=3)
        uneven = np.exp(np.linspace(-1, 0.5, 128)) * (truth == 2) * 100  # Objects from dim to bright.
        return image - 100 * truth + background + uneven, truth

    image, truth = field(1, 160)
    assert np.mean(segment(image, model=segment(field(0, 100)[0], 2).model).labels == truth) > 0.97


@pytest.mark.parametrize(("levels", "exposure"), [((22, 34), 1.3), ((22, 34), 1.45), ((200, 120), 0.7)])
def test_another_exposure_under_uneven_light_is_no_field_of_objects(scenes, levels, exposure):
    def field(seed, exposure):
        truth = scenes.truth(seed, (256, 256), 0.15)
        light = exposure * (1.5 - np.hypot(*np.indices(truth.shape) - 128) / 130)
        image = np.random.default_rng(seed).normal(light * np.take(levels, truth - 1), levels[0] / 30)
        return image, np.argsort(levels)[truth - 1] + 1

    image, truth = field(1, exposure)
    result = segment(image, model=segment(field(0, 1)[0], 2).model)
    assert np.mean(result.labels == truth) > 0.99
    np.testing.assert_allclose(result.centers, segment(image, 2).centers)


def test_images_of_different_exposures_and_sizes_are_pooled(scenes):
    lots = [phases(scenes, seed, shape=shape) for seed, shape in enumerate([(96, 96), (30, 200), (150, 70)])]
    images = [image * gain for (image, _), gain in zip(lots, (1, 10, 0.2), strict=True)]
    model = fit(images, "auto", method="fcm")
    assert model.classes == (1, 2, 3)
    for image, (_, truth) in zip(images, lots, strict=True):
        assert np.mean(segment(image, model=model).labels == truth) > 0.99


def test_the_model_of_a_series_is_one_for_all_frames(scenes):
    images, truths = zip(*(phases(scenes, 0, present=p) for p in [(1, 2, 3), (1, 2)]), strict=True)
    model = segment(np.array(images), 3, "fcm", axes="TYX").model
    assert np.mean(segment(np.array(images), model=model, axes="TYX").labels == truths) > 0.99


def test_a_run_that_found_one_class_has_no_model():
    result = segment(np.random.default_rng(0).normal(100, 5, (128, 128)), 2)
    with pytest.raises(ValueError, match="only 1 of 2 classes were found"):
        _ = result.model


def atlas(truth, sure=0.85):
    return np.array([np.where(truth == k, sure, 1 - sure) for k in (1, 2)])


@pytest.mark.parametrize("method", METHODS)
def test_priors_help_and_set_the_order(scenes, method):
    image, truth = scenes.cells(0, (64, 64), cover=0.5, noise=70)
    plain = np.mean(segment(image, 2, method).labels != truth)
    result = segment(image, method=method, priors=atlas(truth)[::-1])
    assert np.mean(result.labels != 3 - truth) < 0.8 * plain and result.centers[0] > result.centers[1]
    assert np.mean(result.memberships.argmax(axis=0) + 1 == result.labels) > 0.999


def test_priors_weight_memberships_by_bayes_rule(scenes):
    image, truth = scenes.cells(0, noise=40)
    model, priors = segment(image, 2, "fcm").model, atlas(truth)
    expected = segment(image, model=model).memberships * (priors + 1e-3)
    found = segment(image, model=model, priors=list((255 * priors).round().astype(np.uint8))).memberships
    np.testing.assert_allclose(found, expected / expected.sum(axis=0), atol=0.005)


@pytest.mark.parametrize("kind", ["auto", "fcm_s1", "strokes"])
@pytest.mark.parametrize("tiled", [False, True])
def test_priors_on_lazy_and_masked_series(scenes, kind, tiled, monkeypatch):
    if tiled:
        monkeypatch.setattr(mosaic, "_WHOLE", 2**10)
    image, truth = scenes.cells(0, (100, 150), cover=0.5, noise=70)
    series, mask = np.array([image, image + 5]), np.pad(np.ones((80, 120), bool), [(13, 7), (21, 9)])
    options = {"model": fit(image, strokes=scenes.paint(truth))} if kind == "strokes" else {"method": kind}
    result = segment(series, axes="TYX", mask=mask, priors=atlas(truth, 0.99), **options)
    assert np.mean(result.labels == truth * mask) > 0.99
    priors = [da.from_array(each, chunks=40) for each in atlas(truth, 0.99)]
    lazy = segment(da.from_array(series, chunks=64), axes="TYX", mask=mask, priors=priors, **options)
    np.testing.assert_array_equal(lazy.labels, result.labels)


def test_bad_priors_name_their_cause(scenes):
    image, truth = scenes.cells(0)
    priors = atlas(truth)
    for message, options in {
        "with the classes first": {"priors": priors.T},
        "maps of one shape": {"priors": [priors[0], priors[1, :5]]},
        "priors has 2 classes, but n_clusters is 3": {"priors": priors, "n_clusters": 3},
        "the number of priors must be": {"priors": priors[:1]},
        "negative or infinite": {"priors": np.log(priors)},
        "do not tell the classes apart": {"priors": np.ones_like(priors)},
        "priors has 2 maps, but the classes are": {"priors": priors, "model": fit(image, 3, method="fcm")},
    }.items():
        with pytest.raises(ValueError, match=message):
            segment(image, **options)


@pytest.mark.parametrize("method", ["auto", "fcm"])
@pytest.mark.parametrize("value", [0, 65535])
def test_blank_frames_have_no_say_in_a_model(scenes, method, value):
    image, truth = scenes.cells(0)
    image, blank = image + 1000, np.full(image.shape, value)
    series = segment(np.stack([blank, image]), 2, method, axes="TYX")
    for model in fit([blank, image, blank], 2, method=method), series.model:
        assert np.mean(segment(image, model=model).labels == truth) > 0.99
    with pytest.raises(ValueError, match="constant"):
        fit([blank, blank], 2, method=method)


@pytest.mark.parametrize("numbers", [(2, 3), (3, 200)])
def test_scores_follow_the_painted_numbers(scenes, numbers):
    image, truth = scenes.cells(0)
    result = segment(image, strokes=np.take([0, *numbers], scenes.paint(truth)))
    plain = np.searchsorted(numbers, result.labels) + 1
    given = {"image": image, "clean": 100 * truth}
    expected = evaluate(plain, memberships=result.memberships, centers=result.centers, **given)
    assert evaluate(result, **given) == pytest.approx(expected) and expected["mae"] < 2


def test_a_model_reports_frames_that_are_too_faint_for_it(scenes):
    truth = scenes.truth(0, cover=0.1)
    series = np.random.default_rng(0).normal(100 + np.multiply.outer([3000, 12, 0], truth == 2), 2)
    result = segment(series, axes="TYX", model=fit(series[0], 2))
    faint = [note for note in result.warnings if "contrast" in note]
    assert [note[:8] for note in faint] == ["frame 1:"]


def test_an_image_with_every_class_follows_a_smaller_drift(scenes):
    image = np.random.default_rng(0).normal(100.0 * scenes.truth(0), 10)
    record, reference = as_image(image), fit(image, 2).reference
    statistics = FrameSampler(record, (), record.geometry.steps).whole.statistics
    followed = {}
    for complete in False, True:
        drifts = (
            reference.match(np.add(statistics, [[drift], [0]]), complete=complete) for drift in range(30)
        )
        followed[complete] = [each.offset[0] != pytest.approx(reference.scalings[0, 1, 0]) for each in drifts]
    assert 0 < followed[True].index(True) < followed[False].index(True)


def test_one_model_serves_scans_under_different_coils():
    rng, shape = np.random.default_rng(0), (48, 64, 64)
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    truth = 1 + np.digitize(smooth, np.quantile(smooth, [0.15, 0.6]))
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    mask, clean = (
        x * x + y * y + z * z < 1,
        ndimage.gaussian_filter(np.array([45.0, 110, 145])[truth - 1], 0.6),
    )
    scans = [rng.normal(clean * np.exp(0.4 * slope), 4) for slope in (x, y, -z)]
    model = fit(scans, 3, masks=[mask] * 3)
    for scan in scans:
        assert np.mean((segment(scan, mask=mask, model=model).labels == truth)[mask]) > 0.95
