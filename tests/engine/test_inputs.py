"""Every method on the inputs that break other tools."""

import warnings

import numpy as np
import pytest

from napari_fcm.engine import METHODS, SegmentationWarning, get_method, segment

pytestmark = pytest.mark.parametrize("method", METHODS)

TRUTH = np.ones((48, 60), np.uint8)
TRUTH[6:44, 6:55] = 2
TRUTH[14:36, 24:48] = 3  # Inside class 2: a mean across a border of 1 and 3 would rightly look like 2.
LEVELS = np.array([0, 30, 70, 110])


def picture(truth=TRUTH, sigma=4, seed=0):
    return np.rint(np.random.default_rng(seed).normal(LEVELS[truth], sigma)).astype(np.uint8)


IMAGE = picture()


def agree(a, b):
    return np.mean(a == b)


def test_result(method):
    result = segment(IMAGE, 3, method)
    assert result.labels.dtype == np.uint8
    assert agree(result.labels, TRUTH) > 0.95
    np.testing.assert_allclose(result.centers, LEVELS[1:], atol=5)
    assert (result.memberships.dtype, result.memberships.shape) == (np.float32, (3, *TRUTH.shape))
    assert result.converged
    assert result.n_iter > 0
    np.testing.assert_array_equal(segment(IMAGE, **result.parameters).labels, result.labels)


def test_dtypes_and_layouts(method):
    expected = segment(IMAGE, 3, method).labels
    strided = np.repeat(IMAGE, 2, axis=1)[::-1].copy()[::-1, ::2]
    dtypes = "i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 g >u2 >i4 >f4 >f8".split()  # noqa: SIM905
    for image in [*(IMAGE.astype(dtype) for dtype in dtypes), strided, np.asfortranarray(IMAGE)]:
        before = image.copy()
        image.flags.writeable = False
        assert agree(segment(image, 3, method).labels, expected) > 0.999, image.dtype
        np.testing.assert_array_equal(image, before)
    assert agree(segment(TRUTH == 2, 2, method).labels, 1 + (TRUTH == 2)) > 0.99


def test_units_do_not_matter(method):
    expected = segment(IMAGE, 3, method)
    for image in (
        IMAGE + np.uint16(33000),
        IMAGE * 1e-20,
        IMAGE * 1e20,
        IMAGE * np.float32(1e20),
        IMAGE * -1.0 * -1e200,
    ):
        assert agree(segment(image, 3, method).labels, expected.labels) > 0.995
    np.testing.assert_allclose(segment(IMAGE * 1e-20, 3, method).centers, expected.centers * 1e-20, rtol=1e-3)


@pytest.mark.parametrize("where", [np.s_[[3, 20, 30], [3, 20, 40]], np.s_[0, :5], np.s_[20:23, 40:43]])
def test_hot_and_dead_pixels(method, where):
    clean = IMAGE.astype(np.uint16) * 30
    expected = segment(clean, 3, method)
    for offset, fault in (0, 65535), (33000, 0):
        image = clean + np.uint16(offset)
        image[where] = fault
        result = segment(image, 3, method)
        assert agree(result.labels, expected.labels) > 0.985
        np.testing.assert_allclose(result.centers - offset, expected.centers, atol=40)


def test_finds_a_rare_class(method):
    truth = np.ones((160, 160), np.uint8)
    truth[100:] = 2
    truth[20:29, 30:39] = 3
    image = np.random.default_rng(0).normal(np.array([0, 20, 70, 230])[truth], 6)
    image[5, 5] = 1e6
    labels = segment(image, 3, method).labels
    assert agree(labels, truth) > 0.98
    assert (labels[22:27, 32:37] == 3).all()


