"""Checks arguments that are arrays."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from ..types import Array, ArrayLike, LazyArray
from .axes import Layout
from .wrappers import pixels_of

MAX_CHANNELS = 256
_OPAQUE = 0.25  # Of the pixels that alpha shows at all, at least this share have its greatest value.
_INTENSITIES = "image", "clean"


def is_lazy(array: object) -> TypeGuard[LazyArray]:
    """Whether an array is chunked and read on demand, as dask's and zarr's are."""
    return getattr(array, "chunks", None) is not None and hasattr(array, "shape")


def zarr_behind(array: LazyArray) -> LazyArray:
    """The zarr array that a dask array merely wraps, or else the dask array."""
    layers, source = array.dask.layers, f"original-{array.name}"
    if len(layers) == 2 and source in layers:
        store = layers[source][source]
        is_zarr = type(store).__module__.startswith("zarr.")
        if is_zarr and (store.shape, store.dtype) == (array.shape, array.dtype):
            return store
    return array


def check_array(array: ArrayLike, name: str) -> Array:
    """A NumPy or lazy array of real numbers. Masked entries become NaN in an image, and 0 in any other."""
    array = pixels_of(array)
    if not is_lazy(array):
        array = array if np.ma.is_masked(array) else np.asarray(array)
    if np.dtype(array.dtype).kind not in "buif":
        raise TypeError(f"{name} must be an array of real numbers, not of dtype {array.dtype}")
    if not array.shape or 0 in array.shape:
        raise ValueError(f"{name} is empty: it must be an array with pixels, but has shape {array.shape}")
    if any(length != length for length in array.shape):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    if not is_masked(array):
        return array
    if name in _INTENSITIES:
        array = array.astype(np.result_type(array.dtype, np.float32))
    blank = np.nan if name in _INTENSITIES else 0
    if not is_lazy(array):
        return array.filled(blank)
    return array.map_blocks(np.ma.filled, blank, meta=np.empty((0,) * array.ndim, array.dtype))


def is_masked(array: ArrayLike) -> bool:
    """Whether it is a NumPy array with masked entries, or a dask array that may have some."""
    return np.ma.is_masked(array) or isinstance(getattr(array, "_meta", None), np.ma.MaskedArray)


def inside_mask(mask: np.ndarray) -> np.ndarray:
    """Where a mask of any dtype is finite and not 0."""
    inside = mask.astype(bool, copy=False)
    return inside & np.isfinite(mask) if mask.dtype.kind == "f" else inside


def image_layout(image: Array, axes: str | None) -> Layout:
    """An image's layout. Without `axes`, a fourth channel is alpha only in bytes, or if it looks like one."""
    layout = Layout.of(image.shape, axes)
    if axes is None and layout.has_alpha and image.dtype != np.uint8:
        index = [
            slice(max(n // 2 - 32, 0), n // 2 + 32) if is_lazy(image) else slice(None, None, n // 64 + 1)
            for n in image.shape
        ]
        index[layout.axes.index("C")] = slice(3, 4)
        fourth = np.asarray(image[tuple(index)])
        shown = fourth[(fourth != 0) & np.isfinite(fourth)]
        if shown.size and np.mean(shown == shown.max()) < _OPAQUE:
            raise ValueError(
                f"the last channel of shape {tuple(image.shape)} does not look like alpha: give axes, "
                f"{layout.axes!r} to use it or {layout.axes.replace('C', 'S')!r} to ignore it"
            )
    return layout


def check_channels(layout: Layout, names: Sequence[str] | None) -> None:
    count = layout.n_channels
    if names and (
        isinstance(names, str)
        or len(names) not in (count, count + layout.has_alpha)
        or len(set(names)) < len(names)
    ):
        raise ValueError(f"channel_names needs {count} different names, one for each channel, not {names!r}")
    if layout.n_channels > MAX_CHANNELS:
        raise ValueError(
            f"the image has {layout.n_channels} channels; the limit is {MAX_CHANNELS}. Check axes."
        )


def check_centers(centers: ArrayLike, layout: Layout) -> np.ndarray:
    """(c,) or (c, C) centres, or a set of them for each frame, as (T..., c, C)."""
    try:
        array = np.array(centers, float)
    except (TypeError, ValueError):
        raise TypeError(f"centers must be an array of numbers, not {centers!r}") from None
    given, series = array.shape, layout.series_shape
    per_frame = (
        bool(series)
        and given[: len(series)] == series
        and len(given) - len(series) == 1 + ("C" in layout.axes)
    )
    leading = len(series) if per_frame else 0
    if array.ndim == leading + 1:
        array = array[..., None]
    if array.ndim != leading + 2 or array.shape[-1] != layout.n_channels:
        wanted = "(classes,)" if layout.n_channels == 1 else f"(classes, {layout.n_channels})"
        raise ValueError(f"centers must have shape {wanted}, not {given}")
    if not np.isfinite(array).all():
        raise ValueError("centers must be finite")
    if not per_frame and len(np.unique(array, axis=0)) < len(array):
        raise ValueError("centers must all differ")
    return np.broadcast_to(array, series + array.shape[-2:])
