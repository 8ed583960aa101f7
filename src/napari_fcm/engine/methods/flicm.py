"""Fuzzy local information c-means, its kernel-weighted form, and Wang, Mei, Wang & Yang's colour form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from ..parameters import Parameter
from .base import INIT, SWEEPS, Settings, method

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from ..solvers.base import Solver

COUPLED = {"halo": lambda p, geometry: p["sweeps"] + 2, "tiles": 256}


@method("flicm", "FLICM", SWEEPS, **COUPLED)
def flicm(frame: Frame, p: Settings) -> Solver:
    """FCM in which neighbours that belong elsewhere add to a class's cost; it has no weight to set.

    u = U(‖x_i − v‖² + Σ_j (1 − u_j)^m ‖x_j − v‖²/(1 + δ_ij)), v = V(x).

    References
    ----------
    .. [1] S. Krinidis and V. Chatzis, "A robust fuzzy local information c-means clustering algorithm", IEEE
           Transactions on Image Processing 19(5), 1328–1337, 2010.
    """
    return solvers.Coupled(frame, m=p["m"], sweeps=p["sweeps"])


@method(
    "kwflicm",
    "KWFLICM",
    SWEEPS,
    measure=lambda frame, p: {"width": filters.deviation_spread(frame)},
    **COUPLED,
)
def kwflicm(frame: Frame, p: Settings) -> Solver:
    """FLICM with a Gaussian kernel distance, trusting calm neighbours more than noisy ones.

    The distance is 1 − exp(−‖x − v‖²/σ), with σ the standard deviation of ‖x − mean‖².

    References
    ----------
    .. [1] M. Gong, Y. Liang, J. Shi, W. Ma and J. Ma, "Fuzzy c-means clustering with local information and
           kernel metric for image segmentation", IEEE Transactions on Image Processing 22(2), 573–584,
           2013.
    """
    metric = solvers.gaussian_metric(p["width"])
    return solvers.Coupled(
        frame, m=p["m"], sweeps=p["sweeps"], metric=metric, variation=filters.local_variation(frame)
    )


@method(
    "afwa_fcm",
    "AFWA-FCM",
    Parameter(
        "dtw_weight",
        float,
        0.7,
        "Share of the distance that comes from time warping over the channels.",
        0,
        1,
        label="Share of warping",
    ),
    Parameter(
        "derivative_weight",
        float,
        0.5,
        "Share of the warping distance that compares differences between channels.",
        0,
        1,
        label="Share of differences",
    ),
    SWEEPS,
    INIT.with_default("fireworks"),
    **COUPLED,
)
def afwa_fcm(frame: Frame, p: Settings) -> Solver:
    """FLICM for colour, with a time-warping distance and a fireworks search for the centres.

    The distance is 0.3·‖x − v‖² + 0.7·DD_DTW², over a pixel's channel values. On grey images it is Euclidean.

    References
    ----------
    .. [1] L. Wang, Y. Mei, X. Wang and J. Yang, 自适应烟花算法下多维模糊C均值彩色图像分割
           (Multidimensional fuzzy c-means for colour images, under an adaptive fireworks algorithm). The
           equations here are reconstructed from its prose.
    """
    metric = solvers.warping_metric(p["dtw_weight"], p["derivative_weight"])
    return solvers.Coupled(frame, m=p["m"], sweeps=p["sweeps"], metric=metric)
