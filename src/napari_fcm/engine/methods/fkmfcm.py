"""Wang, Qi & Duan's FCM with a Mahalanobis distance in kernel space, without and with a Markov prior."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from ..parameters import Parameter
from .base import MAX_ITER, SWEEPS, TOL, Settings, method

if TYPE_CHECKING:
    import numpy as np

    from .._arrays.frame import Frame
    from ..solvers.base import Solver
    from ..solvers.distances import Metric

STOPPING = MAX_ITER.with_default(100), TOL.with_default(1e-4)


def _measure(frame: Frame, p: Settings) -> dict:
    return {"covariance": filters.covariance(frame)}


@method("fcmkm", "FCMKM", *STOPPING, measure=_measure)
def fcmkm(frame: Frame, p: Settings) -> Solver:
    """FCM with a kernel Mahalanobis distance, whose centres ignore outliers; it has no spatial term.

    u = U(MK) and v = Σ u^m K x / Σ u^m K, with K = exp(−½(x − v)ᵀΣ⁻¹(x − v)) and MK = 2(1 − K).

    References
    ----------
    .. [1] Y. Wang, X. Qi and Y. Duan, 基于马尔科夫随机场的改进FCM图像分割算法 (An improved FCM for image
           segmentation, based on a Markov random field). The equations here are reconstructed
           from its prose.
    """

    def build(features: np.ndarray, metric: Metric) -> solvers.Pointwise:
        return solvers.Pointwise(frame, features, m=p["m"], metric=metric, on_histogram=True)

    return solvers.Whitened(frame, p["covariance"], build)


@method(
    "fkmfcm",
    "FKMFCM",
    Parameter(
        "prior_weight",
        float,
        0.5,
        "λ, the weight of the Markov prior against the distance.",
        0,
        100,
        label="Weight of the prior",
    ),
    Parameter(
        "beta",
        float,
        1.0,
        "β, how strongly each neighbour's label counts in the prior.",
        0,
        10,
        label="Pull of neighbours",
    ),
    SWEEPS,
    *STOPPING,
    measure=_measure,
    halo=lambda p, geometry: p["sweeps"] + 4,
    tiles=256,
)
def fkmfcm(frame: Frame, p: Settings) -> Solver:
    """FCMKM with a Markov random field prior: smooth regions with crisp memberships.

    u = U(MK − λ ln P), with P = softmax(2β n) and n the number of neighbours that hold each label.

    References
    ----------
    .. [1] Y. Wang, X. Qi and Y. Duan, 基于马尔科夫随机场的改进FCM图像分割算法 (An improved FCM for image
           segmentation, based on a Markov random field). The equations here are reconstructed
           from its prose.
    """

    def build(features: np.ndarray, metric: Metric) -> solvers.Pointwise:
        return solvers.Markov(
            frame, features, metric, m=p["m"], weight=p["prior_weight"], beta=p["beta"], sweeps=p["sweeps"]
        )

    return solvers.Whitened(frame, p["covariance"], build)
