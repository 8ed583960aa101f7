"""Runs a solver under the Mahalanobis distance, by whitening the channels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._arrays.frame import Frame
from .base import Fit, Solver, Stopping
from .distances import Metric, gaussian_metric
from .partition import Partition
from .points import Points
from .pointwise import Pointwise

# Added to each variance, as a share of their mean. Grey saved as RGB has a singular covariance, and without
# this the directions that hold only noise would count as much as the one that separates the classes.
_RIDGE = 0.1


class Whitened(Solver):
    """A solver whose distance is 1 − exp(−½(x − v)ᵀΣ⁻¹(x − v)).

    ``build(features, metric)`` makes it. Centres go in and come out in the frame's own channels.
    """

    def __init__(
        self, frame: Frame, covariance: np.ndarray, build: Callable[[np.ndarray, Metric], Pointwise]
    ) -> None:
        self.frame, channels = frame, len(covariance)
        variance = max(float(np.trace(covariance)) / channels, 1e-12)
        values, vectors = np.linalg.eigh(covariance / variance + _RIDGE * (channels > 1) * np.eye(channels))
        values = np.maximum(values, _RIDGE)
        # Scaled so that the longest axis keeps its length, and with it the meaning of the tolerance.
        self._forward = (vectors * np.sqrt(values[-1] / values)) @ vectors.T
        self._metric = gaussian_metric(2 * variance * values[-1])
        features = (
            frame.data
            if channels == 1
            else np.einsum("ab,bn->an", self._forward.astype(np.float32), frame.data)
        )
        self._inner = build(features, self._metric)
        if channels > 1:
            self._inner.limits = features.min(axis=1).astype(float), features.max(axis=1).astype(float)

    def cells(self) -> Points:
        if len(self._forward) == 1:
            return self._inner.cells()
        return Pointwise(self.frame, self.frame.data, m=self._inner.points.m, metric=self._metric).cells()

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        fit = self._inner.fit(centers @ self._forward, stopping)
        return replace(fit, centers=np.linalg.solve(self._forward, fit.centers.T).T)

    def apply(self, fit: Fit) -> Partition:
        return self._inner.apply(replace(fit, centers=fit.centers @ self._forward))
