"""What to segment: an image with its further channels and mask, and the fields that choose them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from magicgui.widgets import CheckBox, SpinBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from qtpy.QtWidgets import QSizePolicy

from ..engine.parameters import MAX_CLUSTERS, N_CLUSTERS
from .arrays import Pixels, image_axes, join_channels, load_if_small
from .axes import LayerAndAxes
from .fields import LayerChoice, LayersChoice
from .grid import LayerGrid
from .jobs import Progress
from .outputs import is_map
from .panel import Fold, column, row


def is_image(layer: Layer) -> bool:
    return isinstance(layer, Image) and not is_map(layer)


def is_labels(layer: Layer) -> bool:
    return isinstance(layer, Labels)


def mask_choice(viewer: ViewerModel) -> LayerChoice:
    return LayerChoice(
        viewer,
        lambda layer: is_labels(layer) or (is_image(layer) and not layer.rgb),
        "Mask",
        "Only pixels where this layer is above 0 are used. For a series, one frame's mask will do.",
        "whole image",
    )


def reference_choice(viewer: ViewerModel, empty: str) -> LayerChoice:
    return LayerChoice(
        viewer,
        is_labels,
        "Reference",
        "The true labels, or any other segmentation. Numbering does not matter.",
        empty,
    )


def read_mask(mask: Pixels | None, grid: LayerGrid, progress: Progress) -> Any:
    return None if mask is None else load_if_small(mask.labels(grid), progress) > 0


@dataclass(frozen=True)
class Subject:
    """A snapshot of the layers to segment."""

    grid: LayerGrid
    channels: tuple[Pixels, ...]
    mask: Pixels | None = None

    @property
    def geometry(self) -> dict[str, Any]:
        """The engine's `axes` and `spacing`."""
        return {"axes": image_axes(self.channels, self.grid), "spacing": self.grid.spacing}

    def read(self, progress: Progress) -> tuple[Any, Any]:
        """The image and the mask. Large lazy layers stay lazy, and so take the engine's dask path."""
        image = load_if_small(join_channels(self.channels, self.grid), progress)
        return image, read_mask(self.mask, self.grid, progress)

    def script(self, parameters: Mapping[str, Any]) -> str:
        """Python that repeats a run on these layers."""
        axes = self.geometry["axes"]
        arrays = [channel.code + ("[..., :3]" if channel.rgb else "") for channel in self.channels]
        image = arrays[0]
        if len(arrays) > 1:
            flat = [axes != self.grid.axes and not channel.rgb for channel in self.channels]
            items = "".join(f"    {a}{'[..., None]' * f},\n" for a, f in zip(arrays, flat, strict=True))
            image = f"np.concatenate([\n{items}], axis={axes.index('C')})"
        mask = "None"
        if self.mask is not None:
            mask = self.mask.code
            if self.mask.has_channel_axis(self.grid):
                mask = f"np.max({mask}, axis={axes.index('C')})"
            mask += " > 0"
        arguments = "".join(f"    {name}={value!r},\n" for name, value in parameters.items())
        return (
            "import numpy as np\n\nfrom napari_fcm.engine import segment\n\n"
            "# For napari's console. Elsewhere, read these two from files.\n"
            f"image = {image}\nmask = {mask}\n\n"
            f"result = segment(\n    image,\n    mask=mask,\n{arguments})\nlabels = result.labels\n"
        )


class SubjectForm:
    """The fields that Segment, Compare and the noise sweep share."""

    def __init__(self, viewer: ViewerModel, *others: Any) -> None:
        self.image = LayerChoice(viewer, is_image, "Image", "The layer to segment.")
        self.classes = SpinBox(
            value=N_CLUSTERS.default,
            min=int(N_CLUSTERS.minimum),
            max=MAX_CLUSTERS,
            tooltip="How many intensity classes, background included: 2 for nuclei, 3 for a masked brain.",
        )
        self.classes.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.count_classes = CheckBox(text="auto", tooltip="Count the peaks of the denoised histogram.")
        self.count_classes.changed.connect(lambda on: self.classes.native.setEnabled(not on))
        classes = row(self.classes, self.count_classes)
        classes.label = "Classes"
        self.mask = mask_choice(viewer)
        self.channels = LayersChoice(
            viewer,
            lambda layer: is_image(layer) and layer is not self.image.value,
            "Further<br>channels",
            "Click the layers to cluster together with the image. Classes then differ in any channel.",
        )
        self.image.changed.connect(self.channels.reset_choices, priority=1)
        self.main = LayerAndAxes(viewer, self.image, classes, *others)
        self.more = Fold("Mask and channels", column(self.mask, self.channels))

    @property
    def n_clusters(self) -> int | str:
        return "auto" if self.count_classes.value else self.classes.value

    @n_clusters.setter
    def n_clusters(self, value: int | str) -> None:
        self.count_classes.value = value == "auto"
        if isinstance(value, int):
            self.classes.value = value

    def subject(self) -> Subject:
        grid = self.main.grid()
        channels = tuple(Pixels.of(layer, grid) for layer in [grid.layer, *self.channels.chosen()])
        mask = None if self.mask.value is None else Pixels.of(self.mask.value, grid, one_frame=True)
        return Subject(grid, channels, mask)
