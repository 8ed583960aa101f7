"""A bell-shaped blur of any width, whose cost grows only with the width's logarithm."""

import functools
import itertools
import math
from collections.abc import Collection

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Geometry
from .._compute.fastmath import f32, u64
from .._compute.jit import kernel
from .._compute.threads import map_threads

ALL_AXES = 0, 1, 2
_CACHED = 2**15  # Values that are filtered together, so that every pass finds them in the cache.
_NARROWEST = 32  # Columns. Fewer would waste most of each read from memory.
_SHORT = 2**12  # Smaller strips are laid end to end, since a short loop is mostly its start and its finish.
_TASK = 2**17
_Job = tuple[float, tuple[int, int, int, int], tuple[int, int]]  # An axis's step; `_filter`'s cut and span.


def blur(frame: Frame, values: np.ndarray, sigma: float, axes: Collection[int] = ALL_AXES) -> np.ndarray:
    """Blur (size,) float32 `values` in place, with a standard deviation of `sigma` pixel sizes.

    They must be 0 outside the mask, and count as 0 beyond the frame. Afterwards they are not 0 there.
    """
    grid = frame.grid
    pixels = values[grid.start : grid.stop]

    def run(task: list[_Job]) -> None:
        for step, cut, span in task:
            gaps, sides, reach = _passes(sigma / step)
            if reach:
                _filter(pixels, cut, gaps, sides, span)

    for tasks in _rounds(grid.padded, _steps(grid.geometry, axes)):
        map_threads(run, tasks)
    return values


def _steps(geometry: Geometry, axes: Collection[int]) -> tuple[float, ...]:
    """The length of a step along each axis, which is infinite where nothing is blurred."""
    return tuple(step if axis in axes else math.inf for axis, step in enumerate(geometry.steps))


@functools.lru_cache(64)
def _rounds(shape: tuple[int, ...], steps: tuple[float, ...]) -> list[list[list[_Job]]]:
    """Rounds of tasks that can run side by side.

    Where planes are small, one task takes some of them along both Y and X, while they are in the cache.
    """
    parts = math.prod(shape) // _TASK + 1

    def jobs(axis: int, units: int | None = None) -> list[_Job]:
        outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        across = -(-inner // max(_CACHED // length, _NARROWEST))
        width = -(-inner // across)
        strips = outer * -(-inner // width)
        cut, units = (length, inner, width, min(max(_SHORT // (length * width), 1), strips)), units or strips
        edges = [
            units * task // min(units, parts) * (strips // units) for task in range(min(units, parts) + 1)
        ]
        return [(steps[axis], cut, span) for span in itertools.pairwise(edges)]

    axes = [axis for axis in range(3) if steps[axis] < math.inf]
    joint = [
        axis for axis in axes if axis and shape[1] * shape[2] <= 2 * _TASK * (shape[0] > 1 or parts == 1)
    ]
    rounds = [[[job] for job in jobs(axis)] for axis in axes if axis not in joint]
    return rounds + [list(map(list, zip(*(jobs(axis, shape[0]) for axis in joint), strict=True)))] * bool(
        joint
    )


def coverage(frame: Frame, sigma: float, axes: Collection[int] = ALL_AXES) -> np.ndarray:
    """The (size,) blur of an image of ones: 1, but less towards the edges of the whole image."""
    grid, profiles = frame.grid, []
    steps = _steps(grid.geometry, axes)
    for box, size, length, step in zip(frame.box, grid.padded, grid.geometry.shape, steps, strict=True):
        gaps, sides, reach = _passes(sigma / step)
        start, stop = max(box.start - reach, 0), min(box.stop + reach, length)
        line = np.ones(max(stop, box.start + size) - start, f32)
        if reach:
            _filter(line, (stop - start, 1, 1, 1), gaps, sides, (0, 1))
        profiles.append(line[box.start - start :][:size])
    out = np.empty(grid.size, f32)
    rows = out[grid.start : grid.stop].reshape(-1, grid.padded[2])
    np.multiply((profiles[0][:, None] * profiles[1]).reshape(-1, 1), profiles[2], out=rows)
    out[: grid.start] = out[grid.stop :] = 1
    return out


def blur_reach(geometry: Geometry, sigma: float) -> list[int]:
    """How many pixels along Z, Y and X the blur reaches."""
    return [_passes(sigma / step)[2] for step in geometry.steps]


@functools.lru_cache(64)
def _passes(sigma: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Gaps of 1, 1, 2, 4, ... for filters (side, 1 − 2·side, side) of variance sigma² in all; their sum."""
    gaps: list[int] = []
    sides, left = [], sigma**2
    while left > 0.01:
        gaps.append(math.ceil(2 ** (len(gaps) - 1)))
        sides.append(min(left / (2 * gaps[-1] ** 2), 0.25))
        left -= 2 * sides[-1] * gaps[-1] ** 2
    return np.array(gaps, np.int64), np.array(sides, f32), sum(gaps)


@kernel
def _filter(
    pixels: np.ndarray,
    cut: tuple[int, int, int, int],
    gaps: np.ndarray,
    sides: np.ndarray,
    span: tuple[int, int],
) -> None:
    """Filter some strips of a flat (outer, length, inner) array along their length.

    `cut` is that length and inner size, the width of a strip, and how many are laid end to end.
    """
    length, inner, width, group = cut
    first = 0
    for p in range(len(gaps)):
        first += gaps[p] * width
    per_line, pitch = -(-inner // width), length * width + first
    size = first + group * pitch
    source, target = np.zeros(size, f32), np.zeros(size, f32)
    for leader in range(span[0], span[1], group):
        for writing in range(2):
            for strip in range(leader, min(leader + group, span[1])):
                left = strip % per_line * width
                start, place = strip // per_line * length * inner + left, first + (strip - leader) * pitch
                # Whole rows lie end to end, and are copied in one run.
                runs, run = (1, length * inner) if width == inner else (length, min(width, inner - left))
                for j in range(runs):
                    if writing:
                        _copy(source, place + j * width, pixels, start + j * inner, run)
                    else:
                        _copy(pixels, start + j * inner, source, place + j * width, run)
            if writing:
                break
            for gap in range(group + 1):
                for i in range(first):
                    source[u64(gap * pitch + i)] = 0
            done = 0
            for p in range(len(gaps)):
                done += gaps[p] * width
                _pass(source, target, done, size - 2 * done, gaps[p] * width, sides[p])
                source, target = target, source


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
