"""Places a scan in napari, and writes a layer as NIfTI, back where it lies in the scanner.

napari shows a volume as (T, Z, Y, X), the reverse of NIfTI's order. It can neither slice nor paint a volume
that is tilted out of the world's planes. So the world is the scanner's space turned to follow the volume's
own axes: a layer has only a scale and a translation, and the turn travels in its ``metadata``, which derived
layers copy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np

from ..engine import units
from ..engine.types import Array
from ..io.formats import has_every_step, save, split_name
from ..io.image import Axis, ImageFile, voxel_steps
from .layers.file_info import file_info, in_metadata
from .layers.grid import CHANNELS, DEPTH, SLICES, roles_of
from .layers.outputs import RECORD
from .layers.scans import SOURCE

Layers = Sequence[tuple[Array, Mapping[str, Any], str]]

# Each opened grid's sources, for layers that lie on one but have no metadata, as napari's new labels do.
_opened: dict[tuple[float, ...], dict[tuple[float, ...], dict[str, Any]]] = {}


def scanner_placement(image: ImageFile) -> dict[str, Any]:
    """The options of a layer for an image with an affine, whose axes are in napari's order."""
    assert image.affine is not None
    turn, triangle = np.linalg.qr(image.affine[:3, :3])
    # Where a header's voxel size and its affine disagree, the first counts, as in a batch.
    stated, steps = {axis.letter: axis.step for axis in image.dims}, voxel_steps(image.affine)
    known = has_every_step(image)  # Otherwise sizes are in pixels.
    world = np.diag(
        [*((stated.get(letter) or steps[letter] or 1.0) if known else 1.0 for letter in "XYZ"), 1.0]
    )
    world[:3, 3] = (turn * np.where(triangle.diagonal() < 0, -1, 1)).T @ image.affine[:3, 3]
    letters = image.letters.removesuffix("S")
    places = ["XYZ".find(letter) for letter in letters]
    unit = image.dims[letters.index("X")].unit if known else None
    if "Z" not in letters:
        world[2] = 0, 0, 1, 0  # A plane has no axis to carry these, so they stay in the matrix to RAS.
    to_ras = image.affine @ np.linalg.inv(world)
    source = {"to_ras": to_ras, "unit": unit, "header": image.header}
    _opened.setdefault(_grid_key(image.data.shape[: len(letters)], world), {})[_rounded(to_ras)] = source
    return {
        "scale": [world[place, place] if place >= 0 else 1.0 for place in places],
        "translate": [world[place, 3] if place >= 0 else 0.0 for place in places],
        "units": tuple(units.full_name(unit) if place >= 0 and unit else "pixel" for place in places),
        "axis_labels": tuple(letters.lower()),
        "metadata": {SOURCE: source},
    }


def _grid_key(shape: Sequence[int], world: np.ndarray) -> tuple[float, ...]:
    return *shape[-3:], *_rounded(world)


def _rounded(matrix: np.ndarray) -> tuple[float, ...]:
    return tuple(np.round(matrix, 3).ravel().tolist())


def write_image(path: str, layers: Layers) -> list[str]:
    """Save an image layer."""
    return _write(Path(path), *_only(layers))


def write_labels(path: str, layers: Layers) -> list[str]:
    """Save a labels layer. 64-bit labels, which many MR tools refuse, are narrowed if they fit."""
    data, meta = _only(layers)
    if isinstance(data, np.ndarray) and data.itemsize == 8 and -(2**31) <= data.min() <= data.max() < 2**31:
        data = data.astype(np.int32)
    return _write(Path(path), data, meta)


def _only(layers: Layers) -> tuple[Array, Mapping[str, Any]]:
    if len(layers) != 1:
        raise ValueError("a NIfTI file holds one layer")
    data, meta, _ = layers[0]
    # A writer is not told a layer's source, which may be all that knows its axes.
    viewer = napari.current_viewer()
    layer = next((each for each in (viewer.layers if viewer else ()) if each.data is data), None)
    if layer is not None and (file := file_info(layer)):
        meta = {**meta, "metadata": meta["metadata"] | file.metadata}
    return data[0] if meta.get("multiscale") else data, meta


