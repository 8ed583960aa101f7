"""Takes axes and spacing from images that state them, and matches other arrays to such an image."""

from collections.abc import Hashable

import numpy as np

from ..types import ArrayLike, ImageLike, Spacing
from .axes import spacing_under
from .wrappers import header_of, is_record, placement_of

_NAMES = {
    "T": "t time frame frames timepoint p position scene series well tile",
    "C": "c ch channel channels band wavelength contrast",
    "S": "s sample samples rgb rgba colour color",
    "Z": "z depth pln plane slice",
    "Y": "y row",
    "X": "x col column",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def described(
    image: ImageLike, axes: str | None, spacing: Spacing | None
) -> tuple[str | None, Spacing | None]:
    """`axes` and `spacing` as given or, where they are None, as the image states them."""
    if is_record(image):
        record = image.to_image(axes)
        return record.axes or None, record.spacing if spacing is None else spacing
    if header := header_of(image):
        axes = header.axes if axes is None else axes
        return axes, spacing_under(axes, header.axes, header.spacing) if spacing is None else spacing
    if not _is_named(image):
        return axes, spacing
    if axes is None:
        letters = [_LETTERS.get(str(name).lower()) for name in image.dims]
        named = list(zip(image.dims, letters, image.shape, strict=True))
        if unknown := [name for name, letter, length in named if not letter and length > 1]:
            raise ValueError(
                f"cannot tell what the dimension {unknown[0]!r} of {image.dims} is: give axes, such as 'TYX'"
            )
        axes = "".join(letter or "T" for letter in letters)
    if spacing is None and isinstance(axes, str) and len(axes) == image.ndim:
        along = zip(image.dims, axes.upper(), image.shape, strict=True)
        spacing = _steps(image, [name for name, letter, length in along if letter in "ZYX" and length > 1])
    return axes, spacing


def channel_coordinates(image: ImageLike, axes: str | None) -> list[str] | None:
    """The names that an xarray gives its channels, if they are text and all differ."""
    if not _is_named(image) or not isinstance(axes, str) or not 0 <= axes.upper().find("C") < image.ndim:
        return None
    names = image[image.dims[axes.upper().index("C")]].values.tolist()
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else None


def aligned(other: ArrayLike, image: ImageLike, name: str) -> ArrayLike:
    """`other` with its dimensions in the image's order, if both are xarrays.

    If both state where their voxels lie, as medical images do, the places must be the same.
    """
    if (theirs := placement_of(other)) is not None and (ours := placement_of(image)) is not None:
        margin = 0.01 * np.linalg.norm(ours[:, :-1], axis=0).min()
        if ours.shape == theirs.shape and not np.allclose(ours, theirs, rtol=0, atol=margin):
            raise ValueError(
                f"{name} and the image differ in orientation, position or voxel size: "
                "read it with napari_fcm.io.read_labels(path, like=image), or resample it"
            )
    if not (_is_named(other) and _is_named(image)):
        return other
    if not set(other.dims) <= set(image.dims):
        raise ValueError(f"{name} has the dimensions {other.dims}, but the image has {image.dims}")
    for dim in set(other.dims) & set(other.coords) & set(image.coords):
        ours, theirs = image[dim].values, other[dim].values
        same = np.allclose if ours.dtype.kind == "f" and ours.shape == theirs.shape else np.array_equal
        if not same(ours, theirs):
            raise ValueError(f"{name} and the image have different coordinates along {dim!r}")
    return other.transpose(*(dim for dim in image.dims if dim in other.dims))


def _is_named(array: ArrayLike) -> bool:
    """Whether it is an xarray with names of its own; xarray's defaults are dim_0, dim_1 and so on."""
    return hasattr(array, "coords") and not all(str(name).startswith("dim_") for name in array.dims)


def _steps(image: ImageLike, dims: list[Hashable]) -> list[float] | None:
    known = [dim for dim in dims if dim in image.coords and image[dim].dtype.kind in "iuf"]
    if not known:
        return None
    if missing := [dim for dim in dims if dim not in known]:
        raise ValueError(f"the image has coordinates along {known[0]!r} but not {missing[0]!r}: give spacing")
    if len(units := {str(image[dim].attrs["units"]) for dim in dims if "units" in image[dim].attrs}) > 1:
        raise ValueError(f"the image's coordinates are in {' and '.join(sorted(units))}: give spacing")
    steps = []
    for dim in dims:
        gaps = np.diff(image[dim].values.astype(float))
        if not np.allclose(gaps, gaps.mean(), rtol=0.01, atol=0):
            raise ValueError(f"the image's coordinates along {dim!r} are not evenly spaced: give spacing")
        steps.append(abs(float(gaps.mean())))
    return steps
