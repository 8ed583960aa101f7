"""Fits a model to one frame, and applies a model to a frame or to any block of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, Geometry, Grid, slabs
from .._arrays.intensity import Scale, measure_scale
from .._arrays.patch import Patch
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..methods.base import Method
from ..model import Model, Partition, Solver, Stopping, StoredPartition
from ..solvers.refine import Corrected, stretches
from ..solvers.starts import starting_centers
from .mosaic import tile_count


@dataclass(frozen=True)
class Plan:
    """A checked request: what to do with each frame of an image."""

    method: Method
    parameters: dict[str, Any]
    n_clusters: int
    geometry: Geometry

    @property
    def _correction_radius(self) -> int:
        return self.parameters["correction_window"] // 2 if self.parameters["correction"] else 0

    @property
    def radius(self) -> int:
        """The widest window that any step uses."""
        return max(self.method.radius(self.parameters, self.geometry), self._correction_radius, 1)

    @property
    def tiles(self) -> int | None:
        """How many tiles a frame is fitted on, or None if it is fitted whole. Lazy runs use the same."""
        return tile_count(self.geometry, self.method.tiles)

    @property
    def halo(self) -> tuple[int, ...]:
        """How many pixels along Z, Y and X a label can depend on."""
        reach = (self.method.halo or self.method.radius)(
            self.parameters, self.geometry
        ) + self._correction_radius
        return tuple(reach if radius else 0 for radius in self.geometry.radii(self.radius))


@dataclass(frozen=True)
class Fit:
    """A model with the scale and the statistics under which it was fitted: small, and picklable."""

    model: Model
    scale: Scale
    statistics: dict[str, Any]
    distinct: int  # How many different values the frame holds, counted no further than the classes asked for.

    @property
    def order(self) -> np.ndarray:
        """The model's classes by rising intensity."""
        return np.argsort(self.model.centers.sum(axis=1), kind="stable")


@dataclass(frozen=True)
class Labelled:
    """The outcome for one patch, in classes of rising intensity."""

    box: Box
    grid: Grid
    partition: Partition
    order: np.ndarray

    def write_labels(self, out: np.ndarray) -> None:
        """Fill a (Z, Y, X) array of the box's shape."""
        labels, in_order = self.grid.view(self.partition.labels), np.all(np.diff(self.order) > 0)
        renumbered = np.append(0, np.argsort(self.order) + 1).astype(np.uint8)

        def fill(box: Box) -> None:
            out[box] = labels[box] if in_order else renumbered[labels[box]]

        map_threads(fill, slabs(labels.shape, 2**21))

    def write_memberships(self, out: np.ndarray) -> None:
        """Fill the first classes of a (c, Z, Y, X) array of the box's shape."""
        plane, row = self.grid.strides[:2].tolist()
        depth, height, width = self.grid.shape

        def fill(span: tuple[int, int]) -> None:
            # Whole rows only, counted through the gutter rows between planes.
            first, last = (-((self.grid.start - end) // row) for end in span)
            if first == last:
                return
            u = self.partition.memberships(self.grid.start + first * row, self.grid.start + last * row)
            rows = u.reshape(len(u), -1, row)[:, :, :width]
            pitch = plane // row
            for z in range(first // pitch, min(-(-last // pitch), depth)):
                top, bottom = max(first - z * pitch, 0), min(last - z * pitch, height)
                for k, source in enumerate(self.order if top < bottom else ()):
                    out[k, z, top:bottom] = rows[source, z * pitch + top - first : z * pitch + bottom - first]

        map_threads(fill, stretches(self.grid, 2 * self.grid.start))


def fit_patch(plan: Plan, patch: Patch, centers: np.ndarray | None) -> tuple[Fit, Solver | None]:
    """Fit a model, from any (c, C) `centers` in the image's units. The solver can label the same patch."""
    stopping = Stopping(plan.parameters["max_iter"], plan.parameters["tol"])
    frame, values = _scaled(plan, patch, centers)
    distinct = plan.n_clusters if centers is not None and stopping.max_iter == 0 else len(values)
    if distinct == 1:
        return Fit(Model(values.astype(float)), frame.scale, {}, 1), None
    with stage(0.05, 0.6):
        statistics = plan.method.measure(frame, plan.parameters) if plan.method.measure else {}
        solver = plan.method.recipe(frame, plan.parameters | statistics)
    solver.start_is_chosen = centers is not None or plan.parameters["init"] != "spread"
    if centers is not None and distinct == plan.n_clusters:
        starts = [frame.scale.to_unit(centers)]
        if np.abs(starts[0]).max() > 1e6:
            raise ValueError("centers lie far outside the image's range; give them in the image's own units")
    else:
        starts = starting_centers(solver, distinct, plan.parameters["init"], stopping)
    with stage(0.6, 1):
        model = min((solver.fit(start, stopping) for start in starts), key=lambda model: model.objective)
    return Fit(model, frame.scale, statistics, distinct), solver


def label_patch(plan: Plan, patch: Patch, fit: Fit, solver: Solver | None = None) -> Labelled:
    """Apply a fitted model. `solver` saves filtering again, if the model was fitted on this very patch."""
    # Pixels that the fit never saw may lie beyond its range.
    frame = (
        solver.frame if solver else patch.frame(replace(fit.scale, clips=True), plan.geometry, plan.radius)
    )
    if len(fit.model.centers) == 1:
        return Labelled(patch.box, frame.grid, StoredPartition(frame.valid, frame.valid[None]), fit.order)
    with stage(0, 0.8):
        partition = (solver or plan.method.recipe(frame, plan.parameters | fit.statistics)).apply(fit.model)
    if plan.parameters["correction"]:
        partition = Corrected(frame, partition, plan.parameters["correction_window"] // 2)
    return Labelled(patch.box, frame.grid, partition, fit.order)


def _scaled(plan: Plan, patch: Patch, centers: np.ndarray | None) -> tuple[Frame, np.ndarray]:
    """The patch as a frame, and up to `n_clusters` of its distinct values."""
    for keep_specks in (False, True):  # Specks are classes after all if the image holds nothing else.
        scale = measure_scale(patch.image, patch.valid, keep_specks=keep_specks)
        specks = scale.clips
        if centers is not None and specks:
            low, high = (
                np.minimum(scale.low, centers.min(axis=0)),
                np.maximum(scale.high, centers.max(axis=0)),
            )
            scale = replace(scale, low=low, high=high)
        frame = patch.frame(scale, plan.geometry, plan.radius)
        values = frame.distinct_values(plan.n_clusters)
        if len(values) == plan.n_clusters or not specks:
            break
    return frame, values
