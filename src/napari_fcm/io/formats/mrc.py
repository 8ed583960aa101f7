"""MRC2014 and CCP4 maps, tomograms and stacks of micrographs, through mrcfile."""

import math
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile import utils

from ..image import Axis, ImageFile
from ._query import DEFLATE_RATIO, Box, Query, from_raw, require_stored
from ._table import split_name

_IMOD_STAMP = 1146047817
_STACKS, _VOLUMES = (".mrcs", ".st", ".ali"), (".rec", ".map", ".map.gz")


def _open(path: Path, header_only: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Older programs leave out the stamps that MRC2014 asks for.
        return mrcfile.open(path, permissive=True, header_only=header_only)


def read(path: Path, query: Query) -> ImageFile:
    with _open(path, header_only=True) as file:
        header, packed = file.header, type(file) is not mrcfile.mrcfile.MrcFile
    shape, dtype = tuple(map(int, utils.data_shape_from_header(header))), utils.data_dtype_from_header(header)
    if dtype.kind == "c":
        raise ValueError("it holds a Fourier transform, not an image")
    stamp, flags = np.frombuffer(header.tobytes(), header.dtype["mode"], 2, 152)
    if (
        dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1
    ):  # IMOD's bytes are unsigned unless it says.
        dtype = np.dtype(np.uint8)
    offset, size = header.nbytes + int(header.nsymbt), path.stat().st_size
    require_stored(
        math.prod(shape) * dtype.itemsize, *((size, DEFLATE_RATIO) if packed else (size - offset,))
    )
    if packed:
        data = query.pixels(partial(_unpack, path.absolute(), dtype), shape, dtype)
    else:
        data = query.pixels(
            partial(from_raw, path.absolute(), offset, shape, dtype), shape, dtype, shape[-1:]
        )
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    order = order if sorted(order) == [1, 2, 3] and len(shape) > 2 else [3, 2, 1]
    dims = []
    for name in ("_xyz"[number] for number in order):
        step = float(header.cella[name]) / max(int(header[f"m{name}"]), 1)
        dims.append(Axis.of(name.upper(), f"{step:.7g}", "Å"))
    # Space group 0 means separate pictures, such as tilts or particles. But IMOD long gave it to tomograms.
    extension, readings = split_name(path)[1], ()
    if len(shape) == 3 and header.ispg == 0 and extension not in _VOLUMES and order[0] == 3:
        if extension in _STACKS or header.mz != header.nz:
            dims[0] = Axis("T")
        else:
            readings = ("ZYX", "TYX")  # type: ignore[assignment]
    return replace(ImageFile(data, (Axis("T"), *dims)[-len(shape) :]).ordered("TZYX"), readings=readings)


def _unpack(path: Path, dtype: np.dtype, box: Box) -> np.ndarray:
    with _open(path, header_only=False) as file:
        if file.data is None:
            raise ValueError("the file is truncated")
        return np.array(file.data[box].view(dtype))
