"""The bounded, weighted sample of the guide on which everything is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.blocks import run_blocks
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .neighbours import Neighbours, around, is_clipped

_FEWEST = 5000
_MOST_IN_PLANE, _MOST_IN_VOLUME = 24576, 98304
_RUN = 240  # The most unusual pixel of every run of this many is a candidate for the sample.
_UNUSUAL = 256
_FLOOR = 0.15  # Of the noise: about half of what the guide leaves.
_CLIPPED_TRUST = 0.1


@dataclass(frozen=True)
class Sample:
    """Evenly spread pixels, followed by a few unusual ones that stand only for themselves.

    Those let a handful of small objects be seen in an image of any size.
    """

    index: np.ndarray  # (n,) flat indices.
    values: np.ndarray  # (C, n) float32.
    weights: (
        np.ndarray
    )  # (n,) float32: pixels stood for; fewer in clipped areas, whose true values are unknown.
    slopes: np.ndarray  # (n,) float32: the RMS difference from the neighbours; high on mixed boundary pixels.
    steps: np.ndarray  # (C, n) float32: the difference to one neighbour, in each direction in turn.
    even: int  # How many are evenly spread.
    floor: float  # No spread is taken to be less than this.

    def with_values(self, values: np.ndarray) -> "Sample":
        return replace(self, values=np.ascontiguousarray(values, f32))

    def purity(self) -> np.ndarray:
        """Near 1 inside regions, and near 0 on their boundaries."""
        sloped = self.slopes[self.slopes > 0]
        typical = 2 * np.median(sloped) if sloped.size else 1
        return 1 / (1 + (self.slopes / typical) ** 2)


def draw_sample(frame: Frame, guide: np.ndarray, sigma: float) -> Sample:
    """Sample the (C, size) `guide` of a frame whose noise is `sigma`."""
    pixels = int(np.count_nonzero(frame.valid))
    most = _MOST_IN_VOLUME if frame.grid.geometry.shape[0] > 1 else _MOST_IN_PLANE
    index, weights = frame.sample(min(max(pixels // 10, _FEWEST), most))
    even = len(index)
    present = frame.weights if frame.weights.size else frame.valid
    counted = int(np.count_nonzero(present))
    weights *= counted / even
    if even < counted:
        found = np.concatenate(run_blocks(_most_unusual, frame.rows, guide, frame.valid))
        unusual = found[np.argsort(-found[:, 0], kind="stable")[: min(_UNUSUAL, len(found) // 8 + 8)], 1]
        unusual = unusual.astype(np.int64)[present[unusual.astype(np.int64)] > 0]
        index, weights = np.append(index, unusual), np.append(weights, present[unusual].astype(f32))
    neighbours = Neighbours.of(frame)
    values = guide.take(index, axis=1)
    slopes, steps = np.zeros(len(index), f32), np.zeros_like(values)
    for turn, (offset, weight) in enumerate(zip(neighbours.offsets, neighbours.weights, strict=True)):
        step = around(frame, guide, index, offset[None])[:, 0] - values
        slopes += weight * np.einsum("cn,cn->n", step, step)
        steps[:, turn :: len(neighbours.offsets)] = step[:, turn :: len(neighbours.offsets)]
    np.sqrt(slopes, out=slopes)
    if sigma:
        weights[is_clipped(values).all(axis=0) & (slopes < 1e-6)] *= _CLIPPED_TRUST
    floor = max(_FLOOR * sigma, 1e-3 * frame.scale.bulk, 1e-6)
    return Sample(index, values, weights, slopes, steps, even, floor)


@kernel
def _most_unusual(blocks: np.ndarray, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """For each run of equally long rows: the greatest squared distance from its trend, and its flat index."""
    found, count = np.empty(((blocks[0, 1] // _RUN + 1) * len(blocks), 2)), 0
    distance, along = np.empty(_RUN, f32), np.empty(_RUN, f32)
    for i in range(_RUN):
        along[i] = i
    # Non-negative floats order as their bits do, and integer maxima vectorise.
    ranks = distance.view(np.int32)
    for b in range(len(blocks)):
        stop = blocks[b, 0] + blocks[b, 1]
        for start in range(blocks[b, 0], stop, _RUN):
            n = min(_RUN, stop - start)
            inside = valid[start : start + n]
            pixels, middle, leverage = f32(0), f32(0), f32(1e-6)
            for i in range(n):
                distance[i] = 0
                pixels += f32(inside[i])
                middle += f32(inside[i]) * along[i]
            if pixels == 0:
                continue
            middle /= pixels
            for i in range(n):
                leverage += f32(inside[i]) * (along[i] - middle) * (along[i] - middle)
            for channel in range(len(values)):
                x, mean, slope = values[channel, start : start + n], f32(0), f32(0)
                for i in range(n):
                    mean += x[i]
                    slope += x[i] * (along[i] - middle)
                mean, slope = mean / pixels, slope / leverage
                for i in range(n):
                    off = x[i] - mean - slope * (along[i] - middle)
                    distance[i] += off * off * f32(inside[i])
            best, place = np.int32(0), 0
            for i in range(n):
                best = np.int32(max(best, ranks[i]))
            while ranks[place] != best:
                place += 1
            found[count, 0], found[count, 1] = distance[place], start + place
            count += 1
    return found[:count]
