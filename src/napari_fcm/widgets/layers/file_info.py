"""What a layer's file says about its axes, pixel size and channels. napari's own reader drops all that."""

import contextlib
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Layer

from ...batch.reading import states_a_length
from ...engine.types import Array
from ...io import list_series, read_image
from ...io.formats import identify
from ...io.formats._orientation import Orientation
from ...io.image import SPATIAL, UNKNOWN, AmbiguousFileError, ImageFile

#: The key in a layer's ``metadata`` for its `FileInfo`, as a dict. Derived layers carry it on.
FILE = "napari_fcm_file"
_STACKED = "these are separate files, which do not say whether they follow in depth or in time"


@dataclass(frozen=True)
class FileInfo:
    """What a file says about a layer.

    Attributes
    ----------
    shape, letters, steps
        For each of the layer's last axes: its length, its meaning, and its step in `unit` if that is known.
    channel_names : tuple of str
        Of all the file's channels, if it names them.
    channel : int, optional
        Which of the file's channels the layer is, if it is only one of several.
    calibrated : bool
        Whether the file gives any part of its voxel size.
    modality, affine
        As in `Image`.
    """

    path: str
    shape: tuple[int, ...]
    letters: str
    steps: tuple[float | None, ...] = ()
    unit: str | None = None
    channel_names: tuple[str, ...] = ()
    channel: int | None = None
    times: tuple[float, ...] | None = None
    notes: tuple[str, ...] = ()
    calibrated: bool = False
    modality: str = ""
    affine: list[list[float]] | None = None

    @classmethod
    def of(cls, path: str, image: ImageFile) -> "FileInfo":
        """For a layer that holds `image.data`."""
        notes = image.notes
        try:
            letters, times, names = image.axes, image.frame_times, image.channel_names
            steps, unit = _steps(image)
        except AmbiguousFileError as error:
            letters, times, names = UNKNOWN * image.data.ndim, None, ()
            steps, unit = (None,) * image.data.ndim, None
            notes = (f"{error.problem}: check the axes above", *notes)
        shape = tuple(map(int, image.data.shape))
        calibrated, affine = states_a_length(image), image.orientation
        return cls(
            path,
            shape,
            letters,
            steps,
            unit,
            names,
            None,
            times,
            notes,
            calibrated,
            image.modality,
            None if affine is None else affine.tolist(),
        )

    def spacing(self, spatial: Sequence[int], ndim: int) -> tuple[float, ...]:
        """The step along each of these axes of a layer, or nothing unless the file has them all."""
        steps = [None] * (ndim - len(self.steps)) + list(self.steps)
        known = tuple(step for axis in spatial if (step := steps[axis]))
        return known if len(known) == len(spatial) else ()

    @property
    def has_every_step(self) -> bool:
        """Whether each axis that the file calls spatial has a step."""
        return all(step for letter, step in zip(self.letters, self.steps, strict=False) if letter in SPATIAL)

    def without(self, axis: int, channel: int | None = None) -> "FileInfo":
        """The same for a layer that lacks one axis."""

        def cut(values: Any) -> Any:
            return values[:axis] + values[axis + 1 :]

        shape, letters, steps = cut(self.shape), cut(self.letters), cut(self.steps)
        return replace(self, shape=shape, letters=letters, steps=steps, channel=channel)

    @property
    def channel_key(self) -> str | int:
        """What settings call the one channel that the layer is: its name, or else its number."""
        return self.channel_names[self.channel or 0] if self.channel_names else self.channel or 0

    @property
    def metadata(self) -> dict[str, Any]:
        return {FILE: asdict(self)}


def _steps(image: ImageFile) -> tuple[tuple[float | None, ...], str | None]:
    """Each axis's step, and their unit. Planes at an unknown distance may still have a pixel size."""
    if image.spacing is None and set(SPATIAL) <= set(image.axes):
        image = replace(image, meaning=image.axes.replace("Z", "T"))
    known = iter(image.spacing or ())
    return tuple(next(known, None) if letter in SPATIAL else None for letter in image.axes), image.unit


_read: weakref.WeakKeyDictionary[Layer, tuple[tuple[int, ...], FileInfo | None]] = weakref.WeakKeyDictionary()
_conversions: weakref.WeakKeyDictionary[Layer, Callable[[Array], Array] | None] = weakref.WeakKeyDictionary()


def full_resolution(layer: Layer) -> Array:
    """The layer's array. Converting a multiscale layer's `data` would silently give its coarsest level."""
    return layer.data[0] if layer.multiscale else layer.data


def grid_shape(layer: Layer) -> tuple[int, ...]:
    """The full-resolution shape, without an RGB layer's colour axis."""
    return tuple(map(int, full_resolution(layer).shape[: layer.ndim]))


def in_metadata(metadata: Mapping[str, Any], shape: tuple[int, ...]) -> FileInfo | None:
    """The `FileInfo` in a layer's metadata, unless the layer has since got another shape."""
    found = FileInfo(**metadata[FILE]) if FILE in metadata else None
    return found if found and shape[-len(found.shape) :] == tuple(found.shape) else None


