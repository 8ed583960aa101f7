"""What applying a fit yields."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


class Partition(ABC):
    """The classes of a frame's pixels, in the frame's flat layout."""

    labels: np.ndarray  # (size,) uint8: 1..c in the fit's order, 0 where not valid.

    @abstractmethod
    def memberships(self, start: int, stop: int) -> np.ndarray:
        """(c, stop - start) float32 memberships of a flat range, 0 where not valid, for reading only."""

    def fractions(self, start: int, stop: int) -> np.ndarray:
        """Each class's share of each pixel's volume, laid out as `memberships`, which stand in by default."""
        return self.memberships(start, stop)


@dataclass
class StoredPartition(Partition):
    """A partition whose (c, size) memberships are already in memory."""

    labels: np.ndarray
    stored: np.ndarray

    def memberships(self, start: int, stop: int) -> np.ndarray:
        return self.stored[:, start:stop]
