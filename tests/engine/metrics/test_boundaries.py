import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import evaluate


def bde(labels, truth, **options):
    return evaluate(labels, truth, metrics="bde", **options)["bde"]


def halves(at):
    return np.broadcast_to(1 + (np.arange(30) >= at), (20, 30))


def test_a_shifted_edge_in_physical_units():
    assert bde(halves(10), 3 - halves(10)) == 0
    assert bde(halves(10), halves(13), spacing=(7, 0.5)) == 1.5
    assert bde(halves(10) == 2, halves(13) == 2) == 3
    assert bde(halves(0), halves(13)) == np.inf
    series = [np.stack([halves(at) for at in edges]) for edges in ((10, 20), (20, 12))]
    assert bde(*series, axes="TYX") == 9


def test_the_outline_of_a_mask_is_no_boundary():
    mask = np.pad(np.ones((14, 24), bool), 3)
    assert bde(halves(10), halves(13), mask=mask) == 3
    assert bde(halves(10), halves(13) * mask, ignore=0) == 3


def test_the_outline_of_objects_is_one():
    objects = np.repeat([[0, 1, 0, 2, 0]], 8, axis=1)
    assert bde(np.roll(objects, 2), objects) == 2


def test_volumes_agree_with_a_distance_transform():
    rng, spacing = np.random.default_rng(0), (3, 1, 0.5)
    pair = [1 + (ndimage.gaussian_filter(rng.normal(size=(9, 20, 25)), 2) > 0) for _ in range(2)]
    a, b = (np.any([np.diff(x, axis=k, append=x.take([-1], k)) != 0 for k in range(3)], axis=0) for x in pair)
    directed = [ndimage.distance_transform_edt(~q, spacing)[p].mean() for p, q in ((a, b), (b, a))]
    assert bde(*pair, spacing=spacing) == pytest.approx(np.mean(directed))
