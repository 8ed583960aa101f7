"""Gathers from painted images the few thousand pixels that a fit learns from."""

import functools
import zlib
from dataclasses import dataclass

import numpy as np

from .._arrays.geometry import Box, corner
from .._arrays.intensity import spread_indices
from .._compute.progress import report
from .._run.backends import read_boxes
from ..cache import Cache
from ..features.bank import Bank
from ..features.pyramid import Pyramid
from ..image import FrameIndex, Image
from ..strokes import Strokes
from ..types import Labels
from .correcting import kept_pixels
from .labelling import Extractor
from .local_statistics import local_statistics, own_scaling
from .sampling import FrameSample, FrameSampler, labels_at

_PER_CLASS = 1500  # Painted pixels taken from a frame. Neighbours in a stroke add little.
_CELL = 32  # Strokes within about this many pixels of each other say the same thing.
_UNPAINTED_BLOCKS = 4  # Read for the sake of unpainted pixels alone, in a large frame.


@dataclass(frozen=True, eq=False)
class SampledPixels:
    """Usable pixels of one frame, in its own units."""

    points: np.ndarray  # (3, n)
    features: np.ndarray  # (n, F)
    statistics: np.ndarray  # (C, 2, n): their `local_statistics`, if they were asked for.
    numbers: np.ndarray  # (n,): their class numbers, or 0.
    weights: np.ndarray  # (n,)
    objects: np.ndarray  # (n,): which object of an earlier result they lie in, or 0.


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The pixels of one frame that a fit learns from."""

    extractor: Extractor
    statistics: np.ndarray  # Of pixels from all over it.
    painted: SampledPixels
    unpainted: SampledPixels  # Numbered by the earlier result, if there is one.
    overruled: np.ndarray  # For each painted pixel, its number in the earlier result, or 0.
    anywhere: SampledPixels  # Those of `statistics` that lie in the blocks which were read.


def extractor_of(image: Image, bank: Bank, sample: FrameSample) -> Extractor:
    """How the frame that `sample` was drawn from is turned into features."""
    return Extractor(image.geometry.shape, bank, own_scaling(sample.statistics), sample.usual, sample.fill)


def cached_sampler(image: Image, t: FrameIndex, steps: tuple[float, ...], cache: Cache) -> FrameSampler:
    return cache.get(("sampler", t, steps), lambda: FrameSampler(image, t, steps))


def cached_pyramid(
    image: Image, t: FrameIndex, extractor: Extractor, cache: Cache, part: Box
) -> tuple[Pyramid, Box]:
    """A pyramid that serves `part`, and where it lies. That of a whole frame serves the next call too."""
    outer = image.geometry.box if len(extractor.blocks) == 1 else extractor.around(part)
    version = t, extractor.bank, extractor.fill, outer  # A pyramid is large, so only the last one is kept.
    return cache.get("pyramid", lambda: extractor.pyramid(*read_boxes(image, t, [outer])[0]), version), outer


def strokes_by_frame(image: Image, strokes: Strokes) -> dict[FrameIndex, tuple[np.ndarray, np.ndarray]]:
    """For each painted frame, the (3, n) places and the numbers of its painted pixels."""
    axes, index, numbers = image.layout.label_axes, strokes.index, strokes.values
    points = np.array([index[axes.index(letter)] if letter in axes else 0 * index[0] for letter in "ZYX"])
    times = index[[letter == "T" for letter in axes]]
    frames = np.ravel_multi_index(times, image.layout.series_shape) if len(times) else 0 * index[0]
    return {image.frame_indices[n]: (points[:, frames == n], numbers[frames == n]) for n in np.unique(frames)}


def training_sample(
    image: Image,
    t: FrameIndex,
    bank: Bank,
    sample: FrameSample,
    painted: tuple[np.ndarray, np.ndarray] | None,
    start: Labels | None,
    cache: Cache,
) -> TrainingSample:
    """`painted` is as `strokes_by_frame` gives it, and `start` the frame's labels in an earlier result."""
    extractor, spread = extractor_of(image, bank, sample), sample.points
    points, numbers = painted or (np.empty((3, 0), int), np.empty(0, np.uint8))
    points, numbers, weights = _thinned(points, numbers, bank)
    blocks = _blocks(extractor, points)
    near = np.isin(_blocks(extractor, spread), blocks)
    if near.sum() < spread.shape[1] // 8:
        every = np.unique(_blocks(extractor, spread))
        near |= np.isin(_blocks(extractor, spread), every[spread_indices(len(every), _UNPAINTED_BLOCKS)])
    spread = spread[:, near]
    others = () if start is None else kept_pixels(start, extractor, spread)
    if not others or not others[0].size:
        others = _unnumbered(spread)
    measure = functools.partial(_measured, image, t, extractor, cache)
    strokes = measure(points, numbers, weights, np.zeros(len(numbers), int), with_statistics=True)
    unpainted = measure(*others, with_statistics=False)
    overruled = np.zeros_like(strokes.numbers) if start is None else labels_at(start, strokes.points)
    measured = sample.measured[:, np.isin(_blocks(extractor, sample.measured), _blocks(extractor, spread))]
    anywhere = measure(*_unnumbered(measured), with_statistics=True)
    return TrainingSample(extractor, sample.statistics, strokes, unpainted, overruled, anywhere)


