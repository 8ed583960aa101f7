"""The names and keywords of the methods, for editors. Written by scripts/make_reference.py."""

from typing import Literal, TypedDict

MethodName = Literal[
    "auto",
    "afwa_fcm",
    "asfcm",
    "bcfcm",
    "enfcm",
    "fcm",
    "fcm_nls",
    "fcm_s",
    "fcm_s1",
    "fcm_s2",
    "fcmkm",
    "fgfcm",
    "fkmfcm",
    "flicm",
    "fndfcm_p",
    "frfcm",
    "kwflicm",
    "ndfcm_p",
]


class Options(TypedDict, total=False):
    """Every keyword that some method takes. `get_method` tells which, and what they mean."""

    find: Literal["bright", "dark"] | None
    diameter: float | None
    sensitivity: float
    noise_sigma: float | None
    impulses: float | None
    field: Literal["none", "gain", "background"] | None
    glow: float | None
    prior: float | None
    sweeps: int
    detect_empty: bool
    m: float
    max_iter: int
    tol: float
    init: Literal["spread", "peaks", "fireworks"]
    correction: bool
    correction_window: int
    dtw_weight: float
    derivative_weight: float
    patch_size: int | None
    search_size: int | None
    strength: float
    regularizer: float
    alpha: float
    degree: int
    window: int
    lambda_s: float
    lambda_g: float
    prior_weight: float
    beta: float
