"""The kinds of image on which a threshold or a plain mixture goes wrong, each generated."""

import io
import warnings

import dask.array as da
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from napari_fcm.engine import SegmentationWarning, segment

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regions(rng, shape=(192, 192), shares=(1 / 3, 2 / 3), size=6):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), size)
    return 1 + np.digitize(field, np.quantile(field, shares))


def radius(shape):
    """1 on the largest ellipse that fits."""
    return np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=0)


def balls(shape, pitch, size):
    return np.linalg.norm(np.indices(shape) % pitch - pitch // 2, axis=0) <= size


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def cells(rng, shape=(240, 240)):
    truth = balls(shape, 40, 10)
    heights = ndimage.zoom(rng.uniform(100, 300, (6, 6)), 40, order=0)
    return 500 + ndimage.gaussian_filter(truth * heights, 1) + rng.normal(0, 8, shape), truth


def test_a_rare_tail_takes_no_class_from_two_close_tissues(rng):
    truth = regions(rng, shares=(0.45, 0.8))
    image = np.array([600.0, 700, 900])[truth - 1] + rng.normal(0, 15, truth.shape)
    inside = radius(truth.shape) < 0.95
    fading = ndimage.gaussian_filter(1.0 * inside, 1.5)  # As an atlas does, towards the edge of its mask.
    labels = segment(image * fading, 3, mask=inside).labels
    assert np.mean((labels == truth)[fading > 0.99]) > 0.97


def test_the_rim_of_an_inexact_mask_is_no_object(rng):
    r, truth = radius((300, 300)), balls((300, 300), 50, 9)
    image = 200 * ndimage.gaussian_filter((r < 0.9) * (1 - 0.6 * truth), 1) + rng.normal(0, 3, r.shape)
    labels = segment(image, 2, mask=r < 0.905).labels
    assert dice(labels == 1, truth & (r < 0.9)) > 0.93


def test_dark_debris_takes_no_class_from_two_close_phases(rng):
    truth = regions(rng, (256, 256), (0.5,))
    image = np.array([170.0, 195])[truth - 1] + rng.normal(0, 8, truth.shape)
    image[200:224, 30:54] = 60
    assert np.mean(segment(image, 2).labels == truth) > 0.96


def test_a_whole_head_is_not_its_scalp(rng):
    r = radius((200, 200))
    image = np.select([r < 0.62, r < 0.68, r < 0.74], [40 + 25 * regions(rng, r.shape, size=3), 60, 250], 0)
    noisy = np.hypot(image + rng.normal(0, 4, r.shape), rng.normal(0, 4, r.shape))
    assert dice(segment(noisy, 2).labels == 2, r < 0.74) > 0.9


def test_haze_and_axial_blur_are_not_object(rng):
    truth = balls((40, 120, 120), 40, 7)
    seen = ndimage.gaussian_filter(1.0 * truth, (2, 1, 1)) + 0.5 * ndimage.gaussian_filter(
        1.0 * truth, (9, 5, 5)
    )
    assert dice(segment(rng.poisson(20 + 400 * seen), 2).labels == 2, truth) > 0.85


@pytest.mark.parametrize("cover", [0.5, 0.8, 0.9])
def test_the_background_does_not_swallow_a_crowd(rng, cover):
    truth = regions(rng, (256, 256), (1 - cover,), 14) == 2
    texture = 1 + 1.5 * ndimage.gaussian_filter(rng.standard_normal(truth.shape), 3)
    image = 100 + 60 * radius(truth.shape) + 200 * ndimage.gaussian_filter(truth * texture, 1.5)
    assert np.mean((segment(rng.poisson(image), 2).labels == 2) == truth) > 0.97


def test_the_background_does_not_swallow_a_soft_edged_scratch(rng):
    truth = np.tile(np.abs(np.arange(400) - 190) > 70, (300, 1))
    image = 100 + 60 * ndimage.gaussian_filter(1.0 * truth, 12) + rng.normal(0, 6, truth.shape)
    assert np.mean((segment(image, 2).labels == 2) == truth) > 0.97


def test_thin_vessels_on_a_mottled_background(rng):
    shape = (400, 400)
    vessels = ndimage.binary_dilation(ndimage.laplace(1.0 * (regions(rng, shape, (0.5,), 14) == 2)) > 0)
    mottle = ndimage.gaussian_filter(rng.standard_normal(shape), 45)
    image = 200 + 25 * mottle / mottle.std() - 30 * ndimage.gaussian_filter(1.0 * vessels, 0.7)
    assert dice(segment(image + rng.normal(0, 2, shape), 2).labels == 1, vessels) > 0.9


def test_the_gain_follows_an_array_coil(rng):
    shape = (64, 72, 64)
    truth, inside = regions(rng, shape, (0.2, 0.65), 2), radius(shape) < 1
    places = np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2)
    loops = [44 * np.array([np.cos(a), np.sin(a), 0]) for a in np.arange(6) * np.pi / 3]
    gain = sum((1 + np.square(places - loop).sum(axis=-1) / 25**2) ** -3 for loop in loops)
    gain **= np.log(3) / np.ptp(np.log(gain[inside]))
    image = np.array([50.0, 110, 150])[truth - 1] * gain / gain[inside].mean() + rng.normal(0, 4, shape)
    result = segment(image, 3, mask=inside)
    assert result.bias_kind == "gain"
    assert np.mean((result.labels == truth)[inside]) > 0.97


