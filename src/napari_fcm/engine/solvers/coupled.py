"""The FLICM family: a pixel's cost includes what its neighbours would pay to join each class."""

from dataclasses import dataclass, field

import numpy as np

from .._arrays.frame import ABSENT, Frame
from .._compute.blocks import BLOCK
from .._compute.fastmath import exp, f32, raise_to
from .._compute.jit import kernel
from .._compute.progress import report
from ..filters.window import mean
from .base import Fit, Stopping
from .distances import EUCLIDEAN, Metric, distances
from .loop import iterate
from .partition import Partition
from .points import NO_MAPS, PointPartition, Points
from .pointwise import Pointwise
from .updates import Goal, add_neighbours, deliver, make_work


@dataclass
class _CoupledPoints(Points):
    """Pixels that read their neighbours' burden, (1 − u)^m d, from `old` and write their own to `new`."""

    neighbours: tuple = ()  # Offsets, 1/(1 + δ), and the rows of `_trade_off` or NO_MAPS.
    old: np.ndarray = field(default_factory=lambda: NO_MAPS)
    new: np.ndarray = field(default_factory=lambda: NO_MAPS)

    def visit(self, blocks: np.ndarray, centers: np.ndarray, goal: Goal) -> np.ndarray:
        return _visit(blocks, self.values, centers, self.metric, self.neighbours, self.old, self.new, goal)

    def turn(self) -> None:
        self.old, self.new = self.new, self.old if self.old.size else np.zeros(self.new.shape, f32)


class Coupled(Pointwise):
    """u = U(d_ik + Σ_j w_ij (1 − u_jk)^m d_jk), with w_ij = 1/(1 + δ_ij).

    Given the (1, size) local `variation` C, w_ij also has KWFLICM's factor 2 ± η_ij. Applying a fit takes
    `sweeps` sweeps from plain FCM's memberships.
    """

    def __init__(
        self,
        frame: Frame,
        *,
        m: float,
        sweeps: int,
        metric: Metric = EUCLIDEAN,
        variation: np.ndarray | None = None,
    ) -> None:
        super().__init__(frame, frame.data, m=m, metric=metric)
        window, self.sweeps = frame.grid.window(1), sweeps
        trade_off = NO_MAPS if variation is None else _trade_off(frame, variation)
        self.neighbours = window.offsets, (1 / (1 + window.distances)).astype(f32), trade_off

    def _start(self, centers: np.ndarray) -> _CoupledPoints:
        """The pixels, with the burdens of plain FCM written."""
        p, new = self.points, self.frame.zeros(len(centers))
        points = _CoupledPoints(
            p.values, p.valid, p.weights, ABSENT, p.blocks, p.m, p.metric, self.neighbours, new=new
        )
        points.sweep(centers, points.goal())
        return points

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        if stopping.max_iter == 0:
            return Fit(centers)
        points = self._start(centers)

        def step(centers: np.ndarray) -> np.ndarray:
            points.turn()
            return points.step(centers)

        return iterate(step, centers, stopping)

    def apply(self, fit: Fit) -> Partition:
        points = self._start(fit.centers)
        for sweep in range(1, self.sweeps):
            points.turn()
            points.sweep(fit.centers, points.goal())
            report(sweep / self.sweeps)
        points.old, points.new = points.new, NO_MAPS
        return PointPartition(points, fit.centers)


def _trade_off(frame: Frame, variation: np.ndarray) -> np.ndarray:
    """Rows C, its window mean, exp(−C) and 1/Σ_window exp(−C). In η = exp(−(C_j − C̄))/Σ, the mean cancels."""
    rows = frame.zeros(4)
    rows[0], rows[1] = variation[0], mean(frame, variation)[0]
    frame.run(_write_calm, frame.valid, rows)
    frame.run(_write_shares, frame.grid.window(1).offsets, rows)
    return rows


@kernel
def _write_calm(blocks: np.ndarray, valid: np.ndarray, rows: np.ndarray) -> None:
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        variation, calm, inside = rows[0, start:], rows[2, start:], valid[start:]
        for i in range(n):
            calm[i] = f32(inside[i]) * exp(-min(variation[i], f32(60)))


@kernel
def _write_shares(blocks: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
    ones = np.ones(len(offsets), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        calm, share = rows[2, start:], rows[3, start:]
        add_neighbours(rows[2], start, n, offsets, ones, share)
        for i in range(n):
            share[i] = f32(1) / max(share[i] + calm[i], f32(1e-30))


@kernel
def _block_costs(
    start: int,
    n: int,
    neighbours: tuple,
    burden: np.ndarray,
    distance: np.ndarray,
    weight: np.ndarray,
    cost: np.ndarray,
) -> None:
    """cost = distance + the weighted burden of the neighbours, which is 0 outside the mask."""
    offsets, closeness, trade_off = neighbours
    count = len(offsets) if burden.size else 0
    if trade_off.size:
        typical, scale = trade_off[1, start : start + n], trade_off[3, start : start + n]
        for j in range(count):
            at, near, w = start + offsets[j], closeness[j], weight[j]
            variation, calm = trade_off[0, at : at + n], trade_off[2, at : at + n]
            for i in range(n):
                eta = min(calm[i] * scale[i], f32(1))
                w[i] = near * (f32(2) + (eta if variation[i] < typical[i] else -eta))
    for k in range(len(cost)):
        row, own = cost[k], distance[k]
        for i in range(n):
            row[i] = own[i]
        if count and not trade_off.size:
            add_neighbours(burden[k], start, n, offsets, closeness, row)
            continue
        for j in range(count // 2):
            before, after = burden[k, start + offsets[j] :], burden[k, start - offsets[j] :]
            w, opposite = weight[j], weight[count - 1 - j]
            for i in range(n):
                row[i] += w[i] * before[i] + opposite[i] * after[i]


@kernel
def _visit(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    neighbours: tuple,
    old: np.ndarray,
    new: np.ndarray,
    goal: Goal,
) -> np.ndarray:
    work, pair_weight = make_work(len(centers)), np.empty((len(neighbours[0]), BLOCK), f32)
    distance, cost, u = work
    valid, m, sums = goal.valid, goal.m, np.zeros((len(centers), len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, distance)
        _block_costs(start, n, neighbours, old, distance, pair_weight, cost)
        deliver(values, start, n, metric, work, goal, sums)
        inside = valid[start : start + n]
        for k in range(len(new)):
            row, own, out = u[k], distance[k], new[k, start : start + n]
            if m == 2:
                for i in range(n):
                    out[i] = (f32(1) - row[i]) * (f32(1) - row[i]) * own[i] * f32(inside[i])
            else:
                for i in range(n):
                    row[i] = max(f32(1) - row[i], f32(0))
                raise_to(row[:n], m)
                for i in range(n):
                    out[i] = row[i] * own[i] * f32(inside[i])
    return sums
