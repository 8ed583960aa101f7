"""Builds dask graphs whose tasks each read one box of an image, and runs them on the active scheduler."""

import itertools
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from ..._arrays.axes import Layout
from ..._arrays.geometry import Box, relative
from ..._arrays.inputs import zarr_behind
from ..._compute.progress import report
from ..._compute.threads import serial
from ..._compute.watch import watched
from ...types import LazyArray

_LAYER_BYTES = 2**22  # The least that is read from a store at once.


class Reader:
    """Reads boxes of an array as (C, Z, Y, X).

    A store (zarr, HDF5, NumPy) is read by each task for itself, halo included, so no chunk waits in memory
    for its neighbours and memory stays flat. Any other dask array is cut up within its own graph.
    """

    def __init__(self, array: LazyArray, axes: str, has_alpha: bool = False) -> None:
        self.axes, self.has_alpha, self.name = axes, has_alpha, f"fcm-source-{uuid.uuid4().hex}"
        self.array = zarr_behind(array) if isinstance(array, da.Array) else array
        chunks = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1,) * len(axes)
        self.shape, self.chunk_shape = (
            tuple(lengths[axes.index(letter)] if letter in axes else 1 for letter in "ZYX")
            for lengths in (array.shape, chunks)
        )

    def task(self, layer: dict, t: tuple[int, ...], box: Box) -> Task:
        """A task that reads `box` of frame `t`. What it needs is added to `layer`."""
        times, named = iter(t), dict(zip("ZYX", box, strict=True))
        index = tuple(
            slice(at := next(times), at + 1) if letter == "T" else named.get(letter, slice(0, length))
            for letter, length in zip(self.axes, self.array.shape, strict=True)
        )
        if isinstance(self.array, da.Array):
            raw = self._gather(layer, index)
        else:
            layer.setdefault(self.name, DataNode(self.name, self.array))
            raw = Task(None, _read, TaskRef(self.name), index)
        return Task(None, _as_frame, raw, self.axes, self.has_alpha)

    def _gather(self, layer: dict, index: Box) -> Task:
        along = []
        for wanted, lengths in zip(index, self.array.chunks, strict=True):
            edges = np.cumsum((0, *lengths)).tolist()
            own = []
            for n in range(bisect_right(edges, wanted.start) - 1, bisect_left(edges, wanted.stop)):
                chunk = slice(edges[n], edges[n + 1])
                shared = slice(max(wanted.start, chunk.start), min(wanted.stop, chunk.stop))
                own.append((n, *relative((shared, shared), (chunk, wanted))))
            along.append(own)
        pieces, places, name = [], [], f"fcm-piece-{uuid.uuid4().hex}"
        for parts in itertools.product(*along):
            number, within, place = zip(*parts, strict=True)
            # Each piece is a task and a copy, so that the chunk it came from can be let go.
            key = (name, *number)
            layer[key] = Task(key, _cut, TaskRef((self.array.name, *number)), within)
            pieces.append(TaskRef(key))
            places.append(place)
        return Task(None, join, List(*pieces), places, index)


class Graph:
    """Tasks of the form ``function(image, mask, *arguments)`` on boxes of an image and its optional mask.

    Where there are `priors`, the function gets their box too, as a keyword.
    """

    def __init__(
        self,
        label: str,
        image: Reader | None = None,
        mask: Reader | None = None,
        priors: Reader | None = None,
    ) -> None:
        self.name, self.readers = f"fcm-{label}-{uuid.uuid4().hex}", (image, mask, priors)
        self.layer: dict = {}
        self.keys: list[tuple] = []

    def add(
        self, index: tuple[int, ...], t: tuple[int, ...], box: Box, function: Callable, *arguments: Any
    ) -> None:
        key = (self.name, *index)
        image, mask, priors = (reader and reader.task(self.layer, t, box) for reader in self.readers)
        self.layer[key] = Task(key, _call, function, image, mask, priors, DataNode(None, arguments))
        self.keys.append(key)

    def _graph(self) -> HighLevelGraph:
        arrays: list = [
            reader.array for reader in self.readers if reader and isinstance(reader.array, da.Array)
        ]
        return HighLevelGraph.from_collections(self.name, self.layer, dependencies=arrays)

    def array(self, chunks: Sequence[tuple[int, ...]], dtype: type) -> da.Array:
        """The tasks as the blocks of an array."""
        return da.Array(self._graph(), self.name, tuple(chunks), meta=np.empty((0,) * len(chunks), dtype))

    def compute(self) -> list:
        """The tasks' results in order, with progress, on dask's threads or on the active cluster."""
        final = f"{self.name}-all"
        self.layer[final] = Task(final, list, List(*map(TaskRef, self.keys)))
        everything = Delayed(final, self._graph(), layer=self.name)
        client = getattr(get_scheduler(), "__self__", None)
        if hasattr(client, "submit") and hasattr(client, "scheduler_info"):
            return _wait_on_cluster(client, everything)
        return watched(everything.compute)


def _wait_on_cluster(client: Any, work: Delayed) -> list:
    future = client.compute(work)
    try:
        while True:
            try:
                return future.result(timeout=0.2)
            except TimeoutError:
                if future.status == "error":
                    raise
                report()
    finally:
        future.cancel()


def _call(
    function: Callable,
    image: np.ndarray | None,
    mask: np.ndarray | None,
    priors: np.ndarray | None,
    arguments: tuple,
) -> Any:
    keywords = {} if priors is None else {"priors": priors}
    with serial():  # The scheduler already keeps every core busy.
        return function(image, None if mask is None else mask[0], *arguments, **keywords)


def _read(store: LazyArray, index: Box) -> np.ndarray:
    """Read a box of a store one layer of chunks at a time, so that a cancel is noticed in between."""
    shape = [part.stop - part.start for part in index]
    chunks = getattr(store, "chunks", None) or shape
    axis = next((axis for axis, (n, chunk) in enumerate(zip(shape, chunks, strict=True)) if n > chunk), None)
    if axis is None:
        return np.asarray(store[index])
    out = np.empty(shape, store.dtype)
    (first, last) = (index[axis].start, index[axis].stop)
    step = chunks[axis]
    step *= -(-_LAYER_BYTES * shape[axis] // (step * out.nbytes))
    for edge in range(first - first % step, last, step):
        part = (*index[:axis], slice(max(edge, first), min(edge + step, last)), *index[axis + 1 :])
        out[relative(part, index)] = store[part]
        report()
    return out


def _cut(chunk: np.ndarray, index: Box) -> np.ndarray:
    piece = np.asarray(chunk[index])
    return piece.copy() if piece.size < chunk.size else piece


def join(pieces: Sequence[np.ndarray], places: Sequence[Box], box: Box) -> np.ndarray:
    """An array of the shape of `box`, from pieces that fill it. They may have further leading axes."""
    if len(pieces) == 1:
        return pieces[0]
    leading = pieces[0].shape[: -len(box)]
    out = np.empty((*leading, *(part.stop - part.start for part in box)), pieces[0].dtype)
    for piece, place in zip(pieces, places, strict=True):
        out[(slice(None),) * len(leading) + place] = piece
    return out


def _as_frame(raw: np.ndarray, axes: str, has_alpha: bool) -> np.ndarray:
    return Layout(raw.shape, axes, has_alpha).frames(raw)[(0,) * axes.count("T")]
