"""What an array's axes mean, and how to view it as frames of shape (C, Z, Y, X)."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..types import Array, Spacing


def resolve_axes(shape: Sequence[int], axes: str | None = None) -> str:
    """Check `axes` against `shape`, or infer them.

    Without `axes`, length-1 axes are set aside. Then 2-D is YX, and 3-D is ZYX unless the last axis is
    3 or 4 long, which is colour.

    Parameters
    ----------
    shape : sequence of int
    axes : str, optional
        One letter of ``TZYXC`` per axis, in any order. ``T`` may repeat. ``S``, tifffile's name for colour
        samples, is read as ``C``.

    Returns
    -------
    str
        One upper-case letter per axis.

    Examples
    --------
    >>> resolve_axes((480, 640, 3)), resolve_axes((1, 20, 64, 64))
    ('YXC', 'TZYX')
    """
    if axes is None:
        return _infer_axes(tuple(shape))
    if not isinstance(axes, str):
        raise TypeError(f"axes must be a string such as 'ZYX', not {axes!r}")
    letters = axes.upper().replace("S", "C")
    if set(letters) - set("TZYXC") or any(letters.count(letter) > 1 for letter in "ZYXC"):
        raise ValueError(f"axes must be letters of TZYXC, and only T may repeat, not {axes!r}")
    if len(letters) != len(shape):
        raise ValueError(f"axes {axes!r} names {len(letters)} axes, but the image has shape {tuple(shape)}")
    if not set(letters) & set("ZYX"):
        raise ValueError(f"axes {axes!r} has no spatial axis (Z, Y or X)")
    return letters


def _infer_axes(shape: tuple[int, ...]) -> str:
    long = [axis for axis, length in enumerate(shape) if length != 1]
    if len(long) > 3:
        raise ValueError(
            f"cannot tell what the axes of shape {shape} are: give axes, such as 'TZYX' or 'ZYXC'"
        )
    if len(long) == 3 and shape[long[-1]] in (3, 4):
        named = dict(zip(long, "YXC", strict=True))
    else:
        # Spare spatial letters go to length-1 axes, so that a one-plane volume still takes three spacings.
        short = [axis for axis in reversed(range(len(shape))) if axis not in long]
        spatial = sorted((long + short)[:3])
        named = dict(zip(reversed(spatial), "XYZ", strict=False))
    return "".join(named.get(axis, "T") for axis in range(len(shape)))


def label_axes_of(shape: Sequence[int]) -> str:
    """The axes of an array that has no channels, however short its last axis is."""
    return resolve_axes([1 if length == 1 else max(length, 5) for length in shape])


def with_channel_axis(shape: Sequence[int], channel_axis: int, known: str | None = None) -> str:
    """Axes in which `channel_axis` is C. The others are those that are `known`, or else are inferred."""
    if isinstance(channel_axis, bool) or not isinstance(channel_axis, int | np.integer):
        raise TypeError(f"channel_axis must be an integer, not {channel_axis!r}")
    if len(shape) < 2 or not -len(shape) <= channel_axis < len(shape):
        raise ValueError(f"channel_axis is {channel_axis}, but the image has shape {tuple(shape)}")
    at = channel_axis % len(shape)
    others = known[:at] + known[at + 1 :] if known else label_axes_of([*shape[:at], *shape[at + 1 :]])
    return others[:at] + "C" + others[at:]


def spacing_under(axes: str, old_axes: str, spacing: Spacing | None) -> Spacing | None:
    """The steps of the axes that are still spatial. None if an axis that had no step has become spatial."""
    old, new = (
        [at for at, letter in enumerate(each.upper()) if letter in "ZYX"] for each in (old_axes, axes)
    )
    if spacing is None or old == new or len(spacing) != len(old):
        return spacing
    return [spacing[old.index(at)] for at in new] if set(new) <= set(old) else None


@dataclass(frozen=True)
class Layout:
    """An image's shape and axes, and the views between it and the order (T..., C, Z, Y, X).

    The views work on NumPy and dask arrays alike.
    """

    shape: tuple[int, ...]
    axes: str
    has_alpha: bool = False
    is_series: bool = False  # Whether a T axis was named, and is not just a length-1 axis set aside.
    is_colour: bool = False

    @classmethod
    def of(cls, shape: Sequence[int], axes: str | None = None) -> "Layout":
        """The layout of an image. A fourth channel is alpha only if `axes` is not given or calls it ``S``."""
        if axes is not None and not isinstance(axes, str):
            resolve_axes(shape, axes)  # Raises, and says more than the cache would.
        return cls._of(tuple(map(int, shape)), axes)

    @classmethod
    @functools.lru_cache(64)  # Shared, so that its properties are worked out once for all images alike.
    def _of(cls, shape: tuple[int, ...], axes: str | None) -> "Layout":
        letters = resolve_axes(shape, axes)
        colour = "C" in letters and (axes is None or "S" in axes.upper())
        return cls(
            shape,
            letters,
            colour and shape[letters.index("C")] == 4,
            axes is not None and "T" in letters,
            colour,
        )

    @functools.cached_property
    def label_axes(self) -> str:
        return self.axes.replace("C", "")

    @functools.cached_property
    def label_shape(self) -> tuple[int, ...]:
        return self._lengths("TZYX")

    @functools.cached_property
    def series_shape(self) -> tuple[int, ...]:
        return self._lengths("T")

    @functools.cached_property
    def volume_shape(self) -> tuple[int, ...]:
        """(Z, Y, X), with 1 for an absent axis."""
        return tuple(math.prod(self._lengths(letter)) for letter in "ZYX")

    @functools.cached_property
    def n_channels(self) -> int:
        return math.prod(self._lengths("C")) - self.has_alpha

    def _lengths(self, letters: str) -> tuple[int, ...]:
        return tuple(n for n, letter in zip(self.shape, self.axes, strict=True) if letter in letters)

    def frames(self, image: Array) -> Array:
        """View the image as (T..., C, Z, Y, X), without alpha."""
        return _arrange(image, self.axes, "CZYX")[..., : self.n_channels, :, :, :]

    def label_frames(self, labels: Array) -> Array:
        """View an array of the labels' shape as (T..., Z, Y, X)."""
        return _arrange(labels, self.label_axes, "ZYX")

    def restore(self, frames: Array) -> Array:
        """Undo `label_frames`. Extra leading axes stay in front."""
        frames = frames[(..., *[slice(None) if letter in self.axes else 0 for letter in "ZYX"])]
        extra, order = frames.ndim - len(self.label_axes), _order(self.label_axes)
        return frames.transpose([*range(extra), *[extra + order.index(axis) for axis in range(len(order))]])

    def mask_frames(self, mask: Array) -> Array:
        """View a mask, of the labels' shape or of one frame's, as (T..., Z, Y, X)."""
        if mask.shape == self.label_shape:
            return self.label_frames(mask)
        frame_axes, frame_shape = self.frame_mask_layout(mask.shape)
        frame = _arrange(mask.reshape(frame_shape), frame_axes, "ZYX")
        return np.broadcast_to(frame, self.series_shape + self.volume_shape)

    def frame_mask_layout(self, shape: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
        """The axes and shape of one frame's mask, after checking `shape` against it."""
        frame_shape = self._lengths("ZYX")
        if [n for n in shape if n != 1] != [n for n in frame_shape if n != 1]:
            one_frame = f" or {frame_shape}" if self.series_shape else ""
            raise ValueError(f"mask has shape {shape}, but this image needs {self.label_shape}{one_frame}")
        return self.label_axes.replace("T", ""), frame_shape

    def volume_spacing(self, spacing: Sequence[float] | None) -> tuple[float, ...]:
        """(Z, Y, X) steps from those of the spatial axes, in order. Length-1 axes may be left out."""
        if spacing is None:
            return (1.0, 1.0, 1.0)
        letters = [letter for letter in self.axes if letter in "ZYX"]
        long = [letter for letter in letters if self._lengths(letter) != (1,)]
        try:
            steps = np.asarray(spacing, dtype=float)
        except (TypeError, ValueError):
            raise TypeError(f"spacing must be a sequence of numbers, not {spacing!r}") from None
        if steps.shape not in ((len(letters),), (len(long),)):
            raise ValueError(f"spacing needs one value for each of {', '.join(long)}, not {spacing!r}")
        if not np.all(np.isfinite(steps) & (steps > 0)):
            raise ValueError(f"spacing must be positive and finite, not {spacing!r}")
        named = dict(zip(letters if len(steps) == len(letters) else long, steps.tolist(), strict=True))
        return tuple(named.get(letter, 1.0) for letter in "ZYX")


@functools.cache
def _order(axes: str) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=lambda axis: "TCZYX".index(axes[axis])))


def _arrange(array: Array, axes: str, wanted: str) -> Array:
    return array.transpose(_order(axes))[
        (..., *(slice(None) if letter in axes else None for letter in wanted))
    ]
