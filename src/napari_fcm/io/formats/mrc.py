"""MRC2014 and CCP4 maps, tomograms and stacks of micrographs, through mrcfile.

MRC stores each plane from its bottom row up, and TIFF from its top row down. Planes are read from the top,
as Fiji and IMOD show them, so that results and masks in TIFF lie on the image.
"""

from pathlib import Path

import mrcfile
import numpy as np
from mrcfile import utils

from ..image import Axis, ImageFile
from ..quiet import quietly
from ._flat import contiguous_pixels
from ._orientation import MrcAxes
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
    # IMOD's bytes are unsigned unless a flag says that they are signed.
    if dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1:
        dtype = np.dtype(np.uint8)
    data = contiguous_pixels(
        query, path, header.nbytes + int(header.nsymbt), shape, dtype, 0 if packed else None
    )
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    names = "".join("_xyz"[n] for n in order) if sorted(order) == [1, 2, 3] and len(shape) > 2 else "zyx"
    steps = [f"{header.cella[name] / header[f'm{name}']:.7g}" if header[f"m{name}"] else 0 for name in names]
    # IMOD and Fiji write a step of 1 for an image that is not calibrated.
    unit = None if set(steps[-len(shape) :]) == {"1"} else "Å"
    dims = [Axis.of(letter, unit and step, unit) for letter, step in zip("ZYX", steps, strict=True)]
    # Space group 0 means separate pictures, such as tilts or particles. But older IMOD gave it to tomograms.
    extension = split_name(path)[1]
    readings: tuple[str, ...] = ()
    if len(shape) == 3 and header.ispg == 0 and extension not in _VOLUMES and names[0] == "z":
        if extension in _STACKS or header.mz != header.nz:
            dims[0] = Axis("T")
        else:
            readings = ("ZYX", "TYX")
    axes = (Axis("T"), *dims)[-len(shape) :]
    return ImageFile(data[..., ::-1, :], axes, header=MrcAxes(names), readings=readings)
