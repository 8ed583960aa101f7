"""Measures an image's noise, and removes its impulses."""

from dataclasses import dataclass

import numpy as np

from ...compute.blocks import BLOCK
from ...compute.fastmath import f32
from ...compute.jit import kernel
from ...frame import Frame
from ...intensity import spread_indices
from .neighbours import Neighbours, axis_strides, is_clipped

# From this share on, impulses are common enough to touch each other, and are sought in groups.
COMMON = 0.004
_WINDOWS = 6000
_BLOCKS = 32
_BW = 1.0
_MEDIAN_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Noise:
    """What corrupts an image, in scaled units."""

    sigma: float  # The standard deviation of each channel's noise, without impulses.
    bright: float  # The same in the brightest parts, where shot noise raises it.
    impulses: float  # The share of impulses, as far as they can be told from that noise.
    jump: float  # A pixel that differs from its neighbours by more than this may be an impulse; 0: none is.


def measure_noise(frame: Frame, sigma: float | None, impulses: float | None) -> tuple[Noise, np.ndarray]:
    """The frame's noise, apart from what is given, and its (C, size) data without impulses."""
    index = frame.sample(_WINDOWS)[0]
    if sigma is None and _is_unstructured_mixture(frame, index):
        sigma, impulses = 0.0, impulses or 0.0
    rough = _deviations(frame, frame.data, index, (-1.0, 1.0), 1)[0] if sigma is None else sigma
    # Where there is hardly any noise, fine detail must not pass for impulses.
    least = 0.15 * frame.scale.bulk or 0.15
    jump = max(3.5 * rough, least)
    share = _replaced_share(frame, jump, grouped=False) if impulses is None else impulses
    if share >= COMMON:
        jump = max(2 * rough, least)
        if impulses is None:
            share = max(share, _replaced_share(frame, jump, grouped=True))
    jump = 0.0 if impulses == 0 else jump
    clean = remove_impulses(frame, Noise(rough, rough, share, jump))
    sigmas = _deviations(frame, clean, index, (1.0, -2.0, 1.0), 2) if sigma is None else (sigma, sigma)
    return Noise(*sigmas, share, jump), clean


def remove_impulses(frame: Frame, noise: Noise) -> np.ndarray:
    """The frame's (C, size) data, with each impulse replaced by the median of its neighbours."""
    if noise.jump == 0:
        return frame.data
    out = frame.zeros(len(frame.data))
    offsets = Neighbours.of(frame).offsets
    frame.run(_replace, frame.data, frame.valid, offsets, f32(noise.jump), noise.impulses >= COMMON, out)
    return out


def _deviations(
    frame: Frame, values: np.ndarray, index: np.ndarray, taps: tuple[float, ...], axes: int
) -> tuple[float, float]:
    """The noise by a difference filter along the finest `axes`: overall, and in the brightest parts if more."""
    offsets, factors = np.zeros(1, np.int64), np.ones(1)
    for stride in axis_strides(frame)[-axes:]:
        offsets = (offsets[:, None] + stride * (np.arange(len(taps)) - 1)).ravel()
        factors = np.outer(factors, taps).ravel()
    at = index + offsets[:, None]
    medians = []
    for windows in values.take(at[:, frame.valid.take(at).all(axis=0)], axis=1):
        live = windows[:, ~is_clipped(windows).all(axis=0)]  # Clipped windows say nothing of the noise.
        if len(factors) > 1 and live.size:
            detail = np.abs(np.einsum("k,kn->n", factors, live))
            bright = np.argsort(live.sum(axis=0))[-max(len(detail) // 20, 100) :]
            medians.append((np.median(detail), np.median(detail[bright])))
    if not medians:
        return 0.0, 0.0
    overall, bright = _MEDIAN_TO_SIGMA * np.sqrt(np.mean(np.square(medians), axis=0) / (factors @ factors))
    return (float(overall), float(max(overall, _BW * bright))) if overall > 1e-6 else (0.0, 0.0)


def _is_unstructured_mixture(frame: Frame, index: np.ndarray) -> bool:
    """Whether neighbours are unrelated, yet the values are too flat-topped to be noise about one level."""
    strides = axis_strides(frame)
    index = index[frame.valid[index + strides[-1]] > 0] if len(strides) else index[:0]
    if len(index) < 2:
        return True
    own = frame.data[:, index].astype(float)
    steps = ((own - frame.data[:, index + strides[-1]]) ** 2).mean(axis=1)
    squares = (own - own.mean(axis=1, keepdims=True)) ** 2
    variance = squares.mean(axis=1)
    return bool(
        steps.sum() > 1.6 * variance.sum() and (squares**2).mean(axis=1).sum() < 2.3 * variance @ variance
    )


def _replaced_share(frame: Frame, jump: float, *, grouped: bool) -> float:
    blocks = frame.blocks[spread_indices(len(frame.blocks), _BLOCKS)]
    offsets, out = Neighbours.of(frame).offsets, frame.zeros(len(frame.data))
    replaced, seen = _replace(blocks, frame.data, frame.valid, offsets, f32(jump), grouped, out)
    return replaced / max(seen, 1)


@kernel
def _replace(
    blocks: np.ndarray,
    data: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    jump: np.float32,
    grouped: bool,
    out: np.ndarray,
) -> tuple[int, int]:
    """Copy `data` without impulses, and count those and all valid values.

    An impulse lies `jump` beyond all its neighbours. If `grouped`, it may have a few like it, but not on
    opposite sides: that is a line.
    """
    support, ranked = np.empty(BLOCK, f32), np.empty(len(offsets), f32)
    allowed = f32(0.3 * len(offsets)) if grouped else f32(0)
    replaced = seen = 0
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        inside = valid[start : start + n]
        for channel in range(len(data)):
            x, target = data[channel, start : start + n], out[channel, start : start + n]
            for i in range(n):
                target[i], support[i] = x[i], f32(100) * f32(inside[i] == 0)
                seen += inside[i]
            for j in range(len(offsets) // 2):
                before, after = data[channel, start + offsets[j] :], data[channel, start - offsets[j] :]
                has_before, has_after = valid[start + offsets[j] :], valid[start - offsets[j] :]
                for i in range(n):
                    first = f32(abs(before[i] - x[i]) < jump) * f32(has_before[i])
                    second = f32(abs(after[i] - x[i]) < jump) * f32(has_after[i])
                    support[i] += first + second + f32(100) * first * second
            for i in range(n):
                if support[i] > allowed:
                    continue
                count = np.int64(0)
                for offset in offsets:  # An insertion sort of the valid neighbours.
                    if valid[start + i + offset]:
                        value, place = data[channel, start + i + offset], count
                        while place > 0 and ranked[place - 1] > value:
                            ranked[place] = ranked[place - 1]
                            place -= 1
                        ranked[place] = value
                        count += 1
                if count < 2 or (not grouped and ranked[0] < x[i] < ranked[count - 1]):
                    continue
                # Of two middle values the nearer is taken, so no new level appears between two classes.
                median = min(max(x[i], ranked[(count - 1) // 2]), ranked[count // 2])
                if abs(median - x[i]) >= jump:
                    target[i] = median
                    replaced += 1
    return replaced, seen
