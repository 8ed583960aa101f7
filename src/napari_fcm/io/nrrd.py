"""NRRD, with attached or detached data, through SimpleITK."""

import re
from pathlib import Path

import numpy as np

from . import itk, units
from .image import CHANNELS, ImageFile
from .nifti import geometry


def read(path: Path) -> ImageFile:
    reader = itk.open_file(path, "NrrdImageIO")
    letters = "TTZYX"[-reader.GetDimension() :] + "C" * (reader.GetNumberOfComponents() > 1)
    affine = itk.affine_of(reader)
    affine[:3] *= units.factor(_unit(path), "mm")
    return itk.located(itk.pixels(reader), letters, affine)


def _unit(path: Path) -> str | None:
    """SimpleITK drops the header's unit, and would have microns pass for millimetres."""
    with path.open("rb") as file:
        found = re.search(rb'^(?:space )?units:(?: "")* "([^"]+)"', file.read(2**14), re.M)
    return units.symbol(found[1].decode(errors="replace")) if found else None


def write(path: Path, image: ImageFile) -> None:
    sitk = itk.library()
    image = image.ordered("TZYXCSQ")
    vector = image.letters[-1] in CHANNELS
    ndim = image.data.ndim - vector
    if image.letters[:ndim] not in ("YX", "ZYX"):
        raise ValueError(f"NRRD is written for 2-D and 3-D images, not {image.letters}: use .nii.gz")
    dtype = np.uint8 if image.data.dtype == bool else image.data.dtype.newbyteorder("=")
    file = sitk.GetImageFromArray(np.ascontiguousarray(image.data, dtype), isVector=vector)
    affine, unit = geometry(image)
    placed = itk.FLIP @ affine * units.factor(unit, "mm")
    steps = np.linalg.norm(placed[:3, :ndim], axis=0)
    file.SetSpacing(steps.tolist())
    file.SetDirection((placed[:ndim, :ndim] / steps).ravel().tolist())
    file.SetOrigin(placed[:ndim, 3].tolist())
    sitk.WriteImage(file, itk.file_name(path), useCompression=True, imageIO="NrrdImageIO")
