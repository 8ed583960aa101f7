"""ITK's MetaImage, `.mha` and `.mhd`, through SimpleITK."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from ..image import LPS, Axis, ImageFile
from ._flat import contiguous_pixels, data_files
from ._query import DEFLATE_RATIO, Box, Query, check_stored_size


def _header(path: Path) -> tuple[dict[str, str], list[Path], int]:
    """The header's fields, the files of the data, and where in them it starts."""
    fields = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:
            key, found, value = (line := file.readline(2**16)).decode(errors="replace").partition("=")
            if not line or (line.strip() and not found):
                raise ValueError("it has no MetaImage header")
            fields[key.strip()] = value.strip()
        name = fields["ElementDataFile"]
        if name.upper() == "LOCAL":
            return fields, [path], file.tell()
        listed = [line.decode().strip() for line in file if line.strip()] if name.startswith("LIST") else []
    return fields, data_files(path.parent, name, listed), 0


def list_files(path: Path) -> list[Path]:
    return [path, *_header(path)[1]]


def read(path: Path, query: Query) -> ImageFile:
    fields, files, offset = _header(path)
    reader = _open(path)
    ndim, n_channels = reader.GetDimension(), reader.GetNumberOfComponents()
    shape = reader.GetSize()[::-1] + (n_channels,) * (n_channels > 1)
    dtype = SimpleITK.GetArrayViewFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
    holds = {key for key, value in ({"BinaryData": "true"} | fields).items() if value[:1] in ("T", "t", "1")}
    packed, binary = "CompressedData" in holds, "BinaryData" in holds
    big = holds & {"BinaryDataByteOrderMSB", "ElementByteOrderMSB"}
    if binary and len(files) == 1 and int(fields.get("HeaderSize", 0)) == 0:
        # SimpleITK would silently fill the missing part of a damaged file with random values.
        stored = dtype.newbyteorder(">" if big else "<")
        data = contiguous_pixels(
            query, files[0], 0 if packed else offset, shape, stored, offset if packed else None
        )
    else:
        ratio = DEFLATE_RATIO if packed else 1 if binary else dtype.itemsize
        check_stored_size(
            math.prod(shape) * dtype.itemsize, sum(f.stat().st_size - offset for f in files), ratio
        )
        data = query.pixels(partial(_read_box, path.absolute()), shape, dtype)
    n, affine = min(ndim, 3), np.eye(4)
    affine[:n, :n] = (np.reshape(reader.GetDirection(), (ndim, ndim)) * reader.GetSpacing())[:n, :n]
    affine[:n, 3] = reader.GetOrigin()[:n]
    letters = "TTZYX"[-ndim:] + "C" * (n_channels > 1)
    if "ElementSpacing" in fields or "ElementSize" in fields:
        return ImageFile.located(data, letters, LPS @ affine, "mm")
    return ImageFile(data, tuple(map(Axis, letters)), LPS @ affine)


def _open(path: Path) -> SimpleITK.ImageFileReader:
    try:
        str(path).encode()
    except UnicodeEncodeError:  # SimpleITK would abort the whole process.
        raise ValueError(
            "SimpleITK needs a path that is valid UTF-8: rename the file or its folder"
        ) from None
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    _call(reader.ReadImageInformation)
    return reader


def _read_box(path: Path, box: Box) -> np.ndarray:
    return np.asarray(SimpleITK.GetArrayFromImage(_call(_open(path).Execute)))[box]


def _call(method: Any) -> Any:
    try:
        return method()
    except RuntimeError as error:  # Its last line is the cause; the others are places in ITK's source.
        raise ValueError(re.sub(r".*\(0x\w+\): ", "", str(error).strip().splitlines()[-1])) from None
