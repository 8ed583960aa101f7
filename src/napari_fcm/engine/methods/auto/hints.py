"""What a user can say at a glance about the objects that they want."""

from dataclasses import dataclass

from ..._arrays.geometry import Geometry


@dataclass(frozen=True)
class Hints:
    """The parameters `find`, `diameter` and `sensitivity`, in the form that the fit uses."""

    polarity: int = 0  # 1 for bright objects, -1 for dark ones, and 0 if that is not known.
    diameter: float | None = None  # In pixel sizes.
    sensitivity: float = 0.0

    @classmethod
    def of(cls, find: str | None, diameter: float | None, sensitivity: float, geometry: Geometry) -> "Hints":
        step, spacing = min(zip(geometry.steps, geometry.spacing, strict=True))
        return cls(
            {"bright": 1, "dark": -1, None: 0}[find], diameter and diameter * step / spacing, sensitivity
        )
