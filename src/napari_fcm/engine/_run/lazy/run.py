"""The `Run` on chunked arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.geometry import Box, grow, tile_boxes
from ..._arrays.priors import priors_layout
from ..._compute.progress import stage
from ...image import FrameIndex, Image
from ...solvers.base import Fit
from ..base import field_kind
from ..mosaic import Piece, assemble, choose_tiles
from ..pipeline import Maps, Plan, fit_frame
from ..tile_statistics import tile_shape, tile_statistics
from . import tasks
from .blocking import block_shape
from .graph import Graph, Reader
from .reading import read_boxes


class LazyRun:
    """Reads an image and its mask block by block, and gives dask arrays."""

    fits: list[Fit | None]

    def __init__(self, image: Image) -> None:
        layout, mask, priors = image.layout, image.mask, image.priors
        self.series_shape, self._geometry = layout.series_shape, image.geometry
        self.bytes_per_pixel = layout.n_channels * np.dtype(image.data.dtype).itemsize
        self.readers: tuple[Reader, Reader | None] = Reader(image.data, layout.axes, layout.has_alpha), None
        if mask is not None:
            mask_axes = layout.label_axes
            if tuple(mask.shape) != layout.label_shape:
                mask_axes, shape = layout.frame_mask_layout(mask.shape)
                if tuple(mask.shape) != shape:
                    mask = (mask if isinstance(mask, np.ndarray) else da.asarray(mask)).reshape(shape)
            self.readers = self.readers[0], Reader(mask, mask_axes)
        self._priors = None
        if priors is not None:
            priors, own = priors_layout(priors, layout)
            self._priors = Reader(priors, own.axes)

    def read(self, t: FrameIndex, boxes: list[Box]) -> list[Piece]:
        """The image and the mask in each box of frame `t`."""
        return read_boxes(t, boxes, *self.readers)

    def _blocks(self, output_bytes: int = 1) -> tuple[list[Box], tuple[tuple[int, ...], ...]]:
        """The boxes of a frame's tasks, and the same as dask's chunks."""
        geometry = self._geometry
        size = block_shape(geometry, self.readers[0].chunk_shape, self.bytes_per_pixel + output_bytes)
        return tile_boxes(geometry.shape, size), da.core.normalize_chunks(size, geometry.shape)

    def training_frame(
        self, t: FrameIndex, radius: int, tiles: int | None, faint: bool = False
    ) -> Frame | None:
        frame, priors = self._frame(t, radius, tiles, faint), self._priors
        if frame and priors:
            frame.set_priors(lambda boxes: [piece for piece, _ in read_boxes(t, boxes, priors, None)])
        return frame

    def _frame(self, t: FrameIndex, radius: int, tiles: int | None, faint: bool) -> Frame | None:
        geometry = self._geometry
        if not tiles:
            whole = Graph("read", *self.readers)
            whole.add((0,), t, geometry.box, Frame.cropped, geometry, radius)
            return whole.compute()[0]
        with stage(0, 0.5):
            table = self._tile_statistics(t, faint)
        if not table[0].any():
            return None
        chosen = choose_tiles(table, geometry, tiles, faint)
        with stage(0.5, 1):
            return assemble(chosen, self.read(t, chosen.boxes), geometry, radius)

    def _tile_statistics(self, t: FrameIndex, faint: bool) -> np.ndarray:
        geometry = self._geometry
        graph, tile = Graph("tile-statistics", *self.readers), tile_shape(geometry)
        blocks = self._blocks()[0]
        for number, box in enumerate(blocks):
            graph.add((number,), t, box, tile_statistics, geometry, faint)
        parts = graph.compute()
        table = np.empty(
            (len(parts[0]), *(-(-n // step) for n, step in zip(geometry.shape, tile, strict=True)))
        )
        for box, part in zip(blocks, parts, strict=True):
            table[:, *(slice(b.start // n, -(-b.stop // n)) for b, n in zip(box, tile, strict=True))] = part
        return table

    def fit(self, plan: Plan, centers: np.ndarray | None) -> None:
        self._plan, frames = plan, list(np.ndindex(self.series_shape))
        starts = [None if centers is None else centers[t] for t in frames]
        if not plan.tiles:
            graph = Graph("fit", *self.readers, self._priors)
            for t, start in zip(frames, starts, strict=True):
                graph.add((0, *t), t, plan.geometry.box, tasks.fit_whole, plan, start)
            self.fits = graph.compute()
            return
        self.fits = []
        for number, (t, start) in enumerate(zip(frames, starts, strict=True)):
            with stage(number / len(frames), (number + 1) / len(frames)):
                with stage(0, 0.8):
                    frame = self.training_frame(t, plan.radius, plan.tiles, plan.method.faint)
                with stage(0.8, 1):
                    self.fits.append(fit_frame(plan, frame, start)[0] if frame else None)

    def _jobs(self, output_bytes: int, each: list[Any]) -> tuple[Iterator, tuple[tuple[int, ...], ...]]:
        """(frame, its entry of `each`, block index, box) for each task, and the chunks of (T..., Z, Y, X)."""
        boxes, chunks = self._blocks(output_bytes)
        indices = list(np.ndindex(*map(len, chunks)))
        jobs = (
            (t, own, t + index, box)
            for t, own in zip(np.ndindex(self.series_shape), each, strict=True)
            for index, box in zip(indices, boxes, strict=True)
        )
        return jobs, (*((1,) * length for length in self.series_shape), *chunks)

    def blockwise(
        self, halo: tuple[int, ...], classes: int | None, task: Callable, arguments: list[tuple]
    ) -> da.Array:
        """Labels or, given the number of `classes`, float32 maps, from a task like `tasks.apply_model`.

        Each frame has its own `arguments`.
        """
        graph = Graph("maps" if classes else "labels", *self.readers, self._priors)
        fuzzy = classes is not None
        jobs, chunks = self._jobs(4 * classes if classes else 1, arguments)
        for t, own, index, box in jobs:
            read = grow(box, halo, self._geometry.shape)[0]
            graph.add((0,) * fuzzy + index, t, read, task, box, read, len(t), *own)
        return graph.array(((classes or 0,),) * fuzzy + chunks, np.float32 if fuzzy else np.uint8)

    def _applied(self, maps: Maps | None) -> da.Array:
        plan = self._plan
        arguments = [(plan, fit, maps) for fit in self.fits]
        halo = tuple(map(max, zip(*map(plan.halo, self.fits), strict=True)))
        return self.blockwise(halo, plan.n_clusters if maps else None, tasks.apply_model, arguments)

    def labels(self) -> da.Array:
        return self._applied(None)

    def maps(self, name: Maps) -> da.Array:
        return self._applied(name)

    def field(self, channel: int) -> da.Array:
        graph, kind = Graph("field"), field_kind(self.fits)
        jobs, chunks = self._jobs(4, self.fits)
        for t, fit, index, box in jobs:
            graph.add(index, t, box, tasks.field_block, fit, kind, channel, box, len(t))
        return graph.array(chunks, np.float32)
