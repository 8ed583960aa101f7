"""FCM with a Potts prior that is recomputed from the hard labels."""

from dataclasses import dataclass

import numpy as np

from .._arrays.frame import Frame
from .._compute.blocks import run_blocks
from .._compute.fastmath import exp, f32, fmax, i64, log
from .._compute.jit import kernel
from .._compute.progress import report
from .base import Fit, Stopping
from .distances import Metric, distances
from .loop import iterate
from .partition import Partition
from .points import PointPartition, Points
from .pointwise import Pointwise
from .updates import Goal, deliver, make_work, write_labels

_TOGETHER = 2


class Markov(Pointwise):
    """u = U(2d − λ ln P), with P = softmax(2β n) and n the number of neighbours that hold each label.

    Updating every label at once oscillates, so pixels take turns by the parity of their coordinates. Applying
    a fit takes up to `sweeps` sweeps from the nearest centres.
    """

    def __init__(
        self,
        frame: Frame,
        features: np.ndarray,
        metric: Metric,
        *,
        m: float,
        weight: float,
        beta: float,
        sweeps: int,
    ) -> None:
        super().__init__(frame, features, m=m, metric=metric)
        # U ignores a common factor, so the cost is halved: d − (λ/2) ln P.
        self.prior = frame.grid.window(1).offsets, f32(weight / 2), f32(2 * beta)
        self.sweeps = sweeps
        z, y, x = frame.positions(frame.rows[:, 0]) % 2
        rows = np.column_stack([frame.rows, x])
        self._turns = [turn for parity in range(4) if len(turn := rows[2 * z + y == parity])]

    def _sweep(self, centers: np.ndarray, source: np.ndarray, labels: np.ndarray) -> bool:
        p, centers = self.points, np.ascontiguousarray(centers, f32)
        arguments = p.values, centers, p.metric, self.prior, p.valid, source, labels
        return any([any(run_blocks(_relabel, turn, *arguments)) for turn in self._turns])  # noqa: C419 - run them all

    def _first_labels(self, centers: np.ndarray) -> np.ndarray:
        """The nearest centres, then sweeps of all pixels at once, which favour no direction."""
        labels = PointPartition(self.points, centers).labels
        for _ in range(_TOGETHER):
            self._sweep(centers, labels.copy(), labels)
        return labels

    def _beside(self, labels: np.ndarray) -> Points:
        p = self.points
        return _MarkovPoints(
            p.values, p.valid, p.weights, p.offset, p.blocks, p.m, p.metric, (self.prior, labels)
        )

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        labels = self._first_labels(centers)
        points = self._beside(labels)

        def step(centers: np.ndarray) -> np.ndarray:
            self._sweep(centers, labels, labels)
            return points.step(centers)

        return iterate(step, centers, stopping)

    def apply(self, fit: Fit) -> Partition:
        labels = self._first_labels(fit.centers)
        for sweep in range(self.sweeps):
            if not self._sweep(fit.centers, labels, labels):
                break
            report(sweep / self.sweeps)
        return PointPartition(self._beside(labels), fit.centers, labels)


@dataclass
class _MarkovPoints(Points):
    context: tuple = ()  # The prior, and the labels that it counts.

    def visit(self, blocks: np.ndarray, centers: np.ndarray, goal: Goal) -> np.ndarray:
        return _visit(blocks, self.values, centers, self.metric, self.context, goal)


@kernel
def _count(
    labels: np.ndarray, offsets: np.ndarray, start: int, n: int, label: int, votes: np.ndarray
) -> None:
    wanted = np.uint8(label)
    for i in range(n):
        votes[i] = 0
    for j in range(len(offsets) // 2):
        before, after = labels[start + offsets[j] :], labels[start - offsets[j] :]
        for i in range(n):
            votes[i] += np.uint8(before[i] == wanted) + np.uint8(after[i] == wanted)


@kernel
def _relabel(
    rows: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    prior: tuple,
    valid: np.ndarray,
    source: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """Give each row's even, then odd pixels their best label beside `source`. Returns whether any changed."""
    offsets, pull = prior[0], prior[1] * prior[2]
    c, n = len(centers), rows[0, 1]
    distance, cost = np.empty((c, n), f32), np.empty((c, n), f32)
    votes, best, changed = np.empty(n, np.uint8), np.empty(n, np.uint8), np.uint8(0)
    even = np.empty(n + 1, np.uint8)
    for i in range(n + 1):
        even[i] = 0 if i & 1 else 255
    for r in range(len(rows)):
        start = rows[r, 0]
        distances(values, start, n, centers, metric, distance)
        own = labels[start:]
        for parity in range(2):
            for k in range(c):
                _count(source, offsets, start, n, k + 1, votes)
                row, d = cost[k], distance[k]
                for i in range(n):
                    row[i] = d[i] - pull * f32(votes[i])
            write_labels(cost, i64(0), n, valid[start : start + n], best)
            takes_turn = even[(parity + rows[r, 2]) % 2 :]
            for i in range(n):
                best[i] = (own[i] ^ best[i]) & takes_turn[i]
            for i in range(n):
                own[i] ^= best[i]
                changed = max(changed, best[i])
    return changed != 0


@kernel
def _block_costs(
    start: int, n: int, prior: tuple, labels: np.ndarray, distance: np.ndarray, cost: np.ndarray
) -> None:
    """distance − weight·ln softmax(slope·votes)."""
    offsets, weight, slope = prior
    votes, most, total = np.empty(n, np.uint8), np.zeros(n, f32), np.zeros(n, f32)
    for k in range(len(cost)):
        _count(labels, offsets, start, n, k + 1, votes)
        row = cost[k]
        for i in range(n):
            row[i] = slope * f32(votes[i])
            most[i] = fmax(most[i], row[i])
    for k in range(len(cost)):
        row = cost[k]
        for i in range(n):
            row[i] -= most[i]
            total[i] += exp(row[i])
    for i in range(n):
        total[i] = log(total[i])
    for k in range(len(cost)):
        row, d = cost[k], distance[k]
        for i in range(n):
            row[i] = d[i] + weight * (total[i] - row[i])


@kernel
def _visit(
    blocks: np.ndarray, values: np.ndarray, centers: np.ndarray, metric: Metric, context: tuple, goal: Goal
) -> np.ndarray:
    work, sums = make_work(len(centers)), np.zeros((len(centers), len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, work[0])
        _block_costs(start, n, context[0], context[1], work[0], work[1])
        deliver(values, start, n, metric, work, goal, sums)
    return sums
