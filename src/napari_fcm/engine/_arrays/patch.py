"""Raw pixels on their way to becoming a `Frame`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .frame import Frame
from .geometry import Box, Geometry, bounding_box
from .intensity import Scale, usable_pixels


@dataclass(frozen=True)
class Patch:
    """Raw pixels to work on: a frame, a block of one, or a mosaic of tiles (see `Frame`)."""

    image: np.ndarray  # (C, Z, Y, X).
    valid: np.ndarray | None
    origins: Any = (0, 0, 0)
    weights: np.ndarray | None = None

    @classmethod
    def cropped(cls, image: np.ndarray, mask: np.ndarray | None, origin: Any = (0, 0, 0)) -> "Patch | None":
        """The smallest box around the usable pixels, or None if there are none."""
        valid = usable_pixels(image, mask)
        if valid is None:
            return cls(image, None, origin)
        if not valid.any():
            return None
        box = bounding_box(valid)
        return cls(image[:, *box], valid[box], tuple(o + b.start for o, b in zip(origin, box, strict=True)))

    @property
    def box(self) -> Box:
        """Where it lies in the whole image."""
        return tuple(slice(o, o + n) for o, n in zip(self.origins, self.image.shape[1:], strict=True))

    def frame(self, scale: Scale, geometry: Geometry, radius: int) -> Frame:
        return Frame.build(self.image, self.valid, scale, geometry, radius, self.origins, self.weights)
