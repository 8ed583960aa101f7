"""Which tiles each object lies in, so that its memory can be freed once the last of them has been read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..types import Labels
from .runs import Runs, plain_labels
from .tiles import materialised, read, tiles


class LabelTiles(NamedTuple):
    """The sorted labels of a frame, and the numbers of the first and the last tile that hold each."""

    labels: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "LabelTiles":
        each = map_threads(lambda box: tile_runs(labels, box).labels, tiles(labels))
        found = np.sort(np.concatenate(each))
        found = found[np.append(True, found[1:] != found[:-1])[: len(found)]]
        first, last = np.full((2, len(found)), -1, np.int32)
        for number, present in enumerate(each):
            rows = np.searchsorted(found, present)
            first[rows[first[rows] < 0]] = last[rows] = number
        return cls(found, first, last)

    def rows(self, labels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.labels, labels)


def whole_objects(labels: Labels) -> Iterator[Runs]:
    """The objects of a (Z, Y, X) frame, in groups in the order of their labels.

    An object stays in memory until all lower labels are complete. Few do, if labels follow the order of the
    tiles, as those of `split_objects` do.
    """
    boxes = tiles(labels)
    if len(boxes) == 1:
        yield tile_runs(labels, boxes[0])
        return
    labels = materialised(labels)
    label_tiles = LabelTiles.of(labels)
    ready_at = np.maximum.accumulate(label_tiles.last)
    waiting: dict[int, list[Runs]] = {}
    for number, box in enumerate(boxes):
        with stage(number / len(boxes), (number + 1) / len(boxes)):
            runs = tile_runs(labels, box)
            own = ready_at[label_tiles.rows(runs.labels)]
            for later in np.unique(own).tolist():
                waiting.setdefault(later, []).append(runs.select(own == later))
            if number in waiting:
                yield Runs.joined(waiting.pop(number))


def tile_runs(labels: Labels, box: Box) -> Runs:
    """Of one box of (Z, Y, X) labels, in the frame's coordinates."""
    return Runs.of(plain_labels(read(labels, box))).moved(box)