def test_pixels_outside_the_mask_influence_nothing(method):
    mask = np.random.default_rng(1).random(TRUTH.shape) > 0.1
    mask[:5], mask[20:30, 20:40] = False, False
    expected = segment(IMAGE, 3, method, mask)
    assert ((expected.labels == 0) == ~mask).all()
    assert (expected.memberships[:, ~mask] == 0).all()
    assert agree(expected.labels[mask], TRUTH[mask]) > 0.95
    for image, given in [
        (np.where(mask, IMAGE, np.uint8(255)), mask * 7),
        (np.where(mask, IMAGE, np.resize(np.float32([np.nan, np.inf, -np.inf]), mask.shape)), None),
        (IMAGE, np.where(mask, 0.5, np.nan)),
        (np.ma.masked_array(IMAGE, ~mask), None),
    ]:
        result = segment(image, 3, method, given)
        np.testing.assert_array_equal(result.labels, expected.labels)
        np.testing.assert_array_equal(result.memberships, expected.memberships)


@pytest.mark.parametrize("m", [1.001, 1.5, 2, 3.3, 40])
def test_values_exactly_on_the_centres(method, m):
    result = segment(LEVELS[TRUTH], 3, method, m=m, centers=LEVELS[1:])
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)
    assert np.isfinite(result.centers).all()
    assert agree(result.labels, TRUTH) > 0.94


@pytest.mark.parametrize("shape", [(1, 90), (90, 1), (90,), (1, 90, 1), (90, 1, 1), (1, 1, 90, 1, 1)])
def test_one_pixel_wide(method, shape):
    truth = np.repeat(np.uint8([1, 2, 3]), 30).reshape(shape)
    result = segment(picture(truth), 3, method)
    assert result.labels.shape == shape
    assert result.centers.shape == (3,)
    assert agree(result.labels, truth) > 0.93


@pytest.mark.filterwarnings("ignore::napari_fcm.engine.SegmentationWarning")
@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (3, 1), (2, 2, 2), (5, 3, 2), (2, 1000), (2, 7, 5, 3)])
def test_tiny_and_odd_shapes(method, shape):
    image = np.random.default_rng(0).random(shape)
    result = segment(image, 2, method, axes="ZYXC" if len(shape) == 4 else None, correction=True)
    assert set(np.unique(result.labels)) <= {1, 2}
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)


def test_volume_and_spacing(method):
    truth = np.stack([TRUTH] * 6)
    assert agree(segment(picture(truth), 3, method).labels, truth) > 0.95
    # Planes far apart are not neighbours, however much they differ.
    truth = np.stack([TRUTH, 4 - TRUTH] * 3)
    image = picture(truth)
    labels = segment(image, 3, method, spacing=(4, 0.3, 0.3)).labels
    assert agree(labels, truth) > 0.95
    turned = segment(image.transpose(1, 2, 0), 3, method, axes="YXZ", spacing=(0.3, 0.3, 4)).labels
    np.testing.assert_array_equal(turned.transpose(2, 0, 1), labels)


def test_colour_and_channels(method):
    rng = np.random.default_rng(0)
    colours = np.array([[0, 0, 0], [150, 40, 40], [40, 160, 50], [50, 60, 170]])
    rgb = np.rint(rng.normal(colours[TRUTH], 5)).astype(np.uint8)
    result = segment(rgb, 3, method)
    assert agree(result.labels, TRUTH) > 0.95
    np.testing.assert_allclose(result.centers, colours[1:], atol=10)
    rgba = np.dstack([rgb, rng.integers(0, 256, TRUTH.shape, np.uint8)])
    np.testing.assert_array_equal(segment(rgba, 3, method).labels, result.labels)
    np.testing.assert_array_equal(
        segment(np.moveaxis(rgb, 2, 0), 3, method, axes="SYX").labels, result.labels
    )
    # As channels, auto numbers the same classes by the first one.
    order = np.argsort(np.argsort(result.centers[:, 0])) if method == "auto" else np.arange(3)
    as_channels = segment(np.moveaxis(rgb, 2, 0), 3, method, axes="CYX").labels
    np.testing.assert_array_equal(as_channels, 1 + order[result.labels - 1])
    assert agree(segment(np.dstack([IMAGE] * 3), 3, method).labels, TRUTH) > 0.95
    many = segment(np.stack([picture(seed=seed) for seed in range(5)]), 3, method, axes="CYX")
    assert many.centers.shape == (3, 5)
    assert agree(many.labels, TRUTH) > 0.95


