"""The classes: each a Student's t with its own mean and covariance."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._compute.fastmath import f32
from ...solvers.histogram import principal_axes
from .constants import K
from .rating import Division

ONE_CHANNEL = np.ones(1)  # As an axis.


@dataclass(frozen=True)
class Classes:
    """Classes of levelled values: along one `axis` or, with several channels and classes, in all channels."""

    axis: np.ndarray  # (C,): the direction that parts them best.
    means: np.ndarray  # (c, D), where D is 1 or C.
    covariances: np.ndarray  # (c, D, D).
    shares: np.ndarray  # (c,).
    objective: float = 0.0
    division: Division | None = None  # How they were rated, unless they were given.

    @classmethod
    def along(cls, axis: np.ndarray, table: np.ndarray) -> "Classes":
        """From rows of means, spreads and shares."""
        return cls(axis, table[0, :, None], table[1, :, None, None] ** 2, table[2])

    @property
    def rating(self) -> float:
        return self.division.rating if self.division else 0.0

    @property
    def on_axis(self) -> bool:
        return self.means.shape[1] == 1

    @property
    def levels(self) -> np.ndarray:
        """The (c,) means along the axis."""
        return self.means[:, 0] if self.on_axis else self.means @ self.axis

    @functools.cached_property
    def pooled(self) -> np.ndarray:
        return np.einsum("k,kab->ab", self.shares, self.covariances)

    @functools.cached_property
    def separation(self) -> float:
        """The gap between the closest two classes, in typical spreads."""
        if self.on_axis:
            pairs = zip(self.shares.tolist(), self.covariances.ravel().tolist(), strict=True)
            spread = math.exp(sum([share * math.log(variance) for share, variance in pairs]) / 2)
            return min([b - a for a, b in itertools.pairwise(sorted(self.levels.tolist()))]) / spread
        means = np.linalg.solve(np.linalg.cholesky(self.pooled), self.means.T).T
        return float(np.linalg.norm(means - means[:, None], axis=2)[np.triu_indices(len(means), 1)].min())

    def seen(self, values: np.ndarray) -> np.ndarray:
        """(C, n) `values` in the classes' D dimensions."""
        return project(self.axis, values)[None] if self.on_axis else values

    @property
    def _power(self) -> float:
        return K.spread_power if len(self.means) > 2 else K.object_power

    @functools.cached_property
    def whitening(self) -> np.ndarray:
        """(c, D, D) matrices for the distance to each class, whose covariance is drawn to the pooled one.

        Two classes then share their gap in the ratio of their spreads raised to `spread_power`. With their
        own covariances, the blurred rim of a narrow class would all go to its broad neighbour.
        """
        power, pooled = self._power, self.pooled
        if self.on_axis:
            return (self.covariances / pooled) ** (-power / 2) / np.sqrt(pooled)
        common = np.linalg.inv(np.linalg.cholesky(pooled))
        ratios, directions = np.linalg.eigh(common @ self.covariances @ common.T)
        return (directions * ratios[:, None] ** (-power / 2)).mT @ common

    @property
    def box(self) -> np.ndarray:
        """(2, D) limits for values. Far enough beyond a narrow class, a broad one would win again."""
        margin = 2 * np.sqrt(self.covariances.diagonal(0, 1, 2).min(axis=0))
        return np.array([self.means.min(axis=0) - margin, self.means.max(axis=0) + margin])

    @functools.cached_property
    def cuts(self) -> list[float]:
        """The c - 1 boundaries on the axis, ascending: where `whitening` puts two classes equally far."""
        power = -self._power / 2
        pulls = [variance**power for variance in self.covariances.ravel().tolist()]
        neighbours = itertools.pairwise(sorted(zip(self.levels.tolist(), pulls, strict=True)))
        return [(low * a + high * b) / (a + b) for (low, a), (high, b) in neighbours]

    def assign(self, values: np.ndarray) -> np.ndarray:
        """The uint8 class, from 0, of each of (C, n) values."""
        if self.on_axis:
            level, means = project(self.axis, values), self.levels.tolist()
            ranks = functools.reduce(np.add, [(level > cut).view(np.uint8) for cut in self.cuts])
            return ranks if means == sorted(means) else np.argsort(means).astype(np.uint8).take(ranks)
        values = np.clip(values, *self.box.astype(f32)[:, :, None])
        return nearest(_distances(values, self.means, self.whitening))

    def reordered(self, order: np.ndarray) -> "Classes":
        return replace(
            self, means=self.means[order], covariances=self.covariances[order], shares=self.shares[order]
        )


