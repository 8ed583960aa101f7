"""A picture of an image beside its labels, for a quick look at a result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..engine._arrays.axes import Layout
from .image import ImageFile

_LONGEST = 2048  # Pixels of a plane that are drawn; a panel shows fewer.


def save_figure(
    path: Path, image: ImageFile, overlays: Mapping[str, Any], n_clusters: int, title: str
) -> None:
    """Draw the middle plane of `image`, and beside it the same plane under each array of labels.

    Parameters
    ----------
    overlays : mapping of str to array
        Each panel's title, and its labels, 1..`n_clusters` with 0 for none.
    """
    from matplotlib import colormaps
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    layout = Layout.of(image.data.shape, image.axes)
    shape, steps = layout.volume_shape, layout.volume_spacing(image.spacing)
    across = shape.index(1) if 1 in shape else 0
    stride = -(-max(shape) // _LONGEST)
    frame = tuple(length // 2 for length in layout.series_shape)
    plane = tuple(shape[axis] // 2 if axis == across else slice(None, None, stride) for axis in range(3))
    rows, columns = (axis for axis in range(3) if axis != across)
    style: dict[str, Any] = {"aspect": steps[rows] / steps[columns]}
    if image.affine is not None and across == 0 and image.affine[1:3, 1].sum() > 0:
        style["origin"] = "lower"  # So that the front or the top of the head is up.
    picture = _stretch(np.asarray(layout.frames(image.data)[(*frame, slice(None), *plane)], float), image)
    palette = colormaps["tab10" if n_clusters <= 10 else "turbo"]
    colours = palette(np.arange(n_clusters) if n_clusters <= 10 else np.linspace(0, 1, n_clusters))[:, :3]

    height = np.clip(shape[rows] * style["aspect"] / shape[columns], 0.3, 1.6)
    figure = Figure((4.5 * (1 + len(overlays)), 4.5 * height + 0.8), dpi=110, layout="constrained")
    FigureCanvasAgg(figure)
    panels = {title: picture}
    for name, labels in overlays.items():
        shown = np.asarray(layout.label_frames(labels)[(*frame, *plane)])
        tinted = 0.35 * picture.mean(axis=-1, keepdims=True) + 0.65 * colours[shown.astype(int) - 1]
        panels[name] = np.where(shown[..., None] > 0, tinted, picture)
    for axes, (name, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(panel.clip(0, 1), **style)
        axes.set_title(name.encode(errors="replace").decode(), parse_math=False)
        axes.set_axis_off()
    keys = [Patch(color=colour, label=str(label)) for label, colour in enumerate(colours, 1)]
    figure.legend(handles=keys, loc="outside lower center", ncols=min(n_clusters, 16), frameon=False)
    figure.savefig(path, format="png")


def _stretch(channels: np.ndarray, image: ImageFile) -> np.ndarray:
    """(C, Y, X) values as RGB in 0..1. The colours of a colour image keep their balance."""
    if len(channels) > 3:
        channels = channels.mean(axis=0, keepdims=True)
    groups = [channels] if "S" in image.axes else list(channels[:, None])
    stretched = []
    for values in groups:
        finite = values[np.isfinite(values)]
        low, high = np.percentile(finite, [0.2, 99.8]) if finite.size else (0, 1)
        stretched.extend(np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1))
    # One channel is grey; two are magenta and green.
    return np.stack([stretched[index % len(stretched)] for index in range(3)], axis=-1)
