"""A first field, which follows the image's gentle slopes.

Edges are outliers among slopes. So this needs no classes, and swallows no object, whatever its size.
"""

import numpy as np

from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel
from ..._compute.ranks import quantile
from .lattice import Lattice
from .spline import Splines

_PRICES = 0.15, 0.02  # Of the bending, and of the size. The latter is low, so that a steep ramp is followed.
_NO_OTHERS = np.zeros((0, 2))


def follow(splines: Splines, lattice: Lattice, steps: np.ndarray, exists: np.ndarray) -> np.ndarray | None:
    """Its coefficients, from the `Lattice.steps` to both neighbours along the splines' axes, if any."""
    axes, lengths = (
        np.array(splines.axes, np.int64),
        np.array([splines.pixels[axis] for axis in splines.axes]),
    )
    slopes, known, present = _slopes(steps, exists, lattice.counts, lattice.node, lattice.size, lengths)
    if not present:
        return None
    fitted = np.zeros(slopes.shape)
    for turn in range(3):
        weights, targets = _trusted(slopes, fitted, known, turn == 0)
        coefficients, fitted = splines.fit(axes, weights, targets, _PRICES, _NO_OTHERS, _NO_OTHERS)
    return coefficients


@kernel
def _slopes(
    steps: np.ndarray,
    exists: np.ndarray,
    counts: np.ndarray,
    node: np.ndarray,
    nodes: int,
    lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """By axis and node, the mean slope and how many pixels it rests on; and whether there are any."""
    slopes, known, total = np.zeros((len(lengths), nodes)), np.zeros((len(lengths), nodes)), 0.0
    for axis in range(len(lengths)):
        for i in range(len(node)):
            count = exists[2 * axis, i] * exists[2 * axis + 1, i] * counts[i]
            known[axis, u64(node[i])] += count
            slopes[axis, u64(node[i])] += (steps[2 * axis + 1, i] - steps[2 * axis, i]) * count
        half = lengths[axis] / 2
        for i in range(nodes):
            slopes[axis, i] *= half / max(known[axis, i], 1e-12)
            total += known[axis, i]
    return slopes, known, total > 0


@kernel
def _trusted(
    slopes: np.ndarray, fitted: np.ndarray, known: np.ndarray, convex: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and weighted targets of a robust fit to the slopes.

    If `convex`, it is for the least absolute error, which has one minimum and so makes a safe start.
    """
    axes, n = slopes.shape
    trust, present = np.empty(n, f32), np.empty(n, f32)
    for axis in range(axes):
        for i in range(n):
            error = f32(slopes[axis, i] - fitted[axis, i]) * f32(known[axis, i] > 0)
            trust[i] = error * error + (trust[i] if axis else f32(0))
            present[i] = max(f32(known[axis, i] > 0), present[i] if axis else f32(0))
    unit = f32(1 / (2 * quantile(trust, present, 0.5) + 1e-12))
    weights, targets, total = np.empty((axes, n)), np.empty((axes, n)), 0.0
    for i in range(n):
        near = f32(1) / (f32(1) + trust[i] * unit)
        trust[i] = np.sqrt(near) if convex else near * near
    for axis in range(axes):
        for i in range(n):
            total += trust[i] * known[axis, i]
    for axis in range(axes):
        for i in range(n):
            weights[axis, i] = weight = trust[i] * known[axis, i] * (axes / total)
            targets[axis, i] = weight * slopes[axis, i]
    return weights, targets
