"""Estimates a channel's `Shading`: first from its slopes, and then as the field that narrows the classes."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from ..._arrays.frame import ABSENT
from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel
from ..._compute.ranks import quantile
from .constants import K
from .lattice import Lattice
from .noise import Noise
from .shading import LEAST_GAIN, Shading, levelled_value
from .slopes import follow
from .spline import VALUE, SplineField, Splines

_VALUES = np.array([VALUE])
_NEGLIGIBLE = 0.1  # Of the classes' variance. A field with less changes next to no label.
_LEVER = 0.1  # Of the range. Classes that are closer together say little on how the field acts.
_LEAST_KEPT = 0.1  # Of the field. If the classes bear out less of it, β is not scaled up any further.
_STRAY = 0.2  # Of the range: a guess at how much light the darkest class still has.
_BROAD = 1 / 8  # Of the image's side. A field that is stiff over this length is a ramp or a vignette.


class ShadingFit:
    """The estimate of one channel's shading, from its (n,) `values` on a lattice."""

    def __init__(
        self,
        splines: Splines,
        lattice: Lattice,
        weights: np.ndarray,
        values: np.ndarray,
        noise: Noise,
        beta: float | None,
    ) -> None:
        self.splines, self.lattice, self.noise = splines, lattice, noise
        self.values, self.weights, self.mean = values, weights, _average(values, weights)
        self.beta, self.given_beta = beta or 0.0, beta
        self.variance = noise.floor**2  # Of what the field and the classes leave unexplained.
        self.forget()

    def forget(self) -> None:
        self.coefficients, self.field = np.zeros(self.splines.count), np.zeros(len(self.values), f32)
        self.levelled, self._power, self._beside = self.values, 0.0, None

    def _set(self, coefficients: np.ndarray, at_nodes: np.ndarray) -> float:
        """Take up a field, less its mean. Returns the mean square of the change."""
        field, self.coefficients = self.lattice.at_pixels(at_nodes), coefficients
        if (offsets := self.lattice.offsets) is not None:  # What the field gains from a node to its pixel.
            self._beside = (self.tilts(self.splines.axes) * offsets[self.splines.axes]).sum(axis=0)
            field = field + self._beside
        self.field, self.levelled, offset, self._power, change = _centred(
            field, self.field, self.values, self.weights, (self.mean, self.beta, LEAST_GAIN)
        )
        self.coefficients = coefficients - offset
        return change

    def tilts(self, axes: Sequence[int]) -> np.ndarray:
        """The field's (n,) step from one pixel to the next, along each of some axes."""
        out = np.empty((len(axes), len(self.values)), f32)
        for row, axis in enumerate(axes):
            slope = self.splines.values(self.coefficients / self.splines.pixels[axis], axis)
            out[row] = self.lattice.at_pixels(slope)
        return out

    def follow_slopes(self, steps: np.ndarray, exists: np.ndarray) -> None:
        if (coefficients := follow(self.splines, self.lattice, steps, exists)) is not None:
            self._set(coefficients, self.splines.values(coefficients))

    def as_gain(self) -> "ShadingFit":
        """Another start: the same field, as a gain about a level a little below the darkest values."""
        other, dark = copy.copy(self), quantile(self.values, ABSENT, K.trim) - _STRAY * self.noise.bulk
        other.beta = 1 / max(float(self.mean - dark), 1e-9) if self.given_beta is None else self.beta
        other._set(self.coefficients, self.splines.values(self.coefficients))
        return other

    def as_trend(self) -> "ShadingFit":
        """Another start: the broad trend of all values. It suits fine mixtures, which show no flat slopes."""
        other = copy.copy(self)
        other.forget()
        for _ in range(2):
            other.update(np.zeros(len(self.values), np.uint8), 1, _BROAD * self.splines.longest)
        return other

    def update(self, labels: np.ndarray, count: int, scale: float) -> float:
        """One step towards the field that makes the classes narrowest. Returns its size, in their spreads."""
        values, field, lattice, noise = self.values, self.field, self.lattice, self.noise
        if self._beside is not None:
            values, field = values - self._beside, field - self._beside
        numbers = self.mean, self.beta, noise.floor, K.tails
        sums, weights, targets, by_class, offsets = _residuals(
            values, self.levelled, field, self.weights, labels, lattice.node, lattice.size, count, numbers
        )
        total, largest, misfit, power, mixed, leverage, along, across = sums
        self.variance = misfit + noise.floor**2
        # A faint field may be the subject's own texture, so the penalty gives way only to a strong one.
        doubt = self.variance / (power + _NEGLIGIBLE * self.variance)
        # Nor may it bend within the image's own scale.
        stiffness = doubt * K.bending + (scale / self.splines.segment) ** 4
        shrinkage = doubt * K.shrinkage * (1 if count > 2 else K.trim) + 1e-6
        if (
            self.given_beta is None and count > 1
        ):  # A ridge regression on b and on b times the class's height.
            power += 1e-9 * self.variance
            leverage += (_LEVER * noise.bulk) ** 2 * self.variance
            slope = (across - along * mixed / power) / max(leverage - mixed**2 / power, 1e-300)
            size, most = (along - mixed * slope) / power, K.significance / noise.bulk
            self.beta = min(max(slope / max(size, _LEAST_KEPT), -most), most)
        # A field that rests on the objects' background is safe. Across several classes it may mimic them.
        doubtful = total - largest * (1 - K.trim) * (count > 1)
        prices = doubtful * stiffness, doubtful * shrinkage
        # The classes' means move with the field, and solving for both at once saves many steps.
        coefficients, fitted = self.splines.fit(_VALUES, weights, targets, prices, by_class, offsets)
        return math.sqrt(self._set(coefficients, fitted[0]) / self.variance)

    @property
    def size(self) -> float:
        """The field's standard deviation."""
        return math.sqrt(self._power)

    @property
    def matters(self) -> bool:
        return self._power > _NEGLIGIBLE * self.variance

    def result(self) -> Shading:
        low, high = float(self.field.min()), float(self.field.max())
        limits = low - (high - low) / 4, high + (high - low) / 4
        field = SplineField(
            "background", self.splines.box, self.coefficients.reshape(self.splines.shape), limits
        )
        return Shading(field, self.mean, self.beta)


