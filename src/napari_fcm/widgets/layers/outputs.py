"""Puts results in the viewer. A rerun updates its own layer, unless the user has changed that layer."""

import functools
import importlib
import weakref
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import label_colormap
from napari.utils.events import EventEmitter

from ... import engine
from ...batch import Reading
from ...engine.types import Array
from ...io import Settings
from .file_info import grid_shape
from .grid import LayerGrid, move_to, placement, with_leading_axis

if TYPE_CHECKING:
    import pandas as pd

#: The key in an output's ``metadata`` under which it records how it was made.
RECORD = "napari_fcm"
#: The kinds of output that are not themselves images to segment.
_MAPS = ("memberships", "fractions", "uncertainty", "bias field")


_published: weakref.WeakKeyDictionary[ViewerModel, EventEmitter] = weakref.WeakKeyDictionary()


def published(viewer: ViewerModel) -> EventEmitter:
    """An event whose `value` is each layer that a widget has added to this viewer, or updated."""
    return _published.setdefault(viewer, EventEmitter(type_name="published"))


class Workflow(NamedTuple):
    """How a batch repeats an output.

    Attributes
    ----------
    settings : Settings
        For the image as its files hold it.
    channel, further
        The one channel of the image that was segmented, and the further layers that were.
    pattern : str
        Joins the files of one image, if its channels came from several.
    caveats : tuple of str
        Sentences on what was used for the output, but cannot be saved in settings.
    bids : tuple of str
        The suffixes of the image's files, if they have BIDS names.
    reading : Reading
        The axes and pixel size that the user has set, where they differ from the file's.
    """

    settings: Settings
    channel: int | None = None
    further: tuple[weakref.ref[Layer], ...] = ()
    pattern: str = ""
    caveats: tuple[str, ...] = ()
    bids: tuple[str, ...] = ()
    reading: Reading = Reading()
    mask: Array | None = None

    def with_caveat(self, text: str) -> "Workflow":
        return self._replace(caveats=tuple(dict.fromkeys([*self.caveats, text])))


@dataclass
class Origin:
    """What is known of a layer that a widget made."""

    source: weakref.ref[Layer]
    kind: str
    checksum: int | None
    result: engine.Segmentation | None = None
    workflow: Workflow | None = None
    touched: bool = False
    name: str = ""
    features: "pd.DataFrame | None" = None

    def touch(self, *_: object) -> None:
        self.touched = True

    def describes(self, data: Array) -> bool:
        """Whether `data` is still as it was made. This reads all of it, so it belongs in a job."""
        return not self.touched and checksum(data) == self.checksum

    def remember(self, layer: Layer) -> None:
        """Note the name and features that the layer has been given here."""
        self.name = layer.name
        self.features = layer.features.copy() if isinstance(layer, Labels) else None

    def is_claimed(self, layer: Layer) -> bool:
        """Whether the user has painted, renamed or added features to the layer, so that it must stay."""
        annotated = self.features is not None and not self.features.equals(layer.features)
        return self.touched or annotated or layer.name != self.name


_origins: weakref.WeakKeyDictionary[Layer, Origin] = weakref.WeakKeyDictionary()


def origin_of(layer: Layer | None) -> Origin | None:
    return None if layer is None else _origins.get(layer)


def source_of(layer: Layer | None) -> Layer | None:
    """The layer that `layer` was made from, if a widget made it."""
    origin = origin_of(layer)
    return origin.source() if origin else None


def original_of(layer: Layer) -> Layer:
    """The layer that `layer` was made from through any number of steps, or else itself."""
    return layer if (source := source_of(layer)) is None else original_of(source)


# A copy that the user makes of a layer has its metadata, so only the layer's identity shows who made it.
_temporary: weakref.WeakKeyDictionary[Layer, tuple[str, str]] = weakref.WeakKeyDictionary()


def add_temporary(viewer: ViewerModel, layer: Layer, kind: str) -> None:
    """Add a layer that is only there to be looked at, and that a widget will remove again."""
    _temporary[layer] = kind, ""
    viewer.add_layer(layer)
    _temporary[layer] = kind, layer.name  # napari may have given it another.


def is_temporary(layer: Layer, kind: str | None = None) -> bool:
    """Whether a widget may remove the layer, which it may not after the user has renamed it."""
    return (
        layer in _temporary
        and _temporary[layer][1] in ("", layer.name)
        and kind in (None, _temporary[layer][0])
    )


def is_map(layer: Layer) -> bool:
    """Whether the layer is a by-product, such as an uncertainty map."""
    origin = origin_of(layer)
    return origin is not None and origin.kind.endswith(_MAPS)


def latest(viewer: ViewerModel, source: Layer | None, kind: str) -> Layer | None:
    """The newest output of this kind that was made from `source` and is still in the viewer."""
    if source is None:  # That is what a deleted source reads as, too.
        return None
    for layer, origin in reversed(list(_origins.items())):
        if origin.kind == kind and origin.source() is source and layer in viewer.layers:
            return layer
    return None


