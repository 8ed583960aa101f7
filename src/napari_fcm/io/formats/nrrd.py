"""NRRD, with attached or detached data, through pynrrd.

Steps come from the space directions, or else from the spacings. They are converted to mm if the file names a
unit of length, and are taken to be in mm if it names only an anatomical space.
"""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...engine import units
from ...engine.types import Array
from ..image import CHANNELS, LPS, SPATIAL, UNKNOWN, Axis, ImageFile
from ._axes import letter_of, whole_affine
from ._flat import contiguous_pixels, data_files
from ._query import ANY_RATIO, DEFLATE_RATIO, Box, Query, check_stored_size

_RATIOS = {
    "raw": 1,
    "gz": DEFLATE_RATIO,
    "gzip": DEFLATE_RATIO,
    "bz2": 2**9 * ANY_RATIO,
    "bzip2": 2**9 * ANY_RATIO,
}
_KINDS = {"domain": UNKNOWN, "???": UNKNOWN, "none": UNKNOWN, "space": "X", "time": "T"}
_KINDS |= {"rgb-color": "S", "rgba-color": "S", "stub": "T", "scalar": "T"}


def _header(path: Path) -> tuple[dict[str, Any], list[Path], int]:
    """The header's fields, the files of the data, and where in them it starts."""
    lines = []
    with path.open("rb") as file:
        # Decoded here, because pynrrd drops the µ of µm. It also knows of only one data file.
        while line := file.readline(2**24).decode(errors="replace").rstrip():
            lines.append(line.replace("\N{REPLACEMENT CHARACTER}m", "µm"))
        offset = file.tell()
    end = next((i + 1 for i, line in enumerate(lines) if re.match(r"data ?file: *LIST", line)), len(lines))
    header = nrrd.read_header(lines[:end] or [""])
    name = header.pop("data file", None) or header.pop("datafile", None)
    if name is None:
        return header, [path], offset
    return header, data_files(path.parent, name, lines[end:]), 0


def list_files(path: Path) -> list[Path]:
    return [path, *_header(path)[1]]


def read(path: Path, query: Query) -> ImageFile:
    header, files, offset = _header(path)
    shape, dtype = tuple(map(int, header["sizes"][::-1])), nrrd.reader._determine_datatype(header)
    claimed, stored = math.prod(shape) * dtype.itemsize, sum(file.stat().st_size - offset for file in files)
    check_stored_size(claimed, stored, _RATIOS.get(header["encoding"], dtype.itemsize))
    files = [file.absolute() for file in files]
    packed = header["encoding"] in ("gz", "gzip")
    skips = any(header.get(key) for key in ("byte skip", "byteskip", "line skip", "lineskip"))
    if (packed or header["encoding"] == "raw") and len(files) == 1 and not skips:
        data = contiguous_pixels(
            query, files[0], 0 if packed else offset, shape, dtype, offset if packed else None
        )
    else:
        data = query.pixels(partial(_decode, header, files, offset), shape, dtype)
    image = _with_geometry(data, header)
    # Channels go last, wherever the file has them.
    return image.transposed(sorted(range(data.ndim), key=lambda axis: image.letters[axis] in CHANNELS))


