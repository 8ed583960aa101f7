"""`split_objects`: one label for each object of a class, cut at the necks between them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._compute.progress import reporting
from ...image import as_image
from ...parameters import Parameter, check_parameters
from ...types import ArrayLike, ImageLike, Labels
from ..frames import Frames
from .filters import (
    BORDER_AXES,
    FILTER_PARAMETERS,
    Limits,
    Warn,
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
        label="Neck needed to split",
    ),
    Parameter(
        "fill_holes", bool, True, "Count the holes within an object as part of it.", label="Fill holes"
    ),
    Parameter(
        "membranes",
        str,
        None,
        "The objects are the cells between such membranes of the image, in place of a class.",
        choices=("bright", "dark"),
        empty="none",
        label="Between membranes",
    ),
    *FILTER_PARAMETERS,
    BORDER_AXES,
)
_DIAMETER = Parameter("diameter", float, None, "The width of a typical object.", 0, above=True)


def split_objects(
    mask: Any,
    image: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    diameter: float | None = None,
    neck: float = SPLIT_PARAMETERS[0].default,
    min_size: int | None = None,
    max_size: int | None = None,
    fill_holes: bool = True,
    membranes: str | None = None,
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
    diameter : float, optional
        A typical object's width, as in `segment`: in the unit of `spacing`, or else in pixels. It only limits
        the typical size that is found in the mask, so a rough value will do.
    neck : float
        The share by which a neck must be narrower than the smaller object. 1 never cuts.
    min_size : int, optional
        Objects of fewer pixels are removed, and 0 keeps all. The default removes specks: objects under about
        a tenth of the frame's typical size, unless they are well formed and as bright in `image` as the rest.
    max_size : int, optional
        Objects of more pixels are removed.
    fill_holes : bool
        Whether an object takes in the holes that it alone surrounds in a plane.
        If not, objects keep to the mask.
    membranes : {"bright", "dark"}, optional
        Cut the mask along such membranes of `image`, and not at its necks, as `find_cells` does.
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
    >>> import numpy as np
    >>> y, x = np.ogrid[:40, :60]
    >>> pair = (np.hypot(y - 20, x - 20) < 12) | (np.hypot(y - 20, x - 40) < 12)
    >>> split_objects(pair)[20, ::20].tolist()
    [0, 1, 2]
    """
    from .split_frames import split_frames

    options = {"neck": neck, "fill_holes": fill_holes, "membranes": membranes, "border_axes": border_axes}
    check_parameters(SPLIT_PARAMETERS, options, "split_objects")
    limits = Limits(min_size, max_size, exclude_border).checked("split_objects")
    frames = Frames(mask, image, axes, spacing, "mask", within, channel_axis=channel_axis)
    shaping = neck, fill_holes, border_axes, _DIAMETER.check(diameter)
    with reporting(progress):
        split = split_frames(frames, limits, *shaping, membranes=membranes)
    for note in split.warnings:
        give_warning(note, warn)
    return split.objects


def find_cells(
    image: ImageLike, membranes: str = "bright", *, mask: ArrayLike = None, **options: Any
) -> Labels:
    """Number the cells that the membranes of an image enclose. The background around a colony is 0.

    Nothing needs tuning, and the membranes may have gaps and be unevenly stained. If the nuclei are stained
    too, `grow_objects` gives the cell of each.

    Parameters
    ----------
    image : array
        2-D, 3-D or a series, with only the membranes' channel. NumPy, dask or zarr.
    membranes : {"bright", "dark"}
        A fluorescent stain is bright. In an electron micrograph, membranes are dark.
    mask : array, optional
        As in `segment`. No cell has a pixel where it is 0.
    **options
        As in `split_objects`: ``spacing``, ``axes``, ``diameter``, the filters, ``progress`` and ``warn``.

    Returns
    -------
    array of int32
        Cells from 1, which meet in the middle of the membranes. It is lazy if the image is.

    Examples
    --------
    >>> import numpy as np
    >>> y, x = np.ogrid[:60, :80]
    >>> int(find_cells((y % 20 == 10) | (x % 20 == 10)).max())
    20
    """
    described = {name: options.pop(name, None) for name in ("axes", "spacing", "channel_axis")}
    record = as_image(image, mask=mask, **described)
    everywhere = np.ones_like(record.data, bool, shape=record.layout.label_shape)
    return split_objects(everywhere, record, membranes=membranes, **options)
