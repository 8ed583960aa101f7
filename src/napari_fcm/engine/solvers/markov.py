"""FCM with a Potts prior that is recomputed from the hard labels."""

import functools

import numpy as np

from ..compute.blocks import BLOCK, clip_blocks, run_blocks
from ..compute.fastmath import exp, f32, i64, log
from ..compute.jit import kernel
from ..compute.progress import report
from ..frame import Frame
from ..model import Model, Partition, Stopping
from .distances import Metric, distances
from .loop import iterate
from .points import PointPartition, Points
from .pointwise import Pointwise
from .updates import accumulate, fuzzify, load_weights, write_labels, write_memberships

_TOGETHER = 2


class Markov(Pointwise):
    """u = U(2d − λ ln P), with P = softmax(2β n) and n the number of neighbours that hold each label.

    Updating every label at once oscillates, so pixels take turns by the parity of their coordinates. Applying
    a model takes up to `sweeps` sweeps from the nearest centres.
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
        p = self.points
        arguments = (
            p.values,
            np.ascontiguousarray(centers, f32),
            p.metric,
            self.prior,
            p.valid,
            source,
            labels,
        )
        return any([any(run_blocks(_relabel, turn, *arguments)) for turn in self._turns])  # noqa: C419 - run them all

    def _first_labels(self, centers: np.ndarray) -> np.ndarray:
        """The nearest centres, then sweeps of all pixels at once, which favour no direction."""
        labels = PointPartition(self.points, centers).labels
        for _ in range(_TOGETHER):
            self._sweep(centers, labels.copy(), labels)
        return labels

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Model:
        p = self.points
        labels = self._first_labels(centers)

        def step(centers: np.ndarray) -> np.ndarray:
            self._sweep(centers, labels, labels)
            arguments = p.values, centers.astype(f32), p.metric, self.prior, labels, p.valid, p.weights, p.m
            return functools.reduce(np.add, self.frame.run(_sums, *arguments)) / p.total_weight

        return iterate(step, centers, stopping)

    def apply(self, model: Model) -> Partition:
        labels = self._first_labels(model.centers)
        for sweep in range(self.sweeps):
            if not self._sweep(model.centers, labels, labels):
                break
            report(sweep / self.sweeps)
        return _MarkovPartition(self.points, model.centers, self.prior, labels)


class _MarkovPartition(Partition):
    def __init__(self, points: Points, centers: np.ndarray, prior: tuple, labels: np.ndarray) -> None:
        self.points, self.centers, self.prior, self.labels = (
            points,
            np.ascontiguousarray(centers, f32),
            prior,
            labels,
        )

    def memberships(self, start: int, stop: int) -> np.ndarray:
        p, out = self.points, np.zeros((len(self.centers), stop - start), f32)
        blocks = clip_blocks(p.blocks, start, stop)
        _memberships(
            blocks, p.values, self.centers, p.metric, self.prior, self.labels, p.valid, p.m, start, out
        )
        return out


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
    odd = np.empty(n + 1, np.uint8)
    for i in range(n + 1):
        odd[i] = i & 1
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
            waits = odd[(parity + rows[r, 2]) % 2 :]
            for i in range(n):
                old, new = own[i], best[i]
                new = old if waits[i] else new
                changed |= np.uint8(new ^ old)
                own[i] = new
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
            most[i] = max(most[i], row[i])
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
def _sums(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    prior: tuple,
    labels: np.ndarray,
    valid: np.ndarray,
    weights: np.ndarray,
    m: float,
) -> np.ndarray:
    c = len(centers)
    distance, cost, u = np.empty((c, BLOCK), f32), np.empty((c, BLOCK), f32), np.empty((c + 1, BLOCK), f32)
    weight, sums = np.empty(BLOCK, f32), np.zeros((c, len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, distance)
        _block_costs(start, n, prior, labels, distance, cost)
        fuzzify(cost, n, m, u)
        load_weights(valid, weights, start, n, weight)
        accumulate(values, start, n, weight, u, m, cost, distance, metric, sums)
    return sums


@kernel
def _memberships(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    prior: tuple,
    labels: np.ndarray,
    valid: np.ndarray,
    m: float,
    first: int,
    out: np.ndarray,
) -> None:
    c = len(centers)
    distance, cost, u = np.empty((c, BLOCK), f32), np.empty((c, BLOCK), f32), np.empty((c + 1, BLOCK), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, distance)
        _block_costs(start, n, prior, labels, distance, cost)
        fuzzify(cost, n, m, u)
        write_memberships(u, start, n, valid, first, out)
