"""Gives each object of a labels layer a colour that stands for one of its measurements."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from ...engine.types import Table
from .grid import LayerGrid

_UNMEASURED = (0.5, 0.5, 0.5, 1.0)  # The colour of an object that has just been painted.
_ROOM = 256  # Labels for such objects.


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
        self._layer.colormap = _colormap(labels, colours, self._layer.dtype)


def _colormap(
    labels: np.ndarray, colours: np.ndarray, dtype: np.dtype
) -> CyclicLabelColormap | DirectLabelColormap:
    """Cyclic if the labels fit in one cycle. For a direct one, napari compiles anew in each session."""
    highest = int(labels.max(initial=1))
    if labels.min(initial=1) < 0 or highest >= 2**15:
        by_label = dict(zip(labels.tolist(), colours, strict=True))
        return DirectLabelColormap(color_dict=by_label | {0: "transparent", None: _UNMEASURED})
    table = np.full((min(highest + _ROOM, np.iinfo(dtype).max) + 1, 4), _UNMEASURED, np.float32)
    table[labels], table[0] = colours, 0
    return CyclicLabelColormap(colors=table)
