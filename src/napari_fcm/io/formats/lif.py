"""Leica LIF, through liffile. The tiles of a mosaic that LAS X has not merged are separate images."""

import math
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from ..image import Axis, ImageFile
from ._axes import join_names, split_series, with_one_channel_axis
from ._flat import from_raw
from ._query import Box, Query, cached_by_file, check_stored_size, from_planes

_WAVELENGTHS = ("λ", "Λ")  # Of emission, and of excitation.
_BY_NUMBER = dict(zip("1234", "XYZT", strict=True))
_SERIES_AXES = {"M": "tile", "A": "angle", "L": "loop"}


def _letter(label: str) -> str | None:
    """None for an axis along which there are separate images."""
    return "C" if label[0] == "C" or label in _WAVELENGTHS else label if label in tuple("TZYXS") else None


@cached_by_file(2)
def _series(path: Path) -> list[tuple[str, int, Any, dict[int, int]]]:
    """For each series: its name, the index of its LIF image, that image, and its position inside it."""
    found = []
    with liffile.LifFile(path) as file:
        for index, image in enumerate(file.images):
            if not image.is_flim:  # Photon counts in a form that only Leica can decode.
                series_axes = {
                    i: _SERIES_AXES.get(a, "part") for i, a in enumerate(image.dims) if not _letter(a)
                }
                parts = split_series(image.shape, series_axes)
                found += [(join_names(image.path, name), index, image, at) for name, at in parts]
    return found


def list_series(path: Path) -> list[str]:
    return [each[0] for each in _series(path)]


def read(path: Path, query: Query) -> ImageFile:
    _, index, image, at = _series(path)[query.choose(list_series(path))]
    block, shape, dtype, labels = image.memory_block, image.shape, image.dtype, image.dims
    check_stored_size(math.prod(shape) * dtype.itemsize, min(block.size, path.stat().st_size - block.offset))
    # LAS X gives lengths in metres, and leaves out the unit of an image that is not calibrated.
    described = image.xml_element.iterfind("./Data/Image/ImageDescription/Dimensions/DimensionDescription")
    stated = {_BY_NUMBER.get(each.get("DimID")): each.get("Unit") for each in described}
    coords, dyes, stamps = image.coords, _channel_names(image.xml_element), _stamps(image, at)
    if labels[-1] == "S":  # Colour may be stored backwards, and its rows padded.
        data = query.pixels(partial(_read_colour, path.absolute(), index), shape, dtype, shape[-3:], at)
    else:
        reader = partial(from_raw, path.absolute(), block.offset, shape, dtype)
        data = query.pixels(reader, shape, dtype, shape[-1:], at)
    dims, names = [], []
    for label in (label for axis, label in enumerate(labels) if axis not in at):
        along, unit = coords.get(label, np.empty(0)), stated.get(label)
        step = along[1] - along[0] if len(along) > 1 and unit else None
        dims.append(
            Axis.of(label, step * 1e6, "µm")
            if step and unit == "m"
            else Axis.of(_letter(label) or "", step, unit)
        )
        if dims[-1].letter == "C":
            names.append([f"{1e9 * each:.4g}nm" for each in along] if label in _WAVELENGTHS else dyes)
    return with_one_channel_axis(ImageFile(data, tuple(dims), time_stamps=stamps), names or [dyes])


def _channel_names(element: Element) -> list[str]:
    """Each channel's dye if the file has it, and else the colour in which LAS X shows it."""
    names = []
    for channel in element.iterfind("./Data/Image/ImageDescription/Channels/ChannelDescription"):
        own = {each.findtext("Key"): each.findtext("Value") for each in channel.iterfind("ChannelProperty")}
        names.append((own.get("DyeName") or channel.get("LUTName", "")).removeprefix("Leica/"))
    return names


def _stamps(image: Any, at: dict[int, int]) -> tuple[float, ...]:
    """The file has a stamp for each plane."""
    n_leading = image.ndim - len(image.frames.frame_dims)
    labels, shape, stamps = image.dims[:n_leading], image.shape[:n_leading], image.timestamps
    if "T" not in labels or stamps is None or len(stamps) != math.prod(shape):
        return ()
    place = tuple(slice(None) if label == "T" else at.get(i, 0) for i, label in enumerate(labels))
    return tuple((stamps - stamps[0]).reshape(shape)[place] / np.timedelta64(1, "s"))


def _read_colour(path: Path, index: int, box: Box) -> np.ndarray:
    with liffile.LifFile(path) as file:
        image: Any = file.images[index]
        return from_planes(
            box,
            image.ndim - 3,
            image.dtype,
            lambda at: image.frame(**dict(zip(image.dims, at, strict=False))),
        )
