"""Small parts of a dock: rows, columns, notes, folded sections and the file dialog."""

import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from magicgui.widgets import Container, Label, PushButton, Widget
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QFrame, QLabel, QMessageBox, QScrollArea, QSizePolicy, QTableView
from superqt import QCollapsible

_ANY_HEIGHT = 2**24 - 1  # Qt's QWIDGETSIZE_MAX.
_DOCK_WIDTH = 372
_LABEL_LENGTH = 20  # Letters. With room for as many in every form, the fields of a dock line up.


def column(*widgets: Widget, labels: bool = True) -> Container:
    """Widgets one above the other, without a margin."""
    box = Container(widgets=widgets, labels=labels)
    box.margins = (0, 0, 0, 0)
    box.native.layout().setSpacing(4)
    if labels:
        align_labels(box)
    return box


def align_labels(form: Container) -> None:
    """Give a form's labels one width. magicgui measures them in a smaller font than napari draws them in."""
    labels = [label for label in form.native.findChildren(QLabel) if not label.wordWrap()]
    longest = max((len(line) for label in labels for line in label.text().split("<br>")), default=0)
    for label in labels:
        label.setStyleSheet(f"QLabel {{ min-width: {1.05 * max(longest, _LABEL_LENGTH):.0f}ex }}")


def row(*widgets: Widget) -> Container:
    """Widgets side by side, without a margin."""
    box = Container(widgets=widgets, layout="horizontal", labels=False)
    box.margins = (0, 0, 0, 0)
    return box


class GrowingTable(QTableView):
    """A table that takes a dock's spare height, within the least and the most of `heights`."""

    heights = (0, 0)

    def grow(self, pixels: int) -> None:
        least, most = self.heights
        self.setMinimumHeight(max(least, min(self.minimumHeight() + pixels, most)))


class _ScrollArea(QScrollArea):
    """Gives its spare height to its last table. Qt's stretch would also part the fields that lie between."""

    def __init__(self) -> None:
        self._soon: Any = None
        super().__init__()
        self._soon = QTimer(self)  # Nested layouts take several events to settle.
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._fill)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if self._soon and event and event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self._soon.start(0)
        return super().eventFilter(watched, event)

    def _fill(self) -> None:
        body, room = cast(Any, self.widget()), self.maximumViewportSize()
        if tables := [table for table in body.findChildren(GrowingTable) if table.isVisible()]:
            part = tables[-1]
            while part is not body:  # Otherwise the layouts may not yet know of the table's last change.
                part.updateGeometry()
                part = part.parentWidget()
                if part.layout():
                    part.layout().activate()
            needed = max(body.heightForWidth(room.width()), body.minimumSizeHint().height())
            tables[-1].grow(room.height() - needed)


def scrolling(dock: Container, body: Container) -> QScrollArea:
    """Add a part that scrolls. magicgui's own `scrollable` is lost, as napari takes the inner widget."""
    body.native.layout().addStretch(1)
    area = _ScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setMinimumWidth(_DOCK_WIDTH)
    area.setWidget(body.native)
    dock.margins = (6, 4, 6, 4)
    dock.native.layout().setSpacing(4)
    dock.native.layout().addWidget(area, 1)
    return area


def fields_in(*widgets: Widget) -> Iterator[Any]:
    """Every field that a user can set, however deep it lies in these widgets."""
    for widget in widgets:
        if isinstance(widget, Container):
            yield from fields_in(*widget)
        elif not isinstance(widget, Label | PushButton):
            yield widget


def changed_fields(*widgets: Widget) -> Callable[[], str]:
    """A function that names the fields in `widgets` that differ from the values that it first saw."""
    first: weakref.WeakKeyDictionary[Widget, object] = weakref.WeakKeyDictionary()

    def summary() -> str:
        names = [
            getattr(field, "text", field.label).replace("<br>", " ").partition(",")[0]
            for field in fields_in(*widgets)
            if field.value != first.setdefault(field, field.value)
        ]
        return f"Set here: {', '.join(dict.fromkeys(names))}" if names else ""

    return summary


def sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].removesuffix('.')}."


def ask_path(parent: Widget, title: str, pattern: str, suggestion: str | None = None) -> str:
    """Ask for a file to open or, given a `suggestion`, to save. Returns "" if the user declines."""
    dialog = QFileDialog(parent.native, title, filter=pattern)
    if suggestion is None:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    else:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.selectFile(suggestion)
    path = dialog.selectedFiles()[0] if dialog.exec() else ""
    if not path or suggestion is None or Path(path).suffix:
        return path
    # The dialog asked only about the name as it was typed, which is another file.
    path += Path(suggestion).suffix
    if Path(path).exists():
        answer = QMessageBox.question(parent.native, title, f"{Path(path).name} exists. Replace it?")
        return path if answer == QMessageBox.StandardButton.Yes else ""
    return path


def with_path(
    button: PushButton,
    action: Callable[[str], object],
    title: str,
    pattern: str,
    suggestion: str | None = None,
) -> None:
    """Let a button `ask_path`, and pass the answer to `action`."""
    button.changed.connect(lambda: (path := ask_path(button, title, pattern, suggestion)) and action(path))


class Note(Label):
    """Wrapped plain text, which takes no room while it is empty. A layer's name is never read as markup."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.setWordWrap(True)
        self.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.native.setMinimumWidth(1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.say(text)

    def say(self, text: str) -> None:
        self.value = text
        if not text or self.native.parent() is not None:
            self.native.setVisible(bool(text))


def hint(text: str = "") -> Note:
    """A note in grey, which explains and does not report."""
    note = Note(text)
    note.native.setStyleSheet("color: #868e93")
    return note


class Fold(Container):
    """A titled section that starts closed. `header.toggled` says when it opens or closes.

    While it is closed, a line under the title names the fields that differ from their first values, so that
    no choice acts unseen. `summary` gives another text for that line.
    """

    def __init__(self, title: str, *widgets: Widget, summary: Callable[[], str] | None = None) -> None:
        self.body = column(*widgets, labels=False)
        self.body.margins = (8, 0, 0, 6)
        super().__init__(widgets=[self.body], labels=False)
        self.margins = (0, 0, 0, 0)
        self.header = cast(Any, QCollapsible(title))
        button = self.header.toggleButton()
        button.setStyleSheet("text-align: left; border: none; background: transparent; color: #868e93")
        button.ensurePolished()  # The arrows are drawn once, in this grey, which shows in every theme.
        self.header.setExpandedIcon("▼")
        self.header.setCollapsedIcon("►")
        button.setStyleSheet("text-align: left; border: none; background: transparent; padding: 3px 0")
        self.header.setDuration(0)
        self.header.content().hide()
        self.header.setContent(self.body.native)
        self.header.layout().setContentsMargins(0, 0, 0, 0)
        self.header.layout().setSpacing(2)
        self.header.toggled.connect(self._show)
        self.note = Note()
        self.note.native.setStyleSheet("color: #c58a1b; margin-left: 16px")
        self.native.layout().setSpacing(0)
        self.native.layout().addWidget(self.header)
        self.native.layout().addWidget(self.note.native)
        self._summary = summary or changed_fields(*widgets)
        self.changed.connect(self.summarise)
        self._show(False)

    @property
    def expanded(self) -> bool:
        return self.header.isExpanded()

    @expanded.setter
    def expanded(self, value: bool) -> None:
        self.header.toggleButton().setChecked(value)

    def _show(self, expanded: bool) -> None:
        # superqt fixes the height on opening, but a form grows and shrinks with its choices.
        self.body.native.setMaximumHeight(_ANY_HEIGHT)
        self.body.native.setVisible(expanded)
        self.summarise()

    def summarise(self) -> None:
        """Bring the line under the title up to date."""
        text = self._summary()
        self.note.say("" if self.expanded else text)
