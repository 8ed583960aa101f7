"""What lies under a masked array's mask influences nothing."""

import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine import (
    add_noise,
    centers_from_strokes,
    evaluate,
    measure_classes,
    measure_objects,
    noise_sweep,
    segment,
)

TRUTH = np.repeat([[1] * 20 + [2] * 20], 40, axis=0).astype(np.uint8)
HIDDEN = np.zeros(TRUTH.shape, bool)
HIDDEN[5:30] = True
IMAGE = np.where(HIDDEN, 60000, np.random.default_rng(0).normal(100.0 * TRUTH, 5)).astype(np.uint16)
WITH_NAN = np.where(HIDDEN, np.nan, IMAGE)


@pytest.fixture(params=["numpy", "dask"])
def masked(request):
    if request.param == "numpy":
        return lambda array: np.ma.masked_array(array, HIDDEN)
    return lambda array: da.ma.masked_array(da.from_array(array, chunks=17), HIDDEN)


def test_in_an_image_or_a_mask_they_are_outside(masked):
    result = segment(masked(IMAGE), 2, "fcm")
    np.testing.assert_array_equal(result.labels, TRUTH * ~HIDDEN)
    np.testing.assert_array_equal(result.corrected(masked(IMAGE)), WITH_NAN)
    np.testing.assert_array_equal(segment(IMAGE, 2, "fcm", mask=masked(TRUTH)).labels, TRUTH * ~HIDDEN)


@pytest.mark.parametrize("measure", [measure_classes, measure_objects])
def test_they_are_not_measured(masked, measure):
    means = [np.nanmean(WITH_NAN[k == TRUTH]) for k in (1, 2)]
    assert measure(TRUTH, masked(IMAGE))["mean_intensity"] == pytest.approx(means)
    assert measure(masked(TRUTH))["pixels"].tolist() == [300, 300]


def test_they_are_not_scored_or_learned_from(masked):
    assert evaluate(TRUTH, image=masked(IMAGE)) == pytest.approx(evaluate(TRUTH, image=IMAGE, mask=~HIDDEN))
    assert centers_from_strokes(masked(IMAGE), TRUTH) == pytest.approx([100, 200], abs=1)
    with pytest.raises(ValueError, match="truth is a masked array"):
        evaluate(TRUTH, masked(TRUTH))


def test_they_do_not_set_the_strength_of_noise(masked):
    noisy = add_noise(masked(IMAGE), gaussian_var=0.01, rng=0)
    assert noisy.dtype == np.uint16 and np.array_equal(noisy.mask, HIDDEN)
    assert (noisy - WITH_NAN).std() == pytest.approx(0.1 * np.ptp(IMAGE[~HIDDEN]), rel=0.1)
    table = noise_sweep(masked(IMAGE), TRUTH, ["fcm"], levels=[0.001], n_clusters=2, mask=~HIDDEN)
    assert table["accuracy"].tolist() == [1]
