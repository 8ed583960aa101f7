"""Lets the pixels around a pixel vote on its class, in so far as they look like it.

This is one mean-field step of a conditional random field with a bilateral kernel. It removes specks and fills
gaps within a region, but does not reach across an edge, so thin things and corners stay.
"""

import functools
import itertools
import math

import numpy as np

from .._arrays.geometry import Box
from .._compute.fastmath import f32, fmax
from .._compute.jit import kernel

_DISTANCES = 2, 5  # Of the voters along each axis and diagonal, in pixel sizes.
# A voter's weight falls to 0 where its squared difference from the pixel is this share of all voters' mean.
# So the votes depend on neither the exposure nor the contrast of the object.
_UNLIKE = 0.7
_FEW = 1e-3  # Voters with less weight than this in all have little effect.


@functools.lru_cache(64)
def voters(steps: tuple[float, ...]) -> np.ndarray:
    """Their (n, 3) offsets, among pixels that are `steps` apart."""
    moves = itertools.product(*((-1, 0, 1) if math.isfinite(step) else (0,) for step in steps))
    directions = [np.divide(move, math.hypot(*move)) for move in moves if 0 < np.count_nonzero(move) < 3]
    offsets = np.rint(np.multiply.outer(_DISTANCES, directions).reshape(-1, 3) / steps).astype(np.int64)
    return np.unique(offsets[offsets.any(axis=1)], axis=0)


def votes(
    memberships: np.ndarray, image: np.ndarray, inside: np.ndarray | None, steps: tuple[float, ...], box: Box
) -> np.ndarray:
    """The voters' weighted mean of (c, Z, Y, X) `memberships`, for the pixels in `box`.

    `image` is (C, Z, Y, X). Only pixels that are `inside` vote.
    """
    out = np.zeros((len(memberships), *(part.stop - part.start for part in box)), f32)
    usable = np.ones(image.shape[1:], f32) if inside is None else inside.astype(f32)
    first = np.array([part.start for part in box])
    _count(memberships, np.ascontiguousarray(image), usable, voters(steps), first, out)
    return out


@kernel
def _count(
    memberships: np.ndarray,
    image: np.ndarray,
    usable: np.ndarray,
    offsets: np.ndarray,
    first: np.ndarray,
    out: np.ndarray,
) -> None:
    """A row at a time: once over the voters for their differences, and once more for their votes."""
    depth, height, width = usable.shape
    length = out.shape[3]
    squares, sums = np.empty((len(offsets), length), f32), np.empty((3, length), f32)
    scale, present, total = sums[0], sums[1], sums[2]
    for k in range(out.shape[1]):
        for j in range(out.shape[2]):
            squares[:], scale[:], present[:], total[:] = 0, 1e-30, 0, _FEW
            for voting in range(2):
                for n in range(len(offsets)):
                    z, y = first[0] + k + offsets[n, 0], first[1] + j + offsets[n, 1]
                    x = first[2] + offsets[n, 2]
                    low, high = max(0, -x), min(length, width - x)
                    if not (0 <= z < depth and 0 <= y < height and low < high):
                        continue
                    own, allowed = squares[n, low:high], usable[z, y, x + low :]
                    if voting:
                        _weigh(own, allowed, scale[low:], total[low:])
                        for c in range(len(out)):
                            _add_product(out[c, k, j, low:high], own, memberships[c, z, y, x + low :])
                        continue
                    for c in range(len(image)):
                        here = image[c, first[0] + k, first[1] + j, first[2] + low :]
                        _add_square(own, here, image[c, z, y, x + low :])
                    _add_product(scale[low:high], own, allowed)
                    _add_product(present[low:high], allowed, allowed)
                for i in range(0 if voting else length):
                    scale[i] = present[i] / (f32(_UNLIKE) * scale[i])
            for c in range(len(out)):
                for i in range(length):
                    out[c, k, j, i] /= total[i]


@kernel
def _add_square(total: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += (one[i] - other[i]) ** 2


@kernel
def _add_product(total: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += one[i] * other[i]


@kernel
def _weigh(squares: np.ndarray, allowed: np.ndarray, scale: np.ndarray, total: np.ndarray) -> None:
    """Replace `squares` by their weights, and add those to `total`."""
    for i in range(len(squares)):
        likeness = fmax(f32(1) - squares[i] * scale[i], f32(0))
        squares[i] = allowed[i] * likeness * likeness
        total[i] += squares[i]
