"""Finds the gain and offset that bring a new image to a model's units.

Scaling each image by its percentiles would turn an empty well's noise into objects, and leaving it unscaled
fails when the exposure changes. So both are proposed, with a few others, and the one under which the image's
pixels are likeliest wins. The likelihood is a mixture over the model's groups of pixels whose shares are
free, so it does not care how much of each class an image holds.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.intensity import spread_indices
from .._documents import numbers

_SIGMA, _RADIUS = 1.4, 3  # The window of a pixel's local mean and slope, in pixel sizes.
_KEPT, _TRIED = 400, 300  # Pixels in a reference, and pixels of a new image that are tested against it.
_MOST_IMAGES = 6  # Whose own scales are proposed.
_BANDWIDTH = 0.25  # Of the kernel density, in standard deviations of the reference.
_OUTLIERS = 1e-5  # The density of a pixel that is like none in the reference, such as debris.
_LOYALTY = 0.1  # Nats a pixel by which a new scale must beat one that the model has met.


class Scaling(NamedTuple):
    """model's units = gain·image + offset, for each channel."""

    gain: np.ndarray
    offset: np.ndarray

    def __call__(self, looks: np.ndarray) -> np.ndarray:
        """(C, 2, n) `looks` in the model's units."""
        return looks * self.gain[:, None, None] + (self.offset[:, None] * [1, 0])[..., None]

    def undo(self, values: np.ndarray) -> np.ndarray:
        """(n, C) intensities in the image's units."""
        return (values - self.offset) / self.gain


