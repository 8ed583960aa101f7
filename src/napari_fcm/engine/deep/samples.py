"""Adds deep features to the pixels that a fit learns from, and finds the stroke that each lies in."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._arrays.intensity import spread_indices
from .._run.backends import read_boxes
from ..cache import Cache
from ..image import FrameIndex, Image
from ..learning.labelling import Extractor
from ..learning.training_samples import SampledPixels, TrainingSample
from .evidence import tiles_of
from .tiles import TILE

PER_CLASS = 800  # The most painted pixels of a class in the fit. Neighbours share their deep features.
_EARLIER_PER_CLASS, _EARLIER_TILES = 400, 16  # Of an earlier result. Each tile costs a run of the network.
_SAME_STROKE = 4  # Painted pixels of a class in neighbouring cells of this size are one stroke.


@dataclass(frozen=True, eq=False)
class DeepSample:
    """Pixels of one frame with both kinds of feature."""

    extractor: Extractor
    classic: np.ndarray  # (n, F), in the frame's own units.
    deep: np.ndarray  # (n, D)
    numbers: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)
    strokes: np.ndarray  # (n,): which stroke each lies in, or -1 if it is from an earlier result.


def deep_sample(
    image: Image,
    t: FrameIndex,
    sample: TrainingSample,
    all_painted: tuple[np.ndarray, np.ndarray] | None,
    cache: Cache,
) -> DeepSample:
    """Run the network on the tiles that hold the strokes of frame `t`, and on some of an earlier result.

    `all_painted` are the (3, n) places and the numbers of all the frame's painted pixels.
    """
    extractor, painted, earlier = sample.extractor, sample.painted, sample.unpainted
    drawn, kept = thinned(painted.numbers, PER_CLASS), _in_few_tiles(earlier)
    points = np.hstack([painted.points[:, drawn], earlier.points[:, kept]])
    tiles = tiles_of(extractor, sample.statistics, cache, t)
    deep = tiles.at(points, lambda box: extractor.scaled(*read_boxes(image, t, [box])[0]))
    classic, numbers, weights = (
        np.concatenate([getattr(painted, name)[drawn], getattr(earlier, name)[kept]])
        for name in ("features", "numbers", "weights")
    )
    strokes = np.full(len(numbers), -1)
    if all_painted:
        strokes[: len(drawn)] = _stroke_numbers(*all_painted, painted)[drawn]
    return DeepSample(extractor, classic, deep, numbers, weights, strokes)


def thinned(groups: np.ndarray, most: int) -> np.ndarray:
    """The indices of at most `most` of each group."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    return np.concatenate([np.empty(0, int), *(own[spread_indices(len(own), most)] for own in members)])


def _in_few_tiles(earlier: SampledPixels) -> np.ndarray:
    """The indices of some pixels of each class, from the tiles that have most of that class."""
    chosen = np.zeros(len(earlier.numbers), bool)
    for number in np.setdiff1d(earlier.numbers, 0):
        own = np.flatnonzero(earlier.numbers == number)
        cells = earlier.points[:, own] // [[1], [TILE], [TILE]]
        _, cell, counts = np.unique(cells, axis=1, return_inverse=True, return_counts=True)
        chosen[own] = np.isin(cell.ravel(), np.argsort(-counts, kind="stable")[:_EARLIER_TILES])
    return np.flatnonzero(chosen)[thinned(earlier.numbers[chosen], _EARLIER_PER_CLASS)]


def _stroke_numbers(points: np.ndarray, numbers: np.ndarray, some: SampledPixels) -> np.ndarray:
    """For `some` of the painted pixels, a number that the pixels of one stroke share."""
    shape = 2 * int(numbers.max()) + 1, *(points.max(axis=1) // _SAME_STROKE + 1)

    def cells_of(points: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The class is a further axis, along which no two cells are neighbours."""
        return np.asarray(np.ravel_multi_index((2 * numbers.astype(int), *points // _SAME_STROKE), shape))

    cells = np.unique(cells_of(points, numbers))
    pairs = KDTree(np.transpose(np.unravel_index(cells, shape))).query_pairs(1, np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(cells), len(cells)))
    strokes = connected_components(links, directed=False)[1]
    return np.asarray(strokes[np.searchsorted(cells, cells_of(some.points, some.numbers))])
