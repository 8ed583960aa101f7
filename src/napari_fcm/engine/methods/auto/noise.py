"""Measures each channel's noise, and removes its impulses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import SPECK, spread_indices
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from ...filters.statistics import fine_detail
from .constants import K
from .lattice import finest_axes

MEDIAN_TO_SIGMA = 1.4826  # For a normal distribution.
_SURVEYED_BLOCKS = 300


@dataclass(frozen=True)
class Noise:
    """What corrupts one channel, in scaled units."""

    sigma: float = 0.0  # The standard deviation, without impulses.
    peak: float = 0.0  # The same in the darkest or brightest parts, if shot noise raises it there.
    bulk: float = 1.0  # The range that most values cover.
    impulses: float = 0.0  # Their share, as far as they can be told from that noise.
    jump: float = 0.0  # A pixel that differs from its neighbours by more may be an impulse; 0: none is.
    common: bool = False  # Whether impulses are common enough to touch each other.
    clipped: bool = False  # Whether they sit at the ends of the range, as salt and pepper do.

    @property
    def floor(self) -> float:
        """No class is taken to be narrower than this."""
        return max(K.minor * self.sigma, 1e-3 * self.bulk, 1e-7)


def measure_noise(
    frame: Frame, index: np.ndarray, sigma: float | None, impulses: float | None
) -> tuple[tuple[Noise, ...], np.ndarray]:
    """Each channel's noise, unless it is given, at flat indices; and (C, size) data without impulses."""
    noises = []
    for channel, data in enumerate(frame.data):
        values = data[index]
        low, high = np.quantile(values, (K.trim, 1 - K.trim)).tolist()
        bulk = high - low or float(np.ptp(_ends(frame, channel)))
        rough = _deviations(frame, channel, data, index, 1)[0] if sigma is None else sigma
        if sigma is None and _is_unordered(values, rough):
            noises.append(Noise(bulk=bulk))
            continue
        least = K.impulse_height * bulk
        noise = Noise(rough, rough, bulk, 0.0, 0.0 if impulses == 0 else max(K.significance * rough, least))
        share, clipped = _survey(frame, channel, noise)
        # Shot noise also makes lone pixels, but none at the ends of the range, so others count for less.
        if (impulses or max(clipped, share / K.significance)) >= K.impulse_share:
            noise = replace(noise, jump=max(2 * rough, least), common=True, clipped=clipped > share / 2)
            share = max(share, _survey(frame, channel, noise)[0])
        noises.append(replace(noise, impulses=impulses or share))
    clean = remove_impulses(frame, noises)
    for channel, noise in enumerate(noises):
        if sigma is None and noise.sigma:
            overall, peak = _deviations(frame, channel, clean[channel], index, 2)
            noises[channel] = replace(noise, sigma=overall, peak=peak)
    return tuple(noises), clean


def remove_impulses(frame: Frame, noises: Sequence[Noise]) -> np.ndarray:
    """The frame's (C, size) data, with each impulse replaced by the median of its neighbours."""
    if not any(noise.jump for noise in noises):
        return frame.data
    out = frame.zeros(len(frame.data))
    for channel, noise in enumerate(noises):
        if noise.jump:
            frame.run(_replace, *_arguments(frame, channel, noise), out[channel])
        else:
            out[channel] = frame.data[channel]
    return out


def _ends(frame: Frame, channel: int) -> tuple[np.float32, np.float32]:
    """Values up to the first and from the second on sit at an end of the channel's range."""
    low, high = frame.scale.to_unit(np.array([frame.scale.low[channel], frame.scale.high[channel]]))
    return f32(low + 1e-6 * high), f32(high - 1e-6 * high)


