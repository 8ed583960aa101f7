"""An array with what its file says about it: axes, calibration and position."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..engine import units
from ..engine.arrays import LPS as LPS
from ..engine.arrays import resolve_axes, states_orientation, voxel_steps
from ..engine.image import Image
from ..engine.messages import Message, Remedy
from ..engine.types import Array, ArrayLike, LazyArray

SPATIAL = "ZYX"
CHANNELS = "CS"
UNKNOWN = "Q"


class AmbiguousFileError(ValueError):
    """The file can be read in several ways. `option` is the argument that settles it."""

    def __init__(self, problem: str, option: str, example: str) -> None:
        super().__init__(Message(problem, Remedy(option, example=example)))
        self.problem = problem


@dataclass(frozen=True)
class Axis:
    """One axis as a file stores it.

    Attributes
    ----------
    letter : str
        One of ``TZYXC``, ``S`` for RGB or RGBA samples, or ``Q`` if the file does not say.
    step : float, optional
        The distance or time between samples, in `unit`.
    origin : float
        The first sample's position, in `unit`.
    descending : bool
        Whether positions fall from there, as with a negative scale in OME-Zarr.
    """

    letter: str
    step: float | None = None
    unit: str | None = None
    origin: float = 0.0
    descending: bool = False

    @classmethod
    def of(
        cls, letter: str, step: float | str | None = None, unit: str | None = None, origin: float = 0.0
    ) -> "Axis":
        """An axis from a file's own words. Files write 0 or NaN for a step that they do not know."""
        if step is None or letter in CHANNELS or not 0 < abs(float(step)) < math.inf:
            return cls(letter)
        unit, factor = units.usual(unit)
        if letter in SPATIAL and units.is_time(unit):  # As in a kymograph.
            return cls(letter)
        return cls(letter, abs(float(step)) * factor, unit, float(origin) * factor)


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image and its geometry.

    Attributes
    ----------
    data : ndarray or dask array
        In the order in which the format's library gives it. Lazy for OME-Zarr and for very large files.
    dims : tuple of Axis
        The axes as stored.
    affine : (4, 4) ndarray, optional
        From the stored X, Y and Z indices to RAS coordinates, for the formats of medical imaging.
    header : object, optional
        What else the format needs in order to write a file like this one.
    meaning : str, optional
        Axes that the user gave in place of the stored ones.
    readings : tuple of str
        If not empty, the axes are as likely to be any of these, so the user must say.
    channel_names : tuple of str
        A different name for each channel, or none if the file names none.
    time_stamps : tuple of float
        When each frame was taken, in seconds, if the file says. See `frame_times`.
    levels : tuple of dask array
        A pyramid's coarser levels, finest first, if the image was read with ``lazy=True``.
    notes : tuple of str
        What a user must be told about the way in which the file was read.
    kind : {"image", "labels", "memberships"}
        What the values are. Some formats record it, so that viewers show them suitably.
    modality : str
        DICOM's name for the kind of scan, such as ``"CT"``, if the file says.
    """

    data: ArrayLike
    dims: tuple[Axis, ...]
    affine: np.ndarray | None = None
    header: Any = None
    meaning: str | None = None
    readings: tuple[str, ...] = ()
    channel_names: tuple[str, ...] = ()
    time_stamps: tuple[float, ...] = ()
    levels: tuple[LazyArray, ...] = ()
    notes: tuple[str, ...] = ()
    kind: Literal["image", "labels", "memberships"] = "image"
    modality: str = ""

    @classmethod
    def plain(cls, data: Array, letters: str) -> "ImageFile":
        """An image with no calibration."""
        return cls(data, tuple(map(Axis, letters)))

    @classmethod
    def located(
        cls, data: Array, letters: str, affine: np.ndarray, unit: str | None, time: Axis | None = None
    ) -> "ImageFile":
        """An image whose steps follow from its affine."""
        steps = voxel_steps(affine)
        dims = (time if time and a == time.letter else Axis.of(a, steps.get(a), unit) for a in letters)
        return cls(data, tuple(dims), affine)

    @property
    def letters(self) -> str:
        """The stored axes."""
        return "".join(axis.letter for axis in self.dims)

    @property
    def axes(self) -> str:
        """The `axes` to give to the engine. A grey stack that does not say what its pages are is ZYX."""
        if self.meaning:
            return self.meaning
        shape = self.data.shape
        letters = "".join(
            "T" if letter == UNKNOWN and length == 1 else letter
            for letter, length in zip(self.letters, shape, strict=True)
        )
        if self.readings:
            problem = f"the file does not say whether its shape {shape} is {' or '.join(self.readings)}"
            raise AmbiguousFileError(problem, "axes", self.readings[0])
        if letters.strip("T") == "QYX":
            return letters.replace(UNKNOWN, "Z")
        if set(letters) == {UNKNOWN} or set(self.letters) == {UNKNOWN}:
            if sum(length > 1 for length in shape) <= 3:
                return resolve_axes(shape).replace("C", "S")
            example = "TCZYX"[-len(shape) :].rjust(len(shape), "T")
        elif UNKNOWN in letters or {"C", "S"} <= set(letters):
            example = letters.replace(UNKNOWN, "T").replace("C", "T" if "S" in letters else "C")
        else:
            return letters
        problem = f"the file does not say what the axes of its shape {shape} are"
        raise AmbiguousFileError(problem, "axes", example)

    @property
    def label_axes(self) -> str:
        return "".join(letter for letter in self.axes if letter not in CHANNELS)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """One step in `unit` for each spatial axis, in the order of `axes`. None unless all are known."""
        unit, steps = self._unit(), []
        for axis, length in self._spatial():
            if axis.step and units.convertible(axis.unit, unit) and not units.is_time(unit):
                steps.append(axis.step * units.factor(axis.unit, unit))
            elif length > 1:
                return None
            else:
                steps.append(1.0)
        return tuple(steps)

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`."""
        return self._unit() if self.spacing else None

    @property
    def frame_times(self) -> tuple[float, ...] | None:
        """Each frame's time in seconds since the first: from its time stamp, or else from the interval."""
        frames = [index for index, letter in enumerate(self.axes) if letter == "T"]
        if len(frames) != 1 or (axis := self.dims[frames[0]]).letter != "T":
            return None
        count = self.data.shape[frames[0]]
        if len(self.time_stamps) == count:
            return tuple(stamp - self.time_stamps[0] for stamp in self.time_stamps)
        if axis.step and units.is_time(axis.unit):
            return tuple(index * axis.step * units.factor(axis.unit, "s") for index in range(count))
        return None

    @property
    def orientation(self) -> np.ndarray | None:
        """The affine, if the file says how it lies in the scanner and its axes keep their stored meaning."""
        stored, meant = (
            [a for a in axes if a in SPATIAL] for axes in (self.letters, self.meaning or self.letters)
        )
        return self.affine if stored == meant and states_orientation(self.header) else None

    def to_image(self, axes: str | None = None) -> Image:
        """The engine's record of this image, with its axes, spacing, unit, channel names and times."""
        file = self if axes is None else self.with_axes(axes)
        names = file.channel_names if "C" in file.axes or len(file.channel_names) == 1 else ()
        image = Image(file.data, file.axes, file.spacing, names or None, file.frame_times, unit=file.unit)
        return replace(image, modality=file.modality, affine=file.orientation)

    def _unit(self) -> str | None:
        """That of the last spatial axis that is more than one sample long."""
        return sorted(self._spatial(), key=lambda each: each[1] > 1)[-1][0].unit

    def _spatial(self) -> list[tuple[Axis, int]]:
        # The step of a stored time axis is no distance, even if the user says that the axis is depth.
        return [
            (Axis(letter) if axis.letter == "T" else axis, length)
            for axis, length, letter in zip(self.dims, self.data.shape, self.axes, strict=True)
            if letter in SPATIAL
        ]

    def with_axes(self, axes: str) -> "ImageFile":
        """The same image with another meaning for its axes. Outputs still lie on the stored grid."""
        try:
            resolve_axes(self.data.shape, axes)
        except ValueError as error:
            raise ValueError(f"{error} (stored as {self.letters})") from None
        axes = axes.upper()
        if self.affine is not None:
            # NIfTI's own order is XYZT, but viewers show it as TZYX: both spellings are understood.
            if self.letters.startswith("XY") and axes.endswith("YX"):
                axes = axes[::-1]
            if any(
                new in SPATIAL and old not in SPATIAL for new, old in zip(axes, self.letters, strict=True)
            ):
                raise ValueError(f"axes {axes!r} do not fit the file, whose axes are {self.letters}")
            return self._meaning(axes, self.dims)
        dims = self.dims
        if UNKNOWN in self.letters or _channel_axes(axes) != _channel_axes(self.letters):
            dims = tuple(
                Axis(letter) if letter in CHANNELS else replace(axis, letter=letter)
                for axis, letter in zip(dims, axes, strict=True)
            )
        return self._meaning(axes, dims)

    def _meaning(self, axes: str, dims: tuple[Axis, ...]) -> "ImageFile":
        same = axes.find("C") == (self.meaning or self.letters).find("C")
        return replace(self, dims=dims, meaning=axes, channel_names=self.channel_names if same else ())

    def with_spacing(self, steps: Mapping[str, float], unit: str | None = None) -> "ImageFile":
        """The same image with new steps, by letter, in `unit` or else the file's."""
        if units.is_time(units.symbol(unit)):
            raise ValueError(f"the unit of spacing must be a length, such as um or mm, not {unit!r}")
        unit = units.symbol(unit) or self.dims[self.axes.rindex(self.label_axes[-1])].unit
        dims, affine = list(self.dims), None if self.affine is None else self.affine.copy()
        for index, (axis, letter) in enumerate(zip(self.dims, self.axes, strict=True)):
            same_kind = units.convertible(axis.unit, unit)
            if letter in steps and affine is not None:
                step = steps[letter] * (units.factor(unit, axis.unit) if same_kind else 1)
                affine[:3, "XYZ".index(axis.letter)] *= step / (axis.step or 1)
                dims[index] = replace(axis, step=step, unit=axis.unit if same_kind else unit)
            elif letter in steps:
                origin = axis.origin * units.factor(axis.unit, unit) if same_kind else 0.0
                dims[index] = Axis(letter, steps[letter], unit, origin, axis.descending)
            elif letter in SPATIAL and self.data.shape[index] > 1:
                raise ValueError(f"spacing has no value for {letter}, and the image's axes are {self.axes}")
        return replace(self, dims=tuple(dims), affine=affine)

    def without_steps(self, letters: str = SPATIAL) -> "ImageFile":
        """The same image with no calibration along some axes, whose steps were only placeholders."""
        return replace(self, dims=tuple(Axis(a.letter) if a.letter in letters else a for a in self.dims))

    def like(self, data: Array) -> "ImageFile":
        """Other data on this grid: an array of the image's shape, or of the labels' shape."""
        kept = [index for index, letter in enumerate(self.axes) if letter not in CHANNELS]
        if data.shape == self.data.shape:
            kept = list(range(data.ndim))
        elif data.shape != tuple(self.data.shape[index] for index in kept):
            raise ValueError(
                f"data of shape {data.shape} is not on the grid of {self.axes} {self.data.shape}"
            )
        dims = tuple(
            replace(axis, letter=self.axes[index]) if (axis := self.dims[index]).letter == UNKNOWN else axis
            for index in kept
        )
        meaning = "".join(self.axes[index] for index in kept)
        names = self.channel_names if "C" in meaning else ()
        return replace(
            self, data=data, dims=dims, meaning=meaning, channel_names=names, levels=(), kind="image"
        )

    def as_labels(self) -> "ImageFile":
        """The same data, marked so that other programs open it as labels."""
        return replace(self, kind="labels")

    def like_channels(self, stack: Array) -> "ImageFile":
        """A stack of shape (n, *labels.shape), such as memberships, as channels on this grid."""
        one = self.like(stack[0])
        image = replace(
            one, data=stack, dims=(Axis("C"), *one.dims), meaning="C" + one.axes, kind="memberships"
        )
        order = list(range(1, stack.ndim))
        order.insert(max(len(one.axes.rstrip("T")) - 2, 0), 0)  # Before the planes, as in ImageJ.
        return image.transposed(order)

    def transposed(self, order: Sequence[int]) -> "ImageFile":
        return replace(
            self,
            data=self.data.transpose(order),
            dims=tuple(self.dims[index] for index in order),
            levels=tuple(level.transpose(order) for level in self.levels),
            meaning=self.meaning and "".join(self.meaning[index] for index in order),
        )

    def ordered(self, letters: str) -> "ImageFile":
        """The image with its stored axes in the order of `letters`."""
        return self.transposed(sorted(range(len(self.dims)), key=lambda i: letters.index(self.letters[i])))


def _channel_axes(letters: str) -> list[int]:
    return [index for index, letter in enumerate(letters) if letter in CHANNELS]


def affine_of(image: ImageFile) -> tuple[np.ndarray, str | None]:
    """An image's affine and its unit. One from a format with no orientation is made from the calibration."""
    dims = {axis.letter: axis for axis in image.dims}
    unit = next((dims[letter].unit for letter in "XYZ" if letter in dims), None)
    if image.affine is not None:
        return image.affine, unit
    affine = np.eye(4)
    for index, letter in enumerate("XYZ"):
        if (axis := dims.get(letter)) and axis.step and units.convertible(axis.unit, unit):
            step = -axis.step if axis.descending else axis.step
            affine[index, [index, 3]] = np.multiply([step, axis.origin], units.factor(axis.unit, unit))
    return affine, unit
