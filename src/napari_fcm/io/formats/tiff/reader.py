"""Finds the images in a TIFF, and names their axes.

Planes that were appended one by one are a single stack. Appended volumes are separate series, unless `axes`
has one more letter to join them. A Micro-Manager run that was stopped gives its complete frames.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from tifffile import TiffFile, TiffPageSeries

from ....engine.types import Array
from ...image import UNKNOWN, Axis, ImageFile
from .._axes import join_names, split_series, with_one_channel_axis
from .._orientation import Orientation
from .._query import USUAL_CHANNELS, Query, cached_by_file
from . import metadata, ome, values
from .opening import Opened, check_complete, damage_as_error, opened
from .parts import open_lazily

# tifffile's letters: for what has a separate image at each index, and for channels by other names.
_SERIES_AXES = {
    "R": "position",
    "P": "position",
    "M": "tile",
    "A": "angle",
    "V": "event",
    "J": "column",
    "K": "row",
}
_LETTERS = {letter: letter for letter in "TZYXCS"} | dict.fromkeys("EHL", "C")
_THUMBNAILS = ("thumbnail", "label", "macro", "map", "overview", "probability", "label image", "macro image")


@dataclass(frozen=True)
class _Entry:
    """One image: the part `at` these indices of tifffile's `series`, stacked if there are several."""

    name: str
    series: list[int]
    at: dict[int, int] = field(default_factory=dict)


def _entries(tiff: TiffFile, query: Query | None = None) -> list[_Entry]:
    series = tiff.series
    whole = [
        index
        for index, each in enumerate(series)
        if not each.keyframe.is_reduced and (index == 0 or each.name.lower() not in _THUMBNAILS)
    ] or list(range(len(series)))[:1]
    # Each piece that was appended is a series. Planes are always stacked, and volumes only on request.
    if len(whole) > 1 and not tiff.is_ome and len({(series[i].shape, series[i].dtype) for i in whole}) == 1:
        first = series[whole[0]]
        asked = query and query.series is None and len(query.axes or "") == first.ndim + 1
        if asked or first.size == first.keyframe.size:
            return [_Entry("", whole)]
    entries = []
    for index in whole:
        each = series[index]
        found = split_series(
            each.shape, {axis: _SERIES_AXES[a] for axis, a in enumerate(each.axes) if a in _SERIES_AXES}
        )
        labels = metadata.position_names(tiff) if each.kind == "mmstack" else []
        names = labels if len(labels) == len(found) else [name for name, _ in found]
        own = each.name if len(whole) > 1 else ""
        entries += [
            _Entry(join_names(own, name), [index], at) for name, (_, at) in zip(names, found, strict=True)
        ]
    return entries


@cached_by_file(2**14)
def _series_of_single_file(path: Path) -> list[str] | None:
    """The series of a file that refers to no other. A batch asks about each file several times."""
    with opened(path) as file:
        return (
            None if file.description or file.tiff.is_mmstack else [each.name for each in _entries(file.tiff)]
        )


def list_series(path: Path) -> list[str]:
    if (names := _series_of_single_file(path)) is not None:
        return names
    with opened(path) as file:
        return [each.name for each in _entries(file.tiff)]


def list_files(path: Path) -> list[Path]:
    try:
        if _series_of_single_file(path) is not None:
            return [path]
        with opened(path) as file:
            files = file.files
    except ValueError:  # A damaged set is still one input, and may still name its files.
        files = []
        with suppress(ValueError), damage_as_error(), TiffFile(path) as tiff:
            files = description.files if (description := ome.describe(tiff)) else []
    # tifffile's paths are resolved, and these are to be spelled as the user's is.
    home = path.resolve().parent
    files = [path.parent / each.name if each.parent == home else each for each in files if each.is_file()]
    return files if len(files) > 1 else [path]


def conversion_of(path: Path, dtype: DTypeLike) -> Callable[[Array], Array] | None:
    """What `read` does to a file's numbers, for an array of them that another program has read."""
    with opened(path) as file:
        page = file.tiff.series[0].keyframe
        is_as_stored = np.dtype(dtype).name == np.dtype(page.dtype).name
        return values.conversion(file.tiff, page) if is_as_stored else None


def is_from_a_script(path: Path) -> bool:
    """Whether tifffile wrote it in ImageJ's or OME's format. napari-fcm 0.2 did so without naming itself."""
    with opened(path) as file:
        return bool(
            file.tiff.pages.first.software == "tifffile.py" and (file.tiff.is_imagej or file.tiff.is_ome)
        )


def read(path: Path, query: Query) -> ImageFile:
    with opened(path) as file:
        tiff = file.tiff
        entries = _entries(tiff, query)
        number = query.choose([entry.name for entry in entries])
        entry = entries[number]
        first = tiff.series[entry.series[0]]
        page, stacked = first.keyframe, len(entry.series) > 1
        letters = UNKNOWN * stacked
        letters += "".join(
            _LETTERS.get(a, UNKNOWN) for axis, a in enumerate(first.axes) if axis not in entry.at
        )
        index, notes = _acquired_part(first, entry.at)
        data, *levels = _pixels(tiff, entry, index, query)
        about = _describe(file, entry, number, len(entries))
        readings = () if stacked else _readings(first, letters)
        if letters == first.axes == "CYX" and _may_be_planes(tiff, first, about, query.indexed):
            letters, readings = "ZYX", ("ZYX", "CYX")
        letters = letters.replace("S", UNKNOWN) if readings else letters
        dims = tuple(Axis.of(letter, *about.steps.get(letter, ())) for letter in letters)
        image = ImageFile(data, dims, levels=tuple(levels), time_stamps=tuple(about.time_stamps), notes=notes)
        if "S" in letters:
            image = values.with_named_samples(image, page)
        image = values.interpreted(image, tiff, page, query.indexed)
        turn = Orientation.of(page.tags.valueof("Orientation"))
    own = [about.channel_names] + [[]] * (image.letters.count("C") - 1)
    image = replace(with_one_channel_axis(image, own), readings=() if query.indexed else readings)
    return replace(turn.applied(image), header=turn) if turn and {"Y", "X"} <= set(letters) else image


