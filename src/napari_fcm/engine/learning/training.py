"""Fits a `Classifier` to painted and unpainted pixels.

Fuzzy c-means finds prototypes in each class's strokes. A multinomial logistic layer then learns the classes
from the prototypes and the features. The unpainted pixels show how common each class is; strokes do not.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from .._compute.fastmath import f32
from .._compute.progress import report
from ..features.bank import Feature
from .classifier import Classifier

_PER_CLASS = 11  # Prototypes. Twice as many lower the error by under 1%, and labelling takes a third longer.
_MOST_PROTOTYPES = 192
_GAIN_JITTER, _OFFSET_JITTER = 0.3, 0.06  # Strokes are also seen as if in brighter and dimmer images.
_CAST = 0.6  # And as if under colour casts: each channel has a jitter of its own, this much as large.
_KNEE = 2  # A feature is linear up to this many median deviations, and logarithmic beyond.
# A stroke holds few independent samples of a coarse feature, so each level's weight falls by 2**this.
_COARSENESS, _TEXTURE_COARSENESS = 0.4, 0.2
# Of three classes, one lies between the others, and only its intensity shows that. So as `separability` rises
# through this range, the weights of intensities and of other features, and the jitter, get these factors.
_SEPARABLE = 0.85, 0.97
_INTENSITY_FACTOR, _OTHER_FACTOR, _JITTER_FACTOR = 3.0, 0.4, 0.4
_INTENSITY_WEIGHT = 1.5  # Few features are intensities, so each counts more.
_RIDGE = 2e-3
_TYPICALITY = 9  # The scale of a typicality beside a feature's, under one ridge.
LABEL_NOISE = 0.02  # The share of painted pixels that are taken to be wrong.
_SHARE_POWER = 0.4  # Strokes crowd at boundaries, where classes are even, so their shares count this little.
_VOTING = 4.0  # In log odds, so similar neighbours can overrule all but the surest pixels.
_LIMITING = threading.Lock()


class Examples(NamedTuple):
    """Pixels of known class, in the model's units."""

    features: np.ndarray  # (n, F) float32
    classes: np.ndarray  # (n,), from 0.
    weights: np.ndarray  # (n,)

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def part(self, index: np.ndarray) -> "Examples":
        return Examples(*(array[index] for array in self))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's and SciPy's thread pools slow each other down when they alternate on small matrices."""
    with _LIMITING, _blas().limit(limits=1):  # One at a time, so that the limit is always put back.
        yield


@one_blas_thread()
def train(
    examples: Examples, unpainted: np.ndarray, kinds: list[Feature], *, balanced: bool = True
) -> Classifier:
    """`unpainted` is (m, F). Unless `balanced`, the weights already follow how common each class is."""
    rng, count = np.random.default_rng(0), int(examples.classes.max()) + 1
    intensity = np.array([kind.is_intensity for kind in kinds], f32)
    painted = examples.features
    separable = (
        float(np.interp(separability(examples, kinds), _SEPARABLE, (0, 1))) if balanced and count > 2 else 0.0
    )
    if balanced:
        offset, gain = rng.standard_normal((2, len(painted), 1), f32) * f32(_JITTER_FACTOR**separable)
        if (channels := kinds.count(Feature("pixel", 0))) > 1:
            cast = rng.standard_normal((2, len(painted), channels), f32) * f32(_JITTER_FACTOR**separable)
            offset, gain = (offset, gain) + f32(_CAST) * cast.repeat(len(kinds) // channels, axis=2)
        painted = (painted + f32(_OFFSET_JITTER) * offset * intensity) * np.exp(f32(_GAIN_JITTER) * gain)

    both = np.concatenate([painted[::3], unpainted[::4]])
    centre = np.median(both, axis=0) * intensity
    deviation = abs(both - centre)
    # In an image without noise most pixels do not deviate at all.
    unit = _KNEE * np.maximum(np.median(deviation, axis=0), 0.05 * deviation.mean(axis=0)) + f32(1e-5)
    compressed = np.arcsinh((both - centre) / unit)
    weight = (
        np.array([_importance(kind) for kind in kinds]) / np.maximum(compressed.std(axis=0), 0.1)
    ).astype(f32)
    weight *= f32(np.sqrt(50 / len(kinds)))  # More channels do not loosen the ridge.
    weight *= np.where(intensity, _INTENSITY_FACTOR, _OTHER_FACTOR).astype(f32) ** f32(separable)
    mean = compressed.mean(axis=0) * weight
    z, others = (np.arcsinh((x - centre) / unit) * weight - mean for x in (painted, unpainted))

    each = min(_PER_CLASS, _MOST_PROTOTYPES // count)
    prototypes = np.concatenate([fuzzy_prototypes(z[examples.classes == k], each, rng) for k in range(count)])
    reach = np.sqrt(2 * np.median(pairwise_squares(z, prototypes).min(axis=1)) + f32(1))

    def design(z: np.ndarray) -> np.ndarray:
        typicality = _TYPICALITY / (1 + pairwise_squares(z, prototypes) / reach**2)
        return np.column_stack([z, typicality, np.ones(len(z), f32)])

    report(0.3)
    targets = np.eye(count, dtype=f32)[:, examples.classes] * f32(1 - LABEL_NOISE) + f32(LABEL_NOISE / count)
    weights = examples.weights / (
        np.bincount(examples.classes, examples.weights)[examples.classes] if balanced else 1
    )
    coefficients = logistic(design(z), targets, weights)
    if balanced:
        shares = softmax(coefficients @ design(others).T).mean(axis=1)
        coefficients[:, -1] += _SHARE_POWER * np.log(shares + 1e-4)
    coefficients[:, : len(kinds)] *= reach
    coefficients[:, len(kinds) : -1] *= _TYPICALITY
    parts = centre, unit, weight / reach, mean / reach, prototypes / reach, coefficients, [_VOTING]
    return Classifier(*(np.asarray(part, float) for part in parts))


def separability(examples: Examples, kinds: list[Feature]) -> float:
    """The mean share of each class's pixels that their intensity or colour alone gets right."""
    level = examples.features[:, [kind == Feature("gaussian", 0) for kind in kinds]].astype(float)
    members = [examples.classes == k for k in np.unique(examples.classes)]
    costs = []
    for own in members:  # A Gaussian for each class.
        offsets = level - level[own].mean(axis=0)
        covariance = offsets[own].T @ offsets[own] / own.sum() + 1e-4 * np.eye(level.shape[1])
        costs.append(
            (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1) + np.linalg.slogdet(covariance)[1]
        )
    nearest = np.argmin(costs, axis=0)
    return float(np.mean([np.mean(nearest[own] == k) for k, own in enumerate(members)]))


