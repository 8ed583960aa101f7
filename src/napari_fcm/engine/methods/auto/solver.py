"""Joins the parts: set any fill aside, clean the image, estimate the model, and label every pixel."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from ..._arrays.frame import Frame
from ...solvers.base import Fit, Solver, Stopping
from ...solvers.histogram import histogram
from ...solvers.partition import Partition, StoredPartition
from ...solvers.points import Points
from . import given
from .channels import darkness, exponential, is_light, logarithm
from .classes import Classes, around
from .constants import NOISE_SAMPLES, ROUNDS, K
from .doubts import EMPTY, SURROUND, UNCLEAR, doubts
from .emptiness import as_noise
from .estimate import Estimate, Estimator
from .fill import find_fill, is_surrounded, without_fill
from .guide import blurred, smooth
from .hints import Hints
from .labelling import Filtered, Labeller
from .lattice import Lattice
from .noise import Noise, measure_noise
from .potts import NO_PRIORS, Energy
from .sample import Sample, sample_size

_ON_FILL = 0.013  # Of the centres' range. A centre this near to the fill is meant for it.


@dataclass
class Adaptive(Solver):
    """The solver of ``auto``. Its fields are that method's parameters; None means estimated."""

    frame: Frame
    m: float
    find: str | None
    diameter: float | None
    sensitivity: float
    noise_sigma: float | None
    impulses: float | None
    field: str | None
    glow: float | None
    prior: float | None
    sweeps: int
    detect_empty: bool

    needs_start = False
    takes_priors = True

    def __post_init__(self) -> None:
        self._whole = self.frame  # `frame` becomes the part of it without any fill.
        self._start_scale = self.frame.scale
        self._hints = Hints.of(self.find, self.diameter, self.sensitivity, self.frame.grid.geometry)
        self._filtered: Filtered = []  # Kept from the fit, for labelling the same frame.

    def cells(self) -> Points:
        if (fill := find_fill(self._whole)) is not None:  # No centre is to start on it.
            self.frame = without_fill(self._whole, fill, None) or self._whole
        self._start_scale = scale = self.frame.scale
        points = Points.of_frame(self.frame, self.frame.data, m=self.m)
        return histogram(points, scale.to_unit(scale.low), scale.to_unit(scale.high))

    def adapt(self, centers: np.ndarray, described: dict[str, Any], stopping: Stopping) -> Fit:
        return self.fit(centers, stopping, described)

    def fit(self, centers: np.ndarray, stopping: Stopping, model: dict[str, Any] | None = None) -> Fit:
        whole, count = self._whole, len(centers)
        start = self._start_scale.to_image(centers) if self.start_is_chosen else None

        def fit_on(frame: Frame, fill: np.ndarray | None) -> Fit:
            self.frame = frame
            scaled = None if start is None else frame.scale.to_unit(start)
            return self._fit(fill, count, scaled, stopping, model)

        if (fill := find_fill(whole)) is not None:
            # A centre that was given for the fill makes it a class. So does a subject that is short of one.
            gaps = None if start is None else np.abs(start - fill).max(axis=1)
            if gaps is None or gaps.min() > _ON_FILL * gaps.max():
                fit = fit_on(without_fill(whole, fill, None) or whole, fill)
                if len(fit.centers) == count:
                    return fit
        fit = fit_on(whole, None)
        # Of two classes, the blank is plainly meant to be one. So it is if the image has no other values.
        if fill is None and start is None and count > 2 and fit.objective and is_surrounded(whole):
            return replace(fit, warnings=(*fit.warnings, SURROUND))
        return fit

    def _fit(
        self,
        fill: np.ndarray | None,
        count: int,
        start: np.ndarray | None,
        stopping: Stopping,
        model: dict[str, Any] | None,
    ) -> Fit:
        frame, held = self.frame, start is not None and (stopping.max_iter == 0 or model is not None)
        sigma = self.noise_sigma and min(max(self.noise_sigma / frame.scale.span, 1e-9), 1e3)
        size = sample_size(frame, count)
        probes = Lattice.of(frame, min(size, NOISE_SAMPLES), alike=True).index
        noises, clean = measure_noise(frame, probes, sigma, self.impulses)
        levels, self._filtered = frame.distinct_values(count + 1), []
        untouched = not (any(noise.common for noise in noises) or sigma or self.field not in (None, "none"))
        if len(levels) == 1 or (len(levels) <= count and untouched):
            return self._exact(Labeller(fill, noises), levels.astype(float), start, held=held)
        sample = Sample.of(frame, smooth(frame, clean, noises), Lattice.of(frame, size), noises, count)
        darks = self._darks(sample, model) if count == 2 else None
        labeller, stained = Labeller(fill, noises, darks), darks is not None
        sample = sample if darks is None else sample.in_logarithms(darks, count)
        rounds = ROUNDS if held else min(stopping.max_iter, ROUNDS)

        def unaided(sample: Sample) -> tuple[Estimator, Estimate]:
            betas = self._betas(sample, stained=stained) if rounds and self.field != "none" else []
            estimator = Estimator(sample, betas, count, rounds, self._hints, keeps_field=bool(self.field))
            found = as_noise(estimator, 0.0 if stained else frame.quantum)
            if not (found and (found.classes or (self.detect_empty and (held or start is None)))):
                found = estimator.unaided()
            return estimator, found

        estimator, found = unaided(sample)
        if count == 2 and found.classes and found.clarity < UNCLEAR:
            guide = blurred(frame, sample.guide, K.blur)
            again, other = unaided(Sample.of(frame, guide, sample.lattice, sample.noises, count))
            if other.clarity > found.clarity + K.clearer:
                estimator, found = again, replace(other, blur=K.blur)
        self._filtered = [clean, sample.guide]
        if start is not None:
            centers = logarithm(start.T, darks).T
            found = _under(centers, found, estimator, model, held=held)
            if found.classes is None:
                gaps = (centers - found.centers) / sample.floors
                labeller = replace(labeller, only=int(np.square(gaps).sum(axis=1).argmin()))
        fit = self._result(labeller, found, stopping)
        if start is None or not held:
            return fit
        centers = fit.centers if model and found.classes else start
        return replace(fit, centers=centers, n_iter=0, converged=True, warnings=())

    def _darks(self, sample: Sample, model: dict[str, Any] | None) -> np.ndarray | None:
        """Each channel's level of no light, if the image shows several stains in transmitted light."""
        if self.field == "background" or (model is not None and not model.get("stained")):
            return None
        zero = -self.frame.scale.origin / self.frame.scale.span
        if model is None and not (sample.signal.is_mixed and is_light(sample.values, zero)):
            return None
        return darkness(sample.values, zero)

    def _betas(self, sample: Sample, *, stained: bool) -> list[float | None]:
        """How each channel's shading acts, as far as that is known. In logarithms, a gain is added."""
        if self.field == "gain" and not stained:
            return list(1 / np.maximum(sample.values.mean(axis=1, dtype=float) - self.frame.scale.zero, 1e-9))
        return [0.0 if stained or self.field else None] * len(sample.values)

    def _exact(self, labeller: Labeller, levels: np.ndarray, start: np.ndarray | None, *, held: bool) -> Fit:
        """An image that holds no other values is labelled by them. Only far-out hot pixels are cleaned."""
        if start is not None:
            nearest = np.linalg.norm(start[:, None] - levels, axis=2).argmin(axis=1)
            levels = start if held or len(set(nearest)) < len(start) else levels[nearest]
        count, size = levels.shape
        gaps = np.linalg.norm(levels - levels[:, None], axis=2)
        covariances = np.tile(
            np.eye(size) * (K.nominal_spread * gaps[gaps > 0].min(initial=1.0)) ** 2, (count, 1, 1)
        )
        classes = Classes(np.ones(size), levels, covariances, np.full(count, 1 / count))
        energy = Energy(levels, classes.whitening, np.outer([-1e6, 1e6], np.ones(size)), 0.0, 0.0, 0)
        noises = tuple(Noise(jump=noise.jump if self.frame.scale.clips else 0.0) for noise in labeller.noises)
        labeller = replace(labeller, noises=noises, classes=classes, energy=energy)
        halo = labeller.halo(self.frame.grid.geometry)
        return Fit(levels, int(not held), True, 0.0, (), self._estimates(labeller, 0.0), labeller, halo=halo)

    def _result(self, labeller: Labeller, found: Estimate, stopping: Stopping) -> Fit:
        labeller = replace(labeller, shadings=found.shadings, blur=found.blur)
        classes, stained = found.classes, labeller.darks is not None
        warnings: tuple[str, ...] = (EMPTY,)
        describe: Callable[[], dict[str, Any]] = dict
        objective = 0.0
        if classes:
            prior = K.prior if self.prior is None else self.prior
            labeller = labeller.with_classes(
                classes, found.scale, found.appearance, self.glow, prior, self.sweeps, self._hints
            )
            warnings, objective = doubts(classes, self._hints), 1 - found.rating
            describe = functools.partial(given.described, classes, found.centers, stained=stained)
        estimates = self._estimates(labeller, found.scale)
        fields = tuple(
            shading.reported(estimates["field"], shading.mean - 1 if stained else self.frame.scale.zero)
            for shading in labeller.shadings
        )
        return Fit(
            exponential(found.centers, labeller.darks),
            n_iter=min(found.n_iter, stopping.max_iter),
            converged=stopping.max_iter not in range(1, ROUNDS) or (found.converged and stopping.tol > 0),
            objective=objective,
            fields=fields,
            estimates=estimates,
            state=labeller,
            warnings=warnings,
            halo=labeller.halo(self.frame.grid.geometry),
            describe=describe,
        )

    def _estimates(self, labeller: Labeller, scale: float) -> dict[str, Any]:
        zero, noises, kind = self.frame.scale.zero, labeller.noises, "none"
        if labeller.shadings:
            likeness = fmean([shading.beta * (shading.mean - zero) for shading in labeller.shadings])
            kind = (
                "gain"
                if labeller.darks is not None
                else self.field or ("background", "gain")[int(likeness > 0.5)]
            )
        seen = labeller.edges and ("bright" if labeller.edges.appearance.rise > 0 else "dark")
        return {
            "find": self.find or seen,
            "diameter": self.diameter,
            "noise_sigma": math.sqrt(fmean([noise.sigma**2 for noise in noises])) * self.frame.scale.span,
            "impulses": fmean([noise.impulses for noise in noises]),
            "field": kind,
            "glow": self.glow,
            "prior": labeller.energy.prior if labeller.energy else 0.0,
            "scale": float(scale),
            "fill": None if labeller.fill is None else labeller.fill.squeeze().tolist(),
        }

    def apply(self, fit: Fit) -> Partition:
        labeller: Labeller = fit.state
        frame, count = self.frame, len(fit.centers)
        filtered, self._filtered = self._filtered, []
        if not filtered:
            subject = frame if labeller.fill is None else without_fill(frame, labeller.fill, frame.scale)
            if subject is None:
                return StoredPartition(0 * frame.valid, frame.zeros(count))
            frame, filtered = subject, labeller.filtered(subject)
        log_priors = frame.log_priors if fit.numbered and frame.log_priors.size else NO_PRIORS
        return labeller.label(frame, filtered, count, self.m, log_priors)


def _under(
    centers: np.ndarray, found: Estimate, estimator: Estimator, model: dict[str, Any] | None, *, held: bool
) -> Estimate:
    """The classes that (c, C) `centers` mean: those that were `found` unaided, if they are the same ones."""
    if found.classes is None:
        return found
    order = None if held and not model else given.matching(found, centers)
    if classes := given.restored(model, centers) if model and order is None else None:
        order = given.resembling(found, classes, centers)
    if order is not None:
        classes = replace(found.classes.reordered(order), division=None)
        seen = found.appearance
        seen = seen and seen._replace(background=order.tolist().index(seen.background))
        return replace(found, classes=classes, centers=found.centers[order], appearance=seen)
    if classes:
        return estimator.given(lambda values: classes)
    sample = estimator.sample
    return estimator.given(lambda values: around(centers, values, sample.weights, sample.floors, fixed=held))
