"""Arrays too large for memory: when to read lazily, and how to store the results."""

import functools
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.arrays import zarr_behind
from ..engine.compute import available_bytes, watched
from ..engine.types import Array, LazyArray

BLOCK_BYTES = 32 * 2**20
_CHUNK_BYTES = 2 * 2**20


def fits(n_bytes: int) -> bool:
    """Whether to load an array of this size, leaving room to work on it and to read the next."""
    return n_bytes <= available_bytes() / 4


def require_room(n_bytes: int, what: str) -> None:
    if not fits(n_bytes):
        raise MemoryError(f"{what} needs {4 * n_bytes / 2**30:.1f} GiB of free memory")


def as_dask(
    array: LazyArray, stored_chunks: Sequence[int], axes: str = "", most_bytes: int | None = None
) -> LazyArray:
    """A dask array whose blocks are whole numbers of the stored chunks, so none is decoded twice.

    dask decodes a whole block for any part of it. So, given the `axes`, a block keeps to one channel, and to
    one frame unless that is small.
    """
    import dask.array as da

    letters = axes.ljust(len(array.shape))
    chunks = [max(1, min(chunk, length)) for chunk, length in zip(stored_chunks, array.shape, strict=True)]
    while 2 * np.prod(chunks) * array.dtype.itemsize <= (most_bytes or BLOCK_BYTES):
        short = [i for i, length in enumerate(array.shape) if chunks[i] < length and letters[i] != "C"]
        if not short:
            break
        axis = min(reversed(short), key=lambda i: (letters[i] == "T", chunks[i]))
        chunks[axis] = min(2 * chunks[axis], array.shape[axis])
    meta = np.empty((0,) * len(chunks), array.dtype)
    if not isinstance(array, np.ndarray):
        return da.from_array(array, chunks=tuple(chunks), name=False, meta=meta)
    # `from_array` would copy it, and so read all of a file that is mapped into memory.
    name, lengths = f"views-{uuid.uuid4().hex}", da.core.normalize_chunks(tuple(chunks), array.shape)
    places = zip(np.ndindex(*map(len, lengths)), da.core.slices_from_chunks(lengths), strict=True)
    return da.Array(
        {(name, *index): np.asarray(array[box]) for index, box in places}, name, lengths, meta=meta
    )


def in_blocks(array: LazyArray, blocks: Sequence[int]) -> LazyArray:
    """A lazy array in other blocks. A store is read anew for each, so none waits in memory for another."""
    import dask.array as da

    source = zarr_behind(array)
    if source is array:
        return array.rechunk(tuple(blocks))
    return da.from_array(source, chunks=tuple(blocks), name=False, meta=array._meta)


def in_chunks(array: Array, axes: str) -> Array:
    """An array for reading in small boxes: one that wraps a store gets blocks as small as its chunks."""
    if not hasattr(array, "dask"):
        return array
    source = zarr_behind(array)
    return array if source is array else as_dask(source, source.chunks, axes, _CHUNK_BYTES)


def chunks_to_store(array: LazyArray) -> tuple[int, ...]:
    """Chunks that divide a dask array's blocks, and are small enough for a viewer to fetch quickly."""
    chunks, blocks = list(array.chunksize), array.chunksize
    while np.prod(chunks) * array.dtype.itemsize > _CHUNK_BYTES:
        divisible = [i for i, n in enumerate(chunks) if n > 1 and (n % 2 == 0 or blocks[i] == array.shape[i])]
        if not divisible:
            break
        axis = max(divisible, key=chunks.__getitem__)
        chunks[axis] = -(-chunks[axis] // 2)
    return tuple(chunks)


def store(arrays: Sequence[LazyArray], targets: Sequence[LazyArray]) -> None:
    """Compute dask arrays into zarr arrays, in one pass, on whichever scheduler is active."""
    import dask.array as da

    # Each block is a whole number of stored chunks: no two tasks touch the same file, so they need no lock.
    blocks = [
        array.rechunk(
            tuple(
                -(-block // chunk) * chunk
                for block, chunk in zip(array.chunksize, target.chunks, strict=True)
            )
        )
        for array, target in zip(arrays, targets, strict=True)
    ]
    watched(functools.partial(da.store, blocks, list(targets), lock=False))


def write_pyramid(finest: LazyArray, n_levels: int, axes: Sequence[int] = (-2, -1)) -> list[LazyArray]:
    """Add coarser levels beside a zarr array named "0", up to `n_levels` in all. Returns all, as dask arrays.

    Each level keeps every second sample of the one before along `axes`, so labels stay labels.
    """
    import zarr

    levels = [as_dask(finest, finest.chunks)]
    strides = np.ones(finest.ndim, int)
    strides[list(axes)] = 2
    for level in range(1, n_levels):
        halved = levels[-1][tuple(slice(None, None, stride) for stride in strides.tolist())]
        chunks = tuple(map(min, finest.chunks, halved.shape))
        target = zarr.create_array(
            finest.store, name=str(level), shape=halved.shape, chunks=chunks, **_layout_of(finest)
        )
        store([halved], [target])
        levels.append(as_dask(target, chunks))
    return levels


def _layout_of(array: LazyArray) -> dict[str, Any]:
    """The arguments of `zarr.create_array` for another array that is stored like this one."""
    version = array.metadata.zarr_format
    options = {
        "zarr_format": version,
        "dtype": array.dtype,
        "fill_value": 0,
        "compressors": array.compressors,
    }
    if version == 2:
        return options | {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    return options | {"dimension_names": array.metadata.dimension_names}


def spill(arrays: Sequence[LazyArray], folder: Path) -> list[np.ndarray]:
    """Compute dask arrays into files in `folder`, mapped into memory, for formats that cannot take chunks."""
    import zarr

    # A cluster's workers can write to a zarr store, but not to this process's memory map.
    stores = [
        zarr.create_array(folder / f"spill-{i}.zarr", shape=a.shape, dtype=a.dtype, chunks=a.chunksize)
        for i, a in enumerate(arrays)
    ]
    store(arrays, stores)
    mapped = []
    for index, stored in enumerate(stores):
        _reserve(raw := folder / f"spill-{index}.raw", stored.nbytes)
        mapped.append(np.memmap(raw, stored.dtype, "r+", shape=stored.shape))
        as_dask(stored, stored.chunks).store(mapped[-1], lock=False, scheduler="threads")
    return list(mapped)


def _reserve(path: Path, n_bytes: int) -> None:
    """Take a file's room on the disk now. A disk that fills under a memory map kills the process."""
    with path.open("wb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        else:
            for start in range(0, n_bytes, BLOCK_BYTES):
                file.write(bytes(min(BLOCK_BYTES, n_bytes - start)))
