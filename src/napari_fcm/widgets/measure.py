"""The size and mean intensity of each class, in each frame."""

from collections.abc import Callable, Iterator

from napari.components import ViewerModel

from .. import engine
from ..engine._compute.progress import reporting
from .jobs import Progress, Work
from .labelled import LabelledForm, with_units
from .panel import Fold, Panel, column
from .table import ResultsTable


class Measure(Panel):
    """Tabulates areas or volumes in the layer's units, hard and weighted by membership."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Measure")
        self.inputs = LabelledForm(self.viewer)
        self.table = ResultsTable(self, "classes")
        self.arrange(
            [self.inputs.main], [Fold("More inputs", column(self.inputs.memberships)), self.table], fill=True
        )

    def prepare(self) -> Work:
        chosen = self.inputs.snapshot()

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                labels, image, result = chosen.read(progress)
                memberships = chosen.read_memberships(result, progress)
                columns = engine.measure_classes(labels, image, memberships=memberships, **chosen.geometry)
            table = with_units(columns, chosen.grid)
            yield lambda: self.table.display(table)
            if not len(columns["label"]):
                yield lambda: self.status.say("Every label is 0, so there is nothing to measure.")
            elif memberships is None and chosen.origin and chosen.origin.result:
                yield lambda: self.status.say(
                    "These labels were edited, so no sizes are weighted by membership."
                )

        return work
