"""Memberships under a spatial prior: entropy-regularised FCM, by mean-field sweeps of a Potts model."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.blocks import BLOCK, cut_blocks, run_blocks
from ..._compute.fastmath import exp, f32, fmin, u64
from ..._compute.jit import kernel
from ..._compute.progress import report
from ...filters.blur import blur
from ...solvers.updates import write_labels

NO_PRIORS = np.zeros((0, 0), f32)


@dataclass(frozen=True)
class Energy:
    """E_k = ½‖W_k (x − v_k)‖² − prior · (the blurred memberships of k), with x held within `box`."""

    means: np.ndarray  # (c, D).
    whitening: np.ndarray  # (c, D, D).
    box: np.ndarray  # (2, D).
    prior: float
    reach: float  # The standard deviation of the blur, in pixel sizes.
    sweeps: int


def relax(
    frame: Frame,
    energy: Energy,
    guide: np.ndarray,
    values: np.ndarray,
    trust: np.ndarray,
    log_priors: np.ndarray,
    u: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and (c, size) memberships: those of the (D, size) `guide`, swept with the `values`.

    The (size,) `trust` weighs each pixel's own evidence. It and the (c, size) `log_priors` may be empty.
    The memberships go into `u`, which may hold anything finite at the frame's pixels, but 0 outside a mask.
    """
    terms = [np.ascontiguousarray(array, f32) for array in (energy.means, energy.whitening, energy.box)]
    labels, sweep = (
        np.zeros(frame.grid.size, np.uint8),
        _sweep_two if energy.means.shape == (2, 1) else _sweep,
    )
    sweeps = energy.sweeps if energy.prior else 0
    # The blur spreads into the gutters and out of the mask, and must not come back from there.
    blocks = cut_blocks(frame.grid.start, frame.grid.stop) if frame.inside is None else frame.blocks
    for done in range(sweeps + 1):
        report(done / (sweeps + 1))
        for k in range(len(u) - 1 if done else 0):
            blur(frame, u[k], energy.reach)
        x, written = guide if sweeps and not done else values, labels if done == sweeps else labels[:0]
        prior = f32(energy.prior if done else 0)
        run_blocks(sweep, blocks, x, frame.valid, *terms, trust, log_priors, prior, u, written)
        if done and frame.inside is not None:
            u[:-1] *= frame.valid
    return labels, u


@kernel
def _sweep_two(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
    box: np.ndarray,
    trust: np.ndarray,
    log_priors: np.ndarray,
    prior: np.float32,
    u: np.ndarray,
    labels: np.ndarray,
) -> None:
    """`_sweep` for two classes on a line, where a logistic function does it in a quarter of the time."""
    odds, low, high = np.empty(BLOCK, f32), box[0, 0], box[1, 0]
    mean_a, mean_b, unit_a, unit_b = means[0, 0], means[1, 0], whitening[0, 0, 0], whitening[1, 0, 0]
    for block in range(len(blocks)):
        start, n = u64(blocks[block, 0]), u64(blocks[block, 1])
        for i in range(n):
            x = min(max(values[0, start + i], low), high)
            a, b = unit_a * (x - mean_a), unit_b * (x - mean_b)
            odds[i] = (b - a) * (b + a) * f32(0.5)
        for i in range(n if len(trust) else u64(0)):
            odds[i] *= trust[start + i]
        for i in range(n if len(log_priors) else u64(0)):
            odds[i] += log_priors[0, start + i] - log_priors[1, start + i]
        for i in range(n):
            lead, inside = odds[i] + prior * u[0, start + i], f32(valid[start + i])
            odds[i] = np.copysign(exp(max(-abs(lead), f32(-40))), lead)  # Those against the likelier class.
            u[0, start + i] = (np.copysign(f32(1), lead) - odds[i]) * inside / (f32(1) + abs(odds[i]))
        for i in range(n if len(labels) else u64(0)):
            likelier, second = f32(valid[start + i]) / (f32(1) + abs(odds[i])), odds[i] < 0
            other = likelier * abs(odds[i])
            u[0, start + i], u[1, start + i] = (other, likelier) if second else (likelier, other)
            labels[start + i] = valid[start + i] << second


@kernel
def _sweep(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
    box: np.ndarray,
    trust: np.ndarray,
    log_priors: np.ndarray,
    prior: np.float32,
    u: np.ndarray,
    labels: np.ndarray,
) -> None:
    """One update. Only differences between classes count, so until the `labels` are wanted each row of `u`
    holds its lead over the last class, and one row less needs blurring.
    """
    classes, size = means.shape
    cost, odds = np.empty((classes, BLOCK), f32), np.empty((classes, BLOCK), f32)
    held, rows = np.empty((size, BLOCK), f32), np.empty((4, BLOCK), f32)
    least, total, half, along = rows[0], rows[1], rows[2], rows[3]
    for b in range(len(blocks)):
        start, n = u64(blocks[b, 0]), u64(blocks[b, 1])
        for d in range(size):
            low, high = box[0, d], box[1, d]
            for i in range(n):
                held[d, i] = min(max(values[d, start + i], low), high)
        for i in range(n):
            least[i], total[i], half[i] = 3e38, 0, 0.5
        for i in range(n if len(trust) else u64(0)):
            half[i] *= trust[start + i]
        for k in range(classes):
            # The last class has no lead, and its row is left alone, which spares the memory.
            votes, pull = min(k, classes - 2), prior * f32(k < classes - 1)
            mean, factor = means[k, 0], whitening[k, 0, 0] * f32(size == 1)
            for i in range(n):
                gap = factor * (held[0, i] - mean)
                cost[k, i] = half[i] * gap * gap - pull * u[votes, start + i]
            for j in range(size if size > 1 else 0):
                for i in range(n):
                    along[i] = 0
                for d in range(size):
                    mean, factor = means[k, d], whitening[k, j, d]
                    for i in range(n):
                        along[i] += factor * (held[d, i] - mean)
                for i in range(n):
                    cost[k, i] += half[i] * along[i] * along[i]
            for i in range(n if len(log_priors) else u64(0)):
                cost[k, i] -= log_priors[k, start + i]
            for i in range(n):
                least[i] = fmin(least[i], cost[k, i])
        for k in range(classes):
            for i in range(n):  # Smaller odds would slow the sums as denormals.
                odds[k, i] = exp(max(least[i] - cost[k, i], f32(-40)))
                total[i] += odds[k, i]
        for i in range(n):
            total[i] = f32(valid[start + i]) / total[i]
        lead = f32(len(labels) == 0)
        for k in range(classes - (len(labels) == 0)):
            for i in range(n):
                u[k, start + i] = (odds[k, i] - lead * odds[classes - 1, i]) * total[i]
        if len(labels):
            write_labels(cost, blocks[b, 0], blocks[b, 1], valid, labels)
