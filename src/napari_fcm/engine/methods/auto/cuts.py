"""Classes along one line: exact cuts of the histogram under a few views of it, and the objective of each."""

from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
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
        middle = len(values) // 2
        median = np.partition(values, middle)[middle]
        counts, sums = _count(values, weights, median, values.min(), values.max())
        used = counts > 0
        return cls(sums[used] / counts[used], counts[used] / counts.sum())

    def quantiles(self, shares: tuple[float, ...]) -> np.ndarray:
        return np.interp(shares, np.cumsum(self.shares) - self.shares / 2, self.values)

    def described(self, cuts: np.ndarray, floor: float) -> Division:
        (means, spreads, shares), objective = _describe(
            *self, cuts, floor, K.tails, K.parsimony * (len(cuts) > 1)
        )
        return Division(cuts, means, spreads, shares, objective)

    def cut(self, view: np.ndarray, count: int, *, frugal: bool = True) -> tuple[np.ndarray, float]:
        """The best cuts when the cells lie at `view`, and the share of its variance that they explain.

        Unless they are `frugal`, they are Otsu's. So is a single cut, which parsimony would push into a tail.
        """
        after, explained = _cut(view, self.shares, count, K.parsimony * (frugal and count > 2))
        return (self.values[after - 1] + self.values[after]) / 2, explained

    def trimmed(self) -> np.ndarray:
        """A view in which the far tails, which may be debris, lie no further out than the rest."""
        return np.clip(self.values, *self.quantiles((K.trim, 1 - K.trim)))

    def divide(self, count: int, floor: float) -> Division:
        """The best of three ways to divide it.

        One is on the trimmed values. The others take the darkest or the brightest class for a background,
        beyond which things differ by factors and not by steps.
        """
        trimmed = self.trimmed()
        found = [self.described(self.cut(trimmed, count)[0], floor)]
        for end, limit in ((0, np.maximum), (-1, np.minimum)):
            division, values = found[0], limit(self.values, trimmed[end])
            for _ in range(2):
                view = np.arcsinh((values - division.means[end]) / (K.knee * division.spreads[end]))
                division = self.described(self.cut(view, count)[0], floor)
            found.append(division)
        return min(found, key=lambda division: division.objective)


@kernel
def _count(
    values: np.ndarray, weights: np.ndarray, median: np.float32, low: np.float32, high: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = np.zeros(_CELLS), np.zeros(_CELLS)
    below = np.sqrt(median - low)
    density = np.float32((_CELLS - 1) / (below + np.sqrt(high - median) + 1e-15))
    for i in range(len(values)):
        step = values[i] - median
        cell = np.uint32(max((below + np.copysign(np.sqrt(abs(step)), step)) * density, np.float32(0)))
        counts[cell] += weights[i]
        sums[cell] += np.float64(weights[i]) * values[i]
    return counts, sums


@kernel
def _cut(view: np.ndarray, shares: np.ndarray, count: int, parsimony: float) -> tuple[np.ndarray, float]:
    """The first cell of each class but the first, by dynamic programming, and the variance explained.

    It minimises the objective for normal classes of one variance, which a first pass for the least squared
    error finds. With fewer cells than classes, the last cut repeats.
    """
    n = len(view)
    # Running sums at the places where a cut may go: at most _BINS of them, or else between all cells.
    width = (view[n - 1] - view[0]) / (_BINS * count // 2 if count < 4 else max(_BINS, 4 * count))
    places, sums = np.zeros(n + 1, np.int64), np.zeros((3, n + 1))
    edges = 0
    for every in range(2):
        edges, mass, first, second = 0, 0.0, 0.0, 0.0
        for i in range(n):
            x = view[i] - view[n // 2]
            mass, first, second = mass + shares[i], first + shares[i] * x, second + shares[i] * x * x
            if i == n - 1 or every or view[i + 1] - view[places[edges]] > width:
                edges += 1
                places[edges], sums[0, edges], sums[1, edges], sums[2, edges] = i + 1, mass, first, second
        if edges >= count:
            break
    classes = min(count, edges)
    least, origin = np.zeros((classes, edges + 1)), np.zeros((classes, edges + 1), np.int64)
    variance = 0.0
    for again in range(2):
        price = 2 * variance * parsimony
        for k in range(classes):
            for j in range(edges if k == classes - 1 else k + 1, edges + 1):
                least[k, j] = 1e300
                for i in range(k, j if k else 1):
                    mass, first = max(sums[0, j] - sums[0, i], 1e-14), sums[1, j] - sums[1, i]
                    cost = sums[2, j] - sums[2, i] - first * first / mass + (least[k - 1, i] if k else 0.0)
                    if again and cost < least[k, j]:
                        cost -= price * mass * np.log(mass)
                    if cost < least[k, j]:
                        least[k, j], origin[k, j] = cost, i
        if not again:
            variance = max(least[classes - 1, edges], 0.0)
    after, j = np.zeros(count - 1, np.int64), edges
    for k in range(count - 1, 0, -1):
        if k < classes:
            j = origin[k, j]
        after[k - 1] = min(places[j], n - 1)
    return after, 1 - variance / max(sums[2, edges] - sums[1, edges] ** 2, 1e-300)


@kernel
def _describe(
    values: np.ndarray, shares: np.ndarray, cuts: np.ndarray, floor: float, tails: float, parsimony: float
) -> tuple[np.ndarray, float]:
    """Rows of means, spreads and shares for the classes between `cuts`, and their objective."""
    table, objective, stop = np.zeros((3, len(cuts) + 1)), 0.0, 0
    for k in range(len(cuts) + 1):
        start, mass = stop, 1e-300
        while stop < len(values) and (k == len(cuts) or values[stop] <= cuts[k]):
            mass += shares[stop]
            stop += 1
        mean, variance = values[min(start, len(values) - 1)], 1e30
        for _ in range(8):
            total, first, second = 1e-300, 0.0, 0.0
            for i in range(start, stop):
                step = values[i] - mean
                pull = shares[i] * (tails + 1) / (tails + step * step / variance)
                total, first, second = total + pull, first + pull * step, second + pull * step * step
            mean += first / total
            variance = max(second - first * first / total, 0.0) / total + floor * floor
        for i in range(start, stop):
            objective += shares[i] * (tails + 1) / 2 * np.log(1 + (values[i] - mean) ** 2 / variance / tails)
        objective += mass * (np.log(variance) / 2 - parsimony * np.log(mass))
        table[0, k], table[1, k], table[2, k] = mean, np.sqrt(variance), mass
    return table, objective
