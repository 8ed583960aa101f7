"""The `Run` on NumPy arrays."""

import math
from dataclasses import replace

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, grow, relative
from .._arrays.priors import prior_frames
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..image import FrameIndex, Image
from ..solvers.base import Fit
from .base import field_kind, field_values
from .mosaic import Piece, mosaic_of
from .pipeline import Labelled, Maps, Plan, fit_frame, label_block, label_frame

SMALL_FRAME = 2**19  # Below this many pixels, whole frames share the cores better than their blocks do.


class MemoryRun:
    """Labels each frame as soon as it is fitted, while its filtered images are still at hand."""

    fits: list[Fit | None]

    def __init__(self, image: Image) -> None:
        layout = image.layout
        self._frames = layout.frames(image.data)
        self._geometry = image.geometry
        self.series_shape = layout.series_shape
        self._masks = None if image.mask is None else layout.mask_frames(np.asarray(image.mask))
        self._priors = None if image.priors is None else prior_frames(image.priors, layout)

    def _pixels(self, t: FrameIndex) -> Piece:
        return self._frames[t], None if self._masks is None else self._masks[t]

    def training_frame(
        self, t: FrameIndex, radius: int, tiles: int | None, faint: bool = False
    ) -> Frame | None:
        pixels, priors, geometry = self._pixels(t), self._priors, self._geometry
        frame = (
            mosaic_of(*pixels, geometry, radius, tiles, faint)
            if tiles
            else Frame.cropped(*pixels, geometry, radius)
        )
        if frame and priors is not None:
            frame.set_priors(lambda boxes: [priors[t][:, *box] for box in boxes])
        return frame

    def fit(self, plan: Plan, centers: np.ndarray | None) -> None:
        self._plan, self._labels = plan, np.zeros(self.series_shape + plan.geometry.shape, np.uint8)
        indices = list(np.ndindex(self.series_shape))

        def run(number: int) -> tuple[Fit | None, Labelled | None]:
            with stage(number / len(indices), (number + 1) / len(indices)):
                return self._segment(indices[number], None if centers is None else centers[indices[number]])

        each = (
            map_threads if plan.method.least_shared <= math.prod(plan.geometry.shape) < SMALL_FRAME else map
        )
        self.fits, self._labelled = map(list, zip(*each(run, range(len(indices))), strict=True))

    def _segment(self, t: FrameIndex, centers: np.ndarray | None) -> tuple[Fit | None, Labelled | None]:
        plan = self._plan
        frame = self.training_frame(t, plan.radius, plan.tiles, plan.method.faint)
        if frame is None:
            return None, None
        split = 0.4 if plan.tiles else 0.8
        with stage(0, split):
            fit, solver = fit_frame(plan, frame, centers)
        with stage(split, 1):
            if plan.tiles:
                del frame, solver
                priors = None if self._priors is None else self._priors[t]
                labelled = label_block(plan, fit, *self._pixels(t), priors=priors)
            else:
                labelled = label_frame(plan, fit, frame, solver)
        assert labelled is not None
        labelled.write_labels(self._labels[t][labelled.box])
        return fit, labelled

    def relabel(self, sensitivity: float, box: Box) -> np.ndarray:
        """The labels in a box of each frame, with the fits of ``auto`` at another sensitivity."""
        plan = self._plan
        out = np.zeros(self.series_shape + tuple(part.stop - part.start for part in box), np.uint8)
        for t, fit in zip(np.ndindex(self.series_shape), self.fits, strict=True):
            if fit is None:
                continue
            outer, core = grow(box, plan.halo(fit), plan.geometry.shape)
            (pixels, mask), block = self._pixels(t), np.zeros_like(self._labels[t][outer])
            if labelled := label_block(
                plan,
                replace(fit, state=fit.state and fit.state.with_sensitivity(sensitivity)),
                pixels[:, *outer],
                None if mask is None else mask[outer],
                tuple(part.start for part in outer),
                None if self._priors is None else self._priors[t][:, *outer],
            ):
                labelled.write_labels(block[relative(labelled.box, outer)])
            out[t] = block[core]
        return out

    def labels(self) -> np.ndarray:
        return self._labels

    def maps(self, name: Maps) -> np.ndarray:
        out = np.zeros((self._plan.n_clusters, *self._labels.shape), np.float32)
        for t, labelled in zip(np.ndindex(self.series_shape), self._labelled, strict=True):
            if labelled:
                labelled.write_maps(name, out[:, *t, *labelled.box])
        return out

    def field(self, channel: int) -> np.ndarray:
        out, kind = np.empty(self._labels.shape, np.float32), field_kind(self.fits)
        for t, fit in zip(np.ndindex(self.series_shape), self.fits, strict=True):
            out[t] = field_values(fit, kind, channel, self._plan.geometry.box)
        return out
