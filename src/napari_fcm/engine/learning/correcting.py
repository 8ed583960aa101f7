"""Strokes on an earlier result: its classes are kept, except on pixels like those that were painted over."""

import numpy as np

from .._arrays.intensity import spread_indices
from ..features.bank import Feature
from ..strokes import LARGEST_NUMBER
from ..types import Labels
from .labelling import Extractor
from .training import Examples, pairwise_squares, softmax, train

_PER_ZONE = 1200  # Pixels from within each class, and as many from its boundaries.
_STROKE = 12  # The weight of the pixels of one short stroke.
# In the fit, n strokes weigh n² times the first as much as the earlier result, but at most the second until
# every class is painted.
_ODDS, _MODEST_ODDS = 0.1, 3.0
_DOUBT = 0.4, 0.85  # The membership that overrules a pixel: with its surroundings, and by its material.
_OBJECT = 0.1  # A connected region is an object, and no background, if it fills less of a block than this.
_WHOLE = 0.2  # An object is overruled whole if this much of it is, since its rim is never painted.


def kept_pixels(start: Labels, extractor: Extractor, spread: np.ndarray) -> tuple[np.ndarray, ...]:
    """Points, numbers, weights and objects (or 0) that stand for labels, in the blocks that hold `spread`.

    Rare classes and boundaries are drawn as often as the rest, since they are what a fit could lose.
    """
    from scipy import ndimage

    found, counted = [(np.empty((3, 0), int), np.empty(0, np.uint8), np.empty(0), np.empty(0, int))], 0
    for box in extractor.blocks:
        low, high = (np.array([[getattr(part, end)] for part in box]) for end in ("start", "stop"))
        if not (share := np.all((spread >= low) & (spread < high), axis=0).mean()):
            continue
        given = np.asarray(start[box])
        labels = given.astype(np.uint8)
        if not np.array_equal(labels, given):
            raise ValueError(f"start must hold labels from 0 to {LARGEST_NUMBER}")
        edge = _boundaries(labels, extractor.bank.steps)
        for number in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1:
            regions, count = ndimage.label(np.squeeze(inside := labels == number))
            regions = regions.ravel()
            small = np.bincount(regions) < _OBJECT * np.count_nonzero(labels)
            for zone in (edge, ~edge):
                flat = np.flatnonzero(inside & zone)
                drawn = flat[spread_indices(len(flat), int(np.ceil(_PER_ZONE * share)))]
                points = np.array(np.unravel_index(drawn, labels.shape)) + low
                weights = np.full(len(drawn), np.sqrt(len(flat) / max(len(drawn), 1)))
                found.append(
                    (
                        points,
                        labels.ravel()[drawn],
                        weights,
                        (regions[drawn] + counted) * small[regions[drawn]],
                    )
                )
            counted += count
    return tuple(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))


def _boundaries(labels: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
    """The pixels within about three of another label."""
    edge = np.zeros(labels.shape, bool)
    for axis in np.flatnonzero(np.less(steps, 2)):
        along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(edge, axis, 0)
        for reach in (1, 3):
            differs = along[reach:] != along[:-reach]
            marks[reach:] |= differs
            marks[:-reach] |= differs
    return edge


def corrected(
    painted: Examples, overruled: np.ndarray, earlier: Examples, objects: np.ndarray, kinds: list[Feature]
) -> Examples:
    """The strokes, with the pixels of the `earlier` result as the strokes leave them.

    The more strokes there are, the less the result counts, and least of all where its class was changed.
    `overruled` is the earlier class of each painted pixel, or -1. `objects` are those of `kept_pixels`.
    """
    classes = earlier.classes.copy()
    for old in np.unique(overruled[(overruled >= 0) & (overruled != painted.classes)]):
        if not (members := np.flatnonzero(earlier.classes == old)).size:
            continue
        wrong, right = (
            painted.part((overruled == old) & (painted.classes != old)),
            painted.part(painted.classes == old),
        )
        doubtful = _doubtful(earlier.part(members), wrong.features, right.features, kinds)
        own = np.unique(objects[members], return_inverse=True)[1]
        whole = np.bincount(own, doubtful) > _WHOLE * np.bincount(own) + 1
        changed = members[doubtful | whole[own] & (objects[members] > 0)]
        classes[changed] = wrong.classes[
            pairwise_squares(earlier.features[changed], wrong.features).argmin(axis=1)
        ]
    amounts = np.bincount(painted.classes, painted.weights, classes.max() + 1)
    strokes = amounts.sum() / _STROKE
    # A class without strokes is known only from the earlier result, which must then keep its say.
    odds = min(_ODDS * strokes**2, np.inf if amounts.all() else _MODEST_ODDS)
    own_weights = odds * painted.weights / (amounts[painted.classes] * np.count_nonzero(amounts))
    weights = earlier.weights / earlier.weights.sum() / np.where(classes == earlier.classes, 1, 1 + strokes)
    return Examples.joined(
        [painted._replace(weights=own_weights), Examples(earlier.features, classes, weights)]
    )


def _doubtful(members: Examples, wrong: np.ndarray, right: np.ndarray, kinds: list[Feature]) -> np.ndarray:
    """Which `members` of a class are more like the pixels painted `wrong` than like the class as a whole.

    They are judged twice: with their surroundings, and by their material alone, which a stroke shares with
    all of the thing that it lies on.
    """
    sizes = len(members.features), len(right), len(wrong)
    features, sides = np.concatenate([members.features, right, wrong]), np.repeat([0, 0, 1], sizes)
    weights = np.concatenate([members.weights / members.weights.sum(), *(np.ones(n) / n for n in sizes[1:])])
    material = np.array([kind.is_intensity or kind == Feature("texture 0", 2) for kind in kinds])
    doubtful = np.zeros(sizes[0], bool)
    for used, least in zip((np.ones_like(material), material), _DOUBT, strict=True):
        own, seen = [kinds[i] for i in np.flatnonzero(used)], features[:, used]
        judge = train(Examples(seen, sides, weights), seen[: sizes[0]], own, balanced=False)
        doubtful |= (
            softmax(judge.bound(np.ones(len(own)), np.zeros(len(own)))(seen[: sizes[0]].T.copy()))[1] > least
        )
    return doubtful
