"""The main widget. `segment:Segment_<method>` is the same widget with its method fixed."""

import json
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, LineEdit, PushButton
from napari.components import ViewerModel
from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import QApplication

from .. import engine, io
from ..batch import classify
from .arrays import is_large, load
from .channels import pattern_for
from .colours import class_colormap
from .fields import ParameterForm, narrow
from .histogram import histogram
from .inputs import SubjectForm
from .jobs import Progress, Work, part
from .lessons import Course
from .outputs import RECORD, Publisher, Recipe, latest, origin_of
from .panel import Fold, Note, Panel, ask_path, column, row
from .plane import Plane
from .plot import Plot
from .preview import Preview, Previewed, Request
from .provenance import full_resolution
from .recipes import SETTINGS_FILES, caveats, recipe_of, saving
from .results import EXTRAS, extra_output, labels_output, summary
from .subject import Subject
from .teach import TeachForm

_MODEL_FILES = "Models (*.json)"


@dataclass(frozen=True)
class _Job:
    """A snapshot of the form. `recipe` lacks only the settings, since a model has to be fitted first."""

    subject: Subject
    unaided: io.Settings
    course: Course | None
    recipe: Recipe

    def settings(self, progress: Progress) -> io.Settings:
        model = self.course and self.course.model(progress)
        return self.subject.settings(model=model) if model else self.unaided

    def recipe_with(self, settings: io.Settings) -> Recipe:
        return self.recipe._replace(settings=self.subject.for_files(settings))

    def preview(self, uncertainty: bool, plane: Plane, progress: Progress) -> Previewed:
        if self.course and (taught := self.course.preview(plane, uncertainty, progress)):
            return taught
        flat = plane.subject().specimen(progress)
        result = classify(replace(flat, data=load(flat.data, progress)), self.unaided, progress)
        return Previewed(result.labels, result=result)


