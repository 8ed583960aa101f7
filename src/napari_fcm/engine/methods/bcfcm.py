"""Ahmed's bias-corrected FCM, with the gain fitted as a polynomial as in Li's MICO."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from ..parameters import Parameter
from .base import ALPHA, TOL, WINDOW, Settings, method, window_radius

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from ..solvers.base import Solver


@method(
    "bcfcm",
    "BCFCM",
    ALPHA.with_default(1.0),
    Parameter(
        "degree",
        int,
        3,
        "Degree of the polynomial gain: higher follows faster changes, and mistakes more anatomy for them.",
        0,
        6,
        label="Degree of the gain",
    ),
    WINDOW,
    TOL.with_default(1e-4),
    tiles=1024,
)
def bcfcm(frame: Frame, p: Settings) -> Solver:
    """FCM_S on the image divided by a smooth gain, which it returns: for MR images with a bias field.

    References
    ----------
    .. [1] M. N. Ahmed, S. M. Yamany, N. Mohamed, A. A. Farag and T. Moriarty, "A modified fuzzy c-means
           algorithm for bias field estimation and segmentation of MRI data", IEEE Transactions on Medical
           Imaging 21(3), 193–199, 2002. :DOI:`10.1109/42.996338`
    .. [2] C. Li, J. C. Gore and C. Davatzikos, "Multiplicative intrinsic component optimization (MICO) for
           MRI bias field estimation and tissue segmentation", Magnetic Resonance Imaging 32(7), 913–923,
           2014.
    """
    features, offset = filters.blend_neighbours(frame, p["alpha"], window_radius(p))
    return solvers.GainCorrected(frame, features, offset, m=p["m"], degree=p["degree"])
