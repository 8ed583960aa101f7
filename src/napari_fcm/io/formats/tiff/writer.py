"""Writes an ImageJ hyperstack, which Fiji opens with its calibration; else OME-TIFF; else plain TIFF.

OME-TIFF is used where ImageJ lacks the data type or the order of the axes. Labels get a colour table, in
which ImageJ gives one colour to all objects from number 510 on.
"""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ....engine import units
from ...colours import label_colours
from ...image import SPATIAL, Axis, ImageFile
from .._orientation import Orientation
from .._shown import reversed_as_in_imagej

#: A plane of more pixels is written in compressed tiles with a pyramid, as slide viewers need.
SLIDE_PIXELS = 2**28
_TILE = 512


class _CheckedFile(io.BufferedWriter):
    """Given a descriptor, NumPy writes through a buffer of its own, and hides a failure to empty it."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


def write(path: Path, image: ImageFile) -> None:
    if image.data.ndim < 2:
        raise ValueError("a TIFF needs at least two axes: use .zarr")
    if image.affine is not None:
        image = reversed_as_in_imagej(image.ordered("TZCYXS"), image)
    options: dict[str, Any] = {}
    if isinstance(turn := image.header, Orientation):
        # With its source's order and tag, it lies on the source whether or not a viewer uses the tag.
        image, options = turn.undone(image), {"extratags": [(274, "H", 1, turn.tag, False)]}
    data = image.data.view(np.uint8) if image.data.dtype == bool else image.data
    letters, dtype, dims = image.letters, data.dtype.newbyteorder("="), _calibration(image)
    options["photometric"] = "rgb" if letters.endswith(("S", "SYX")) else "minisblack"
    if letters.endswith("SYX"):
        options["planarconfig"] = "separate"
    if {"X", "Y"} <= set(dims):
        options |= {"resolution": [1 / dims[a].step for a in "XY"], "resolutionunit": "none"}
    types = ("uint8",) if "S" in letters else ("uint8", "uint16", "float32")
    # ImageJ takes a missing z step for 1 unit, which would make up a calibration.
    complete = "Z" not in letters or ("Z" in dims) == ("X" in dims)
    is_slide = letters.endswith("YX") and math.prod(data.shape[-2:]) > SLIDE_PIXELS
    hyperstack = re.fullmatch("T?Z?C?YXS?", letters) and dtype.name in types and complete and not is_slide
    kind = {"imagej": False, "ome": False, "bigtiff": data.nbytes > 2**32 - 2**25}
    if hyperstack and ".ome." not in path.name.lower():
        kind, about = {"imagej": True}, _for_imagej(dims) | _imagej_channels(image)
    elif (
        re.fullmatch("[TZC]*(YXS?|SYX)", letters)
        and len(set(letters)) == len(letters)
        and dtype.name not in ("int64", "uint64", "float16")
    ):
        kind["ome"], about = True, _for_ome(dims, image)
    else:
        about = _for_imagej(dims) | ({"channel_names": image.channel_names} if image.channel_names else {})
    if image.kind == "labels" and "S" not in letters:
        if (kind["imagej"] and dtype.kind == "u") or (kind.get("ome") and dtype == np.uint8):
            options["colormap"] = 257 * label_colours().T.astype(np.uint16)
            options["photometric"] = "palette" if dtype == np.uint8 else "minisblack"
        if kind["imagej"] and dtype == np.uint16:
            # ImageJ spreads this range over the colours. With a wider one the first labels would be black.
            about |= {"min": 0, "max": min(max(int(data.max()), 255), 510)}
    options |= {"metadata": about | {"axes": letters}, "dtype": dtype, "software": "napari-fcm"}
    with _CheckedFile(io.FileIO(path, "w")) as file, tifffile.TiffWriter(file, **kind) as tiff:
        if is_slide:
            _write_slide(tiff, data, options)
        else:
            tiff.write(_pages(data, 2 + (options["photometric"] == "rgb")), shape=data.shape, **options)


def _pages(data: np.ndarray, ndim: int) -> Any:
    """Page by page, so that a large array is never copied whole."""
    if data.ndim <= ndim or data.shape[-1] == 1:  # tifffile gives a last axis of 1 to the page.
        return data.astype(data.dtype.newbyteorder("="), copy=False)
    return (
        data[index].astype(data.dtype.newbyteorder("="), copy=False)
        for index in np.ndindex(data.shape[:-ndim])
    )


def _write_slide(tiff: tifffile.TiffWriter, data: np.ndarray, options: dict[str, Any]) -> None:
    def tiles(level: np.ndarray) -> Iterator[np.ndarray]:
        for *plane, row, column in np.ndindex(*level.shape[:-2], *(-(-n // _TILE) for n in level.shape[-2:])):
            tile = level[
                (*plane, slice(row * _TILE, (row + 1) * _TILE), slice(column * _TILE, (column + 1) * _TILE))
            ]
            yield np.ascontiguousarray(tile, options["dtype"])

    n_coarser = max(math.ceil(math.log2(max(data.shape[-2:]) / (2 * _TILE))), 0)
    shared: dict[str, Any] = {
        key: options[key] for key in ("dtype", "photometric", "colormap", "planarconfig") if key in options
    }
    shared |= {
        "tile": (_TILE, _TILE),
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "buffersize": 2**25,
    }
    tiff.write(tiles(data), shape=data.shape, subifds=n_coarser, **options | shared)
    for _ in range(n_coarser):
        data = data[..., ::2, ::2]
        tiff.write(tiles(data), shape=data.shape, subfiletype=1, metadata=None, **shared)


def _calibration(image: ImageFile) -> dict[str, Any]:
    """The calibrated axes by letter. Space is in one unit, in which a step fits TIFF's fractions."""
    dims = {axis.letter: axis for axis in image.dims if axis.step}
    x = dims.get("X", Axis("X"))
    unit = x.unit if "X" in dims else next((dims[a].unit for a in "YZ" if a in dims), None)
    if (step := x.step) and units.is_length(unit) and not 1e-5 < step < 1e5:
        unit = min(
            ("Å", "nm", "µm", "mm", "m"), key=lambda to: abs(math.log(step * units.factor(x.unit, to)))
        )
    for letter, axis in list(dims.items()):
        if letter in SPATIAL and units.convertible(axis.unit, unit):
            factor = units.factor(axis.unit, unit)
            dims[letter] = replace(
                axis, step=(axis.step or 1) * factor, origin=axis.origin * factor, unit=unit
            )
        elif letter in SPATIAL or not units.is_time(axis.unit):
            del dims[letter]
    # The resolution tags hold both steps of a plane or neither.
    return dims if {"X", "Y"} <= set(dims) else {a: axis for a, axis in dims.items() if a not in "YX"}


