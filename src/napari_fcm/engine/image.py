"""`Image`: the one record for an image, from the file or layer that it came from down to its frames."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from . import units
from ._arrays.axes import Layout, spacing_under, with_channel_axis
from ._arrays.geometry import Geometry
from ._arrays.inputs import check_array, check_channels, image_layout
from ._arrays.named import aligned, channel_coordinates, described
from ._arrays.priors import check_priors
from ._arrays.slabs import as_array, channels_are_equal
from ._arrays.wrappers import header_of, is_record, is_wrapper
from .channels import find_name, match_names
from .messages import Message, Remedy, counted
from .types import Array, ArrayLike, ImageLike, Mask, Spacing

FrameIndex = tuple[int, ...]  # A frame's place along the T axes.

_COLOURS = ("red", "green", "blue")
_OWN_UNIT = "unit"  # Of a spacing that was given as an argument, so that even steps of 1 are meant.


class ChannelChoice(Protocol):
    """What `napari_fcm.io.Settings` say about channels."""

    @property
    def channel_names(self) -> Sequence[str]: ...

    @property
    def some_channels(self) -> Sequence[str | int]: ...

    @property
    def model(self) -> Any: ...

    @property
    def brain(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Image:
    """An array with everything that is known about it. Every function that takes an image takes this too.

    Attributes
    ----------
    data : array
        NumPy, dask or zarr. It is None in a record that only describes labels.
    axes : str, optional
        As in `segment`. If it is empty, the axes are inferred from the shape.
    spacing : sequence of float, optional
        The step along each spatial axis, in `unit`. Steps of 1 without a unit mean that it is not known.
    channel_names : sequence of str, optional
        A model finds its channels by these names, and tables use them in their columns.
    times : sequence of float, optional
        Each frame's time, in seconds.
    mask, priors : array, optional
        As in `segment`.
    unit : str, optional
        Such as ``"µm"`` or ``"mm"``.
    modality : str, optional
        DICOM's name for the kind of scan. No shading is fitted to ``"CT"`` unless `field` asks for it.
    affine : (4, 4) ndarray, optional
        From the X, Y and Z indices to RAS coordinates, if the scan's orientation is known.

    Examples
    --------
    >>> image = Image(np.zeros((2, 40, 40)), "CYX", (0.5, 0.5), ["DAPI", "GFP"], unit="µm")
    >>> nuclei = image.with_channels(["DAPI"])
    >>> nuclei.axes, nuclei.data.shape
    ('YX', (40, 40))
    """

    data: Array
    axes: str = ""
    spacing: Spacing | None = None
    channel_names: Sequence[str] | None = None
    times: Sequence[float] | None = None
    mask: Mask = None
    priors: Array = None
    unit: str | None = None
    modality: str = field(default="", kw_only=True)
    affine: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    # The xarray, file or library image that `as_image` was given. Masks and strokes are matched to its axes.
    source: ImageLike = field(default=None, repr=False, kw_only=True)

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout.of(self.data.shape, self.axes or None)

    @functools.cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.layout.volume_shape, self.layout.volume_spacing(self.spacing))

    @functools.cached_property
    def frame_indices(self) -> list[FrameIndex]:
        return list(np.ndindex(self.layout.series_shape))

    @property
    def label_axes(self) -> str:
        """The axes without the channel axis."""
        return (self.axes or self.layout.axes).upper().replace("C", "").replace("S", "")

    @property
    def model_spacing(self) -> Spacing | None:
        """The spacing in micrometres, which models count in. Without a known unit it stays as it is."""
        if self.spacing is None or (self.unit is None and set(self.spacing) == {1}):
            return None
        unit = units.symbol(self.unit)
        factor = units.factor(unit, "µm") if units.is_length(unit) else 1
        return [step * factor for step in self.spacing]

    @functools.cached_property
    def is_grey(self) -> bool:
        """Whether it has one channel, or is a grey picture that was saved as RGB or RGBA."""
        layout = self.layout
        as_picture = layout.is_colour or (layout.axes.endswith("C") and not self.channel_names)
        if layout.n_channels == 3 and as_picture:
            return channels_are_equal(layout.frames(as_array(self.data, "image")))
        return layout.n_channels == 1

    def suited(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """A method's checked parameters for this image. CT is calibrated, so it has no shading."""
        is_open = self.modality == "CT" and parameters.get("field", "") is None
        return {**parameters, "field": "none"} if is_open else dict(parameters)

    def as_grey(self) -> "Image":
        """With one channel, if it is a grey picture that was saved as RGB or RGBA. Otherwise it is itself."""
        if self.layout.n_channels == 1 or not self.is_grey:
            return self
        return replace(self.with_channels([0]), channel_names=None)

    def to_image(self, axes: str | None = None) -> "Image":
        """Itself, or the same array with other `axes`."""
        if axes is None or axes == self.axes:
            return self
        if self.data is None:
            return replace(self, axes=axes)
        old, new = self.layout, Layout.of(self.data.shape, axes)
        return replace(
            self,
            axes=axes,
            spacing=spacing_under(new.axes, old.axes, self.spacing) if self.axes else self.spacing,
            channel_names=self.channel_names if old.axes.find("C") == new.axes.find("C") else None,
            times=self.times if old.series_shape == new.series_shape else None,
            affine=self.affine if _spatial(old.axes) == _spatial(new.axes) else None,
        )

    def channel_number(self, channel: str | int) -> int:
        """The place of a channel, from its name or its number."""
        if self.data is None:
            raise ValueError(f"there is no image to take channel {channel!r} from")
        count = self.layout.n_channels
        names = list(self.channel_names or (_COLOURS[:count] if self.layout.is_colour else ()))
        if isinstance(channel, str) and (number := find_name(channel, names)) is not None:
            return number
        if str(channel).isdecimal() and int(channel) < count:
            return int(channel)
        remedies = [] if names else [Remedy("channel_names", "to name them")]
        if count == 1:
            remedies = [Remedy("axes", "if an axis holds channels"), Remedy("pattern", "to join files")]
        problem = f"there is no channel {channel!r}: the image has {self.describe_channels()}"
        raise ValueError(Message(problem, *remedies))

    def describe_channels(self) -> str:
        count = self.layout.n_channels
        if not self.channel_names:
            return "one channel, without a name" if count == 1 else f"channels 0 to {count - 1}"
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(self.channel_names))
        return f"channel{'s' * (count > 1)} {listed}"

    def with_channels(self, channels: Sequence[str | int]) -> "Image":
        """Only these channels, by name or by number from 0, in this order. One alone has no channel axis."""
        if not (numbers := [self.channel_number(channel) for channel in channels]):
            return self
        if len(set(numbers)) < len(numbers):
            raise ValueError(f"a channel is given twice in {list(channels)}")
        axes = self.layout.axes
        if (at := axes.find("C")) < 0 or numbers == list(range(self.data.shape[at])) != [0]:
            return self
        data = as_array(self.data, "image")[(*[slice(None)] * at, numbers if numbers[1:] else numbers[0])]
        return replace(
            self,
            data=np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data,
            axes=axes if numbers[1:] else axes.replace("C", ""),
            channel_names=self.channel_names and [self.channel_names[number] for number in numbers],
        )

    def t1_weighted(self) -> "Image":
        """Of several MR contrasts, only the one in which a brain's tissues are found."""
        return self.with_channels([t1_place(self.channel_names or ())])

    def has_channels(self, names: Sequence[str]) -> bool:
        """Whether there are `names`, and each is the name of a channel."""
        return bool(names) and all(find_name(name, self.channel_names or ()) is not None for name in names)

    def named(self, settings: ChannelChoice) -> "Image":
        """With the settings' names for the channels. A file that has those very names knows their order."""
        names = settings.channel_names
        if self.data is None or not names:
            return self
        if len(names) != (count := self.layout.n_channels):
            problem = f"the settings name {counted(len(names), 'channel')}, but the image has {count}"
            remedy = Remedy("pattern", "to join files that hold one channel each")
            raise ValueError(Message(problem, *[remedy] * (count == 1)))
        if self.has_channels(names):  # In the settings' spelling, so that all images have the same columns.
            names = [names[number] for number in match_names(self.channel_names or (), names)]
        return replace(self, channel_names=names)

    def segmented(self, settings: ChannelChoice) -> "Image":
        """Only the channels that the settings, or their model, segment."""
        image, chosen = self.named(settings), tuple(settings.some_channels)
        wanted = getattr(settings.model, "channel_names", ())
        if image.has_channels(wanted) and chosen == settings.model.channels:
            return image.with_channels(wanted)
        image = image.with_channels(chosen)
        if settings.brain and settings.model is None:
            return image.t1_weighted()
        if chosen and len(wanted) == len(image.channel_names or ()) > 1:
            # The user chose these channels for the model, so their order settles what their names do not.
            order = match_names(wanted, image.channel_names or (), in_order=True)
            return replace(image.with_channels(order), channel_names=wanted)
        return image


