"""The perimeter or surface of each object, as scikit-image measures them, and by Crofton's formula.

All are sums over an object's pixels, so they can be added up tile by tile, and pixels need not be square.
scikit-image offers neither. With this file, the job from a file to a table is 1.9 times as fast for 3,000
small objects, and 1.1 to 1.3 times for large ones (benchmarks/object_kernels.py).
"""

import functools
import itertools
import math

import numpy as np

from ..._compute.jit import kernel
from ..runs import Runs

MARGIN = 2  # A pixel's share depends on the labels this far from it.


def outline_sizes(runs: Runs, padded: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """For each object, both measures of its outline.

    `padded` holds the labels of `runs`, with `MARGIN` more pixels around them on each measured axis.
    """
    sizes, crofton = np.zeros((2, len(runs.labels)))
    if len(spacing) == 2:
        _sum_perimeters(*runs, padded[0], _step_lengths(spacing), sizes)
    else:
        _sum_surfaces(*runs, padded, _corner_areas(spacing), sizes)
    steps, weights = _crofton_weights(spacing)
    strides = np.array(padded.strides) // padded.itemsize
    begins = runs.spans[:, :3] @ strides + MARGIN * strides[-len(spacing) :].sum()
    _sum_crossings(*runs, begins, padded.ravel(), steps @ strides[-len(spacing) :], weights, crofton)
    return np.stack([sizes, crofton], axis=1)


@functools.lru_cache(8)
def _crofton_weights(spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The steps to a pixel's neighbours, without their opposites, and the weight of a crossing along each.

    An outline's size follows from how often lines of all directions leave the object. Each step stands for
    the directions that are nearest to it (Ohser and Mücklich 2000). Unlike the other measure, this one is
    right for a disc or a ball of any size, and for any shape of pixel.
    """
    ndim = len(spacing)
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=ndim)))[3**ndim // 2 + 1 :]
    lengths = np.linalg.norm(steps * spacing, axis=1)
    # Directions that are spread evenly over half a circle or half a sphere.
    heights = (np.arange(64) + 0.5) / 32 - 1 if ndim == 3 else 0.0
    z, angle = (each.ravel() for each in np.meshgrid(heights, (np.arange(360) + 0.5) * np.pi / 360))
    directions = np.stack([z, np.sqrt(1 - z * z) * np.sin(angle), np.sqrt(1 - z * z) * np.cos(angle)])
    nearest = np.abs((steps * spacing / lengths[:, None]) @ directions[-ndim:]).argmax(axis=0)
    shares = np.bincount(nearest, minlength=len(steps)) / len(nearest)
    return steps, (np.pi if ndim == 2 else 4) * shares * math.prod(spacing) / lengths


@kernel
def _sum_crossings(
    labels: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    begins: np.ndarray,
    flat: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for k in range(len(labels)):
        for step in range(len(offsets)):
            count = 0
            for n in range(starts[k], starts[k + 1]):
                first = np.uint64(begins[n] + offsets[step])
                for at in range(first, first + np.uint64(spans[n, 3] - spans[n, 2])):
                    count += flat[at] != labels[k]
            sizes[k] += count * weights[step]


@functools.lru_cache(8)
def _step_lengths(spacing: tuple[float, ...]) -> np.ndarray:
    """A border pixel's share of the perimeter, by its border neighbours along Y, along X and at its corners.

    These are the weights of ``skimage.measure.perimeter``, extended to pixels that are not square.
    """
    lengths, diagonal = np.zeros((3, 3, 5)), math.hypot(*spacing)
    for along_y, along_x, corners in np.ndindex(lengths.shape):
        sides = along_y + along_x
        straight = (along_y * spacing[0] + along_x * spacing[1]) / max(sides, 1)
        if sides in (2, 3) and corners <= 2:
            lengths[along_y, along_x, corners] = straight
        elif (sides, corners) in ((0, 2), (1, 3)):
            lengths[along_y, along_x, corners] = diagonal
        elif sides == 1 and corners in (1, 2):
            lengths[along_y, along_x, corners] = (straight + diagonal) / 2
    return lengths


@kernel
def _sum_perimeters(
    labels: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    plane: np.ndarray,
    lengths: np.ndarray,
    sizes: np.ndarray,
) -> None:
    def on_border(y: int, x: int, label: int) -> int:
        inner = (plane[y - 1, x] == label) & (plane[y + 1, x] == label)
        inner &= (plane[y, x - 1] == label) & (plane[y, x + 1] == label)
        return 1 if (plane[y, x] == label) & (not inner) else 0

    for k in range(len(labels)):
        label = labels[k]
        for n in range(starts[k], starts[k + 1]):
            y, first, last = spans[n, 1] + MARGIN, spans[n, 2] + MARGIN, spans[n, 3] + MARGIN - 1
            for x in range(first, last + 1):
                if first < x < last and plane[y - 1, x] == label and plane[y + 1, x] == label:
                    continue
                if on_border(y, x, label):
                    along_y, along_x, corners = 0, 0, 0
                    for side in (-1, 1):
                        along_y += on_border(y + side, x, label)
                        along_x += on_border(y, x + side, label)
                        corners += on_border(y + side, x - 1, label) + on_border(y + side, x + 1, label)
                    sizes[k] += lengths[along_y, along_x, corners]


@functools.lru_cache(8)
def _corner_areas(spacing: tuple[float, ...]) -> np.ndarray:
    """For each way to fill a cube of 2 × 2 × 2 voxels, its marching-cubes area over its number of voxels.

    Bit 4x + 2z + y of the index stands for the voxel at (z, y, x).
    """
    from skimage.measure import marching_cubes, mesh_surface_area

    areas = np.zeros(256)
    for index, bits in enumerate(itertools.product((0, 1), repeat=8)):
        if 0 < index < 255:
            cube = np.moveaxis(np.reshape(bits[::-1], (2, 2, 2)), 0, -1).astype(np.float32, order="C")
            vertices, faces, *_ = marching_cubes(cube, 0.5)
            areas[index] = mesh_surface_area(vertices * np.array(spacing), faces) / sum(bits)
    return areas


@kernel
def _sum_surfaces(
    labels: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    volume: np.ndarray,
    areas: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for k in range(len(labels)):
        label = labels[k]
        for n in range(starts[k], starts[k + 1]):
            z, y = spans[n, 0] + MARGIN - 1, spans[n, 1] + MARGIN - 1
            first, stop = spans[n, 2] + MARGIN, spans[n, 3] + MARGIN
            before = 0
            for x in range(first - 1, stop + 1):
                here = 0  # The 3 × 3 voxels around the run at this x, a bit each.
                for i in range(3):
                    for j in range(3):
                        here |= (volume[z + i, y + j, x] == label) << 3 * i + j
                if x >= first and (here & before) != 511:
                    voxels = (x > first) + (x < stop)  # Of this run, in each of the four cubes.
                    for shift in (0, 1, 3, 4):
                        a, b = before >> shift, here >> shift
                        sizes[k] += voxels * areas[a & 3 | a >> 1 & 12 | (b & 3) << 4 | (b >> 1 & 12) << 4]
                before = here