def file_info(layer: Layer) -> FileInfo | None:
    """What the layer's file says, if it has a file that still fits it. Only the header is read, once."""
    shape = grid_shape(layer)
    if found := in_metadata(layer.metadata, shape):
        return found
    if _read.get(layer, [None])[0] != shape:
        _read[layer] = shape, _from_file(layer) or _from_split_stack(layer)
    return _read[layer][1]


def conversion(layer: Layer) -> Callable[[Array], Array] | None:
    """The step from stored to true values that napari's reader leaves out, as when white is 0."""
    if layer not in _conversions:
        _conversions[layer], path = None, _path_read_by_napari(layer)
        if isinstance(layer, Image) and path and path.lower().endswith((".tif", ".tiff")):
            from ...io.formats.tiff import conversion_of

            with contextlib.suppress(ValueError, OSError):
                _conversions[layer] = conversion_of(Path(path), layer.dtype)
    return _conversions[layer]


def _path_read_by_napari(layer: Layer) -> str | None:
    source = layer.source
    while not source.path and source.parent is not None and (parent := source.parent()) is not None:
        source = parent.source  # A duplicate.
    # Another plugin may have turned the axes, and will have labelled them.
    return source.path if source.reader_plugin in ("napari", "builtins", None) else None


def _from_file(layer: Layer) -> FileInfo | None:
    if not (path := _path_read_by_napari(layer)):
        return None
    if Path(path).is_dir() and not identify(Path(path)):
        return FileInfo(path, grid_shape(layer), UNKNOWN * layer.ndim, notes=(_STACKED,))
    try:
        count = len(list_series(path))
        image = read_image(path, series=0 if count > 1 else None, lazy=True)
    except (ValueError, OSError, ImportError):  # Then only the layer itself is known.
        return None
    if image.letters.startswith("XY"):  # NIfTI, which every viewer shows in the opposite order.
        image = image.transposed(range(image.data.ndim)[::-1])
    notes = []
    if isinstance(turn := image.header, Orientation):
        image = turn.undone(image)
        notes.append("it is marked as turned, so a batch gives positions in the upright image")
    if conversion(layer):
        notes.append("its values are taken as the file defines them, inverted or calibrated, not as shown")
    elif _is_read_otherwise(layer, image):
        notes.append("a batch reads other pixels from this file")
    found, shape = FileInfo.of(path, replace(image, notes=(*image.notes, *notes))), grid_shape(layer)
    if getattr(layer, "rgb", False):
        found = found.without(len(found.shape) - 1)
    if shape != found.shape and "C" in found.letters:
        axis = found.letters.index("C")
        if shape == found.without(axis).shape:  # Opened with `channel_axis`.
            return found.without(axis, _which_channel(layer, image.data, axis))
    for axis in reversed(range(len(found.shape))):
        if found.shape[axis] == 1 and len(found.shape) > len(shape):
            found = found.without(axis)
    extra = len(shape) - len(found.shape)
    for axis in range(len(shape) - 2):
        if shape[axis] == count > 1 and shape[:axis] + shape[axis + 1 :] == found.shape:
            # The file's positions or scenes, which do not form a volume.
            letters = f"{found.letters[:axis]}T{found.letters[axis:]}"
            steps = (*found.steps[:axis], None, *found.steps[axis:])
            return replace(found, shape=shape, letters=letters, steps=steps, times=None)
    if extra < 0 or shape[extra:] != found.shape:
        return FileInfo(path, shape, UNKNOWN * len(shape), notes=found.notes)
    if extra:
        return replace(found, times=None, notes=(*found.notes, _STACKED))
    others = [f"the file holds {count} images, of which napari opened the first"] * (count > 1)
    return replace(found, notes=(*found.notes, *others))


def _is_read_otherwise(layer: Layer, image: ImageFile) -> bool:
    """The layer may have been changed since it was opened. A small file is quick to compare."""
    own, stored = full_resolution(layer), image.data
    if not isinstance(own, np.ndarray) or sorted(own.shape) != sorted(stored.shape) or own.nbytes > 2**24:
        return False
    try:
        return not np.array_equal(own, np.asarray(stored), equal_nan=True)
    except (ValueError, OSError):
        return False


def _which_channel(layer: Layer, data: Array, axis: int) -> int | None:
    own = full_resolution(layer)
    middle = tuple(length // 2 for length in own.shape[:-2])
    plane = (conversion(layer) or np.asarray)(np.asarray(own[middle]))
    channels = np.asarray(np.moveaxis(data, axis, 0)[(slice(None), *middle)])
    return next((k for k, other in enumerate(channels) if np.array_equal(plane, other, equal_nan=True)), None)


def _from_split_stack(layer: Layer) -> FileInfo | None:
    """napari's Split Stack forgets the file, and leaves only a number in the name."""
    if not (match := re.fullmatch(r"(.+) layer (\d+)", layer.name)):
        return None
    return FileInfo(match[1], grid_shape(layer), UNKNOWN * layer.ndim, channel=int(match[2]))
