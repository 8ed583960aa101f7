"""A solid fill around the subject, as from skull stripping, which must not set an image's scale."""

from typing import Any

import numpy as np

from .._arrays.intensity import Fill, spread_indices
from ..canvas import Canvas, Index
from ..model import Model
from .lessons import labels_at

_FLAT = 0.01  # The share of a frame that must be exactly flat before a fill is looked for.
_TRIED, _ON_IT = 16, 0.25  # Of each class's painted pixels. A stroke that strays over the rim has fewer.
_PRESENT = 0.01  # A class with a smaller share of the subject is absent from it.


def is_flat_taught(canvas: Canvas, t: Index, steps: tuple[float, ...], painted: Any, start: Any) -> bool:
    """Whether strokes, as (3, n) points and numbers, or earlier labels give a frame's flat part a class."""
    if (found := _flat(canvas, t, steps)) is None:
        return False
    value, points = found
    if start is not None and np.mean(labels_at(start, points) > 0) > 0.5:
        return True
    for number in np.unique(painted[1]) if painted else ():
        own = painted[0][:, painted[1] == number]
        boxes = [
            tuple(slice(i, i + 1) for i in p) for p in own.T[spread_indices(own.shape[1], _TRIED)].tolist()
        ]
        if np.mean([(image.ravel() == value).all() for image, _ in canvas.read_each(t, boxes)]) > _ON_IT:
            return True
    return False


def fill_of(canvas: Canvas, t: Index, steps: tuple[float, ...]) -> Fill:
    """The fill that ``auto`` finds in a frame."""

    def find() -> Fill:
        from .._run.mosaic import tile_count
        from .._run.opening import open_run
        from ..methods import DEFAULT_METHOD, get_method
        from ..methods.auto.fill import find_fill

        method, geometry = get_method(DEFAULT_METHOD), canvas.geometry
        tiles = tile_count(geometry, method.tiles)
        frame = open_run(canvas, 2).training_frame(t, geometry, 1, tiles, method.faint)
        value = None if frame is None else find_fill(frame)
        return None if value is None else tuple(value.tolist())

    return None if _flat(canvas, t, steps) is None else canvas.remember(("fill", t), find)


def fill_under(model: Model, canvas: Canvas, t: Index, steps: tuple[float, ...]) -> Fill:
    """A frame's fill, if it is outside for this model.

    In the model's own images a fill was a ``"class"``, ``"unseen"``, or ``"outside"``, as with any mask.
    """
    taught = model.described.get("fill", "class")
    fill = None if taught == "class" else fill_of(canvas, t, steps)
    if fill is None or taught == "outside" or not (subject := canvas.sample(t, steps, fill)):
        return fill
    # The model's images had no outside. So if the class most like the fill is absent, the fill is that class.
    centers = model.reference.match(subject.looks).undo(model.centers)
    values = np.vstack([fill, subject.looks[:, 0].T])
    nearest = np.linalg.norm(values[:, None] - centers, axis=2).argmin(axis=1)
    return fill if np.mean(nearest[1:] == nearest[0]) >= _PRESENT else None


def _flat(canvas: Canvas, t: Index, steps: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """The (C,) value of most of a frame's flat parts, and (3, n) points that have it."""
    if (sample := canvas.sample(t, steps)) is None:
        return None
    flat = ~sample.looks[:, 1].any(axis=0)
    if flat.mean() < _FLAT:
        return None
    values, counts = np.unique(sample.looks[:, 0, flat], axis=1, return_counts=True)
    value = values[:, counts.argmax()]
    return value, sample.looked[:, flat & (value == sample.looks[:, 0].T).all(axis=1)]