def _unnumbered(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Points, numbers, weights and objects for pixels whose class is not known."""
    none = np.zeros(points.shape[1], int)
    return points, none.astype(np.uint8), none + 1.0, none


def _thinned(
    points: np.ndarray, numbers: np.ndarray, bank: Bank
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the painted pixels, and weights under which a dab counts beside a broad scribble."""
    cells = (points * np.nan_to_num(bank.steps, posinf=0)[:, None] // _CELL).astype(np.int64)
    cell = np.ravel_multi_index((numbers, *cells), (256, *(cells.max(axis=1, initial=0) + 1)))
    _, members, sizes = np.unique(cell, return_inverse=True, return_counts=True)
    chance = 1 / np.sqrt(sizes[members])
    kept, weights = [np.empty(0, int)], [np.empty(0)]
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        weight = chance[own]
        if len(own) > _PER_CLASS:  # Systematic sampling in proportion to the weights.
            marks = np.cumsum(weight)
            step = marks[-1] / _PER_CLASS
            drawn, times = np.unique(
                np.searchsorted(marks, (np.arange(_PER_CLASS) + 0.5) * step), return_counts=True
            )
            own, weight = own[drawn], times * step
        kept.append(own)
        weights.append(weight)
    index = np.concatenate(kept)
    return points[:, index], numbers[index], np.concatenate(weights)


def _blocks(extractor: Extractor, points: np.ndarray) -> np.ndarray:
    """For each point, the number of the block that it is read with."""
    size = np.array([part.stop for part in extractor.blocks[0]])
    return np.asarray(
        np.ravel_multi_index(tuple(points // size[:, None]), -(-np.array(extractor.shape) // size))
    )


def _measured(
    image: Image,
    t: FrameIndex,
    extractor: Extractor,
    cache: Cache,
    points: np.ndarray,
    numbers: np.ndarray,
    weights: np.ndarray,
    objects: np.ndarray,
    *,
    with_statistics: bool,
) -> SampledPixels:
    """The usable ones among `points`. A block's are cached, so a new stroke costs only its own block."""
    channels, blocks = len(extractor.scaling.gain), _blocks(extractor, points)

    def measure(own: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part = tuple(map(slice, own.min(axis=1).tolist(), (own.max(axis=1) + 1).tolist()))
        pyramid, held = cached_pyramid(image, t, extractor, cache, part)
        local = own - corner(held)
        usable = np.ones(own.shape[1], bool) if pyramid.inside is None else pyramid.inside[*local]
        local = local[:, usable]
        statistics = np.empty((channels, 2, 0))
        if with_statistics:
            gain, offset = extractor.scaling
            statistics = local_statistics(pyramid.image, pyramid.inside, local, extractor.bank.steps)
            statistics = (statistics - (offset[:, None] * [1, 0])[..., None]) / gain[:, None, None]
        return usable, pyramid.at(local).reshape(channels * len(extractor.bank.features), -1).T, statistics

    index, features = [np.empty(0, int)], [np.empty((0, channels * len(extractor.bank.features)), np.float32)]
    statistics = [np.empty((channels, 2, 0))]
    for block in np.unique(blocks):
        report()
        members = np.flatnonzero(blocks == block)
        own = points[:, members]
        key = t, extractor.bank, extractor.fill, with_statistics, own.shape, zlib.crc32(own.tobytes())
        usable, values, seen = cache.get(key, functools.partial(measure, own))
        index.append(members[usable])
        features.append(values)
        statistics.append(seen)
    kept = np.concatenate(index)
    return SampledPixels(
        points[:, kept],
        np.concatenate(features),
        np.concatenate(statistics, axis=2),
        numbers[kept],
        weights[kept],
        objects[kept],
    )
