"""Memberships and partial volumes, from what the last sweep left."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.geometry import Grid
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from ...solvers.partition import Partition


@dataclass
class SoftPartition(Partition):
    """Memberships in proportion to exp(−E / (m − 1))."""

    labels: np.ndarray
    posterior: np.ndarray  # (c, size): the memberships for m = 2.
    m: float
    values: np.ndarray  # (D, size), on which a class's pure pixels lie at its mean.
    means: np.ndarray  # (c, D).
    metric: np.ndarray  # (D, D): the inverse of the classes' pooled covariance.
    grid: Grid

    def memberships(self, start: int, stop: int) -> np.ndarray:
        u = self.posterior[:, start:stop]
        if self.m == 2:
            return u
        u = (u / np.maximum(u.max(axis=0), f32(1e-30))) ** f32(1 / (self.m - 1))
        return u / np.maximum(u.sum(axis=0), f32(1))

    def fractions(self, start: int, stop: int) -> np.ndarray:
        """A pixel beside another class is a mixture of the two, in the proportion that gives its value."""
        gaps = self.means - self.means[:, None]
        pulls = gaps @ self.metric
        pulls /= np.maximum((pulls * gaps).sum(axis=2, keepdims=True), 1e-30)
        out = np.zeros((len(self.means), stop - start), f32)
        offsets = self.grid.window(1).offsets
        _unmix(self.values, self.labels, offsets, self.means.astype(f32), pulls.astype(f32), start, out)
        return out


@kernel
def _unmix(
    values: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    means: np.ndarray,
    pulls: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    for i in range(out.shape[1]):
        at = start + i
        own = np.int64(labels[at]) - 1
        if own < 0:
            continue
        partner, most, tried = own, f32(0), own
        for offset in offsets:
            other = np.int64(labels[at + offset]) - 1
            if other >= 0 and other != own and other != tried:
                tried, share = other, f32(0)
                for d in range(len(values)):
                    share += pulls[own, other, d] * (values[d, at] - means[own, d])
                if share > most:
                    partner, most = other, min(share, f32(1))
        out[partner, i] = most
        out[own, i] = f32(1) - most
