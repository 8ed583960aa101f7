"""Finds the classes of a sample with no help but the hints."""

from dataclasses import replace

import numpy as np

from ..._arrays.frame import ABSENT
from ..._compute.fastmath import f32
from ..._compute.ranks import quantile
from .classes import Classes, describe, floor_along, nearest, project, settle
from .hints import Hints
from .histogram import Histogram
from .rating import Ratings
from .sample import Fields, Sample

_OVERRULED = 0.25  # Otsu's threshold stands unless its rating is below this share of the best one.
_FAR = 0.9  # The quantile of distance from which pixels count as far, so that no outlier starts a class.
_CLEARLY = 0.8  # Nats a pixel by which classes off the line must be likelier than those along it.


def along_axis(sample: Sample, fields: Fields, axis: np.ndarray, count: int, hints: Hints) -> Classes:
    """The best `count` classes along an `axis` of the channels, with their rating."""
    view = sample.view(fields, axis)
    histogram, floor = Histogram.of(view.values, sample.weights), floor_along(axis, sample.floors)
    hints = replace(hints, diameter=hints.diameter and hints.diameter / sample.stride)
    ratings = Ratings.of(view, count, hints)
    if count > 2:
        found = ratings.best()
    else:
        # Where objects and clutter both look like classes, the variance is the better guide.
        found = ratings.at(histogram.threshold(floor))._replace(is_otsus=True)
        if found.rating <= _OVERRULED * ratings.ratings.max(initial=0):
            found = ratings.best()
        found = ratings.as_hinted(found, hints)
    return replace(Classes.along(axis, histogram.described(found.cuts, floor)), division=found)


def followed(classes: Classes, sample: Sample, fields: Fields) -> Classes:
    """The same classes after a small change of the `fields`, which is quicker than rating them anew."""
    values, axis = sample.levelled(fields), classes.axis
    histogram, floor = Histogram.of(project(axis, values), sample.weights), floor_along(axis, sample.floors)
    cuts = (
        histogram.threshold(floor)
        if classes.division and classes.division.is_otsus
        else np.array(classes.cuts)
    )
    return replace(Classes.along(axis, histogram.described(cuts, floor)), division=classes.division)


def in_all_channels(classes: Classes, values: np.ndarray, sample: Sample, *, is_mixed: bool) -> Classes:
    """Classes along an axis, described in all channels of the (C, n) `values`.

    If the channels are mixed, the classes may lie around each other, where no line parts them. Far-apart
    pixels then give a second start.
    """
    count, weights, floors = len(classes.means), sample.weights, sample.floors
    found = describe(values, weights, classes.assign(values), classes.axis, count, floors)
    if is_mixed:
        labels = _around_far_points(values, weights, count)
        other = settle(
            describe(values, weights, labels, classes.axis, count, floors), values, weights, floors
        )
        if other.objective < found.objective - _CLEARLY:
            return other
    return replace(found, division=classes.division)


def _around_far_points(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Labels by the nearest of `count` points, each the most typical of the pixels far from those before."""
    x = values / np.maximum(values.std(axis=1, keepdims=True), f32(1e-9))
    least, rows = np.square(x - x.mean(axis=1, keepdims=True)).sum(axis=0), []
    for _ in range(count):
        chosen = np.argmax(weights * np.minimum(least, quantile(least, ABSENT, _FAR)))
        rows.append(np.square(x - x[:, chosen, None]).sum(axis=0))
        least = np.minimum(least, rows[-1]) if len(rows) > 1 else rows[0]
    return nearest(rows)
