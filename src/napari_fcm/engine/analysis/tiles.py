"""Works through a frame in tiles with margins, so that memory follows the tile and not the frame.

Tiles are read one at a time on each core. A dask graph of overlapping blocks would hold whole rows of them.
"""

import math
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._arrays.axes import Layout
from .._arrays.geometry import Box, grow, tile_boxes
from .._arrays.inputs import inside_mask, is_lazy
from .._compute.progress import report
from .._compute.threads import map_threads, thread_count
from .._run.memory import available_bytes
from ..temporary import in_temporary_folder
from ..types import Array, Labels, LazyArray, Mask

T = TypeVar("T")
R = TypeVar("R")

TILE_PIXELS = 1 << 22
WHOLE_PIXELS = 1 << 24  # A frame in memory up to this size is one tile.
_STORED = "stored-tiles"
_VIEWS = (_STORED, f"original-{_STORED}", "getitem-", "transpose-")  # dask's names for views of an `output`.
_STORED_PIXELS = 1 << 19  # Of a chunk on disk: a small part of a tile, so that margins are cheap to read.
_PIXEL_BYTES = 32  # Working memory for a pixel of a tile or its margin. Splitting takes about 22.
_MOST_DECODES = 4  # A copy costs about as much as decoding an array this many times.

# By dask's name for it, each frame of an `output` that has several tiles. Through dask, a margin of one pixel
# would cost the whole of every neighbouring tile.
_stored_frames: dict[str, tuple[weakref.ref[LazyArray], tuple[int, ...]]] = {}


