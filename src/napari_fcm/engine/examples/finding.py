"""From the predicted pixels of a box to its objects."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from ..outlines import Traits
from .candidates import Candidates
from .proposals import Maps, propose
from .rating import Comparison

_LEAST_RATING = 0.2  # However low the others are rated, or an empty image would have objects.
_LEAST_PIXELS = 4  # Fewer have no shape to judge.


class View(NamedTuple):
    """A box of an image, as its objects are found in it."""

    maps: Maps
    unaided: np.ndarray  # The objects that are found without examples.
    steps: np.ndarray  # Along Z, Y and X, in the pixels of the examples.
    thickness: float  # About half the width of the examples, in those pixels.

    def candidates(self) -> tuple[Candidates, dict[str, np.ndarray]]:
        """All that is proposed, and its measures."""
        finest = self.steps.min()
        ways = propose(self.maps, self.unaided, self.steps / finest, float(self.thickness / finest))
        found = Candidates.of(ways, self.unaided.shape, _LEAST_PIXELS)
        return found, found.measure(self.maps, self.steps) if len(found.ways) else {}


def choose(candidates: Candidates, measures: dict[str, np.ndarray], traits: Traits) -> np.ndarray:
    """The best rated candidates that do not overlap, as labels."""
    ratings = Comparison(candidates, measures, traits).rate() if measures else np.empty(0)
    # To keep an object raises the F1 score if its chance of being right is over half of that score. The
    # ratings of the better candidates tell about what the score will be.
    expected = np.sum(ratings**3) / max(np.sum(ratings**2), 1e-9)
    order = np.argsort(-ratings, kind="stable")
    return candidates.labels(order[ratings[order] > max(expected / 2, _LEAST_RATING)])


def find_objects(view: View, traits: Traits) -> np.ndarray:
    """Number the objects of a box."""
    objects = _largest_parts(choose(*view.candidates(), traits))
    # Neighbours that different ways proposed can leave a sliver between them.
    window = [3 if step < 2 * view.steps.min() else 1 for step in view.steps]
    slivers = ndimage.grey_closing(objects > 0, window) & (view.maps.inside > 0.5) & (objects == 0)
    objects[slivers] = ndimage.maximum_filter(objects, window)[slivers]
    return objects


def _largest_parts(objects: np.ndarray) -> np.ndarray:
    """Of each object. A better rated neighbour may have cut it in two."""
    parts = label(objects)
    sizes, owners = np.bincount(parts.ravel()), np.zeros(parts.max() + 1, np.int32)
    owners[parts] = objects
    order = np.argsort(-sizes, kind="stable")
    largest = order[np.unique(owners[order], return_index=True)[1]]
    return (owners * np.isin(np.arange(len(owners)), largest))[parts]
