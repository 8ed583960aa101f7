"""The default method, which estimates from the image what the others must be told."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..parameters import Parameter
from .base import SWEEPS, Settings, method

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from ..solvers.base import Solver

_WIDEST_WINDOW = 5  # The distance at which an empty image is tested for related pixels.
_FILTER_REACH = 7  # Two pixels for removing impulses, two for the guide and three for the glow.

PARAMETERS = (
    Parameter(
        "noise_sigma",
        float,
        None,
        "Standard deviation of the noise, in the image's units. 0 turns smoothing off.",
        0,
    ),
    Parameter(
        "impulses", float, None, "Share of salt-and-pepper pixels. 0 keeps even lone hot pixels.", 0, 1
    ),
    Parameter(
        "field",
        str,
        None,
        "Uneven light to remove: a gain, as in MR, or an added background, as in fluorescence.",
        choices=("none", "gain", "background"),
    ),
    Parameter(
        "field_degree", int, None, "Degree of the field's polynomial: higher follows finer shading.", 1, 10
    ),
    Parameter(
        "valleys", float, 6.0, "How strongly classes are parted at the valleys of the histogram.", 0, 100
    ),
    Parameter(
        "spread_power",
        float,
        0.5,
        "How much further a broad class reaches than a narrow one. 0 puts boundaries halfway.",
        0,
        1,
    ),
    Parameter(
        "glow",
        float,
        None,
        "Share of its own height at which a bright object ends. 0 uses one threshold for all objects.",
        0,
        0.9,
    ),
    Parameter(
        "prior",
        float,
        None,
        "Pull of the neighbours, against a pixel's own evidence in units of the noise.",
        0,
        100,
    ),
    SWEEPS.with_default(5),
    Parameter(
        "detect_empty",
        bool,
        True,
        "Give one class and a warning for an image of only noise and uneven light.",
    ),
)


@method(
    "auto",
    "Auto",
    *PARAMETERS,
    radius=lambda p, geometry: _WIDEST_WINDOW,
    halo=lambda p, geometry: _FILTER_REACH + p["sweeps"],
)
def auto(frame: Frame, p: Settings) -> Solver:
    """Adapts to the image's noise, uneven light and unequal classes, with nothing to tune.

    u ∝ exp(−E/(m − 1)) with E = (‖z − v‖² − b)/2σ² − β·mean_j u_j, where z is the image without its
    impulses, uneven light and glow.
    """
    from ..solvers.adaptive.solver import Adaptive

    return Adaptive(frame, p["m"], **{parameter.name: p[parameter.name] for parameter in PARAMETERS})
