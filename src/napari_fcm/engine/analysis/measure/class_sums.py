"""The kernel of `measure_classes`. It stands apart so that `--help` need not load numba."""

import numpy as np

from ..._compute.jit import kernel


@kernel
def add_up(labels: np.ndarray, channels: np.ndarray, sums: np.ndarray) -> None:
    """Each label's count and its sum of each channel, a run of equal labels at a time."""
    start = 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or labels[stop] != labels[start]:
            sums[0, labels[start]] += stop - start
            for channel in range(len(channels)):
                total = 0.0
                for value in channels[channel, start:stop]:
                    total += value
                sums[1 + channel, labels[start]] += total
            start = stop
