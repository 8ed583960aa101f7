"""Classes along one line: exact cuts of the histogram under a few views of it, and the objective of each."""

from typing import NamedTuple

import numpy as np

from ..._arrays.frame import ABSENT
from ..._compute.fastmath import f32, log, u64
from ..._compute.jit import kernel
from ..._compute.ranks import quantile
from .constants import K

_CELLS, _BINS = 1024, 96


class Division(NamedTuple):
    """Classes in rising order."""

    cuts: np.ndarray  # (c - 1,).
    means: np.ndarray  # (c,): of Student's t, as are the spreads.
    spreads: np.ndarray
    shares: np.ndarray
    objective: float


class Histogram(NamedTuple):
    """The occupied cells, ascending."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Histogram":
        """Cells are finest about the median, so that far debris does not crowd the rest into a few."""
        return cls(*_count(values, weights, quantile(values, ABSENT, 0.5)))

    def quantiles(self, shares: tuple[float, ...]) -> np.ndarray:
        return np.array([_interpolated(*self, share) for share in shares])

    def described(self, cuts: np.ndarray, floor: float) -> Division:
        table, objective = _describe(*self, cuts, floor, K.tails, K.parsimony * (len(cuts) > 1))
        return Division(cuts, table[0], table[1], table[2], objective)

    def cut(self, view: np.ndarray, count: int, *, frugal: bool = True) -> tuple[np.ndarray, float]:
        """The best cuts when the cells lie at `view`, and the share of its variance that they explain.

        Unless they are `frugal`, they are Otsu's. So is a single cut, which parsimony would push into a tail.
        """
        return _cut(*self, view, count, K.parsimony * (frugal and count > 2))

    def trimmed(self) -> np.ndarray:
        """A view in which the far tails, which may be debris, lie no further out than the rest."""
        low, high = _interpolated(*self, K.trim), _interpolated(*self, 1 - K.trim)
        return np.minimum(np.maximum(self.values, low), high)

    def divide(self, count: int, floor: float) -> Division:
        """The best of three ways to divide it.

        One is on the trimmed values. The others take the darkest or the brightest class for a background,
        beyond which things differ by factors and not by steps.
        """
        cuts, table, objective = _divide(
            *self, count, floor, K.trim, K.knee, K.tails, K.parsimony * (count > 2)
        )
        return Division(cuts, table[0], table[1], table[2], objective)


@kernel
def _count(values: np.ndarray, weights: np.ndarray, median: np.float32) -> tuple[np.ndarray, np.ndarray]:
    low = high = median
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    cells, counts, sums = np.empty(len(values), np.int32), np.zeros(_CELLS), np.zeros(_CELLS)
    below = np.sqrt(median - low)
    density = f32((_CELLS - 1) / (below + np.sqrt(high - median) + 1e-15))
    for i in range(len(values)):
        step = values[i] - median
        cells[i] = max((below + np.copysign(np.sqrt(abs(step)), step)) * density, f32(0))
    total, used = 0.0, 0
    for i in range(len(values)):
        counts[u64(cells[i])] += weights[i]
        sums[u64(cells[i])] += np.float64(weights[i]) * values[i]
        total += weights[i]
    for cell in range(_CELLS):
        count = counts[cell]
        sums[u64(used)], counts[u64(used)] = sums[cell], count
        used += count > 0
    for cell in range(used):
        sums[cell], counts[cell] = sums[cell] / counts[cell], counts[cell] / total
    return sums[:used], counts[:used]


@kernel
def _interpolated(values: np.ndarray, shares: np.ndarray, share: float) -> float:
    """A quantile, with each cell's value at the middle of its share."""
    reached = shares[0] / 2
    for i in range(1, len(values)):
        step = (shares[i - 1] + shares[i]) / 2
        if reached + step > share:
            return values[i - 1] + (values[i] - values[i - 1]) * max(share - reached, 0.0) / step
        reached += step
    return values[len(values) - 1]


