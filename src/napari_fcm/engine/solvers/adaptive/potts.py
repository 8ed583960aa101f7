"""Memberships under a spatial prior: entropy-regularised FCM, by mean-field sweeps of a Potts model."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import exp, f32, fmin
from ..._compute.jit import kernel
from ..._compute.progress import report
from ..distances import squared_distances
from ..partition import Partition
from ..updates import add_neighbours, write_labels
from .classes import Classes
from .neighbours import Neighbours
from .sample import Sample

_PRIOR_PER_LOG_ODDS = 3.5
_PRIOR_RANGE = 2.0, 9.0
_GUIDE_PRECISION = 6.0  # The guide's noise variance is about this many times less than the image's.


@dataclass(frozen=True)
class Energy:
    """E_k = (‖x − v_k‖² − bonus_k) / (2·width²) − prior · (the neighbours' mean membership of k)."""

    centers: np.ndarray
    bonuses: np.ndarray
    width: float
    prior: float
    sweeps: int


class SoftPartition(Partition):
    """Memberships in proportion to exp(−E / (m − 1))."""

    def __init__(self, labels: np.ndarray, posterior: np.ndarray, m: float) -> None:
        self.labels, self.posterior, self.m = labels, posterior, m

    def memberships(self, start: int, stop: int) -> np.ndarray:
        u = self.posterior[:, start:stop]
        if self.m == 2:
            return u
        u = (u / np.maximum(u.max(axis=0), f32(1e-30))) ** f32(1 / (self.m - 1))
        return u / np.maximum(u.sum(axis=0), f32(1))


def estimate_prior(sample: Sample, classes: Classes, power: float) -> float:
    """The prior's strength, from the odds that two neighbours in the guide are of one class."""
    own, beside = (classes.assign(values, power) for values in (sample.values, sample.values + sample.steps))
    differ = np.clip(np.average(own != beside, weights=sample.weights), 1e-6, 0.5)
    return float(np.clip(_PRIOR_PER_LOG_ODDS * np.log(1 / differ - 1), *_PRIOR_RANGE))


def relax(frame: Frame, energy: Energy, guide: np.ndarray, values: np.ndarray, m: float) -> SoftPartition:
    """Start from the memberships of the (C, size) `guide`, and sweep with the evidence of `values`."""
    neighbours, count = Neighbours.of(frame), len(energy.centers)
    centers, bonuses = np.ascontiguousarray(energy.centers, f32), energy.bonuses.astype(f32)
    labels, precision = np.zeros(frame.grid.size, np.uint8), 0.5 / energy.width**2
    sweeps = energy.sweeps if energy.prior else 0
    new = frame.zeros(count)
    old = frame.zeros(count) if sweeps else new

    def sweep(x: np.ndarray, weight: float, offsets: np.ndarray, *, last: bool) -> None:
        pull, written = neighbours.weights * f32(-energy.prior), labels if last else labels[:0]
        frame.run(_sweep, x, frame.valid, centers, bonuses, f32(weight), offsets, pull, old, new, written)

    if sweeps:
        sweep(guide, _GUIDE_PRECISION * precision, neighbours.offsets[:0], last=False)
    else:
        sweep(values, precision, neighbours.offsets[:0], last=True)
    for done in range(1, sweeps + 1):
        report(done / (sweeps + 1))
        old, new = new, old
        sweep(values, precision, neighbours.offsets, last=done == sweeps)
    return SoftPartition(labels, new, m)


@kernel
def _sweep(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    centers: np.ndarray,
    bonuses: np.ndarray,
    precision: np.float32,
    offsets: np.ndarray,
    pull: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    labels: np.ndarray,
) -> None:
    cost, least, total = np.empty((len(centers), BLOCK), f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        squared_distances(values, start, n, centers, cost)
        for i in range(n):
            least[i], total[i] = 3e38, 0
        for k in range(len(centers)):
            row, bonus = cost[k], bonuses[k]
            for i in range(n):
                row[i] = (row[i] - bonus) * precision
            add_neighbours(old[k], start, n, offsets, pull, row)
            for i in range(n):
                least[i] = fmin(least[i], row[i])
        for k in range(len(centers)):
            row, u = cost[k], new[k, start : start + n]
            for i in range(n):
                u[i] = exp(max(least[i] - row[i], f32(-60)))  # Smaller ones would slow the sums as denormals.
                total[i] += u[i]
        inside = valid[start : start + n]
        for i in range(n):
            total[i] = f32(inside[i]) / total[i]
        for k in range(len(centers)):
            u = new[k, start : start + n]
            for i in range(n):
                u[i] *= total[i]
        if labels.size:
            write_labels(cost, start, n, valid, labels)
