"""Joins the parts: measure the noise, explain the light, find the classes, label under a spatial prior."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.progress import report
from ..base import Fit, Solver, Stopping
from ..histogram import histogram
from ..partition import Partition
from ..points import Points
from ..starts import starting_centers
from .classes import Classes
from .emptiness import is_empty
from .fill import Filled, FilledPartition, find_fill, without_fill
from .glow import Glow
from .guide import smooth
from .noise import Noise, measure_noise, remove_impulses
from .potts import Energy, estimate_prior, relax
from .sample import Sample, draw_sample
from .search import Search
from .shading import Explanation, Fields, Shading

_NOISE_IN_SPREADS = 2.0
_RARE = 0.005
_SOFTEST = 0.2  # Memberships change over at least this share of the gap between the closest centres.
_EMPTY = (
    "the image holds only noise and uneven light, so it is one class; "
    "pass detect_empty=False to divide it all the same"
)


@dataclass(frozen=True)
class State:
    """What labelling a block needs, beside the block."""

    noise: Noise
    shading: Shading | None
    glow: Glow | None
    energy: Energy


@dataclass
class Adaptive(Solver):
    """The solver of ``auto``. Its fields are that method's parameters; None means estimated."""

    frame: Frame
    m: float
    noise_sigma: float | None
    impulses: float | None
    field: str | None
    field_degree: int | None
    valleys: float
    spread_power: float
    glow: float | None
    prior: float | None
    sweeps: int
    detect_empty: bool

    def __post_init__(self) -> None:
        self._filtered: tuple[Noise, np.ndarray, np.ndarray] | None = None

    def cells(self) -> Points:
        sample = self._sample
        points = Points.of_frame(self.frame, sample.values, m=self.m).like(sample.values, sample.weights)
        return histogram(points, sample.values.min(axis=1), sample.values.max(axis=1))

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        noise, sample = self._noise, self._sample
        if (levels := self._exact_levels(len(centers))) is not None:
            # Lone pixels are kept, unless some lay far outside the range and so were hot pixels.
            spotless = Noise(0.0, 0.0, 0.0, noise.jump if self.frame.scale.clips else 0.0)
            classes = replace(Classes.at(levels), n_iter=1) if stopping.max_iter else Classes.at(centers)
            return self._model(spotless, None, sample, classes)
        if stopping.max_iter == 0:
            return self._model(noise, None, sample, Classes.at(centers))
        may_be_filled = len(centers) > 2 and noise.sigma and not noise.common and not self.start_is_chosen
        if may_be_filled and (fill := find_fill(self.frame)) is not None:
            return self._fit_beside(fill, len(centers) - 1, stopping)
        search = Search(centers, self.start_is_chosen, self.valleys, self.spread_power)
        fields = Fields(self.frame, sample, self.field_degree)
        flat = Explanation(None, sample, *search.divide(sample))
        options = [flat] if self.field in (None, "none") else []
        additive = self.field in (None, "background")
        may_be_empty = self.detect_empty and not search.bound and noise.sigma > 0
        if may_be_empty and is_empty(self.frame, self._filter(noise)[1], flat, fields, noise.sigma):
            return self._empty(noise, *(fields.background if additive else (None, sample)))
        if additive:
            options += fields.backgrounds(flat, search, forced=bool(self.field))
        report(0.5)
        best = min(options, key=lambda option: option.cost, default=flat)
        if self.field in (None, "gain") and not _is_mostly_background(best):
            options += fields.gains(flat, search, forced=bool(self.field))
        best = min(options, key=lambda option: option.cost)
        labels, _ = search.divide(best.sample, final=True)
        return self._model(noise, best.shading, best.sample, search.describe(best.sample, labels, stopping))

    def _fit_beside(self, fill: np.ndarray, count: int, stopping: Stopping) -> Fit:
        """The fill as one class, and `count` more as if it had been masked out."""
        self._filtered = None
        subject = replace(self, frame=without_fill(self.frame, fill), detect_empty=False)
        fit = subject.fit(starting_centers(subject, count, "spread", stopping)[0], stopping)
        return replace(fit, centers=np.vstack([fill, fit.centers]), state=Filled(fill, fit))

    def apply(self, fit: Fit) -> Partition:
        if isinstance(fit.state, Filled):
            frame, inner = without_fill(self.frame, fit.state.value), fit.state.subject
            subject = replace(self, frame=frame).apply(inner) if len(frame.blocks) else None
            return FilledPartition(self.frame, subject, len(inner.centers))
        state: State = fit.state
        values, guide = self._filter(state.noise)
        self._filtered = None  # Lets each array go as soon as its successor exists.
        if state.shading:
            field = self.frame.evaluate(state.shading.field)
            guide = state.shading.remove(guide, field)
            values = guide if state.glow else state.shading.remove(values, field)
            del field
        if state.glow:  # Such objects have no one level for a raw pixel to be compared with.
            values = guide = state.glow.remove(self.frame, guide)
        return relax(self.frame, state.energy, guide, values, self.m)

    @functools.cached_property
    def _noise(self) -> Noise:
        sigma = None if self.noise_sigma is None else min(self.noise_sigma / self.frame.scale.span, 1e3)
        noise, clean = measure_noise(self.frame, sigma and max(sigma, 1e-9), self.impulses)
        self._filtered = noise, clean, smooth(self.frame, clean, noise.bright)
        return noise

    @functools.cached_property
    def _sample(self) -> Sample:
        return draw_sample(self.frame, self._filter(self._noise)[1], self._noise.sigma)

    def _filter(self, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """The frame without impulses, and its guide."""
        if self._filtered is None or self._filtered[0] != noise:
            clean = remove_impulses(self.frame, noise)
            self._filtered = noise, clean, smooth(self.frame, clean, noise.bright)
        return self._filtered[1:]

    def _exact_levels(self, count: int) -> np.ndarray | None:
        """The (count, C) values of an image that holds no others and needs no cleaning, else None."""
        if self._noise.common or self.noise_sigma or self.field not in (None, "none"):
            return None
        levels = self.frame.distinct_values(count + 1)
        return levels.astype(float) if len(levels) == count else None

    def _model(self, noise: Noise, shading: Shading | None, sample: Sample, classes: Classes) -> Fit:
        glow = Glow.of(classes, classes.bonuses(self.spread_power), self.glow)
        spreads = classes.spreads
        if not glow:  # Raw pixels will be labelled, and their noise evens the spreads out.
            classes = replace(classes, spreads=np.hypot(spreads, _NOISE_IN_SPREADS * noise.sigma))
        bonuses = classes.bonuses(self.spread_power)
        # A rare class must stand further out of the noise, or the noise's own tail would outnumber it.
        bonuses += 2 * noise.sigma**2 * np.log(np.clip(classes.shares / _RARE, 1e-4, 1))
        gaps = classes.squared_gaps()
        gap = float(np.sqrt(gaps[gaps > 1e-14].min(initial=1.0)))
        prior = self.prior
        if prior is None:  # Without noise there is nothing for neighbours to correct.
            prior = estimate_prior(sample, classes, self.spread_power) if noise.sigma else 0.0
        energy = Energy(classes.centers, bonuses, max(noise.bright, _SOFTEST * gap), prior, self.sweeps)
        estimates = self._estimates(noise, shading) | {"glow": glow.edge if glow else 0.0, "prior": prior}
        order = np.argsort(classes.centers.sum(axis=1), kind="stable")
        if classes.misfit:
            estimates["spreads"] = (spreads[order] * self.frame.scale.span).tolist()
        level = float(classes.centers.mean(axis=1).max())
        field = (shading.about(self.frame.scale.zero, level),) if shading else ()
        state = State(noise, shading, glow, energy)
        return Fit(
            classes.centers, classes.n_iter, classes.converged, classes.misfit, field, estimates, state
        )

    def _empty(self, noise: Noise, shading: Shading | None, levelled: Sample) -> Fit:
        center = np.average(levelled.values, axis=1, weights=levelled.weights)[None].astype(float)
        field, estimates = (shading.field,) if shading else (), self._estimates(noise, shading)
        return Fit(center, objective=0.0, fields=field, estimates=estimates, warnings=(_EMPTY,))

    def _estimates(self, noise: Noise, shading: Shading | None) -> dict[str, Any]:
        return {
            "noise_sigma": noise.sigma * self.frame.scale.span,
            "impulses": noise.impulses,
            "field": shading.field.kind if shading else "none",
            "field_degree": shading.degree if shading else None,
        }


def _is_mostly_background(found: Explanation) -> bool:
    """Whether a closely fitted dark background leaves too little for a gain to be measured on."""
    classes = found.classes
    darkest = classes.centers.sum(axis=1).argmin()
    close = np.sqrt(classes.squared_gaps()[darkest].min()) > 18 * classes.spreads[darkest]
    return bool(found.shading and classes.shares[darkest] > 0.6 and close)
