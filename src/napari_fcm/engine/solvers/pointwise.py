"""FCM on a filtered image: the solver of every method whose pixels do not depend on each other's classes."""

import numpy as np

from .._arrays.frame import ABSENT, Frame
from .base import Fit, Solver, Stopping
from .distances import EUCLIDEAN, Metric
from .histogram import histogram
from .loop import iterate, iterate_with_proxy, settle
from .partition import Partition
from .points import PointPartition, Points


class Pointwise(Solver):
    """u = U(distance(s, v) + o) and v = V(s), for (C, size) `features` s and a (size,) `offset` o.

    With `on_histogram`, a grey image is fitted on its histogram alone. Otherwise the histogram only speeds up
    the way to the fixed point over all pixels.
    """

    def __init__(
        self,
        frame: Frame,
        features: np.ndarray,
        offset: np.ndarray = ABSENT,
        *,
        m: float,
        metric: Metric = EUCLIDEAN,
        on_histogram: bool = False,
    ) -> None:
        self.frame = frame
        self.points = Points.of_frame(frame, features, offset, m, metric)
        # A very bright object can squeeze most pixels into a few bins.
        self._on_histogram = on_histogram and len(features) == 1 and frame.scale.bulk > 1 / 16
        self._cells: Points | None = None
        # Each feature's range, to be set where the features are not averages of the frame's values.
        self.limits: tuple[np.ndarray, np.ndarray] | None = None

    def cells(self) -> Points:
        if self._cells is None:
            scale = self.frame.scale
            low, high = self.limits or (scale.to_unit(scale.low), scale.to_unit(scale.high))
            self._cells = histogram(self.points, low, high)
        return self._cells

    def step(self, centers: np.ndarray) -> np.ndarray:
        return self.points.step(centers)

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        if stopping.max_iter == 0:
            return Fit(centers)
        cells = self.cells()
        if self._on_histogram:
            return settle(cells, centers, stopping)
        if len(cells.weights) < 2 * len(centers) or len(self.points.blocks) <= 4 * len(cells.blocks):
            return iterate(self.step, centers, stopping)
        return iterate_with_proxy(self.step, cells, centers, stopping)

    def apply(self, fit: Fit) -> Partition:
        return PointPartition(self.points, fit.centers)
