"""The size and mean intensity of each class, in each frame."""

from collections.abc import Callable, Iterator

from ...batch import class_table
from ...engine.compute import reporting
from ...engine.types import Progress
from ..controls.labels_form import LabelsLayers
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Work
from .split import SplitObjects


class Measure(Panel):
    """Tabulates areas or volumes in the layer's units, counted in whole pixels and weighted by fractions."""

    def __init__(self, objects: SplitObjects) -> None:
        super().__init__(objects.viewer, "Measure")
        self.inputs, self._objects = objects.inputs, objects
        self.table = ResultsTable(self, "classes", 12)
        self.as_step(self.inputs.main, self.inputs.memberships)

    def earlier_step(self) -> Panel | None:
        return self._objects.earlier_step()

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
