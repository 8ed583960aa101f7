"""The image's own scale: the distance at which the correlation between two pixels has fallen to a half."""

from collections.abc import Callable, Iterator

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .classes import project
from .constants import K
from .lattice import Lattice, finest_axes


def correlations(
    frame: Frame,
    guide: np.ndarray,
    lattice: Lattice,
    axis: np.ndarray,
    level: np.ndarray,
    limits: tuple[float, float],
    tilt: Callable[[int], np.ndarray] | None = None,
) -> Iterator[tuple[int, float]]:
    """The autocorrelation in the plane at lags of 1, 2, 4, ... pixels, up to the longest scale.

    `level` is the (C, size) `guide` on the lattice, levelled and seen along `axis`, and is held within
    `limits`. `tilt` gives the (n,) slope that levelling took out along Z, Y or X.
    """
    low, high = map(f32, limits)
    own, weights = np.clip(level, low, high), lattice.counts
    own -= np.einsum("n,n->", own, weights) / weights.sum()
    variance = np.einsum("n,n,n->", own, own, weights) / weights.sum()
    tilts = {along: tilt(along) if tilt else np.zeros_like(level) for along in finest_axes(frame)}
    lag = 1
    while variance > 0:
        sums = np.zeros(2)
        for along, slope in tilts.items():
            steps, exists = lattice.steps(frame, guide, along, lag)
            seen = project(axis, steps.reshape(len(steps), -1)).reshape(2, -1)
            sums += _squared_steps(level, seen, slope, f32(lag), exists, weights, low, high)
        if not sums[1]:
            return
        yield lag, float(1 - sums[0] / sums[1] / (2 * variance))
        if lag >= K.longest:
            return
        lag *= 2


def half_length(found: Iterator[tuple[int, float]], *, tiled: bool) -> float:
    """The lag at which `correlations` fall to a half, or else the longest one.

    Among packed objects it falls quickly at first, and then only with the size of their groups. So the scale
    is also at most two thirds of the length over which its steepest fall, past the noise, would end it.
    In a `tiled` frame the correlations end at a tile's width, and are extended in a straight line.
    """
    before, above, most = 0.0, 1.0, K.longest
    for lag, correlation in found:
        length = (lag - before) / max(above - correlation, 1e-9)
        if before >= 2:
            most = min(most, length * 2 / 3)
        if correlation < 0.5:
            return min(before + length * (above - 0.5), most)
        before, above = lag, correlation
    return min(before / max(2 - 2 * above, 1e-9) if tiled else before, most)


@kernel
def _squared_steps(
    level: np.ndarray,
    steps: np.ndarray,
    slope: np.ndarray,
    lag: np.float32,
    exists: np.ndarray,
    weights: np.ndarray,
    low: np.float32,
    high: np.float32,
) -> tuple[np.float32, np.float32]:
    squares, pairs = f32(0), f32(0)
    for side in range(2):
        step, there, move = steps[side], exists[side], lag * f32(2 * side - 1)
        for i in range(len(level)):
            gap = min(max(level[i] + step[i] - move * slope[i], low), high) - min(max(level[i], low), high)
            squares += gap * gap * there[i] * weights[i]
            pairs += there[i] * weights[i]
    return squares, pairs