def test_each_channel_has_its_own_scale_spread_and_field(rng):
    truth, ramp = regions(rng), np.linspace(0.7, 1.3, 192)
    first = np.array([50.0, 100, 110])[truth - 1] * ramp + rng.normal(0, 8, truth.shape)
    second = np.array([90.0, 100, 50])[truth - 1] * ramp[:, None] + rng.normal(0, 3, truth.shape)
    image = np.stack([first, second], axis=-1)
    result = segment(image, 3, axes="YXC")
    assert np.mean(result.labels == truth) > 0.98
    assert np.corrcoef(result.bias_fields[0].mean(axis=0), ramp)[0, 1] > 0.99
    assert np.corrcoef(result.bias_fields[1].mean(axis=1), ramp)[0, 1] > 0.99
    assert result.corrected(image)[truth == 2].std(axis=0) == pytest.approx([8, 3], rel=0.3)
    assert np.mean(segment(image * [1, 512], 3, axes="YXC").labels == result.labels) > 0.999


def test_colour_is_numbered_by_brightness_and_channels_by_the_first(rng):
    truth = regions(rng, shares=(0.5,))
    image = np.array([[60.0, 200, 200], [120, 60, 60]])[truth - 1] + rng.normal(0, 5, (*truth.shape, 3))
    assert np.mean(segment(image, 2, axes="YXC").labels == truth) > 0.99
    assert np.mean(segment(image, 2).labels == 3 - truth) > 0.99


def test_stained_nuclei_are_told_from_stroma_and_glass(rng):
    nuclei = balls((256, 256), 32, 8)
    stroma = ndimage.gaussian_filter(1.0 * (regions(rng, nuclei.shape, (0.3,), 10) == 2), 1)
    density = np.multiply.outer(ndimage.gaussian_filter(1.0 * nuclei, 1), [1.1, 1.2, 0.5])
    stroma *= np.exp(8 * ndimage.gaussian_filter(rng.standard_normal(nuclei.shape), 4)) * 0.6
    density += np.multiply.outer(stroma * ~nuclei, [0.1, 1.0, 0.3])
    image = (240 * np.exp(-density) + rng.normal(0, 3, density.shape)).clip(0, 255).astype(np.uint8)
    assert dice(segment(image, 2).labels == 1, nuclei) > 0.9


@pytest.mark.parametrize("value", [0, -9999, 65535, -3.4e38])
@pytest.mark.parametrize("shape", ["border", "corners"])
def test_a_fill_is_outside_and_takes_no_class(rng, value, shape):
    image, truth = cells(rng)
    inside = radius(image.shape) < 1.1 if shape == "corners" else np.pad(np.ones((232, 232), bool), 4)
    filled = np.where(inside, image, value).astype(np.float32)
    result = segment(filled, 2)
    np.testing.assert_array_equal(result.labels > 0, inside)
    np.testing.assert_allclose(result.memberships.sum(axis=0), inside, atol=1e-5)
    assert result.estimates["fill"] == pytest.approx(value)
    assert dice(result.labels == 2, truth & inside) > 0.95
    np.testing.assert_array_equal(segment(da.from_array(filled, 90), 2).labels, result.labels)


