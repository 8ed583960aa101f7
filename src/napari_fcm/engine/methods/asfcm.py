"""FCM on non-local means: Zhao's fixed blend, and Zhou, Guo & Shi's adaptive one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import filters, solvers
from ..parameters import Parameter
from .base import ALPHA, Settings, method

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from .._arrays.geometry import Geometry
    from ..solvers.base import Solver

_PATCHES, _SEARCHES = (3, 5, 7), tuple(range(3, 33, 2))
NONLOCAL = (
    Parameter(
        "patch_size",
        int,
        None,
        "Width of the patches that are compared: 5 in a plane, 3 in a volume.",
        choices=_PATCHES,
        label="Patch width, px",
    ),
    Parameter(
        "search_size",
        int,
        None,
        "Width of the search for like patches: 21 in a plane, 7 in a volume.",
        choices=_SEARCHES,
        label="Search width, px",
    ),
    Parameter(
        "strength",
        float,
        0.8,
        "Strength of the denoising, h, in standard deviations of the noise.",
        0,
        100,
        above=True,
        label="Denoising strength",
    ),
)


def _radii(p: Settings, geometry: Geometry) -> tuple[int, int]:
    patch, search = (3, 7) if geometry.ndim == 3 else (5, 21)
    return (p["patch_size"] or patch) // 2, (p["search_size"] or search) // 2


OPTIONS = {
    "measure": lambda frame, p: {"sigma": filters.noise_level(frame)},
    "halo": lambda p, geometry: max(sum(_radii(p, geometry)), 3),
}


@method("fcm_nls", "FCM_NLS", ALPHA.with_default(6.0), *NONLOCAL, **OPTIONS)
def fcm_nls(frame: Frame, p: Settings) -> Solver:
    """FCM that also counts the non-local mean: keeps edges under Gaussian noise.

    u = U(‖x − v‖² + α‖x̄ − v‖²), with x̄ the non-local mean.

    References
    ----------
    .. [1] F. Zhao, "Fuzzy clustering algorithms with self-tuning non-local spatial information for image
           segmentation", Neurocomputing 106, 115–125, 2013. Here the strength is not self-tuned, but
           follows the noise.
    """
    smooth = filters.nonlocal_means(
        frame, *_radii(p, frame.grid.geometry), p["strength"] * p["sigma"], p["sigma"]
    )
    return solvers.Pointwise(frame, *filters.blend(frame, smooth, p["alpha"]), m=p["m"])


@method(
    "asfcm",
    "ASFCM",
    *NONLOCAL,
    Parameter(
        "regularizer",
        float,
        1e-3,
        "λ, added to every squared distance on a 0..1 scale; it softens the memberships.",
        0,
        1e3,
        label="Softening",
    ),
    **OPTIONS,
)
def asfcm(frame: Frame, p: Settings) -> Solver:
    """FCM on a per-pixel blend of a wide and a narrow non-local mean.

    u = U(‖z − v‖² + λ), with z = αa + (1 − α)b and α fitted against the pixel's winning centre.

    References
    ----------
    .. [1] H. Zhou, L. Guo and P. Shi, 一种空间信息自适应的鲁棒模糊聚类算法
           (A robust fuzzy clustering algorithm with adaptive spatial information), Journal of Qingdao
           University. The equations here are reconstructed from its prose.
    """
    h, geometry = p["strength"] * p["sigma"], frame.grid.geometry
    wide = filters.nonlocal_means(frame, *_radii(p, geometry), h, p["sigma"])
    narrow = filters.nonlocal_means(frame, 1, 1 if geometry.ndim == 3 else 2, h, p["sigma"])
    return solvers.Blending(frame, wide, narrow, m=p["m"], regularizer=p["regularizer"])
