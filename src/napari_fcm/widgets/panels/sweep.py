"""Plots accuracy against the level of added noise, for several methods."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from magicgui.widgets import ComboBox, LineEdit
from napari.components import ViewerModel

from ... import engine
from ..controls.fields import MethodsChoice, narrow
from ..controls.image_form import SubjectForm, reference_choice
from ..controls.panel import Fold, Panel
from ..controls.plot import Plot
from ..controls.table import ResultsTable
from ..jobs import Progress, Work
from ..layers.arrays import Pixels, load
from ..layers.colours import CLASS_COLOURS

#: Levels that run from harmless to severe.
_LEVELS = {
    "salt_pepper": "0, 0.05, 0.1, 0.2, 0.3",
    "speckle_var": "0, 0.05, 0.1, 0.2, 0.3",
    "rician": "0, 0.05, 0.1, 0.15, 0.2",
    "bias": "0, 0.2, 0.4, 0.6, 0.8",
}
_VARIANCES = "0, 0.01, 0.02, 0.04, 0.06"


def _draw(table: Mapping[str, Any], axes: Any) -> None:
    for number, method in enumerate(dict.fromkeys(table["method"])):
        rows = table["method"] == method
        style = {"color": CLASS_COLOURS[number], "marker": "osD^v"[number % 5], "markersize": 4}
        axes.plot(table["level"][rows], table["accuracy"][rows], label=method, **style)
    axes.set(xlabel=table["noise"][0], ylabel="accuracy")
    axes.figure.legend(loc="outside upper center", frameon=False, fontsize=8, ncols=3, columnspacing=1)


class NoiseSweep(Panel):
    """Adds noise to an image at each level, and scores each method against a reference."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Run the sweep")
        self.reference = reference_choice(self.viewer, "choose")
        self.methods = MethodsChoice()
        self.noise = narrow(ComboBox(label="Noise", choices=[p.name for p in engine.NOISE_PARAMETERS]))
        self.levels = LineEdit(label="Levels", tooltip="Strengths of noise to add, with commas between.")
        self.inputs = SubjectForm(self.viewer, self.reference, self.noise, self.levels)
        self.plot = Plot(self, 240)
        self.table = ResultsTable(self, "sweep")
        self.arrange(
            [self.inputs.main, self.methods], [self.inputs.more, self.plot, Fold("Table", self.table)]
        )
        self.noise.changed.connect(self._noise_changed)
        self._noise_changed()

    def _noise_changed(self) -> None:
        self.levels.value = _LEVELS.get(self.noise.value, _VARIANCES)
        self.noise.tooltip = next(p.help for p in engine.NOISE_PARAMETERS if p.name == self.noise.value)

    def prepare(self) -> Work:
        subject, methods = self.inputs.subject(), self.methods.required()
        if self.reference.value is None:
            raise ValueError("choose a reference: the true labels, or a segmentation of the clean image")
        reference = Pixels.of(self.reference.value, subject.grid)
        try:
            levels = sorted(set(map(float, self.levels.value.replace(",", " ").split())))
        except ValueError:
            raise ValueError("type the levels as numbers with commas between, such as: 0, 0.02") from None
        settings = {"noise": self.noise.value, "levels": levels, "n_clusters": self.inputs.n_clusters}

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            chosen = subject.segmented(progress)
            arrays = chosen.data, chosen.mask, reference.labels(subject.grid)
            image, mask, truth = (None if array is None else load(array, progress) for array in arrays)
            table = engine.noise_sweep(
                image, truth, methods, mask=mask, progress=progress, **settings, **subject.geometry
            )
            yield lambda: self.table.display(table)
            yield lambda: self.plot.display(partial(_draw, table))

        return work