def _letters(shape: tuple[int, ...], meta: Mapping[str, Any]) -> str:
    """What each axis is, as the widgets would take it. Classes are written as channels."""
    metadata, names = meta.get("metadata") or {}, [str(name) for name in meta["axis_labels"]]
    recorded = list(metadata.get(RECORD, {}).get("roles", ()))
    roles = roles_of(
        [name.replace("class", "c") for name in names], meta["units"], shape, in_metadata(metadata, shape)
    )
    if 0 < len(recorded) <= len(roles):
        roles[-len(recorded) :] = recorded
    if all(role in (DEPTH, CHANNELS) for role in roles[-3:]) and len(roles) == 5 and len(set(roles[:2])) == 1:
        raise ValueError("say which leading axis is time, as in: layer.axis_labels = tuple('tczyx')")
    spatial = iter("XYZ")
    letters = [next(spatial, "T") if role == DEPTH else "CT"[role != CHANNELS] for role in reversed(roles)]
    # Planes that were segmented one by one are still the scan's planes.
    if "Z" not in letters and SLICES in roles:
        letters[roles[::-1].index(SLICES)] = "Z"
    if len(set(letters)) < len(letters):
        raise ValueError(f"NIfTI holds one axis of time and one of channels, not {', '.join(roles)}")
    return "".join(reversed(letters))


def _write(path: Path, data: Array, meta: Mapping[str, Any]) -> list[str]:
    if split_name(path)[1] not in (".nii", ".nii.gz"):
        path = path.with_name(path.name + ".nii.gz")
        if path.exists():  # The user has not been asked about this name.
            raise FileExistsError(f"{path} exists: to replace it, give its whole name")
    if not isinstance(data, np.ndarray):
        import dask.array

        data = dask.array.asarray(data)
    colour = "S" * bool(meta.get("rgb"))
    ndim = data.ndim - len(colour)
    letters = _letters(data.shape[:ndim], meta)
    spatial = [letters.index(letter) for letter in "XYZ" if letter in letters]
    n_spatial, world = len(spatial), _world(meta, ndim, spatial)
    source = (meta.get("metadata") or {}).get(SOURCE) or _source_on(data.shape[:ndim], world)
    own = [units.symbol(str(meta["units"][axis])) for axis in spatial]
    file = in_metadata(meta.get("metadata") or {}, data.shape[:ndim])
    unscaled = not source and not any(own) and np.array_equal(world[:3, :3], np.eye(3))
    if unscaled and file and file.unit and file.has_every_step:
        steps_in_file = [file.steps[axis - ndim] or 1 for axis in spatial]
        world[:n_spatial] *= np.reshape(steps_in_file, (-1, 1))
        own = [file.unit] * n_spatial
    unit = source.get("unit") or (own[0] if own[0] in ("µm", "m") or not units.is_known(own[0]) else "mm")
    world[:n_spatial] *= [[units.factor(each, unit) if each and unit else 1] for each in own]
    affine = source.get("to_ras", np.eye(4)) @ world
    steps = voxel_steps(affine)
    dims = tuple(Axis.of(a, steps.get(a), unit if a in steps else None) for a in letters + colour)
    image = ImageFile(data, dims, affine, source.get("header"))
    save(path, replace(image, kind="memberships") if "class" in meta["axis_labels"] else image)
    return [str(path)]


def _world(meta: Mapping[str, Any], ndim: int, spatial: list[int]) -> np.ndarray:
    """The 4 × 4 matrix from a layer's (x, y, z) indices to the world, through all of its transforms."""
    from napari.utils.transforms import CompositeAffine

    parts = {
        name: meta[name] for name in ("scale", "translate", "rotate", "shear") if meta.get(name) is not None
    }
    matrix = CompositeAffine(**parts, ndim=ndim).affine_matrix
    if meta.get("affine") is not None:
        matrix = np.asarray(meta["affine"]) @ matrix
    theirs, ours = [*spatial, ndim], [*range(len(spatial)), 3]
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
