"""`object_class`: which class holds the objects, and how clear that is."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..frames import Frames
from ..tiles import read, tiles

_VIEWS = 8  # Frames or tiles that are looked at, once two classes have been seen.
_CLEAR = 4.0  # Log odds of this size have a clarity of tanh(1), which is 0.76.


class Vote(NamedTuple):
    """One image's choice of the objects' class.

    Attributes
    ----------
    object_class : int or None
        None if there is only one class, as in an empty well.
    clarity : float
        From 0, where the other class is as likely, to 1. Separate round objects give about 0.9.
    """

    object_class: int | None
    clarity: float


def object_class(labels: Any, *, axes: str | None = None) -> int | None:
    """The class that is not the background, whether its objects are bright or dark.

    It is the first class or the last. Objects are round or long, and bulge outwards. The background surrounds
    them or, where they are crowded, is left as gaps with sharp corners. One answer serves a whole series.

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
    return vote_object_class(labels, axes=axes).object_class


def vote_object_class(labels: Any, *, axes: str | None = None, find: str | None = None) -> Vote:
    """`object_class`, with the clarity of its choice. In an experiment, let the clearest images decide.

    Parameters
    ----------
    labels, axes
        As for `object_class`.
    find : {"bright", "dark"}, optional
        Whether the objects are the last class or the first, if that is known. A result knows its own `find`.

    Returns
    -------
    Vote
        The ``object_class`` and its ``clarity``, from 0 to 1.

    Examples
    --------
    >>> vote_object_class([[1, 2, 1]], find="dark")
    Vote(object_class=1, clarity=1.0)
    """
    if hasattr(labels, "labels"):
        labels, axes, find = labels.labels, axes or labels.axes, find or labels.parameters.get("find")
    if find not in (None, "bright", "dark"):
        raise ValueError(f"find must be 'bright' or 'dark', not {find!r}")
    classes, views = _sample(Frames(labels, None, axes, None))
    if len(classes) < 2:
        return Vote(None, 0.0)
    first, last = min(classes), max(classes)
    if find:
        return Vote(last if find == "bright" else first, 1.0)
    from .polarity_cues import log_odds

    odds = log_odds([_mixed_plane(view, first, last) for view in views], first, last)
    return Vote(last if odds >= 0 else first, math.tanh(abs(odds) / _CLEAR))


def _sample(frames: Frames) -> tuple[set[int], list[np.ndarray]]:
    """The lowest and highest class of each frame or tile that was read, and some with several classes."""
    places = [
        (frame, box) for frame in np.ndindex(frames.layout.series_shape) for box in tiles(frames.labels)
    ]
    classes, views = set[int](), list[np.ndarray]()
    for number in np.random.default_rng(0).permutation(len(places)):
        frame, box = places[number]
        view = read(frames.labels[frame], box)
        if high := int(view.max()):
            low = int(view.min() or view.min(where=view != 0, initial=view.max()))
            classes |= {low, high}
            views += [view] * (low < high)
        if len(views) == _VIEWS:
            break
    return classes, views


def _mixed_plane(labels: np.ndarray, first: int, last: int) -> np.ndarray:
    """The plane across the shortest axis that has the most of the rarer class."""
    planes = np.moveaxis(labels, int(np.argmin(labels.shape)), 0)
    if len(planes) == 1:
        return planes[0]
    return planes[np.minimum(*((planes == k).sum(axis=(1, 2)) for k in (first, last))).argmax()]
