"""Fields for parameters, made from their declarations, and for the choice of methods."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, FloatSlider, LineEdit, Select, SpinBox
from magicgui.widgets.bases import ValueWidget
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QDoubleSpinBox, QListView, QSizePolicy, QSlider

from ... import engine
from ...engine.parameters import Parameter, check_parameters
from ..layers.grid import LayerGrid
from .layout import align_labels, column

_LARGEST_INT = 2**31 - 1
_IN_WORDS = {"ZYX": "all axes", "YX": "Y and X only", "ZY": "Z and Y only", "ZX": "Z and X only"}


class Choice(ComboBox):
    """A drop-down list that cuts a long entry short, where it would widen the dock."""

    # magicgui emits no `changed` for its null value. That is None, which is an ordinary entry here.
    null_value = object()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(6)
        self.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)


class ChannelChoice(Choice):
    """One of an image's channels, by its name. A loaded name stays on offer even if the image lacks it."""

    def __init__(self, empty: str) -> None:
        self._empty = f"({empty})"
        self._titles: Mapping[str, str] = {}
        self._wanted: str | None = None
        super().__init__(choices=self._entries)

    def _entries(self, _: object) -> list[tuple[str, str | None]]:
        titles = dict(self._titles)
        if self._wanted is not None:
            titles.setdefault(self._wanted, self._wanted)
        return [(self._empty, None), *((title, name) for name, title in titles.items())]

    def offer(self, titles: Mapping[str, str]) -> None:
        """List these channels, each with the title that it is shown by."""
        if titles != self._titles:
            self._titles = titles
            self.choose(self.value)

    def choose(self, name: str | None) -> None:
        before, self._wanted = self.value, name
        with self.changed.blocked():
            self.choices = []
            self.choices = self._entries
            self.value = name
        if name != before:
            self.changed.emit(name)