def _deviations(
    frame: Frame, channel: int, data: np.ndarray, index: np.ndarray, order: int
) -> tuple[float, float]:
    """The noise by first or second differences: overall, and the most of that and at either extreme level."""
    strides = frame.grid.strides[finest_axes(frame)[:order]]
    (windows,), (detail,), _ = fine_detail(
        frame, data[None], index, strides, ((1, 0, -1), (1, -2, 1))[order - 1]
    )
    low, high = _ends(frame, channel)
    live = ((windows > low) & (windows < high)).any(axis=0)  # Clipped windows say nothing of the noise.
    if not len(strides) or not live.any():
        return 0.0, 0.0
    detail = np.abs(detail[live])
    overall = peak = float(np.median(detail))
    if order == 2 and (some := len(detail) // 20) >= 50:
        level = windows.sum(axis=0, dtype=float)[live]
        dark, bright = np.partition(level, (some, -some - 1))[[some, -some - 1]]
        peak = max(
            overall, float(np.median(detail[level <= dark])), float(np.median(detail[level >= bright]))
        )
    return (MEDIAN_TO_SIGMA * overall, MEDIAN_TO_SIGMA * peak) if overall > 1e-6 * high else (0.0, 0.0)


def _is_unordered(values: np.ndarray, sigma: float) -> bool:
    """Whether neighbours differ as much as any two pixels, yet the values are too flat-topped to be noise."""
    squares = np.square(values - values.mean(), dtype=float)
    variance = squares.mean()
    return bool(sigma**2 > variance and np.square(squares).mean() < 2 * variance**2)


def _survey(frame: Frame, channel: int, noise: Noise) -> tuple[float, float]:
    """On some blocks, the share of values that are impulses, and the share that are clipped ones."""
    if noise.jump == 0:
        return 0.0, 0.0
    blocks = frame.blocks[spread_indices(len(frame.blocks), _SURVEYED_BLOCKS)]
    arguments: Any = (*_arguments(frame, channel, noise), frame.zeros())
    replaced, clipped, seen = _replace(blocks, *arguments)
    return (replaced / seen, clipped / seen) if replaced > SPECK else (0.0, 0.0)  # A few make no share.


def _arguments(frame: Frame, channel: int, noise: Noise) -> tuple[Any, ...]:
    # Neighbours in the plane only, because a hot pixel of the camera repeats in every plane of a stack.
    offsets = np.zeros(1, np.int64)
    for stride in frame.grid.strides[finest_axes(frame)]:
        offsets = (offsets[:, None] + stride * np.arange(-1, 2)).ravel()
    offsets = np.sort(offsets[offsets != 0])
    # Up to a corner's three neighbours may be impulses too; two, if they could as well be noise.
    support = len(offsets) * (2 + noise.clipped) // 8 * noise.common
    limits = _ends(frame, channel)
    return frame.data[channel], frame.valid, offsets, f32(noise.jump), f32(support), limits, noise.clipped


@kernel
def _replace(
    blocks: np.ndarray,
    row: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    jump: np.float32,
    most: np.float32,
    ends: tuple[np.float32, np.float32],
    only_clipped: bool,
    out: np.ndarray,
) -> tuple[int, int, int]:
    """Copy a channel without impulses. Count those, the clipped ones among them, and all valid values.

    An impulse has at `most` so many neighbours within `jump` of it, and is not the middle of a line of five.
    """
    support, ranked = np.empty(BLOCK, f32), np.empty(len(offsets), f32)
    replaced = clipped = seen = 0
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        inside = valid[start : start + n]
        x, target = row[start : start + n], out[start : start + n]
        for i in range(n):
            target[i], support[i] = x[i], f32(100) * f32(inside[i] == 0)
            seen += inside[i]
        for offset in offsets:
            other, present = row[start + offset :], valid[start + offset :]
            for i in range(n):
                support[i] += f32(abs(other[i] - x[i]) < jump) * f32(present[i])
        for i in range(n):
            if support[i] > most:
                continue
            at, own, count = start + i, x[i], np.int64(0)
            at_end = own <= ends[0] or own >= ends[1]
            if only_clipped and not at_end:
                continue
            line = False
            for offset in offsets:
                if not valid[at + offset]:
                    continue
                value, place = row[at + offset], count
                if abs(value - own) < jump:
                    like = 1
                    for far in (at - offset, at + 2 * offset, at - 2 * offset):
                        like += valid[far] != 0 and abs(row[far] - own) < jump
                    line |= like == 4
                while place > 0 and ranked[place - 1] > value:  # An insertion sort.
                    ranked[place] = ranked[place - 1]
                    place -= 1
                ranked[place] = value
                count += 1
            if line or count < 2 or (most == 0 and ranked[0] < own < ranked[count - 1]):
                continue
            # Of two middle values the nearer is taken, so no new level appears between two classes.
            median = min(max(own, ranked[(count - 1) // 2]), ranked[count // 2])
            if abs(median - own) >= jump:
                target[i] = median
                replaced += 1
                clipped += at_end
    return replaced, clipped, seen
