"""Chooses the reader or writer from a file's name."""

import importlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ..engine._arrays.inputs import is_lazy
from . import lazy
from .atomic import PathLike, atomic
from .image import UNKNOWN, AmbiguousFileError, ImageFile

# Extension: (module, extension of the results). Of two that end alike, the longer comes first.
FORMATS = {
    **dict.fromkeys([".ome.tif", ".ome.tiff", ".tif", ".tiff", ".btf"], ("tiff", ".tif")),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], ("pictures", ".tif")),
    **dict.fromkeys([".nii.gz", ".nii"], ("nifti", ".nii.gz")),
    **dict.fromkeys([".nrrd", ".nhdr"], ("nrrd", ".nii.gz")),
    **dict.fromkeys([".dcm", ".dicom", ".ima"], ("dicom", ".nii.gz")),
    ".ome.zarr": ("omezarr", ".ome.zarr"),
    ".zarr": ("omezarr", ".zarr"),
}
_READ_ONLY = (".jpg", ".jpeg", ".nhdr", ".dcm", ".dicom", ".ima")


def split_name(path: PathLike) -> tuple[str, str]:
    """A file's stem, and its image extension in lower case, which is empty if it has none."""
    name = Path(path).name
    extension = next((known for known in FORMATS if name.lower().endswith(known)), "")
    return name[: len(name) - len(extension)], extension


def identify(path: Path) -> str:
    """The key in `FORMATS` of an existing path, or "". Zarr and DICOM are also known by their content."""
    extension = split_name(path)[1]
    if path.is_dir():
        if extension.endswith(".zarr"):
            return extension
        return ".zarr" if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")) else ""
    if extension or not path.is_file() or path.name.upper() == "DICOMDIR":
        return extension
    with path.open("rb") as file:
        return ".dcm" if file.read(132)[128:] == b"DICM" else ""


def is_dicom(extension: str) -> bool:
    return bool(extension) and FORMATS[extension][0] == "dicom"


def _module(extension: str) -> ModuleType:
    return importlib.import_module(f".{FORMATS[extension][0]}", __package__)


def read_image(
    path: PathLike | Sequence[PathLike],
    *,
    axes: str | None = None,
    series: int | None = None,
    indexed: bool = False,
) -> ImageFile:
    """Read an image with its axes and geometry.

    Parameters
    ----------
    path : path-like or sequence of path-like
        A TIFF, PNG, JPEG, NIfTI, NRRD or DICOM file; an OME-Zarr folder; or a DICOM series, as its folder or
        its files.
    axes : str, optional
        Replaces what the file says.
    series : int, optional
        Which image to read, from 0, of a TIFF that holds several.
    indexed : bool
        Read the file as labels: a palette's indices in place of its colours, and planes as planes.

    Returns
    -------
    ImageFile
        Its `data`, `axes` and `spacing` are the arguments of `segment`.

    Raises
    ------
    ValueError
        If the file is damaged or of another format.

    Examples
    --------
    >>> import pathlib, tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stack.tif")
    ...     write_image(path, np.zeros((5, 8, 8), "uint8"), spacing=(4, 0.5, 0.5), unit="µm")
    ...     image = read_image(path)
    >>> image.axes, image.spacing, image.unit
    ('ZYX', (4.0, 0.5, 0.5), 'µm')
    """
    paths = [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    first = paths[0]
    if not first.exists():
        raise FileNotFoundError(f"{first} does not exist")
    extension = identify(first)
    if first.is_dir() and not extension:
        paths = [file for file in sorted(first.iterdir()) if is_dicom(identify(file)) and file.name[0] != "."]
        extension = ".dcm" if paths else ""
    if not extension:
        raise ValueError(f"{first.name} is not an image of a known format ({', '.join(FORMATS)})")
    if len(paths) > 1 and not is_dicom(extension):
        raise ValueError("only DICOM files can be read together as one image")
    module = _module(extension)
    options: dict[str, dict[str, Any]] = {
        "tiff": {"series": series, "indexed": indexed},
        "pictures": {"indexed": indexed},
    }
    try:
        source = paths if is_dicom(extension) else first
        image: ImageFile = module.read(source, **options.get(FORMATS[extension][0], {}))
    except (AmbiguousFileError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file, and some have none.
        cause = " ".join(str(error).split()) or type(error).__name__
        name = first.name if len(paths) == 1 else "the series"
        raise ValueError(f"cannot read {name}: {cause}") from error
    return image.with_axes(axes) if axes else image


def write_image(
    path: PathLike,
    data: Any,
    like: ImageFile | None = None,
    *,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
) -> None:
    """Write an image, whole or not at all, in the format that `path` names. It replaces what is there.

    Parameters
    ----------
    path : path-like
        Ends in ``.tif``, ``.ome.tif``, ``.png``, ``.nii``, ``.nii.gz``, ``.nrrd`` or ``.zarr``.
    data : ndarray or dask array
    like : ImageFile, optional
        The image whose geometry to keep. `data` has its shape, with or without channels.
    axes, spacing, unit : optional
        The geometry of data that comes from no file: `axes` and `spacing` as for `segment`.
    """
    image = like.like(data) if like else ImageFile.plain(data, UNKNOWN * data.ndim)
    image = (image.with_axes(axes) if axes else image).like(data)
    if spacing is not None:
        spatial = [letter for letter in image.axes if letter in "ZYX"]
        if len(spacing) != len(spatial):
            raise ValueError(f"spacing needs one value for each of {', '.join(spatial)}, not {spacing!r}")
        image = image.with_spacing(dict(zip(spatial, map(float, spacing), strict=True)), unit)
    save(Path(path), image)


def save(path: Path, image: ImageFile) -> None:
    """Write one image, whole or not at all."""
    with atomic(path) as draft:
        write_drafts({draft: image}, draft.parent)


def check_writable(path: PathLike) -> None:
    if split_name(path)[1] in ("", *_READ_ONLY):
        known = ", ".join(extension for extension in FORMATS if extension not in _READ_ONLY)
        raise ValueError(f"cannot write {Path(path).name}: the name must end in one of {known}")


def write_drafts(images: Mapping[Path, ImageFile], stage: Path) -> dict[Path, Any]:
    """Write images into a staging folder. Lazy ones are computed together, so they share their work.

    Returns each image's data in a form that is cheap to read again while `stage` exists.
    """
    for path in images:
        check_writable(path)
    data = {path: image.data for path, image in images.items()}
    stores = {path: image for path, image in images.items() if split_name(path)[1].endswith(".zarr")}
    if stores:
        data |= _module(".zarr").write_all(stores)
    if pending := [path for path in images if path not in stores and is_lazy(data[path])]:
        data |= zip(pending, lazy.spill([data[path] for path in pending], stage), strict=True)
    for path in images:
        if path not in stores:
            _module(split_name(path)[1]).write(path, replace(images[path], data=data[path]))
    return data