class Segment(Panel):
    """Segments an image layer."""

    fixed_method: str | None = None

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer)
        self._prefix = f"{self.fixed_method} " if self.fixed_method else ""
        self.inputs = SubjectForm(self.viewer, priors=True)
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
        self.centres = LineEdit(label="centers", tooltip="One intensity per class, such as: 120, 800, 2400")
        self.centres.native.setPlaceholderText("from the image")
        self.fixed = CheckBox(
            value=True, text="Keep these centres fixed", tooltip="Otherwise the fit only starts from them."
        )
        self.teach = TeachForm(self, self.inputs)
        self.preview = Preview(self, self._preview_request, self._previewed)
        self._loaded: io.Settings | None = None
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
            "teach": Fold("Teach with strokes", self.teach),
            "method": Fold(
                "Method and parameters",
                column(self.method),
                self._about,
                self.parameters,
                column(self.centres),
                self.fixed,
            ),
            "inputs": self.inputs.more,
            "preview": Fold("Preview and histogram", self.preview.checkbox, self.plot),
            "outputs": Fold(
                "Outputs", self.transparent, *(row(*extras[k : k + 2]) for k in (0, 2, 4)), self.keep_lazy
            ),
            "settings": Fold("Settings", row(self.copy_button, self.save_button, self.load_button)),
        }
        self.arrange([self.inputs.main], [self.preview.note, *self.folds.values()])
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
            self.fixed,
            self.teach,
            self.preview.checkbox,
        ):
            fields.changed.connect(self._changed)
        self.teach.painted.connect(self._painted)
        self.teach.save_button.changed.connect(self._ask_save_model)
        self.teach.open_button.changed.connect(self._ask_open_model)
        self.transparent.changed.connect(self._recolour)
        self.copy_button.changed.connect(self.copy_as_python)
        self.save_button.changed.connect(self._ask_save)
        self.load_button.changed.connect(self._ask_load)
        self.folds["preview"].header.toggled.connect(self._draw_histogram)
        self.viewer.dims.events.point.connect(self._draw_histogram)

    def _chosen(self) -> dict[str, Any]:
        chosen = {
            "method": self.method.value,
            "n_clusters": self.inputs.n_clusters,
            **self.parameters.values(),
        }
        try:
            centers = list(json.loads(f"[{self.centres.value}]"))
        except ValueError:
            raise ValueError("type the centres as numbers with commas between, such as: 120, 800") from None
        if centers:
            chosen |= {"centers": centers, "n_clusters": len(centers)} | (
                {"max_iter": 0} if self.fixed.value else {}
            )
        return chosen

    def _job(self) -> _Job:
        subject = self.inputs.subject()
        unaided = subject.settings(parameters=self._chosen())
        course = self.teach.course(subject, unaided) if self.teach.active else None
        further = tuple(map(weakref.ref, self.inputs.channels.chosen()))
        pattern = pattern_for(subject.channels)
        recipe = Recipe(unaided, self.inputs.channel.value, further, pattern, caveats(subject), self._loaded)
        return _Job(subject, unaided, course, recipe)

    def _preview_request(self) -> Request:
        job = self._job()
        return Request(
            job.subject, partial(job.preview, self.teach.uncertainty.value), job.course is not None
        )

    def prepare(self) -> Work:
        job = self._job()
        subject, publish = job.subject, Publisher(self.viewer, job.subject.grid)
        wanted = [name for name, box in self.extras.items() if box.value]
        options = {"transparent": self.transparent.value, "keep_lazy": self.keep_lazy.value}

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            settings = job.settings(lambda fraction: progress(0.0))
            specimen = subject.specimen(progress)
            steps = 1 if isinstance(specimen.data, np.ndarray) or options["keep_lazy"] else 2
            result = classify(specimen, settings, part(progress, 0, steps))
            kind, recipe = f"{self._prefix}labels", job.recipe_with(settings)
            labels = labels_output(kind, subject, result, part(progress, 1, 2), recipe=recipe, **options)
            labels.state["visible"] = True  # Painting hides the last result.
            lines = [summary(result)]
            for name in wanted:
                progress(1.0)
                if output := extra_output(
                    name, self._prefix, subject, result, specimen.segmented(settings).data
                ):
                    yield publish(output)
                else:
                    lines.append(
                        f"No {name} layer: {result.parameters['method']} estimated no bias field here."
                    )
            yield lambda: setattr(self.preview.checkbox, "value", False)
            yield publish(labels)
            yield lambda: self._finished("\n".join(lines))

        return work

    def _painted(self) -> None:
        """The preview takes the place of the last result, until the next Run."""
        if self.teach.active:
            if (layer := self._output()) is not None:
                layer.visible = False
            self.preview.checkbox.value = True
            self.preview.refresh()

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
        self.fixed.native.setVisible(bool(self.centres.value))
        unaided = not self.teach.active or self.teach.is_started_unaided
        self.inputs.class_row.enabled = self.folds["method"].enabled = unaided
        self._previewed_result = None
        self.preview.refresh()
        self._draw_histogram()

    def _recolour(self, transparent: bool) -> None:
        self.preview.transparent = transparent
        for layer in (self._output(), self.preview.layer):
            if layer is not None:
                layer.colormap = class_colormap(transparent)

    def _previewed(self, found: Previewed) -> None:
        self._previewed_result = found.result
        self.teach.raise_strokes()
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
        """Save what Run would use now, with the objects and measurements of this image's last result."""
        with self.reporting_errors():
            job, split = self._job(), recipe_of(latest(self.viewer, self._output(), "objects"))
            rest = split.settings if split else self._loaded

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                recipe = job.recipe_with(job.settings(progress))
                if rest is not None:
                    kept: dict[str, Any] = {"objects": rest.objects, "measurements": rest.measurements}
                    if rest.channel_names:  # Only these know of the layers that are measured.
                        kept |= {"channels": rest.channels, "channel_names": rest.channel_names}
                    pattern = split.pattern if split else recipe.pattern
                    recipe = recipe._replace(settings=replace(recipe.settings, **kept), pattern=pattern)
                yield from saving(path, recipe, self.status.say, progress)

            self.start(work)

    def load_settings(self, path: str | Path) -> None:
        """Show saved settings. The spacing always comes from the layer."""
        with self.reporting_errors():
            settings = io.read_settings(path)
            if settings.model is None and self.fixed_method:
                settings = replace(settings, parameters={"method": self.fixed_method, **settings.parameters})
            parameters = settings.checked().parameters
            if parameters.get("method", self.method.value) not in self.method.choices:
                raise ValueError(
                    f"these settings are for {parameters['method']}: load them in the Segment widget"
                )
            self.inputs.show_channels(settings)
            self.inputs.main.show_axes(parameters["axes"] or "")
            if settings.model is None:
                self._fill(parameters)
                self.teach.enabled_box.value = False
            else:
                self._use_model(settings.model)
            self._loaded = settings if settings.objects is not None else None
            lines = [f"Loaded {Path(path).name}.", *(f"{n[0].upper()}{n[1:]}." for n in settings.notes)]
            if self._loaded is not None:
                lines.append("After Run, Split objects has the rest of it.")
            if settings.masked and self.inputs.mask.value is None:
                lines.append("It was made with a mask: choose one under Mask and channels.")
            self.status.say("\n".join(lines))

    def _fill(self, parameters: Mapping[str, Any]) -> None:
        method, centers = engine.get_method(parameters["method"]), parameters["centers"]
        self.method.value = method.name
        self.parameters.fill({parameter.name: parameters[parameter.name] for parameter in method.parameters})
        self.inputs.n_clusters = parameters.get("n_clusters") or len(centers)
        self.centres.value = "" if centers is None else json.dumps(centers)[1:-1]
        self.fixed.value = centers is None  # The loaded `max_iter` says whether they move.

    def save_model(self, path: str | Path) -> None:
        """Save what the strokes have taught or, without any, the classes of this image's last result."""
        with self.reporting_errors():
            job, origin = self._job(), origin_of(self._output())
            course, channels = job.course, job.subject.for_files(job.unaided).channels

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                model = (course and course.model(progress)) or (origin.result.model if origin else None)
                if model is None:
                    raise ValueError("there is no model yet: paint strokes, or press Run")
                io.save_model(path, replace(model, channels=tuple(channels)))
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def open_model(self, path: str | Path) -> None:
        with self.reporting_errors():
            if (model := io.load_model(path)).channels:
                self.inputs.show_channels(io.Settings(channels=model.channels))
            self._use_model(model)
            self.status.say(f"Opened {Path(path).name}: {', '.join(model.names[:8])}. Run applies it.")

    def _use_model(self, model: Any) -> None:
        self.teach.use_model(model)
        self.folds["teach"].expanded = True

    def _ask_save(self) -> None:
        if path := ask_path(self, "Save settings", SETTINGS_FILES, "settings.json"):
            self.save_settings(path)

    def _ask_load(self) -> None:
        if path := ask_path(self, "Load settings", SETTINGS_FILES):
            self.load_settings(path)

    def _ask_save_model(self) -> None:
        if path := ask_path(self, "Save the model", _MODEL_FILES, "model.json"):
            self.save_model(path)

    def _ask_open_model(self) -> None:
        if path := ask_path(self, "Open a model", _MODEL_FILES):
            self.open_model(path)


def __getattr__(name: str) -> type[Segment]:
    """The per-method widgets, which the manifest names."""
    method = name.removeprefix("Segment_")
    if method == name or method not in engine.METHODS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return type(name, (Segment,), {"fixed_method": method, "__doc__": engine.METHODS[method]})
