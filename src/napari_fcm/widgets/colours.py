"""One colour for each class, the same in labels and in plots."""

import colorsys

from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.colormaps.standardize_color import transform_color

from ..engine.parameters import MAX_CLUSTERS

# Okabe and Ito's palette, which colour-blind readers can tell apart; then hues a golden angle apart.
_FIRST = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#56B4E9", "#D55E00"]
CLASS_COLOURS = [tuple(colour) for colour in transform_color(_FIRST).tolist()] + [
    (*colorsys.hsv_to_rgb(index * 0.382 % 1, 0.6, 0.9), 1.0) for index in range(MAX_CLUSTERS - len(_FIRST))
]


def class_colormap(transparent: bool = False) -> CyclicLabelColormap:
    """The labels' colours. `transparent` hides the darkest class, and leaves the labels' values alone."""
    clear = (0.0, 0.0, 0.0, 0.0)
    return CyclicLabelColormap(colors=[clear, clear if transparent else CLASS_COLOURS[0], *CLASS_COLOURS[1:]])