def window_radii(steps: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(int(_RADIUS / step + 0.5) for step in steps)


def looks_at(
    image: np.ndarray, inside: np.ndarray | None, points: np.ndarray, steps: tuple[float, ...]
) -> np.ndarray:
    """(C, 2, n): the local mean and slope at usable (3, n) `points` of a (C, Z, Y, X) image."""
    moves = [
        np.unique(np.linspace(-radius, radius, 2 * _RADIUS + 1).round()) for radius in window_radii(steps)
    ]
    offsets = np.reshape(np.meshgrid(*moves, indexing="ij"), (3, -1)).astype(np.intp)
    vectors = offsets * np.nan_to_num(steps, posinf=0)[:, None]
    near = (vectors**2).sum(axis=0) <= (_RADIUS + 0.5) ** 2
    offsets, vectors = offsets[:, near], vectors[:, near]
    around = tuple(
        np.clip(p[:, None] + o, 0, n - 1) for p, o, n in zip(points, offsets, image.shape[1:], strict=True)
    )
    usable = np.ones(around[0].shape, bool) if inside is None else inside[around]
    weights = usable * np.exp(-(vectors**2).sum(axis=0) / (2 * _SIGMA**2))
    weights /= weights.sum(axis=1, keepdims=True)
    own = image[:, *points].astype(float)
    values = np.where(usable, image[:, *around] - own[..., None], 0)  # So that a flat image is exactly flat.
    mean = (values * weights).sum(axis=2)
    slope = np.hypot.reduce(((values - mean[..., None]) * weights) @ vectors.T, axis=2) / _SIGMA
    return np.stack([own + mean, slope], axis=1)


def landmarks(looks: np.ndarray) -> np.ndarray:
    """(C, 4): low, middle and high intensity, and the slope of a strong edge."""
    return np.column_stack(
        [*np.percentile(looks[:, 0], [1, 50, 99], axis=1), np.percentile(looks[:, 1], 97, axis=1)]
    )


def own_scaling(looks: np.ndarray) -> Scaling:
    """Puts an image's median at 0, and gives it a range of about 1."""
    low, middle, high, _ = landmarks(looks).T
    span = np.select(
        [high > low, np.ptp(looks[:, 0], axis=1) > 0, middle != 0],
        [high - low, np.ptp(looks[:, 0], axis=1), abs(middle)],
        1,
    )
    return Scaling(1 / span, -middle / span)


@dataclass(frozen=True, eq=False)
class Reference:
    """How the images of a model looked, in its units."""

    looks: np.ndarray  # (C, 2, n)
    groups: np.ndarray  # (n,): 0 for a pixel from anywhere, and a class's number for one of its strokes.
    scalings: np.ndarray  # (images, 2, C): each image's gain and offset,
    landmarks: np.ndarray  # (images, C, 4): and its `landmarks`.

    @classmethod
    def of(cls, images: list[tuple[Scaling, np.ndarray, np.ndarray]]) -> "Reference":
        """From each image's scaling, its looks in its own units, and their groups."""
        looks = np.concatenate([scaling(own) for scaling, own, _ in images], axis=2)
        groups = np.concatenate([own for _, _, own in images])
        kept = _even(groups, _KEPT)
        some = [images[i] for i in spread_indices(len(images), _MOST_IMAGES)]
        marks = [landmarks(scaling(own[..., labels == 0])) for scaling, own, labels in some]
        return cls(
            looks[..., kept], groups[kept], np.array([scaling for scaling, _, _ in some]), np.array(marks)
        )

    def match(self, looks: np.ndarray, groups: np.ndarray | None = None) -> Scaling:
        """The scaling of an image, from its `looks`. If it has strokes, their `groups` decide."""
        marks = landmarks(looks if groups is None else looks[..., groups == 0])
        if groups is not None and groups.any():
            shared = np.isin(groups, self.groups) & (groups > 0)
            if not shared.any():  # Any other scale would make different classes look alike.
                return Scaling(*self.scalings[0])
            looks, groups = looks[..., shared], groups[shared]
        else:
            groups = None
        tried = spread_indices(looks.shape[2], _TRIED)
        found = []
        for channel, own in enumerate(looks[..., tried]):
            known = np.unique(self.scalings[..., channel], axis=0)
            proposed = np.array(
                [*known, *_proposals(marks[channel], self.landmarks[:, channel], known[:, 0])]
            )
            scores = self._log_likelihood(channel, own, None if groups is None else groups[tried], proposed)
            scores[: len(known)] += _LOYALTY
            found.append(proposed[scores.argmax()])
        return Scaling(*np.transpose(found))

    def _log_likelihood(
        self, channel: int, looks: np.ndarray, groups: np.ndarray | None, proposed: np.ndarray
    ) -> np.ndarray:
        """Per pixel, in the image's own units, under each (gain, offset)."""
        mean, slope = self.looks[channel]
        middle = np.median(mean)
        # Dim pixels are told apart finely and bright ones coarsely. The model's range is about 1.
        knee, floor = np.median(abs(mean - middle)) + 0.02, 0.3 * np.median(slope) + 1e-3

        def warp(mean: np.ndarray, slope: np.ndarray) -> np.ndarray:
            return np.stack([np.arcsinh((mean - middle) / knee), np.log(slope + floor)], axis=-1)

        known = warp(mean, slope)
        centre, width = known.mean(axis=0), _BANDWIDTH * np.maximum(known.std(axis=0), 0.2)
        known = ((known - centre) / width).astype(np.float32)
        labels, members = np.unique(self.groups, return_inverse=True)
        averages = (np.eye(len(labels))[members] / np.bincount(members)).astype(np.float32)
        gain, offset = proposed.T[..., None]
        warped = warp(gain * looks[0] + offset, gain * looks[1])
        stretch = 2 * np.log(gain) - np.logaddexp(warped[..., 0], -warped[..., 0]) - warped[..., 1]
        density = np.empty((*stretch.shape, len(labels)))
        for new, out in zip(((warped - centre) / width).astype(np.float32), density, strict=True):
            exponent = new @ known.T - (new**2).sum(axis=1)[:, None] / 2 - (known**2).sum(axis=1) / 2
            out[:] = np.exp(np.maximum(exponent, -30, out=exponent), out=exponent) @ averages + _OUTLIERS
        if groups is not None:
            mixed = density[:, np.arange(len(groups)), np.searchsorted(labels, groups)][..., None]
        else:
            shares = np.full((len(proposed), len(labels), 1), 1 / len(labels))
            for _ in range(5):
                mixed = density @ shares
                shares *= (density / mixed).mean(axis=1)[..., None]
        return (np.log(mixed[..., 0]) + stretch).mean(axis=1)

    def to_dict(self) -> dict[str, Any]:
        return {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_dict(cls, document: Any, channels: int) -> "Reference":
        looks, scalings = (
            numbers(document, "looks", (channels, 2, None)),
            numbers(document, "scalings", (None, 2, channels)),
        )
        if looks.shape[2] > 4 * _KEPT or len(scalings) > _MOST_IMAGES:
            raise ValueError("its reference is larger than any fit makes")
        if np.any(looks[:, 1] < 0) or np.any(scalings[:, 0] <= 0):
            raise ValueError("its reference has a negative slope or gain")
        groups = numbers(document, "groups", (looks.shape[2],), whole=True)
        return cls(looks, groups, scalings, numbers(document, "landmarks", (len(scalings), channels, 4)))


def _even(groups: np.ndarray, count: int) -> np.ndarray:
    """About `count` indices: half from group 0, and the rest shared equally among the others."""
    labels = np.unique(groups)
    each = max(count // 2 // max(len(labels) - 1, 1), 8)
    members = [np.flatnonzero(groups == label) for label in labels]
    return np.concatenate(
        [
            own[spread_indices(len(own), each if label else count // 2)]
            for label, own in zip(labels, members, strict=True)
        ]
    )


def _proposals(own: np.ndarray, models: np.ndarray, gains: np.ndarray) -> list[tuple[float, float]]:
    """Gains that match the range, the edges or neither, with offsets that match the low, middle or high."""
    if own[2] <= own[0]:
        return []  # A flat image could be shifted onto any class.
    proposals = []
    for model in models[spread_indices(len(models), 2)]:
        ratios = [(model[2] - model[0]) / (own[2] - own[0]), model[3] / own[3] if own[3] else 0, gains[0]]
        proposals += [(gain, model[i] - gain * own[i]) for gain in ratios if gain > 0 for i in range(3)]
    return proposals


def match_all(images: list[tuple[np.ndarray, np.ndarray]]) -> tuple[list[Scaling], Reference]:
    """Common units for several images, from the looks and groups of each.

    The image with the most painted classes, and then the clearest structure, sets them.
    """

    def merit(number: int) -> tuple[int, float]:
        looks, groups = images[number]
        marks, noise = landmarks(looks), np.median(looks[:, 1], axis=1)
        span = marks[:, 2] - marks[:, 0]
        return len(np.unique(groups)), float(np.sum(span / (noise + 0.01 * span + 1e-300)))

    first = max(range(len(images)), key=merit)
    scaling = own_scaling(images[first][0][..., images[first][1] == 0])
    anchor = Reference.of([(scaling, *images[first])])
    scalings = [scaling if number == first else anchor.match(*image) for number, image in enumerate(images)]
    return scalings, Reference.of([(s, *image) for s, image in zip(scalings, images, strict=True)])
