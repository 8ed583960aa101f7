"""Lei's fast and robust FCM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from .base import WINDOW, Settings, method, window_radius

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from ..solvers.base import Solver


# Reconstruction has no limit to its reach, but a path of over 16 pixels hardly ever changes a label.
@method("frfcm", "FRFCM", WINDOW, halo=lambda p, geometry: 16 + window_radius(p))
def frfcm(frame: Frame, p: Settings) -> Solver:
    """FCM on the histogram of a morphological reconstruction, with median-filtered memberships.

    References
    ----------
    .. [1] T. Lei, X. Jia, Y. Zhang, L. He, H. Meng and A. K. Nandi, "Significantly fast and robust fuzzy
           c-means clustering algorithm based on morphological reconstruction and membership filtering",
           IEEE Transactions on Fuzzy Systems 26(5), 3027–3041, 2018. :DOI:`10.1109/TFUZZ.2018.2796074`
    """
    features = filters.open_close(frame, window_radius(p))
    return solvers.MedianFiltered(frame, features, m=p["m"], radius=window_radius(p))