def _acquired_part(series: TiffPageSeries, at: dict[int, int]) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """An image's index in its series, and a note if Micro-Manager was stopped before its last frame."""
    index: list[Any] = [at.get(axis, slice(None)) for axis in range(series.ndim)]
    if series.kind != "mmstack" or "T" not in series.axes:
        return tuple(index), ()
    axis, leading = series.axes.index("T"), series.shape[: series.ndim - series.keyframe.ndim]
    numbers = np.moveaxis(np.arange(len(series)).reshape(leading), axis, 0)
    frames = numbers[(slice(None), *index[:axis], *index[axis + 1 : len(leading)])]
    taken = (all(series[n] is not None for n in np.ravel(frame).tolist()) for frame in frames)
    count = sum(itertools.takewhile(bool, taken))
    # After the frame in which it stopped there is nothing, unless a file is missing.
    if count and all(series[n] is None for n in frames[count + 1 :].ravel().tolist()):
        index[axis] = slice(count)
    planned = int((series.keyframe.parent.micromanager_metadata or {})["Summary"]["Frames"])
    return tuple(index), (f"it holds {count} whole frames of the {planned} planned",) * (count < planned)


def _pixels(tiff: TiffFile, entry: _Entry, index: tuple[Any, ...], query: Query) -> list[Array]:
    """The data and, in a lazy read, the coarser levels of its pyramid."""
    first = tiff.series[entry.series[0]]
    shape = np.broadcast_to(0, first.shape)[index].shape
    n_leading, pages = first.ndim - first.keyframe.ndim, None
    by_page = len(first) == math.prod(first.shape[:n_leading]) and max(entry.at, default=0) < n_leading
    if shape != first.shape and by_page:
        pages = np.arange(len(first)).reshape(first.shape[:n_leading])[index[:n_leading]].ravel().tolist()
    for each in entry.series:
        check_complete(tiff.series[each], pages)
    loads = query.loads(math.prod(shape) * first.dtype.itemsize * len(entry.series))
    if loads and pages:
        return [tiff.asarray(pages, series=first).reshape(shape)]
    if loads and not entry.at:
        parts = [tiff.series[each].asarray() for each in entry.series]
        return [np.stack(parts)] if len(parts) > 1 else parts
    parts = [open_lazily(tiff.series[each])[index] for each in entry.series]
    if len(parts) > 1:
        return [np.stack(parts)]
    coarser = [open_lazily(level)[index] for level in first.levels[1:] if query.lazy]
    return [np.asarray(parts[0]) if loads else parts[0], *coarser]


def _describe(file: Opened, entry: _Entry, number: int, count: int) -> metadata.Metadata:
    tiff = file.tiff
    series = tiff.series[entry.series[0]]
    about = metadata.describe(tiff, series)
    description = file.description if series.kind in ("ome", "mmstack") else None
    if series.kind == "mmstack":  # Its positions are one series to tifffile, and an image each in the XML.
        images = description.images(count)[number : number + 1] if description else []
    else:
        images = description.images(len(tiff.series))[entry.series[0] :] if description else []
    if images and series.kind == "ome":
        return metadata.Metadata(
            ome.steps(images[0]), ome.channel_names(images[0]), ome.time_stamps(images[0])
        )
    if images:
        about.time_stamps = ome.time_stamps(images[0])
    return about


def _may_be_planes(tiff: TiffFile, series: TiffPageSeries, about: metadata.Metadata, indexed: bool) -> bool:
    """Unless told the axes, tifffile calls planes channels. A z step, or a great many, suggest planes."""
    if series.keyframe.software != "tifffile.py" or any(about.channel_names) or series.kind == "shaped":
        return False
    if (series.shape[0] > USUAL_CHANNELS and not indexed) or (tiff.imagej_metadata or {}).get("spacing"):
        return True
    return bool(series.kind == "ome" and about.steps["Z"][0] and series.shape[0] > 4)


def _readings(series: TiffPageSeries, letters: str) -> tuple[str, ...]:
    """The possible axes of an array that tifffile saved without being told its axes.

    It saves a stack of 3 or 4 planes as one colour image, and an image with 2 channels last as narrow pages.
    """
    if series.kind != "shaped" or '"axes"' in series.keyframe.description:
        return ()
    if letters.endswith("SYX") and set(series.shape[:-3]) <= {1}:
        return tuple("T" * (len(letters) - 3) + axes for axes in ("ZYX", "CYX"))
    if letters == "QYX" and 1 < series.shape[2] <= min(8, min(series.shape[:2]) / 4):
        return "YXC", "ZYX"
    return ()
