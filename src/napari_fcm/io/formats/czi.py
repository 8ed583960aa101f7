"""Zeiss CZI, through czifile.

A scene's tiles are put at the positions that the file gives, without stitching, as ZEN shows them. Gaps
between them are NaN in a grey image and black in a colour image.

czifile was rewritten in 2026, and Python 3.11 has only the release from before. Both releases can list
a file's tiles and decode one tile, so only those two functions are used.
"""

import math
import struct
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from ..image import Axis, ImageFile
from ._axes import distinguishing_names, with_one_channel_axis
from ._query import ANY_RATIO, Box, Query, cached_by_file, check_stored_size, paste, shape_of

_SERIES_AXES = {"B": "block", "V": "view", "I": "illumination", "R": "rotation"}
_LEADING = "TCHZ"  # H counts phases, or the detectors of an Airyscan. It is read as channels.
_ZSTD, _ZSTD_WITH_HEADER = 5, 6
_MAX_AREA_PER_TILE_AREA = 100  # A scene that is emptier than this has damaged tile positions.


class _Tile(NamedTuple):
    """`offset` is its place in the file, and `start` has its index along each of CZI's axes."""

    offset: int
    start: dict[str, int]
    shape: tuple[int, int, int]
    dtype: np.dtype
    is_compressed: bool


class _Contents(NamedTuple):
    names: list[str]
    series: list[list[_Tile]]
    xml: ElementTree.Element
    stamps: list[float]


@cached_by_file(2)
def _contents(path: Path) -> _Contents:
    with czifile.CziFile(str(path)) as file:
        # Without its directory czifile would silently read only the tiles that are left.
        if not 0 < file.header.directory_position < path.stat().st_size:
            raise ValueError("the file is truncated, or its acquisition was cut short")
        series, xml = _series(file), ElementTree.fromstring(file.metadata() or "<ImageDocument/>")
        timed = [each for each in file.attachments() if each.attachment_entry.name == "TimeStamps"]
        return _Contents(
            _names(list(series), xml), list(series.values()), xml, _stamps(timed[0]) if timed else []
        )


def _series(file: Any) -> dict[tuple[int, ...], list[_Tile]]:
    """The full-resolution tiles, in the order of drawing, by scene and by index along `_SERIES_AXES`."""
    found = defaultdict(list)
    for entry in sorted(file.subblock_directory, key=lambda each: each.mosaic_index or 0):
        if entry.shape != entry.stored_shape:
            continue
        if entry.file_part:
            raise ValueError("the image is split over several files: save it from ZEN as one file")
        letters = (getattr(entry, "dims", None) or entry.axes)[:-1]
        start, sizes = (dict(zip(letters, each, strict=False)) for each in (entry.start, entry.shape))
        if any(n > 1 for letter, n in sizes.items() if letter not in "YX"):
            raise ValueError("it is a line scan, or has blocks of several planes, which cannot be read")
        key = (
            start.get("S", getattr(entry, "scene_index", 0)),
            *(start.get(letter, 0) for letter in _SERIES_AXES),
        )
        shape, dtype = (sizes["Y"], sizes["X"], entry.shape[-1]), np.dtype(entry.dtype).base
        found[key].append(_Tile(entry.file_position, start, shape, dtype, bool(entry.compression)))
    return dict(sorted(found.items()))


def _names(keys: list[tuple[int, ...]], xml: ElementTree.Element) -> list[str]:
    scenes = {each.get("Index"): each.get("Name") for each in xml.iterfind(".//Dimensions/S/Scenes/Scene")}
    return distinguishing_names(
        [scenes.get(str(scene)) or f"scene {scene}", *map("{} {}".format, _SERIES_AXES.values(), rest)]
        for scene, *rest in keys
    )


def _stamps(attachment: Any) -> list[float]:
    content = attachment.data(raw=True)
    return np.frombuffer(content, "<f8", struct.unpack_from("<i", content, 4)[0], offset=8).tolist()


def list_series(path: Path) -> list[str]:
    return _contents(path).names


