"""The best way to cut a histogram into classes, found exactly by dynamic programming."""

import numpy as np

_BINS = 96
_FORBIDDEN = 1e30


def best_cuts(
    values: np.ndarray, weights: np.ndarray, n_classes: int, temper: float = 1.0, valleys: float = 0.0
) -> np.ndarray | None:
    """The thresholds that divide (n,) weighted `values` best; None if they fill too few bins.

    The cost is the squared error within classes, relative to its least possible value, plus `valleys` times
    the share of pixels within about a class's spread of a threshold. For the squared error the counts are
    raised to the power `temper`, which gives rare classes a say.
    """
    bins, low = max(_BINS, 4 * n_classes), float(values.min())
    width = (float(values.max()) - low) / (bins - 1)
    if width < 1e-12:
        return None
    counts = np.bincount(((values - low) / width + 0.4999).astype(np.intp), weights, bins)
    if np.count_nonzero(counts) < n_classes:
        return None
    shares = counts / counts.sum()
    tempered = shares / (shares + 1e-5) ** (1 - temper)
    cost = _squared_errors(tempered / tempered.sum())
    cuts, least = _cheapest_path(cost, n_classes)
    if valleys and least > 1e-9:
        spread, edges = np.sqrt(least), np.arange(bins + 1) - 0.5
        window = np.exp(-0.5 * ((edges[:, None] - np.arange(bins)) / max(0.2 * spread, 0.6)) ** 2)
        density = window @ shares / window.sum(axis=1)
        cuts, _ = _cheapest_path(cost / least + valleys * spread * density, n_classes)
    return low + (cuts - 0.5) * width


def _squared_errors(counts: np.ndarray) -> np.ndarray:
    """At [i, j], the squared error of one class that holds bins i to j - 1."""
    level = np.arange(len(counts))
    sums = (
        np.append(0, np.cumsum(terms)) for terms in (counts > 0, counts, counts * level, counts * level**2)
    )
    filled, mass, first, second = (running - running[:, None] for running in sums)
    return np.where(filled > 0, np.maximum(second - first**2 / np.maximum(mass, 1e-14), 0), _FORBIDDEN)


def _cheapest_path(cost: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
    """The inner stops of the cheapest way from the first edge to the last in `steps` steps, and its cost."""
    best, origins = cost[0], []
    for _ in range(steps - 1):
        ways = best[:, None] + cost
        origins.append(ways.argmin(axis=0))
        best = ways.min(axis=0)
    stops = [len(cost) - 1]
    for origin in reversed(origins):
        stops.append(origin[stops[-1]])
    return np.array(stops[:0:-1]), float(best[-1])
