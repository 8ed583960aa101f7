"""A watershed of a distance map by steepest ascent, and the merging of basins that no neck separates.

Unlike flooding from markers, this needs no priority queue and no guess at how far apart the markers are.
No library gives these basins together with the saddles between them.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
from ..._compute.threads import map_threads

_PIECE = 1 << 16


class Basins(NamedTuple):
    """The basins of a (Z, Y, X) height map.

    Attributes
    ----------
    labels : ndarray of int32
        Each voxel's basin, from 1; 0 where the height is 0.
    peaks : ndarray
        The height of each basin, with an unused entry 0.
    pairs, saddles : ndarray
        Basins that touch, (n, 2), and the heights at which they do, falling.
    """

    labels: np.ndarray
    peaks: np.ndarray
    pairs: np.ndarray
    saddles: np.ndarray


def find_basins(height: np.ndarray, steps: Sequence[float]) -> Basins:
    """Send each voxel uphill to a peak. `height` needs a border of zeros along each axis longer than 1."""
    moves = np.array(
        [m for m in itertools.product(*([-1, 0, 1] if n > 1 else [0] for n in height.shape)) if any(m)]
    )
    offsets = moves @ (np.array(height.strides) // height.itemsize)
    closeness = (1 / np.linalg.norm(moves * steps, axis=1)).astype(np.float32)
    flat = height.ravel()
    pieces = [(start, min(start + _PIECE, flat.size)) for start in range(0, flat.size, _PIECE)]
    uphill = np.empty(flat.size, np.int8)
    count = sum(map_threads(partial(_point_uphill, flat, offsets, closeness, uphill), pieces))
    labels, peaks = np.zeros(flat.size, np.int32), np.zeros(count + 1, np.float32)
    _follow(flat, offsets, uphill, labels, peaks)

    def contacts(piece: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        forward = offsets[offsets > 0]
        room = (piece[1] - piece[0]) * len(forward)
        pairs, saddles = np.empty((room, 2), np.int32), np.empty(room, np.float32)
        n = _find_contacts(flat, forward, labels, pairs, saddles, piece)
        return pairs[:n].copy(), saddles[:n].copy()

    pairs, saddles = (np.concatenate(parts) for parts in zip(*map_threads(contacts, pieces), strict=True))
    order = np.argsort(-saddles, kind="stable")
    return Basins(labels.reshape(height.shape), peaks, pairs[order], saddles[order])


@kernel
def _point_uphill(
    height: np.ndarray, offsets: np.ndarray, closeness: np.ndarray, uphill: np.ndarray, piece: tuple[int, int]
) -> int:
    """Store which neighbour is steepest, or −1 at a peak, and count the peaks. Plateaus drain backwards."""
    peaks = 0
    for i in range(piece[0], piece[1]):
        if height[i] > 0:
            best, steepest = -1, np.float32(0)
            for k in range(len(offsets)):
                slope = (height[i + offsets[k]] - height[i]) * closeness[k]
                if slope > steepest or (best < 0 and slope == 0 and offsets[k] < 0):
                    best, steepest = k, slope
            uphill[i] = best
            peaks += best < 0
    return peaks


@kernel
def _follow(
    height: np.ndarray,
    offsets: np.ndarray,
    uphill: np.ndarray,
    labels: np.ndarray,
    peaks: np.ndarray,
) -> None:
    count = 0
    for start in range(len(height)):
        if height[start] > 0:
            top = start
            while labels[top] == 0 and uphill[top] >= 0:
                top += offsets[uphill[top]]
            if labels[top] == 0:
                count += 1
                labels[top], peaks[count] = count, height[top]
            i = start
            while i != top:
                labels[i] = labels[top]
                i += offsets[uphill[i]]


@kernel
def _find_contacts(
    height: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    pairs: np.ndarray,
    saddles: np.ndarray,
    piece: tuple[int, int],
) -> int:
    n = 0
    for i in range(piece[0], piece[1]):
        if labels[i]:
            for offset in offsets:
                other = labels[i + offset]
                if other and other != labels[i]:
                    if not (n and pairs[n - 1, 0] == labels[i] and pairs[n - 1, 1] == other):
                        pairs[n, 0], pairs[n, 1], saddles[n] = labels[i], other, 0
                        n += 1
                    saddles[n - 1] = max(saddles[n - 1], min(height[i], height[i + offset]))
    return n


def merge_basins(basins: Basins, share: float, depth: float | np.ndarray) -> np.ndarray:
    """For each basin, the highest one that no neck separates it from.

    From the highest saddle down, two groups are joined if the saddle is less than ``share * peak + depth``
    below the lower of their peaks. There may be a `depth` for each basin.
    """
    parent = np.arange(len(basins.peaks), dtype=np.int32)
    _merge(
        parent, basins.peaks, basins.pairs, basins.saddles, float(share), np.full(len(parent), depth, float)
    )
    return parent


@kernel
def _merge(
    parent: np.ndarray,
    peaks: np.ndarray,
    pairs: np.ndarray,
    saddles: np.ndarray,
    share: float,
    depth: np.ndarray,
) -> None:
    for n in range(len(saddles)):
        a, b = _find_root(parent, pairs[n, 0]), _find_root(parent, pairs[n, 1])
        if peaks[a] < peaks[b]:
            a, b = b, a
        if a != b and peaks[b] - saddles[n] < share * peaks[b] + depth[b]:
            parent[b] = a
    for node in range(len(parent)):
        parent[node] = _find_root(parent, np.int32(node))


@kernel
def _find_root(parent: np.ndarray, node: np.int32) -> np.int32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
