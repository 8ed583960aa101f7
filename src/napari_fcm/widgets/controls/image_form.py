"""The fields that choose what to segment."""

import contextlib
from collections.abc import Sequence

import numpy as np
from magicgui.widgets import CheckBox, SpinBox, Widget
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from qtpy.QtWidgets import QSizePolicy

from ...engine.parameters import MAX_CLUSTERS, N_CLUSTERS
from ...io import Settings
from ..layers.file_info import file_info, grid_shape
from ..layers.grid import LayerGrid
from ..layers.image_layers import ImageLayers
from ..layers.outputs import is_map, is_temporary, origin_of
from ..layers.scans import other_scan
from .axes import LayerAndAxes, grid_of
from .fields import Choice
from .layer_fields import LayerChoice, LayerField, LayersChoice, PerLayer
from .layout import Fold, column, row

_COLOURS = ["red", "green", "blue"]


def is_image(layer: Layer) -> bool:
    return isinstance(layer, Image) and not is_map(layer) and not is_temporary(layer)


def is_labels(layer: Layer) -> bool:
    return isinstance(layer, Labels)


def mask_choice(viewer: ViewerModel) -> LayerChoice:
    return LayerChoice(
        viewer,
        lambda layer: isinstance(layer, Labels | Shapes) or (is_image(layer) and not layer.rgb),
        "Mask",
        "Only pixels inside these shapes, or where this layer is finite and not 0, are used.\n"
        "For a series, a mask of one frame is enough. Shapes drawn on only one plane apply to all planes.",
        "whole image",
    )


def reference_choice(viewer: ViewerModel, empty: str) -> LayerChoice:
    tooltip = "The true labels, or any other segmentation. Numbering does not matter."
    return LayerChoice(viewer, is_labels, "Reference", tooltip, empty)


def other_channels(viewer: ViewerModel, image: LayerChoice, label: str, tooltip: str) -> LayersChoice:
    """A choice among the layers that could be further channels of the chosen image."""

    def fits(layer: Layer) -> bool:
        first = image.value
        if first in (None, layer) or not is_image(layer):
            return False
        return grid_shape(layer) == grid_shape(first) or other_scan(layer, first) is not None

    return LayersChoice(viewer, fits, label, tooltip)


def siblings(viewer: ViewerModel, image: Layer | None) -> list[Layer]:
    """The other layers that are channels of `image`'s file."""
    file = None if image is None else file_info(image)
    if file is None or file.channel is None:
        return []
    found = {
        other.channel: layer
        for layer in viewer.layers
        if is_image(layer) and origin_of(layer) is None and (other := file_info(layer))
        if (other.path, other.shape) == (file.path, file.shape) and other.channel not in (None, file.channel)
    }
    return list(found.values())


def channel_titles(grid: LayerGrid) -> list[str]:
    """What to call each channel of a layer."""
    if getattr(grid.layer, "rgb", False):
        return _COLOURS
    count = grid.shape[grid.axes.index("C")] if "C" in grid.axes else 0
    names = grid.file.channel_names if grid.file else ()
    return list(names) if len(names) == count else list(map(str, range(count)))


