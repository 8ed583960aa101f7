"""Repeats what was done in the viewer on every image in a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from magicgui.widgets import CheckBox, LineEdit, PushButton
from napari.components import ViewerModel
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
        "brain": "tick Brain tissues in Segment and repeat that result",
        "no_mask": "tick Run without masks {purpose}",
        "priors": "choose Prior maps",
        "pattern": "type a pattern in File names {purpose}",
        "recursive": "tick Search subfolders",
        "bids": "type the scans to take under BIDS",
        "channel": "choose a Channel in Segment and repeat that result",
        "channel_names": "name the channels under Measurements in Split objects and repeat that result",
        "object_class": "type the Class in Split objects and repeat that result",
        "spacing": "set the scale and units of one such layer and repeat its result",
        "axes": "set the axes of one such image in Segment and repeat that result",
    }

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Run the batch")
        self.source = LayerChoice(
            self.viewer,
            lambda layer: workflow_of(layer) is not None,
            "Repeat",
            "A layer from Segment or Split objects. Every image gets what made it.",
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
        self.arrange([main, self.about], [self.report_button, self.more, outputs, self.log])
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
        if event.value is self.source.value:  # A rerun gives the same layer another workflow.
            self._source_changed(event.value)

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
