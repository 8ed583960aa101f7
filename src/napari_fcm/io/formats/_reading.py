"""Reads an image with its format's module."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..atomic import PathLike
from ..image import AmbiguousFileError, Axis, ImageFile
from . import numbered
from ._axes import colours_as_channels
from ._query import Query
from ._table import FORMATS, identify, is_dicom, module_of

Paths = PathLike | Sequence[PathLike]


def read_image(
    path: Paths,
    *,
    axes: str | None = None,
    series: int | str | None = None,
    indexed: bool = False,
    lazy: bool = False,
    stack: str | None = None,
) -> ImageFile:
    """Read an image with its axes and geometry.

    Parameters
    ----------
    path : path-like or sequence of path-like
        An image file or a zarr folder; or the folder or the files of a DICOM series or of numbered planes.
    axes : str, optional
        Replaces what the file says.
    series : int or str, optional
        Which image to read of a file that holds several: its name in `list_series`, or its index there.
    indexed : bool
        Read the file as labels: a palette gives its indices, and three or four planes are not colour.
    lazy : bool
        Read only the description, and give the pixels as a dask array. Large files are read so anyway.
    stack : str, optional
        Join numbered files along a new axis, ``"Z"``, ``"T"`` or ``"C"``, or along several, as in ``"TZ"``.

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
    >>> from napari_fcm.io import write_image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stack.tif")
    ...     write_image(path, np.zeros((5, 8, 8), "uint8"), spacing=(4, 0.5, 0.5), unit="µm")
    ...     image = read_image(path)
    >>> image.axes, image.spacing, image.unit
    ('ZYX', (4.0, 0.5, 0.5), 'µm')
    """
    query = Query(series, indexed, lazy, axes)
    if stack:
        image = numbered.read(_members(_listed(path)), stack, query, _read)
    else:
        image = _read(_listed(path), query)
    if len(axes or "") != image.data.ndim:  # Otherwise the caller says what each stored axis is.
        image = colours_as_channels(image)
    image = _with_times(replace(image, channel_names=_channel_names(image)))
    return image.with_axes(axes) if axes else image


def list_series(path: Paths) -> list[str]:
    """The names of a file's images, such as its stage positions, scenes or wells, without reading them.

    A file of one image gives ``[""]``. Thumbnails and pictures of a slide's label are left out.
    """
    source, extension = _locate(_listed(path))
    module = module_of(extension)
    with _errors_naming(source):
        names = module.list_series(source) if hasattr(module, "list_series") else []
    return Query.distinct(names) if len(names) > 1 else [""]


def list_files(path: Path) -> list[Path]:
    """The files that an image lies in, its main one first. For a damaged file, only that file."""
    try:
        return list(dict.fromkeys(module_of(identify(path)).list_files(path)))
    except Exception:  # Also for a format that has no such function, or for no image at all.
        return [path]


def _read(paths: Sequence[Path], query: Query) -> ImageFile:
    source, extension = _locate(paths)
    module = module_of(extension)
    with _errors_naming(source):
        if not hasattr(module, "list_series"):
            query.choose([""])
        image: ImageFile = module.read(source, query)
    return image


def _listed(path: Paths) -> list[Path]:
    paths = [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths or not paths[0].exists():
        raise FileNotFoundError(f"{paths[0]} does not exist" if paths else "no file was given")
    return paths


def _members(paths: Sequence[Path]) -> list[Path]:
    """The images in a plain folder, or else the paths themselves."""
    if not paths[0].is_dir() or identify(paths[0]):
        return list(paths)
    return [file for file in sorted(paths[0].iterdir()) if file.name[0] != "." and identify(file)]


def _locate(paths: Sequence[Path]) -> tuple[Any, str]:
    """What to give to a format's module, and the format's extension. Only DICOM takes a list of files."""
    members = _members(paths)
    if slices := [file for file in members if is_dicom(identify(file))]:
        return slices, ".dcm"
    if not members or not (extension := identify(members[0])):
        raise ValueError(f"{paths[0].name} is not an image of a known format ({', '.join(FORMATS)})")
    if len(members) > 1 and not set(members) <= set(list_files(members[0])):
        raise AmbiguousFileError(
            f"these {len(members)} files do not say that they are one image", "stack", "Z"
        )
    return members[0], extension


@contextmanager
def _errors_naming(source: Path | list[Path]) -> Iterator[None]:
    try:
        yield
    except (AmbiguousFileError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file, and some have none.
        cause = " ".join(str(error).split()) or type(error).__name__
        paths = source if isinstance(source, list) else [source]
        raise ValueError(
            f"cannot read {paths[0].name if len(paths) == 1 else 'the series'}: {cause}"
        ) from error


def _channel_names(image: ImageFile) -> tuple[str, ...]:
    """A name for every channel or for none. Names that are missing or repeat get the channel's number."""
    names = [" ".join(str(name or "").split()) for name in image.channel_names]
    count = image.data.shape[image.letters.index("C")] if "C" in image.letters else 1
    if len(names) != count or not any(names) or "S" in image.letters:
        return ()
    uses = Counter(names)
    return tuple(
        name if name and uses[name] == 1 else f"{name or 'channel'}_{i}" for i, name in enumerate(names)
    )


def _with_times(image: ImageFile) -> ImageFile:
    """Drop time stamps that do not increase. If the file has no frame interval, use their mean step."""
    stamps = tuple(map(float, image.time_stamps))
    rising = all(a < b for a, b in itertools.pairwise(stamps)) and all(map(math.isfinite, stamps))
    if not rising or "T" not in image.letters:
        return replace(image, time_stamps=())
    mean = Axis.of("T", (stamps[-1] - stamps[0]) / (len(stamps) - 1) if len(stamps) > 1 else None, "s")
    dims = tuple(mean if axis.letter == "T" and not axis.step else axis for axis in image.dims)
    return replace(image, dims=dims, time_stamps=stamps)
