"""What NRRD and DICOM share: SimpleITK, and its geometry in LPS coordinates."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from . import lazy
from .image import Axis, ImageFile, voxel_steps

#: Turns LPS coordinates into RAS, and back.
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def library() -> Any:
    try:
        import SimpleITK
    except ImportError:
        raise ImportError("NRRD and DICOM files need SimpleITK: run `pip install SimpleITK`") from None
    return SimpleITK


def file_name(path: Path) -> str:
    """A path for SimpleITK, which aborts the whole process on one that is not UTF-8."""
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        raise ValueError(
            "SimpleITK needs a path that is valid UTF-8: rename the file or its folder"
        ) from None


def open_file(path: Path, io: str) -> Any:
    """A reader that has read the file's header."""
    reader = library().ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(file_name(path))
    _call(reader.ReadImageInformation)
    return reader


def pixels(reader: Any) -> np.ndarray:
    lazy.require_room(2 * math.prod(reader.GetSize()) * reader.GetNumberOfComponents(), "this file")
    return np.asarray(library().GetArrayFromImage(_call(reader.Execute)))


def _call(method: Any) -> Any:
    try:
        return method()
    except RuntimeError as error:  # Its last line is the cause; the others are places in ITK's source.
        raise ValueError(re.sub(r".*\(0x\w+\): ", "", str(error).strip().splitlines()[-1])) from None


def affine_of(reader: Any) -> np.ndarray:
    """The RAS affine of the first three axes."""
    ndim = reader.GetDimension()
    n = min(ndim, 3)
    affine = np.eye(4)
    affine[:n, :n] = (np.reshape(reader.GetDirection(), (ndim, ndim)) * reader.GetSpacing())[:n, :n]
    affine[:n, 3] = reader.GetOrigin()[:n]
    return FLIP @ affine


def located(data: np.ndarray, letters: str, affine: np.ndarray) -> ImageFile:
    steps = voxel_steps(affine)
    return ImageFile(data, tuple(Axis.of(letter, steps.get(letter), "mm") for letter in letters), affine)
