"""Classes along one line: exact cuts of the histogram under a few views of it, and the objective of each."""

from typing import NamedTuple

import numpy as np

from ..._arrays.frame import ABSENT
from ..._compute.fastmath import f32, i64, log, u64
from ..._compute.jit import kernel
from ..._compute.ranks import quantile
from .constants import K

_CELLS, _BINS = 1024, 64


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
    chosen, last, table, objective = plain, best, plain, least
    for turn in range(4):  # Twice for each end, since the first division finds the background better.
        darkest, before = turn < 2, table if turn % 2 else plain
        end = 0 if darkest else count - 1
        mean, unit = before[0, end], 1 / (knee * before[1, end])
        for i in range(len(values)):
            x = f32(((max(values[i], low) if darkest else min(values[i], high)) - mean) * unit)
            view[i] = np.copysign(log(abs(x) + np.sqrt(x * x + f32(1))), x)  # The inverse of sinh.
        cuts, moved = _cut(values, shares, view, count, parsimony)[0], False
        for k in range(count - 1):
            moved |= cuts[k] != last[k]
        if moved:
            last, (table, objective) = cuts, _describe(values, shares, cuts, floor, tails, parsimony)
        if turn % 2 and objective < least:
            best, chosen, least = cuts, table, objective
    return best, chosen, least


@kernel
def _cut(
    values: np.ndarray, shares: np.ndarray, view: np.ndarray, count: int, parsimony: float
) -> tuple[np.ndarray, float]:
    """The cuts, and the variance explained.

    They minimise the objective for normal classes of one variance, which a first pass for the least squared
    error finds. With fewer cells than classes, the last cut repeats.
    """
    n, classes = len(view), min(count, len(view))
    sums, mass, first, second = np.zeros((3, n + 1)), 0.0, 0.0, 0.0
    for i in range(n):
        x = view[i] - view[n // 2]
        mass, first, second = mass + shares[i], first + shares[i] * x, second + shares[i] * x * x
        sums[0, i + 1], sums[1, i + 1], sums[2, i + 1] = mass, first, second
    firsts, costs, variance = np.zeros(classes + 1, np.int64), np.zeros((3, n + 1)), 0.0
    firsts[classes] = n  # Of each class, its first cell.
    for again in range(1 + (parsimony > 0)):
        price = 2 * variance * parsimony
        if classes > 2:
            _divide_roughly(sums, view, price, firsts)
        # Each cut in turn goes to the best of all cells, so that the bins leave no trace in the result.
        turn = settled = 0
        while settled < classes - 1 and turn < 4 * classes:
            k = 1 + turn % (classes - 1)
            start, stop = firsts[k - 1] + 1, firsts[k + 1]
            _add_class(sums, start, stop, start - 1, price, costs[0], costs[1])
            best = _find(
                costs[2], start, stop, _add_class(sums, start, stop, stop, price, costs[1], costs[2])
            )
            firsts[k], settled, turn = best, 1 + settled * (best == firsts[k]), turn + 1
        for k in range(0 if again else classes):
            variance += _add_class(sums, firsts[k], firsts[k] + 1, firsts[k + 1], price, costs[0], costs[1])
    cuts = np.zeros(count - 1)
    for k in range(1, count):
        after = min(firsts[min(k, classes)], n - 1)
        cuts[k - 1] = (values[max(after - 1, 0)] + values[after]) / 2
    return cuts, 1 - max(variance, 0.0) / max(second - first * first, 1e-300)


@kernel
def _divide_roughly(cells: np.ndarray, view: np.ndarray, price: float, firsts: np.ndarray) -> None:
    """Fill in `firsts` by dynamic programming, over about _BINS even steps of the view or else all cells."""
    n, classes = len(view), len(firsts) - 1
    density = max(_BINS, 4 * classes) / max(view[n - 1] - view[0], 1e-30)
    places, edges, every = np.zeros(n + 1, np.int64), 0, False
    while edges < classes:
        edges = 1
        for i in range(1, n):
            places[edges] = i
            edges += every | (int((view[i] - view[0]) * density) > int((view[i - 1] - view[0]) * density))
        places[edges], every = n, True
    # Row k has the least cost of k classes up to each place, and the last row is for scratch.
    sums, least = np.zeros((3, edges + 1)), np.zeros((classes + 1, edges + 1))
    for i in range(edges + 1):
        sums[0, i], sums[1, i], sums[2, i] = cells[0, places[i]], cells[1, places[i]], cells[2, places[i]]
    costs, j = least[classes], edges
    _add_class(sums, i64(1), edges + 1, i64(0), price, least[0], least[1])
    for k in range(2, classes):
        fewer = least[k - 1]
        for end in range(k, edges + 1):
            least[k, end] = _add_class(sums, k - 1, end, end, price, fewer, costs)
    for k in range(classes - 1, 0, -1):
        j = _find(costs, k, j, _add_class(sums, k, j, j, price, least[k], costs))
        firsts[k] = places[j]


@kernel
def _add_class(
    sums: np.ndarray, start: int, stop: int, end: int, price: float, before: np.ndarray, costs: np.ndarray
) -> float:
    """At each place from `start` to `stop`, the cost `before` and that of a class from there to `end`.

    `sums` run over the shares, and their products with the view and its square. Returns the least cost.
    """
    lowest = 1e300
    for place in range(start, stop):
        i = u64(place)
        mass, first = max(abs(sums[0, end] - sums[0, i]), 1e-14), sums[1, end] - sums[1, i]
        cost = before[i] + abs(sums[2, end] - sums[2, i]) - first * first / mass
        if price:
            cost -= price * mass * log(f32(mass))
        costs[i], lowest = cost, min(lowest, cost)
    return lowest


@kernel
def _find(costs: np.ndarray, start: int, stop: int, lowest: float) -> int:
    while start < stop - 1 and costs[u64(start)] > lowest:
        start += 1
    return start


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
