"""Quantiles that a kernel can take."""

import numpy as np

from .fastmath import f32
from .jit import kernel

_SIGN = 2**31


@kernel
def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> np.float32:
    """The least of some float32 `values` up to which there is more than `share` (below 1) of the weight.

    The float32 `weights` may be empty, for equal ones. It finds the answer's bits one by one, from the top.
    Each takes a count without branches, which on thousands of values is quicker than partitioning them.
    """
    wanted, found, pivot = f32(0), 0, f32(3e38)
    for bit in range(32, -2, -1):  # The first turn finds the total weight, and the last only decodes.
        trial = found | (1 << bit if 0 <= bit < 32 else 0)
        if bit < 32:  # These integers are in the order of the floats.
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
