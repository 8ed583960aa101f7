"""NIfTI for napari: a reader, and writers that put a layer back where it lies in the scanner.

napari shows a volume as (T, Z, Y, X), the reverse of NIfTI's order. It can neither slice nor paint a volume
that is tilted out of the world's planes. So the world is the scanner's space turned to follow the volume's
own axes: a layer has only a scale and a translation, and the turn travels in its ``metadata``, which derived
layers copy.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..io import units
from ..io.formats import read_image, save, split_name
from ..io.image import Axis, ImageFile, voxel_steps

#: The key in a layer's ``metadata`` for the matrix from world (x, y, z) to RAS, its unit and the header.
SOURCE = "nifti"

LayerData = tuple[Any, dict[str, Any], str]
Paths = str | os.PathLike[str] | Sequence[str]

_LABEL_ENDINGS = ("_labels", "_objects", "_mask", "_seg", "_dseg")

# Each opened grid's sources, for layers that lie on one but have no metadata, as napari's new labels do.
_opened: dict[tuple[float, ...], dict[tuple[float, ...], dict[str, Any]]] = {}


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """The reader for one NIfTI file or several, or None for anything else."""
    paths = _listed(path)
    return _read if paths and all(split_name(each)[1] in (".nii", ".nii.gz") for each in paths) else None


def _listed(path: Paths) -> list[Any]:
    return [path] if isinstance(path, str | os.PathLike) else list(path)


def _read(path: Paths) -> list[LayerData]:
    return [_layer(Path(each)) for each in _listed(path)]


def _layer(path: Path) -> LayerData:
    image = read_image(path).ordered("QCTZYXS")
    assert image.affine is not None
    turn, triangle = np.linalg.qr(image.affine[:3, :3])
    world = np.diag([*(step or 1.0 for step in voxel_steps(image.affine).values()), 1.0])
    world[:3, 3] = (turn * np.where(triangle.diagonal() < 0, -1, 1)).T @ image.affine[:3, 3]
    letters = image.letters.removesuffix("S")
    places = ["XYZ".find(letter) for letter in letters]
    unit = image.dims[letters.index("X")].unit or "mm"
    if "Z" not in letters:
        world[2] = 0, 0, 1, 0  # A plane has no axis to carry these, so they stay in the matrix to RAS.
    to_ras = image.affine @ np.linalg.inv(world)
    source = {"to_ras": to_ras, "unit": unit, "header": image.header}
    _opened.setdefault(_grid_key(image.data.shape[: len(letters)], world), {})[_rounded(to_ras)] = source
    options: dict[str, Any] = {
        "name": split_name(path)[0],
        "scale": [world[place, place] if place >= 0 else 1.0 for place in places],
        "translate": [world[place, 3] if place >= 0 else 0.0 for place in places],
        "units": tuple(units.full_name(unit) if place >= 0 else "pixel" for place in places),
        "axis_labels": tuple(letters.lower()),
        "metadata": {SOURCE: source},
    }
    data = image.data.astype(image.data.dtype.newbyteorder("="), copy=False)
    if options["name"].endswith(_LABEL_ENDINGS) and data.dtype.kind in "iu" and letters == image.letters:
        return data, options, "labels"
    return data, options | {"rgb": letters != image.letters}, "image"


def _grid_key(shape: Sequence[int], world: np.ndarray) -> tuple[float, ...]:
    return *shape[-3:], *_rounded(world)


def _rounded(matrix: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(matrix, 3).ravel().tolist())


def write_image(path: str, data: Any, meta: Mapping[str, Any]) -> list[str]:
    """Save an image layer. Axes before the last three become NIfTI's fourth and fifth."""
    return _write(Path(path), data[0] if meta.get("multiscale") else data, meta)


def write_labels(path: str, data: Any, meta: Mapping[str, Any]) -> list[str]:
    """Save a labels layer. 64-bit labels, which many MR tools refuse, are narrowed if they fit."""
    data = data[0] if meta.get("multiscale") else data
    if isinstance(data, np.ndarray) and data.itemsize == 8 and -(2**31) <= data.min() <= data.max() < 2**31:
        data = data.astype(np.int32)
    return _write(Path(path), data, meta)


def _write(path: Path, data: Any, meta: Mapping[str, Any]) -> list[str]:
    if split_name(path)[1] not in (".nii", ".nii.gz"):
        path = path.with_name(path.name + ".nii.gz")
    if not isinstance(data, np.ndarray):
        import dask.array

        data = dask.array.asarray(data)
    colour = "S" * bool(meta.get("rgb"))
    ndim = data.ndim - len(colour)
    labels = [str(label).lower() for label in meta.get("axis_labels") or [""] * ndim]
    # A series of planes, or the memberships of one plane, has only two spatial axes.
    n_spatial = 2 if ndim == 2 or labels[-3] in ("t", "time", "c", "channel", "class") else 3
    if ndim - n_spatial > 2:
        raise ValueError(f"NIfTI holds two axes besides space, but this layer has {ndim - n_spatial}")
    letters = "CT"[2 - (ndim - n_spatial) :] + "ZYX"[-n_spatial:] + colour
    world = _world(meta, ndim, n_spatial)
    source = (meta.get("metadata") or {}).get(SOURCE) or _source_on(data.shape[:ndim], world)
    own = [units.symbol(str(unit)) for unit in meta.get("units") or [None] * ndim][::-1][:n_spatial]
    unit = source.get("unit") or (own[0] if own[0] in ("µm", "m") or not units.is_known(own[0]) else "mm")
    world[:n_spatial] *= [[units.factor(each, unit)] for each in own]
    affine = source.get("to_ras", np.eye(4)) @ world
    steps = voxel_steps(affine)
    dims = tuple(Axis.of(letter, steps.get(letter), unit) for letter in letters)
    save(path, ImageFile(data, dims, affine, source.get("header")))
    return [str(path)]


def _world(meta: Mapping[str, Any], ndim: int, n_spatial: int) -> np.ndarray:
    """The 4 × 4 matrix from a layer's (x, y, z) indices to the world, through all of its transforms."""
    from napari.utils.transforms import CompositeAffine

    parts = {
        name: meta[name] for name in ("scale", "translate", "rotate", "shear") if meta.get(name) is not None
    }
    matrix = CompositeAffine(**parts, ndim=ndim).affine_matrix
    if meta.get("affine") is not None:
        matrix = np.asarray(meta["affine"]) @ matrix
    theirs, ours = [*range(ndim - 1, ndim - 1 - n_spatial, -1), ndim], [*range(n_spatial), 3]
    world = np.eye(4)
    world[np.ix_(ours, ours)] = matrix[np.ix_(theirs, theirs)]
    return world


def _source_on(shape: Sequence[int], world: np.ndarray) -> dict[str, Any]:
    """The opened volume that a layer without metadata lies on, if any."""
    sources = list(_opened.get(_grid_key(shape, world), {}).values())
    if len(sources) > 1:
        raise ValueError(
            "this layer lies on several NIfTI volumes of different orientation. "
            "Say which it belongs to: layer.metadata.update(image.metadata)"
        )
    return sources[0] if sources else {}
