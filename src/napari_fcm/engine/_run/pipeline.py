"""Fits one frame, and applies the fit to that frame or to any block of it."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, Geometry, Grid, Origin, relative, slabs
from .._arrays.intensity import measure_scale
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..methods.base import Method
from ..solvers.base import Fit, Solver, Stopping
from ..solvers.partition import Partition, StoredPartition
from ..solvers.refine import Corrected, PriorWeighted, stretch_length
from ..solvers.starts import starting_centers
from .mosaic import tile_count

Maps = Literal["memberships", "fractions"]


@dataclass(frozen=True)
class Plan:
    """A checked request: what to do with each frame of an image."""

    method: Method
    parameters: dict[str, Any]
    n_clusters: int
    geometry: Geometry
    colour: bool = False  # Whether the channels are those of a colour picture, on one scale.
    model_state: dict[str, Any] | None = None  # `Model.described`, if its classes are to be kept.

    @property
    def _correction_radius(self) -> int:
        return self.parameters["correction_window"] // 2 if self.parameters["correction"] else 0

    @functools.cached_property
    def radius(self) -> int:
        """The widest window that any step uses."""
        return max(self.method.radius(self.parameters, self.geometry), self._correction_radius, 1)

    @functools.cached_property
    def tiles(self) -> int | None:
        """How many tiles a frame is fitted on, or None if it is fitted whole. Lazy runs use the same."""
        return tile_count(self.geometry, self.method.tiles)

    def halo(self, fit: Fit | None) -> tuple[int, ...]:
        """How many pixels along Z, Y and X a label can depend on."""
        reach = (self.method.halo or self.method.radius)(self.parameters, self.geometry)
        along = zip(self.geometry.radii(self.radius), fit.halo if fit else (0, 0, 0), strict=True)
        return tuple(max(reach, own) + self._correction_radius if radius else own for radius, own in along)


@dataclass(frozen=True)
class Labelled:
    """The outcome for one frame, in classes of rising intensity."""

    box: Box
    grid: Grid
    partition: Partition
    order: np.ndarray

    def write_labels(self, out: np.ndarray) -> None:
        """Fill a (Z, Y, X) array of the box's shape."""
        labels, order = self.grid.view(self.partition.labels), self.order.tolist()
        in_order = order == sorted(order)
        renumbered = np.array([0, *[order.index(k) + 1 for k in range(len(order))]], np.uint8)

        def fill(box: Box) -> None:
            out[box] = labels[box] if in_order else renumbered.take(labels[box])

        map_threads(fill, slabs(labels.shape, 2**21 if in_order else 2**17))

    def write_maps(self, name: Maps, out: np.ndarray) -> None:
        """Fill the first classes of a (c, Z, Y, X) array of the box's shape."""
        read, grid = getattr(self.partition, name), self.grid

        def fill(box: Box) -> None:
            start = grid.start + int(grid.strides @ [part.start for part in box])
            shape = [part.stop - part.start for part in box]
            maps = read(start, start + math.prod(shape)).reshape(-1, *shape)
            for target, source in zip(out[:, *box], self.order, strict=False):
                target[...] = maps[source, :, : target.shape[1], : target.shape[2]]  # Without the gutters.

        map_threads(fill, slabs(grid.padded, stretch_length(grid, 2 * grid.start)))


