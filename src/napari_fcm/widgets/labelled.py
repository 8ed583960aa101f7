"""A labels layer with the image and memberships behind it, and the fields that choose them."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from napari.components import ViewerModel
from napari.layers import Image, Layer

from .arrays import Pixels, as_array, image_axes, join_channels, load_if_small
from .axes import LayerAndAxes
from .fields import LayerChoice
from .grid import LayerGrid, full_resolution, grid_shape
from .jobs import Progress
from .outputs import Origin, origin_of, source_of
from .subject import is_image, is_labels


class Arrays(NamedTuple):
    """`result` is the run that made the labels, if they are still as it left them."""

    labels: Any
    image: Any
    result: Any


@dataclass(frozen=True)
class LabelledLayers:
    """A snapshot of the chosen layers."""

    grid: LayerGrid
    labels: Pixels
    channels: tuple[Pixels, ...]
    memberships: Any
    origin: Origin | None

    @property
    def geometry(self) -> dict[str, Any]:
        """The engine's `axes` and `spacing`."""
        axes = image_axes(self.channels, self.grid) if self.channels else self.grid.label_axes
        return {"axes": axes, "spacing": self.grid.spacing}

    def read(self, progress: Progress) -> Arrays:
        labels = load_if_small(self.labels.labels(self.grid), progress)
        image = load_if_small(join_channels(self.channels, self.grid), progress) if self.channels else None
        origin = self.origin
        intact = origin is not None and origin.result is not None and origin.describes(self.labels.data)
        # A copy, so that memberships built for one table do not stay in memory with the layer.
        result = (
            copy.copy(origin.result)
            if origin and intact and origin.result.labels.shape == labels.shape
            else None
        )
        return Arrays(labels, image, result)

    def read_memberships(self, result: Any, progress: Progress) -> Any:
        """Those of the chosen layer, or else of the run, or else None."""
        if self.memberships is None:
            return result and result.memberships
        data = as_array(self.memberships)
        if "C" in self.grid.axes:
            data = data.max(axis=1 + self.grid.axes.index("C"))
        return load_if_small(data, progress)


class LabelledForm:
    """The fields that Measure, Split objects and Evaluate share. They move on to each new segmentation."""

    def __init__(self, viewer: ViewerModel, *others: Any) -> None:
        self.labels = LayerChoice(viewer, is_labels, "Labels", "A segmentation, from any source.")
        self.image = LayerChoice(viewer, is_image, "Image", "The layer whose intensities are used.", "none")
        self.memberships = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Image) and layer.ndim > 2,
            "Memberships",
            "A layer with the classes on its first axis. Unedited labels from Segment know their own.",
            "from the run",
        )
        self.main = LayerAndAxes(viewer, self.labels, self.image, *others)
        self._viewer = viewer
        self.labels.changed.connect(self._suggest_image)
        viewer.layers.events.inserted.connect(self._inserted, position="last")
        active = viewer.layers.selection.active
        if active is None or not is_labels(active) or (origin_of(active) and not _is_segmentation(active)):
            self.labels.suggest(next(filter(_is_segmentation, reversed(viewer.layers)), None))
        self._suggest_image()

    def snapshot(self) -> LabelledLayers:
        grid, image, memberships = self.main.grid(), self.image.value, self.memberships.value
        if memberships is not None and grid_shape(memberships)[1:] != grid.shape:
            raise ValueError(f"'{memberships.name}' must have a class axis and then the shape {grid.shape}")
        return LabelledLayers(
            grid,
            Pixels.of(grid.layer, grid),
            () if image is None else (Pixels.of(image, grid),),
            None if memberships is None else full_resolution(memberships),
            origin_of(grid.layer),
        )

    def _inserted(self, event: Any) -> None:
        if _is_segmentation(event.value):
            self.labels.suggest(event.value)

    def _suggest_image(self) -> None:
        source = source_of(self.labels.value)
        while source is not None and not is_image(source):
            source = source_of(source)
        if source is not None:
            self.image.suggest(source)


def _is_segmentation(layer: Layer) -> bool:
    origin = origin_of(layer)
    return origin is not None and origin.result is not None


def with_units(columns: dict[str, Any], grid: LayerGrid) -> dict[str, Any]:
    """A measurement table for people: sizes first and with their unit, and the layer's name last."""
    powers = {"length": "", "diameter": "", "centroid": "", "area": "²", "volume": "³"}
    first: dict[str, Any] = {}
    last: dict[str, Any] = {}
    for name, values in columns.items():
        power = next((power for word, power in powers.items() if word in name), None)
        title = name.replace("_", " ") + ("" if power is None else f" ({grid.unit}{power})")
        if name == "frame" and "T" not in grid.axes:
            continue
        (first if name in ("frame", "label") or power or "intensity" in name else last)[title] = values
    return first | last | {"layer": [grid.name] * len(columns["label"])}
