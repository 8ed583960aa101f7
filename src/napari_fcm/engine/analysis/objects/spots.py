"""`find_spots`: small bright peaks, such as foci, vesicles and single molecules."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays.axes import Layout
from ..._arrays.named import described
from ..._arrays.slabs import as_array
from ..._compute.progress import reporting, stage
from ...parameters import Parameter
from ..frames import Frames
from ..tiles import apply_tiled, stack_frames

SPOT_SIZE = Parameter("spot_size", float, 3.0, "A spot's width at half its height, in pixels.", 1, 32)

_SURROUNDINGS = 5  # The radius over which a peak's rivals are averaged, in sigmas of the spot.
_PROMINENCE = 4.0  # A spot's curvature over theirs. Under one pixel of white noise in 10⁶ passes.


def find_spots(
    image: Any,
    *,
    spot_size: float = SPOT_SIZE.default,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Number the bright spots of one channel, each by the pixel at its peak.

    A spot is a peak of the blurred image that curves down in every direction, and far more sharply than its
    surroundings do. So edges and ridges are not spots, and the threshold follows the local noise.

    Parameters
    ----------
    image : array
        One channel. NumPy, dask or zarr.
    spot_size : float
        A spot's width at half its height, in pixels of the finest axis.
    axes, spacing : optional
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
    axes, spacing = described(image, axes, spacing)
    image = as_array(image, "image")
    layout = Layout.of(image.shape, axes)
    if layout.n_channels > 1:
        raise ValueError(f"the image has {layout.n_channels} channels: give the one that shows spots")
    frames = Frames(layout.restore(layout.frames(image)[..., 0, :, :, :]), None, layout.label_axes, spacing)
    with reporting(progress), stage(0, 0.9):
        peaks = (spot_peaks(frames.labels[frame], frames.steps, spot_size) for frame in frames)
        mask = stack_frames(peaks, frames.labels, bool, layout)
    return split_objects(mask, axes=layout.label_axes, min_size=0, neck=1)


def spot_peaks(channel: Any, steps: np.ndarray, size: float) -> Any:
    """A mask of one pixel for each spot of a (Z, Y, X) channel."""
    # Blur along a coarse axis spreads a spot over about a plane, however small it is.
    sigmas = np.maximum(size / 2.355 / steps, 0.7) * (np.array(channel.shape) > 1)
    margin = [math.ceil((4 + 2 * _SURROUNDINGS) * sigma) + 4 for sigma in sigmas]
    return apply_tiled(lambda window: _peaks(window, sigmas), [channel], margin, bool)


def _peaks(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    from ...features.separable import blur

    values, axes = values.astype(np.float32, copy=False), np.flatnonzero(sigmas)
    if len(values) == 2:  # Neither plane has two neighbours. Look in their sum, and mark the brighter one.
        found = _peaks(values.sum(axis=0, keepdims=True), sigmas * (0, 1, 1))
        return found & (np.arange(2)[:, None, None] == values.argmax(axis=0))
    found = np.zeros(values.shape, bool)
    if not axes.size or not (finite := np.isfinite(values)).any():
        return found
    smooth = blur(values if finite.all() else np.where(finite, values, values[finite].min()), sigmas.tolist())
    del values
    padded = np.pad(smooth, [(int(s > 0),) * 2 for s in sigmas], mode="edge")

    def moved(move: Any) -> np.ndarray:
        starts = (sigmas > 0) + np.asarray(move)
        return padded[tuple(slice(s, s + n) for s, n in zip(starts, smooth.shape, strict=True))]

    moves = [m for m in itertools.product(*([-1, 0, 1] if s else [0] for s in sigmas)) if m > (0, 0, 0)]
    # Of two equal pixels the first is the peak. None lies on the edge, where blur leaves more noise.
    top = np.zeros_like(finite)
    inner = tuple(slice(1, -1) if sigma else slice(None) for sigma in sigmas)
    top[inner] = finite[inner]
    for move in moves:
        top &= (smooth >= moved(move)) & (smooth > moved(np.negative(move)))
    at = np.nonzero(top)
    reach = {move: np.sum(np.square(move)[axes] / sigmas[axes] ** 2) for move in moves}
    weakest = np.min(
        [(2 * smooth[at] - moved(m)[at] - moved(np.negative(m))[at]) / reach[m] for m in moves], axis=0
    )
    straight = [m for m in moves if np.count_nonzero(m) == 1]
    # In place, since fresh memory for a large frame costs more than the arithmetic.
    rough, bend = np.zeros_like(smooth), np.empty_like(smooth)
    for move in straight:
        np.multiply(smooth, 2, out=bend)
        bend -= moved(move)
        bend -= moved(np.negative(move))
        rough += np.divide(bend, np.float32(reach[move]), out=bend)
    # The mean of the roots, which the spots themselves sway little.
    np.sqrt(np.divide(np.abs(rough, out=rough), len(straight), out=rough), out=rough)
    for _ in range(2):
        ndimage.uniform_filter(rough, 2 * np.rint(_SURROUNDINGS * sigmas).astype(int) + 1, output=rough)
    usual = rough[at] ** 2 / 0.676
    rounding = 1e-5 * np.abs(smooth[at])
    found[at] = weakest > _PROMINENCE * usual + rounding
    return found
