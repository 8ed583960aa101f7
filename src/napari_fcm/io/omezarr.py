"""OME-Zarr 0.4 and 0.5, and plain zarr arrays, through zarr. Both ways are lazy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr

from . import lazy, units
from .image import UNKNOWN, Axis, ImageFile

_TYPES = {"T": "time", "C": "channel", "S": "channel"}


@dataclass(frozen=True)
class Header:
    """What a result takes from its source: the version, and the number of resolution levels."""

    zarr_format: Literal[2, 3] = 3
    levels: int = 1


def read(path: Path) -> ImageFile:
    node = zarr.open(path.absolute(), mode="r")  # A cluster's workers have another working directory.
    if isinstance(node, zarr.Array):
        return replace(
            ImageFile.plain(_lazily(node), UNKNOWN * node.ndim), header=Header(node.metadata.zarr_format)
        )
    attributes: Any = node.attrs.get("ome", node.attrs)
    if "bioformats2raw.layout" in attributes and "0" in node and "1" not in node:
        return read(path / "0")
    if not attributes.get("multiscales"):
        inside = ", ".join(sorted(node)[:8]) or "nothing"
        raise ValueError(
            f"this zarr group is not an image; give the path of one inside it (it holds {inside})"
        )
    scales = attributes["multiscales"][0]
    finest = scales["datasets"][0]
    array: Any = node[finest["path"]]
    scale, origin = np.ones(array.ndim), np.zeros(array.ndim)
    for step in finest.get("coordinateTransformations", []) + scales.get("coordinateTransformations", []):
        scale, origin = (
            scale * step.get("scale", 1),
            origin * step.get("scale", 1) + step.get("translation", 0),
        )
    # Before version 0.4, axes were bare names, or always these five.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in scales.get("axes", "tczyx")]
    dims = tuple(
        Axis.of(letter, step, axis.get("unit"), start)
        for letter, axis, step, start in zip(_letters(axes), axes, scale, origin, strict=True)
    )
    return ImageFile(_lazily(array), dims, header=Header(array.metadata.zarr_format, len(scales["datasets"])))


def _letters(axes: list[dict[str, str]]) -> list[str]:
    by_type = {"time": "T", "channel": "C", "space": "X"}
    by_name = {"t": "T", "c": "C", **dict.fromkeys("zyx", "X")}
    kinds = [by_type.get(axis.get("type", "")) or by_name.get(axis["name"].lower(), UNKNOWN) for axis in axes]
    names = [axis["name"].upper() for axis, kind in zip(axes, kinds, strict=True) if kind == "X"]
    spatial = iter(names if set(names) <= set("ZYX") else "ZYX"[-len(names) :])
    return [next(spatial) if kind == "X" else kind for kind in kinds]


def _lazily(array: Any) -> Any:
    return lazy.as_dask(array, array.chunks)


def write_all(images: Mapping[Path, ImageFile]) -> dict[Path, Any]:
    """Write images in one pass over their data, and return each one's data as read back from its store."""
    sources, targets, written, pyramids = [], [], {}, []
    for path, image in images.items():
        # OME-Zarr wants time, then channels, then space.
        order = sorted(
            range(image.data.ndim), key=lambda i: {"T": 0, "C": 1, "S": 1}.get(image.letters[i], 2)
        )
        stored = image.ordered("TCSZYX") if image.affine is not None else image.transposed(order)
        if image.affine is not None:
            order = [image.letters.index(letter) for letter in stored.letters]
        data = stored.data if lazy.is_lazy(stored.data) else lazy.as_dask(stored.data, (1,) * len(order))
        levels = _create(path, replace(stored, data=data))
        sources.append(data)
        targets.append(levels[0])
        pyramids.append(levels)
        written[path] = (
            _lazily(levels[0]).transpose(np.argsort(order).tolist())
            if lazy.is_lazy(image.data)
            else image.data
        )
    lazy.store(sources, targets)
    for levels in pyramids:
        for finer, coarser in zip(levels, levels[1:], strict=False):
            lazy.store([_lazily(finer)[..., ::2, ::2]], [coarser])
    return written


def _create(path: Path, image: ImageFile) -> list[Any]:
    """The empty arrays of an image's levels. Each keeps every second row and column of the one before."""
    header = image.header if isinstance(image.header, Header) else Header()
    group = zarr.create_group(path.absolute(), zarr_format=header.zarr_format)
    axes = []
    for index, axis in enumerate(image.dims):
        repeats = image.letters[:index].count(axis.letter)
        entry = {
            "name": f"{axis.letter.replace('S', 'C').lower()}{repeats or ''}",
            "type": _TYPES.get(axis.letter, "space"),
        }
        axes.append(entry | ({"unit": units.full_name(axis.unit)} if axis.unit else {}))
    arrays, datasets = [], []
    for level in range(header.levels):
        strides = np.r_[np.ones(len(axes) - 2, int), 2**level, 2**level]
        shape = tuple((-(-np.array(image.data.shape) // strides)).tolist())
        layout: dict[str, Any] = {"dimension_names": [axis["name"] for axis in axes]}
        if header.zarr_format == 2:
            layout = {
                "chunk_key_encoding": {"name": "v2", "separator": "/"},
                "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1},
            }
        chunks = tuple(map(min, image.data.chunksize, shape))
        arrays.append(
            group.create_array(
                str(level), shape=shape, dtype=image.data.dtype, chunks=chunks, fill_value=0, **layout
            )
        )
        steps = [
            {"type": "scale", "scale": (strides * [float(axis.step or 1) for axis in image.dims]).tolist()}
        ]
        if any(axis.origin for axis in image.dims):
            steps.append({"type": "translation", "translation": [axis.origin for axis in image.dims]})
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    scales: dict[str, Any] = {"name": path.name, "axes": axes, "datasets": datasets}
    if header.zarr_format == 2:
        group.attrs["multiscales"] = [scales | {"version": "0.4"}]
    else:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [scales]}
    return arrays
