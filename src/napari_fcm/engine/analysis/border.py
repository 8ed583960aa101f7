"""Finds the objects that are cut by the edge of the image or of the mask."""

import numpy as np

from .._arrays.geometry import Box, grow
from .._arrays.inputs import inside_mask
from ..types import Mask
from .runs import Runs, at_edges, value_moments
from .tiles import read


def cut_axes(runs: Runs, box: Box, shape: tuple[int, ...], mask: Mask = None) -> np.ndarray:
    """For each object and each of Z, Y and X, whether the next pixel along that axis can be outside.

    Outside means beyond the frame of that `shape`, or where the (Z, Y, X) `mask` is 0. The `runs` are in the
    coordinates of `box`.
    """
    cut = at_edges(runs.moved(box), shape)
    if mask is None or not len(cut):
        return cut
    window, core = grow(box, (1, 1, 1), shape)
    outside = ~inside_mask(read(mask, window))
    for axis in np.flatnonzero(np.array(shape) > 1) if outside.any() else ():
        beside = np.zeros_like(outside)
        source, target = np.moveaxis(outside, axis, 0), np.moveaxis(beside, axis, 0)
        target[1:] = source[:-1]
        target[:-1] |= source[1:]
        cut[:, axis] |= value_moments(runs, beside[core])[1] > 0
    return cut
