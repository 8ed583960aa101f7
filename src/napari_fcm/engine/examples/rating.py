"""Rates how likely each candidate is to be one whole object.

Small networks do that in two rounds, and the second also sees how the first rated a candidate's rivals. They
know no kind of image: they compare a candidate with the examples, with its rivals and with the other objects
of its image. ``benchmarks/train_examples.py`` fits them to drawn images, and must be run again after any
change to what they see.
"""

import functools
from pathlib import Path

import numpy as np
from scipy.special import expit

from ..analysis.objects.shapes import typical
from ..outlines import TRAITS, Traits
from .candidates import Candidates

WEIGHTS = Path(__file__).with_name("rating.npz")
ROUNDS = 2
#: How many features, at the end, are the same for all candidates of a box.
OF_THE_BOX = len(TRAITS) + 12
_AS_THEY_ARE = (
    *(
        "elongation",
        "fill",
        "inside",
        "core",
        "contact",
        "sharpness",
        "touching",
        "cut",
        "one way",
        "evenness",
    ),
    *("salience", "outline inside", "outline core", "outline contact"),
)
# Measures that are compared with those of the image's best objects, and factors that give them a like range.
_BESIDE_THE_BEST = {"salience": 1, "evenness": 5, "sharpness": 2, "radius": 1, "one way": 2}
_WITHIN = 0.7  # A candidate with this share of its pixels in another is a part of that,
_CRUMB = 0.15  # unless it is less than this share of it.
_ALIKE = 0.6  # Two whose intersection is this share of their union stand for the same object.


class Comparison:
    """The candidates of one box, beside the examples and beside each other.

    Attributes
    ----------
    vote : ndarray
        For each candidate, the share of the ways that proposed much the same. A way counts by its merit.
    """

    def __init__(self, candidates: Candidates, measures: dict[str, np.ndarray], traits: Traits) -> None:
        self._ways, self._measures, self._traits = candidates.ways, measures, traits
        self._one, self._other, self._shared = one, other, shared = candidates.overlaps()
        self._starts = np.flatnonzero(np.diff(one, prepend=-1))
        self._sizes = sizes = candidates.members @ candidates.sizes
        self._overlap = shared / (sizes[one] + sizes[other] - shared)
        self._agreement = np.transpose([self._greatest(self._overlap * way[other]) for way in self._ways.T])
        self._differences = np.transpose([measures[name] for name in TRAITS]) - traits.middle
        votes = (traits.merits + 0.01) ** 4
        self.vote = self._agreement**2 @ votes / votes.sum()

    def _greatest(self, values: np.ndarray) -> np.ndarray:
        """For each candidate, over those that it overlaps."""
        return np.maximum.reduceat(values, self._starts)

    @functools.cached_property
    def _beside_examples(self) -> np.ndarray:
        """The features that depend on no rating."""
        traits, agreement, measures = self._traits, self._agreement, self._measures
        shortfall, odd = traits.merits.max() - traits.merits, np.arcsinh(self._differences / traits.spread)
        return np.column_stack(
            [
                self.vote,
                agreement,
                agreement[:, -1] ** 2 * np.exp(-3 * shortfall[-1]),
                (agreement**2 * np.exp(-5 * shortfall)).max(axis=1),
                odd,
                abs(odd),
                np.arcsinh(self._differences[:, :2]),
                np.log(self._sizes).clip(max=6),
                np.arcsinh(measures["edge"]),
                *(measures[name].clip(-3, 3) for name in _AS_THEY_ARE),
            ]
        )

    def features(self, ratings: np.ndarray) -> np.ndarray:
        """(n, F), given earlier `ratings`."""
        one, other, sizes, traits = self._one, self._other, self._sizes, self._traits
        own, theirs, alike = self._shared / sizes[one], self._shared / sizes[other], self._overlap > _ALIKE
        wholes, parts = (own > _WITHIN) & ~alike, (theirs > _WITHIN) & (own > _CRUMB) & ~alike
        # Each object of the image counts once, however many candidates stand for it.
        counts = ratings**2 / np.bincount(one, alike) + 1e-6
        shares, best = counts / counts.sum(), _shares(ratings**4 * np.sqrt(sizes))
        usual = np.array([typical(each, counts * np.sqrt(sizes)) for each in self._differences.T])
        departures = self._differences - usual
        odd = np.arcsinh(departures / np.hypot(shares @ abs(departures), traits.spread / 2))
        # The plainest way shows what the pixels' classes say, and the last what the image says by itself.
        in_plain, in_unaided = (np.bincount(one, own * self._ways[other, way]) for way in (0, -1))
        plain, unaided = (_shares(self._ways[:, way] * sizes) for way in (0, -1))
        support = best @ self._agreement[:, -1]
        of_the_box = [
            *np.arcsinh(usual / traits.spread),
            *(each @ ratings for each in (shares, best, plain, unaided)),
            *shares @ self._agreement[:, [0, -1]],
            support,
            plain @ in_unaided,
            unaided @ in_plain,
            traits.merits[-1],
            traits.merits.max(),
            np.log(best @ np.sqrt(sizes)),
        ]
        measures = (self._measures[name] * factor for name, factor in _BESIDE_THE_BEST.items())
        columns = [
            self._beside_examples,
            ratings,
            *(self._greatest(ratings[other] * kind) for kind in (wholes, parts, alike & (one != other))),
            np.bincount(one, own * counts[other] * parts).clip(max=2),
            odd,
            abs(odd),
            *(np.arcsinh(each - best @ each) for each in measures),
            in_plain,
            in_unaided,
            (1 - in_unaided) * (unaided @ ratings) * traits.merits[-1],
            (1 - in_unaided) * support,
            np.tile(of_the_box, (len(sizes), 1)),
        ]
        return np.column_stack(columns).astype(np.float32)

    def rate(self) -> np.ndarray:
        """From 0 to 1."""
        ratings = self.vote
        for layers in networks():
            ratings = apply_networks(layers, self.features(ratings))
        return self._traits.trust * ratings + (1 - self._traits.trust) * self.vote


def _shares(weights: np.ndarray) -> np.ndarray:
    return (weights + 1e-9) / (weights + 1e-9).sum()


def apply_networks(layers: list[np.ndarray], features: np.ndarray) -> np.ndarray:
    """The mean of several networks. A layer is (networks, outputs, inputs + 1), with the bias last."""
    for matrices in layers:
        sums = features @ matrices[..., :-1].swapaxes(1, 2) + matrices[:, None, :, -1]
        features = np.maximum(sums, 0)
    return expit(sums[..., 0]).mean(axis=0)


@functools.cache
def networks() -> list[list[np.ndarray]]:
    """The layers of each round."""
    with np.load(WEIGHTS) as stored:
        return [
            [stored[name] for name in sorted(stored) if name.startswith(f"round{n}")] for n in range(ROUNDS)
        ]
