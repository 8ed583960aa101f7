"""From the training samples of all painted images to one set of classes."""

import itertools
from dataclasses import replace

import numpy as np

from .._arrays.intensity import spread_indices
from .._compute.fastmath import f32
from ..features.bank import Feature
from ..parameters import MAX_CLUSTERS
from .classifier import Classifier
from .correcting import corrected
from .exposure import Variants
from .local_statistics import Scaling
from .matching import Reference, match_all
from .training import Examples, separability, train
from .training_samples import SampledPixels, TrainingSample

_UNPAINTED, _PER_CLASS = 4000, 3000  # The most pixels in a fit, over all images.
_SEPARATED = 0.995  # The `separability` at which intensity alone separates the classes.
_CHANCE = 0.75  # Two classes that are told apart less often than this are reported.


def teach(
    samples: list[TrainingSample],
) -> tuple[tuple[int, ...], Classifier, Reference, np.ndarray, list[tuple[int, int]], list[Scaling]]:
    """The class numbers, their classifier, its reference, their (c, C) mean intensities in the model's units,
    the pairs of classes whose strokes cannot be told apart, and each sample's scaling."""
    scalings, reference = match_all([_statistics(sample) for sample in samples])
    painted, unpainted = [], []
    for sample, scaling in zip(samples, scalings, strict=True):
        gain, offset = (part.astype(f32) for part in sample.extractor.conversion(scaling))
        painted.append(replace(sample.painted, features=sample.painted.features * gain + offset))
        unpainted.append(replace(sample.unpainted, features=sample.unpainted.features * gain + offset))
    numbers = np.setdiff1d(np.concatenate([pixels.numbers for pixels in painted + unpainted]), 0)
    if not 2 <= len(numbers) <= MAX_CLUSTERS:
        raise ValueError(
            f"paint strokes with 2 to {MAX_CLUSTERS} class numbers inside the mask, not {len(numbers)}; "
            "to correct an unaided result with one, give n_clusters or start too"
        )
    kinds = samples[0].extractor.bank.features * len(scalings[0].gain)
    strokes, rest = _joined(painted, numbers), _joined(unpainted, numbers)
    anywhere = rest.features[spread_indices(len(rest.features), _UNPAINTED)]
    if np.any(rest.classes >= 0):
        earlier, index = _capped(rest)
        objects = np.concatenate([(p.objects + n * 2**40) * (p.objects > 0) for n, p in enumerate(unpainted)])
        overruled = _classes(np.concatenate([sample.overruled for sample in samples]), numbers)
        examples = corrected(strokes, overruled, earlier, objects[index], kinds)
        if len(present := np.unique(examples.classes)) < len(numbers):
            raise ValueError(
                f"the strokes overrule all of class {np.delete(numbers, present)[0]}: paint some of it too"
            )
        classifier, confused = train(examples, anywhere, kinds, balanced=False), []
    else:
        examples = _with_interiors(_capped(strokes)[0], kinds)
        classifier = train(examples, anywhere, kinds)
        confused = _confused(strokes, painted, classifier, kinds)
    pixel = examples.features[:, [kind.name == "pixel" for kind in kinds]]
    means = np.array([pixel[examples.classes == k].mean(axis=0, dtype=float) for k in range(len(numbers))])
    images = [_classified(*each, classifier) for each in zip(samples, scalings, strict=True)]
    images = [image for image in images if image[2].size]
    # A histogram shows the contrast between classes only if one image holds several.
    if any(len(np.unique(classes)) > 1 for *_, classes in images):
        reference = replace(reference, variants=Variants.of(images, means))
    pairs = [(int(numbers[a]), int(numbers[b])) for a, b in confused]
    return tuple(numbers.tolist()), classifier, reference, means, pairs, scalings


def _with_interiors(examples: Examples, kinds: list[Feature]) -> Examples:
    """Where intensity alone separates the strokes, add each class as it would look with nothing else around.

    Otherwise the middle of an object larger than any painted, where nothing contrasts, would be background.
    """
    if separability(examples, kinds) < _SEPARATED:
        return examples
    added = examples.part(np.arange(0, len(examples.classes), 5))
    surroundings = [kind.level >= 2 and kind.name != "texture 0" for kind in kinds]
    added.features[:, surroundings] = 0
    return Examples.joined([examples, added])


