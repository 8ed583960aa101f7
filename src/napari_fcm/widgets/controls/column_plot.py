"""One column of the objects' table: its histogram, the objects in its colours, and a cut for positives."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, Label, LineEdit
from napari.layers import Labels
from qtpy.QtWidgets import QComboBox

from ... import engine
from ...batch.classes import class_names
from ...batch.positives import Cut, measured_columns
from ...engine.types import ArrayLike, Table
from ..layers.grid import LayerGrid
from ..layers.object_colours import ObjectColours
from ..layers.objects import Features
from ..layers.outputs import origin_of
from .histogram import Histogram, Scale
from .layout import Note, column, row
from .panel import Panel
from .table import ResultsTable, column_title

_NONE = "(a colour for each object)"


class _Shown(NamedTuple):
    features: Features
    table: Table
    grid: LayerGrid
    colours: ObjectColours


def _class_colours(classes: np.ndarray, labels: Labels) -> np.ndarray:
    """For each name of a class, its colour in the layer of classes."""
    result = (origin := origin_of(labels)) and origin.result
    numbers = {name: number for number, name in class_names(result).items()} if result else {}
    names, rows = np.unique(classes.astype(str), return_inverse=True)
    return labels.colormap.map(np.array([numbers.get(name) or int(name.split()[-1]) for name in names], int))[
        rows
    ]


class ColumnPlot(Container):
    """Shows a table of objects in `view` and in their layer, with ``positive`` once there is a cut.

    The cut becomes part of the layer's settings. It stays while other columns are looked at, and is applied
    to the next table too, because one cut must serve the whole experiment.
    """

    def __init__(self, panel: Panel, view: ResultsTable) -> None:
        self._columns: list[tuple[str, str]] = []
        self.column = ComboBox(
            choices=lambda _: [(_NONE, ""), *self._columns], tooltip="A column of the table."
        )
        self.column.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.histogram = Histogram(panel)
        self.is_cut = CheckBox(text="Positive above", tooltip="Mark these objects, here and in a batch.")
        self.cut = LineEdit(tooltip="Type a value, or drag the line in the histogram.")
        self.note = Note()
        self._details = column(self.histogram, row(self.is_cut, self.cut), labels=False)
        choice = row(Label(value="Colour by"), self.column)
        choice.native.layout().setStretch(1, 1)
        super().__init__(widgets=[choice, self._details, self.note], labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.native.hide()
        self._panel, self._view = panel, view
        self._shown: _Shown | None = None
        self._positive: Mapping[str, ArrayLike] | None = None
        self.column.changed.connect(self._show_column)
        self.is_cut.changed.connect(self._ticked)
        self.cut.native.returnPressed.connect(self._typed)
        self.cut.native.editingFinished.connect(self._left_field)
        self.histogram.dragged.connect(self._dragged)
        self.histogram.dropped.connect(self.set_cut)
        panel.results_forgotten.connect(self._forget)

    @property
    def positive(self) -> Mapping[str, ArrayLike] | None:
        """As in `Settings.positive`, in the unit of a batch. None while the table lacks the cut's column."""
        is_missing = self._positive and self._shown and self._positive["column"] not in self._shown.table
        return None if is_missing else self._positive

    def summary(self) -> str:
        """The share of the positives, if there is a cut."""
        return self._in_words(cut) if (cut := self._cut()) else ""

    def display(self, features: Features, table: Table, grid: LayerGrid, keep_view: bool = False) -> None:
        """Show the objects of a layer that have just been measured."""
        before, chosen = self._shown, self.column.value
        if before is None or before.features.layer is not features.layer:
            self._forget()
            chosen = self._positive["column"] if self._positive else chosen
        colours = self._shown.colours if self._shown else ObjectColours(self._panel.viewer, features.layer)
        self._shown = _Shown(features, table, grid, colours)
        names = ["class"] * ("class" in table) + measured_columns(table)
        self._columns = [(column_title(name, grid), name) for name in names]
        with self.column.changed.blocked():
            self.column.reset_choices()
            self.column.value = chosen if chosen in table else ""
        self.native.setVisible(len(table["label"]) > 0)
        self._publish(keep_view)

    def fill(self, positive: Mapping[str, ArrayLike] | None) -> None:
        """Take the cut of a settings file."""
        self._positive = positive
        if self._shown:
            self.column.value = positive["column"] if positive and self._cut() else ""
            self._publish()

    def set_cut(self, value: float | None) -> None:
        """Call the objects positive that are above `value` in the chosen column. None removes the cut."""
        name = self.column.value
        self._positive = None if value is None else Cut(name, value * self._to_batch(name)).setting
        self._publish()

    def _to_batch(self, name: str) -> float:
        return self._shown.grid.length_in_batch ** engine.length_power(name) if self._shown else 1.0

    def _cut(self) -> Cut | None:
        """The cut in the table's unit, if the table has its column."""
        if not (self._shown and self.positive):
            return None
        name = self.positive["column"]
        if (value := self.positive.get("cut")) is not None:
            return Cut(name, value / self._to_batch(name))
        value = engine.propose_cut(self._shown.table[name])
        return None if value is None else Cut(name, value)

    def _publish(self, keep_view: bool = True) -> None:
        """Bring the table, the layer's features and its settings up to date with the cut."""
        if self._shown is None:
            return
        (features, table, grid, _), cut = self._shown, self._cut()
        table = cut.mark(table) if cut else table
        origin = origin_of(features.layer)
        is_ours = origin is not None and not origin.is_claimed(features.layer)
        features.update(table)
        if origin and is_ours:  # Or a rerun would take the new column for the user's, and keep the layer.
            origin.remember(features.layer)
        if origin and origin.workflow and origin.workflow.settings.objects is not None:
            settings = replace(origin.workflow.settings, positive=self.positive)
            origin.workflow = origin.workflow._replace(settings=settings)
        self._view.display_measurements(table, grid, keep_view)
        self._show_column()

    def _show_column(self) -> None:
        if self._shown is None:
            return
        (_, table, grid, colours), name, cut = self._shown, self.column.value, self._cut()
        values = np.asarray(() if name == "class" else table.get(name, ()), float)
        has_values = bool(np.isfinite(values).any())
        self._details.native.setVisible(has_values)
        lines = [self._in_words(cut)] if cut else []
        if self._positive and not self.positive:
            lines.append(f"The cut is not used, because there is no column {self._positive['column']}.")
        if has_values:
            own = cut.value if cut and cut.column == name else None
            line = engine.propose_cut(values) if own is None else own
            scale = Scale.of(values, own)
            colours.show(table, grid, scale.colours(values))
            self.histogram.show_values(values, scale, line)
            with self.is_cut.changed.blocked():
                self.is_cut.value = own is not None
            self.cut.value = "" if line is None else f"{line:.12g}"
            if line is None:
                lines.insert(0, "There seems to be only one population. For a cut, click in the histogram.")
            elif own is None:
                lines.insert(0, "There are two populations. Tick the proposed cut, or drag it.")
        elif name == "class":
            colours.show(table, grid, _class_colours(table["class"], grid.layer))
        else:
            colours.restore()
        self.note.say("\n".join(lines))

    def _in_words(self, cut: Cut) -> str:
        assert self._shown is not None
        return cut.in_words([self._shown.table], column_title(cut.column, self._shown.grid))

    def _dragged(self, value: float) -> None:
        self.cut.value = f"{value:.12g}"
        self.note.say(self._in_words(Cut(self.column.value, value)))

    def _ticked(self, is_cut: bool) -> None:
        if is_cut:
            self._typed()
        else:
            self.set_cut(None)

    def _left_field(self) -> None:
        """Only a cut that is in use follows. Otherwise a click on its box would undo what this had done."""
        if self.is_cut.value and self.cut.native.isModified():
            self._typed()

    def _typed(self) -> None:
        try:
            value = float(self.cut.value)
        except ValueError:
            value = math.nan
        if math.isfinite(value):
            self.set_cut(value)
        else:
            self._show_column()
            self.note.say("Type a number such as 12.5, or click in the histogram.")

    def _forget(self) -> None:
        if self._shown:
            self._shown.colours.restore()
        self._shown = None
        self.native.hide()
