"""Finds the images in a zarr folder, and reads their axes and transformations."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr

from ....engine.types import LazyArray
from ... import lazy
from ...atomic import long_path
from ...image import UNKNOWN, Axis, ImageFile
from .._axes import SERIES, join_names, letter_of, split_series, with_one_channel_axis
from .._query import ANY_RATIO, Query, cached_by_file

#: Blank chunks need not be stored. But a real image of over 1 GiB stores at least this share of them.
_MIN_STORED_SHARE = 1e-4


@dataclass(frozen=True)
class Header:
    """What a result takes from its source: the version, and the number of resolution levels.

    Version 0.6 also has the name of the arrays' coordinate `system`, and may lead `onward` to others.
    """

    zarr_format: Literal[2, 3] = 3
    levels: int = 1
    system: str = ""
    onward: dict[str, Any] | None = None


def _open(path: Path) -> Any:
    # A cluster's workers have another working directory. On Windows, zarr would take a chunk whose path is
    # too long for a missing one, and give zeros.
    return zarr.open(long_path(path), mode="r")


def _ome(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _members(node: Any) -> list[tuple[str, str]]:
    """The name and the inner path of each image of a plate, a well, or a converted file."""
    attributes = _ome(node)
    if isinstance(node, zarr.Array) or attributes.get("multiscales"):
        return [("", "")]
    if "plate" in attributes:
        wells = [well["path"] for well in attributes["plate"]["wells"]]
        return [
            (join_names(well.replace("/", ""), name), f"{well}/{inner}")
            for well in wells
            for name, inner in _members(node[well])
        ]
    if "well" in attributes:
        return [(image["path"], image["path"]) for image in attributes["well"]["images"]]
    if "bioformats2raw.layout" in attributes:
        paths = _ome(node["OME"]).get("series") if "OME" in node else None
        paths = paths or sorted((name for name in node.group_keys() if name.isdigit()), key=int)
        named = [(_ome(node[inner])["multiscales"][0].get("name", ""), inner) for inner in paths]
        return [each for each in named if each[0].lower() not in ("label image", "macro image")]
    inside = ", ".join(sorted(node)[:8]) or "nothing"
    raise ValueError(f"this zarr group is not an image; give the path of one inside it (it holds {inside})")


@cached_by_file(2)
def _fields(description: Path) -> list[tuple[str, str, dict[int, int]]]:
    return [(name, inner, {}) for name, inner in _members(_open(description.parent))]


def _entries(path: Path) -> list[tuple[str, str, dict[int, int]]]:
    """Each image's name, its inner path, and its index along axes such as stage positions."""
    node = _open(path)
    if "plate" in _ome(node):
        return _fields(next(path / name for name in ("zarr.json", ".zattrs") if (path / name).exists()))
    if (members := _members(node)) != [("", "")]:
        return [(name, inner, {}) for name, inner in members]
    array, axes = _finest(node)
    series_axes = {
        index: axes[index]["name"] for index, letter in enumerate(_letters(axes)) if letter == SERIES
    }
    return [(name, "", at) for name, at in split_series(array.shape, series_axes)]


def list_series(path: Path) -> list[str]:
    return [name for name, _, _ in _entries(path)]


def series_folder(path: Path, series: int) -> Path:
    """The folder that holds one image of several, such as a well's field."""
    return path / _entries(path)[series][1]


def read(path: Path, query: Query) -> ImageFile:
    entries = _entries(path)
    _, inner, at = entries[query.choose([name for name, _, _ in entries])]
    node = _open(path / inner)
    array, axes = _finest(node)
    _check_stored_chunks(path / inner / array.path, array, query.indexed)
    scale, origin, arrays = np.full(array.ndim, np.nan), np.zeros(array.ndim), [array]
    header, names = Header(array.metadata.zarr_format), []
    if not isinstance(node, zarr.Array):
        scales = _ome(node)["multiscales"][0]
        moves = scales["datasets"][0].get("coordinateTransformations", [])
        header = replace(header, levels=len(scales["datasets"]))
        if "coordinateSystems" in scales:
            header = _with_systems(header, scales, axes)
        else:
            moves = moves + scales.get("coordinateTransformations", [])
        if moves:
            scale, origin = _composed(moves, np.ones(array.ndim), origin)
        arrays += [node[each["path"]] for each in scales["datasets"][1:] if query.lazy]
        names = [channel.get("label") for channel in _ome(node).get("omero", {}).get("channels", [])]
    letters = _letters(axes)
    kept = [index for index in range(array.ndim) if index not in at]
    dims = [Axis.of(letters[i] or UNKNOWN, scale[i], axes[i].get("unit"), origin[i]) for i in kept]
    dims = [replace(a, descending=bool(a.step and scale[i] < 0)) for a, i in zip(dims, kept, strict=True)]
    index = tuple(at.get(axis, slice(None)) for axis in range(array.ndim))
    # Stage positions are read apart, as channels are.
    roles = "".join("C" if i in at else letter or UNKNOWN for i, letter in enumerate(letters))
    data, *levels = (lazy.as_dask(each, each.chunks, roles)[index] for each in arrays)
    image = ImageFile(data, tuple(dims), header=header, levels=tuple(levels))
    image = with_one_channel_axis(image, [names] + [[]] * (image.letters.count("C") - 1))
    # An axis with an unknown name may not be depth.
    if None in letters and image.letters.count(UNKNOWN) == 1:
        readings = (image.letters.replace(UNKNOWN, letter) for letter in "TCZ" if letter not in image.letters)
        return replace(image, readings=tuple(readings))
    return image


