"""Pixels whose classes do not depend on each other: D = distance(s, v) + o."""

import functools
from dataclasses import dataclass

import numpy as np

from .._arrays.frame import ABSENT, Frame
from .._compute.blocks import clip_blocks, cut_blocks, run_blocks
from .._compute.fastmath import f32
from .._compute.jit import kernel
from .distances import EUCLIDEAN, GAUSSIAN, Metric, distances
from .partition import Partition
from .updates import Goal, deliver, make_work

NO_MAPS = np.zeros((0, 0), f32)
_NO_LABELS = np.zeros(0, np.uint8)


@dataclass
class Points:
    """Weighted feature vectors: a whole frame, a sample of one, or the cells of a histogram."""

    values: np.ndarray  # (C, n) float32.
    valid: np.ndarray  # (n,) uint8.
    weights: np.ndarray  # (n,) float32, or ABSENT.
    offset: np.ndarray  # (n,) float32, or ABSENT.
    blocks: np.ndarray
    m: float = 2.0
    metric: Metric = EUCLIDEAN

    @classmethod
    def of_frame(
        cls,
        frame: Frame,
        values: np.ndarray,
        offset: np.ndarray = ABSENT,
        m: float = 2.0,
        metric: Metric = EUCLIDEAN,
    ) -> "Points":
        return cls(values, frame.valid, frame.weights, offset, frame.blocks, m, metric)

    def like(self, values: np.ndarray, weights: np.ndarray, offset: np.ndarray = ABSENT) -> "Points":
        """Other points, all valid, under the same objective."""
        values, weights, offset = (np.ascontiguousarray(a, f32) for a in (values, weights, offset))
        n = len(weights)
        return Points(values, np.ones(n, np.uint8), weights, offset, cut_blocks(0, n), self.m, self.metric)

    @functools.cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum(dtype=float) if self.weights.size else np.count_nonzero(self.valid))

    def goal(
        self,
        *,
        fitting: bool = False,
        labels: np.ndarray = _NO_LABELS,
        memberships: np.ndarray = NO_MAPS,
        first: int = 0,
    ) -> Goal:
        return Goal(self.valid, self.weights, float(self.m), fitting, labels, memberships, first)

    def visit(self, blocks: np.ndarray, centers: np.ndarray, goal: Goal) -> np.ndarray:
        """Work out the costs of some blocks, and `deliver` the goal. Subclasses have other costs."""
        # The Gaussian metric rises with the Euclidean one, which gives the same labels sooner.
        metric = EUCLIDEAN if goal.labels.size and self.metric.kind == GAUSSIAN else self.metric
        return visit_blocks(blocks, self.values, centers, metric, self.offset, goal)

    def sweep(self, centers: np.ndarray, goal: Goal) -> list[np.ndarray]:
        """`visit` every block, on all cores."""
        return run_blocks(self.visit, self.blocks, np.ascontiguousarray(centers, f32), goal)

    def step(self, centers: np.ndarray) -> np.ndarray:
        """The sums for the next centres, per pixel."""
        return functools.reduce(np.add, self.sweep(centers, self.goal(fitting=True))) / self.total_weight


class PointPartition(Partition):
    """Labels by the least cost, unless they are given, and memberships computed when they are asked for."""

    def __init__(self, points: Points, centers: np.ndarray, labels: np.ndarray | None = None) -> None:
        self.points, self.centers = points, np.ascontiguousarray(centers, f32)
        self.labels = np.zeros(len(points.valid), np.uint8) if labels is None else labels
        if labels is None:
            points.sweep(centers, points.goal(labels=self.labels))

    def memberships(self, start: int, stop: int) -> np.ndarray:
        p, out = self.points, np.zeros((len(self.centers), stop - start), f32)
        p.visit(clip_blocks(p.blocks, start, stop), self.centers, p.goal(memberships=out, first=start))
        return out


@kernel
def visit_blocks(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    offset: np.ndarray,
    goal: Goal,
) -> np.ndarray:
    _, cost, u = make_work(len(centers))
    sums = np.zeros((len(centers), len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, cost)
        if offset.size and not goal.labels.size:  # The offset changes no label.
            shift = offset[start : start + n]
            for k in range(len(cost)):
                row = cost[k]
                for i in range(n):
                    row[i] += shift[i]
        deliver(values, start, n, metric, (cost, cost, u), goal, sums)
    return sums
