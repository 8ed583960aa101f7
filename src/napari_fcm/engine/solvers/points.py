"""Pixels whose classes do not depend on each other: D = distance(s, v) + o."""

import functools
from dataclasses import dataclass

import numpy as np

from ..compute.blocks import BLOCK, clip_blocks, cut_blocks, run_blocks
from ..compute.fastmath import f32
from ..compute.jit import kernel
from ..frame import ABSENT, Frame
from ..model import Partition
from .distances import EUCLIDEAN, GAUSSIAN, Metric, distances
from .updates import accumulate, fuzzify, load_weights, write_labels, write_memberships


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

    def step(self, centers: np.ndarray) -> np.ndarray:
        """The sums for the next centres, per pixel."""
        arguments = (
            self.values,
            self.offset,
            self.valid,
            self.weights,
            centers.astype(f32),
            self.m,
            self.metric,
        )
        return functools.reduce(np.add, run_blocks(_sums, self.blocks, *arguments)) / self.total_weight


class PointPartition(Partition):
    """Labels by the nearest centre, and memberships computed when they are asked for."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, np.ascontiguousarray(centers, f32)
        self.labels = np.zeros(len(points.valid), np.uint8)
        # The Gaussian metric rises with the Euclidean one, which is cheaper.
        metric = EUCLIDEAN if points.metric[0] == GAUSSIAN else points.metric
        run_blocks(_labels, points.blocks, points.values, points.valid, self.centers, metric, self.labels)

    def memberships(self, start: int, stop: int) -> np.ndarray:
        p = self.points
        out = np.zeros((len(self.centers), stop - start), f32)
        blocks = clip_blocks(p.blocks, start, stop)
        _memberships(blocks, p.values, p.offset, p.valid, self.centers, p.m, p.metric, start, out)
        return out


@kernel
def add_offset(cost: np.ndarray, offset: np.ndarray, start: int, n: int) -> None:
    if offset.size:
        shift = offset[start : start + n]
        for k in range(len(cost)):
            row = cost[k]
            for i in range(n):
                row[i] += shift[i]


@kernel
def _sums(
    blocks: np.ndarray,
    values: np.ndarray,
    offset: np.ndarray,
    valid: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    m: float,
    metric: Metric,
) -> np.ndarray:
    c = len(centers)
    cost, u, weight = np.empty((c, BLOCK), f32), np.empty((c + 1, BLOCK), f32), np.empty(BLOCK, f32)
    sums = np.zeros((c, len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, cost)
        add_offset(cost, offset, start, n)
        fuzzify(cost, n, m, u)
        load_weights(valid, weights, start, n, weight)
        accumulate(values, start, n, weight, u, m, cost, cost, metric, sums)
    return sums


@kernel
def _labels(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    labels: np.ndarray,
) -> None:
    cost = np.empty((len(centers), BLOCK), f32)
    for b in range(len(blocks)):
        distances(values, blocks[b, 0], blocks[b, 1], centers, metric, cost)
        write_labels(cost, blocks[b, 0], blocks[b, 1], valid, labels)


@kernel
def _memberships(
    blocks: np.ndarray,
    values: np.ndarray,
    offset: np.ndarray,
    valid: np.ndarray,
    centers: np.ndarray,
    m: float,
    metric: Metric,
    first: int,
    out: np.ndarray,
) -> None:
    cost, u = np.empty((len(centers), BLOCK), f32), np.empty((len(centers) + 1, BLOCK), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, cost)
        add_offset(cost, offset, start, n)
        fuzzify(cost, n, m, u)
        write_memberships(u, start, n, valid, first, out)
