"""Scores that need no reference labels: how compact and how far apart the classes of one frame are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask
from ..._arrays.slabs import Index, map_slabs, merge_sums, sum_by_label, whole_numbers
from ...types import Array, Labels, Mask
from .silhouette import sampling_rates, silhouette


@dataclass
class Validity:
    """One frame of a result. Each public method is a metric, which is NaN where it is undefined.

    Attributes
    ----------
    zero_is_class : bool
    numbers : ndarray
        The label of each row of `centers` and `memberships`.
    labels, mask : (Z, Y, X) array
    image, clean : (channels, Z, Y, X) array or None
    memberships : (c, Z, Y, X) array or None
    centers : (c, channels) ndarray or None
        Without them, the classes' mean values are used.
    """

    zero_is_class: bool
    numbers: np.ndarray
    labels: Labels
    mask: Mask
    image: Array
    clean: Array
    memberships: Array
    centers: np.ndarray | None

    def partition_coefficient(self) -> float:
        return self._mean(lambda index, labels, u: np.einsum("kn,kn->n", u, u), self.memberships)

    def partition_entropy(self) -> float:
        from scipy.special import entr

        return self._mean(lambda index, labels, u: entr(u).sum(axis=0), self.memberships)

    def xie_beni(self) -> float:
        from scipy.spatial.distance import pdist

        classes, centers = self._centers
        present = np.isfinite(centers).all(axis=1)
        rows = np.searchsorted(self.numbers, classes[present])
        if not np.isin(classes[present], self.numbers).all():
            raise ValueError(
                f"memberships have {len(self.memberships)} classes, too few for labels {classes}"
            )
        centers = centers[present]
        # A frame with fewer classes than the others repeats its last centre.
        distinct = np.unique(centers, axis=0)
        if len(distinct) < 2:
            return np.nan

        def spread(index: Index, labels: np.ndarray, u: np.ndarray, x: np.ndarray) -> np.ndarray:
            return np.sum(
                [u[k] ** 2 * _squared(x - v[:, None]) for k, v in zip(rows, centers, strict=True)], 0
            )

        return _ratio(self._mean(spread, self.memberships, self.image), pdist(distinct, "sqeuclidean").min())

    def mae(self) -> float:
        classes, centers = self._centers

        def error(index: Index, labels: np.ndarray, clean: np.ndarray, *image: np.ndarray) -> np.ndarray:
            at = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
            if (missing := labels[classes[at] != labels]).size:
                raise ValueError(f"centers has {len(classes)} rows, and none for label {missing[0]}")
            return np.abs(clean - centers.T[:, at]).mean(axis=0)

        return self._mean(error, self.clean, *([self.image] if self.centers is None else []))

    def calinski_harabasz(self) -> float:
        _, sizes, means = self._classes
        n, k = sizes.sum(), len(sizes)
        if not 1 < k < n:
            return np.nan
        between = sizes @ _squared(means - (means @ sizes / n)[:, None])
        return _ratio(between * (n - k), self._scatter[0].sum() * (k - 1))

    def davies_bouldin(self) -> float:
        _, sizes, means = self._classes
        if len(sizes) < 2:
            return np.nan
        radii = self._scatter[1] / sizes
        worst = []
        for radius, mean in zip(radii, means.T, strict=True):
            apart = np.sqrt(_squared(means - mean[:, None]))
            worst.append(np.max((radii + radius)[apart > 0] / apart[apart > 0], initial=0))
        return float(np.mean(worst))

    def silhouette(self) -> float:
        classes, sizes, means = self._classes
        if not 1 < len(sizes) < sizes.sum():
            return np.nan
        rates = sampling_rates(sizes, len(means))

        def sample(index: Index, labels: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            at = np.searchsorted(classes, labels)
            kept = np.random.default_rng([cut.start for cut in index]).random(len(at)) < rates[at]
            return at[kept].astype(np.min_scalar_type(len(classes))), x[:, kept]

        at, points = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._map(sample, self.image), strict=True)
        )
        return silhouette(
            np.split(points.T[np.argsort(at, kind="stable")], np.bincount(at).cumsum()[:-1]), sizes
        )

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels (k,), their sizes (k,) and their mean values (channels, k)."""
        classes, sums = merge_sums(self._map(lambda index, labels, x: sum_by_label(labels, x), self.image))
        return classes, sums[0], sums[1:] / sums[0]

    @cached_property
    def _scatter(self) -> np.ndarray:
        """For each class, the sums of the squared distances and of the distances to its mean: (2, k)."""
        classes, _, means = self._classes

        def scatter(index: Index, labels: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            squared = _squared(x - means[:, np.searchsorted(classes, labels)])
            return sum_by_label(labels, [squared, np.sqrt(squared)])

        return merge_sums(self._map(scatter, self.image))[1][1:]

    @property
    def _centers(self) -> tuple[np.ndarray, np.ndarray]:
        if self.centers is None:
            return self._classes[0], self._classes[2].T
        return self.numbers, self.centers

    def _map(self, function: Callable[..., Any], *arrays: Array) -> list[Any]:
        """Apply ``function(index, labels, *values)`` to the labelled, finite pixels of each slab."""
        zero_is_class = self.zero_is_class

        def apply(index: Index, labels: np.ndarray, mask: np.ndarray | None, *pieces: np.ndarray) -> Any:
            flat = whole_numbers(labels)
            values = [piece.reshape(len(piece), -1).astype(float) for piece in pieces]
            used = (flat != 0) | zero_is_class
            if mask is not None:
                used &= inside_mask(mask).ravel()
            for value in values:
                used &= np.isfinite(value).all(axis=0)
            if not used.all():
                flat, values = flat[used], [value[:, used] for value in values]
            return function(index, flat, *values)

        return list(map_slabs(apply, self.labels, self.mask, *arrays))

    def _mean(self, function: Callable[..., np.ndarray], *arrays: Array) -> float:
        """The mean of a function that gives one number for each pixel."""

        def total(index: Index, labels: np.ndarray, *values: np.ndarray) -> tuple[float, int]:
            return function(index, labels, *values).sum() if labels.size else 0.0, labels.size

        return _ratio(*np.sum(self._map(total, *arrays), axis=0))


def _squared(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("cn,cn->n", vectors, vectors)


def _ratio(numerator: float, denominator: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(numerator, denominator))