def _for_imagej(dims: dict[str, Any]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if "X" in dims:
        unit = dims["X"].unit
        name = "micron" if unit == "µm" else "angstrom" if unit == "Å" else unit or "pixel"
        metadata["unit"] = name.encode("unicode_escape").decode()
    if "Z" in dims:
        metadata["spacing"] = dims["Z"].step
    if "T" in dims:
        metadata["finterval"] = dims["T"].step
        if dims["T"].unit in ("ms", "min", "h"):
            metadata["tunit"] = dims["T"].unit
        else:
            metadata["finterval"] *= units.factor(dims["T"].unit, "s")
    for letter, axis in dims.items():
        if letter in SPATIAL and axis.origin:
            metadata[f"{letter.lower()}origin"] = -axis.origin / axis.step
    return metadata


def _imagej_channels(image: ImageFile) -> dict[str, Any]:
    if "C" not in image.letters or not image.channel_names:
        return {}
    return {"Labels": list(image.channel_names) * math.prod(image.data.shape[: image.letters.index("C")])}


def _for_ome(dims: dict[str, Any], image: ImageFile) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for letter, axis in dims.items():
        key = "TimeIncrement" if letter == "T" else f"PhysicalSize{letter}"
        metadata[key] = axis.step
        metadata[f"{key}Unit"] = "pixel" if not units.is_known(axis.unit) else axis.unit.replace("inch", "in")
    if image.channel_names and "C" in image.letters:
        metadata["Channel"] = {"Name": list(image.channel_names)}
    return metadata
