"""The U-Net's layers and gradients, and what it is shown."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import unet
from napari_fcm.engine.examples import network


def random_layers(rng, channels):
    return {name: rng.normal(0, n**-0.5, (n, m)) for name, (n, m) in unet.layer_shapes(channels).items()}


def slow_forward(layers, image):
    """Of one (Y, X, channels) image."""

    def layer(name, x):
        kernels, side = layers[name][:-1], 3 if len(layers[name]) > x.shape[-1] + 1 else 1
        kernels = kernels.reshape(side, side, x.shape[-1], -1)
        sums = [
            sum(ndimage.correlate(x[..., i], own[..., i], mode="constant") for i in range(x.shape[-1]))
            for own in np.moveaxis(kernels, -1, 0)
        ]
        return np.dstack(sums) + layers[name][-1]

    def fold(x):
        return np.dstack([x[row::2, column::2] for row, column in np.ndindex(2, 2)])

    def unfold(x):
        out = np.empty((2 * len(x), 2 * x.shape[1], x.shape[2] // 4))
        for (row, column), part in zip(np.ndindex(2, 2), np.split(x, 4, -1), strict=True):
            out[row::2, column::2] = part
        return out

    def level(n, x):
        x = x + layer(f"before{n}", x).clip(0)
        if f"down{n}" in layers:
            x = x + unfold(layer(f"up{n}", level(n + 1, layer(f"down{n}", fold(x)).clip(0))))
        return x + layer(f"after{n}", x).clip(0)

    return unfold(layer("last", level(0, layer("first", fold(image)).clip(0))))


def test_the_network_is_its_convolutions(monkeypatch):
    monkeypatch.setattr(unet, "_BAND", 40)
    rng = np.random.default_rng(0)
    layers, images = random_layers(rng, 2), rng.normal(size=(2, 32, 48, 2))
    np.testing.assert_allclose(unet.forward(layers, images)[0][1], slow_forward(layers, images[1]), atol=1e-9)


def test_the_gradients_match_finite_differences():
    rng, slopes = np.random.default_rng(0), {}
    layers, images = random_layers(rng, 1), rng.normal(size=(2, 32, 16, 1))
    odds, backward = unet.forward(layers, images, slopes)
    backward(error := rng.normal(size=odds.shape))
    for name, matrix in layers.items():
        change = 1e-8 * rng.normal(size=matrix.shape)
        moved = unet.forward(layers | {name: matrix + change}, images)[0]
        assert np.sum((moved - odds) * error) == pytest.approx(np.sum(slopes[name] * change), rel=1e-3)


def test_further_channels_start_without_weight():
    rng = np.random.default_rng(0)
    layers, images = random_layers(rng, 1), rng.normal(size=(1, 16, 16, 3))
    odds = unet.forward(unet.with_more_channels(layers, 3), images)[0]
    np.testing.assert_allclose(odds, unet.forward(layers, images[..., :1])[0], atol=1e-4)


def test_the_inputs_of_a_plane_depend_on_its_usable_pixels_alone():
    rng, steps = np.random.default_rng(0), np.array([1, 0.5, 0.7])
    channels, usable = rng.normal(size=(2, 3, 50, 60)).astype(np.float32), np.ones((3, 50, 60), bool)
    usable[:, :20, :25] = False
    inputs = network.network_inputs(channels, usable, steps, 1.0)
    alone = network.network_inputs(
        np.where(usable, 3 * channels + 5, np.nan)[:, 1:2], usable[1:2], steps, 3.0
    )
    assert inputs.shape == (3, 25, 42, 2)
    np.testing.assert_allclose(alone, inputs[1:2], atol=1e-3)
