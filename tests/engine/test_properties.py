"""Seeded properties that every method has."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import METHODS, segment

pytestmark = [
    pytest.mark.parametrize("method", METHODS),
    pytest.mark.filterwarnings("ignore::napari_fcm.engine.SegmentationWarning", "error::RuntimeWarning"),
]


def blobs(shape, classes, rng, noise=0.2):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 4)
    truth = np.digitize(field, np.quantile(field, np.linspace(0, 1, classes + 1)[1:-1]))
    return 2 + truth + rng.normal(0, noise, shape)


@pytest.mark.parametrize("seed", range(4))
def test_memberships_labels_and_centres_are_consistent(method, seed):
    rng = np.random.default_rng(seed)
    classes, shape = int(rng.integers(2, 6)), tuple(rng.integers(12, 40, 2 + seed % 2))
    mask = rng.random(shape) > 0.1 * seed
    options = {"m": rng.uniform(1.2, 3), "spacing": rng.uniform(1, 2.5, len(shape)), "correction": seed > 1}
    image = blobs(shape, classes, rng)
    result = segment(image, classes, method, mask, **options)
    u = result.memberships
    assert u.min() >= 0
    np.testing.assert_allclose(u.sum(axis=0), mask, atol=1e-5)
    assert np.mean((u.argmax(axis=0) + 1 == result.labels)[mask]) > 0.995
    assert (np.diff(result.centers) >= 0).all()
    means = [image[result.labels == label].mean() for label in np.unique(result.labels[mask])]
    assert means == sorted(means)


@pytest.mark.parametrize("shape", [(70, 85), (20, 30, 26)])
def test_flips_and_transposes_carry_over(method, shape):
    image = blobs(shape, 3, np.random.default_rng(0))
    labels = segment(image, 3, method).labels
    for move in (np.flip, np.transpose):
        assert np.mean(segment(move(image), 3, method).labels == move(labels)) > 0.98


def test_threads_change_nothing(method, monkeypatch):
    image = blobs((330, 340), 3, np.random.default_rng(0))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    results = []
    for count in "1", "3":
        monkeypatch.setenv("NUMBA_NUM_THREADS", count)
        results.append(segment(image, 3, method))
    with ThreadPoolExecutor(3) as pool:
        results += pool.map(lambda _: segment(image, 3, method), range(3))
    for first, second in itertools.pairwise(results):
        np.testing.assert_array_equal(first.labels, second.labels)
        np.testing.assert_array_equal(first.centers, second.centers)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_result_outlives_its_input_and_can_be_pickled(method):
    image = blobs((40, 40), 2, np.random.default_rng(0)).astype(np.float32)
    expected, result = segment(image, 2, method).memberships, segment(image, 2, method)
    image[...] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).memberships, expected)


def test_the_most_classes(method):
    result = segment(np.random.default_rng(0).random((40, 40)), 64, method, max_iter=5)
    assert result.centers.shape == (64,)
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)
