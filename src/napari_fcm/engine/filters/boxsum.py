"""Separable sums over boxes, in a flat layout."""

import numpy as np

from .._compute.jit import kernel


@kernel
def box_sum(
    source: np.ndarray,
    start: int,
    stop: int,
    strides: np.ndarray,
    radii: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the sum of `source` over each pixel's box to ``out[start:stop]``. All arrays are equally long."""
    reach, passes = 0, 0
    for axis in range(3):
        reach += strides[axis] * radii[axis]
        passes += radii[axis] > 0 or axis == 2
    for axis in range(3):
        if radii[axis] == 0 and axis < 2:
            continue
        step, radius = strides[axis], radii[axis]
        reach -= step * radius
        passes -= 1
        target = scratch if passes % 2 else out
        first, n = start - reach, stop - start + 2 * reach
        total, own = target[first : first + n], source[first : first + n]
        if radius == 0:
            for i in range(n):
                total[i] = own[i]
        for r in range(1, radius + 1):
            before, after = source[first - r * step :], source[first + r * step :]
            if r == 1:
                for i in range(n):
                    total[i] = own[i] + before[i] + after[i]
            else:
                for i in range(n):
                    total[i] += before[i] + after[i]
        source = target
