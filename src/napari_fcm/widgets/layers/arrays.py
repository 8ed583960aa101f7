"""Layers' data as the engine's arrays, and back. The functions that take `progress` belong in a job."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes

from ...engine.compute import reporting, watched
from ...engine.temporary import in_temporary_folder
from ...io import lazy
from ..jobs import Progress
from .file_info import Provenance, conversion, full_resolution, grid_shape, provenance_of
from .grid import LayerGrid
from .shapes import shapes_mask

#: A dask or zarr layer of more bytes than this stays lazy. A smaller one is read, which is quicker.
LOAD_LIMIT = 256 * 2**20
#: A large result is stored in chunks of one plane and at most this many rows and columns.
_TILE = 2048

_converted: weakref.WeakKeyDictionary[Layer, tuple[Any, list[Any]]] = weakref.WeakKeyDictionary()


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
    if not lazy.fits(_size(data)):
        raise MemoryError(
            f"this needs the whole layer in memory, and there is no room to work on its "
            f"{_size(data) / 2**30:.1f} GiB: crop the layer first"
        )
    with reporting(progress):
        return np.asarray(watched(as_array(data).compute))


def load_if_small(data: Any, progress: Progress) -> Any:
    """`data` in memory, or as a dask array if it is large. Reading can be cancelled, but moves no bar."""
    return as_array(data) if is_large(data) else load(data, lambda fraction: progress(0.0))


def store(data: Any, progress: Progress, *, pyramid: bool = False) -> Any:
    """Compute lazy labels into a temporary folder, so that browsing them computes nothing on the GUI thread.

    Returns a dask array or, with `pyramid`, a list of them. The folder goes when the arrays do.
    """
    import zarr

    disk = in_temporary_folder(zarr.storage.LocalStore)
    chunks = (*[1] * (data.ndim - 2), *(min(size, _TILE) for size in data.chunksize[-2:]))
    finest = zarr.create_array(disk, name="0", shape=data.shape, chunks=chunks, dtype=data.dtype)
    with reporting(progress):
        lazy.store([data], [finest])
    halvings = max(0, math.ceil(math.log2(max(data.shape[-2:]) / _TILE))) if pyramid else 0
    with reporting(lambda fraction: progress(1.0)):
        # Blocks of one chunk, so that showing a plane reads no other.
        levels = [
            as_array(zarr.open_array(disk, path=str(k)))
            for k, _ in enumerate(lazy.write_pyramid(finest, 1 + halvings))
        ]
    return levels if halvings else levels[0]


@dataclass(frozen=True)
class Pixels:
    """A layer's array as it was when the job started, its pyramid, and its expression in the console."""

    name: str
    data: Any
    rgb: bool
    levels: tuple[Any, ...]
    code: str
    file: Provenance | None = None

    @classmethod
    def of(cls, layer: Layer, grid: LayerGrid, *, one_frame: bool = False) -> "Pixels":
        """Take the data of a layer on `grid`. With `one_frame`, it may leave out the non-spatial axes."""
        code = f"viewer.layers[{layer.name!r}]"
        if isinstance(layer, Shapes):
            code = f"shapes_mask({code}, viewer.layers[{grid.name!r}])"
            return cls(layer.name, shapes_mask(layer, grid.layer), False, (), code)
        if layer is not grid.layer:
            grid.check(layer)
            if not one_frame and grid_shape(layer) != grid.shape:
                raise ValueError(f"'{layer.name}' has shape {grid_shape(layer)}, but needs {grid.shape}")
        return cls.whole(layer)

    @classmethod
    def whole(cls, layer: Layer) -> "Pixels":
        levels = tuple(layer.data) if layer.multiscale else ()
        code = f"viewer.layers[{layer.name!r}].data" + "[0]" * bool(levels)
        rgb = getattr(layer, "rgb", False)
        data = full_resolution(layer)
        if convert := conversion(layer):
            if _converted.get(layer, [None])[0] is not data:  # Caches know an image by its identity.
                _converted[layer] = data, [convert(as_array(each)) for each in levels or [data]]
            data, levels = _converted[layer][1][0], tuple(_converted[layer][1]) if levels else ()
            code = f"file_values(viewer.layers[{layer.name!r}])"
        return cls(layer.name, data, rgb, levels, code, provenance_of(layer))

    def channels(self, axis: int) -> "list[Pixels]":
        """One for each position along an axis."""
        data = as_array(self.data)
        file = self.file or Provenance(self.name, data.shape, "Q" * data.ndim)
        return [
            replace(self, data=data[(*[slice(None)] * axis, k)], levels=(), file=file.without(axis, k))
            for k in range(data.shape[axis])
        ]

    def labels(self, grid: LayerGrid) -> Any:
        """The array without the grid's channel axis. A label drawn on any channel counts."""
        data = as_array(self.data)
        return data.max(axis=grid.axes.index("C")) if self.has_channel_axis(grid) else data

    def has_channel_axis(self, grid: LayerGrid) -> bool:
        return "C" in grid.axes and tuple(self.data.shape) == grid.shape


def file_values(layer: Layer) -> Any:
    """A layer's pixels as its file defines them, for the scripts that the widgets write."""
    return Pixels.whole(layer).data


def image_axes(channels: Sequence[Pixels], grid: LayerGrid) -> str:
    """The axes of `join_channels`' array. S is colour."""
    if "C" not in grid.axes:
        return grid.axes + ("C" if len(channels) > 1 else "S" * channels[0].rgb)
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
    axis %= array.ndim + 1
    array = np.expand_dims(array, axis)
    if not isinstance(array, np.ndarray):
        return np.repeat(array, grid.shape[grid.axes.index("C")], axis=axis)
    # Every channel is the same memory, so what is painted or erased on one holds for all.
    shape, strides = list(array.shape), list(array.strides)
    shape[axis], strides[axis] = grid.shape[grid.axes.index("C")], 0
    return np.lib.stride_tricks.as_strided(array, shape, strides)
