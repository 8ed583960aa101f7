"""Finds the gain and offset that bring a new image to a model's units.

Scaling each image by its percentiles would turn an empty well's noise into objects, and leaving it unscaled
fails when the exposure changes. So both are proposed, with others, and the one under which the image's pixels
are likeliest wins. The likelihood is that of a Gaussian mixture whose weights are refitted, so an image may
hold more or less of each class, or none.

This serves the images of one fit, and models without `Variants`: those without strokes, those of release 0.2,
and those whose images each hold one class.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.intensity import spread_indices
from .._documents import entry, numbers
from ..parameters import MAX_CLUSTERS
from .exposure import Variants
from .local_statistics import Landmarks, Scaling, landmarks, own_scaling

_FITTED, _TRIED = 1000, 300  # Pixels of each group in the mixture's fit, and of a new image in its test.
_COMPONENTS, _PER_CLASS = 9, 3  # For pixels from anywhere, and for each class's strokes.
_NARROWEST = 0.15  # A component's standard deviation, in warped units.
_BROAD = 3.0  # The component for pixels like none in the model, such as debris, is this much wider than all.
_MOST_IMAGES = 6  # Whose own scales are proposed.
# In nats a pixel: a scale that the model has met is kept unless another beats it by the first, and the usual
# new scale unless another beats it by the second. Shifting the median by the model's range costs the third.
_KEEP_KNOWN, _USUAL, _SHIFT = 0.5, 0.5, 0.3
# In an image with structure, the model's own shares have this weight beside the free ones. Otherwise a
# background that has drifted upwards would be taken for a field full of objects.
_PRIOR_SHARES = 0.7
_FEATURELESS = 0.05  # An image with less of the model's `Landmarks.structure` is taken to hold one class.
_STRUCTURED = 3.0  # With more `structure` than this, the edges belong to things, if only to dust.


@dataclass(frozen=True, eq=False)
class Reference:
    """The distribution of local statistics in the images of a model, in its units."""

    warps: np.ndarray  # (C, 3): see `_warp`.
    components: np.ndarray  # (C, K, 5): two means, two standard deviations, and a weight within its group.
    groups: np.ndarray  # (K,): 0 for pixels from anywhere, a class's number for its strokes, -1 if broad.
    scalings: np.ndarray  # (images, 2, C): the gains and offsets that they had.
    landmarks: np.ndarray  # (C, 5): their mean `Landmarks`.
    contrasts: np.ndarray  # (2,): the least and greatest strength of their edges, as shares of that mean.
    leeway: np.ndarray  # (2,): how far contrast can fall and rise before one class turns into another.
    variants: Variants | None = None

    @classmethod
    def of(cls, images: list[tuple[Scaling, np.ndarray, np.ndarray]]) -> "Reference":
        """From each image's scaling, its statistics in its own units, and their groups. The first leads."""
        statistics = np.concatenate([scaling(own) for scaling, own, _ in images], axis=2)
        groups = np.concatenate([own for _, _, own in images])
        labels = np.unique(groups)
        members = [
            own[spread_indices(len(own), _FITTED)] for own in (np.flatnonzero(groups == k) for k in labels)
        ]
        counts = np.where(labels, _PER_CLASS, _COMPONENTS)
        warps, components = [], []
        for mean, slope in statistics:
            middle = np.median(mean)
            warps.append([middle, np.median(abs(mean - middle)) + 0.02, 0.3 * np.median(slope) + 1e-3])
            points = _warp(mean, slope, *warps[-1])[0]
            broad = [*points.mean(axis=1), *np.maximum(_BROAD * points.std(axis=1), 1), 1]
            components.append(
                np.vstack(
                    [broad, *(_mixture(points[:, own], n) for own, n in zip(members, counts, strict=True))]
                )
            )
        # Images that lack a class would pull the landmarks away from those of an image that has them all.
        marks = np.array([landmarks(scaling(own[..., painted == 0])) for scaling, own, painted in images])
        clear = marks[..., 3].sum(axis=1) >= 0.5 * marks[0, :, 3].sum()
        mean = marks[clear].mean(axis=0)
        relative = np.divide(marks[..., 3], mean[:, 3], out=np.ones_like(marks[..., 3]), where=mean[:, 3] > 0)
        scalings = np.array([scaling for scaling, _, _ in images])
        distinct = scalings[np.sort(np.unique(scalings, axis=0, return_index=True)[1])]
        return cls(
            np.array(warps),
            np.array(components),
            np.append(-1, np.repeat(labels, counts)),
            distinct[spread_indices(len(distinct), _MOST_IMAGES)],
            mean,
            np.percentile(np.exp(np.log(np.maximum(relative, 1e-9)).mean(axis=1)), [0, 100]),
            np.ones(2),
        )

    def match(
        self, statistics: np.ndarray, groups: np.ndarray | None = None, complete: bool = False
    ) -> Scaling:
        """The scaling of an image, from its `statistics`. If it has strokes, their `groups` decide.

        An image that is `complete` surely holds every class, so less speaks for a scale that was met before.
        """
        if self.variants:
            return self.variants.match(statistics)[0]
        marks, weights = landmarks(statistics if groups is None else statistics[..., groups == 0]), None
        if groups is not None and groups.any():
            shared = np.flatnonzero(np.isin(groups, self.groups) & (groups > 0))
            if not shared.size:  # Any other scale would make different classes look alike.
                return Scaling(*self.scalings[0])
            tried = shared[spread_indices(len(shared), _TRIED)]
            weights = (self.groups[:, None] == groups[tried]) + 0.02 * (self.groups[:, None] < 0)
        else:
            tried = spread_indices(statistics.shape[2], _TRIED)
        known, middle = self.scalings, marks[:, 1]
        loss, new, contrast = np.zeros(len(known)), [], []
        for channel, own in enumerate(Landmarks(*row) for row in marks):
            model, met = Landmarks(*self.landmarks[channel]), known[..., channel]
            featureless = weights is None and own.structure <= _FEATURELESS * model.structure
            proposals = _proposals(own, model, met[0, 0], featureless)
            proposed = np.array([*met, *proposals])
            middles = proposed @ [own.middle, 1]
            shift = np.minimum(abs(middles[:, None] - middles[: len(met)]).min(axis=1), 1)
            prior_weight = 0 if featureless else _PRIOR_SHARES
            scores = self._log_likelihood(
                channel, statistics[channel][:, tried], weights, proposed, prior_weight
            )
            scores -= _SHIFT * shift
            loss += scores.max() - scores[: len(met)]
            usual = proposals and scores[len(met)] >= scores.max() - _USUAL
            new.append(proposed[len(met) if usual else scores.argmax()])
            if proposals and weights is None and not featureless and model.structure > _FEATURELESS:
                contrast.append(proposals[0][0] / met[:, 0])
        if loss.min() > _KEEP_KNOWN / (2 if complete else 1):
            return Scaling(*np.transpose(new))
        # The likelihood follows the noise, and misses objects that are dimmer over the same noise.
        factor = 1.0
        if contrast:  # As far as the nearest of the model's own images, which therefore stay as they are.
            nearest = np.clip(1, *self.contrasts * np.exp(np.log(contrast).mean(axis=0))[loss.argmin()])
            factor = np.clip(nearest, *self.leeway)
        gain, offset = known[loss.argmin()]
        return Scaling(factor * gain, offset + (1 - factor) * gain * middle)

    def is_faint(self, statistics: np.ndarray, scaling: Scaling, centers: np.ndarray) -> bool:
        """Whether an image's `statistics`, once scaled, show things of under half the model's contrast.

        That goes for their range, beside that of the (c, C) class `centers`, and for their edges, beside
        those of the model's faintest image.
        """
        if self.variants:
            return self.variants.match(statistics)[1]
        statistics = scaling(statistics)
        own, known = ([Landmarks(*row) for row in marks] for marks in (landmarks(statistics), self.landmarks))
        span, gap = math.hypot(*np.ptp(statistics[:, 0], axis=1)), math.hypot(*np.ptp(centers, axis=0))
        edges, usual = (math.hypot(*(channel.edges for channel in marks)) for marks in (own, known))
        structured = any(channel.structure > _STRUCTURED for channel in own)
        return bool(structured and 2 * span < gap and 2 * edges < self.contrasts[0] * usual)

    def _log_likelihood(
        self,
        channel: int,
        statistics: np.ndarray,
        weights: np.ndarray | None,
        proposed: np.ndarray,
        prior_weight: float,
    ) -> np.ndarray:
        """Per pixel, in the image's own units, under each (gain, offset).

        `weights` says which components each pixel may belong to. Without them, their shares are fitted, and
        `prior_weight` is the weight of the likelihood under the model's own shares.
        """
        gain, offset = proposed.T[..., None]
        with np.errstate(over="ignore"):
            points, stretch = _warp(gain * statistics[0] + offset, gain * statistics[1], *self.warps[channel])
        density = _density(points, self.components[channel])
        if weights is not None:
            mixed = (density * (weights * self.components[channel, :, 4:])).sum(axis=1, keepdims=True)
        else:
            shares = np.full((len(proposed), 1, len(self.groups)), 1 / len(self.groups), np.float32)
            for _ in range(5):
                mixed = shares @ density
                shares *= (1 / mixed) @ density.transpose(0, 2, 1) / density.shape[2]
            own = self.components[channel, :, 4] * np.select(
                [self.groups == 0, self.groups < 0], [0.95, 0.05]
            )
            mixed = mixed ** (1 - prior_weight) * (own @ density)[:, None] ** prior_weight
        scores = (np.log(mixed[:, 0]) + stretch + 2 * np.log(gain)).mean(axis=1)
        return np.where(np.median(abs(points[:, 0]), axis=1) < 30, scores, -1e9)  # Where `_warp` clips.

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: array.tolist() for name, array in vars(self).items() if name != "variants"}
        return arrays | {"variants": self.variants and self.variants.to_dict()}

    @classmethod
    def from_dict(cls, document: Any, channels: int) -> "Reference":
        warps, components = (
            numbers(document, "warps", (channels, 3)),
            numbers(document, "components", (channels, None, 5)),
        )
        scalings = numbers(document, "scalings", (None, 2, channels))
        if components.shape[1] > 1 + _COMPONENTS + _PER_CLASS * MAX_CLUSTERS or len(scalings) > _MOST_IMAGES:
            raise ValueError("its reference is larger than any fit makes")
        if min(warps[:, 1:].min(), components[..., 2:4].min()) < 1e-6 or np.any(scalings[:, 0] <= 0):
            raise ValueError("its reference has a width or a gain that is not positive")
        groups = numbers(document, "groups", (components.shape[1],), whole=True)
        variants = entry(document, "variants", dict, optional=True)
        return cls(
            warps,
            components,
            groups,
            scalings,
            numbers(document, "landmarks", (channels, 5)),
            numbers(document, "contrasts", (2,), above=0),
            numbers(document, "leeway", (2,), above=0),
            None if variants is None else Variants.from_dict(variants, channels),
        )


