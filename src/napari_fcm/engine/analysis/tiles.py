"""Works through a frame in tiles with margins, so that memory follows the tile and not the frame.

Tiles are read one at a time on each core. A dask graph of overlapping blocks would hold whole rows of them.
"""

import math
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.axes import Layout
from .._arrays.geometry import Box, grow, tile_boxes
from .._arrays.inputs import is_lazy
from .._compute.threads import map_threads

TILE_PIXELS = 1 << 22
WHOLE_PIXELS = 1 << 24  # A frame in memory up to this size is one tile.
_STORED = "stored-tiles"
_VIEWS = (_STORED, f"original-{_STORED}", "getitem-", "transpose-")  # dask's names for views of an `output`.
_STORED_PIXELS = 1 << 19  # Of a chunk on disk: a small part of a tile, so that margins are cheap to read.

# By dask's name for it, each frame of an `output` that has several tiles. Through dask, a margin of one pixel
# would cost the whole of every neighbouring tile.
_stored_frames: dict[str, tuple[weakref.ref[Any], tuple[int, ...]]] = {}


def halved(shape: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """A shape of at most that many pixels, whose sides are whole or powers of two, which suit most chunks."""
    sides = list(shape)
    while math.prod(sides) > pixels:
        axis = sides.index(max(sides))
        sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1
    return tuple(sides)


def tile_shape(array: Any) -> tuple[int, ...]:
    """Of an array's last three axes."""
    shape = array.shape[-3:]
    return halved(shape, TILE_PIXELS) if is_lazy(array) or math.prod(shape) > WHOLE_PIXELS else shape


def tiles(array: Any) -> list[Box]:
    return tile_boxes(array.shape[-3:], tile_shape(array))


def read(array: Any, box: Box) -> np.ndarray:
    """A box of the last three axes, in memory."""
    known = _stored_frames.get(array.name) if is_lazy(array) else None
    if known and (stored := known[0]()) is not None:
        return stored[(*known[1], *box)]
    piece = array[(..., *box)]
    if not is_lazy(piece):
        return np.asarray(piece)
    from dask.base import get_scheduler

    # The tiles already use every core, unless the user chose a scheduler, such as a cluster.
    return np.asarray(piece.compute(scheduler=None if get_scheduler() else "synchronous"))


def output(shape: tuple[int, ...], dtype: Any, tile: tuple[int, ...], lazy: bool) -> Any:
    """Zeros of shape (..., Z, Y, X), in which tiles can be written side by side.

    For a lazy input of several tiles they are compressed on disk, until nothing refers to them.
    """
    if not lazy or math.prod(shape) <= TILE_PIXELS:
        return np.zeros(shape, dtype)
    import dask
    import zarr

    folder = tempfile.mkdtemp(prefix="napari-fcm-", dir=dask.config.get("temporary-directory", None))
    chunks = (1,) * (len(shape) - 3) + halved(tile, _STORED_PIXELS)
    array = zarr.create_array(folder, shape=shape, dtype=dtype, chunks=chunks, fill_value=0)
    weakref.finalize(array, _remove, folder, os.getpid())
    return array


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker must leave it to its parent.
        shutil.rmtree(folder, ignore_errors=True)


def as_lazy(stored: Any, tile: tuple[int, ...], layout: Layout | None = None) -> Any:
    """An `output` as a dask array, with the axes of `layout` if that is given."""
    import dask.array as da

    array = da.from_array(
        stored, chunks=(1,) * (stored.ndim - 3) + tile, name=f"{_STORED}-{uuid.uuid4().hex}"
    )
    array = array if layout is None else layout.restore(array)
    if is_lazy(stored) and math.prod(stored.shape[-3:]) > TILE_PIXELS:
        frames = array if layout is None else layout.label_frames(array)
        for frame in np.ndindex(stored.shape[:-3]):
            _stored_frames[name := frames[frame].name] = weakref.ref(stored), frame
            weakref.finalize(stored, _stored_frames.pop, name, None)
    return array


def apply_tiled(
    function: Callable[..., np.ndarray], arrays: Sequence[Any], margin: Sequence[int], dtype: Any
) -> Any:
    """``function(*arrays)`` for a (Z, Y, X) result that depends only on what lies within `margin`.

    A lazy frame of several tiles gives a lazy result, which is computed once and kept in `output`.
    """
    shape, tile = arrays[0].shape[-3:], tile_shape(arrays[0])
    out = output(shape, dtype, tile, is_lazy(arrays[0]))

    def fill(box: Box) -> None:
        window, core = grow(box, tuple(margin), shape)
        out[box] = function(*(read(array, window) for array in arrays))[core]

    map_threads(fill, tile_boxes(shape, tile))
    return as_lazy(out, tile) if is_lazy(out) else out


def settled(array: Any) -> Any:
    """A (Z, Y, X) array that is cheap to read in any box. A lazy one may be the end of a long computation."""
    if not is_lazy(array) or all(name.startswith(_VIEWS) for name in array.dask.layers):
        return array
    return apply_tiled(np.asarray, [array], (0, 0, 0), array.dtype)


def stack_frames(frames: Iterable[Any], like: Any, dtype: Any, layout: Layout) -> Any:
    """(Z, Y, X) frames, made one at a time, with the axes of `layout`. They are lazy if `like` is."""
    tile = tile_shape(like)
    out = output(like.shape, dtype, tile, is_lazy(like))
    for frame, index in zip(frames, np.ndindex(like.shape[:-3]), strict=True):
        for box in tiles(like):
            out[(*index, *box)] = read(frame, box)
    return as_lazy(out, tile, layout) if is_lazy(like) else layout.restore(out)
