"""Form fields: parameters from their declarations, and choices of layer."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, Select, SpinBox, Widget
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QListView, QSizePolicy

from ... import engine
from ...engine.parameters import Parameter, check_parameters
from ..layers.outputs import is_preview, source_of
from .panel import align_labels

_LARGEST_INT = 2**31 - 1


def narrow(combo: ComboBox) -> ComboBox:
    """Let a long entry be cut short, where it would widen the dock."""
    combo.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.native.setMinimumContentsLength(6)
    combo.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


def parameter_field(parameter: Parameter) -> Widget:
    """The field for one parameter.

    Real numbers are typed as text, because a spin box would round 1e-5, or a loaded setting, to its decimals.
    """
    field: Widget
    if parameter.choices:
        choices = [(str(choice), choice) for choice in parameter.choices]
        automatic = [(parameter.empty, None)] if parameter.default is None else []
        field = narrow(ComboBox(choices=automatic + choices))
    elif parameter.kind is bool and parameter.default is None:
        field = narrow(ComboBox(choices=[(parameter.empty, None), ("yes", True), ("no", False)]))
    elif parameter.kind is bool:
        field = CheckBox()
        field.text = parameter.name  # The constructor would turn underscores into spaces.
    elif parameter.kind is int and parameter.default is not None:
        lowest = max(parameter.minimum + parameter.above, -_LARGEST_INT)
        field = SpinBox(
            value=parameter.default, min=int(lowest), max=int(min(parameter.maximum, _LARGEST_INT))
        )
    else:
        field = LineEdit()
        field.native.setPlaceholderText(
            parameter.empty if parameter.default is None else str(parameter.default)
        )
    limited = math.isfinite(parameter.minimum) or math.isfinite(parameter.maximum)
    field.tooltip = parameter.help + (f" Must be {parameter.allowed}." if limited else "")
    field.name = field.label = parameter.name
    _write(field, parameter.default)
    return field


def _write(field: Any, value: Any) -> None:
    field.value = ("" if value is None else str(value)) if isinstance(field, LineEdit) else value


def _read(field: Any, parameter: Parameter) -> Any:
    if not isinstance(field, LineEdit):
        return field.value
    if not field.value.strip():
        return parameter.default
    try:
        return parameter.kind(field.value)
    except ValueError:
        return field.value  # `Parameter.check` says what is wrong with it.


class ParameterForm(Container):
    """One field for each declared parameter."""

    def __init__(self, parameters: Iterable[Parameter] = ()) -> None:
        super().__init__()
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(2)
        self.declare(parameters)

    def declare(self, parameters: Iterable[Parameter]) -> None:
        """Replace the fields by those of `parameters`, at their defaults."""
        self._declared = tuple(parameters)
        self.clear()
        self.extend(parameter_field(parameter) for parameter in self._declared)
        align_labels(self)

    def values(self) -> dict[str, Any]:
        """The checked values."""
        return {p.name: p.check(_read(self[p.name], p)) for p in self._declared}

    def fill(self, values: Mapping[str, Any]) -> None:
        """Show `values`, and the defaults of the parameters that they leave out."""
        for name, value in check_parameters(self._declared, values, "this form").items():
            _write(self[name], value)


class _FollowsLayers:
    """Keeps a field's choices equal to the viewer's layers, and its value through a renaming."""

    changed: Any
    choices: Any
    value: Any

    def _follow(self, viewer: ViewerModel, accept: Callable[[Layer], bool]) -> None:
        self._viewer, self._accept = viewer, accept
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self.reset_choices)
        self.reset_choices()

    def _layers(self) -> list[Layer]:
        return [
            layer for layer in reversed(self._viewer.layers) if self._accept(layer) and not is_preview(layer)
        ]

    def _entries(self) -> list[tuple[str, Layer | None]]:
        # Qt would cut a long name's end, which is where the files of one experiment differ.
        layers = self._layers()
        short = [k.name if len(k.name) <= 22 else f"{k.name[:5]}…{k.name[-16:]}" for k in layers]
        return [
            (text if short.count(text) == 1 else k.name, k) for text, k in zip(short, layers, strict=True)
        ]

    def _keep(self, before: Any) -> None:
        raise NotImplementedError

    def reset_choices(self, *_: Any) -> None:
        if not hasattr(self, "_viewer"):  # magicgui calls this while it builds the field.
            return
        before = self.value
        with self.changed.blocked():
            self.choices = []
            self.choices = self._entries()
            self._keep(before)
        if self.value != before:
            self.changed.emit(self.value)


class LayerChoice(_FollowsLayers, ComboBox):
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
        narrow(self)
        self._empty = empty
        self._follow(viewer, accept)
        if empty is None:
            layer = viewer.layers.selection.active
            while layer is not None and layer not in self.choices:  # From a result, go back to its image.
                layer = source_of(layer)
            self._keep(layer)

    def _entries(self) -> list[tuple[str, Layer | None]]:
        # magicgui tells entries apart by their text, and a layer may well be called "none".
        return ([] if self._empty is None else [(f"({self._empty})", None)]) + super()._entries()

    def _keep(self, before: Any) -> None:
        if before in self.choices:
            self.value = before

    def suggest(self, layer: Layer | None) -> None:
        """Choose `layer` if it is on offer."""
        self._keep(layer)

    def required(self) -> Layer:
        if self.value is None:
            raise ValueError(f"there is no layer to use as {self.label}: open or make one first")
        return self.value


class MultipleChoice(Select):
    """A list in which a click toggles an entry."""

    def __init__(self, height: int, **options: Any) -> None:
        super().__init__(**options)
        self.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.native.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.native.setFixedHeight(height)
        self.native.setStyleSheet("QListView::item:selected { background: #455fc6; color: white }")


class MethodsChoice(MultipleChoice):
    """Any number of methods. It starts with the default, plain FCM, and the baselines or else a classic.

    `baselines` are further entries, each with its summary.
    """

    def __init__(self, **baselines: str) -> None:
        self._summaries = {**engine.METHODS, **baselines}
        super().__init__(
            20 * math.ceil(len(self._summaries) / 4) + 8,
            label="Methods",
            choices=list(self._summaries),
            tooltip="Click a method to add or remove it.",
        )
        self.native.setFlow(QListView.Flow.LeftToRight)
        self.native.setWrapping(True)
        self.native.setResizeMode(QListView.ResizeMode.Adjust)
        self.native.setGridSize(QSize(74, 20))
        for index, summary in enumerate(self._summaries.values()):
            self.native.item(index).setToolTip(summary)
        self.value = [engine.DEFAULT_METHOD, "fcm", *(baselines or ["flicm"])]

    def required(self) -> list[str]:
        """The chosen methods, in the list's order."""
        if not (chosen := [name for name in self._summaries if name in self.value]):
            raise ValueError("click at least one method")
        return chosen


class LayersChoice(_FollowsLayers, MultipleChoice):
    """Any number of layers."""

    def __init__(
        self, viewer: ViewerModel, accept: Callable[[Layer], bool], label: str, tooltip: str
    ) -> None:
        super().__init__(58, label=label, tooltip=tooltip)
        self._follow(viewer, accept)

    def _keep(self, before: Any) -> None:
        self.value = [layer for layer in before if layer in self.choices]

    def chosen(self) -> list[Layer]:
        """The chosen layers from the bottom of the layer list up, whatever the order of the clicks."""
        return [layer for layer in self._viewer.layers if layer in self.value]
