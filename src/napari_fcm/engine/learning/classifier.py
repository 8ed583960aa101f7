"""What was learned from strokes, and the kernel that applies it.

A pixel's features x are compressed and weighted, z = weight·asinh((x − centre)/unit) − mean. Its typicality
for a prototype v is that of fuzzy c-means with m = 2, t = 1/(1 + ‖z − v‖²). Each class's evidence is linear
in z and t, and its membership is the softmax of that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._compute.fastmath import f32, log, stack_floats
from .._compute.jit import kernel
from .._documents import numbers

_RUN = 128  # Pixels at a time: their features stay in the fastest cache.
_SUMS = 4 * _RUN
SENSITIVITY_LOG_ODDS = 4.0  # At a sensitivity of 1. Few painted pixels have odds beyond this.

u64 = np.uint64


@dataclass(frozen=True, eq=False)
class Classifier:
    """For F features (those of every channel in turn), K prototypes and c classes."""

    centre: np.ndarray  # (F,)
    unit: np.ndarray  # (F,)
    weight: np.ndarray  # (F,)
    mean: np.ndarray  # (F,)
    prototypes: np.ndarray  # (K, F)
    coefficients: np.ndarray  # (c, F + K + 1): of z, of t, and a constant.
    voting: np.ndarray  # (1,): the evidence that a class gets from the `votes` of all similar neighbours.

    @classmethod
    def from_dict(cls, document: Any, features: int, classes: int) -> "Classifier":
        centre, weight, mean = (numbers(document, key, (features,)) for key in ("centre", "weight", "mean"))
        unit, prototypes = (
            numbers(document, "unit", (features,), above=1e-9),
            numbers(document, "prototypes", (None, features)),
        )
        coefficients = numbers(document, "coefficients", (classes, features + len(prototypes) + 1))
        parts = centre, unit, weight, mean, prototypes, coefficients, numbers(document, "voting", (1,))
        if max(abs(part).max() for part in parts) > 1e12:  # Their squares must fit in float32.
            raise ValueError("its classifier holds a value that is out of range")
        return cls(*parts)

    def with_sensitivity(self, sensitivity: float) -> "Classifier":
        """A copy in which the odds of the first class are lower, if `sensitivity` is above 0."""
        return self.with_log_odds(-SENSITIVITY_LOG_ODDS * sensitivity * np.eye(len(self.coefficients))[0])

    def with_log_odds(self, log_odds: np.ndarray) -> "Classifier":
        """A copy in which each class's evidence is higher by so much."""
        coefficients = self.coefficients.copy()
        coefficients[:, -1] += log_odds
        return replace(self, coefficients=coefficients)

    def bound(self, gain: np.ndarray, offset: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from (F, n) features to (c, n) evidence, where ``gain·features + offset`` are x."""
        count, classes = len(self.centre), len(self.coefficients)
        compression = np.array(
            [gain / self.unit, (offset - self.centre) / self.unit, self.weight, self.mean], f32
        )
        linear, mixing = self.coefficients[:, :count], self.coefficients[:, count:].astype(f32)
        rows = np.concatenate([linear, -2 * self.prototypes])
        matrix = np.pad(rows, [(0, -length % 4) for length in rows.shape]).astype(f32)
        lengths = (1 + (self.prototypes**2).sum(axis=1)).astype(f32)

        def evidence(features: np.ndarray) -> np.ndarray:
            out = np.empty((classes, features.shape[1]), f32)
            _evidence(features, compression, matrix, lengths, mixing, out)
            return out

        return evidence


@kernel
def _evidence(
    features: np.ndarray,
    compression: np.ndarray,
    matrix: np.ndarray,
    lengths: np.ndarray,
    mixing: np.ndarray,
    out: np.ndarray,
) -> None:
    """The rows of `matrix` are multiplied with z four by four, which keeps the sums in registers."""
    classes = len(out)
    z, norm = np.zeros(matrix.shape[1] * _RUN, f32), np.empty(_RUN, f32)
    totals, sums = np.empty((classes, _RUN), f32), stack_floats(_SUMS)
    for first in range(0, features.shape[1], _RUN):
        n = min(_RUN, features.shape[1] - first)
        norm[:] = 0
        for f in range(len(features)):
            gain, offset, weight, mean = (
                compression[0, f],
                compression[1, f],
                compression[2, f],
                compression[3, f],
            )
            for i in range(n):
                sums[i] = features[f, u64(first + i)]
            for i in range(_RUN):  # Always whole runs, so that rounding does not depend on a pixel's place.
                x = gain * sums[i] + offset
                size = min(abs(x), f32(1e15))
                value = weight * np.copysign(log(size + np.sqrt(size * size + f32(1))), x) - mean
                z[u64(f * _RUN + i)] = value
                norm[i] += value * value
        for k in range(0, len(matrix), 4):
            for i in range(_SUMS):
                sums[i] = 0
            for f in range(0, matrix.shape[1], 4):
                a, b, c, d = (
                    _four(matrix, k, f),
                    _four(matrix, k + 1, f),
                    _four(matrix, k + 2, f),
                    _four(matrix, k + 3, f),
                )
                for i in range(_RUN):
                    at = f * _RUN + i
                    p, q, r, s = z[u64(at)], z[u64(at + _RUN)], z[u64(at + 2 * _RUN)], z[u64(at + 3 * _RUN)]
                    sums[i] += a[0] * p + a[1] * q + a[2] * r + a[3] * s
                    sums[_RUN + i] += b[0] * p + b[1] * q + b[2] * r + b[3] * s
                    sums[2 * _RUN + i] += c[0] * p + c[1] * q + c[2] * r + c[3] * s
                    sums[3 * _RUN + i] += d[0] * p + d[1] * q + d[2] * r + d[3] * s
            for row in range(k, min(k + 4, classes + len(lengths))):
                at = (row - k) * _RUN
                if row < classes:
                    constant = mixing[row, -1]
                    for i in range(_RUN):
                        totals[row, i] = sums[u64(at + i)] + constant
                    continue
                length = lengths[row - classes]
                for i in range(_RUN):
                    sums[u64(at + i)] = f32(1) / max(length + norm[i] + sums[u64(at + i)], f32(1))
                for j in range(classes):
                    share = mixing[j, row - classes]
                    for i in range(_RUN):
                        totals[j, i] += share * sums[u64(at + i)]
        for j in range(classes):
            for i in range(n):
                out[j, u64(first + i)] = totals[j, i]


@kernel
def _four(matrix: np.ndarray, row: int, first: int) -> tuple[np.float32, ...]:
    return matrix[row, first], matrix[row, first + 1], matrix[row, first + 2], matrix[row, first + 3]
