"""Splits the predicted pixels into objects in several ways, since no one way suits every object."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.progress import report
from ..analysis.objects.basins import find_basins, merge_basins
from ..analysis.objects.contrast import find_contrasts
from ..analysis.objects.distance import distance_map
from ..analysis.objects.holes import fill_pores, find_holes
from ..analysis.objects.pieces import split_mask
from ..analysis.objects.shapes import SizeRange
from ..features.separable import blur

# Blurs, as shares of the examples' thickness. The coarse one closes ragged objects.
_FINE, _COARSE = 0.12, 0.45
_FAINT_CORE = 0.05  # A lower peak is no core, so a thin process stays with its cell.
_NECK = 0.02  # As in `split_objects`.
_SLOPE = 0.02  # Where no core is near, pixels drain along the distance map, which rises by this much.


class Maps(NamedTuple):
    """(Z, Y, X) maps: the chances of three kinds of pixel, and the image in the objects' colour."""

    inside: np.ndarray
    core: np.ndarray
    contact: np.ndarray
    intensity: np.ndarray
    usable: np.ndarray

    @classmethod
    def of(
        cls,
        chances: np.ndarray,
        usable: np.ndarray,
        intensity: np.ndarray,
        steps: np.ndarray,
        thickness: float,
    ) -> "Maps":
        """With a slight blur."""
        inside, core, contact, intensity = _blurred(
            [*chances, intensity], usable, steps, max(0.5, _FINE * thickness)
        )
        return cls(inside, core, contact, intensity, usable)


def _blurred(
    maps: Sequence[np.ndarray], usable: np.ndarray, steps: np.ndarray, sigma: float
) -> list[np.ndarray]:
    """Within the `usable` pixels."""
    sigmas = (sigma / steps * (np.array(usable.shape) > 1)).tolist()
    if usable.all():
        return [blur(each, sigmas) for each in maps]
    weight = usable / np.maximum(blur(usable.astype(np.float32), sigmas), np.float32(1e-6))
    return [blur(np.where(usable, each, np.float32(0)), sigmas) * weight for each in maps]


def propose(maps: Maps, unaided: np.ndarray, steps: np.ndarray, thickness: float) -> Iterator[np.ndarray]:
    """`WAYS` arrays of numbered objects. The first is the plainest, and the last the `unaided` result."""
    nothing = np.zeros(unaided.shape, np.int32)

    def solid(mask: np.ndarray) -> np.ndarray:
        return fill_pores(mask, find_holes(mask)) & maps.usable

    def by_necks(mask: np.ndarray, with_image: bool) -> np.ndarray:
        """As `split_objects` does it."""
        report()
        if not mask.any():
            return nothing
        contrasts = (
            find_contrasts(np.where(maps.usable, maps.intensity, np.nan)[None], mask, steps)
            if with_image
            else []
        )
        return split_mask(mask, contrasts, steps, _NECK, True, SizeRange()) * maps.usable

    def by_cores(mask: np.ndarray, core: np.ndarray, *dips: float) -> list[np.ndarray]:
        """Watersheds in which a dip parts two cores if it is this share of the lower one."""
        report()
        depth, long = distance_map(mask, steps.tolist()), [length > 1 for length in mask.shape]
        height = (core + np.float32(_SLOPE) * depth / (depth + np.float32(thickness))) * mask
        basins = find_basins(np.pad(height, [(int(pad), int(pad)) for pad in long]), steps.tolist())
        labels = basins.labels[*(slice(1, -1) if pad else slice(None) for pad in long)]
        return [merge_basins(basins, dip, _FAINT_CORE)[labels] for dip in dips]

    inside, core = _blurred([maps.inside, maps.core], maps.usable, steps, _COARSE * thickness)
    likely, wide, narrow = maps.inside > 0.5, maps.inside > 0.15, maps.inside > 0.85
    yield from by_cores(solid(likely), maps.core, 0.5, 0.1, 0.85)
    yield ndimage.label(likely)[0]
    yield by_necks(likely, with_image=True)
    yield from by_cores(solid(wide), maps.core, 0.5)
    yield by_necks(wide, with_image=True)
    yield from by_cores(narrow, maps.core, 0.3)
    yield by_necks(narrow, with_image=False)
    yield from by_cores(solid(inside > 0.35), core, 0.1)
    yield by_necks(inside > 0.5, with_image=False)
    yield unaided * maps.usable
