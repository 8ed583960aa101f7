"""Arrays too large for memory: when to read lazily, and how to store the results."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..engine._compute.watch import watched
from ..engine._run.memory import available_bytes

BLOCK_BYTES = 32 * 2**20
_CHUNK_BYTES = 2 * 2**20


def fits(n_bytes: int) -> bool:
    """Whether to load an array of this size, leaving room to work on it and to read the next."""
    return n_bytes <= available_bytes() / 4


def require_room(n_bytes: int, what: str) -> None:
    if not fits(n_bytes):
        raise MemoryError(f"{what} needs {4 * n_bytes / 2**30:.1f} GiB of free memory")


def as_dask(array: Any, stored_chunks: Sequence[int]) -> Any:
    """A dask array whose blocks are whole numbers of the stored chunks, so none is decoded twice."""
    import dask.array as da

    chunks = [max(1, min(chunk, length)) for chunk, length in zip(stored_chunks, array.shape, strict=True)]
    while 2 * np.prod(chunks) * array.dtype.itemsize <= BLOCK_BYTES:
        short = [axis for axis, length in enumerate(array.shape) if chunks[axis] < length]
        if not short:
            break
        axis = min(reversed(short), key=chunks.__getitem__)
        chunks[axis] = min(2 * chunks[axis], array.shape[axis])
    meta = np.empty((0,) * len(chunks), array.dtype)
    return da.from_array(array, chunks=tuple(chunks), name=False, meta=meta)


def in_blocks(array: Any, blocks: Sequence[int]) -> Any:
    """A lazy array in other blocks. A store is read anew for each, so none waits in memory for another."""
    import dask.array as da

    from ..engine._run.lazy.graph import zarr_behind

    source = zarr_behind(array)
    if source is array:
        return array.rechunk(tuple(blocks))
    return da.from_array(source, chunks=tuple(blocks), name=False, meta=array._meta)


def chunks_to_store(array: Any) -> tuple[int, ...]:
    """Chunks that divide a dask array's blocks, and are small enough for a viewer to fetch quickly."""
    chunks, blocks = list(array.chunksize), array.chunksize
    while np.prod(chunks) * array.dtype.itemsize > _CHUNK_BYTES:
        divisible = [i for i, n in enumerate(chunks) if n > 1 and (n % 2 == 0 or blocks[i] == array.shape[i])]
        if not divisible:
            break
        axis = max(divisible, key=chunks.__getitem__)
        chunks[axis] = -(-chunks[axis] // 2)
    return tuple(chunks)


def store(arrays: Sequence[Any], targets: Sequence[Any]) -> None:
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


def spill(arrays: Sequence[Any], folder: Path) -> list[np.ndarray]:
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
        mapped.append(np.memmap(folder / f"spill-{index}.raw", stored.dtype, "w+", shape=stored.shape))
        as_dask(stored, stored.chunks).store(mapped[-1], lock=False, scheduler="threads")
    return list(mapped)
