"""Masks and label images, and the check that one lies on another image's grid."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import units
from ..engine.types import Labels
from .atomic import PathLike
from .formats import read_image, split_name
from .formats._orientation import MrcAxes, Orientation
from .formats._shown import is_in_another_order, reversed_as_in_imagej
from .image import CHANNELS, SPATIAL, UNKNOWN, ImageFile

TOLERANCE = 0.1  # Voxels. Rounding in a header moves a corner far less; a mistake moves it far more.
_NO_ORIENTATION = "it does not say how it is oriented: save it as NIfTI with the image's affine"


class OtherGridError(ValueError):
    """Two files differ in their shapes or their affines."""


def read_labels(
    path: PathLike | Sequence[PathLike], like: ImageFile | None = None, **options: Any
) -> ImageFile:
    """Read a mask or a label image.

    A palette image gives its indices. A colour image gives one value for each colour, with 0 for black.
    Transparent pixels and NaN are 0.

    Parameters
    ----------
    path : path-like
    like : ImageFile, optional
        The image that it belongs to. The data then comes in the shape of that image's labels, repeated over
        time if it is one frame, and turned if it is stored with flipped or permuted axes.
    **options
        `series` and `stack`, as for `read_image`.

    Raises
    ------
    ValueError
        If its shape, spacing, position or orientation is not that of `like`.
    """
    labels = unaligned_labels(path, like, **options)
    return labels if like is None else like.like(align(labels, like))


def unaligned_labels(
    path: PathLike | Sequence[PathLike], like: ImageFile | None, **options: Any
) -> ImageFile:
    """As `read_labels`, but on the file's own grid."""
    labels = read_image(path, indexed=True, **options)
    if like is not None:
        _check_known_order(Path(path if isinstance(path, str | os.PathLike) else path[0]), like)
    # tifffile saves an array of 3 or 4 planes, or of 3 or 4 columns, as colour.
    planes = like is not None and _squeezed(labels.data.shape) == _squeezed(_label_shape(like))
    if labels.letters.endswith("S") and labels.data.dtype == np.uint8 and not planes:
        red, green, blue = (labels.data[..., index] for index in range(3))
        grey = (red == green).all() and (red == blue).all()
        data = red if grey else (red.astype(np.int32) << 16) | (green.astype(np.int32) << 8) | blue
        if labels.data.shape[-1] == 4:
            data = data * (labels.data[..., 3] > 0)
        labels = replace(labels, data=data, dims=labels.dims[:-1])
    elif labels.data.dtype.kind == "f":  # SPM fills the background with NaN.
        labels = replace(labels, data=np.where(np.isnan(labels.data), 0, labels.data))
    return labels


def _check_known_order(path: Path, image: ImageFile) -> None:
    """Where ImageJ shows a file reversed, a TIFF from a script may be in either order."""
    is_reversed = isinstance(image.header, MrcAxes) or reversed_as_in_imagej(image, image) is not image
    if is_reversed and split_name(path)[1].endswith((".tif", ".tiff")):
        from .formats.tiff import is_from_a_script

        if is_from_a_script(path):
            raise ValueError(
                "it may be mirrored, because a script or napari-fcm 0.2 wrote it and ImageJ shows this image "
                "reversed: segment the image again, or save the file with write_image and like=image"
            )


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def _label_shape(image: ImageFile) -> tuple[int, ...]:
    return tuple(n for n, letter in zip(image.data.shape, image.axes, strict=True) if letter not in CHANNELS)


def align(other: ImageFile, image: ImageFile) -> Labels:
    """`other`'s data in the shape of `image`'s labels, or a ValueError if it is on another grid."""
    shape = _label_shape(image)
    ours = "".join(a for a, b in zip(image.letters, image.axes, strict=True) if b not in CHANNELS)
    if other.affine is not None and image.affine is not None:
        other = _reoriented(other, image)
    elif isinstance(image.header, Orientation) and not isinstance(other.header, Orientation):
        other = _upright(other, image)
    elif image.affine is not None and other.header is None:
        other = _from_imagej(other, image)
    elif isinstance(other.header, MrcAxes) and isinstance(image.header, MrcAxes):
        if other.header != image.header:
            raise ValueError(
                f"its axes are in the order {other.header.names}, and the image's in {image.header.names}"
            )
    elif other.header is not None and type(other.header) is type(image.header):
        falling = {axis.letter for axis in image.dims if axis.descending}
        other = _flipped(
            other, {a.letter for a in other.dims if a.step and a.descending != (a.letter in falling)}
        )
    if sorted(other.letters) == sorted(ours) == sorted(set(ours) - {UNKNOWN}):
        other = other.ordered(ours)  # Both name the same axes, perhaps in another order.
    elif other.letters.startswith("XY") != image.letters.startswith("XY"):  # NIfTI's order is the reverse.
        if image.affine is not None and UNKNOWN in other.letters:
            raise ValueError(_NO_ORIENTATION)
        other = other.transposed(range(other.data.ndim)[::-1])
    frame = tuple(1 if letter == "T" else n for n, letter in zip(shape, image.label_axes, strict=True))
    if _squeezed(other.data.shape) not in (_squeezed(shape), _squeezed(frame)):
        raise OtherGridError(
            f"it is on another grid: its shape is {other.data.shape}, and the image's is {shape}"
        )
    if other.affine is not None and image.affine is not None:
        _compare_affines(other, image)
    else:
        _compare_steps(other, image)
    if _squeezed(other.data.shape) == _squeezed(shape):
        return other.data.reshape(shape)
    return np.broadcast_to(other.data.reshape(frame), shape)


