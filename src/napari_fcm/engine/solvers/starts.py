"""Starting centres. Every way is deterministic, and none touches the global random state."""

import numpy as np

from .base import Solver, Stopping
from .points import Points

# Counts are raised to this power, so that a rare but distinct class weighs about as much as a common one.
_TEMPER = 0.25
_CANDIDATES = 128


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
    candidates = values[_far_apart(values, _CANDIDATES)]
    # A lone pixel is not tempered upwards: it stays one pixel among many.
    weights = counts / (counts + 1e-4 * counts.sum()) ** (1 - _TEMPER)

    def cost_of(centers: np.ndarray) -> np.ndarray:
        squares = sum((c[:, None] - x) ** 2 for c, x in zip(centers.T, values.T, strict=True))
        return (weights * squares).astype(np.float32)

    fixed = values[:0] if fixed is None else fixed
    cost, base = cost_of(candidates), cost_of(fixed).min(axis=0, initial=np.inf)
    chosen: list[int] = []

    def best_beside(others: list[int]) -> int:
        nearest = np.minimum(base, cost[others].min(axis=0, initial=np.inf))
        return int(np.minimum(cost, nearest).sum(axis=1).argmin())

    while len(chosen) + len(fixed) < n_clusters:
        chosen.append(best_beside(chosen))
    for _ in range(8):
        before = list(chosen)
        for k in range(len(chosen)):
            chosen[k] = best_beside(chosen[:k] + chosen[k + 1 :])
        if chosen == before:
            break
    centers = np.concatenate([fixed, candidates[chosen]])
    return centers[np.argsort(centers.sum(axis=1), kind="stable")]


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
    """Indices of at most `count` rows, each as far as possible from those before it."""
    if len(values) <= count:
        return np.arange(len(values))
    columns = np.ascontiguousarray(values.T)
    chosen, nearest = [0], np.full(len(values), np.inf)
    while len(chosen) < count:
        np.minimum(nearest, ((columns - columns[:, chosen[-1], None]) ** 2).sum(axis=0), out=nearest)
        chosen.append(int(nearest.argmax()))
    return np.array(chosen)
