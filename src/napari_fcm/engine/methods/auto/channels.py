"""Several channels: the direction that holds their signal, and stains, which add up in logarithms."""

from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import f32
from .classes import ONE_CHANNEL, project
from .constants import K
from .histogram import Histogram

_STRUCTURED = 1.1  # Variance over half the squared step to a pixel nearby. Noise gives 1.
_USEFUL = 0.4  # Of the best channel's signal-to-noise ratio. A channel with less may not decide alone.
_STRAY_LIGHT = 0.026  # Of white.
_DARK = 3 / 4  # Of white. A stain lets less light through, in some channel.
_LIGHT = 1 / 5  # Of its range. The median of a slide is above this, and that of fluorescence below.


class Signal(NamedTuple):
    """The principal components of the channels, each measured in its own noise."""

    axis: np.ndarray  # (C,): the first of them.
    is_mixed: bool  # Whether the second one also shows structure. If not, all channels show the same image.
    ratios: np.ndarray  # (C,): each channel's signal-to-noise ratio.

    @classmethod
    def of(cls, values: np.ndarray, steps: np.ndarray, least: np.ndarray) -> "Signal":
        """From (C, n) `values`, their (C, ways, n) `steps` to pixels nearby, and their `least` noise."""
        if len(values) == 1:
            return cls(ONE_CHANNEL, False, ONE_CHANNEL)
        steps = steps.reshape(len(steps), -1)
        units = np.maximum(np.abs(steps).mean(axis=1), least)
        covariance = np.cov(values / units[:, None], bias=True)
        variances, directions = np.linalg.eigh(covariance)
        second, first = directions.T[-2:] / units
        change = np.square(project(second, steps), dtype=float).mean() / 2 + np.square(second * least).sum()
        axis = first / np.copysign(np.abs(first).sum(), (first * units).sum())
        return cls(axis, bool(variances[-2] > _STRUCTURED * change), np.sqrt(covariance.diagonal()))

    def best_axis(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For two classes: the first component or one channel, where Otsu's threshold explains the most."""
        if not self.is_mixed:
            return self.axis
        axes = [self.axis, *np.eye(len(values))[self.ratios >= _USEFUL * self.ratios.max()]]
        return max(axes, key=lambda axis: Histogram.of(project(axis, values), weights).explained())


def is_light(values: np.ndarray, zero: float) -> bool:
    """Whether (C, n) `values` are mostly far above their darkest, as on a slide and not in fluorescence."""
    low, typical, high = np.quantile(values, (K.trim, 0.5, 1 - K.trim), axis=1)
    absorbs = (low - zero < _DARK * (high - zero)).any()
    return bool(absorbs and (high > low).all() and ((typical - low) / (high - low)).mean() > _LIGHT)


def darkness(values: np.ndarray, zero: float) -> np.ndarray | None:
    """If (C, n) `values` could be a colour picture, each channel's level of no light.

    That lies a little below `zero`, so that the noise of nearly black pixels does not grow without bound.
    """
    if len(values) != 3 or zero > 0:
        return None
    white = np.quantile(values, 1 - K.trim, axis=1) - zero
    return zero - _STRAY_LIGHT * white if white.all() else None


def logarithm(values: np.ndarray, darks: np.ndarray | None) -> np.ndarray:
    """Of (C, n) `values`, if there are `darks`. Stains then add up, by the Beer–Lambert law."""
    return values if darks is None else np.log(np.maximum(values - darks.astype(f32)[:, None], f32(1e-9)))


def exponential(centers: np.ndarray, darks: np.ndarray | None) -> np.ndarray:
    """Undo `logarithm`, for (c, C) `centers`."""
    return centers if darks is None else np.exp(centers) + darks
