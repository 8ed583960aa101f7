"""A labels layer with the image and memberships behind it, and the fields that choose them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ...batch import Specimen
from ...batch.steps import class_names
from ...batch.wording import counted
from ..jobs import Progress
from ..layers.arrays import Pixels, as_array, load_if_small
from ..layers.file_info import Provenance, full_resolution, grid_shape, provenance_of
from ..layers.grid import CHANNELS, LayerGrid, default_roles
from ..layers.outputs import Origin, origin_of, published, source_of
from ..layers.subject import Subject
from .axes import LayerAndAxes
from .fields import LayerChoice
from .image_form import is_image, is_labels, other_channels, siblings


class Arrays(NamedTuple):
    """`result` is the run that made the labels, if they are still as it left them."""

    labels: Any
    specimen: Specimen
    result: Any


@dataclass(frozen=True)
class LabelledLayers:
    """A snapshot of the chosen layers. `subject` is the image, if one was chosen."""

    grid: LayerGrid
    labels: Pixels
    subject: Subject | None
    memberships: Any
    origin: Origin | None

    @property
    def names(self) -> dict[int, str] | None:
        """The name of each class of the run behind the labels."""
        result = self.origin and self.origin.result
        return class_names(result) if result else None

    def names_in(self, labels: Any, result: Any) -> dict[int, str] | None:
        """`names`, with any class that has been painted in since. `result` is what `read` gave."""
        names = self.names
        if names and result is None and isinstance(labels, np.ndarray):
            present = np.unique(labels[labels > 0]).tolist()
            return {number: names.get(number, f"class {number}") for number in sorted({*names, *present})}
        return names

    def read(self, progress: Progress) -> Arrays:
        grid, origin = self.grid, self.origin
        labels = load_if_small(self.labels.labels(grid), progress)
        if self.subject is None:
            specimen = Specimen(None, grid.label_axes, grid.spacing, times=grid.times, unit=grid.length_unit)
        else:
            specimen = self.subject.specimen(progress)
        if origin and origin.recipe:
            specimen = replace(specimen, mask=origin.recipe.mask)
        intact = origin is not None and origin.result is not None and origin.describes(self.labels.data)
        # A copy, so that memberships built for one table do not stay in memory with the layer.
        result = (
            copy.copy(origin.result)
            if origin and intact and origin.result.labels.shape == labels.shape
            else None
        )
        return Arrays(labels, specimen, result)

    def read_memberships(self, progress: Progress) -> Any:
        """Those of the chosen layer, or None."""
        if self.memberships is None:
            return None
        data = as_array(self.memberships)
        if "C" in self.grid.axes:
            data = data.max(axis=1 + self.grid.axes.index("C"))
        return load_if_small(data, progress)


class LabelledForm:
    """The fields that Measure, Split objects and Evaluate share. They move on to each new segmentation."""

    def __init__(self, viewer: ViewerModel, *others: Any, channels: bool = False) -> None:
        self._viewer = viewer
        self.labels = LayerChoice(viewer, is_labels, "Labels", "A segmentation, from any source.")
        self.image = LayerChoice(viewer, is_image, "Image", "The layer whose intensities are used.", "none")
        self.measured = other_channels(
            viewer, self.image, "Also<br>measure", "Click the layers that are further channels of the image."
        )
        self.names = LineEdit(
            label="channel names", tooltip="A name for each channel, for the columns, such as: DAPI, GFP"
        )
        self.memberships = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Image) and layer.ndim > 2,
            "Memberships",
            "A layer with the classes on its first axis. Unedited labels from Segment know their own.",
            "from the run",
        )
        fields = [self.image, *[self.measured] * channels, *others]
        self.main = LayerAndAxes(viewer, self.labels, *fields, lender=self._file_of_image)
        self._offers_channels = channels
        self.labels.changed.connect(self._suggest_image)
        self.image.changed.connect(self._suggest_channels)
        published(viewer).connect(self._published)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._show_channels, position="last")
        active = viewer.layers.selection.active
        if active is None or not is_labels(active) or (origin_of(active) and not _is_segmentation(active)):
            self.labels.suggest(next(filter(_is_segmentation, reversed(viewer.layers)), None))
        self._suggest_image()
        self._suggest_channels()

    def snapshot(self) -> LabelledLayers:
        grid, memberships = self.main.grid(), self.memberships.value
        if memberships is not None and grid_shape(memberships)[1:] != grid.shape:
            raise ValueError(f"'{memberships.name}' must have a class axis and then the shape {grid.shape}")
        origin = origin_of(grid.layer)
        return LabelledLayers(
            grid,
            Pixels.of(grid.layer, grid),
            self._subject(grid, origin),
            None if memberships is None else full_resolution(memberships),
            origin,
        )

    def show_channels(self, names: Sequence[str]) -> None:
        """Show loaded channel names, and choose the other layers if they make up the number."""
        self.names.value = ", ".join(names)
        if len(names) == 1 + len(self.measured.choices):
            self.measured.value = list(self.measured.choices)

    def _subject(self, grid: LayerGrid, origin: Origin | None) -> Subject | None:
        if (image := self.image.value) is None:
            return None
        recipe = origin.recipe if origin and origin.source() is image else None
        further = [layer for ref in (recipe.further if recipe else ()) if (layer := ref()) is not None]
        measured = [
            layer for layer in self.measured.chosen() if self._offers_channels and layer not in further
        ]
        segmented = [pixels for layer in [image, *further] for pixels in self._pixels(layer, grid)]
        others = [pixels for layer in measured for pixels in self._pixels(layer, grid)]
        subject = Subject.of(grid, segmented, recipe and recipe.channel, others)
        names = tuple(filter(None, map(str.strip, self.names.value.split(","))))
        if names and not len(names) == len(set(names)) == subject.n_channels:
            raise ValueError(
                f"give {counted(subject.n_channels, 'channel name', 'different channel names')}, or none"
            )
        return replace(subject, given_names=names)

    def _channel_axis(self, image: Layer, labels: Layer) -> int | None:
        """Where `image` has channels that `labels` lack, as those of a batch do."""
        roles, shape = default_roles(image, self._viewer), grid_shape(image)
        axis = roles.index(CHANNELS) if CHANNELS in roles else None
        return axis if axis is not None and shape[:axis] + shape[axis + 1 :] == grid_shape(labels) else None

    def _pixels(self, image: Layer, grid: LayerGrid) -> list[Pixels]:
        axis = self._channel_axis(image, grid.layer)
        return [Pixels.of(image, grid)] if axis is None else Pixels.whole(image).channels(axis)

    def _file_of_image(self, labels: Layer) -> Provenance | None:
        """Labels that were painted here go by their image's file."""
        if (image := self.image.value) is None or (file := provenance_of(image)) is None:
            return None
        return file if grid_shape(image) == grid_shape(labels) else None

    def _published(self, event: Any) -> None:
        if _is_segmentation(event.value):
            self.labels.suggest(event.value)

    def _suggest_image(self) -> None:
        if (source := self.labels.value) is None:
            return
        while source is not None and not is_image(source) and origin_of(source) is not None:
            source = source_of(source)
        if source is None or is_image(source):  # If the image is gone, no other may stand in.
            self.image.suggest(source if source in self.image.choices else None)

    def _suggest_channels(self) -> None:
        self.measured.value = [
            k for k in siblings(self._viewer, self.image.value) if k in self.measured.choices
        ]
        self._show_channels()
        self.main.refresh()

    def _show_channels(self, *_: Any) -> None:
        if self._offers_channels:
            self.measured.visible = bool(self.measured.choices)


def _is_segmentation(layer: Layer) -> bool:
    origin = origin_of(layer)
    return origin is not None and origin.result is not None
