"""Fits the classes and each channel's shading to a sample, in turn."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._compute.progress import report
from .appearance import Appearance
from .classes import Classes, describe
from .constants import SAMPLES
from .hints import Hints
from .sample import Fields, Sample
from .search import along_axis, followed, in_all_channels
from .shading import Shading
from .shading_fit import ShadingFit

_AT_REST = 0.1  # In spreads of the classes. A field that moves less has converged.
_MARGIN = 0.1  # A field is dropped if the classes are rated higher by this much without it,
_CLEARER = 1.15  # or if given classes are this many times more distinct without it.
_FAIR, _PLAIN = 0.6, 0.75  # Ratings without and with a field. Below both, the field gets other starts,
_BETTER = 0.05  # one of which is taken if it is rated higher by this much.
# Separations without a field. Beyond the first, another start never helps; beyond the second, no field does.
_FAR_APART, _EVENLY_LIT = 12, 55
_RATED_EVERY = 3  # Rounds. In between, the classes follow the field.


@dataclass(frozen=True)
class Estimate:
    classes: Classes | None  # None if the image is empty.
    centers: np.ndarray  # (c, C): their means in every channel, or the level of an empty image.
    shadings: tuple[Shading, ...] = ()  # One for each channel, or none.
    scale: float = 0.0  # In pixel sizes.
    appearance: Appearance | None = None  # If there are two classes.
    blur: float = 0.0  # How far the guide had to be blurred to show them, in pixel sizes.
    n_iter: int = 1
    converged: bool = True

    @property
    def rating(self) -> float:
        return self.classes.rating if self.classes else 0.0

    @property
    def clarity(self) -> float:
        """The rating. A few objects that stand out of noise have none, but are beyond doubt."""
        return 1.0 if self.classes and not self.classes.division else self.rating


@dataclass
class Estimator:
    """Fits `count` classes in at most so many `rounds`."""

    sample: Sample
    betas: list[float | None]  # As `Sample.first_fields` takes them. Without any, no field is fitted.
    count: int
    rounds: int
    hints: Hints
    keeps_field: bool = False  # Whether the user asked for one. If not, it must help.

    @functools.cached_property
    def _flat(self) -> Classes:
        return self._search([])

    @functools.cached_property
    def first_fields(self) -> Fields:
        is_even = self.count == 2 and not self.keeps_field and self._flat.separation > _EVENLY_LIT
        return self.sample.first_fields(self.betas) if self.betas and not is_even else []

    @functools.cached_property
    def starts(self) -> tuple[Classes, Classes]:
        """The classes without a field, and those under the first one."""
        return self._flat, self._search(self.first_fields) if self.first_fields else self._flat

    def _search(self, fields: Fields) -> Classes:
        sample, axis = self.sample, self.sample.signal.axis
        if self.count == 2:
            axis = sample.signal.best_axis(sample.levelled(fields), sample.weights)
        return along_axis(sample, fields, axis, self.count, self.hints)

    def unaided(self) -> Estimate:
        sample, flat = self.sample, self._flat
        found, fields = self._alternate(self._search, *self.starts, self.first_fields)
        is_doubtful = flat.rating < _FAIR and flat.separation < _FAR_APART
        # In a very small image, the best of several ratings is a matter of chance.
        tries_more = self.first_fields and is_doubtful and sample.frame.pixels >= SAMPLES[0]
        for start in (ShadingFit.as_gain, ShadingFit.as_trend) if tries_more else ():
            if found.rating < _PLAIN:
                first = [start(field) for field in self.first_fields]
                other = self._alternate(self._search, flat, self._search(first), first)
                found, fields = other if other[0].rating > found.rating + _BETTER else (found, fields)
        if len(sample.values) > 1 and self.count > 2:
            assert found.classes is not None
            classes = in_all_channels(
                found.classes, sample.levelled(fields), sample, is_mixed=sample.signal.is_mixed
            )
            return replace(found, classes=classes, centers=classes.means)
        return found

    def given(self, classes_of: Callable[[np.ndarray], Classes]) -> Estimate:
        """With the classes that a function gives for (C, n) levelled values."""

        def step(fields: Fields) -> Classes:
            return classes_of(self.sample.levelled(fields))

        return self._alternate(step, step([]), step(self.first_fields), self.first_fields)[0]

    def _alternate(
        self, step: Callable[[Fields], Classes], flat: Classes, classes: Classes, first: Fields
    ) -> tuple[Estimate, Fields]:
        sample, fields = self.sample, [copy.copy(field) for field in first]
        if not fields:
            return self._outcome(flat, []), []
        if _is_worse(classes, flat):  # The slopes were the objects' soft edges.
            classes = flat
            for field in fields:
                field.forget()
        scale = sample.scale(classes, fields)
        for n_iter in range(1, self.rounds + 1):
            report(n_iter / self.rounds)
            labels = classes.assign(sample.levelled(fields))
            resting = max([field.update(labels, self.count, scale) for field in fields]) < _AT_REST
            division, is_last = classes.division, resting or n_iter == self.rounds
            is_due = is_last or not division or (n_iter % _RATED_EVERY == 0 and not division.is_otsus)
            classes = step(fields) if is_due else followed(classes, sample, fields)
            if resting:
                break
        helps = any(field.matters for field in fields) and not _is_worse(classes, flat)
        if not (helps or self.keeps_field):
            return replace(self._outcome(flat, []), converged=resting), []
        return replace(self._outcome(classes, fields), n_iter=n_iter, converged=resting), fields

    def _outcome(self, classes: Classes, fields: Fields) -> Estimate:
        sample, centers = self.sample, classes.means
        scale, appearance = sample.scale(classes, fields), None
        if self.count == 2:
            view, values = sample.view(fields, classes.axis), sample.levelled(fields)
            appearance = Appearance.of(classes, view, scale, sample.stride, self.hints)
            if len(values) > 1:
                labels = classes.assign(values)
                centers = describe(values, sample.weights, labels, classes.axis, 2, sample.floors).means
        return Estimate(classes, centers, tuple(field.result() for field in fields), scale, appearance)


def _is_worse(levelled: Classes, flat: Classes) -> bool:
    """Whether a field has left the classes clearly worse. Without a rating, the separation decides."""
    if max(levelled.rating, flat.rating) > _MARGIN:
        return levelled.rating < flat.rating - _MARGIN
    return _CLEARER * levelled.separation < flat.separation
