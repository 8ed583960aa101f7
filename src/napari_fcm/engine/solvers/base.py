"""What every solver does: fit a frame, and apply that `Fit` to get a `Partition`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays.frame import Field, Frame
from .._arrays.intensity import UNSCALED, Scale
from .partition import Partition
from .points import Points


@dataclass(frozen=True)
class Stopping:
    """Stop after `max_iter` updates, or when no centre moves by `tol` of the intensity range."""

    max_iter: int
    tol: float


@dataclass(frozen=True)
class Fit:
    """All that is needed to label any block of one frame: small, and picklable. Classes may be in any order.

    A fit with fewer centres than were asked for is allowed, with a warning that says why.
    """

    # What the solver found.
    centers: np.ndarray  # (c, C), scaled.
    n_iter: int = 0
    converged: bool = True
    objective: float = float("nan")  # Per pixel, on scaled intensities.
    fields: tuple[Field, ...] = ()  # The shading: none, one for all channels, or one for each.
    estimates: dict[str, Any] = field(default_factory=dict)  # Reported to the user.
    state: Any = None  # Whatever else its solver needs.
    warnings: tuple[str, ...] = ()
    # How far along Z, Y and X labels reach, if that is beyond `Method.halo`.
    halo: tuple[int, ...] = (0, 0, 0)
    describe: Callable[[], dict[str, Any]] = dict  # Gives what a model keeps beside the centres, as JSON.

    # What it was fitted under.
    scale: Scale = UNSCALED
    statistics: dict[str, Any] = field(default_factory=dict)  # From `Method.measure`.
    distinct: int = 0  # How many different values the frame holds, counted no further than the classes.
    by_first_channel: bool = False  # Whether that channel alone numbers the classes, and not the sum of all.
    numbered: bool = False  # Whether a model or priors have numbered the classes as they stand.

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The classes by rising intensity, unless they are `numbered`."""
        if self.numbered:
            return np.arange(len(self.centers))
        total = self.centers.sum(axis=1)
        return np.lexsort((total, self.centers[:, 0] if self.by_first_channel else total))


class Solver(ABC):
    """A method bound to one frame. While fitting, it may swap that for a part of it, with another scale."""

    frame: Frame
    # Whether the user chose the starting centres, or how to find them. A solver may improve on the default
    # ones.
    start_is_chosen = False
    needs_start = True  # If not, then unless they were chosen the starting centres only give their number.
    takes_priors = False  # Whether it uses `Frame.log_priors`. If not, its memberships are weighted by them.

    @property
    def estimates_shading(self) -> bool:
        """A solver has an `adapt` of its own for that reason alone."""
        return type(self).adapt is not Solver.adapt

    @abstractmethod
    def cells(self) -> Points:
        """The histogram from which starting centres are chosen."""

    @abstractmethod
    def fit(self, centers: np.ndarray, stopping: Stopping) -> Fit:
        """Fit from (c, C) scaled starting centres. With ``max_iter=0`` they stay as they are."""

    def adapt(self, centers: np.ndarray, described: dict[str, Any], stopping: Stopping) -> Fit:
        """Estimate only what belongs to this frame, under a model's classes, which keep their order.

        `centers` are the model's, on this frame's scale, and `described` is from its `Fit.describe`.
        """
        return self.fit(centers, Stopping(0, stopping.tol))

    @abstractmethod
    def apply(self, fit: Fit) -> Partition:
        """Label the frame, from the fit and the pixels within the method's halo alone."""
