"""`Canvas`: an image that is being painted on, with what is worth keeping from one stroke to the next."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arrays.geometry import Box, Geometry, grow, relative
from ._arrays.inputs import check_array, check_channels, image_layout, is_lazy
from ._arrays.intensity import Fill, spread_indices, usable_pixels
from ._arrays.named import aligned, described
from .learning.hot_pixels import usual_range, without_hot_pixels
from .learning.looks import looks_at, window_radii
from .model import STROKES, Model

Index = tuple[int, ...]  # A frame's place in its series.

_WHOLE = 2**24  # A larger frame is sampled in patches, so that a slide is not read to find its scale.
_PATCHES, _PATCH = 64, 2**12
_SAMPLE = 4000
_KEPT = 64


class Glance(NamedTuple):
    """Usable pixels from all over a frame."""

    points: np.ndarray  # (3, n)
    looked: np.ndarray  # (3, m): some of them,
    looks: np.ndarray  # (C, 2, m): and their looks.
    usual: np.ndarray  # Their `usual_range`.


class Canvas:
    """An image for `fit` and `preview`, which remembers its features between calls.

    Make a new one if the image's or the mask's pixels change. A lazy image is read only where it is needed.

    Parameters
    ----------
    image, mask, axes, spacing
        As in `segment`.

    Examples
    --------
    >>> from napari_fcm.engine import fit
    >>> image = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> image[:, 32:] += 100
    >>> canvas, painted = Canvas(image), np.zeros((64, 64), int)
    >>> painted[8:56, 10], painted[8:56, 50] = 1, 4
    >>> labels, memberships = canvas.preview(fit(canvas, strokes=painted), np.s_[:2, :])
    >>> labels[:, [0, -1]].tolist(), memberships.shape
    ([[1, 4], [1, 4]], (2, 2, 64))
    """

    def __init__(
        self, image: Any, mask: Any = None, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> None:
        self.axes, self.spacing = described(image, axes, spacing)
        self.given, mask = image, aligned(mask, image, "mask")
        self.image = check_array(image, "image")
        self.mask = None if mask is None else check_array(mask, "mask")
        self.layout = layout = image_layout(self.image, self.axes)
        check_channels(layout)
        self.geometry = Geometry(layout.volume_shape, layout.volume_spacing(self.spacing))
        if self.mask is not None and tuple(self.mask.shape) != layout.label_shape:
            layout.frame_mask_layout(self.mask.shape)
        self._kept: dict[Any, Any] = {}
        self._last: tuple[Any, Any] = None, None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_last": (None, None), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def preview(self, model: Model, region: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The labels and memberships that ``segment(image, model=model)`` has in a `region`.

        `region` is a tuple of slices or integers over the labels' axes; None means everywhere. For a model
        from strokes, only that region is computed.
        """
        region = np.index_exp[() if region is None else region]
        if model.method != STROKES:
            from .segmentation import segment

            result = segment(self.image, mask=self.mask, axes=self.axes, spacing=self.spacing, model=model)
            return np.asarray(result.labels[region]), np.asarray(result.memberships[:, *region])
        from ._run.taught import preview

        return preview(self, model, region)

    @property
    def frames(self) -> list[Index]:
        return list(np.ndindex(self.layout.series_shape))

    def remember(self, key: Any, make: Callable[[], Any]) -> Any:
        """``make()``, which is small, unless it was made for this `key` of late."""
        with self._lock:
            found = self._kept.pop(key, self)
        found = make() if found is self else found
        with self._lock:
            self._kept[key] = found
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]
        return found

    def hold(self, key: Any, make: Callable[[], Any]) -> Any:
        """Like `remember` for something large, of which only the last is kept."""
        last = self._last
        if last[0] != key:
            last = self._last = None, None  # Let go before the next is made.
            last = self._last = key, make()
        return last[1]

    def read(self, t: Index, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """The (C, Z, Y, X) pixels and the mask of a box of one frame."""
        return self.read_each(t, [box])[0]

    def read_each(self, t: Index, boxes: list[Box]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        if is_lazy(self.image) or is_lazy(self.mask):
            from ._run.lazy import LazyRun

            return LazyRun(self.image, self.mask, self.layout).read(t, boxes)
        image = self.layout.frames(self.image)[t]
        mask = None if self.mask is None else self.layout.mask_frames(self.mask)[t]
        return [(image[:, *box], None if mask is None else mask[box]) for box in boxes]

    def sample(self, t: Index, steps: tuple[float, ...], fill: Fill = None) -> Glance | None:
        """None if the frame has no usable pixel."""
        return self.remember(("sample", t, steps, fill), lambda: self._sample(t, steps, fill))

    def _sample(self, t: Index, steps: tuple[float, ...], fill: Fill) -> Glance | None:
        if math.prod(self.geometry.shape) <= _WHOLE:
            return self._sample_boxes(t, steps, fill, [self.geometry.box])
        found = self._sample_boxes(t, steps, fill, self._patches(_scattered(self.geometry.shape)))
        # Where the mask is sparse, all must be searched.
        if found is None or found.points.shape[1] < _SAMPLE // 8:
            from ._run.opening import open_run

            mosaic = open_run(self, 2).training_frame(t, self.geometry, 1, _PATCHES)
            found = self._sample_boxes(t, steps, fill, self._patches(mosaic.origins)) if mosaic else None
        return found

    def _patches(self, corners: np.ndarray) -> list[Box]:
        shape = self.geometry.shape
        side = round(_PATCH ** (1 / sum(length > 1 for length in shape)))
        return [
            tuple(slice(c, min(c + side, n)) for c, n in zip(corner, shape, strict=True))
            for corner in corners.tolist()
        ]

    def _sample_boxes(
        self, t: Index, steps: tuple[float, ...], fill: Fill, boxes: list[Box]
    ) -> Glance | None:
        outer = [grow(box, window_radii(steps), self.geometry.shape)[0] for box in boxes]
        pieces, count = [], _SAMPLE // len(boxes)
        for box, read, (image, mask) in zip(boxes, outer, self.read_each(t, outer), strict=True):
            inside, core = usable_pixels(image, mask, fill), relative(box, read)
            shape = image[0][core].shape
            if inside is None:
                flat = spread_indices(math.prod(shape), count)
            else:
                flat = np.flatnonzero(inside[core])
                flat = flat[spread_indices(len(flat), count)]
            pieces.append((image, inside, np.array(np.unravel_index(flat, shape)) + corner(core)))
        each = [local + corner(read) for (_, _, local), read in zip(pieces, outer, strict=True)]
        if not (points := np.hstack(each)).size:
            return None
        usual, every = (
            usual_range(np.hstack([image[:, *local] for image, _, local in pieces])),
            1 + points.shape[1] // 1500,
        )
        looks = [
            looks_at(without_hot_pixels(image, inside, usual), inside, local[:, ::every], steps)
            for image, inside, local in pieces
        ]
        return Glance(
            points, np.hstack([own[:, ::every] for own in each]), np.concatenate(looks, axis=2), usual
        )


def corner(box: Box) -> np.ndarray:
    """(3, 1): where a box starts."""
    return np.array([[part.start] for part in box])


def _scattered(shape: tuple[int, ...]) -> np.ndarray:
    """(_PATCHES, 3) corners that cover a frame evenly: multiples of the generalised golden ratio."""
    return (np.outer(np.arange(_PATCHES) + 0.5, 1.22074408460576 ** -np.arange(1.0, 4)) % 1 * shape).astype(
        int
    )
