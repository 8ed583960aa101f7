"""Runs a plan on NumPy frames."""

import math
from typing import Any

import numpy as np

from .._arrays.axes import Layout
from .._arrays.geometry import Geometry
from .._arrays.patch import Patch
from .._compute.progress import stage
from .._compute.threads import map_threads
from ..result import field_kind, field_values
from .mosaic import training_patch
from .pipeline import Fit, Labelled, Plan, fit_patch, label_patch

_SMALL_FRAME = 2**19  # Below this many pixels, whole frames share the cores better than their blocks do.


class ArraySource:
    """An image and its mask, in memory."""

    def __init__(self, image: np.ndarray, mask: Any, layout: Layout) -> None:
        self.frames = layout.frames(image)
        self.masks = None if mask is None else layout.mask_frames(np.asarray(mask))
        self.series_shape = layout.series_shape

    def training_patch(self, t: tuple[int, ...], geometry: Geometry, tiles: int | None) -> Patch | None:
        """Frame `t` or, given `tiles`, its mosaic. None if it has no usable pixel."""
        image, mask = self.frames[t], None if self.masks is None else self.masks[t]
        patch = Patch.cropped(image, mask)
        return training_patch(image, mask, geometry, tiles) if patch and tiles else patch

    def run(self, plan: Plan, centers: np.ndarray | None) -> "InMemory":
        return InMemory(plan, self.frames, self.masks, centers)


class InMemory:
    """Fits and labels each frame of a (T..., C, Z, Y, X) image."""

    def __init__(
        self, plan: Plan, frames: np.ndarray, masks: np.ndarray | None, centers: np.ndarray | None
    ) -> None:
        self._plan, self._series = plan, frames.shape[:-4]
        self._labels = np.zeros(self._series + plan.geometry.shape, np.uint8)
        indices = list(np.ndindex(self._series))

        def run(number: int) -> tuple[Fit | None, Labelled | None]:
            t = indices[number]
            with stage(number / len(indices), (number + 1) / len(indices)):
                return self._segment(
                    t, frames[t], None if masks is None else masks[t], None if centers is None else centers[t]
                )

        numbers = range(len(indices))
        outcomes = (
            map_threads(run, numbers) if math.prod(plan.geometry.shape) < _SMALL_FRAME else map(run, numbers)
        )
        self.fits, self._labelled = map(list, zip(*outcomes, strict=True))

    def _segment(
        self, t: tuple[int, ...], image: np.ndarray, mask: np.ndarray | None, centers: np.ndarray | None
    ) -> tuple[Fit | None, Labelled | None]:
        plan, patch = self._plan, Patch.cropped(image, mask)
        if patch is None:
            return None, None
        mosaic = training_patch(image, mask, plan.geometry, plan.tiles) if plan.tiles else None
        split = 0.4 if mosaic else 0.8
        with stage(0, split):
            fit, solver = fit_patch(plan, mosaic or patch, centers)
        if mosaic:
            mosaic = solver = None
        with stage(split, 1):
            labelled = label_patch(plan, patch, fit, solver)
        labelled.write_labels(self._labels[t][labelled.box])
        return fit, labelled

    def labels(self) -> np.ndarray:
        return self._labels

    def memberships(self) -> np.ndarray:
        out = np.zeros((self._plan.n_clusters, *self._labels.shape), np.float32)
        for t, labelled in zip(np.ndindex(self._series), self._labelled, strict=True):
            if labelled:
                labelled.write_memberships(out[:, *t, *labelled.box])
        return out

    def field(self) -> np.ndarray:
        out, kind = np.empty(self._labels.shape, np.float32), field_kind(self.fits)
        for t, fit in zip(np.ndindex(self._series), self.fits, strict=True):
            out[t] = field_values(fit, kind, self._plan.geometry.box)
        return out
