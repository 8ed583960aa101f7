"""MRC2014 and CCP4 maps, tomograms and stacks of micrographs, through mrcfile."""

from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
from mrcfile import utils

from ..image import Axis, ImageFile
from ..quiet import quietly
from ._flat import flat_pixels
from ._query import Query
from ._table import split_name

_IMOD_STAMP = 1146047817
_STACKS, _VOLUMES = (".mrcs", ".st", ".ali"), (".rec", ".map", ".map.gz")


def read(path: Path, query: Query) -> ImageFile:
    # Older programs leave out the stamps that MRC2014 asks for.
    with quietly(), mrcfile.open(path, permissive=True, header_only=True) as file:
        header, packed = file.header, isinstance(file, mrcfile.gzipmrcfile.GzipMrcFile)
    shape, dtype = tuple(map(int, utils.data_shape_from_header(header))), utils.data_dtype_from_header(header)
    if dtype.kind == "c":
        raise ValueError("it holds a Fourier transform, not an image")
    stamp, flags = np.frombuffer(header.tobytes(), header.dtype["mode"], 2, 152)
    # IMOD's bytes are unsigned unless it says.
    if dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1:
        dtype = np.dtype(np.uint8)
    data = flat_pixels(query, path, header.nbytes + int(header.nsymbt), shape, dtype, 0 if packed else None)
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
