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

    References
    ----------
    .. [1] J. C. Bezdek, R. Ehrlich and W. Full, "FCM: the fuzzy c-means clustering algorithm", Computers &
           Geosciences 10(2–3), 191–203, 1984. :DOI:`10.1016/0098-3004(84)90020-7`
    """
    return solvers.Pointwise(frame, frame.data, m=p["m"], on_histogram=True)


@method("fcm_s", "FCM_S", ALPHA, WINDOW)
def fcm_s(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts each neighbour's distance to the centre.

    u = U(‖x − v‖² + α·mean_j ‖x_j − v‖²).

    References
    ----------
    .. [1] M. N. Ahmed, S. M. Yamany, N. Mohamed, A. A. Farag and T. Moriarty, "A modified fuzzy c-means
           algorithm for bias field estimation and segmentation of MRI data", IEEE Transactions on Medical
           Imaging 21(3), 193–199, 2002. :DOI:`10.1109/42.996338`
    """
    return solvers.Pointwise(frame, *filters.blend_neighbours(frame, p["alpha"], window_radius(p)), m=p["m"])


@method("fcm_s1", "FCM_S1", ALPHA, WINDOW)
def fcm_s1(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts the local mean: for mild Gaussian noise.

    u = U(‖x − v‖² + α‖x̄ − v‖²), with x̄ the window's mean.

    References
    ----------
    .. [1] S. Chen and D. Zhang, "Robust image segmentation using FCM with spatial constraints based on new
           kernel-induced distance measure", IEEE Transactions on Systems, Man, and Cybernetics B 34(4),
           1907–1916, 2004.
    """
    smooth = filters.mean(frame, frame.data, window_radius(p))
    return solvers.Pointwise(frame, *filters.blend(frame, smooth, p["alpha"]), m=p["m"])


@method("fcm_s2", "FCM_S2", ALPHA, WINDOW)
def fcm_s2(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts the local median: for impulses.

    u = U(‖x − v‖² + α‖x̄ − v‖²), with x̄ the window's median.

    References
    ----------
    .. [1] S. Chen and D. Zhang, "Robust image segmentation using FCM with spatial constraints based on new
           kernel-induced distance measure", IEEE Transactions on Systems, Man, and Cybernetics B 34(4),
           1907–1916, 2004.
    """
    smooth = filters.median(frame, frame.data, window_radius(p))
    return solvers.Pointwise(frame, *filters.blend(frame, smooth, p["alpha"]), m=p["m"])


@method("enfcm", "EnFCM", ALPHA, WINDOW)
def enfcm(frame: Frame, p: Settings) -> Solver:
    """FCM on the histogram of a locally averaged image.

    The image is (x + α·mean_j x_j)/(1 + α).

    References
    ----------
    .. [1] L. Szilágyi, Z. Benyó, S. M. Szilágyi and H. S. Adam, "MR brain image segmentation using an
           enhanced fuzzy c-means algorithm", Proceedings of the 25th Annual International Conference of the
           IEEE EMBS, 724–726, 2003.
    """
    features, _ = filters.blend_neighbours(frame, p["alpha"], window_radius(p))
    return solvers.Pointwise(frame, features, m=p["m"], on_histogram=True)