def uncover(viewer: ViewerModel, image: Layer, keep: Collection[Layer | None] = ()) -> None:
    """Show an image, and hide the images that cover it, except those in `keep`."""
    for layer in () if viewer.canvas.grid.enabled else viewer.layers[viewer.layers.index(image) + 1 :]:
        is_opaque = isinstance(layer, Image) and layer.blending != "additive" and layer.opacity == 1
        if is_opaque and not is_temporary(layer) and layer not in keep and _overlap(layer, image):
            layer.visible = False
    image.visible = True


def _overlap(first: Layer, second: Layer) -> bool:
    (low, high), (start, end) = (layer.extent.world[:, -2:] for layer in (first, second))
    return first.units[-2:] != second.units[-2:] or bool(np.all((low <= end) & (start <= high)))


def checksum(data: Array) -> int | None:
    """A number that reveals edits from the console, which raise no event."""
    return zlib.crc32(np.ascontiguousarray(data).data) if isinstance(data, np.ndarray) else None


@functools.cache
def preload_labels() -> None:
    """Import what napari needs for its first labels layer, so that the GUI thread does not have to."""
    importlib.import_module("pandas")
    label_colormap()


@dataclass
class Output:
    """A result that is to become a layer.

    Attributes
    ----------
    kind : str
        It ends the layer's name, and tells a rerun which layer to update.
    record : dict
        How it was made.
    style, state : dict
        Layer attributes. `style` is set once and is then the user's to change; `state` is set on every run.
    leading_axis : str
        The label of an axis that the data has in front of the grid's.
    result
        The segmentation behind it, whose memberships other widgets may want.
    """

    kind: str
    layer_type: str
    data: Array
    record: dict[str, Any]
    style: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    leading_axis: str = ""
    result: engine.Segmentation | None = None
    workflow: Workflow | None = None
    outlined: bool = False


class Publisher:
    """Turns a job's outputs into layers on a grid. Create it on the GUI thread, and call it in the job.

    `inputs` are the layers that the job reads. It never replaces or removes those.
    """

    def __init__(self, viewer: ViewerModel, grid: LayerGrid, inputs: Collection[Layer] = ()) -> None:
        self._viewer, self._grid = viewer, grid
        self._metadata = grid.layer.metadata | (grid.file.metadata if grid.file else {})
        self._earlier = {
            origin.kind: layer
            for layer, origin in _origins.items()
            if origin.source() is grid.layer and layer in viewer.layers and layer not in inputs
        }
        #: The layers that this job has added or updated, by their kind.
        self.layers: dict[str, Layer] = {}

    def __call__(self, output: Output) -> Callable[[], None]:
        """Do the slow part now, and return the step that the GUI thread is to take."""
        preload_labels()
        earlier = self._checked(output.kind)
        self._earlier.pop(output.kind, None)  # So `tidy` leaves it.
        source = weakref.ref(self._grid.layer)
        origin = Origin(source, output.kind, checksum(output.data), output.result, output.workflow)
        return lambda: self._show(output, origin, earlier)

    def tidy(self, kinds: Collection[str]) -> Callable[[], None]:
        """Like a call, but its step removes an earlier run's layers of those kinds that this run lacks."""
        earlier = [self._checked(kind) for kind in kinds]

        def remove() -> None:
            for layer in earlier:
                if self._is_replaceable(layer):
                    self._viewer.layers.remove(layer)

        return remove

    def _checked(self, kind: str) -> Layer | None:
        """The earlier output of this kind. If its pixels were changed in the console, that is noted."""
        layer = self._earlier.get(kind)
        if layer is not None and (origin := origin_of(layer)) and not origin.describes(layer.data):
            origin.touch()
        return layer

    def _is_replaceable(self, layer: Layer | None) -> bool:
        return layer is not None and layer in self._viewer.layers and not _origins[layer].is_claimed(layer)

    def _show(self, output: Output, origin: Origin, layer: Layer | None) -> None:
        grid = self._grid
        place = placement(grid.layer) if grid_shape(grid.layer) == grid.shape else grid.place
        if output.leading_axis:
            place = with_leading_axis(place, output.leading_axis)
        record = {"output": output.kind, "source": grid.name, "roles": list(grid.roles), **output.record}
        metadata = self._metadata | {RECORD: record}
        multiscale = isinstance(output.data, list)
        if (
            layer is not None
            and self._is_replaceable(layer)
            and (layer.ndim, layer.multiscale) == (len(place["scale"]), multiscale)
            and getattr(layer, "rgb", False) == output.style.get("rgb", False)
        ):
            del _origins[layer]  # So that it counts as the newest.
            layer.data = output.data
            layer.metadata = layer.metadata | metadata
            move_to(layer, place)
            for name, value in output.state.items():
                setattr(layer, name, value)
        else:
            name = (
                f"{grid.name.removesuffix(' labels') if origin_of(grid.layer) else grid.name} {output.kind}"
            )
            options = {"name": name, "metadata": metadata, "multiscale": multiscale}
            layer = Layer.create(
                output.data, options | place | output.style | output.state, output.layer_type
            )
        _origins[layer], self.layers[output.kind] = origin, layer
        if layer not in self._viewer.layers:
            self._viewer.add_layer(layer)
            if output.outlined:  # Only now, or napari would trace the outlines twice.
                layer.contour = 1
        origin.remember(layer)
        for name in ("data", "paint", "labels_update"):
            if name in layer.events.emitters:
                layer.events[name].connect(origin.touch)
        published(self._viewer)(value=layer)
