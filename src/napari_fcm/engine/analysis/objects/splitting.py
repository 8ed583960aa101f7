"""`split_objects`: one label for each object of a class, cut at the necks between them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, bounding_box, grow
from ..._arrays.inputs import inside_mask, is_lazy
from ..._compute.progress import reporting, stage
from ...messages import Message, Remedy
from ...parameters import Parameter, check_parameters
from ..frames import Frames
from ..tiles import as_lazy, materialised, output, read, rechunked
from .constants import DOUBTFUL, DOUBTFUL_SHARE, Weights
from .filters import (
    BORDER_AXES,
    FILTER_PARAMETERS,
    FILTERS,
    Limits,
    Warn,
    all_removed,
    axis_flags,
    give_warning,
)

SPLIT_PARAMETERS = (
    Parameter(
        "neck",
        float,
        0.02,
        "How much narrower than the smaller object a neck must be. Raise it to split less.",
        0,
        1,
    ),
    Parameter("fill_holes", bool, True, "Count the holes within an object as part of it."),
    *FILTER_PARAMETERS,
    BORDER_AXES,
)
WEIGHTS = Weights()
_SURROUNDINGS = (8, 8, 8)  # Pixels of background that are kept around the foreground, for the filters.


def split_objects(
    mask: Any,
    image: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    neck: float = SPLIT_PARAMETERS[0].default,
    min_size: int | None = None,
    max_size: int | None = None,
    fill_holes: bool = True,
    exclude_border: bool = False,
    border_axes: str = BORDER_AXES.default,
    within: Any = None,
    progress: Callable[[float], object] | None = None,
    warn: Warn | None = None,
) -> Any:
    """Number the objects in a mask, separating those that touch.

    The mask is cut at each neck, where the distance to the background has a saddle. Pieces are joined again
    where one ellipse of the typical size describes them better than two. No size need be given.

    If you will measure rings, cells or net intensities, leave out the filters here. Call `measure_objects`
    and then `filter_objects`. Otherwise a removed object's pixels go to its neighbours or to the background.

    Parameters
    ----------
    mask : array
        2-D, 3-D or a series; not 0 on the objects. NumPy, dask or zarr.
    image : array, optional
        The channels that were segmented. Objects, bright or dark, are then also cut along its dips and edges.
    spacing : sequence of float, optional
        One step for each of Z, Y, X present.
    axes, channel_axis : optional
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
        Whether to remove the objects that touch the edge of the image, or of `within`.
    border_axes : str
        The axes along which an edge counts. With ``"YX"``, the first and last plane of a stack do not.
    within : array, optional
        The mask that `segment` was given. Nothing is read where it is 0.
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
        If `min_size` is not given, and many of the specks are as well formed as objects. Also if the
        filters remove every object of a frame.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :60]
    >>> pair = (np.hypot(y - 20, x - 20) < 12) | (np.hypot(y - 20, x - 40) < 12)
    >>> split_objects(pair)[20, ::20].tolist()
    [0, 1, 2]
    """
    options = {"neck": neck, "fill_holes": fill_holes, "border_axes": border_axes}
    check_parameters(SPLIT_PARAMETERS, options, "split_objects")
    limits = Limits(min_size, max_size, exclude_border).checked("split_objects")
    with reporting(progress):
        split = split_frames(
            Frames(mask, image, axes, spacing, "mask", within, channel_axis=channel_axis),
            limits,
            neck,
            fill_holes,
            border_axes,
        )
    for note in split.warnings:
        give_warning(note, warn)
    return split.objects


class Split(NamedTuple):
    """The objects, the number that each filter removed from each frame, and any warnings."""

    objects: Any
    removed: dict[str, np.ndarray]
    warnings: list[str]


def split_frames(
    frames: Frames,
    limits: Limits,
    neck: float,
    fill_holes: bool,
    border_axes: str,
    specks_only: bool = False,
) -> Split:
    """The work of `split_objects`.

    With `specks_only`, the `limits` remove nothing but specks, and leave the rest to `filter_objects`. Specks
    go at once because they are noise: each would take a share of the cell that it lies in.
    """
    from .seams import Tiling, split_frame
    from .shapes import are_smooth, are_specks

    shape, lazy = frames.layout.volume_shape, is_lazy(frames.labels)
    long, (tile, margin, _) = np.array(shape) > 1, Tiling.of(shape, frames.steps)
    out = output(frames.labels.shape, np.int32, tile, lazy)
    removed = {name: np.zeros(len(frames), int) for name in FILTERS}
    counts, well_formed = np.zeros(len(frames), int), list[float]()

    def select(number: int, sizes: np.ndarray, fill: np.ndarray, cut: np.ndarray) -> np.ndarray:
        removes, on_border = limits.removes(sizes, cut @ axis_flags(border_axes)), cut.max(axis=1)
        specks = np.zeros(len(sizes), bool)
        # What the user calls too large does not set the scale of a speck.
        if (rest := ~removes["max_size"]).any():
            specks[rest] = are_specks(sizes[rest], fill[rest], on_border[rest], long, WEIGHTS.speck)
        if specks_only:
            removes = {"min_size": removes["min_size"] & specks}
        if limits.min_size is None:
            removes = {name: rows & ~specks for name, rows in removes.items()} | {"specks": specks}
            well_formed.extend(sizes[specks & ~on_border & are_smooth(sizes, fill, long)])
        for name, rows in removes.items():
            removed[name][number] = rows.sum()
        return ~np.any(list(removes.values()), axis=0)

    for number, frame in enumerate(frames):
        with stage(0, 0.5 * (lazy and tile != shape)):
            values = frames.labels[frame] if tile == shape else materialised(frames.labels[frame])
        channels = None if frames.image is None else rechunked(frames.image[frame], tile, margin)
        mask = frames.mask(frame)
        split = partial(_split_box, values, channels, mask, frames.steps, neck, fill_holes)
        before = int(counts.sum())
        counts[number] = split_frame(
            split, partial(select, number), frames.steps, neck, mask, out, frame, before
        )
    notes = [_doubtful_specks(well_formed, int(counts.sum())), all_removed(removed, counts, frames)]
    objects = as_lazy(out, tile, frames.layout) if lazy else np.ascontiguousarray(frames.layout.restore(out))
    return Split(objects, removed, [note for note in notes if note])


def _doubtful_specks(sizes: list[float], kept: int) -> Message | None:
    """A warning, if many well-formed objects of these sizes were removed as specks."""
    if len(sizes) < max(DOUBTFUL, DOUBTFUL_SHARE * kept):
        return None
    return Message(
        f"{len(sizes)} well-formed objects of up to {max(sizes):.0f} pixels were removed as specks, "
        f"against {kept} kept",
        Remedy("min_size", "to say which count"),
    )


def _split_box(
    foreground: Any, image: Any, mask: Any, steps: np.ndarray, neck: float, fill: bool, box: Box
) -> np.ndarray:
    from .pieces import split_mask

    values = read(foreground, box)
    inside, objects = inside_mask(values), np.zeros(values.shape, np.int32)
    if inside.all() and values.min() != values.max():
        raise ValueError("mask has several values and no 0: give one class, such as labels == 2")
    allowed = None if mask is None else inside_mask(read(mask, box))
    if allowed is not None:
        inside = inside & allowed
    if inside.any():
        used, _ = grow(bounding_box(inside), _SURROUNDINGS, inside.shape)
        channels = None if image is None else read(read(image, box), used)
        if channels is not None and allowed is not None and not allowed[used].all():
            channels = np.where(allowed[used], channels, np.float32(np.nan))
        objects[used] = split_mask(np.ascontiguousarray(inside[used]), channels, steps, neck, fill, WEIGHTS)
    return objects if allowed is None else objects * allowed  # A filled hole may lie outside the mask.
