"""`grow_objects`: whole cells from their nuclei."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask
from ..._compute.progress import reporting
from ...parameters import Parameter
from ..frames import Frames
from ..tiles import apply_tiled, materialised, rechunked, stack_frames, tile_shape, value_range, within

CELL_STAIN = Parameter(
    "cell_stain",
    str,
    "cytoplasm",
    "What the cells' channel shows: a stain that fills the cells, or their bright or dark membranes.",
    choices=("cytoplasm", "membrane", "dark membrane"),
    label="It shows",
)
_DISTANCE = Parameter("distance", float, None, "How far to grow, in pixels.", 0, 256)
_REACH = (256, 48)  # Pixels, in 2-D and 3-D: how far beyond a tile its cells' nuclei are looked for.
_BLUR = 1.5  # Pixels.
_COMPACTNESS = 0.05  # The share of the stain's contrast that a pixel of distance is worth.


def grow_objects(
    objects: Any,
    image: Any = None,
    *,
    stain: str = CELL_STAIN.default,
    distance: float | None = None,
    mask: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Grow each object outwards, keeping its number: along a stain, by a distance, or both.

    Parameters
    ----------
    objects : array of int
        Nuclei, as from `split_objects`.
    image : array, optional
        One channel that shows the cells.
    stain : {"cytoplasm", "membrane", "dark membrane"}
        A stain of the cytoplasm is segmented into two classes, and a watershed shares the bright one among
        the objects. Otherwise they grow up to the membranes, and not into cells that have no nucleus.
    distance : float, optional
        The most to grow, in pixels of the finest axis.
    mask : array, optional
        As in `segment`. Nothing grows where it is 0.
    axes, spacing : optional
        The image's, as in `segment`.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.

    Returns
    -------
    array
        Like `objects`, and lazy if that is.

    Examples
    --------
    >>> grow_objects([[0, 0, 1, 0, 0, 0, 0, 2]], distance=1).tolist()
    [[0, 1, 1, 1, 0, 0, 2, 2]]
    """
    if _DISTANCE.check(distance) is None and image is None:
        raise ValueError("give the image of a stain to grow along, or a distance")
    CELL_STAIN.check(stain)
    frames = Frames(objects, image, axes, spacing, "objects", mask)
    if image is not None and frames.layout.n_channels > 1:
        raise ValueError(f"the image has {frames.layout.n_channels} channels: give the one that shows cells")

    def grown(frame: tuple[int, ...]) -> Any:
        inside = frames.mask(frame)
        labels = within(frames.labels[frame], inside)
        if frames.image is None:
            return within(expanded(labels, distance or 0, frames.steps), inside)
        cells = flooded(labels, frames.image[frame][0], frames.steps, inside, stain)
        if distance is None:
            return cells
        near = expanded(labels, distance, frames.steps)
        return apply_tiled(lambda cells, near: cells * (near != 0), [cells, near], (0, 0, 0), labels.dtype)

    with reporting(progress):
        return stack_frames(map(grown, frames), frames.labels, frames.labels.dtype, frames.layout)


def expanded(labels: Any, distance: float, steps: np.ndarray) -> Any:
    """(Z, Y, X) labels, with each pixel within `distance` given to the nearest object."""
    from .distance import nearest_labels

    margin = [math.ceil(distance / step) + 1 for step in steps]
    return apply_tiled(
        lambda window: nearest_labels(window, steps.tolist(), distance), [labels], margin, labels.dtype
    )


def flooded(labels: Any, stain: Any, steps: np.ndarray, mask: Any = None, shows: str = "cytoplasm") -> Any:
    """(Z, Y, X) labels, which must lie within the mask, grown along a stain. See `CELL_STAIN`."""
    margin = [math.ceil(_REACH[1 not in labels.shape] / step) for step in steps]
    if shows == "cytoplasm":
        return _through_cytoplasm(labels, stain, steps, mask, margin)
    from .membranes import enclosed_cells

    def grow(nuclei: np.ndarray, values: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
        values = values * np.float64(1 if shows == "membrane" else -1)
        if inside is not None:
            values[~inside_mask(inside)] = np.nan
        return enclosed_cells(values, steps, nuclei=nuclei) if nuclei.any() else nuclei

    return apply_tiled(grow, [labels, stain] if mask is None else [labels, stain, mask], margin, labels.dtype)


def _through_cytoplasm(labels: Any, stain: Any, steps: np.ndarray, mask: Any, margin: list[int]) -> Any:
    from scipy import ndimage

    from ..._models.unaided import segment_unaided
    from ...image import as_image
    from .flooding import flood

    # Nuclei are often much brighter or darker than the cytoplasm, and would take a class for themselves.
    def outside(nuclei: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
        return nuclei == 0 if inside is None else (nuclei == 0) & inside_mask(inside)

    stain = rechunked(stain, tile_shape(labels))
    free = apply_tiled(outside, [labels] if mask is None else [labels, mask], (0, 0, 0), bool)
    low, high = value_range(stain, free)
    if low >= high:
        return labels
    result = segment_unaided(as_image(stain, mask=free, axes="ZYX", spacing=steps.tolist()), 2, "auto", {})
    contrast = float(np.ptp(result.centers))
    if not contrast > 0:
        return labels

    def grow(seeds: np.ndarray, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
        relief = values.astype(np.float32)
        # The blur must not bring in what lies outside the mask, so that is given the background's value.
        relief[~np.isfinite(relief) | ((classes == 0) & (seeds == 0))] = np.min(result.centers)
        ndimage.gaussian_filter(relief, _BLUR / steps * (np.array(seeds.shape) > 1), output=relief)
        relief /= -contrast
        return flood(relief, seeds, classes == 2, _COMPACTNESS)

    return apply_tiled(grow, [labels, materialised(result.labels), stain], margin, labels.dtype)
