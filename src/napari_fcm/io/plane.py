"""The one plane of an image that stands for it in a picture."""

import numpy as np

from ..engine.image import Image
from ..engine.types import Array, Labels

_LONGEST = 2048  # Pixels of a plane that are read; a picture shows fewer.
_SAMPLE = 128  # The limits of the contrast come from about this many rows and columns.


class MiddlePlane:
    """The middle plane of the middle frame, upright.

    Attributes
    ----------
    aspect : float
        A pixel's height over its width.
    caption : str
        Which plane it is, if there are several.
    """

    def __init__(self, image: Image, objects: Labels = None, number: int | None = None) -> None:
        """It is the plane `number`, or else the one that shows most of `objects`, if those are in memory."""
        self._image, self._layout = image, image.layout
        shape, steps = image.geometry.shape, image.geometry.spacing
        across = shape.index(1) if 1 in shape else 0
        rows, columns = (axis for axis in range(3) if axis != across)
        self.aspect = steps[rows] / steps[columns]
        self._frame = tuple(length // 2 for length in self._layout.series_shape)
        depth = shape[across] // 2
        if number is not None:
            if not 0 <= number < shape[across]:
                raise ValueError(f"there is no plane {number}: the planes are 0 to {shape[across] - 1}")
            depth = number
        elif isinstance(objects, np.ndarray) and shape[across] > 1:
            covered = np.count_nonzero(self._layout.label_frames(objects)[self._frame], axis=(1, 2))
            depth = int(covered.argmax()) if covered.any() else depth
        stride = -(-max(shape[rows], shape[columns]) // _LONGEST)
        self._cut = tuple(depth if axis == across else slice(None, None, stride) for axis in range(3))
        # So that the front or the top of the head is up.
        self._flipped = image.affine is not None and across == 0 and image.affine[1:3, 1].sum() > 0
        places = [("frame", at, n) for at, n in zip(self._frame, self._layout.series_shape, strict=True)]
        places.append(("plane", depth, shape[across]))
        self.caption = ", ".join(f"{word} {at} of 0 to {n - 1}" for word, at, n in places if n > 1)

    def labels(self, labels: Labels, whole: bool = False) -> np.ndarray:
        """Of a large plane only some rows and columns are read, unless it is wanted `whole`."""
        cut = [slice(None) if whole and isinstance(each, slice) else each for each in self._cut]
        shown = np.asarray(self._layout.label_frames(labels)[(*self._frame, *cut)])
        return shown[::-1] if self._flipped else shown

    def _channels(self, data: Array) -> np.ndarray:
        cut = self._layout.frames(data)[(*self._frame, slice(None), *self._cut)]
        channels = np.asarray(cut).astype(np.float32)
        if len(channels) > 3 or self._image.affine is not None:  # MR is read in grey, on the first contrast.
            channels = channels.mean(axis=0, keepdims=True) if len(channels) > 3 else channels[:1]
        return channels

    def picture(self, other: Array = None) -> np.ndarray:
        """uint8, (Y, X, 1) for grey and (Y, X, 3) otherwise. A colour image's colours keep their balance.

        `other` is an array of the image's shape, to be shown in its place with the image's contrast.
        """
        own = self._channels(self._image.data)
        channels = own if other is None else self._channels(other)
        stride = max(1, min(channels.shape[1:]) // _SAMPLE)
        groups = [(channels, own)] if self._layout.is_colour else zip(channels, own, strict=True)
        for values, guide in groups:
            sample = guide[..., ::stride, ::stride]
            finite = np.sort(sample[np.isfinite(sample)])
            low, high = finite[[len(finite) // 500, -1 - len(finite) // 500]] if finite.size else (0, 1)
            values -= low
            values *= 255 / (high - low or 1)
        stretched = np.fmin(np.fmax(channels, 0), 255).astype(np.uint8)  # NaN becomes black.
        # Two channels are magenta and green.
        shown = np.moveaxis(stretched[[0, 1, 0]] if len(stretched) == 2 else stretched, 0, -1)
        return shown[::-1] if self._flipped else shown
