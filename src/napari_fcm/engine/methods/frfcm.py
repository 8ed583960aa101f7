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
    """FCM on the histogram of a morphological reconstruction, with median-filtered memberships."""
    features = filters.open_close(frame, window_radius(p))
    return solvers.MedianFiltered(frame, features, m=p["m"], radius=window_radius(p))