def test_padding_is_found_wherever_its_edge_lies(rng):
    image = rng.normal(20 + 50 * balls((1500, 1500), 100, 30), 2).astype(np.uint8)
    for width in range(200, 220, 2):
        assert segment(np.pad(image, width), 2).estimates["fill"] == 0


@pytest.mark.parametrize("gap", [np.s_[:80, :80], np.s_[80:160, 80:160]])
@pytest.mark.parametrize(("offset", "value"), [(33_000, 0), (0, -9999)])
def test_a_missing_tile_takes_no_class(rng, gap, offset, value):
    image, truth = cells(rng)
    image, inside = (image + offset).astype(np.float32), np.ones(image.shape, bool)
    image[gap], inside[gap] = value, False
    labels = segment(image, 2).labels
    np.testing.assert_array_equal(labels > 0, inside)
    assert dice(labels == 2, truth & inside) > 0.95
    np.testing.assert_array_equal(segment(da.from_array(image, 90), 2).labels, labels)


def test_an_exact_background_between_crowded_objects_is_a_class(rng):
    truth = balls((240, 240), 30, 14)
    labels = segment(truth * rng.normal(1000 + 100 * regions(rng, truth.shape), 10), 2).labels
    np.testing.assert_array_equal(labels, 1 + truth)


@pytest.mark.parametrize("pinholes", [0, 0.03])
def test_a_stripped_volume_gives_three_tissues(rng, pinholes):
    shape = (48, 64, 64)
    truth, inside = regions(rng, shape, size=3), radius(shape) < 0.85
    inside &= rng.random(shape) >= pinholes
    tissue = ndimage.gaussian_filter(np.array([50.0, 110, 150])[truth - 1], 0.5) + rng.normal(0, 6, shape)
    labels = segment(inside * tissue, 3).labels
    np.testing.assert_array_equal(labels > 0, inside)
    assert np.mean((labels == truth)[inside]) > 0.96


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_resampled_fill_asks_for_a_mask(rng, whole_numbers):
    warnings.filterwarnings("ignore", "a quite different division")  # Two classes are too few.
    truth, inside = regions(rng), radius((192, 192)) < 0.8
    image = ndimage.shift(ndimage.gaussian_filter(inside * rng.normal(300 * truth, 30), 1.5), 0.4)
    image = image.round() if whole_numbers else image
    with pytest.warns(SegmentationWarning, match="give a mask"):
        segment(image, 3)
    for count, mask in (2, None), (3, inside):
        assert not any("mask" in note for note in segment(image, count, mask=mask).warnings)


def test_a_head_that_fades_into_zero_has_a_background(rng):
    r = radius((200, 200))
    head = np.select([r < 0.7, r < 0.75, r < 0.82], [80, 10, 150], 0.0)
    image = (ndimage.gaussian_filter(head, 1) + rng.normal(0, 8, r.shape) * (r < 0.8)).clip(0).round()
    labels = segment(image, 2).labels
    assert (labels[r > 0.9] == 1).all() and (labels[r < 0.65] == 2).all()


@pytest.mark.parametrize("share", [0.01, 0.03, 0.1])
def test_a_black_class_under_impulses_is_no_fill(rng, share):
    truth = 1 + (radius((200, 200)) < 0.8) * regions(rng, (200, 200))
    image = np.where(rng.random(truth.shape) < share, rng.choice([0, 255], truth.shape), 60 * (truth - 1))
    with pytest.warns(SegmentationWarning, match="takes a class"):
        assert np.mean(segment(image.astype(np.uint8), 4).labels == truth) > 0.97


@pytest.mark.parametrize("init", ["peaks", "fireworks"])
def test_any_start_leaves_the_fill_outside(rng, init):
    truth, inside = regions(rng), radius((192, 192)) < 0.9
    labels = segment(inside * (500 + 50 * truth + rng.normal(0, 5, truth.shape)), 3, init=init).labels
    assert np.mean(labels == truth * inside) > 0.99


