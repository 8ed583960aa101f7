"""Splits each frame of a mask into objects, removes the specks, and counts what was removed."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, bounding_box, grow
from ..._arrays.inputs import inside_mask, is_lazy
from ..._compute.progress import stage
from ...messages import Message, Remedy
from ...types import Array
from ..frames import Frames
from ..tiles import as_lazy, materialised, output, read, rechunked
from .constants import DOUBTFUL, DOUBTFUL_SHARE
from .contrast import find_contrasts, object_heights
from .filters import FILTERS, Limits, all_removed, axis_flags
from .membranes import enclosed_cells
from .pieces import split_mask
from .seams import Tiling, split_frame
from .shapes import SizeRange
from .specks import Candidates, are_specks

_SURROUNDINGS = (8, 8, 8)  # Pixels of background that are kept around the foreground, for the image filters.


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
    diameter: float | None,
    specks_only: bool = False,
    membranes: str | None = None,
) -> Split:
    """The work of `split_objects`.

    With `specks_only`, the `limits` remove nothing but specks, and leave the rest to `filter_objects`. Specks
    go at once because they are noise: each would take a share of the cell that it lies in.
    """
    shape, lazy, steps = frames.layout.volume_shape, is_lazy(frames.labels), frames.steps
    long, (tile, margin, _) = np.array(shape) > 1, Tiling.of(shape, steps)
    diameter = diameter and diameter / frames.spacing[long].min(initial=np.inf)
    expected = SizeRange.of(diameter, long, steps)
    if membranes and frames.image is None:
        raise ValueError(Message("membranes are found in the image, and not in the labels", Remedy("image")))
    out = output(frames.labels.shape, np.int32, tile, lazy)
    removed = {name: np.zeros(len(frames), int) for name in FILTERS}
    counts, well_formed = np.zeros(len(frames), int), list[float]()

    def select(number: int, objects: Candidates) -> np.ndarray:
        removes = limits.removes(objects.sizes, objects.cut @ axis_flags(border_axes))
        specks = np.zeros(len(objects.sizes), bool)
        # What the user calls too large does not set the scale of a speck.
        if (rest := ~removes["max_size"]).any() and not membranes:
            specks[rest] = are_specks(objects.take(rest), long, expected)
        if specks_only:
            removes = {"min_size": removes["min_size"] & specks}
        if limits.min_size is None:
            removes = {name: rows & ~specks for name, rows in removes.items()} | {"specks": specks}
            well_formed.extend(objects.sizes[specks & objects.are_well_formed(long)])
        for name, rows in removes.items():
            removed[name][number] = rows.sum()
        return ~np.any(list(removes.values()), axis=0)

    for number, frame in enumerate(frames):
        with stage(0, 0.5 * (lazy and tile != shape)):
            values = frames.labels[frame] if tile == shape else materialised(frames.labels[frame])
        channels = None if frames.image is None else rechunked(frames.image[frame], tile, margin)
        mask, before = frames.mask(frame), int(counts.sum())
        split = partial(_split_box, values, channels, mask, steps, neck, fill_holes, expected)
        if membranes:
            split, neck = partial(_cells_in_box, values, channels, mask, steps, membranes, diameter), 1
        counts[number] = split_frame(split, partial(select, number), steps, neck, mask, out, frame, before)
    notes = [_doubtful_specks(well_formed, int(counts.sum())), all_removed(removed, counts, frames)]
    if membranes and not counts.any() and not notes[-1]:
        other = Remedy("membranes", "if that is what they are", "dark" if membranes == "bright" else "bright")
        notes.append(Message(f"no {membranes} membranes were seen", other))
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


def _cells_in_box(
    foreground: Array,
    image: Array,
    mask: Array,
    steps: np.ndarray,
    side: str,
    diameter: float | None,
    box: Box,
) -> tuple[np.ndarray, np.ndarray]:
    """Like `_split_box`, for the cells between membranes. Colours are averaged."""
    values = read(image, box).mean(axis=0, dtype=float) * (1 if side == "bright" else -1)
    for limit in (foreground, mask):
        if limit is not None:
            values[~inside_mask(read(limit, box))] = np.nan
    cells = enclosed_cells(values, steps, diameter)
    return cells, np.ones(cells.max() + 1)


def _split_box(
    foreground: Any,
    image: Any,
    mask: Any,
    steps: np.ndarray,
    neck: float,
    fill: bool,
    expected: SizeRange,
    box: Box,
) -> tuple[np.ndarray, np.ndarray]:
    """The objects of one box, and the height of each label."""
    values = read(foreground, box)
    inside, objects = inside_mask(values), np.zeros(values.shape, np.int32)
    if inside.all() and values.min() != values.max():
        raise ValueError("mask has several values and no 0: give one class, such as labels == 2")
    allowed = None if mask is None else inside_mask(read(mask, box))
    if allowed is not None:
        inside = inside & allowed
    if not inside.any():
        return objects, np.zeros(1)
    used, _ = grow(bounding_box(inside), _SURROUNDINGS, inside.shape)
    inside, contrasts = np.ascontiguousarray(inside[used]), []
    if image is not None:
        channels = read(read(image, box), used)
        if allowed is not None and not allowed[used].all():
            channels = np.where(allowed[used], channels, np.float32(np.nan))
        contrasts = find_contrasts(channels, inside, steps)
    own = split_mask(inside, contrasts, steps, neck, fill, expected)
    if allowed is not None:
        own *= allowed[used]  # A filled hole may lie outside the mask.
    objects[used] = own
    return objects, object_heights(own, contrasts)
