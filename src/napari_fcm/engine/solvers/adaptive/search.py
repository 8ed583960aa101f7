"""Finds the classes of a sample: a few ways to divide it are tried, and the likeliest is kept."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..base import Stopping
from ..histogram import principal_axes
from .classes import Classes, describe
from .cuts import best_cuts
from .sample import Sample

# Ways to view the histogram: a power of its counts, and a factor on the pull towards its valleys.
_VIEWS = ((0.5, 1.0), (1.0, 1.3), (1.0, 0.5))
# Nats per pixel by which a division must beat the first, which favours rare classes.
_SLIGHT = 0.02
_MARGIN = 0.15
_NOISE_BAND = 3.0


@dataclass(frozen=True)
class Search:
    """How classes are sought."""

    start: np.ndarray  # (c, C) starting centres.
    bound: bool  # Whether they were chosen by the caller, so that no other division is tried.
    valleys: float
    power: float  # Of the spreads, in placing boundaries.

    def divide(self, sample: Sample, *, final: bool = False) -> tuple[np.ndarray, Classes]:
        """The best labels, from 0, of the sample's pixels, and the classes that they form.

        Until the `final` division shading may remain, and a view that counts all pixels alike would be misled
        into splitting a common class.
        """
        options = [] if self.bound else list(self._divisions(sample, _VIEWS if final else _VIEWS[:1]))
        if len(sample.values) > 1 or not options or options[0][1]:
            options = [(self._from_start(sample), 0.0)] + [
                (labels, _MARGIN if margin >= 0 else margin) for labels, margin in options
            ]
        described = [(labels, self.describe(sample, labels), margin) for labels, margin in options]
        return min(described, key=lambda option: option[1].misfit + option[2])[:2]

    def describe(self, sample: Sample, labels: np.ndarray, *stopping: Stopping) -> Classes:
        return describe(sample, labels, self.start, *stopping)

    def follow(self, sample: Sample, classes: Classes) -> tuple[np.ndarray, Classes]:
        """One update of `classes` on a sample whose values have changed a little."""
        labels = classes.assign(sample.values, self.power)
        return labels, describe(sample, labels, classes.centers)

    def _from_start(self, sample: Sample) -> np.ndarray:
        classes = Classes.at(self.start)
        for _ in range(3):
            classes = describe(sample, classes.assign(sample.values, 0), classes.centers)
        return classes.assign(sample.values, 0)

    def _divisions(
        self, sample: Sample, views: tuple[tuple[float, float], ...]
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Labels by thresholds along the values' main axis, each with the margin that it must win by."""
        level, count = sample.values[0], len(self.start)
        if len(sample.values) > 1:
            level = np.einsum("c,cn->n", principal_axes(sample.values)[0], sample.values)
        weights = sample.weights * sample.purity()
        seen: set[tuple[float, ...]] = set()
        for temper, pull in views:
            cuts = best_cuts(level, weights, count, temper, pull * self.valleys)
            if cuts is not None and tuple(cuts) not in seen:
                yield np.searchsorted(cuts, level), _SLIGHT if seen else 0.0
                seen.add(tuple(cuts))

        # Far tails may be debris, and no class.
        low, base, high = quantiles(level, sample.weights, (0.05, 0.3, 0.95))
        body = np.abs(level - (low + high) / 2) <= 1.25 * (high - low)
        if (
            not body.all()
            and (cuts := best_cuts(level[body], weights[body], count, _VIEWS[0][0], self.valleys)) is not None
        ):
            yield np.searchsorted(cuts, level), _MARGIN

        # Objects on a dark background may differ in brightness by factors, not by steps.
        band = _NOISE_BAND * np.hypot(base - low, sample.floor)
        logarithm = np.log(np.maximum((level - base) / band, 1))
        if (cuts := best_cuts(logarithm, sample.weights, count)) is not None:
            yield np.searchsorted(cuts, logarithm), _MARGIN if count > 2 else -1e-3


def quantiles(values: np.ndarray, weights: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """Weighted quantiles of (n,) values."""
    order = np.argsort(values)
    running = np.cumsum(weights[order], dtype=float)
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]].astype(float)
