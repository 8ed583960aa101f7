"""A fine histogram of one line of values: Otsu's threshold on it, and the classes between given cuts."""

from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import f32, log, u64
from ..._compute.jit import kernel
from .constants import K

CELLS = 1024
_SAMPLES = 1024  # For quantiles that need not be exact.

Span = tuple[np.float32, np.float32, np.float32]  # A low end, the median and a high end.


class Histogram(NamedTuple):
    """The occupied cells, ascending."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Histogram":
        return cls(*_count(values, weights, (values.min(), rough_quantiles(values)[1], values.max())))

    def quantiles(self, shares: tuple[float, ...]) -> np.ndarray:
        """With each cell's value at the middle of its share."""
        return np.interp(shares, self.shares.cumsum() - self.shares / 2, self.values)

    def described(self, cuts: np.ndarray, floor: float) -> np.ndarray:
        """Rows of means, spreads and shares of Student's t, for the classes between `cuts`."""
        return _describe(*self, cuts, floor, K.tails)[0]

    def explained(self) -> float:
        """The share of the variance, without the far tails, that Otsu's threshold explains."""
        return _otsu(*self, self.values.clip(*self.quantiles((K.trim, 1 - K.trim))))[1]

    def threshold(self, floor: float) -> np.ndarray:
        """The (1,) likeliest of Otsu's thresholds on a linear scale and on two compressed ones.

        Those take the dark or the bright class for a background, beyond which objects differ by factors
        and not by steps.
        """
        low, high = self.quantiles((K.trim, 1 - K.trim))
        return _threshold(*self, low, high, floor, K.knee, K.tails)


def rough_quantiles(values: np.ndarray) -> Span:
    """The ends without any debris, and between them the median. They are the same in reverse order."""
    every = 2 * len(values) // _SAMPLES + 1
    ranked = np.sort(np.concatenate([values[::every], values[::-every]]))
    trimmed = int(K.trim * len(ranked))
    return ranked[trimmed], (ranked[len(ranked) // 2] + ranked[~(len(ranked) // 2)]) / 2, ranked[~trimmed]


@kernel
def cell_layout(span: Span) -> tuple[np.float32, np.float32, np.float32]:
    """For `cell_of`. Cells are finest about the median, so that debris cannot crowd the rest together."""
    low, median, high = span
    below = np.sqrt(median - low)
    return median, below, f32((CELLS - 1) / (below + np.sqrt(high - median) + 1e-15))


@kernel
def cell_of(value: np.float32, layout: tuple[np.float32, np.float32, np.float32]) -> np.int32:
    median, below, density = layout
    place = (below + np.copysign(np.sqrt(abs(value - median)), value - median)) * density
    return np.int32(min(max(place, f32(0)), f32(CELLS - 1)))


@kernel
def _count(values: np.ndarray, weights: np.ndarray, span: Span) -> tuple[np.ndarray, np.ndarray]:
    layout = cell_layout(span)
    cells, counts, sums = np.empty(len(values), np.int32), np.zeros(CELLS), np.zeros(CELLS)
    for i in range(len(values)):
        cells[i] = cell_of(values[i], layout)
    total, used = 0.0, 0
    for i in range(len(values)):
        counts[u64(cells[i])] += weights[i]
        sums[u64(cells[i])] += np.float64(weights[i]) * values[i]
        total += weights[i]
    for cell in range(CELLS):
        count = counts[cell]
        sums[u64(used)], counts[u64(used)] = sums[cell], count
        used += count > 0
    for cell in range(used):
        sums[cell], counts[cell] = sums[cell] / counts[cell], counts[cell] / total
    return sums[:used], counts[:used]


@kernel
def _threshold(
    values: np.ndarray,
    shares: np.ndarray,
    low: float,
    high: float,
    floor: float,
    knee: float,
    tails: float,
) -> np.ndarray:
    scaled = np.zeros(len(values))
    for i in range(len(values)):
        scaled[i] = min(max(values[i], low), high)
    best = _otsu(values, shares, scaled)[0]
    linear, least = _describe(values, shares, best, floor, tails)
    for background in range(2):
        table = linear
        for _ in range(2):  # The first threshold finds the background better.
            mean, unit = table[0, background], 1 / (knee * table[1, background])
            for i in range(len(values)):
                x = f32(((min(values[i], high) if background else max(values[i], low)) - mean) * unit)
                scaled[i] = np.copysign(log(abs(x) + np.sqrt(x * x + f32(1))), x)  # The inverse of sinh.
            cut = _otsu(values, shares, scaled)[0]
            table, surprise = _describe(values, shares, cut, floor, tails)
        if surprise < least:
            best, least = cut, surprise
    return best


@kernel
def _otsu(values: np.ndarray, shares: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, float]:
    """The (1,) cut with the most variance between the `scaled` values of its sides, and that as a share."""
    mean = variance = mass = moment = most = 0.0
    for i in range(len(values)):
        mean += shares[i] * scaled[i]
    for i in range(len(values)):
        variance += shares[i] * (scaled[i] - mean) ** 2
    cut = values[:1].copy()
    for i in range(len(values) - 1):
        mass, moment = mass + shares[i], moment + shares[i] * (scaled[i] - mean)
        between = moment * moment / max(mass * (1 - mass), 1e-14)
        if between > most:
            most, cut[0] = between, (values[i] + values[i + 1]) / 2
    return cut, most / max(variance, 1e-300)


@kernel
def _describe(
    values: np.ndarray, shares: np.ndarray, cuts: np.ndarray, floor: float, tails: float
) -> tuple[np.ndarray, float]:
    """Rows of means, spreads and shares for the classes between `cuts`, and their negative log-likelihood."""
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
        objective += (tails + 1) / 2 * surprise + mass * np.log(variance) / 2
        table[0, k], table[1, k], table[2, k] = mean, np.sqrt(variance), mass
    return table, objective
