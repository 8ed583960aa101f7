"""What `auto` promises, on synthetic images."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk

from napari_fcm.engine import DEFAULT_METHOD, SegmentationWarning, add_noise, get_method, segment

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regions(rng, shape=(192, 192), classes=3, size=6):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), size)
    return 1 + np.digitize(field, np.quantile(field, np.linspace(0, 1, classes + 1)[1:-1]))


def light(shape):
    """A vignette between 0 and 1."""
    axes = np.meshgrid(*(np.linspace(-0.4, 0.6, n) for n in shape), indexing="ij")
    return np.exp(-sum(axis**2 for axis in axes) / 0.3)


def discs(shape, places, radius):
    out = np.zeros(shape, bool)
    for place in places:
        out[disk(place, radius, shape=shape)] = True
    return out


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def accuracy(result, truth):
    return np.mean(result.labels == truth)


def nuclei(rng, shape=(256, 256)):
    """Blurred discs whose brightness differs tenfold, on uneven light."""
    signal = np.zeros(shape)
    places = [(y, x) for y in range(20, shape[0] - 10, 36) for x in range(20, shape[1] - 10, 36)]
    for place, height in zip(places, rng.permutation(np.geomspace(80, 800, len(places))), strict=True):
        signal[disk(place, 9)] = height
    image = 100 + 150 * light(shape) + ndimage.gaussian_filter(signal, 1.2) + rng.normal(0, 4, shape)
    return image, signal > 0


def test_it_is_the_default():
    assert DEFAULT_METHOD == "auto"


@pytest.mark.parametrize(("variance", "impulses"), [(0, 0), (0.02, 0), (0, 0.1), (0.01, 0.05)])
def test_finds_a_moon_of_three_pixels_in_a_thousand(rng, variance, impulses):
    y, x = np.mgrid[:320, :480]
    truth = np.where(y > 230 + 25 * np.sin(x / 20), 1, 2)
    truth[disk((90, 300), 12)] = 3
    clean = np.choose(truth - 1, [33 + rng.normal(0, 6, y.shape), 70 + y / 12, 250]).astype(np.uint8)
    result = segment(add_noise(clean, gaussian_var=variance, salt_pepper=impulses, rng=1), 3)
    assert dice(result.labels == 3, truth == 3) > 0.9
    assert accuracy(result, truth) > 0.98


@pytest.mark.parametrize(("level", "radius"), [(255, 6), (255, 15), (4095, 6), (65535, 10)])
def test_ignores_hot_pixels_and_saturated_debris(rng, level, radius):
    truth = regions(rng)
    image = np.rint(truth * 30 + rng.normal(0, 5, truth.shape)).astype(np.uint16)
    debris = discs(truth.shape, [(99, 99)], radius)
    hot = rng.choice(np.flatnonzero(~ndimage.binary_dilation(debris, iterations=5)), 30)
    image[debris] = image.flat[hot] = level
    result = segment(image, 3)
    np.testing.assert_allclose(result.centers, [30, 60, 90], atol=1.5)
    assert np.mean((result.labels == truth)[~debris]) > 0.99
    assert np.mean(result.labels.flat[hot] == truth.flat[hot]) >= 0.8


def test_debris_does_not_hide_dim_nuclei(rng):
    image, truth = nuclei(rng)
    debris = discs(image.shape, [(110, 110)], 8)
    image[debris] = 65535
    assert dice((segment(image, 2).labels == 2) & ~debris, truth & ~debris) > 0.9


NOISES = {
    "gaussian": lambda rng, x: x + rng.normal(0, 8, x.shape),
    "shot": lambda rng, x: rng.poisson(x),
    "few photons": lambda rng, x: rng.poisson(x / 50),
    "correlated": lambda rng, x: x + ndimage.gaussian_filter(rng.normal(0, 16, x.shape), 0.6),
    "smoothed": lambda rng, x: ndimage.gaussian_filter(x + rng.normal(0, 30, x.shape), 1.5),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(128, 128), (400, 300), (24, 64, 64)])
def test_an_empty_well_is_one_class_and_a_warning(rng, shape, noise):
    image = NOISES[noise](rng, 200 + 100 * light(shape))
    image.flat[rng.integers(0, image.size, 3)] = 4000
    with pytest.warns(SegmentationWarning, match="only noise and uneven light"):
        result = segment(image, 2)
    assert (result.labels == 1).all()
    np.testing.assert_array_equal(result.memberships[0], 1)


def test_an_empty_well_can_be_divided_all_the_same(rng):
    with pytest.warns(SegmentationWarning, match="not clear"):
        result = segment(rng.normal(100, 5, (64, 64)), 2, detect_empty=False, prior=0)
    assert set(np.unique(result.labels)) == {1, 2}


@pytest.mark.parametrize("height", [40, 600])
def test_finds_three_small_nuclei_in_a_large_field(rng, height):
    shape = (1500, 1500)
    truth = discs(shape, [(200, 300), (1100, 1250), (750, 700)], 5)
    result = segment(200 + 200 * light(shape) + height * truth + rng.normal(0, 8, shape), 2)
    assert dice(result.labels == 2, truth) > 0.9
    assert ndimage.label(result.labels == 2)[1] == 3


@pytest.mark.parametrize("size", [1.5, 8, 40])
def test_faint_regions_are_not_taken_for_an_empty_well(rng, size):
    truth = regions(rng, classes=2, size=size)
    assert accuracy(segment(truth + rng.normal(0, 0.6, truth.shape), 2), truth) > 0.88


@pytest.mark.parametrize("levels", [(0, 255), (10, 70, 140, 220), (0, 1, 255), (5, 6, 7, 8, 9, 4000)])
@pytest.mark.parametrize("shape", [(96, 96), (16, 40, 40)])
def test_a_noise_free_image_is_exact(rng, levels, shape):
    truth = regions(rng, shape, len(levels), 3)
    truth[..., 20, :] = 1
    truth[..., 60 % shape[-2], 7] = len(levels)
    result = segment(np.array(levels)[truth - 1], len(levels))
    np.testing.assert_array_equal(result.labels, truth)
    np.testing.assert_allclose(result.centers, levels, atol=1e-3)
    assert result.bias_field is None


def test_a_noise_free_image_loses_its_hot_pixel():
    truth = 1 + discs((64, 64), [(32, 32)], 15)
    image = 100 * truth
    image[5, 5] = 65535
    np.testing.assert_array_equal(segment(image, 2).labels, truth)


def test_classes_without_spatial_order_are_not_smoothed_away(rng):
    truth = rng.integers(1, 4, (64, 64))
    assert accuracy(segment(truth + rng.normal(0, 0.05, truth.shape), 3), truth) == 1


def test_a_ramp_is_not_swallowed_by_a_field():
    result = segment(np.tile(np.arange(100.0), (100, 1)), 2)
    assert result.bias_field is None
    assert (np.diff(result.labels.astype(int), axis=1) >= 0).all()
    assert 0.4 < np.mean(result.labels == 2) < 0.6


@pytest.mark.parametrize(("sigma", "impulses"), [(2, 0), (10, 0), (16, 0), (0, 0.05)])
def test_keeps_lines_one_pixel_wide(rng, sigma, impulses):
    lines = np.zeros((256, 256), bool)
    lines[40, 10:240] = lines[60:250, 100] = lines[np.arange(100, 200), np.arange(130, 230)] = True
    clean = (80 + 100 * lines).astype(np.uint8)
    image = add_noise(clean, gaussian_var=(sigma / 255) ** 2, salt_pepper=impulses, rng=0)
    assert dice(segment(image, 2).labels == 2, lines) > 0.95


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (257, 0), (1, 33000)])
def test_rescaling_changes_no_label_under_uneven_light(rng, factor, offset):
    truth = regions(rng)
    shaded = 50 * truth * (0.6 + 0.8 * light(truth.shape)) + rng.normal(0, 8, truth.shape)
    for image, classes in (shaded, 3), (nuclei(rng)[0], 2):
        assert accuracy(segment(image * factor + offset, classes), segment(image, classes).labels) > 0.9995


def test_recovers_a_gain(rng):
    truth = regions(rng)
    gain = 0.6 + 0.8 * light(truth.shape)
    image = 50 * truth * gain + rng.normal(0, 5, truth.shape)
    result = segment(image, 3)
    assert result.bias_kind == result.estimates["field"] == "gain"
    assert np.sqrt(np.mean((result.bias_field - gain / gain.mean()) ** 2)) < 0.1 * gain.std()
    assert result.corrected(image)[truth == 3].std() < 6
    assert accuracy(result, truth) > 0.99 > 0.9 > accuracy(segment(image, 3, field="none"), truth)


def test_recovers_a_background_and_the_edges_of_dim_and_bright_nuclei(rng):
    image, truth = nuclei(rng)
    result = segment(image, 2)
    assert result.bias_kind == "background"
    assert np.std(result.bias_field - 150 * light(image.shape)) < 2
    assert dice(result.labels == 2, truth) > 0.95
    assert dice(result.labels == 2, truth) > dice(segment(image, 2, glow=0).labels == 2, truth) + 0.02


def test_one_large_shaded_object_is_not_taken_for_background(rng):
    truth = 1 + discs((200, 200), [(100, 100)], 70)
    image = 50 * truth * np.linspace(0.8, 1.2, 200) + rng.normal(0, 4, truth.shape)
    assert accuracy(segment(image, 2), truth) > 0.999


def test_even_light_gets_no_field(rng):
    truth = regions(rng, size=30)
    assert segment(truth + rng.normal(0, 0.2, truth.shape), 3).bias_field is None


def test_reports_the_noise_and_the_scale(rng):
    scales = []
    for size in 1.5, 10:
        clean = (60 * regions(rng, size=size)).astype(np.uint8)
        noisy = add_noise(clean, gaussian_var=(12 / 255) ** 2, salt_pepper=0.08, rng=0)
        estimates = segment(noisy, 3).estimates
        scales.append(estimates["scale"])
    assert estimates["noise_sigma"] == pytest.approx(12, rel=0.15)
    assert estimates["impulses"] == pytest.approx(0.08, rel=0.15)
    assert 4 * scales[0] < scales[1]


@pytest.mark.parametrize(
    "given",
    [
        {"noise_sigma": 3.0},
        {"noise_sigma": 0.0},
        {"impulses": 0.2},
        {"impulses": 0.0},
        {"field": "gain"},
        {"field": "background"},
        {"field": "none"},
        {"glow": 0.25},
        {"prior": 1.5},
    ],
    ids=str,
)
def test_each_estimate_can_be_overridden(rng, given):
    image = nuclei(rng, (128, 128))[0]
    image[5, 5] = image[40, 38:40] = image.max()
    result = segment(image, 2, **given)
    assert {name: result.estimates[name] for name in given} == pytest.approx(given)
    assert not np.array_equal(result.memberships, segment(image, 2).memberships)


def test_every_estimated_parameter_is_reported(rng):
    estimated = {parameter.name for parameter in get_method("auto").parameters if parameter.default is None}
    assert estimated <= set(segment(nuclei(rng)[0], 2).estimates)


def test_sensitivity_moves_the_result_steadily(rng):
    tissues = ndimage.gaussian_filter(50.0 * regions(rng), 1.5) + rng.normal(0, 5, (192, 192))
    for image, count in (nuclei(rng)[0], 2), (1000 - nuclei(rng)[0], 2), (tissues, 3):
        results = [segment(image, count, sensitivity=value) for value in (-1, -0.5, 0, 0.5, 1)]
        wanted = 1 if results[0].estimates["find"] == "dark" else count
        areas = np.array([np.sum(result.labels == wanted) for result in results])
        assert (areas[1:] > 1.01 * areas[:-1]).all()


@pytest.mark.parametrize(("find", "wanted"), [("bright", 2), ("dark", 1)])
def test_find_says_which_class_the_sensitivity_enlarges(rng, find, wanted):
    image = ndimage.gaussian_filter(50.0 * regions(rng, classes=2), 1.5) + rng.normal(0, 3, (192, 192))
    plain, more = (segment(image, 2, find=find, sensitivity=value) for value in (0, 0.5))
    assert plain.estimates["find"] == find
    assert np.sum(more.labels == wanted) > np.sum(plain.labels == wanted)


def test_the_diameter_is_in_the_unit_of_the_spacing_and_may_be_wrong_by_half(rng):
    image, truth = nuclei(rng)
    in_pixels = segment(image, 2, diameter=18).labels
    np.testing.assert_array_equal(segment(image, 2, diameter=4.5, spacing=(0.25, 0.25)).labels, in_pixels)
    for diameter in 9, 18, 36:
        assert dice(segment(image, 2, diameter=diameter).labels == 2, truth) > 0.95


def test_given_centres_choose_between_two_readings(rng):
    truth = regions(rng)
    image = np.array([0, 45, 100])[truth - 1] + rng.normal(0, 3, truth.shape)
    assert dice(segment(image, 2, centers=[0, 60]).labels == 1, truth == 1) > 0.99
    assert dice(segment(image, 2, centers=[30, 100]).labels == 2, truth == 3) > 0.99


def test_colours_of_one_brightness_are_told_apart(rng):
    truth = regions(rng)
    result = segment((40 + 120 * np.eye(3))[truth - 1] + rng.normal(0, 40, (*truth.shape, 3)), 3)
    assert np.mean(1 + result.centers.argmax(axis=1)[result.labels - 1] == truth) > 0.98


def test_m_softens_the_memberships_and_keeps_the_labels(rng):
    image = nuclei(rng)[0]
    results = [segment(image, 2, m=m) for m in (1.1, 2, 4)]
    certainty = [result.memberships.max(axis=0).mean() for result in results]
    assert certainty[0] > certainty[1] > certainty[2]
    np.testing.assert_array_equal(results[0].labels, results[2].labels)


def test_chunks_with_a_field_and_glow_leave_no_seams(rng):
    image = nuclei(rng)[0]
    chunked = segment(da.from_array(image, (50, 70)), 2)
    np.testing.assert_array_equal(np.asarray(chunked.labels), segment(image, 2).labels)
