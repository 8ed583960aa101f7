"""Labels every pixel of a block, from the few numbers that the fit found."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.frame import ABSENT, Frame
from ..._arrays.geometry import Geometry
from ...filters.blur import blur_reach
from ...solvers.partition import Partition, StoredPartition
from .appearance import Appearance
from .channels import logarithm
from .classes import Classes, project
from .constants import K
from .edges import SUREST, Edges
from .guide import PASSES, blurred, smooth
from .hints import Hints
from .noise import Noise, remove_impulses
from .partition import SoftPartition
from .potts import Energy, relax
from .shading import Shading, levelled_images

Filtered = list[np.ndarray]  # The (C, size) image without impulses, and its guide.


@dataclass(frozen=True)
class Labeller:
    """What labelling a block needs, beside the block."""

    fill: np.ndarray | None = None  # (C,), in the image's units.
    noises: tuple[Noise, ...] = ()
    darks: np.ndarray | None = None  # See `darkness`.
    blur: float = 0.0  # The standard deviation by which the levelled guide is blurred further.
    shadings: tuple[Shading, ...] = ()
    classes: Classes | None = None  # None if the image is empty,
    only: int = 0  # and then this is the class of every pixel.
    edges: Edges | None = None
    energy: Energy | None = None
    made_from: tuple[Any, ...] = ()  # The arguments of `with_classes`.

    def with_classes(
        self,
        classes: Classes,
        scale: float,
        appearance: Appearance | None,
        glow: float | None,
        prior: float,
        sweeps: int,
        hints: Hints,
    ) -> "Labeller":
        known = replace(
            self, classes=classes, made_from=(classes, scale, appearance, glow, prior, sweeps, hints)
        )
        if appearance is None:
            # The sweeps weigh the pixels themselves, which are noisier than the guide.
            raw = replace(
                classes, covariances=classes.covariances + np.diag([n.sigma**2 for n in self.noises])
            )
            reach = K.tissue_reach * math.sqrt(
                scale / max(raw.separation, 1)
            )  # Further where classes overlap.
            energy = Energy(_shifted(raw, hints), raw.whitening, raw.box, prior, reach, sweeps)
            return replace(known, energy=energy)
        # At these means, the difference of the two distances is the evidence times its weight.
        weight = (K.fine / max(scale, K.fine)) ** 0.5
        means, whitening = (
            np.roll([[-1], [1]], appearance.background),
            np.full((2, 1, 1), (weight / 2) ** 0.5),
        )
        box = np.array([[-SUREST], [SUREST]]) / weight
        energy = Energy(means, whitening, box, prior, K.object_reach * scale**0.5, sweeps)
        return replace(known, edges=Edges.of(appearance, glow, hints), energy=energy)

    def with_sensitivity(self, sensitivity: float) -> "Labeller":
        """What a fit with this sensitivity would give, since the fit itself does not depend on it."""
        if not self.made_from:
            return self
        *fitted, hints = self.made_from
        return self.with_classes(*(*fitted, replace(hints, sensitivity=sensitivity)))

    def halo(self, geometry: Geometry) -> tuple[int, ...]:
        """From how many pixels away along Z, Y and X a label or a fraction is influenced.

        Filters in a row widen like variances, in quadrature. Their full reach is twice as far, but leaving
        out that part changed no label in four noisy test volumes, and saves a fifth of the pixels to label.
        """
        edge = self.edges.reach if self.edges else 0
        sweeps, reach = (self.energy.sweeps, self.energy.reach) if self.energy else (0, 0)
        near = 2 + PASSES + 1  # For the impulses, the guide and the fractions.
        reaches = [blur_reach(geometry, sigma) for sigma in (edge, self.blur, *[reach] * sweeps)]
        along = zip(geometry.radii(1), *reaches, strict=True)
        return tuple([math.ceil(math.hypot(near * r, *others)) for r, *others in along])

    def filtered(self, frame: Frame) -> Filtered:
        clean = remove_impulses(frame, self.noises)
        return [clean, logarithm(smooth(frame, clean, self.noises), self.darks)]

    def label(
        self, frame: Frame, filtered: Filtered, count: int, m: float, log_priors: np.ndarray
    ) -> Partition:
        """Empties `filtered`, so that each array can go as soon as its successor exists."""
        if self.classes is None or self.energy is None:
            memberships = np.outer(np.arange(count) == self.only, frame.valid).astype(np.float32)
            return StoredPartition(frame.valid * np.uint8(self.only + 1), memberships)
        guide, values = filtered.pop(), filtered.pop()
        u = frame.zeros(len(self.energy.means))
        if self.edges:
            del values
            values = project(self.classes.axis, *levelled_images(frame, self.shadings, guide))[None]
            del guide
            values = blurred(frame, values, self.blur)
            guide = evidence = self.edges.evidence(frame, values[0], u)[None]
            if frame.inside is not None:
                u[...] = 0  # Quicker than fresh memory.
            means, metric, trust = (self.energy.means + 1) / 2, np.ones((1, 1)), self.edges.trust(frame)
        else:
            guide, values = levelled_images(frame, self.shadings, guide, values)
            evidence, means, metric, trust = (
                values,
                self.energy.means,
                np.linalg.inv(self.classes.pooled),
                ABSENT,
            )
        labels, u = relax(frame, self.energy, guide, evidence, trust, log_priors, u)
        return SoftPartition(labels, u, m, values, means, metric, frame.grid)


def _shifted(classes: Classes, hints: Hints) -> np.ndarray:
    """The means, with that of the brightest or darkest class moved by up to half the way to the next."""
    means = classes.means.copy()
    *_, other, wanted = np.argsort(means.sum(axis=1) * (hints.polarity or 1))
    means[wanted] += hints.sensitivity / 2 * (means[other] - means[wanted])
    return means
