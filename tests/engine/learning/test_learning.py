"""Classes learned from strokes."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import Canvas, SegmentationWarning, Strokes, fit, segment
from napari_fcm.engine.learning import labelling, sampling


@pytest.fixture(scope="module")
def model(scenes):
    image, truth = scenes.cells(0)
    return fit([image], strokes=[scenes.paint(truth)])


def agreement(labels, truth):
    return np.mean(np.asarray(labels) == truth)


def test_texture_is_learned_and_carries_over(scenes):
    (image, truth), (other, expected) = scenes.textures(0), scenes.textures(1)
    assert agreement(segment(other, model=fit(image, strokes=scenes.paint(truth))).labels, expected) > 0.95


def test_painted_numbers_and_names_are_kept(scenes):
    image, truth = scenes.cells(0)
    numbers = np.array([0, 200, 7], np.uint8)
    result = segment(image, strokes=numbers[scenes.paint(truth)], names={200: "medium", 9: "unused"})
    assert (result.classes, result.names) == ((7, 200), ("class 7", "medium"))
    assert result.labels.dtype == np.uint8 and agreement(result.labels, numbers[truth]) > 0.99
    np.testing.assert_array_equal(np.take(result.classes, result.memberships.argmax(axis=0)), result.labels)
    np.testing.assert_allclose(result.fractions.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(result.centers, [200, 100], atol=3)
    for given in (image, da.from_array(image, chunks=50)):
        again = segment(given, model=pickle.loads(pickle.dumps(result.model)))
        np.testing.assert_array_equal(again.labels, result.labels)
        assert again.names == result.names


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (8, 0), (0.01, 0), (1, 33000), (1e-30, 0), (1e200, 0)])
@pytest.mark.parametrize("cover", [0.03, 0.3, 0.9])
def test_exposure_and_cover_may_change(scenes, model, gain, offset, cover):
    image, truth = scenes.cells(1, cover=cover)
    assert agreement(segment(image * gain + offset, model=model).labels, truth) > 0.985


@pytest.mark.parametrize(
    ("level", "noise", "number"), [(100, 10, 1), (100, 5, 1), (200, 10, 2), (100, 0, 1), (200, 0, 2)]
)
def test_an_image_of_one_class_has_that_class(model, level, noise, number):
    image = np.random.default_rng(5).normal(level, noise, (128, 128))
    assert np.unique(segment(image, model=model).labels).tolist() == [number]


def test_objects_too_dim_for_the_model_are_reported(scenes):
    def field(seed, height):
        truth = scenes.truth(seed, cover=0.1)
        return np.random.default_rng(seed).normal(100 + height * (truth == 2), 2), truth

    (bright, truth), (dim, dim_truth), (empty, _) = field(0, 3000), field(1, 12), field(2, 0)
    model = fit(bright, strokes=scenes.paint(truth))
    with pytest.warns(SegmentationWarning, match="^frame 1: the image has far less contrast"):
        result = segment(np.array([bright, dim, empty]), axes="TYX", model=model)
    assert len(result.warnings) == 1
    both = fit([bright, dim], strokes=[scenes.paint(truth), scenes.paint(dim_truth)])
    other, truth = field(3, 12)
    result = segment(other, model=both)
    assert agreement(result.labels, truth) > 0.98 and not result.warnings


def test_hot_pixels_change_little(scenes, model):
    image, truth = scenes.cells(1)
    image.flat[::397] = 65535
    assert agreement(segment(image, model=model).labels, truth) > 0.995


def test_a_painted_image_keeps_its_contrast(scenes):
    (first, truth), (second, other) = scenes.textures(0), scenes.textures(1)
    second += (
        400
        * ndimage.binary_dilation(np.random.default_rng(0).random(other.shape) < 0.002, iterations=2)
        * (other == 2)
    )
    model = fit([first, second], strokes=[scenes.paint(truth), scenes.paint(other)])
    gains = [segment(image, model=model).estimates["gain"][0] for image in (first, second)]
    assert gains[0] == pytest.approx(gains[1])


def test_strokes_on_several_images_add_up(scenes):
    empty, full = np.random.default_rng(0).normal([[[100]], [[200]]], 10, (2, 96, 96))
    mixed, truth = scenes.cells(1)
    line = scenes.paint(np.ones((96, 96), np.uint8))
    model = fit([empty, mixed, full], strokes=[line, None, 2 * line], sources=["a", "b", "c"])
    assert agreement(segment(mixed, model=model).labels, truth) > 0.93
    assert [strokes and strokes.source for strokes in model.strokes] == ["a", None, "c"]
    # A model that has never met a boundary can be held only to what lies away from one.
    labels = segment(mixed, model=fit([empty, full], strokes=[line, 2 * line])).labels
    within = ndimage.minimum_filter(truth, 7) == ndimage.maximum_filter(truth, 7)
    assert agreement(labels[within], truth[within]) > 0.98


def test_an_image_without_noise_is_exact_enough(scenes):
    truth = scenes.truth(0)
    assert agreement(segment(truth == 2, strokes=scenes.paint(truth)).labels, truth) > 0.995


def test_colours_of_one_brightness(scenes):
    def picture(seed):
        truth = scenes.truth(seed)
        colours = np.array([[0, 0, 0, 0], [140, 100, 60, 255], [60, 100, 140, 255]])[truth]
        return (colours + np.random.default_rng(seed).normal(0, [10, 10, 10, 0], colours.shape)).astype(
            np.uint8
        ), truth

    (image, truth), (other, expected) = picture(0), picture(1)
    model = fit(image, strokes=scenes.paint(truth))
    assert (
        agreement(segment(np.moveaxis(other[..., :3], 2, 0), axes="CYX", model=model).labels, expected) > 0.99
    )


def test_a_thick_volume_painted_on_two_planes(scenes):
    (image, truth), (other, expected) = (
        scenes.cells(seed, (12, 64, 64), size=(2, 6, 6), noise=30) for seed in (0, 1)
    )
    painted = scenes.paint(truth, 8) * np.isin(np.arange(12), (3, 8))[:, None, None]
    model = fit(image, strokes=painted, spacing=(3, 1, 1))
    labels = segment(other, model=model, spacing=(3, 1, 1)).labels
    assert agreement(labels, expected) > 0.97
    np.testing.assert_array_equal(segment(other, model=model).labels, labels)
    assert agreement(segment(other.T, model=model, spacing=(1, 1, 3)).labels.T, labels) > 0.999


def test_a_series_with_an_empty_and_a_masked_frame(scenes):
    images, truths = map(np.array, zip(*(scenes.cells(seed) for seed in range(4)), strict=True))
    images[2], truths[2], truths[3] = np.random.default_rng(0).normal(100, 10, (128, 128)), 1, 0
    painted = scenes.paint(truths) * np.reshape([0, 1, 0, 0], (4, 1, 1))
    with pytest.warns(SegmentationWarning, match="frame 3: no pixel"):
        result = segment(images, axes="TYX", mask=truths > 0, strokes=painted)
    assert agreement(result.labels, truths) > 0.995 and result.centers.shape == (4, 2)
    with pytest.raises(ValueError, match=r"shape of strokes is \(128, 128\), but this image needs"):
        segment(images, axes="TYX", strokes=painted[1])


def test_pixels_outside_the_mask_influence_nothing(scenes):
    image, truth = scenes.cells(0)
    mask, painted = np.hypot(*np.indices(image.shape) - 64) < 55, scenes.paint(truth)
    result = segment(image, mask=mask, strokes=painted)
    assert agreement(result.labels, truth * mask) > 0.995 and not result.memberships[:, ~mask].any()
    for other, given in [(np.where(mask, image, 1e30), mask), (np.where(mask, image, np.nan), None)]:
        np.testing.assert_array_equal(
            segment(other, mask=given, strokes=painted).memberships, result.memberships
        )


@pytest.mark.parametrize("zoom", [0.5, 0.8, 2, 4])
def test_another_pixel_size_is_adapted_to(zoom):
    def discs(zoom):
        """Large discs are class 2, and small ones of the same brightness are not."""
        y, x = np.indices((round(192 * zoom),) * 2) / zoom
        large, small = np.hypot(y % 96 - 24, x % 64 - 32) < 16, np.hypot(y % 96 - 72, x % 64 - 32) < 8
        image = ndimage.gaussian_filter(100.0 * (large | small), zoom)
        return np.random.default_rng(0).normal(image, 3), (1 + large).astype(np.uint8)

    (image, truth), (other, expected) = discs(1), discs(zoom)
    model = fit(image, strokes=every_fourth_row(truth), spacing=(0.5, 0.5))
    assert agreement(segment(other, model=model, spacing=(0.5 / zoom,) * 2).labels, expected) > 0.985


def every_fourth_row(truth):
    return truth * (np.arange(len(truth)) % 4 == 0)[:, None]


def test_a_model_that_does_not_fit_is_refused(scenes, model):
    image, truth = scenes.cells(0)
    with pytest.raises(ValueError, match="fitted on 1 channel, but this image has 3"):
        segment(np.stack([image, image, -image], axis=-1), model=model)
    with pytest.raises(ValueError, match="2-D image, but this one is 3-D; to label it plane by plane"):
        segment(np.stack([image] * 5), model=model)
    calibrated = fit(image, strokes=scenes.paint(truth), spacing=(0.5, 0.5))
    for size in (0.0005, 1.5):
        with pytest.raises(ValueError, match=f"pixels of size 0.5, but this image's are {size}"):
            segment(image, model=calibrated, spacing=(size, size))


@pytest.mark.parametrize("seed", range(5))
def test_strokes_that_look_alike_are_reported(seed):
    image, painted = np.random.default_rng(seed).normal(100, 10, (128, 128)), np.zeros((128, 128), int)
    image[100:] += 100
    painted[20:23, 10:90], painted[70:73, 30:110], painted[115:118, 10:90] = 1, 4, 2
    with pytest.warns(SegmentationWarning, match="classes 1 and 4 cannot be told apart") as caught:
        result = segment(image, strokes=painted)
    assert len(caught) == 1 and result.warnings == result.model.warnings


def debris(seed=0):
    """Round nuclei of two brightnesses, and rough debris that is as bright."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((192, 192))
    nuclei, junk = (
        (np.hypot(y % 48 - 24, x % 48 - 24) < 12) & (y < 144),
        (abs(y - 168) < 10) & (abs(x % 96 - 48) < 30),
    )
    return (
        rng.normal(100 + nuclei * np.where(x < 96, 100, 130) + 120 * junk, np.where(junk, 30, 5)),
        nuclei,
        junk,
    )


