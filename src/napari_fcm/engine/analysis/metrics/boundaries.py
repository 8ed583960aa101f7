"""The boundary displacement error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.axes import Layout
from ..._arrays.inputs import inside_mask
from ..._compute.threads import map_threads

_QUERIES = 1 << 15


def boundary_displacement(
    labels: Any,
    truth: Any,
    mask: Any,
    layout: Layout,
    spacing: Sequence[float] | None,
    ignore: int | None,
) -> float:
    """The mean of the two directed mean distances between boundary pixels, pooled over the frames."""
    steps = np.array(layout.volume_spacing(spacing))
    distances, counts = np.zeros(2), np.zeros(2)
    for frame in np.ndindex(layout.series_shape):
        found, expected = (np.asarray(layout.label_frames(array)[frame]) for array in (labels, truth))
        inside = None if mask is None else inside_mask(np.asarray(layout.label_frames(mask)[frame]))
        if ignore is not None:
            inside = (expected != ignore) & (True if inside is None else inside)
        one, other = _boundary(found, inside), _boundary(expected, inside)
        distances += _total_distance(one, other, steps), _total_distance(other, one, steps)
        counts += np.count_nonzero(one), np.count_nonzero(other)
    return float(np.mean(distances / np.maximum(counts, 1)))


def _boundary(labels: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
    """The pixels whose next neighbour along some axis has another label: a line one pixel wide."""
    boundary = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        here, after = ((*[slice(None)] * axis, cut) for cut in (slice(-1), slice(1, None)))
        differs = labels[here] != labels[after]
        boundary[here] |= differs if inside is None else differs & inside[here] & inside[after]
    return boundary


def _total_distance(source: np.ndarray, target: np.ndarray, steps: np.ndarray) -> float:
    from scipy.spatial import KDTree

    apart = np.flatnonzero(source & ~target)
    if not apart.size:
        return 0.0
    if not target.any():
        return np.inf
    tree = KDTree(np.argwhere(target) * steps, balanced_tree=False)

    def total(start: int) -> float:
        points = np.transpose(np.unravel_index(apart[start : start + _QUERIES], source.shape))
        return float(tree.query(points * steps)[0].sum())

    return sum(map_threads(total, range(0, len(apart), _QUERIES)))
