"""Zeiss CZI, through czifile. A scene's tiles are laid where the file places them, as ZEN shows them.

czifile was rewritten in 2026, and Python 3.11 has only the release from before. Both list a file's tiles and
decode one, so that is all that is asked of them.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from ..image import Axis, ImageFile
from ._axes import joined, with_channels
from ._query import ANY_RATIO, Box, Query, require_stored, shape_of

_APART = {"B": "block", "V": "view", "I": "illumination", "R": "rotation"}
_LEADING = "TCHZ"  # H counts phases, or an Airyscan's fibres: more values for one place.
_ZSTD, _ZSTD_WITH_HEADER = 5, 6


@dataclass(frozen=True)
class _Tile:
    """`entry` is its place in the file's directory, and `start` has its index along each of CZI's axes."""

    entry: int
    scene: int
    start: dict[str, int]
    shape: tuple[int, int, int]
    dtype: np.dtype


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with czifile.CziFile(str(path)) as file:
        # Without its directory czifile would salvage the tiles that are left.
        if not 0 < file.header.directory_position < path.stat().st_size:
            raise ValueError("the file is truncated, or its acquisition was cut short")
        yield file


def _series(file: Any) -> dict[tuple[int, ...], list[_Tile]]:
    """The tiles of full resolution, later ones on top, by scene and by index along the axes in `_APART`."""
    found = defaultdict(list)
    entries = list(enumerate(file.subblock_directory))
    for index, entry in sorted(entries, key=lambda each: each[1].mosaic_index or 0):
        if entry.shape != entry.stored_shape:
            continue
        if entry.file_part:
            raise ValueError("it is one of several parts: save it from ZEN as one file")
        letters = (getattr(entry, "dims", None) or entry.axes)[:-1]
        start, sizes = (
            dict(zip(letters, entry.start, strict=False)),
            dict(zip(letters, entry.shape, strict=False)),
        )
        if any(n > 1 for letter, n in sizes.items() if letter not in "YX"):
            raise ValueError("its blocks span more than a plane, as a line scan's do")
        scene = start.pop("S", getattr(entry, "scene_index", 0))
        shape = sizes["Y"], sizes["X"], entry.shape[-1]
        key = scene, *(start.get(letter, 0) for letter in _APART)
        found[key].append(_Tile(index, scene, start, shape, np.dtype(entry.dtype).base))
    return dict(sorted(found.items()))


def _xml(file: Any) -> ElementTree.Element:
    return ElementTree.fromstring(file.metadata() or "<ImageDocument/>")


def _names(keys: list[tuple[int, ...]], xml: ElementTree.Element) -> list[str]:
    scenes = {each.get("Index"): each.get("Name") for each in xml.iterfind(".//Dimensions/S/Scenes/Scene")}
    varies = [len(set(each)) > 1 for each in zip(*keys, strict=True)]
    names = [
        [scenes.get(str(scene)) or f"scene {scene}", *map("{} {}".format, _APART.values(), rest)]
        for scene, *rest in keys
    ]
    return [joined(*(part for part, shown in zip(each, varies, strict=True) if shown)) for each in names]


def list_series(path: Path) -> list[str]:
    with _opened(path) as file:
        return _names(list(_series(file)), _xml(file))


def read(path: Path, query: Query) -> ImageFile:
    with _opened(path) as file:
        series, xml = _series(file), _xml(file)
        tiles = list(series.values())[query.choose(_names(list(series), xml))]
        entries = [file.subblock_directory[tile.entry] for tile in tiles]
        stamps = next(
            (_stamps(each) for each in file.attachments() if each.attachment_entry.name == "TimeStamps"), []
        )
    size = path.stat().st_size
    packed = any(entry.compression for entry in entries)
    require_stored(
        sum(math.prod(t.shape) * t.dtype.itemsize for t in tiles), size, ANY_RATIO if packed else 1
    )
    indices = {a: sorted({tile.start.get(a, 0) for tile in tiles}) for a in _LEADING}
    ranks = {a: {index: rank for rank, index in enumerate(indices[a])} for a in _LEADING}
    top, left = (min(tile.start[a] for tile in tiles) for a in "YX")
    planes = defaultdict(list)
    for tile in tiles:
        y, x = tile.start["Y"] - top, tile.start["X"] - left
        place = tuple(ranks[a][tile.start.get(a, 0)] for a in _LEADING)
        planes[place].append((tile.entry, y, y + tile.shape[0], x, x + tile.shape[1]))
    boxes = {place: np.array(each) for place, each in planes.items()}
    height, width = np.max([each[:, [2, 4]].max(axis=0) for each in boxes.values()], axis=0).tolist()
    shape = (*(len(indices[a]) for a in _LEADING), height, width, max(tile.shape[2] for tile in tiles))
    require_stored(math.prod(shape), 100 * sum(math.prod(tile.shape) for tile in tiles))
    dtype, notes = np.result_type(*{tile.dtype for tile in tiles}), []
    if len(boxes) < math.prod(shape[:4]) or not all(_covers(each, height, width) for each in boxes.values()):
        if shape[-1] == 1:
            dtype = np.result_type(dtype, np.float32)
        notes.append(
            f"parts of the image were not acquired, and are {'left out' if shape[-1] == 1 else 'black'}"
        )
    letters = _LEADING.replace("H", "C") + "YXS"
    fixed = {axis: 0 for axis, n in enumerate(shape) if n == 1 and letters[axis] not in "YX"}
    data = query.pixels(
        partial(_read_box, path.absolute(), boxes, dtype),
        shape,
        dtype,
        (*tiles[0].shape[:2], shape[-1]),
        fixed,
    )
    steps = {each.get("Id"): each.findtext("Value") for each in xml.iterfind(".//Scaling/Items/Distance")}
    own = {a: Axis.of(a, 1e6 * float(steps.get(a) or 0), "µm") for a in "ZYX"}
    own["T"] = Axis.of("T", xml.findtext(".//Dimensions/T/Positions/Interval/Increment"), "s")
    dims = tuple(own.get(a, Axis(a)) for axis, a in enumerate(letters) if axis not in fixed)
    channels = [each.get("Name") for each in xml.iterfind(".//Information/Image/Dimensions/Channels/Channel")]
    names = [[channels[i] for i in indices["C"] if i < len(channels)], []]
    times = tuple(stamps[i] for i in indices["T"] if i < len(stamps))
    image = ImageFile(data, dims, time_stamps=times, notes=tuple(notes))
    return with_channels(image, names if shape[1] > 1 or shape[2] == 1 else [])


def _stamps(attachment: Any) -> list[float]:
    content = attachment.data(raw=True)
    return np.frombuffer(content, "<f8", struct.unpack_from("<i", content, 4)[0], offset=8).tolist()


def _covers(boxes: np.ndarray, height: int, width: int) -> bool:
    """Whether tiles, as rows of (entry, top, bottom, left, right), leave no gap."""
    if len(boxes) == 1:
        return bool(boxes[0, 1:].tolist() == [0, height, 0, width])
    rows, columns = np.unique([0, height, *boxes[:, 1:3].flat]), np.unique([0, width, *boxes[:, 3:].flat])
    covered = np.zeros((len(rows) - 1, len(columns) - 1), bool)
    for y, x in zip(
        np.searchsorted(rows, boxes[:, 1:3]), np.searchsorted(columns, boxes[:, 3:]), strict=True
    ):
        covered[slice(*y), slice(*x)] = True
    return bool(covered.all())


def _read_box(path: Path, boxes: dict[tuple[int, ...], np.ndarray], dtype: np.dtype, box: Box) -> np.ndarray:
    data = np.full(shape_of(box), np.nan, dtype) if dtype.kind == "f" else np.zeros(shape_of(box), dtype)
    rows, columns = box[4:6]
    with _opened(path) as file:
        for index in np.ndindex(data.shape[:4]):
            place = tuple(part.start + i for part, i in zip(box, index, strict=False))
            for entry, top, bottom, left, right in boxes[place].tolist() if place in boxes else []:
                y = slice(max(top, rows.start), min(bottom, rows.stop))
                x = slice(max(left, columns.start), min(right, columns.stop))
                if y.start < y.stop and x.start < x.stop:
                    tile = _decode(file, file.subblock_directory[entry]).reshape(
                        bottom - top, right - left, -1
                    )
                    part = tile[y.start - top : y.stop - top, x.start - left : x.stop - left]
                    target = data[index][y.start - rows.start : y.stop - rows.start]
                    target[:, x.start - columns.start : x.stop - columns.start] = (
                        part[..., box[6]] if part.shape[2] > 1 else part
                    )
    return data


def _decode(file: Any, entry: Any) -> np.ndarray:
    if hasattr(entry, "read_segment_data"):
        return np.asarray(entry.read_segment_data(file).data())
    if entry.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return np.asarray(entry.data_segment().data(resize=False))
    # ZEN 3 compresses so by default, and the older czifile cannot undo it.
    content = entry.data_segment().data(raw=True)
    header = content[: content[0]] if entry.compression == _ZSTD_WITH_HEADER else b""
    data = np.frombuffer(imagecodecs.zstd_decode(content[len(header) :]), np.uint8)
    if len(header) > 2 and header[2] & 1:  # All of the low bytes come before all of the high ones.
        data = data.reshape(2, -1).T.flatten()
    data = data.view(np.dtype(entry.dtype).base).reshape(entry.stored_shape)
    return data[..., [2, 1, 0, 3][: data.shape[-1]]] if data.shape[-1] > 1 else data
