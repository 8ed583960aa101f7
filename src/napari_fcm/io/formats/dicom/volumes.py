"""Puts planes together into volumes, by where and when they were taken."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...image import LPS, ImageFile
from .._axes import distinguishing_names
from .._query import Box, Query, shape_of
from .._shown import DicomFile, DicomStack
from .files import DamagedError, planes_of
from .planes import Part, Slice
from .thickness import evenly_spaced

_ROUNDING = 1.01e-3  # Positions are often written to a thousandth of a millimetre.

Volume = list[Slice]


def _volumes(planes: Sequence[Slice]) -> list[Volume]:
    """Sort planes by series, kind and orientation.

    A file of several frames, or with no position, is an image of its own. So is a concatenation.
    """
    groups: dict[Hashable, list[Volume]] = defaultdict(list)
    for plane in planes:
        is_separate = plane.position is None or plane.pixels.options["number_of_frames"] > 1
        home = plane.part.uid if plane.part else plane.pixels.path if is_separate else None
        _add(plane, groups[home, plane.series, plane.kind])
    stations = [each for group in groups.values() for volume in group for each in _stations(volume)]
    volumes = [each for volume in stations for each in _contrasts(volume)]
    # Some anonymisers give each slice a series of its own. Evenly spaced slices are still one volume.
    lone: dict[Hashable, list[Volume]] = defaultdict(list)
    for volume in volumes:
        if len(volume) == 1 and volume[0].position is not None:
            _add(volume[0], lone[volume[0].kind])
    for stack in itertools.chain.from_iterable(lone.values()):
        if len(stack) > 2 and _is_stack(stack):
            members = set(stack)
            volumes = [volume for volume in volumes if volume[0] not in members] + [stack]
    return list(map(_positioned_by_depth, volumes))


def _stations(volume: Volume) -> list[Volume]:
    """Split stacks that lie side by side, such as the coronal stations of a whole-body scan.

    Their planes are at the same depths, like those of a time series, but over a tenth of the field of view
    apart. The planes of a tilted gantry also move sideways, but each is at another depth.
    """
    first, positions = volume[0], [plane.position for plane in volume if plane.position is not None]
    if len(positions) < len(volume):
        return [volume]
    along = np.array(positions) @ np.array([*first.directions, first.normal]).T
    field_of_view = np.multiply(first.shape[1::-1], first.steps or 1)
    groups = [np.arange(len(volume))]
    for axis in 0, 1:
        groups = [
            each[part] for each in groups for part in _runs(along[each, axis], field_of_view[axis] / 10)
        ]
    ranges = sorted((along[each, 2].min(), along[each, 2].max()) for each in groups)
    if not any(start <= end + _ROUNDING for (_, end), (start, _) in itertools.pairwise(ranges)):
        return [volume]
    return [
        [replace(volume[i], kind=(*first.kind[:3], f"station {n}", *first.kind[4:])) for i in np.sort(each)]
        for n, each in enumerate(sorted(groups, key=min), 1)
    ]


def _runs(values: np.ndarray, gap: float) -> list[np.ndarray]:
    """The indices that sort `values`, split wherever two neighbours are more than `gap` apart."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order]) > gap) + 1)


def _contrasts(volume: Volume) -> list[Volume]:
    """Split by contrast if each contrast has all positions. A timing that varies by slice is no contrast."""
    parts: dict[tuple[str, ...], Volume] = defaultdict(list)
    for plane in volume:
        parts[plane.contrast].append(plane)
    places = (
        {
            frozenset(str(np.round(p.position, 2) + 0) for p in part if p.position is not None)
            for part in parts.values()
        }
        if len(parts) > 1
        else ()
    )
    return [parts[key] for key in sorted(parts)] if len(places) == 1 else [volume]


def _positioned_by_depth(volume: Volume) -> Volume:
    """Slices whose positions were all set to 0 are placed by their depths."""
    if any(plane.depth is None for plane in volume) or len({plane.depth for plane in volume}) == 1:
        return volume
    return [replace(plane, position=plane.depth * plane.normal) for plane in volume]


def _add(plane: Slice, volumes: list[Volume]) -> None:
    for volume in volumes:
        if np.abs(volume[0].directions - plane.directions).max() < 1e-3:
            return volume.append(plane)
    volumes.append([plane])


def _is_stack(planes: Volume) -> bool:
    try:
        frames = _frames(planes)
        _affine(frames[0])
    except ValueError:
        return False
    return len(frames) == 1


def _names(volumes: Sequence[Volume]) -> list[str]:
    is_needed = len({each[0].kind[:4] for each in volumes}) < len(volumes)

    def contrast(volume: Volume) -> tuple[str, ...]:
        return volume[0].contrast if is_needed else ()

    return distinguishing_names(
        (f"series {each[0].kind[0]}".strip(), *each[0].kind[1:4], *contrast(each)) for each in volumes
    )


