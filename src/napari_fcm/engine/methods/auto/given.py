"""Classes that come from elsewhere: from starting centres, or from a model of other images."""

from typing import Any

import numpy as np

from ..._documents import numbers
from .classes import Classes
from .constants import K
from .estimate import Estimate


def matching(found: Estimate, centers: np.ndarray) -> np.ndarray | None:
    """For each of (c, C) `centers` the class that it means, if each lies within a quarter of a gap of one."""
    classes = found.classes
    if classes is None:
        return None
    steps = centers[:, None] - found.centers
    steps = steps @ classes.axis[:, None] if classes.on_axis else steps
    distances = np.linalg.norm(steps @ classes.whitening.mean(axis=0).T, axis=2)
    (nearest, second), order = np.sort(distances, axis=1).T[:2], distances.argmin(axis=1)
    return order if len(set(order)) == len(order) and (3 * nearest <= second).all() else None


def resembling(found: Estimate, known: Classes, centers: np.ndarray) -> np.ndarray | None:
    """As `matching`, if the classes are a model's `known` ones, about its `centers`, at another exposure.

    They are then at least half as far apart, the odds of each are within a factor of three, and they are as
    distinct, or half as distinct and beyond doubt. The parts of one class are seldom all of that.
    """
    assert found.classes is not None
    levels, expected = found.centers @ known.axis, centers @ known.axis
    own, theirs = levels.argsort(), expected.argsort()
    ours, usual = found.classes.shares[own], known.shares[theirs]
    odds = ours * (1 - usual), usual * (1 - ours)
    least = min(max(known.separation, K.significance), max(known.separation / 2, 2 * K.significance))
    alike = (
        found.classes.separation >= least
        and (2 * np.diff(levels[own]) >= np.diff(expected[theirs])).all()
        and (np.maximum(*odds) <= 3 * np.minimum(*odds)).all()
    )
    return own[theirs.argsort()] if alike else None


def described(classes: Classes, centers: np.ndarray, *, stained: bool) -> dict[str, Any]:
    """What a model keeps beside its (c, C) `centers`, in units of their range, so that it outlasts a gain."""
    units, seen = _units(centers, classes.axis, classes.on_axis)
    return {
        "axis": (classes.axis * units).tolist(),
        "covariances": (classes.covariances / np.outer(seen, seen)).tolist(),
        "shares": classes.shares.tolist(),
        "stained": stained,
    }


def restored(document: dict[str, Any], centers: np.ndarray) -> Classes:
    """Undo `described`, about the `centers` on a new image's scale."""
    count, channels = centers.shape
    on_axis = channels == 1 or count == 2
    size = 1 if on_axis else channels
    covariances, shares = (
        numbers(document, "covariances", (count, size, size)),
        numbers(document, "shares", (count,)),
    )
    axis = numbers(document, "axis", (channels,))
    if np.linalg.eigvalsh(covariances).min() <= 0 or shares.min() <= 0 or not axis.any():
        raise ValueError("the model is damaged: a class's covariance or share is not positive")
    axis = axis / _units(centers, axis, on_axis)[0] if channels > 1 else np.ones(1)
    seen = _units(centers, axis, on_axis)[1]
    return Classes(
        axis, centers @ axis[:, None] if on_axis else centers, covariances * np.outer(seen, seen), shares
    )


def _units(centers: np.ndarray, axis: np.ndarray, on_axis: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres' range in each channel, and in the classes' own dimensions."""
    units = np.maximum(np.ptp(centers, axis=0), 1e-9)
    return units, np.maximum(np.ptp(centers @ axis[:, None], axis=0), 1e-9) if on_axis else units
