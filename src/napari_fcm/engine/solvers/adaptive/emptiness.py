"""Tells an image of noise and uneven light from one that holds something."""

import numpy as np

from ..._arrays.frame import Frame
from .classes import describe
from .neighbours import Neighbours, around, axis_strides
from .shading import Explanation, Fields

_NEAR, _FAR = 3, 5  # The guide's smoothing relates no pixels that are as far apart as the second.
_FEWEST = 400
_WHITE_RISE = 1.33  # From near to far, the contrast's variance rises by less than this in white noise.
_WHITE_LEFT = 0.45  # And the guide keeps less than this share of such noise.


def is_empty(frame: Frame, guide: np.ndarray, flat: Explanation, fields: Fields, sigma: float) -> bool:
    """Whether a (C, size) `guide`, whose sample as it stands gives `flat`, is only noise and uneven light."""
    sample = flat.sample
    index, even = sample.index, slice(sample.even)
    strides = axis_strides(frame)[-2:]
    lags = np.outer((_NEAR, _FAR), np.append(strides, -strides))
    inner = frame.valid[index[even] + lags.reshape(-1, 1)].all(axis=0)
    if np.count_nonzero(inner) < _FEWEST:
        return False
    weights = sample.weights[even] * inner / (sample.weights[even] @ inner)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.einsum("cn,n->c", values[:, even], weights, dtype=float)[:, None]

    def power(values: np.ndarray) -> np.ndarray:
        """Squares, capped so that a few hot pixels do not count."""
        return np.minimum(values**2, 16 * mean(values**2)) + 1e-4 * sigma**2

    def contrast(lag: np.ndarray) -> np.ndarray:
        """How far each pixel stands above those around it. Smooth light hardly shows in this."""
        return sample.values - around(frame, guide, index, lag).mean(axis=1)

    spread = np.sqrt(mean(power(contrast(lags[1]))))
    if spread.mean() > 4 * sigma:
        return False
    # Large regions have few edges, but give the histogram separate peaks that are as narrow as the noise.
    whole = describe(sample, np.zeros_like(flat.labels), flat.classes.centers[:1])
    narrow = flat.classes.scatter < np.log(np.sqrt(len(spread)) * min(spread.mean(), 0.5 * sigma))
    if narrow and flat.classes.misfit < whole.misfit - 0.02:
        return False

    shading, sample = fields.background
    base = mean(sample.values)
    residual = sample.values - base
    if mean(residual**2).mean() > (8 * sigma) ** 2:
        return False
    guide = shading.remove(guide, frame.evaluate(shading.field))
    near, far = map(contrast, lags)
    variance, chance = mean(power(far)), 4 / np.sqrt(np.count_nonzero(inner))
    spread = np.sqrt(variance)
    if variance.sum() > (_WHITE_RISE + chance) * mean(power(near)).sum():
        return False
    if spread.mean() > _WHITE_LEFT * sigma:  # Noise may be correlated, but is then still Gaussian.
        kurtosis = mean((power(far) / variance) ** 2).mean()
        if spread.mean() > 3 * sigma or not 2.85 - chance < kurtosis < 5:
            return False

    # Small objects stand out together with their neighbours: most of them, or two by a wide margin.
    height = np.abs(residual)
    suspects = index[
        ((height > 5 * spread) & (np.abs(far) > np.maximum(3 * spread, 0.2 * height))).any(axis=0)
    ]
    nearby = suspects + Neighbours.of(frame).offsets[:, None]
    heights = np.abs(guide[:, nearby] - base[:, None]) * frame.valid[nearby]
    blob = (heights > 5 * spread[:, None]).any(axis=0).mean(axis=0) > 0.6
    line = (heights > np.maximum(7 * spread, 3.5 * sigma)[:, None]).any(axis=0).sum(axis=0) >= 2
    return not (blob | line).any()
