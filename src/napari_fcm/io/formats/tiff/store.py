"""A TIFF too large for memory, as a zarr store that can be sent to a cluster's workers."""

from pathlib import Path
from typing import Any

import zarr
from tifffile.zarr import ZarrTiffStore

from ... import lazy
from .opening import opened


class TiffStore(ZarrTiffStore):
    """tifffile's store holds an open file, which cannot be pickled. This one opens it again on arrival."""

    def __init__(self, path: Path, series: int, level: int, tiff: Any = None) -> None:
        if tiff is None:
            with opened(path) as tiff:  # The store reopens the file when it reads.
                super().__init__(tiff.series[series], level=level)
        else:
            super().__init__(tiff.series[series], level=level)
        self._place = path, series, level

    def __reduce__(self) -> tuple[Any, ...]:
        return TiffStore, self._place


def open_lazily(path: Path, tiff: Any, series: int, level: int = 0) -> Any:
    array = zarr.open_array(TiffStore(path.absolute(), series, level, tiff), mode="r")
    return lazy.as_dask(array, array.chunks)
