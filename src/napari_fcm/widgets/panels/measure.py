"""The size and mean intensity of each class, in each frame."""

from collections.abc import Callable, Iterator

from napari.components import ViewerModel

from ...batch import class_table
from ...engine.compute import reporting
from ...engine.types import Progress
from ..controls.labels_form import LabelsForm, LabelsLayers
from ..controls.layout import Fold, column
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Work


class Measure(Panel):
    """Tabulates areas or volumes in the layer's units, counted in whole pixels and weighted by fractions."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Measure")
        self.inputs = LabelsForm(self.viewer, channels=True)
        self.table = ResultsTable(self, "classes")
        more = Fold("More inputs", column(self.inputs.memberships, self.inputs.names))
        self.arrange([self.inputs.main], [more, self.table], fill=True)

    def prepare(self) -> Work:
        get_layers = self.inputs.getter()
        chosen = get_layers()
        self.follower.follow(chosen.layers, lambda: self._measure(get_layers()))
        return self._measure(chosen)

    def _measure(self, chosen: LabelsLayers) -> Work:
        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                labels, image, result = chosen.read(progress)
                shares = chosen.read_memberships(progress)
                if shares is None and result is not None:
                    shares = result.fractions
                columns = class_table(image, labels, shares, chosen.names_in(labels, result))
            note = ""
            if not len(columns["label"]):
                note = "Every label is 0, so there is nothing to measure."
            elif shares is None and chosen.names:
                note = "These labels were edited, so no sizes are weighted."
            yield lambda: self.table.display_measurements(columns, chosen.grid)
            yield lambda: self.status.say(note)

        return work
