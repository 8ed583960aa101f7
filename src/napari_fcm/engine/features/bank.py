"""Which features there are, at which scales, and how far they reach."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .derivatives import DERIVED
from .separable import blur_radius

FINEST = 0.7  # The first Gaussian's sigma, in pixel sizes. Each level doubles it.
# A plane has Gaussians up to 22 pixels. A volume stops at 11, since its blocks pay for their halo thrice.
LEVELS = {2: 6, 3: 5}
# Texture: for a level, the finer levels whose detail (the change that their Gaussian made) it averages.
TEXTURES = {2: (0,), 3: (1, 2), 4: (0, 3), 5: (2,)}
FIRST_ENVELOPE = 2  # Openings and closings start at this level, with boxes of about 10 pixels.
ENVELOPE_SIGMA = 0.8  # In a level's own pixels; it takes the corners off the boxes.


class Level(NamedTuple):
    """One level of the pyramid. Each entry has a value for Z, Y and X."""

    shifts: tuple[int, ...]  # It keeps every 2**shift-th pixel of the image,
    strides: tuple[int, ...]  # which is every stride-th of the level before,
    sigmas: tuple[float, ...]  # after a Gaussian this wide in that level's pixels.
    scales: tuple[float, ...]  # Its whole sigma, in its own pixels.
    radii: tuple[int, ...]  # Of its envelopes' box, in its own pixels.


class Feature(NamedTuple):
    name: str
    level: int

    @property
    def is_intensity(self) -> bool:
        """Whether it follows the image's offset. The others are differences, and follow its gain alone."""
        return self.name in ("pixel", "gaussian") and self.level < 2

    @property
    def is_contrast(self) -> bool:
        """Whether it is taken from the Gaussian of level 1, to compare a pixel with its surroundings."""
        return self.name in ("gaussian", "opening", "closing") and self.level >= 2


@dataclass(frozen=True)
class Bank:
    """The features of one channel. `steps` are Z, Y and X in pixel sizes, infinite for an absent axis."""

    steps: tuple[float, ...]

    @property
    def ndim(self) -> int:
        return max(2, sum(map(math.isfinite, self.steps)))

    @functools.cached_property
    def levels(self) -> list[Level]:
        steps, levels, before = np.array(self.steps), [], np.zeros(3, int)
        for number in range(LEVELS[self.ndim]):
            sigma, pitch = FINEST * 2**number, 2.0 ** (number - 1) / steps
            shifts = np.floor(np.log2(np.maximum(pitch, 1)) + 0.5).astype(int)
            added = sigma * (math.sqrt(0.75) if number else 1)  # Variances add.
            parts = (
                shifts,
                2 ** (shifts - before),
                added / steps / 2**before,
                sigma / steps / 2**shifts,
                np.rint(2 * pitch / 2**shifts).astype(int),
            )
            levels.append(Level(*(tuple(part.tolist()) for part in parts)))
            before = shifts
        return levels

    @functools.cached_property
    def features(self) -> list[Feature]:
        features = [Feature("pixel", 0)]
        for number in range(len(self.levels)):
            envelopes = ("opening", "closing") if number >= FIRST_ENVELOPE else ()
            textures = (f"texture {finer}" for finer in TEXTURES.get(number, ()))
            features += [Feature(name, number) for name in (*DERIVED, *envelopes, *textures)]
        return features

    @functools.cached_property
    def contrasts(self) -> tuple[int, list[int]]:
        """The row that the contrasts are taken from, and their own rows."""
        rows = [row for row, feature in enumerate(self.features) if feature.is_contrast]
        return self.features.index(Feature("gaussian", 1)), rows

    @property
    def grid(self) -> tuple[int, ...]:
        """A block has the features of the whole image only if it starts at a multiple of this."""
        return tuple(2**shift for shift in self.levels[-1].shifts)

    @functools.cached_property
    def halo(self) -> tuple[int, ...]:
        """How many pixels along Z, Y and X a feature can depend on."""
        halo = []
        for axis, step in enumerate(self.steps):
            blurred, pitch, envelope = 0, 1, 0
            for number, level in enumerate(self.levels):
                blurred += blur_radius(level.sigmas[axis]) * pitch
                pooled = (level.strides[axis] - 1) * pitch
                envelope = blurred if number < FIRST_ENVELOPE else envelope + pooled
                pitch = 2 ** level.shifts[axis]
            envelope += (2 * level.radii[axis] + blur_radius(ENVELOPE_SIGMA)) * pitch
            # One more pixel of the last level for its differences, and one for interpolating.
            halo.append(max(blurred + pitch, envelope) + pitch if math.isfinite(step) else 0)
        return tuple(halo)
