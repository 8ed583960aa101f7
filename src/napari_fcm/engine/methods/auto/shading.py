"""Uneven light in one channel: x = z + b·(1 + β·(z − mean)), for a smooth field b and levelled values z.

β = 0 is an added background, and β = 1/mean a gain. It is fitted, so an offset or inversion changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .constants import K
from .lattice import Lattice
from .noise import Noise
from .spline import SplineField, Splines


@dataclass(frozen=True)
class Shading:
    """A fitted field b, and how it acts."""

    field: SplineField
    mean: float
    beta: float

    def reported(self, kind: str, zero: float) -> SplineField:
        """The field as a background, or as the gain about `zero` that has the same effect at the mean."""
        factor, offset = (1 / max(self.mean - zero, 1e-6), 1) if kind == "gain" else (1, 0)
        low, high = (offset + factor * limit for limit in self.field.limits)
        limits = (max(low, 0.05) if kind == "gain" else low), high
        return SplineField(kind, self.field.box, offset + factor * self.field.coefficients, limits)


def levelled_images(frame: Frame, shadings: tuple[Shading, ...], *images: np.ndarray) -> list[np.ndarray]:
    """(C, size) `images` without each channel's shading. Each but the frame's own is overwritten."""
    distinct = {id(image): image.copy() if image is frame.data else image for image in images}
    for channel, shading in enumerate(shadings):
        field = frame.evaluate(shading.field)
        for image in distinct.values():
            _level(image[channel], field, f32(shading.mean), f32(shading.beta), f32(K.minor))
    return [distinct[id(image)] for image in images]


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
        self.splines, self.lattice, self.values, self.weights, self.noise = (
            splines,
            lattice,
            values,
            weights,
            noise,
        )
        self.mean = float(np.average(values, weights=weights))
        self.beta, self.beta_is_given = beta or 0.0, beta is not None
        self.variance = noise.floor**2  # Of what the field and the classes leave unexplained.
        self.forget()

    def forget(self) -> None:
        self._set(np.zeros(self.splines.count))

    def _set(self, coefficients: np.ndarray) -> None:
        field = self.splines.values(coefficients).ravel()[self.lattice.node]
        self.coefficients, self.beside = coefficients, np.zeros(1, f32)
        if (offsets := self.lattice.offsets) is not None:  # What the field gains from a node to its pixel.
            self.beside = np.sum([self.tilt(axis) * offsets[axis] for axis in self.splines.axes], axis=0)
            field += self.beside
        offset = np.einsum("n,n->", field, self.weights) / self.weights.sum()
        self.coefficients, self.field = coefficients - offset, (field - offset).astype(f32)
        self.levelled = self.values.copy()
        _level(self.levelled, self.field, f32(self.mean), f32(self.beta), f32(K.minor))

    def tilt(self, axis: int) -> np.ndarray:
        """The field's (n,) step from one pixel to the next along an axis."""
        slope = self.splines.values(self.coefficients, axis).ravel()[self.lattice.node]
        return (slope / self.splines.pixels[axis]).astype(f32)

    def follow_slopes(self, steps: dict[int, tuple[np.ndarray, np.ndarray]]) -> None:
        """Follow the gentle slopes, from each axis's (2, n) steps to both neighbours, and which exist.

        Edges are outliers among slopes. So this needs no classes, and swallows no object, whatever its size.
        """
        splines, totals, known, slopes = self.splines, self.lattice.totals, {}, {}
        for axis in splines.axes:
            (back, on), exists = steps[axis]
            counts = exists[0] * exists[1] * self.lattice.counts
            known[axis] = totals(counts)
            slopes[axis] = (
                totals((on - back) * counts) * (splines.pixels[axis] / 2) / np.maximum(known[axis], 1e-12)
            )
        present, errors = np.sum(list(known.values()), axis=0), list(slopes.values())
        if not present.any():
            return
        for power in (0.5, 2, 2):  # First the least absolute error, which has one minimum.
            squares = np.sum([error * error for error in errors], axis=0)
            trust = 1 / (1 + squares / (2 * np.median(squares[present > 0]) + 1e-12)) ** power
            trust /= (trust * present).sum() / len(known)
            band, target = K.shrinkage * (splines.bending + splines.size), np.zeros(splines.count)
            for axis, slope in slopes.items():
                band += splines.products(weights := trust * known[axis], axis)
                target += splines.moments(weights * slope, axis)
            coefficients = splines.solve(band, target)
            errors = [
                (slopes[axis] - splines.values(coefficients, axis)) * (known[axis] > 0) for axis in slopes
            ]
        self._set(coefficients)

    def update(self, labels: np.ndarray, count: int, scale: float) -> float:
        """One step towards the field that makes the classes narrowest. Returns its size, in their spreads."""
        splines, before = self.splines, self.field
        sums, weights, weighted, by_class, offsets = _residuals(
            self.values - self.beside,
            self.levelled,
            self.field - self.beside,
            self.weights,
            labels,
            self.lattice.node,
            int(np.prod(self.lattice.shape)),
            count,
            (self.mean, self.beta, self.noise.floor, K.tails),
        )
        total = offsets[:, 0].sum()
        offsets[:, 0] += 1e-12 * total
        self.variance, power, mixed, leverage, along, across = sums / total
        self.variance += self.noise.floor**2
        # A faint field may be the subject's own texture, so the penalty gives way only to a strong one.
        doubt = self.variance / (power + K.minor * self.variance)
        # Nor may it bend within the image's own scale.
        stiffness = doubt * K.bending + (scale / splines.segment) ** 4
        shrinkage = doubt * K.shrinkage * (1 if count > 2 else K.trim) + 1e-6
        penalty = stiffness * splines.bending + shrinkage * splines.size
        if not self.beta_is_given and count > 1:
            ridge = np.diag([1e-9, (K.minor * self.noise.bulk) ** 2]) * self.variance
            size, slope = np.linalg.solve(
                ridge + np.array([[power, mixed], [mixed, leverage]]), [along, across]
            )
            most = K.significance / self.noise.bulk
            self.beta = float(np.clip(slope / max(size, K.minor), -most, most))
        shape = self.lattice.shape
        # The classes' means move with the field, and solving for both at once saves many steps.
        means = [
            (splines.moments(own.reshape(shape)), sums[0], sums[1])
            for own, sums in zip(by_class, offsets, strict=True)
        ]
        # A field that rests on the objects' background is safe. Across several classes it may mimic them.
        doubtful = total - offsets[:, 0].max() * (1 - K.trim) * (count > 1)
        band = splines.products(weights.reshape(shape)) + doubtful * penalty
        self._set(splines.solve(band, splines.moments(weighted.reshape(shape)), means))
        return float(np.sqrt(np.square(self.field - before).mean() / self.variance))

    @property
    def matters(self) -> bool:
        return bool(np.square(self.field).mean() > K.minor * self.variance)

    def result(self) -> Shading:
        low, high = float(self.field.min()), float(self.field.max())
        limits = low - (high - low) / 4, high + (high - low) / 4
        field = SplineField(
            "background", self.splines.box, self.coefficients.reshape(self.splines.shape), limits
        )
        return Shading(field, self.mean, self.beta)


