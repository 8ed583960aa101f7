"""The steps Image, Find and Check: from an image layer to its classes."""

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
from psygnal import SignalInstance
from qtpy.QtGui import QClipboard
from qtpy.QtWidgets import QApplication

from .... import engine, io
from ....batch import classify
from ....batch.steps import with_brain_mask
from ....engine.types import Progress
from ...controls.image_form import ImageForm
from ...controls.layer_fields import FIRST
from ...controls.layout import Fold, align_labels, column, hint, row, sentence, with_path
from ...controls.panel import Panel
from ...controls.plot import Plot
from ...jobs import Work, part
from ...layers.arrays import is_large
from ...layers.channels import bids_suffixes, pattern_for
from ...layers.colours import recolour
from ...layers.file_info import full_resolution
from ...layers.image_layers import with_diameter_scaled
from ...layers.outputs import RECORD, Publisher, Workflow, latest, origin_of, source_of, uncover
from ...layers.plane import Plane
from ...layers.script import BRAIN_MASK
from ...layers.workflows import caveats
from ..results import EXTRAS, extra_output, labels_output, summary
from .brain import brain_box, could_be_a_head, mask_output, volumes_in_words
from .histogram import histogram
from .method_form import MethodForm
from .preview import Preview, Previewed, Request
from .strokes_form import TeachForm
from .task import Task

MODEL_FILES = "Models (*.json)"

_PREVIEW = "This is a preview. Find, or a later step, applies it."


