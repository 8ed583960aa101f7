"""The main widget. `segment:Segment_<method>` is the same widget with its method fixed."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, PushButton
from napari.components import ViewerModel
from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import QApplication

from .. import engine
from .arrays import is_large
from .centres import CentresForm
from .colours import class_colormap
from .fields import ParameterForm, narrow
from .grid import full_resolution
from .histogram import histogram
from .jobs import Progress, Work, part
from .outputs import RECORD, Publisher, latest, origin_of
from .panel import Fold, Note, Panel, ask_path, column, row
from .plane import Plane
from .plot import Plot
from .preview import Preview
from .results import EXTRAS, extra_output, labels_output, summary
from .subject import Subject, SubjectForm

_SETTINGS_FILES = "Settings (*.json)"


class Segment(Panel):
    """Segments an image layer."""

    fixed_method: str | None = None

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer)
        self._prefix = f"{self.fixed_method} " if self.fixed_method else ""
        self.inputs = SubjectForm(self.viewer)
        self.method = narrow(
            ComboBox(
                label="Method",
                choices=[self.fixed_method] if self.fixed_method else list(engine.METHODS),
                value=self.fixed_method or engine.DEFAULT_METHOD,
                enabled=not self.fixed_method,
            )
        )
        self._about = Note()
        self.parameters = ParameterForm()
        self.centres = CentresForm(self.viewer)
        self.preview = Preview(self, self._request, self._previewed)
        self._previewed_result: Any = None
        self.plot = Plot(self, 150)
        self.transparent = CheckBox(text="Darkest class transparent", tooltip="Only its colour changes.")
        self.extras = {name: CheckBox(text=name.capitalize(), tooltip=text) for name, text in EXTRAS.items()}
        self.keep_lazy = CheckBox(
            text="Compute labels only as they are viewed",
            tooltip="This layer is not loaded. Its labels are otherwise computed into a temporary folder,\n"
            "which takes longer and makes browsing them quick.",
        )
        self.copy_button = PushButton(
            text="Copy as Python", tooltip="A script that repeats an output exactly."
        )
        self.save_button = PushButton(text="Save…", tooltip="The command line reads this file too.")
        self.load_button = PushButton(text="Load…")
        extras = list(self.extras.values())
        self.folds = {
            "method": Fold("Method and parameters", column(self.method), self._about, self.parameters),
            "inputs": self.inputs.more,
            "centres": Fold("Centres from strokes", self.centres),
            "preview": Fold("Preview and histogram", self.preview.checkbox, self.preview.note, self.plot),
            "outputs": Fold("Outputs", self.transparent, row(*extras[:2]), row(*extras[2:]), self.keep_lazy),
            "settings": Fold("Settings", row(self.copy_button, self.save_button, self.load_button)),
        }
        self.arrange([self.inputs.main], list(self.folds.values()))
        self._connect()
        self._method_changed()
        self._changed()

    def _connect(self) -> None:
        self.method.changed.connect(self._method_changed)
        for fields in (
            self.inputs.main,
            self.inputs.more,
            self.parameters,
            self.centres,
            self.preview.checkbox,
        ):
            fields.changed.connect(self._changed)
        self.transparent.changed.connect(self._recolour)
        self.copy_button.changed.connect(self.copy_as_python)
        self.save_button.changed.connect(self._ask_save)
        self.load_button.changed.connect(self._ask_load)
        self.folds["preview"].header.toggled.connect(self._draw_histogram)
        self.viewer.dims.events.point.connect(self._draw_histogram)

    def _chosen(self) -> dict[str, Any]:
        return {"method": self.method.value, "n_clusters": self.inputs.n_clusters, **self.parameters.values()}

    def _request(self) -> tuple[Subject, Callable[[Progress], dict[str, Any]]]:
        subject, chosen = self.inputs.subject(), self._chosen()
        centres = self.centres.request(subject)
        return subject, lambda progress: chosen | centres(progress)

    def prepare(self) -> Work:
        self.centres.forget()  # Undoing a stroke raises no event.
        subject, settings = self._request()
        publish = Publisher(self.viewer, subject.grid)
        wanted = [name for name, box in self.extras.items() if box.value]
        options = {"transparent": self.transparent.value, "keep_lazy": self.keep_lazy.value}

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            image, mask = subject.read(progress)
            steps = 1 if isinstance(image, np.ndarray) or options["keep_lazy"] else 2
            arguments = subject.geometry | settings(progress)
            result = engine.segment(image, mask=mask, progress=part(progress, 0, steps), **arguments)
            labels = labels_output(f"{self._prefix}labels", subject, result, part(progress, 1, 2), **options)
            lines = [summary(result)]
            for name in wanted:
                progress(1.0)
                if output := extra_output(name, self._prefix, subject, result, image):
                    yield publish(output)
                else:
                    lines.append(f"No {name} layer: {arguments['method']} estimated no bias field here.")
            yield lambda: setattr(self.preview.checkbox, "value", False)
            yield publish(labels)
            yield lambda: self._finished("\n".join(lines))

        return work

    def _finished(self, message: str) -> None:
        self.status.say(message)
        self._draw_histogram()

    def closed(self) -> None:
        super().closed()
        self.folds["preview"].expanded = self.preview.checkbox.value = False

    def _output(self) -> Any:
        return latest(self.viewer, self.inputs.image.value, f"{self._prefix}labels")

    def _method_changed(self) -> None:
        method = engine.get_method(self.method.value)
        self._about.say(method.summary)
        self.method.tooltip = method.title
        self.parameters.declare(method.parameters)
        self._changed()

    def _changed(self) -> None:
        image = self.inputs.image.value
        self.keep_lazy.native.setVisible(image is not None and is_large(full_resolution(image)))
        self._previewed_result = None
        self.preview.refresh()
        self._draw_histogram()

    def _recolour(self, transparent: bool) -> None:
        self.preview.transparent = transparent
        for layer in (self._output(), self.preview.layer):
            if layer is not None:
                layer.colormap = class_colormap(transparent)

    def _previewed(self, result: Any) -> None:
        self._previewed_result = result
        self._draw_histogram(previewed=True)

    def _draw_histogram(self, *_: Any, previewed: bool = False) -> None:
        if not self.folds["preview"].expanded or (self.preview.busy and not previewed):
            return
        try:
            plane = Plane.visible(self.inputs.subject(), self.viewer)
        except ValueError:  # Run and the preview say what is wrong.
            self.plot.display(lambda axes: axes.set_axis_off())
            return
        if self.preview.checkbox.value:
            self.plot.display(histogram(plane, self._previewed_result, ()))
        else:
            origin = origin_of(self._output())
            self.plot.display(histogram(plane, origin and origin.result, plane.frame))

    def copy_as_python(self) -> None:
        """Copy the script of the selected output, or else of this image's last one."""
        for layer in (self.viewer.layers.selection.active, self._output()):
            if layer is not None and (script := layer.metadata.get(RECORD, {}).get("script")):
                cast(QClipboard, QApplication.clipboard()).setText(script)
                self.status.say(f"Copied the script that made '{layer.name}'.")
                return
        self.status.say("Run first: the script repeats a finished run.")

    def save_settings(self, path: str | Path) -> None:
        """Save what Run would use now."""
        from ..io.settings import save_settings

        with self.reporting_errors():
            subject, settings = self._request()

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                save_settings(path, subject.geometry | settings(progress))
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def load_settings(self, path: str | Path) -> None:
        """Show saved settings. The spacing always comes from the layer."""
        from ..io.settings import check_settings, load_settings

        with self.reporting_errors():
            self._fill(check_settings({"method": self.method.value} | load_settings(path)))
            self.status.say(f"Loaded {Path(path).name}.")

    def _fill(self, settings: Mapping[str, Any]) -> None:
        method = engine.get_method(settings["method"])
        if method.name not in self.method.choices:
            raise ValueError(f"these settings are for {method.name}: load them in the Segment widget")
        self.method.value = method.name
        self.parameters.fill({parameter.name: settings[parameter.name] for parameter in method.parameters})
        self.inputs.n_clusters = settings["n_clusters"]
        self.inputs.main.show_axes(settings["axes"] or "")
        self.centres.fill(settings["centers"])

    def _ask_save(self) -> None:
        if path := ask_path(self, "Save settings", _SETTINGS_FILES, "settings.json"):
            self.save_settings(path)

    def _ask_load(self) -> None:
        if path := ask_path(self, "Load settings", _SETTINGS_FILES):
            self.load_settings(path)


def __getattr__(name: str) -> type[Segment]:
    """The per-method widgets, which the manifest names."""
    method = name.removeprefix("Segment_")
    if method == name or method not in engine.METHODS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return type(name, (Segment,), {"fixed_method": method, "__doc__": engine.METHODS[method]})
