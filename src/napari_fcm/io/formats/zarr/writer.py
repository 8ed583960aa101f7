"""Writes OME-Zarr, in the version and with the levels of an image's source.

The units, the signed scale and the translation are kept. Each level has every second pixel along Y and X.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ....engine import units
from ....engine.arrays import is_lazy
from ....engine.types import Array, LazyArray
from ... import lazy
from ...colours import label_colours
from ...image import ImageFile
from .reader import Header

_TYPES = {"T": "time", "C": "channel", "S": "channel"}


def write_all(images: Mapping[Path, ImageFile]) -> dict[Path, Array]:
    """Write images in one pass over their data. Returns each one's data, from its store if it was lazy."""
    orders = {path: _order(image) for path, image in images.items()}
    stored = {path: _chunked(image.transposed(orders[path])) for path, image in images.items()}
    finest = {path: _create(path, image) for path, image in stored.items()}
    lazy.store([image.data for image in stored.values()], list(finest.values()))
    written = {}
    for path, image in stored.items():
        levels = lazy.write_pyramid(finest[path], _header(image).levels, _plane(image))
        written[path] = levels[0]
        # Last, so that an incomplete store cannot be opened as an image.
        zarr.open_group(path, mode="r+").attrs.update(_describe(image, levels[-1]))
    return {
        path: lazy.in_blocks(written[path], stored[path].data.chunksize).transpose(
            np.argsort(orders[path]).tolist()
        )
        if is_lazy(image.data)
        else image.data
        for path, image in images.items()
    }


def _order(image: ImageFile) -> list[int]:
    """OME-Zarr wants time, then channels, then space. Only NIfTI's spatial axes must be reversed."""
    ranks = "TCS" if image.affine is None else "TCSZY"
    return sorted(range(image.data.ndim), key=lambda i: (ranks + image.letters[i]).index(image.letters[i]))


def _chunked(image: ImageFile) -> ImageFile:
    if is_lazy(image.data):
        return image
    return replace(image, data=lazy.as_dask(image.data, (1,) * image.data.ndim, image.letters))


def _header(image: ImageFile) -> Header:
    return image.header if isinstance(image.header, Header) else Header()


def _plane(image: ImageFile) -> tuple[int, ...]:
    """The axes that each level halves."""
    return tuple(index for index, letter in enumerate(image.letters) if letter in "YX")


def _axes(image: ImageFile) -> list[dict[str, str]]:
    axes = []
    for index, axis in enumerate(image.dims):
        name = axis.letter.replace("S", "C").lower() + str(image.letters[:index].count(axis.letter) or "")
        unit = {"unit": units.full_name(axis.unit)} if axis.unit else {}
        axes.append({"name": name, "type": _TYPES.get(axis.letter, "space"), **unit})
    return axes


def _create(path: Path, image: ImageFile) -> LazyArray:
    """The empty array of an image's finest level."""
    options: dict[str, Any] = {"dtype": image.data.dtype.newbyteorder("="), "fill_value": 0}
    if _header(image).zarr_format == 2:
        options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        options["compressors"] = {"id": "blosc", "cname": "zstd", "clevel": 1}
    else:
        options["dimension_names"] = [axis["name"] for axis in _axes(image)]
    group = zarr.create_group(path, zarr_format=_header(image).zarr_format)
    return group.create_array("0", shape=image.data.shape, chunks=lazy.chunks_to_store(image.data), **options)


def _describe(image: ImageFile, coarsest: LazyArray) -> dict[str, Any]:
    """The attributes that make a group of arrays an OME-Zarr image."""
    header, plane = _header(image), _plane(image)
    origin = [axis.origin for axis in image.dims]
    steps = [float(axis.step or 1) * (-1 if axis.descending else 1) for axis in image.dims]
    datasets = []
    for level in range(header.levels):
        scale = [step * (2**level if axis in plane else 1) for axis, step in enumerate(steps)]
        moves: list[Any] = [{"type": "scale", "scale": scale}]
        if any(origin):
            moves.append({"type": "translation", "translation": origin})
        if header.system:
            move = {"type": "sequence", "transformations": moves} if len(moves) > 1 else moves[0]
            moves = [move | {"input": {"path": str(level)}, "output": {"name": header.system}}]
        datasets.append({"path": str(level), "coordinateTransformations": moves})
    scales: dict[str, Any] = {"datasets": datasets} | ({} if image.kind == "image" else {"name": image.kind})
    if header.system:
        scales["coordinateSystems"] = [{"name": header.system, "axes": _axes(image)}]
        if header.onward and len(header.onward["axes"]) == len(image.dims):
            scales["coordinateSystems"] += header.onward["systems"]
            scales["coordinateTransformations"] = header.onward["transformations"]
    else:
        scales["axes"] = _axes(image)
    # Version 0.4 is stated in each part, and later ones once for all.
    version = {"version": "0.4"} if header.zarr_format == 2 else {}
    attributes: dict[str, Any] = {"multiscales": [version | scales]}
    if image.kind == "labels":
        attributes["image-label"] = version | _colours(image)
    elif image.channel_names and "C" in image.letters:
        attributes["omero"] = {"channels": _channels(image, coarsest)}
    return attributes if version else {"ome": {"version": "0.6" if header.system else "0.5", **attributes}}


def _channels(image: ImageFile, coarsest: LazyArray) -> list[dict[str, Any]]:
    """The specification requires a colour and a display range for each channel that is named."""
    dtype, channels = coarsest.dtype, []
    # A class's map has the colour of its label.
    colours = itertools.cycle(label_colours()[1:] if len(image.channel_names) > 1 else [[255] * 3])
    ranges = [(0.0, 1.0)] * len(image.channel_names)
    if image.kind != "memberships" and dtype.kind != "b":
        ranges = _ranges(coarsest, image.letters.index("C"))
    for name, colour, (start, end) in zip(image.channel_names, colours, ranges, strict=False):
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (start, end)
        window = {"min": low, "max": high, "start": start, "end": end}
        channels.append(
            {"label": name, "color": bytes(colour).hex().upper(), "window": window, "active": True}
        )
    return channels


def _ranges(data: LazyArray, channel_axis: int) -> list[tuple[float, float]]:
    """Each channel's lowest and highest finite value."""
    import dask.array as da

    others = tuple(axis for axis in range(data.ndim) if axis != channel_axis)
    finite = da.isfinite(data)
    low, high = da.compute(
        da.where(finite, data, np.inf).min(others), da.where(finite, data, -np.inf).max(others)
    )
    return [(a, b) if a <= b else (0, 1) for a, b in zip(low.tolist(), high.tolist(), strict=True)]


def _colours(image: ImageFile) -> dict[str, Any]:
    """Classes get their usual colours. Objects are too many to list, and viewers have colours for them."""
    if image.data.dtype.itemsize > 1:
        return {}
    colours = label_colours().tolist()
    return {"colors": [{"label-value": i, "rgba": [*rgb, 255 * (i > 0)]} for i, rgb in enumerate(colours)]}
