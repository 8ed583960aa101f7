"""The pixels on which the model is fitted, with their weights and their neighbours."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ..._compute.ranks import quantile
from .channels import Signal, logarithm
from .classes import Classes, floor_along, project
from .constants import SAMPLES
from .intervals import LAGS, View
from .lattice import Lattice
from .noise import Noise
from .scale import correlations, half_length
from .shading import LEAST_GAIN
from .shading_fit import ShadingFit
from .spline import splines_over

Fields = list[ShadingFit]  # One for each channel, or none.

_DOUBTFUL = 0.3  # The weight of a pixel that is clipped, or lies on the rim of a mask.
_MIXED = 0.02  # The least weight of a pixel on a slope, so that a rough class is still measured.
_LARGE = 400  # Pixels. A smaller image has too little room for longer lags.
_STRIDE, _SMOOTH = 3, 2.2  # Steps three times as long are as high in white noise, and three times on a slope.
_EVERY = 7  # One in so many sampled pixels is enough to tell that.
_RIM = 4  # Pixels. A mask is seldom more exact than this, so its rim holds some of what it should leave out.


@dataclass(frozen=True)
class Sample:
    """The (C, size) `guide` on a lattice of n pixels."""

    frame: Frame
    guide: np.ndarray
    lattice: Lattice
    noises: tuple[Noise, ...]
    values: np.ndarray  # (C, n).
    steps: np.ndarray  # (C, lags, ways, n): to the neighbours in the plane, at each of LAGS.
    pairs: np.ndarray  # (lags, ways, n): the weights of those pairs, and 0 where there is no neighbour.
    counts: np.ndarray  # (n,): how much of the image each pixel stands for.
    weights: np.ndarray  # (n,): the same, times how far it can be trusted to show its class.
    near: tuple[np.ndarray, np.ndarray]  # The `Lattice.steps` to the next pixels, along every axis.
    stride: int  # How many pixels count as one for the LAGS.

    @classmethod
    def of(
        cls, frame: Frame, guide: np.ndarray, lattice: Lattice, noises: tuple[Noise, ...], count: int
    ) -> "Sample":
        """For a fit of `count` classes."""
        geometry, counts = frame.grid.geometry, lattice.counts.copy()
        if frame.inside is not None and not frame.weights.size:
            exists = lattice.steps(frame, guide[:0], geometry.plane, _RIM)[1]
            for both in exists[::2] * exists[1::2]:
                counts[both == 0] *= _DOUBTFUL
        axes = [axis for axis in range(3) if geometry.shape[axis] > 1]
        near = lattice.steps(frame, guide, axes, 1)
        weights = counts * _trust(near[0], [geometry.steps[axis] for axis in axes], noises, count)
        stride = _stride(frame, lattice) if count == 2 else 1
        far = (lattice.steps(frame, guide, geometry.plane, stride * lag) for lag in LAGS)
        steps, exists = zip(*far, strict=True)
        values, pairs = guide.take(lattice.index, axis=1), np.array(exists) * counts
        return cls(
            frame,
            guide,
            lattice,
            noises,
            values,
            np.stack(steps, axis=1),
            pairs,
            counts,
            weights,
            near,
            stride,
        )

    @property
    def floors(self) -> np.ndarray:
        """The least spread of a class in each channel."""
        return np.array([noise.floor for noise in self.noises])

    @functools.cached_property
    def signal(self) -> Signal:
        return Signal.of(self.values, self.steps[:, 2], np.maximum(self.floors, self.frame.quantum / 2))

    def in_logarithms(self, darks: np.ndarray, count: int) -> "Sample":
        """The same pixels as optical densities, in which the noise is relative."""
        guide = logarithm(self.guide, darks)
        lights = zip(
            self.noises, np.exp(np.median(guide[:, self.lattice.index], axis=1)).tolist(), strict=True
        )
        noises = tuple(replace(noise, sigma=noise.sigma / h, bulk=noise.bulk / h) for noise, h in lights)
        return Sample.of(self.frame, guide, self.lattice, noises, count)

    def first_fields(self, betas: list[float | None]) -> Fields:
        """Each channel's shading as its slopes show it. `betas` are those of `Shading`, if they are known."""
        lattice, (steps, exists) = self.lattice, self.near
        splines = splines_over(lattice.nodes, self.frame.grid.geometry.steps, len(self.frame.origins))
        if 2 * len(splines.axes) != len(exists):  # A mask has left a single plane or line.
            steps, exists = lattice.steps(self.frame, self.guide, splines.axes, 1)
        fields = []
        for values, slopes, noise, beta in zip(self.values, steps, self.noises, betas, strict=True):
            fields.append(ShadingFit(splines, lattice, self.weights, values, noise, beta))
            fields[-1].follow_slopes(slopes, exists)
        return fields

    def levelled(self, fields: Fields) -> np.ndarray:
        """The (C, n) values without the shading."""
        if len(fields) == 1:
            return fields[0].levelled[None]
        return np.array([field.levelled for field in fields]) if fields else self.values

    def tilts(self, fields: Fields, axis: np.ndarray) -> np.ndarray:
        """The shading's (n,) step from one pixel to the next along each axis of the plane."""
        plane = self.frame.grid.geometry.plane
        if not fields:
            return np.zeros((len(plane), len(self.counts)), f32)
        return project(axis, [field.tilts(plane) for field in fields])

    def view(self, fields: Fields, axis: np.ndarray) -> View:
        """The levelled values along an `axis` of the channels."""
        size, gains = 0.0, np.ones(len(self.counts), f32)
        if fields:
            size = floor_along(axis, np.array([field.size for field in fields]))
            main = fields[np.abs(axis * self.floors).argmax()]
            gains = np.maximum(1 + f32(main.beta) * main.field, f32(LEAST_GAIN))
        noise = floor_along(axis, np.array([noise.sigma for noise in self.noises]))
        values, steps = project(axis, self.levelled(fields)), project(axis, self.steps)
        if fields and noise < self.frame.quantum / 4:
            # Without noise, rounding leaves bands in levelled light, which would pass for classes.
            dither = np.random.default_rng(0).random((2, len(values)), f32) * f32(self.frame.quantum)
            values, steps = values + dither[0] - f32(self.frame.quantum / 2), steps + (dither[1] - dither[0])
        return View(
            values, steps, self.stride * self.tilts(fields, axis), gains, self.pairs, self.counts, noise, size
        )

    def scale(self, classes: Classes, fields: Fields) -> float:
        """The correlation length of the levelled image, between its darkest and its brightest class."""
        axis, levels = classes.axis, classes.levels.tolist()
        level, limits = project(axis, self.levelled(fields)), (min(levels), max(levels))
        found = correlations(
            self.frame, self.guide, self.lattice, axis, level, limits, self.tilts(fields, axis), 0.5
        )
        return half_length(found, tiled=bool(self.frame.weights.size))


