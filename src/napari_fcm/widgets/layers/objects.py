"""Links a table of objects to their layer: writes its features, and finds the object of a row."""

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...batch.tables import REGIONS
from ...engine.types import Table
from ...io import Settings
from .arrays import over_channels
from .grid import LayerGrid, conversion
from .outputs import Output

if TYPE_CHECKING:
    import pandas as pd

#: A chosen object is brought to at least this many screen pixels across.
_LEGIBLE = 60
#: The columns of each layer's features that are measurements from here.
_written: weakref.WeakKeyDictionary[Layer, set[str]] = weakref.WeakKeyDictionary()


class Features:
    """Writes measurements into a layer's `features`, and keeps every column that someone else put there."""

    def __init__(self, layer: Layer, written: Mapping[str, np.ndarray] = {}) -> None:
        self.layer = layer
        self._ours = _written.setdefault(layer, {"index"})
        self._ours |= set(written)
        self._measured = set(np.asarray(written.get("label", [])).tolist())
        # The user's columns, also for objects that were erased, since an undo may bring them back.
        self._theirs: pd.DataFrame | None = None

    def update(self, columns: Table) -> None:
        import pandas as pd

        table, present = pd.DataFrame(as_features(columns)), self.layer.features
        self._measured |= set(columns["label"].tolist())
        keys = ["frame", "index"] if "frame" in present and columns["frame"].any() else ["index"]
        foreign = [name for name in present if name not in (*self._ours, *keys)]
        table = table.rename(columns={name: f"{name}_measured" for name in foreign})
        self._ours |= set(table)
        if foreign:
            present = present if "index" in present else present.assign(index=range(len(present)))
            theirs = pd.concat([present[keys + foreign], self._theirs])[keys + foreign]
            self._theirs = theirs = theirs.drop_duplicates(keys)
            table = table.merge(theirs, "left", keys)
            if len(others := theirs[~theirs["index"].isin(self._measured)]):  # Such as the background's row.
                table = pd.concat([table, others], ignore_index=True)
        self.layer.features = table


def as_features(columns: Table) -> Table:
    return {"index": columns["label"], **columns}


def as_layer_data(objects: np.ndarray, grid: LayerGrid) -> np.ndarray:
    """In 16 bits, if that leaves room to paint. To colour wider labels, napari compiles on the GUI thread."""
    return over_channels(objects.astype(np.uint16) if objects.max() < 2**15 else objects, grid)


def region_output(kind: str, labels: np.ndarray, settings: Settings, grid: LayerGrid) -> Output:
    data, record = as_layer_data(labels, grid), {"channel": settings.measurements[REGIONS[kind]]}
    return Output(kind, "labels", data, record, {"opacity": 1}, {"visible": True}, outlined=kind == "cells")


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
