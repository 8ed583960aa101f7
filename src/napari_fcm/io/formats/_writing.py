"""Writes an image in the format that its name asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...engine._arrays.inputs import is_lazy
from ...engine._arrays.named import described
from .. import lazy
from ..atomic import PathLike, atomic
from ..image import SPATIAL, UNKNOWN, ImageFile
from ._table import FORMATS, module_of, split_name


def write_image(
    path: PathLike,
    data: Any,
    like: ImageFile | None = None,
    *,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    labels: bool | None = None,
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
    labels : bool, optional
        Whether other programs should open it as labels. By default they do if `data` is of integers, and the
        name ends in ``_labels`` or ``_objects``.

    Raises
    ------
    OSError
        If any part cannot be written, as on a full disk. What was at `path` stays.
    """
    if like is None:  # An xarray's coordinates have no certain unit, so they are no calibration.
        axes = described(data, axes, spacing=())[0]
    image = like.like(data) if like else ImageFile.plain(data, UNKNOWN * data.ndim)
    image = (image.with_axes(axes) if axes else image).like(data)
    if spacing is not None:
        spatial = [letter for letter in image.axes if letter in SPATIAL]
        if len(spacing) != len(spatial):
            raise ValueError(f"spacing needs one value for each of {', '.join(spatial)}, not {spacing!r}")
        image = image.with_spacing(dict(zip(spatial, map(float, spacing), strict=True)), unit)
    if labels is None:
        labels = data.dtype.kind in "iu" and split_name(path)[0].endswith(("_labels", "_objects"))
    save(Path(path), image.as_labels() if labels else image)


def save(path: Path, image: ImageFile) -> None:
    """Write one image, whole or not at all."""
    with atomic(path) as draft:
        write_drafts({draft: image}, draft.parent)


def check_writable(path: PathLike) -> None:
    writable = [extension for extension, kind in FORMATS.items() if kind.writable]
    if split_name(path)[1] not in writable:
        known = ", ".join(writable)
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
        data |= module_of(".zarr").write_all(stores)
    if pending := [path for path in images if path not in stores and is_lazy(data[path])]:
        data |= zip(pending, lazy.spill([data[path] for path in pending], stage), strict=True)
    for path in images:
        if path not in stores:
            module_of(split_name(path)[1]).write(path, replace(images[path], data=data[path]))
    return data