def sample_size(frame: Frame, count: int) -> int:
    """How many pixels to fit `count` classes on."""
    most = SAMPLES[2 if min(frame.grid.geometry.shape) > 1 else 1]
    return min(max(frame.pixels // (8 if count > 2 else 16), SAMPLES[0]), most)


def _stride(frame: Frame, lattice: Lattice) -> int:
    """More than 1 in a large image that is much finer than its detail and its noise, as after enlarging."""
    plane = frame.grid.geometry.plane
    if min((frame.grid.shape[axis] for axis in plane), default=0) < _LARGE:
        return 1
    places = np.ascontiguousarray(lattice.places[:, ::_EVERY])
    some = replace(lattice, index=lattice.index[::_EVERY].copy(), places=places)
    short, long = (np.abs(some.steps(frame, frame.data, plane, lag)[0]).sum() for lag in (1, _STRIDE))
    return _STRIDE if long > _SMOOTH * short else 1


def _trust(steps: np.ndarray, lengths: list[float], noises: tuple[Noise, ...], count: int) -> np.ndarray:
    """(n,) factors up to 1, from the (C, ways, n) `steps` to the neighbours that are `lengths` away."""
    sloped, trust = (steps != 0).any(axis=(0, 1)), np.ones(steps.shape[2], f32)
    if all(noise.sigma for noise in noises):  # What is flat in a noisy image was clipped.
        trust[~sloped] = _DOUBTFUL
    if count > 2 and sloped.any():  # Boundary pixels are mixtures, and would widen their class.
        units = (
            np.outer([noise.floor for noise in noises], np.maximum(lengths, 1).repeat(2)).astype(f32) ** -2
        )
        squares = np.einsum("cs,csn->n", units, np.square(steps))
        squares = 1 + squares / max(quantile(squares, sloped.astype(f32), 0.5), 1e-12)
        trust *= np.maximum(1 / (squares * np.sqrt(squares)), f32(_MIXED))
    return trust
