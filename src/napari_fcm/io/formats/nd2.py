"""Nikon ND2, through nd2. Colour is stored as blue, green and red, and nd2 gives it in that order."""

import math
from functools import partial
from pathlib import Path
from typing import cast

import nd2
import numpy as np

from ..image import Axis, ImageFile
from ..quiet import quietly
from ._axes import split_series
from ._query import ANY_RATIO, Box, Query, check_stored_size, from_planes

_IN_FRAME = "CYXS"


def _series(file: nd2.ND2File) -> list[tuple[str, dict[int, int]]]:
    series_axes = {
        axis: "position" if a == "P" else "loop" for axis, a in enumerate(file.sizes) if a not in "TZCYXS"
    }
    found = split_series(file.shape, series_axes)
    points = [
        point.name for loop in file.experiment if loop.type == "XYPosLoop" for point in loop.parameters.points
    ]
    if len(points) == len(found):
        return [(own or name, at) for own, (name, at) in zip(points, found, strict=True)]
    return found


def list_series(path: Path) -> list[str]:
    with nd2.ND2File(path) as file:
        return [name for name, _ in _series(file)]


def read(path: Path, query: Query) -> ImageFile:
    with nd2.ND2File(path) as file:
        series = _series(file)
        at = series[query.choose([name for name, _ in series])][1]
        letters, shape, dtype = "".join(file.sizes), tuple(file.shape), file.dtype
        loops = shape[: len(letters.rstrip(_IN_FRAME))]
        if (count := file.attributes.sequenceCount) < math.prod(loops):  # nd2 would give zeros for the rest.
            raise ValueError(f"it holds {count} of {math.prod(loops)} frames: was its acquisition cut short?")
        packed = file.is_legacy or file.attributes.compressionType in ("lossless", "lossy")
        check_stored_size(math.prod(shape) * dtype.itemsize, path.stat().st_size, ANY_RATIO if packed else 1)
        channels = [] if file.is_legacy else file.metadata.channels or []
        # An axis that is not calibrated has a step of 1.
        calibrated = (
            channels[0].volume.axesCalibrated if channels else [step != 1 for step in file.voxel_size()]
        )
        kinds = channels[0].volume.axesInterpretation if channels else ["distance"] * 3
        steps = {
            a: step
            for a, step, known, kind in zip("XYZ", file.voxel_size(), calibrated, kinds, strict=True)
            if known and kind == "distance"  # In a line scan, Y is time.
        }
        stamps = _stamps(file, letters, loops, at) if "T" in letters and channels else ()
        interval = None if stamps else _planned_interval(file)
        blue_first = "S" in letters and not file.is_legacy
    reader = partial(_read_box, path.absolute(), shape, len(loops), blue_first)
    data = query.pixels(reader, shape, dtype, shape[len(loops) :], at)
    dims = tuple(
        Axis.of(a, interval, "s") if a == "T" else Axis.of(a, steps.get(a), "µm")
        for axis, a in enumerate(letters)
        if axis not in at
    )
    return ImageFile(
        data, dims, channel_names=tuple(each.channel.name for each in channels), time_stamps=stamps
    )


def _stamps(file: nd2.ND2File, letters: str, loops: tuple[int, ...], at: dict[int, int]) -> tuple[float, ...]:
    """Each time point's stamp in seconds, or nothing if the file has no table of them."""
    place = tuple(slice(None) if letters[axis] == "T" else at.get(axis, 0) for axis in range(len(loops)))
    frames = np.arange(math.prod(loops)).reshape(loops)[place].tolist()
    try:
        with quietly():
            about = (cast(nd2.structures.FrameMetadata, file.frame_metadata(frame)) for frame in frames)
            return tuple(each.channels[0].time.relativeTimeMs / 1e3 for each in about)
    except IndexError:
        return ()


def _planned_interval(file: nd2.ND2File) -> float | None:
    return next((loop.parameters.periodMs / 1e3 for loop in file.experiment if loop.type == "TimeLoop"), None)


def _read_box(path: Path, shape: tuple[int, ...], n_loops: int, blue_first: bool, box: Box) -> np.ndarray:
    with nd2.ND2File(path) as file:

        def frame(place: tuple[int, ...]) -> np.ndarray:
            index = np.ravel_multi_index(place, shape[:n_loops]) if place else 0
            stored = file.read_frame(index).reshape(shape[n_loops:])
            return stored[..., ::-1] if blue_first else stored

        return from_planes(box, n_loops, file.dtype, frame)
