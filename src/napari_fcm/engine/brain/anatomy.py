"""What a scan's shape and brightness tell about it. Lengths are in mm."""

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
_SKULL, _SCALP = 0.3, 0.85  # Of the typical tissue. The skull is darker, and the scalp is brighter.
_OUTER = 0.7  # Of the way from the middle to the skin. The skull lies beyond.
_RAYS, _MOST = 400, 0.65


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
    """Whether most rays from the middle cross a dark shell shortly before they leave the bright tissue.

    In whole heads about 85% of the rays do. In stripped brains, up to 42% cross a sulcus.
    """
    values, strides = coarse(volume, steps)
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values, [2, 98])
    if not (tissue := values > low + _AIR * (high - low)).any():
        return False
    typical, middle = np.median(values[tissue]) - low, np.argwhere(tissue).mean(axis=0) * strides
    ways = np.random.default_rng(0).normal(size=(_RAYS, 1, 3))
    lengths = np.linspace(0, np.linalg.norm(steps * volume.shape) / 2, _RAYS // 2)
    places = np.rint((middle + lengths[:, None] * ways / np.linalg.norm(ways, axis=2)[..., None]) / steps)
    # Beyond the field of view, a ray keeps to its face.
    rays = (
        volume[*np.moveaxis(places.clip(0, np.subtract(volume.shape, 1)).astype(int), 2, 0)] - low
    ) / typical
    ends = np.max((rays > _SCALP) * lengths, axis=1, keepdims=True)
    crosses = ((rays < _SKULL) & (lengths > _OUTER * ends) & (lengths < ends)).any(axis=1)
    return bool(crosses.sum() > _MOST * max(np.sum(ends < lengths[-1]), _RAYS / 10))
