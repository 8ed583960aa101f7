"""The list of classes to paint: a colour, a number and a name for each."""

from collections.abc import Mapping
from typing import Any, cast

from psygnal import SignalInstance
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QColorDialog, QListWidget, QListWidgetItem

from ...layers.colours import colour_table

_NUMBER = Qt.ItemDataRole.UserRole
_ROW = 22
#: Qt's own brown is a red, and its blue is too dark to see on a stain.
_PAINTS = {"brown": "#a0560f", "blue": "#1f6fff"}


def _swatch(number: int, colour: QColor) -> QIcon:
    pixmap = QPixmap(18, 18)
    pixmap.fill(colour)
    painter = QPainter(pixmap)
    painter.setPen(QColor("black" if colour.lightness() > 110 else "white"))
    painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, str(number))
    painter.end()
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Or Qt would tint it.
    return icon


class ClassList:
    """`chosen` gives the number of a class that was clicked, and `edited` follows a new name or colour."""

    def __init__(self) -> None:
        self.native = cast(Any, QListWidget())
        self.native.setToolTip("Click a class to paint it. Double-click to rename it.")
        self.native.setStyleSheet("QListView::item:selected { background: #455fc6; color: white }")
        self.chosen, self.edited = SignalInstance((int,)), SignalInstance()
        self.native.itemPressed.connect(self._pressed)
        self.native.itemChanged.connect(self._edited)
        #: The colours that the user has picked, as "#rrggbb".
        self.picked: dict[int, str] = {}
        self.names = {}

    def _items(self) -> list[QListWidgetItem]:
        return [self.native.item(row) for row in range(self.native.count())]

    @property
    def names(self) -> dict[int, str]:
        return {(k := item.data(_NUMBER)): item.text().strip() or f"class {k}" for item in self._items()}

    @names.setter
    def names(self, names: Mapping[int, str]) -> None:
        self.native.clear()
        for number, name in sorted(names.items()):
            item = QListWidgetItem(name)
            item.setData(_NUMBER, int(number))
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            self.native.addItem(item)
        self.native.setFixedHeight(_ROW * min(len(names), 6) + 6)
        self._draw_swatches()

    @property
    def colours(self) -> dict[int, str]:
        """The colours that were picked. A class that is named after a colour, such as brown, has that one."""
        named = {k: QColor(_PAINTS.get(name.lower(), name)) for k, name in self.names.items()}
        return {k: colour.name() for k, colour in named.items() if colour.isValid()} | self.picked

    def _colour(self, number: int) -> QColor:
        return QColor.fromRgbF(*colour_table(self.colours)[(number - 1) % 255 + 1].tolist())

    def _draw_swatches(self) -> None:
        with QSignalBlocker(self.native):
            for item in self._items():
                item.setIcon(_swatch(number := item.data(_NUMBER), self._colour(number)))

    def pick_colour(self) -> None:
        """Ask for the colour of the highlighted class."""
        if item := self.native.currentItem() or self.native.item(0):
            number = item.data(_NUMBER)
            colour = QColorDialog.getColor(self._colour(number), self.native, f"Colour of {item.text()}")
            if colour.isValid():
                self.picked[number] = colour.name()
                self._edited()

    def include(self, *numbers: int) -> None:
        """Add those of these classes that are not listed."""
        if new := {number: f"class {number}" for number in numbers if number and number not in self.names}:
            self.names = self.names | new

    def highlight(self, number: int) -> None:
        self.native.setCurrentRow(list(self.names).index(number) if number in self.names else -1)

    def _pressed(self, item: QListWidgetItem) -> None:
        self.chosen.emit(item.data(_NUMBER))

    def _edited(self) -> None:
        self._draw_swatches()
        self.edited.emit()
