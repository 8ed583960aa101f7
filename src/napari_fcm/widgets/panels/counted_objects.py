"""The objects behind the table, and how they are measured again after an edit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from napari.layers import Layer

from ... import engine
from ...batch import object_table
from ...batch.steps import FoundObjects, find_regions
from ...batch.tables import removed_in_words
from ...engine.compute import reporting
from ...engine.messages import counted
from ...engine.types import Array, Progress, Table
from ...io import Settings
from ..controls.column_plot import ColumnPlot
from ..controls.labels_form import LabelsLayers
from ..controls.panel import Panel
from ..jobs import Work
from ..layers.arrays import array_on, read_labels
from ..layers.objects import Features, region_output
from ..layers.outputs import Publisher, checksum, origin_of
from ..warmup import await_kernels


def summary(table: Table, found: FoundObjects | None, names: Mapping[int, str] | None) -> str:
    """The line above the table."""
    count, classes = len(table["label"]), found.classes if found else None
    if classes == [] and not count:
        return "0 objects: the labels hold nothing but background."
    cut, named = int(np.count_nonzero(table["on_border"])), ""
    if "class" in table and count:
        kinds = zip(*np.unique(table["class"].astype(str), return_counts=True), strict=True)
        named = ": " + ", ".join(f"{n} {kind} ({n / count:.1%})" for kind, n in kinds)
    elif classes and (names or {}).get(classes[0]) != "object":
        named = " of " + " and ".join((names or {}).get(number, f"class {number}") for number in classes)
    text = f"{counted(count, 'object')}{named}; {counted(cut, 'touches', 'touch')} the border."
    removed = removed_in_words(found.removed) if found else ""
    filled = int(np.sum(found.removed.get("filled_pixels", 0))) if found else 0
    text += f" Removed: {removed}." * bool(removed)
    return text + f" Holes filled: {counted(filled, 'pixel')}." * bool(filled)


def fingerprint(labels: Array) -> int:
    """Changes with the labels. A lazy array cannot be painted on, so it only changes as a whole."""
    return checksum(labels) or id(labels)


@dataclass(frozen=True)
class CountedObjects:
    """A layer of objects, with all that it was measured with.

    Attributes
    ----------
    get_layers : callable
        Gives the class labels and their image.
    found : FoundObjects, optional
        What the split gave. There is none for labels that were objects already.
    regions : mapping
        The layers of ``"cells"`` and ``"spots"``.
    split_from : int
        The `fingerprint` of the class labels when they were split.
    """

    features: Features
    get_layers: Callable[[], LabelsLayers]
    settings: Settings
    found: FoundObjects | None = None
    regions: Mapping[str, Layer] = field(default_factory=dict)
    split_from: int = 0

    @property
    def layer(self) -> Layer:
        return self.features.layer

    @property
    def is_edited(self) -> bool:
        """Whether the user has painted on the objects, their cells or their spots."""
        return any(each and each.touched for each in map(origin_of, [self.layer, *self.regions.values()]))

    def measure(self, panel: Panel, view: ColumnPlot) -> Work:
        """The work of measuring the layers as they are now.

        Cells are grown again from the edited objects, until the user has painted on the cells themselves.
        """
        now = self.get_layers()
        grid, settings = now.grid, self.settings
        edited = array_on(self.layer, grid)
        layers = {kind: layer for kind, layer in self.regions.items() if layer in panel.viewer.layers}
        arrays = {kind: array_on(layer, grid) for kind, layer in layers.items()}
        origin = origin_of(cells := layers.get("cells"))
        publish = Publisher(panel.viewer, grid)

        def is_ours() -> bool:
            return origin is not None and not origin.is_claimed(cells)

        may_regrow = is_ours()
        is_painted = self.is_edited

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, "objects")
            labels, image, result = now.read(progress)
            objects = read_labels(edited, grid, progress)
            regions = {kind: read_labels(array, grid, progress) for kind, array in arrays.items()}
            removed = dict(self.found.removed_labels) if self.found else {}
            notes = []
            if origin and may_regrow and origin.describes(arrays["cells"]):
                with reporting(progress):
                    regions["cells"], removed = _grow_cells(image, objects, settings, removed)
                show = publish(region_output("cells", regions["cells"], settings, grid))
                yield lambda: panel.follower.unnoticed(show) if is_ours() else None
            elif origin:
                notes.append("The cells are measured as you left them, and are not grown again.")
            if is_painted and (own := origin_of(self.layer)):
                own.touch()  # So Batch says that it cannot repeat these edits.
            classes, names = (labels, now.names_in(labels, result)) if self.found else (None, None)
            if self.found and fingerprint(now.labels) != self.split_from:
                notes.append(f"'{grid.name}' has changed since these objects were split from it.")
            table = object_table(image, objects, settings, progress, classes, names, regions, removed)
            yield lambda: view.display(self.features, table, grid, keep_view=True)
            yield lambda: panel.status.say("\n".join([summary(table, self.found, names), *notes]))

        return work


def _grow_cells(
    image: engine.Image, objects: np.ndarray, settings: Settings, removed: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The objects' cells, and `removed` with its own. Objects that were filtered out keep their cytoplasm."""
    highest = int(objects.max())
    if removed:
        others = np.where(removed["objects"], removed["objects"].astype(np.int32) + highest, 0)
        objects = np.where(objects, objects, others)
    only_cells = replace(settings, measurements={**settings.measurements, "spot_channel": None})
    cells = find_regions(image, objects, only_cells)["cells"]
    if not removed:
        return cells, {}
    return np.where(cells > highest, 0, cells), {
        **removed,
        "cells": np.where(cells > highest, cells - highest, 0),
    }
