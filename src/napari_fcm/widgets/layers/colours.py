"""One colour for each class, the same in labels, plots and saved files."""

from napari.utils.colormaps import CyclicLabelColormap

from ...io.colours import label_colours

CLASS_COLOURS = [(*colour, 1.0) for colour in (label_colours()[1:] / 255).tolist()]


def class_colormap(transparent: bool = False) -> CyclicLabelColormap:
    """The labels' colours. `transparent` hides class 1, and leaves the labels' values alone."""
    clear = (0.0, 0.0, 0.0, 0.0)
    return CyclicLabelColormap(colors=[clear, clear if transparent else CLASS_COLOURS[0], *CLASS_COLOURS[1:]])