def _importance(kind: Feature) -> float:
    fall = 0 if kind.is_contrast else _TEXTURE_COARSENESS if kind.name.startswith("texture") else _COARSENESS
    return float(2 ** (-fall * kind.level)) * (_INTENSITY_WEIGHT if kind.is_intensity else 1)


def pairwise_squares(points: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """The (n, K) squared distances between the rows of each. SciPy's `cdist` has no float32."""
    return np.maximum(
        (points**2).sum(axis=1)[:, None] - 2 * points @ prototypes.T + (prototypes**2).sum(axis=1), 0
    )


def fuzzy_prototypes(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Fuzzy c-means with m = 1.125. With m = 2, in this many dimensions, all centres drift to the mean."""
    prototypes = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    for _ in range(6):
        distances = pairwise_squares(points, prototypes) + f32(1e-3)
        u = np.maximum(distances.min(axis=1, keepdims=True) / distances, f32(1e-3)) ** 8
        u = (u / u.sum(axis=1, keepdims=True)) ** f32(1.125)
        prototypes = u.T @ points / u.sum(axis=0)[:, None]
    return prototypes


def softmax(evidence: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    odds = evidence - evidence.max(axis=0)
    np.exp(np.maximum(odds, -60, out=odds), out=odds)  # Smaller numbers are slow to compute with.
    odds /= odds.sum(axis=0)
    return odds


def logistic(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The (c, P) coefficients of a ridge logistic regression of (c, n) `targets` on an (n, P) `design`.

    The last column is the constant, which is not penalised.
    """
    weights, columns = (weights / weights.sum()).astype(f32), np.ascontiguousarray(design.T)
    ridge = np.append(np.full(len(columns) - 1, _RIDGE), 1e-6)
    # In coordinates that whiten the likely Hessian, a few dozen steps are enough.
    wide = design.astype(float)
    whiten = np.linalg.inv(np.linalg.cholesky(0.05 * (wide.T * weights) @ wide + np.diag(2 * ridge)))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        report()
        coefficients = flat.reshape(len(targets), -1) @ whiten
        memberships = softmax(coefficients.astype(f32) @ columns)
        loss = -np.sum(weights * targets * np.log(memberships), dtype=float) + np.sum(ridge * coefficients**2)
        slope = (weights * (memberships - targets)) @ design + 2 * ridge * coefficients
        return float(loss), (slope @ whiten.T).ravel()

    start = np.zeros(len(targets) * len(columns))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 30})
    return found.x.reshape(len(targets), -1) @ whiten