def t1_place(names: Sequence[str]) -> int:
    """The number of the first contrast that has T1 in its name, or else 0."""
    return next((number for number, name in enumerate(names) if "t1" in name.lower()), 0)


def _spatial(axes: str) -> list[str]:
    return [letter for letter in axes.upper() if letter in "ZYX"]


def given_axes(image: ImageLike, axes: str | None, channel_axis: int | None) -> str | None:
    """The axes that a caller gave, whether as `axes` or as `channel_axis`."""
    if channel_axis is None:
        return axes
    if axes is not None:
        raise ValueError("give axes or channel_axis, not both")
    if image is None:
        raise ValueError("channel_axis is an axis of the image, but no image was given")
    stated = described(image, None, spacing=())[0]
    return with_channel_axis(check_array(image, "image").shape, channel_axis, stated)


def as_image(
    image: ImageLike,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    mask: ArrayLike = None,
    priors: ArrayLike = None,
) -> Image:
    """Any kind of image as a checked `Image`. What is given here replaces what the image says itself."""
    axes = given_axes(image, axes, channel_axis)
    source = image.source if isinstance(image, Image) else image if is_wrapper(image) else None
    if is_record(image):
        record: Image = image.to_image(axes)
    else:
        axes, stated = described(image, axes, spacing)
        header = header_of(image)
        names = channel_coordinates(image, axes)
        record = Image(
            image, "" if axes is None else axes, stated, names, unit=units.symbol(header and header.unit)
        )
        if header and header.is_oriented and _spatial(header.axes) == _spatial(record.axes):
            record = replace(record, affine=header.affine)
        spacing = stated
    data = check_array(record.data, "image")
    layout = image_layout(data, axes if axes == "" else record.axes or None)
    check_channels(layout, record.channel_names)
    if spacing is not None:
        record = replace(record, spacing=spacing, unit=record.unit or _OWN_UNIT)
    layout.volume_spacing(record.spacing)
    if (mask := record.mask if mask is None else mask) is not None:
        mask = check_array(aligned(mask, source, "mask"), "mask")
        if tuple(mask.shape) != layout.label_shape:
            layout.frame_mask_layout(mask.shape)
    if (priors := record.priors if priors is None else priors) is not None:
        if isinstance(priors, list | tuple) or hasattr(priors, "coords"):
            priors = [aligned(each, source, "each map of priors") for each in priors]
        priors = check_priors(priors, layout)
    return replace(record, data=data, mask=mask, priors=priors, source=source)
