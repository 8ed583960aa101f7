"""Tells a field of noise, perhaps with a few small objects in it, from an image with structure throughout."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ...filters.blur import blur
from .classes import ONE_CHANNEL
from .constants import K
from .cuts import Histogram
from .lattice import Lattice
from .noise import MEDIAN_TO_SIGMA
from .scale import correlations

_NORMAL = (0.0228, 0.1587, 0.5, 0.8413, 0.9772)  # The shares of a normal distribution up to −2, ..., 2 σ.


def banding(white: float, quantum: float) -> float:
    """How high the bands may be that rounding to a `quantum` leaves in smooth light with `white` noise.

    Noise above that of the rounding itself dithers them away, as it does where single photons are counted.
    """
    return quantum * (2 * K.minor if white**2 > quantum**2 / 12 else 1)


def is_noise(
    frame: Frame,
    guide: np.ndarray,
    lattice: Lattice,
    levelled: np.ndarray,
    tilts: Callable[[], np.ndarray] | None,
    white: float,
    quantum: float,
) -> bool:
    """Whether all but the tails of a channel are normal, and unrelated beyond a few pixels.

    So noise that was smoothed or compressed is still noise. `guide` is the channel, (1, size), and `levelled`
    its values on the lattice. `white` is the noise of single pixels, and `quantum` the step between the
    channel's possible values. `tilts` gives those of `correlations`.
    """
    chance = K.significance / np.sqrt(len(levelled))  # How far a sample of this size may be off.
    if chance > 2 * K.minor:
        return False
    for _ in range(2):  # The second time without a few objects, which would lengthen one tail.
        quantiles = Histogram.of(levelled, lattice.counts).quantiles(_NORMAL)
        sigma = (quantiles[3] - quantiles[1]) / 2
        near = np.abs(levelled - quantiles[2]) <= K.significance * sigma + quantum
        if near.all() or np.average(~near, weights=lattice.counts) > 2 * K.trim:
            break
        lattice = replace(lattice, counts=lattice.counts * near)
    misfit = quantiles - quantiles[2] - sigma * np.arange(-2, 3)
    # Smoothing that keeps edges lengthens both tails alike, so their lengths count for less than their skew.
    misfit = np.abs(np.append(misfit / (2, 1, 1, 1, 2), (misfit[0] + misfit[4]) * 2 / 3))
    # Where the guide is only averaged white noise, a small image holds fewer independent values than pixels.
    independent = frame.pixels * (sigma / white) ** 2 if 0 < 2 * sigma < white else frame.pixels
    stray = max(chance, min(K.significance / np.sqrt(independent), 2 * K.minor))
    if misfit.max() > (K.minor + stray) * sigma + quantum / 2:
        return False
    bands = banding(white, quantum)
    if sigma < bands:  # What is left is the banding of rounded or compressed light.
        return True
    # Blurred noise has a bell-shaped correlation, which soon ends. That of things fades slowly.
    limits = quantiles[0], quantiles[-1]
    found = correlations(frame, guide, lattice, ONE_CHANNEL, levelled, limits, tilts() if tilts else None)
    if 2 * sigma < white and found.get(4, 1) < 2 * K.minor and found.get(8, 1) < K.minor:
        return True  # White noise, over no more than a camera's faint pattern.
    half = next((lag for lag in (2, 4) if found.get(lag, 1) < 0.5), 0)
    if half == 4 and white > 2 * K.minor * sigma + quantum:  # Blur this wide would have left no such noise.
        return False
    allowed = (K.minor + chance) / 2 + (bands / sigma) ** 2 * (bands < quantum)  # Faint bands may remain.
    return bool(half and found.get(2 * half, 1) < found[half] ** 4 + allowed)


def outstanding(
    frame: Frame, levelled: np.ndarray, lattice: Lattice, white: float, quantum: float
) -> np.ndarray:
    """The flat indices of any objects in a (size,) levelled channel of noise: what chance cannot explain."""
    height = np.abs(blur(frame, (levelled - np.median(levelled[lattice.index])) * frame.valid, 1.0))
    sigma = max(MEDIAN_TO_SIGMA * float(np.median(height[lattice.index])), banding(white, quantum) / 2)
    chance = np.sqrt(2 * np.log(frame.pixels))  # The greatest of so many normal values.
    found = np.flatnonzero(height > f32(chance * sigma))
    found = found[(frame.weights if frame.weights.size else frame.valid)[found] > 0]
    # A few photons in one pixel stand that far out by chance, but not in its four neighbours too.
    if np.count_nonzero(height[found] > (chance + K.significance) * sigma) <= 4 * (sigma < quantum / 2):
        return found[:0]
    # The brighter an object is, the more of its faint skirt stands out, but that is no part of it.
    return found[height[found] > K.minor * np.quantile(height[found], 1 - K.minor)]
