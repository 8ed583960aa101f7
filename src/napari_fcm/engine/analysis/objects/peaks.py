"""Decides which peaks of one block of a channel are spots."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ...features.separable import blur
from .distance import distance_map

_SURROUNDINGS = 5  # The radius over which the usual curvature is averaged, in sigmas of the spot.
REACH = 4 + 2 * _SURROUNDINGS  # In sigmas: no pixel further from a peak has any effect on it.
_PROMINENCE = 4.0  # A spot's curvature over the usual one. Under one pixel of white noise in 10⁶ passes.
_WIDEST_TOP = 6  # The greatest radius of a spot's saturated top, in sigmas.
_FLANK = 2.355  # Beyond that top, the image is read this many sigmas further out, which is one spot's width.
_FALL = 0.25  # There it must have fallen by this share of the channel's range, in every direction.
_BLANK_CORE = 0.2  # One of nine pixels may be blank.


def find_peaks(values: np.ndarray, sigmas: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Mark one pixel for each spot of a (Z, Y, X) block. Values that are not finite are left out.

    `sigmas` give a spot's size along each axis. `limits` are the least and the greatest value of the whole
    frame, at which a camera or a subtracted background may have clipped it.
    """
    low, high = limits
    if not low < high or not np.isfinite(values).any():
        return np.zeros(values.shape, bool)
    blank, saturated = values <= low, values >= high
    values = values.astype(np.float32, copy=False)
    if len(values) != 2:
        return _spots(values, blank, saturated, sigmas, high - low)
    # Neither of two planes has two neighbours. Look in their sum, and mark the brighter one.
    flat = values.sum(0, keepdims=True), blank.min(0, keepdims=True), saturated.max(0, keepdims=True)
    found = _spots(*flat, sigmas * (0, 1, 1), high - low)
    return found & (np.arange(2)[:, None, None] == values.argmax(axis=0))


def _spots(
    values: np.ndarray, blank: np.ndarray, saturated: np.ndarray, sigmas: np.ndarray, span: float
) -> np.ndarray:
    found, valid = np.zeros(values.shape, bool), np.isfinite(values)
    if not sigmas.any():
        return found
    depth = None
    if np.count_nonzero(saturated) > 1:
        steps = 1 / np.where(sigmas, sigmas, 1)
        depth = distance_map(saturated, steps.tolist()).clip(max=_WIDEST_TOP + 1)
        values = values + np.float32(span / 1000) * depth  # A flat top gets one peak, at its middle.
    smooth = _average(values, valid, lambda array: blur(array, sigmas.tolist()))
    points, prominence = _maxima(smooth, valid, sigmas)
    sharp = prominence > _PROMINENCE
    # Clipping takes away the dark half of the noise, so the bright half stands out more.
    sharp[sharp] = prominence[sharp] > _PROMINENCE * (1 + _blank_share(blank, points[sharp], sigmas, 4))
    if depth is not None:
        radii = depth[tuple(points.T)]
        clipped = ~sharp & (radii > 0) & (radii <= _WIDEST_TOP)
        sharp[clipped] = _least_falls(smooth, points[clipped], radii[clipped] + _FLANK, sigmas) > _FALL * span
    points = points[sharp]
    # Where most of a channel is clipped, its usual curvature is about 0. A real spot covers its 3 × 3 pixels.
    covered = _blank_share(blank, points, sigmas * (sigmas > 1), 1) < _BLANK_CORE
    found[tuple(points[covered].T)] = True
    return found


def _average(values: np.ndarray, valid: np.ndarray, mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A local `mean` of only the valid pixels."""
    if valid.all():
        return mean(values)
    return mean(np.where(valid, values, np.float32(0))) / mean(valid.astype(np.float32)).clip(1e-20)


def _maxima(smooth: np.ndarray, valid: np.ndarray, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) local maxima, and each one's weakest curvature over the usual curvature around it."""
    long = sigmas > 0
    padded = np.pad(smooth, [(int(pad),) * 2 for pad in long], mode="edge")

    def moved(move: np.ndarray) -> np.ndarray:
        return padded[tuple(slice(s, s + n) for s, n in zip(long + move, smooth.shape, strict=True))]

    moves = np.array(
        [m for m in itertools.product(*([-1, 0, 1] if s else [0] for s in long)) if m > (0, 0, 0)]
    )
    lengths = np.square(moves[:, long] / sigmas[long]).sum(axis=1).astype(np.float32)
    # No peak lies on the edge of the image or the mask, where the blur leaves more noise.
    top = np.zeros_like(valid)
    inner = tuple(slice(1, -1) if each else slice(None) for each in long)
    top[inner] = (valid if valid.all() else ndimage.minimum_filter(valid, 3))[inner]
    for move in moves:  # Of two equal pixels, the first is the peak.
        top &= (smooth >= moved(move)) & (smooth > moved(-move))
    at = np.nonzero(top)
    bends = [2 * smooth[at] - moved(move)[at] - moved(-move)[at] for move in moves]
    weakest = np.min(bends / lengths[:, None], axis=0)

    # In place, since fresh memory for a large frame costs more than the arithmetic.
    rough, bend = np.zeros_like(smooth), np.empty_like(smooth)
    straight = np.count_nonzero(moves, axis=1) == 1
    for move, length in zip(moves[straight], lengths[straight], strict=True):
        np.multiply(smooth, 2, out=bend)
        bend -= moved(move)
        bend -= moved(-move)
        rough += np.divide(bend, length * np.float32(long.sum()), out=bend)
    # Spots hardly change the mean of the square roots. For normal noise, its square is 0.676 σ.
    np.sqrt(np.abs(rough, out=rough), out=rough)
    box = 2 * np.rint(_SURROUNDINGS * sigmas).astype(int) + 1

    def mean(array: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(ndimage.uniform_filter(array, box, output=array), box, output=array)

    usual = _average(rough, valid, mean)[at] ** 2 / 0.676
    rounding = 1e-5 * np.abs(smooth[at])
    return np.transpose(at), (weakest - rounding) / np.maximum(usual, 1e-30, dtype=float)


def _at(array: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values at (..., 3) points. A point beyond the block takes the nearest pixel's."""
    return array[tuple(np.moveaxis(points.clip(0, np.array(array.shape) - 1), -1, 0))]


def _least_falls(smooth: np.ndarray, points: np.ndarray, radii: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """How far the image lies below each point at its radius in sigmas, along the line where that is least."""
    lines = np.array(
        [m for m in itertools.product(*(range(-2, 3) if s else [0] for s in sigmas)) if m > (0, 0, 0)]
    )
    least = np.full(len(points), np.inf)
    for line in lines:
        move = np.rint(radii[:, None] * sigmas * line / np.linalg.norm(line)).astype(int)
        ends = (_at(smooth, points + move) + _at(smooth, points - move)) / 2
        least = np.minimum(least, _at(smooth, points) - ends)
    return least


def _blank_share(blank: np.ndarray, points: np.ndarray, sigmas: np.ndarray, radius: int) -> np.ndarray:
    """The share of a square around each point that has the frame's least value."""
    axes = np.flatnonzero(sigmas)[-2:]
    around = list(itertools.product(*(range(-radius, radius + 1) if a in axes else [0] for a in range(3))))
    return _at(blank, points[:, None] + around).mean(axis=1)
