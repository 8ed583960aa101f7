"""Corrections by hand: split, merge, delete or add objects along a line that is drawn on one plane."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import draw, segmentation

from .._arrays.axes import resolve_axes
from .._arrays.geometry import Box, bounding_box, grow
from ..types import ArrayLike, Spacing

#: Pixels. A smaller piece comes from an unsteady hand, and does not become an object.
_SMALLEST = 4
#: Pixels. Merging fills a gap of up to twice this width, such as a cut leaves between two pieces.
_GAP = 2
#: A line is drawn at a neck if a cut at the neck leaves each piece this share of its pixels on the plane.
_AT_NECK = 0.8


class Edit(NamedTuple):
    """A change of some pixels: ``objects[edit.indices] = edit.values`` makes it."""

    indices: tuple[np.ndarray, ...]
    values: np.ndarray


class PlaneEditor:
    """Works out the corrections that are drawn on one plane of numbered objects. It changes nothing itself.

    A correction concerns whole objects, through all planes of a volume, but only one frame of a series. New
    objects get numbers above those of every frame. A line is an array of points with two coordinates each,
    in pixels along the plane's axes, and may leave the image.

    Parameters
    ----------
    objects : ndarray of int
    plane : tuple, optional
        The index that picks the plane, such as ``np.s_[5, :, :]``. A 2-D image needs none.
    axes, spacing : optional
        As in `segment`.

    Raises
    ------
    ValueError
        From each correction, if the line would change nothing. The message says what to draw.

    Examples
    --------
    >>> objects = np.ones((2, 6), int)
    >>> edit = PlaneEditor(objects).split([(0, 2), (1, 2)])
    >>> objects[edit.indices] = edit.values
    >>> objects[0].tolist()
    [1, 1, 1, 2, 2, 2]
    """

    def __init__(
        self,
        objects: np.ndarray,
        plane: tuple[int | slice, ...] = np.s_[:, :],
        axes: str | None = None,
        spacing: Spacing | None = None,
    ) -> None:
        if not isinstance(objects, np.ndarray):
            raise ValueError("only objects that are in memory can be corrected: crop the image first")
        letters = resolve_axes(objects.shape, axes)
        spatial = [axis for axis, letter in enumerate(letters) if letter in "ZYX"]
        shown = [axis for axis, index in enumerate(plane) if isinstance(index, slice)]
        if len(plane) != objects.ndim or len(shown) != 2 or not set(shown) <= set(spatial):
            raise ValueError("corrections are drawn on a plane with two of the axes Z, Y and X")
        across = [axis for axis in spatial if axis not in shown]
        self._objects, self._plane, self._order = objects, plane, across + shown
        frame = objects[tuple(slice(None) if axis in spatial else at for axis, at in enumerate(plane))]
        frame = frame.transpose([spatial.index(axis) for axis in self._order])
        #: The frame, with the planes along its first axis. `_depth` is the one that is drawn on.
        self._volume = frame if across else frame[None]
        self._depth = int(np.arange(len(frame))[plane[across[0]]]) if across else 0
        steps = [1.0 if spacing is None else spacing[spatial.index(axis)] for axis in self._order]
        self._steps = np.r_[[1.0] * (not across), np.divide(steps, min(steps))]

    def split(self, line: ArrayLike) -> Edit:
        """Cut each object that the line crosses. No pixel is lost, and the largest piece keeps the number.

        If the line cuts nothing, it is continued straight on through the object that holds most of it. In a
        volume, the cut goes straight through the other planes, or along the neck if it is drawn at one.
        """
        points = _points(line)
        crossed = self._labels_under(points)
        cuts = [cut for label in crossed for cut in self._cut(label, points)]
        if crossed and not cuts and (length := np.hypot(*(chord := points[-1] - points[0]))):
            beyond = chord / length * sum(self._volume.shape[1:])
            longer = np.vstack([points[0] - beyond, points, points[-1] + beyond])
            cuts = self._cut(crossed[0], longer)
        if not cuts:
            raise ValueError("to split an object, draw a line right across it")
        return self._renumbered(cuts)

    def merge(self, line: ArrayLike) -> Edit:
        """Join the objects under the line, and fill thin gaps between them. The lowest number is kept."""
        labels = self._labels_under(_points(line))
        if len(labels) < 2:
            raise ValueError("to merge objects, drag from one into the other")
        box, inside = self._find(labels, 2 * _GAP)
        values, window = self._volume[box], (1, 2 * _GAP + 1, 2 * _GAP + 1)
        near = sum(ndimage.maximum_filter(values == label, window).astype(int) for label in labels)
        closed = ndimage.minimum_filter(ndimage.maximum_filter(inside, window), window)
        return self._edit([(box, inside | (closed & (near > 1) & (values == 0)), min(labels))])

    def delete(self, line: ArrayLike) -> Edit:
        """Remove the objects under a point or a line."""
        if not (labels := self._labels_under(_points(line))):
            raise ValueError("to delete an object, click on it")
        return self._edit([(*self._find(labels), 0)])

    def add(self, outline: ArrayLike) -> Edit:
        """Make the inside of an outline one object, on this plane. It replaces those that lie mostly in it.

        In a volume it takes the number of an object that ends on the next plane, if the two overlap. So
        outlines on one plane after another build one object.
        """
        points, plane = _points(outline), self._volume[self._depth]
        rows, columns = draw.polygon(points[:, 0], points[:, 1], plane.shape)
        if len(rows) < _SMALLEST:
            raise ValueError("to add an object, draw all the way around it")
        changes, kept = [], []
        for label, count in _by_count(plane[rows, columns]):
            box, inside = self._find([label], depth=self._depth)
            if 2 * count > inside.sum():
                changes.append((box, inside, 0))
                kept.append(label)
        for depth in {self._depth - 1, self._depth + 1} & set(range(len(self._volume))):
            for label, count in _by_count(self._volume[depth][rows, columns])[:1]:
                size = np.count_nonzero(self._volume[depth] == label)
                if 2 * count > min(int(size), len(rows)) and label not in plane:
                    kept.append(label)
        box = np.s_[
            self._depth : self._depth + 1, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1
        ]
        inside = np.zeros(self._volume[box].shape, bool)
        inside[0, rows - rows.min(), columns - columns.min()] = True
        return self._edit([*changes, (box, inside, kept[0] if kept else self._new_labels(1)[0])])

    def separate(self, erased: tuple[np.ndarray, ...], labels: np.ndarray) -> Edit:
        """Give a number to each piece that an eraser has cut off. This edit may be empty.

        `erased` are the indices of the pixels that it has set to 0, and `labels` are what they held.
        """
        here = np.ones(len(labels), bool)
        for axis in set(range(len(erased))) - set(self._order):
            here &= erased[axis] == self._plane[axis]
        places = np.array([np.zeros(len(labels), int), *(erased[axis] for axis in self._order)])[-3:]
        cuts = []
        for label, _ in _by_count(labels[here]):
            before = self._volume == label
            before[tuple(places[:, here & (labels == label)])] = True
            box = bounding_box(before)
            before, after = before[box], self._volume[box] == label
            wholes, pieces = ndimage.label(before)[0], _without_crumbs(ndimage.label(after)[0])
            # Parts that lay apart already, as after a merge, stay one object.
            for whole in np.unique(wholes[before & ~after]):
                cuts.append((box, pieces * (wholes == whole)))
        return self._renumbered(cuts)

    def _labels_under(self, points: np.ndarray) -> list[int]:
        """The objects under a line, the one that holds most of it first."""
        plane = self._volume[self._depth]
        return [label for label, _ in _by_count(plane[_line_pixels(points, plane.shape)])]

    def _find(self, labels: list[int], margin: int = 0, depth: int | None = None) -> tuple[Box, np.ndarray]:
        """The box around some objects, or around their part on one plane, and their mask within it."""
        planes = self._volume if depth is None else self._volume[depth : depth + 1]
        inside = planes == labels[0]
        for label in labels[1:]:
            inside |= planes == label
        box, _ = grow(bounding_box(inside), (margin,) * 3, inside.shape)
        return (box if depth is None else (slice(depth, depth + 1), *box[1:])), inside[box]

    def _cut(self, label: int, points: np.ndarray) -> list[tuple[Box, np.ndarray]]:
        """The box and the pieces of an object, or nothing if the line leaves it whole."""
        box, inside = self._find([label], 1)
        depth, line = self._depth - box[0].start, np.zeros(inside.shape[1:], bool)
        line[_line_pixels(np.rint(points) - [box[1].start, box[2].start], line.shape)] = True
        wholes, sides = ndimage.label(inside[depth])[0], ndimage.label(inside[depth] & ~line)[0]
        sides = _without_crumbs(sides * np.isin(wholes, wholes[line]))
        if len(_by_count(sides)) <= len(_by_count(wholes[sides > 0])):
            return []
        seeds = np.zeros(inside.shape, np.int32)
        seeds[depth] = sides
        pieces = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, self._steps, False, True))] * inside
        return [(box, self._along_neck(pieces, depth) if len(inside) > 1 else pieces)]

    def _along_neck(self, pieces: np.ndarray, depth: int) -> np.ndarray:
        """Move a straight cut through a volume to the object's neck, if it was drawn at one."""
        inside = pieces > 0
        distance = ndimage.distance_transform_edt(np.pad(inside, 1), self._steps)[1:-1, 1:-1, 1:-1]
        lobes = segmentation.watershed(-ndimage.gaussian_filter(distance, 1 / self._steps), mask=inside)
        votes = np.zeros((lobes.max() + 1, pieces.max() + 1), int)
        np.add.at(votes, (lobes, pieces), 1)
        moved, drawn = np.where(lobes, votes.argmax(axis=1)[lobes], pieces), pieces[depth]
        if any(np.mean(moved[depth][drawn == piece] == piece) < _AT_NECK for piece, _ in _by_count(drawn)):
            return pieces
        moved[depth] = drawn
        return moved

    def _renumbered(self, cuts: list[tuple[Box, np.ndarray]]) -> Edit:
        """New numbers for all pieces of each object but the largest."""
        parts = [(box, pieces == piece) for box, pieces in cuts for piece, _ in _by_count(pieces)[1:]]
        return self._edit((*part, new) for part, new in zip(parts, self._new_labels(len(parts)), strict=True))

    def _new_labels(self, count: int) -> range:
        first = max(int(self._objects.max()), 0) + 1 if count else 0
        if first + count - 1 > np.iinfo(self._objects.dtype).max:
            raise ValueError(f"labels of type {self._objects.dtype} have no number left for another object")
        return range(first, first + count)

    def _edit(self, changes: Iterable[tuple[Box, np.ndarray, int]]) -> Edit:
        """From boxes, masks within them and their new labels. Of two changes to a pixel, the later holds."""
        places, values = [np.zeros((0, 3), int)], [np.zeros(0, int)]
        for box, inside, label in changes:
            places.insert(0, np.argwhere(inside) + [part.start for part in box])
            values.insert(0, np.full(len(places[0]), label))
        flat = np.ravel_multi_index(tuple(np.vstack(places).T), self._volume.shape)
        flat, first = np.unique(flat, return_index=True)
        along = dict(zip(self._order[::-1], np.unravel_index(flat, self._volume.shape)[::-1], strict=False))
        indices = [
            along[axis] if axis in along else np.full(len(flat), at) for axis, at in enumerate(self._plane)
        ]
        return Edit(tuple(indices), np.concatenate(values)[first].astype(self._objects.dtype))


def _points(line: ArrayLike) -> np.ndarray:
    points = np.atleast_2d(np.asarray(line, float))
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise ValueError("a line is a list of points, each with two finite coordinates")
    return points


def _line_pixels(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The indices of a line's pixels within a plane."""
    corners = np.rint(np.vstack([points, points[-1]])).astype(int)
    pixels = np.vstack([np.transpose(draw.line(*start, *stop)) for start, stop in pairwise(corners)])
    return tuple(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T)


def _by_count(labels: np.ndarray) -> list[tuple[int, int]]:
    """Each label above 0 with its number of pixels, the most frequent first."""
    found, counts = np.unique(labels[labels > 0], return_counts=True)
    return [(int(found[n]), int(counts[n])) for n in np.argsort(-counts, kind="stable")]


def _without_crumbs(pieces: np.ndarray) -> np.ndarray:
    return pieces * (np.bincount(pieces.ravel()) >= _SMALLEST)[pieces]
