"""Minimises the objective on a lattice: the classes and each channel's shading, in turn."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import spread_indices
from ..._compute.fastmath import f32
from ..._compute.progress import report
from ..._compute.ranks import quantile
from .classes import Classes, describe, floor_along, has_rival, project, search, settle
from .constants import NOISE_SAMPLES, SAMPLES, K
from .emptiness import is_noise, outstanding
from .lattice import Lattice
from .noise import Noise
from .scale import correlations, half_length
from .shading import Shading, levelled_images
from .shading_fit import ShadingFit
from .spline import splines_over
from .weights import pixel_weights

# From (C, n) levelled values, and any classes to go on from, to their classes.
ClassStep = Callable[[np.ndarray, Classes | None], Classes]


@dataclass(frozen=True)
class Estimate:
    classes: Classes | None  # None if the image is empty.
    values: np.ndarray  # (C, n): the lattice's, levelled.
    centers: np.ndarray  # (c, C): their means in every channel, or the level of an empty image.
    shadings: tuple[Shading, ...] = ()  # One for each channel, or none.
    scale: float = 0.0  # In pixel sizes.
    texture: float = 0.0  # The typical step between neighbours along the axis, in the roughest class.
    rival: bool = False  # Whether a quite different division fits about as well.
    n_iter: int = 1
    converged: bool = True


class Estimator:
    """Fits `count` classes to a (C, size) `guide`.

    `field` is the kind of shading that the user asked for. If it is None, how the shading acts is fitted too,
    and it is dropped if it does not matter. A `stained` guide holds logarithms.
    """

    def __init__(
        self,
        frame: Frame,
        guide: np.ndarray,
        lattice: Lattice,
        noises: tuple[Noise, ...],
        count: int,
        rounds: int,
        field: str | None = "none",
        *,
        stained: bool = False,
    ) -> None:
        self.frame, self.guide, self.count, self.rounds, self.field = frame, guide, count, rounds, field
        self.betas: list[float | None] = [0.0 if stained or field == "background" else None] * len(guide)
        if stained:  # In logarithms a gain is an added field, and the noise is relative.
            levels = np.exp(np.median(guide[:, lattice.index], axis=1)).tolist()
            noises = tuple(
                replace(n, sigma=n.sigma / h, bulk=n.bulk / h) for n, h in zip(noises, levels, strict=True)
            )
        elif field == "gain":
            means = guide[:, lattice.index].mean(axis=1)
            self.betas = (1 / np.maximum(means - frame.scale.zero, 1e-9)).tolist()
        self.noises, self.floors = noises, np.array([noise.floor for noise in noises])
        self._sample(lattice)

    def _sample(self, lattice: Lattice) -> None:
        """Take the guide's values on a lattice, with their weights and each channel's first field."""
        frame, guide, geometry = self.frame, self.guide, self.frame.grid.geometry
        self.lattice, self.values = lattice, guide.take(lattice.index, axis=1)
        axes = [axis for axis in range(3) if geometry.shape[axis] > 1]
        steps, exists = lattice.steps(frame, guide, axes, 1)
        self.weights = pixel_weights(frame, lattice, self.noises, self.count, axes, steps)
        self.starts: list[ShadingFit] = []
        if self.field != "none" and axes and self.rounds:
            splines = splines_over(lattice.nodes, geometry.steps, len(frame.origins))
            if splines.axes != axes:  # A mask has left a single plane or line.
                steps, exists = lattice.steps(frame, guide, splines.axes, 1)
            for channel, (noise, beta) in enumerate(zip(self.noises, self.betas, strict=True)):
                fit = ShadingFit(splines, lattice, self.weights, self.values[channel], noise, beta)
                fit.follow_slopes(steps[channel], exists)
                self.starts.append(fit)

    def search(self, values: np.ndarray, classes: Classes | None) -> Classes:
        """The `ClassStep` of an unaided fit. A search along one line is quick enough to repeat each time."""
        if classes is None or classes.on_axis:
            return search(values, self.weights, self.count, self.floors)
        return settle(classes, values, self.weights, self.floors, rounds=1)

    def unaided(self, quantum: float, *, may_be_empty: bool) -> Estimate:
        """`quantum` is the step between the values that the image could hold."""
        flat = self.search(self.values, None)
        first = self.search(_values_of(self.starts), None) if self.starts else flat
        # No cut through noise or light leaves both classes significantly far from their midpoint.
        plain = (
            c.separation > 2 * K.significance and min(c.shares.tolist()) > 2 * K.trim for c in (flat, first)
        )
        if (quantum or any(noise.sigma for noise in self.noises)) and not any(plain):
            judge = copy.copy(self)
            if len(self.weights) < 0.9 * min(NOISE_SAMPLES, self.frame.pixels):  # Too few to show the tails.
                judge._sample(Lattice.of(self.frame, NOISE_SAMPLES))
            found = judge._as_noise(quantum)
            if found and (found.classes or may_be_empty):
                return found
        found = self.alternate(self.search, flat, first)
        assert found.classes is not None
        # A field suits the division that it was fitted to, so a slight one would hide a rival.
        slight = flat.objective < found.classes.objective + K.minor
        return replace(
            found,
            rival=has_rival(
                *(flat, self.values) if slight else (found.classes, found.values), self.weights, self.floors
            ),
        )

    def alternate(
        self, step: ClassStep, flat: Classes | None = None, first: Classes | None = None
    ) -> Estimate:
        """`flat` and `first` are the step's classes without a field and under the first one, if known."""
        flat = flat or step(self.values, None)
        fits, resting = [copy.copy(fit) for fit in self.starts], True
        if fits:
            classes = first or step(_values_of(fits), None)
            # Slopes that blur the classes were their soft edges, unless they explain much of several tissues.
            telling = self.count > 2 and classes.objective < flat.objective - K.minor
            if not telling and flat.separation > K.clearer * classes.separation:
                classes = flat
                for fit in fits:
                    fit.forget()
            scale, values = self._scale(classes, fits), _values_of(fits)
            for n_iter in range(1, self.rounds + 1):
                report(n_iter / self.rounds)
                labels = classes.assign(values)
                resting = max([fit.update(labels, self.count, scale) for fit in fits]) < K.minor
                values, afresh = _values_of(fits), resting or n_iter == self.rounds or n_iter % 2
                classes = step(values, None if afresh else classes)
                if resting:
                    break
            worthwhile = (
                any(fit.matters for fit in fits) and flat.separation <= K.clearer * classes.separation
            )
            if worthwhile or self.field:
                return replace(self._outcome(classes, fits), n_iter=n_iter, converged=resting)
        return replace(self._outcome(flat, []), converged=resting)

    def _as_noise(self, quantum: float) -> Estimate | None:
        """The image as noise under uneven light, with at most a few objects; None if it is more than that."""
        frame, lattice, fits = self.frame, self.lattice, [copy.copy(fit) for fit in self.starts]
        for channel, guide in enumerate(self.guide[:, None]):
            levelled, tilts = self.values[channel], None
            if fits:
                fits[channel].update(np.zeros(len(levelled), np.uint8), 1, 0.0)
                levelled = fits[channel].levelled
                tilts = functools.partial(fits[channel].tilts, frame.grid.geometry.plane)
            if not is_noise(frame, guide, lattice, levelled, tilts, self.noises[channel].sigma, quantum):
                return None
        # Even a field that does not matter would hide faint objects.
        shadings = tuple(fit.result() for fit in fits)
        (guide,) = levelled_images(frame, shadings, self.guide.copy())
        channels = zip(guide, self.noises, strict=True)
        found_in = [outstanding(frame, x, lattice, noise.sigma, quantum) for x, noise in channels]
        rare = np.unique(np.concatenate(found_in))
        if not len(rare):
            shadings = shadings if self.field or any(fit.matters for fit in fits) else ()
            values = guide[:, lattice.index] if shadings else self.values
            return Estimate(None, values, np.median(values, axis=1)[None].astype(float), shadings)
        # They count for as much as all the rest, or else it is the noise that would be divided.
        counts = frame.weights if frame.weights.size else frame.valid
        share = counts[rare].sum(dtype=float) / counts.sum(dtype=float)
        rare = rare[spread_indices(len(rare), SAMPLES[0])]
        lattice = lattice.joined(frame, rare, counts[rare] * (lattice.counts.sum() / counts[rare].sum()))
        few = Estimator(frame, guide, lattice, self.noises, self.count, 0)
        few.weights = lattice.counts
        found = few.alternate(few.search)
        assert found.classes is not None
        common = np.bincount(found.classes.assign(few.values[:, : len(self.weights)])).argmax()
        shares = found.classes.shares * np.where(np.arange(self.count) == common, 1, share)
        return replace(found, classes=replace(found.classes, shares=shares / shares.sum()), shadings=shadings)

    def _outcome(self, classes: Classes, fits: list[ShadingFit]) -> Estimate:
        values, centers, texture = _values_of(fits) if fits else self.values, classes.means, 0.0
        scale = self._scale(classes, fits)
        if self.count == 2:
            labels = classes.assign(values)
            texture = self._texture(classes.axis, labels, max(round(K.minor * scale), 1))
            if len(values) > 1:
                centers = describe(values, self.weights, labels, classes.axis, 2, self.floors).means
        return Estimate(classes, values, centers, tuple(fit.result() for fit in fits), scale, texture)

    def _texture(self, axis: np.ndarray, labels: np.ndarray, lag: int) -> float:
        """The median in the rougher class of a pixel's least step, since its others may cross an edge."""
        steps = self.lattice.steps(self.frame, self.guide, self.frame.grid.geometry.plane, lag)[0]
        sizes = np.abs(project(axis, steps.reshape(len(steps), -1))).reshape(steps.shape[1:])
        least, second = sizes.min(axis=0) if len(sizes) else np.zeros(len(labels), f32), labels.astype(f32)
        medians = [quantile(least, own, 0.5) for own in (1 - second, second) if np.count_nonzero(own)]
        return float(max(medians)) + floor_along(axis, self.floors)

    def _scale(self, classes: Classes, fits: list[ShadingFit]) -> float:
        frame, axis, levels, tilts = self.frame, classes.axis, classes.levels.tolist(), None
        level = project(axis, _values_of(fits) if fits else self.values)
        if fits:
            each = [fit.tilts(frame.grid.geometry.plane) for fit in fits]
            tilts = each[0] if len(each) == 1 else np.einsum("c,can->an", axis.astype(f32), each)
        found = correlations(
            frame, self.guide, self.lattice, axis, level, (min(levels), max(levels)), tilts, 0.5
        )
        return half_length(found, tiled=bool(frame.weights.size))


def _values_of(fits: list[ShadingFit]) -> np.ndarray:
    return fits[0].levelled[None] if len(fits) == 1 else np.array([fit.levelled for fit in fits])
