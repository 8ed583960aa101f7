"""The list of classes to paint: a colour, a number and a name for each."""

from collections.abc import Mapping
from typing import Any, cast

from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from ...layers.colours import CLASS_COLOURS

_NUMBER = Qt.ItemDataRole.UserRole
_ROW = 22


def _swatch(number: int) -> QIcon:
    pixmap = QPixmap(18, 18)
    pixmap.fill(QColor.fromRgbF(*CLASS_COLOURS[(number - 1) % len(CLASS_COLOURS)]))
    painter = QPainter(pixmap)
    painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, str(number))
    painter.end()
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Or Qt would tint it.
    return icon


class ClassList:
    """`chosen` gives the number of a class that was clicked, and `renamed` follows an edit of a name."""

    def __init__(self) -> None:
        self.native = cast(Any, QListWidget())
        self.native.setToolTip("Click a class to paint it. Double-click to rename it.")
        self.native.setStyleSheet("QListView::item:selected { background: #455fc6; color: white }")
        self.chosen, self.renamed = SignalInstance((int,)), SignalInstance()
        self.native.itemPressed.connect(self._pressed)
        self.native.itemChanged.connect(self._edited)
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
            item = QListWidgetItem(_swatch(number), name)
            item.setData(_NUMBER, int(number))
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            self.native.addItem(item)
        self.native.setFixedHeight(_ROW * min(len(names), 6) + 6)

    def include(self, *numbers: int) -> None:
        """Add those of these classes that are not listed."""
        if new := {number: f"class {number}" for number in numbers if number and number not in self.names}:
            self.names = self.names | new

    def highlight(self, number: int) -> None:
        self.native.setCurrentRow(list(self.names).index(number) if number in self.names else -1)

    def _pressed(self, item: QListWidgetItem) -> None:
        self.chosen.emit(item.data(_NUMBER))

    def _edited(self) -> None:
        self.renamed.emit()
