"""A result gives the labels of another sensitivity without a new fit."""

import numpy as np
import pytest

from napari_fcm import segment


def blobs(shape):
    rows, columns = np.indices(shape)[-2:]
    light = 300 * np.exp(-(np.hypot(rows % 40 - 20, columns % 40 - 20) ** 2) / 120)
    return np.random.default_rng(0).normal(100 + light + columns / 4, 12)


@pytest.mark.parametrize(
    ("shape", "axes", "classes", "masked"),
    [((160, 200), "YX", 2, False), ((160, 200), "YX", 3, True), ((2, 120, 160), "TYX", 2, True)],
)
def test_a_region_is_that_of_a_new_run(shape, axes, classes, masked):
    image, region = blobs(shape), np.s_[1:, 50:110, 70:500][-len(shape) :]
    options = {"axes": axes, "mask": np.indices(shape)[-1] > 85 if masked else None}
    first = segment(image, classes, sensitivity=-0.2, **options)
    expected = segment(image, classes, sensitivity=0.6, **options).labels[region]
    assert np.mean(first.labels[region] != expected) > 0.02
    assert np.mean(first.relabel(0.6, region) != expected) < 1e-3


def test_other_methods_and_models_have_no_such_labels():
    image, region = blobs((80, 80)), np.s_[:, :]
    assert segment(image, 2, "fcm").relabel(0.5, region) is None
    assert segment(image, model=segment(image, 2).model).relabel(0.5, region) is None
