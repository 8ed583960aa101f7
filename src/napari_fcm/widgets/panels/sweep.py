"""Plots accuracy against the level of added noise, for several methods."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from magicgui.widgets import LineEdit
from napari.components import ViewerModel

from ... import engine
from ...engine.types import Progress, Table
from ..controls.fields import Choice, MethodsChoice
from ..controls.image_form import ImageForm, reference_choice
from ..controls.layout import Fold
from ..controls.panel import Panel
from ..controls.plot import Plot
from ..controls.table import ResultsTable
from ..jobs import Work
from ..layers.arrays import array_on, load, without_channels
from ..layers.colours import CLASS_COLOURS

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


def _draw(table: Table, axes: "Axes") -> None:
    for number, method in enumerate(dict.fromkeys(table["method"])):
        rows = table["method"] == method
        level, accuracy = table["level"][rows], table["accuracy"][rows]
        axes.plot(
            level, accuracy, label=method, color=CLASS_COLOURS[number], marker="osD^v"[number % 5], ms=4
        )
    axes.set(xlabel=table["noise"][0], ylabel="accuracy")
    axes.figure.legend(loc="outside upper center", frameon=False, fontsize=8, ncols=3, columnspacing=1)


class NoiseSweep(Panel):
    """Adds noise to an image at each level, and scores each method against a reference."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Run the sweep")
        self.reference = reference_choice(self.viewer, "choose")
        self.methods = MethodsChoice()
        self.noise = Choice(label="Noise", choices=[p.name for p in engine.NOISE_PARAMETERS])
        self.levels = LineEdit(label="Levels", tooltip="Strengths of noise to add, with commas between.")
        self.inputs = ImageForm(self.viewer, self.reference, self.noise, self.levels)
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
        inputs, methods = self.inputs.layers(), self.methods.required()
        if self.reference.value is None:
            raise ValueError("choose a reference: the true labels, or a segmentation of the clean image")
        reference = array_on(self.reference.value, inputs.grid)
        try:
            levels = sorted(set(map(float, self.levels.value.replace(",", " ").split())))
        except ValueError:
            raise ValueError("type the levels as numbers with commas between, such as: 0, 0.02") from None
        settings = {"noise": self.noise.value, "levels": levels, "n_clusters": self.inputs.n_clusters}
        self.forget_results()
        self.follower.follow(fixed=[*inputs.arrays, self.reference.value])

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            chosen = inputs.read_segmented(progress)
            arrays = chosen.data, chosen.mask, without_channels(reference, inputs.grid)
            image, mask, truth = (None if array is None else load(array, progress) for array in arrays)
            table = engine.noise_sweep(
                image, truth, methods, mask=mask, progress=progress, **settings, **inputs.geometry
            )
            yield lambda: self.table.display(table)
            yield lambda: self.plot.display(partial(_draw, table))

        return work
