"""Finds the gain and offset that bring a new image to the units of a model from strokes.

Giving every image the same mean and standard deviation takes out any exposure or colour cast, but only while
the classes keep their shares. So a model holds variants of its images, with more or less of each class. A new
image has a fuzzy membership in each variant, by its histogram's shape, and gets their mean and deviation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.intensity import spread_indices
from .._documents import numbers
from .local_statistics import Scaling, landmarks

_FACTORS = 0, 1 / 40, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 2, 4, 8, 16, 40  # By which a class's share is multiplied.
_MOST_VARIANTS = 200
_LEVELS = 1 / (1 + np.exp(-np.linspace(-5.5, 5.5, 23)))  # Quantiles, which reach far into both tails.
_SLOPES, _SLOPE_WEIGHT = np.array([0.5, 0.85, 0.98]), 0.25
_SHAPE = len(_LEVELS) + len(_SLOPES)
_SMALL_CHANGE = 0.4  # Of the log gain, or of the mean in image ranges. Less is followed only in part.
_AMPLIFICATION = 3  # The gain, and with it the noise, may be this many times that of a painted image.
# The root mean square of the slope over its median. It is 1.2 in a plane of pure noise, and rises with edges.
_NO_EDGES, _CLEAR_EDGES = 1.3, 1.4
_NEAR = 0.25  # Of the way to the next class. An image of one class may lie this far from its centre.
_ABSENT = 2.0  # Log odds against the other classes there. A few plain objects still overcome this.


class Histogram(NamedTuple):
    """Of each channel's local mean."""

    mean: np.ndarray
    deviation: np.ndarray
    shape: np.ndarray  # (C, _SHAPE): what neither gain nor offset changes.

    @classmethod
    def of(cls, statistics: np.ndarray, weights: np.ndarray | None = None) -> "Histogram":
        level, slope = statistics[:, 0], statistics[:, 1]
        weights = np.ones(level.shape[1]) if weights is None else weights
        weights = weights / weights.sum()
        mean = level[:, 0] + (level - level[:, :1]) @ weights  # So that a flat image is exactly flat.
        deviation = np.hypot.reduce((level - mean[:, None]) * np.sqrt(weights), axis=1)
        unit = np.where(deviation > 0, deviation, 1)[:, None]
        levels = np.arcsinh((_quantiles(level, weights, _LEVELS) - mean[:, None]) / unit)
        slopes = np.log(_quantiles(slope, weights, _SLOPES) / unit + 0.003)
        parts = levels / np.sqrt(len(_LEVELS)), _SLOPE_WEIGHT * slopes / np.sqrt(len(_SLOPES))
        return cls(mean, deviation, np.hstack(parts))


