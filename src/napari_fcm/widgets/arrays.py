"""Layers' data as the engine's arrays, and back. The functions that take `progress` belong in a job."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer

from ..engine._compute.progress import reporting
from ..engine._compute.watch import watched
from ..io.lazy import fits
from .grid import LayerGrid, full_resolution, grid_shape
from .jobs import Progress

#: A dask or zarr layer of more bytes than this stays lazy. A smaller one is read, which is quicker.
LOAD_LIMIT = 256 * 2**20
#: A large result is stored in chunks of one plane and at most this many rows and columns.
_TILE = 2048


def _size(data: Any) -> int:
    return math.prod(data.shape) * np.dtype(data.dtype).itemsize


def is_large(data: Any) -> bool:
    """Whether `data` is lazy, and too large to be worth reading whole."""
    return not isinstance(data, np.ndarray) and _size(data) > LOAD_LIMIT


def as_array(data: Any) -> Any:
    """A NumPy or dask array, without reading anything."""
    if isinstance(data, np.ndarray):
        return data
    import dask.array as da

    if isinstance(data, da.Array):
        return data
    return da.from_array(data, chunks=getattr(data, "chunks", None) or "auto", name=False)


def load(data: Any, progress: Progress) -> np.ndarray:
    """Read `data` into memory, or refuse at once if it could not be worked on there."""
    if isinstance(data, np.ndarray):
        return data
    if not fits(_size(data)):
        raise MemoryError(
            f"this needs the whole layer in memory, and there is no room to work on its "
            f"{_size(data) / 2**30:.1f} GiB: crop the layer first"
        )
    with reporting(progress):
        return np.asarray(watched(as_array(data).compute))


def load_if_small(data: Any, progress: Progress) -> Any:
    """`data` in memory, or as a dask array if it is large. Reading can be cancelled, but moves no bar."""
    return as_array(data) if is_large(data) else load(data, lambda fraction: progress(0.0))


def store(lazy: Any, progress: Progress, *, pyramid: bool = False) -> Any:
    """Compute lazy labels into a temporary folder, so that browsing them computes nothing on the GUI thread.

    Returns a dask array or, with `pyramid`, a list of them. The folder goes when the arrays do.
    """
    import dask.array as da
    import zarr

    folder = tempfile.mkdtemp(prefix="napari-fcm-")
    disk = zarr.storage.LocalStore(folder)
    weakref.finalize(disk, shutil.rmtree, folder, ignore_errors=True)
    levels: list[Any] = []
    while True:
        # Each of dask's blocks holds whole stored chunks, so that no two threads write to one.
        blocks = [max(sizes) for sizes in lazy.chunks]
        chunks = [1] * (lazy.ndim - 2) + [min(size, _TILE) for size in blocks[-2:]]
        lazy = lazy.rechunk([size - size % chunk for size, chunk in zip(blocks, chunks, strict=True)])
        target: Any = zarr.create_array(
            disk, name=str(len(levels)), shape=lazy.shape, chunks=tuple(chunks), dtype=lazy.dtype
        )
        with reporting((lambda fraction: progress(1.0)) if levels else progress):
            watched(partial(da.store, lazy, target, lock=False))
        levels.append(as_array(target))
        if not pyramid or max(lazy.shape[-2:]) <= _TILE:
            return levels if len(levels) > 1 else levels[0]
        lazy = levels[-1][..., ::2, ::2].rechunk(chunks[:-2] + [_TILE] * 2)


@dataclass(frozen=True)
class Pixels:
    """A layer's array as it was when the job started, and its pyramid if it has one."""

    name: str
    data: Any
    rgb: bool
    levels: tuple[Any, ...]

    @classmethod
    def of(cls, layer: Layer, grid: LayerGrid, *, one_frame: bool = False) -> "Pixels":
        """Take the data of a layer on `grid`. With `one_frame`, it may leave out the non-spatial axes."""
        if layer is not grid.layer:
            grid.check(layer)
            if not one_frame and grid_shape(layer) != grid.shape:
                raise ValueError(f"'{layer.name}' has shape {grid_shape(layer)}, but needs {grid.shape}")
        levels = tuple(layer.data) if layer.multiscale else ()
        return cls(layer.name, full_resolution(layer), getattr(layer, "rgb", False), levels)

    @property
    def code(self) -> str:
        """The expression for this array in napari's console."""
        return f"viewer.layers[{self.name!r}].data" + ("[0]" if self.levels else "")

    def labels(self, grid: LayerGrid) -> Any:
        """The array without the grid's channel axis. A label drawn on any channel counts."""
        data = as_array(self.data)
        return data.max(axis=grid.axes.index("C")) if self.has_channel_axis(grid) else data

    def has_channel_axis(self, grid: LayerGrid) -> bool:
        return "C" in grid.axes and tuple(self.data.shape) == grid.shape


def image_axes(channels: Sequence[Pixels], grid: LayerGrid) -> str:
    """The axes of `join_channels`' array."""
    if "C" not in grid.axes:
        return grid.axes + ("C" if len(channels) > 1 or channels[0].rgb else "")
    if any(channel.rgb for channel in channels):
        raise ValueError("an RGB layer has its channels already: set its leading axes to something else")
    return grid.axes


def join_channels(channels: Sequence[Pixels], grid: LayerGrid) -> Any:
    """The layers as one image, lazy if any of them is. Alpha is left out."""
    axes = image_axes(channels, grid)
    arrays = [
        as_array(channel.data)[..., :3] if channel.rgb else as_array(channel.data) for channel in channels
    ]
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate([a if a.ndim == len(axes) else a[..., None] for a in arrays], axis=axes.index("C"))


def over_channels(array: Any, grid: LayerGrid) -> Any:
    """Repeat an array of the labels' shape along the layer's channel axis, to show on every channel."""
    if "C" not in grid.axes:
        return array
    axis = grid.axes.index("C") - len(grid.axes)
    return np.repeat(np.expand_dims(array, axis), grid.shape[axis], axis=axis % (array.ndim + 1))
