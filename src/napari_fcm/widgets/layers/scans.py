"""Brings a scan onto another scan's grid by their files' affines, with the code that a batch uses.

On screen each scan lies in its own axes, so the layers' transforms cannot tell how two scans fit together.
"""

import weakref

import numpy as np
from napari.layers import Layer, Shapes

from ...batch.errors import about
from ...engine.types import Array
from ...io.grids import OtherGridError, align
from ...io.image import SPATIAL, ImageFile
from ...io.resampling import aligned_contrast, aligned_mask
from .file_info import file_info, grid_shape
from .grid import to_world
from .outputs import checksum

#: The key in a layer's ``metadata`` for the matrix from world (x, y, z) to RAS, its unit and the header.
SOURCE = "nifti"

_resampled: weakref.WeakKeyDictionary[Layer, tuple[object, np.ndarray]] = weakref.WeakKeyDictionary()


def _scan(layer: Layer, data: Array = None) -> ImageFile | None:
    """A volume whose file says where it lies, unless the user has since moved or scaled its layer."""
    file = None if isinstance(layer, Shapes) or getattr(layer, "rgb", False) else file_info(layer)
    if file is None or file.affine is None or len(file.letters) != layer.ndim or file.letters[-3:] != SPATIAL:
        return None
    affine, order = np.array(file.affine), [-2, -3, -4, -1]
    to_ras = layer.metadata.get(SOURCE, {}).get("to_ras", affine)
    if not np.allclose(to_ras @ to_world(layer)[np.ix_(order, order)], affine, atol=1e-4):
        return None
    data = np.broadcast_to(0, grid_shape(layer)) if data is None else data
    return ImageFile.located(data, file.letters, affine, file.unit)


def other_scan(layer: Layer, like: Layer, data: Array = None) -> tuple[ImageFile, ImageFile] | None:
    """Both layers as files, the first with `data`, if they are scans that are stored on different grids."""
    if (ours := _scan(like)) is None or (theirs := _scan(layer, data)) is None:
        return None
    is_same = theirs.data.shape[-3:] == ours.data.shape[-3:] and np.all(theirs.affine == ours.affine)
    return None if is_same else (theirs, ours)


def turned(layer: Layer, like: Layer, data: Array) -> Array | None:
    """A view of another scan's `data` with its axes as those of `like`, or None if it is no other scan."""
    if (scans := other_scan(layer, like, data)) is None:
        return None
    with about(f"'{layer.name}'"):
        return align(*scans)


def needs_resampling(layer: Layer, like: Layer) -> bool:
    """Whether a scan's voxels lie between those of another, however it is turned."""
    if layer.ndim == len(SPATIAL) and (scans := other_scan(layer, like)):
        try:
            align(*scans)
        except OtherGridError:
            return True
    return False


def resampled(layer: Layer, like: Layer, data: Array, is_mask: bool) -> np.ndarray:
    """The `data` of an `other_scan`, on the grid of `like`. This belongs in a job."""
    if (scans := other_scan(layer, like, np.asarray(data))) is None:
        raise ValueError(f"'{layer.name}' has been moved: run again")
    theirs, ours = scans
    # The preview asks again for every plane, and a mask may have been painted in between.
    key = checksum(theirs.data), np.asarray(ours.affine).tobytes(), ours.data.shape, is_mask
    if _resampled.get(layer, [None])[0] != key:
        with about(f"'{layer.name}'"):
            _resampled[layer] = key, (aligned_mask if is_mask else aligned_contrast)(theirs, ours).data
    return _resampled[layer][1]
