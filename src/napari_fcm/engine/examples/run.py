"""Applies a model from examples: predicts the pixels, and then finds the objects among them."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box
from .._arrays.inputs import is_lazy
from .._compute.progress import stage
from .._models.taught_run import TaughtRun
from .._models.unaided import segment_unaided
from .._run.pipeline import Maps as MapName
from ..analysis.frames import Frames
from ..analysis.objects import split_objects
from ..analysis.objects.seams import Tiling, split_frame
from ..analysis.tiles import as_lazy, output, read
from ..image import FrameIndex, Image
from ..methods import DEFAULT_METHOD
from ..model import Model, feature_steps
from ..solvers.base import Fit
from ..types import Array, Labels
from .bands import RIM
from .finding import find_objects, thickness_of
from .proposals import Maps


class Prediction(NamedTuple):
    """What an image's objects are found from. Arrays are (T..., Z, Y, X), and may be lazy."""

    frames: Frames  # The unaided objects, and the image.
    bands: tuple[int, ...]
    memberships: Array
    fits: list[Fit | None]
    colour: np.ndarray
    pixel_size: float  # In those of the examples.

    @classmethod
    def of(cls, image: Image, pixels: Model, colour: np.ndarray) -> "Prediction":
        """`pixels` is the model of the bands, and `colour` as in `Traits`."""
        with stage(0, 0.6):
            run = TaughtRun(image, pixels)
        with stage(0.6, 1):
            unaided = _unaided_objects(image, "bright" if colour.sum() > 0 else "dark")
        frames = Frames(unaided, image.data, image.layout.axes, _spacing(image, pixels), keep_colour=True)
        size = min(feature_steps(image, pixels.calibration))
        size = size / min(image.geometry.steps) if np.isfinite(size) else 1.0
        return cls(frames, pixels.classes, run.maps("memberships"), run.fits, colour, size)

    def within(self, number: int, t: FrameIndex, box: Box, thickness: float) -> tuple[Maps, np.ndarray]:
        """The maps and the unaided objects in a box of frame `t`, which is the `number`th."""
        fit, unaided = self.fits[number], read(self.frames.labels[t], box)
        assert fit is not None and self.frames.image is not None
        weights = self.colour / max(float(self.colour @ self.colour), 1e-6) ** 0.5
        channels = read(self.frames.image[t], box)
        intensity = np.zeros(unaided.shape, np.float32)
        with np.errstate(all="ignore"):  # Whatever lies outside the mask.
            for channel, weight, gain, offset in zip(
                channels, weights, fit.estimates["gain"], fit.estimates["offset"], strict=True
            ):
                intensity += (weight * (channel * np.float64(gain) + offset)).clip(-1e3, 1e3)
        memberships = read(self.memberships[:, *t], box)
        return Maps.of(memberships, self.bands, intensity, self.frames.steps, thickness), unaided


def _spacing(image: Image, pixels: Model) -> list[float] | None:
    """An image without a spacing is taken to be acquired like the examples."""
    if image.model_spacing is not None or pixels.spacing is None:
        return None if image.spacing is None else list(image.spacing)
    return [pixels.spacing["ZYX".index(letter)] for letter in image.layout.axes if letter in "ZYX"]


def _unaided_objects(image: Image, find: str) -> Labels:
    """What ``auto`` and `split_objects` find without the examples."""
    with stage(0, 0.7):
        labels = segment_unaided(image, 2, DEFAULT_METHOD, {"find": find}).labels
    with stage(0.7, 1):
        return split_objects(labels == (2 if find == "bright" else 1), image, warn=lambda note: None)


class ObjectRun:
    """The `Outputs` of a model from examples, and its `objects`."""

    def __init__(self, image: Image, model: Model) -> None:
        if image.priors is not None:
            raise ValueError("a model from examples takes no priors")
        assert model.pixels and model.traits
        pixels, traits = model.pixels.with_sensitivity(model.parameters["sensitivity"]), model.traits
        with stage(0, 0.6):
            self._seen = seen = Prediction.of(image, pixels, traits.colour)
        frames, lazy = seen.frames, is_lazy(seen.memberships)
        shape, steps = frames.layout.volume_shape, frames.steps
        tile = Tiling.of(shape, steps).tile
        out, count = output(frames.labels.shape, np.int32, tile, lazy), 0

        def split(number: int, t: FrameIndex, box: Box) -> tuple[np.ndarray, np.ndarray]:
            maps, unaided = seen.within(number, t, box, thickness_of(traits, seen.pixel_size))
            objects = find_objects(maps, unaided, steps, seen.pixel_size, traits)
            return objects, np.ones(objects.max() + 1)

        with stage(0.6, 1):
            for number, t in enumerate(frames):
                if seen.fits[number]:
                    own = functools.partial(split, number, t)
                    count += split_frame(own, lambda found: found.sizes > 0, steps, 1, None, out, t, count)
        self.objects = as_lazy(out, tile) if lazy else out
        self.fits = [fit and _of_two_classes(fit) for fit in seen.fits]

    def labels(self) -> Array:
        usable = self._seen.memberships.any(axis=0)
        return usable.astype(np.uint8) + (self.objects > 0)

    def maps(self, name: MapName) -> Array:
        inside = np.array(self._seen.bands) >= RIM
        return np.stack([self._seen.memberships[own].sum(axis=0) for own in (~inside, inside)])

    def field(self, channel: int) -> None:
        """Shading is not estimated: the features compare each pixel with its surroundings."""


def _of_two_classes(fit: Fit) -> Fit:
    return replace(fit, centers=fit.centers[[0, -1]], distinct=2)
