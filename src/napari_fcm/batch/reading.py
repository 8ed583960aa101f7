"""Reads one image of a job, with its mask and priors, and checks that the settings can apply to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine.arrays import is_lazy
from ..engine.image import Image, t1_place
from ..engine.messages import Message, Remedy
from ..engine.types import Array
from ..io.grids import align, read_labels
from ..io.image import CHANNELS, SPATIAL, UNKNOWN, ImageFile
from ..io.resampling import aligned_contrast, read_mask
from ..io.settings import Settings
from ..io.sources import Source
from .errors import about
from .items import Item

#: A zarr up to this size is loaded, which is faster than working on it block by block.
_SMALL_BYTES = 2**26
PARTIAL_SIZE = "the image has only part of its voxel size, so sizes are in px"


@dataclass(frozen=True)
class Reading:
    """What the user says about the files, in place of what they say themselves.

    Attributes
    ----------
    axes, series
        As for `read_image`.
    spacing : mapping, optional
        Steps by letter, in `unit`.
    keep_lazy : bool
        Load no zarr, however small, so that a cluster computes it.
    """

    axes: str | None = None
    spacing: Mapping[str, float] | None = None
    unit: str | None = None
    series: int | str | None = None
    keep_lazy: bool = False

    @property
    def identity(self) -> dict[str, Any]:
        """Everything here that results depend on."""
        axes = self.axes and self.axes.upper()
        return {"--axes": axes, "--spacing": self.spacing, "--unit": self.unit, "--series": self.series}

    def saved_in(self, settings: Settings) -> Settings:
        """The settings that repeat a batch."""
        saved = {**settings.parameters, "axes": self.axes or settings.parameters["axes"]}
        if self.spacing:
            order = (saved["axes"] or SPATIAL).upper()
            saved["spacing"] = [self.spacing[letter] for letter in order if letter in self.spacing]
        return replace(settings, parameters=saved)

    def load(
        self, item: Item, settings: Settings, mask: Source | None = None, priors: Sequence[Source] = ()
    ) -> tuple[Image, Settings]:
        """The image, and the checked `settings` as they apply to it. The file's axes and spacing come first.

        The image's `source` is the `ImageFile` on whose grid its results lie. Its `notes` are the warnings.
        """
        saved_axes = (settings.parameters["axes"] or "").upper()
        files = [self._read(source, saved_axes) for source in item.sources]
        # A channel that went through another program may have lost its calibration.
        first = (
            files[_leading_channel(item, settings)] if files[1:] and files[0].affine is not None else files[0]
        )
        grid = next((file for file in (first, *files) if file.unit), first)
        notes = list(dict.fromkeys(note for file in files for note in file.notes))
        notes += size_notes(grid)
        image = grid.to_image()
        if len(item.sources) > 1:
            joined, names = _join(item, files, grid, notes), item.channel_names
            image = replace(image, data=joined, axes="C" + grid.label_axes, channel_names=names)
        image = image.named(settings)
        if saved_axes and not settings.brain:  # Further contrasts are only measured.
            self._refuse_another_job(image, settings, saved_axes)
        if settings.objects is not None:
            require_channel(image, settings, "objects")
        for channel in settings.some_channels:  # One that is not there is reported before a mask is read.
            image.channel_number(channel)

        maps = [each for source in priors for each in class_maps(source, grid, "prior")]
        inside = None if mask is None else mask_on(grid, mask, notes.append)
        windows = {"axes": None, "spacing": self._saved_spacing(grid, settings, notes)}
        image = replace(image, mask=inside, priors=maps or None, source=replace(grid, notes=tuple(notes)))
        return image, replace(settings, parameters={**settings.parameters, **windows})

    def _read(self, source: Source, saved_axes: str) -> ImageFile:
        series = {} if self.series is None else {"series": self.series}
        image = source.read(axes=self.axes, **series)
        if saved_axes and not self.axes:
            image = _with_saved_axes(image, saved_axes)
        if self.spacing:
            image = image.with_spacing(self.spacing, self.unit)
        if is_lazy(image.data) and image.data.nbytes <= _SMALL_BYTES and not self.keep_lazy:
            image = replace(image, data=image.data.compute())
        return image

    def _refuse_another_job(self, image: Image, settings: Settings, saved: str) -> None:
        """Saved axes show what the settings were made on: one channel or several, planes or volumes."""
        layout, had_channels = image.layout, bool(set(saved) & set(CHANNELS))
        if not settings.channels and not had_channels and not image.is_grey:
            problem = f"the settings were made on one channel, but the image has {image.describe_channels()}"
            raise ValueError(Message(problem, Remedy("channel")))
        if self.axes:
            return
        if not settings.channels and had_channels and "C" not in layout.axes:
            problem = "the settings were made on several channels, but the image has one"
            go_on = Remedy("axes", "to go on with one", image.axes)
            raise ValueError(Message(problem, Remedy("pattern", "to join files"), go_on))
        volume = layout.volume_shape[0] > 1
        if ("Z" not in layout.axes) if "Z" in saved else volume:
            problem = f"the settings were made on {saved}, but the image is {image.axes}"
            raise ValueError(Message(problem, Remedy("axes", "if they are meant for it", image.axes)))

    def _saved_spacing(self, image: ImageFile, settings: Settings, notes: list[str]) -> list[float] | None:
        """The saved spacing in the order of the image's axes, if the image has none and it fits."""
        saved, letters = settings.parameters["spacing"], [each for each in image.axes if each in SPATIAL]
        if saved is None or self.spacing:
            return None
        order = [letter for letter in (settings.parameters["axes"] or "").upper() if letter in SPATIAL]
        steps = dict(zip(order or "ZYX"[-len(saved) :], saved, strict=False))
        if len(saved) == len(letters) and set(steps) == set(letters):
            wanted = [steps[letter] for letter in letters]
            if image.spacing is None:
                return wanted
            if np.allclose(np.divide(wanted, wanted[0]), np.divide(image.spacing, image.spacing[0]), 1e-3):
                return None
        elif len(set(saved)) == 1 and len(set(image.spacing or [1])) == 1:
            return None
        problem = f"the saved spacing {saved} is not this file's, and was not used"
        notes.append(Message(problem, Remedy("spacing", "to use it")))
        return None


