"""Works through a frame in tiles with margins, so that memory follows the tile and not the frame.

Tiles are read one at a time on each core. A dask graph of overlapping blocks would hold whole rows of them.
"""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays.geometry import Box, grow, tile_boxes
from .._arrays.inputs import is_lazy
from .._compute.threads import map_threads

TILE_PIXELS = 1 << 22
WHOLE_PIXELS = 1 << 24  # A frame in memory up to this size is one tile.
_STORED_SHARE = 4  # A stored chunk's side is this share of a tile's, so that margins are cheap to read.


def tile_shape(array: Any) -> tuple[int, ...]:
    """The shape of the tiles of an array's last three axes: powers of two, which suit most chunks."""
    shape = list(array.shape[-3:])
    if math.prod(shape) > (TILE_PIXELS if is_lazy(array) else WHOLE_PIXELS):
        while math.prod(shape) > TILE_PIXELS:
            axis = shape.index(max(shape))
            shape[axis] = 1 << (shape[axis] - 1).bit_length() - 1
    return tuple(shape)


def tiles(array: Any) -> list[Box]:
    return tile_boxes(array.shape[-3:], tile_shape(array))


def read(array: Any, box: Box) -> np.ndarray:
    """A box of the last three axes, in memory."""
    piece = array[(..., *box)]
    if not is_lazy(piece):
        return np.asarray(piece)
    from dask.base import get_scheduler

    # The tiles already use every core, unless the user chose a scheduler, such as a cluster.
    return np.asarray(piece.compute(scheduler=None if get_scheduler() else "synchronous"))


def scratch(shape: tuple[int, ...], dtype: Any, tile: tuple[int, ...]) -> Any:
    """A compressed array on disk, in which tiles can be written side by side. It goes with its last user."""
    import dask
    import zarr

    folder = tempfile.mkdtemp(prefix="napari-fcm-", dir=dask.config.get("temporary-directory", None))
    parts = _STORED_SHARE if 1 in tile else _STORED_SHARE // 2
    chunks = tuple(side if side % parts else side // parts for side in tile)
    array = zarr.create_array(folder, shape=shape, dtype=dtype, chunks=chunks, fill_value=0)
    weakref.finalize(array, shutil.rmtree, folder, ignore_errors=True)
    return array


def as_lazy(stored: Any, tile: tuple[int, ...]) -> Any:
    import dask.array as da

    return da.from_array(stored, chunks=tile, name=False)


def apply_tiled(
    function: Callable[..., np.ndarray], arrays: Sequence[Any], margin: Sequence[int], dtype: Any
) -> Any:
    """``function(*arrays)`` for a (Z, Y, X) result that depends only on what lies within `margin`.

    A lazy frame of several tiles gives a lazy result, which is computed once and kept in `scratch`.
    """
    shape, tile = arrays[0].shape[-3:], tile_shape(arrays[0])
    spills = is_lazy(arrays[0]) and tile != shape
    out = scratch(shape, dtype, tile) if spills else np.empty(shape, dtype)

    def fill(box: Box) -> None:
        window, core = grow(box, tuple(margin), shape)
        out[box] = function(*(read(array, window) for array in arrays))[core]

    map_threads(fill, tile_boxes(shape, tile))
    return as_lazy(out, tile) if spills else out


def settled(array: Any) -> Any:
    """A (Z, Y, X) array that is cheap to read in any box. A lazy one may be the end of a long computation."""
    return apply_tiled(np.asarray, [array], (0, 0, 0), array.dtype) if is_lazy(array) else array


def stack_frames(frames: Sequence[Any], series_shape: tuple[int, ...], lazy: bool) -> Any:
    """(Z, Y, X) frames as (T..., Z, Y, X)."""
    if lazy:
        import dask.array as da

        frames = [frame if is_lazy(frame) else da.from_array(frame, name=False) for frame in frames]
    stacked = frames[0][None] if len(frames) == 1 else np.stack(frames)
    return stacked.reshape(series_shape + frames[0].shape)