def halved(shape: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """A shape of at most that many pixels, whose sides are whole or powers of two, which suit most chunks."""
    sides = list(shape)
    while math.prod(sides) > pixels:
        axis = sides.index(max(sides))
        sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1
    return tuple(sides)


def tile_shape(array: Array) -> tuple[int, ...]:
    """Of an array's last three axes."""
    shape = array.shape[-3:]
    return halved(shape, TILE_PIXELS) if is_lazy(array) or math.prod(shape) > WHOLE_PIXELS else shape


def tiles(array: Array) -> list[Box]:
    return tile_boxes(array.shape[-3:], tile_shape(array))


def working_bytes(tile: Sequence[int], margin: Sequence[int], shape: Sequence[int]) -> int:
    """About the most that the work on one tile takes."""
    return _PIXEL_BYTES * math.prod(min(t + 2 * m, n) for t, m, n in zip(tile, margin, shape, strict=True))


def map_tiles(function: Callable[[T], R], items: Sequence[T], n_bytes: int) -> list[R]:
    """`map_threads`, with no more at once than the free memory holds at `n_bytes` each, but at least one."""
    if len(items) < 2 or (room := available_bytes() // n_bytes) >= thread_count():
        return map_threads(function, items)
    places, stopped = threading.Semaphore(max(room, 1)), threading.Event()

    def in_turn(item: T) -> Any:
        with places:
            try:
                report()
                return None if stopped.is_set() else function(item)
            except BaseException:
                stopped.set()  # Those that wait for their turn need not take it.
                raise

    return map_threads(in_turn, items)


def read(array: LazyArray, box: Box) -> np.ndarray:
    """A box of the last three axes, in memory."""
    known = _stored_frames.get(array.name) if is_lazy(array) else None
    if known and (stored := known[0]()) is not None:
        return stored[(*known[1], ..., *box)]
    piece = array[..., *box]
    if not is_lazy(piece):
        return np.asarray(piece)
    from dask.base import get_scheduler

    # The tiles already use every core, unless the user chose a scheduler, such as a cluster.
    return np.asarray(piece.compute(scheduler=None if get_scheduler() else "synchronous"))


def has_pieces(frame: Array, count: int) -> bool:
    """Whether what is not 0 in some tile of a (Z, Y, X) frame falls into `count` pieces or more."""
    from scipy import ndimage

    return any(ndimage.label(read(frame, box) != 0, np.ones((3, 3, 3)))[1] >= count for box in tiles(frame))


def value_range(frame: Array, mask: Mask = None) -> tuple[float, float]:
    """The least and the greatest finite value of a (Z, Y, X) frame within a mask. With none, (inf, -inf)."""

    def of_tile(box: Box) -> tuple[float, float]:
        values = read(frame, box) if mask is None else read(frame, box)[inside_mask(read(mask, box))]
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
        return (float(values.min()), float(values.max())) if values.size else (math.inf, -math.inf)

    n_bytes = working_bytes(tile_shape(frame), (0, 0, 0), frame.shape)
    lows, highs = zip(*map_tiles(of_tile, tiles(frame), n_bytes), strict=True)
    return min(lows), max(highs)


def output(shape: tuple[int, ...], dtype: DTypeLike, tile: tuple[int, ...], lazy: bool) -> LazyArray:
    """Zeros of shape (..., Z, Y, X), in which tiles can be written side by side.

    For a lazy input of several tiles they are compressed on disk, until nothing refers to them.
    """
    if not lazy or math.prod(shape) <= TILE_PIXELS:
        return np.zeros(shape, dtype)
    import zarr

    chunks = (1,) * (len(shape) - 3) + halved(tile, _STORED_PIXELS)
    return in_temporary_folder(
        partial(zarr.create_array, shape=shape, dtype=dtype, chunks=chunks, fill_value=0)
    )


def as_lazy(stored: Array, tile: tuple[int, ...], layout: Layout | None = None) -> LazyArray:
    """An `output` as a dask array, with the axes of `layout` if that is given."""
    import dask.array as da

    array = da.from_array(
        stored, chunks=(1,) * (stored.ndim - 3) + tile, name=f"{_STORED}-{uuid.uuid4().hex}"
    )
    array = array if layout is None else layout.restore(array)
    if is_lazy(stored) and math.prod(stored.shape[-3:]) > TILE_PIXELS:
        frames: LazyArray = array if layout is None else layout.label_frames(array)
        for frame in {(), *np.ndindex(stored.shape[:-3])}:
            _stored_frames[name := frames[frame].name] = weakref.ref(stored), frame
            weakref.finalize(stored, _stored_frames.pop, name, None)
    return array


def apply_tiled(
    function: Callable[..., np.ndarray], arrays: Sequence[Array], margin: Sequence[int], dtype: DTypeLike
) -> Array:
    """``function(*arrays)`` for a (Z, Y, X) result that depends only on what lies within `margin`.

    A lazy frame of several tiles gives a lazy result, which is computed once and kept in `output`.
    """
    shape, tile = arrays[0].shape[-3:], tile_shape(arrays[0])
    out = output(shape, dtype, tile, is_lazy(arrays[0]))
    arrays = [rechunked(array, tile, margin) for array in arrays]

    def fill(box: Box) -> None:
        window, core = grow(box, tuple(margin), shape)
        out[box] = function(*(read(array, window) for array in arrays))[core]

    map_tiles(fill, tile_boxes(shape, tile), working_bytes(tile, margin, shape))
    return as_lazy(out, tile) if is_lazy(out) else out


def materialised(array: Array) -> Array:
    """A (Z, Y, X) array that is cheap to read in any box. A lazy one may be the end of a long computation."""
    array = rechunked(array, tile_shape(array))
    if not is_lazy(array) or _is_stored(array):
        return array
    return apply_tiled(np.asarray, [array], (0, 0, 0), array.dtype)


def within(labels: Labels, mask: Mask) -> Array:
    """(Z, Y, X) labels, set to 0 outside the mask if there is one, and cheap to read in any box."""
    if mask is None:
        return materialised(labels)
    return apply_tiled(lambda own, inside: own * inside_mask(inside), [labels, mask], (0, 0, 0), labels.dtype)


def _is_stored(array: LazyArray) -> bool:
    return all(name.startswith(_VIEWS) for name in array.dask.layers)


def rechunked(array: Array, tile: tuple[int, ...], margin: Sequence[int] = (0, 0, 0)) -> Array:
    """A (..., Z, Y, X) array to read in such tiles: a copy, if each would decode far more than it needs.

    A stack that is stored plane by plane would be decoded once for each tile that a plane crosses.
    """
    if not is_lazy(array) or _is_stored(array):
        return array
    if math.prod(map(_decodes, array.chunks[-3:], tile, margin)) <= _MOST_DECODES:
        return array
    shape, block = array.shape[-3:], list(array.chunksize[-3:])
    # Thin chunks are copied several at a time, or the copy's would be tiny.
    while thin := [axis for axis in range(3) if block[axis] < min(tile[axis], shape[axis])]:
        if 2 * math.prod(block) * math.prod(array.shape[:-3]) > WHOLE_PIXELS:
            break
        block[min(thin, key=block.__getitem__)] *= 2
    own = tuple(map(min, block, tile))
    out = output(array.shape, array.dtype, own, lazy=True)
    # Whole chunks of the copy, so that no two threads write to one.
    size = tuple(
        -(-side // chunk) * chunk for side, chunk in zip(block, halved(own, _STORED_PIXELS), strict=True)
    )

    def copy(box: Box) -> None:
        out[(..., *box)] = read(array, box)

    map_tiles(copy, tile_boxes(shape, size), 3 * math.prod((*array.shape[:-3], *size)) * array.dtype.itemsize)
    return as_lazy(out, tile)


def _decodes(chunks: tuple[int, ...], side: int, margin: int) -> float:
    """Along one axis, the length of the chunks that tiles touch, over the length that they need."""
    edges = np.cumsum((0, *chunks))
    starts = np.arange(0, edges[-1], side)
    low, high = (starts - margin).clip(0), (starts + side + margin).clip(max=edges[-1])
    touched = edges[np.searchsorted(edges, high)] - edges[np.searchsorted(edges, low, "right") - 1]
    return float(touched.sum() / (high - low).sum())


def stack_frames(frames: Iterable[Array], like: Array, dtype: DTypeLike, layout: Layout) -> Array:
    """(Z, Y, X) frames, made one at a time, with the axes of `layout`. They are lazy if `like` is."""
    tile = tile_shape(like)
    out = output(like.shape, dtype, tile, is_lazy(like))
    for frame, index in zip(frames, np.ndindex(like.shape[:-3]), strict=True):
        for box in tiles(like):
            out[(*index, *box)] = read(frame, box)
    return as_lazy(out, tile, layout) if is_lazy(like) else layout.restore(out)