def _finest(node: Any) -> tuple[LazyArray, list[dict[str, Any]]]:
    """The array of full resolution, and its axes."""
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        return node, [{"name": name} for name in names or [None] * node.ndim]  # type: ignore[union-attr]
    scales = _ome(node)["multiscales"][0]
    array = node[scales["datasets"][0]["path"]]
    if "coordinateSystems" in scales:
        axes = next(each["axes"] for each in scales["coordinateSystems"] if each["name"] == _system(scales))
    else:  # Before version 0.4, axes were bare names, or always these five.
        axes = [{"name": axis} if isinstance(axis, str) else axis for axis in scales.get("axes", "tczyx")]
    if len(axes) != array.ndim:
        raise ValueError(f"it names {len(axes)} axes for an array of {array.ndim}")
    return array, axes


def _system(scales: dict[str, Any]) -> str:
    """In version 0.6, the coordinate system into which the arrays are scaled. Drafts gave a bare name."""
    output = scales["datasets"][0]["coordinateTransformations"][0]["output"]
    return str(output if isinstance(output, str) else output["name"])


def _with_systems(header: Header, scales: dict[str, Any], axes: list[dict[str, Any]]) -> Header:
    name = _system(scales)
    others = [each for each in scales["coordinateSystems"] if each["name"] != name]
    # One that has a path leads to, or is kept in, another part of the source's folder.
    moves = [each for each in scales.get("coordinateTransformations", []) if "'path'" not in str(each)]
    onward = {"axes": axes, "systems": others, "transformations": moves} if moves else None
    return replace(header, system=name, onward=onward)


def _composed(
    moves: Sequence[dict[str, Any]], scale: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    for move in moves:
        if (kind := move["type"]) == "sequence":
            scale, origin = _composed(move["transformations"], scale, origin)
        elif kind in ("scale", "translation") and kind in move:
            scale = scale * move.get("scale", 1)
            origin = origin * move.get("scale", 1) + move.get("translation", 0)
        elif kind != "identity":
            raise ValueError(f"its pixel size cannot be read from a transformation of type {kind}")
    return scale, origin


def _letters(axes: list[dict[str, Any]]) -> list[str | None]:
    """The axes' letters, with None where neither the name nor the type is known."""
    found: list[str | None] = []
    for axis in axes:
        named, kind = letter_of(axis["name"]), axis.get("type")
        if kind == "space":
            found.append(named if named in ("Z", "Y", "X") else "?")
        elif kind in ("time", "channel"):
            found.append(kind[0].upper())
        elif SERIES in (named, letter_of(kind)):
            found.append(SERIES)
        elif kind and kind != "array" and named in (None, UNKNOWN):
            found.append("C")  # The specification puts an axis of any other type in the channels' place.
        else:
            found.append(named)
    spatial = [index for index, letter in enumerate(found) if letter in ("Z", "Y", "X", "?")]
    if "?" in found or len({found[index] for index in spatial}) < len(spatial):
        for index, letter in zip(reversed(spatial), "XYZ".ljust(len(spatial), UNKNOWN), strict=False):
            found[index] = letter
    return found


def _check_stored_chunks(folder: Path, array: LazyArray, may_be_blank: bool) -> None:
    """Refuse a shape that is far too large for the stored chunks, before a task is made for each."""
    chunk = math.prod(array.shards or array.chunks) * array.dtype.itemsize
    claimed, held = math.prod(array.shape) * array.dtype.itemsize, 0
    if claimed <= (2**40 if may_be_blank else 2**30):
        return
    lazy.require_room(
        math.prod(map(min, array.chunks, array.shape)) * array.dtype.itemsize, "each of its chunks"
    )
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            if name != "zarr.json" and not name.startswith("."):
                held += min(chunk, ANY_RATIO * Path(parent, name).stat().st_size)
                if held >= _MIN_STORED_SHARE * claimed:
                    return
    raise ValueError(f"its header claims {claimed:,} bytes of pixels, and almost none of its chunks is there")
