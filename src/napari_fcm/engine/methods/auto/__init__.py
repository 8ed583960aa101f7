"""The default method, which estimates from the image what the others must be told."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...parameters import Parameter
from ..base import SWEEPS, Settings, method

if TYPE_CHECKING:
    from ..._arrays.frame import Frame
    from ...solvers.base import Solver

_WIDEST_WINDOW = 3  # For the lines that are spared when impulses are removed.

PARAMETERS = (
    Parameter(
        "find",
        str,
        None,
        "Whether the objects that you want are brighter or darker than their background.",
        choices=("bright", "dark"),
        label="Objects are",
    ),
    Parameter(
        "diameter",
        float,
        None,
        "Rough width of the objects, in the unit of the pixel size, or in pixels if there is none.",
        0,
        above=True,
        label="Diameter",
        unit="length",
    ),
    Parameter(
        "sensitivity",
        float,
        0.0,
        "Above 0 the objects grow and dimmer ones are found. Below 0 they shrink.",
        -1,
        1,
        label="Sensitivity",
    ),
    Parameter(
        "noise_sigma",
        float,
        None,
        "Standard deviation of the noise, in the image's units. 0 turns smoothing off.",
        0,
        label="Noise level",
    ),
    Parameter(
        "impulses",
        float,
        None,
        "Share of salt-and-pepper pixels. 0 keeps even lone hot pixels.",
        0,
        1,
        label="Share of hot pixels",
    ),
    Parameter(
        "field",
        str,
        None,
        "Uneven light to remove: a gain, as in MR, or an added background, as in fluorescence.",
        choices=("none", "gain", "background"),
        label="Uneven light",
    ),
    Parameter(
        "glow",
        float,
        None,
        "The share of its own height at which an object ends; 0 uses one threshold. Try sensitivity first.",
        0,
        0.9,
        label="Edge height",
    ),
    Parameter(
        "prior",
        float,
        None,
        "How strongly the neighbours pull against a pixel's own evidence. 0 turns it off.",
        0,
        100,
        label="Smoothing",
    ),
    SWEEPS.with_default(3),
    Parameter(
        "detect_empty",
        bool,
        True,
        "Give one class and a warning for an image of only noise and uneven light.",
        label="Notice an empty image",
    ),
)


@method(
    "auto",
    "Auto",
    *PARAMETERS,
    radius=lambda p, geometry: _WIDEST_WINDOW,
    memory=0.6,
    faint=True,
    scale_free=True,
    least_shared=2**15,
)
def auto(frame: Frame, p: Settings) -> Solver:
    """Adapts to the image's noise, uneven light and unequal classes, with nothing to tune.

    The classes are the intervals of intensity that look most like regions, in the image without impulses and
    shading. The memberships minimise Σ u·(d + log u) less a Potts reward for agreeing with the neighbourhood,
    where d is the distance to a class. Of two classes, each pixel is compared with its surroundings.
    """
    from .solver import Adaptive

    return Adaptive(frame, p["m"], **{parameter.name: p[parameter.name] for parameter in PARAMETERS})
