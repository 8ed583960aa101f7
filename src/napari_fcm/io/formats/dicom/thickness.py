"""Puts a series whose slices change their thickness on an even grid, as in CT of the head."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .planes import Slice

_TOLERANCE = 0.05  # The share by which two distances between slices may differ and still be equal.


def evenly_spaced(planes: Sequence[Slice]) -> Sequence[Slice]:
    """Repeat each thick slice so that it fills its own depth with thin ones. No value is interpolated.

    `planes` are sorted by position. They are returned as they are unless each thickness has its own even
    spacing and the parts adjoin, so a missing slice still shows as an uneven gap.
    """
    counts = [len(list(part)) for _, part in itertools.groupby(planes, lambda plane: plane.slice_thickness)]
    if len(counts) == 1 or min(counts) == 1:
        return planes
    positions = np.array([plane.position for plane in planes])
    direction = (positions[-1] - positions[0]) / np.linalg.norm(positions[-1] - positions[0])
    depths = (positions - positions[0]) @ direction
    steps = np.repeat([np.diff(part).min() for part in np.split(depths, np.cumsum(counts)[:-1])], counts)
    gaps, sideways = np.diff(depths), positions - positions[0] - np.outer(depths, direction)
    has_hole = (gaps > (1 + _TOLERANCE) * np.maximum(steps[:-1], steps[1:])).any()
    is_even = np.ptp(gaps) <= _TOLERANCE * gaps.mean()
    if has_hole or is_even or np.abs(sideways).max() > _TOLERANCE * steps.min():
        return planes
    # Two neighbours share the gap between them in proportion to their steps.
    borders = depths[:-1] + gaps * steps[:-1] / (steps[:-1] + steps[1:])
    start, stop = depths[0] - steps[0] / 2, depths[-1] + steps[-1] / 2
    count = int(np.ceil((stop - start) / steps.min() - _TOLERANCE))
    centres = start + (np.arange(count) + 0.5) * (stop - start) / count
    return [
        replace(planes[nearest], position=positions[0] + centre * direction)
        for nearest, centre in zip(np.searchsorted(borders, centres), centres, strict=True)
    ]
