"""Distances between the boundaries of two labellings: the boundary displacement error, and HD95."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._arrays.axes import Layout
from ..._arrays.inputs import inside_mask
from ..._arrays.slabs import whole_numbers
from ..._compute.progress import report
from ..._compute.threads import map_threads
from ...types import Labels, Mask, Spacing

_QUERIES = 1 << 15  # Points that one thread looks up at a time.
_NO_PIXELS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Boundaries:
    """A result and its reference. Each public method is a metric, in the unit of `spacing`."""

    labels: Labels
    truth: Labels
    mask: Mask
    layout: Layout
    spacing: Spacing | None
    ignore: int | None

    def displacement(self) -> float:
        """The mean of the two directed mean distances between boundary pixels, pooled over the frames."""
        distances, counts = np.zeros(2), np.zeros(2)
        for found, expected, inside in self._frames():
            one, other = _boundary(found, inside), _boundary(expected, inside)
            distances += self._distances(one, other).sum(), self._distances(other, one).sum()
            counts += len(one), len(other)
        return float(np.mean(distances / np.maximum(counts, 1)))

    def hd95(self, classes: np.ndarray, matches: np.ndarray, is_matched: np.ndarray) -> np.ndarray:
        """For each class, the larger of the two directed 95th percentiles of the distances between surfaces.

        A series gives the mean over the frames in which either side has the class.
        """
        totals, counts = np.zeros(len(classes)), np.zeros(len(classes))
        for found, expected, inside in self._frames():
            of_labels, of_truth = _surfaces(found, inside), _surfaces(expected, inside)
            for k, (value, label) in enumerate(zip(classes.tolist(), matches.tolist(), strict=True)):
                report()
                one = of_labels.get(label, _NO_PIXELS) if is_matched[k] else _NO_PIXELS
                other = of_truth.get(value, _NO_PIXELS)
                if one.size and other.size:
                    directed = self._distances(one, other), self._distances(other, one)
                    totals[k] += max(np.percentile(distances, 95) for distances in directed)
                elif one.size or other.size:
                    totals[k] = np.inf
                counts[k] += bool(one.size or other.size)
        return totals / counts

    def _frames(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """Each frame's labels, its reference, and the pixels that are scored, as (Z, Y, X)."""
        frames = self.layout.label_frames
        for frame in np.ndindex(self.layout.series_shape):
            found, expected = (np.asarray(frames(array)[frame]) for array in (self.labels, self.truth))
            inside = None if self.mask is None else inside_mask(np.asarray(frames(self.mask)[frame]))
            if self.ignore is not None:
                inside = (expected != self.ignore) & (True if inside is None else inside)
            yield found, expected, inside

    def _distances(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """From each pixel of `source` to the nearest of `target`. Both hold flat indices into a frame."""
        from scipy.spatial import KDTree

        distances = np.zeros(len(source))
        apart = np.flatnonzero(~np.isin(source, target, assume_unique=True))
        if not apart.size:
            return distances
        if not target.size:
            return distances + np.inf
        steps = np.array(self.layout.volume_spacing(self.spacing))

        def positions(pixels: np.ndarray) -> np.ndarray:
            return np.transpose(np.unravel_index(pixels, self.layout.volume_shape)) * steps

        tree = KDTree(positions(target), balanced_tree=False)

        def look_up(start: int) -> None:
            part = apart[start : start + _QUERIES]
            distances[part] = tree.query(positions(source[part]))[0]

        map_threads(look_up, range(0, len(apart), _QUERIES))
        return distances


def _neighbours(shape: tuple[int, ...]) -> Iterator[tuple[int, tuple[slice, ...], tuple[slice, ...]]]:
    """Each axis that is longer than 1, with the indices of all pixels and of their next neighbours on it."""
    for axis, length in enumerate(shape):
        if length > 1:
            before = [slice(None)] * axis
            yield axis, (*before, slice(-1)), (*before, slice(1, None))


def _boundary(labels: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
    """The flat indices of the pixels whose next neighbour along some axis has another label."""
    boundary = np.zeros(labels.shape, bool)
    for _, here, after in _neighbours(labels.shape):
        differs = labels[here] != labels[after]
        boundary[here] |= differs if inside is None else differs & inside[here] & inside[after]
    return np.flatnonzero(boundary)


def _surfaces(labels: np.ndarray, inside: np.ndarray | None) -> dict[int, np.ndarray]:
    """For each label, the flat indices of its pixels beside another label, or at an edge of mask or image."""
    surface = np.full(labels.shape, labels.size == 1)
    for axis, here, after in _neighbours(labels.shape):
        differs = labels[here] != labels[after]
        if inside is not None:
            differs |= inside[here] != inside[after]
        surface[here] |= differs
        surface[after] |= differs
        np.moveaxis(surface, axis, 0)[[0, -1]] = True
    if inside is not None:
        surface &= inside
    values = whole_numbers(labels[surface])
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(np.flatnonzero(surface)[order], starts)[1:], strict=True))
