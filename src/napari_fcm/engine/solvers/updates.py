"""The two FCM updates on one block of pixels, shared by every solver: U(D) and V(z).

Blocks are (classes, pixels) arrays with the pixels in the inner loop, which is what LLVM vectorises.
"""

from typing import NamedTuple

import numpy as np

from .._compute.blocks import BLOCK
from .._compute.fastmath import f32, fmax, fmin, raise_to
from .._compute.jit import kernel
from .distances import GAUSSIAN, Metric

# A block's distances, costs and memberships; the last have two more rows, as scratch.
Work = tuple[np.ndarray, np.ndarray, np.ndarray]


class Goal(NamedTuple):
    """What a pass over the pixels is to make. An empty array stands for one that is not given or wanted."""

    valid: np.ndarray
    weights: np.ndarray
    m: float
    fitting: bool  # Whether to add up the sums for new centres.
    labels: np.ndarray
    memberships: np.ndarray
    first: int  # The flat index at which `memberships` start.


_TINY = f32(1e-15)  # A distance below float32's resolution: a pixel on a centre belongs to it wholly.


@kernel
def _fuzzify(cost: np.ndarray, n: int, m: float, u: np.ndarray) -> None:
    """Write U(cost) to ``u[:c, :n]``. Row c of `u` is scratch."""
    c = len(cost)
    total = u[c]
    if m == 2:
        for i in range(n):
            total[i] = 0
        for k in range(c):
            d, row = cost[k], u[k]
            for i in range(n):
                row[i] = f32(1) / max(d[i], _TINY)
                total[i] += row[i]
    else:
        # Ratios to the smallest cost lie in 0..1, so no power overflows.
        for i in range(n):
            total[i] = 1e30
        for k in range(c):
            d = cost[k]
            for i in range(n):
                total[i] = fmin(total[i], max(d[i], _TINY))
        for k in range(c):
            d, row = cost[k], u[k]
            for i in range(n):
                row[i] = min(total[i] / max(d[i], _TINY), f32(1))
            raise_to(row[:n], min(1 / (m - 1), 1e5))
        for i in range(n):
            total[i] = 0
        for k in range(c):
            row = u[k]
            for i in range(n):
                total[i] += row[i]
    for i in range(n):
        total[i] = f32(1) / total[i]
    for k in range(c):
        row = u[k]
        for i in range(n):
            row[i] *= total[i]


@kernel
def load_weights(valid: np.ndarray, weights: np.ndarray, start: int, n: int, out: np.ndarray) -> None:
    """How much each pixel of a block counts in a fit."""
    if weights.size:
        given = weights[start : start + n]
        for i in range(n):
            out[i] = given[i]
    else:
        inside = valid[start : start + n]
        for i in range(n):
            out[i] = inside[i]


@kernel
def _accumulate(
    values: np.ndarray, start: int, n: int, m: float, damping: np.float32, work: Work, sums: np.ndarray
) -> None:
    """Add a block to the (c, C + 2) sums: Σ w z per channel, Σ w, and the objective Σ u^m cost.

    w is u^m (1 − damping·distance), times the pixel's weight, which is in the last row of the memberships.
    """
    distance, cost, u = work
    c, channels = len(cost), len(values)
    kept, weight = u[c], u[c + 1]
    for k in range(c):
        root, d, own, x = u[k], cost[k], distance[k], values[0, start : start + n]
        if m != 2:
            for i in range(n):
                kept[i] = root[i]
            raise_to(kept[:n], m)
        else:
            for i in range(n):
                kept[i] = root[i] * root[i]
        first, total, objective = f32(0), f32(0), f32(0)
        for i in range(n):
            w = kept[i] * weight[i]
            objective += w * d[i]
            w *= max(f32(1) - damping * own[i], f32(0))
            total += w
            first += w * x[i]
            kept[i] = w
        sums[k, 0] += first
        sums[k, channels] += total
        sums[k, channels + 1] += objective
        for channel in range(1, channels):
            x = values[channel, start : start + n]
            moment = f32(0)
            for i in range(n):
                moment += kept[i] * x[i]
            sums[k, channel] += moment


@kernel
def add_neighbours(
    source: np.ndarray, start: int, n: int, offsets: np.ndarray, weights: np.ndarray, row: np.ndarray
) -> None:
    """``row[i] += Σ_j weights[j] · source[start + i + offsets[j]]``, for a symmetric window and weights."""
    pairs = len(offsets) // 2
    whole = pairs - pairs % 4
    for j in range(0, whole, 4):  # Eight neighbours a pass: loading and storing the row costs as much as one.
        a, b = source[start + offsets[j] :], source[start - offsets[j] :]
        c, d = source[start + offsets[j + 1] :], source[start - offsets[j + 1] :]
        e, f = source[start + offsets[j + 2] :], source[start - offsets[j + 2] :]
        g, h = source[start + offsets[j + 3] :], source[start - offsets[j + 3] :]
        p, q, r, s = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(n):
            row[i] += p * (a[i] + b[i]) + q * (c[i] + d[i]) + r * (e[i] + f[i]) + s * (g[i] + h[i])
    for j in range(whole, pairs):
        a, b, p = source[start + offsets[j] :], source[start - offsets[j] :], weights[j]
        for i in range(n):
            row[i] += p * (a[i] + b[i])


@kernel
def write_labels(cost: np.ndarray, start: int, n: int, valid: np.ndarray, labels: np.ndarray) -> None:
    """Label a block by its least cost. Spoils ``cost[0]``."""
    best, winner = cost[0], np.empty(n, f32)
    for i in range(n):
        winner[i] = 1
    for k in range(1, len(cost)):
        d, label = cost[k], f32(k + 1)
        for i in range(n):
            winner[i] = fmax(winner[i], label if d[i] < best[i] else f32(0))
            best[i] = fmin(best[i], d[i])
    inside, out = valid[start : start + n], labels[start : start + n]
    for i in range(n):
        out[i] = np.int32(winner[i]) * inside[i]


@kernel
def make_work(c: int) -> Work:
    return np.empty((c, BLOCK), f32), np.empty((c, BLOCK), f32), np.empty((c + 2, BLOCK), f32)


@kernel
def deliver(
    values: np.ndarray, start: int, n: int, metric: Metric, work: Work, goal: Goal, sums: np.ndarray
) -> None:
    """From a block's costs, make what `goal` asks for. Except for labels, `work` keeps the memberships."""
    valid, weights, m, fitting, labels, memberships, first = goal
    _, cost, u = work
    if labels.size:
        write_labels(cost, start, n, valid, labels)
        return
    _fuzzify(cost, n, m, u)
    inside = valid[start : start + n]
    for k in range(len(memberships)):
        row, target = u[k], memberships[k, start - first :]
        for i in range(n):
            target[i] = row[i] * f32(inside[i])
    if fitting:
        load_weights(valid, weights, start, n, u[len(cost) + 1])
        _accumulate(values, start, n, m, f32(metric.kind == GAUSSIAN), work, sums)
