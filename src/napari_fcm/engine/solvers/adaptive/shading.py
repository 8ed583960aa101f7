"""Uneven light: an added background or a gain, fitted as a polynomial and kept only on evidence."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import spread_indices
from ..._compute.fastmath import f32
from ..._compute.progress import report
from ..field import PolynomialBasis, PolynomialField, legendre_terms
from .classes import Classes
from .sample import Sample
from .search import Search, quantiles

_WEAKEST = 0.2  # The least gain.
_POINTS = 6000
_POINTS_PER_TERM = 60
_DEGREES = {
    "background": (8, 8, 6),
    "gain": (4, 4, 3),
}  # The highest, along a line, in a plane and in a volume.
# By how much a field must lower the mean log spread of the classes.
_BACKGROUND_PRICE = 0.08
_GAIN_PRICE_PER_DEGREE = 0.03


@dataclass(frozen=True)
class Shading:
    """A field, and how it is removed. A gain acts about a fitted `pivot`, so offsets do not matter."""

    field: PolynomialField
    degree: int
    pivot: float = 0.0

    def remove(self, values: np.ndarray, field: np.ndarray) -> np.ndarray:
        """New (C, n) values, given the field's own (n,) values there."""
        return _remove(self.field.kind, values, field, self.pivot)

    def about(self, zero: float, level: float) -> PolynomialField:
        """The field to report: a gain about `zero` that has the same effect at `level`."""
        if self.field.kind != "gain":
            return self.field
        factor = (level - self.pivot) / max(level - zero, 1e-6)
        coefficients = self.field.coefficients * factor
        coefficients[0, 0, 0] += 1 - factor
        low, high = (max(1 + (limit - 1) * factor, 0.05) for limit in self.field.limits)
        return replace(self.field, coefficients=coefficients, limits=(low, high))


@dataclass(frozen=True)
class Explanation:
    """A sample with one kind of shading taken out, and its classes."""

    shading: Shading | None
    sample: Sample
    labels: np.ndarray
    classes: Classes
    price: float = 0.0

    @property
    def cost(self) -> float:
        return self.classes.scatter + self.price


