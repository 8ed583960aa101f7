"""A picture of an image beside its labels, for a quick look at a result."""

import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..engine.image import Image
from ..engine.types import Labels
from .plane import MiddlePlane
from .quiet import quietly

drawing_lock = threading.Lock()  # matplotlib's fonts are shared between threads.


def save_figure(
    path: Path, image: Image, overlays: Mapping[str, Labels], names: Mapping[int, str], title: str
) -> None:
    """Draw the middle plane of `image`, and beside it the same plane under each array of labels.

    Parameters
    ----------
    overlays : mapping of str to array
        Each panel's title, and its labels, with 0 for none.
    names : mapping of int to str
        Each class's number and name.
    """
    from matplotlib import colormaps
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    plane, count = MiddlePlane(image), len(names)
    picture = plane.picture() * np.full(3, 1 / 255, np.float32)
    palette = colormaps["tab10" if count <= 10 else "turbo"]
    colours = np.zeros((max(names) + 1, 3))
    colours[list(names)] = palette(np.arange(count) if count <= 10 else np.linspace(0, 1, count))[:, :3]
    panels = {title: picture}
    for name, labels in overlays.items():
        shown = plane.labels(labels)
        tinted = 0.35 * picture.mean(axis=-1, keepdims=True) + 0.65 * colours[shown]
        panels[name] = np.where(shown[..., None] > 0, tinted, picture)

    height = np.clip(picture.shape[0] * plane.aspect / picture.shape[1], 0.3, 1.6)
    with drawing_lock, quietly("Glyph"):  # The font lacks some scripts; the file's name has them.
        figure = Figure((4.5 * len(panels), 4.5 * height + 0.8), dpi=110, layout="constrained")
        FigureCanvasAgg(figure)
        for axes, (name, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
            axes.imshow(panel.clip(0, 1), aspect=plane.aspect)
            axes.set_title(name.encode(errors="replace").decode(), parse_math=False)
            axes.set_axis_off()
        keys = [Patch(color=colours[number], label=f"{number}") for number in names]
        legend = figure.legend(handles=keys, loc="outside lower center", ncols=min(count, 16), frameon=False)
        for text, (number, name) in zip(legend.get_texts(), names.items(), strict=True):
            text.set(text=str(number) if name == f"class {number}" else name, parse_math=False)
        figure.savefig(path, format="png")
