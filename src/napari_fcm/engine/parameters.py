"""Parameter declarations: the one source of defaults, ranges and help for every interface."""

import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

MAX_CLUSTERS = 64


@dataclass(frozen=True)
class Parameter:
    """One keyword argument.

    Attributes
    ----------
    name, help : str
        The keyword, and a sentence for tooltips and ``--help``.
    kind : type
        ``bool``, ``int``, ``float`` or ``str``.
    default
        ``None`` means that the value is chosen from the image unless it is given.
    minimum, maximum : float
        Inclusive limits, except that `above` excludes the minimum itself.
    choices : tuple
        If not empty, the only values allowed.
    empty : str
        What ``None`` stands for, in the few words that an empty field shows.
    label : str
        Its name in the viewer, in plain words.
    unit : str
        ``"length"`` for a value in the unit of the pixel size. ``"size"`` for a number of pixels, which the
        viewer shows as an area or a volume.
    """

    name: str
    kind: type
    default: Any
    help: str
    minimum: float = -math.inf
    maximum: float = math.inf
    above: bool = False
    choices: tuple[Any, ...] = ()
    empty: str = "automatic"
    label: str = ""
    unit: str = ""

    def with_default(self, default: Any) -> "Parameter":
        """The same parameter with another default."""
        return replace(self, default=default)

    @property
    def allowed(self) -> str:
        """The permitted values, in words."""
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        if self.kind is bool:
            return "True or False"
        if self.kind is str:
            return "text"
        limits = []
        if self.minimum > -math.inf:
            limits.append(f"{'greater than' if self.above else 'at least'} {self.minimum:g}")
        if self.maximum < math.inf:
            limits.append(f"at most {self.maximum:g}")
        return " and ".join(limits) or "finite"

    def check(self, value: Any) -> Any:
        """Return `value` as a plain Python value, or raise an error that names this parameter."""
        if value is None and self.default is None:
            return None
        if isinstance(value, np.generic):
            value = value.item()
        accepted = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or (isinstance(value, bool) and self.kind is not bool):
            noun = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}[self.kind]
            raise TypeError(f"{self.name} must be {noun}, not {value!r}")
        value = self.kind(value)
        if self.choices:
            fits = value in self.choices
        else:
            fits = self.kind is str or (
                self.minimum <= value <= self.maximum
                and abs(value) < math.inf
                and not (self.above and value == self.minimum)
            )
        if not fits:
            raise ValueError(f"{self.name} must be {self.allowed}, not {value!r}")
        return value


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of an error message about a misspelt name."""
    known = list(known)
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(known)}."


def check_parameters(declared: Iterable[Parameter], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Validate `given` against the declarations of `owner`, and fill in the defaults."""
    by_name = {parameter.name: parameter for parameter in declared}
    for name in given:
        if name not in by_name:
            raise TypeError(f"{owner} has no parameter {name!r}. {suggest(name, by_name)}")
    return {name: p.check(given[name]) if name in given else p.default for name, p in by_name.items()}


TAUGHT_SENSITIVITY = Parameter(
    "sensitivity",
    float,
    0.0,
    "Above 0 the other classes grow at the cost of the first, the background. Below 0 they shrink.",
    -1,
    1,
    label="Sensitivity",
)
N_CLUSTERS = Parameter("n_clusters", int, 3, "Number of classes.", 2, MAX_CLUSTERS)