def _warp(
    mean: np.ndarray, slope: np.ndarray, middle: float, knee: float, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and slope on scales that tell common values apart finely, and the log of the map's Jacobian."""
    level, edge = np.clip((mean - middle) / knee, -1e15, 1e15), np.log(np.minimum(slope, 1e15) + floor)
    return np.stack([np.arcsinh(level), edge], axis=-2), -0.5 * np.log1p(level**2) - edge


def _density(points: np.ndarray, components: np.ndarray) -> np.ndarray:
    """(..., K, n), at (..., 2, n) points, up to a constant factor."""
    means, precisions = components[:, :2], components[:, 2:4] ** -2.0
    constant = (np.log(precisions) - means**2 * precisions).sum(axis=1, keepdims=True) / 2
    terms = np.hstack([-precisions / 2, means * precisions])
    exponent = (terms @ np.concatenate([points**2, points], axis=-2) + constant).astype(np.float32)
    return np.exp(np.maximum(exponent, -25, out=exponent), out=exponent)


def _mixture(points: np.ndarray, count: int) -> np.ndarray:
    """(count, 5) components for (2, n) points, by expectation-maximisation from bands of intensity."""
    low, high = points[0].min(), points[0].max()
    rank = (points[0].argsort().argsort() / points.shape[1] + (points[0] - low) / (high - low or 1)) / 2
    u = (np.minimum(rank * count, count - 1).astype(int) == np.arange(count)[:, None]) + 1e-6
    for _ in range(12):
        total = u.sum(axis=1, keepdims=True) + 1e-30
        means = u @ points.T / total
        least = _NARROWEST / np.cosh(np.minimum(abs(means), 6) * [1, 0])  # The warp narrows distant classes.
        deviations = np.sqrt(np.maximum(u @ points.T**2 / total - means**2, least**2))
        components = np.hstack([means, deviations, total / total.sum()])
        u = _density(points, components) * components[:, 4:]
        u /= u.sum(axis=0)
    return components


def _proposals(
    own: Landmarks, model: Landmarks, known: float, featureless: bool
) -> list[tuple[float, float]]:
    """Gains with offsets. The first is the usual one, which matches the edges' strength and the median."""
    if not (own.high > own.low and own.edges and model.edges):
        return []  # A constant image could be shifted onto any class.
    if featureless:  # Any noise resembles some part of the model, so it is taken for the commonest.
        gains, pins = [known, model.noise / own.noise if own.noise else 0], [1]
    else:
        gains, pins = (
            [model.edges / own.edges, (model.high - model.low) / (own.high - own.low), known],
            [1, 0, 2],
        )
    return [(gain, model[pin] - gain * own[pin]) for gain in gains if gain > 0 for pin in pins]


def match_all(
    images: list[tuple[np.ndarray, np.ndarray]], complete: bool = False
) -> tuple[list[Scaling], Reference]:
    """Common units for several images, from the local statistics and groups of each.

    The image with the most painted classes, and then the most levels of intensity, sets them.
    """

    def merit(number: int) -> tuple[int, float]:
        statistics, groups = images[number]
        entropy = 0.0  # Of the intensities, in steps of the noise.
        for (mean, slope), span in zip(
            statistics[..., groups == 0], 1 / own_scaling(statistics).gain, strict=True
        ):
            step = 2 * np.median(slope) + 0.01 * span
            _, counts = np.unique((mean - mean[0]) // step, return_counts=True)
            entropy -= np.sum(counts * np.log(counts / len(mean))) / len(mean)
        return max(len(np.unique(groups[groups > 0])), 1), entropy

    first = max(range(len(images)), key=merit)
    scaling = own_scaling(images[first][0][..., images[first][1] == 0])
    anchor = Reference.of([(scaling, *images[first])])
    scalings = [
        scaling if number == first else anchor.match(*image, complete) for number, image in enumerate(images)
    ]
    order = np.roll(np.arange(len(images)), -first)
    return scalings, Reference.of([(scalings[i], *images[i]) for i in order]) if len(images) > 1 else anchor
