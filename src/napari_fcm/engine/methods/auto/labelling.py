"""Labels every pixel of a block, from the few numbers that the fit found."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.frame import ABSENT, Frame
from ..._arrays.geometry import Geometry
from ..._compute.fastmath import f32
from ...filters.blur import blur_reach
from ...solvers.partition import Partition, StoredPartition
from .channels import logarithm
from .classes import Classes, project
from .constants import K
from .edges import Edges, narrowness
from .guide import PASSES, smooth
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
        texture: float,
        edge: float | None,
        prior: float,
        sweeps: int,
        hints: Hints,
    ) -> "Labeller":
        known = replace(
            self, classes=classes, made_from=(classes, scale, texture, edge, prior, sweeps, hints)
        )
        if len(classes.means) > 2:
            # The sweeps weigh the pixels themselves, which are noisier than the guide.
            raw = replace(
                classes, covariances=classes.covariances + np.diag([n.sigma**2 for n in self.noises])
            )
            reach = K.tissue_reach * math.sqrt(
                scale / max(raw.separation, 1)
            )  # Further where classes overlap.
            energy = Energy(_shifted(raw, hints), raw.whitening, raw.box, prior, reach, sweeps)
            return replace(known, energy=energy)
        edges = Edges.of(classes, edge, scale, hints)
        spreads = [math.sqrt(variance) for variance in classes.covariances.ravel().tolist()]
        precision = K.evidence * abs(edges.rise) / math.sqrt(texture * max(spreads))
        precision *= 1 + 3 * narrowness(
            classes, edges.background, scale
        )  # Few neighbours support a thin line.
        # Evidence is bounded, and that against an object the more so, the more objects vary.
        against = min(spreads[edges.background] / spreads[1 - edges.background], 1) ** K.spread_power
        means = np.array([[edges.background], [1 - edges.background]], f32)
        box = np.array([[1 / 2 - max(against, 1 / 2) / 4], [1 / 2 + 1 / 4]], f32)
        whitening = np.array([[[precision]]] * 2, f32)
        energy = Energy(means, whitening, box, prior, K.object_reach * scale**0.5, sweeps)
        return replace(known, edges=edges, energy=energy)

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
        edge = blur_reach(geometry, self.edges.reach if self.edges else 0)
        sweeps, reach = (self.energy.sweeps, self.energy.reach) if self.energy else (0, 0)
        near = 2 + PASSES + 1  # For the impulses, the guide and the fractions.
        along = zip(geometry.radii(1), edge, blur_reach(geometry, reach), strict=True)
        return tuple(
            [math.ceil(math.hypot(near * r, window, *[sweep] * sweeps)) for r, window, sweep in along]
        )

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
            (guide,) = levelled_images(frame, self.shadings, guide)
            guide, trust = self.edges.fullness(frame, project(self.classes.axis, guide), u)
            if frame.inside is not None:
                u[...] = 0  # Quicker than fresh memory.
            values = guide = guide[None]
            metric = np.ones((1, 1))
        else:
            guide, values = levelled_images(frame, self.shadings, guide, values)
            metric, trust = np.linalg.inv(self.classes.pooled), ABSENT
        labels, u = relax(frame, self.energy, guide, values, trust, log_priors, u)
        return SoftPartition(labels, u, m, values, self.energy.means, metric, frame.grid)


def _shifted(classes: Classes, hints: Hints) -> np.ndarray:
    """The means, with that of the brightest or darkest class moved by up to half the way to the next."""
    means = classes.means.copy()
    *_, other, wanted = np.argsort(means.sum(axis=1) * (hints.polarity or 1))
    means[wanted] += hints.sensitivity / 2 * (means[other] - means[wanted])
    return means
