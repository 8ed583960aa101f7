"""Translates the axes that instruments record into the letters T, Z, Y, X, C and S.

An axis is depth only if the file says so, or does not name it. Wavelengths and lifetimes are channels.
Stage positions, tiles, angles and views are separate images, which are called the file's series.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..image import SPATIAL, UNKNOWN, ImageFile, affine_of

#: The letter of an axis along which a file holds separate images.
SERIES = "P"

_NAMES = {
    "T": "t time frame timepoint",
    "C": "c ch channel lambda wavelength spectral spectrum band echo lifetime",
    "S": "s rgb rgba sample",
    "Z": "z depth plane slice pln",
    "Y": "y row height",
    "X": "x col column width",
    SERIES: "p pos position tile well scene fov field site series angle view",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def letter_of(name: str | None) -> str | None:
    """The letter for an axis's name: `UNKNOWN` for a placeholder, and None for a word that is not known.

    Examples
    --------
    >>> letter_of("Time"), letter_of("channels"), letter_of("dim_0"), letter_of("dose")
    ('T', 'C', 'Q', None)
    """
    key = (name or "").lower()
    if re.fullmatch(r"((phony_)?dim|axis|d)?[-_ ]?\d*", key):
        return UNKNOWN
    return _LETTERS.get(key) or _LETTERS.get(key.removesuffix("s"))


def split_series(shape: Sequence[int], series_axes: Mapping[int, str]) -> list[tuple[str, dict[int, int]]]:
    """Each series of a stored array, as its name and its index along each of `series_axes`.

    Examples
    --------
    >>> split_series((2, 1, 8, 8), {0: "tile", 1: "view"})
    [('tile 0', {0: 0, 1: 0}), ('tile 1', {0: 1, 1: 0})]
    """
    if (count := math.prod(shape[axis] for axis in series_axes)) > 10**6:
        raise ValueError(f"its header claims {count:,} separate images")
    found = []
    for place in itertools.product(*(range(shape[axis]) for axis in series_axes)):
        at = dict(zip(series_axes, place, strict=True))
        found.append((" ".join(f"{series_axes[axis]} {i}" for axis, i in at.items() if shape[axis] > 1), at))
    return found


def join_names(*names: str | None) -> str:
    return " ".join(str(name) for name in names if name)


def distinguishing_names(descriptions: Iterable[Sequence[str]]) -> list[str]:
    """A name for each series, from those parts of its description that are not the same for all."""
    rows = list(descriptions)
    varies = [len(set(column)) > 1 for column in zip(*rows, strict=True)]
    return [join_names(*itertools.compress(row, varies)) for row in rows]


def with_one_channel_axis(image: ImageFile, names: Sequence[Sequence[Any]]) -> ImageFile:
    """Merge all channel axes, such as detectors and wavelengths. `names` has a list for each of them."""
    axes = [index for index, letter in enumerate(image.letters) if letter == "C"]
    if len(axes) < 2:
        return replace(image, channel_names=tuple(names[0]) if names else ())
    lengths = [image.data.shape[axis] for axis in axes]
    labels = [
        own if len(own) == n else [str(i) for i in range(n)] for own, n in zip(names, lengths, strict=True)
    ]
    first = axes[0]
    others = [axis for axis in range(first, image.data.ndim) if axis not in axes]
    image = image.transposed([*range(first), *axes, *others])
    shape = (*image.data.shape[:first], math.prod(lengths), *image.data.shape[first + len(axes) :])
    return replace(
        image,
        data=image.data.reshape(shape),
        dims=image.dims[: first + 1] + image.dims[first + len(axes) :],
        levels=(),
        channel_names=tuple(join_names(*each) for each in itertools.product(*labels)),
    )


def colours_as_channels(image: ImageFile) -> ImageFile:
    """Give an image with several colour channels one channel for the red, green and blue of each."""
    if not {"C", "S"} <= set(image.letters):
        return image
    axis = image.letters.index("S")
    dims = (*image.dims[:axis], replace(image.dims[axis], letter="C"), *image.dims[axis + 1 :])
    rgb = replace(image, data=image.data[(*[slice(None)] * axis, slice(3))], dims=dims, levels=())
    names = {"C": image.channel_names if all(image.channel_names) else (), "S": ("red", "green", "blue")}
    return with_one_channel_axis(rgb, [names[letter] for letter in image.letters if letter in names])


def whole_affine(image: ImageFile) -> tuple[np.ndarray, str | None]:
    """The affine and unit for a format that needs every step. If one is not known, there is no unit."""
    return affine_of(image if has_every_step(image) else image.without_steps())


def has_every_step(image: ImageFile) -> bool:
    axes = zip(image.dims, image.data.shape, strict=True)
    return all(axis.step or length == 1 for axis, length in axes if axis.letter in SPATIAL)