class _Slider(FloatSlider):
    """A slider that comes to rest on a round number, so that the number shown is the one that is used."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__(min=parameter.minimum, max=parameter.maximum, step=0.05)
        self.handle = self.native.findChild(QSlider)
        self.handle.sliderReleased.connect(self._round)
        readout = self.native.findChild(QDoubleSpinBox)
        readout.setStyleSheet(
            "background: transparent; border: 0; padding: 0; min-width: 5ex; max-width: 5ex"
        )

    def _round(self) -> None:
        self.value = round(round(self.value / 0.05) * 0.05, 2)


def parameter_field(parameter: Parameter) -> ValueWidget:
    """The field for one parameter.

    Real numbers are typed as text, because a spin box would round 1e-5, or a loaded setting, to its decimals.
    """
    field: ValueWidget
    if parameter.name.endswith("_channel"):
        field = ChannelChoice(parameter.empty)
    elif parameter.choices:
        choices = [(_IN_WORDS.get(choice, str(choice)), choice) for choice in parameter.choices]
        automatic = [(parameter.empty, None)] if parameter.default is None else []
        field = Choice(choices=automatic + choices)
    elif parameter.kind is bool and parameter.default is None:
        field = Choice(choices=[(parameter.empty, None), ("yes", True), ("no", False)])
    elif parameter.kind is bool:
        field = CheckBox()
        field.text = parameter.label or parameter.name
    elif parameter.kind is int and parameter.default is not None:
        lowest = max(parameter.minimum + parameter.above, -_LARGEST_INT)
        field = SpinBox(
            value=parameter.default, min=int(lowest), max=int(min(parameter.maximum, _LARGEST_INT))
        )
    elif -parameter.minimum == parameter.maximum < math.inf:
        field = _Slider(parameter)
    else:
        field = LineEdit()
        field.native.setPlaceholderText(
            parameter.empty if parameter.default is None else str(parameter.default)
        )
    limited = math.isfinite(parameter.minimum) or math.isfinite(parameter.maximum)
    field.tooltip = (
        parameter.help + f" Must be {parameter.allowed}." * limited + f"\nIn scripts: {parameter.name}"
    )
    field.name, field.label = parameter.name, parameter.label or parameter.name
    write_field(field, parameter.default)
    return field


def write_field(field: ValueWidget, value: object) -> None:
    if isinstance(field, ChannelChoice):
        field.choose(None if value is None else str(value))
        return
    field.value = ("" if value is None else str(value)) if isinstance(field, LineEdit) else value


def read_field(field: ValueWidget, parameter: Parameter) -> Any:
    """The checked value."""
    value = field.value
    if isinstance(field, LineEdit):
        with contextlib.suppress(ValueError):  # The check says what is wrong with the text.
            value = parameter.kind(value) if value.strip() else parameter.default
    return replace(parameter, name=parameter.label or parameter.name).check(value)


def text_field(label: str, empty: str, tooltip: str) -> LineEdit:
    """A line of text that shows the words `empty` until something is typed."""
    field = LineEdit(label=label, tooltip=tooltip)
    field.native.setPlaceholderText(empty)
    return field


def read_numbers(field: LineEdit) -> list[float]:
    try:
        return [float(each) for each in field.value.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"in {field.label}, type numbers with commas between, such as: 0, 0.02") from None


def path_field(label: str, tooltip: str, mode: Any = "d", **options: Any) -> FileEdit:
    """A field for a folder, or for files, that starts empty."""
    field = FileEdit(mode=mode, label=label, tooltip=tooltip, **options)
    field.choose_btn.text = "…"
    field.choose_btn.native.setFixedWidth(28)
    field.line_edit.value = ""
    return field


def chosen_path(field: FileEdit) -> Path | None:
    """An empty field is no path, where magicgui would make it the current folder."""
    return Path(text).expanduser() if (text := field.line_edit.value.strip()) else None


class ParameterForm(Container):
    """A field for each declared parameter. Those whose name `is_apart` stand in the form `apart`."""

    def __init__(
        self, parameters: Iterable[Parameter] = (), is_apart: Callable[[str], bool] = lambda name: False
    ) -> None:
        super().__init__()
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.apart, self._is_apart = column(), is_apart
        self._pixel, self._unit = 1.0, "px"  # The area or volume of one pixel.
        self.declare(parameters)

    def declare(self, parameters: Iterable[Parameter]) -> None:
        """Replace the fields by those of `parameters`, at their defaults."""
        self._declared = tuple(parameters)
        self.fields = {parameter.name: parameter_field(parameter) for parameter in self._declared}
        for form in (self, self.apart):
            form.clear()
            form.extend(k for name, k in self.fields.items() if self._is_apart(name) == (form is self.apart))
        self._name_units()

    def calibrate(self, grid: LayerGrid) -> None:
        """Show sizes in this grid's unit. A size in another unit keeps its number of pixels."""
        unit = "px" if grid.unit == "px" else grid.unit + ["", "²", "³"][len(grid.spacing) - 1]
        before, self._pixel = self._pixel, math.prod(grid.spacing)
        if unit != self._unit:
            self._unit = unit
            for parameter in self._sizes():
                with contextlib.suppress(ValueError):  # It is empty, or Run says what is wrong.
                    self._write(parameter, float(self.fields[parameter.name].value) / before)
            self._name_units()

    def _sizes(self) -> list[Parameter]:
        return [parameter for parameter in self._declared if parameter.unit == "size"]

    def _name_units(self) -> None:
        for parameter in self._sizes():
            self.fields[parameter.name].label = f"{parameter.label}, {self._unit}"
        align_labels(self)
        align_labels(self.apart)

    def _read(self, parameter: Parameter) -> Any:
        if parameter.unit != "size":
            return read_field(self.fields[parameter.name], parameter)
        least = parameter.minimum * self._pixel
        size = read_field(self.fields[parameter.name], replace(parameter, kind=float, minimum=least))
        # Objects have whole pixels, so this rounding changes nothing in what a limit lets through.
        whole = math.ceil if parameter.name.startswith("min") else math.floor
        return None if size is None else whole(float(f"{size / self._pixel:.9g}"))

    def _write(self, parameter: Parameter, value: Any) -> None:
        is_size = parameter.unit == "size" and value is not None
        write_field(self.fields[parameter.name], f"{value * self._pixel:.12g}" if is_size else value)

    def values(self) -> dict[str, Any]:
        """The checked values, with sizes in pixels."""
        return {parameter.name: self._read(parameter) for parameter in self._declared}

    def fill(self, values: Mapping[str, Any]) -> None:
        """Show `values`, and the defaults of the parameters that they leave out."""
        checked = check_parameters(self._declared, values, "this form")
        for parameter in self._declared:
            self._write(parameter, checked[parameter.name])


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
        titles = {name: engine.get_method(name).title for name in engine.METHODS}
        super().__init__(
            20 * math.ceil(len(self._summaries) / 4) + 8,
            label="Methods",
            choices=[(titles.get(name, name.title()), name) for name in self._summaries],
            tooltip="Click a method to add or remove it.",
        )
        self.native.setFlow(QListView.Flow.LeftToRight)
        self.native.setWrapping(True)
        self.native.setResizeMode(QListView.ResizeMode.Adjust)
        self.native.setGridSize(QSize(84, 20))
        for index, summary in enumerate(self._summaries.values()):
            self.native.item(index).setToolTip(summary)
        self.value = [engine.DEFAULT_METHOD, "fcm", *(baselines or ["flicm"])]

    def required(self) -> list[str]:
        """The chosen methods, in the list's order."""
        if not (chosen := [name for name in self._summaries if name in self.value]):
            raise ValueError("click at least one method")
        return chosen
