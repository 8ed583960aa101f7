"""Samples pixels from all over a frame, to estimate its intensity scale and to find a solid fill."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box, corner, grow, relative
from .._arrays.intensity import Fill, spread_indices, usable_pixels
from .._run.backends import open_run, read_boxes
from .._run.mosaic import tile_count
from ..filters.hot_pixels import usual_range, without_hot_pixels
from ..image import FrameIndex, Image
from ..methods import DEFAULT_METHOD, get_method
from ..methods.auto.fill import find_fill
from ..types import Labels
from .local_statistics import local_statistics, window_radii

_WHOLE = 2**24  # A larger frame is sampled in patches, so that a slide is not read to find its scale.
_PATCHES, _PATCH = 64, 2**12
_SAMPLE = 4000
_FLAT = 0.01  # The share of a frame that must be exactly flat before a fill is looked for.
_TRIED, _ON_IT = 16, 0.25  # Of each class's painted pixels. A stroke that strays over the rim has fewer.


class FrameSample(NamedTuple):
    """Usable pixels from all over a frame."""

    points: np.ndarray  # (3, n)
    measured: np.ndarray  # (3, m): some of them,
    statistics: np.ndarray  # (C, 2, m): and their `local_statistics`.
    usual: np.ndarray  # Their `usual_range`.
    fill: Fill  # The value that was left out, if any.


class FrameSampler:
    """Samples frame `t` of an image, whose pixels are `steps` apart. Each sample is drawn only once.

    A solid fill around the subject, as from skull stripping, must not set the image's scale.
    """

    def __init__(self, image: Image, t: FrameIndex, steps: tuple[float, ...]) -> None:
        self.image, self.t, self.steps = image, t, steps
        self.whole = self._draw(None)  # None if the frame has no usable pixel.
        self._flat = None if self.whole is None else _flat_part(self.whole)
        self._fill: tuple[Fill, FrameSample | None] | None = None

    def fill_and_subject(self) -> tuple[Fill, FrameSample | None]:
        """The fill that ``auto`` finds, and the sample without it. With no fill, that is the whole sample."""
        if self._fill is None:
            fill = None if self._flat is None else self._find_fill()
            self._fill = fill, self.whole if fill is None else self._draw(fill)
        return self._fill

    def is_flat_part_painted(self, painted: tuple[np.ndarray, np.ndarray] | None, start: Labels) -> bool:
        """Whether strokes, as (3, n) points and numbers, or earlier labels give the flat part a class."""
        if self._flat is None:
            return False
        value, flat_points = self._flat
        if start is not None and np.mean(labels_at(start, flat_points) > 0) > 0.5:
            return True
        if painted is None:
            return False
        points, numbers = painted
        for number in np.unique(numbers):
            own = points[:, numbers == number]
            tried = own.T[spread_indices(own.shape[1], _TRIED)].tolist()
            pixels = read_boxes(self.image, self.t, [tuple(slice(i, i + 1) for i in p) for p in tried])
            if np.mean([(pixel.ravel() == value).all() for pixel, _ in pixels]) > _ON_IT:
                return True
        return False

    def _find_fill(self) -> Fill:
        method = get_method(DEFAULT_METHOD)
        tiles = tile_count(self.image.geometry, method.tiles)
        frame = open_run(self.image).training_frame(self.t, 1, tiles, method.faint)
        value = None if frame is None else find_fill(frame)
        return None if value is None else tuple(value.tolist())

    def _draw(self, fill: Fill) -> FrameSample | None:
        geometry = self.image.geometry
        if math.prod(geometry.shape) <= _WHOLE:
            return self._draw_from([geometry.box], fill)
        found = self._draw_from(_patches(_scattered(geometry.shape), geometry.shape), fill)
        # Where the mask is sparse, the whole frame must be searched.
        if found is None or found.points.shape[1] < _SAMPLE // 8:
            mosaic = open_run(self.image).training_frame(self.t, 1, _PATCHES)
            found = self._draw_from(_patches(mosaic.origins, geometry.shape), fill) if mosaic else None
        return found

    def _draw_from(self, boxes: list[Box], fill: Fill) -> FrameSample | None:
        outer = [grow(box, window_radii(self.steps), self.image.geometry.shape)[0] for box in boxes]
        pieces, count = [], _SAMPLE // len(boxes)
        for box, read, (values, mask) in zip(
            boxes, outer, read_boxes(self.image, self.t, outer), strict=True
        ):
            inside, core = usable_pixels(values, mask, fill), relative(box, read)
            shape = values[0][core].shape
            if inside is None:
                flat = spread_indices(math.prod(shape), count)
            else:
                flat = np.flatnonzero(inside[core])
                flat = flat[spread_indices(len(flat), count)]
            pieces.append((values, inside, np.array(np.unravel_index(flat, shape)) + corner(core)))
        each = [local + corner(read) for (_, _, local), read in zip(pieces, outer, strict=True)]
        if not (points := np.hstack(each)).size:
            return None
        usual = usual_range(np.hstack([values[:, *local] for values, _, local in pieces]))
        every = 1 + points.shape[1] // 1500
        statistics = [
            local_statistics(without_hot_pixels(values, inside, usual), inside, local[:, ::every], self.steps)
            for values, inside, local in pieces
        ]
        measured = np.hstack([own[:, ::every] for own in each])
        return FrameSample(points, measured, np.concatenate(statistics, axis=2), usual, fill)


def labels_at(labels: Labels, points: np.ndarray) -> np.ndarray:
    """A NumPy or dask array's values at (3, n) points."""
    return np.asarray(getattr(labels, "vindex", labels)[*points] if points.size else [], np.uint8)


def _flat_part(sample: FrameSample) -> tuple[np.ndarray, np.ndarray] | None:
    """The (C,) value of most of a frame's flat parts, and (3, n) points that have it."""
    flat = ~sample.statistics[:, 1].any(axis=0)
    if flat.mean() < _FLAT:
        return None
    values, counts = np.unique(sample.statistics[:, 0, flat], axis=1, return_counts=True)
    value = values[:, counts.argmax()]
    return value, sample.measured[:, flat & (value == sample.statistics[:, 0].T).all(axis=1)]


def _patches(corners: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    side = round(_PATCH ** (1 / sum(length > 1 for length in shape)))
    return [
        tuple(slice(c, min(c + side, n)) for c, n in zip(start, shape, strict=True))
        for start in corners.tolist()
    ]


def _scattered(shape: tuple[int, ...]) -> np.ndarray:
    """(_PATCHES, 3) corners that cover a frame evenly: multiples of the generalised golden ratio."""
    fractions = np.outer(np.arange(_PATCHES) + 0.5, 1.22074408460576 ** -np.arange(1.0, 4)) % 1
    return (fractions * shape).astype(int)
