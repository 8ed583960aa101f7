"""Smooth fields as low-degree polynomials of position."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander


@dataclass(frozen=True)
class PolynomialField:
    """A Legendre series over a box, held within `limits` so that it cannot run wild outside the mask."""

    kind: str
    box: np.ndarray  # (2, 3): the lowest and highest pixel coordinates.
    coefficients: np.ndarray  # By degree along (Z, Y, X).
    limits: tuple[float, float]

    def on_grid(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        along_z, along_y, along_x = legendre_terms(self.box, (z, y, x), len(self.coefficients) - 1)
        rows = along_y @ np.tensordot(along_z, self.coefficients, 1)
        values = np.einsum(
            "zyk,kx->zyx", rows.astype(np.float32), np.ascontiguousarray(along_x.T, np.float32)
        )
        return np.clip(values, *self.limits, out=values)


class PolynomialBasis:
    """The polynomials up to a total `degree`, at (3, n) pixel positions."""

    def __init__(self, positions: np.ndarray, degree: int) -> None:
        self.degree = degree
        self.box = np.array([positions.min(axis=1), positions.max(axis=1)], float)
        highest = np.minimum(self.box[1] - self.box[0], degree).astype(int)
        self.powers = np.array([p for p in itertools.product(*map(range, highest + 1)) if sum(p) <= degree])
        z, y, x = (along.T for along in legendre_terms(self.box, tuple(positions), degree))
        self.matrix = (
            z[self.powers[:, 0]] * y[self.powers[:, 1]] * x[self.powers[:, 2]]
        )  # (terms, n); the first is 1.

    def solve(self, weights: np.ndarray, weighted_targets: np.ndarray) -> np.ndarray:
        """The coefficients w that minimise Σ weights·(wᵀg − targets)²."""
        normal = (self.matrix * weights) @ self.matrix.T
        return np.linalg.lstsq(normal, self.matrix @ weighted_targets, rcond=1e-10)[0]

    def field(self, kind: str, coefficients: np.ndarray, limits: tuple[float, float]) -> PolynomialField:
        table = np.zeros((self.degree + 1,) * 3)
        table[tuple(self.powers.T)] = coefficients
        return PolynomialField(kind, self.box, table, (float(limits[0]), float(limits[1])))


def legendre_terms(box: np.ndarray, coordinates: tuple[np.ndarray, ...], degree: int) -> list[np.ndarray]:
    middle, half = box.mean(axis=0), np.maximum((box[1] - box[0]) / 2, 0.5)
    return [legvander((c - m) / h, degree) for c, m, h in zip(coordinates, middle, half, strict=True)]
