"""Strokes on an earlier result: its classes stand, except on pixels like those that the strokes overrule."""

from typing import Any

import numpy as np

from .._arrays.geometry import Box
from .._arrays.intensity import spread_indices
from .._compute.fastmath import f32
from ..features.bank import Feature
from ..strokes import LARGEST_NUMBER
from .labelling import Reading
from .training import Examples, softmax, train

_PER_CLASS = 1200  # Pixels from within each class, and as many from its boundaries.
_STROKES_SHARE = 0.2  # Of the weight in the fit.


def kept_pixels(
    start: Any, reading: Reading, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, numbers and weights that stand for (Z, Y, X) labels, in the blocks that hold `spread`.

    Rare classes and boundaries are drawn as often as the rest, since they are what a fit could lose.
    """
    whole: Box = tuple(slice(0, length) for length in reading.shape)
    points, numbers, weights = [], [], []
    for box in reading.parts(whole, 2):
        low, high = (np.array([[getattr(part, end)] for part in box]) for end in ("start", "stop"))
        if not (share := np.all((spread >= low) & (spread < high), axis=0).mean()):
            continue
        given = np.asarray(start[box])
        labels = given.astype(np.uint8)
        if not np.array_equal(labels, given):
            raise ValueError(f"start must hold labels from 0 to {LARGEST_NUMBER}")
        edge = np.zeros(labels.shape, bool)
        for axis in range(3):
            along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(edge, axis, 0)
            for reach in (1, 3) if reading.bank.steps[axis] < 2 else ():
                differs = along[reach:] != along[:-reach]
                marks[reach:] |= differs
                marks[:-reach] |= differs
        for number in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1:
            for zone in (edge, ~edge):
                flat = np.flatnonzero((labels == number) & zone)
                drawn = flat[spread_indices(len(flat), int(np.ceil(_PER_CLASS * share)))]
                points.append(np.array(np.unravel_index(drawn, labels.shape)) + low)
                numbers.append(np.full(len(drawn), number, np.uint8))
                weights.append(np.full(len(drawn), np.sqrt(len(flat) / max(len(drawn), 1))))
    if not points:
        return spread, np.zeros(spread.shape[1], np.uint8), np.ones(spread.shape[1])
    return np.concatenate(points, axis=1), np.concatenate(numbers), np.concatenate(weights)


def corrected(painted: Examples, overruled: np.ndarray, earlier: Examples, kinds: list[Feature]) -> Examples:
    """The strokes, with those pixels of the `earlier` result that they leave standing.

    `overruled` is the earlier class of each painted pixel, or -1.
    """
    weights = earlier.weights.copy()
    for old in np.unique(overruled[(overruled >= 0) & (overruled != painted.classes)]):
        wrong = (overruled == old) & (painted.classes != old)
        members = np.flatnonzero(earlier.classes == old)
        if not members.size:
            continue
        # Which of the old class's pixels are more like the overruled ones than like the class as a whole?
        right = painted.classes == old
        features = np.concatenate(
            [earlier.features[members], painted.features[right], painted.features[wrong]]
        )
        sides = np.repeat([0, 1], [len(members) + right.sum(), wrong.sum()])
        own = np.concatenate(
            [
                weights[members] / weights[members].sum(),
                np.full(right.sum(), 1 / max(right.sum(), 1)),
                np.full(wrong.sum(), 1 / wrong.sum()),
            ]
        )
        judge = train(Examples(features, sides, own), earlier.features[members], kinds, balanced=False)
        evidence = judge.bound(np.ones(len(kinds)), np.zeros(len(kinds)))
        weights[members] *= softmax(evidence(np.ascontiguousarray(earlier.features[members].T, f32)))[0] > 0.7
    share = _STROKES_SHARE * painted.weights / max(painted.weights.sum(), 1e-300)
    stands = weights > 0
    return Examples(
        np.concatenate([painted.features, earlier.features[stands]]),
        np.concatenate([painted.classes, earlier.classes[stands]]),
        np.concatenate([share, (1 - _STROKES_SHARE) * weights[stands] / earlier.weights.sum()]),
    )
