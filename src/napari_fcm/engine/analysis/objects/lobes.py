"""Finds, in a coarse view of a frame, large objects that should have been several."""

import math

import numpy as np

from ..._arrays.geometry import Box
from ..runs import Runs, paint, value_moments
from .distance import distance_map
from .pieces import split_mask
from .shapes import SizeRange, ball_sizes

_LEAST = 0.5  # Of the radius that is asked for. The view is too coarse to show a smaller lobe.


def sampled(labels: np.ndarray, box: Box, strides: np.ndarray, wanted: np.ndarray) -> Runs:
    """The `wanted` labels of one tile, on a lattice of its frame and in that lattice's coordinates."""
    lattice = tuple(slice(-cut.start % n, None, n) for cut, n in zip(box, strides, strict=True))
    view = labels[lattice]
    if not view.size or not wanted[1:].any():
        return Runs(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((0, 4), np.int32))
    runs = Runs.of(np.ascontiguousarray(view * wanted[view]))
    return runs.moved(tuple(slice(-(-cut.start // n), None) for cut, n in zip(box, strides, strict=True)))


def widest_lobe(view: Runs, shape: np.ndarray, steps: np.ndarray, neck: float, radius: float) -> int:
    """The width of the widest lobe of any object with several, or 0 if none has a radius above `radius`.

    The view's lattice has that `shape`, with samples that lie `steps` pixels apart.
    """
    long, widest = shape > 1, 0.0
    sizes = np.add.reduceat(view.spans[:, 3] - view.spans[:, 2], view.starts[:-1])
    for k in np.flatnonzero(sizes > ball_sizes(np.array(radius), long, steps)):
        spans = view.spans[view.starts[k] : view.starts[k + 1]]
        low = np.maximum(spans[:, :3].min(axis=0) - 2, 0)
        high = np.minimum(spans[:, [0, 1, 3]].max(axis=0) + 3, shape)
        own = Runs(view.labels[[k]], np.array([0, len(spans)]), spans - low[[0, 1, 2, 2]].astype(np.int32))
        mask = paint(np.zeros(high - low, bool), own, True)
        depth = distance_map(mask, steps.tolist())
        if depth.max() > radius:
            unit = np.where(long, steps / steps[long].min(), 1.0)
            lobes = split_mask(mask, (), unit, neck, False, SizeRange())
            radii = value_moments(Runs.of(lobes), depth)[1]
            if np.sum(radii > _LEAST * radius) > 1:
                widest = max(widest, radii.max())
    return math.ceil(2 * widest)