@pytest.mark.parametrize("number", [1, 3])
def test_one_stroke_corrects_a_result_and_spares_the_rest(number):
    image, _, junk = debris()
    before, painted = segment(image, 2).labels, np.zeros(image.shape, int)
    painted[166:170, 25:70] = number
    assert np.mean(before[junk] == 2) > 0.8
    for options in ({"start": before}, {"n_clusters": 2}):
        after = segment(image, strokes=painted, **options).labels
        assert np.mean(after[junk] == number) > 0.85  # The piece that was not painted too.
        assert agreement(after[~junk], before[~junk]) > 0.995


def test_strokes_on_every_class_outrank_a_useless_start(scenes):
    image, truth = scenes.textures(0)
    start = 1 + (ndimage.gaussian_filter(image, 2) > 100)
    assert agreement(start, truth) < 0.6
    assert agreement(segment(image, strokes=scenes.paint(truth), start=start).labels, truth) > 0.95


def test_much_painting_of_the_background_spares_the_objects():
    image, nuclei, _ = debris()
    painted = ~ndimage.binary_dilation(nuclei, iterations=3) * (np.arange(192) % 8 == 0)
    labels = segment(image, strokes=painted.astype(int), start=segment(image, 2).labels).labels
    assert agreement(labels, 1 + nuclei) > 0.99


