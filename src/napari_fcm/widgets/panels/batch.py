"""Repeats what was done in the viewer on every image in a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, FileEdit, LineEdit, PushButton
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from ... import batch, io
from ...batch.bids import is_dataset
from ...io.formats import identify
from ..controls.advice import for_batch_widget
from ..controls.fields import LayerChoice
from ..controls.panel import Fold, Note, Panel, column, row
from ..jobs import Progress, Work, announce, describe
from ..layers.file_info import provenance_of
from ..layers.outputs import published
from ..layers.workflows import SETTINGS_FILES, recipe_of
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


def _path_field(label: str, tooltip: str, mode: Any = "d", **options: Any) -> FileEdit:
    field = FileEdit(mode=mode, label=label, tooltip=tooltip, **options)
    field.choose_btn.text = "…"
    field.choose_btn.native.setFixedWidth(28)
    field.line_edit.value = ""
    return field


def _path(field: FileEdit) -> Path | None:
    """An empty field is no path, where magicgui would make it the current folder."""
    return Path(text).expanduser() if (text := field.line_edit.value.strip()) else None


class Batch(Panel):
    """Runs the batch that ``napari-fcm segment`` runs."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Run the batch")
        self.source = LayerChoice(
            self.viewer,
            lambda layer: recipe_of(layer) is not None,
            "Repeat",
            "A layer from Segment or Split objects. Every image gets what made it.",
            "a settings file",
        )
        self.settings = _path_field("Settings", "Saved here, or by a batch.", "r", filter=SETTINGS_FILES)
        self.images = _path_field("Images", "The folder to work through.")
        self.out = _path_field("Results", "The folder for labels, tables and the report.")
        self.pattern = LineEdit(
            label="File names",
            tooltip="Such as {well}_d{channel}.tif. Files that differ only in {channel} are joined,\n"
            "and any other field becomes a column. * stands for anything.",
        )
        self.pattern.native.setPlaceholderText("all")
        self.masks = _path_field("Masks", "A folder with a mask named after each image, or one file for all.")
        self.priors = _path_field(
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
        self.log = Note()
        self.outcome: batch.Outcome | None = None
        self._suggested = ""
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
        self.arrange([main], [self.report_button, self.more, outputs, self.log])
        self.report_button.native.hide()
        self.report_button.changed.connect(self._open_report)
        self.source.changed.connect(self._source_changed)
        published(self.viewer).connect(self._published)
        self.source.suggest(next(filter(recipe_of, reversed(self.viewer.layers)), None))
        self._source_changed(self.source.value)

    def _published(self, event: Any) -> None:
        self.source.reset_choices()
        if event.value is self.source.value:  # A rerun gives the same layer another recipe.
            self._source_changed(event.value)

    def _source_changed(self, layer: Layer | None) -> None:
        self.settings.visible = layer is None
        if layer is None or (recipe := recipe_of(layer)) is None:
            return
        if self.pattern.value == self._suggested:
            self.pattern.value = self._suggested = recipe.pattern
        self.bids.value = ", ".join(recipe.bids)
        if (file := provenance_of(layer)) and not _path(self.images) and Path(file.path).exists():
            path = Path(file.path)
            self.images.value = path if path.is_dir() and not identify(path) else path.parent
        self.more.expanded |= recipe.settings.masked or recipe.settings.with_priors
        lines, reading = list(recipe.caveats), recipe.reading
        if reading.spacing:
            size = " × ".join(f"{step:.4g}" for step in reading.spacing.values())
            lines.append(f"Every image gets this layer's pixel size: {size} {reading.unit}.")
        self.status.say("\n".join(lines))

    def prepare(self) -> Work:
        recipe, file = recipe_of(self.source.value), _path(self.settings)
        images, out, masks = _path(self.images), _path(self.out), _path(self.masks)
        if recipe is None and file is None:
            raise ValueError("choose a layer to repeat, or a settings file")
        if images is None or out is None:
            raise ValueError("choose the folder of images, and one for the results")
        priors = [text.strip() for text in self.priors.line_edit.value.split(",") if text.strip()]
        options: dict[str, Any] = {
            "select": self._selection(images),
            "reading": recipe.reading if recipe else None,
            "mask": masks or (False if self.no_mask.value else None),
            "priors": priors,
            "protected": [file] if file else [],
            "outputs": tuple(kind for kind, box in self.outputs.items() if box.value),
            "overwrite": self.overwrite.value,
        }
        self.log.say("")
        self.report_button.native.hide()

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            settings = recipe.settings if recipe else io.read_settings(file or "")
            await_kernels(progress, *kernels_for(settings))
            problems: list[str] = []

            def say(level: str, line: str) -> None:
                announce(line := for_batch_widget(line))
                if level != "info":
                    problems.append(line)

            outcome = batch.Batch([images], out, settings, **options).run(progress=progress, say=say)
            yield partial(self._finished, outcome, problems)

        return work

    def _selection(self, images: Path) -> batch.Selection:
        pattern = self.pattern.value.strip()
        if is_dataset(images) and pattern in ("", self._suggested):
            return batch.Selection(bids=self.bids.value.replace(",", " ").split())
        return batch.Selection(recursive=self.recursive.value, pattern=pattern or None)

    def _finished(self, outcome: batch.Outcome, problems: list[str]) -> None:
        self.outcome = outcome
        tables = ", ".join(Path(file).name for file in outcome.files)
        self.status.say(f"{outcome}" + (f"\nWritten: {tables}." if tables else ""))
        problems.sort(key=lambda line: "Error: " not in line)
        more = [f"…and {len(problems) - 20} more, which the report lists."] * (len(problems) > 20)
        self.log.say("\n".join(problems[:20] + more))
        self.report_button.native.setVisible(outcome.page is not None)

    def show_error(self, error: Exception) -> None:
        self.status.say(f"Error: {for_batch_widget(describe(error))}")

    def cancel(self) -> None:
        if self.worker.busy:
            super().cancel()
            self.status.say("Cancelled. Finished images are kept, and the next run goes on from there.")

    def _open_report(self) -> None:
        if self.outcome is not None and self.outcome.page is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.outcome.page.resolve())))
