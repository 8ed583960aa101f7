"""Gathers the sums of one frame's objects, tile by tile.

An object's sums become its row of the table once they are complete, so only the table grows with the frame.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, grow
from ..._arrays.inputs import inside_mask
from ..border import cut_axes
from ..label_tiles import LabelTiles
from ..runs import Moments, Runs, place_moments, plain_labels, value_moments
from ..tiles import map_tiles, read, tile_shape, tiles, working_bytes
from .columns import Columns
from .medians import Histogram, object_medians
from .outline import MARGIN, outline_sizes

_BATCH = 64  # Tiles whose shared objects are pooled at once. It is fixed, so threads change no sum.
_BACKGROUND_PIXELS = 1 << 18  # Enough for a median that is good to 1% of the noise.


class ObjectSums(NamedTuple):
    """For each of some objects: `cut` is from `cut_axes`; `values` and `peaks` have an entry a channel.

    `medians` and `histograms` have a column a channel, if they were asked for.
    """

    runs: Runs
    places: Moments
    cut: np.ndarray
    outline: np.ndarray
    values: list[Moments]
    peaks: list[np.ndarray]
    medians: np.ndarray
    histograms: np.ndarray

    @classmethod
    def pooled(cls, parts: "Sequence[ObjectSums]") -> "ObjectSums":
        """Of the objects whose parts these are."""
        labels = np.concatenate([part.runs.labels for part in parts])
        found, index = np.unique(labels, return_inverse=True)

        def pool(each: Any) -> Moments:
            return Moments.concatenate(each).pooled(index, len(found))

        def combine(function: np.ufunc, each: Any, start: Any) -> np.ndarray:
            whole = np.full((len(found), *each[0].shape[1:]), start)
            function.at(whole, index, np.concatenate(each))
            return whole

        runs, places, cut, outline, values, peaks, _, histograms = zip(*parts, strict=True)
        pieces = np.concatenate(histograms)[np.argsort(index, kind="stable")]
        starts = np.append(0, np.cumsum(np.bincount(index)))
        medians, wholes = (np.empty((len(found), pieces.shape[1]), kind) for kind in (float, object))
        for k, channel in np.ndindex(wholes.shape):
            whole = Histogram.pooled(pieces[starts[k] : starts[k + 1], channel].tolist())
            wholes[k, channel], medians[k, channel] = whole, whole.median
        return cls(
            _bounds(Runs.joined(runs)),
            pool(places),
            combine(np.logical_or, cut, False),
            combine(np.add, outline, 0.0),
            [pool(channel) for channel in zip(*values, strict=True)],
            [combine(np.fmax, channel, np.nan) for channel in zip(*peaks, strict=True)],
            medians,
            wholes,
        )

    def select(self, kept: np.ndarray) -> "ObjectSums":
        return ObjectSums(
            self.runs.select(kept),
            self.places.take(kept),
            self.cut[kept],
            self.outline[kept],
            [moments.take(kept) for moments in self.values],
            [peak[kept] for peak in self.peaks],
            self.medians[kept],
            self.histograms[kept],
        )


def tabulate(
    labels: Any,
    image: Any,
    describe: Callable[[ObjectSums], Columns],
    spacing: tuple[float, ...] | None = None,
    mask: Any = None,
    medians: bool = False,
) -> tuple[Columns, np.ndarray]:
    """A table with ``label`` and the columns that `describe` makes, and a sample of the unlabelled pixels.

    Labels are (Z, Y, X), the image (C, Z, Y, X) or None, and the sample (C, n). Outlines are measured if
    `spacing` is given. That has three steps, or two for a frame whose Z has length 1. The labels must lie
    within the `mask`, and the sample is taken there.
    """
    boxes, sum_tile = tiles(labels), functools.partial(_sum_tile, labels, image, mask, spacing, medians)
    if len(boxes) == 1:
        whole, sample = sum_tile(boxes[0], lambda found: np.zeros(len(found), bool))
        return {"label": whole.runs.labels} | describe(whole), sample
    label_tiles, lock = LabelTiles.of(labels), threading.Lock()
    table = {"label": label_tiles.labels}

    def finish(sums: ObjectSums, done: np.ndarray) -> ObjectSums:
        """Write the rows of the objects that are complete, and return the rest."""
        rows, columns = label_tiles.rows(sums.runs.labels[done]), describe(sums.select(done))
        with lock:
            for name, column in columns.items():
                if name not in table:
                    table[name] = np.empty(len(label_tiles.labels), column.dtype)
                table[name][rows] = column
        rest = sums.select(~done)
        return rest._replace(runs=_bounds(rest.runs))

    def are_shared(found: np.ndarray) -> np.ndarray:
        rows = label_tiles.rows(found)
        return label_tiles.first[rows] != label_tiles.last[rows]

    def work(box: Box) -> tuple[ObjectSums, np.ndarray]:
        sums, sample = sum_tile(box, are_shared)
        return finish(sums, ~are_shared(sums.runs.labels)), sample

    waiting: list[ObjectSums] = []
    samples: list[np.ndarray] = []
    n_bytes = working_bytes(tile_shape(labels), (MARGIN,) * 3, labels.shape)
    for start in range(0, len(boxes), _BATCH):
        parts, sampled = zip(*map_tiles(work, boxes[start : start + _BATCH], n_bytes), strict=True)
        shared = ObjectSums.pooled([*waiting, *parts])
        waiting = [finish(shared, label_tiles.last[label_tiles.rows(shared.runs.labels)] < start + _BATCH)]
        samples += sampled
    return table, np.concatenate(samples, axis=1)


def _bounds(runs: Runs) -> Runs:
    """One span for each row of each object, from its first pixel to its last. They have the same hull."""
    return runs.bridged(np.inf)


def _sum_tile(
    labels: Any,
    image: Any,
    mask: Any,
    spacing: tuple[float, ...] | None,
    medians: bool,
    box: Box,
    are_shared: Callable[[np.ndarray], np.ndarray],
) -> tuple[ObjectSums, np.ndarray]:
    margin = (0,) * (3 - len(spacing or ())) + (MARGIN,) * len(spacing or ())
    window, core = grow(box, margin, labels.shape)
    around = plain_labels(read(labels, window))
    own = np.ascontiguousarray(around[core])
    runs = Runs.of(own)
    outline = np.zeros((len(runs.labels), 2))
    if spacing:
        missing = [(m - c.start, m - n + c.stop) for m, c, n in zip(margin, core, around.shape, strict=True)]
        outline = outline_sizes(runs, np.pad(around, missing), spacing)
    channels = np.empty((0, *own.shape)) if image is None else read(image, box)
    sums = [value_moments(runs, channel) for channel in channels]
    middles = object_medians(runs, channels if medians else channels[:0], are_shared(runs.labels))
    # A lattice in the frame's coordinates, so that the tiling does not change it.
    long = sum(length > 1 for length in labels.shape)
    stride = math.ceil((labels.size / _BACKGROUND_PIXELS) ** (1 / max(long, 1))) | 1
    lattice: Any = tuple(slice(-cut.start % stride, None, stride) for cut in box)
    free = own[lattice] == 0
    if mask is not None:
        free &= inside_mask(read(mask, box)[lattice])
    background = channels[(..., *lattice)][:, free]
    values, peaks = [moments for moments, _ in sums], [peak for _, peak in sums]
    cut, runs = cut_axes(runs, box, labels.shape, mask), runs.moved(box)
    return ObjectSums(runs, place_moments(runs), cut, outline, values, peaks, *middles), background
