"""Plain fuzzy c-means, and the variants that add a neighbourhood term to its distance."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from .base import ALPHA, WINDOW, Settings, method, window_radius

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from ..solvers.base import Solver


@method("fcm", "FCM")
def fcm(frame: Frame, p: Settings) -> Solver:
    """Plain fuzzy c-means on intensity alone: the fastest, for clean images.

    u = U(‖x − v‖²), v = V(x).
    """
    return solvers.Pointwise(frame, frame.data, m=p["m"], on_histogram=True)


@method("fcm_s", "FCM_S", ALPHA, WINDOW)
def fcm_s(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts each neighbour's distance to the centre.

    u = U(‖x − v‖² + α·mean_j ‖x_j − v‖²).
    """
    return solvers.Pointwise(frame, *filters.blend_neighbours(frame, p["alpha"], window_radius(p)), m=p["m"])


@method("fcm_s1", "FCM_S1", ALPHA, WINDOW)
def fcm_s1(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts the local mean: for mild Gaussian noise.

    u = U(‖x − v‖² + α‖x̄ − v‖²), with x̄ the window's mean.
    """
    smooth = filters.mean(frame, frame.data, window_radius(p))
    return solvers.Pointwise(frame, *filters.blend(frame, smooth, p["alpha"]), m=p["m"])


@method("fcm_s2", "FCM_S2", ALPHA, WINDOW)
def fcm_s2(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts the local median: for impulses.

    u = U(‖x − v‖² + α‖x̄ − v‖²), with x̄ the window's median.
    """
    smooth = filters.median(frame, frame.data, window_radius(p))
    return solvers.Pointwise(frame, *filters.blend(frame, smooth, p["alpha"]), m=p["m"])


@method("enfcm", "EnFCM", ALPHA, WINDOW)
def enfcm(frame: Frame, p: Settings) -> Solver:
    """FCM on the histogram of a locally averaged image.

    The image is (x + α·mean_j x_j)/(1 + α).
    """
    features, _ = filters.blend_neighbours(frame, p["alpha"], window_radius(p))
    return solvers.Pointwise(frame, features, m=p["m"], on_histogram=True)
