"""What the U-Net is shown of an image, and the chances that it gives back.

It sees one plane at a time, resized so that the examples always have about the same thickness. So it needs
to know objects of one size only, and large ones cost little.
"""

import numpy as np
from scipy.special import expit

from .. import unet
from .._arrays.geometry import grow, tile_boxes
from .._compute.threads import map_threads
from ..features.separable import blur
from ..learning.training import one_blas_thread

THICKNESS = 6.0  # Of the examples, in the network's pixels,
_MOST_ZOOM = 1.5  # unless the image would have to be enlarged by more than this.
_SURROUNDINGS = 32  # In those pixels: a pixel is compared with the mean and the spread within about this.
_FLOOR = 0.5  # The spread counts as at least this share of the examples', so that noise is not blown up.
_TILE, _MARGIN = 512, 48
REACH = 2 * _SURROUNDINGS  # Beyond this, the plane hardly changes a chance.


def pixel_size(thickness: float) -> float:
    """Of the network's pixels, in those of the examples."""
    return max(thickness / THICKNESS, 1 / _MOST_ZOOM)


def resized(maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(..., Z, Y, X) maps with Y and X of another length, interpolated linearly."""
    for axis in -2, -1:
        if (step := maps.shape[axis] / shape[axis]) > 1:
            sigmas = [0.0] * 3
            sigmas[axis] = 0.4 * np.sqrt(step**2 - 1)
            maps = blur(maps, sigmas)
        places = ((np.arange(shape[axis]) + 0.5) * step - 0.5).clip(0, maps.shape[axis] - 1)
        low, share = places.astype(int), (places % 1).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
        maps = maps.take(low, axis) * (1 - share) + maps.take(low + 1, axis, mode="clip") * share
    return maps


def network_inputs(
    channels: np.ndarray, usable: np.ndarray, steps: np.ndarray, contrast: float
) -> np.ndarray:
    """(Z, Y, X, C) inputs from (C, Z, Y, X) `channels`. `steps` are theirs, in the network's pixels."""
    shape = (len(usable), *np.maximum(np.rint(usable.shape[1:] * steps[1:]), 1).astype(int).tolist())
    weight = resized(usable.astype(np.float32), shape)
    channels = resized(np.where(usable, channels, np.float32(0)), shape) / np.maximum(weight, 1e-6)
    sigmas = [0.0, _SURROUNDINGS, _SURROUNDINGS]
    near = np.maximum(blur(weight, sigmas), 1e-6)
    channels = (channels - blur(channels * weight, sigmas) / near) * weight
    spread = np.sqrt(blur((channels**2).mean(axis=0), sigmas) / near + np.float32(_FLOOR * contrast) ** 2)
    return np.moveaxis(np.arcsinh(channels / spread), 0, -1)


def predict(layers: unet.Layers, inputs: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (3, *shape) chances of lying inside an object, in its core, and where it touches another."""
    planes = max(1, _TILE**2 // (inputs.shape[1] * inputs.shape[2]) // 4)
    out = np.empty((unet.OUTPUTS, *inputs.shape[:3]), np.float32)

    def fill(box: tuple[slice, ...]) -> None:
        outer, inner = grow(box, (0, _MARGIN, _MARGIN), inputs.shape[:3])
        # An object that the image's edge cuts is seen with its mirror image, as it is in training.
        pads = [(0, 0), *((8, 8 + -length % unet.GRID) for length in inputs[outer].shape[1:3]), (0, 0)]
        odds = unet.forward(layers, np.pad(inputs[outer], pads, "symmetric"))[0]
        out[:, *box] = np.moveaxis(odds[:, 8:, 8:][inner], -1, 0)

    with one_blas_thread():
        map_threads(fill, tile_boxes(inputs.shape[:3], (planes, _TILE, _TILE)))
    return resized(expit(out), shape)
