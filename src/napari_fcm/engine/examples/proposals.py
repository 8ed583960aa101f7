"""Splits the predicted pixels into objects in several ways, since no one way suits every object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.progress import report
from ..analysis.objects.basins import find_basins, merge_basins
from ..analysis.objects.distance import distance_map
from ..analysis.objects.holes import fill_pores, find_holes
from ..analysis.objects.pieces import split_mask
from ..analysis.objects.shapes import SizeRange
from ..features.separable import blur
from .bands import CONTACT, CORE, RIM

_LEVELS = 0.5, 0.2, 0.8  # The chances of lying in an object at which outlines are drawn.
_DIPS = 0.1, 0.3, 0.55, 0.8  # How deep a dip between two cores must be to part them, as a share of the lower.
_FAINT_CORE = 0.05  # A lower peak is no core, so a thin process stays with its cell.
_SMOOTHING = 0.12  # As a share of the examples' thickness.
_NECK = 0.02
_SLOPE = 0.02  # Where no core is near, pixels drain along the distance map, which rises by this much.
#: The number of ways. The last is the unaided result.
WAYS = len(_DIPS) + 2 * len(_LEVELS) + 1


class Maps(NamedTuple):
    """(Z, Y, X) float32 maps: the chances of three kinds of pixel, and the image in the objects' colour."""

    inside: np.ndarray
    core: np.ndarray
    contact: np.ndarray
    intensity: np.ndarray
    usable: np.ndarray

    @classmethod
    def of(
        cls,
        memberships: np.ndarray,
        bands: Sequence[int],
        intensity: np.ndarray,
        steps: np.ndarray,
        thickness: float,
    ) -> "Maps":
        """From the `memberships` of those `bands` that the examples showed."""
        usable = memberships.any(axis=0)
        sigmas = (max(0.5, _SMOOTHING * thickness) / steps * (np.array(usable.shape) > 1)).tolist()
        weight = 1 if usable.all() else np.maximum(blur(usable.astype(np.float32), sigmas), 1e-6)

        def smooth(values: np.ndarray) -> np.ndarray:
            return blur(np.where(usable, values, np.float32(0)), sigmas) / weight * usable

        kinds = (RIM, CONTACT, CORE), (CORE,), (CONTACT,)
        chances = (smooth(memberships[np.isin(bands, kind)].sum(axis=0)) for kind in kinds)
        return cls(*chances, smooth(intensity), usable)


def propose(maps: Maps, unaided: np.ndarray, steps: np.ndarray, thickness: float) -> list[np.ndarray]:
    """`WAYS` arrays of numbered objects."""
    ways = []
    for level in _LEVELS:
        report()
        mask = maps.inside > level
        if not mask.any():
            ways += [np.zeros(mask.shape, np.int32)] * (1 + (len(_DIPS) if level == _LEVELS[0] else 1))
            continue
        ways.append(split_mask(mask, [], steps, _NECK, True, SizeRange()) * maps.usable)
        solid = fill_pores(mask, find_holes(mask)) & maps.usable
        ways += _by_cores(maps.core, solid, steps, thickness, _DIPS if level == _LEVELS[0] else _DIPS[2:3])
        if level == _LEVELS[0]:
            parts = ndimage.label(solid)[0]
    return [*ways, parts if (maps.inside > _LEVELS[0]).any() else ways[0], unaided * maps.usable]


def _by_cores(
    core: np.ndarray, mask: np.ndarray, steps: np.ndarray, thickness: float, dips: Sequence[float]
) -> list[np.ndarray]:
    """For each of `dips`, a watershed of the `mask` from the peaks of `core`."""
    depth = distance_map(mask, steps.tolist())
    height = (core + np.float32(_SLOPE) * depth / (depth + np.float32(thickness))) * mask
    basins = find_basins(np.pad(height, [(int(n > 1),) * 2 for n in mask.shape]), steps.tolist())
    labels = basins.labels[*(slice(1, -1) if n > 1 else slice(None) for n in mask.shape)]
    return [merge_basins(basins, dip, _FAINT_CORE)[labels] for dip in dips]
