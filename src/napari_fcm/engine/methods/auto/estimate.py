"""Minimises the objective on a lattice: the classes and each channel's shading, in turn."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import spread_indices
from ..._compute.fastmath import f32
from ..._compute.progress import report
from .classes import Classes, describe, has_rival, project, search, settle
from .constants import SAMPLES, K
from .emptiness import is_noise, outstanding
from .lattice import Lattice, finest_axes
from .noise import Noise
from .scale import correlations, half_length
from .shading import Shading, ShadingFit, levelled_images
from .spline import splines_over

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

    `betas` say how each channel's shading acts (see `shading`), with None for one to be fitted.
    Without any, no shading is fitted. A field that is not `forced` is dropped if it does not matter.
    """

    def __init__(
        self,
        frame: Frame,
        guide: np.ndarray,
        lattice: Lattice,
        noises: tuple[Noise, ...],
        count: int,
        rounds: int,
        betas: list[float | None] | None = None,
        *,
        forced: bool = False,
    ) -> None:
        self.frame, self.guide, self.lattice, self.noises = frame, guide, lattice, noises
        self.count, self.rounds, self.forced = count, rounds, forced
        self.values, self.floors = guide.take(lattice.index, axis=1), np.array([n.floor for n in noises])
        geometry = frame.grid.geometry
        steps = {axis: lattice.steps(frame, guide, axis, 1) for axis in range(3) if geometry.shape[axis] > 1}
        self.weights = self._weights(steps)
        self.starts: list[ShadingFit] = []
        if betas is not None and steps and rounds:
            splines = splines_over(lattice.nodes, geometry.steps, len(frame.origins))
            for channel, own in enumerate(zip(self.values, noises, betas, strict=True)):
                self.starts.append(ShadingFit(splines, lattice, self.weights, *own))
                self.starts[-1].follow_slopes(
                    {a: (step[channel], known) for a, (step, known) in steps.items()}
                )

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
        plain = 2 * K.significance
        noisy = quantum or any(noise.sigma for noise in self.noises)
        if noisy and not any(c.separation > plain and c.shares.min() > 2 * K.trim for c in (flat, first)):
            found = self._as_noise(quantum)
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
            if flat.separation > K.clearer * classes.separation:  # Those slopes were the classes' soft edges.
                classes = flat
                for fit in fits:
                    fit.forget()
            scale = self._scale(classes, fits)
            for n_iter in range(1, self.rounds + 1):
                report(n_iter / self.rounds)
                labels = classes.assign(_values_of(fits))
                resting = max(fit.update(labels, self.count, scale) for fit in fits) < K.minor
                afresh = resting or n_iter == self.rounds or n_iter % 2
                classes = step(_values_of(fits), None if afresh else classes)
                if resting:
                    break
            worthwhile = (
                any(fit.matters for fit in fits) and flat.separation <= K.clearer * classes.separation
            )
            if worthwhile or self.forced:
                return replace(self._outcome(classes, fits), n_iter=n_iter, converged=resting)
        return replace(self._outcome(flat, []), converged=resting)

    def _as_noise(self, quantum: float) -> Estimate | None:
        """The image as noise under uneven light, with at most a few objects; None if it is more than that."""
        frame, lattice, fits = self.frame, self.lattice, [copy.copy(fit) for fit in self.starts]
        for channel, guide in enumerate(self.guide[:, None]):
            levelled, tilt = self.values[channel], None
            if fits:
                fits[channel].update(np.zeros(len(levelled), np.int64), 1, 0.0)
                levelled, tilt = fits[channel].levelled, fits[channel].tilt
            if not is_noise(frame, guide, lattice, levelled, tilt, self.noises[channel].sigma, quantum):
                return None
        # Even a field that does not matter would hide faint objects.
        shadings = tuple(fit.result() for fit in fits)
        (guide,) = levelled_images(frame, shadings, self.guide.copy())
        rare = np.unique(np.concatenate([outstanding(frame, x, lattice, quantum) for x in guide]))
        if not len(rare):
            shadings = shadings if self.forced or any(fit.matters for fit in fits) else ()
            values = guide[:, lattice.index] if shadings else self.values
            return Estimate(None, values, np.median(values, axis=1)[None].astype(float), shadings)
        # They count for as much as all the rest, or else it is the noise that would be divided.
        counts = frame.weights if frame.weights.size else frame.valid
        share = counts[rare].sum(dtype=float) / counts.sum(dtype=float)
        rare = rare[spread_indices(len(rare), SAMPLES[0] // 2)]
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
        least = np.full(len(labels), np.inf if finest_axes(self.frame) else 0, f32)
        for along in finest_axes(self.frame):
            steps = self.lattice.steps(self.frame, self.guide, along, lag)[0]
            for side in range(2):
                np.minimum(least, np.abs(project(axis, steps[:, side])), out=least)
        roughest = max(np.median(least[own]) for own in (labels == 0, labels == 1) if own.any())
        return float(roughest + np.linalg.norm(axis * self.floors))

    def _scale(self, classes: Classes, fits: list[ShadingFit]) -> float:
        def tilt(along: int) -> np.ndarray:
            return project(classes.axis, np.array([fit.tilt(along) for fit in fits]))

        level, limits = project(classes.axis, _values_of(fits) if fits else self.values), classes.levels
        arguments = self.frame, self.guide, self.lattice, classes.axis, level, (limits.min(), limits.max())
        return half_length(
            correlations(*arguments, tilt if fits else None), tiled=bool(self.frame.weights.size)
        )

    def _weights(self, steps: dict[int, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """How far each pixel can be trusted to show its class, from the `steps` to its neighbours."""
        frame, lattice, weights = self.frame, self.lattice, self.lattice.counts.copy()
        units = np.array([noise.floor**-2 for noise in self.noises], f32)
        squares = np.zeros_like(weights)
        for axis, (step, _) in steps.items():
            squares += np.einsum(
                "csn,csn,c->n", step, step, units / f32(max(frame.grid.geometry.steps[axis], 1)) ** 2
            )
        sloped = squares > 0
        if all(noise.sigma for noise in self.noises):  # What is flat in a noisy image was clipped.
            weights[~sloped] *= K.minor
        if (
            self.count > 2 and sloped.any()
        ):  # Boundary pixels are mixtures, and look like a class between two.
            squares = 1 + squares / np.median(squares[sloped])
            weights /= squares * np.sqrt(squares)
        for axis in finest_axes(frame) if frame.inside is not None and not frame.weights.size else ():
            # A mask is seldom exact, so its rim holds some of what it was meant to leave out.
            weights[~lattice.steps(frame, self.guide[:0], axis, 4)[1].all(axis=0)] *= K.minor
        return weights


def _values_of(fits: list[ShadingFit]) -> np.ndarray:
    return np.array([fit.levelled for fit in fits])
