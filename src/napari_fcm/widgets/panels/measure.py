"""The size and mean intensity of each class, in each frame."""

from collections.abc import Callable, Iterator

from napari.components import ViewerModel

from ...batch import class_table
from ...engine.compute import reporting
from ..controls.edits import Follower
from ..controls.labels_form import LabelledForm, LabelledLayers
from ..controls.panel import Fold, Panel, column
from ..controls.table import ResultsTable
from ..jobs import Progress, Work


class Measure(Panel):
    """Tabulates areas or volumes in the layer's units, hard and weighted by each class's fractions."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Measure")
        self.inputs = LabelledForm(self.viewer, channels=True)
        self.table = ResultsTable(self, "classes")
        self.follower = Follower(self)
        more = Fold("More inputs", column(self.inputs.memberships, self.inputs.names))
        self.arrange([self.inputs.main], [more, self.table], fill=True)
        self.inputs.labels.changed.connect(self._stop_following)

    def prepare(self) -> Work:
        chosen = self.inputs.snapshot()
        self.follower.follow(chosen.grid.layer, lambda: self._measure(self.inputs.snapshot()))
        return self._measure(chosen)

    def _measure(self, chosen: LabelledLayers) -> Work:
        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                labels, specimen, result = chosen.read(progress)
                shares = chosen.read_memberships(progress)
                if shares is None and result is not None:
                    shares = result.fractions
                columns = class_table(specimen, labels, shares, chosen.names_in(labels, result))
            note = ""
            if not len(columns["label"]):
                note = "Every label is 0, so there is nothing to measure."
            elif shares is None and chosen.names:
                note = "These labels were edited, so no sizes are weighted."
            yield lambda: self.table.display_measurements(columns, chosen.grid)
            yield lambda: self.status.say(note)

        return work

    def _stop_following(self) -> None:
        self.follower.follow(None)

    def closed(self) -> None:
        super().closed()
        self._stop_following()
