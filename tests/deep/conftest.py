"""These tests run the real network. They download it, and are skipped without the `deep` extra."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm import fit
from napari_fcm.engine.deep.weights import download_weights


@pytest.fixture(autouse=True, scope="session")
def weights():
    try:
        return download_weights()
    except ImportError as error:
        pytest.skip(str(error))


class Stripes:
    """Regions of upright and of lying stripes. No classic feature depends on direction, so none can tell."""

    @staticmethod
    def draw(seed, shape=(224, 224)):
        rng = np.random.default_rng(seed)
        field = ndimage.gaussian_filter(rng.standard_normal(shape[-2:]), 30)
        truth = np.broadcast_to(1 + (field > np.median(field)), shape).astype(np.uint8)
        y, x = np.indices(shape[-2:])
        return rng.normal(500 + 100 * np.sin(np.where(truth == 1, y, x)), 20).astype(np.float32), truth

    @staticmethod
    def paint(truth):
        """Dashes all over the image."""
        y, x = np.indices(truth.shape[-2:])
        return truth * ((y % 32 // 2 == 5) & (x % 40 < 24))


@pytest.fixture(scope="session")
def stripes():
    return Stripes


@pytest.fixture(scope="session")
def model(weights):
    image, truth = Stripes.draw(0)
    return fit(image, strokes=Stripes.paint(truth), features="deep")


@pytest.fixture
def runs(monkeypatch):
    """A list that grows with each run of the network."""
    from napari_fcm.engine.deep import network

    found, describe = [], network.describe
    monkeypatch.setattr(network, "describe", lambda *given: found.append(given[1]) or describe(*given))
    return found
