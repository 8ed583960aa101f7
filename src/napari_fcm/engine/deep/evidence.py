"""Adds the evidence of deep features to a labeller."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._arrays.geometry import Box
from ..cache import Cache
from ..image import FrameIndex
from ..learning.labelling import Extractor, TaughtLabeller
from ..learning.local_statistics import Scaling, landmarks
from .classifier import DeepClassifier
from .tiles import Reader, Tiles
from .weights import require_weights

# The network sees each frame stretched to full contrast, which would turn the noise of an empty well into a
# texture. So it is not used on a frame with less than this share of the faintest painted frame's range.
_LEAST_CONTRAST = 0.3


def tiles_of(extractor: Extractor, statistics: np.ndarray, cache: Cache | None, t: FrameIndex) -> Tiles:
    """The tiles of frame `t`, which has these local `statistics`."""
    low, _, high, *_ = landmarks(extractor.scaling(statistics)).T
    middle = tuple(((low + high) / 2).tolist())
    return Tiles(extractor.shape, extractor.bank.steps, middle, cache, (t, extractor.fill))


def contrast(extractor: Extractor, scaling: Scaling) -> float:
    """The range of a frame's widest channel, in the units of the model that `scaling` leads to."""
    return float(np.max(scaling.gain / extractor.scaling.gain))


@dataclass(frozen=True, eq=False)
class _DeepEvidence:
    """The `FurtherEvidence` of deep features."""

    tiles: Tiles
    coefficients: np.ndarray

    @property
    def halo(self) -> tuple[int, ...]:
        return self.tiles.halo

    def within(self, box: Box, read: Reader) -> Callable[[Box, np.ndarray], None]:
        return functools.partial(self.tiles.add, self.tiles.weighted(self.coefficients, box, read))


def with_deep_features(
    labeller: TaughtLabeller, deep: DeepClassifier, statistics: np.ndarray, cache: Cache | None, t: FrameIndex
) -> TaughtLabeller:
    """A labeller for frame `t` that uses deep features too."""
    require_weights()  # Now, and not when a lazy result is first computed.
    if not deep.blend or contrast(labeller.extractor, labeller.scaling) < _LEAST_CONTRAST * deep.contrast:
        return labeller
    classic = labeller.classifier
    return replace(
        labeller,
        classifier=replace(classic, coefficients=classic.coefficients + deep.classic),
        further=_DeepEvidence(tiles_of(labeller.extractor, statistics, cache, t), deep.coefficients),
    )
