"""How two classes look: which is the background, and how noisy, blurred and wide the objects are."""

import math
from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .classes import Classes
from .hints import Hints
from .histogram import Histogram
from .intervals import View

_QUANTILES = 0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995
_HAZE = 0.1  # In typical heights. No threshold is lower.
_NARROWEST = 1.5  # Scales. With a smaller diameter, objects that are plainly there would pass for haze.
_USUAL = 15  # Pixels: the diameter that a hint is compared with.


class Appearance(NamedTuple):
    """Heights are measured from the background's level, with the objects' mean at 1."""

    background: int  # Which of the two classes it is.
    base: float
    rise: float
    threshold: float  # The height of the classes' boundary.
    spread: float  # That of the background's heights.
    stride: int  # That of the `Sample`.
    statistics: np.ndarray  # Mostly logarithms. None changes if the image is rescaled or inverted.

    @classmethod
    def of(cls, classes: Classes, view: View, scale: float, stride: int, hints: Hints) -> "Appearance":
        """Unless the hints say which it is, the background is the class that is narrower and commoner."""
        variances, shares = classes.covariances.ravel().tolist(), classes.shares.tolist()
        background = int(variances[1] / shares[1] < variances[0] / shares[0])
        if hints.polarity:
            background = int(np.argmin(classes.levels * hints.polarity))
        base = classes.levels.item(background)
        rise = classes.levels.item(1 - background) - base or 1e-9
        spreads = [math.sqrt(variances[k]) / abs(rise) for k in (background, 1 - background)]
        # Rare objects must stand further out, or the background's tail would outnumber them.
        tail = spreads[0] * math.sqrt(2 * math.log(max(shares[background] / shares[1 - background], 1)))
        threshold = max((classes.cuts[0] - base) / rise, min(tail, 2 / 3), _HAZE)
        heights = (view.values - f32(base)) / f32(rise)
        sizes = [*spreads, shares[1 - background], threshold, scale / stride, view.noise / abs(rise)]
        statistics = np.concatenate(
            [
                np.arcsinh(4 * Histogram.of(heights, view.weights).quantiles(_QUANTILES)),
                np.log(
                    np.append(sizes, _roughness(heights, view.steps, view.pairs, rise, threshold)) + 0.003
                ),
                [1, math.log(max(hints.diameter, _NARROWEST * scale) / stride / _USUAL)]
                if hints.diameter
                else [0, 0],
            ]
        )
        return cls(background, base, rise, threshold, spreads[0], stride, statistics)


@kernel
def _roughness(
    heights: np.ndarray, steps: np.ndarray, pairs: np.ndarray, rise: float, threshold: float
) -> np.ndarray:
    """For each lag and class: the mean step, the mean bend, and the share of steps that leave the class."""
    out, unit, level = np.zeros((len(steps), 2, 3)), f32(1 / rise), f32(threshold)
    for lag in range(len(steps)):
        for k in range(2):
            total, size, bend, leaving = f32(1e-9), f32(0), f32(0), f32(0)
            for way in range(0, steps.shape[1], 2):
                for i in range(len(heights)):
                    x, back, on = heights[i], steps[lag, way, i] * unit, steps[lag, way + 1, i] * unit
                    weight = min(pairs[lag, way, i], pairs[lag, way + 1, i]) * f32((x > level) == (k == 1))
                    total += weight
                    size, bend = size + weight * (abs(back) + abs(on)), bend + weight * abs(back + on)
                    leaving += weight * abs(f32(x + back > level) + f32(x + on > level) - f32(2 * k))
            out[lag, k, 0], out[lag, k, 1], out[lag, k, 2] = size / total, bend / total, leaving / total
    return out
