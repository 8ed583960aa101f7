"""How `auto` rates the ways to divide an image."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, special

from napari_fcm.engine._arrays.frame import Frame
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine.methods.auto.hints import Hints
from napari_fcm.engine.methods.auto.intervals import LAGS, Intervals
from napari_fcm.engine.methods.auto.lattice import Lattice
from napari_fcm.engine.methods.auto.networks import FOLDER
from napari_fcm.engine.methods.auto.noise import Noise
from napari_fcm.engine.methods.auto.rating import Ratings
from napari_fcm.engine.methods.auto.sample import Sample


def view_of(image):
    frame = Frame(image[None, None], None, Geometry((1, *image.shape)), 3)
    return Sample.of(frame, frame.data, Lattice.of(frame, image.size), (Noise(),), 2).view([], np.ones(1))


def layers(count, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal((96, 110)), 5)
    truth = np.digitize(field, np.quantile(field, np.arange(1, count) / count))
    return ndimage.gaussian_filter(1.0 * truth, 0.7) + rng.normal(0, noise, truth.shape)


def test_the_outline_of_an_interval_is_the_share_of_pairs_that_cross_its_end():
    view = view_of(layers(2))
    found = Intervals.of(view, 2, Hints())
    bins = found.bins.reshape(96, 110)
    for column in 3, 15, 27:
        inside = bins < found.stops[column]
        assert found.below[found.stops[column]] == pytest.approx(inside.mean())
        for row, lag in enumerate(LAGS, 1):
            crosses = np.append(inside[lag:] != inside[:-lag], inside[:, lag:] != inside[:, :-lag])
            assert np.exp(found.features[row, column]) == pytest.approx(
                crosses.mean() / 2 / inside.mean(), rel=0.01
            )


def test_the_ratings_are_those_of_the_stored_network():
    found = Ratings.of(view_of(layers(2)), 2, Hints())
    layer = found.intervals.features.astype(float)
    with np.load(FOLDER / "objects.npz") as stored:
        for matrix in stored.values():
            sums = matrix[:, :-1] @ layer + matrix[:, -1:]
            layer = np.maximum(sums, 0)
    np.testing.assert_allclose(found.ratings, special.expit(sums[0]), atol=1e-4)


@pytest.mark.parametrize("count", [3, 4])
def test_the_division_has_the_highest_rating_of_all(count):
    found = Ratings.of(view_of(layers(count)), count, Hints())
    edges, _, _, firsts, stops, _ = found.intervals
    table = dict(zip(zip(firsts, stops, strict=True), found.ratings, strict=True))

    def mean(cuts):
        return np.mean([table[ends] for ends in itertools.pairwise((0, *cuts, len(edges) - 1))])

    best = max(itertools.combinations(range(1, len(edges) - 1), count - 1), key=mean)
    assert found.best().rating == pytest.approx(mean(best))
    np.testing.assert_allclose(found.best().cuts, edges[list(best)], atol=0.04)


@pytest.mark.parametrize("count", [2, 3])
def test_inverting_the_image_changes_no_rating(count):
    image = layers(count)
    upright, inverted = (Ratings.of(view_of(x), count, Hints()).best() for x in (image, -image))
    assert upright.rating == pytest.approx(inverted.rating, abs=0.01)
    np.testing.assert_allclose(upright.cuts, 1 - inverted.cuts[::-1], atol=0.01)


def test_a_half_of_the_noise_or_of_a_ramp_is_rated_far_below_a_class():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((96, 110)), 1)
    ratings = []
    for image in layers(2), noise, noise + np.arange(110) / 10:
        view = view_of(image)
        ratings.append(Ratings.of(view, 2, Hints()).at(np.median(view.values)[None]).rating)
    assert ratings[0] > 0.7 > 0.25 > max(ratings[1:])
