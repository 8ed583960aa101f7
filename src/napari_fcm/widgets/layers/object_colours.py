"""Gives each object of a labels layer a colour that stands for one of its measurements."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap

from ...engine.types import Table
from .grid import LayerGrid


class ObjectColours:
    """If several frames have the same labels, as after tracking, the colours follow the slider."""

    def __init__(self, viewer: ViewerModel, layer: Labels) -> None:
        self._dims, self._layer = viewer.dims, layer
        self._own = None

    def show(self, table: Table, grid: LayerGrid, colours: np.ndarray) -> None:
        """`colours` has red, green, blue and opacity for each row of the table."""
        self._table, self._grid, self._colours = table, grid, colours
        if self._own is None:
            self._own = self._layer.colormap
        self._repeats = len(np.unique(table["label"])) < len(colours)
        self._dims.events.point.disconnect(self._paint)
        if self._repeats:
            self._dims.events.point.connect(self._paint)
        self._paint()

    def restore(self) -> None:
        """Give the layer the colours that it had before."""
        self._dims.events.point.disconnect(self._paint)
        if self._own is not None:
            self._layer.colormap, self._own = self._own, None

    def _paint(self, *_: object) -> None:
        labels, colours = self._table["label"], self._colours
        if self._repeats:
            is_series = np.array(list(self._grid.axes)) == "T"
            index = np.rint(self._layer.world_to_data(self._dims.point)).astype(int)[is_series]
            frame = np.ravel_multi_index(index, np.array(self._grid.shape)[is_series], mode="clip")
            labels, colours = labels[self._table["frame"] == frame], colours[self._table["frame"] == frame]
        # An object that is painted from now on is grey until it has been measured.
        by_label = dict(zip(labels.tolist(), colours, strict=True)) | {0: "transparent", None: "grey"}
        self._layer.colormap = DirectLabelColormap(color_dict=by_label)
