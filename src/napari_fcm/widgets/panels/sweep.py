"""Compares methods and settings over levels of added noise, and saves the tables and the figures."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from magicgui.widgets import CheckBox, LineEdit, PushButton, TextEdit
from napari.components import ViewerModel
from qtpy.QtWidgets import QFileDialog, QMessageBox

from ... import engine
from ...batch.study import StudyFolder, choose_methods
from ...engine.analysis.metrics import TITLES
from ...engine.analysis.sweep_options import REPEATS, SEED, STUDY_METRICS, check_metrics
from ...engine.analysis.sweep_results import StudyResults
from ...engine.parameters import Parameter
from ...engine.types import Progress
from ...io.study_report import NOISE_TITLES, StudyReport
from ..controls.fields import (
    Choice,
    MethodsChoice,
    MultipleChoice,
    chosen_path,
    parameter_field,
    path_field,
    read_field,
    read_numbers,
    text_field,
)
from ..controls.image_form import ImageForm, reference_choice
from ..controls.layout import Fold, column
from ..controls.panel import Panel
from ..controls.plot import Plot
from ..controls.table import ResultsTable
from ..jobs import Work
from ..layers.arrays import array_on, load, without_channels
from ..layers.image_layers import with_diameter_scaled
from ..layers.workflows import SETTINGS_FILES
from ..nifti import SOURCE
from .noise import range_field

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Levels that run from harmless to severe.
_LEVELS = {
    "salt_pepper": "0, 0.05, 0.1, 0.2, 0.3",
    "speckle_var": "0, 0.05, 0.1, 0.2, 0.3",
    "rician": "0, 0.05, 0.1, 0.15, 0.2",
    "bias": "0, 0.2, 0.4, 0.6, 0.8",
}
_VARIANCES = "0, 0.01, 0.02, 0.04, 0.06"
_PLANE = Parameter("plane", int, None, "The plane of a volume that the saved panel shows.", 0, label="Plane")


def _draw(report: StudyReport, results: StudyResults, score: str, axes: "Axes") -> None:
    report.draw_curve(axes, results, score)
    labels = list(report.study.methods)
    across = max(1, 40 // (max(map(len, labels)) + 7))
    axes.figure.legend(
        axes.lines,
        labels,
        loc="outside upper center",
        frameon=False,
        fontsize=8,
        ncols=across,
        columnspacing=1,
    )


class NoiseSweep(Panel):
    """Runs the study that ``napari-fcm sweep`` runs."""

    remedies: ClassVar = {"channel": "choose that Channel", "out": "choose another folder"}

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Run the sweep")
        self.reference = reference_choice(self.viewer, "choose")
        self.methods = MethodsChoice()
        self.noise = Choice(label="Noise", choices=[(title, kind) for kind, title in NOISE_TITLES.items()])
        self.levels = LineEdit(label="Levels", tooltip="Strengths of noise to add, with commas between.")
        self.repeats, self.seed = (parameter_field(p) for p in (REPEATS, SEED))
        self.inputs = ImageForm(self.viewer, self.reference, self.noise, self.levels, self.repeats)

        mixing = "\nOne value is added at every level. A list with a value for each level rises with them."
        self.mixed = {
            kind.name: text_field(NOISE_TITLES[kind.name], "none", kind.help + mixing)
            for kind in engine.NOISE_PARAMETERS
        }
        self.value_range = range_field()
        self.variants = TextEdit(
            label="Methods with<br>parameters",
            tooltip="One on each line, as NAME:PARAMETER=VALUE,... Put LABEL= in front to name it.",
        )
        self.variants.native.setPlaceholderText("fcm:m=1.5")
        self.variants.native.setAcceptRichText(False)
        self.variants.native.setFixedHeight(62)
        self.settings = path_field("Settings files", "Each is one more method.", "rm", filter=SETTINGS_FILES)
        choices = [(TITLES[name], name) for name in check_metrics("all")]
        self.metrics = MultipleChoice(120, label="Scores", choices=choices, value=list(STUDY_METRICS))
        self.class_names = text_field(
            "Class names",
            "numbers",
            "The reference's classes in the order of their numbers, with commas between.",
        )
        self.plane = parameter_field(_PLANE)
        self.ignore_zero = CheckBox(text="Do not score the reference's 0")

        self._shown: tuple[StudyReport, StudyResults, dict[str, str]] | None = None
        self.score = Choice(choices=self._scores, tooltip="The score that the plot and the table show.")
        self.plot = Plot(self, 220)
        self.table = ResultsTable(self, "sweep")
        self.save_button = PushButton(
            text="Save tables and figures…",
            tooltip="Writes the tables, the curves and the panel of segmentations into a folder.",
        )
        self.folds = {
            "noise": Fold("Mixed noise and seed", column(*self.mixed.values(), self.value_range, self.seed)),
            "settings": Fold("Other settings to compare", column(self.variants, self.settings)),
            "scores": Fold(
                "Scores and figures", column(self.metrics, self.class_names, self.plane), self.ignore_zero
            ),
        }
        results = self.score, self.plot, self.save_button, self.table
        self.arrange([self.inputs.main, self.methods], [*results, self.inputs.more, *self.folds.values()])
        self.noise.changed.connect(self._noise_changed)
        self.score.changed.connect(self._show_score)
        self.save_button.changed.connect(self._ask_folder)
        self.results_forgotten.connect(self._forget)
        self._noise_changed()
        self._forget()

    def _noise_changed(self) -> None:
        self.levels.value = _LEVELS.get(self.noise.value, _VARIANCES)
        self.noise.tooltip = next(p.help for p in engine.NOISE_PARAMETERS if p.name == self.noise.value)

    def _noise(self) -> dict[str, list[float]]:
        kind = self.noise.value
        others = {name: values for name, field in self.mixed.items() if (values := read_numbers(field))}
        if kind in others:
            raise ValueError(
                f"{NOISE_TITLES[kind]} has its Levels already: empty its field under Mixed noise"
            )
        return {kind: read_numbers(self.levels)} | others

    def prepare(self) -> Work:
        inputs, noise, count = self.inputs.layers(), self._noise(), self.inputs.n_clusters
        texts = [name for name in engine.METHODS if name in self.methods.value]
        texts += filter(str.strip, self.variants.value.splitlines())
        files = list(cast(tuple[Path, ...], self.settings.value)) if chosen_path(self.settings) else []
        if not texts and not files:
            raise ValueError("click at least one method")
        if self.reference.value is None:
            raise ValueError("choose a reference: the true labels, or a segmentation of the clean image")
        reference, grid = array_on(self.reference.value, inputs.grid), inputs.grid
        new_study = partial(
            engine.NoiseStudy,
            noise=noise,
            n_clusters=count,
            repeats=self.repeats.value,
            rng=self.seed.value,
            metrics=[name for name in check_metrics("all") if name in self.metrics.value],
            ignore=0 if self.ignore_zero.value else None,
            value_range=read_numbers(self.value_range) or None,
        )
        new_report = partial(
            StudyReport,
            class_names=[name.strip() for name in self.class_names.value.split(",") if name.strip()],
            plane=read_field(self.plane, _PLANE),
            affine=grid.layer.metadata.get(SOURCE, {}).get("to_ras"),
        )
        layers = {"image": grid.layer, "truth": self.reference.value, "mask": inputs.mask}
        names = {f"{role}_layer": layer.name for role, layer in layers.items() if layer is not None}
        to_layer_unit = 1 / grid.length_in_batch
        self.forget_results()
        self.follower.follow(fixed=[*inputs.arrays, self.reference.value])

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            def reading(fraction: float) -> None:
                progress(0.0)

            image = inputs.read_segmented(reading)
            image = replace(image, data=load(image.data, reading))
            methods, notes = choose_methods(texts, files, image)
            for label in list(methods)[len(methods) - len(files) :]:
                methods[label] = with_diameter_scaled(methods[label], to_layer_unit)
            report = new_report(new_study(image, load(without_channels(reference, grid), reading), methods))
            results = report.study.run(progress)
            yield partial(self._show, report, results, names)
            said = (*notes, *report.cautions, *results.warnings)
            yield lambda: self.status.say("\n".join(f"Warning: {self.worded(note)}." for note in said))

        return work

    def _scores(self, _: object) -> list[tuple[str, str]]:
        report = self._shown and self._shown[0]
        return [(report.title(score), score) for score in report.study.scores] if report else []

    def _show(self, report: StudyReport, results: StudyResults, names: dict[str, str]) -> None:
        self._shown = report, results, names
        with self.score.changed.blocked():
            self.score.reset_choices()
        for widget in self.score, self.plot, self.save_button:
            widget.native.show()
        self._show_score()

    def _show_score(self) -> None:
        if self._shown:
            report, results, _ = self._shown
            self.table.display(report.table(results, [self.score.value]))
            self.table.view.setColumnHidden(0, True)  # The score's name stands above the plot.
            self.plot.display(partial(_draw, report, results, self.score.value))

    def _forget(self) -> None:
        self._shown = None
        for widget in self.score, self.plot, self.save_button:
            widget.native.hide()

    def _ask_folder(self) -> None:
        title = "Save tables and figures"
        if not (folder := QFileDialog.getExistingDirectory(self.native, title)):
            return
        with self.reporting_errors():
            overwrite = StudyFolder(Path(folder)).holds_a_study
            question = "This folder holds an earlier study. Replace it?"
            if (
                not overwrite
                or QMessageBox.question(self.native, title, question) == QMessageBox.StandardButton.Yes
            ):
                self.save(Path(folder), overwrite)

    def save(self, folder: Path, overwrite: bool = False) -> None:
        """Write the last study's files in the background. The score that is shown leads the figures."""
        if self._shown is None:
            raise ValueError("run the sweep first")
        report, results, names = self._shown
        report = replace(report, plotted=list(dict.fromkeys([self.score.value, *report.curves])))

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            paths, notes = StudyFolder(folder).save(report, results, names, overwrite=overwrite)
            lines = [f"Saved {len(paths)} files in {folder}.", *(f"Warning: {note}." for note in notes)]
            yield lambda: self.status.say("\n".join(lines))

        self.start(work)
