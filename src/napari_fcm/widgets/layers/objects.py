"""Ties a table of objects to their layer: its features, and the way from a row to its object."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...batch.steps import REGIONS
from ...io import Settings
from .arrays import over_channels
from .grid import LayerGrid, conversion
from .outputs import Output

#: A chosen object is brought to at least this many screen pixels across.
_LEGIBLE = 60
#: The columns of each layer's features that are measurements from here.
_written: weakref.WeakKeyDictionary[Layer, set[str]] = weakref.WeakKeyDictionary()


class Features:
    """Writes measurements into a layer's `features`, and keeps every column that someone else put there."""

    def __init__(self, layer: Layer, written: Mapping[str, Any] = {}) -> None:
        self.layer = layer
        self._ours = _written.setdefault(layer, {"index"})
        self._ours |= set(written)
        self._theirs: Any = None  # Also for objects that are gone, since an undo may bring them back.

    def update(self, columns: Mapping[str, Any]) -> None:
        import pandas as pd

        table = pd.DataFrame(as_features(columns))
        present = self.layer.features
        foreign = [name for name in present if name not in self._ours and name != "frame"]
        table = table.rename(columns={name: f"{name}_measured" for name in foreign})
        self._ours |= set(table)
        if foreign:
            present = present if "index" in present else present.assign(index=range(len(present)))
            keys = [name for name in ("frame", "index") if name in present]
            theirs = pd.concat([present[keys + foreign], self._theirs])[keys + foreign]
            self._theirs = theirs.drop_duplicates(keys)
            table = table.merge(self._theirs, "left", keys)
        self.layer.features = table


def as_features(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {"index": columns["label"], **columns}


def as_layer_data(objects: np.ndarray, grid: LayerGrid) -> np.ndarray:
    """In 16 bits, if that leaves room to paint. To colour wider labels, napari compiles on the GUI thread."""
    return over_channels(objects.astype(np.uint16) if objects.max() < 2**15 else objects, grid)


def region_output(kind: str, labels: np.ndarray, settings: Settings, grid: LayerGrid) -> Output:
    data, record = as_layer_data(labels, grid), {"channel": settings.measurements[REGIONS[kind]]}
    return Output(kind, "labels", data, record, {"opacity": 1}, outlined=kind == "cells")


def go_to(viewer: ViewerModel, layer: Layer, grid: LayerGrid, row: Mapping[str, Any]) -> None:
    """Select a row's object, and bring it to the middle of the canvas."""
    series = [length for length, letter in zip(grid.shape, grid.axes, strict=True) if letter == "T"]
    frame = iter(np.unravel_index(row["frame"], series) if series else ())
    steps = iter(grid.spacing)
    index = [
        0
        if letter == "C"
        else next(frame)
        if letter == "T"
        else row.get(f"centroid_{letter.lower()}", 0) / next(steps)  # A single slice has none in Z.
        for letter in grid.axes
    ]
    dims, first = viewer.dims, viewer.dims.ndim - layer.ndim
    point = list(dims.point)
    factors = list(map(conversion, layer.units, dims.units[first:] if dims.units else layer.units))
    sliders = [axis - first for axis in dims.not_displayed if axis >= first]
    index = [round(value) if axis in sliders else value for axis, value in enumerate(index)]
    for axis, value in enumerate(layer.data_to_world(index)):
        if grid.axes[axis] != "C":
            point[first + axis] = value * factors[axis]
    for axis in sliders:
        dims.set_point(first + axis, point[first + axis])
    camera = viewer.scene.camera
    camera.center = tuple(point[axis] for axis in dims.displayed)
    if "diameter" in row:
        pixel = abs(layer.scale[-1]) * factors[-1]
        camera.zoom = max(camera.zoom, _LEGIBLE / max(row["diameter"] / grid.spacing[-1], 4) / pixel)
    viewer.layers.selection.active = layer
    layer.selected_label = int(row["label"])
