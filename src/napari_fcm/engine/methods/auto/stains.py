"""Stained colour images, in which it is the logarithms of the channels that add up (Beer–Lambert)."""

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from .constants import K


def darkness(frame: Frame, values: np.ndarray, index: np.ndarray) -> np.ndarray | None:
    """If (C, size) `values` at an `index` show a mostly light colour image, each channel's level of no light.

    That lies a little below 0, so that the noise of nearly black pixels does not grow without bound.
    """
    zero = -frame.scale.origin / frame.scale.span
    if len(values) != 3 or zero > 0:
        return None
    typical, white = np.quantile(values[:, index], (0.5, 1 - K.trim), axis=1) - zero
    return zero - 2 * K.trim * white if white.all() and (typical / white).mean() > 1 / 4 else None


def logarithm(values: np.ndarray, darks: np.ndarray | None) -> np.ndarray:
    """Of (C, n) `values`, if there are `darks`."""
    return values if darks is None else np.log(np.maximum(values - darks.astype(f32)[:, None], f32(1e-9)))


def exponential(centers: np.ndarray, darks: np.ndarray | None) -> np.ndarray:
    """Undo `logarithm`, for (c, C) `centers`."""
    return centers if darks is None else np.exp(centers) + darks
