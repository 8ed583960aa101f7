"""The median of each object's values, also for an object that lies in several tiles.

``scipy.ndimage.median`` sorts all pixels, which takes several times as long as every other measurement.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
from ..runs import Runs

_LEVELS = 1 << 16  # So the median is exact for 16-bit images, and for objects of up to this many pixels.


class Histogram(NamedTuple):
    """The sorted, distinct values of part of an object, and how many pixels have each."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def pooled(cls, parts: "Sequence[Histogram]") -> "Histogram":
        values, index = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
        return cls(values, np.bincount(index, np.concatenate([part.counts for part in parts]))).limited()

    def limited(self) -> "Histogram":
        """With neighbouring values joined if there are too many, so that memory does not grow."""
        if len(self.values) <= _LEVELS:
            return self
        ranks = np.cumsum(self.counts) - self.counts / 2
        groups = (ranks * (_LEVELS / self.counts.sum())).astype(int)
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        counts = np.add.reduceat(self.counts, starts)
        return Histogram(np.add.reduceat(self.values * self.counts, starts) / counts, counts)

    @property
    def median(self) -> float:
        if not len(self.values):
            return np.nan
        ends = np.cumsum(self.counts)
        return float(self.values[np.searchsorted(ends, [(ends[-1] - 1) // 2, ends[-1] // 2], "right")].mean())


def object_medians(runs: Runs, channels: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each object and channel, the median of its finite values or, if it is `shared`, a `Histogram`."""
    medians = np.full((len(channels), len(shared)), np.nan)
    histograms = np.empty((len(shared), len(channels)), object)
    for channel, (values, starts) in enumerate(_values(runs, channels)):
        for k in np.flatnonzero(shared).tolist():
            distinct, counts = np.unique(values[starts[k] : starts[k + 1]], return_counts=True)
            histograms[k, channel] = Histogram(distinct.astype(float), counts).limited()
        _select_medians(values.astype(float), starts, np.flatnonzero(~shared), medians[channel])
    return medians.T, histograms


def _values(runs: Runs, channels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each channel, the finite values of one object after another, and where each object's begin."""
    if not len(channels):
        return
    z, y, first, stop = runs.spans.T
    ends = np.append(0, np.cumsum(stop - first, dtype=np.int64))
    places = np.repeat(np.ravel_multi_index((z, y, first), channels.shape[1:]) - ends[:-1], stop - first)
    places += np.arange(len(places))
    for channel in channels:
        values, starts = channel.ravel()[places], ends[runs.starts]
        if not (finite := np.isfinite(values)).all():
            values, starts = values[finite], np.append(0, np.cumsum(finite))[starts]
        yield values, starts


@kernel
def _select_medians(values: np.ndarray, starts: np.ndarray, objects: np.ndarray, medians: np.ndarray) -> None:
    """Quickselect, which reorders the values. Its inner loop has no branch, which noise would mislead."""
    for k in objects:
        first, stop = starts[k], starts[k + 1]
        low, high, middle, seed = first, stop, (first + stop) // 2, 1
        pivot, is_least = 0.0, False
        while high - low > 1:
            if not is_least:  # A scattered pivot, since the middle of an object is often its peak.
                seed = seed * 75 % 65537
                pivot = values[low + ((high - low) * (seed - 1) >> 16)]
            split = np.uint64(low)
            for i in range(np.uint64(low), np.uint64(high)):
                value = values[i]
                values[i], values[split] = values[split], value
                split += np.uint64((value < pivot) | (is_least & (value == pivot)))
            if middle < split and is_least:
                break
            is_least = np.int64(split) == low  # The next pass then takes the pivot's equals away.
            low, high = (low, np.int64(split)) if middle < split else (np.int64(split), high)
        if stop > first:
            before = values[first] if (stop - first) % 2 == 0 else values[middle]
            for i in range(first, middle):
                before = max(before, values[i])
            medians[k] = (before + values[middle]) / 2