def group_series(paths: Sequence[Path]) -> list[tuple[str, list[Path]]]:
    """Sort files into images: (series number, files). Unreadable files are kept, to be reported."""
    planes, damaged = [], {}
    for path in paths:
        try:
            planes += planes_of(path)
        except (DamagedError, NotImplementedError, PermissionError) as error:
            damaged[path] = getattr(error, "series", "")
    given = {path.absolute(): path for path in paths}
    found: dict[tuple[Path, ...], str] = {}
    concatenations = defaultdict(set)
    for plane in planes:
        if plane.part:
            concatenations[plane.part.uid].add(plane.pixels.path)
    for volume in _volumes(planes):
        own = concatenations[volume[0].part.uid] if volume[0].part else {p.pixels.path for p in volume}
        files = sorted(given[path] for path in own)
        if len(files) > 1 and len(_without_duplicates(volume)) == 1:
            found |= {(file,): "" for file in files}
            continue
        if len(files) > 1:
            # A series without its first or last slice looks complete, so a damaged file stays in it.
            # A file that ends before its series UID is put with the files that have similar names.
            names = {_unnumbered(file) for file in files}
            files += [
                path
                for path, series in damaged.items()
                if (series == volume[0].series if series else _unnumbered(path) in names)
            ]
        found[tuple(files)] = volume[0].kind[0]
    claimed = set(itertools.chain.from_iterable(found))
    found |= {(path,): "" for path in damaged if path not in claimed}
    return [(number, list(files)) for files, number in found.items()]


def _unnumbered(path: Path) -> str:
    return re.sub(r"\d+", "0", path.name)


def list_series(paths: Sequence[Path]) -> list[str]:
    return _names(_volumes([plane for path in paths for plane in planes_of(path)]))


def read(paths: Sequence[Path], query: Query) -> ImageFile:
    """Planes are stacked by position. Positions that all repeat equally often make a time series."""
    found = [plane for path in paths for plane in planes_of(path)]
    volumes = _volumes(found)
    chosen = volumes[query.choose(_names(volumes))]
    if chosen[0].part:
        _check_parts(chosen[0].part, found)
    stored = _frames(chosen)
    frames = list(map(evenly_spaced, stored))
    planes, first = np.array(frames, object), frames[0][0]
    affine = _affine(frames[0])
    scalings = {(plane.pixels, plane.slope, plane.intercept) for plane in planes.flat}
    dtype = np.result_type(*{pixels.dtype(slope, intercept) for pixels, slope, intercept in scalings})
    single = {0: 0} if len(frames) == 1 else {}
    data = query.pixels(
        partial(_read_box, planes, dtype), planes.shape + first.shape, dtype, first.shape, single
    )
    letters = "TZYX"[len(single) :] + "S" * len(first.pixels.samples)
    clocks = np.array([frame[0].times for frame in frames]).T
    stamps = next((times - times[0] for times in clocks if (np.diff(times) > 0).all()), np.zeros(1)).round(4)
    image = ImageFile.located(data, letters, affine, "mm")
    image = replace(image, time_stamps=tuple(stamps), header=_stack(frames), modality=first.modality)
    unknown = "ZYX" if first.steps is None else "Z" if first.thickness != first.thickness else ""
    return replace(image.without_steps(unknown), notes=tuple(_notes(stored, frames, affine)))


def _notes(
    stored: Sequence[Sequence[Slice]], frames: Sequence[Sequence[Slice]], affine: np.ndarray
) -> Iterator[str]:
    if frames[0] is not stored[0]:
        widths = " and ".join(dict.fromkeys(f"{plane.slice_thickness or 0:g}" for plane in stored[0]))
        yield (
            f"its {len(stored[0])} slices are {widths} mm thick: the thicker ones were repeated, "
            f"and the results have {len(frames[0])} planes, {np.linalg.norm(affine[:3, 2]):.3g} mm apart"
        )
    first, across = frames[0][0], affine[:3, 2] / np.linalg.norm(affine[:3, 2])
    tilt = np.degrees(np.arccos(min(abs(LPS[:3, :3] @ first.normal @ across), 1)))
    if tilt > 0.5:
        yield f"the gantry was tilted by {tilt:.3g}°: ITK and ITK-SNAP show the results without that shear"
    corners = np.array([frame[0].position for frame in frames if frame[0].position is not None])
    if len(corners) and (drift := np.linalg.norm(corners - corners[0], axis=1).max()) > min(
        first.steps or [1]
    ):
        yield f"the time points are up to {drift:.3g} mm apart: the results lie on the first one"


