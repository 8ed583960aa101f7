"""A sortable, read-only table with export to CSV."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from magicgui.widgets import Container, PushButton, Widget
from psygnal import SignalInstance
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QAbstractItemView, QSizePolicy, QTableView

from ... import engine
from ...engine.types import ArrayLike, Progress
from ..layers.grid import LayerGrid
from .layout import GrowingTable, ask_path, row
from .panel import Panel

_ROOT = QModelIndex()
_ROW = 22
_TITLES = {"time": "time (s)", "volume_ml": "volume (mL)"}


def short(value: object) -> str:
    """A value as text, with about four significant digits."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"


def column_title(name: str, grid: LayerGrid) -> str:
    """A column's name in words, with its unit."""
    powers = ["", f" ({grid.unit})", f" ({grid.unit}²)", f" ({grid.unit}³)"]
    return _TITLES.get(name, name.replace("_", " ") + powers[engine.length_power(name)])


class _Model(QAbstractTableModel):
    """Formats only the cells on screen. magicgui's table builds every cell, and sorts numbers as text."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.replace({})

    def replace(self, columns: Mapping[str, ArrayLike], titles: Mapping[str, str] = {}) -> None:
        self.beginResetModel()
        self.names = list(columns)
        self.titles = [titles.get(name, name) for name in columns]
        self.arrays = [np.asarray(values) for values in columns.values()]
        self.order = np.arange(len(self.arrays[0]) if self.arrays else 0)
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.names)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return short(self.arrays[index.column()][self.order[index.row()]])

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return textwrap.fill(self.titles[section], 13, break_long_words=False) if is_title else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.arrays):
            values = self.arrays[column]
            self.beginResetModel()
            self.order = np.argsort(values, kind="stable")
            if order == Qt.SortOrder.DescendingOrder:
                known = np.count_nonzero(values == values)  # Empty cells stay last.
                self.order[:known] = self.order[:known][::-1]
            self.endResetModel()


def _view() -> Any:  # Qt's type hints allow None for every part of a view.
    view = cast(Any, GrowingTable())
    view.setSortingEnabled(True)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
    view.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(_ROW)
    view.horizontalHeader().setResizeContentsPrecision(12)
    return view


class ResultsTable(Container):
    """Shows columns, and stays hidden until it has some. A click on a heading sorts by that column.

    It is tall enough for `rows` rows at least. `row_chosen` gives the values of a row that the user moves to.
    """

    def __init__(
        self,
        panel: Panel,
        filename: str,
        rows: int = 5,
        exports: Sequence[Widget] = (),
        below: Sequence[Widget] = (),
    ) -> None:
        self.export_button = PushButton(text="CSV…" if exports else f"Export {filename} as CSV…")
        super().__init__(widgets=[row(self.export_button, *exports), *below], labels=False)
        self.margins = (0, 0, 0, 0)
        self._panel, self._filename, self._rows = panel, filename, rows
        self.view = _view()
        self._model = _Model(self.view)
        self.view.setModel(self._model)
        self.native.layout().insertWidget(0, self.view, 1)
        self.native.hide()
        self.native.layout().setSpacing(4)
        self.row_chosen = SignalInstance((dict,))
        panel.results_forgotten.connect(self._forget)
        self.export_button.changed.connect(self._ask)
        self.view.selectionModel().selectionChanged.connect(self._chosen)
        self.view.clicked.connect(self._chosen)  # Again, after the user has panned away.

    def _forget(self) -> None:
        self.display({})

    def _chosen(self, *_: object) -> None:
        model = self._model
        for index in self.view.selectionModel().selectedRows():
            at = model.order[index.row()]
            self.row_chosen.emit({name: a[at] for name, a in zip(model.names, model.arrays, strict=True)})

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns at full precision, in the order on screen."""
        model = self._model
        return {name: values[model.order] for name, values in zip(model.names, model.arrays, strict=True)}

    def display_measurements(
        self, columns: Mapping[str, ArrayLike], grid: LayerGrid, keep_view: bool = False
    ) -> None:
        """Show a batch's table, with units in the headings. It is exported under a batch's names."""
        titles = {name: column_title(name, grid) for name in columns}
        header, scrolled = self.view.horizontalHeader(), self.view.verticalScrollBar().value()
        sorted_by = dict(enumerate(self._model.names)).get(header.sortIndicatorSection(), "")
        order = header.sortIndicatorOrder()
        self.display({**columns, "layer": [grid.name] * len(columns["label"])}, titles)
        for number, name in enumerate(columns):
            self.view.setColumnHidden(number, name == "unit" or (name == "frame" and "T" not in grid.axes))
        self.view.setColumnHidden(len(columns), False)
        if keep_view:
            self.view.sortByColumn(list(columns).index(sorted_by) if sorted_by in columns else -1, order)
            self.view.verticalScrollBar().setValue(scrolled)

    def display(self, columns: Mapping[str, ArrayLike], titles: Mapping[str, str] = {}) -> None:
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._model.replace(columns, titles)
        for column in range(min(len(columns), 80)):  # A confusion table can have thousands.
            # Qt's own width leaves so much room for the sort arrow that a dock would show three columns.
            title = self.view.fontMetrics().size(0, self._model.headerData(column, Qt.Orientation.Horizontal))
            self.view.setColumnWidth(column, max(title.width() + 14, self.view.sizeHintForColumn(column) + 2))
        frame = self.view.horizontalHeader().sizeHint().height() + 20  # With the scroll bar.
        count = self._model.rowCount()
        self.view.heights = _ROW * min(count, self._rows) + frame, _ROW * count + frame
        self.view.grow(0)
        self.native.setVisible(bool(columns))

    def export(self, path: str | Path) -> None:
        """Write the table as it is sorted now, in the background."""
        columns = self.columns

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            from ...io.tables import write_csv

            write_csv(path, columns)
            yield lambda: self._panel.status.say(f"Saved {Path(path).name}.")

        with self._panel.reporting_errors():
            self._panel.start(work)

    def _ask(self) -> None:
        if path := ask_path(self, "Export table", "CSV (*.csv)", f"{self._filename}.csv"):
            self.export(path)
