"""Measures an image's noise, and removes its impulses."""

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import SPECK, spread_indices
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .neighbours import Neighbours, axis_strides, is_clipped

# From this share on, impulses are common enough to touch each other, and are sought in groups. It takes more
# if they are not at the ends of the range, since shot noise makes some such pixels too.
_COMMON, _COMMON_UNCLIPPED = 0.004, 0.015
_WINDOWS = 6000
_BLOCKS = 32
_MEDIAN_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Noise:
    """What corrupts an image, in scaled units."""

    sigma: float  # The standard deviation of each channel's noise, without impulses.
    bright: float  # The same in the brightest parts, where shot noise raises it.
    impulses: float  # The share of impulses, as far as they can be told from that noise.
    jump: float  # A pixel that differs from its neighbours by more than this may be an impulse; 0: none is.
    common: bool = False  # Whether impulses come in groups.
    clipped: bool = False  # Whether impulses sit at the ends of the range, as salt and pepper do.


def measure_noise(frame: Frame, sigma: float | None, impulses: float | None) -> tuple[Noise, np.ndarray]:
    """The frame's noise, apart from what is given, and its (C, size) data without impulses."""
    index = frame.sample(_WINDOWS)[0]
    if sigma is None and _is_unstructured_mixture(frame, index):
        sigma, impulses = 0.0, impulses or 0.0
    rough = _deviations(frame, frame.data, index, (-1.0, 1.0), 1)[0] if sigma is None else sigma
    # Where there is hardly any noise, fine detail must not pass for impulses.
    least = 0.15 * frame.scale.bulk or 0.15
    noise = Noise(rough, rough, 0.0, 0.0 if impulses == 0 else max(3.5 * rough, least))
    share, clipped = _survey(frame, noise)
    if (impulses or clipped) >= _COMMON or (impulses or share) >= _COMMON_UNCLIPPED:
        noise = Noise(rough, rough, share, max(2 * rough, least), True, clipped > 0.7 * share)
        share = max(share, _survey(frame, noise)[0])
    noise = replace(noise, impulses=impulses or share)
    clean = remove_impulses(frame, noise)
    if sigma is None:
        overall, bright = _deviations(frame, clean, index, (1.0, -2.0, 1.0), 2)
        noise = replace(noise, sigma=overall, bright=bright)
    return noise, clean


def remove_impulses(frame: Frame, noise: Noise) -> np.ndarray:
    """The frame's (C, size) data, with each impulse replaced by the median of its neighbours."""
    if noise.jump == 0:
        return frame.data
    out = frame.zeros(len(frame.data))
    frame.run(_replace, *_arguments(frame, noise), out)
    return out


def _deviations(
    frame: Frame, values: np.ndarray, index: np.ndarray, taps: tuple[float, ...], axes: int
) -> tuple[float, float]:
    """The noise by a difference filter along the finest `axes`: overall, and where the image is brightest."""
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
    return (
        (float(overall), float(bright if bright > 1.5 * overall else overall))
        if overall > 1e-6
        else (0.0, 0.0)
    )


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


def _survey(frame: Frame, noise: Noise) -> tuple[float, float]:
    """On some blocks, the share of values that are impulses, and the share that are clipped ones."""
    if noise.jump == 0:
        return 0.0, 0.0
    blocks = frame.blocks[spread_indices(len(frame.blocks), _BLOCKS)]
    replaced, clipped, seen = _replace(blocks, *_arguments(frame, noise), frame.zeros(len(frame.data)))
    return (replaced / seen, clipped / seen) if replaced > SPECK else (0.0, 0.0)  # A few make no share.


def _arguments(
    frame: Frame, noise: Noise
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.float32, np.float32, bool]:
    offsets = Neighbours.of(frame).offsets
    allies = (0.45 if noise.clipped else 0.3) * len(offsets) if noise.common else 0.0
    return frame.data, frame.valid, offsets, f32(noise.jump), f32(allies), noise.clipped


@kernel
def _replace(
    blocks: np.ndarray,
    data: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    jump: np.float32,
    allies: np.float32,
    only_clipped: bool,
    out: np.ndarray,
) -> tuple[int, int, int]:
    """Copy `data` without impulses. Count those, the clipped ones among them, and all valid values.

    An impulse has at most `allies` neighbours within `jump` of it, and is not the middle of a line of five.
    """
    support, ranked = np.empty(BLOCK, f32), np.empty(len(offsets), f32)
    replaced = clipped = seen = 0
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        inside = valid[start : start + n]
        for channel in range(len(data)):
            row = data[channel]
            x, target = row[start : start + n], out[channel, start : start + n]
            for i in range(n):
                target[i], support[i] = x[i], f32(100) * f32(inside[i] == 0)
                seen += inside[i]
            for offset in offsets:
                other, present = row[start + offset :], valid[start + offset :]
                for i in range(n):
                    support[i] += f32(abs(other[i] - x[i]) < jump) * f32(present[i])
            for i in range(n):
                if support[i] > allies:
                    continue
                at, own, count = start + i, x[i], np.int64(0)
                at_end = abs(own - 0.5) > 0.5 - 1e-6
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
                if line or count < 2 or (allies == 0 and ranked[0] < own < ranked[count - 1]):
                    continue
                # Of two middle values the nearer is taken, so no new level appears between two classes.
                median = min(max(own, ranked[(count - 1) // 2]), ranked[count // 2])
                if abs(median - own) >= jump:
                    target[i] = median
                    replaced += 1
                    clipped += at_end
    return replaced, clipped, seen
