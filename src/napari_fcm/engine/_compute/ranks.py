"""Weighted quantiles, for use inside kernels."""

import numpy as np

from .fastmath import f32
from .jit import kernel

_SIGN = 2**31


@kernel
def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> np.float32:
    """The smallest of the float32 `values` whose cumulative weight is more than `share` (below 1) of all.

    Empty `weights` mean equal weights. The bits of the answer are found one by one, the highest first. Each
    needs one count without branches, which for thousands of values is quicker than partitioning them.
    """
    wanted, found, pivot = f32(0), 0, f32(3e38)
    for bit in range(32, -2, -1):  # The first pass sums the weights, and the last gives the float.
        trial = found | (1 << bit if 0 <= bit < 32 else 0)
        if bit < 32:  # Maps integers to floats in a way that keeps their order.
            pivot = np.uint32(trial - _SIGN if trial >= _SIGN else 2 * _SIGN - 1 - trial).view(f32)
        below = f32(0)
        if len(weights):
            for i in range(len(values)):
                below += weights[i] * f32(values[i] < pivot)
        else:
            for i in range(len(values)):
                below += f32(values[i] < pivot)
        if bit == 32:
            wanted = f32(share * below)
        elif below <= wanted:
            found = trial
    return pivot
