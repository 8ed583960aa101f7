"""How far each pixel of the lattice can be trusted to show its class."""

from collections.abc import Sequence

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ..._compute.ranks import quantile
from .constants import K
from .lattice import Lattice
from .noise import Noise


def pixel_weights(
    frame: Frame, lattice: Lattice, noises: Sequence[Noise], count: int, axes: list[int], steps: np.ndarray
) -> np.ndarray:
    """(n,) weights for a fit of `count` classes, from the guide's `steps` to the neighbours along `axes`."""
    geometry, weights = frame.grid.geometry, lattice.counts.copy()
    sloped = (steps != 0).any(axis=(0, 1))
    if all(noise.sigma for noise in noises):  # What is flat in a noisy image was clipped.
        weights[~sloped] *= K.minor
    if count > 2 and sloped.any():  # Boundary pixels are mixtures, and look like a class between two.
        lengths = np.repeat([max(geometry.steps[axis], 1) for axis in axes], 2)
        units = np.outer([noise.floor for noise in noises], lengths).astype(f32) ** -2
        squares = np.einsum("cs,csn->n", units, np.square(steps))
        squares = 1 + squares / max(quantile(squares, sloped.astype(f32), 0.5), 1e-12)
        weights /= squares * np.sqrt(squares)
    if frame.inside is not None and not frame.weights.size:
        # A mask is seldom exact, so its rim holds some of what it was meant to leave out.
        exists = lattice.steps(frame, frame.data[:0], geometry.plane, 4)[1]
        for both in exists[::2] * exists[1::2]:
            weights[both == 0] *= K.minor
    return weights
