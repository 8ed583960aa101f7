"""The image's own scale: the distance at which the correlation between two pixels has fallen to a half."""

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32, i64
from ..._compute.jit import kernel
from .constants import K
from .lattice import Lattice, find_steps


def correlations(
    frame: Frame,
    guide: np.ndarray,
    lattice: Lattice,
    axis: np.ndarray,
    level: np.ndarray,
    limits: tuple[float, float],
    tilts: np.ndarray | None = None,
    until: float = -np.inf,
) -> dict[int, float]:
    """The autocorrelation in the plane at lags of 1, 2, 4, ... pixels, up to the longest scale.

    `level` is the (C, size) `guide` on the lattice, levelled and seen along `axis`, and is held within
    `limits`. `tilts` are the (n,) slopes that levelling took out along each axis of the plane.
    It stops after the first that is below `until`.
    """
    axes = frame.grid.geometry.plane
    tilts = np.zeros((len(axes), len(level)), f32) if tilts is None else tilts
    walk, low, high = lattice.walk(frame, axes), f32(limits[0]), f32(limits[1])
    found = _correlations(
        guide, *walk, axis, level, tilts, lattice.counts, low, high, float(K.longest), max(until, -1e300)
    )
    return {2**power: correlation for power, correlation in enumerate(found.tolist())}


def half_length(found: dict[int, float], *, tiled: bool) -> float:
    """The lag at which `correlations` fall to a half, or else the longest one.

    Among packed objects it falls quickly at first, and then only with the size of their groups. So the scale
    is also at most two thirds of the length over which its steepest fall, past the noise, would end it.
    In a `tiled` frame the correlations end at a tile's width, and are extended in a straight line.
    """
    before, above, most = 0.0, 1.0, K.longest
    for lag, correlation in found.items():
        length = (lag - before) / max(above - correlation, 1e-9)
        if before >= 2:
            most = min(most, length * 2 / 3)
        if correlation < 0.5:
            return min(before + length * (above - 0.5), most)
        before, above = lag, correlation
    return min(before / max(2 - 2 * above, 1e-9) if tiled else before, most)


@kernel
def _correlations(
    guide: np.ndarray,
    valid: np.ndarray,
    index: np.ndarray,
    places: np.ndarray,
    ways: np.ndarray,
    axis: np.ndarray,
    level: np.ndarray,
    tilts: np.ndarray,
    weights: np.ndarray,
    low: np.float32,
    high: np.float32,
    longest: float,
    until: float,
) -> np.ndarray:
    total = first = second = 0.0
    for i in range(len(level)):
        own = np.float64(min(max(level[i], low), high) - low)
        total, first, second = total + weights[i], first + weights[i] * own, second + weights[i] * own * own
    variance, found, done = second / total - (first / total) ** 2, np.zeros(32), i64(0)
    while variance > 1e-12 * second / total:
        steps, exists = find_steps(guide, valid, index, places, ways, 1 << done)
        squares, pairs = f32(0), f32(0)
        for row in range(len(exists)):
            step, move = steps[0, row], f32((2 * (row % 2) - 1) << done)
            for channel in range(1, len(guide)):
                kept, added = f32(axis[0] if channel == 1 else 1.0), f32(axis[channel])
                for i in range(len(level)):
                    step[i] = kept * step[i] + added * steps[channel, row, i]
            for i in range(len(level)):
                other = level[i] + step[i] - move * tilts[row // 2, i]
                gap = min(max(other, low), high) - min(max(level[i], low), high)
                squares += gap * gap * exists[row, i] * weights[i]
                pairs += exists[row, i] * weights[i]
        if not pairs:
            break
        found[done] = 1 - squares / pairs / (2 * variance)
        done += 1
        if found[done - 1] < until or 1 << (done - 1) >= longest:
            break
    return found[:done]