def _average(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / weights.sum())


@kernel
def _centred(
    field: np.ndarray,
    before: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    numbers: tuple[float, float, float],
) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """A field less its mean, the values under it, that mean, and the mean squares of it and of its change."""
    n, offset, total = len(field), 0.0, 0.0
    for i in range(n):
        offset, total = offset + field[i] * weights[i], total + weights[i]
    offset, centred, levelled, power, change = (
        offset / total,
        np.empty(n, f32),
        np.empty(n, f32),
        f32(0),
        f32(0),
    )
    for i in range(n):
        centred[i] = b = f32(field[i] - offset)
        levelled[i] = levelled_value(values[i], b, numbers)
        power, change = power + b * b, change + (b - before[i]) * (b - before[i])
    return centred, levelled, offset, float(power) / n, float(change) / n


@kernel
def _residuals(
    values: np.ndarray,
    levelled: np.ndarray,
    field: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    node: np.ndarray,
    nodes: int,
    count: int,
    numbers: tuple[float, float, float, float],
) -> tuple[tuple[float, ...], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """What a step needs, from each pixel's difference to its class, weighted as Student's t has it.

    First come the weight of all pixels and of the heaviest class, and the means of the squared misfit and of
    the products that give β. The rest are the weights, the targets and the further unknowns of `Splines.fit`.
    """
    mean, beta, floor, tails = numbers
    n, offsets = len(values), np.zeros((count, 2))
    node_weights, targets, by_class = np.zeros((1, nodes)), np.zeros((1, nodes)), np.zeros((count, nodes))
    pulls, centers = np.zeros(n), np.zeros(count)
    total = largest = misfit = power = mixed = leverage = along = across = 0.0
    for k in range(count):  # A pass over all pixels for each class is vectorised, and so it is the quicker.
        center = precision = 0.0
        for _ in range(3):
            mass, first, second = 1e-300, 0.0, 0.0
            for i in range(n):
                step = levelled[i] - center
                pull = weights[i] * f32(labels[i] == k) / f32(tails + step * step * precision)
                mass, first, second = mass + pull, first + pull * step, second + pull * step * step
            center += first / mass
            precision = 1 / (max(second / mass - (first / mass) ** 2, 0.0) + floor * floor)
        mass = sum_r = sum_rr = sum_bb = sum_br = 0.0
        height = center - mean
        effect = 1 + beta * height
        for i in range(n):
            step, residual, b = levelled[i] - center, values[i] - center, field[i]
            pull = weights[i] * f32(labels[i] == k) / f32(tails + step * step * precision) * precision
            pulls[i] += pull
            mass, sum_r = mass + pull, sum_r + pull * residual
            sum_rr += pull * (residual - b * effect) ** 2
            sum_bb, sum_br = sum_bb + pull * b * b, sum_br + pull * b * residual
        centers[k], offsets[k, 0], offsets[k, 1] = center, mass, sum_r
        total, largest, misfit = total + mass, max(largest, mass), misfit + sum_rr
        power, mixed, leverage = power + sum_bb, mixed + sum_bb * height, leverage + sum_bb * height * height
        along, across = along + sum_br, across + sum_br * height
    for i in range(n):
        k, at = labels[i], u64(node[i])
        effect = 1 + beta * (centers[k] - mean)
        by_class[k, at] += pulls[i] * effect
        node_weights[0, at] += pulls[i] * effect * effect
        targets[0, at] += pulls[i] * effect * (values[i] - centers[k])
    for k in range(count):
        offsets[k, 0] += 1e-12 * total
    unit = 1 / total
    sums = (
        total,
        largest,
        misfit * unit,
        power * unit,
        mixed * unit,
        leverage * unit,
        along * unit,
        across * unit,
    )
    return sums, node_weights, targets, by_class, offsets
