"""Applies a model from strokes: in memory, block by block, or to the region that a viewer shows."""

import functools
import math
from typing import Any

import numpy as np

from .._arrays.geometry import Box
from .._arrays.priors import log_priors, prior_frames
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..canvas import Canvas, Index
from ..features.bank import Bank
from ..learning.fills import fill_under
from ..learning.labelling import TaughtLabeller, taught_block
from ..learning.lessons import extractor_of, pyramid_for
from ..model import Model
from ..solvers.base import Fit
from .in_memory import SMALL_FRAME
from .opening import in_blocks
from .pipeline import Maps

_FAINT = (
    "the image has far less contrast than the painted ones, so dim objects may be missed; "
    "unless it is empty, paint on it too"
)


def labeller_of(canvas: Canvas, t: Index, model: Model) -> TaughtLabeller | None:
    """None if the frame has no usable pixel."""
    assert model.classifier is not None
    bank = Bank(model.steps(canvas))
    if not (found := extractor_of(canvas, t, bank, fill_under(model, canvas, t, bank.steps))):
        return None
    return TaughtLabeller(found[0], model.classifier, model.reference.match(found[2]))


class TaughtRun:
    """The `Outputs` of a model from strokes."""

    def __init__(self, canvas: Canvas, model: Model, priors: Any) -> None:
        self._canvas, self._priors, self._count = canvas, priors, model.n_clusters
        self._stored: tuple[np.ndarray, np.ndarray] | None = None
        frames, geometry = canvas.frames, canvas.geometry
        if not in_blocks(canvas, self._count):
            shape = canvas.layout.series_shape + geometry.shape
            self._stored = np.zeros(shape, np.uint8), np.zeros((self._count, *shape), np.float32)

        def run(number: int) -> tuple[TaughtLabeller | None, Fit | None]:
            with stage(number / len(frames), (number + 1) / len(frames)):
                if not (labeller := labeller_of(canvas, frames[number], model)):
                    return None, None
                fit = _fit(canvas, frames[number], labeller, model)
                if self._stored:
                    self._write(frames[number], labeller, *self._stored)
                return labeller, fit

        each = map_threads if self._stored and math.prod(geometry.shape) < SMALL_FRAME else map
        done = list(each(run, range(len(frames))))
        self._labellers, self.fits = [labeller for labeller, _ in done], [fit for _, fit in done]

    def _write(self, t: Index, labeller: TaughtLabeller, labels: np.ndarray, memberships: np.ndarray) -> None:
        canvas, extractor = self._canvas, labeller.extractor
        priors = None if self._priors is None else prior_frames(self._priors, canvas.layout)[t]
        labeller.write(
            canvas.geometry.box,
            lambda part: (extractor.pyramid(*canvas.read(t, outer := extractor.around(part))), outer),
            None if priors is None else lambda box: log_priors(priors[:, *box]),
            labels[t],
            np.moveaxis(memberships, 0, -4)[t],
        )

    def labels(self) -> Any:
        return self._stored[0] if self._stored else self._lazily(None)

    def maps(self, name: Maps) -> Any:
        return self._stored[1] if self._stored else self._lazily(self._count)

    def field(self, channel: int) -> None:
        """Shading is not estimated: the features compare each pixel with its surroundings."""

    def _lazily(self, classes: int | None) -> Any:
        from .lazy import LazyRun

        canvas = self._canvas
        some = next((labeller for labeller in self._labellers if labeller), None)
        assert some is not None
        return LazyRun(canvas.image, canvas.mask, canvas.layout, self._priors).blockwise(
            canvas.geometry,
            some.extractor.halo,
            classes,
            taught_block,
            [(each, classes) for each in self._labellers],
        )


def _fit(canvas: Canvas, t: Index, labeller: TaughtLabeller, model: Model) -> Fit:
    scaling, sample = (
        labeller.scaling,
        canvas.sample(t, labeller.extractor.bank.steps, labeller.extractor.fill),
    )
    assert sample is not None
    return Fit(
        scaling.undo(model.centers),
        estimates={"gain": scaling.gain.tolist(), "offset": scaling.offset.tolist()},
        warnings=(_FAINT,) * model.reference.is_faint(scaling(sample.looks), model.centers),
        distinct=model.n_clusters,
        numbered=True,
    )


def preview(canvas: Canvas, model: Model, region: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The labels and memberships of a region, from the pyramid that the canvas holds."""
    layout = canvas.layout
    if len(region) > len(layout.label_shape) or not all(
        isinstance(r, slice | int | np.integer) for r in region
    ):
        raise ValueError(f"region must have a slice or an integer for each of the axes {layout.label_axes}")
    region += (slice(None),) * (len(layout.label_shape) - len(region))
    picked = [range(length)[part] for length, part in zip(layout.label_shape, region, strict=True)]
    spans = [each if isinstance(each, range) else range(each, each + 1) for each in picked]
    if not all(len(span) and span.step == 1 for span in spans):
        raise ValueError(f"region must hold pixels, and have no steps, not {region}")
    named = dict(zip(layout.label_axes, spans, strict=True))
    box: Box = tuple(slice(named[a].start, named[a].stop) if a in named else slice(0, 1) for a in "ZYX")
    times = [span for span, letter in zip(spans, layout.label_axes, strict=True) if letter == "T"]
    shape = (*map(len, times), *(part.stop - part.start for part in box))
    labels, memberships = np.zeros(shape, np.uint8), np.zeros((model.n_clusters, *shape), np.float32)
    for place in np.ndindex(shape[:-3]):
        t = tuple(span[i] for span, i in zip(times, place, strict=True))
        if labeller := labeller_of(canvas, t, model):
            pyramid = functools.partial(pyramid_for, canvas, t, labeller.extractor)
            labeller.write(box, pyramid, None, labels[place], memberships[:, *place])
    dropped = tuple(slice(None) if isinstance(each, range) else 0 for each in picked)
    labels = np.array([0, *model.classes], np.uint8)[labels]
    return layout.restore(labels)[dropped], layout.restore(memberships)[:, *dropped]
