"""The plane on screen, as something to segment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ... import engine
from ...engine.types import Array, Progress
from .arrays import as_array, levels_of
from .grid import conversion, to_world
from .image_layers import ImageLayers

#: Of a multiscale layer, take the finest level whose planes have no more pixels than this.
MOST_PIXELS = 2048**2


@dataclass(frozen=True)
class Plane:
    """Where the visible plane lies in an image.

    Attributes
    ----------
    shape : tuple of int
        The grid's shape at the pyramid level in use.
    window : tuple of slice
        Cuts the plane from that level, with all its channels. Every axis is kept.
    position : tuple of int
        The plane's index at full resolution; 0 along the axes on screen.
    """

    whole: ImageLayers
    shape: tuple[int, ...]
    window: tuple[slice, ...]
    position: tuple[int, ...]
    shown: tuple[int, ...]

    @classmethod
    def visible(cls, whole: ImageLayers, viewer: ViewerModel, full_resolution: bool = False) -> "Plane":
        """With `full_resolution`, a large plane is cut down to the part around the canvas's centre."""
        grid, dims = whole.grid, viewer.dims
        ndim = len(grid.shape)
        order = [axis - (dims.ndim - ndim) for axis in dims.order if axis >= dims.ndim - ndim]
        shown, hidden = order[-2:], order[:-2]
        if any(axis not in grid.spatial for axis in shown):
            raise ValueError("the preview needs two spatial axes on screen")
        units = dims.units[-ndim:] if dims.units else grid.layer.units
        point = np.array(dims.point[-ndim:], float)
        point[shown] = viewer.scene.camera.center[-2:]
        point *= list(map(conversion, units, grid.layer.units))
        # As napari slices: the part of a rotation that leaves the plane is ignored.
        inverse = np.linalg.inv(to_world(grid.layer))
        position = np.zeros(ndim, int)
        position[hidden] = np.rint(inverse[np.ix_(hidden, hidden)] @ point[hidden] + inverse[hidden, -1])
        position = np.clip(position, 0, np.subtract(grid.shape, 1))
        shapes = [tuple(level.shape[:ndim]) for level in levels_of(whole.channels[0])]
        shape = next((s for s in shapes if math.prod(s[axis] for axis in shown) <= MOST_PIXELS), shapes[-1])
        shape = grid.shape if full_resolution else shape
        starts = position * shape // grid.shape
        window = [
            slice(0, shape[axis]) if axis in shown or grid.axes[axis] == "C" else slice(start, start + 1)
            for axis, start in enumerate(starts.tolist())
        ]
        if full_resolution and math.prod(shape[axis] for axis in shown) > MOST_PIXELS:
            side, centre = math.isqrt(MOST_PIXELS), (inverse @ np.r_[point, 1])[:-1]
            for axis in shown:
                start = int(max(0, min(centre[axis] - side / 2, shape[axis] - side)))
                window[axis] = slice(start, min(start + side, shape[axis]))
        return cls(whole, shape, tuple(window), tuple(position.tolist()), tuple(shown))

    @property
    def is_partial(self) -> bool:
        return any(self.window[axis] != slice(0, self.shape[axis]) for axis in self.shown)

    @property
    def region(self) -> tuple[slice, ...]:
        """The window along the labels' axes."""
        return tuple(
            part for part, letter in zip(self.window, self.whole.grid.axes, strict=True) if letter != "C"
        )

    @property
    def frame(self) -> tuple[int, ...]:
        """The plane's index along the T axes."""
        return tuple(
            i for i, letter in zip(self.position, self.whole.grid.axes, strict=True) if letter == "T"
        )

    def between(self, first: Sequence[int], last: Sequence[int]) -> tuple[slice, ...]:
        """The part of the plane's labels between two indices of `spread`'s array."""
        return tuple(
            slice(int(first[axis]), int(last[axis]) + 1) if axis in self.shown else slice(None)
            for axis, letter in enumerate(self.whole.grid.axes)
            if letter != "C"
        )

    def read(self, progress: Progress) -> engine.Image:
        """The plane alone. This belongs in a job."""
        grid = self.whole.grid
        steps = zip(grid.spacing, grid.spatial, strict=True)
        spacing = tuple(step * grid.shape[axis] / self.shape[axis] for step, axis in steps)
        return replace(self.whole.read(progress, self._crop), spacing=spacing, times=None)

    def _crop(self, data: Array, layer: Layer | None) -> Array:
        ndim = len(self.shape)
        levels = levels_of(layer) if layer is not None and layer.multiscale else []
        data = as_array(next((level for level in levels if level.shape[:ndim] == self.shape), data))
        for own, axis in enumerate(range(ndim) if data.ndim >= ndim else self.whole.grid.spatial):
            window = self.window[axis]
            index: slice | np.ndarray = window
            if data.shape[own] != self.shape[axis]:  # This layer lacks the pyramid level that is in use.
                index = np.arange(window.start, window.stop) * data.shape[own] // self.shape[axis]
            data = data[(slice(None),) * own + (index,)]
        return data

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """A view that repeats the plane's labels through the stack, so that napari slices both alike."""
        grid = self.whole.grid
        if "C" in grid.axes:
            labels = np.expand_dims(labels, grid.axes.index("C"))
        return np.broadcast_to(
            labels, [labels.shape[a] if a in self.shown else n for a, n in enumerate(grid.shape)]
        )

    def affine(self) -> np.ndarray:
        """The matrix from `spread`'s indices to the world."""
        grid = self.whole.grid
        zoom = np.eye(len(grid.shape) + 1)
        for axis in self.shown:
            zoom[axis, axis] = factor = grid.shape[axis] / self.shape[axis]
            zoom[axis, -1] = (factor - 1) / 2 + self.window[axis].start
        return to_world(grid.layer) @ zoom
