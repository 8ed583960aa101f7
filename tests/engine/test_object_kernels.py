"""The kernels behind objects, each against the library whose result it gives."""

import heapq
import itertools
import math

import numpy as np
import pytest
import skimage
from scipy import ndimage
from skimage.segmentation import expand_labels, watershed

from napari_fcm.engine.analysis.objects.distance import nearest_labels
from napari_fcm.engine.analysis.objects.flooding import flood
from napari_fcm.engine.analysis.objects.morphology import connected_runs, dilated
from napari_fcm.engine.analysis.runs import paint

pytestmark = [
    pytest.mark.parametrize(
        "shape", [(1, 1, 30), (1, 40, 1), (1, 60, 70), (30, 1, 25), (20, 30, 1), (9, 14, 17), (2, 2, 2)]
    ),
    pytest.mark.parametrize("seed", range(3)),
]


def scattered(shape, rng):
    """A few small objects, of which some touch."""
    labels = rng.integers(1, 9, shape) * (rng.random(shape) < 0.02)
    labels.flat[3] = 9
    return ndimage.maximum_filter(labels, 2)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("by_plane", [False, True])
def test_pieces_are_scipys(shape, seed, diagonal, by_plane):
    structure = ndimage.generate_binary_structure(3, 3 if diagonal else 1)
    structure[::2] &= not by_plane
    for density in (0, 0.1, 0.3, 0.6, 1):
        mask = np.random.default_rng(seed).random(shape) < density
        pieces = connected_runs(mask, diagonal, by_plane)
        drawn = paint(np.zeros(shape, np.int32), pieces, pieces.labels)
        assert np.array_equal(drawn, ndimage.label(mask, structure)[0])


def test_dilation_is_scipys(shape, seed):
    rng = np.random.default_rng(seed)
    mask, radii = rng.random(shape) < 0.01, rng.integers(0, 8, 3)
    mask.flat[seed] = True
    assert np.array_equal(dilated(mask, radii.tolist()), ndimage.maximum_filter(mask, 2 * radii + 1))


@pytest.mark.parametrize("steps", [(1, 1, 1), (2, 1, 1), (1, 3, 1), (3.317, 1, 1.409)])
def test_nearest_labels_are_scikit_images(shape, seed, steps):
    labels = scattered(shape, np.random.default_rng(seed)).astype(np.uint16)
    for reach in (0, 1, 2.5, 5, np.inf):
        nearest = nearest_labels(labels, steps, reach)
        assert nearest.dtype == labels.dtype
        assert np.array_equal(nearest, expand_labels(labels, reach, steps))


def flooded(relief, seeds, free, compactness):
    """A compact watershed on one heap. The water never falls, and of equal offers the earlier wins."""
    out, ages = seeds.copy(), itertools.count()
    heap = [(float(relief[at]), next(ages), at, at) for at in zip(*np.nonzero(seeds), strict=True)]
    heapq.heapify(heap)
    while heap:
        level, _, at, source = heapq.heappop(heap)
        if at != source and out[at]:
            continue
        out[at] = seeds[source]
        for move in (*-np.eye(3, dtype=int), *np.eye(3, dtype=int)[::-1]):
            near = tuple(at + move)
            if all(0 <= i < n for i, n in zip(near, out.shape, strict=True)) and free[near] and not out[near]:
                offer = max(float(relief[near]) + compactness * math.dist(near, source), level)
                heapq.heappush(heap, (offer, next(ages), near, source))
    return out


@pytest.mark.parametrize("density", [0.55, 0.8, 1])
def test_flooding_is_a_compact_watershed(shape, seed, density):
    rng = np.random.default_rng(seed)
    seeds, free = scattered(shape, rng), rng.random(shape) < density
    relief = ndimage.gaussian_filter(rng.normal(size=shape), seed).astype(np.float32)
    found = flood(relief, seeds, free, 0.05)
    assert np.array_equal(found, flooded(relief, seeds, free, 0.05))
    if np.lib.NumpyVersion(skimage.__version__) >= "0.26.0":  # 0.25 gives some pixels to other seeds.
        expected = watershed(relief, seeds, mask=free | (seeds != 0), compactness=0.05)
        assert np.array_equal(found, np.where(seeds != 0, seeds, expected))
