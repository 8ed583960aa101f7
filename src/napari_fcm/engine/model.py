"""What a fit yields (a small `Model`), what applying it yields (a `Partition`), and who does both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from dataclasses import field as default
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from ._arrays.frame import Frame
    from .solvers.points import Points


class Field(Protocol):
    """A smooth function of position: a gain about ``Scale.zero``, or a background in scaled units."""

    @property
    def kind(self) -> str:
        """``"gain"`` or ``"background"``."""

    def on_grid(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Its (len(z), len(y), len(x)) float32 values at these pixel coordinates of the whole image."""


@dataclass(frozen=True)
class Stopping:
    """Stop after `max_iter` updates, or when no centre moves by `tol` of the intensity range."""

    max_iter: int
    tol: float


@dataclass(frozen=True)
class Model:
    """All that is needed to label any block of the image. Classes may be in any order.

    A model with fewer centres than were asked for is allowed, with a warning that says why.
    """

    centers: np.ndarray  # (c, C), scaled.
    n_iter: int = 0
    converged: bool = True
    objective: float = float("nan")  # Per pixel, on scaled intensities.
    field: Field | None = None
    estimates: dict[str, Any] = default(default_factory=dict)  # Reported to the user.
    state: Any = None  # Whatever else its solver needs.
    warnings: tuple[str, ...] = ()


class Partition(ABC):
    """The classes of a frame's pixels, in the frame's flat layout."""

    labels: np.ndarray  # (size,) uint8: 1..c in the model's order, 0 where not valid.

    @abstractmethod
    def memberships(self, start: int, stop: int) -> np.ndarray:
        """(c, stop - start) float32 memberships of a flat range, 0 where not valid, for reading only."""


@dataclass
class StoredPartition(Partition):
    """A partition whose (c, size) memberships are already in memory."""

    labels: np.ndarray
    stored: np.ndarray

    def memberships(self, start: int, stop: int) -> np.ndarray:
        return self.stored[:, start:stop]


class Solver(ABC):
    """A method bound to one frame."""

    frame: "Frame"
    # Whether the user chose the starting centres, or how to find them. A solver may improve on the default
    # ones.
    start_is_chosen = False

    @abstractmethod
    def cells(self) -> "Points":
        """The histogram from which starting centres are chosen."""

    @abstractmethod
    def fit(self, centers: np.ndarray, stopping: Stopping) -> Model:
        """Fit from (c, C) scaled starting centres. With ``max_iter=0`` they stay as they are."""

    @abstractmethod
    def apply(self, model: Model) -> Partition:
        """Label the frame, from the model and the pixels within the method's halo alone."""
