"""`find_spots`: small bright peaks, such as foci, vesicles and single molecules."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask
from ..._arrays.slabs import as_array
from ..._compute.progress import reporting, stage
from ...image import as_image
from ...parameters import Parameter
from ..frames import Frames
from ..tiles import apply_tiled, rechunked, stack_frames, tile_shape, value_range

SPOT_SIZE = Parameter(
    "spot_size", float, 3.0, "A spot's width at half its height, in pixels.", 1, 32, label="Spot width, px"
)


def find_spots(
    image: Any,
    *,
    spot_size: float = SPOT_SIZE.default,
    mask: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Number the bright spots of one channel, each by the pixel at its peak.

    A spot is a peak of the blurred image that curves down in every direction, and far more sharply than its
    surroundings do. So edges and ridges are not spots, and the threshold follows the local noise.
    A spot whose top is saturated counts too. The lone pixels of noise that was clipped at 0 do not.
    A stack of two planes is searched in their sum.

    Parameters
    ----------
    image : array
        One channel. NumPy, dask or zarr.
    spot_size : float
        A spot's width at half its height, in pixels of the finest axis.
    mask, axes, spacing : optional
        As in `segment`.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.

    Returns
    -------
    array of int32
        Lazy if the image is.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :40]
    >>> np.argwhere(find_spots(np.exp(-((y - 12) ** 2 + (x - 25) ** 2) / 4))).tolist()
    [[12, 25]]
    """
    from .splitting import split_objects

    SPOT_SIZE.check(spot_size)
    record = as_image(image, axes=axes, spacing=spacing, mask=mask).as_grey()
    image, layout = as_array(record.data, "image"), record.layout
    if layout.n_channels > 1:
        raise ValueError(f"the image has {layout.n_channels} channels: give the one that shows spots")
    channel = layout.restore(layout.frames(image)[..., 0, :, :, :])
    frames = Frames(channel, None, layout.label_axes, record.spacing, mask=record.mask)
    with reporting(progress), stage(0, 0.9):
        peaks = (spot_peaks(frames.labels[at], frames.steps, spot_size, frames.mask(at)) for at in frames)
        found = stack_frames(peaks, frames.labels, bool, layout)
    return split_objects(found, axes=layout.label_axes, min_size=0, neck=1)


def spot_peaks(channel: Any, steps: np.ndarray, size: float, mask: Any = None) -> Any:
    """A mask of one pixel for each spot of a (Z, Y, X) channel."""
    from .peaks import REACH, find_peaks

    # Blur along a coarse axis spreads a spot over about a plane, however small it is.
    sigmas = np.maximum(size / 2.355 / steps, 0.7) * (np.array(channel.shape) > 1)
    margin = [math.ceil(REACH * sigma) + 4 for sigma in sigmas]
    channel = rechunked(channel, tile_shape(channel), margin)
    limits = value_range(channel, mask)

    def peaks(values: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
        if inside is not None:
            values = np.where(inside_mask(inside), values, np.float32(np.nan))
        return find_peaks(values, sigmas, limits)

    return apply_tiled(peaks, [channel] if mask is None else [channel, mask], margin, bool)
