"""From the predicted pixels of a box to its objects, and from the examples to their `Traits`."""

from collections.abc import Sequence

import numpy as np

from ..outlines import TRAITS, Traits
from .bands import Region
from .candidates import Candidates
from .proposals import WAYS, Maps, propose
from .rating import rate

_LEAST_RATING = 0.3
_LEAST_PIXELS = 4  # Fewer have no shape to judge.
#: Each trait's least spread. A few neighbouring examples are more alike than all objects of an experiment.
_LEAST_SPREAD = np.array([0.15, 0.12, 0.15, 0.3, 0.05, 0.08, 0.15, 0.25, 0.2])


def thickness_of(traits: Traits, pixel_size: float) -> float:
    """About half the width of the examples, in pixels that are `pixel_size` times as large as theirs."""
    return float(np.exp(traits.middle[TRAITS.index("thickness")])) / pixel_size


def measured(
    candidates: Candidates, maps: Maps, steps: np.ndarray, pixel_size: float
) -> dict[str, np.ndarray]:
    """The candidates' measures, with lengths in the pixels of the examples."""
    return candidates.measure(maps, steps * pixel_size)


def find_objects(
    maps: Maps, unaided: np.ndarray, steps: np.ndarray, pixel_size: float, traits: Traits
) -> np.ndarray:
    """Number the objects of a box."""
    candidates = Candidates.of(propose(maps, unaided, steps, thickness_of(traits, pixel_size)), _LEAST_PIXELS)
    if not len(candidates.ways):
        return np.zeros(unaided.shape, np.int32)
    ratings = rate(candidates, measured(candidates, maps, steps, pixel_size), traits)
    order = np.argsort(-ratings, kind="stable")
    return candidates.labels(order[ratings[order] > _LEAST_RATING])


def matches(region: Region, objects: np.ndarray) -> np.ndarray:
    """Twice the `objects` that match an example, and the number of both, within what is marked.

    Two match if they share over half of their union. Their quotient is the F1 score.
    """
    known = region.marked >= 0
    true, found = region.marked[known], np.unique(np.append(0, objects[known]), return_inverse=True)[1][1:]
    true_sizes, found_sizes = np.bincount(true), np.bincount(found)
    pairs, shared = np.unique(true.astype(np.int64) * len(found_sizes) + found, return_counts=True)
    a, b = np.divmod(pairs, len(found_sizes))
    right = (a > 0) & (b > 0) & (3 * shared > true_sizes[a] + found_sizes[b])
    return np.array([2 * right.sum(), len(true_sizes) + len(found_sizes) - 2])


def example_measures(region: Region, maps: Maps, steps: np.ndarray, pixel_size: float) -> np.ndarray:
    """For each example in a region, its `TRAITS` and last whether it is cut. `maps` cover the region."""
    if region.marked.max() < 1:
        return np.empty((0, len(TRAITS) + 1))
    examples = Candidates.of([region.marked.clip(0)])
    measures = measured(examples, maps._replace(usable=maps.usable & (region.marked >= 0)), steps, pixel_size)
    return np.transpose([*(measures[name] for name in TRAITS), measures["cut"] > 0])


def traits_of(measures: Sequence[np.ndarray], scores: Sequence[np.ndarray], colour: np.ndarray) -> Traits:
    """From each region's `example_measures`, and the `matches` of each way in it."""
    rows = np.concatenate(measures)
    whole = rows[:, -1] == 0
    rows = rows[whole if whole.any() else slice(None), :-1]
    middle = np.median(rows, axis=0)
    spread = np.hypot(1.25 * abs(rows - middle).mean(axis=0), _LEAST_SPREAD)
    right, count = np.reshape(scores, (-1, WAYS, 2)).sum(axis=0).T
    return Traits(middle, spread, colour, right / np.maximum(count, 1))
