"""A labels layer with the image and memberships behind it, and the fields that choose them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import LineEdit, Widget
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.events import Event

from ... import engine
from ...batch.classes import class_names
from ...engine.messages import counted
from ...engine.types import Array, Progress
from ..layers.arrays import array_on, as_array, file_values, read_labels
from ..layers.file_info import FileInfo, file_info, grid_shape
from ..layers.grid import CHANNELS, LayerGrid, default_roles
from ..layers.image_layers import ImageLayers
from ..layers.outputs import Origin, Workflow, origin_of, published, source_of
from .axes import LayerAndAxes
from .image_form import is_image, is_labels, other_channels, siblings
from .layer_fields import LayerChoice, PerLayer


class Arrays(NamedTuple):
    """`result` is the run that made the labels, if they are still as it left them."""

    labels: Array
    image: engine.Image
    result: engine.Segmentation | None


@dataclass(frozen=True)
class LabelsLayers:
    """The chosen layers, for a job. `grid` is that of the labels, and `labels` is their array."""

    grid: LayerGrid
    labels: Array
    image: ImageLayers | None
    memberships: Layer | None
    origin: Origin | None

    @property
    def layers(self) -> list[Layer | None]:
        """Every layer that is read."""
        return [self.grid.layer, self.memberships, *(self.image.arrays if self.image else ())]

    @property
    def names(self) -> dict[int, str] | None:
        """The name of each class of the run behind the labels."""
        result = self.origin and self.origin.result
        return class_names(result) if result else None

    def names_in(self, labels: Array, result: engine.Segmentation | None) -> dict[int, str] | None:
        """`names`, with any class that has been painted in since. `result` is what `read` gave."""
        names = self.names
        if names and result is None and isinstance(labels, np.ndarray):
            present = np.unique(labels[labels > 0]).tolist()
            return {number: names.get(number, f"class {number}") for number in sorted({*names, *present})}
        return names

    def read(self, progress: Progress) -> Arrays:
        grid, origin = self.grid, self.origin
        labels = read_labels(self.labels, grid, progress)
        if self.image is None:
            image = engine.Image(None, grid.label_axes, grid.spacing, times=grid.times, unit=grid.length_unit)
        else:
            image = self.image.read(progress)
        if origin and origin.workflow:
            image = replace(image, mask=origin.workflow.mask)
        result = origin.result if origin else None
        if origin and result and result.labels.shape == labels.shape and origin.describes(self.labels):
            # A copy, so that memberships built for one table do not stay in memory with the layer.
            return Arrays(labels, image, copy.copy(result))
        return Arrays(labels, image, None)

    def read_memberships(self, progress: Progress) -> Array | None:
        """Those of the chosen layer, if there is one."""
        if self.memberships is None:
            return None
        return read_labels(file_values(self.memberships), self.grid, progress)


class LabelsForm:
    """The fields that choose labels and their image. They move on to each new segmentation.

    In the Segment panel, `main_image` is the image of its first step. The form then starts without labels,
    and the caller moves it on, and places `measured`.
    """

    def __init__(self, viewer: ViewerModel, *others: Widget, main_image: LayerChoice | None = None) -> None:
        self._viewer, self._main_image = viewer, main_image
        empty = None if main_image is None else "from Find"
        self.labels = LayerChoice(viewer, is_labels, "Labels", "A segmentation, from any source.", empty)
        self.image = LayerChoice(viewer, is_image, "Image", "The layer whose intensities are used.", "none")
        self.measured = other_channels(
            viewer, self.image, "Also measure", "Click the layers that are further channels of the image."
        )
        self.names = LineEdit(
            label="Channel names", tooltip="A name for each channel, for the columns, such as: DAPI, GFP"
        )
        self.memberships = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Image) and layer.ndim > 2,
            "Memberships",
            "A layer with the classes on its first axis. Unedited labels from Find know their own.",
            "from the run",
        )
        self.main = LayerAndAxes(viewer, self.labels, self.image, *others, other_file=self._file_of_image)
        self.image.changed.connect(self.main.refresh, priority=1)
        if main_image is None:
            published(viewer).connect(self._published)
        active = viewer.layers.selection.active
        if is_labels(active) and (not origin_of(active) or _is_segmentation(active)):
            self.labels.suggest(active)
        elif main_image is None:
            self.labels.suggest(next(filter(_is_segmentation, reversed(viewer.layers)), None))
        self._per_image = PerLayer(
            self.image, self.measured, self.names, defaults={self.measured: self._siblings}
        )
        self._per_labels = PerLayer(
            self.labels, self.image, self.memberships, defaults={self.image: self._source}
        )

    def _given_names(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.names.value.split(","))))

    def getter(self) -> Callable[[], LabelsLayers]:
        """A function that gives the chosen layers as they then are, with the present axes and names."""
        return partial(self._layers, self.main.grid().roles, self._given_names())

    def _layers(self, roles: Sequence[str], names: tuple[str, ...]) -> LabelsLayers:
        grid, memberships = self.main.grid(roles), self.memberships.value
        if memberships is not None and grid_shape(memberships)[1:] != grid.shape:
            raise ValueError(f"'{memberships.name}' must have a class axis and then the shape {grid.shape}")
        origin = origin_of(grid.layer)
        workflow = origin.workflow if origin and origin.source() is self.image.value else None
        image = self.image_layers(grid, workflow, names)
        return LabelsLayers(grid, array_on(grid.layer, grid), image, memberships, origin)

    def show_channels(self, names: Sequence[str]) -> None:
        """Show loaded channel names, and choose the other layers if they make up the number."""
        self.names.value = ", ".join(names)
        if len(names) == 1 + len(self.measured.choices):
            self.measured.value = list(self.measured.choices)

    def image_layers(
        self, grid: LayerGrid, workflow: Workflow | None, names: tuple[str, ...] | None = None
    ) -> ImageLayers | None:
        """The image with every channel that is measured. `workflow` says which of them were segmented."""
        if (image := self.image.value) is None:
            return None
        names = self._given_names() if names is None else names
        further = [
            layer for ref in (workflow.further if workflow else ()) if (layer := ref()) in self._viewer.layers
        ]
        measured = [
            layer for layer in self.measured.chosen() if self._main_image is not None and layer not in further
        ]
        channel = workflow.channel if workflow else None
        layers = ImageLayers.of(grid, [image, *further], channel, measured=measured, array_of=self._array)
        if names and not len(names) == len(set(names)) == layers.n_channels:
            wanted = counted(layers.n_channels, "channel name", "different channel names")
            raise ValueError(f"give {wanted}, or none")
        return replace(layers, given_names=names)

    def _array(self, image: Layer, grid: LayerGrid) -> Array:
        """An image's array. It may have a channel axis that the labels lack, as a batch's labels do."""
        roles, shape = default_roles(image, self._viewer), grid_shape(image)
        if CHANNELS in roles and "C" not in grid.axes:
            axis = roles.index(CHANNELS)
            if shape[:axis] + shape[axis + 1 :] == grid.shape:
                return np.moveaxis(as_array(file_values(image)), axis, -1)
        return array_on(image, grid)

    def _file_of_image(self, labels: Layer) -> FileInfo | None:
        """Labels that were painted in the viewer take their axes and pixel size from their image's file."""
        if (image := self.image.value) is None or (file := file_info(image)) is None:
            return None
        return file if grid_shape(image) == grid_shape(labels) else None

    def _published(self, event: Event) -> None:
        if _is_segmentation(event.value):
            self.labels.suggest(event.value)

    def _source(self) -> list[Layer | None]:
        """The image that the labels were made from. If it is gone, no other takes its place."""
        labels = self.labels.value
        if self._main_image is not None and origin_of(labels) is None:  # Labels from elsewhere, or none yet.
            image = self._main_image.value
            return [image] * (
                image is not None and (labels is None or grid_shape(labels) == grid_shape(image))
            )
        source = source_of(labels)
        while source is not None and not is_image(source):
            source = source_of(source)
        return [source]

    def _siblings(self) -> list[Layer]:
        return siblings(self._viewer, self.image.value)


def _is_segmentation(layer: Layer) -> bool:
    origin = origin_of(layer)
    return origin is not None and origin.result is not None