def test_series_follows_bleaching_and_survives_blank_frames(method):
    series = np.stack([IMAGE * 1.0, np.full(IMAGE.shape, 7), IMAGE * 0.25, np.full(IMAGE.shape, np.nan)])
    with pytest.warns(SegmentationWarning) as caught:
        result = segment(series, 3, method, axes="TYX")
    assert [str(warning.message)[:7] for warning in caught] == ["frame 1", "frame 3"]
    np.testing.assert_array_equal(result.labels[0], segment(IMAGE, 3, method).labels)
    assert agree(result.labels[2], result.labels[0]) > 0.999
    assert (result.labels[1] == 1).all()
    assert (result.labels[3] == 0).all()
    assert result.centers.shape == (4, 3)
    assert (result.centers[1] == 7).all()
    assert result.memberships.shape == (3, *series.shape)
    assert (result.memberships[0, 1] == 1).all()


def test_given_centres_are_applied_as_they_are(method):
    with warnings.catch_warnings(action="error"):
        result = segment(IMAGE, method=method, centers=[100, 35], max_iter=0)
    np.testing.assert_allclose(result.centers, [35, 100])
    assert agree(result.labels[TRUTH != 2], (1 + (TRUTH == 3))[TRUTH != 2]) > 0.95


@pytest.mark.parametrize("init", ["peaks", "fireworks"])
def test_other_starts_and_counting(method, init):
    result = segment(IMAGE, "auto", method, init=init, correction=True)
    assert result.n_clusters == 3
    assert agree(result.labels, TRUTH) > 0.95


def test_not_converging_warns(method):
    with pytest.warns(SegmentationWarning, match="did not converge"):
        result = segment(picture(sigma=8), 3, method, centers=[40, 50, 60], max_iter=1)
    assert not result.converged


def test_progress_rises_and_can_cancel(method):
    seen = []
    segment(IMAGE, 3, method, progress=seen.append)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)

    def cancel(fraction):
        if 0 < fraction < 1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        segment(IMAGE, 3, method, progress=cancel)


def test_bad_input_is_named(method):
    misspelt = get_method(method).parameters[0].name + "x"
    divide = (
        {"detect_empty": False} if method == "auto" else {}
    )  # Otherwise a constant image is an empty one.
    for error, message, arguments in [
        (ValueError, "constant", {"image": np.full((9, 9), 3), **divide}),
        (ValueError, "constant", {"image": TRUTH, "mask": TRUTH == 2, **divide}),
        (ValueError, "only 3 distinct", {"image": TRUTH, "n_clusters": 4}),
        (ValueError, "mask is empty", {"mask": np.zeros(TRUTH.shape, bool)}),
        (ValueError, "NaN", {"image": np.full((9, 9), np.nan)}),
        (ValueError, "mask has shape", {"mask": TRUTH.T}),
        (ValueError, "is empty", {"image": np.zeros((0, 4))}),
        (TypeError, "real numbers", {"image": IMAGE * 1j}),
        (ValueError, "m must be greater than 1", {"m": 1}),
        (ValueError, "m must be", {"m": np.nan}),
        (ValueError, "at most 64", {"n_clusters": 65}),
        (ValueError, "at least 2", {"n_clusters": 1}),
        (TypeError, "n_clusters", {"n_clusters": 2.5}),
        (ValueError, "n_clusters", {"n_clusters": "many"}),
        (ValueError, f"Did you mean '{method}'", {"method": method + "-"}),
        (TypeError, misspelt, {misspelt: 1}),
        (ValueError, "give axes", {"image": np.zeros((2, 2, 5, 5))}),
        (ValueError, "axes", {"axes": "ZYX"}),
        (ValueError, "spacing", {"spacing": (1, 0)}),
        (ValueError, "spacing", {"spacing": (1, 1, 1)}),
        (ValueError, "centers has 2 classes", {"centers": [1, 2]}),
        (ValueError, "finite", {"centers": [1, 2, np.nan]}),
    ]:
        with pytest.raises(error, match=message):
            segment(**({"image": IMAGE, "n_clusters": 3, "method": method} | arguments))
