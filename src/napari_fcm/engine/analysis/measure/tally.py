"""Gathers the sums of one frame's objects, tile by tile."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, grow
from ..._compute.threads import map_threads
from ..runs import Moments, Runs, on_border, place_moments, plain_labels, span_origin, value_moments
from ..tiles import read, tiles
from .hull import hull_sizes, row_extents
from .outline import MARGIN, outline_sizes

_BACKGROUND_PIXELS = 1 << 18  # Enough for a median that is good to 1% of the noise.


class Tally(NamedTuple):
    """For each object of a frame: `values` and `peaks` have an entry for each channel."""

    labels: np.ndarray
    places: Moments
    on_border: np.ndarray
    outline: np.ndarray
    hull: np.ndarray
    values: list[Moments]
    peaks: list[np.ndarray]
    background: np.ndarray  # A sample of the unlabelled pixels, (channels, n).

    def along(self, labels: np.ndarray, column: np.ndarray, absent: float = np.nan) -> np.ndarray:
        """One of this tally's columns for the rows of another."""
        at = np.searchsorted(self.labels, labels)
        return np.where(np.append(self.labels, 0)[at] == labels, np.append(column, absent)[at], absent)


def tally(labels: Any, image: Any = None, shape_spacing: tuple[float, ...] | None = None) -> Tally:
    """Of (Z, Y, X) labels and a (C, Z, Y, X) image. Shapes are measured if `shape_spacing` is given.

    That has three steps, or two for a frame whose Z has length 1.
    """
    boxes = tiles(labels)
    parts = map_threads(lambda box: _tally_tile(labels, image, shape_spacing, box), boxes)
    if len(parts) == 1:
        return parts[0]
    found, index = np.unique(np.concatenate([part.labels for part in parts]), return_inverse=True)

    def pool(each: Any) -> Moments:
        return Moments.concatenate(each).pooled(index, len(found))

    def combine(function: np.ufunc, each: Any, start: Any) -> np.ndarray:
        whole = np.full(len(found), start)
        function.at(whole, index, np.concatenate(each))
        return whole

    _, places, cut, outline, hull, values, peaks, background = zip(*parts, strict=True)
    whole = Tally(
        found,
        pool(places),
        combine(np.logical_or, cut, False),
        combine(np.add, outline, 0.0),
        combine(np.add, hull, 0.0),
        [pool(channel) for channel in zip(*values, strict=True)],
        [combine(np.fmax, channel, np.nan) for channel in zip(*peaks, strict=True)],
        np.concatenate(background, axis=1),
    )
    if shape_spacing and (shared := np.bincount(index) > 1).any():
        # Hulls do not add up, so the rows of the objects that lie in several tiles are read again.
        def rows(box: Box) -> tuple[np.ndarray, np.ndarray]:
            runs = Runs.of(plain_labels(read(labels, box)))
            runs = runs.select(shared[np.searchsorted(found, runs.labels)])
            return row_extents(runs.owners, runs.spans + span_origin(box))

        whole.hull[shared] = hull_sizes(Runs.joined(map_threads(rows, boxes)), len(shape_spacing))
    return whole


def _tally_tile(labels: Any, image: Any, spacing: tuple[float, ...] | None, box: Box) -> Tally:
    margin = (0,) * (3 - len(spacing or ())) + (MARGIN,) * len(spacing or ())
    window, core = grow(box, margin, labels.shape)
    around = plain_labels(read(labels, window))
    own = np.ascontiguousarray(around[core])
    runs = Runs.of(own)
    outline = hull = np.zeros(len(runs.labels))
    if spacing:
        missing = [(m - c.start, m - n + c.stop) for m, c, n in zip(margin, core, around.shape, strict=True)]
        outline, hull = outline_sizes(runs, np.pad(around, missing), spacing), hull_sizes(runs, len(spacing))
    channels = np.empty((0, *own.shape)) if image is None else read(image, box)
    sums = [value_moments(runs, channel) for channel in channels]
    # A lattice in the frame's coordinates, so that the tiling does not change it.
    long = sum(length > 1 for length in labels.shape)
    stride = math.ceil((labels.size / _BACKGROUND_PIXELS) ** (1 / max(long, 1))) | 1
    lattice: Any = tuple(slice(-cut.start % stride, None, stride) for cut in box)
    background = channels[(..., *lattice)][:, own[lattice] == 0]
    values, peaks = [moments for moments, _ in sums], [peak for _, peak in sums]
    runs.spans[...] += span_origin(box)
    places, cut = place_moments(runs), on_border(runs, labels.shape)
    return Tally(runs.labels, places, cut, outline, hull, values, peaks, background)
