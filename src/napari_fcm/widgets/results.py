"""A segmentation as output layers. Everything here computes, so it belongs in a job."""

from typing import Any

import numpy as np

from .. import engine
from .arrays import over_channels, store
from .colours import class_colormap
from .jobs import Progress
from .outputs import Output
from .subject import Subject
from .table import short

#: The optional outputs, with their tooltips.
EXTRAS = {
    "memberships": "How much each pixel belongs to each class, from 0 to 1. A new slider picks the class.",
    "uncertainty": "High where a pixel belongs to several classes about equally.",
    "bias field": "The smooth gain or background, from the methods that estimate one.",
    "corrected": "The image with that field removed.",
}


def record(subject: Subject, result: Any) -> dict[str, Any]:
    """What an output's metadata says about the run."""
    return {
        "parameters": result.parameters,
        "channels": [channel.name for channel in subject.channels],
        "mask": subject.mask and subject.mask.name,
        "script": subject.script(result.parameters),
    }


def labels_output(
    kind: str,
    subject: Subject,
    result: Any,
    progress: Progress,
    *,
    transparent: bool = False,
    keep_lazy: bool = False,
) -> Output:
    labels = over_channels(result.labels, subject.grid)
    if not isinstance(labels, np.ndarray) and not keep_lazy:
        labels = store(labels, progress, pyramid=bool(subject.channels[0].levels))
    style = {"colormap": class_colormap(transparent), "opacity": 0.5}
    return Output(kind, "labels", labels, record(subject, result), style, result=result)


def extra_output(name: str, prefix: str, subject: Subject, result: Any, image: Any) -> Output | None:
    """One of `EXTRAS`, or None if it needs a bias field and the run has none."""
    grid, leading_axis = subject.grid, ""
    style: dict[str, Any] = {"rgb": False}
    limits: tuple[float, float] | None = (0, 1)
    if name == "memberships":
        data, leading_axis = over_channels(result.memberships, grid), "class"
        style["colormap"] = "viridis"
    elif name == "uncertainty":
        data = over_channels(engine.uncertainty(result.memberships), grid)
        style["colormap"] = "magma"
    elif result.bias_field is None:
        return None
    elif name == "bias field":
        data, limits = over_channels(result.bias_field, grid), None
        style["colormap"] = "turbo"
    else:
        data, limits = result.corrected(image), None
        if data.ndim > len(grid.shape):
            data, leading_axis = np.moveaxis(data, -1, 0), "channel"
    if not isinstance(data, np.ndarray):
        style["visible"] = False  # Showing it computes it.
    state = {"contrast_limits": limits or _limits(data)}
    return Output(prefix + name, "image", data, record(subject, result), style, state, leading_axis)


def _limits(data: Any) -> tuple[float, float]:
    """Contrast limits; of a lazy array, from its middle block."""
    if not isinstance(data, np.ndarray):
        data = np.asarray(data.blocks[tuple(count // 2 for count in data.numblocks)])
    finite = np.isfinite(data)
    low, high = (float(f(data, where=finite, initial=i)) for f, i in ((np.min, np.inf), (np.max, -np.inf)))
    return (low, high) if low < high else (0.0, max(1.0, 2 * high))


def summary(result: Any) -> str:
    """One line on how the run went, then its warnings."""
    centers = np.asarray(result.centers)
    where = f" at {', '.join(map(short, centers))}" if centers.ndim == 1 and len(centers) <= 8 else ""
    return "\n".join([f"{np.max(result.n_clusters)} classes{where}.", *result.warnings[:3]])