def _decode(header: dict[str, Any], files: list[Path], offset: int, box: Box) -> np.ndarray:
    part = header | {"dimension": 1, "sizes": np.array([math.prod(header["sizes"].tolist()) // len(files)])}
    parts = []
    for path in files:
        with path.open("rb") as file:
            file.seek(offset)
            parts.append(nrrd.read_data(part, file))
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(header["sizes"][::-1])[box]


def _field(header: dict[str, Any], name: str, default: Any = None) -> list[Any]:
    """A field that has a value for each axis, from the fastest."""
    values = header.get(name, header.get(name.replace(" ", "")))
    return [default] * header["dimension"] if values is None else list(values)


def _directions(header: dict[str, Any]) -> list[np.ndarray | None]:
    found = [None if each is None else np.asarray(each, float) for each in _field(header, "space directions")]
    return [each if each is not None and np.isfinite(each).all() and each.any() else None for each in found]


def _letters(header: dict[str, Any]) -> str:
    """The axes' letters, from the fastest. Every kind of axis but space and time is read as channels."""
    directions, found = _directions(header), []
    fields = _field(header, "kinds", "none"), _field(header, "labels"), _field(header, "units"), directions
    for kind, label, unit, direction in zip(*fields, strict=True):
        letter, named = _KINDS.get(kind.lower(), "C"), letter_of(label)
        if units.is_time(units.symbol(unit)) or (named == "T" and letter in ("C", UNKNOWN)):
            letter = "T"
        elif direction is not None and letter in ("X", UNKNOWN):
            letter = "X" if direction[:3].any() else "T"
        elif letter == UNKNOWN and named in ("C", "S"):
            letter = named
        elif letter == UNKNOWN and not any(each is not None for each in directions):
            letter = "X"
        found.append(letter)
    spatial = iter("XYZ")
    letters = "".join(next(spatial, UNKNOWN) if letter == "X" else letter for letter in found)
    return letters.replace(UNKNOWN, "T") if letters.count(UNKNOWN) == 1 and "Z" in letters else letters


def _with_geometry(data: Array, header: dict[str, Any]) -> ImageFile:
    letters, directions = _letters(header), _directions(header)
    space_units = [*header.get("space units", []), None, None, None, None]
    own = [
        Axis.of(letter, step, unit, start if np.isfinite(start) else 0)
        for letter, step, unit, start in zip(
            letters,
            _field(header, "spacings"),
            _field(header, "units"),
            _field(header, "axis mins", 0),
            strict=True,
        )
    ]
    time = next((axis for axis in own if axis.letter == "T"), None)
    affine, space = np.eye(4), header.get("space", "").lower()
    placed = [(letter, each) for letter, each in zip(letters, directions, strict=True) if each is not None]
    if placed:
        for letter, direction in placed:
            if letter in SPATIAL:
                affine[: len(direction[:3]), "XYZ".index(letter)] = direction[:3]
            elif letter == "T" and len(direction) > 3:
                time = Axis.of("T", direction[3], space_units[3])
        if "Z" not in letters and (normal := np.cross(affine[:3, 0], affine[:3, 1])).any():
            affine[:3, 2] = normal / np.linalg.norm(normal)
        origin = np.nan_to_num(header.get("space origin", [0.0])[:3])
        affine[: len(origin), 3] = origin
        # An anatomical space is in mm unless it says otherwise, as in ITK and 3D Slicer.
        default = "mm" if re.match("left|right|ras|las|lps|scanner", space) else None
        given = [units.symbol(unit) or default for unit in space_units[: min(3, len(placed[0][1]))]]
    else:
        spatial = [axis for axis in own if axis.letter in SPATIAL]
        for index, axis in enumerate(spatial):
            affine[index, [index, 3]] = axis.step or 1, axis.origin
        given = [axis.unit for axis in spatial]
    unit = "mm" if all(map(units.is_length, given)) else given[0]
    alike = all(units.convertible(each, unit) for each in given)
    if alike:
        affine[: len(given)] *= [[units.factor(each, unit)] for each in given]
    # ITK takes a space that is not anatomical for LPS.
    signs = [1 if re.match("right|ras", space) else -1, 1 if re.match(".*anterior|.as", space) else -1, 1, 1]
    image = ImageFile.located(data, letters[::-1], np.diag(signs) @ affine, unit, time)
    with_step = dict(placed) or {axis.letter for axis in own if axis.step}
    stated = all(letter in with_step for letter in letters if letter in SPATIAL)
    if alike and stated and (unit or {axis.step for axis in image.dims if axis.letter in SPATIAL} != {1}):
        return image
    return image.without_steps()


def write(path: Path, image: ImageFile) -> None:
    image = image.ordered("TZYXCSQ")
    letters = image.letters[::-1]
    if not re.fullmatch("[CS]?XYZ?", letters):
        raise ValueError(f"NRRD is written for 2-D and 3-D images, not {image.letters}: use .nii.gz")
    affine, unit = whole_affine(image)
    n = 3 if "Z" in letters or affine[2, [0, 1, 3]].any() else 2
    if units.is_length(unit):
        affine, unit = affine * units.factor(unit, "mm"), "mm"
    placed = (LPS @ affine)[:n]
    kinds = {"C": "vector", "S": "RGB-color" if image.data.shape[-1] == 3 else "RGBA-color"}
    header = {
        "kinds": [kinds.get(letter, "domain") for letter in letters],
        "space directions": [
            placed[:, "XYZ".index(a)] if a in SPATIAL else np.full(n, np.nan) for a in letters
        ],
        "space origin": placed[:, 3],
    }
    header |= {"space": "left-posterior-superior"} if n == 3 and unit == "mm" else {"space dimension": n}
    if unit:
        header["space units"] = [unit] * n
    dtype = {"bool": np.uint8, "float16": np.float32}.get(
        image.data.dtype.name, image.data.dtype.newbyteorder("=")
    )
    nrrd.write(str(path), np.asarray(image.data, dtype), header, compression_level=2, index_order="C")
