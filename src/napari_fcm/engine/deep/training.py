"""Learns from the strokes what deep features add to the classic classifier, and how much they should count.

A second logistic layer sees the deep features together with all that the first sees: the classic features,
and the typicalities for the fuzzy prototypes. The evidence of the two layers is blended, in the proportion
that best predicts strokes that were left out.
"""

import itertools

import numpy as np
from scipy.optimize import minimize

from .._compute.fastmath import f32
from .._compute.progress import report
from ..learning.classifier import Classifier
from ..learning.local_statistics import Scaling
from ..learning.training import LABEL_NOISE, one_blas_thread, pairwise_squares, softmax
from .classifier import DeepClassifier
from .evidence import contrast
from .samples import PER_CLASS, DeepSample, thinned

_EARLIER_STROKES = 8  # A class of an earlier result counts as much as this many strokes.
# With this many strokes in every class, the second layer learns from the strokes alone. It has so many
# features that it would copy the mistakes of an earlier result, however little that counted.
_ENOUGH_STROKES = 4
_FOLDS = 3
_VARIANCES = 2.25, 1.0, 3.0  # The total of the classic features, the typicalities and the deep features.
_RIDGE, _CLASSIC_RIDGE = 1e-3, 2e-4
_BLENDS = np.arange(11) / 10
_SHARPNESS = 2 ** np.arange(-1, 2.5, 0.5)  # Each blend is judged at its best one of these factors.
_EVEN_BLEND = 0.5  # A few strokes say little, so a blend w costs this times (w − ½)² in the log of the loss.
_TOLD_APART = 0.75  # Two classes are told apart if this share of their strokes that were left out is right.


@one_blas_thread()
def train_deep(
    samples: list[DeepSample], scalings: list[Scaling], classifier: Classifier, numbers: tuple[int, ...]
) -> tuple[DeepClassifier, set[tuple[int, int]]]:
    """What deep features add to a `classifier`, and the pairs of its class `numbers` that the two tell apart.

    `scalings` lead from each sample to the classifier's units.
    """
    frames = [
        (sample, scaling) for sample, scaling in zip(samples, scalings, strict=True) if len(sample.numbers)
    ]
    faintest = min(contrast(sample.extractor, scaling) for sample, scaling in frames)
    x = np.concatenate([_in_model_units(*frame) for frame in frames])
    z = classifier.weight * np.arcsinh((x - classifier.centre) / classifier.unit) - classifier.mean
    typicality = 1 / (1 + pairwise_squares(z, classifier.prototypes))
    evidence = classifier.coefficients @ np.column_stack([z, typicality, np.ones(len(z))]).T

    strokes = np.concatenate(
        [np.where(s.strokes < 0, -1, s.strokes + n * 2**32) for n, s in enumerate(samples)]
    )
    given = np.searchsorted(numbers, np.concatenate([sample.numbers for sample in samples]))
    # The classic classifier has already decided which pixels of an earlier result the strokes overrule.
    classes = np.where(strokes >= 0, given, evidence.argmax(axis=0))
    used = thinned(2 * classes + (strokes >= 0), PER_CLASS)
    classes, strokes, evidence = classes[used], strokes[used], evidence[:, used]
    weights = np.concatenate([sample.weights for sample in samples])[used]
    deep = np.concatenate([sample.deep for sample in samples])[used]
    if len(np.unique(classes)) < len(numbers):  # Next to nothing is left of a class of the earlier result.
        none = np.zeros((len(numbers), deep.shape[1]))
        return DeepClassifier(0.0, np.zeros_like(classifier.coefficients), none, faintest), set()

    design, mean, scale = _standardised(z[used], typicality[used], deep)
    known = z.shape[1] + typicality.shape[1]
    held_out = _folds(classes, strokes) == np.arange(_FOLDS + 1)[:, None]  # The last fit leaves nothing out.
    fewest = min(len(np.unique(strokes[(classes == k) & (strokes >= 0)])) for k in range(len(numbers)))
    joint_weights, weights = (
        np.array([_balanced(classes, strokes, weights * (learned & ~held)) for held in held_out], f32)
        for learned in ((strokes >= 0) | (fewest < _ENOUGH_STROKES), True)
    )
    joint, joint_evidence = _logistic(design, classes, joint_weights, _RIDGE)
    # It stands for the classic classifier, whose own cross-validation would take several times as long.
    _, classic_evidence = _logistic(design[:, :known], classes, weights, _CLASSIC_RIDGE)
    fit, pixel = np.nonzero(held_out)
    blend, predicted = _best_blend(
        classic_evidence[fit, :, pixel].T, joint_evidence[fit, :, pixel].T, classes[pixel], weights[-1, pixel]
    )

    # Both layers here take the classes as equally common. The classic classifier knows their real shares.
    shares = (evidence - classic_evidence[-1]) @ weights[-1]
    linear = joint[:, :-1] * scale
    constant = joint[:, -1] - linear @ mean + shares
    change = np.column_stack([linear[:, :known], constant]) - classifier.coefficients
    told_apart = {(numbers[a], numbers[b]) for a, b in _told_apart(predicted, classes[pixel])}
    return DeepClassifier(blend, blend * change, blend * linear[:, known:], faintest), told_apart


