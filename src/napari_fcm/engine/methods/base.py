"""What a method declares, and the parameters that several methods share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..parameters import Parameter

if TYPE_CHECKING:
    from .._arrays.frame import Frame
    from .._arrays.geometry import Geometry
    from ..solvers.base import Solver

Settings = Mapping[str, Any]
Recipe = Callable[["Frame", Settings], "Solver"]

M = Parameter(
    "m",
    float,
    2.0,
    "Fuzziness: near 1 the memberships are crisp, and higher values soften them.",
    1,
    above=True,
    label="Fuzziness",
)
MAX_ITER = Parameter(
    "max_iter",
    int,
    300,
    "Most updates of the centres. With 0 the starting centres are used as they are.",
    0,
    100_000,
    label="Most iterations",
)
TOL = Parameter(
    "tol",
    float,
    1e-5,
    "Stop when no centre moves by more than this share of the intensity range.",
    0,
    1,
    label="Stopping tolerance",
)
INIT = Parameter(
    "init",
    str,
    "spread",
    "Starting centres: spread over the intensities, at the histogram's peaks, or from a fireworks search.",
    choices=("spread", "peaks", "fireworks"),
    label="Starting centres",
)
CORRECTION = Parameter(
    "correction",
    bool,
    False,
    "Relabel boundary pixels from their neighbours' memberships.",
    label="Correct the boundaries",
)
CORRECTION_WINDOW = Parameter(
    "correction_window",
    int,
    5,
    "Width of the window over which the correction averages: 3 keeps finer detail, 5 removes more noise.",
    choices=(3, 5),
    label="Correction width, px",
)
COMMON = (M, MAX_ITER, TOL, INIT, CORRECTION, CORRECTION_WINDOW)

ALPHA = Parameter(
    "alpha",
    float,
    4.0,
    "Weight of the neighbourhood against the pixel itself.",
    0,
    1e6,
    label="Neighbours' weight",
)
WINDOW = Parameter(
    "window", int, 3, "Width of the neighbourhood, in pixels.", choices=(3, 5, 7), label="Window width, px"
)
SWEEPS = Parameter(
    "sweeps",
    int,
    16,
    "Passes in which neighbours influence each other when the fitted centres are applied.",
    1,
    200,
    label="Smoothing passes",
)


def window_radius(p: Settings, geometry: "Geometry | None" = None) -> int:
    """The radius of the ``window`` parameter, or 1 for a method without it."""
    return int(p.get("window", 3)) // 2


@dataclass(frozen=True)
class Method:
    """A segmentation method: its parameters, and a recipe that joins filters to a solver.

    Attributes
    ----------
    name, title, summary : str
        The value of ``method=``, a name for menus, and one line of description.
    parameters : tuple of Parameter
        Every keyword that it takes.
    recipe : callable
        ``recipe(frame, p)`` gives the solver. `p` holds the parameters and the results of `measure`.
    measure : callable, optional
        ``measure(frame, p)`` gives statistics of the whole image that the recipe needs. They are taken once,
        when the model is fitted, so that every block of a large image is treated alike.
    radius : callable
        ``radius(p, geometry)`` is the radius of the widest window that the recipe asks of the frame's grid.
    halo : callable, optional
        ``halo(p, geometry)`` is how far, in pixels, a label depends on the image. By default it is `radius`.
    tiles : int, optional
        Fit on about this many tiles whenever the image has many more, even in memory.
    memory : float
        Its working arrays when it labels, as a share of the most that any method needs.
    faint : bool
        Whether it finds sparse objects that are hardly above the noise. A fit on tiles then seeks them out.
    least_shared : int
        Frames of fewer pixels run one after another: they are mostly Python, and threads would only queue.
    scale_free : bool
        Whether each channel's scale leaves the classes alone. They are then numbered by the first channel.
    """

    name: str
    title: str
    summary: str
    parameters: tuple[Parameter, ...]
    recipe: Recipe
    measure: Callable[["Frame", Settings], dict[str, Any]] | None = None
    radius: Callable[[Settings, "Geometry"], int] = window_radius
    halo: Callable[[Settings, "Geometry"], int] | None = None
    tiles: int | None = None
    memory: float = 1.0
    faint: bool = False
    scale_free: bool = False
    least_shared: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)


REGISTRY: dict[str, Method] = {}


def _registered(name: str) -> Method:
    """Unpickles a method. Importing this module has imported its package, which registers every method."""
    return REGISTRY[name]


def method(name: str, title: str, *parameters: Parameter, **options: Any) -> Callable[[Recipe], Recipe]:
    """Register a recipe. The first line of its docstring is the summary; `options` are those of `Method`.

    Its `parameters` come before the common ones, and replace any of the same name.
    """

    def register(recipe: Recipe) -> Recipe:
        own = {parameter.name for parameter in parameters}
        declared = (*parameters, *(parameter for parameter in COMMON if parameter.name not in own))
        summary = (recipe.__doc__ or title).strip().splitlines()[0]
        REGISTRY[name] = Method(name, title, summary, declared, recipe, **options)
        return recipe

    return register