def affine_in_mm(image: ImageFile) -> np.ndarray:
    unit = image.dims[image.letters.index("X")].unit
    return np.asarray(image.affine)[:3] * (units.factor(unit, "mm") if units.is_length(unit) else 1)


def _reoriented(other: ImageFile, image: ImageFile) -> ImageFile:
    """`other` with its axes named and running as `image`'s do, if they are the same lines in space."""
    theirs, ours = (
        matrix / np.linalg.norm(matrix, axis=0)
        for matrix in (affine_in_mm(other)[:, :3], affine_in_mm(image)[:, :3])
    )
    cosines = np.linalg.pinv(ours) @ theirs
    match = np.abs(cosines).argmax(axis=0)
    if len(set(match)) < 3 or other.affine is None:
        return other
    other = _flipped(other, {letter for i, letter in enumerate("XYZ") if cosines[match[i], i] < 0})
    renamed = {old: "XYZ"[new] for old, new in zip("XYZ", match, strict=True)}
    dims = tuple(replace(axis, letter=renamed.get(axis.letter, axis.letter)) for axis in other.dims)
    other = replace(other, dims=dims, affine=np.asarray(other.affine)[:, [*np.argsort(match), 3]])
    # In the image's order, whatever other axes either has.
    return other.ordered(image.letters + other.letters)


def _flipped(image: ImageFile, letters: set[str]) -> ImageFile:
    """The same image in the same place, stored backwards along some axes."""
    dims, affine = list(image.dims), None if image.affine is None else image.affine.copy()
    for index, axis in enumerate(image.dims):
        if axis.letter in letters:
            last = image.data.shape[index] - 1
            span = last * (axis.step or 1) * (-1 if axis.descending else 1)
            dims[index] = replace(axis, origin=axis.origin + span, descending=not axis.descending)
            if affine is not None:
                column = "XYZ".index(axis.letter)
                affine[:, 3] += last * affine[:, column]
                affine[:, column] *= -1
    data = image.data[tuple(slice(None, None, -1 if letter in letters else 1) for letter in image.letters)]
    return replace(image, data=data, dims=tuple(dims), affine=affine)


def _upright(other: ImageFile, image: ImageFile) -> ImageFile:
    """A mask with no orientation tag, for a picture that has one. The shapes decide whether to rotate it."""
    if not {"Y", "X"} <= set(other.letters):
        return other
    turned = image.header.applied(other)
    fitting = [
        each
        for each in (other, turned)
        if _squeezed(each.data.shape)[-2:] == _squeezed(_label_shape(image))[-2:]
    ]
    if len(fitting) == 2:
        raise ValueError(
            "the image has an orientation tag, which some programs use and others ignore, and this file has "
            "none: give it the same tag, or remove the image's"
        )
    return fitting[0] if fitting else other


def _from_imagej(other: ImageFile, image: ImageFile) -> ImageFile:
    """A mask with no affine, for a scan. One that names its axes is taken to be as ImageJ shows the scan."""
    turned = reversed_as_in_imagej(other, image)
    if is_in_another_order(image) or (turned is not other and UNKNOWN in other.letters):
        raise ValueError(_NO_ORIENTATION)
    return turned


def _compare_affines(other: ImageFile, image: ImageFile) -> None:
    lengths = dict(zip(image.letters, image.data.shape, strict=True))
    ends = [(0, lengths.get(letter, 1) - 1) for letter in "XYZ"]
    corners = np.array(list(itertools.product(*ends, [1]))).T
    drift = (affine_in_mm(other) - affine_in_mm(image)) @ corners
    if np.abs(np.linalg.pinv(affine_in_mm(image)[:, :3]) @ drift).max() > TOLERANCE:
        raise OtherGridError(
            "it is on another grid: its affine differs from the image's, "
            f"by up to {np.linalg.norm(drift, axis=0).max():.3g} mm"
        )


def _compare_steps(other: ImageFile, image: ImageFile) -> None:
    """Compare steps and origins, where both files state them."""
    theirs = {axis.letter: axis for axis in other.dims if axis.step and (axis.unit or axis.step != 1)}
    both_placed = other.header is not None and type(other.header) is type(image.header)
    for ours, length in zip(image.dims, image.data.shape, strict=True):
        axis = theirs.get(ours.letter)
        if not (
            axis and axis.step and ours.step and (ours.unit or ours.step != 1) and ours.letter in SPATIAL
        ):
            continue
        if axis.unit and ours.unit and not units.convertible(axis.unit, ours.unit):
            raise ValueError(f"it is on another grid: it is in {axis.unit}, and the image is in {ours.unit}")
        factor = units.factor(axis.unit, ours.unit)
        step, origin = axis.step * factor, axis.origin * factor
        # Calibrations are often typed in to three or four digits.
        if length > 1 and abs(step - ours.step) > 2e-3 * ours.step:
            difference = f"{ours.letter} step is {step:.5g}, and the image's is {ours.step:.5g}"
        elif (both_placed or (origin and ours.origin)) and abs(origin - ours.origin) > TOLERANCE * ours.step:
            difference = f"{ours.letter} origin is {origin:.5g}, and the image's is {ours.origin:.5g}"
        else:
            continue
        raise ValueError(f"it is on another grid: its {difference} {ours.unit or ''}".strip())
