"""Writes an image in the format that its name asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...engine.arrays import Layout, as_array, described, is_lazy
from ...engine.types import Array, ArrayLike
from .. import lazy
from ..atomic import PathLike, atomic
from ..image import SPATIAL, UNKNOWN, ImageFile
from ._table import FORMATS, is_zarr, module_of, split_name


def write_image(
    path: PathLike,
    data: ArrayLike,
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
    data : array
        NumPy, dask, zarr or xarray.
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
        If any part cannot be written, as on a full disk. What was at `path` stays. Also if `path` is a
        folder that holds anything but a zarr.
    """
    if like is None:  # The unit of an xarray's coordinates is not known, so they give no spacing.
        axes = described(data, axes, spacing=())[0]
    is_named_so = split_name(path)[0].endswith(("_labels", "_objects"))
    if type(data) is not np.ndarray:
        data = as_array(data, "labels" if labels or (labels is None and is_named_so) else "image")
    if labels is None:
        labels = data.dtype.kind in "iu" and is_named_so
    image = like.like(data) if like else ImageFile.plain(data, UNKNOWN * data.ndim)
    image = (image.with_axes(axes) if axes else image).like(data)
    if spacing is not None:
        steps = dict(zip("ZYX", Layout.of(data.shape, image.axes).volume_spacing(spacing), strict=True))
        spatial = {a: n for a, n in zip(image.axes, data.shape, strict=True) if a in SPATIAL}
        given = {a: steps[a] for a, n in spatial.items() if n > 1 or len(spacing) == len(spatial)}
        image = image.with_spacing(given, unit)
    save(Path(path), image.as_labels() if labels else image)


def save(path: Path, image: ImageFile) -> None:
    """Write one image, whole or not at all."""
    if path.is_dir() and any(path.iterdir()) and not is_zarr(path):
        raise FileExistsError(f"{path} is a folder with other files in it, so it was not replaced")
    with atomic(path) as draft:
        write_drafts({draft: image}, draft.parent)


def check_writable(path: PathLike) -> None:
    writable = [extension for extension, kind in FORMATS.items() if kind.writable]
    if split_name(path)[1] not in writable:
        known = ", ".join(writable)
        raise ValueError(f"cannot write {Path(path).name}: the name must end in one of {known}")


def write_drafts(images: Mapping[Path, ImageFile], stage: Path) -> dict[Path, Array]:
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
