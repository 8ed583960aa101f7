"""Fits a model to the strokes on any number of images. Everything here computes, so it belongs in a job."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from .... import engine
from ....batch import classify
from ....engine.cache import Cache
from ....engine.compute import reporting
from ....engine.deep.classifier import CLASSIC, DEEP
from ....engine.types import Array, Progress
from ....io import Settings
from ...jobs import part
from ...layers.arrays import load, without_channels
from ...layers.image_layers import ImageLayers
from ...layers.outputs import checksum
from ...layers.plane import Plane
from ..results import background_class
from .preview import Previewed

T = TypeVar("T")

_PRIORS = "This preview is without the prior maps. Find uses them."
_WITH_NEIGHBOURS = 2  # A pixel's neighbours change too, and their votes about double a change of its odds.
_lock = threading.RLock()  # The preview and Run must not compute the same features at once.


@dataclass(frozen=True)
class PaintedImage:
    """An image and its strokes. `source` is the name under which a model file keeps them."""

    source: str
    inputs: ImageLayers
    strokes: Array


def _key(inputs: ImageLayers) -> object:
    """A value that changes whenever the image does. A mask is painted in place, so its pixels are read."""
    masks = [] if inputs.mask is None else [inputs.arrays[inputs.mask]]
    mask = [getattr(array, "name", None) or checksum(array) for array in masks]
    arrays = [id(inputs.arrays[layer]) for layer in (*inputs.channels, *inputs.priors)]
    grid = inputs.grid
    return arrays, inputs.picked, inputs.names, grid.axes, grid.spacing, grid.unit, mask


def _painted_pixels(strokes: Iterable[engine.Strokes | None]) -> dict[str, tuple[bytes, bytes]]:
    """What is painted, in a form that can be compared."""
    return {
        each.source: (each.index.astype(np.int64).tobytes(), each.values.astype(np.int64).tobytes())
        for each in strokes
        if each is not None and each.values.size
    }


def _reweighted(
    model: engine.Model, memberships: np.ndarray, sensitivity: float, region: Sequence[slice]
) -> np.ndarray:
    """Nearly the labels at another sensitivity, from the memberships alone."""
    from ....engine.learning.classifier import SENSITIVITY_LOG_ODDS

    first, *others = memberships[:, *region]
    change = SENSITIVITY_LOG_ODDS * (model.parameters["sensitivity"] - sensitivity)
    best = first * np.float32(np.exp(_WITH_NEIGHBOURS * change))
    labels = (first > 0) * np.uint8(model.classes[0])
    for number, shares in zip(model.classes[1:], others, strict=True):
        np.copyto(labels, number, where=shares > best)
        np.maximum(best, shares, out=best)
    return labels


@dataclass(frozen=True)
class Training:
    """All that a model is to be fitted to.

    Attributes
    ----------
    start : Settings, optional
        Their result on the first image is kept wherever the strokes do not correct it.
    opened : Model, optional
        It is used as it is until the strokes differ from its own.
    absent : tuple of Strokes
        The strokes of `opened` whose images are not in the viewer. They are saved again, but not learnt from.
    deep : bool
        Whether to use deep features.
    """

    examples: tuple[PaintedImage, ...]
    names: Mapping[int, str]
    start: Settings | None
    opened: engine.Model | None = None
    absent: tuple[engine.Strokes, ...] = ()
    cache: Cache = field(default_factory=Cache)
    sensitivity: float = 0.0
    deep: bool = False
    colours: Mapping[int, str] = field(default_factory=dict)

    def model(self, progress: Progress) -> engine.Model | None:
        """The model, or None while nothing is painted or opened."""
        with _lock:
            strokes = [
                engine.Strokes.of(without_channels(example.strokes, example.inputs.grid), example.source)
                for example in self.examples
            ]
            model, painted = self.opened, _painted_pixels(strokes)
            is_own = model and _painted_pixels([*strokes, *self.absent]) == _painted_pixels(model.strokes)
            if painted and not (is_own and self.deep == bool(model and model.deep)):
                key = painted, [_key(example.inputs) for example in self.examples], self.start, self.deep
                model = self._cached("model", key, lambda: self._fit(strokes, progress), self.examples)
        if model and (model.pixels or model).classifier:
            model = model.with_sensitivity(self.sensitivity)
        return model and model.named(self.names).with_colours(self.colours)

    def _cached(self, name: Hashable, version: object, make: Callable[[], T], arrays: object) -> T:
        """`arrays` are kept alive with the value, because `version` holds their ids."""
        return self.cache.get(name, lambda: (make(), arrays), version)[0]

    def _fit(self, strokes: list[engine.Strokes], progress: Progress) -> engine.Model:
        canvases = [self._canvas(example.inputs, progress) for example in self.examples]
        start: list[Array | None] = [None] * len(canvases)
        if self.start is not None:
            start[0] = self._start_labels(self.start, part(progress, 0, 2))
        sources = [example.source for example in self.examples]
        model = engine.fit(
            canvases,
            strokes=strokes,
            start=start,
            features=DEEP if self.deep else CLASSIC,
            sources=sources,
            progress=part(progress, 1, 2),
        )
        return replace(model, strokes=(*model.strokes, *self.absent))

    def _start_labels(self, settings: Settings, progress: Progress) -> Array:
        inputs = self.examples[0].inputs

        def make() -> Array:
            return classify(inputs.read(progress), replace(settings, channels=inputs.picked), progress).labels

        return self._cached("start", (_key(inputs), settings), make, inputs)

    def _canvas(self, inputs: ImageLayers, progress: Progress) -> engine.Canvas:
        """The image with its features. Of the images without strokes, only the last is cached."""
        is_painted = any(example.inputs.grid.layer is inputs.grid.layer for example in self.examples)
        name = id(inputs.grid.layer) if is_painted else "other"
        return self._cached(
            name, _key(inputs), lambda: engine.Canvas(inputs.read_segmented(progress)), inputs
        )

    def preview(self, plane: Plane, uncertainty: bool, progress: Progress) -> Previewed | None:
        """The model's labels for a plane, or None if there is neither a model nor a result to start from."""
        with _lock:
            self.cache.keep_only(
                "model", "start", "background", "other", *(id(k.inputs.grid.layer) for k in self.examples)
            )
            if (model := self.model(progress)) is None:
                if self.start is None or self.examples[0].inputs.grid.layer is not plane.whole.grid.layer:
                    return None
                labels = load(self._start_labels(self.start, progress)[plane.region], progress)
                return Previewed(labels, self._background(plane, labels))
            canvas = self._canvas(plane.whole, progress)
            with reporting(progress):  # So that the next stroke need not wait for this one.
                labels, memberships = canvas.preview(model, plane.region)
        doubt = np.asarray(engine.uncertainty(memberships)) if uncertainty else None
        notes = (*model.warnings, *[_PRIORS] * bool(plane.whole.priors))
        draft = partial(_reweighted, model, memberships) if model.classifier else None
        return Previewed(labels, self._background(plane, labels), doubt, notes=notes, relabel=draft)

    def _background(self, plane: Plane, labels: np.ndarray) -> int | None:
        """It is chosen once for these classes, so that the colours do not flip between two strokes."""
        find = self.start.parameters.get("find") if self.start else None
        choose = partial(background_class, labels, plane.whole.grid.label_axes, self.names, find)
        return self.cache.get("background", choose, (self.names, self.start))
