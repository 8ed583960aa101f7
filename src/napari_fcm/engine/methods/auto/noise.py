"""Measures each channel's noise, and removes its impulses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import ABSENT, Frame
from ..._arrays.intensity import SPECK, spread_indices
from ..._compute.blocks import BLOCK, run_blocks
from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel
from ..._compute.ranks import quantile
from ...filters.statistics import difference_filter
from .constants import K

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
        """No class is taken to be narrower than this, which is less than smoothing can leave of the noise."""
        return max(self.sigma / 10, 1e-3 * self.bulk, 1e-7)


def measure_noise(
    frame: Frame, index: np.ndarray, sigma: float | None, impulses: float | None
) -> tuple[tuple[Noise, ...], np.ndarray]:
    """Each channel's noise, unless it is given, at flat indices; and (C, size) data without impulses."""
    measured = [_Channel(frame, number).measure(index, sigma, impulses) for number in range(len(frame.data))]
    noises, rows = zip(*measured, strict=True)
    return noises, _stacked(frame, noises, rows)


def remove_impulses(frame: Frame, noises: Sequence[Noise]) -> np.ndarray:
    """The frame's (C, size) data, with each impulse replaced by the median of its neighbours."""
    return _stacked(
        frame, noises, [_Channel(frame, number).cleaned(noise) for number, noise in enumerate(noises)]
    )


def _stacked(frame: Frame, noises: Sequence[Noise], rows: Sequence[np.ndarray]) -> np.ndarray:
    if not any(noise.jump for noise in noises):
        return frame.data
    return rows[0][None] if len(rows) == 1 else np.array(rows)


class _Channel:
    """One channel of a frame."""

    def __init__(self, frame: Frame, number: int) -> None:
        self.frame, self.data, scale = frame, frame.data[number], frame.scale
        low, high = ((end.item(number) - scale.origin) / scale.span for end in (scale.low, scale.high))
        # Values up to the first and from the second on sit at an end of the channel's range.
        self.ends = f32(low + 1e-6 * high), f32(high - 1e-6 * high)
        # Neighbours in the plane only, because a hot pixel of the camera repeats in every plane of a stack.
        self.strides = tuple([frame.grid.strides.item(axis) for axis in frame.grid.geometry.plane])

    def measure(
        self, index: np.ndarray, sigma: float | None, impulses: float | None
    ) -> tuple[Noise, np.ndarray]:
        """The noise, and the (size,) values without impulses."""
        values = self.data.take(index)
        bulk = float(quantile(values, ABSENT, 1 - K.trim) - quantile(values, ABSENT, K.trim))
        bulk = bulk or float(abs(self.ends[1] - self.ends[0])) or 1.0  # A channel may be constant.
        rough = self._deviations(self.data, index, 1)[0] if sigma is None else sigma
        if sigma is None and _is_unordered(values, bulk, rough):
            return Noise(bulk=bulk), self.data
        # In a noisy image, a step of one count is never an impulse.
        least = max(K.impulse_height * bulk, 1.5 * self.frame.quantum if rough else 0)
        noise = Noise(rough, rough, bulk, 0.0, 0.0 if impulses == 0 else max(K.significance * rough, least))
        share, clipped, clean = self._survey(noise)
        # Shot noise also makes lone pixels, but none at the ends of the range, so others count for less.
        if (impulses or max(clipped, share / K.significance)) >= K.impulse_share:
            noise = replace(noise, jump=max(2 * rough, least), common=True, clipped=clipped > share / 2)
            more, _, clean = self._survey(noise)
            share = max(share, more)
        clean = self.cleaned(noise) if clean is None else clean
        overall, peak = self._deviations(clean, index, 2) if sigma is None and rough else (rough, rough)
        return Noise(overall, peak, bulk, impulses or share, noise.jump, noise.common, noise.clipped), clean

    def cleaned(self, noise: Noise) -> np.ndarray:
        return self._without_impulses(noise, self.frame.blocks)[0] if noise.jump else self.data

    def _deviations(self, data: np.ndarray, index: np.ndarray, order: int) -> tuple[float, float]:
        """By first or second differences: the noise overall, and the most of that and at either extreme."""
        taps = difference_filter(self.strides[:order], ((1, 0, -1), (1, -2, 1))[order - 1])
        detail, level, live, count = _detail(data, self.frame.valid, index, *taps, self.ends)
        quantum, nothing = self.frame.quantum, 1e-6 * self.ends[1]
        if not self.strides or not count:
            return 0.0, 0.0
        overall = peak = quantile(detail, live, 0.5)
        if overall <= nothing and self.ends[1] - self.ends[0] > 1.5 * quantum:
            # Noise below one count leaves most differences at 0, but many at just that count.
            overall = peak = f32(quantum / 6 * (nothing < quantile(detail, live, 0.9) < quantum))
        if order == 2 and count >= 1000:
            dark, bright = level <= quantile(level, live, 0.05), level >= quantile(level, live, 0.95)
            peak = max(overall, quantile(detail, live * dark, 0.5), quantile(detail, live * bright, 0.5))
        if overall <= nothing:
            return 0.0, 0.0
        return MEDIAN_TO_SIGMA * float(overall), max(MEDIAN_TO_SIGMA * float(peak), quantum / 2)

    def _survey(self, noise: Noise) -> tuple[float, float, np.ndarray | None]:
        """On some blocks, the share of values that are impulses, and the share that are clipped ones.

        If those were all the blocks, the channel without impulses follows.
        """
        if noise.jump == 0:
            return 0.0, 0.0, None
        blocks = self.frame.blocks
        some = (
            blocks
            if len(blocks) <= _SURVEYED_BLOCKS
            else blocks[spread_indices(len(blocks), _SURVEYED_BLOCKS)]
        )
        clean, (replaced, clipped, seen) = self._without_impulses(noise, some)
        share = (replaced > SPECK) / seen  # A few make no share.
        return replaced * share, clipped * share, clean if some is blocks else None

    def _without_impulses(self, noise: Noise, blocks: np.ndarray) -> tuple[np.ndarray, list[int]]:
        offsets, out = _neighbours(self.strides), self.frame.zeros()
        # Up to a corner's three neighbours may be impulses too; two, if they could as well be noise.
        support = len(offsets) * (2 + noise.clipped) // 8 * noise.common
        arguments = offsets, f32(noise.jump), f32(support), self.ends, noise.clipped, out
        counts = run_blocks(_replace, blocks, self.data, self.frame.valid, *arguments)
        return out, list(map(sum, zip(*counts, strict=True)))


