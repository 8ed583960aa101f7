"""Generated images with their truth, and strokes on them."""

import numpy as np
import pytest
from scipy import ndimage


class Scenes:
    @staticmethod
    def truth(seed, shape=(128, 128), cover=0.3, size=7):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), size)
        return (1 + (field > np.quantile(field, 1 - cover))).astype(np.uint8)

    @classmethod
    def cells(cls, seed, shape=(128, 128), cover=0.3, size=7, noise=10):
        """Bright blobs."""
        truth = cls.truth(seed, shape, cover, size)
        return np.random.default_rng(seed + 99).normal(100.0 * truth, noise), truth

    @classmethod
    def textures(cls, seed, shape=(160, 160)):
        """Smooth and rough regions of one mean."""
        truth = cls.truth(seed, shape, 0.5, 16)
        return np.random.default_rng(seed + 99).normal(100, np.where(truth == 2, 20, 5)), truth

    @staticmethod
    def paint(truth, every=16):
        """Lines across the image that keep off the boundaries."""
        painted = np.zeros_like(truth)
        painted[..., 5::every, :] = truth[..., 5::every, :]
        size = (1,) * (truth.ndim - 2) + (3, 3)
        return painted * (ndimage.minimum_filter(truth, size) == ndimage.maximum_filter(truth, size))


@pytest.fixture(scope="session")
def scenes():
    return Scenes