class Fields:
    """Fits fields to a sample."""

    def __init__(self, frame: Frame, sample: Sample, degree: int | None) -> None:
        self.sample, self.degree = sample, degree
        self.positions = frame.positions(sample.index)
        self.some = spread_indices(sample.even, min(_POINTS, max(sample.even // 3, _POINTS // 2)))
        self.weights = sample.weights[self.some].astype(float)
        self.weights /= self.weights.sum()
        self.ndim = max(int(np.count_nonzero(np.ptp(self.positions, axis=1) > 8)), 1)

    @functools.cached_property
    def background(self) -> tuple[Shading, Sample]:
        """The smooth surface that the most pixels lie close to, and the sample without it."""
        basis, orders, degree = self._basis("background")
        level, weights = self.sample.values[:, self.some].mean(axis=0), self.weights
        matrix = basis.matrix
        # The surface stiffly finds the commonest level first, and only then follows it closely.
        for step in (2, 2, 4, 4, degree, degree, degree, degree):
            terms = orders <= min(step, degree)
            coefficients = _solve(matrix, orders, terms, weights, level)
            residual = level - coefficients @ matrix
            width = 3 * quantiles(np.abs(residual), self.weights, (0.35,))[0] + 0.3 * self.sample.floor
            weights = self.weights / (1 + (residual / width) ** 2) ** 2
            report()
        values = self._evaluator(basis)(coefficients)
        mean = self.weights @ values[self.some]
        coefficients[0] -= mean
        values -= mean
        # Under large objects the surface has no support, and may not leave the range that it has elsewhere.
        supported = values[self.some][np.abs(residual) <= width]
        slack = 0.1 * np.ptp(supported)
        limits = supported.min() - slack, supported.max() + slack
        shading = Shading(basis.field("background", coefficients, limits), degree)
        return shading, self.sample.with_values(shading.remove(self.sample.values, np.clip(values, *limits)))

    def backgrounds(self, flat: Explanation, search: Search, *, forced: bool) -> Iterator[Explanation]:
        """The classes on a background; none unless the darkest or brightest covers about half the image."""
        # The more classes there are, the more structure there is for a surface to mimic.
        price = _BACKGROUND_PRICE * (len(search.start) - 1) ** 2
        if not forced and flat.cost - price < math.log(1.3 * self.sample.floor):
            return  # The classes are nearly as narrow as the noise already.
        shading, sample = self.background
        labels, classes = search.divide(sample)
        ends = np.argsort(classes.centers.sum(axis=1))[[0, -1]]
        distinct = np.sqrt(classes.squared_gaps().min()) > 3 * sample.floor
        if forced or (classes.shares[ends].max() > 0.45 and distinct):
            yield Explanation(shading, sample, labels, classes, price)

    def gains(self, flat: Explanation, search: Search, *, forced: bool) -> Iterator[Explanation]:
        """Gains of rising degree, each starting from the last; none if there is no sign of one."""
        basis, orders, highest = self._basis("gain")
        matrix, level = basis.matrix, self.sample.values[:, self.some].mean(axis=0)
        pure = self.weights * self.sample.purity()[self.some]
        gain, pivot, labels, classes = np.ones(len(self.sample.index)), -0.1, flat.labels, flat.classes

        def evidence() -> tuple[np.ndarray, np.ndarray]:
            """Each pixel's class level, and how far it can be trusted to show the gain."""
            own = labels[self.some]
            expected, spread = classes.centers.mean(axis=1)[own], classes.spreads[own]
            error = (_remove("gain", level, gain[self.some], pivot) - expected) / spread
            return expected, pure / spread**2 / (1 + (error / 2.5) ** 2)

        if not forced:
            expected, trust = evidence()
            height = np.maximum(expected - pivot, 1e-3)
            error, trust = (level - expected) / height, trust * height**2
            explained = _solve(matrix, orders, orders >= 0, trust, error) @ matrix
            if trust @ explained**2 < 0.04 * (trust @ error**2):
                return
        evaluate = self._evaluator(basis)
        for degree in range(1, highest + 1):
            for _ in range(3):
                expected, trust = evidence()
                height = np.maximum(expected - pivot, 1e-3)
                coefficients = _solve(
                    matrix, orders, orders <= degree, trust * height**2, (level - pivot) / height
                )
                coefficients /= max(self.weights @ (coefficients @ matrix), 1e-3)
                gain = evaluate(coefficients)
                if not forced and np.mean(gain < _WEAKEST) > 0.01:
                    return  # Shading dims a class; what blacks it out is structure.
                np.clip(gain, _WEAKEST, 1 / _WEAKEST, out=gain)
                sample = self.sample.with_values(_remove("gain", self.sample.values, gain, pivot))
                shading = Shading(basis.field("gain", coefficients, (gain.min(), gain.max())), degree, pivot)
                labels, classes = search.follow(sample, classes)
                pivot, factor = _repivot(level, *evidence(), gain[self.some], pivot)
                gain = 1 + factor * (gain - 1)
                report()
            labels, classes = search.divide(sample)
            # Drawing the centres together narrows the classes too. That is how a plain ramp would vanish, so
            # it is no evidence unless it leaves classes that stand well apart.
            shrinkage = max(flat.classes.separation / (classes.separation + 1e-12), 1)
            if not forced and shrinkage > 4:
                return
            apart = np.sqrt(classes.squared_gaps().min()) > 10 * math.exp(classes.scatter)
            price = _GAIN_PRICE_PER_DEGREE * degree + (0 if apart else math.log(shrinkage))
            if self.degree is None or degree == highest:
                yield Explanation(shading, sample, labels, classes, price)

    def _evaluator(self, basis: PolynomialBasis) -> Callable[[np.ndarray], np.ndarray]:
        """From coefficients to values on the whole sample, without a matrix of every term at every point."""
        z, y, x = (
            along.T.astype(f32) for along in legendre_terms(basis.box, tuple(self.positions), basis.degree)
        )

        def evaluate(coefficients: np.ndarray) -> np.ndarray:
            table, values = (
                basis.field("", coefficients, (0, 0)).coefficients.astype(f32),
                np.zeros_like(x[0]),
            )
            for i, j in np.argwhere(table.any(axis=2)):
                values += z[i] * y[j] * np.einsum("k,kn->n", table[i, j], x)
            return values

        return evaluate

    def _basis(self, kind: str) -> tuple[PolynomialBasis, np.ndarray, int]:
        """The polynomials for a `kind` of field, the total degree of each, and the highest degree."""
        degree = self.degree or _DEGREES[kind][self.ndim - 1]
        while (
            not self.degree
            and degree > 1
            and math.comb(degree + self.ndim, degree) * _POINTS_PER_TERM > self.sample.even
        ):
            degree -= 1
        basis = PolynomialBasis(self.positions[:, self.some], degree)
        return basis, basis.powers.sum(axis=1), degree


def _remove(kind: str, values: np.ndarray, field: np.ndarray, pivot: float) -> np.ndarray:
    if kind == "background":
        return values - field
    out = values - f32(pivot)
    out /= np.maximum(field, f32(0.05))  # A field is 0 in a frame's gutters.
    out += f32(pivot)
    return out


def _repivot(
    level: np.ndarray, expected: np.ndarray, trust: np.ndarray, gain: np.ndarray, pivot: float
) -> tuple[float, float]:
    """The level that a gain of this shape leaves unchanged, and the matching factor on its swing."""
    swing, error = gain - 1, level - expected
    design = np.stack([swing * expected, swing])
    slope, intercept = np.linalg.lstsq((design * trust) @ design.T, design @ (trust * error), rcond=1e-9)[0]
    better = float(np.clip(-intercept / max(slope, 1e-9), -2, 0))
    typical = np.average(expected, weights=trust)
    return better, max(typical - pivot, 1e-3) / max(typical - better, 1e-3)


def _solve(
    matrix: np.ndarray, orders: np.ndarray, terms: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Weighted least squares on some `terms` of a basis, with a slight penalty on the wigglier ones."""
    used = matrix if terms.all() else matrix[terms]
    scaled = used * np.sqrt(weights)
    normal = scaled @ scaled.T
    normal += np.diag(normal[0, 0] * (1e-12 + 1e-7 * orders[terms] ** 2.0) + 1e-300)
    coefficients = np.zeros(len(matrix))
    coefficients[terms] = np.linalg.solve(normal, used @ (weights * targets))
    return coefficients
