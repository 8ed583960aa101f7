"""Products and solutions for matrices that are mostly zero.

BLAS would do, but on matrices this small its threads cost five times what the work does.
"""

import numpy as np

from ..._compute.jit import kernel

u64 = np.uint64


def along_axes(matrices: list[np.ndarray], array: np.ndarray) -> np.ndarray:
    """Multiply a (Z, Y, X) array by a matrix along Z and along Y, and from the right by one along X."""
    along_z, along_y, along_x = matrices
    array = np.ascontiguousarray(array, float)
    planes = product(along_z, array.reshape(1, len(array), -1)).reshape(-1, *array.shape[1:])
    rows = product(along_y, planes)
    return product(rows.reshape(-1, rows.shape[2]), along_x[None]).reshape(*rows.shape[:2], -1)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right``, for a stack of matrices on the right."""
    out = np.zeros((len(right), len(left), right.shape[2]))
    _product(
        np.ascontiguousarray(left), np.ascontiguousarray(right), out, np.empty((2, right.shape[1]), np.int64)
    )
    return out


@kernel
def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray, spans: np.ndarray) -> None:
    sums, terms, width = out.reshape(-1), right.reshape(-1), right.shape[2]
    for stack in range(len(right)):
        for k in range(right.shape[1]):  # Where each row is not zero.
            first, last = 0, right.shape[2]
            while first < last and right[stack, k, first] == 0:
                first += 1
            while first < last and right[stack, k, last - 1] == 0:
                last -= 1
            spans[0, k], spans[1, k] = first, last
        for i in range(len(left)):
            for k in range(right.shape[1]):
                factor = left[i, k]
                if factor != 0:
                    to, of = (stack * len(left) + i) * width, (stack * right.shape[1] + k) * width
                    for j in range(spans[0, k], spans[1, k]):
                        sums[u64(to + j)] += factor * terms[u64(of + j)]


@kernel
def solve_in_place(matrix: np.ndarray, x: np.ndarray, firsts: np.ndarray) -> None:
    """Solve by Cholesky's method, from the lower triangle, whose row i is zero before column ``firsts[i]``.

    An unknown that the equations leave open, within rounding, becomes 0.
    """
    n, flat = len(x), matrix.reshape(-1)
    for i in range(n):
        for j in range(firsts[i], i + 1):
            total = matrix[i, j]
            for k in range(max(firsts[i], firsts[j]), j):
                total -= flat[u64(i * n + k)] * flat[u64(j * n + k)]
            if j < i:
                matrix[i, j] = total * matrix[j, j]
            else:  # The diagonal keeps its reciprocal.
                matrix[i, i] = 1 / np.sqrt(total) if total > 1e-13 * matrix[i, i] else 0.0
        total = x[i]
        for k in range(firsts[i], i):
            total -= flat[u64(i * n + k)] * x[u64(k)]
        x[i] = total * matrix[i, i]
    for i in range(n - 1, -1, -1):
        x[i] *= matrix[i, i]
        value = x[i]
        for k in range(firsts[i], i):
            x[u64(k)] -= flat[u64(i * n + k)] * value
