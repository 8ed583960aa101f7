"""A bell-shaped blur of any width, whose cost grows only with the width's logarithm."""

import functools
import itertools
import math

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Geometry, grow
from .._compute.fastmath import f32
from .._compute.jit import kernel
from .._compute.threads import map_threads

_STRIP = 128  # Columns that are filtered together, so that every pass finds them in the cache.
u64 = np.uint64
_TASK = 2**17


def blur(frame: Frame, values: np.ndarray, sigma: float) -> np.ndarray:
    """Blur (size,) float32 `values` in place, with a standard deviation of `sigma` pixel sizes.

    They must be 0 outside the mask, and count as 0 beyond the frame. Afterwards they are not 0 there.
    """
    grid = frame.grid
    pixels, strides = values[grid.start : grid.stop], [grid.stop - grid.start, *grid.strides.tolist()]
    for axis, step in enumerate(grid.geometry.steps):
        gaps, sides = _passes(sigma / step)
        if len(gaps):
            lines = pixels.reshape(-1, strides[axis] // strides[axis + 1], strides[axis + 1])
            strips = len(lines) * -(-lines.shape[2] // _STRIP)
            edges = np.linspace(0, strips, min(strips, len(pixels) // _TASK + 1) + 1).astype(int).tolist()
            spans = list(itertools.pairwise(edges))
            map_threads(functools.partial(_filter, lines, gaps, sides), spans)
    return values


def coverage(frame: Frame, sigma: float) -> np.ndarray:
    """The (size,) blur of an image of ones: 1, but less towards the edges of the whole image."""
    grid, profiles = frame.grid, []
    for box, length, step in zip(frame.box, grid.geometry.shape, grid.geometry.steps, strict=True):
        gaps, sides = _passes(sigma / step)
        (near,), (own,) = grow((box,), (int(gaps.sum()),), (length,))
        line = np.ones((1, near.stop - near.start, 1), f32)
        _filter(line, gaps, sides, (0, 1))
        profiles.append(line[0, own, 0])
    out = grid.blank(f32)
    np.multiply(np.outer(*profiles[:2])[..., None], profiles[2], out=grid.view(out))
    return out


def blur_reach(geometry: Geometry, sigma: float) -> np.ndarray:
    """How many pixels along Z, Y and X the blur reaches."""
    return np.array([_passes(sigma / step)[0].sum() for step in geometry.steps])


@functools.lru_cache(64)
def _passes(sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Filters (side, 1 − 2·side, side) at gaps of 1, 1, 2, 4, ..., whose variances sum to sigma²."""
    gaps: list[int] = []
    sides, left = [], sigma**2
    while left > 0.01:
        gaps.append(math.ceil(2 ** (len(gaps) - 1)))
        sides.append(min(left / (2 * gaps[-1] ** 2), 0.25))
        left -= 2 * sides[-1] * gaps[-1] ** 2
    return np.array(gaps, np.int64), np.array(sides, f32)


@kernel
def _filter(lines: np.ndarray, gaps: np.ndarray, sides: np.ndarray, span: tuple[int, int]) -> None:
    """Filter some strips of (outer, length, inner) `lines` along their length."""
    _, length, inner = lines.shape
    width, margin = min(inner, _STRIP), 0
    for gap in gaps:
        margin += gap
    per_line, first, size = -(-inner // width), margin * width, (length + 2 * margin) * width
    pixels, even, odd = lines.reshape(-1), np.zeros(size, f32), np.zeros(size, f32)
    for strip in range(span[0], span[1]):
        left = strip % per_line * width
        start = strip // per_line * length * inner + left
        # Whole rows lie end to end, and are copied in one run.
        runs, run = (1, length * inner) if width == inner else (length, min(width, inner - left))
        for i in range(first):
            even[u64(i)] = even[u64(size - first + i)] = 0
        for j in range(runs):
            _copy(pixels, start + j * inner, even, first + j * width, run)
        done = 0
        for p in range(len(gaps)):
            done += gaps[p] * width
            if p % 2:
                _pass(odd, even, done, size - 2 * done, gaps[p] * width, sides[p])
            else:
                _pass(even, odd, done, size - 2 * done, gaps[p] * width, sides[p])
        for j in range(runs):
            if len(gaps) % 2:
                _copy(odd, first + j * width, pixels, start + j * inner, run)
            else:
                _copy(even, first + j * width, pixels, start + j * inner, run)


# Unsigned indices, and no slices: on a short row, making a slice costs more than filtering it.
@kernel
def _copy(source: np.ndarray, start: int, target: np.ndarray, place: int, n: int) -> None:
    for i in range(n):
        target[u64(place + i)] = source[u64(start + i)]


@kernel
def _pass(source: np.ndarray, target: np.ndarray, start: int, n: int, shift: int, side: np.float32) -> None:
    middle = f32(1) - f32(2) * side
    for i in range(start, start + n):
        target[u64(i)] = middle * source[u64(i)] + side * (source[u64(i - shift)] + source[u64(i + shift)])
