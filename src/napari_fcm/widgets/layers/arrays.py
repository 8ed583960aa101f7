"""Layers' data as the engine's arrays, and back. The functions that take `progress` belong in a job."""

import math
import weakref

import numpy as np
from napari.layers import Layer, Shapes

from ...engine.arrays import inside_mask
from ...engine.compute import reporting, watched
from ...engine.temporary import in_temporary_folder
from ...engine.types import Array, LazyArray, Progress
from ...io import lazy
from .file_info import conversion, grid_shape
from .grid import LayerGrid
from .scans import turned
from .shapes import shapes_mask

#: A dask or zarr layer of more bytes than this stays lazy. A smaller one is read, which is quicker.
LOAD_LIMIT = 256 * 2**20
#: A large result is stored in chunks of one plane and at most this many rows and columns.
TILE = 2048
#: napari paints only on a whole array, and sends a whole plane of it to the screen.
_MOST_IN_A_PLANE = 2**28

_converted: weakref.WeakKeyDictionary[Layer, tuple[Array, list[Array]]] = weakref.WeakKeyDictionary()


def _size(data: Array) -> int:
    return math.prod(data.shape) * np.dtype(data.dtype).itemsize


def is_large(data: Array) -> bool:
    """Whether `data` is lazy, and too large to be worth reading whole."""
    return not isinstance(data, np.ndarray) and _size(data) > LOAD_LIMIT


def as_array(data: Array) -> Array:
    """A NumPy or dask array, without reading anything."""
    if isinstance(data, np.ndarray):
        return data
    import dask.array as da

    if isinstance(data, da.Array):
        return data
    return da.from_array(data, chunks=getattr(data, "chunks", None) or "auto", name=False)


def load(data: Array, progress: Progress) -> np.ndarray:
    """Read `data` into memory, or refuse at once if it could not be worked on there."""
    if isinstance(data, np.ndarray):
        return data
    if not lazy.fits(_size(data)):
        raise MemoryError(
            f"this needs the whole layer in memory, and there is no room to work on its "
            f"{_size(data) / 2**30:.1f} GiB: crop the layer first"
        )
    lazy_data: LazyArray = as_array(data)
    with reporting(progress):
        return np.asarray(watched(lazy_data.compute))


def load_if_small(data: Array, progress: Progress) -> Array:
    """`data` in memory, or as a dask array if it is large. Reading can be cancelled, but moves no bar."""
    return as_array(data) if is_large(data) else load(data, lambda fraction: progress(0.0))


def store(data: LazyArray, progress: Progress, *, pyramid: bool = False) -> LazyArray:
    """Compute lazy labels into a temporary folder, so that browsing them computes nothing on the GUI thread.

    Returns a dask array or, with `pyramid`, a list of them. The folder goes when the arrays do.
    """
    import zarr

    disk = in_temporary_folder(zarr.storage.LocalStore)
    chunks = (*[1] * (data.ndim - 2), *(min(size, TILE) for size in data.chunksize[-2:]))
    finest = zarr.create_array(disk, name="0", shape=data.shape, chunks=chunks, dtype=data.dtype)
    with reporting(progress):
        lazy.store([data], [finest])
    halvings = max(0, math.ceil(math.log2(max(data.shape[-2:]) / TILE))) if pyramid else 0
    with reporting(lambda fraction: progress(1.0)):
        # Blocks of one chunk, so that showing a plane reads no other.
        levels = [
            as_array(zarr.open_array(disk, path=str(k)))
            for k, _ in enumerate(lazy.write_pyramid(finest, 1 + halvings))
        ]
    return levels if halvings else levels[0]


def levels_of(layer: Layer) -> list[Array]:
    """A layer's arrays from the finest to the coarsest, with the values that its file defines."""
    levels = list(layer.data) if layer.multiscale else [layer.data]
    if (convert := conversion(layer)) is None:
        return levels
    if _converted.get(layer, [None])[0] is not levels[0]:  # Caches know an image by its identity.
        _converted[layer] = levels[0], [convert(as_array(level)) for level in levels]
    return _converted[layer][1]


def file_values(layer: Layer) -> Array:
    """A layer's pixels at full resolution, with the values that its file defines."""
    return levels_of(layer)[0]


def array_on(layer: Layer, grid: LayerGrid, *, one_frame: bool = False) -> Array:
    """The array of a layer that must lie on `grid`. With `one_frame`, it may have only the spatial axes."""
    if isinstance(layer, Shapes):
        return shapes_mask(layer, grid.layer)
    if layer is not grid.layer:
        if (data := turned(layer, grid.layer, as_array(file_values(layer)))) is not None:
            return data
        grid.check(layer)
    if not one_frame and grid_shape(layer) != grid.shape:
        raise ValueError(f"'{layer.name}' has shape {grid_shape(layer)}, but needs {grid.shape}")
    return file_values(layer)


def without_channels(data: Array, grid: LayerGrid) -> Array:
    """Labels without the grid's channel axis. A label that is drawn on any channel counts."""
    data = as_array(data)
    has_channels = "C" in grid.axes and data.ndim >= len(grid.axes)
    return data.max(axis=grid.axes.index("C") - len(grid.axes)) if has_channels else data


def read_labels(data: Array, grid: LayerGrid, progress: Progress) -> Array:
    """Labels, or a map that holds for all channels, as the engine takes them."""
    return load_if_small(without_channels(data, grid), progress)


def read_mask(data: Array, grid: LayerGrid, progress: Progress) -> Array:
    """The pixels that a mask includes, on any of its channels."""
    return read_labels(inside_mask(as_array(data)), grid, progress)


def blank_labels(grid: LayerGrid, dtype: type[np.integer]) -> np.ndarray:
    """Labels to paint on, without the channel axis. Zeros take no memory until they are painted on."""
    if math.prod(grid.shape[-2:]) > _MOST_IN_A_PLANE:
        raise ValueError(
            "napari cannot paint on planes this large: teach on a crop, and apply the model here"
        )
    return np.zeros(grid.label_shape, dtype)


def over_channels(array: Array, grid: LayerGrid) -> Array:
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
