"""`propose_cut`: the value that parts the negative objects from the positive ones.

Plain fuzzy c-means expects clusters of one size and width, so it cuts through the negatives if positives are
rare. The variant of Gath and Geva (1989) gives each cluster its own size and width. It is run with up to
three clusters, from several starts, and on several scales from logarithmic to linear. There are two
populations if a result with a valley explains the values clearly better than every result without one.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..types import ArrayLike

_FEWEST = 10  # Fewer values cannot show two populations.
_POINTS = 128  # More values than this are summed up in so many groups.
#: How far the logarithm's zero lies below the least value, in units of the way from there to the median.
#: The first makes a very skewed population symmetric, and the last is as good as a linear scale.
_OFFSETS = (0.03, 0.15, 0.6, 3.0, 1000.0)
#: The quantiles between the clusters at the start. A population that is not normal on any scale needs two.
_STARTS = (
    [()],
    [(0.03,), (0.2,), (0.5,), (0.8,), (0.95,), (0.99,), (0.998,)],
    [(0.03, 0.5), (0.03, 0.97), (0.3, 0.7), (0.5, 0.95), (0.5, 0.99), (0.5, 0.998)],
)
_STEPS = 40  # Clusters that have a valley between them settle in fewer.
_PRIOR = 2  # Each width is drawn towards the mean width as by so many values: a few may be alike by chance.
_VALLEY = 0.35  # A valley is no higher than this share of the geometric mean of the peaks beside it.
_DEBRIS = 0.05  # A lower population with a smaller share is more likely debris than the only negatives.
_PRICE = 1.5  # Times log(n): what the Bayesian information criterion asks for a size, a centre and a width.
_CLEARLY = 1.0  # The logarithm of a Bayes factor, from which Kass and Raftery (1995) call it evidence.


def propose_cut(values: ArrayLike) -> float | None:
    """The value above which an object is positive, or None if the values are one population.

    The populations may be skewed, and the positives may be as few as 1%. The negatives must be at least 5%.

    Parameters
    ----------
    values : array
        One for each object, such as a column of `measure_objects`. Pool those of all images, so that one cut
        serves the whole experiment. NaN is left out, and the order does not matter.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> negative, positive = random.lognormal(3, 0.3, 490), random.lognormal(5.5, 0.3, 10)
    >>> values = np.append(negative, positive)
    >>> int(np.sum(values > propose_cut(values))), propose_cut(negative)
    (10, None)
    """
    values = np.asarray(values, float).ravel()
    values = np.sort(values[np.isfinite(values)])
    if len(values) < _FEWEST or values[0] == values[-1]:
        return None
    points, counts = _grouped(values)
    results = [result for starts in _STARTS for result in _results(points, counts, starts)]
    _, valleys = max(results, key=lambda result: result[0] - _CLEARLY * bool(result[1]))
    valleys = [valley for valley in valleys if np.mean(values < valley) >= _DEBRIS]
    # Of two valleys, the one below most objects parts them from debris, and not from the positives.
    above = [valley for valley in valleys if valley > np.median(values)]
    return _in_gap(values, above[0] if above else valleys[-1]) if valleys else None


def _results(
    points: np.ndarray, counts: np.ndarray, starts: Sequence[tuple[float, ...]]
) -> Iterator[tuple[float, list[float]]]:
    """For each scale and start, how well the clusters explain the values, and where they have valleys."""
    n, clusters = counts.sum(), len(starts[0]) + 1
    ranks = (np.cumsum(counts) - counts / 2) / n
    above_least = (points - points[0]) / (np.interp(0.5, ranks, points) - points[0])
    # The axes are the scale, the start, the cluster and the point.
    scaled = np.log(above_least + np.reshape(_OFFSETS, (-1, 1, 1, 1)))
    first = (ranks > np.clip(starts, ranks[0], ranks[-2])[..., None]).sum(axis=1, keepdims=True)
    memberships = first[None] == np.arange(clusters)[:, None]

    def closeness(at: np.ndarray) -> np.ndarray:
        """The logarithm of one over Gath and Geva's distance, which is a weighted normal density."""
        return np.log(size / n / np.sqrt(variance)) - (at - centre) ** 2 / (2 * variance)

    for _ in range(_STEPS):
        weights = memberships * counts + 1e-12  # No cluster is ever quite empty.
        size = weights.sum(axis=3, keepdims=True)
        centre = (weights * scaled).sum(axis=3, keepdims=True) / size
        scatter = (weights * (scaled - centre) ** 2).sum(axis=3, keepdims=True)
        variance = (scatter + _PRIOR * scatter.sum(axis=2, keepdims=True) / n) / (size + _PRIOR)
        density = np.logaddexp.reduce(closeness(scaled), axis=2, keepdims=True)
        memberships = np.exp(closeness(scaled) - density)
    # With the slope of each scale's logarithm, so that the scales can be compared.
    scores = ((density - scaled) @ counts)[..., 0] - _PRICE * clusters * math.log(n)
    steps = np.linspace(scaled[..., 0], scaled[..., -1], 8 * _POINTS, axis=-1)
    curves = np.logaddexp.reduce(closeness(steps), axis=2)
    for scale, start in np.ndindex(scores.shape):
        valleys = steps[scale, 0, 0, _valleys(curves[scale, start])]
        yield scores[scale, start], np.interp(valleys, scaled[scale, 0, 0], points).tolist()


def _valleys(curve: np.ndarray) -> np.ndarray:
    """The places of the deep minima of the logarithm of a density."""
    peaks = (np.maximum.accumulate(curve) + np.maximum.accumulate(curve[::-1])[::-1]) / 2
    minima = 1 + np.flatnonzero(np.diff(np.sign(np.diff(curve))) > 0)
    return minima[(curve - peaks)[minima] < math.log(_VALLEY)]


def _grouped(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and sizes of groups of sorted values. The groups are smallest at the ends.

    Equal values are first spread over one step, or each step would be a population.
    """
    distinct, first, ties = np.unique(values, return_index=True, return_counts=True)
    place = (np.arange(len(values)) - first.repeat(ties) + 0.5) / ties.repeat(ties)
    step = np.diff(distinct).min() if np.any(distinct % 1) else 1
    spread = values + step * (place - 0.5)
    odds = np.geomspace(1 / len(values), len(values), _POINTS)
    starts = np.unique((len(values) * odds / (1 + odds)).astype(int))
    counts = np.diff(starts, append=len(values))
    return np.add.reduceat(spread, starts) / counts, counts


def _in_gap(values: np.ndarray, cut: float) -> float:
    """A short number that parts the sorted values as `cut` does, and keeps away from those beside it."""
    distinct = np.unique(values)
    at = np.clip(np.searchsorted(distinct, cut), 1, len(distinct) - 1)
    below, above = distinct[at - 1 : at + 1].tolist()
    margin = (above - below) / 4
    return round(min(max(cut, below + margin), above - margin), -math.floor(math.log10(margin)))
