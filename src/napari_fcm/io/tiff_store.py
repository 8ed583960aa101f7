"""A TIFF too large for memory, as a zarr store that can be sent to a cluster's workers."""

from pathlib import Path
from typing import Any

import tifffile
from tifffile.zarr import ZarrTiffStore


class TiffStore(ZarrTiffStore):
    """tifffile's store holds an open file, which cannot be pickled. This one opens it again on arrival."""

    def __init__(self, path: Path, series: int) -> None:
        with tifffile.TiffFile(path) as tiff:  # The store reopens the file when it reads.
            super().__init__(tiff.series[series], level=0)
        self._place = path, series

    def __reduce__(self) -> tuple[Any, ...]:
        return TiffStore, self._place
