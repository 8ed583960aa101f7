"""The frame that every dock shares: fields, a Run button with progress and Cancel, and a status line."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import ClassVar

import napari
from magicgui.widgets import Container, ProgressBar, PushButton, Widget
from napari.components import ViewerModel
from psygnal import SignalInstance

from ...engine.messages import Message
from ..jobs import Work, Worker, describe
from ..layers import opengl
from ..warmup import compile_ahead
from .edits import Follower
from .layer_fields import FIRST, LayerField
from .layout import Note, column, fields_in, row, scrolling

_MAIN_BUTTON = (
    "QPushButton:enabled { background: #455fc6; color: white } QPushButton:hover { background: #5670d8 }"
)


def main_button(text: str) -> PushButton:
    """A button that starts a job, and so stands out."""
    button = PushButton(text=text)
    button.native.setStyleSheet(_MAIN_BUTTON)
    return button


class Panel(Container):
    """Runs one job at a time. A subclass creates its fields, and defines `prepare`.

    A dock of its own then calls `arrange`, and a step of the Segment panel calls `as_step`.

    What a run shows belongs to the layers that it used. It goes as soon as another layer is chosen in any
    field: the status line is emptied, and `results_forgotten` tells the tables and plots.
    """

    #: How the user applies each option that a message may advise. Advice on any other is left out.
    remedies: ClassVar[Mapping[str, str]] = {}

    def __init__(self, napari_viewer: ViewerModel | None, action: str = "Run") -> None:
        super().__init__(labels=False)
        viewer = napari.current_viewer() if napari_viewer is None else napari_viewer
        if viewer is None:
            raise ValueError("open a napari viewer before this widget")
        # napari may pass a proxy, whose layers are new objects at every access and cannot be told apart.
        self.viewer: ViewerModel = getattr(viewer, "__wrapped__", viewer)
        self.run_button = main_button(action)
        self.cancel_button = PushButton(text="Cancel")
        self.progress_bar = ProgressBar(min=0, max=100)
        self.status = Note()
        self._running = row(self.progress_bar, self.cancel_button)
        self.worker = Worker(self.native, self._end, self._advance)
        self.results_forgotten = SignalInstance()
        self.follower = Follower(self.native, self.viewer, self.worker, self._out_of_date)
        self._notice = ""
        self._layer_name = ""
        self._other_layers_chosen = False
        self._then: Callable[[], object] | None = None
        self.run_button.changed.connect(self.run, max_args=0)
        self.cancel_button.changed.connect(self.cancel)
        self.native_parent_changed.connect(self._parent_changed)
        opengl.guard(self.viewer)
        compile_ahead()

    def arrange(self, above: Sequence[Widget], below: Sequence[Widget] = ()) -> None:
        """Put widgets above the Run button, and others below it, which scroll."""
        self.extend([*above, self.run_button, self._running, self.status])
        self.scroll_area = scrolling(self, column(*below, labels=False))
        self._depend_on(*above, *below)

    def as_step(self, *widgets: Widget) -> None:
        """Hold only the progress and the status line. The Run button and the `widgets` stand elsewhere."""
        self.extend([self._running, self.status])
        self.margins = (6, 0, 0, 0)
        self.status.native.setContentsMargins(0, 3, 0, 3)
        self._depend_on(*widgets)

    def _depend_on(self, *widgets: Widget) -> None:
        self._running.native.hide()
        self._layer_fields = [each for each in fields_in(*widgets) if isinstance(each, LayerField)]
        for field in self._layer_fields:
            field.changed.connect(self.layers_changed, priority=FIRST)

    def earlier_step(self) -> "Panel | None":
        """The step that has to run before this one can, because its result is missing or out of date."""
        return None

    def prepare(self) -> Work:
        """Read the fields, on the GUI thread, and return the work to do."""
        raise NotImplementedError

    def run(
        self, then: Callable[[], object] | None = None, prepare: Callable[[], Work] | None = None
    ) -> None:
        """What the Run button does, after any `earlier_step`. `then` is called if all goes well."""
        own = partial(self._start_prepared, prepare or self.prepare, then)
        if (earlier := self.earlier_step()) is None:
            own()
        elif earlier.worker.busy:
            earlier._then = partial(self.run, then, prepare)
        else:
            earlier.run(own)

    def go_on(self, prepare: Callable[[], Work]) -> None:
        """Let more work follow the current job, as part of the same run."""
        self._then = partial(self._start_prepared, prepare, self._then)

    def _start_prepared(self, prepare: Callable[[], Work], then: Callable[[], object] | None) -> None:
        with self.reporting_errors():
            self.start(prepare())
            self._then = then

    def start(self, work: Work, keep_status: bool = False) -> None:
        """Do `work` in the background, with progress and Cancel."""
        if self.worker.busy:
            raise ValueError("wait for the current run, or cancel it")
        if not keep_status:
            self.status.say("")
        self._notice, self._other_layers_chosen = "", False
        self._layer_name = getattr(self._layer_fields[0].value, "name", "")
        self.progress_bar.value = 0
        self._set_running(True)
        self.worker.start(work)

    def cancel(self) -> None:
        """Stop the job, and add no more of its results."""
        if self.worker.busy:
            self.worker.cancel()
            self._then = None
            self.status.say("Cancelled.")
            self._end(None)

    def closed(self) -> None:
        """Called when the dock is closed. It lives until it is collected, and must ignore new layers."""
        self.ignore_layers(self, *self._layer_fields)
        self.cancel()
        self.forget_results()

    def ignore_layers(self, *listeners: object) -> None:
        """Stop telling these objects when layers are added, removed or renamed."""
        for emitter, listener in product(self.viewer.layers.events.emitters.values(), listeners):
            emitter.disconnect(listener)

    def layers_changed(self) -> None:
        """Called when another layer is chosen. A running job goes on, and still adds its layers."""
        self._other_layers_chosen = True
        self.forget_results()

    def forget_results(self) -> None:
        """Remove what the last run shows in this dock. Its layers stay."""
        self.follower.stop()
        self.status.say("")
        self.results_forgotten.emit()

    def _out_of_date(self, reason: Exception | str) -> None:
        self.forget_results()
        if isinstance(reason, str):
            self.status.say(reason)
        else:
            self.show_error(reason)

    @contextmanager
    def reporting_errors(self, status: Note | None = None) -> Iterator[None]:
        """Show an error of the enclosed code in the status line, or in another."""
        try:
            yield
        except Exception as error:
            self.show_error(error, status)

    def show_error(self, error: Exception, status: Note | None = None) -> None:
        (status or self.status).say(f"Error: {self.worded(describe(error))}")

    def worded(self, text: str) -> str:
        """An error or a warning, with its advice in terms of this widget's fields."""
        message = Message.of(text)
        advice = [
            " ".join(" and ".join(self.remedies[k.option].format(**k._asdict()) for k in together).split())
            for remedy in message.remedies
            if (together := [each for each in (remedy, *remedy.along) if each.option in self.remedies])
        ]
        return f"{message.problem}: {', or '.join(dict.fromkeys(advice))}" if advice else message.problem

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
        then, self._then = self._then, None
        self._set_running(False)
        if error is not None:
            self.show_error(error)
        elif self.status.value == self._notice:
            self.status.say("")
        if self._other_layers_chosen:
            text = self.status.value
            self.forget_results()
            self.status.say(text and f"{text}\nThis was the earlier run, on '{self._layer_name}'.")
        elif then and error is None:
            then()

    def _parent_changed(self, parent: object) -> None:
        if parent is None:
            self.closed()