@kernel
def _divide(
    values: np.ndarray,
    shares: np.ndarray,
    count: int,
    floor: float,
    trim: float,
    knee: float,
    tails: float,
    parsimony: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    low, high = _interpolated(values, shares, trim), _interpolated(values, shares, 1 - trim)
    view = np.zeros(len(values))
    for i in range(len(values)):
        view[i] = min(max(values[i], low), high)
    best = _cut(values, shares, view, count, parsimony)[0]
    plain, least = _describe(values, shares, best, floor, tails, parsimony)
    chosen = table = plain
    for turn in range(4):  # Twice for each end, since the first division finds the background better.
        darkest, before = turn < 2, table if turn % 2 else plain
        end = 0 if darkest else count - 1
        mean, unit = before[0, end], 1 / (knee * before[1, end])
        for i in range(len(values)):
            x = f32(((max(values[i], low) if darkest else min(values[i], high)) - mean) * unit)
            view[i] = np.copysign(log(abs(x) + np.sqrt(x * x + f32(1))), x)  # The inverse of sinh.
        cuts = _cut(values, shares, view, count, parsimony)[0]
        table, objective = _describe(values, shares, cuts, floor, tails, parsimony)
        if turn % 2 and objective < least:
            best, chosen, least = cuts, table, objective
    return best, chosen, least


@kernel
def _cut(
    values: np.ndarray, shares: np.ndarray, view: np.ndarray, count: int, parsimony: float
) -> tuple[np.ndarray, float]:
    """The cuts, by dynamic programming, and the variance explained.

    It minimises the objective for normal classes of one variance, which a first pass for the least squared
    error finds. With fewer cells than classes, the last cut repeats.
    """
    n = len(view)
    # Running sums at the places where a cut may go: at most _BINS of them, or else between all cells.
    width = (view[n - 1] - view[0]) / (_BINS * count // 2 if count < 4 else max(_BINS, 4 * count))
    sums, edges, middle = np.zeros((4, n + 1)), 0, view[n // 2]
    while edges < min(count, n):
        edges, mass, first, second, start = 0, 0.0, 0.0, 0.0, view[0]
        for i in range(n):
            x, following = view[i] - middle, min(i + 1, n - 1)
            mass, first, second = mass + shares[i], first + shares[i] * x, second + shares[i] * x * x
            if i == n - 1 or view[following] - start > width:
                edges, start = edges + 1, view[following]
                sums[0, edges], sums[1, edges], sums[2, edges] = mass, first, second
                sums[3, edges] = (values[max(following, 1) - 1] + values[following]) / 2
        width = -1e300
    sums[3, 0] = (values[0] + values[n - 1]) / 2
    classes, variance = min(count, edges), 0.0
    # Row k has the least cost of k classes up to each place, and the last row is for scratch.
    least, cuts = np.zeros((classes + 2, edges + 1)), np.zeros(count - 1)
    for again in range(1 + (parsimony > 0)):
        price = 2 * variance * parsimony
        for k in range(1, classes + 1):
            for j in range(edges if k == classes else k, edges + 1):
                least[k, j] = _last_class(sums, least, k, j, price)
        if not again:
            variance = max(least[classes, edges], 0.0)
    j = edges
    for k in range(count, 1, -1):
        if k <= classes:
            lowest, last, j = _last_class(sums, least, k, j, price), j - 1, k - 1
            while j < last and least[classes + 1, j] > lowest:
                j += 1
        cuts[k - 2] = sums[3, j]
    return cuts, 1 - variance / max(sums[2, edges] - sums[1, edges] ** 2, 1e-300)


@kernel
def _last_class(sums: np.ndarray, least: np.ndarray, k: int, j: int, price: float) -> float:
    """The least cost of `k` classes up to place `j`. The last row gets it for each start of the last."""
    lowest, costs = 1e300, least[len(least) - 1]
    for start in range(k - 1, j if k > 1 else 1):
        i = u64(start)
        mass, first = max(sums[0, j] - sums[0, i], 1e-14), sums[1, j] - sums[1, i]
        error = sums[2, j] - sums[2, i] - first * first / mass
        costs[i] = cost = least[k - 1, i] + error - price * mass * log(f32(mass))
        lowest = min(lowest, cost)
    return lowest


@kernel
def _describe(
    values: np.ndarray, shares: np.ndarray, cuts: np.ndarray, floor: float, tails: float, parsimony: float
) -> tuple[np.ndarray, float]:
    """Rows of means, spreads and shares for the classes between `cuts`, and their objective."""
    table, objective, stop = np.zeros((3, len(cuts) + 1)), 0.0, 0
    for k in range(len(cuts) + 1):
        start, mass, cut = stop, 1e-300, cuts[k] if k < len(cuts) else 1e300
        while stop < len(values) and values[u64(stop)] <= cut:
            mass += shares[u64(stop)]
            stop += 1
        mean, variance = values[min(start, len(values) - 1)], 1e30
        for _ in range(8):
            total, first, second, precision = 1e-300, 0.0, 0.0, 1 / variance
            for i in range(start, stop):
                step = values[u64(i)] - mean
                pull = shares[u64(i)] / (tails + step * step * precision)
                total, first, second = total + pull, first + pull * step, second + pull * step * step
            mean += first / total
            variance = max(second - first * first / total, 0.0) / total + floor * floor
        surprise, precision = 0.0, 1 / (variance * tails)
        for i in range(start, stop):
            surprise += shares[u64(i)] * log(f32(1 + (values[u64(i)] - mean) ** 2 * precision))
        objective += (tails + 1) / 2 * surprise + mass * (np.log(variance) / 2 - parsimony * np.log(mass))
        table[0, k], table[1, k], table[2, k] = mean, np.sqrt(variance), mass
    return table, objective
