"""Removes the false objects that the distance map shows where three or more real ones meet without a gap."""

import numpy as np
from scipy import ndimage

from ..._compute.progress import report
from .basins import Basins

_FILLED = 0.65  # A real object holds at least this share of the largest ball that fits at its peak.


def dissolve_junctions(
    labels: np.ndarray, basins: Basins, owner: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Share each junction's voxels among the nearest objects, in place in the basin `labels`.

    `owner` gives each basin's object. Returns the objects' sizes afterwards.
    """
    sizes = np.bincount(owner, basins.sizes, len(owner))
    ndim = sum(length > 1 for length in labels.shape)
    # Peaks are measured to the centres of background voxels, half a step beyond the surface.
    ball = (2, np.pi, 4 * np.pi / 3)[ndim - 1] * (basins.peaks - steps.max() / 2) ** ndim / steps.prod()
    suspect = (sizes > 0) & (sizes < _FILLED * ball)
    if not suspect.any():
        return sizes
    pairs = owner[basins.pairs]
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    touching = np.unique(pairs[suspect[pairs[:, 0]] & ~suspect[pairs[:, 1]]], axis=0)
    junctions = np.flatnonzero(np.bincount(touching[:, 0]) >= 3)
    if not junctions.size:
        return sizes
    numbers = np.zeros(len(owner), np.int32)
    numbers[junctions] = np.arange(1, len(junctions) + 1)
    for junction, box in zip(junctions, ndimage.find_objects(numbers[owner][labels]), strict=True):
        report()
        # An object that the image's edge cuts lacks part of its ball for that reason alone.
        if any(n > 1 and (cut.start == 0 or cut.stop == n) for cut, n in zip(box, labels.shape, strict=True)):
            continue
        window = labels[tuple(slice(max(cut.start - 1, 0), cut.stop + 1) for cut in box)]
        objects = owner[window]
        inside, real = objects == junction, (objects > 0) & ~suspect[objects]
        nearest = ndimage.distance_transform_edt(~real, steps, return_distances=False, return_indices=True)
        window[inside] = heirs = objects[tuple(nearest[:, inside])]
        np.add.at(sizes, heirs, 1)
        sizes[junction] = 0
    return sizes
