"""Starting centres. Every way is deterministic, and none touches the global random state."""

import numpy as np

from .._compute.jit import kernel
from .base import Solver, Stopping
from .points import Points

# Counts are raised to this power, so that a rare but distinct class weighs about as much as a common one.
_TEMPER = 0.25
_CANDIDATES = 128
_EXCHANGES = 8


def starting_centers(solver: Solver, n_clusters: int, init: str, stopping: Stopping) -> list[np.ndarray]:
    """One or two sets of (c, C) centres. The fit that ends on the lowest objective is kept."""
    cells = solver.cells()
    if len(cells.weights) < n_clusters:  # Filtering or binning has merged values that the image tells apart.
        frame = solver.frame
        values, counts = np.unique(frame.data[:, frame.valid > 0], axis=1, return_counts=True)
        return [spread(cells.like(values, counts), n_clusters, merge=False)]
    if init == "peaks":
        from .peaks import find_peaks

        return [spread(cells, n_clusters, fixed=find_peaks(solver.frame)[:n_clusters])]
    default = spread(cells, n_clusters)
    if init == "fireworks":
        from .fireworks import search

        found = search(cells, default, stopping)
        return [default] if found is None else [found, default]
    return [default]


def spread(
    cells: Points, n_clusters: int, *, fixed: np.ndarray | None = None, merge: bool = True
) -> np.ndarray:
    """Centres that cover the intensities: k-medoids on the tempered histogram, beside any `fixed`."""
    values, counts = cells.values.T.astype(float), cells.weights.astype(float)
    if merge and values.shape[1] == 1:
        values, counts = _merge(values, counts, n_clusters)
    candidates = values if len(values) <= _CANDIDATES else values[_far_apart(values, _CANDIDATES)]
    # A lone pixel is not tempered upwards: it stays one pixel among many.
    weights = counts / (counts + 1e-4 * counts.sum()) ** (1 - _TEMPER)
    kept = 0 if fixed is None else len(fixed)
    if fixed is not None:
        candidates = np.concatenate([fixed, candidates])
    chosen = np.arange(n_clusters)
    _medoids(np.ascontiguousarray(candidates), np.ascontiguousarray(values.T), weights, kept, chosen)
    centers = candidates[chosen]
    return centers[centers.sum(axis=1).argsort(kind="stable")]


@kernel
def _medoids(
    candidates: np.ndarray, values: np.ndarray, weights: np.ndarray, kept: int, chosen: np.ndarray
) -> None:
    """Choose candidates one by one, then exchange each for the best beside the others until none changes.

    The first `kept` are chosen already, and stay.
    """
    n = len(weights)
    cost, nearest = np.zeros((len(candidates), n), np.float32), np.empty(n, np.float32)
    for j in range(len(candidates)):
        for channel in range(len(values)):
            row, x, v = cost[j], values[channel], candidates[j, channel]
            for i in range(n):
                row[i] += weights[i] * (x[i] - v) * (x[i] - v)
    for turn in range(1 + _EXCHANGES):
        changed = turn == 0
        for k in range(kept, len(chosen)):
            for i in range(n):
                nearest[i] = 1e38
            for other in range(len(chosen) if turn else k):
                if other != k:
                    row = cost[chosen[other]]
                    for i in range(n):
                        nearest[i] = min(nearest[i], row[i])
            best, least = kept, 1e300
            for j in range(kept, len(candidates)):
                row, total = cost[j], 0.0
                for i in range(n):
                    total += min(row[i], nearest[i])
                if total < least:
                    best, least = j, total
            changed |= best != chosen[k]
            chosen[k] = best
        if not changed:
            break


def _merge(values: np.ndarray, counts: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Ascending grey cells, merged into bins wide enough that their counts are not mostly noise."""
    grey = values[:, 0]
    bins = ((grey - grey[0]) * ((_CANDIDATES - 1) / max(grey[-1] - grey[0], 1e-12)) + 0.499).astype(int)
    total = np.bincount(bins, counts)
    used = total > 0
    if np.count_nonzero(used) < 2 * n_clusters:
        return values, counts
    return (np.bincount(bins, counts * grey)[used] / total[used])[:, None], total[used]


def _far_apart(values: np.ndarray, count: int) -> np.ndarray:
    """Indices of `count` rows, each as far as possible from those before it."""
    chosen = np.zeros(count, np.int64)
    _walk_apart(np.ascontiguousarray(values.T), chosen)
    return chosen


@kernel
def _walk_apart(columns: np.ndarray, chosen: np.ndarray) -> None:
    n = columns.shape[1]
    nearest, squares = np.empty(n), np.empty(n)
    for k in range(1, len(chosen)):
        for channel in range(len(columns)):
            x, v = columns[channel], columns[channel, chosen[k - 1]]
            for i in range(n):
                squares[i] = (squares[i] if channel else 0.0) + (x[i] - v) * (x[i] - v)
        farthest = -1.0
        for i in range(n):
            nearest[i] = min(nearest[i], squares[i]) if k > 1 else squares[i]
            if nearest[i] > farthest:
                chosen[k], farthest = i, nearest[i]
