"""What a scan's shape and brightness tell about it. All of it is measured on a coarse grid, in mm."""

import numpy as np
import scipy  # It loads its submodules when they are first used.

from .. import units
from .._arrays.slabs import as_array
from ..image import Image

#: The volume inside the skull, in mL, from a newborn's to above the largest adult's.
SMALLEST_BRAIN, LARGEST_BRAIN = 250, 2300

_COARSE_STEP = 2.5  # In mm. It resolves the skull and the cortex, and any head has under a million voxels.
_HEAD_WIDTH = 100, 520  # The field of view of a scan of a head, in mm, along its two longer axes.
_AIR = 0.15  # Of the 98th percentile. Air, bone and noise are darker, and the scalp is brighter.
_SKULL_DEPTH, _BRAIN_DEPTH = 22, 40  # Below the skin, in mm: the skull ends, and the ventricles begin.
_SKULL_CONTRAST = 0.75  # The skull is at most this bright, relative to the scalp and to the brain.


def steps_in_mm(image: Image) -> np.ndarray | None:
    """The steps along Z, Y and X of a single volume, or None. A spacing without a unit is taken as mm."""
    if image.spacing is None or len(image.frame_indices) > 1 or 1 in image.layout.volume_shape:
        return None
    unit = units.symbol(image.unit)
    factor = units.factor(unit, "mm") if units.is_known(unit) and units.is_length(unit) else 1
    return np.multiply(image.layout.volume_spacing(image.spacing), factor)


def first_volume(image: Image) -> np.ndarray:
    """The first channel of a single volume, as (Z, Y, X)."""
    return np.asarray(image.layout.frames(as_array(image.data, "image"))[image.frame_indices[0]][0])


def coarse(volume: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a volume's voxels, and its steps."""
    strides = np.maximum(_COARSE_STEP / steps + 0.5, 1).astype(int)
    return volume[tuple(slice(None, None, stride) for stride in strides)], steps * strides


def filled(inside: np.ndarray, across: int | None = None) -> np.ndarray:
    """With the holes of the volume filled, or those of each plane `across` an axis.

    It is SciPy's `binary_fill_holes`, which takes several times as long.
    """
    neighbours = scipy.ndimage.generate_binary_structure(3, 1)
    if across is not None:
        np.moveaxis(neighbours, across, 0)[[0, 2]] = False
    regions, count = scipy.ndimage.label(~inside, neighbours)
    is_outside = np.zeros(count + 1, bool)
    for axis in {0, 1, 2} - {across}:
        is_outside[regions.take([0, -1], axis)] = True
    return np.asarray(inside | ~is_outside[regions])


def depth_in(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each voxel's distance below the outer surface. Where the field of view cuts it is no surface."""
    for axis in range(3):  # Plane by plane, because the inside of a head is open at the neck and the nose.
        inside = filled(inside, axis)
    return np.asarray(scipy.ndimage.distance_transform_edt(inside, steps))


def has_size_of_head(image: Image) -> bool:
    """Whether it is one volume whose field of view could be that of a head."""
    if (steps := steps_in_mm(image)) is None:
        return False
    _, middle, longest = np.sort(steps * image.layout.volume_shape)
    return bool(_HEAD_WIDTH[0] < middle and longest < _HEAD_WIDTH[1])


def has_skull(volume: np.ndarray, steps: np.ndarray) -> bool:
    """Whether a dark shell lies just below the surface, between a bright scalp and a bright brain."""
    values, steps = coarse(volume, steps)
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values, [2, 98])
    values -= low
    depth = depth_in(scipy.ndimage.binary_opening(values > _AIR * (high - low)), steps)
    if depth.max() < _BRAIN_DEPTH or depth.min() > 0:
        return False
    shells = np.ceil(depth / _COARSE_STEP).astype(int)
    present = np.unique(shells[(shells > 0) & (depth < _BRAIN_DEPTH)])
    profile = np.array([np.median(values[shells == shell]) for shell in present])
    outside, within = np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1]
    is_dark = profile < _SKULL_CONTRAST * np.minimum(outside, within)
    return bool(is_dark[present * _COARSE_STEP <= _SKULL_DEPTH].any())
