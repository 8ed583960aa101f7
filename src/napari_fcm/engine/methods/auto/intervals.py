"""Describes every interval of intensities that could be a class: its size, its outline and its texture.

The values are put in a few bins, and a co-occurrence matrix counts the bins of pixels and their neighbours.
Sums over that matrix tell whether an interval is a compact region with sharp edges, or is only speckle, a rim
between two other classes, or one side of a ramp. No feature changes if the image is rescaled or inverted.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import f32, log, u64
from ..._compute.jit import kernel
from .hints import Hints
from .histogram import CELLS, Span, cell_layout, cell_of, rough_quantiles

LAGS = (1, 3, 9)  # In pixels: within the blur, across an edge, and across a small object.
_BINS = 32  # Enough to find each class, whose boundaries are then placed more finely.
_FURTHEST = 6  # Ranges of the bulk. Values further out count as this far, or they would flatten all else.
_TINY = 1e-5  # A share of the pixels that counts as none, which keeps logarithms finite.
_DEPTH = 0.4  # Of an object's diameter: how far its inner pixels lie from its edge.
_SIDE = 13  # Features for each of an interval's two ends.
FEATURES = 2 * _SIDE + 22


class View(NamedTuple):
    """n sampled pixels along one axis of the channels, with or without their shading."""

    values: np.ndarray  # (n,), levelled.
    steps: np.ndarray  # (lags, ways, n): to the neighbours, before levelling.
    tilts: np.ndarray  # (ways / 2, n): the shading's share of such a step, for each pixel of its length.
    gains: np.ndarray  # (n,): how much the shading multiplies the rest of it.
    pairs: np.ndarray  # The weights of the steps.
    weights: np.ndarray  # (n,).
    noise: float  # The standard deviations of the noise,
    field: float  # and of the shading that was taken out.


class Intervals(NamedTuple):
    """The intervals that could be one of the classes."""

    edges: np.ndarray  # (B + 1,): of the bins.
    below: np.ndarray  # (B + 1,): the share of the pixels below each edge.
    bins: np.ndarray  # (n,): each pixel's.
    firsts: np.ndarray  # Each interval's first bin,
    stops: np.ndarray  # and the one after its last.
    features: np.ndarray  # One column for each interval.

    @property
    def widths(self) -> np.ndarray:
        """Of each outer interval: the diameter of discs with the same ratio of outline to area."""
        return np.asarray(4 / np.pi * LAGS[1] / np.exp(self.features[2]))

    @classmethod
    def of(cls, view: View, count: int, hints: Hints) -> "Intervals":
        low, median, high = rough_quantiles(view.values)
        reach = _FURTHEST * (high - low) or np.inf
        span = f32(max(view.values.min(), low - reach)), median, f32(min(view.values.max(), high + reach))
        edges, moments, counts, bins = _co_occurrence(*view[:6], span, max(_BINS, 4 * count))
        firsts, stops = _bounds(len(edges) - 1, count == 2)
        known = (hints.polarity, _DEPTH * (hints.diameter or 0)) if count == 2 else (0, 0)
        context = np.array([count, view.noise, view.field, *known], float)
        features = _features(edges, moments, counts, firsts, stops, context)
        if count == 2:  # An interval is taken for the objects, so the features of its background follow.
            half = len(firsts) // 2
            features = np.vstack([features, np.hstack([features[:, half:], features[:, :half]])])
        return cls(edges + median, np.append(0, moments[0].cumsum()), bins, firsts, stops, features)


@functools.lru_cache(64)
def _bounds(size: int, outer: bool) -> np.ndarray:
    """All intervals of `size` bins, or only the `outer` ones: those below each cut, and then those above."""
    if not outer:
        return np.array(np.triu_indices(size + 1, 1))
    cuts = np.arange(1, size)
    return np.array([np.append(0 * cuts, cuts), np.append(cuts, 0 * cuts + size)])


@kernel
def _co_occurrence(
    values: np.ndarray,
    steps: np.ndarray,
    tilts: np.ndarray,
    gains: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    span: Span,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Put a `View` in at `most` so many bins, with values held within a `span` and measured from its median.

    Returns the B + 1 edges; the (3, B) sums of the weights and of their products with the value and its
    square; the (lags, B, B) weights of the pairs; and each pixel's bin.
    """
    n, layout, (low, median, high) = len(values), cell_layout(span), span
    own, cells, fine = np.empty(n, np.int32), np.empty(n, np.int32), np.zeros((3, CELLS))
    for i in range(n):
        own[i] = cell_of(values[i], layout)
    for i in range(n):
        x, cell = np.float64(min(max(values[i], low), high) - median), u64(own[i])
        fine[0, cell] += weights[i]
        fine[1, cell] += weights[i] * x
        fine[2, cell] += weights[i] * x * x
    edges, moments, bin_of = _merge_cells(fine, most)
    counts = np.zeros((len(steps), moments.shape[1], moments.shape[1]), f32)
    for i in range(n):
        own[i] = bin_of[u64(own[i])]
    for lag in range(len(steps)):
        for way in range(steps.shape[1]):
            step, tilt, move = steps[lag, way], tilts[way // 2], f32(LAGS[lag] * (2 * (way % 2) - 1))
            for i in range(n):
                cells[i] = cell_of(values[i] + (step[i] - move * tilt[i]) / gains[i], layout)
            table, pair = counts[lag], pairs[lag, way]
            for i in range(n):
                table[u64(own[i]), u64(bin_of[u64(cells[i])])] += pair[i]
    return edges, moments, counts, own


@kernel
def _merge_cells(fine: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bins of equal √(weight · width): many on a tall peak, and still a few in a long tail."""
    used, means, reached, count, total = np.zeros(CELLS, np.int64), np.zeros(CELLS), np.zeros(CELLS), 0, 0.0
    for cell in range(CELLS):
        if fine[0, cell] > 0:
            used[count], means[count], total = cell, fine[1, cell] / fine[0, cell], total + fine[0, cell]
            count += 1
    for j in range(1, count):
        weight = fine[0, used[j - 1]] + fine[0, used[j]]
        reached[j] = reached[j - 1] + np.sqrt(weight * max(means[j] - means[j - 1], 0.0))
    edges, moments, bin_of = np.zeros(most + 1), np.zeros((3, most)), np.zeros(CELLS, np.int32)
    pace, last, start = (most - 1e-6) / (reached[count - 1] + 1e-300), 0, 0
    for j in range(count):
        if j and (count <= most or int(reached[j] * pace) > int(reached[j - 1] * pace)):
            last += 1
            edges[last] = (means[j - 1] + means[j]) / 2
        stop = (used[j] + used[j + 1]) // 2 + 1 if j < count - 1 else CELLS
        for cell in range(start, stop):
            bin_of[cell] = last
        start = stop
        for power in range(3):
            moments[power, last] += fine[power, used[j]] / total
    edges[0], edges[last + 1] = means[0], means[count - 1]
    return edges[: last + 2], moments[:, : last + 1].copy(), bin_of


@kernel
def _running_sums(moments: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums up to each edge: (3, B + 1) of the moments, and (lags, 3, B + 1, B + 1) over pairs of bins.

    Those are of the pairs' share, and of its products with their difference and with their sum.
    """
    size = moments.shape[1]
    sums, tables, means = (
        np.zeros((3, size + 1)),
        np.zeros((len(counts), 3, size + 1, size + 1)),
        np.zeros(size),
    )
    for a in range(size):
        means[a] = moments[1, a] / moments[0, a]
        for power in range(3):
            sums[power, a + 1] = sums[power, a] + moments[power, a]
    for lag in range(len(counts)):
        total = 1e-30
        for a in range(size):
            for b in range(size):
                total += 2 * counts[lag, a, b]
        for a in range(size):
            share = difference = both = 0.0
            for b in range(size):
                pair = (counts[lag, a, b] + counts[lag, b, a]) / total
                share += pair
                difference += pair * abs(means[a] - means[b])
                both += pair * (means[a] + means[b])
                tables[lag, 0, a + 1, b + 1] = tables[lag, 0, a, b + 1] + share
                tables[lag, 1, a + 1, b + 1] = tables[lag, 1, a, b + 1] + difference
                tables[lag, 2, a + 1, b + 1] = tables[lag, 2, a, b + 1] + both
    return sums, tables


@kernel
def _features(
    edges: np.ndarray,
    moments: np.ndarray,
    counts: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    context: np.ndarray,
) -> np.ndarray:
    """The (FEATURES, n) features of the intervals from bins `firsts` up to `stops`. Most are logarithms.

    `context` holds the number of classes, the noise, the size of the field, the polarity and the depth.
    """
    sums, tables = _running_sums(moments, counts)
    size, lags = moments.shape[1], len(counts)
    whole = np.sqrt(max(sums[2, size] - sums[1, size] ** 2, 1e-20))
    least = 1e-3 * whole  # A difference that counts as none.
    # For a cut at each edge: the pairs that cross it, their mean difference, and more.
    crossing, jump, cut = np.zeros((lags, size + 1)), np.zeros((lags, size + 1)), np.zeros((3, size + 1))
    for t in range(1, size):
        for lag in range(lags):
            crossing[lag, t] = max(tables[lag, 0, t, size] - tables[lag, 0, t, t], 0.0) + _TINY / 10
            jump[lag, t] = max(tables[lag, 1, t, size] - tables[lag, 1, t, t], 0.0) / crossing[lag, t] + least
        midpoint = (tables[1, 2, t, size] - tables[1, 2, t, t]) / (2 * crossing[1, t])
        cut[0, t] = min(max((midpoint - edges[t]) / jump[1, t], -0.5), 0.5)
        cut[1, t] = (moments[0, t - 1] + moments[0, t]) / (edges[t + 1] - edges[t - 1] + least)
        cut[2, t] = (sums[1, size] * sums[0, t] - sums[1, t]) ** 2 / (sums[0, t] * (1 - sums[0, t]) + 1e-12)
    sharpest = least
    for t in range(1, size):
        sharpest = max(sharpest, jump[1, t] * min(crossing[1, t] / (10 * _TINY), 1.0))

    out = np.ones((FEATURES, len(firsts)), f32)
    for i in range(len(firsts)):
        a, b = firsts[i], stops[i]
        share = sums[0, b] - sums[0, a] + _TINY
        mean = (sums[1, b] - sums[1, a]) / (share - _TINY)
        spread = np.sqrt(max((sums[2, b] - sums[2, a]) / (share - _TINY) - mean * mean, 0.0)) + 10 * least
        upward = 1 - sums[0, b] > sums[0, a]  # The end with more pixels beyond it comes first.
        for end in range(2):
            upper = upward == (end == 0)
            t, row = b if upper else a, end * _SIDE
            if t == 0 or t == size:
                continue
            out[row, i] = max(1 - sums[0, t] if upper else sums[0, t], 0.0) + _TINY
            for lag in range(lags):
                out[row + 1 + lag, i] = crossing[lag, t] / share
                out[row + 4 + lag, i] = jump[lag, t] / spread
            out[row + 7, i] = 1 + cut[0, t] * (1.6 if upper else -1.6)
            out[row + 8, i] = cut[1, t] * spread / share + 1e-3
            out[row + 9, i] = abs(edges[t] - mean) / spread + 0.1
            out[row + 10, i] = cut[2, t] / whole**2 + 1e-3
            out[row + 11, i] = jump[1, t] / sharpest + 1e-2
            out[row + 12, i] = 3.0
        row = 2 * _SIDE
        out[row, i], out[row + 1, i] = share, spread / whole
        for lag in range(lags):
            pairs, steps = tables[lag, 0], tables[lag, 1]
            within = max(pairs[b, b] - 2 * pairs[a, b] + pairs[a, a], 0.0)
            out[row + 2 + lag, i] = within / share + 0.02
            out[row + 5 + lag, i] = (
                max(steps[b, b] - 2 * steps[a, b] + steps[a, a], 0.0) / (within + _TINY) / spread + 0.02
            )
            out[row + 8 + lag, i] = (
                max(pairs[a, size] - pairs[a, b], 0.0) / share + 0.01
            )  # Pairs that skip it.
            out[row + 11 + lag, i] = steps[size, size] / whole + 0.01
        inner, split = least, 0.0  # The sharpest edge within it, and the most variance that a cut explains.
        for t in range(a + 1, b):
            part, moment = sums[0, t] - sums[0, a], sums[1, t] - sums[1, a]
            inner = max(inner, jump[1, t] * min(min(part, share - part) / (0.05 * share), 1.0))
            split = max(split, (moment - mean * part) ** 2 / (part * (share - part)))
        out[row + 14, i] = inner / sharpest + 0.02
        out[row + 15, i] = 1.02 - min(split / spread**2, 1.0)
        out[row + 16, i] = min(context[0], 6.0)
        out[row + 17, i] = context[1] / whole + 0.01
        out[row + 18, i] = context[2] / whole + 0.05
        # The hints are about the objects, which are the class at the wanted end.
        is_object = (b == size) if context[3] > 0 else (a == 0)
        out[row + 19, i] = 1.0 if context[3] == 0 else 3.0 if is_object else 1 / 3
        if context[4] > 0:
            out[row + 20, i], out[row + 21, i] = 3.0, min(max(context[4], 1.0), 60.0) / 8
    for row in range(FEATURES):
        for i in range(len(firsts)):
            out[row, i] = log(out[row, i])
    return out
