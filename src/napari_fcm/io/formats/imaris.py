"""Imaris 5.5 and later, through h5py. Each level, time and channel is a volume, padded to whole chunks."""

from datetime import datetime
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from ..image import Axis, ImageFile
from ._query import ANY_RATIO, Box, Query, check_stored_size, shape_of


def _text(group: h5py.Group | None, key: str, default: str = "") -> str:
    """Imaris stores every attribute as an array of characters."""
    value = default if group is None else group.attrs.get(key, default)
    value = np.asarray(value).tobytes() if isinstance(value, np.ndarray | bytes) else str(value).encode()
    return value.decode(errors="replace").replace("\N{REPLACEMENT CHARACTER}m", "µm").strip("\0 ")


def _volume(file: h5py.File, level: int, time: int, channel: int) -> h5py.Group:
    return file[f"DataSet/ResolutionLevel {level}/TimePoint {time}/Channel {channel}"]


def read(path: Path, query: Query) -> ImageFile:
    with h5py.File(path, "r") as file:
        finest, about = file["DataSet/ResolutionLevel 0"], file.get("DataSetInfo/Image")
        counts = len(finest), len(finest["TimePoint 0"])
        layouts = [_layout(file, level, about) for level in range(len(file["DataSet"]) if query.lazy else 1)]
        names = tuple(_text(file.get(f"DataSetInfo/Channel {i}"), "Name") for i in range(counts[1]))
        stamps = _stamps(file.get("DataSetInfo/TimeInfo"), counts[0])
        shape, dtype = (*counts, *layouts[0][0]), layouts[0][2]
        dims = [Axis("T"), Axis("C")]
        for letter, number, length in zip("ZYX", (2, 1, 0), shape[2:], strict=True):
            # The extents are the outer faces of the first voxel and the last.
            low, high = (float(_text(about, f"Ext{end}{number}", "0")) for end in ("Min", "Max"))
            step = (high - low) / length
            dims.append(Axis.of(letter, step, _text(about, "Unit", "µm") or "µm", low + step / 2))
    check_stored_size(int(np.prod(shape, dtype=float)) * dtype.itemsize, path.stat().st_size, ANY_RATIO)
    fixed = {axis: 0 for axis in range(3) if shape[axis] == 1}
    data, *levels = (
        query.pixels(partial(_read_box, path.absolute(), level), counts + size, dtype, chunks, fixed)
        for level, (size, chunks, _) in enumerate(layouts)
    )
    return ImageFile(
        data,
        tuple(axis for index, axis in enumerate(dims) if index not in fixed),
        channel_names=tuple("" if name == "(name not specified)" else name for name in names),
        time_stamps=stamps,
        levels=tuple(levels),
    )


def _layout(
    file: h5py.File, level: int, about: h5py.Group | None
) -> tuple[tuple[int, ...], tuple[int, ...], np.dtype]:
    """A level's shape without its padding, its chunks and its type."""
    volume = _volume(file, level, 0, 0)
    data = volume["Data"]
    size = tuple(int(_text(volume, f"ImageSize{a}") or _text(about, a)) for a in "ZYX")
    if any(stated > stored for stated, stored in zip(size, data.shape, strict=True)):
        raise ValueError(f"the file is damaged: it claims a volume of {size}, and holds one of {data.shape}")
    return size, data.chunks or (1, *size[1:]), data.dtype


def _stamps(group: h5py.Group | None, count: int) -> tuple[float, ...]:
    try:
        times = [datetime.fromisoformat(_text(group, f"TimePoint{i + 1}")) for i in range(count)]
    except ValueError:
        return ()
    return tuple((time - times[0]).total_seconds() for time in times)


def _read_box(path: Path, level: int, box: Box) -> np.ndarray:
    with h5py.File(path, "r") as file:
        data = np.empty(shape_of(box), _volume(file, level, 0, 0)["Data"].dtype)
        for time, channel in np.ndindex(data.shape[:2]):
            stored = _volume(file, level, box[0].start + time, box[1].start + channel)["Data"]
            stored.read_direct(data[time, channel], box[2:])
    return data