def fit_frame(plan: Plan, frame: Frame, centers: np.ndarray | None) -> tuple[Fit, Solver | None]:
    """Fit a frame, from any (c, C) `centers` in the image's units. The solver can label the same frame."""
    stopping = Stopping(plan.parameters["max_iter"], plan.parameters["tol"])
    held = centers is not None and (stopping.max_iter == 0 or plan.model_state is not None)
    numbered = plan.model_state is not None or bool(frame.log_priors.size)
    if frame.log_priors.size and centers is None:
        centers = _prior_means(frame)
    values = _distinct_values(frame, plan.n_clusters, centers)
    distinct = plan.n_clusters if held else len(values)
    numbered &= distinct == plan.n_clusters
    if distinct == 1:
        return Fit(values.astype(float), scale=frame.scale, distinct=1), None
    with stage(0.05, 0.6):
        statistics = plan.method.measure(frame, plan.parameters) if plan.method.measure else {}
        solver = plan.method.recipe(frame, plan.parameters | statistics)
    solver.start_is_chosen = centers is not None or plan.parameters["init"] != "spread"
    if centers is not None and distinct == plan.n_clusters:
        starts = [frame.scale.to_unit(centers)]
        if np.abs(starts[0]).max() > 1e6:
            raise ValueError("centers lie far outside the image's range; give them in the image's own units")
    elif not solver.needs_start and not solver.start_is_chosen:
        starts = [values.astype(float)]
    else:
        starts = starting_centers(solver, distinct, plan.parameters["init"], stopping)
    with stage(0.6, 1):
        if plan.model_state is not None:
            fit = solver.adapt(starts[0], plan.model_state, stopping)
        else:
            fit = min((solver.fit(start, stopping) for start in starts), key=lambda fit: fit.objective)
    by_first = plan.method.scale_free and not plan.colour
    fitted = replace(
        fit,
        scale=solver.frame.scale,
        statistics=statistics,
        distinct=distinct,
        by_first_channel=by_first,
        numbered=numbered,
    )
    return fitted, solver


def label_block(
    plan: Plan,
    fit: Fit,
    image: np.ndarray,
    mask: np.ndarray | None,
    origin: Origin = (0, 0, 0),
    priors: np.ndarray | None = None,
) -> Labelled | None:
    """Apply a fit to a (C, Z, Y, X) block that starts at `origin`. None if it has no usable pixel."""
    scale = replace(fit.scale, clips=True)  # Pixels that the fit never saw may lie beyond its range.
    frame = Frame.cropped(image, mask, plan.geometry, plan.radius, scale, origin)
    if frame and priors is not None:
        block = tuple(slice(start, None) for start in origin)
        frame.set_priors(lambda boxes: [priors[:, *relative(boxes[0], block)]])
    return label_frame(plan, fit, frame) if frame else None


def label_frame(plan: Plan, fit: Fit, frame: Frame, solver: Solver | None = None) -> Labelled:
    """Apply a fit. `solver` saves filtering again, if it was made on this very frame."""
    if len(fit.centers) == 1 and fit.state is None:
        return Labelled(frame.box, frame.grid, StoredPartition(frame.valid, frame.valid[None]), fit.order)
    with stage(0, 0.8):
        solver = solver or plan.method.recipe(frame, plan.parameters | fit.statistics)
        partition = solver.apply(fit)
    if frame.log_priors.size and fit.numbered and not solver.takes_priors:
        partition = PriorWeighted(frame, partition)
    if plan.parameters["correction"]:
        partition = Corrected(frame, partition, plan.parameters["correction_window"] // 2)
    return Labelled(frame.box, frame.grid, partition, fit.order)


def _prior_means(frame: Frame) -> np.ndarray:
    """Each class's mean intensity where its prior is high, in the image's units."""
    index, weights = frame.sample(2**15)
    weights = np.exp(4 * frame.log_priors[:, index], dtype=float) * weights
    means = weights @ frame.data[:, index].T / weights.sum(axis=1)[:, None]
    if len(np.unique(means.round(5), axis=0)) < len(means):
        raise ValueError(
            "the priors do not tell the classes apart: two of the maps cover the same intensities"
        )
    return frame.scale.to_image(means)


def _distinct_values(frame: Frame, count: int, centers: np.ndarray | None) -> np.ndarray:
    """Up to `count` of the frame's values. Its scale is widened if it clips any `centers`, or a class."""
    scale = frame.scale
    if scale.clips and centers is not None:
        low, high = np.minimum(scale.low, centers.min(axis=0)), np.maximum(scale.high, centers.max(axis=0))
        frame.rescale(replace(scale, low=low, high=high))
    values = frame.distinct_values(count)
    if scale.clips and len(values) < count:  # Specks are classes after all if the image holds nothing else.
        frame.rescale(measure_scale(frame.image, frame.inside, keep_specks=True))
        values = frame.distinct_values(count)
    return values