@pytest.mark.parametrize(("pitch", "size"), [(40, 10), (24, 10), (120, 35), (240, 70)])
def test_an_exact_background_between_objects_is_a_class(rng, pitch, size):
    truth = balls((240, 240), pitch, size)
    labels = segment(truth * rng.normal(100, 10, truth.shape), 2).labels
    assert labels.min() == 1
    assert dice(labels == 2, truth) > 0.99


@pytest.mark.parametrize(("shape", "classes"), [((301, 257), 2), ((40, 71, 64), 3)])
def test_a_flipped_image_gives_the_flipped_labels(rng, shape, classes):
    truth = regions(rng, shape, np.arange(1, classes) / classes, 3)
    image = ndimage.gaussian_filter(50.0 * truth, 1) * (1 + radius(shape) / 4) + rng.normal(0, 12, shape)
    assert (
        np.mean(np.flip(segment(np.flip(image), classes).labels) == segment(image, classes).labels) > 0.9995
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_mottle_under_a_cameras_noise_is_empty(seed):
    white, mottle = np.random.default_rng(seed).standard_normal((2, 300, 300))
    mottle = ndimage.gaussian_filter(mottle, 2.5)
    image = (160 + 5 * white + mottle / mottle.std()).round().astype(np.uint16)
    with pytest.warns(SegmentationWarning, match="only noise"):
        assert (segment(image, 2).labels == 1).all()


@pytest.mark.parametrize("sigma", [2, 6])
def test_an_empty_field_saved_as_jpeg_is_empty(rng, sigma):
    image = 90 - 20 * radius((300, 300)) ** 2 + rng.normal(0, sigma, (300, 300))
    Image.fromarray(image.astype(np.uint8)).save(saved := io.BytesIO(), "JPEG", quality=75)
    with pytest.warns(SegmentationWarning, match="only noise"):
        assert (segment(np.array(Image.open(saved)), 2).labels == 1).all()


@pytest.mark.parametrize("pitch", [64, 256])
@pytest.mark.parametrize(("ground", "objects"), [(0.1, 1), (0.3, 2), (1, 4)])
def test_objects_of_a_few_photons_are_found(rng, pitch, ground, objects):
    truth = np.hypot(*np.indices((512, 512)) % pitch - pitch / 2) < 20
    found = segment(rng.poisson(np.where(truth, objects, ground)).astype(np.uint8), 2).labels == 2
    assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.93


@pytest.mark.parametrize("side", [64, 128])
def test_a_small_frame_of_white_noise_is_always_empty(side):
    frames = np.array([np.random.default_rng(seed).normal(100, 5, (side, side)) for seed in range(100)])
    with pytest.warns(SegmentationWarning, match="only noise"):
        assert (segment(frames, 2, axes="TYX").labels == 1).all()


@pytest.mark.parametrize("photons", [0.05, 0.3, 1, 4])
def test_a_field_of_stray_photons_is_empty(rng, photons):
    with pytest.warns(SegmentationWarning, match="only noise"):
        assert (segment(rng.poisson(photons, (512, 512)).astype(np.uint8), 2).labels == 1).all()


@pytest.mark.parametrize("vignette", [0, 3])
@pytest.mark.parametrize("sigma", [0.25, 0.3, 0.4])
def test_a_blank_frame_with_noise_below_one_count_is_empty(rng, sigma, vignette):
    image = rng.normal(90.3 - vignette * radius((128, 128)) ** 2, sigma).round().astype(np.uint8)
    with pytest.warns(SegmentationWarning, match="only noise"):
        assert (segment(image, 2).labels == 1).all()


def test_hot_pixels_that_repeat_through_a_stack_are_no_objects(rng):
    truth = balls((24, 96, 96), 24, 6)
    image = 100 + 200 * ndimage.gaussian_filter(1.0 * truth, 0.7) + rng.normal(0, 8, truth.shape)
    image[:, 2::12, 1::24] = 900
    assert ndimage.label(segment(image, 2).labels == 2)[1] == 16


@pytest.mark.parametrize("height", [2, 3])
def test_faint_sparse_objects_are_found(rng, height):
    truth = balls((900, 900), 300, 5)
    labels = segment(height * truth + rng.standard_normal(truth.shape), 2).labels
    assert ndimage.label(labels == 2)[1] == 9
    assert dice(labels == 2, truth) > 0.8


def test_two_equally_good_divisions_are_mentioned(rng):
    truth = regions(rng, size=10)
    with pytest.warns(SegmentationWarning, match="paint a few strokes"):
        segment(50 * truth + rng.normal(0, 4, truth.shape), 2)


def test_fractions_are_partial_volumes(rng):
    fine = regions(rng, (384, 384), size=7)
    shares = (fine == np.arange(1, 4)[:, None, None]).reshape(3, 96, 4, 96, 4).mean(axis=(2, 4))
    result = segment(np.tensordot([40.0, 100, 150], shares, 1) + rng.normal(0, 3, (96, 96)), 3)
    errors = [np.sqrt(np.mean((maps - shares) ** 2)) for maps in (result.fractions, result.memberships)]
    assert errors[0] < 0.05 < errors[1] / 2
    np.testing.assert_allclose(result.fractions.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_a_mask_may_hold_a_single_plane_of_a_volume(rng, axis):
    truth = radius((48, 48, 48)) < 0.6
    mask = np.indices(truth.shape)[axis] == 24
    labels = segment(rng.normal(100 + 100 * truth, 10), 2, mask=mask).labels
    assert np.mean(labels[mask] == 1 + truth[mask]) > 0.99
    assert not labels[~mask].any()


@pytest.mark.parametrize("seed", range(40))
def test_any_shape_mask_and_spacing_give_memberships_that_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    shape, count = (*rng.choice([1, 2, 5, 17], 2), 40), int(rng.choice([2, 3, 9]))
    image = rng.normal(rng.integers(1, 4, shape)[..., None], 0.3, (*shape, rng.integers(1, 4)))
    mask = [rng.random(shape) < 0.7, np.indices(shape)[rng.integers(2)] == 0, np.ones(shape, bool)][seed % 3]
    with warnings.catch_warnings(action="ignore", category=SegmentationWarning):
        result = segment(image, count, mask=mask, axes="ZYXC", spacing=rng.choice([0.3, 1, 5], 3))
    np.testing.assert_array_equal(result.labels > 0, mask)
    np.testing.assert_allclose(
        [result.memberships.sum(axis=0), result.fractions.sum(axis=0)], [mask] * 2, atol=1e-4
    )


def faint(rng, truth):
    """Objects whose contrast is three times the noise, which is as smooth as after resampling."""
    noise = ndimage.gaussian_filter(rng.standard_normal(truth.shape), 1.2)
    return 100 + 15 * truth + 5 * noise / noise.std()


@pytest.mark.parametrize("pitch", [60, 150])
def test_faint_objects_in_smooth_noise_are_found(rng, pitch):
    truth = balls((300, 300), pitch, 9)
    image = faint(rng, truth)
    labels = segment(image, 2).labels
    assert dice(labels == 2, truth) > 0.8
    np.testing.assert_array_equal(np.asarray(segment(da.from_array(image, 70), 2).labels), labels)


def test_centres_that_are_held_move_the_boundary(rng):
    ramp = np.clip(np.linspace(-1, 2, 300), 0, 1) * np.ones((60, 1))
    image = 100 * ramp + rng.normal(0, 1, ramp.shape)
    results = [segment(image, 2, centers=[k, 100 + k], max_iter=0, field="none", glow=0) for k in (-10, 10)]
    lower, higher = (ramp[result.labels == 1].max() for result in results)
    assert higher > lower + 0.1


@pytest.mark.parametrize(("size", "height"), [(2, 100), (3, 300), (5, 60), (5, 170)])
def test_small_plain_objects_beside_large_ones_are_kept(rng, size, height):
    truth = np.vstack([balls((100, 200), 100, 35), balls((80, 200), 40, size)])
    heights = np.where(np.arange(180) < 100, 100, height)[:, None]
    labels = segment(rng.normal(100 + heights * truth, 5), 2).labels
    assert dice(labels[100:] == 2, truth[100:]) > 0.9
