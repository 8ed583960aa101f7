"""Puts results in the viewer. A rerun updates its own layer, unless the user has made it theirs."""

import functools
import importlib
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from napari.utils.colormaps import label_colormap
from napari.utils.events import EventEmitter

from ...batch import Reading
from ...io import Settings
from .file_info import grid_shape
from .grid import LayerGrid, move_to, placement, with_leading_axis

#: The key in an output's ``metadata`` under which it records how it was made.
RECORD = "napari_fcm"
#: The kinds of output that are not themselves images to segment.
_MAPS = ("memberships", "fractions", "uncertainty", "bias field")


_published: weakref.WeakKeyDictionary[ViewerModel, EventEmitter] = weakref.WeakKeyDictionary()


def published(viewer: ViewerModel) -> EventEmitter:
    """An event whose `value` is each layer that a widget has added to this viewer, or updated."""
    return _published.setdefault(viewer, EventEmitter(type_name="published"))


class Recipe(NamedTuple):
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
        What went into the output that settings cannot hold.
    loaded : Settings, optional
        The file that Segment had loaded, if it holds objects or measurements for the next widget.
    bids : tuple of str
        The suffixes of the image's files, if they have BIDS names.
    reading : Reading
        What the user has said of the image in place of its file.
    mask : array, optional
        The mask of the run, outside which nothing is measured.
    """

    settings: Settings
    channel: int | None = None
    further: tuple[weakref.ref[Layer], ...] = ()
    pattern: str = ""
    caveats: tuple[str, ...] = ()
    loaded: Settings | None = None
    bids: tuple[str, ...] = ()
    reading: Reading = Reading()
    mask: Any = None

    def with_caveat(self, text: str) -> "Recipe":
        return self._replace(caveats=tuple(dict.fromkeys([*self.caveats, text])))


@dataclass
class Origin:
    """What is known of a layer that a widget made."""

    source: weakref.ref[Layer]
    kind: str
    checksum: int | None
    result: Any = None
    recipe: Recipe | None = None
    touched: bool = False
    name: str = ""
    features: Any = None

    def touch(self, *_: Any) -> None:
        self.touched = True

    def describes(self, data: Any) -> bool:
        """Whether `data` is still as it was made. This reads all of it, so it belongs in a job."""
        return not self.touched and checksum(data) == self.checksum

    def remember(self, layer: Layer) -> None:
        """Note the name and features that the layer has been given here."""
        self.name = layer.name
        self.features = layer.features.copy() if isinstance(layer, Labels) else None

    def is_claimed(self, layer: Layer) -> bool:
        """Whether the user has painted, renamed or annotated the layer, so that it must not be replaced."""
        annotated = self.features is not None and not self.features.equals(layer.features)
        return self.touched or annotated or layer.name != self.name


_origins: weakref.WeakKeyDictionary[Layer, Origin] = weakref.WeakKeyDictionary()


def origin_of(layer: Layer | None) -> Origin | None:
    return None if layer is None else _origins.get(layer)


def source_of(layer: Layer | None) -> Layer | None:
    """The layer that `layer` was made from, if a widget made it."""
    origin = origin_of(layer)
    return origin.source() if origin else None


def is_preview(layer: Layer) -> bool:
    return layer.metadata.get(RECORD) == {"output": "preview"}


def is_underlay(layer: Layer) -> bool:
    """Whether the layer only repeats an image in a tile of its own."""
    return layer.metadata.get(RECORD) == {"output": "underlay"}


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


def checksum(data: Any) -> int | None:
    """Catches edits from the console, which raise no event."""
    return zlib.crc32(np.ascontiguousarray(data).data) if isinstance(data, np.ndarray) else None


@functools.cache
def preload_labels() -> None:
    """Import what napari needs for its first labels layer, so that the GUI thread does not have to."""
    importlib.import_module("pandas")
    label_colormap()


@dataclass
class Output:
    """A layer to be.

    Attributes
    ----------
    kind : str
        Ends its name, and tells a rerun which layer to update.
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
    data: Any
    record: dict[str, Any]
    style: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    leading_axis: str = ""
    result: Any = None
    recipe: Recipe | None = None
    outlined: bool = False


class Publisher:
    """Turns a job's outputs into layers on a grid. Create it on the GUI thread; call it in the job."""

    def __init__(self, viewer: ViewerModel, grid: LayerGrid) -> None:
        self._viewer, self._grid = viewer, grid
        self._metadata = grid.layer.metadata | (grid.file.metadata if grid.file else {})
        self._earlier = {
            origin.kind: layer
            for layer, origin in _origins.items()
            if origin.source() is grid.layer and layer in viewer.layers
        }

    def __call__(self, output: Output) -> Callable[[], None]:
        """Do the slow part now, and return the step that the GUI thread is to take."""
        preload_labels()
        earlier = self._earlier.get(output.kind)
        if earlier is not None and not _origins[earlier].describes(earlier.data):
            _origins[earlier].touch()
        source = weakref.ref(self._grid.layer)
        origin = Origin(source, output.kind, checksum(output.data), output.result, output.recipe)
        return lambda: self._show(output, origin, earlier)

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
            and layer in self._viewer.layers
            and not _origins[layer].is_claimed(layer)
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
            options = {"name": f"{grid.name} {output.kind}", "metadata": metadata, "multiscale": multiscale}
            layer = Layer.create(
                output.data, options | place | output.style | output.state, output.layer_type
            )
        _origins[layer] = origin
        if layer not in self._viewer.layers:
            self._viewer.add_layer(layer)
            if output.outlined:  # Only now, or napari would trace the outlines twice.
                layer.contour = 1
        origin.remember(layer)
        for name in ("data", "paint", "labels_update"):
            if name in layer.events.emitters:
                layer.events[name].connect(origin.touch)
        published(self._viewer)(value=layer)
