"""Measures the examples, and tries each way of splitting on them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box
from ..outlines import TRAITS, WAYS, Traits
from .candidates import Candidates
from .finding import View, choose
from .proposals import Maps

#: Each trait's least spread. A few neighbouring examples are more alike than all objects of an experiment.
_LEAST_SPREAD = np.array([0.15, 0.12, 0.15, 0.3, 0.05, 0.08, 0.15, 0.25, 0.2])
# The networks' shares in a rating, and by how much each must beat the first on the examples. A few examples
# say little, so the plain vote takes over only for objects that are unlike all that the networks know.
_TRUSTS, _HANDICAPS = (1.0, 0.5, 0.0), (0.0, 0.08, 0.12)


class Trial(NamedTuple):
    """One marked region: its marks, what was proposed there, and the `example_measures`."""

    marked: np.ndarray
    candidates: Candidates
    measures: dict[str, np.ndarray]
    examples: np.ndarray

    @classmethod
    def of(cls, marked: np.ndarray, view: View, inner: Box) -> "Trial":
        """The region lies at `inner` within the `view`."""
        candidates, measures = view.candidates()
        examples = example_measures(marked, view.steps, Maps(*(each[inner] for each in view.maps)))
        return cls(marked, candidates._replace(pieces=candidates.pieces[inner].copy()), measures, examples)


def example_measures(marked: np.ndarray, steps: np.ndarray, maps: Maps | None = None) -> np.ndarray:
    """For each example in a region, its `TRAITS`, and last whether it reaches the end of what is marked."""
    if marked.max() < 1:
        return np.empty((0, len(TRAITS) + 1))
    blank = np.zeros(marked.shape, np.float32)
    maps = maps or Maps(blank, blank, blank, blank, blank == 0)
    examples = Candidates.of([marked.clip(0)], marked.shape)
    measures = examples.measure(maps._replace(usable=marked >= 0), steps)
    return np.transpose([*(measures[name] for name in TRAITS), measures["cut"] > 0])


def whole_examples(measures: Sequence[np.ndarray]) -> np.ndarray:
    """The `TRAITS` of the examples that are not cut or, if there are none, of all."""
    rows = np.concatenate(measures)
    whole = rows[:, -1] == 0
    return rows[whole if whole.any() else slice(None), :-1]


def learn_traits(trials: Sequence[Trial], colour: np.ndarray) -> tuple[Traits, float]:
    """The traits, and the F1 score with which the examples themselves are then found."""
    rows = whole_examples([trial.examples for trial in trials])
    middle = np.median(rows, axis=0)
    # Of a normal distribution, the standard deviation is 1.25 times the mean deviation.
    spread = np.hypot(1.25 * abs(rows - middle).mean(axis=0), _LEAST_SPREAD)

    def score(found: Iterable[np.ndarray]) -> float:
        right, count = np.sum(list(map(_matches, (trial.marked for trial in trials), found)), axis=0)
        return float(2 * right / count)

    merits = [score(trial.candidates.of_way(way) for trial in trials) for way in range(WAYS)]
    options = [Traits(middle, spread, colour, np.array(merits), trust) for trust in _TRUSTS]
    scores = [score(choose(trial.candidates, trial.measures, own) for trial in trials) for own in options]
    best = np.argmax(np.subtract(scores, _HANDICAPS))
    return options[best], scores[best]


def _matches(marked: np.ndarray, objects: np.ndarray) -> tuple[int, int]:
    """How many `objects` share over half of their union with an example, and the number of both together."""
    known = marked >= 0
    true, found = marked[known], objects[known]
    true_sizes, found_sizes = np.bincount(true, minlength=1), np.bincount(found, minlength=1)
    both = (true > 0) & (found > 0)
    pairs, shared = np.unique(
        true[both].astype(np.int64) * len(found_sizes) + found[both], return_counts=True
    )
    a, b = np.divmod(pairs, len(found_sizes))
    right = np.count_nonzero(3 * shared > true_sizes[a] + found_sizes[b])
    return int(right), int(np.count_nonzero(true_sizes[1:]) + np.count_nonzero(found_sizes[1:]))
