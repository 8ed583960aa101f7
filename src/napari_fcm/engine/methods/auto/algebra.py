"""Products and solutions for banded matrices.

BLAS would do, but on matrices this small its threads cost five times what the work does.
"""

import numpy as np

from ..._compute.fastmath import u64
from ..._compute.jit import kernel


def banded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the (first column, length, place in the factors) of its nonzero span; and the factors."""
    used, columns = matrix != 0, np.arange(matrix.shape[1])
    firsts = used.argmax(axis=1)
    lengths = (len(columns) - used[:, ::-1].argmax(axis=1) - firsts) * used.any(axis=1)
    within = (columns >= firsts[:, None]) & (columns < (firsts + lengths)[:, None])
    return np.column_stack([firsts, lengths, np.cumsum(lengths) - lengths]), matrix[within]


@kernel
def multiply(
    spans: np.ndarray, factors: np.ndarray, source: np.ndarray, length: int, inner: int
) -> np.ndarray:
    """A `banded` matrix times a flat (outer, length, inner) array, along its middle axis."""
    outer = len(source) // (length * inner)
    out = np.zeros(outer * len(spans) * inner)
    for stack in range(outer):
        for row in range(len(spans)):
            count, at = spans[row, 1], spans[row, 2]
            to, of = (stack * len(spans) + row) * inner, (stack * length + spans[row, 0]) * inner
            if inner == 1:
                total = 0.0
                for k in range(count):
                    total += factors[u64(at + k)] * source[u64(of + k)]
                out[to] = total
                continue
            for k in range(0, count, 4):  # Four lines at a time, of which any beyond the span count for 0.
                b, c, d = min(k + 1, count - 1), min(k + 2, count - 1), min(k + 3, count - 1)
                first, second = factors[at + k], factors[at + b] * (b > k)
                third, fourth = factors[at + c] * (c > b), factors[at + d] * (d > c)
                for j in range(inner):
                    out[u64(to + j)] += (
                        first * source[u64(of + k * inner + j)]
                        + second * source[u64(of + b * inner + j)]
                        + third * source[u64(of + c * inner + j)]
                        + fourth * source[u64(of + d * inner + j)]
                    )
    return out


@kernel
def solve_in_place(matrix: np.ndarray, x: np.ndarray, firsts: np.ndarray, rows: np.ndarray) -> None:
    """Solve by Cholesky's method, from a lower triangle whose entry (i, j) is ``matrix[rows[i] + j]``.

    Row i is zero before column ``firsts[i]``. An unknown that is left open, within rounding, becomes 0.
    """
    for i in range(len(x)):
        first, own = firsts[i], rows[i]
        for j in range(first, i + 1):
            total, other = matrix[own + j], rows[j]
            for k in range(max(first, firsts[j]), j):
                total -= matrix[u64(own + k)] * matrix[u64(other + k)]
            if j < i:
                matrix[own + j] = total * matrix[other + j]
            else:  # The diagonal keeps its reciprocal.
                matrix[own + i] = 1 / np.sqrt(total) if total > 1e-13 * matrix[own + i] else 0.0
        total = x[i]
        for k in range(first, i):
            total -= matrix[u64(own + k)] * x[u64(k)]
        x[i] = total * matrix[own + i]
    for i in range(len(x) - 1, -1, -1):
        own = rows[i]
        x[i] = value = x[i] * matrix[own + i]
        for k in range(firsts[i], i):
            x[u64(k)] -= matrix[u64(own + k)] * value