def _quantiles(values: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each row of (C, n) `values`."""
    rows = []
    for row in values:
        order = row.argsort()
        rows.append(np.interp(wanted, weights[order].cumsum() - weights[order] / 2, row[order]))
    return np.array(rows)


@dataclass(frozen=True, eq=False)
class Variants:
    """V variants of a model's images, in its units."""

    means: np.ndarray  # (V, C)
    deviations: np.ndarray  # (V, C)
    shapes: np.ndarray  # (V, C, _SHAPE)
    scalings: np.ndarray  # (V, 2, C): the gain and offset of the image that each was made from.
    centers: np.ndarray  # (c, C): the classes' intensities, from the commonest to the rarest.
    noise: np.ndarray  # (C,): the median slope of the noisiest image.
    edges: np.ndarray  # (1,): the images' median `_edge_ratio`.

    @classmethod
    def of(cls, images: list[tuple[Scaling, np.ndarray, np.ndarray]], centers: np.ndarray) -> "Variants":
        """From each image's scaling, the statistics of pixels from all over it, and their classes from 0."""
        images = [(scaling, scaling(statistics), classes) for scaling, statistics, classes in images]
        own = [(scaling, statistics, None) for scaling, statistics, _ in images]
        altered = [
            (scaling, statistics, np.where(classes == k, factor + 1e-9, 1))
            for scaling, statistics, classes in images
            for k in _varied(classes)
            for factor in _FACTORS
        ]
        chosen = [each[i] for each in (own, altered) for i in spread_indices(len(each), _MOST_VARIANTS)]
        histograms = [Histogram.of(statistics, weights) for _, statistics, weights in chosen]
        means, deviations, shapes = map(np.array, zip(*histograms, strict=True))
        counts = np.bincount(np.concatenate([classes for *_, classes in images]), minlength=len(centers))
        marks = np.array([landmarks(statistics) for _, statistics, _ in images])
        return cls(
            means,
            deviations,
            shapes,
            np.array([scaling for scaling, *_ in chosen]),
            centers[np.argsort(-counts, kind="stable")],
            marks[..., 4].max(axis=0),
            np.median([_edge_ratio(each) for each in marks], keepdims=True),
        )

    def match(self, statistics: np.ndarray) -> tuple[Scaling, bool]:
        """The scaling of an image, and whether its contrast is too low beside its noise to be made up for."""
        own, marks = Histogram.of(statistics), landmarks(statistics)
        median, noise = marks[:, 1], marks[:, 4]
        as_noisy = np.divide(self.noise, noise, out=np.full(len(noise), np.inf), where=noise > 0)
        if not own.deviation.any() or self._lacks_edges(marks):
            return self._of_one_class(median, as_noisy), False

        known, known_offsets = self.scalings[:, 0], self.scalings[:, 1]
        varies = (own.deviation > 0) & (self.deviations > 0)
        change = np.log(np.divide(self.deviations, known * own.deviation, np.ones_like(known), where=varies))
        shift = self.means - (known * own.mean + known_offsets)
        novelty = np.mean(np.minimum(np.hypot(change, 4 * shift), 1e6) ** 2, axis=1)
        # Memberships as in fuzzy c-means with m = 1.5. An exposure like a painted image's counts as nearer.
        distances = ((self.shapes - own.shape) ** 2).sum(axis=2).mean(axis=1) + 1e-9
        memberships = (distances * (novelty + 0.02) ** 0.25) ** -2
        memberships /= memberships.sum()
        followed = -np.expm1(-novelty / _SMALL_CHANGE**2)[:, None]
        wanted = np.exp(memberships @ (np.log(known) + followed * change))
        mean = memberships @ (self.means - (1 - followed) * shift)

        # Otherwise the noise of an empty well with a speck of dust would be raised into objects.
        gain = np.minimum(wanted, _AMPLIFICATION * np.maximum(known.max(axis=0), as_noisy))
        level = mean + wanted * (median - own.mean)
        level += (1 - gain / wanted) * (self.centers[0] - level)
        return Scaling(gain, level - gain * median), bool(np.any(gain < wanted))

    def log_odds(self, statistics: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """What an image, in the model's units, says as a whole for each class of these (c, C) `centers`.

        Without edges or contrast it holds one class. Strokes seldom show a class with nothing around it,
        so its faint texture would pass for the others.
        """
        marks, variance = landmarks(statistics), statistics[:, 0].var(axis=1).sum()
        # Strong noise hides edges too, but it does not lower the variance.
        if not (self._lacks_edges(marks) and 2 * variance < np.median((self.deviations**2).sum(axis=1))):
            return np.zeros(len(centers))
        squares = ((centers - marks[:, 1]) ** 2).sum(axis=1) / (2 * variance + 1e-9)
        return np.maximum(squares.min() - squares, -_ABSENT)

    def _lacks_edges(self, marks: np.ndarray) -> bool:
        """That says nothing if the painted images hardly had any either, as where classes are textures."""
        return bool(_edge_ratio(marks) < _NO_EDGES and self.edges[0] > _CLEAR_EDGES)

    def _of_one_class(self, level: np.ndarray, as_noisy: np.ndarray) -> Scaling:
        """A painted image's scaling, if that gives `level` a class. Otherwise it gets the commonest class."""
        levels = self.scalings[:, 0] * level + self.scalings[:, 1]
        distances = np.hypot.reduce(abs(levels[:, None] - self.centers), axis=2)
        gaps = np.sort(np.linalg.norm(self.centers[:, None] - self.centers, axis=2), axis=1)[:, 1]
        gain, offset = self.scalings[distances.min(axis=1).argmin()]
        if np.any(distances <= _NEAR * gaps):
            return Scaling(gain, offset)
        gain = np.where(as_noisy > 0, np.minimum(gain, as_noisy), gain)
        return Scaling(gain, self.centers[0] - gain * level)

    def to_dict(self) -> dict[str, Any]:
        return {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_dict(cls, document: Any, channels: int) -> "Variants":
        count = len(means := numbers(document, "means", (None, channels)))
        found = cls(
            means,
            numbers(document, "deviations", (count, channels), above=-1e-300),
            numbers(document, "shapes", (count, channels, _SHAPE)),
            numbers(document, "scalings", (count, 2, channels)),
            numbers(document, "centers", (None, channels)),
            numbers(document, "noise", (channels,), above=-1e-300),
            numbers(document, "edges", (1,)),
        )
        if np.any(found.scalings[:, 0] <= 0) or len(found.centers) < 2:
            raise ValueError("its variants have a gain that is not positive, or only one class")
        return found


def _varied(classes: np.ndarray) -> np.ndarray:
    """The classes whose shares are varied. Of two, more of one is less of the other."""
    present, counts = np.unique(classes, return_counts=True)
    return present if len(present) > 2 else present[np.argsort(counts)[:-1]]


def _edge_ratio(marks: np.ndarray) -> float:
    """How far the edges stand out from the noise, in the channel where they do so most."""
    edges, noise = marks[:, 3], marks[:, 4]
    return float(
        np.max(np.divide(edges, np.maximum(noise, 0.01 * edges), np.ones(len(edges)), where=edges > 0))
    )
