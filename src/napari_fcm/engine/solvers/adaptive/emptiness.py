"""Tells an image of noise and uneven light from one that holds something."""

import numpy as np

from ...frame import Frame
from .neighbours import Neighbours, around, axis_strides
from .sample import Sample

LAG = 5  # The guide's smoothing relates no pixels that are this far apart.
_FEWEST = 400
_RELATED = 0.2
_STANDS_OUT = 7.0


def is_empty(frame: Frame, guide: np.ndarray, sample: Sample, levelled: Sample, sigma: float) -> bool:
    """Whether the `sample` of a `guide`, once `levelled` by removing its background, is only noise.

    It is if it varies less than the noise, distant pixels are unrelated, and no group of pixels stands out.
    """
    even = slice(sample.even)
    weights = sample.weights[even] / sample.weights[even].sum()
    residual = levelled.values - np.einsum("cn,n->c", levelled.values[:, even], weights)[:, None]
    variances = np.einsum("cn,n->c", residual[:, even] ** 2, weights)
    if sample.even < _FEWEST or variances.mean() >= sigma**2:
        return False
    surface = sample.values - residual

    stride, reach = axis_strides(frame)[-1], min(LAG, frame.grid.radius)
    far = sample.index[even] + reach * stride, sample.index[even] - reach * stride
    paired = (frame.valid[far[0]] & frame.valid[far[1]]) > 0
    # The mean of both sides cancels the background's slope.
    beside = (guide[:, far[0]] + guide[:, far[1]]) / 2 - surface[:, even]
    if ((beside * residual[:, even] * weights)[:, paired].sum()) > _RELATED * variances.sum() * weights[
        paired
    ].sum():
        return False

    def excess(values: np.ndarray) -> np.ndarray:
        return np.abs(values.T / np.sqrt(variances + 1e-3 * sigma**2)).max(axis=-1).T

    suspects = excess(residual) > _STANDS_OUT
    nearby = (
        around(frame, guide, sample.index[suspects], Neighbours.of(frame).offsets)
        - surface[:, None, suspects]
    )
    return not ((excess(nearby) > _STANDS_OUT).sum(axis=0) >= 2).any()
