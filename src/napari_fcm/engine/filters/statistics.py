"""Whole-image statistics that set a method's scales, from a sample of the pixels."""

import numpy as np

from .._arrays.frame import Frame

_SAMPLE = 2**16


def covariance(frame: Frame) -> np.ndarray:
    """The (C, C) covariance of the channels."""
    index, weights = frame.sample(_SAMPLE)
    return np.atleast_2d(np.cov(frame.data[:, index], aweights=weights, bias=True))


def deviation_spread(frame: Frame) -> float:
    """The standard deviation of ‖x − mean‖².

    Two equal classes without noise would give 0, so it is at least a tenth of the mean of ‖x − mean‖².
    """
    index, weights = frame.sample(_SAMPLE)
    values = frame.data[:, index].astype(float)
    squares = ((values - np.average(values, 1, weights)[:, None]) ** 2).sum(axis=0)
    mean = np.average(squares, weights=weights)
    return float(max(np.sqrt(np.average((squares - mean) ** 2, weights=weights)), mean / 10))


def noise_level(frame: Frame) -> float:
    """The noise's standard deviation, impulses included: the RMS of the finest diagonal detail."""
    index, weights = frame.sample(_SAMPLE)
    strides = frame.grid.strides[frame.grid.window(1).radii > 0][-2:]
    _, detail, whole = fine_detail(frame, frame.data, index, strides, (1.0, -1.0))
    if not len(strides) or not whole.any():
        return 0.0
    return float(np.sqrt(np.average((detail**2).mean(axis=0), weights=weights[whole])))


def fine_detail(
    frame: Frame, values: np.ndarray, index: np.ndarray, strides: np.ndarray, taps: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A difference filter along each of `strides`, scaled to pass white noise unchanged, at flat indices.

    Returns the (C, taps, n) windows, their (C, n) detail, and which of `index` have a whole window.
    """
    offsets, factors = np.zeros(1, np.int64), np.ones(1)
    for stride in strides:
        offsets = (offsets[:, None] + stride * (np.arange(len(taps)) - (len(taps) - 1) // 2)).ravel()
        factors = np.outer(factors, taps).ravel()
    at = index + offsets[:, None]
    whole = frame.valid.take(at).all(axis=0)
    windows = values.take(at[:, whole], axis=1)
    return windows, np.einsum("k,ckn->cn", factors / np.linalg.norm(factors), windows), whole
