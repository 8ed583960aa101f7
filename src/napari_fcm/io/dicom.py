"""DICOM files and series, through SimpleITK."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import itk, lazy
from .image import ImageFile

_SERIES, _SERIES_NUMBER, _INSTANCE, _INSTANCE_NUMBER = "0020|000e", "0020|0011", "0008|0018", "0020|0013"
_ECHO, _POSITION, _CLASS = "0018|0086", "0020|0032", "0008|0016"
_PREAMBLE = 256  # Bytes within which a file states its own class, before it refers to any other file.


@dataclass
class _Slice:
    path: Path
    reader: Any

    @classmethod
    def open(cls, path: Path) -> "_Slice":
        with _naming(path):
            return cls(path, itk.open_file(path, "GDCMImageIO"))

    def plane(self) -> np.ndarray:
        with _naming(self.path):
            return itk.pixels(self.reader)[0]

    def tag(self, key: str) -> str:
        return str(self.reader.GetMetaData(key)).strip(" \0") if self.reader.HasMetaDataKey(key) else ""

    @property
    def volume(self) -> tuple[Any, ...]:
        """What the slices of one volume share. A file of several frames, or with no position, is its own."""
        if self.reader.GetSize()[2] > 1 or not self.tag(_POSITION):
            return (self.path,)
        direction = tuple(np.round(self.reader.GetDirection(), 3))
        return self.tag(_SERIES), self.tag(_ECHO), self.reader.GetSize(), direction

    def resembles(self, path: Path) -> bool:
        """Whether what is left of an unreadable file names this slice's kind of image and its series."""
        try:
            content = path.read_bytes()
        except OSError:
            return False
        kind, series = self.tag(_CLASS).encode(), re.escape(self.tag(_SERIES).encode())
        return bool(series and kind in content[:_PREAMBLE] and re.search(series + rb"(?![\d.])", content))

    @property
    def depth(self) -> float:
        affine = itk.affine_of(self.reader)
        return round(float(affine[:3, 3] @ affine[:3, 2] / np.linalg.norm(affine[:3, 2])), 2)


def group_series(paths: Sequence[Path]) -> list[tuple[str, list[Path]]]:
    """Sort files into volumes: (series number, files). Unreadable files are kept, to be reported."""
    try:
        itk.library()
        itk.file_name(paths[0].parent)
    except (ImportError, ValueError):
        return [("", list(paths))]  # Reading says why, once for the folder.
    volumes: dict[tuple[Any, ...], list[_Slice]] = defaultdict(list)
    alone, unreadable = [], []
    for path in paths:
        try:
            each = _Slice.open(path)
            volumes[each.volume].append(each)
        except ValueError:
            unreadable.append(path)
    found = []
    for slices in volumes.values():
        if len({each.tag(_INSTANCE) for each in slices}) == 1:  # One image, or copies of it.
            alone += [each.path for each in slices]
        else:
            # Without its first or last slice a series would look whole, so a damaged one must fail it.
            damaged = [path for path in unreadable if slices[0].resembles(path)]
            found.append((slices[0].tag(_SERIES_NUMBER), [each.path for each in slices] + damaged))
    claimed = {path for _, files in found for path in files}
    return found + [("", [path]) for path in alone + unreadable if path not in claimed]


def read(paths: Sequence[Path]) -> ImageFile:
    """Slices are stacked by position. Positions that all repeat equally often make a time series."""
    itk.file_name(paths[0])
    slices = [_Slice.open(path) for path in paths]
    first = slices[0].reader
    colour = "S" * (first.GetNumberOfComponents() > 1)
    if len(slices) == 1:
        return itk.located(itk.pixels(first), "ZYX" + colour, itk.affine_of(first))
    if (count := len({each.volume for each in slices})) > 1:
        raise ValueError(f"these DICOM files belong to {count} different volumes")
    lazy.require_room(4 * len(slices) * int(np.prod(first.GetSize())), "this series")
    places: dict[float, list[_Slice]] = defaultdict(list)
    unique = {each.tag(_INSTANCE) or each.path: each for each in slices}.values()
    for each in sorted(unique, key=lambda each: (each.depth, int(each.tag(_INSTANCE_NUMBER) or 0))):
        places[each.depth].append(each)
    if len({len(repeats) for repeats in places.values()}) > 1:
        raise ValueError("the series has more images at some positions than at others: is a file missing?")
    frames = list(zip(*places.values(), strict=True))
    data = np.stack([each.plane() for frame in frames for each in frame])
    affine = _stack_affine(frames[0])
    if len(frames) == 1:
        return itk.located(data, "ZYX" + colour, affine)
    return itk.located(data.reshape(len(frames), -1, *data.shape[1:]), "TZYX" + colour, affine)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name} is truncated, damaged or not an image ({error})") from None


def _stack_affine(slices: Sequence[_Slice]) -> np.ndarray:
    """The step between planes comes from their positions, which also keeps a gantry's tilt."""
    affine = itk.affine_of(slices[0].reader)
    if len(slices) > 1:
        steps = np.diff([itk.affine_of(each.reader)[:3, 3] for each in slices], axis=0)
        affine[:3, 2] = steps.mean(axis=0)
        if np.abs(steps - affine[:3, 2]).max() > 0.05 * np.linalg.norm(affine[:3, 2]):
            gaps = np.linalg.norm(steps, axis=1)
            raise ValueError(
                f"the slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart: is a file missing?"
            )
    return affine
