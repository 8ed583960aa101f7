"""The pixels and geometry of objects that wrap an array: our own records, and nibabel and SimpleITK images.

Neither library is imported here. If a caller has one of their images, the library is loaded already.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from ..types import ArrayLike, ImageLike, Spacing

#: From the LPS coordinates of DICOM and ITK to the RAS ones of an `affine`, and back.
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


class Header(NamedTuple):
    """What a nibabel or SimpleITK image says about its array."""

    axes: str
    spacing: Spacing | None
    unit: str | None
    affine: np.ndarray | None  # From X, Y and Z indices to RAS coordinates.
    is_oriented: bool = True  # Otherwise the affine only holds the voxel size.


def states_orientation(header: Any) -> bool:
    """False for nibabel's header of an Analyze file, or of a NIfTI file with no qform and no sform."""
    fields: list[str] = getattr(header, "keys", list)()
    if "sform_code" in fields:
        return bool(header["sform_code"] or header["qform_code"])
    return "sizeof_hdr" not in fields


def is_record(image: ImageLike) -> bool:
    """Whether it is an `Image`, or gives one as an `ImageFile` does."""
    return hasattr(image, "to_image")


def is_wrapper(image: ImageLike) -> bool:
    """Whether it is no plain array, but holds one together with its axes."""
    return is_record(image) or hasattr(image, "dims") or _is_nibabel(image) or _is_itk(image)


def pixels_of(image: ImageLike) -> ArrayLike:
    """The array in a wrapper, in that library's own order of axes. Anything else is returned as it is."""
    if _is_itk(image):
        return sys.modules["SimpleITK"].GetArrayFromImage(image)
    if _is_nibabel(image):
        data = np.asarray(image.dataobj)
        return np.stack([data[name] for name in data.dtype.names], -1) if data.dtype.names else data
    return pixels_of(image.data) if is_wrapper(image) else image


def header_of(image: ImageLike) -> Header | None:
    """None unless it is a nibabel or SimpleITK image."""
    if _is_nibabel(image):
        return _nibabel_header(image)
    return _itk_header(image) if _is_itk(image) else None


def placement_of(image: ImageLike) -> np.ndarray | None:
    """The RAS step along each spatial axis of the array, then its origin, as columns. None if unknown."""
    if header := header_of(image):
        letters, affine = header.axes, header.affine
    else:
        letters, affine = getattr(image, "letters", ""), getattr(image, "affine", None)
    if affine is None or not letters:
        return None
    return affine[:3, [*("XYZ".index(letter) for letter in letters if letter in "XYZ"), 3]]


def voxel_steps(affine: np.ndarray) -> dict[str, float]:
    """The distances between columns, rows and planes. Their product is a voxel's volume even under shear."""
    distances = np.abs(np.linalg.qr(affine[:3, :3]).R.diagonal())
    # Seven digits are all that a NIfTI header holds; the rest would make cubic voxels slightly oblong.
    return {letter: float(f"{step:.7g}") for letter, step in zip("XYZ", distances, strict=True)}


def _is_nibabel(image: ImageLike) -> bool:
    return isinstance(image, getattr(sys.modules.get("nibabel.spatialimages"), "SpatialImage", ()))


def _is_itk(image: ImageLike) -> bool:
    return isinstance(image, getattr(sys.modules.get("SimpleITK"), "Image", ()))


def _nibabel_header(image: ImageLike) -> Header:
    """NIfTI's order is space, time and then channels. A header that names no unit is in millimetres."""
    axes = "XYZTC"[: len(image.shape)] + "S" * bool(image.dataobj.dtype.names)
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    unit = image.header.get_xyzt_units()[0] if hasattr(image.header, "get_xyzt_units") else "unknown"
    spacing = [step for letter, step in voxel_steps(affine).items() if letter in axes]
    return Header(
        axes, spacing, "mm" if unit == "unknown" else unit, affine, states_orientation(image.header)
    )


def _itk_header(image: ImageLike) -> Header:
    """ITK counts in millimetres, and gives a picture without any calibration a spacing of 1."""
    ndim, components = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    axes, spacing = "TTZYX"[-ndim:], image.GetSpacing()[:3][::-1]
    if "vector" in (kind := image.GetPixelIDTypeAsString()):
        axes += "S" if components in (3, 4) and "8-bit unsigned" in kind else "C"
    if spacing == (1, 1):
        return Header(axes, None, None, None)
    n, affine = len(spacing), np.eye(4)
    affine[:n, :n] = (np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing())[:n, :n]
    affine[:n, 3] = image.GetOrigin()[:n]
    return Header(axes, spacing, "mm", LPS @ affine)