def _classified(
    sample: TrainingSample, scaling: Scaling, classifier: Classifier
) -> tuple[Scaling, np.ndarray, np.ndarray]:
    """An image as `Variants.of` takes it."""
    evidence = classifier.bound(*sample.extractor.conversion(scaling))(sample.anywhere.features.T.copy())
    return scaling, sample.anywhere.statistics, evidence.argmax(axis=0)


def _statistics(sample: TrainingSample) -> tuple[np.ndarray, np.ndarray]:
    groups = np.concatenate([np.zeros(sample.statistics.shape[2], int), sample.painted.numbers])
    return np.concatenate([sample.statistics, sample.painted.statistics], axis=2), groups


def _classes(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Each label's place among `numbers`, or -1."""
    return np.where(np.isin(labels, numbers), np.searchsorted(numbers, labels), -1)


def _joined(parts: list[SampledPixels], numbers: np.ndarray) -> Examples:
    features, labels, weights = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("features", "numbers", "weights")
    )
    return Examples(features, _classes(labels, numbers), weights)


def _capped(examples: Examples) -> tuple[Examples, np.ndarray]:
    """At most `_PER_CLASS` of each class, which keeps its weight, and which they are."""
    members = [np.flatnonzero(examples.classes == k) for k in np.unique(examples.classes) if k >= 0]
    kept = [own[spread_indices(len(own), _PER_CLASS)] for own in members]
    part = examples.part(index := np.concatenate(kept))
    thinning = [np.full(len(few), len(own) / len(few)) for own, few in zip(members, kept, strict=True)]
    return part._replace(weights=part.weights * np.concatenate(thinning)), index


def _confused(
    strokes: Examples, frames: list[SampledPixels], classifier: Classifier, kinds: list[Feature]
) -> list[tuple[int, int]]:
    """The pairs of classes that a linear discriminant cannot tell apart on pixels that it has not seen.

    Coarse features tell any two places apart, even in pure noise. So they are tested across cells that are
    wider than they are, where the strokes allow it, and the fine ones across narrow cells.
    """
    z = np.arcsinh((strokes.features - classifier.centre) / classifier.unit)
    z /= np.maximum(z.std(axis=0), 0.1)
    count, best = len(classifier.coefficients), dict[tuple[int, int], float]()
    for cell, coarsest, fewest in ((12, 1, 1), (64, 9, 4)):
        x = z[:, [kind.level <= coarsest or (kind.name == "texture 0" and kind.level == 2) for kind in kinds]]
        cells = np.concatenate(
            [(p.points // cell).T @ [2**40 + 1, 2**20 + 1, 1] + n * (2**56 + 1) for n, p in enumerate(frames)]
        )
        fold, places = np.zeros(len(x), bool), []
        for k in range(count):
            own = strokes.classes == k
            distinct, member = np.unique(cells[own], return_inverse=True)
            fold[own] = member % 2 if len(distinct) > 1 else np.arange(own.sum()) % 2
            places.append(len(distinct) if own.sum() > 1 else 0)
        scores = np.empty((len(x), count))
        for held in (fold, ~fold):
            seen = [~held & (strokes.classes == k) for k in range(count)]
            means = np.array([x[own].sum(axis=0) / max(own.sum(), 1) for own in seen])
            residual = x[~held] - means[strokes.classes[~held]]
            spread = residual.T @ residual / max(len(residual), 1) + 0.1 * np.eye(x.shape[1])
            directions = np.linalg.solve(spread, means.T)
            scores[held] = x[held] @ directions - (means * directions.T).sum(axis=1) / 2
        own_scores = [scores[strokes.classes == k] for k in range(count)]
        for a, b in itertools.combinations(range(count), 2):
            if min(places[a], places[b]) >= fewest:
                right = np.mean(
                    [np.mean(own_scores[i][:, i] > own_scores[i][:, j]) for i, j in ((a, b), (b, a))]
                )
                best[a, b] = max(best.get((a, b), 0.0), float(right))
    return [pair for pair, right in best.items() if right < _CHANCE]
