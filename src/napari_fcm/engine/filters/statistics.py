"""Whole-image statistics that set a method's scales, from a sample of the pixels."""

import functools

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
    offsets, factors = difference_filter(tuple(strides.tolist()), (1, -1))
    at = index + offsets[:, None]
    whole = frame.valid.take(at).all(axis=0)
    if not len(strides) or not whole.any():
        return 0.0
    detail = np.einsum("k,ckn->cn", factors, frame.data.take(at[:, whole], axis=1))
    return float(np.sqrt(np.average((detail**2).mean(axis=0), weights=weights[whole])))


@functools.lru_cache(64)
def difference_filter(strides: tuple[int, ...], taps: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The flat offsets and the factors of `taps` along each of `strides`. It passes white noise unchanged."""
    offsets, factors = np.zeros(1, np.int64), np.ones(1)
    for stride in strides:
        offsets = (offsets[:, None] + stride * (np.arange(len(taps)) - (len(taps) - 1) // 2)).ravel()
        factors = np.outer(factors, taps).ravel()
    return offsets, factors / np.linalg.norm(factors)
