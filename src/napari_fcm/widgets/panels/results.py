"""A segmentation as output layers. Everything here computes, so it belongs in a job."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import engine
from ...batch.classes import are_named, class_names
from ...engine.messages import counted
from ...engine.types import Array, Progress
from ..controls.table import short
from ..layers.arrays import over_channels, store
from ..layers.colours import class_colormap
from ..layers.image_layers import ImageLayers
from ..layers.outputs import Output, Workflow
from ..layers.script import script

#: The objects' class is taken from the middle `_ENOUGH` pixels, which is quicker, if its clarity is `_CLEAR`.
_ENOUGH, _CLEAR = 400, 0.9
#: The optional outputs, with their tooltips.
EXTRAS = {
    "memberships": "How much each pixel belongs to each class, from 0 to 1. A new slider picks the class.",
    "fractions": "Each class's share of each pixel's volume. Weighted sizes are sums of these.",
    "uncertainty": "High where a pixel belongs to several classes about equally.",
    "bias field": "The smooth gain or background, from the methods that estimate one.",
    "corrected": "The image with that field removed.",
}


def record(inputs: ImageLayers, result: engine.Segmentation) -> dict[str, Any]:
    """What an output's metadata says about the run."""
    model = {"model": "a model"} if "model" in result.parameters else {}  # Metadata stays plain data.
    return {
        "parameters": result.parameters | model,
        "channels": [channel.name for channel in inputs.channels],
        "mask": None if inputs.mask is None else inputs.mask.name,
        "script": script(inputs, result.parameters),
    }


def background_class(labels: Array, axes: str, names: Mapping[int, str], find: str | None) -> int | None:
    """The class that is called background, or else the one furthest from the objects' if it has no name."""
    if called := [number for number, name in names.items() if name.casefold() == "background"]:
        return called[0]
    if not isinstance(labels, np.ndarray):  # One block says enough, and the others need not be computed.
        labels = np.asarray(labels.blocks[tuple(count // 2 for count in labels.numblocks)])
    middle = labels[tuple(slice(max(0, (n - _ENOUGH) // 2), (n + _ENOUGH) // 2) for n in labels.shape)]
    vote = engine.vote_object_class(middle, axes=axes, find=find)
    if vote.clarity < _CLEAR:
        vote = engine.vote_object_class(labels, axes=axes, find=find)
    objects = vote.object_class
    number = max(names) if objects == min(names) else min(names)
    return None if are_named({number: names[number]}) else number


def background_of(result: engine.Segmentation) -> int | None:
    axes = result.axes.replace("C", "").replace("S", "")
    return background_class(result.labels, axes, class_names(result), result.parameters.get("find"))


def labels_output(
    kind: str,
    inputs: ImageLayers,
    result: engine.Segmentation,
    progress: Progress,
    colours: Mapping[int, str] = {},
    clear: bool = True,
    keep_lazy: bool = False,
    workflow: Workflow | None = None,
) -> Output:
    labels = over_channels(result.labels, inputs.grid)
    if not isinstance(labels, np.ndarray) and not keep_lazy:
        labels = store(labels, progress, pyramid=inputs.channels[0].multiscale)
    background = background_of(result)
    style = {"colormap": class_colormap(colours, background if clear else None), "opacity": 0.5}
    named = are_named(class_names(result))
    state = {"features": {"index": list(result.classes), "class": list(result.names)} if named else {}}
    about = record(inputs, result) | {"background": background}
    return Output(kind, "labels", labels, about, style, state, result=result, workflow=workflow)


def extra_output(
    name: str, prefix: str, inputs: ImageLayers, result: engine.Segmentation, image: Array
) -> Output | None:
    """One of `EXTRAS`, or None if it needs a bias field and the run has none."""
    grid, leading_axis = inputs.grid, ""
    style: dict[str, Any] = {"rgb": False}
    limits: tuple[float, float] | None = (0, 1)
    if name in ("memberships", "fractions"):
        data, leading_axis = over_channels(getattr(result, name), grid), "class"
        style["colormap"] = "viridis"
    elif name == "uncertainty":
        data = over_channels(engine.uncertainty(result.memberships), grid)
        style["colormap"] = "magma"
    elif result.bias_field is None:
        return None
    else:
        limits, axes = None, result.axes.replace("S", "C")
        if name == "corrected":
            data = (
                np.moveaxis(result.corrected(image), axes.index("C"), 0)
                if "C" in axes
                else result.corrected(image)[None]
            )
        else:
            data, style["colormap"] = result.bias_fields, "turbo"
        if len(data) == 1:
            data = over_channels(data[0], grid)
        elif "C" in grid.axes and len(data) == grid.shape[grid.axes.index("C")]:
            data = np.moveaxis(data, 0, grid.axes.index("C"))
        else:
            data, leading_axis = over_channels(data, grid), "channel"
    if not isinstance(data, np.ndarray):
        style["visible"] = False  # Showing it computes it.
    state = {"contrast_limits": limits or _limits(data)}
    return Output(prefix + name, "image", data, record(inputs, result), style, state, leading_axis)


def _limits(data: Array) -> tuple[float, float]:
    """Contrast limits; of a lazy array, from its middle block."""
    if not isinstance(data, np.ndarray):
        data = np.asarray(data.blocks[tuple(count // 2 for count in data.numblocks)])
    finite = np.isfinite(data)
    low, high = (float(f(data, where=finite, initial=i)) for f, i in ((np.min, np.inf), (np.max, -np.inf)))
    return (low, high) if low < high else (0.0, max(1.0, 2 * high))


def summary(result: engine.Segmentation) -> str:
    """One line on what the run found."""
    classes = counted(np.max(result.n_clusters), "class", "classes")
    if result.parameters.get("method") not in engine.METHODS:
        return f"{classes}: {', '.join(result.names[:8])}."
    centers = np.asarray(result.centers)
    where = (
        f", of intensity {', '.join(map(short, centers))}" if centers.ndim == 1 and len(centers) <= 8 else ""
    )
    return f"{classes}{where}."