def is_concatenation(path: Path) -> bool:
    """Whether a file is one part of an enhanced image, whose files together may hold several images."""
    return any(plane.part for plane in planes_of(path)[:1])


def _check_parts(part: Part, planes: Sequence[Slice]) -> None:
    numbers = {plane.part.number for plane in planes if plane.part and plane.part.uid == part.uid}
    total = part.total or max(*numbers, 2)  # A concatenation has at least two parts.
    if len(numbers) < total:
        raise ValueError(
            f"the image is stored in {'' if part.total else 'at least '}{total} files, and this is only "
            f"{len(numbers)} of them: give the folder that holds them all"
        )


def _stack(frames: Sequence[Sequence[Slice]]) -> DicomStack:
    files: dict[DicomFile, int] = {}

    def place(plane: Slice) -> list[int]:
        file = DicomFile(plane.pixels.path, plane.number, plane.pixels.options["number_of_frames"])
        return [files.setdefault(file, len(files)), plane.frame, plane.tile[1].start, plane.tile[0].start]

    places = np.array([list(map(place, frame)) for frame in frames])
    return DicomStack(frames[0][0].series, tuple(files), places)


def _without_duplicates(planes: Volume) -> Volume:
    """An anonymiser may give all files one UID, so a duplicate must also match in position and time."""
    unique: dict[Hashable, Slice] = {}
    for plane in planes:
        place = None if plane.position is None else tuple(plane.position)
        unique.setdefault((plane.instance or plane.pixels.path, place, str(plane.order)), plane)
    return list(unique.values())


def _frames(planes: Volume) -> list[tuple[Slice, ...]]:
    """The planes by time, and then by depth."""
    planes, normal = _without_duplicates(planes), planes[0].normal
    depths = np.array([0 if plane.position is None else plane.position @ normal for plane in planes])
    gaps = np.diff(np.sort(depths))
    # A repeated position can differ slightly, by far less than a slice or a pixel.
    jitter = max(min(0.1 * gaps.max(initial=0), 0.01), min(1e-3 * min(planes[0].steps or [1]), 1e-3))
    places = [[planes[i] for i in each] for each in _runs(depths, jitter)]
    if len(set(map(len, places))) > 1:
        raise ValueError("the series has more images at some positions than at others: is a file missing?")
    return list(zip(*(sorted(place, key=_time_order) for place in places), strict=True))


def _time_order(plane: Slice) -> tuple[Any, ...]:
    name = plane.pixels.path.name
    return plane.order, len(name), name


def _affine(planes: Sequence[Slice]) -> np.ndarray:
    """To RAS. The step between planes comes from their positions, which also keeps a gantry's tilt."""
    first, affine = planes[0], np.eye(4)
    affine[:3, :2] = first.directions.T * (first.steps or 1)
    affine[:3, 2] = first.normal * (np.nan_to_num(first.thickness or 0) or 1)
    affine[:3, 3] = 0 if first.position is None else first.position
    if len(planes) > 1:
        steps = np.diff(np.array([plane.position for plane in planes]), axis=0)
        affine[:3, 2] = steps.mean(axis=0)
        length = np.linalg.norm(affine[:3, 2])
        if np.abs(steps - affine[:3, 2]).max() > 0.05 * length + min(_ROUNDING, 0.25 * length):
            gaps = np.linalg.norm(steps, axis=1)
            raise ValueError(
                f"the slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart: is a file missing?"
            )
    return LPS @ affine


def _read_box(planes: np.ndarray, dtype: np.dtype, box: Box) -> np.ndarray:
    wanted = planes[box[:2]]
    data = np.empty(shape_of(box), dtype)
    by_file = defaultdict(list)
    for plane, target in zip(wanted.flat, data.reshape(-1, *data.shape[2:]), strict=True):
        by_file[plane.pixels].append((plane, target))
    for pixels, jobs in by_file.items():
        numbers = sorted({plane.frame for plane, _ in jobs})
        try:
            frames = dict(zip(numbers, pixels.decode(numbers), strict=True))
        except (ValueError, RuntimeError, EOFError, StopIteration) as error:
            raise DamagedError(pixels.path, error, "") from error
        for plane, target in jobs:
            stored = frames[plane.frame][plane.tile][box[2:4]]
            if len(box) > 4:  # A palette's colours cannot be cut before they are looked up.
                pixels.values(
                    stored, plane.slope, plane.intercept, whole := np.empty((*stored.shape[:2], 3), dtype)
                )
                target[...] = whole[..., box[4]]
            else:
                pixels.values(stored, plane.slope, plane.intercept, target)
    return data
