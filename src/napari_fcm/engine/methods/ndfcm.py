"""Zhu & Wang's noise-detecting FCM, and FGFCM, whose filter it extends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from ..parameters import Parameter
from .base import CORRECTION, WINDOW, Settings, method, window_radius

if TYPE_CHECKING:
    import numpy as np

    from .._arrays.frame import Frame
    from ..solvers.base import Solver

FILTER = (
    Parameter(
        "lambda_s",
        float,
        3.0,
        "How slowly a neighbour's weight falls with its distance.",
        0.05,
        1e6,
        label="Reach in distance",
    ),
    Parameter(
        "lambda_g",
        float,
        3.0,
        "How slowly a neighbour's weight falls with its difference in intensity.",
        0.05,
        1e6,
        label="Reach in intensity",
    ),
    WINDOW,
)


@method("fgfcm", "FGFCM", *FILTER)
def fgfcm(frame: Frame, p: Settings) -> Solver:
    """FCM on the histogram of an edge-preserving local mean.

    References
    ----------
    .. [1] W. Cai, S. Chen and D. Zhang, "Fast and robust fuzzy c-means clustering algorithms incorporating
           local information for image segmentation", Pattern Recognition 40(3), 825–838, 2007.
    """
    features = filters.similarity_mean(frame, p["lambda_s"], p["lambda_g"], window_radius(p))
    return solvers.Pointwise(frame, features, m=p["m"], on_histogram=True)


@method("ndfcm_p", "NDFCM_P", *FILTER, CORRECTION.with_default(True))
def ndfcm_p(frame: Frame, p: Settings) -> Solver:
    """FCM on a noise-detecting filter, then a correction of the labels: for heavy mixed noise.

    References
    ----------
    .. [1] Z. Zhu and J. Wang, "Image segmentation based on adaptive fuzzy c-means and post processing
           correction" (in Chinese), Laser & Optoelectronics Progress 55(1), 011004, 2018.
           :DOI:`10.3788/LOP55.011004`
    """
    return solvers.Pointwise(frame, _filtered(frame, p), m=p["m"])


@method("fndfcm_p", "FNDFCM_P", *FILTER, CORRECTION.with_default(True))
def fndfcm_p(frame: Frame, p: Settings) -> Solver:
    """NDFCM_P fitted on the histogram: nearly the same labels, sooner.

    References
    ----------
    .. [1] Z. Zhu and J. Wang, "Image segmentation based on adaptive fuzzy c-means and post processing
           correction" (in Chinese), Laser & Optoelectronics Progress 55(1), 011004, 2018.
           :DOI:`10.3788/LOP55.011004`
    """
    return solvers.Pointwise(frame, _filtered(frame, p), m=p["m"], on_histogram=True)


def _filtered(frame: Frame, p: Settings) -> np.ndarray:
    return filters.noise_detecting_mean(frame, p["lambda_s"], p["lambda_g"], window_radius(p))