def test_lazy_blocks_have_no_seams(scenes, model, monkeypatch, tmp_path):
    from napari_fcm.engine._run.lazy import blocking

    image, _ = scenes.cells(3, (100, 1500), noise=40)
    mask = scenes.truth(4, image.shape, 0.8, 20) == 2
    whole = segment(image, mask=mask, model=model)
    monkeypatch.setattr(blocking, "_BLOCK_BYTES", (2**10, 2**20))
    monkeypatch.setattr(labelling, "_WORKING_BYTES", 2**10)
    lazy = segment(da.from_array(image, chunks=(100, 450)), mask=mask, model=model)
    assert isinstance(lazy.labels, da.Array) and lazy.labels.npartitions > 2
    for other in (lazy, segment(image, mask=mask, model=model)):
        np.testing.assert_array_equal(other.labels, whole.labels)
        np.testing.assert_allclose(other.memberships, whole.memberships, atol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_large_lazy_image_is_read_only_in_part(scenes, monkeypatch, sparse):
    monkeypatch.setattr(sampling, "_WHOLE", 2**10)
    monkeypatch.setattr(sampling, "_PATCHES", 8)
    monkeypatch.setattr(labelling, "_WORKING_BYTES", 2**20)
    tile, truth = scenes.cells(0, (100, 200))
    read = set()

    def block(block_id):
        read.add(block_id)
        return tile

    image = da.map_blocks(block, chunks=((100,), (200,) * 100), meta=np.empty((0, 0)))
    painted, mask = np.zeros(image.shape, np.uint8), np.zeros(image.shape, bool)
    painted[:, 400:600], mask[:, 400:600] = scenes.paint(truth), True
    painting = Canvas(image, mask if sparse else None)
    labels, _ = painting.preview(fit(painting, strokes=da.from_array(painted, chunks=64)), np.s_[:, 400:600])
    assert agreement(labels, truth) > 0.98
    assert sparse or len(read) < 50


def test_a_model_runs_on_a_cluster(scenes, model, tmp_path):
    distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
    image = scenes.cells(2)[0]
    stored = zarr.create_array(tmp_path / "image.zarr", shape=image.shape, chunks=(64, 64), dtype=float)
    stored[:] = image
    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        labels = segment(stored, model=model).labels.compute()
    np.testing.assert_array_equal(labels, segment(image, model=model).labels)


def test_a_preview_is_part_of_the_result(scenes):
    image, truth = scenes.cells(0, (2, 10, 50, 60), size=(0, 2, 5, 5), noise=30)
    painting, painted = Canvas(image, axes="TZYX"), 3 * scenes.paint(truth)
    for rows in (20, 50):
        strokes = painted * (np.arange(50) < rows)[:, None]
        model, result = fit([painting], strokes=[strokes]), segment(image, axes="TZYX", strokes=strokes)
        for region in (np.s_[1, 4], np.s_[:, -1:, 10:30, 7], ()):
            labels, memberships = painting.preview(model, region)
            np.testing.assert_array_equal(labels, result.labels[region])
            np.testing.assert_allclose(memberships, result.memberships[:, *region], atol=1e-4)


def test_results_do_not_depend_on_the_threads(scenes, monkeypatch):
    image, truth = scenes.cells(0, (400, 400))
    found = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        found.append(segment(image, strokes=scenes.paint(truth)).memberships)
    np.testing.assert_array_equal(*found)


def test_progress_rises_and_can_cancel(scenes):
    (image, truth), seen = scenes.cells(0), []
    segment(image, strokes=scenes.paint(truth), progress=seen.append)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (0, 1) and len(set(seen)) > 3
    with pytest.raises(ZeroDivisionError):
        fit(image, strokes=scenes.paint(truth), progress=lambda done: 1 / (done < 0.5))


@pytest.mark.parametrize("seed", range(5))
def test_strokes_survive_being_stored_as_runs(seed):
    rng = np.random.default_rng(seed)
    painted = rng.choice([0, 0, 1, 255], rng.integers(1, 9, 1 + seed % 4))
    for given in (painted, painted.astype(float), da.from_array(painted, chunks=3)):
        np.testing.assert_array_equal(Strokes.from_dict(Strokes.of(given).to_dict()).to_array(), painted)


def test_bad_requests_name_their_cause(scenes, model):
    image, truth = scenes.cells(0)
    painted = scenes.paint(truth).astype(int)
    for message, options in {
        "2 to 64 class numbers inside the mask, not 1": {"strokes": painted == 1},
        "not 0": {"strokes": 0 * painted},
        "1 to 255, not 300": {"strokes": 150 * painted},
        "1 to 255, not -": {"strokes": -painted},
        "whole numbers": {"strokes": painted / 3},
        "class 3 lie outside the mask": {
            "strokes": np.where(np.arange(128) < 9, 3, painted),
            "mask": np.indices((128, 128))[1] > 9,
        },
        "names has 3 entries": {"strokes": painted, "names": ["a", "b", "c"]},
        "must all differ": {"strokes": painted, "names": ["a", "a"]},
        "method is for an unaided run": {"strokes": painted, "method": "fcm"},
        "strokes or centers": {"strokes": painted, "centers": [1, 2]},
        "there are no strokes": {"start": truth},
        "start must hold labels": {"strokes": painted, "start": truth * 300.0},
        "so n_clusters cannot": {"model": model, "n_clusters": 2},
        "so m cannot": {"model": model, "m": 3},
    }.items():
        with pytest.raises(ValueError, match=message):
            segment(image, **options)
    with pytest.raises(ValueError, match="strokes has 1 entries for 2 images"):
        fit([image, image], strokes=[painted])
    with pytest.raises(ValueError, match=r"b\.tif: it has 3 channels"):
        fit([image, np.dstack([image, image, -image])], strokes=[painted] * 2, sources=["a.tif", "b.tif"])
    with pytest.raises(TypeError, match="must be a Model"):
        segment(image, model="model.json")
