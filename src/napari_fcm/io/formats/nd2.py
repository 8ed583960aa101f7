"""Nikon ND2, through nd2."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from ..image import Axis, ImageFile
from ._axes import places
from ._query import ANY_RATIO, Box, Query, from_planes, require_stored

_IN_FRAME = "CYXS"


def _series(file: Any) -> list[tuple[str, dict[int, int]]]:
    apart = {
        axis: "position" if a == "P" else "loop" for axis, a in enumerate(file.sizes) if a not in "TZCYXS"
    }
    found = places(file.shape, apart)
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
        require_stored(math.prod(shape) * dtype.itemsize, path.stat().st_size, ANY_RATIO if packed else 1)
        channels = [] if file.is_legacy else file.metadata.channels or []
        # An axis that is not calibrated has a step of 1.
        calibrated = (
            channels[0].volume.axesCalibrated if channels else [step != 1 for step in file.voxel_size()]
        )
        steps = {
            a: step for a, step, known in zip("XYZ", file.voxel_size(), calibrated, strict=True) if known
        }
        stamps = _stamps(file, letters, loops, at) if "T" in letters and channels else ()
    data = query.pixels(
        partial(_read_box, path.absolute(), shape, len(loops)), shape, dtype, shape[len(loops) :], at
    )
    interval = (stamps[-1] - stamps[0]) / (len(stamps) - 1) if len(stamps) > 1 else None
    dims = tuple(
        Axis.of(a, interval, "s") if a == "T" else Axis.of(a, steps.get(a), "µm")
        for axis, a in enumerate(letters)
        if axis not in at
    )
    return ImageFile(
        data, dims, channel_names=tuple(each.channel.name for each in channels), time_stamps=stamps
    )


def _stamps(file: Any, letters: str, loops: tuple[int, ...], at: dict[int, int]) -> tuple[float, ...]:
    place = tuple(slice(None) if letters[axis] == "T" else at.get(axis, 0) for axis in range(len(loops)))
    frames = np.arange(math.prod(loops)).reshape(loops)[place].tolist()
    return tuple(file.frame_metadata(frame).channels[0].time.relativeTimeMs / 1e3 for frame in frames)


def _read_box(path: Path, shape: tuple[int, ...], n_loops: int, box: Box) -> np.ndarray:
    with nd2.ND2File(path) as file:

        def frame(place: tuple[int, ...]) -> np.ndarray:
            return file.read_frame(np.ravel_multi_index(place, shape[:n_loops]) if place else 0).reshape(
                shape[n_loops:]
            )

        return from_planes(box, n_loops, file.dtype, frame)
