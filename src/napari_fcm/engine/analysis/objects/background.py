"""`object_class`: which class holds the objects."""

from typing import Any

import numpy as np

from ..frames import Frames
from ..tiles import read, tiles

_VIEWS = 8  # Frames or tiles that are looked at, once two classes have been seen.
_RIM = 0.8  # A class that holds this share of the image's edge surrounds the rest.
_SIDE = 384
_BLUR = 1.5  # Pixels; it hides the steps of the grid.
# Shares of the last class's outline that bulge outwards. Between them, shape says little. Bright objects get
# the benefit of the doubt, since fluorescence is the commoner case.
_CONCAVE, _CONVEX = 0.3, 0.55


def object_class(labels: Any, *, axes: str | None = None) -> int | None:
    """The class that is not the background, whether its objects are bright or dark.

    It is the first class or the last. The background is the one that holds nearly all of the image's edge.
    Failing that, objects bulge into it, even where they are crowded; failing that, it has the largest piece.
    One answer serves a whole series.

    Parameters
    ----------
    labels : array of int, or Segmentation
        Classes from `segment`. Label 0 is outside.
    axes : str, optional
        As in `segment`.

    Returns
    -------
    int or None
        None if there is only one class, as in an empty well.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :60]
    >>> disc = np.hypot(y - 20, x - 20) < 9
    >>> object_class(1 + disc), object_class(2 - disc), object_class(np.ones((9, 9), int))
    (2, 1, None)
    """
    if hasattr(labels, "labels"):
        labels, axes = labels.labels, axes or labels.axes
    frames = Frames(labels, None, axes, None)
    places = [
        (frame, box) for frame in np.ndindex(frames.layout.series_shape) for box in tiles(frames.labels)
    ]
    ends, views = [], []
    for number in np.random.default_rng(0).permutation(len(places)):
        frame, box = places[number]
        view = read(frames.labels[frame], box)
        if high := int(view.max()):
            low = int(view.min() or view.min(where=view != 0, initial=view.max()))
            ends += [low, high]
            views += [view] * (low < high)
        if len(views) == _VIEWS:
            break
    if len(set(ends)) < 2:
        return None
    first, last = min(ends), max(ends)
    planes = [_mixed_plane(view, first, last) for view in views]
    rim = np.concatenate([side for p in planes for side in (p[0], p[-1], p[:, 0], p[:, -1])] or [[]])
    for background, objects in (first, last), (last, first):
        if np.sum(rim == background) > _RIM * np.count_nonzero(rim):
            return objects
    outward, inward = sum((np.array(_bends(plane, first, last)) for plane in planes), np.zeros(2))
    convex = (outward + 1) / (outward + inward + 2)
    if _CONCAVE < convex <= _CONVEX:
        lead = sum(_largest_piece(plane == last) - _largest_piece(plane == first) for plane in planes)
        return last if lead <= 0 else first
    return last if convex > _CONVEX else first


def _mixed_plane(labels: np.ndarray, first: int, last: int) -> np.ndarray:
    """The plane across the shortest axis that has the most of the rarer class."""
    planes = np.moveaxis(labels, int(np.argmin(labels.shape)), 0)
    if len(planes) == 1:
        return planes[0]
    return planes[np.minimum(*((planes == k).sum(axis=(1, 2)) for k in (first, last))).argmax()]


def _largest_piece(plane: np.ndarray) -> float:
    from ..runs import place_moments
    from .regions import connected_runs

    return place_moments(connected_runs(plane[None], diagonal=False)).n.max(initial=0)


def _bends(plane: np.ndarray, first: int, last: int) -> tuple[float, float]:
    """The length of the last class's outline that is convex, and concave."""
    from scipy import ndimage

    if min(plane.shape) < 2:
        return 0, 0
    # The middle of a large plane has outline enough.
    plane = plane[tuple(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in plane.shape)]
    # Classes in between count as half, so that the outline lies between the two ends.
    smooth = ndimage.gaussian_filter((plane == last) + (plane != first).astype(np.float32), _BLUR) / 2
    near = (abs(smooth - 0.5) < 0.2) & ndimage.minimum_filter(plane != 0, 5)
    dy, dx = np.gradient(smooth)
    (yy, yx), xx = np.gradient(dy), np.gradient(dx, axis=1)
    dy, dx, yy, yx, xx = (array[near] for array in (dy, dx, yy, yx, xx))
    bend, length = 2 * dx * dy * yx - xx * dy * dy - yy * dx * dx, np.hypot(dy, dx)
    return length[bend > 0].sum(), length[bend < 0].sum()
