"""One colour for each class, the same in labels, plots and saved files."""

from collections.abc import Mapping

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import CyclicLabelColormap

from ...io.colours import label_colours

CLASS_COLOURS = [(*colour, 1.0) for colour in (label_colours()[1:] / 255).tolist()]


def colour_table(colours: Mapping[int, str] = {}, clear: int | None = None) -> np.ndarray:
    """RGBA for each label. `colours` are those of some classes, as "#rrggbb". The class `clear` has none."""
    table = np.array([(0, 0, 0, 0), *CLASS_COLOURS], np.float32)
    for number, colour in colours.items():
        table[number, :3] = np.divide(list(bytes.fromhex(colour[1:])), 255)
    table[clear or 0] = 0
    return table


def class_colormap(colours: Mapping[int, str] = {}, clear: int | None = None) -> CyclicLabelColormap:
    return CyclicLabelColormap(colors=colour_table(colours, clear))


def recolour(layer: Layer, colours: Mapping[int, str], clear: int | None = None) -> None:
    """Give labels a `class_colormap`, unless they have it: napari redraws them for each new one."""
    if not np.array_equal(getattr(layer.colormap, "colors", ()), colour_table(colours, clear)):
        layer.colormap = class_colormap(colours, clear)
