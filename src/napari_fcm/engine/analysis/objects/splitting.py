"""`split_objects`: one label for each object of a class, cut at the necks between them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask
from ..._arrays.slabs import as_array, labels_layout
from ..._compute.progress import report, reporting, stage
from ...parameters import Parameter, check_parameters

SPLIT_PARAMETERS = (
    Parameter(
        "neck",
        float,
        0.02,
        "How much narrower than the smaller object a neck must be. Raise it to split less.",
        0,
        1,
    ),
    Parameter("min_size", int, None, "Objects of fewer pixels are removed. By default only specks are.", 0),
    Parameter("max_size", int, None, "Objects of more pixels are removed. By default none are.", 1),
    Parameter("fill_holes", bool, True, "Count the holes within an object as part of it."),
    Parameter("exclude_border", bool, False, "Remove the objects that the edge of the image cuts."),
)

# The pixel grid leaves steps on a ridge of the distance map. A blur and a least depth, in pixels, hide them.
_BLUR, _DEPTH = 0.7, 0.4
_FRAGMENT = 0.3  # Of the typical object's size: a smaller piece is cut off only at a neck as marked as...
_FRAGMENT_NECK = 0.2  # ...this.
_SPECK = 0.02  # Of the typical object's size: smaller objects are removed...
_SPECK_WIDTH = 5  # ...unless they are wider than this many pixels, which noise is not.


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
) -> np.ndarray:
    """Number the objects in a mask, separating those that touch.

    Objects are cut where the distance to the background has a saddle between two peaks. No size need be
    given: each neck is judged against the objects beside it, and fragments against the typical object.

    Parameters
    ----------
    mask : array
        2-D, 3-D or a series; not 0 on the objects. A lazy array is read one frame at a time.
    spacing : sequence of float, optional
        One step for each of Z, Y, X present.
    axes : str, optional
        As in `segment`. A ``C`` is ignored, so the image's axes will do.
    neck : float
        The share by which a neck must be narrower than the smaller object. 1 never cuts.
    min_size : int, optional
        Objects of fewer pixels are removed, and 0 keeps all. The default removes specks: objects under 2% of
        the typical size that are also under 25 pixels (125 voxels).
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.

    Returns
    -------
    ndarray of int32
        The mask's shape: 0 for the background, and objects from 1. The count runs on through a series.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :60]
    >>> pair = (np.hypot(y - 20, x - 20) < 12) | (np.hypot(y - 20, x - 40) < 12)
    >>> split_objects(pair)[20, ::20].tolist()
    [0, 1, 2]
    """
    options = check_parameters(
        SPLIT_PARAMETERS,
        {
            "neck": neck,
            "min_size": min_size,
            "max_size": max_size,
            "fill_holes": fill_holes,
            "exclude_border": exclude_border,
        },
        "split_objects",
    )
    mask = as_array(mask, "mask")
    layout = labels_layout(mask, None if image is None else as_array(image, "image"), axes)
    steps = np.array(layout.volume_spacing(spacing))
    objects = np.zeros(mask.shape, np.int32)
    masks, outputs = layout.label_frames(mask), layout.label_frames(objects)
    frames = list(np.ndindex(layout.series_shape))
    count = 0
    with reporting(progress):
        for number, frame in enumerate(frames):
            with stage(number / len(frames), (number + 1) / len(frames)):
                values = np.asarray(masks[frame])
                inside = inside_mask(values)
                if inside.all() and values.min() != values.max():
                    raise ValueError("mask has several values and no 0: give one class, such as labels == 2")
                if inside.any():
                    box = _bounding_box(inside)
                    found = _split(inside[box], steps, options["neck"], options["min_size"])
                    found = _select(found * (inside[box] | fill_holes), max_size, exclude_border)
                    np.add(found, count, out=outputs[frame][box], where=found > 0)
                    count += int(found.max())
    return objects


def _select(found: np.ndarray, max_size: int | None, exclude_border: bool) -> np.ndarray:
    kept = np.bincount(found.ravel()) <= (max_size or found.size)
    for axis in np.flatnonzero(np.array(found.shape) > 1) if exclude_border else ():
        kept[found.take([0, -1], axis)] = False
    kept[0] = False
    return (np.cumsum(kept) * kept).astype(np.int32)[found]


def _bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The foreground's box, with a margin of background wherever the image has one."""
    spans = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(max(span[0] - 3, 0), span[-1] + 4) for span in spans)


def _split(mask: np.ndarray, steps: np.ndarray, neck: float, min_size: int | None) -> np.ndarray:
    """The objects of a (Z, Y, X) mask, with their holes filled."""
    from scipy import ndimage

    from .basins import find_basins, merge_basins
    from .distance import distance_map
    from .holes import fill_holes
    from .junctions import dissolve_junctions

    if mask.all():
        return np.full(mask.shape, mask.size >= (min_size or 0), np.int32)
    long = np.array(mask.shape) > 1
    steps = np.where(long, steps / steps[long].min(), 1)
    solid = fill_holes(mask)
    report(0.2)
    height = distance_map(solid, steps.tolist())
    report(0.4)
    ndimage.gaussian_filter(height, _BLUR * long / steps, mode="nearest", truncate=3, output=height)
    height *= solid
    report(0.6)
    height = np.pad(height, [(int(pad), int(pad)) for pad in long])
    basins = find_basins(height, steps.tolist())
    report(0.9)
    no_neck = (neck, _DEPTH * np.sqrt(steps.max()), mask.size)
    sizes = np.bincount(merge_basins(basins, [no_neck]), basins.sizes)
    speck = min(_SPECK * _median(sizes), _SPECK_WIDTH ** int(long.sum()))
    # Weighted by the root of the size, so that one large clump does not make fragments of everything else.
    typical = _median(sizes[sizes >= speck], power=0.5)
    owner = merge_basins(basins, [no_neck, (_FRAGMENT_NECK, _DEPTH, _FRAGMENT * typical), (1, 0, speck)])
    labels = basins.labels[tuple(slice(1, -1) if pad else slice(None) for pad in long)]
    sizes = dissolve_junctions(labels, basins, owner, steps)
    kept = sizes >= max(speck if min_size is None else min_size, 1)
    return (np.cumsum(kept) * kept).astype(np.int32)[owner][labels]


def _median(sizes: np.ndarray, power: float = 1) -> float:
    """The median of `sizes` weighted by a power of themselves, which many specks do not sway."""
    return float(np.quantile(sizes, 0.5, weights=sizes**power, method="inverted_cdf"))
