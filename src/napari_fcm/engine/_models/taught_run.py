"""Applies a model from strokes: in memory, block by block, or to the region that a viewer shows."""

import functools
import math

import numpy as np

from .._arrays.geometry import Box
from .._arrays.priors import log_priors, prior_frames
from .._compute.progress import stage
from .._compute.threads import map_threads
from .._run.backends import in_blocks, read_boxes
from .._run.in_memory import SMALL_FRAME
from .._run.mosaic import Piece
from .._run.pipeline import Maps
from ..cache import Cache
from ..deep.evidence import with_deep_features
from ..features.bank import Bank
from ..features.pyramid import Pyramid
from ..image import FrameIndex, Image
from ..learning.labelling import TaughtLabeller, taught_block
from ..learning.local_statistics import Scaling
from ..learning.sampling import FrameSample, FrameSampler
from ..learning.training_samples import cached_pyramid, cached_sampler, extractor_of
from ..model import Model, feature_steps
from ..solvers.base import Fit
from ..types import Array
from .fills import sample_for_model

_FAINT = (
    "the image has far less contrast than the painted ones, so dim objects may be missed or noise counted; "
    "unless it is empty, paint on it too"
)


def _labeller(image: Image, model: Model, bank: Bank, sample: FrameSample) -> TaughtLabeller:
    assert model.classifier is not None
    scaling = model.reference.match(sample.statistics)
    classifier = model.classifier.with_sensitivity(model.parameters["sensitivity"])
    if variants := model.reference.variants:
        classifier = classifier.with_log_odds(variants.log_odds(scaling(sample.statistics), model.centers))
    return TaughtLabeller(extractor_of(image, bank, sample), classifier, scaling)


def _frame_labeller(
    image: Image, t: FrameIndex, model: Model, bank: Bank, sample: FrameSample, cache: Cache | None = None
) -> TaughtLabeller:
    labeller = _labeller(image, model, bank, sample)
    return with_deep_features(labeller, model.deep, sample.statistics, cache, t) if model.deep else labeller


def _read(image: Image, t: FrameIndex, box: Box) -> Piece:
    return read_boxes(image, t, [box])[0]


class TaughtRun:
    """The `Outputs` of a model from strokes."""

    def __init__(self, image: Image, model: Model) -> None:
        self._image, self._count = image, model.n_clusters
        bank = Bank(feature_steps(image, model.calibration))
        self._stored: tuple[np.ndarray, np.ndarray] | None = None
        frames, geometry = image.frame_indices, image.geometry
        if not in_blocks(image, self._count):
            shape = image.layout.series_shape + geometry.shape
            self._stored = np.zeros(shape, np.uint8), np.zeros((self._count, *shape), np.float32)

        def run(number: int) -> tuple[TaughtLabeller | None, Fit | None]:
            with stage(number / len(frames), (number + 1) / len(frames)):
                if not (sample := sample_for_model(FrameSampler(image, frames[number], bank.steps), model)):
                    return None, None
                labeller = _frame_labeller(image, frames[number], model, bank, sample)
                fit = _fit(sample, labeller.scaling, model)
                if self._stored:
                    self._write(frames[number], labeller, *self._stored)
                return labeller, fit

        each = map_threads if self._stored and math.prod(geometry.shape) < SMALL_FRAME else map
        done = list(each(run, range(len(frames))))
        self._labellers, self.fits = [labeller for labeller, _ in done], [fit for _, fit in done]

    def _write(
        self, t: FrameIndex, labeller: TaughtLabeller, labels: np.ndarray, memberships: np.ndarray
    ) -> None:
        image, extractor = self._image, labeller.extractor
        priors = None if image.priors is None else prior_frames(image.priors, image.layout)[t]

        def pyramid(part: Box) -> tuple[Pyramid, Box]:
            outer = extractor.around(part)
            return extractor.pyramid(*_read(image, t, outer)), outer

        labeller.write(
            image.geometry.box,
            functools.partial(_read, image, t),
            pyramid,
            None if priors is None else lambda box: log_priors(priors[:, *box]),
            labels[t],
            np.moveaxis(memberships, 0, -4)[t],
        )

    def labels(self) -> Array:
        return self._stored[0] if self._stored else self._lazily(None)

    def maps(self, name: Maps) -> Array:
        return self._stored[1] if self._stored else self._lazily(self._count)

    def field(self, channel: int) -> None:
        """Shading is not estimated: the features compare each pixel with its surroundings."""

    def _lazily(self, classes: int | None) -> Array:
        from .._run.lazy import LazyRun

        halos = [labeller.halo for labeller in self._labellers if labeller]
        return LazyRun(self._image).blockwise(
            tuple(np.max(halos, axis=0).tolist()),
            classes,
            taught_block,
            [(each, classes) for each in self._labellers],
        )


def _fit(sample: FrameSample, scaling: Scaling, model: Model) -> Fit:
    return Fit(
        scaling.undo(model.centers),
        estimates={"gain": scaling.gain.tolist(), "offset": scaling.offset.tolist()},
        warnings=(_FAINT,) * model.reference.is_faint(sample.statistics, scaling, model.centers),
        distinct=model.n_clusters,
        numbered=True,
    )


def label_region(
    image: Image, model: Model, region: tuple[slice | int, ...], cache: Cache
) -> tuple[np.ndarray, np.ndarray]:
    """The labels and memberships of a region, from the features in the `cache` where it has them."""
    layout = image.layout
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
    bank = Bank(feature_steps(image, model.calibration))
    for place in np.ndindex(shape[:-3]):
        t = tuple(span[i] for span, i in zip(times, place, strict=True))
        if sample := sample_for_model(cached_sampler(image, t, bank.steps, cache), model):
            labeller = _frame_labeller(image, t, model, bank, sample, cache)
            read = functools.partial(_read, image, t)
            pyramid = functools.partial(cached_pyramid, image, t, labeller.extractor, cache)
            labeller.write(box, read, pyramid, None, labels[place], memberships[:, *place])
    dropped = tuple(slice(None) if isinstance(each, range) else 0 for each in picked)
    labels = np.array([0, *model.classes], np.uint8)[labels]
    return layout.restore(labels)[dropped], layout.restore(memberships)[:, *dropped]
