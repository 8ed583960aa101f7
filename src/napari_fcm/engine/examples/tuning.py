"""Trains the U-Net on crops of marked planes, which are turned, stretched and lit anew each time.

``benchmarks/train_unet.py`` trains it on drawn images, and a fit goes on from there with the examples.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .. import unet
from .._compute.progress import report
from ..learning.training import one_blas_thread
from .bands import KINDS
from .network import resized

WEIGHTS = Path(__file__).with_name("unet.npz")
STEPS, RATE = 200, 2e-3
_CROPS, _SIDE = 4, 64  # In one step.
_ZOOM, _STRETCH, _GAIN, _OFFSET, _CAST, _NOISE = 0.25, 0.1, 0.3, 0.25, 0.15, 0.15  # Standard deviations.
_MOMENTUM = 0.9


class Scene(NamedTuple):
    """A marked part of an image, in the network's pixels."""

    pixels: np.ndarray  # (Z, Y, X, C + 4): the inputs, the three chances times their weight, and the weight.
    marked: np.ndarray  # The flat indices of the marked pixels.

    @classmethod
    def of(cls, inputs: np.ndarray, bands: np.ndarray) -> "Scene":
        """`bands` cover the same place as the `inputs`, in the image's pixels. 0 is not marked."""
        planes = bands.any(axis=(1, 2))
        inputs, bands = inputs[planes], bands[planes]
        wanted = np.array([*(np.isin(bands, own) for own in KINDS), bands > 0], np.float32)
        wanted = resized(wanted, inputs.shape[:3])
        marked = np.flatnonzero(wanted[-1] >= wanted[-1].max() / 2)
        return cls(np.concatenate([inputs, np.moveaxis(wanted, 0, -1)], -1), marked)

    def crop(self, rng: np.random.Generator) -> np.ndarray:
        """Around a marked pixel. Beyond its edge, the scene is mirrored."""
        z, *centre = np.unravel_index(self.marked[rng.integers(len(self.marked))], self.pixels.shape[:3])
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = (
            turn * np.exp(rng.normal(0, _ZOOM) + rng.normal(0, _STRETCH, (2, 1))) * [1, rng.choice([-1, 1])]
        )
        offsets = np.indices((_SIDE, _SIDE)).reshape(2, -1) - rng.uniform(0.3, 0.7, (2, 1)) * _SIDE
        last = np.array(self.pixels.shape[1:3])[:, None] - 1
        places = last - abs(
            (matrix @ offsets + np.array(centre)[:, None]) % np.maximum(2 * last, 1e-9) - last
        )
        low = places.astype(int)
        (y, x), (v, u), plane = (
            low,
            np.minimum(low + 1, last),
            self.pixels[z].reshape(-1, self.pixels.shape[-1]),
        )
        down, right = (places - low).astype(np.float32)[..., None]
        upper, lower = (
            plane.take(row + x, 0) * (1 - right) + plane.take(row + u, 0) * right
            for row in (y * (last[1] + 1), v * (last[1] + 1))
        )
        return np.asarray(upper * (1 - down) + lower * down).reshape(_SIDE, _SIDE, -1)


def _relit(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gain, offset, noise = rng.standard_normal((3, len(inputs), 1, 1, 1), np.float32)
    casts = 1 + _CAST * rng.standard_normal((len(inputs), 1, 1, inputs.shape[-1]), np.float32)
    noise = _NOISE * noise * rng.standard_normal(inputs.shape, np.float32)
    return np.arcsinh(np.sinh(inputs) * np.exp(_GAIN * gain) * casts + _OFFSET * offset + noise)


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """With all singular values near 1, by the Newton-Schulz iteration of Muon (Jordan et al. 2024)."""
    x = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    x = x.T if (is_wide := len(x) < x.shape[1]) else x
    for _ in range(4):
        gram = x.T @ x
        x = 3.4445 * x + x @ (2.0315 * gram @ gram - 4.775 * gram)
    return x.T if is_wide else x


def train(layers: unet.Layers, scenes: Sequence[Scene], steps: int, rate: float, crops: int = _CROPS) -> None:
    """Lower the cross-entropy by Muon, at a rate that rises quickly and then falls to 0. Changes `layers`."""
    rng, momenta = np.random.default_rng(0), {name: np.zeros_like(each) for name, each in layers.items()}
    # A stroke must count beside a box, though it has far fewer pixels.
    shares = np.sqrt([len(scene.marked) for scene in scenes])
    with one_blas_thread():
        for step, chosen in enumerate(rng.choice(len(scenes), (steps, crops), p=shares / shares.sum())):
            report(step / steps)
            inputs, wanted, weight = np.split(np.stack([scenes[n].crop(rng) for n in chosen]), [-4, -1], -1)
            slopes: unet.Layers = {}
            odds, backward = unet.forward(layers, _relit(inputs, rng), slopes)
            backward((expit(odds.clip(-15, 15)) * weight - wanted) / np.float32(weight.size))
            pace = np.float32(rate * min(20 * (step + 1) / steps, 1 - step / steps))
            for name, slope in slopes.items():
                momenta[name] = _MOMENTUM * momenta[name] + slope
                layers[name] -= pace * _orthogonal(slope + _MOMENTUM * momenta[name])


@functools.cache
def _drawn_layers() -> unet.Layers:
    with np.load(WEIGHTS) as stored:
        return dict(stored)


def tuned_layers(scenes: Sequence[Scene]) -> unet.Layers:
    """The layers that suit the `scenes`, rounded to the float16 in which a model stores them."""
    layers = unet.with_more_channels(_drawn_layers(), scenes[0].pixels.shape[-1] - 4)
    train(layers, scenes, STEPS, RATE)
    return {name: matrix.astype(np.float16).astype(np.float32) for name, matrix in layers.items()}