@functools.lru_cache(64)
def _neighbours(strides: tuple[int, ...]) -> np.ndarray:
    offsets = difference_filter(strides, (1, 1, 1))[0]
    return np.sort(offsets[offsets != 0])


def _is_unordered(values: np.ndarray, bulk: float, sigma: float) -> bool:
    """Whether neighbours differ as much as any two pixels, yet the values are too flat-topped to be noise."""
    if sigma**2 <= K.trim * bulk**2 / 2:  # The two tails alone have that much variance.
        return False
    squares = np.square(values - values.mean(), dtype=float)
    variance = squares.mean()
    return bool(sigma**2 > variance and np.square(squares).mean() < 2 * variance**2)


@kernel
def _detail(
    data: np.ndarray,
    valid: np.ndarray,
    index: np.ndarray,
    offsets: np.ndarray,
    factors: np.ndarray,
    ends: tuple[np.float32, np.float32],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """At flat indices, the size of a filter's answer and its window's sum; which count, and how many.

    A window must be whole. One that is all clipped says nothing of the noise.
    """
    n, count = len(index), 0
    detail, level, live = np.empty(n, f32), np.empty(n, f32), np.empty(n, f32)
    for i in range(n):
        answer, total, whole, free = 0.0, 0.0, True, False
        for k in range(len(offsets)):
            at = u64(index[i] + offsets[k])
            answer, total = answer + factors[k] * data[at], total + data[at]
            whole, free = whole & (valid[at] != 0), free | ((data[at] > ends[0]) & (data[at] < ends[1]))
        detail[i], level[i], live[i] = abs(answer), total, whole & free
        count += whole & free
    return detail, level, live, count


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
