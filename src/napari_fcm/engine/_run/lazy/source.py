"""Fits each frame of a chunked image, and builds its lazy outputs."""

from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np

from ..._arrays.axes import Layout
from ..._arrays.geometry import Box, Geometry, grow, relative, tile_boxes
from ..._arrays.patch import Patch
from ..._compute.progress import stage
from ...result import field_kind
from ..mosaic import assemble, choose_tiles, survey, tile_shape
from ..pipeline import Fit, Plan, fit_patch
from . import tasks
from .blocking import block_shape
from .graph import Graph, Reader


class LazySource:
    """An image and its mask, read block by block."""

    def __init__(self, image: Any, mask: Any, layout: Layout) -> None:
        self.series_shape = layout.series_shape
        self.bytes_per_pixel = layout.n_channels * np.dtype(image.dtype).itemsize
        self.readers: tuple[Reader, Reader | None] = Reader(image, layout.axes, layout.has_alpha), None
        if mask is not None:
            mask_axes = layout.label_axes
            if tuple(mask.shape) != layout.label_shape:
                mask_axes, shape = layout.frame_mask_layout(mask.shape)
                if tuple(mask.shape) != shape:
                    mask = (mask if isinstance(mask, np.ndarray) else da.asarray(mask)).reshape(shape)
            self.readers = self.readers[0], Reader(mask, mask_axes)

    def blocks(
        self, geometry: Geometry, output_bytes: int = 1
    ) -> tuple[list[Box], tuple[tuple[int, ...], ...]]:
        """The boxes of a frame's tasks, and the same as dask's chunks."""
        size = block_shape(geometry, self.readers[0].chunk_shape, self.bytes_per_pixel + output_bytes)
        return tile_boxes(geometry.shape, size), da.core.normalize_chunks(size, geometry.shape)

    def training_patch(self, t: tuple[int, ...], geometry: Geometry, tiles: int | None) -> Patch | None:
        """Frame `t` or, given `tiles`, its mosaic. None if it has no usable pixel."""
        if not tiles:
            whole = Graph("read", *self.readers)
            whole.add((0,), t, geometry.box, Patch.cropped)
            return whole.compute()[0]
        blocks = self.blocks(geometry)[0]
        with stage(0, 0.5):
            table = self._survey(t, blocks, geometry)
        if not table[0].any():
            return None
        chosen = choose_tiles(table, geometry, tiles)
        wanted, size = chosen.boxes, [part.stop for part in blocks[0]]
        groups: dict[tuple[int, ...], list[int]] = {}
        for number, box in enumerate(wanted):
            groups.setdefault(
                tuple((b.start + b.stop) // 2 // n for b, n in zip(box, size, strict=True)), []
            ).append(number)
        fetch = Graph("tiles", *self.readers)
        for index, numbers in groups.items():
            along = zip(*(wanted[number] for number in numbers), strict=True)
            read = tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in along)
            fetch.add(index, t, read, tasks.cut_tiles, [relative(wanted[number], read) for number in numbers])
        pieces: dict[int, tuple] = {}
        with stage(0.5, 1):
            for numbers, cut in zip(groups.values(), fetch.compute(), strict=True):
                pieces.update(zip(numbers, cut, strict=True))
        return assemble(chosen, [pieces[number] for number in range(len(wanted))], geometry)

    def _survey(self, t: tuple[int, ...], blocks: list[Box], geometry: Geometry) -> np.ndarray:
        graph, tile = Graph("survey", *self.readers), tile_shape(geometry)
        for number, box in enumerate(blocks):
            graph.add((number,), t, box, survey, tile)
        parts = graph.compute()
        table = np.empty(
            (len(parts[0]), *(-(-n // step) for n, step in zip(geometry.shape, tile, strict=True)))
        )
        for box, part in zip(blocks, parts, strict=True):
            table[:, *(slice(b.start // n, -(-b.stop // n)) for b, n in zip(box, tile, strict=True))] = part
        return table

    def run(self, plan: Plan, centers: np.ndarray | None) -> "LazyRun":
        geometry, tiles, frames = plan.geometry, plan.tiles, list(np.ndindex(self.series_shape))
        if not tiles:
            graph = Graph("fit", *self.readers)
            for t in frames:
                graph.add(
                    (0, *t), t, geometry.box, tasks.fit_whole, plan, None if centers is None else centers[t]
                )
            return LazyRun(self, plan, graph.compute())
        fits = []
        for number, t in enumerate(frames):
            with stage(number / len(frames), (number + 1) / len(frames)):
                with stage(0, 0.8):
                    patch = self.training_patch(t, geometry, tiles)
                with stage(0.8, 1):
                    start = None if centers is None else centers[t]
                    fits.append(fit_patch(plan, patch, start)[0] if patch else None)
        return LazyRun(self, plan, fits)


class LazyRun:
    """The fitted models of a lazy image, and the dask arrays that apply them."""

    def __init__(self, source: LazySource, plan: Plan, fits: list[Fit | None]) -> None:
        self._source, self._plan, self.fits = source, plan, fits

    def _blocks(self, output_bytes: int) -> tuple[Iterator, tuple[tuple[int, ...], ...]]:
        """(frame, fit, block index, box) for every task, and the chunks of (T..., Z, Y, X)."""
        series = self._source.series_shape
        boxes, chunks = self._source.blocks(self._plan.geometry, output_bytes)
        indices = list(np.ndindex(*map(len, chunks)))
        frames = zip(np.ndindex(series), self.fits, strict=True)
        jobs = (
            (t, fit, t + index, box) for t, fit in frames for index, box in zip(indices, boxes, strict=True)
        )
        return jobs, (*((1,) * length for length in series), *chunks)

    def _applied(self, *, fuzzy: bool) -> da.Array:
        plan, graph = self._plan, Graph("memberships" if fuzzy else "labels", *self._source.readers)
        jobs, chunks = self._blocks(4 * plan.n_clusters if fuzzy else 1)
        for t, fit, index, box in jobs:
            read = grow(box, plan.halo, plan.geometry.shape)[0]
            graph.add((0,) * fuzzy + index, t, read, tasks.apply_model, plan, fit, box, read, len(t), fuzzy)
        return graph.array(((plan.n_clusters,),) * fuzzy + chunks, np.float32 if fuzzy else np.uint8)

    def labels(self) -> da.Array:
        return self._applied(fuzzy=False)

    def memberships(self) -> da.Array:
        return self._applied(fuzzy=True)

    def field(self) -> da.Array:
        graph, kind = Graph("field"), field_kind(self.fits)
        jobs, chunks = self._blocks(4)
        for t, fit, index, box in jobs:
            graph.add(index, t, box, tasks.field_block, fit, kind, box, len(t))
        return graph.array(chunks, np.float32)
