"""FCM under a smooth multiplicative gain, fitted as a polynomial in the same loop as the centres."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.frame import Frame
from .._compute.fastmath import f32
from .base import Fit, Stopping
from .field import PolynomialBasis
from .loop import iterate
from .partition import Partition
from .points import PointPartition, Points
from .pointwise import Pointwise

_FEWEST, _MOST = 2**12, 2**15  # The gain is fitted on an eighth of the pixels, within these limits.
_LEAST_GAIN = 0.1
_SAME_CENTERS = 0.01  # Of the range.


class GainCorrected(Pointwise):
    """Minimises Σ u^m (‖s − b·v‖² + o) over the centres v and a gain b of mean 1, on a sample."""

    def __init__(
        self, frame: Frame, features: np.ndarray, offset: np.ndarray, *, m: float, degree: int
    ) -> None:
        super().__init__(frame, features, offset, m=m)
        self.degree = degree

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        plain = super().fit(centers, stopping)
        sample = _Sample(self.frame, self.points, self.degree)
        without = sample.outcome(plain)
        if stopping.max_iter == 0:
            return without[1]
        # A gain can also lower the objective by taking up the image itself, which draws the centres together.
        return min(without, sample.fit(plain.centers, stopping), key=lambda outcome: outcome[0])[1]

    def adapt(self, centers: np.ndarray, described: dict[str, Any], stopping: Stopping) -> Fit:
        # Holding the centres from the start can end in another gain, so they are first left free.
        free = self.fit(centers, stopping)
        if np.abs(free.centers - centers).max() < _SAME_CENTERS:
            return replace(free, centers=centers)
        sample = _Sample(self.frame, self.points, self.degree)
        without = sample.outcome(Fit(centers))
        return min(without, sample.fit(centers, stopping, held=True), key=lambda outcome: outcome[0])[1]

    def apply(self, fit: Fit) -> Partition:
        p, zero = self.points, f32(self.frame.scale.zero)
        inverse = self.frame.evaluate(fit.fields[0])
        np.reciprocal(np.maximum(inverse, f32(_LEAST_GAIN), out=inverse), out=inverse)
        values = p.values - zero
        values *= inverse
        inverse *= inverse
        inverse *= p.offset
        return PointPartition(Points.of_frame(self.frame, values, inverse, p.m), fit.centers - zero)


class _Sample:
    """The pixels on which the gain is fitted, and the gain so far."""

    def __init__(self, frame: Frame, points: Points, degree: int) -> None:
        index, self.weights = frame.sample(min(max(int(points.total_weight) // 8, _FEWEST), _MOST))
        self.points, self.zero = points, frame.scale.zero
        self.basis = PolynomialBasis(frame.positions(index), degree)
        self.signal, self.offset = points.values[:, index] - f32(self.zero), points.offset[index]
        self._set_gain(np.eye(len(self.basis.matrix))[0])

    def _set_gain(self, coefficients: np.ndarray) -> None:
        fitted = coefficients @ self.basis.matrix
        if (mean := fitted @ self.weights / self.weights.sum(dtype=float)) > 0:
            self.coefficients = coefficients / mean
            self.gain = np.maximum(fitted / mean, _LEAST_GAIN).astype(f32)
            squared = self.gain**2
            self.corrected = self.points.like(
                self.signal / self.gain, self.weights * squared, self.offset / squared
            )

    def fit(self, centers: np.ndarray, stopping: Stopping, *, held: bool = False) -> tuple[float, Fit]:
        """Alternate gain and centres. If the centres are `held`, their updates only show when to stop."""

        def step(levels: np.ndarray) -> np.ndarray:
            levels = centers - self.zero if held else levels
            u = PointPartition(self.corrected, levels).memberships(0, len(self.gain)) ** f32(self.points.m)
            u *= u == u.max(axis=0)  # The pull of a pixel's other classes would draw the gain into the image.
            u *= self.weights
            v = levels.astype(f32)
            self._set_gain(self.basis.solve((v**2).sum(axis=1) @ u, (self.signal * (v.T @ u)).sum(axis=0)))
            return self.corrected.step(levels)

        fit = iterate(step, centers - self.zero, stopping)
        return self.outcome(replace(fit, centers=centers if held else fit.centers + self.zero))

    def outcome(self, fit: Fit) -> tuple[float, Fit]:
        """The objective over the centres' variance under the present gain, and the fit with that gain."""
        levels = fit.centers - self.zero
        overlap = self.corrected.step(levels)[:, -1].sum() / max(levels.var(axis=0).sum(), 1e-20)
        field = self.basis.field("gain", self.coefficients, (self.gain.min(), self.gain.max()))
        return overlap, replace(fit, fields=(field,))
