"""Applies a model from examples: predicts the pixels, and then finds the objects among them."""

import functools
import math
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
from .finding import View, find_objects
from .proposals import Maps

_LOG_ODDS = 4.0  # Of lying in an object, at a sensitivity of 1.
_BRIGHTEST = 1e3  # In the model's units, in which an image's range is about 1.
_REACH = 4  # A tile's margin, in half lengths of the examples.


class Prediction(NamedTuple):
    """What an image's objects are found from. Arrays are (T..., Z, Y, X), and may be lazy."""

    frames: Frames  # The unaided objects, and the image.
    bands: tuple[int, ...]
    memberships: Array
    fits: list[Fit | None]
    colour: np.ndarray
    steps: np.ndarray  # As in `View`.

    @classmethod
    def of(cls, image: Image, pixels: Model, colour: np.ndarray, sensitivity: float = 0) -> "Prediction":
        """`pixels` is the model of the bands, and `colour` as in `Traits`."""
        with stage(0, 0.6):
            run = TaughtRun(image, pixels)
        with stage(0.6, 1):
            unaided = _unaided_objects(image, "bright" if colour.sum() > 0 else "dark")
        memberships = run.maps("memberships")
        if sensitivity:
            odds = np.exp(_LOG_ODDS * sensitivity * (np.array(pixels.classes) >= RIM), dtype=np.float32)
            memberships = memberships * odds.reshape(-1, *[1] * (memberships.ndim - 1))
            memberships /= np.maximum(memberships.sum(axis=0), np.float32(1e-9))
        frames = Frames(unaided, image.data, image.layout.axes, None, keep_colour=True)
        return cls(frames, pixels.classes, memberships, run.fits, colour, steps_of(image, pixels))

    def view(self, number: int, t: FrameIndex, box: Box, thickness: float) -> View:
        """A box of frame `t`, which is the `number`th."""
        fit, unaided = self.fits[number], read(self.frames.labels[t], box)
        assert fit is not None and self.frames.image is not None
        weights = self.colour / max(float(np.linalg.norm(self.colour)), 1e-3)
        channels, intensity = read(self.frames.image[t], box), np.zeros(unaided.shape, np.float32)
        with np.errstate(all="ignore"):  # Whatever lies outside the mask.
            for channel, weight, gain, offset in zip(
                channels, weights, fit.estimates["gain"], fit.estimates["offset"], strict=True
            ):
                intensity += (weight * (channel * np.float64(gain) + offset)).clip(-_BRIGHTEST, _BRIGHTEST)
        memberships = read(np.moveaxis(self.memberships, 0, -4)[t], box)
        return View(
            Maps.of(memberships, self.bands, intensity, self.steps, thickness), unaided, self.steps, thickness
        )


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


class ObjectRun:
    """The `Outputs` of a model from examples, and its `objects`."""

    def __init__(self, image: Image, model: Model) -> None:
        if image.priors is not None:
            raise ValueError("a model from examples takes no priors")
        assert model.pixels and model.traits
        traits = model.traits
        with stage(0, 0.6):
            self._seen = seen = Prediction.of(
                image, model.pixels, traits.colour, model.parameters["sensitivity"]
            )
        frames, lazy, steps = seen.frames, is_lazy(seen.memberships), seen.steps / seen.steps.min()
        tile = Tiling.of(frames.layout.volume_shape, steps).tile
        reach = math.ceil(
            _REACH * traits.length("radius") ** 2 / traits.length("thickness") / seen.steps.min()
        )
        out, count = output(frames.labels.shape, np.int32, tile, lazy), 0
        self._is_all_usable = all(seen.fits)

        def split(number: int, t: FrameIndex, box: Box) -> tuple[np.ndarray, np.ndarray]:
            view = seen.view(number, t, box, traits.length("thickness"))
            if not view.maps.usable.all():
                self._is_all_usable = False
            objects = find_objects(view, traits)
            return objects, np.ones(objects.max() + 1)

        with stage(0.6, 1):
            for number, t in enumerate(frames):
                if seen.fits[number]:
                    own = functools.partial(split, number, t)
                    count += split_frame(
                        own, lambda found: found.sizes > 0, steps, 1, None, out, t, count, reach
                    )
        self.objects = as_lazy(out, tile) if lazy else out
        self.fits = [fit and replace(fit, centers=fit.centers[[0, -1]], distinct=2) for fit in seen.fits]

    def labels(self) -> Array:
        # Lazy memberships would be computed once more, only to tell which pixels are usable.
        return (self.objects > 0).astype(np.uint8) + (
            self._is_all_usable or self._seen.memberships.any(axis=0)
        )

    def maps(self, name: MapName) -> Array:
        inside = np.array(self._seen.bands) >= RIM
        return np.stack([self._seen.memberships[own].sum(axis=0) for own in (~inside, inside)])

    def field(self, channel: int) -> None:
        """Shading is not estimated: the features compare each pixel with its surroundings."""
