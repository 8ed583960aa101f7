"""Masked non-local means, computed tile by tile so that each of its hundreds of passes stays in the cache."""

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, tile_boxes, window_moves
from .._compute.blocks import BLOCK
from .._compute.fastmath import exp, f32
from .._compute.jit import kernel
from .._compute.progress import report
from .._compute.threads import map_threads
from .boxsum import box_sum

_TILES = {1: (4096, 4096, 4096), 2: (112, 112, 232), 3: (24, 32, 56)}


def nonlocal_means(frame: Frame, patch: int, search: int, h: float, sigma: float) -> np.ndarray:
    """Average the pixels within radius `search` by the likeness of their patches of radius `patch`.

    A pixel's weight is exp(−max(d² − 2σ², 0)/h²), where d² is the mean squared difference over the channels
    and over the pairs of patch pixels that are both valid.
    """
    geometry, out = frame.grid.geometry, frame.zeros(len(frame.data))
    data, valid, target = (frame.grid.view(array) for array in (frame.data, frame.valid, out))
    patch_radii = np.array(geometry.radii(patch))
    halo = patch_radii + geometry.radii(search)
    moves = window_moves(geometry, search)[0]
    moves = moves[len(moves) // 2 :]  # Likeness is mutual, so each pair is visited once.
    size = [
        length if radius else 1
        for length, radius in zip(_TILES.get(geometry.ndim, (1, 1, 1)), halo, strict=True)
    ]

    def denoise(box: Box) -> None:
        if not valid[box].any():
            return
        first, last = np.array([(part.start, part.stop) for part in box]).T
        low, high = np.maximum(first - halo, 0), np.minimum(last + halo, valid.shape)
        source, placed = (tuple(map(slice, low - shift, high - shift)) for shift in (0, first - halo))
        shape = last - first + 2 * halo
        values, inside = np.zeros((len(data), *shape), f32), np.zeros(shape, f32)
        values[:, *placed], inside[placed] = data[:, *source], valid[source]
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        sums = _weighted_sums(
            values.reshape(len(data), -1),
            inside.reshape(-1),
            bool(inside.all()),
            int(halo @ strides),
            moves @ strides,
            strides,
            patch_radii,
            f32(2 * sigma**2),
            f32(1 / max(h**2, 1e-12)),
        ).reshape(-1, *shape)[:, *map(slice, halo, shape - halo)]
        np.divide(sums[:-1], np.maximum(sums[-1], 1), out=target[:, *box])

    boxes = tile_boxes(frame.grid.shape, tuple(size))
    for start in range(0, len(boxes), 64):
        map_threads(denoise, boxes[start : start + 64])
        report(start / len(boxes))
    return out


@kernel
def _weighted_sums(
    values: np.ndarray,
    inside: np.ndarray,
    all_inside: bool,
    margin: int,
    offsets: np.ndarray,
    strides: np.ndarray,
    radii: np.ndarray,
    floor: np.float32,
    sharpness: np.float32,
) -> np.ndarray:
    """Σ w x for each channel, then Σ w. They are complete for pixels at least `margin` from either end."""
    channels, size = values.shape
    sums = np.empty((channels + 1, size), f32)
    for channel in range(channels + 1):
        own = values[channel] if channel < channels else inside
        for i in range(size):
            sums[channel, i] = own[i]
    pairs, gaps, scratch = np.empty(size, f32), np.empty(size, f32), np.empty(size, f32)
    counts, totals, weight = np.empty(size, f32), np.empty(size, f32), np.empty(BLOCK, f32)
    reach, per_term = 0, f32(1 / channels)
    for axis in range(3):
        reach += radii[axis] * strides[axis]
        per_term /= f32(2 * radii[axis] + 1 if all_inside else 1)
    for offset in offsets:
        first, last = margin - offset, size - margin
        low, high = first - reach, last + reach
        gap = gaps[low:high]
        for channel in range(channels):
            x, y = values[channel, low:high], values[channel, low + offset : high + offset]
            if channel == 0:
                for i in range(high - low):
                    gap[i] = (x[i] - y[i]) * (x[i] - y[i])
            else:
                for i in range(high - low):
                    gap[i] += (x[i] - y[i]) * (x[i] - y[i])
        if not all_inside:
            x, y, both = inside[low:high], inside[low + offset : high + offset], pairs[low:high]
            for i in range(high - low):
                both[i] = x[i] * y[i]
                gap[i] *= both[i]
            box_sum(pairs, first, last, strides, radii, scratch, counts)
        box_sum(gaps, first, last, strides, radii, scratch, totals)
        for start in range(first, last, BLOCK):
            n = min(BLOCK, last - start)
            total, count, both = totals[start:], counts[start:], pairs[start:]
            if all_inside:
                for i in range(n):
                    weight[i] = exp(max(min(floor - total[i] * per_term, f32(0)) * sharpness, f32(-40)))
            else:
                for i in range(n):
                    distance = total[i] * per_term / max(count[i], f32(1))
                    weight[i] = both[i] * exp(max(min(floor - distance, f32(0)) * sharpness, f32(-40)))
            for here, there in ((start, start + offset), (start + offset, start)):
                for channel in range(channels):
                    x, target = values[channel, there:], sums[channel, here:]
                    for i in range(n):
                        target[i] += weight[i] * x[i]
                target = sums[channels, here:]
                for i in range(n):
                    target[i] += weight[i]
    return sums
