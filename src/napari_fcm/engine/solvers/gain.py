"""FCM under a smooth multiplicative gain, fitted as a polynomial in the same loop as the centres."""

from dataclasses import replace

import numpy as np

from ..compute.fastmath import f32
from ..frame import Frame
from ..model import Model, Partition, Stopping
from .field import PolynomialBasis
from .loop import iterate
from .points import PointPartition, Points
from .pointwise import Pointwise

_SAMPLE = 2**15
_LEAST_GAIN = 0.1


class GainCorrected(Pointwise):
    """Minimises Σ u^m (‖s − b·v‖² + o) over the centres v and a gain b of mean 1, on a sample of the pixels."""

    def __init__(
        self, frame: Frame, features: np.ndarray, offset: np.ndarray, *, m: float, degree: int
    ) -> None:
        super().__init__(frame, features, offset, m=m)
        self.degree = degree

    def fit(self, centers: np.ndarray, stopping: Stopping) -> Model:
        p, zero = self.points, self.frame.scale.zero
        # The gain starts from the plain fit: from rough centres it could take up the image itself.
        plain = super().fit(centers, stopping)
        index, weights = self.frame.sample(_SAMPLE)
        basis = PolynomialBasis(self.frame.positions(index), self.degree)
        signal, offset = p.values[:, index] - f32(zero), p.offset[index]
        flat = np.eye(len(basis.matrix))[0]
        coefficients, gain = flat, np.ones(len(index), f32)

        def corrected() -> Points:
            return p.like(signal / gain, weights * gain**2, offset / gain**2)

        def step(levels: np.ndarray) -> np.ndarray:
            nonlocal coefficients, gain
            u = PointPartition(corrected(), levels).memberships(0, len(index)) ** f32(p.m)
            # Only a pixel's own class counts: the others' pull would draw the gain into the image itself.
            u *= u == u.max(axis=0)
            v = levels.astype(f32)
            solved = basis.solve(
                weights * ((v**2).sum(axis=1) @ u), weights * (signal * (v.T @ u)).sum(axis=0)
            )
            fitted = solved @ basis.matrix
            if (mean := np.average(fitted, weights=weights)) > 0:
                coefficients, gain = solved / mean, np.maximum(fitted / mean, _LEAST_GAIN).astype(f32)
            return corrected().step(levels)

        def overlap(levels: np.ndarray) -> float:
            """The objective over the squared gap between the nearest centres, as in the Xie–Beni index."""
            gaps = ((levels[:, None] - levels) ** 2).sum(axis=2)[np.triu_indices(len(levels), 1)]
            return float(corrected().step(levels)[:, -1].sum() / max(gaps.min(), 1e-20))

        without = overlap(plain.centers - zero)
        model = iterate(step, plain.centers - zero, stopping)
        if overlap(model.centers) >= without:  # The gain has merged classes rather than sharpened them.
            return replace(plain, field=basis.field("gain", flat, (1, 1)))
        field = basis.field("gain", coefficients, (gain.min(), gain.max()))
        return replace(model, centers=model.centers + zero, field=field)

    def apply(self, model: Model) -> Partition:
        assert model.field is not None
        p, zero = self.points, f32(self.frame.scale.zero)
        inverse = self.frame.evaluate(model.field)
        np.reciprocal(np.maximum(inverse, f32(_LEAST_GAIN), out=inverse), out=inverse)
        values = p.values - zero
        values *= inverse
        inverse *= inverse
        inverse *= p.offset
        return PointPartition(Points.of_frame(self.frame, values, inverse, p.m), model.centers - zero)
