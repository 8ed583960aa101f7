"""`split_objects`: one label for each object of a class, cut at the necks between them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._arrays.geometry import Box, bounding_box, grow
from ..._arrays.inputs import inside_mask, is_lazy
from ..._compute.progress import reporting, stage
from ...parameters import Parameter, check_parameters
from ..frames import Frames
from ..tiles import as_lazy, output, read, readable, settled
from .constants import DOUBTFUL, DOUBTFUL_SHARE, Weights

SPLIT_PARAMETERS = (
    Parameter(
        "neck",
        float,
        0.02,
        "How much narrower than the smaller object a neck must be. Raise it to split less.",
        0,
        1,
    ),
    Parameter(
        "min_size",
        int,
        None,
        "Objects of fewer pixels are removed. By default only specks are.",
        0,
        empty="automatic: removes specks",
    ),
    Parameter(
        "max_size", int, None, "Objects of more pixels are removed. By default none are.", 1, empty="no limit"
    ),
    Parameter("fill_holes", bool, True, "Count the holes within an object as part of it."),
    Parameter("exclude_border", bool, False, "Remove the objects that the edge of the image cuts."),
)
WEIGHTS = Weights()
_SURROUNDINGS = (8, 8, 8)  # Pixels of background that are kept around the foreground, for the filters.


def split_objects(
    mask: Any,
    image: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    neck: float = SPLIT_PARAMETERS[0].default,
    min_size: int | None = None,
    max_size: int | None = None,
    fill_holes: bool = True,
    exclude_border: bool = False,
    progress: Callable[[float], object] | None = None,
    warn: Callable[[str], object] | None = None,
) -> Any:
    """Number the objects in a mask, separating those that touch.

    The mask is cut at each neck, where the distance to the background has a saddle. Pieces are joined again
    where one ellipse of the typical size describes them better than two. No size need be given.

    Parameters
    ----------
    mask : array
        2-D, 3-D or a series; not 0 on the objects. NumPy, dask or zarr.
    image : array, optional
        The channels that were segmented. Objects, bright or dark, are then also cut along its dips and edges.
    spacing : sequence of float, optional
        One step for each of Z, Y, X present.
    axes : str, optional
        As in `segment`. Without `image`, a ``C`` is ignored.
    neck : float
        The share by which a neck must be narrower than the smaller object. 1 never cuts.
    min_size : int, optional
        Objects of fewer pixels are removed, and 0 keeps all. The default removes specks: objects under about
        a tenth of the frame's typical size.
    max_size : int, optional
        Objects of more pixels are removed.
    fill_holes : bool
        Whether an object takes in the holes that it alone surrounds in a plane.
        If not, objects keep to the mask.
    exclude_border : bool
        Whether to remove the objects that touch the edge of the image, or its first or last plane.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.
    warn : callable, optional
        Called with the text of a warning, which is then not issued.

    Returns
    -------
    array of int32
        The mask's shape: 0 for the background, and objects from 1. The count runs on through a series.
        A lazy mask is split at once, tile by tile, and gives a dask array of the same objects as in memory.

    Warns
    -----
    SegmentationWarning
        If `min_size` is not given, and many of the specks are as well formed as objects.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :60]
    >>> pair = (np.hypot(y - 20, x - 20) < 12) | (np.hypot(y - 20, x - 40) < 12)
    >>> split_objects(pair)[20, ::20].tolist()
    [0, 1, 2]
    """
    from .seams import Tiling, split_frame

    sizes = {"min_size": min_size, "max_size": max_size, "exclude_border": exclude_border}
    check_parameters(SPLIT_PARAMETERS, {"neck": neck, "fill_holes": fill_holes, **sizes}, "split_objects")
    if min_size and max_size and min_size > max_size:
        raise ValueError(f"min_size is {min_size}, above the max_size of {max_size}, so no object could pass")
    frames = Frames(mask, image, axes, spacing, "mask")
    shape, lazy = frames.layout.volume_shape, is_lazy(frames.labels)
    tile, margin, _ = Tiling.of(shape, frames.steps)
    out = output(frames.labels.shape, np.int32, tile, lazy)
    doubtful: list[np.ndarray] = []
    select = partial(_select, np.array(shape) > 1, min_size, max_size, exclude_border, doubtful)
    count = 0
    with reporting(progress):
        for frame in frames:
            with stage(0, 0.5 * (lazy and tile != shape)):
                values = frames.labels[frame] if tile == shape else settled(frames.labels[frame])
            channels = None if frames.image is None else readable(frames.image[frame], tile, margin)
            split = partial(_split_box, values, channels, frames.steps, neck, fill_holes)
            count += split_frame(split, select, frames.steps, neck, out, frame, count)
    if (removed := sum(map(len, doubtful))) >= max(DOUBTFUL, DOUBTFUL_SHARE * count):
        note = (
            f"{removed} well-formed objects of up to {np.concatenate(doubtful).max():.0f} pixels were "
            f"removed as specks, against {count} kept; give min_size to say which count"
        )
        if warn is None:
            from ...result import SegmentationWarning

            warn = partial(warnings.warn, category=SegmentationWarning, stacklevel=2)
        warn(note)
    return as_lazy(out, tile, frames.layout) if lazy else np.ascontiguousarray(frames.layout.restore(out))


def _split_box(mask: Any, image: Any, steps: np.ndarray, neck: float, fill: bool, box: Box) -> np.ndarray:
    from .pieces import split_mask

    values = read(mask, box)
    inside, objects = inside_mask(values), np.zeros(values.shape, np.int32)
    if inside.all() and values.min() != values.max():
        raise ValueError("mask has several values and no 0: give one class, such as labels == 2")
    if inside.any():
        used, _ = grow(bounding_box(inside), _SURROUNDINGS, inside.shape)
        channels = None if image is None else read(read(image, box), used)
        objects[used] = split_mask(np.ascontiguousarray(inside[used]), channels, steps, neck, fill, WEIGHTS)
    return objects


def _select(
    long: np.ndarray,
    min_size: int | None,
    max_size: int | None,
    exclude_border: bool,
    doubtful: list[np.ndarray],
    sizes: np.ndarray,
    fill: np.ndarray,
    on_border: np.ndarray,
) -> np.ndarray:
    """Which of a frame's objects to keep. The sizes of its well-formed specks are added to `doubtful`."""
    from .shapes import are_smooth, are_specks

    kept = sizes <= (max_size or np.inf)
    if min_size is not None:
        kept &= sizes >= min_size
    elif kept.any():  # What the user calls too large does not set the scale of a speck.
        specks = kept.copy()
        specks[kept] = are_specks(sizes[kept], fill[kept], on_border[kept], long, WEIGHTS.speck)
        doubtful.append(sizes[specks & ~on_border & are_smooth(sizes, fill, long)])
        kept &= ~specks
    return kept & ~on_border if exclude_border else kept
