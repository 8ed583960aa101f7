"""Resamples a volume onto another scan's grid by their affines. It does not register them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..engine.arrays import inside_mask
from ..engine.types import Array
from .atomic import PathLike
from .grids import OtherGridError, affine_in_mm, align, unaligned_labels
from .image import ImageFile

_LEAST_OVERLAP = 0.5  # The share of a mask, or of the smaller field of view, that must lie in the other.
_MOST_UNLIKELY = 0.1  # A share of a mask. The soft rim that interpolation leaves is mostly less.
RESAMPLED = "is on another grid, and was resampled by its affine; that does not correct a movement"


def read_mask(path: PathLike | Sequence[PathLike], like: ImageFile) -> ImageFile:
    """As `read_labels`, but a scan's mask on another grid is resampled, and then has that in its `notes`.

    Raises
    ------
    ValueError
        If it cannot be resampled, or is plainly of another scan: it has the image's shape but not its affine,
        or most of it lies outside the image. Also if it is a map of probabilities.
    """
    return aligned_mask(unaligned_labels(path, like), like)


def aligned_mask(mask: ImageFile, image: ImageFile) -> ImageFile:
    """A mask in the shape of `image`'s labels. If it had to be resampled, its `notes` say so."""
    check_definite(mask.data)
    return _aligned(mask, image, _resampled_mask)


def check_definite(mask: Array) -> None:
    """Refuse a mask for which "not 0" and "likely" would give different regions."""
    if mask.dtype.kind == "f" and not (mask > 1).any():
        unlikely = float(((mask > 0) & (mask < 0.5)).sum() / max((abs(mask) > 0).sum(), 1))
        if unlikely > _MOST_UNLIKELY:
            raise ValueError(
                f"it looks like a map of probabilities, and {unlikely:.0%} of its values that are not 0 are "
                "below 0.5: apply a threshold, and save it with 0 outside and 1 inside"
            )


def aligned_contrast(other: ImageFile, image: ImageFile) -> ImageFile:
    """A further channel in the shape of `image`'s labels. If it had to be resampled, its `notes` say so."""
    return _aligned(other, image, _resampled_contrast)


def _aligned(
    other: ImageFile, image: ImageFile, resample: Callable[[ImageFile, ImageFile], ImageFile]
) -> ImageFile:
    try:
        return replace(image.like(align(other, image)), notes=())
    except OtherGridError:
        if not _can_resample(other, image):
            raise
    return replace(image.like(align(resample(other, image), image)), notes=(RESAMPLED,))


def _can_resample(other: ImageFile, image: ImageFile) -> bool:
    """Whether both say where they lie in space, and `other` is a single volume."""
    long = {letter for letter, length in zip(other.letters, other.data.shape, strict=True) if length > 1}
    placed = all(each.orientation is not None and each.unit is not None for each in (other, image))
    return placed and long == set("XYZ") <= set(image.letters)


def _resampled_contrast(other: ImageFile, image: ImageFile) -> ImageFile:
    """`other` on the grid of `image`, interpolated linearly. It is NaN where it was not scanned."""
    values = _on_grid(_volume(other).astype(np.float32), other, image)
    covered = np.isfinite(values).sum() * _voxel_volume(image)
    if covered < _LEAST_OVERLAP * min(np.prod(_shape(each)) * _voxel_volume(each) for each in (other, image)):
        raise ValueError(
            "it is on another grid, and by their affines the two scans hardly overlap: "
            "check that they are of the same session, or register them"
        )
    return _located(values, image)


def _resampled_mask(mask: ImageFile, image: ImageFile) -> ImageFile:
    """A mask on the grid of `image`, unless it is plainly of another scan."""
    advice = "check that it was made from this session's scans, or register it"
    if sorted(_shape(mask)) == sorted(_shape(image)):
        raise ValueError(
            "it is on another grid: it has the image's shape but another affine, like the mask of another "
            f"subject who was scanned in the same way; {advice}"
        )
    inside = inside_mask(_volume(mask))
    values = _on_grid(inside.astype(np.float32), mask, image)
    covered, whole = np.nansum(values) * _voxel_volume(image), inside.sum() * _voxel_volume(mask)
    if covered < _LEAST_OVERLAP * whole:
        raise ValueError(
            f"it is on another grid, and by their affines only {covered / whole:.0%} of it lies in the "
            f"image; {advice}"
        )
    return _located((values >= 0.5).astype(np.uint8), image)


def _shape(image: ImageFile) -> tuple[int, ...]:
    return tuple(image.data.shape[image.letters.index(letter)] for letter in "XYZ")


def _volume(image: ImageFile) -> np.ndarray:
    return np.asarray(image.ordered("XYZTCSQ").data).reshape(_shape(image))


def _voxel_volume(image: ImageFile) -> float:
    return float(abs(np.linalg.det(affine_in_mm(image)[:, :3])))


def _on_grid(volume: np.ndarray, other: ImageFile, image: ImageFile) -> np.ndarray:
    from scipy import ndimage

    theirs, ours = (np.vstack([affine_in_mm(each), [0, 0, 0, 1]]) for each in (other, image))
    place = {"matrix": np.linalg.solve(theirs, ours), "output_shape": _shape(image)}
    values = ndimage.affine_transform(volume, order=1, mode="nearest", **place)
    # The field of view ends half a voxel beyond the outermost centres.
    scanned = ndimage.affine_transform(
        np.ones(volume.shape, np.uint8), order=0, mode="grid-constant", **place
    )
    return np.where(scanned, values, np.float32(np.nan))


def _located(volume: np.ndarray, image: ImageFile) -> ImageFile:
    dims = tuple(image.dims[image.letters.index(letter)] for letter in "XYZ")
    return replace(ImageFile(volume, dims), affine=image.affine)
