"""Rates the ways to divide one line of values into classes.

A small neural network rates each interval of values from its features. The rating estimates the cube of the
interval's Dice overlap with a true class, so it is near 0 for a part of the noise, for a rim and for one side
of a ramp. `benchmarks/train_rating.py` fits the network to generated scenes.
"""

from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .hints import Hints
from .intervals import Intervals, View
from .networks import network

_TOLERANCE = 0.02  # The network's ratings are no more exact than this.
# Of several classes, one that is less common than this is rated lower by this power of its share: by a
# quarter at 0.5%. So it takes a plain class, and not a mere tail, to leave two common ones in one.
_COMMON, _RARITY = 0.3, 0.07
_CROWDED = 1 / 2  # Of the image. Where two sets of objects are plain, those that cover less are meant.
_TOO_WIDE = 4  # Diameters. That allows for lines and clumps, and for a hint that is wrong by half.
_HINTED = 0.2  # Of the rating of objects that the hints rule out. Others with more take their place.
_OTHER = 0.1  # Of the pixels. A rival disagrees on more than this, and has more in each class.
_AS_GOOD = 0.9  # Of a division's rating. Another with more is its rival,
_VALLEY = 0.5  # if some cut between the two has less than this.


class Division(NamedTuple):
    cuts: np.ndarray  # (c - 1,), ascending.
    rating: float  # From 0 for arbitrary classes to 1 for plain ones: their mean, or that of the objects.
    has_rival: bool = False  # Whether a quite different division is rated about as high.
    is_otsus: bool = False  # Whether the cut is Otsu's threshold, and not the one that is rated highest.


class Ratings(NamedTuple):
    """The rating of each of some intervals. With two classes, it is the interval's rating as the objects."""

    intervals: Intervals
    ratings: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, view: View, count: int, hints: Hints) -> "Ratings":
        intervals = Intervals.of(view, count, hints)
        layer, (*hidden, last) = intervals.features, network("objects" if count == 2 else "classes")
        for matrix in hidden:
            layer = _layer(matrix, layer, f32(0))
        ratings = 1 / (1 + np.exp(-_layer(last, layer, f32(-30))[0]))
        shares = intervals.below[intervals.stops] - intervals.below[intervals.firsts]
        if count == 2 and hints.polarity:
            ratings *= (intervals.firsts > 0) == (hints.polarity > 0)
        if count > 2:
            ratings *= np.minimum(shares / _COMMON, 1) ** _RARITY
        return cls(intervals, ratings, count)

    def best(self) -> Division:
        edges, firsts, stops = self.intervals.edges, self.intervals.firsts, self.intervals.stops
        if self.n_classes > 2:
            cuts, total = _best_cuts(edges, firsts, stops, self.ratings, self.n_classes, _TOLERANCE)
            return Division(cuts, total / self.n_classes)
        half = len(firsts) // 2
        return self.at(_best_cuts(edges, firsts[:half], stops[:half], self._by_cut, 2, _TOLERANCE)[0])

    @property
    def _by_cut(self) -> np.ndarray:
        """For two classes, the rating of a cut at each inner edge, whichever side is the objects."""
        return np.maximum(*self.ratings.reshape(2, -1))

    def as_hinted(self, found: Division, hints: Hints) -> Division:
        """The two classes that were `found`, unless the hints plainly mean other objects."""
        intervals = self.intervals
        if not (hints.polarity or hints.diameter):
            return found
        fits = intervals.below[intervals.stops] - intervals.below[intervals.firsts] < _CROWDED
        if hints.diameter:
            fits &= intervals.widths < _TOO_WIDE * hints.diameter
        fitting = self._replace(ratings=self.ratings * fits)
        if fitting.at(found.cuts).rating > _VALLEY * found.rating:
            return found
        other = fitting.best()
        start, stop = np.searchsorted(intervals.edges[1:-1], sorted([found.cuts[0], other.cuts[0]]))
        is_apart = self._by_cut[start:stop].min(initial=1) < _VALLEY * other.rating
        return other if is_apart and other.rating > _HINTED * found.rating else found

    def share_below(self, cut: np.ndarray) -> float:
        return float(np.interp(cut[0], self.intervals.edges, self.intervals.below))

    def at(self, cut: np.ndarray) -> Division:
        """The division into two classes at a (1,) `cut`."""
        ratings, below, share = self._by_cut, self.intervals.below[1:-1], self.share_below(cut)
        if not len(ratings):
            return Division(cut, 0.0)
        rating = float(np.interp(share, below, ratings))
        others = ((i, below[i]) for i in np.flatnonzero(ratings > _AS_GOOD * rating).tolist())
        rivals = [i for i, other in others if min(abs(other - share), other, 1 - other) > _OTHER]
        if not rivals:
            return Division(cut, rating)
        own = int(np.searchsorted(below, share))
        between = ratings[min(own, *rivals) : max(own, *rivals)]
        return Division(cut, rating, bool(between.min(initial=1) < _VALLEY * rating))


@kernel
def _layer(matrix: np.ndarray, inputs: np.ndarray, least: np.float32) -> np.ndarray:
    """``maximum(matrix @ inputs + bias, least)`` for a multiple of four inputs, without BLAS's threads."""
    rows, n = inputs.shape
    out = np.empty((len(matrix), n), f32)
    for k in range(len(matrix)):
        for i in range(n):
            out[k, i] = matrix[k, rows]
        for j in range(0, rows, 4):
            a, b, c, d = matrix[k, j], matrix[k, j + 1], matrix[k, j + 2], matrix[k, j + 3]
            for i in range(n):
                out[k, i] += (
                    a * inputs[j, i] + b * inputs[j + 1, i] + c * inputs[j + 2, i] + d * inputs[j + 3, i]
                )
        for i in range(n):
            out[k, i] = max(out[k, i], least)
    return out


@kernel
def _best_cuts(
    edges: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    ratings: np.ndarray,
    count: int,
    tolerance: float,
) -> tuple[np.ndarray, float]:
    """The cuts whose classes have the greatest sum of ratings, by dynamic programming; and that sum.

    With fewer bins than classes, the last classes are empty.
    """
    size = len(edges) - 1
    table, classes = np.zeros((size + 1, size + 1)), min(count, size)
    for i in range(len(firsts)):
        table[firsts[i], stops[i]] = ratings[i]
    best, starts = np.full((classes + 1, size + 1), -1e9), np.zeros((classes + 1, size + 1), np.int64)
    best[0, 0] = 0
    for k in range(classes):
        for a in range(size):
            for b in range(a + 1, size + 1):
                if best[k, a] + table[a, b] > best[k + 1, b]:
                    best[k + 1, b], starts[k + 1, b] = best[k, a] + table[a, b], a
    places, cuts = np.full(count + 1, size), np.full(count - 1, edges[size])
    for k in range(classes, 0, -1):
        places[k - 1] = starts[k, places[k]]
    # Each cut is the mean of the places near it that are about as good, so that it moves smoothly.
    for k in range(1, classes):
        a, own, b, total, moment = places[k - 1], places[k], places[k + 1], 1e-300, 0.0
        for way in (-1, 1):
            t = own + (way > 0)
            while a < t < b:
                loss = (table[a, own] + table[own, b] - table[a, t] - table[t, b]) / tolerance
                if loss > 4:
                    break
                weight = np.exp(-loss) * (edges[t + 1] - edges[t - 1])
                total, moment, t = total + weight, moment + weight * edges[t], t + way
        cuts[k - 1] = max(moment / total, cuts[k - 2] if k > 1 else edges[0])
    return cuts, best[classes, size]