def _leading_channel(item: Item, settings: Settings) -> int:
    """Of scans in separate files, the first that is segmented. The others are resampled to its grid."""
    names = Image(np.empty((len(item.sources), 1, 1)), "CYX", channel_names=item.channel_names).named(
        settings
    )
    chosen = list(map(names.channel_number, settings.some_channels)) or list(range(len(item.sources)))
    return chosen[t1_place([(names.channel_names or ())[k] for k in chosen]) if settings.brain else 0]


def states_a_length(image: ImageFile) -> bool:
    """Whether a file gives a step in some unit for any spatial axis."""
    return any(axis.unit for axis in image.dims if axis.letter in SPATIAL)


def size_notes(image: ImageFile) -> list[str]:
    """A warning, if a file's calibration is too incomplete to be used."""
    is_partial = image.spacing is None and states_a_length(image)
    return [Message(PARTIAL_SIZE, Remedy("spacing"))] if is_partial else []


def require_channel(image: Image, settings: Settings, wanted: str) -> None:
    """Several stains, unlike colour, seldom show the same thing, so taking them together must be meant."""
    chosen = settings.channels or settings.model or settings.brain or settings.parameters["axes"]
    if "C" in image.axes and not chosen and not image.is_grey:
        remedies = Remedy("channel", f"with the one that shows the {wanted}"), Remedy("channel", value="all")
        raise ValueError(Message(f"it has {image.describe_channels()}", *remedies))


