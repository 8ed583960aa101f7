"""Reads any part of a TIFF too large for memory, from only the strips or tiles that hold it.

tifffile has a zarr store for this, but it cannot be sent to a cluster's workers, and it works with only some
releases of zarr.
"""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ....engine.types import LazyArray
from .._flat import from_raw
from .._query import Box, Query, paste, shape_of

_PAGE_AXES = "SZYXS"  # As in tifffile's `shaped`: samples are either before the plane or after it.


def open_lazily(series: Any) -> LazyArray:
    """A series, or one level of it, as a dask array."""
    key, query = series.keyframe, Query(lazy=True)
    path, stored = key.parent.filehandle.path, series.dtype.newbyteorder(key.parent.byteorder)
    if series.dataoffset is not None:
        reader = partial(from_raw, path, series.dataoffset, series.shape, stored)
        return query.pixels(reader, series.shape, series.dtype, series.shape[series.axes.rfind("X") :])
    # The leading axes count pages. The others are a page's, give or take axes of length 1.
    n_leading = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) >= len(series))
    leading = (
        series.shape[:n_leading] if math.prod(series.shape[:n_leading]) == len(series) else (len(series),)
    )
    pages = [page and (page.parent.filehandle.path, page.dataoffsets, page.databytecounts) for page in series]
    segment = (
        (key.tiledepth, key.tilelength, key.tilewidth)
        if key.is_tiled
        else (1, key.rowsperstrip, key.imagewidth)
    )
    own = tuple(i for i, n in enumerate(key.shaped) if n > 1 or _PAGE_AXES[i] in "YX")
    layout = _Layout(
        path, key.offset, pages, leading, key.shaped, own, (1, *segment, key.shaped[4]), stored, key.is_final
    )
    least = (1, 1, 1, *key.shaped[3:]) if key.is_final else layout.segment
    shape = leading + tuple(key.shaped[i] for i in own)
    return query.pixels(layout.read, shape, series.dtype, [least[i] for i in own]).reshape(series.shape)


@dataclass(frozen=True)
class _Layout:
    """Where a series' pixels are, so that no part's reading walks through the file's pages again.

    Attributes
    ----------
    path, offset
        Of the page whose tags say how to decode them all.
    pages : list
        Each page's file, and the offsets and lengths of its segments.
    shaped, segment : tuple of int
        The shapes of a page and of a strip or tile, along `_PAGE_AXES`, of which the array has `own`.
    """

    path: str
    offset: int
    pages: list[Any]
    leading: tuple[int, ...]
    shaped: tuple[int, ...]
    own: tuple[int, ...]
    segment: tuple[int, ...]
    stored: np.dtype
    is_raw: bool

    def read(self, box: Box) -> np.ndarray:
        outer, given = box[: len(self.leading)], dict(zip(self.own, box[len(self.leading) :], strict=True))
        inner = tuple(given.get(axis, slice(0, 1)) for axis in range(5))
        numbers = np.arange(len(self.pages)).reshape(self.leading)[outer].ravel()
        data = np.zeros((len(numbers), *shape_of(inner)), self.stored.newbyteorder("="))
        if self.is_raw:
            for target, number in zip(data, numbers, strict=True):
                path, offsets, _ = self.pages[number]
                target[...] = from_raw(path, offsets[0], self.shaped, self.stored, inner)
            return data
        with tifffile.TiffFile(self.path) as tiff:
            tiff.filehandle.seek(self.offset)
            key = tifffile.TiffPage(tiff, index=0)
            for target, number in zip(data, numbers, strict=True):
                self._fill(target, inner, key, *self.pages[number])
        return data

    def _fill(self, target: np.ndarray, box: Box, key: Any, path: str, offsets: Any, counts: Any) -> None:
        grid = [-(-n // step) for n, step in zip(self.shaped, self.segment, strict=True)]
        spans = [
            range(a.start // step, -(-a.stop // step)) for a, step in zip(box, self.segment, strict=True)
        ]
        tables = {"jpegtables": key.jpegtables, "jpegheader": key.jpegheader}
        with Path(path).open("rb") as file:
            for place in itertools.product(*spans):
                index = int(np.ravel_multi_index(place, grid))
                if not counts[index]:  # A blank tile.
                    continue
                file.seek(offsets[index])
                tile = key.decode(file.read(counts[index]), index, **tables)[0]
                paste(target, box, tile[None], [i * n for i, n in zip(place, self.segment, strict=True)])
