"""The Segment panel, which leads from an image to a table and on to a whole folder."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from magicgui.widgets import Container, PushButton
from napari.components import ViewerModel

from ... import engine, io
from ...engine.types import Progress
from ...io.models import is_model_file
from ..controls.fields import Choice
from ..controls.layout import Fold, Note, changed_fields, column, hint, row, scrolling, sentence, with_path
from ..controls.steps import Step, in_pages, onward
from ..layers.workflows import SETTINGS_FILES, saving
from .batch import Batch
from .examples import ExamplesForm
from .find.step import Find
from .measure import Measure
from .split import SplitObjects

_OUT_OF_DATE = "These are from before your last change."


class Segment(Container):
    """Arranges the steps. `find`, `objects`, `classes` and `batch` do the work, each in jobs of its own.

    Given a `method`, the panel has that one alone, and shows its parameters.
    """

    def __init__(self, napari_viewer: ViewerModel | None = None, method: str | None = None) -> None:
        super().__init__(labels=False)
        self.find = Find(napari_viewer, method)
        self.objects = SplitObjects(self.find)
        self.classes = Measure(self.objects)
        self.batch = Batch(self.find, self.objects)
        self.examples = ExamplesForm(self.find, self.objects)
        self.panels = self.find, self.objects, self.classes, self.batch, self.examples
        self.rows = Choice(choices=[(f"A row for each {kind}", kind) for kind in ("object", "class")])
        self.steps = {
            "image": self._image_step(),
            "find": self._find_step(),
            "check": self._check_step(),
            "objects": self._objects_step(),
            "cells": self._cells_step(),
            "table": self._table_step(),
            "batch": Step("Run on a folder", self.batch.form, outcome=[self.batch], summary=str),
        }
        steps = list(self.steps.values())
        in_pages(steps[:3], *([step] for step in steps[3:]))
        self.load_button = PushButton(text="Load settings…", tooltip="Or a saved model.")
        self.save_button = PushButton(text="Save settings…", tooltip="The command line reads this file too.")
        self.status = Note()
        self.scroll_area = scrolling(self, column(*steps, labels=False))
        for widget in (self.status, row(self.load_button, self.save_button)):
            self.native.layout().addWidget(widget.native)
        with_path(self.load_button, self.load_settings, "Load settings", SETTINGS_FILES)
        with_path(self.save_button, self.save_settings, "Save settings", SETTINGS_FILES, "settings.json")
        self.find.to_check.connect(partial(self.open, "check"))
        self.rows.changed.connect(self._show_rows)
        self.find.results_forgotten.connect(partial(self.status.say, ""))
        self.find.inputs.main.changed.connect(self.steps["image"].summarise)
        self.find.preview.checkbox.changed.connect(self.steps["objects"].summarise)
        self.objects.results_forgotten.connect(self.steps["table"].summarise)
        self.native_parent_changed.connect(self._parent_changed)
        self._show_rows()
        self.open("image", "find")

    @property
    def busy(self) -> bool:
        """Whether any step is running."""
        return any(panel.worker.busy for panel in self.panels)

    def open(self, *names: str) -> None:
        """Open these `steps`."""
        for name in names:
            self.steps[name].expanded = True

    def _image_step(self) -> Step:
        inputs = self.find.inputs
        step = Step("Image", inputs.main, self.objects.also_measure, inputs.more, summary=inputs.summary)
        step.note.native.setStyleSheet("margin: 3px 2px")  # It reports, where those of other steps caution.
        self.objects.follow_inputs()
        return step

    def _find_step(self) -> Step:
        find = self.find
        folds = find.method.fold, find.outputs
        widgets = column(find.inputs.class_row), *folds, find.run_button
        return Step("Find", *widgets, outcome=[find], summary=changed_fields(*folds))

    def _check_step(self) -> Step:
        find, changed_hints = self.find, changed_fields(self.find.hints)
        to_objects = onward("Count objects", "Separate the objects, and measure each.", self.count_objects)
        to_classes = onward("Measure classes", "The area or volume of each class.", self.measure_classes)
        return Step(
            "Check",
            find.hints,
            find.preview.note,
            find.folds["teach"],
            self.examples.fold,
            find.folds["preview"],
            row(to_objects, to_classes),
            summary=lambda: find.teach.summary() or changed_hints(),
        )

    def _objects_step(self) -> Step:
        objects = self.objects
        changed = changed_fields(objects.parameters.apart, objects.parameters)
        remedy = onward(
            "Many are joined or cut up? Mark examples", "Correct about 15 objects.", self._show_examples
        )
        further = row(
            onward("Whole cells", "If the objects are nuclei.", partial(self.open, "cells")),
            onward("Table", "A row for each object.", self._show_objects),
        )
        return Step(
            "Objects",
            objects.parameters.apart,
            *objects.folds.values(),
            objects.run_button,
            outcome=[objects],
            after=[hint("Correct single objects by hand:"), objects.tools, remedy, further],
            summary=lambda: _OUT_OF_DATE if objects.layer and objects.earlier_step() else changed(),
        )

    def _cells_step(self) -> Step:
        about = hint(
            "If the objects are nuclei, grow each into its cell along a stain, or take a ring around it."
        )
        objects, further = self.objects, onward("Table", "A row for each cell.", self._show_objects)
        fields = objects.measurements.apart, objects.cells_button, objects.cells_note
        return Step("Whole cells (optional)", about, *fields, further)

    def _table_step(self) -> Step:
        objects, classes = self.objects, self.classes
        memberships, tables = column(objects.inputs.memberships), column(classes, classes.table, labels=False)
        self._for_rows = {
            "object": [
                objects.measure_button,
                objects.measurements,
                column(objects.plot, objects.table, labels=False),
            ],
            "class": [classes.run_button, memberships, tables],
        }
        more = Fold("More columns", column(objects.inputs.names), objects.measurements, memberships)
        changed = changed_fields(more)
        return Step(
            "Table",
            row(self.rows, objects.measure_button, classes.run_button),
            more,
            *(widgets[-1] for widgets in self._for_rows.values()),
            onward("Run on a folder", "Do the same to every image.", partial(self.open, "batch")),
            summary=lambda: "\n".join(filter(None, [changed(), objects.plot.summary()])),
        )

    def _show_rows(self) -> None:
        for kind, widgets in self._for_rows.items():
            for widget in widgets:
                widget.native.setVisible(kind == self.rows.value)

    def _show_objects(self) -> None:
        self.rows.value = "object"
        self.open("table")
        if self.objects.is_outdated and not self.objects.worker.busy:
            self.objects.measure()

    def _show_examples(self) -> None:
        self.open("check")
        self.find.folds["teach"].expanded, self.examples.fold.expanded = False, True

    def count_objects(self) -> None:
        self.rows.value = "object"
        self.open("objects")
        self.objects.run()

    def measure_classes(self) -> None:
        self.rows.value = "class"
        self.open("table")
        self.classes.run()

    def save_settings(self, path: str | Path) -> None:
        """Save what the steps show now. Objects are part of it once they have been counted, or loaded."""
        with self.find.reporting_errors(self.status):
            task = self.find.task()
            with_objects = self.objects.addition_to(task.workflow, task.inputs.grid)

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                workflow = with_objects(task.workflow_with(task.settings(progress)))
                yield from saving(path, workflow, self.status.say)

            self.find.start(work, keep_status=True)

    def load_settings(self, path: str | Path) -> None:
        """Show saved settings, or open a model. The spacing always comes from the layer."""
        with self.find.reporting_errors(self.status):
            if is_model_file(path):
                self.status.say("")
                return self.find.open_model(path)
            settings, find = io.read_settings(path), self.find
            if settings.model is None and find.fixed_method:
                settings = replace(settings, parameters={"method": find.fixed_method, **settings.parameters})
            find.fill(settings)
            self.objects.fill(settings)
            lines = [f"Loaded {Path(path).name}.", *map(sentence, settings.notes)]
            if settings.masked and not settings.brain and find.inputs.mask.value is None:
                lines.append("It was made with a mask: choose one under Mask and channels.")
            if settings.with_priors and not find.inputs.priors.value:
                lines.append("It was made with prior maps: choose them under Mask and channels.")
            self.status.say("\n".join(lines))

    def _parent_changed(self, parent: object) -> None:
        if parent is None:
            self.find.ignore_layers(self)  # napari has connected it, to refresh every list of layers.
            for panel in self.panels:
                panel.closed()


def open_method(method: str, viewer: napari.Viewer | None = None) -> Segment:
    """Dock the panel of one of `engine.METHODS` in a viewer, by default the current one."""
    window = (viewer or napari.current_viewer()).window
    name = f"{engine.get_method(method).title} (Fuzzy c-means)"
    if name not in window.dock_widgets:
        window.add_dock_widget(Segment(viewer, method), name=name, tabify=True)
    panel = window.dock_widgets[name]
    panel.native.parent().show()
    panel.native.parent().raise_()
    return panel


def __getattr__(name: str) -> Callable[[], object]:
    """The commands of the methods' submenu, which the manifest names."""
    method = name.removeprefix("open_")
    if method == name or method not in engine.METHODS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return lambda: open_method(method)