def labels_on(grid: ImageFile, source: Source, role: str) -> Array:
    """A mask, strokes or other labels in the shape of an image's labels. Lazy only if the image is."""
    with about(f"the {role} {source.name}"):
        labels = read_labels(source.paths, like=grid).data
    return labels if is_lazy(grid.data) else np.asarray(labels)


def mask_on(grid: ImageFile, source: Source, warn: Callable[[str], object]) -> Array:
    """As `labels_on`, for a mask, which is resampled if it must be."""
    with about(f"the mask {source.name}"):
        mask = read_mask(source.paths, grid)
    for note in mask.notes:
        warn(f"the mask {source.name} {note}")
    return mask.data if is_lazy(grid.data) else np.asarray(mask.data)


def _with_saved_axes(image: ImageFile, saved: str) -> ImageFile:
    """Saved axes say which of time and depth a stack is, but cannot move a file's channels."""
    if len(saved) == image.data.ndim:
        changed = image.with_axes(saved)
        if UNKNOWN in image.letters or image.readings:
            return changed
        if [a in CHANNELS for a in changed.axes] == [a in CHANNELS for a in image.axes]:
            # A widget calls colour C, which would make a feature of the alpha channel.
            return image.with_axes(changed.axes.replace("C", "S")) if "S" in image.axes else changed
        if image.affine is not None and "C" in saved and "C" not in image.axes:
            return changed  # NIfTI keeps contrasts where time goes.
    letters = [letter for letter in saved if letter not in CHANNELS]
    if len(letters) != len(image.label_axes) or letters == list(image.label_axes):
        return image
    if image.letters.startswith("XY") and letters[-1] == "X":  # Viewers show NIfTI's axes in reverse.
        letters.reverse()
    return image.with_axes("".join(each if each in CHANNELS else letters.pop(0) for each in image.axes))


def _planes(image: ImageFile, letters: str) -> list[ImageFile]:
    """An image for each index of the first axis that is one of `letters`."""
    at = next((index for index, letter in enumerate(image.axes) if letter in letters), None)
    if at is None:
        return [image]
    dims, axes = (image.dims[:at] + image.dims[at + 1 :]), (image.axes[:at] + image.axes[at + 1 :])
    cuts = (image.data[(*[slice(None)] * at, index)] for index in range(image.data.shape[at]))
    return [ImageFile(cut, dims, image.affine, image.header, axes) for cut in cuts]


def _join(item: Item, images: list[ImageFile], grid: ImageFile, notes: list[str]) -> Array:
    """Files of one channel each as one array, with the channels first. Warnings are added to `notes`."""
    arrays = []
    for source, image in zip(item.sources, images, strict=True):
        with about(f"the channel {source.name}"):
            planes = _planes(image, CHANNELS)[:3]  # Alpha is no channel.
            if "S" in image.axes:  # Many cameras export a channel as grey RGB, or in one pure colour.
                planes = [plane for plane in planes if plane.data.any()] or planes
                if all((plane.data == planes[0].data).all() for plane in planes[1:]):
                    planes = planes[:1]
            if len(planes) > 1:
                raise ValueError("it holds several channels or colours itself, so it cannot be joined")
            contrast = aligned_contrast(planes[0], grid)
        arrays.append(contrast.data)
        notes += [f"the channel {source.name} {note}" for note in contrast.notes]
    return np.stack(arrays)


def class_maps(source: Source, grid: ImageFile, role: str) -> list[Array]:
    """One map, or one for each channel of the file. NIfTI keeps several where time goes."""
    with about(f"the {role} {source.name}"):
        image = source.read()
        if (UNKNOWN in image.letters or image.readings) and image.data.ndim > len(grid.label_axes):
            image = image.with_axes("C" + grid.label_axes)
        several = CHANNELS + "T" * ("T" not in grid.axes)
        maps = [align(plane, grid) for plane in _planes(image, several)]
    return maps if is_lazy(grid.data) else list(map(np.asarray, maps))
