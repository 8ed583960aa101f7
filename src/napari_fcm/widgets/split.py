"""Separates and counts the touching objects of a class."""

from collections.abc import Callable, Iterator

import numpy as np
from magicgui.widgets import LineEdit
from napari.components import ViewerModel

from .. import engine
from ..engine._compute.progress import reporting
from ..engine.analysis.objects import SPLIT_PARAMETERS
from .arrays import load, over_channels
from .fields import ParameterForm
from .jobs import Progress, Work
from .labelled import LabelledForm, with_units
from .outputs import Output, Publisher
from .panel import Fold, Panel
from .table import ResultsTable


class SplitObjects(Panel):
    """Makes a layer with one label for each object, and a row for each in the layer's `features`."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Split and count")
        self.classes = LineEdit(label="Class", tooltip="The objects' label. To join several, type: 2, 3")
        self.classes.native.setPlaceholderText("the brightest")
        self.inputs = LabelledForm(self.viewer, self.classes)
        self.parameters = ParameterForm(SPLIT_PARAMETERS)
        self.table = ResultsTable(self, "objects")
        self.arrange([self.inputs.main], [Fold("Parameters", self.parameters), self.table], fill=True)

    def prepare(self) -> Work:
        chosen, settings = self.inputs.snapshot(), self.parameters.values()
        words = self.classes.value.replace(",", " ").split()
        if not all(word.isdecimal() for word in words):
            raise ValueError("Class must be a label such as 2, or several such as 2, 3")
        grid, publish = chosen.grid, Publisher(self.viewer, chosen.grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            labels, image, _ = chosen.read(progress)
            labels = load(labels, progress)
            classes = list(map(int, words)) or [max(int(labels.max()), 1)]
            named = ", ".join(map(str, classes))
            if not (mask := np.isin(labels, classes)).any():
                raise ValueError(f"'{grid.name}' has no pixel of class {named}")
            objects = engine.split_objects(mask, progress=progress, **chosen.geometry, **settings)
            with reporting(lambda fraction: progress(1.0)):
                columns = engine.measure_objects(objects, image, **chosen.geometry)
            if (count := len(columns["label"])) < 2**15:
                # To colour wider labels, napari compiles on the GUI thread.
                objects = objects.astype(np.uint16)
            record = {"classes": classes, "parameters": settings | chosen.geometry, "unit": grid.unit}
            features = {"features": {"index": columns["label"], **columns}}
            table = with_units(columns, grid)
            yield publish(
                Output("objects", "labels", over_channels(objects, grid), record, {"opacity": 0.9}, features)
            )
            yield lambda: self.table.display(table)
            cut = np.count_nonzero(columns["on_border"])
            yield lambda: self.status.say(f"{count} objects of class {named}; {cut} touch the border.")

        return work