@kernel
def _level(
    values: np.ndarray, field: np.ndarray, mean: np.float32, beta: np.float32, weakest: np.float32
) -> None:
    for i in range(len(values)):
        values[i] = mean + (values[i] - mean - field[i]) / max(f32(1) + beta * field[i], weakest)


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
) -> tuple[np.ndarray, ...]:
    """What a step needs, from each pixel's difference to its class, weighted as Student's t has it.

    Returns the means of the squared misfit and of the products that give β, and at each node the weights and
    the weighted targets of the field.
    """
    mean, beta, floor, tails = numbers
    centers, precisions, moments = np.zeros(count), np.zeros(count), np.zeros((count, 3))
    for _ in range(3):
        for i in range(len(values)):
            k = labels[i]
            step = levelled[i] - centers[k]
            pull = weights[i] / (tails + step * step * precisions[k])
            moments[k, 0] += pull
            moments[k, 1] += pull * step
            moments[k, 2] += pull * step * step
        for k in range(count):
            total = moments[k, 0] + 1e-300
            shift = moments[k, 1] / total
            centers[k] += shift
            precisions[k] = 1 / (max(moments[k, 2] / total - shift * shift, 0.0) + floor * floor)
            moments[k, 0] = moments[k, 1] = moments[k, 2] = 0
    sums, node_weights, targets = np.zeros(6), np.zeros(nodes), np.zeros(nodes)
    by_class, offsets = np.zeros((count, nodes)), np.zeros((count, 2))
    for i in range(len(values)):
        k = labels[i]
        pull = weights[i] * precisions[k] / (tails + (levelled[i] - centers[k]) ** 2 * precisions[k])
        residual, b, height = values[i] - centers[k], field[i], centers[k] - mean
        effect = 1 + beta * height
        node_weights[node[i]] += pull * effect * effect
        targets[node[i]] += pull * effect * residual
        by_class[k, node[i]] += pull * effect
        offsets[k, 0] += pull
        offsets[k, 1] += pull * residual
        sums[0] += pull * (residual - b * effect) ** 2
        sums[1] += pull * b * b
        sums[2] += pull * b * b * height
        sums[3] += pull * (b * height) ** 2
        sums[4] += pull * b * residual
        sums[5] += pull * b * height * residual
    return sums, node_weights, targets, by_class, offsets