def _in_model_units(sample: DeepSample, scaling: Scaling) -> np.ndarray:
    gain, offset = sample.extractor.conversion(scaling)
    return np.asarray(sample.classic * gain + offset)


def _standardised(z: np.ndarray, typicality: np.ndarray, deep: np.ndarray) -> tuple[np.ndarray, ...]:
    """The columns side by side as ``(columns - mean)·scale``, with `_VARIANCES`, and that mean and scale."""
    spread = deep.std(axis=0)
    # The classic columns come with weights. The deep ones are made nearly equal, without enlarging noise.
    factors = np.ones(z.shape[1]), np.ones(typicality.shape[1]), 1 / (spread + 0.3 * spread.mean() + 1e-3)
    deviations = z.std(axis=0), typicality.std(axis=0), spread
    scale = np.concatenate(
        [
            factor * np.sqrt(total / (np.sum((factor * deviation) ** 2) + 1e-6))
            for factor, deviation, total in zip(factors, deviations, _VARIANCES, strict=True)
        ]
    )
    columns = np.hstack([z, typicality, deep], dtype=f32)
    mean = columns.mean(axis=0)
    columns -= mean
    columns *= scale.astype(f32)
    return columns, mean, scale


def _folds(classes: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """Which fit leaves each pixel out, or -1. Strokes are left out whole, but never a class's only one."""
    folds = np.full(len(classes), -1)
    for k in np.unique(classes):
        own = (classes == k) & (strokes >= 0)
        distinct, stroke = np.unique(strokes[own], return_inverse=True)
        if len(distinct) > 1:
            folds[own] = stroke % _FOLDS
    return folds


def _balanced(classes: np.ndarray, strokes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Equal weight for each class. Within one, strokes outweigh an earlier result as they add up."""
    out = np.zeros(len(classes))
    for k in np.unique(classes):
        own = (classes == k) & (weights > 0)
        painted, earlier = own & (strokes >= 0), own & (strokes < 0)
        for part, total in ((painted, len(np.unique(strokes[painted]))), (earlier, _EARLIER_STROKES)):
            out[part] = total * weights[part] / (weights[part].sum() or 1)
        out[own] /= out[own].sum()
    return out / out.sum()


def _logistic(
    design: np.ndarray, classes: np.ndarray, weights: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """A ridge logistic regression on an (n, P) `design` for each row of (fits, n) `weights`.

    Returns the (c, P + 1) coefficients of the last fit, with the constant at the end, and the (fits, c, n)
    evidence of all. They are solved together, because reading the design takes most of the time.
    """
    count, fits = int(classes.max()) + 1, len(weights)
    design = np.column_stack([design, np.ones(len(design), f32)])
    targets = (np.eye(count, dtype=f32)[:, classes] * f32(1 - LABEL_NOISE) + f32(LABEL_NOISE / count))[
        :, None
    ]

    def evidence(flat: np.ndarray) -> np.ndarray:
        return (design @ flat.reshape(count * fits, -1).T.astype(f32)).T.reshape(count, fits, -1)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        report()
        memberships = softmax(np.ascontiguousarray(evidence(flat)))
        loss = -np.sum(weights * targets * np.log(memberships), dtype=float) + ridge * flat @ flat
        slope = (weights * (memberships - targets)).reshape(count * fits, -1) @ design
        return float(loss), slope.ravel() + 2 * ridge * flat

    start = np.zeros(count * fits * design.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x
    return found.reshape(count, fits, -1)[:, -1], evidence(found).swapaxes(0, 1)


def _best_blend(
    classic: np.ndarray, joint: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The share of the (c, n) `joint` evidence under which the `classes` are likeliest, and that evidence."""
    if not len(classes):
        return 0.5, joint

    def loss(evidence: np.ndarray) -> float:
        right = softmax(evidence)[classes, np.arange(len(classes))]
        return float(-weights @ np.log((1 - LABEL_NOISE / 2) * right + LABEL_NOISE / 4))

    blended = [classic + blend * (joint - classic) for blend in _BLENDS]
    losses = [min(loss(factor * evidence) for factor in _SHARPNESS) for evidence in blended]
    best = np.argmin(np.log(losses) + _EVEN_BLEND * (_BLENDS - 0.5) ** 2)
    return float(_BLENDS[best]), blended[best]


def _told_apart(evidence: np.ndarray, classes: np.ndarray) -> list[tuple[int, int]]:
    def right(own: int, other: int) -> float:
        return float(np.mean((evidence[own] > evidence[other])[classes == own]))

    pairs = itertools.combinations(np.unique(classes).tolist(), 2)
    return [(a, b) for a, b in pairs if (right(a, b) + right(b, a)) / 2 >= _TOLD_APART]
