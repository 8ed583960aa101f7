"""Fields that choose layers, and fields whose values belong to one layer."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from magicgui.widgets import Widget
from napari.components import ViewerModel
from napari.layers import Layer

from ..layers.outputs import is_temporary, source_of
from .fields import Choice, MultipleChoice

#: Priorities of a field's callbacks. The old results go first, then the axes are shown, then the fields that
#: belong to the new layer are set. Any other callback runs after these.
FIRST, AXES, OWN_FIELDS = 4, 3, 2
_ROW = 18  # The height of an entry in a list.


class LayerField:
    """Keeps a field's choices equal to the viewer's layers, and its value through a renaming."""

    changed: Any
    choices: Any
    value: Any

    def _follow(self, viewer: ViewerModel, accept: Callable[[Layer], bool]) -> None:
        self.viewer, self._accept = viewer, accept
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self.reset_choices)
        self.reset_choices()

    def _layers(self) -> list[Layer]:
        return [
            layer for layer in reversed(self.viewer.layers) if self._accept(layer) and not is_temporary(layer)
        ]

    def _entries(self) -> list[tuple[str, Layer | None]]:
        # Qt would cut a long name's end, which is where the files of one experiment differ.
        layers = self._layers()
        short = [k.name if len(k.name) <= 21 else f"{k.name[:5]}…{k.name[-14:]}" for k in layers]
        return [
            (text if short.count(text) == 1 else k.name, k) for text, k in zip(short, layers, strict=True)
        ]

    def chosen(self) -> list[Layer]:
        """The chosen layers from the bottom of the layer list up, whatever the order of the clicks."""
        value = self.value if isinstance(self.value, list) else [self.value]
        return [layer for layer in self.viewer.layers if layer in value]

    def choose(self, layers: Iterable[Layer | None]) -> None:
        """Choose those of these layers that are on offer, and no others."""
        raise NotImplementedError

    def reset_choices(self, *_: object) -> None:
        if not hasattr(self, "viewer"):  # magicgui calls this while it builds the field.
            return
        before = self.value
        with self.changed.blocked():
            self.choices = []
            self.choices = self._entries()
            self.choose(before if isinstance(before, list) else [before])
        if self.value != before:
            self.changed.emit(self.value)


class LayerChoice(LayerField, Choice):
    """One layer, at first the active one. Given `empty`, the text for no layer, it starts at that."""

    def __init__(
        self,
        viewer: ViewerModel,
        accept: Callable[[Layer], bool],
        label: str,
        tooltip: str,
        empty: str | None = None,
    ) -> None:
        super().__init__(label=label, tooltip=tooltip)
        self._empty = empty
        self._follow(viewer, accept)
        if empty is None:
            layer = viewer.layers.selection.active
            while layer is not None and layer not in self.choices:  # From a result, go back to its image.
                layer = source_of(layer)
            self.suggest(layer)

    def _entries(self) -> list[tuple[str, Layer | None]]:
        # magicgui tells entries apart by their text, and a layer may well be called "none".
        return ([] if self._empty is None else [(f"({self._empty})", None)]) + super()._entries()

    def choose(self, layers: Iterable[Layer | None]) -> None:
        self.suggest(next((layer for layer in layers if layer in self.choices), None))

    def suggest(self, value: Layer | None) -> None:
        """Choose this layer if it is on offer."""
        if value in self.choices:
            self.value = value

    def required(self) -> Layer:
        if self.value is None:
            raise ValueError(f"there is no layer to use as {self.label}: open or make one first")
        return self.value


class LayersChoice(LayerField, MultipleChoice):
    """Any number of layers."""

    def __init__(
        self, viewer: ViewerModel, accept: Callable[[Layer], bool], label: str, tooltip: str
    ) -> None:
        super().__init__(_ROW, label=label, tooltip=tooltip)
        self._follow(viewer, accept)

    def choose(self, layers: Iterable[Layer | None]) -> None:
        self.value = [layer for layer in layers if layer in self.choices]
        self.native.setFixedHeight(_ROW * min(max(len(self.choices), 1), 3) + 4)


class PerLayer:
    """Gives some fields their own values for each layer that `choice` takes, as a mask belongs to its image.

    For a layer that was not chosen before, a field has the value that it started with, or the one that its
    function in `defaults` gives. `owner` gives the layer that the values belong to, if that is another one.
    """

    def __init__(
        self,
        choice: LayerChoice,
        *fields: Widget,
        defaults: Mapping[Widget, Callable[[], Any]] = {},
        owner: Callable[[Layer], Layer] = lambda layer: layer,
    ) -> None:
        self._choice, self._owner, self._defaults = choice, owner, defaults
        self._first_values: dict[Any, Any] = {field: field.value for field in cast(Any, fields)}
        self._saved: weakref.WeakKeyDictionary[Layer, dict[object, Any]] = weakref.WeakKeyDictionary()
        self._layer: weakref.ref[Layer] | None = None
        choice.changed.connect(self._switch, priority=OWN_FIELDS)
        self._switch()

    def saved(self, layer: Layer, field: LayerField) -> list[Layer]:
        """The layers that `field` held for a layer that is not chosen now, as far as they are still there."""
        references = self._saved.get(layer, {}).get(field, [])
        return [each for reference in references if (each := reference()) in field.viewer.layers]

    def _switch(self) -> None:
        before = self._layer and self._layer()
        layer = None if self._choice.value is None else self._owner(self._choice.value)
        if layer is before and layer is not None:
            return
        if before is not None:  # The references are weak, so that a deleted layer's memory is freed.
            self._saved[before] = {
                field: list(map(weakref.ref, field.chosen()))
                if isinstance(field, LayerField)
                else field.value
                for field in self._first_values
            }
        self._layer = None if layer is None else weakref.ref(layer)
        saved = {} if layer is None else self._saved.get(layer, {})
        for field, value in self._first_values.items():
            value = self._defaults[field]() if field in self._defaults and not saved else value
            if isinstance(field, LayerField):
                field.reset_choices()
                field.choose(self.saved(layer, field) if saved else value or [])
            else:
                field.value = saved.get(field, value)
