"""Predicts an image's pixels in three ways: by the learner of strokes, by the U-Net, and unaided."""

from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box
from .._compute.progress import stage
from .._models.taught_run import TaughtRun
from .._models.unaided import segment_unaided
from ..analysis.frames import Frames
from ..analysis.objects import split_objects
from ..analysis.tiles import read
from ..image import FrameIndex, Image
from ..methods import DEFAULT_METHOD
from ..model import Model, feature_steps
from ..outlines import Network
from ..solvers.base import Fit
from ..types import Array, Labels
from .bands import KINDS
from .finding import View
from .network import network_inputs, predict
from .proposals import Maps

_BRIGHTEST = 1e3  # In the model's units, in which an image's range is about 1.
NETWORK_SHARE = 0.6  # In a pixel's chances. The rest is the learner's.


class Patch(NamedTuple):
    """A box of a frame, in memory."""

    learned: np.ndarray  # (3, Z, Y, X): the learner's chances of the `KINDS` of pixel.
    usable: np.ndarray
    channels: np.ndarray  # As `Prediction.channels` gives them.
    steps: np.ndarray  # Along Z, Y and X, in the pixels of the examples.

    def inputs(self, pixel_size: float, contrast: float) -> np.ndarray:
        """For a `Network` that has these two."""
        return network_inputs(self.channels, self.usable, self.steps / pixel_size, contrast)

    def chances(self, network: Network) -> np.ndarray:
        """The learner and the U-Net err in different places, so their mean is better than either."""
        own = predict(network.layers, self.inputs(network.pixel_size, network.contrast), self.usable.shape)
        return np.asarray((NETWORK_SHARE * own + (1 - NETWORK_SHARE) * self.learned) * self.usable)

    def view(self, network: Network, unaided: np.ndarray, thickness: float) -> View:
        maps = Maps.of(self.chances(network), self.usable, self.channels[0], self.steps, thickness)
        return View(maps, unaided, self.steps, thickness)


class Prediction(NamedTuple):
    """What an image's objects are found from. Arrays are (T..., Z, Y, X), and may be lazy."""

    frames: Frames  # The unaided objects, and the image.
    bands: tuple[int, ...]
    memberships: Array
    fits: dict[FrameIndex, Fit | None]
    colour: np.ndarray
    steps: np.ndarray  # As in `Patch`.

    @classmethod
    def of(cls, image: Image, pixels: Model, colour: np.ndarray) -> "Prediction":
        """`pixels` is the model of the bands, and `colour` as in `Traits`."""
        with stage(0, 0.6):
            run = TaughtRun(image, pixels)
        with stage(0.6, 1):
            unaided = _unaided_objects(image, "bright" if colour.sum() > 0 else "dark")
        frames = Frames(unaided, image.data, image.layout.axes, None, keep_colour=True)
        fits = dict(zip(image.frame_indices, run.fits, strict=True))
        return cls(frames, pixels.classes, run.maps("memberships"), fits, colour, steps_of(image, pixels))

    def channels(self, t: FrameIndex, box: Box) -> np.ndarray:
        """In the model's units: the image in the objects' colour and, if it has several, its channels."""
        fit = self.fits[t]
        assert fit is not None and self.frames.image is not None
        pixels = read(self.frames.image[t], box)
        out = np.empty((1 + len(pixels), *pixels.shape[1:]), np.float32)
        with np.errstate(all="ignore"):  # Whatever lies outside the mask.
            for own, channel, gain, offset in zip(
                out[1:], pixels, fit.estimates["gain"], fit.estimates["offset"], strict=True
            ):
                own[...] = (channel * np.float64(gain) + offset).clip(-_BRIGHTEST, _BRIGHTEST)
            out[0] = np.tensordot(self.colour / max(float(np.linalg.norm(self.colour)), 1e-9), out[1:], 1)
        return out if len(pixels) > 1 else out[:1]

    def patch(self, t: FrameIndex, box: Box) -> Patch:
        memberships = read(np.moveaxis(self.memberships, 0, -4)[t], box)
        learned = np.array([memberships[np.isin(self.bands, own)].sum(axis=0) for own in KINDS])
        return Patch(learned, np.asarray(memberships.any(axis=0)), self.channels(t, box), self.steps)

    def unaided(self, t: FrameIndex, box: Box) -> np.ndarray:
        return read(self.frames.labels[t], box)


def steps_of(image: Image, pixels: Model) -> np.ndarray:
    """Along Z, Y and X, in the pixels of the examples. An absent axis has the finest step."""
    steps = np.array(feature_steps(image, pixels.calibration))
    return np.where(np.isfinite(steps), steps, steps.min() if np.isfinite(steps).any() else 1)


def _unaided_objects(image: Image, find: str) -> Labels:
    """What ``auto`` and `split_objects` find without the examples."""
    with stage(0, 0.7):
        labels = segment_unaided(image, 2, DEFAULT_METHOD, {"find": find}).labels
    with stage(0.7, 1):
        return split_objects(labels == (2 if find == "bright" else 1), image, warn=lambda note: None)
