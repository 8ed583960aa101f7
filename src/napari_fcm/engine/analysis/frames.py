"""Labels and their image as the frames that the analyses walk through."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._arrays.named import aligned, described
from .._arrays.slabs import as_array, labels_layout
from .._arrays.wrappers import is_record, is_wrapper
from .._compute.progress import stage
from ..image import Image, given_axes
from ..types import ArrayLike, ImageLike, Labels, Mask
from .tiles import rechunked, tile_shape


class Frames:
    """Checks labels against their image, and views both in the order (T..., C, Z, Y, X).

    A grey picture that was saved as RGB has one channel, unless the caller says `keep_colour`.

    Attributes
    ----------
    layout : Layout
    labels : (T..., Z, Y, X) array
    image : (T..., C, Z, Y, X) array or None
    spacing : (3,) ndarray
    channel_names, times
        Those of an `Image` or `ImageFile`, or None.
    """

    def __init__(
        self,
        labels: ArrayLike,
        image: ImageLike,
        axes: str | None,
        spacing: Sequence[float] | None,
        name: str = "labels",
        mask: ArrayLike = None,
        *,
        keep_colour: bool = False,
        channel_axis: int | None = None,
    ) -> None:
        axes = given_axes(image, axes, channel_axis)
        self._named = image if is_wrapper(image) else labels
        record = self._named.to_image(axes) if is_record(self._named) else None
        axes, spacing = described(self._named, axes, spacing)
        if record is not None and image is not None:
            image = record.data
        self.channel_names, self.times = record and record.channel_names, record and record.times
        mask = record.mask if mask is None and record is not None else mask
        labels = as_array(aligned(labels, self._named, name), name)
        image = None if image is None else as_array(image, "image")
        if image is not None and not keep_colour and labels_layout(labels, image, axes).n_channels == 3:
            grey = Image(image, axes or "", channel_names=self.channel_names).as_grey()
            image, axes = grey.data, grey.axes or None
        self.layout = layout = labels_layout(labels, image, axes)
        self.labels = layout.label_frames(labels)
        self.image = None if image is None else layout.frames(image)
        self.spacing = np.array(layout.volume_spacing(spacing))
        self._mask = None
        if mask is not None:
            self._mask = layout.mask_frames(as_array(aligned(mask, self._named, "mask"), "mask"))

    def __len__(self) -> int:
        return math.prod(self.layout.series_shape)

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        """The index of each frame, with progress."""
        for number, frame in enumerate(np.ndindex(self.layout.series_shape)):
            with stage(number / len(self), (number + 1) / len(self)):
                yield frame

    def mask(self, frame: tuple[int, ...]) -> Mask:
        """The (Z, Y, X) mask of a frame, ready to be read in tiles, or None."""
        return None if self._mask is None else rechunked(self._mask[frame], tile_shape(self.labels))

    def beside(self, labels: ArrayLike, name: str) -> Labels:
        """Other labels of the same shape, as frames."""
        labels = as_array(aligned(labels, self._named, name), name)
        if labels.shape != self.layout.label_shape:
            raise ValueError(f"{name} has shape {labels.shape}, but needs {self.layout.label_shape}")
        return self.layout.label_frames(labels)

    @property
    def measured_axes(self) -> list[int]:
        """The axes of (Z, Y, X) that sizes are measured over. A volume of one plane has areas."""
        axes = [axis for axis, letter in enumerate("ZYX") if letter in self.layout.axes]
        if len(axes) == 3 and 1 in self.layout.volume_shape:
            del axes[self.layout.volume_shape.index(1)]
        return axes

    @property
    def pixel_size(self) -> float:
        return math.prod(self.spacing[self.measured_axes].tolist())

    @property
    def size_name(self) -> str:
        return ("length", "area", "volume")[len(self.measured_axes) - 1]

    @property
    def steps(self) -> np.ndarray:
        """The spacing in units of its finest step, and 1 along an axis of length 1."""
        long = np.array(self.layout.volume_shape) > 1
        return np.where(long, self.spacing / self.spacing[long].min(initial=np.inf), 1.0)
