"""Olympus FluoView's OIB and OIF, through oiffile. Each plane is a TIFF whose name gives its indices."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import oiffile

from ..image import Axis, ImageFile
from ._axes import split_series, with_one_channel_axis
from ._query import Box, Query, from_planes

_LETTERS = {letter: letter for letter in "TZYXC"} | {"L": "C"}


def list_files(path: Path) -> list[Path]:
    folder = path.with_name(path.name + ".files")
    return [path, folder] if folder.is_dir() else [path]


def _planes(file: Any) -> tuple[str, np.ndarray]:
    """The axes along which there are several planes, and the planes' names along them."""
    names = {}
    for name in file.series[0]:
        stem = re.split(r"[/\\]", name)[-1].rpartition(".")[0]
        names[tuple(sorted(re.findall(r"([A-Z])(\d+)", stem), key=lambda each: "TCLZ".find(each[0])))] = name
    letters = "".join(letter for letter, _ in next(iter(names)))
    shape = [len({place[axis] for place in names}) for axis in range(len(letters))]
    wanted = math.prod(n for letter, n in zip(file.axes, file.shape, strict=True) if letter in letters)
    if len(names) < max(math.prod(shape), wanted):
        raise ValueError("some of its planes are missing: is it truncated, or was its acquisition cut short?")
    ordered = sorted(names, key=lambda place: [int(number) for _, number in place])
    planes = np.array([names[place] for place in ordered], object).reshape([n for n in shape if n > 1])
    return "".join(letter for letter, n in zip(letters, shape, strict=True) if n > 1), planes


def _series(letters: str, planes: np.ndarray) -> list[tuple[str, dict[int, int]]]:
    return split_series(
        planes.shape,
        {i: "angle" if a == "A" else "point" for i, a in enumerate(letters) if a not in _LETTERS},
    )


def list_series(path: Path) -> list[str]:
    with oiffile.OifFile(path) as file:
        return [name for name, _ in _series(*_planes(file))]


def read(path: Path, query: Query) -> ImageFile:
    with oiffile.OifFile(path) as file:
        letters, planes = _planes(file)
        first, settings = file.asarray(planes.flat[0]), file.mainfile
        letters += file.axes[-2:]
    series = _series(letters[:-2], planes)
    at = series[query.choose([name for name, _ in series])][1]
    shape = planes.shape + first.shape
    data = query.pixels(
        partial(_read_box, path.absolute(), planes, first.dtype), shape, first.dtype, first.shape, at
    )
    axes = {
        each["AxisCode"]: each
        for key, each in settings.items()
        if re.fullmatch(r"Axis \d Parameters Common", key)
    }
    dims = tuple(_axis(_LETTERS[a], axes[a]) for axis, a in enumerate(letters) if axis not in at)
    channels = [each for key, each in settings.items() if re.fullmatch(r"Channel \d+ Parameters", key)]
    dyes = [
        each["DyeName"] if each.get("DyeName") not in (None, "", "None", "(null)") else each.get("CH Name")
        for each in channels
    ]
    return with_one_channel_axis(
        ImageFile(data, dims), [dyes if a == "C" else [] for a in letters if a in "CL"] or [dyes]
    )


def _axis(letter: str, about: dict[str, Any]) -> Axis:
    """The positions are those of the first sample and the last."""
    step = (float(about["EndPosition"]) - float(about["StartPosition"])) / max(int(about["MaxSize"]) - 1, 1)
    return Axis.of(letter, step or about.get("Interval"), about.get("PixUnit"))


def _read_box(path: Path, planes: np.ndarray, dtype: np.dtype, box: Box) -> np.ndarray:
    with oiffile.OifFile(path) as file:
        return from_planes(box, planes.ndim, dtype, lambda place: file.asarray(planes[place]))