def read(path: Path, query: Query) -> ImageFile:
    names, series, xml, stamps = _contents(path)
    tiles = series[query.choose(names)]
    ratio = ANY_RATIO if any(tile.is_compressed for tile in tiles) else 1
    check_stored_size(sum(math.prod(t.shape) * t.dtype.itemsize for t in tiles), path.stat().st_size, ratio)
    indices = {a: sorted({tile.start.get(a, 0) for tile in tiles}) for a in _LEADING}
    planes = _planes(tiles, indices)
    height, width = np.max([each[:, [2, 4]].max(axis=0) for each in planes.values()], axis=0).tolist()
    shape = (*map(len, indices.values()), height, width, max(tile.shape[2] for tile in tiles))
    check_stored_size(math.prod(shape), sum(math.prod(tile.shape) for tile in tiles), _MAX_AREA_PER_TILE_AREA)
    dtype, notes = np.result_type(*{tile.dtype for tile in tiles}), []
    if len(planes) < math.prod(shape[:4]) or not all(
        _covers(each, height, width) for each in planes.values()
    ):
        is_grey = shape[-1] == 1
        dtype = np.result_type(dtype, np.float32) if is_grey else dtype
        notes.append(f"parts of the image were not acquired, and are {'left out' if is_grey else 'black'}")
    letters = _LEADING.replace("H", "C") + "YXS"
    fixed = {axis: 0 for axis, n in enumerate(shape) if n == 1 and letters[axis] not in "YX"}
    reader = partial(_read_box, path.absolute(), planes, dtype)
    data = query.pixels(reader, shape, dtype, (*tiles[0].shape[:2], shape[-1]), fixed)

    steps = {each.get("Id"): each.findtext("Value") for each in xml.iterfind(".//Scaling/Items/Distance")}
    own = {a: Axis.of(a, 1e6 * float(steps.get(a) or 0), "µm") for a in "ZYX"}
    own["T"] = Axis.of("T", xml.findtext(".//Dimensions/T/Positions/Interval/Increment"), "s")
    dims = tuple(own.get(a, Axis(a)) for axis, a in enumerate(letters) if axis not in fixed)
    times = tuple(stamps[i] for i in indices["T"] if i < len(stamps))
    channels = [each.get("Name") for each in xml.iterfind(".//Information/Image/Dimensions/Channels/Channel")]
    named = [channels[i] for i in indices["C"] if i < len(channels)]
    return with_one_channel_axis(ImageFile(data, dims, time_stamps=times, notes=tuple(notes)), [named, []])


def _planes(tiles: list[_Tile], indices: dict[str, list[int]]) -> dict[tuple[int, ...], np.ndarray]:
    """Each plane's tiles, as rows of (offset, top, bottom, left, right)."""
    ranks = {a: {index: rank for rank, index in enumerate(indices[a])} for a in _LEADING}
    top, left = (min(tile.start[a] for tile in tiles) for a in "YX")
    planes = defaultdict(list)
    for tile in tiles:
        y, x = tile.start["Y"] - top, tile.start["X"] - left
        place = tuple(ranks[a][tile.start.get(a, 0)] for a in _LEADING)
        planes[place].append((tile.offset, y, y + tile.shape[0], x, x + tile.shape[1]))
    return {place: np.array(each) for place, each in planes.items()}


def _covers(tiles: np.ndarray, height: int, width: int) -> bool:
    """Whether a plane's tiles leave no gap."""
    if len(tiles) == 1:
        return bool(tiles[0, 1:].tolist() == [0, height, 0, width])
    rows, columns = np.unique([0, height, *tiles[:, 1:3].flat]), np.unique([0, width, *tiles[:, 3:].flat])
    covered = np.zeros((len(rows) - 1, len(columns) - 1), bool)
    for y, x in zip(rows.searchsorted(tiles[:, 1:3]), columns.searchsorted(tiles[:, 3:]), strict=True):
        covered[slice(*y), slice(*x)] = True
    return bool(covered.all())


def _read_box(path: Path, planes: dict[tuple[int, ...], np.ndarray], dtype: np.dtype, box: Box) -> np.ndarray:
    data = np.full(shape_of(box), np.nan, dtype) if dtype.kind == "f" else np.zeros(shape_of(box), dtype)
    rows, columns = box[4:6]
    with czifile.CziFile(str(path)) as file:
        for index in np.ndindex(data.shape[:4]):
            place = tuple(part.start + i for part, i in zip(box, index, strict=False))
            for offset, top, bottom, left, right in planes[place].tolist() if place in planes else []:
                if top < rows.stop and rows.start < bottom and left < columns.stop and columns.start < right:
                    tile = _decode(file, offset).reshape(bottom - top, right - left, -1)
                    # A grey channel beside a colour one goes into all three samples.
                    paste(
                        data[index], box[4:6], tile[..., box[6]] if tile.shape[2] > 1 else tile, (top, left)
                    )
    return data


def _decode(file: Any, offset: int) -> np.ndarray:
    if hasattr(czifile, "CziSegment"):
        return np.asarray(czifile.CziSegment(file, offset).data().data())
    segment = czifile.czifile.Segment(file._fh, offset).data()
    if segment.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return np.asarray(segment.data(resize=False))
    # ZEN 3 compresses with Zstandard by default, which the older czifile cannot decode.
    content = segment.data(raw=True)
    header = content[: content[0]] if segment.compression == _ZSTD_WITH_HEADER else b""
    data = np.frombuffer(imagecodecs.zstd_decode(content[len(header) :]), np.uint8)
    if len(header) > 2 and header[2] & 1:  # All of the low bytes come before all of the high ones.
        data = data.reshape(2, -1).T.flatten()
    data = data.view(np.dtype(segment.dtype).base).reshape(segment.stored_shape)
    return data[..., [2, 1, 0, 3][: data.shape[-1]]] if data.shape[-1] > 1 else data
