"""Gathers from painted images the few thousand pixels that a fit learns from."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.geometry import Box
from .._arrays.intensity import Fill, spread_indices
from .._compute.progress import report
from ..canvas import Canvas, Index, corner
from ..features.bank import Bank
from ..features.pyramid import Pyramid
from ..strokes import Strokes
from .correcting import kept_pixels
from .labelling import Extractor
from .looks import looks_at, own_scaling

_PER_CLASS = 1500  # Painted pixels taken from a frame. Neighbours in a stroke add little.
_CELL = 32  # Strokes within about this many pixels of each other say the same thing.
_UNPAINTED_BLOCKS = 4  # Read for the sake of unpainted pixels alone, in a large frame.


@dataclass(frozen=True, eq=False)
class Drawn:
    """Usable pixels of one frame, in its own units."""

    points: np.ndarray  # (3, n)
    features: np.ndarray  # (n, F)
    looks: np.ndarray  # (C, 2, n), if they were asked for.
    numbers: np.ndarray  # (n,): their class numbers, or 0.
    weights: np.ndarray  # (n,)
    objects: np.ndarray  # (n,): which object of an earlier result they lie in, or 0.


@dataclass(frozen=True, eq=False)
class Lesson:
    """One frame's part in a fit."""

    extractor: Extractor
    looks: np.ndarray  # Of pixels from all over it.
    painted: Drawn
    unpainted: Drawn  # Numbered by the earlier result, if there is one.
    overruled: np.ndarray  # For each painted pixel, its number in the earlier result, or 0.


def extractor_of(
    canvas: Canvas, t: Index, bank: Bank, fill: Fill
) -> tuple[Extractor, np.ndarray, np.ndarray] | None:
    """How a frame is read, and its sample's points and looks. None if it has no usable pixel."""
    sample = canvas.sample(t, bank.steps, fill)
    if sample is None:
        return None
    return (
        Extractor(canvas.geometry.shape, bank, own_scaling(sample.looks), sample.usual, fill),
        sample.points,
        sample.looks,
    )


def pyramid_for(canvas: Canvas, t: Index, extractor: Extractor, part: Box) -> tuple[Pyramid, Box]:
    """A pyramid that serves `part`, and where it lies. That of a whole frame serves the next call too."""
    outer = canvas.geometry.box if len(extractor.blocks) == 1 else extractor.around(part)
    return canvas.hold(
        (t, extractor.bank, extractor.fill, outer), lambda: extractor.pyramid(*canvas.read(t, outer))
    ), outer


def strokes_by_frame(canvas: Canvas, strokes: Strokes) -> dict[Index, tuple[np.ndarray, np.ndarray]]:
    """For each painted frame, the (3, n) places and the numbers of its painted pixels."""
    axes, index, numbers = canvas.layout.label_axes, strokes.index, strokes.values
    points = np.array([index[axes.index(letter)] if letter in axes else 0 * index[0] for letter in "ZYX"])
    times = index[[letter == "T" for letter in axes]]
    frames = np.ravel_multi_index(times, canvas.layout.series_shape) if len(times) else 0 * index[0]
    return {canvas.frames[n]: (points[:, frames == n], numbers[frames == n]) for n in np.unique(frames)}


def lesson_of(
    canvas: Canvas,
    t: Index,
    bank: Bank,
    painted: tuple[np.ndarray, np.ndarray] | None,
    start: Any,
    fill: Fill,
) -> Lesson | None:
    """`start` is the frame's (Z, Y, X) labels in an earlier result, or None."""
    if not (found := extractor_of(canvas, t, bank, fill)):
        return None
    extractor, spread, looks = found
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
        none = np.zeros(spread.shape[1], int)
        others = spread, none.astype(np.uint8), none + 1.0, none
    strokes = _pixels(
        canvas, t, extractor, points, numbers, weights, np.zeros(len(numbers), int), with_looks=True
    )
    unpainted = _pixels(canvas, t, extractor, *others, with_looks=False)
    overruled = np.zeros_like(strokes.numbers) if start is None else labels_at(start, strokes.points)
    return Lesson(extractor, looks, strokes, unpainted, overruled)


def labels_at(labels: Any, points: np.ndarray) -> np.ndarray:
    """A NumPy or dask array's values at (3, n) points."""
    return np.asarray(getattr(labels, "vindex", labels)[*points] if points.size else [], np.uint8)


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


def _pixels(
    canvas: Canvas,
    t: Index,
    extractor: Extractor,
    points: np.ndarray,
    numbers: np.ndarray,
    weights: np.ndarray,
    objects: np.ndarray,
    *,
    with_looks: bool,
) -> Drawn:
    """The usable ones among `points`. A block's are remembered, so a new stroke costs only its own block."""
    channels, blocks = len(extractor.scaling.gain), _blocks(extractor, points)

    def measure(own: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part = tuple(map(slice, own.min(axis=1).tolist(), (own.max(axis=1) + 1).tolist()))
        pyramid, held = pyramid_for(canvas, t, extractor, part)
        local = own - corner(held)
        usable = np.ones(own.shape[1], bool) if pyramid.inside is None else pyramid.inside[*local]
        local = local[:, usable]
        looks = np.empty((channels, 2, 0))
        if with_looks:
            gain, offset = extractor.scaling
            looks = looks_at(pyramid.image, pyramid.inside, local, extractor.bank.steps)
            looks = (looks - (offset[:, None] * [1, 0])[..., None]) / gain[:, None, None]
        return usable, pyramid.at(local).reshape(channels * len(extractor.bank.features), -1).T, looks

    index, features = [np.empty(0, int)], [np.empty((0, channels * len(extractor.bank.features)), np.float32)]
    looks = [np.empty((channels, 2, 0))]
    for block in np.unique(blocks):
        report()
        members = np.flatnonzero(blocks == block)
        own = points[:, members]
        key = t, extractor.bank, extractor.fill, with_looks, own.shape, zlib.crc32(own.tobytes())
        usable, values, seen = canvas.remember(key, lambda own=own: measure(own))  # type: ignore[misc]
        index.append(members[usable])
        features.append(values)
        looks.append(seen)
    kept = np.concatenate(index)
    return Drawn(
        points[:, kept],
        np.concatenate(features),
        np.concatenate(looks, axis=2),
        numbers[kept],
        weights[kept],
        objects[kept],
    )
