"""Converts the numbers that a TIFF stores to the values that they stand for.

An image whose lowest value is white is inverted, unless ImageJ wrote it. ImageJ's linear calibration is
applied, which is also how it stores signed 16-bit values. Other calibration curves give a warning.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from ....engine.types import Array
from ...colours import palette_bytes
from ...image import Axis, ImageFile


def interpreted(image: ImageFile, tiff: TiffFile, page: TiffPage, indexed: bool) -> ImageFile:
    # In files from ImageJ and from microscopes a palette only colours the display.
    measured = tiff.is_imagej or tiff.is_ome or tiff.is_lsm or tiff.is_stk or tiff.is_fluoview
    if page.photometric == PHOTOMETRIC.PALETTE and not (indexed or measured):
        colours = palette_bytes(np.asarray(page.colormap).T)
        return _mapped(image, lambda data: _look_up(colours, data), dims=(*image.dims, Axis("S")))
    if convert := conversion(tiff, page, indexed):
        return _mapped(image, convert)
    if not indexed and _calibration(tiff, page).get("cf"):
        note = "intensities are as stored, without ImageJ's calibration curve"
        return replace(image, notes=(*image.notes, note))
    return image


def conversion(tiff: TiffFile, page: TiffPage, indexed: bool = False) -> Callable[[Array], Array] | None:
    """The function from an array of stored numbers to their values, unless those are the same."""
    # ImageJ uses this tag for an inverted display, and tifffile for any array of booleans.
    as_stored = tiff.is_imagej or (page.bitspersample == 1 and page.software == "tifffile.py")
    if page.photometric == PHOTOMETRIC.MINISWHITE and not as_stored:
        return partial(_inverted, n_bits=page.bitspersample)
    imagej = _calibration(tiff, page)
    offset, slope = imagej.get("c0", 0), imagej.get("c1", 1)
    if imagej.get("cf") != 0 or (offset, slope) == (0, 1):
        return None
    if (offset, slope, page.dtype) == (-32768, 1, np.uint16):
        return lambda data: (data ^ 0x8000).astype(np.int16)
    return None if indexed else lambda data: data.astype(np.float32) * np.float32(slope) + np.float32(offset)


def _calibration(tiff: TiffFile, page: TiffPage) -> dict[str, Any]:
    """ImageJ's description, if its calibration function can apply to this page."""
    is_unsigned_grey = np.dtype(page.dtype).kind == "u" and page.samplesperpixel == 1
    return (tiff.imagej_metadata or {}) if is_unsigned_grey else {}


def _mapped(image: ImageFile, function: Callable[[Array], Array], **changes: Any) -> ImageFile:
    return replace(image, data=function(image.data), levels=tuple(map(function, image.levels)), **changes)


def _look_up(colours: np.ndarray, data: Array) -> Array:
    if isinstance(data, np.ndarray):
        return colours.take(data, axis=0)
    chunks = (*data.chunks, (3,))
    return data.map_blocks(
        lambda block: colours.take(block, axis=0), dtype=np.uint8, chunks=chunks, new_axis=data.ndim
    )


def _inverted(data: Array, n_bits: int) -> Array:
    if data.dtype.kind == "u":
        return data.dtype.type(2**n_bits - 1) - data
    return -data if data.dtype.kind == "f" else ~data


def with_named_samples(image: ImageFile, page: TiffPage) -> ImageFile:
    """Samples are RGB or RGBA, grey with an alpha to drop, or else channels."""
    axis, count = image.letters.index("S"), image.data.shape[image.letters.index("S")]
    has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
    if count == 2 and has_alpha:
        dims = image.dims[:axis] + image.dims[axis + 1 :]
        return _mapped(image, lambda data: data[(slice(None),) * axis + (0,)], dims=dims)
    colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    # tifffile calls the last of any four planes alpha, but it is data.
    if "C" in image.letters or (colour and count == 3 + (has_alpha and image.letters.endswith("S"))):
        return image
    return replace(image, dims=(*image.dims[:axis], Axis("C"), *image.dims[axis + 1 :]))
