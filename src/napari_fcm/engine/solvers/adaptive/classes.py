"""Each class's robust centre, spread and size, and the boundaries that follow from them."""

from dataclasses import dataclass

import numpy as np

from ..._compute.fastmath import f32, log
from ..._compute.jit import kernel
from ..base import Stopping
from .sample import Sample

ROUGHLY = Stopping(6, 1e-4)  # Enough to compare one hypothesis with another.


@dataclass(frozen=True)
class Classes:
    """A description of a labelled sample, in scaled units."""

    centers: np.ndarray  # (c, C).
    spreads: np.ndarray  # (c,): the mean distance of a class's purer pixels from its centre, outliers capped.
    shares: np.ndarray  # (c,).
    misfit: float = 0.0  # The negative log likelihood per pixel, under heavy-tailed classes.
    scatter: float = 0.0  # The mean log spread over all pixels: what removing a true field lowers.
    n_iter: int = 0
    converged: bool = True

    @classmethod
    def at(cls, centers: np.ndarray) -> "Classes":
        """Classes of equal spread and size."""
        return cls(centers, np.ones(len(centers)), np.full(len(centers), 1 / len(centers)))

    @property
    def separation(self) -> float:
        """The RMS distance of the pixels' centres from their mean."""
        return float(np.sqrt(self.shares @ ((self.centers - self.shares @ self.centers) ** 2).sum(axis=1)))

    def squared_gaps(self) -> np.ndarray:
        """The (c, c) squared distances between centres; infinite from a centre to itself."""
        gaps = ((self.centers[:, None] - self.centers) ** 2).sum(axis=2)
        np.fill_diagonal(gaps, np.inf)
        return gaps

    def bonuses(self, power: float) -> np.ndarray:
        """What to take off each class's squared distance, so that a broad class reaches further.

        The boundary between two adjacent classes then divides their gap in the ratio of ``spreads**power``.
        """
        gaps, reach = self.squared_gaps(), self.spreads**power
        bonus, done = np.zeros(len(gaps)), np.arange(len(gaps)) == 0
        while not done.all():  # Adjacent means joined in the minimum spanning tree.
            known, new = divmod(int(np.where(done[:, None] & ~done, gaps, np.inf).argmin()), len(gaps))
            part = min(max(reach[known] / (reach[known] + reach[new]), 0.05), 0.95)
            bonus[new], done[new] = bonus[known] + (1 - 2 * part) * gaps[known, new], True
        return bonus

    def assign(self, values: np.ndarray, power: float) -> np.ndarray:
        """The class, from 0, of each of (C, n) values."""
        return _nearest(values, np.ascontiguousarray(self.centers, float), self.bonuses(power))


def describe(
    sample: Sample, labels: np.ndarray, fallback: np.ndarray, stopping: Stopping = ROUGHLY
) -> Classes:
    """Measure the classes of a sample's `labels` (from 0). An empty class keeps its `fallback` centre."""
    centers = np.array(fallback, float, order="C")
    arguments = (
        sample.values,
        sample.weights,
        sample.slopes,
        labels,
        sample.floor,
        stopping.max_iter,
        stopping.tol,
    )
    table, n_iter, converged = _describe(*arguments, centers)
    mass, spreads, broad, surprise = table
    shares = mass / mass.sum()
    misfit = shares @ (np.log(spreads) - np.log(np.maximum(shares, 1e-300))) + surprise.sum() / mass.sum()
    return Classes(centers, spreads, shares, float(misfit), float(shares @ np.log(broad)), n_iter, converged)


@kernel
def _nearest(values: np.ndarray, centers: np.ndarray, bonus: np.ndarray) -> np.ndarray:
    labels = np.empty(values.shape[1], np.int64)
    for i in range(len(labels)):
        best, winner = 1e300, 0
        for k in range(len(centers)):
            cost = -bonus[k]
            for channel in range(len(values)):
                step = values[channel, i] - centers[k, channel]
                cost += step * step
            winner, best = k if cost < best else winner, min(cost, best)
        labels[i] = winner
    return labels


@kernel
def _describe(
    values: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    labels: np.ndarray,
    floor: float,
    max_iter: int,
    tol: float,
    centers: np.ndarray,
) -> tuple[np.ndarray, int, bool]:
    """Huber estimates of the `centers`, in place; rows of mass, pure spread, plain spread and surprise."""
    channels, size = values.shape
    table = np.zeros((4, len(centers)))
    x, rows = np.empty((channels, size), f32), np.empty((5, size), f32)
    weight, slope, pure, distance, pull = rows[0], rows[1], rows[2], rows[3], rows[4]
    n_iter, converged = 0, True
    for k in range(len(centers)):
        n = np.int64(0)
        for i in range(size):  # Gather the class, so that every later loop is vectorised.
            weight[n], slope[n] = weights[i], slopes[i]
            for channel in range(channels):
                x[channel, n] = values[channel, i]
            n += labels[i] == k
        table[1, k] = table[2, k] = floor
        if n == 0:
            continue
        mass, typical, pure_mass = f32(0), f32(1e-20), f32(0)
        for i in range(n):
            mass += weight[i]
            typical += weight[i] * slope[i]
        for i in range(n):
            steepness = slope[i] * mass / typical
            pure[i] = pull[i] = weight[i] / (
                (f32(1) + steepness * steepness) * (f32(1) + steepness * steepness)
            )
            pure_mass += pure[i]
        spread, move = f32(1e9), 1e9
        for update in range(max_iter):
            total, move = f32(0), 0.0 if update else 1e9
            for i in range(n):
                total += pull[i]
                distance[i] = 0
            for channel in range(channels):
                row, old, shift = x[channel], f32(centers[k, channel] if update else x[channel, 0]), f32(0)
                for i in range(n):
                    shift += pull[i] * (row[i] - old)
                center = old + shift / total
                centers[k, channel], move = center, max(move, float(abs(center - old)))
                for i in range(n):
                    distance[i] += (row[i] - center) * (row[i] - center)
            cap, total = f32(3) * spread, f32(0)
            for i in range(n):
                distance[i] = np.sqrt(distance[i])
                total += pure[i] * min(distance[i], cap)
            spread = max(total / pure_mass, f32(1e-9))
            for i in range(n):
                pull[i] = pure[i] * min(f32(1.5) * spread / (distance[i] + f32(1e-20)), f32(1))
            n_iter = max(n_iter, update + 1)
            if move <= tol:
                break
        converged &= move <= tol
        cap, spread = f32(4) * spread, f32(np.sqrt(spread * spread + floor * floor))
        broad = surprise = f32(0)
        for i in range(n):
            broad += weight[i] * min(distance[i], cap)
            far = distance[i] / spread
            surprise += weight[i] * f32(2.5) * log(f32(1) + f32(0.25) * far * far)  # Student's t, 4 degrees.
        broad /= mass
        table[0, k], table[1, k], table[3, k] = mass, spread, surprise
        table[2, k] = np.sqrt(broad * broad + floor * floor)
    return table, n_iter, converged
