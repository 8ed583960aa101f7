"""The Segment widget. `Segment_<method>` is the same widget with its method fixed."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, cast

import numpy as np
from magicgui.widgets import CheckBox, PushButton
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import QApplication

from .... import engine, io
from ....batch import classify
from ....batch.steps import with_brain_mask
from ....engine.types import Progress
from ...controls.image_form import ImageForm
from ...controls.layout import Fold, align_labels, ask_path, row, sentence
from ...controls.panel import Panel
from ...controls.plot import Plot
from ...jobs import Work, part
from ...layers.arrays import is_large
from ...layers.channels import bids_suffixes, pattern_for
from ...layers.colours import class_colormap
from ...layers.file_info import full_resolution
from ...layers.image_layers import with_diameter_scaled
from ...layers.outputs import RECORD, Publisher, Workflow, latest, origin_of
from ...layers.plane import Plane
from ...layers.script import BRAIN_MASK
from ...layers.workflows import SETTINGS_FILES, caveats, saving, workflow_of
from ..results import EXTRAS, extra_output, labels_output, summary
from .brain import brain_box, could_be_a_head, mask_output, volumes_in_words
from .histogram import histogram
from .method_form import MethodForm
from .preview import Preview, Previewed, Request
from .strokes_form import TeachForm
from .task import Task

_MODEL_FILES = "Models (*.json)"


class Segment(Panel):
    """Segments an image layer."""

    fixed_method: str | None = None
    remedies: ClassVar = {
        "brain": "tick Brain tissues",
        "mask": "choose a mask under Mask and channels",
    }

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer)
        self._prefix = f"{self.fixed_method} " if self.fixed_method else ""
        self.method = MethodForm(self.fixed_method)
        self.brain = brain_box()
        self.inputs = ImageForm(self.viewer, self.brain, *self.method.hints.values(), priors=True)
        self.teach = TeachForm(self, self.inputs)
        self.preview = Preview(self, self._preview_request, self._previewed)
        self._loaded: io.Settings | None = None
        self._previewed_result: engine.Segmentation | None = None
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
            "teach": Fold("Teach with strokes", self.teach, summary=self.teach.summary),
            "method": self.method.fold,
            "inputs": self.inputs.more,
            "preview": Fold("Preview and histogram", self.preview.checkbox, self.plot, summary=str),
            "outputs": Fold(
                "Outputs", self.transparent, *(row(*extras[k : k + 2]) for k in (0, 2, 4)), self.keep_lazy
            ),
            "settings": Fold("Settings", row(self.copy_button, self.save_button, self.load_button)),
        }
        self.arrange([self.inputs.main], [self.preview.note, *self.folds.values()])
        self._connect()
        self._changed()

    def _connect(self) -> None:
        for fields in (
            self.inputs.main,
            self.inputs.more,
            self.method.fold,
            self.teach,
            self.preview.checkbox,
        ):
            fields.changed.connect(self._changed)
        self.teach.painted.connect(self._painted)
        self.transparent.changed.connect(self._recolour)
        self.copy_button.changed.connect(self.copy_as_python)
        for button, action, title, pattern, name in [
            (self.save_button, self.save_settings, "Save settings", SETTINGS_FILES, "settings.json"),
            (self.load_button, self.load_settings, "Load settings", SETTINGS_FILES, None),
            (self.teach.save_button, self.save_model, "Save the model", _MODEL_FILES, "model.json"),
            (self.teach.open_button, self.open_model, "Open a model", _MODEL_FILES, None),
        ]:
            button.changed.connect(partial(self._ask, action, title, pattern, name), max_args=0)
        self.folds["preview"].header.toggled.connect(self._draw_histogram)
        self.viewer.dims.events.point.connect(self._draw_histogram)

    def _task(self) -> Task:
        brain = self.brain.value
        inputs = self.inputs.layers(one_channel=brain and not self.teach.active)
        parameters = {"n_clusters": 3 if brain else self.inputs.n_clusters} | self.method.values()
        unaided = inputs.settings(parameters=parameters, brain=brain)
        training = self.teach.training(inputs, unaided) if self.teach.active else None
        further = tuple(map(weakref.ref, self.inputs.channels.chosen()))
        pattern = pattern_for(inputs.channels)
        workflow = Workflow(
            unaided, self.inputs.channel.value, further, pattern, caveats(inputs, brain), self._loaded
        )
        workflow = workflow._replace(bids=bids_suffixes(inputs.channels), reading=inputs.grid.reading)
        return Task(inputs, unaided, training, workflow)

    def _preview_request(self) -> Request:
        task = self._task()
        return Request(
            task.inputs, partial(task.preview, self.teach.uncertainty.value), task.training is not None
        )

    def prepare(self) -> Work:
        task = self._task()
        inputs, publish = task.inputs, Publisher(self.viewer, task.inputs.grid, task.inputs.arrays)
        wanted = [name for name, box in self.extras.items() if box.value]
        options = {"transparent": self.transparent.value, "keep_lazy": self.keep_lazy.value}

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            task.await_kernels(progress)
            settings = task.settings(lambda fraction: progress(0.0))
            image = with_brain_mask(inputs.read(progress), settings)
            if is_extracted := settings.brain and inputs.mask is None:
                yield publish(mask_output(image, inputs.grid))
            steps = 1 if isinstance(image.data, np.ndarray) or options["keep_lazy"] else 2
            result = classify(image, settings, part(progress, 0, steps))
            kind, workflow = f"{self._prefix}labels", task.workflow_with(settings)._replace(mask=image.mask)
            labels = labels_output(kind, inputs, result, part(progress, 1, 2), workflow=workflow, **options)
            labels.state["visible"] = True  # Painting hides the last result.
            found = settings.brain and volumes_in_words(image, result)
            lines = [found or summary(result), *map(self.worded, result.warnings[:3])]
            for name in wanted:
                progress(1.0)
                if output := extra_output(name, self._prefix, inputs, result, image.segmented(settings).data):
                    yield publish(output)
                else:
                    lines.append(f"No {name} layer: this run estimated no bias field.")
            yield lambda: setattr(self.preview.checkbox, "value", False)
            yield publish(labels)
            yield publish.tidy([self._prefix + name for name in EXTRAS])
            if is_extracted:
                yield lambda: self._choose_mask(inputs.grid.layer, publish.layers[BRAIN_MASK])
            yield lambda: self._finished("\n".join(lines))

        return work

    def _choose_mask(self, image: Layer, mask: Layer) -> None:
        """The next run uses the extracted mask, with whatever the user has painted in it."""
        if self.inputs.image.value is image and self.inputs.mask.value is None:
            self.inputs.mask.choose([mask])
            self._other_layers_chosen = False  # The results are still those of these layers.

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
        self.teach.release()
        self.folds["preview"].expanded = self.preview.checkbox.value = False

    def _output(self) -> Layer | None:
        return latest(self.viewer, self.inputs.image.value, f"{self._prefix}labels")

    def _changed(self) -> None:
        image = self.inputs.image.value
        self.keep_lazy.native.setVisible(image is not None and is_large(full_resolution(image)))
        unaided = not self.teach.active or self.teach.is_started_unaided
        for widget in (self.folds["method"], *self.method.hints.values()):
            widget.enabled = unaided
        self.inputs.class_row.enabled = unaided and not self.method.centres.value.strip()
        if self.brain.value:
            self.inputs.class_row.enabled, self.inputs.classes.value = False, 3
            for hint in self.method.hints.values():
                hint.enabled = False
        self.brain.visible = self.brain.value
        with contextlib.suppress(ValueError):  # Run says what is wrong.
            self.brain.visible = self.brain.value or could_be_a_head(self.inputs.main.grid())
            self.method.show_unit(self.inputs.main.grid().unit)
            align_labels(self.inputs.main)
        if image is None:
            self.preview.checkbox.value = False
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

    def _draw_histogram(self, *_: object, previewed: bool = False) -> None:
        if not self.folds["preview"].expanded:
            self.plot.forget()
            return
        if self.preview.busy and not previewed:
            return
        try:
            plane = Plane.visible(self.inputs.layers(), self.viewer)
        except ValueError:  # Run and the preview say what is wrong.
            self.plot.display(lambda axes: axes.set_axis_off())
            return
        if self.preview.checkbox.value:
            self.plot.display(histogram(plane, self._previewed_result, ()))
        else:
            origin = origin_of(self._output())
            self.plot.display(histogram(plane, origin.result if origin else None, plane.frame))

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
            task, split = self._task(), workflow_of(latest(self.viewer, self._output(), "objects"))
            rest = split
            if rest is None and (loaded := self._loaded) is not None:
                rest = Workflow(replace(loaded, channels=self.inputs.loaded_names() or loaded.channels))

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                yield from saving(
                    path, task.workflow_with(task.settings(progress), rest), self.status.say, progress
                )

            self.start(work)

    def load_settings(self, path: str | Path) -> None:
        """Show saved settings. The spacing always comes from the layer."""
        with self.reporting_errors():
            settings = io.read_settings(path)
            if settings.model is None and self.fixed_method:
                settings = replace(settings, parameters={"method": self.fixed_method, **settings.parameters})
            parameters = settings.checked().parameters
            if parameters.get("method", self.method.choice.value) not in self.method.choice.choices:
                raise ValueError(
                    f"these settings are for {parameters['method']}: load them in the Segment widget"
                )
            self.inputs.main.show_axes(parameters["axes"] or "")  # They may say which axis has the channels.
            self.inputs.show_channels(settings)
            self.inputs.main.show_axes(parameters["axes"] or "")  # The channel may be another layer.
            if settings.model is None:
                self.method.fill(with_diameter_scaled(parameters, 1 / self._length_in_batch()))
                self.inputs.n_clusters = parameters.get("n_clusters") or len(parameters["centers"])
                self.teach.enabled_box.value = False
            else:
                self._use_model(settings.model)
                if "sensitivity" in settings.parameters:
                    self.teach.sensitivity.value = settings.parameters["sensitivity"]
            self.brain.value = settings.brain
            self._loaded = settings if settings.objects is not None else None
            lines = [f"Loaded {Path(path).name}.", *map(sentence, settings.notes)]
            if self._loaded is not None:
                lines.append("After Run, Split objects has the rest of it.")
            if settings.masked and not settings.brain and self.inputs.mask.value is None:
                lines.append("It was made with a mask: choose one under Mask and channels.")
            if settings.with_priors and not self.inputs.priors.value:
                lines.append("It was made with prior maps: choose them under Mask and channels.")
            self.status.say("\n".join(lines))

    def _length_in_batch(self) -> float:
        return 1.0 if self.inputs.image.value is None else self.inputs.main.grid().length_in_batch

    def save_model(self, path: str | Path) -> None:
        """Save what the strokes have taught or, without any, the classes of this image's last result."""
        with self.reporting_errors():
            task, origin = self._task(), origin_of(self._output())
            training, channels = task.training, task.inputs.for_files(task.unaided).channels

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                if model := training and training.model(progress):
                    used = channels
                elif (
                    origin and origin.result and origin.workflow
                ):  # Another channel may have been chosen since.
                    model, used = origin.result.model, origin.workflow.settings.channels
                else:
                    raise ValueError("there is no model yet: paint strokes, or press Run")
                io.save_model(path, replace(model, channels=tuple(used)))
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def open_model(self, path: str | Path) -> None:
        with self.reporting_errors():
            if (model := io.load_model(path)).channels:
                self.inputs.show_channels(io.Settings(channels=model.channels))
            self._use_model(model)
            self.status.say(f"Opened {Path(path).name}: {', '.join(model.names[:8])}. Run applies it.")

    def _use_model(self, model: engine.Model) -> None:
        self.teach.use_model(model)
        self.folds["teach"].expanded = True

    def _ask(self, action: Callable[[str], None], title: str, pattern: str, suggestion: str | None) -> None:
        if path := ask_path(self, title, pattern, suggestion):
            action(path)


def __getattr__(name: str) -> type[Segment]:
    """The per-method widgets, which the manifest names."""
    method = name.removeprefix("Segment_")
    if method == name or method not in engine.METHODS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return type(name, (Segment,), {"fixed_method": method, "__doc__": engine.METHODS[method]})