def project(axis: np.ndarray, values: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """The levels of (C, ...) float32 `values` along an axis, which for one channel is that channel."""
    return values[0] if len(values) == 1 else np.einsum("c,c...->...", axis.astype(f32), values)


def floor_along(axis: np.ndarray, floors: np.ndarray) -> float:
    """The least spread along an axis, from that in each channel."""
    return math.hypot(*map(operator.mul, axis.tolist(), floors.tolist()))


def around(
    centers: np.ndarray, values: np.ndarray, weights: np.ndarray, floors: np.ndarray, *, fixed: bool
) -> Classes:
    """The classes that form about (c, C) `centers`, in their order. If `fixed`, their means stay there."""
    units = np.maximum(values.std(axis=1), floors)
    axis = principal_axes((centers / units).T)[0] / units if len(values) > 1 else np.ones(1)
    on_axis = len(values) == 1 or len(centers) == 2
    means = centers @ axis[:, None] if on_axis else centers
    units = np.maximum(np.ptp(means, axis=0), 1e-9) if on_axis else units
    equal = np.tile(np.diag((K.nominal_spread * units) ** 2), (len(centers), 1, 1))
    return settle(
        Classes(axis, means, equal, np.full(len(centers), 1 / len(centers))),
        values,
        weights,
        floors,
        fixed=fixed,
    )


def settle(
    classes: Classes,
    values: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray,
    *,
    fixed: bool = False,
    rounds: int = 3,
) -> Classes:
    """Assign the pixels and describe their classes, in turn. A class without pixels stays where it is."""
    seen = classes.seen(values)
    floors = np.array([floor_along(classes.axis, floors)]) if classes.on_axis else floors
    for _ in range(rounds):
        found = describe(seen, weights, classes.assign(values), classes.axis, len(classes.means), floors)
        empty = found.shares < 1e-9
        found.covariances[empty] = classes.covariances[empty]
        classes = replace(
            found,
            means=np.where(fixed | empty[:, None], classes.means, found.means),
            division=classes.division,
        )
    return classes


def describe(
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    axis: np.ndarray,
    count: int,
    floors: np.ndarray,
) -> Classes:
    """The classes of labelled (D, n) values, by reweighting for Student's t."""
    size = len(values)
    parsimony = 1 / np.sqrt(size)  # With each further channel, a rare class is easier to find.
    least = np.diag(floors**2)
    means, covariances = np.zeros((count, size)), np.tile(least, (count, 1, 1))
    order, stops = labels.argsort(kind="stable"), np.bincount(labels, minlength=count).cumsum().tolist()
    values, weights = values.take(order, axis=1).astype(float), weights.take(order).astype(float)
    parts = [slice(*ends) for ends in itertools.pairwise([0, *stops])]
    shares = np.maximum([weights[part].sum() for part in parts] / weights.sum(), 1e-12)
    used, pulls, squares = np.flatnonzero(shares > 1e-12).tolist(), weights, np.zeros(len(weights))
    for _ in range(3):
        steps = []
        for k in used:
            x, pull = values[:, parts[k]], pulls[parts[k]] / pulls[parts[k]].sum()
            means[k] = x @ pull
            steps.append(x - means[k, :, None])
            covariances[k] = (steps[-1] * pull) @ steps[-1].T + least
        whitening = np.linalg.inv(np.linalg.cholesky(covariances))
        for k, step in zip(used, steps, strict=True):
            whitened = whitening[k] @ step
            np.einsum("dn,dn->n", whitened, whitened, out=squares[parts[k]])
        pulls = weights / (K.tails + squares)
    surprise = (K.tails + size) / 2 * (np.log1p(squares / K.tails) * weights).sum() / weights.sum()
    price = np.log(whitening.diagonal(0, 1, 2)).sum(axis=1) + parsimony * np.log(shares)
    return Classes(axis, means, covariances, shares, float(surprise - shares[used] @ price[used]))


def _distances(values: np.ndarray, means: np.ndarray, whitening: np.ndarray) -> Iterator[np.ndarray]:
    for matrix, mean in zip(whitening.astype(f32), means.astype(f32), strict=True):
        whitened = matrix @ (values - mean[:, None])
        yield np.einsum("dn,dn->n", whitened, whitened)


def nearest(distances: Iterable[np.ndarray]) -> np.ndarray:
    """``argmin`` across rows, as uint8. NumPy's own is slow along that axis."""
    rows = iter(distances)
    least = next(rows)
    labels = np.zeros(len(least), np.uint8)
    for k, row in enumerate(rows, 1):
        labels, least = np.maximum(labels, (row < least) * np.uint8(k)), np.minimum(least, row)
    return labels
