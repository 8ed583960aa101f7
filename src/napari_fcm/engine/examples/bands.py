"""Turns outlined objects into classes of pixels, by their distance from an outline."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from .._arrays.geometry import Box, grow
from ..analysis.objects.distance import distance_map, nearest_labels

#: Background far from any object and beside one; an object's rim beside background and beside another object;
#: and the rest of an object.
FAR, BESIDE, RIM, CONTACT, CORE = 1, 2, 3, 4, 5
#: The bands of the three kinds of pixel whose chances are predicted: inside, core and contact.
KINDS = (RIM, CONTACT, CORE), (CORE,), (CONTACT,)
#: The band that a stroke teaches: 1 is background, 2 the inside of an object, and 3 a boundary between two.
OF_STROKES = np.array([0, FAR, CORE, CONTACT], np.uint8)
_RIM_SHARE = 0.3  # Of an object's greatest depth. A wider rim parts objects better, but leaves less to seed.
_CELLS = 2**22  # The most cells of the grid on which marked regions are told apart.


class Region(NamedTuple):
    """A connected part of what is marked in a frame: where it lies, and its (Z, Y, X) marks."""

    box: Box
    marked: np.ndarray

    @property
    def cut(self) -> np.ndarray:
        """For each number from 0, whether its object reaches the end of what is marked."""
        pads = [(int(length > 1),) * 2 for length in self.marked.shape]
        known = np.pad(self.marked >= 0, pads)
        near = ~ndimage.minimum_filter(known, 3)[*(slice(a, -b or None) for a, b in pads)]
        return np.bincount(self.marked[near].clip(0), minlength=self.marked.max() + 1) > 0


def find_regions(points: np.ndarray, numbers: np.ndarray) -> list[Region]:
    """From the (3, n) places of a frame's marked pixels. Each connected object gets a number of its own."""
    places = points - points.min(axis=1, keepdims=True)
    side = max(1, int(np.sqrt(np.prod(places.max(axis=1) + 1.0) / _CELLS)))
    cells = tuple(places // [[1], [side], [side]])
    grid = np.zeros([axis.max() + 1 for axis in cells], bool)
    grid[cells] = True
    owners = ndimage.label(grid)[0][cells]
    order, regions = np.argsort(owners, kind="stable"), []
    for own in np.split(order, np.cumsum(np.bincount(owners))[1:-1]):
        first, last = points[:, own].min(axis=1), points[:, own].max(axis=1)
        marked = np.full(last - first + 1, -1, np.int64)
        marked[*(points[:, own] - first[:, None])] = numbers[own]
        marked = np.where(marked > 0, label(marked.clip(0)), marked).astype(np.int32)
        regions.append(Region(tuple(map(slice, first.tolist(), (last + 1).tolist())), marked))
    return regions


def depths(marked: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each object pixel's distance to the nearest marked pixel outside its object, and to another object."""
    depth, apart = np.zeros((2, *marked.shape), np.float32)
    for number, box in enumerate(ndimage.find_objects(marked.clip(0)), 1):
        box = grow(box, (3, 3, 3), marked.shape)[0]
        part = marked[box]
        own = part == number
        for out, outside in ((depth, part >= 0), (apart, part > 0)):
            outside &= ~own
            out[box][own] = distance_map(~outside, steps.tolist())[own] if outside.any() else np.inf
    return depth, apart


def bands_of(region: Region, steps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel's band, or 0 where that depends on what is not marked. `shape` is the frame's."""
    marked = region.marked
    objects = marked.clip(0)
    if not objects.any():
        return (marked == 0) * np.uint8(FAR)
    depth, apart = depths(marked, steps)
    # A single plane of a volume is judged within that plane.
    pads = [
        (int(length > 1 and part.start > 0), int(length > 1 and part.stop < whole))
        for part, length, whole in zip(region.box, marked.shape, shape, strict=True)
    ]
    inner = tuple(slice(before, -after or None) for before, after in pads)
    known = distance_map(np.pad(marked >= 0, pads), steps.tolist())[inner]
    peaks = np.zeros(objects.max() + 1, np.float32)
    np.maximum.at(peaks, objects, np.minimum(depth, known))
    whole = ~region.cut[1:]
    if whole.any():  # The deepest part of a cut object may lie beyond the region.
        peaks[1:] = np.where(whole, peaks[1:], np.maximum(peaks[1:], np.median(peaks[1:][whole])))
    width = np.maximum(_RIM_SHARE * peaks, 1)[nearest_labels(objects, steps.tolist())]
    beside = distance_map(objects == 0, steps.tolist()) <= width
    cores = label(objects * (depth > width))
    sizes, largest = np.bincount(cores.ravel()), np.zeros(len(peaks), int)
    np.maximum.at(largest, objects[cores > 0], sizes[cores[cores > 0]])
    is_core = (cores > 0) & (2 * sizes[cores] > largest[objects])  # A swelling on a process seeds no object.
    rim = np.where(apart <= depth + 1, CONTACT, RIM)
    bands = np.where(objects > 0, np.where(is_core, CORE, rim), np.where(beside, BESIDE, FAR))
    unsure = (marked < 0) | ((bands == CORE) & (known <= width))
    return np.where(unsure, 0, bands).astype(np.uint8)
