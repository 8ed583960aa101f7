"""A model from strokes on images of other exposures, colours and contrasts, and its sensitivity."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import Model, SegmentationWarning, fit, segment

pytestmark = pytest.mark.filterwarnings("error::napari_fcm.engine.SegmentationWarning")


def nuclei(seed, height=600, count=20):
    """Separate discs with soft edges, over the same background and noise whatever their `height`."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((200, 200))
    discs = (np.hypot(y % 40 - 20, x % 40 - 20) < 10) & np.isin(
        y // 40 * 5 + x // 40, rng.permutation(25)[:count]
    )
    return rng.normal(100 + height * ndimage.gaussian_filter(1.0 * discs, 1), 12), 1 + discs.astype(np.uint8)


@pytest.fixture(scope="module")
def model(scenes):
    image, truth = nuclei(0)
    return fit(image, strokes=scenes.paint(truth))


@pytest.mark.parametrize("height", [240, 600, 2000])
@pytest.mark.parametrize("count", [2, 20])
def test_the_count_does_not_depend_on_the_contrast(model, height, count):
    labels = segment(nuclei(1, height, count)[0], model=model).labels
    assert ndimage.label(labels == 2)[1] == count


def test_a_tenth_of_the_contrast_is_reported(model):
    with pytest.warns(SegmentationWarning, match="far less contrast"):
        labels = segment(nuclei(1, 60)[0], model=model).labels
    assert ndimage.label(labels == 2)[1] == pytest.approx(20, abs=5)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.3, 0), (2.5, 0), (1, 5000)])
def test_an_empty_image_stays_empty_under_another_exposure(model, gain, offset):
    assert np.all(segment(nuclei(1, count=0)[0] * gain + offset, model=model).labels == 1)


def test_the_texture_of_an_empty_image_is_not_taken_for_objects(scenes):
    def picture(seed, truth):
        rng = np.random.default_rng(seed)
        texture = ndimage.gaussian_filter(rng.normal(size=truth.shape), 2)
        return rng.normal(100 * ndimage.gaussian_filter(1.0 * truth, 1) + 22 * texture / texture.std(), 10)

    truth = scenes.truth(0, cover=0.5)
    model = fit(picture(0, truth), strokes=scenes.paint(truth))
    assert np.mean(segment(picture(1, np.ones_like(truth)), model=model).labels != 1) < 0.002


@pytest.mark.parametrize("cover", [0.1, 0.3, 0.7])
def test_a_colour_cast_is_taken_out(scenes, cover):
    def picture(seed, cover):
        truth = scenes.truth(seed, cover=cover)
        colours = np.array([[200, 150, 190], [120, 80, 160]])[truth - 1]
        return np.random.default_rng(seed).normal(colours, 8), truth

    (image, truth), (other, expected) = picture(0, 0.3), picture(1, cover)
    model = fit(image, strokes=scenes.paint(truth), axes="YXC")
    labels = segment(other * [0.5, 1.4, 0.8] + [30, -20, 0], model=model, axes="YXC").labels
    assert np.mean(labels == expected) > 0.99


def test_sensitivity_moves_the_result_steadily_and_is_stored(scenes, model):
    image, truth = nuclei(0)
    results = [segment(image, model=model, sensitivity=each) for each in (-1, -0.5, 0, 0.5, 1)]
    assert np.all(np.diff([np.sum(result.labels == 2) for result in results]) > 0)
    np.testing.assert_array_equal(results[2].labels, segment(image, model=model).labels)
    fitted = fit(image, strokes=scenes.paint(truth), sensitivity=0.5)
    for same in fitted, results[3].model, Model.from_dict(fitted.to_dict()):
        np.testing.assert_array_equal(segment(image, model=same).labels, results[3].labels)
    assert results[3].parameters["sensitivity"] == 0.5 and model.parameters["sensitivity"] == 0


def test_a_bad_sensitivity_is_refused(model):
    image, _ = nuclei(0)
    with pytest.raises(ValueError, match="sensitivity must be"):
        segment(image, model=model, sensitivity=2)
    with pytest.raises(ValueError, match="only a model from strokes"):
        segment(image, model=fit(image, 2, method="fcm"), sensitivity=0.5)
