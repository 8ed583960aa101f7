"""TIFF, ImageJ hyperstacks and OME-TIFF, through tifffile."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from . import lazy, units
from .image import UNKNOWN, AmbiguousFileError, Axis, ImageFile
from .tiff_calibration import imagej_metadata, ome_metadata, ome_steps, tag_steps

_LOST_DATA = re.compile(r"corrupt|missing|failed to read|invalid (page )?offset|failed to reshape", re.I)
# Many whole files have a faulty tag. Only these matter: the description, with the axes, and the resolution.
_LOST_TAG = re.compile(r"TiffTag (270|282|283) .*invalid value offset")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile salvages what it can of a truncated file and only logs the loss. Here that is an error."""
    thread, losses = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        about_tag = "TiffTag" in (message := record.getMessage())
        if lost := (_LOST_TAG if about_tag else _LOST_DATA).search(message):
            losses.append(re.sub(r"<.*?> ", "", message))
        return not (lost or about_tag)  # One damaged page can make hundreds of lines about tags.

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if losses:
        raise ValueError(f"the file is truncated or damaged ({losses[0]})")


def read(path: Path, series: int | None = None, indexed: bool = False) -> ImageFile:
    with _refusing_damage(), tifffile.TiffFile(path) as tiff:
        chosen = _choose(tiff, series)
        first, page = tiff.series[chosen[0]], tiff.series[chosen[0]].keyframe
        letters = "".join(letter if letter in "TZYXCS" else UNKNOWN for letter in first.axes)
        if lazy.fits(first.nbytes * len(chosen)):
            parts = [tiff.series[index].asarray() for index in chosen]
        else:
            parts = [_open_lazily(path, index) for index in chosen]
        data, letters = (parts[0], letters) if len(parts) == 1 else (np.stack(parts), UNKNOWN + letters)
        steps = ome_steps(tiff, chosen[0]) if first.kind == "ome" else tag_steps(tiff, page)
        readings = _readings(first, letters) if len(parts) == 1 else ()
        # Unless told the axes, tifffile calls planes channels. A z step then suggests that they are not.
        has_depth = (tiff.imagej_metadata or {}).get("spacing") or (
            first.kind == "ome" and steps["Z"][0] and len(data) > 4
        )
        if letters == "CYX" and has_depth and page.software == "tifffile.py":
            letters, readings = "ZYX", ("ZYX", "CYX")
        # In ImageJ and OME files a palette only colours the display; the values are the measurement.
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not (
            indexed or tiff.is_imagej or tiff.is_ome
        ):
            colours = np.asarray(page.colormap).T
            data = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[data]
            letters += "S"
        elif readings:
            letters = letters.replace("S", UNKNOWN)
        elif "S" in letters:
            data, letters = _name_samples(data, letters, page)
    dims = tuple(Axis.of(letter, *steps.get(letter, ())) for letter in letters)
    return ImageFile(data, dims, readings=() if indexed else readings)


def _readings(series: tifffile.TiffPageSeries, letters: str) -> tuple[str, ...]:
    """What a bare array may have been, where tifffile chose its layout from nothing but its shape.

    It saves a stack of 3 or 4 planes as one colour image, and an image with 2 channels last as narrow pages.
    """
    if series.kind != "shaped" or '"axes"' in series.keyframe.description:
        return ()
    if letters.endswith("SYX") and set(series.shape[:-3]) <= {1}:
        return tuple("T" * (len(letters) - 3) + axes for axes in ("ZYX", "CYX"))
    if letters == "QYX" and 1 < series.shape[2] <= min(8, min(series.shape[:2]) / 4):
        return "YXC", "ZYX"
    return ()


def _choose(tiff: tifffile.TiffFile, series: int | None) -> list[int]:
    """The series to read. Pages that were appended one by one are each a series, and together a stack."""
    if not tiff.series:
        raise ValueError("the file holds no image")
    whole = [index for index, each in enumerate(tiff.series) if not each.keyframe.is_reduced] or [0]
    if series is not None:
        if not 0 <= series < len(tiff.series):
            raise ValueError(f"series must be from 0 to {len(tiff.series) - 1}, not {series}")
        return [series]
    kinds = {(tiff.series[index].shape, tiff.series[index].dtype) for index in whole}
    if len(whole) > 1 and (tiff.is_ome or len(kinds) > 1):
        raise AmbiguousFileError(f"the file holds {len(whole)} images", "series", "0")
    return whole


def _open_lazily(path: Path, series: int) -> Any:
    import zarr

    from .tiff_store import TiffStore

    array = zarr.open_array(TiffStore(path.absolute(), series), mode="r")
    return lazy.as_dask(array, array.chunks)


def _name_samples(data: Any, letters: str, page: Any) -> tuple[Any, str]:
    """Samples are RGB or RGBA, grey with an alpha to drop, or else channels."""
    axis = letters.index("S")
    has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != tifffile.EXTRASAMPLE.UNSPECIFIED
    if data.shape[axis] == 2 and has_alpha:
        return data[(slice(None),) * axis + (0,)], letters.replace("S", "")
    colour = page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
    # tifffile calls the last of any four planes alpha, but it is data.
    has_alpha = has_alpha and letters.endswith("S")
    if "C" in letters or (colour and data.shape[axis] == 3 + has_alpha):
        return data, letters
    return data, letters.replace("S", "C")


def write(path: Path, image: ImageFile) -> None:
    """Write an ImageJ hyperstack, which Fiji opens with its calibration; else OME-TIFF; else plain TIFF."""
    if image.affine is not None:
        image = image.ordered("TZCYXS")
    data = image.data.astype(np.uint8) if image.data.dtype == bool else image.data
    letters, dtype = image.letters, data.dtype.newbyteorder("=").name
    dims = {axis.letter: axis for axis in image.dims if axis.step}
    options: dict[str, Any] = {"photometric": "rgb" if "S" in letters else "minisblack"}
    if letters.endswith("SYX"):
        options["planarconfig"] = "separate"
    elif "S" in letters and not letters.endswith("S"):
        options["photometric"] = "minisblack"
    unit = dims["X"].unit if "X" in dims else None
    if {"X", "Y"} <= set(dims):
        steps = [dims[letter].step * units.factor(dims[letter].unit, unit) for letter in "XY"]  # type: ignore[operator]
        options |= {"resolution": (1 / steps[0], 1 / steps[1]), "resolutionunit": "none"}
    types = ("uint8",) if "S" in letters else ("uint8", "uint16", "float32")
    # ImageJ takes a missing z step for 1 unit, which would make up a calibration.
    complete = "Z" not in letters or ("Z" in dims) == ("X" in dims)
    hyperstack = re.fullmatch("T?Z?C?YXS?", letters) and dtype in types and complete
    if hyperstack and ".ome." not in path.name.lower():
        options |= {"imagej": True, "metadata": imagej_metadata(dims, unit)}
    elif (
        re.fullmatch("[TZC]*(YXS?|SYX)", letters)
        and len(set(letters)) == len(letters)
        and dtype not in ("int64", "uint64", "float16")
    ):
        options |= {"ome": True, "metadata": ome_metadata(dims), "bigtiff": data.nbytes > 2**32 - 2**25}
    else:
        options |= {"ome": False, "metadata": {}}
    options["metadata"]["axes"] = letters
    tifffile.imwrite(path, data, **options)
