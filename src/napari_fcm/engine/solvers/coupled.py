"""The FLICM family: a pixel's cost includes what its neighbours would pay to join each class."""

import functools

import numpy as np

from ..compute.blocks import BLOCK, clip_blocks
from ..compute.fastmath import f32, raise_to
from ..compute.jit import kernel
from ..compute.progress import report
from ..filters.window import mean
from ..frame import Frame
from ..model import Model, Partition, Stopping
from .distances import EUCLIDEAN, Metric, distances
from .loop import iterate
from .pointwise import Pointwise
from .updates import accumulate, fuzzify, load_weights, write_labels, write_memberships

_PASS, _FIT, _LABEL = range(3)


class Coupled(Pointwise):
    """u = U(d_ik + Σ_j w_ij (1 − u_jk)^m d_jk), with w_ij = 1/(1 + δ_ij).

    Given the (1, size) local `variation` C, w_ij also has KWFLICM's factor 2 ± η_ij. Only (1 − u)^m d is kept
    between sweeps. Applying a model takes `sweeps` sweeps from plain FCM's memberships.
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
        window = frame.grid.window(1)
        self.sweeps, self.offsets, self.closeness = (
            sweeps,
            window.offsets,
            (1 / (1 + window.distances)).astype(f32),
        )
        self.trade_off = np.zeros((0, 0), f32) if variation is None else _trade_off(frame, variation)

    def arguments(
        self, centers: np.ndarray, burden: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, Metric, tuple]:
        """What `_block_costs` needs. Without a `burden` the neighbours are left out."""
        p, count = self.points, 0 if burden is None else len(self.offsets)
        burden = np.zeros((0, 0), f32) if burden is None else burden
        neighbours = self.offsets[:count], self.closeness, self.trade_off, burden
        return p.values, np.ascontiguousarray(centers, f32), p.metric, neighbours

    def _sweep(
        self,
        centers: np.ndarray,
        old: np.ndarray | None,
        new: np.ndarray,
        goal: int,
        labels: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        p = self.points
        labels = p.valid[:0] if labels is None else labels
        return self.frame.run(
            _sweep, *self.arguments(centers, old), p.valid, p.weights, p.m, goal, new, labels
        )

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Model:
        if stopping.max_iter == 0:
            return Model(centers)
        burdens = [self.frame.zeros(len(centers)) for _ in range(2)]
        self._sweep(centers, None, burdens[1], _PASS)

        def step(centers: np.ndarray) -> np.ndarray:
            burdens.reverse()
            sums = self._sweep(centers, burdens[0], burdens[1], _FIT)
            return functools.reduce(np.add, sums) / self.points.total_weight

        return iterate(step, centers, stopping)

    def apply(self, model: Model) -> Partition:
        old, new = (self.frame.zeros(len(model.centers)) for _ in range(2))
        labels = np.zeros_like(self.frame.valid)
        for sweep in range(self.sweeps):
            self._sweep(model.centers, old if sweep else None, new, _PASS)
            old, new = new, old
            report(sweep / self.sweeps)
        self._sweep(model.centers, old, new, _LABEL, labels)
        return _CoupledPartition(self, model.centers, old, labels)


class _CoupledPartition(Partition):
    def __init__(self, solver: Coupled, centers: np.ndarray, burden: np.ndarray, labels: np.ndarray) -> None:
        self.points, self.arguments, self.labels = (
            solver.points,
            solver.arguments(centers, burden),
            labels,
        )
        self.n_classes = len(centers)

    def memberships(self, start: int, stop: int) -> np.ndarray:
        p, out = self.points, np.zeros((self.n_classes, stop - start), f32)
        _memberships(clip_blocks(p.blocks, start, stop), *self.arguments, p.valid, p.m, start, out)
        return out


def _trade_off(frame: Frame, variation: np.ndarray) -> np.ndarray:
    """Rows C, its window mean, exp(−C) and 1/Σ_window exp(−C). In η = exp(−(C_j − C̄))/Σ, the mean cancels."""
    rows = frame.zeros(4)
    rows[0], rows[1] = variation[0], mean(frame, variation)[0]
    np.exp(-np.minimum(variation[0], 60), out=rows[2])
    rows[2] *= frame.valid
    inner = slice(frame.grid.start, frame.grid.stop)
    for offset in frame.grid.window(1).with_centre:
        rows[3, inner] += rows[2, inner.start + offset : inner.stop + offset]
    np.reciprocal(np.maximum(rows[3], f32(1e-30)), out=rows[3])
    return rows


@kernel
def _block_costs(
    start: int, n: int, neighbours: tuple, distance: np.ndarray, weight: np.ndarray, cost: np.ndarray
) -> None:
    """cost = distance + the weighted burden of the neighbours, which is 0 outside the mask."""
    offsets, closeness, trade_off, burden = neighbours
    count = len(offsets)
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
        if count == 0:
            for i in range(n):
                row[i] = own[i]
        # Opposite neighbours are equally close, and taking them together halves the passes.
        for j in range(count // 2):
            before, after, near = (
                burden[k, start + offsets[j] :],
                burden[k, start - offsets[j] :],
                closeness[j],
            )
            if j == 0:
                for i in range(n):
                    row[i] = own[i]
            if trade_off.size:
                w, opposite = weight[j], weight[count - 1 - j]
                for i in range(n):
                    row[i] += w[i] * before[i] + opposite[i] * after[i]
            else:
                for i in range(n):
                    row[i] += near * (before[i] + after[i])


@kernel
def _sweep(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    neighbours: tuple,
    valid: np.ndarray,
    weights: np.ndarray,
    m: float,
    goal: int,
    burden: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    c = len(centers)
    distance, cost, u = np.empty((c, BLOCK), f32), np.empty((c, BLOCK), f32), np.empty((c + 1, BLOCK), f32)
    pair_weight, weight = np.empty((len(neighbours[0]), BLOCK), f32), np.empty(BLOCK, f32)
    sums = np.zeros((c, len(values) + 2))
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, distance)
        _block_costs(start, n, neighbours, distance, pair_weight, cost)
        if goal == _LABEL:
            write_labels(cost, start, n, valid, labels)
            continue
        fuzzify(cost, n, m, u)
        inside = valid[start : start + n]
        for k in range(c):
            row, own, out = u[k], distance[k], burden[k, start : start + n]
            if m == 2:
                for i in range(n):
                    out[i] = (f32(1) - row[i]) * (f32(1) - row[i]) * own[i] * f32(inside[i])
            else:
                for i in range(n):
                    weight[i] = max(f32(1) - row[i], f32(0))
                raise_to(weight[:n], m)
                for i in range(n):
                    out[i] = weight[i] * own[i] * f32(inside[i])
        if goal == _FIT:
            load_weights(valid, weights, start, n, weight)
            accumulate(values, start, n, weight, u, m, cost, distance, metric, sums)
    return sums


@kernel
def _memberships(
    blocks: np.ndarray,
    values: np.ndarray,
    centers: np.ndarray,
    metric: Metric,
    neighbours: tuple,
    valid: np.ndarray,
    m: float,
    first: int,
    out: np.ndarray,
) -> None:
    c = len(centers)
    distance, cost, u = np.empty((c, BLOCK), f32), np.empty((c, BLOCK), f32), np.empty((c + 1, BLOCK), f32)
    pair_weight = np.empty((len(neighbours[0]), BLOCK), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        distances(values, start, n, centers, metric, distance)
        _block_costs(start, n, neighbours, distance, pair_weight, cost)
        fuzzify(cost, n, m, u)
        write_memberships(u, start, n, valid, first, out)
