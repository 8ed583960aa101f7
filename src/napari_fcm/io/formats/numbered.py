"""Joins numbered files, each a plane or a frame, into one image.

The number that counts along an axis is the one after that axis's letter, as in ``well2_t003_z12.tif``, or
else the last number that varies. Files that differ in any other number belong to different images.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..image import UNKNOWN, Axis, ImageFile
from ._query import Box, Query, from_planes
from ._shown import DicomStack
from ._table import split_name

Reader = Callable[[Sequence[Path], Query], ImageFile]

# The words with which acquisition programs say what a number in a name counts.
_WORDS = {"Z": "z|slice|plane", "T": "t|tp|time|frame", "C": "c|ch|channel|w"}


@dataclass(frozen=True)
class NumberedFiles:
    """The files of one image, by their numbers. `stem` is what their names share."""

    stem: str
    files: dict[tuple[int, ...], Path]


def find_runs(paths: Sequence[Path], letters: str) -> list[NumberedFiles]:
    """Sort files into images, each numbered along the axes `letters`. Any other file is one image.

    Examples
    --------
    >>> names = ["a1_t2_c0.tif", "a1_t10_c0.tif", "a1_t2_c1.tif", "a1_t10_c1.tif"]
    >>> [(run.stem, list(run.files)) for run in find_runs([Path(name) for name in names], "T")]
    [('a1_c0', [(2,), (10,)]), ('a1_c1', [(2,), (10,)])]
    """
    if not re.fullmatch("[TZC]+", letters) or len(set(letters)) < len(letters):
        raise ValueError(f"stack must be one or more of the letters T, Z and C, not {letters!r}")
    families: dict[tuple[object, ...], list[tuple[list[str], Path]]] = defaultdict(list)
    for path in paths:
        stem, extension = split_name(path)
        parts = re.split(r"([0-9]+)", stem)  # Words at the even places, and numbers at the odd ones.
        families[path.parent, extension, *parts[::2]].append((parts, path))
    runs = []
    for family in families.values():
        counters = _counters([parts for parts, _ in family], letters)
        found: dict[tuple[str, ...], dict[tuple[int, ...], Path]] = defaultdict(dict)
        for parts, path in family:
            rest = tuple(_without(parts, counters))
            numbers = tuple(int(parts[place]) for place in counters)
            if (twin := found[rest].setdefault(numbers, path)) != path:
                raise ValueError(f"{twin.name} and {path.name} have the same number")
        for rest, files in found.items():
            first = next(iter(files.values()))
            stem = "".join(rest).strip("_-. ") or first.resolve().parent.name
            runs.append(
                NumberedFiles(stem if len(files) > 1 else split_name(first)[0], dict(sorted(files.items())))
            )
    return runs


def _label(word: str) -> re.Match[str] | None:
    """The axis that a name gives to the number after `word`, as the match's `lastgroup`."""
    options = "|".join(f"(?P<{letter}>{words})" for letter, words in _WORDS.items())
    return re.search(rf"(?<![a-z])(?:{options})[_=-]?$", word, re.IGNORECASE)


def _counters(names: Sequence[Sequence[str]], letters: str) -> list[int]:
    """For each axis, the index of the part of the names that holds its number."""
    varying = [i for i in range(1, len(names[0]), 2) if len({int(parts[i]) for parts in names}) > 1]
    labels = {i: (match := _label(names[0][i - 1])) and match.lastgroup for i in varying}
    own = {label: i for i, label in labels.items() if label and label in letters}
    lacking = [letter for letter in letters if letter not in own]
    # With as many numbers as axes, `letters` decides, whatever letters the names have.
    free = [i for i in varying if i not in own.values() and (not labels[i] or len(varying) == len(letters))]
    if len(free) < len(lacking):
        return []
    own |= zip(lacking, free[len(free) - len(lacking) :], strict=True)
    return [own[letter] for letter in letters]


def _without(parts: Sequence[str], counters: Sequence[int]) -> list[str]:
    rest = list(parts)
    for place in counters:
        label = _label(rest[place - 1])
        rest[place - 1 : place + 1] = rest[place - 1][: label.start() if label else None].rstrip("_-. "), ""
    return rest


def read(paths: Sequence[Path], letters: str, query: Query, read_one: Reader) -> ImageFile:
    letters = letters.upper()
    runs = find_runs(paths, letters)
    runs = [run for run in runs if len(run.files) > 1] or runs
    if len(runs) != 1:
        found = ", ".join(run.stem for run in runs[:5]) or "no image"
        raise ValueError(f"these files make {len(runs)} stacks along {letters}, and not one: {found}")
    files, single = runs[0].files, replace(query, axes=None)
    first = read_one([next(iter(files.values()))], single)
    if len(files) == 1:
        return first
    numbers = [sorted(set(each)) for each in zip(*files, strict=True)]
    if len(files) != math.prod(map(len, numbers)):
        lost = next(place for place in itertools.product(*numbers) if place not in files)
        raise ValueError(f"the file for {', '.join(map('{} {}'.format, letters, lost))} is missing")
    notes = list(first.notes)
    for letter, each in zip(letters, numbers, strict=True):
        if letter != "C" and len(set(gaps := np.diff(each).tolist())) > 1:
            at = gaps.index(max(gaps))
            problem = f"the files' numbers jump from {each[at]} to {each[at + 1]}"
            if letter == "Z":
                raise ValueError(f"{problem}: is a plane missing?")
            notes.append(f"{problem}, and the frames are counted without that gap")
    # A file may have the new axis already, one sample long, as a DICOM-like slice has.
    named = first.axes if UNKNOWN in first.letters else first.letters
    kept = [i for i, letter in enumerate(named) if letter not in letters or first.data.shape[i] > 1]
    if clash := set(letters) & {named[i] for i in kept} - {"T"}:
        raise ValueError(f"each file has a {clash.pop()} axis already")
    shape, lengths = tuple(first.data.shape[i] for i in kept), tuple(map(len, numbers))
    grid = np.array([path.absolute() for path in files.values()], object).reshape(lengths)
    reader = partial(
        _read_box, read_one, replace(single, lazy=False), grid, first.data.shape, shape, first.data.dtype
    )
    data = query.pixels(reader, lengths + shape, first.data.dtype, shape)
    own = {axis.letter: axis for axis in first.dims if axis.letter in letters and axis.letter != "T"}
    dims = (*(own.get(a, Axis(a)) for a in letters), *(replace(first.dims[i], letter=named[i]) for i in kept))
    names = () if "C" in letters else first.channel_names
    header = None if isinstance(first.header, DicomStack) else first.header  # That describes one file only.
    return ImageFile(data, dims, first.affine, header, channel_names=names, notes=tuple(notes))


def _read_box(
    read_one: Reader,
    query: Query,
    paths: np.ndarray,
    stored: tuple[int, ...],
    shape: tuple[int, ...],
    dtype: np.dtype,
    box: Box,
) -> np.ndarray:
    def plane(place: tuple[int, ...]) -> np.ndarray:
        data = read_one([paths[place]], query).data
        if (data.shape, data.dtype.name) != (stored, dtype.name):
            raise ValueError(
                f"{paths[place].name} is {data.dtype.name} {data.shape}, "
                f"and {paths.flat[0].name} is {dtype.name} {stored}"
            )
        return np.asarray(data).reshape(shape)

    return from_planes(box, paths.ndim, dtype, plane)
