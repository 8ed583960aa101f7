"""Walks NumPy, dask and zarr arrays in small pieces, so that statistics need little memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from .._compute.threads import map_threads
from .._compute.watch import watched
from ..types import Array, ArrayLike, Labels
from .axes import Layout, label_axes_of
from .geometry import slabs
from .inputs import check_array, image_layout, is_lazy

R = TypeVar("R")
Index = tuple[slice, ...]

_BATCH = 64


def as_array(array: ArrayLike, name: str) -> ArrayLike:
    """`array` as a NumPy or dask array of real numbers, without a copy."""
    array = check_array(array, name)
    if is_lazy(array):
        import dask.array as da

        return da.asarray(array)
    return array


def channels_are_equal(frames: Array) -> bool:
    """Whether all channels of a (T..., C, Z, Y, X) image hold the same values."""
    *series, _, depth, height, width = frames.shape

    def are_equal(part: np.ndarray) -> bool:
        first, *others = np.moveaxis(part, -4, 0)
        return all(np.array_equal(first, other, equal_nan=part.dtype.kind == "f") for other in others)

    # A colour image nearly always shows it in a few patches, so a large one need not be read whole.
    plane = frames[(0,) * len(series)][:, depth // 2, None]
    for down, across in (2, 2), (1, 1), (1, 3), (3, 1), (3, 3):
        y, x = height * down // 4, width * across // 4
        if not are_equal(np.asarray(plane[..., y : y + 32, x : x + 32])):
            return False
    channels = np.moveaxis(frames, -4, 0)
    return all(
        map_slabs(lambda index, first, every: are_equal(np.moveaxis(every, 0, -4)), channels[0], channels)
    )


def labels_layout(labels: Labels, image: Array | None, axes: str | None) -> Layout:
    """The layout of `labels` and of their `image`, if any. `axes` are the image's or the labels'."""
    if image is not None and (image.shape != labels.shape or axes is not None):
        layout = image_layout(image, axes)
        if layout.label_shape != labels.shape:
            raise ValueError(
                f"labels have shape {labels.shape}, but an image of shape {image.shape} and axes "
                f"{layout.axes} needs {layout.label_shape}"
            )
        return layout
    if axes is None:
        axes = label_axes_of(labels.shape)
    elif isinstance(axes, str):
        axes = axes.upper().replace("S", "").replace("C", "")
    return Layout.of(labels.shape, axes)


def map_slabs(function: Callable[..., R], *arrays: Array) -> Iterator[R]:
    """Yield ``function(index, *pieces)`` for each slab of the first array, in a fixed order.

    The other arrays may be None, or have extra leading axes, which stay whole.
    """
    shape = arrays[0].shape
    if any(map(is_lazy, arrays)):
        yield from _map_chunks(function, arrays)
        return
    indices = slabs(shape)
    for start in range(0, len(indices), _BATCH):
        batch = indices[start : start + _BATCH]
        yield from map_threads(lambda index: _apply(function, index, (0,) * len(shape), arrays), batch)


def _apply(function: Callable[..., R], index: Index, origin: Sequence[int], arrays: Sequence[ArrayLike]) -> R:
    place = tuple(slice(cut.start + at, cut.stop + at) for cut, at in zip(index, origin, strict=True))
    return function(place, *(None if array is None else array[(..., *index)] for array in arrays))


def _apply_to_chunk(function: Callable[..., R], origin: Sequence[int], *arrays: Array) -> list[R]:
    return [_apply(function, index, origin, arrays) for index in slabs(arrays[0].shape)]


def _map_chunks(function: Callable[..., R], arrays: Sequence[Array]) -> Iterator[R]:
    import dask
    import dask.array as da

    ndim = arrays[0].ndim
    chunks = next(filter(is_lazy, arrays)).chunks[-ndim:]
    places = da.core.slices_from_chunks(chunks)

    def pieces(array: Array | None) -> Sequence[object]:
        if not is_lazy(array):
            return [None if array is None else dask.delayed(array[(..., *place)]) for place in places]
        # Unoptimised, so that work which the arrays share is done once.
        return array.rechunk((-1,) * (array.ndim - ndim) + chunks).to_delayed(optimize_graph=False).ravel()

    tasks = [
        dask.delayed(_apply_to_chunk)(function, [cut.start for cut in place], *parts)
        for place, *parts in zip(places, *map(pieces, arrays), strict=True)
        if all(cut.stop > cut.start for cut in place)
    ]
    yield from itertools.chain.from_iterable(watched(partial(dask.compute, *tasks)))


def whole_numbers(labels: np.ndarray, name: str = "labels") -> np.ndarray:
    """Labels of any dtype as a new flat int64 array."""
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64, order="C")
    if labels.dtype.kind == "f" and not np.array_equal(whole, labels):
        raise ValueError(f"{name} must hold whole numbers, but holds {labels[whole != labels][0]}")
    if labels.dtype.name == "uint64" and whole.min(initial=0) < 0:
        raise ValueError(f"{name} must be numbered below 2**63, but holds {labels.max()}")
    return whole.ravel()


def number_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``np.unique(values, return_inverse=True)`` for flat int64, with no sort if the range is short."""
    if not values.size or int(values.max()) - int(low := values.min()) > max(values.size, 256):
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct, inverse
    shifted = values - low
    present = np.bincount(shifted) > 0
    return np.flatnonzero(present) + low, shifted if present.all() else (np.cumsum(present) - 1)[shifted]


def sum_by_label(labels: np.ndarray, columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `labels`, (k,), and for each its count and its sum of each column, (1 + columns, k)."""
    distinct, inverse = number_values(labels)
    return distinct, np.array(
        [np.bincount(inverse, column, len(distinct)) for column in (None, *columns)], float
    )


def merge_sums(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Add up several results of `sum_by_label`."""
    labels, sums = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    distinct, sums = sum_by_label(labels, list(sums))
    return distinct, sums[1:]


def membership_frames(memberships: ArrayLike, layout: Layout) -> Array:
    """View memberships of shape (c, *labels.shape) as (T..., c, Z, Y, X)."""
    memberships = as_array(memberships, "memberships")
    if memberships.shape[1:] != layout.label_shape:
        raise ValueError(
            f"memberships have shape {memberships.shape}, but need one class axis before the labels' "
            f"shape {layout.label_shape}"
        )
    return Layout(memberships.shape, "C" + layout.label_axes).frames(memberships)