class Find(Panel):
    """Segments an image layer. `to_check` is emitted when there is something to look at."""

    remedies: ClassVar = {
        "brain": "tick Brain tissues",
        "mask": "choose a mask under Mask and channels",
        "find": "set Objects are {purpose}",
        "diameter": "type the Diameter {purpose}",
        "sensitivity": "move Sensitivity {purpose}",
    }

    def __init__(self, viewer: ViewerModel | None, fixed_method: str | None) -> None:
        super().__init__(viewer, "Find")
        self.fixed_method, self._prefix = fixed_method, f"{fixed_method} " if fixed_method else ""
        self.method = MethodForm(fixed_method)
        self.brain = brain_box()
        self.inputs = ImageForm(self.viewer, self.brain, as_step=True)
        self.teach = TeachForm(self, self.inputs)
        self._hints = column(*self.method.hints.values(), self.teach.sensitivity)
        self._advice = hint()
        self.hints = column(self._advice, self._hints, labels=False)
        self.preview = Preview(self, self._preview_request, self._previewed)
        self._previewed_last: Previewed | None = None
        self._is_shown = False  # Whether the chosen image has been run since it was chosen.
        self.to_check = SignalInstance()
        self.plot = Plot(self, 150)
        self.clear_background = CheckBox(value=True, text="The background is clear")
        self.extras = {name: CheckBox(text=name.capitalize(), tooltip=text) for name, text in EXTRAS.items()}
        self.keep_lazy = CheckBox(
            text="Compute labels only as they are viewed",
            tooltip="This layer is not loaded. Its labels are otherwise computed into a temporary folder,\n"
            "which takes longer and makes browsing them quick.",
        )
        self.copy_button = PushButton(
            text="Copy as Python", tooltip="A script that repeats an output exactly."
        )
        extras = list(self.extras.values())
        rows = (row(*extras[k : k + 2]) for k in (0, 2, 4))
        self.outputs = Fold("Further outputs", *rows, self.keep_lazy, self.copy_button)
        view = self.preview.checkbox, self.clear_background, self.plot
        #: The remedies, in the order in which to try them, and then the ways of looking.
        self.folds = {
            "teach": Fold("Still wrong? Paint strokes", self.teach, summary=self.teach.summary),
            "preview": Fold("Preview and histogram", *view, summary=str),
        }
        self.as_step(self.inputs.main, self.inputs.more, self.teach)
        self._connect()
        self._refresh()

    def _connect(self) -> None:
        for fields in (self.inputs.main, self.inputs.class_row, self.inputs.more, self.method.fold):
            fields.changed.connect(self._setting_changed)
        self.inputs.image.changed.connect(lambda: setattr(self, "_is_shown", False), priority=FIRST)
        for field in self._hints:
            field.changed.connect(self._dragged if field.name == "sensitivity" else self.show_preview)
            if field.name == "sensitivity":  # The preview is then there for the first move.
                field.handle.sliderPressed.connect(self._dragged)
        self.teach.changed.connect(self._setting_changed)
        self.teach.painted.connect(self._painted)
        self.preview.checkbox.changed.connect(self._preview_toggled)
        self.teach.classes.edited.connect(self._setting_changed)
        self.clear_background.changed.connect(self._recolour)
        self.copy_button.changed.connect(self.copy_as_python)
        with_path(self.teach.save_button, self.save_model, "Save the model", MODEL_FILES, "model.json")
        with_path(self.teach.open_button, self.open_model, "Open a model", MODEL_FILES)
        self.folds["preview"].header.toggled.connect(self._draw_histogram)
        self.viewer.dims.events.point.connect(self._draw_histogram)

    def output(self) -> Layer | None:
        """The chosen image's labels."""
        return latest(self.viewer, self.inputs.image.value, f"{self._prefix}labels")

    @property
    def is_outdated(self) -> bool:
        """Whether a later step must wait for a run, so that it works on what the user sees."""
        return self.worker.busy or self.preview.checkbox.value or self.output() is None

    def task(self) -> Task:
        brain = self.brain.value
        inputs = self.inputs.layers(one_channel=brain and not self.teach.active)
        parameters = {"n_clusters": 3 if brain else self.inputs.n_clusters} | self.method.values()
        unaided = inputs.settings(parameters=parameters, brain=brain)
        training = self.teach.training(inputs, unaided) if self.teach.active else None
        further = tuple(map(weakref.ref, self.inputs.channels.chosen()))
        pattern = pattern_for(inputs.channels)
        workflow = Workflow(unaided, self.inputs.channel.value, further, pattern, caveats(inputs, brain))
        workflow = workflow._replace(bids=bids_suffixes(inputs.channels), reading=inputs.grid.reading)
        return Task(inputs, unaided, training, workflow)

    def _preview_request(self) -> Request:
        task = self.task()
        return Request(
            task.inputs, partial(task.preview, self.teach.uncertainty.value), task.training is not None
        )

    def prepare(self) -> Work:
        task = self.task()
        inputs, publish = task.inputs, Publisher(self.viewer, task.inputs.grid, task.inputs.arrays)
        wanted = [name for name, box in self.extras.items() if box.value]
        colours, clear, keep_lazy = self._colours(), self.clear_background.value, self.keep_lazy.value
        self._is_shown, image_layer = False, inputs.grid.layer
        # The result can be checked only on the image that it was found in.
        uncover(
            self.viewer, image_layer, [latest(self.viewer, image_layer, self._prefix + k) for k in wanted]
        )

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            task.await_kernels(progress)
            settings = task.settings(lambda fraction: progress(0.0))
            image = with_brain_mask(inputs.read(progress), settings)
            if is_extracted := settings.brain and inputs.mask is None:
                yield publish(mask_output(image, inputs.grid))
            steps = 1 if isinstance(image.data, np.ndarray) or keep_lazy else 2
            result = classify(image, settings, part(progress, 0, steps))
            kind, workflow = f"{self._prefix}labels", task.workflow_with(settings)._replace(mask=image.mask)
            labels = labels_output(
                kind, inputs, result, part(progress, 1, 2), colours, clear, keep_lazy, workflow
            )
            labels.state["visible"] = True  # The preview hides the last result.
            found = settings.brain and volumes_in_words(image, result)
            notes = map(self.worded, [*inputs.warnings, *result.warnings[:3]])
            lines = [found or summary(result), *map(sentence, notes)]
            for name in wanted:
                progress(1.0)
                if output := extra_output(name, self._prefix, inputs, result, image.segmented(settings).data):
                    yield publish(output)
                else:
                    lines.append(f"No {name} layer: this run estimated no bias field.")
            yield publish(labels)
            yield publish.tidy([self._prefix + name for name in EXTRAS])
            if is_extracted:
                yield lambda: self._choose_mask(image_layer, publish.layers[BRAIN_MASK])
            yield lambda: self._finished("\n".join(lines))

        return work

    def _choose_mask(self, image: Layer, mask: Layer) -> None:
        """The next run uses the extracted mask, with whatever the user has painted in it."""
        if self.inputs.image.value is image and self.inputs.mask.value is None:
            self.inputs.mask.choose([mask])
            self._other_layers_chosen = False  # The results are still those of these layers.

    def _finished(self, message: str) -> None:
        self.preview.checkbox.value, self._is_shown = False, not self._other_layers_chosen
        self.status.say(message)
        self._recolour()
        self._draw_histogram()
        if self._then is None:  # Otherwise a later step has asked for this run.
            self.to_check.emit()

    def closed(self) -> None:
        super().closed()
        self._is_shown = False
        self.teach.release()
        self.ignore_layers(self.teach)
        self.folds["preview"].expanded = self.preview.checkbox.value = False

    def _setting_changed(self) -> None:
        if self._is_shown:
            self.show_preview()
        else:
            self._refresh()

    def _painted(self) -> None:
        if self.teach.active:
            self.show_preview()

    def _dragged(self) -> None:
        sliders = self.teach.sensitivity, self.method.hints.get("sensitivity")
        slider = sliders[0] if self.teach.has_sensitivity or sliders[1] is None else sliders[1]
        if self.preview.checkbox.value:
            self.preview.drag(slider.value)
        else:
            self.show_preview()

    def show_preview(self) -> None:
        """Let the preview take the place of the last result, until the next run."""
        self.preview.checkbox.value = self.inputs.image.value is not None
        self._refresh()

    def _preview_toggled(self, on: bool) -> None:
        if not on:
            self._previewed_last = None
            if (layer := self.output()) is not None:
                layer.visible = True
        self._refresh()

    def _refresh(self) -> None:
        """Show the fields that can act, and bring the preview up to date."""
        image, teach, brain = self.inputs.image.value, self.teach, self.brain.value
        self.keep_lazy.native.setVisible(image is not None and is_large(full_resolution(image)))
        self.method.fold.enabled = unaided = not teach.active or teach.is_started_unaided
        self.inputs.class_row.enabled = unaided and not brain and not self.method.centres.value.strip()
        in_use = set(self.method.hints_in_use() if unaided and not brain else ())
        in_use -= {"sensitivity"} if teach.has_sensitivity else set()
        for name, field in self.method.hints.items():
            field.visible = name in in_use
        teach.sensitivity.visible = teach.has_sensitivity
        advice = "Is the result wrong? Say what you see:" * (bool(in_use) and not teach.active)
        self._advice.say(_PREVIEW if self.preview.checkbox.value else advice)
        self.brain.visible = brain
        if brain:
            self.inputs.classes.value = 3
        with contextlib.suppress(ValueError):  # Run says what is wrong.
            self.brain.visible = brain or could_be_a_head(self.inputs.main.grid())
            self.method.show_unit(self.inputs.main.grid().unit)
            align_labels(self._hints)
        if image is None:
            self.preview.checkbox.value = False
        self.preview.refresh()
        self._draw_histogram()

    def _colours(self) -> dict[int, str]:
        return self.teach.classes.colours if self.teach.active else {}

    def _recolour(self) -> None:
        layer, previewed = self.preview.layer, self._previewed_last
        if layer is not None and previewed is not None:
            background = previewed.background
        elif (layer := self.output()) is not None:
            background = layer.metadata.get(RECORD, {}).get("background")
        else:
            return
        recolour(layer, self._colours(), background if self.clear_background.value else None)

    def _previewed(self, found: Previewed) -> None:
        self._previewed_last = found
        labels = self.output()
        for layer in self.viewer.layers if labels is not None else ():  # Also the objects made from them.
            if layer.visible and (layer is labels or source_of(layer) is labels):
                layer.visible = False
        self._recolour()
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
            self.plot.display(histogram(plane, self._previewed_last and self._previewed_last.result, ()))
        else:
            origin = origin_of(self.output())
            self.plot.display(histogram(plane, origin.result if origin else None, plane.frame))

    def copy_as_python(self) -> None:
        """Copy the script of the selected output, or else of this image's last one."""
        for layer in (self.viewer.layers.selection.active, self.output()):
            if layer is not None and (script := layer.metadata.get(RECORD, {}).get("script")):
                cast(QClipboard, QApplication.clipboard()).setText(script)
                self.status.say(f"Copied the script that made '{layer.name}'.")
                return
        self.status.say("Press Find first: the script repeats a finished run.")

    def fill(self, settings: io.Settings) -> None:
        """Show loaded settings."""
        parameters = settings.checked().parameters
        if parameters.get("method", self.method.choice.value) not in self.method.choice.choices:
            raise ValueError(f"these settings are for {parameters['method']}: load them in the Segment panel")
        self.inputs.main.show_axes(parameters["axes"] or "")  # They may say which axis has the channels.
        self.inputs.show_channels(settings)
        self.inputs.main.show_axes(parameters["axes"] or "")  # The channel may be another layer.
        if settings.model is None:
            self.method.fill(with_diameter_scaled(parameters, 1 / self._length_in_batch()))
            self.inputs.n_clusters = parameters.get("n_clusters") or len(parameters["centers"])
            self.teach.enabled_box.value = False
        else:
            self.use_model(settings.model)
            if "sensitivity" in settings.parameters:
                self.teach.sensitivity.value = settings.parameters["sensitivity"]
        self.brain.value = settings.brain
        if self.output() is not None:
            self.show_preview()

    def _length_in_batch(self) -> float:
        return 1.0 if self.inputs.image.value is None else self.inputs.main.grid().length_in_batch

    def save_model(self, path: str | Path) -> None:
        """Save what the strokes have taught or, without any, the classes of this image's last result."""
        with self.reporting_errors():
            task, origin = self.task(), origin_of(self.output())
            training, channels = task.training, task.inputs.for_files(task.unaided).channels

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                if model := training and training.model(progress):
                    used = channels
                elif (
                    origin and origin.result and origin.workflow
                ):  # Another channel may have been chosen since.
                    model, used = origin.result.model, origin.workflow.settings.channels
                else:
                    raise ValueError("there is no model yet: paint strokes, or press Find")
                io.save_model(path, replace(model, channels=tuple(used)))
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def open_model(self, path: str | Path) -> None:
        with self.reporting_errors():
            if (model := io.load_model(path)).channels:
                self.inputs.show_channels(io.Settings(channels=model.channels))
            self.use_model(model)
            self.status.say(f"Opened {Path(path).name}: {', '.join(model.names[:8])}. Find applies it.")

    def use_model(self, model: engine.Model) -> None:
        self.teach.use_model(model)
        self.folds["teach"].expanded = not model.examples
        self.to_check.emit()
