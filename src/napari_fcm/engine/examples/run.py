"""Applies a model from examples: predicts the pixels, and then finds the objects among them."""

import functools
import math
from dataclasses import replace

import numpy as np

from .._arrays.geometry import Box, grow, tile_boxes
from .._arrays.inputs import is_lazy
from .._compute.progress import stage
from .._run.pipeline import Maps as MapName
from ..analysis.objects.seams import Tiling, split_frame
from ..analysis.tiles import TILE_PIXELS, as_lazy, halved, map_tiles, output, read, working_bytes
from ..image import FrameIndex, Image
from ..model import Model
from ..outlines import Network
from ..types import Array
from .finding import View, find_objects
from .network import REACH
from .prediction import Prediction
from .proposals import Maps

_LOG_ODDS = 4.0  # Of lying in an object, at a sensitivity of 1.
_REACH = 4  # A tile's margin, in half lengths of the examples.
_LEVELS = np.float32(254)  # Chances are stored as bytes from 1, and 0 is a pixel that cannot be used.


def _stored_chances(seen: Prediction, network: Network, sensitivity: float, lazy: bool) -> Array:
    """(T..., 3, Z, Y, X) bytes. Both the objects and the memberships come from them."""
    shape = seen.frames.layout.volume_shape
    tile = halved(shape, TILE_PIXELS)
    margin = (0, *(math.ceil(REACH * network.pixel_size / step) for step in seen.steps[1:]))
    out = output((*seen.frames.layout.series_shape, 3, *shape), np.uint8, tile, lazy)
    odds = np.float32(math.exp(_LOG_ODDS * sensitivity))

    def fill(t: FrameIndex, box: Box) -> None:
        window, core = grow(box, margin, shape)
        patch = seen.patch(t, window)
        if patch.usable[core].any():
            chances = patch.chances(network)[:, *core]
            chances *= odds / (1 + (odds - 1) * chances[0])
            out[(*t, slice(None), *box)] = (chances.clip(0, 1) * _LEVELS + 1.5) * patch.usable[core]

    for t in seen.frames:
        if seen.fits[t]:
            map_tiles(
                functools.partial(fill, t), tile_boxes(shape, tile), 4 * working_bytes(tile, margin, shape)
            )
    return as_lazy(out, tile) if lazy else out


class ObjectRun:
    """The `Outputs` of a model from examples, and its `objects`."""

    def __init__(self, image: Image, model: Model) -> None:
        if image.priors is not None:
            raise ValueError("a model from examples takes no priors")
        assert model.pixels and model.traits and model.network
        traits = model.traits
        with stage(0, 0.35):
            seen = Prediction.of(image, model.pixels, traits.colour)
        frames, lazy, steps = seen.frames, is_lazy(seen.memberships), seen.steps / seen.steps.min()
        with stage(0.35, 0.65):
            stored = _stored_chances(seen, model.network, model.parameters["sensitivity"], lazy)
        tile, thickness = Tiling.of(frames.layout.volume_shape, steps).tile, traits.length("thickness")
        reach = math.ceil(_REACH * traits.length("radius") ** 2 / thickness / seen.steps.min())
        out, count = output(frames.labels.shape, np.int32, tile, lazy), 0

        def split(t: FrameIndex, box: Box) -> tuple[np.ndarray, np.ndarray]:
            own, intensity = read(stored[t], box), seen.channels(t, box)[0]
            maps = Maps.of(_chances(own), own[0] > 0, intensity, seen.steps, thickness)
            objects = find_objects(View(maps, seen.unaided(t, box), seen.steps, thickness), traits)
            return objects, np.ones(objects.max() + 1)

        with stage(0.65, 1):
            for t in frames:
                if seen.fits[t]:
                    own = functools.partial(split, t)
                    count += split_frame(
                        own, lambda found: found.sizes > 0, steps, 1, None, out, t, count, reach
                    )
        self.objects, self._inside = as_lazy(out, tile) if lazy else out, stored[..., 0, :, :, :]
        self.fits = [
            fit and replace(fit, centers=fit.centers[[0, -1]], distinct=2) for fit in seen.fits.values()
        ]

    def labels(self) -> Array:
        return (self.objects > 0).astype(np.uint8) + (self._inside > 0)

    def maps(self, name: MapName) -> Array:
        inside = _chances(self._inside)
        return np.stack([(self._inside > 0) - inside, inside])

    def field(self, channel: int) -> None:
        """Shading is not estimated: the features compare each pixel with its surroundings."""


def _chances(stored: Array) -> Array:
    return (np.maximum(stored, 1) - np.float32(1)) / _LEVELS
