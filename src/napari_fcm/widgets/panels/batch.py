"""Repeats what was done in the viewer on every image in a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from magicgui.widgets import CheckBox, LineEdit, PushButton
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from ... import batch, io
from ...batch.bids import is_dataset
from ...engine.types import Progress
from ...io.formats import identify
from ..controls.fields import chosen_path, path_field
from ..controls.layer_fields import LayerChoice
from ..controls.layout import Fold, Note, column, row
from ..controls.panel import Panel
from ..jobs import Work, announce
from ..layers.file_info import file_info
from ..layers.outputs import published
from ..layers.workflows import SETTINGS_FILES, workflow_of
from ..warmup import await_kernels, kernels_for
from .find.step import Find
from .split import SplitObjects

_OUTPUTS = {
    "overlay": "Overlay",
    "memberships": "Memberships",
    "fractions": "Fractions",
    "bias": "Bias field",
    "corrected": "Corrected",
    "rois": "ImageJ ROIs",
    "geojson": "GeoJSON",
}


class Batch(Panel):
    """Runs the batch that ``napari-fcm segment`` runs."""

    remedies: ClassVar = {
        "out": "choose another folder for Results",
        "overwrite": "tick Replace other results {purpose}",
        "mask": "choose Masks",
        "brain": "tick Brain tissues under Image",
        "no_mask": "tick Run without masks {purpose}",
        "priors": "choose Prior maps",
        "pattern": "type a pattern in File names {purpose}",
        "recursive": "tick Search subfolders",
        "bids": "type the scans to take under BIDS",
        "channel": "open one of the images and choose its Channel",
        "channel_names": "type the Channel names under Table, More columns",
        "object_class": "type the Class under Objects, Splitting",
        "spacing": "set the scale and units of one such layer and repeat its result",
        "axes": "set the axes of one such image under Image and repeat its result",
    }

    def __init__(self, find: Find, objects: SplitObjects) -> None:
        super().__init__(find.viewer, "Run on every image")
        self._find, self._objects = find, objects
        self.source = LayerChoice(
            self.viewer,
            lambda layer: workflow_of(layer) is not None,
            "Repeat",
            "A layer of classes or objects. Every image gets what made it.",
            "a settings file",
        )
        self.settings = path_field("Settings", "Saved here, or by a batch.", "r", filter=SETTINGS_FILES)
        self.images = path_field("Images", "The folder to work through.")
        self.out = path_field("Results", "The folder for labels, tables and the report.")
        self.pattern = LineEdit(
            label="File names",
            tooltip="Such as {well}_d{channel}.tif. Files that differ only in {channel} are joined,\n"
            "and any other field becomes a column. * stands for anything.",
        )
        self.pattern.native.setPlaceholderText("all")
        self.masks = path_field("Masks", "A folder with a mask named after each image, or one file for all.")
        self.priors = path_field(
            "Prior maps", "A file or a folder for each class, in order, with commas between.", "rm"
        )
        self.bids = LineEdit(
            label="BIDS", tooltip="The scans to take from a BIDS dataset, such as: T1w, FLAIR"
        )
        self.bids.native.setPlaceholderText("T1w")
        self.no_mask = CheckBox(text="Run without masks", tooltip="Even if the settings were made with one.")
        self.recursive = CheckBox(text="Search subfolders")
        self.overwrite = CheckBox(
            text="Replace other results", tooltip="Otherwise results of other settings stop the batch."
        )
        self.outputs = {kind: CheckBox(text=text) for kind, text in _OUTPUTS.items()}
        self.report_button = PushButton(text="Open the report", tooltip="Every image with its outlines.")
        self.about, self.log = Note(), Note()
        self.outcome: batch.Outcome | None = None
        self._suggested = dict.fromkeys([self.pattern, self.bids, self.images.line_edit], "")
        boxes = list(self.outputs.values())
        self.more = Fold(
            "Masks and subfolders",
            column(self.masks, self.priors, self.bids),
            self.no_mask,
            self.recursive,
            self.overwrite,
        )
        outputs = Fold("Further outputs", *(row(*boxes[k : k + 2]) for k in range(0, len(boxes), 2)))
        main = column(self.source, self.settings, self.images, self.pattern, self.out)
        self.form = column(main, self.about, self.more, outputs, self.run_button, labels=False)
        self.as_step(main)
        self.extend([self.report_button, self.log])
        self.report_button.native.hide()
        self.report_button.changed.connect(self._open_report)
        self.source.changed.connect(self._source_changed)
        for field in (self.settings, self.images, self.out):
            field.line_edit.changed.connect(self._folders_changed)
        published(self.viewer).connect(self._published)
        self.source.suggest(next(filter(workflow_of, reversed(self.viewer.layers)), None))
        self._source_changed(self.source.value)

    def _published(self, event: Event) -> None:
        self.source.reset_choices()
        if event.value in self.source.choices:
            self.source.value = event.value
            self._source_changed(event.value)  # A rerun gives the same layer another workflow.

    def earlier_step(self) -> Panel | None:
        """A setting may have changed since the chosen layer was made."""
        source, labels = self.source.value, self._find.output()
        if source is not None and source is self._objects.layer:
            return self._objects if self._objects.is_outdated else None
        return self._find if source is not None and source is labels and self._find.is_outdated else None

    def layers_changed(self) -> None:
        """A batch's results belong to its folders, so they stay whatever happens to the layers."""

    def _folders_changed(self) -> None:
        self.overwrite.value = False  # It was meant for the results that were there before.
        if self.outcome is not None:
            self.forget_results()

    def forget_results(self) -> None:
        super().forget_results()
        self.outcome = None
        self.log.say("")
        self.report_button.native.hide()

    def _source_changed(self, layer: Layer | None) -> None:
        self.settings.visible = layer is None
        workflow, file = workflow_of(layer), None if layer is None else file_info(layer)
        folder = ""
        if file and (path := Path(file.path)).exists():
            folder = str(path if path.is_dir() and not identify(path) else path.parent)
        if workflow is not None:  # Otherwise the user is about to choose a settings file for the same folder.
            suggested = [workflow.pattern, ", ".join(workflow.bids), folder]
            for (field, before), value in zip(self._suggested.items(), suggested, strict=True):
                if field.value in (before, ""):  # What the user has typed stays.
                    field.value = self._suggested[field] = value
            self.more.expanded |= workflow.settings.masked or workflow.settings.with_priors
        lines = list(workflow.caveats) if workflow else []
        if workflow and (reading := workflow.reading).spacing:
            size = " × ".join(f"{step:.4g}" for step in reading.spacing.values())
            lines.append(f"Every image gets this layer's pixel size: {size} {reading.unit}.")
        self.about.say("\n".join(lines))

    def prepare(self) -> Work:
        workflow, file = workflow_of(self.source.value), chosen_path(self.settings)
        images, out, masks = chosen_path(self.images), chosen_path(self.out), chosen_path(self.masks)
        if workflow is None and file is None:
            raise ValueError("choose a layer to repeat, or a settings file")
        if images is None or out is None:
            raise ValueError("choose the folder of images, and one for the results")
        priors = [text.strip() for text in self.priors.line_edit.value.split(",") if text.strip()]
        options: dict[str, Any] = {
            "select": self._selection(images),
            "reading": workflow.reading if workflow else None,
            "mask": masks or (False if self.no_mask.value else None),
            "priors": priors,
            "protected": [file] if file else [],
            "outputs": tuple(kind for kind, box in self.outputs.items() if box.value),
            "overwrite": self.overwrite.value,
        }
        self.forget_results()

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            settings = workflow.settings if workflow else io.read_settings(file or "")
            await_kernels(progress, *kernels_for(settings))
            problems: list[str] = []

            def say(level: str, line: str) -> None:
                announce(line)
                if level != "info":
                    problems.append(line)

            outcome = batch.Batch([images], out, settings, **options).run(progress, say, self.worded)
            yield partial(self._finished, outcome, problems)

        return work

    def _selection(self, images: Path) -> batch.Selection:
        pattern = self.pattern.value.strip()
        if is_dataset(images) and pattern in ("", self._suggested[self.pattern]):
            return batch.Selection(bids=self.bids.value.replace(",", " ").split())
        return batch.Selection(recursive=self.recursive.value, pattern=pattern or None)

    def _finished(self, outcome: batch.Outcome, problems: list[str]) -> None:
        self.outcome, self.overwrite.value = outcome, False
        tables = ", ".join(Path(file).name for file in outcome.files)
        self.status.say(f"{outcome}" + (f"\nWritten: {tables}." if tables else ""))
        problems.sort(key=lambda line: "Error: " not in line)
        more = [f"…and {len(problems) - 20} more, which the report lists."] * (len(problems) > 20)
        self.log.say("\n".join(problems[:20] + more))
        self.report_button.native.setVisible(outcome.page is not None)

    def cancel(self) -> None:
        if self.worker.busy:
            super().cancel()
            self.status.say("Cancelled. Finished images are kept, and the next run goes on from there.")

    def _open_report(self) -> None:
        if self.outcome is not None and self.outcome.page is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.outcome.page.resolve())))
