"""How ImageJ and QuPath show a file, where that is not how `read_image` gives it.

Outlines and TIFFs that are written for those programs must lie on the image as they show it:

- Both ignore the orientation tag of a TIFF, a JPEG or a PNG.
- Both show DICOM as one stack of pictures, by instance number and then by frame. They do not sort slices by
  position, separate the time points, or cut a Siemens mosaic into its slices.
- Fiji's Analyze reader, which opens every `.hdr` and `.img` pair, turns each plane upside down.
  Bio-Formats, which QuPath uses, does not.

MRC needs nothing here, because it is read the way that both programs show it.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..image import ImageFile
from ..quiet import quietly
from ._orientation import Orientation
from ._table import identify, is_dicom

Program = Literal["imagej", "qupath"]


class DicomFile(NamedTuple):
    path: Path
    instance_number: int
    n_frames: int


@dataclass(frozen=True, eq=False)
class DicomStack:
    """The header of a DICOM image: where each of its planes is stored.

    Attributes
    ----------
    series : str
        The series' UID.
    files : tuple of DicomFile
    planes : (T, Z, 4) ndarray
        Each plane's index in `files`, its frame in that file, and the x and y of its corner in that frame.
    """

    series: str
    files: tuple[DicomFile, ...]
    planes: np.ndarray

    def positions(self) -> np.ndarray:
        """Each plane's index in the stack, which also holds the other echoes of the series in its folder."""
        files = {*self.files, *(self._others() if len(self.files) > 1 else ())}
        starts, count = {}, 0
        for file in sorted(files, key=_stack_order):
            starts[file], count = count, count + file.n_frames
        return np.array([starts[file] for file in self.files])[self.planes[..., 0]] + self.planes[..., 1]

    def _others(self) -> Iterator[DicomFile]:
        import pydicom

        own = {file.path for file in self.files}
        for path in self.files[0].path.parent.glob("[!.]*"):
            if path in own or not is_dicom(identify(path)):
                continue
            try:
                with quietly():
                    tags = pydicom.dcmread(path, stop_before_pixels=True, force=True)
                    if tags.get("SeriesInstanceUID") == self.series and "Rows" in tags:
                        number, n_frames = tags.get("InstanceNumber") or 0, tags.get("NumberOfFrames") or 1
                        yield DicomFile(path, int(number), int(n_frames))
            except Exception:  # ImageJ also leaves out a file that it cannot read.
                continue


def _stack_order(file: DicomFile) -> tuple[int, str]:
    """Where instance numbers are equal or missing, ImageJ sorts by name, with 2 before 10."""
    return file.instance_number, re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.path.name)


class Shown(NamedTuple):
    """An array as a program shows its source.

    Attributes
    ----------
    image : ImageFile
        With each plane flipped or rotated as the program shows it.
    places : (frames, planes, 4) ndarray
        For each frame and plane of the image: the program's t and z, and the x and y of the plane's corner.
    """

    image: ImageFile
    places: np.ndarray


def as_shown(labels: ImageFile, program: Program) -> Shown:
    """Put labels on a file's grid, from `ImageFile.like`, in the order in which a program shows that file."""
    if isinstance(labels.header, Orientation):
        labels = labels.header.undone(labels)
    elif program == "imagej" and _is_analyze(labels):
        labels = _reversed(labels, "Y")
    # The program goes by the file's axes, also where the user gave them another meaning.
    lengths = [1 if letter in "YX" else n for letter, n in zip(labels.axes, labels.data.shape, strict=True)]
    t, z = (_index_along(labels.letters, lengths, letter) for letter in "TZ")
    places = np.stack([t, z, 0 * t, 0 * t], axis=-1)
    if isinstance(stack := labels.header, DicomStack):
        positions = stack.positions()[t, z, None]
        places = np.concatenate([0 * positions, positions, stack.planes[t, z, 2:]], axis=-1)
    depth = dict(zip(labels.axes, lengths, strict=True)).get("Z", 1)
    if "Z" in labels.axes:
        places = np.moveaxis(places, labels.axes.index("Z"), -2)
    return Shown(labels, places.reshape(-1, depth, 4))


def _index_along(letters: str, lengths: list[int], letter: str) -> np.ndarray:
    """At each place of an array of shape `lengths`, a count along the axes that are called `letter`."""
    shape = [n if own == letter else 1 for own, n in zip(letters, lengths, strict=True)]
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), lengths)


def reversed_as_in_imagej(image: ImageFile, source: ImageFile) -> ImageFile:
    """Reverse the axes along which ImageJ shows a scan backwards, for a TIFF to or from ImageJ."""
    if _is_analyze(source):
        return _reversed(image, "Y")
    if isinstance(source.header, DicomStack) and _slice_directions(source.header) == {-1}:
        return _reversed(image, "Z")
    return image


def is_in_another_order(source: ImageFile) -> bool:
    """Whether ImageJ shows a scan's slices in an order that is neither ours nor its reverse."""
    return isinstance(source.header, DicomStack) and {-1, 1} <= _slice_directions(source.header)


def _slice_directions(stack: DicomStack) -> set[int]:
    return set(np.sign(np.diff(stack.positions()[0])).tolist()) - {0}  # A thick slice is repeated.


def _is_analyze(image: ImageFile) -> bool:
    """Of nibabel's headers, those of a pair of files have this field and do not say that they are single."""
    return "sizeof_hdr" in getattr(image.header, "keys", list)() and not getattr(image.header, "is_single", 0)


def _reversed(image: ImageFile, letter: str) -> ImageFile:
    index = tuple(slice(None, None, -1 if own == letter else 1) for own in image.letters)
    return replace(image, data=image.data[index])