class ImageForm:
    """The fields that Segment, Compare and the noise sweep share.

    The mask, the further channels, the prior maps and any layer field in `others` belong to the image.
    """

    def __init__(self, viewer: ViewerModel, *others: Widget, as_step: bool = False) -> None:
        """With `as_step` there are prior maps, and the caller places `class_row`."""
        self._viewer = viewer
        self.image = LayerChoice(viewer, is_image, "Image", "The layer to segment.")
        self._titles: list[str] = []
        self.channel = Choice(
            label="Channel",
            choices=lambda _: [("(all together)", None), *((t, k) for k, t in enumerate(self._titles))],
            tooltip="The channel to segment. The table measures the others too.",
        )
        self.classes = SpinBox(
            value=N_CLUSTERS.default,
            min=int(N_CLUSTERS.minimum),
            max=MAX_CLUSTERS,
            tooltip="How many intensity classes, background included: 2 for nuclei, 3 for a masked brain.",
        )
        self.classes.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.count_classes = CheckBox(text="auto", tooltip="Count the peaks of the denoised histogram.")
        self.count_classes.changed.connect(lambda on: self.classes.native.setEnabled(not on))
        self.class_row = row(self.classes, self.count_classes)
        self.class_row.label = "Classes"
        self.mask = mask_choice(viewer)
        self.channels = other_channels(
            viewer,
            self.image,
            "Segment together<br>with",
            "Click the layers to cluster together with the image. Classes then differ in any channel.",
        )
        self.priors = LayersChoice(
            viewer,
            lambda layer: isinstance(layer, Image) and not layer.rgb and layer is not self.image.value,
            "Prior maps",
            "Click a map of probabilities for each class. The lowest in the layer list is class 1.\n"
            "One layer with the classes on its first axis also works.",
        )
        self.main = LayerAndAxes(viewer, self.image, self.channel, *[self.class_row] * (not as_step), *others)
        self.more = Fold("Mask and channels", column(self.mask, self.channels, *[self.priors] * as_step))
        own = [field for field in others if isinstance(field, LayerField)]
        self._per_image = PerLayer(self.image, self.mask, self.channels, self.priors, *own)
        self._count_chosen = False
        self.channel.changed.connect(self._show_channel)
        self.classes.changed.connect(self._choose_count, priority=1)
        self.main.changed.connect(self._follow_image, priority=1)
        self._follow_image()

    def summary(self) -> str:
        """What is segmented, in a few words."""
        words = [self.image.current_choice] * (self.image.value is not None)
        words += [f"channel {self.channel.current_choice}"] * (self.channel.value is not None)
        words += [f"within {self.mask.current_choice}"] * (self.mask.value is not None)
        words += ["with further layers"] * bool(self.channels.value or self.priors.value)
        return ", ".join(words)

    def _choose_count(self) -> None:
        self._count_chosen = True

    def _show_channel(self, channel: int | None) -> None:
        """Move the slider to the chosen channel."""
        with contextlib.suppress(ValueError):  # An RGB layer has no such slider.
            grid, dims = self.main.grid(), self._viewer.dims
            axis = grid.axes.index("C")
            if channel is not None:
                world = grid.layer.data_to_world(channel * np.eye(len(grid.shape))[axis])
                dims.set_point(dims.ndim - len(grid.shape) + axis, world[axis])

    def _follow_image(self) -> None:
        try:
            grid = self.main.grid()
        except ValueError:  # Run says what is wrong.
            grid = None
        titles = channel_titles(grid) if grid else []
        if titles != self._titles:
            # The same stain may have another number in this image.
            title = None if self.channel.value is None else self._titles[self.channel.value]
            self._titles = titles
            self.channel.reset_choices()
            self.channel.value = titles.index(title) if title in titles else None
        self.channel.visible = len(titles) > 1
        if grid and not self._count_chosen:
            # A scan has three tissues. Under a microscope, a third class would take the dim objects.
            with self.classes.changed.blocked():
                self.classes.value = N_CLUSTERS.default if grid.unit == "mm" else 2

    @property
    def n_clusters(self) -> int | str:
        return "auto" if self.count_classes.value else self.classes.value

    @n_clusters.setter
    def n_clusters(self, value: int | str) -> None:
        self.count_classes.value = value == "auto"
        if isinstance(value, int):
            self.classes.value, self._count_chosen = value, True

    def layers(self, one_channel: bool = False) -> ImageLayers:
        """The chosen image, with its mask, further channels and prior maps.

        With `one_channel`, only the image's chosen or first channel is segmented. The others are measured.
        """
        grid, further, channel = self.main.grid(), self.channels.chosen(), self.channel.value
        mask, priors = self.mask.value, self.priors.chosen()
        if one_channel:
            return ImageLayers.of(
                grid, [grid.layer], channel or 0, measured=further, mask=mask, priors=priors
            )
        return ImageLayers.of(grid, [grid.layer, *further], channel, mask=mask, priors=priors)

    def layers_of(self, image: Layer) -> ImageLayers:
        """The same for any image, as the form would show it if that image were chosen."""
        if image is self.image.value:
            return self.layers()
        grid = grid_of(image, self._viewer)
        masks, further, priors = (
            self._per_image.saved(image, k) for k in (self.mask, self.channels, self.priors)
        )
        titles = channel_titles(grid)
        channel = self.channel.value if len(titles) == len(self._titles) else None
        if channel is not None and self._titles[channel] in titles:
            channel = titles.index(self._titles[channel])
        return ImageLayers.of(grid, [image, *further], channel, mask=next(iter(masks), None), priors=priors)

    def show_channels(self, settings: Settings) -> None:
        """Choose the channels that loaded settings name, or raise if the layers do not have them."""
        wanted = list(settings.some_channels)
        if not wanted:
            self.channel.value = None
            return
        image = self.image.required()
        if len(self._titles) > 1:
            if len(wanted) > 1:
                raise ValueError("these settings segment several channels: split the layer into its channels")
            names = (
                settings.channel_names if len(settings.channel_names) == len(self._titles) else self._titles
            )
            self.channel.value = _place(wanted[0], names, list(range(len(names))))
            return
        layers = [image, *(siblings(self._viewer, image) or self.channels.choices)]
        whole = ImageLayers.of(self.main.grid(), layers)
        ordered = whole.channels
        names = settings.channel_names if len(settings.channel_names) == len(layers) else whole.names or [""]
        own = [file.channel if file else None for file in map(file_info, ordered)]
        numbers = list(range(len(layers))) if None in own else own
        first, *further = (ordered[_place(channel, names, numbers)] for channel in wanted)
        self.image.value = first
        self.channels.value = further


def _place(channel: str | int, names: Sequence[str], numbers: Sequence[int | None]) -> int:
    """Where a channel that settings give by name or by number is among the channels at hand."""
    if channel in names:
        return names.index(channel)
    if str(channel).isdecimal() and int(channel) in numbers:
        return numbers.index(int(channel))
    raise ValueError(f"these settings are for channel {channel}, which this image does not have")
