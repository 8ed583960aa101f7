"""A masked median filter. A sorting network has no branches, so it runs on many pixels at once."""

import functools

import numpy as np

from .._arrays.frame import Frame
from .._compute.fastmath import f32, fmax, fmin
from .._compute.jit import kernel

_RUN = 224  # Pixels sorted at a time: 27 rows of them fit the first-level cache.


def median(frame: Frame, values: np.ndarray, radius: int = 1) -> np.ndarray:
    """The median of each channel of (C, size) `values` over each window's valid pixels, centre included."""
    offsets = frame.grid.window(radius).with_centre
    out = frame.zeros(len(values))
    frame.run(write_medians, values, frame.valid, offsets, median_network(len(offsets)), out)
    return out


@functools.cache
def median_network(n: int) -> np.ndarray:
    """The comparisons of Batcher's sort that decide the middle of n values and the one below it."""
    pairs = []
    top = p = 1 << max(n - 1, 1).bit_length() - 1
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(n - d) if i & p == r]
            d, q, r = q - p, q // 2, p
        p //= 2
    needed, kept = {n // 2, n // 2 - 1}, []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.int64).reshape(-1, 2)


@kernel
def write_medians(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    network: np.ndarray,
    out: np.ndarray,
) -> None:
    rows, filler = np.zeros((len(offsets), _RUN), f32), np.empty(_RUN, f32)
    middle = len(offsets) // 2
    for b in range(len(blocks)):
        stop = blocks[b, 0] + blocks[b, 1]
        for start in range(blocks[b, 0], stop, _RUN):
            n = min(_RUN, stop - start)
            for channel in range(len(values)):
                # Pixels outside the mask become +big and −big in turn, which leaves the middle in place.
                for i in range(n):
                    filler[i] = 1e30
                for j in range(len(offsets)):
                    at = start + offsets[j]
                    x, inside = values[channel, at : at + n], valid[at : at + n]
                    for i in range(n):
                        value, fill, used = x[i], filler[i], inside[i] != 0
                        rows[j, i] = value if used else fill
                        filler[i] = fill * (f32(1) if used else f32(-1))
                for pair in range(len(network)):
                    low, high = np.uint64(network[pair, 0]), np.uint64(network[pair, 1])
                    for i in range(_RUN):
                        first, second = rows[low, i], rows[high, i]
                        rows[low, i] = fmin(first, second)
                        rows[high, i] = fmax(first, second)
                upper, lower = rows[middle], rows[max(middle - 1, 0)]
                target, inside = out[channel, start : start + n], valid[start : start + n]
                for i in range(n):
                    above, below = upper[i], lower[i]
                    value = above if filler[i] > 0 else f32(0.5) * (above + below)
                    target[i] = value if inside[i] else f32(0)
