"""Removes the false piece that the distance map shows where three or more objects meet without a gap."""

import numpy as np
from scipy import ndimage

from ..._arrays.geometry import grow
from ..._compute.progress import report
from .constants import JUNCTION_FILL
from .distance import nearest_labels
from .shapes import ball_sizes


def are_junctions(
    sizes: np.ndarray, peaks: np.ndarray, pairs: np.ndarray, steps: np.ndarray, long: np.ndarray
) -> np.ndarray:
    """Which pieces hold little of the largest ball that fits at their peak, and lie between three that do."""
    # Peaks are measured to the centres of background voxels, half a step beyond the surface.
    suspect = sizes < JUNCTION_FILL * ball_sizes((peaks - steps.max() / 2).clip(0), long, steps)
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    touching = np.unique(pairs[suspect[pairs[:, 0]] & ~suspect[pairs[:, 1]]] @ [len(sizes), 1])
    return np.bincount(touching // len(sizes), minlength=len(sizes)) >= 3


def dissolve(objects: np.ndarray, steps: np.ndarray) -> None:
    """Share the voxels of each junction, which is numbered from −1 downwards, among the nearest objects."""
    for number, box in enumerate(ndimage.find_objects(-objects), 1):
        report()
        window = objects[grow(box, (1, 1, 1), objects.shape)[0]]
        inside = window == -number
        window[inside] = nearest_labels(window.clip(0), steps.tolist())[inside]
