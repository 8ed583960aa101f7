"""OME-Zarr 0.4 and 0.5, and plain zarr arrays, through zarr. Both ways are lazy."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr

from ..engine._arrays.inputs import is_lazy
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
    """Write images in one pass over their data. Returns each one's data, from its store if it was lazy."""
    orders = {path: _order(image) for path, image in images.items()}
    stored = {path: _chunked(image.transposed(orders[path])) for path, image in images.items()}
    pyramids = {path: _create(path, image) for path, image in stored.items()}
    lazy.store([image.data for image in stored.values()], [levels[0] for levels in pyramids.values()])
    for path, levels in pyramids.items():
        for finer, coarser in itertools.pairwise(levels):
            lazy.store([_lazily(finer)[..., ::2, ::2]], [coarser])
        # Last, so that a store whose writing was cut short is no image.
        zarr.open_group(path, mode="r+").attrs.update(_describe(stored[path]))
    return {
        path: lazy.in_blocks(_lazily(pyramids[path][0]), stored[path].data.chunksize).transpose(
            np.argsort(orders[path]).tolist()
        )
        if is_lazy(image.data)
        else image.data
        for path, image in images.items()
    }


def _order(image: ImageFile) -> list[int]:
    """OME-Zarr wants time, then channels, then space. Only NIfTI's space needs turning round."""
    ranks = "TCS" if image.affine is None else "TCSZY"
    return sorted(range(image.data.ndim), key=lambda i: (ranks + image.letters[i]).index(image.letters[i]))


def _chunked(image: ImageFile) -> ImageFile:
    if is_lazy(image.data):
        return image
    return replace(image, data=lazy.as_dask(image.data, (1,) * image.data.ndim))


def _header(image: ImageFile) -> Header:
    return image.header if isinstance(image.header, Header) else Header()


def _strides(image: ImageFile) -> list[np.ndarray]:
    """Each level keeps every second row and column of the one before."""
    leading = np.ones(image.data.ndim - 2, int)
    return [np.r_[leading, 2**level, 2**level] for level in range(_header(image).levels)]


def _axes(image: ImageFile) -> list[dict[str, str]]:
    axes = []
    for index, axis in enumerate(image.dims):
        name = axis.letter.replace("S", "C").lower() + str(image.letters[:index].count(axis.letter) or "")
        unit = {"unit": units.full_name(axis.unit)} if axis.unit else {}
        axes.append({"name": name, "type": _TYPES.get(axis.letter, "space"), **unit})
    return axes


def _create(path: Path, image: ImageFile) -> list[Any]:
    """The empty arrays of an image's levels."""
    group = zarr.create_group(path, zarr_format=_header(image).zarr_format)
    options: dict[str, Any] = {"dtype": image.data.dtype.newbyteorder("="), "fill_value": 0}
    if _header(image).zarr_format == 2:
        options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        options["compressors"] = {"id": "blosc", "cname": "zstd", "clevel": 1}
    else:
        options["dimension_names"] = [axis["name"] for axis in _axes(image)]
    chunks = lazy.chunks_to_store(image.data)
    shapes = [(-(-np.array(image.data.shape) // strides)).tolist() for strides in _strides(image)]
    return [
        group.create_array(str(level), shape=shape, chunks=tuple(map(min, chunks, shape)), **options)
        for level, shape in enumerate(shapes)
    ]


def _describe(image: ImageFile) -> dict[str, Any]:
    """The attributes that make a group of arrays an OME-Zarr image."""
    steps, origin = [float(axis.step or 1) for axis in image.dims], [axis.origin for axis in image.dims]
    moved = [{"type": "translation", "translation": origin}] if any(origin) else []
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [{"type": "scale", "scale": (strides * steps).tolist()}, *moved],
        }
        for level, strides in enumerate(_strides(image))
    ]
    scales = {"axes": _axes(image), "datasets": datasets}
    if _header(image).zarr_format == 2:
        return {"multiscales": [{"version": "0.4", **scales}]}
    return {"ome": {"version": "0.5", "multiscales": [scales]}}
