"""The frame that every dock shares: fields, a Run button with progress and Cancel, and a status line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import napari
from magicgui.widgets import Container, Label, ProgressBar, PushButton, Widget
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QFrame, QLabel, QScrollArea, QSizePolicy
from superqt import QCollapsible

from ..jobs import Work, Worker, describe
from ..layers import opengl
from ..warmup import compile_ahead
from .advice import without_options

_DOCK_WIDTH = 318
_ANY_HEIGHT = 2**24 - 1  # Qt's QWIDGETSIZE_MAX.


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
        label.setStyleSheet(f"QLabel {{ min-width: {1.2 * longest + 1:.0f}ex }}")


def row(*widgets: Widget) -> Container:
    """Widgets side by side, without a margin."""
    box = Container(widgets=widgets, layout="horizontal", labels=False)
    box.margins = (0, 0, 0, 0)
    return box


def sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:]}."


def ask_path(parent: Widget, title: str, pattern: str, suggestion: str | None = None) -> str:
    """Ask for a file to open or, given a `suggestion`, to save. Returns "" if the user declines."""
    dialog = QFileDialog(parent.native, title, filter=pattern)
    if suggestion is None:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    else:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suggestion.rpartition(".")[2])
        dialog.selectFile(suggestion)
    return dialog.selectedFiles()[0] if dialog.exec() else ""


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


class Fold(Container):
    """A titled section that starts closed. `header.toggled` says when it opens or closes."""

    def __init__(self, title: str, *widgets: Widget) -> None:
        self._body = column(*widgets, labels=False)
        self._body.margins = (8, 0, 0, 6)
        super().__init__(widgets=[self._body], labels=False)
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
        self.header.setContent(self._body.native)
        self.header.layout().setContentsMargins(0, 0, 0, 0)
        self.header.layout().setSpacing(2)
        self.header.toggled.connect(self._show)
        self.native.layout().addWidget(self.header)
        self._show(False)

    @property
    def expanded(self) -> bool:
        return self.header.isExpanded()

    @expanded.setter
    def expanded(self, value: bool) -> None:
        self.header.toggleButton().setChecked(value)

    def _show(self, expanded: bool) -> None:
        # superqt fixes the height on opening, but a form grows and shrinks with its choices.
        self._body.native.setMaximumHeight(_ANY_HEIGHT)
        self._body.native.setVisible(expanded)


class Panel(Container):
    """A dock that runs one job. A subclass creates its fields, calls `arrange`, and defines `prepare`."""

    #: The kind of job whose kernels are compiled first, if this is the first dock to open.
    kernels = "segment"

    def __init__(self, napari_viewer: ViewerModel | None, action: str = "Run") -> None:
        super().__init__(labels=False)
        viewer = napari.current_viewer() if napari_viewer is None else napari_viewer
        if viewer is None:
            raise ValueError("open a napari viewer before this widget")
        # napari may pass a proxy, whose layers are new objects at every access and cannot be told apart.
        self.viewer: ViewerModel = getattr(viewer, "__wrapped__", viewer)
        self.run_button = PushButton(text=action)
        self.cancel_button = PushButton(text="Cancel")
        self.progress_bar = ProgressBar(min=0, max=100)
        self.status = Note()
        self._running = row(self.progress_bar, self.cancel_button)
        self.worker = Worker(self.native, self._end, self._advance)
        self.run_button.changed.connect(self.run)
        self.cancel_button.changed.connect(self.cancel)
        self.native_parent_changed.connect(self._parent_changed)
        opengl.guard(self.viewer)
        compile_ahead(self.kernels)

    def arrange(self, above: Sequence[Widget], below: Sequence[Widget] = (), *, fill: bool = False) -> None:
        """Put widgets above the Run button, and others below it, which scroll.

        With `fill`, the last one takes the spare height.
        """
        self.extend([*above, self.run_button, self._running, self.status])
        self._body = column(*below, labels=False)
        layout = self._body.native.layout()
        if fill:
            layout.setStretch(layout.count() - 1, 1000)
        layout.addStretch(1)
        # magicgui's own `scrollable` is lost in a dock, because napari takes the inner widget.
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setMinimumWidth(_DOCK_WIDTH)
        self.scroll_area.setWidget(self._body.native)
        self.margins = (6, 4, 6, 4)
        self.native.layout().setSpacing(4)
        self.native.layout().addWidget(self.scroll_area, 1)
        self._set_running(False)

    def open_beside(self, name: str) -> Any:
        """Bring another of the plugin's widgets to the front, and return it."""
        dock, widget = cast(Any, self.viewer).window.add_plugin_dock_widget("napari-fcm", name, tabify=True)
        dock.show()
        dock.raise_()
        return widget

    def prepare(self) -> Work:
        """Read the fields, on the GUI thread, and return the work to do."""
        raise NotImplementedError

    def run(self) -> None:
        """What the Run button does."""
        with self.reporting_errors():
            self.start(self.prepare())

    def start(self, work: Work) -> None:
        """Do `work` in the background, with progress and Cancel."""
        if self.worker.busy:
            raise ValueError("wait for the current run, or cancel it")
        self.status.say("")
        self._notice = ""
        self.progress_bar.value = 0
        self._set_running(True)
        self.worker.start(work)

    def cancel(self) -> None:
        """Stop the job, and add no more of its results."""
        if self.worker.busy:
            self.worker.cancel()
            self._set_running(False)
            self.status.say("Cancelled.")

    def closed(self) -> None:
        """Called when the dock is closed."""
        self.cancel()

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Show an error of the enclosed code in the status line."""
        try:
            yield
        except Exception as error:
            self.show_error(error)

    def show_error(self, error: Exception) -> None:
        self.status.say(f"Error: {without_options(describe(error))}")

    def _set_running(self, running: bool) -> None:
        self.run_button.native.setVisible(not running)
        self._running.native.setVisible(running)

    def _advance(self, fraction: float, notice: str) -> None:
        self.progress_bar.value = int(100 * fraction)
        # A notice that is withdrawn must not take with it what the job has said since.
        if notice != self._notice and (notice or self.status.value == self._notice):
            self.status.say(notice)
        self._notice = notice

    def _end(self, error: Exception | None) -> None:
        self._set_running(False)
        if error is not None:
            self.show_error(error)
        elif self.status.value == self._notice:
            self.status.say("")

    def _parent_changed(self, parent: Any) -> None:
        if parent is None:
            self.closed()
