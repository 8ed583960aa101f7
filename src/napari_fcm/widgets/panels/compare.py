"""Runs several methods on one image, and shows them side by side with their scores."""

import contextlib
import copy
import importlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.experimental import link_layers
from napari.layers import Image, Layer

from ... import engine
from ...batch import Specimen
from ...engine.compute import reporting
from ..controls.fields import MethodsChoice
from ..controls.image_form import SubjectForm, reference_choice
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Progress, Work, describe, part
from ..layers.arrays import Pixels, load_if_small, over_channels
from ..layers.colours import class_colormap
from ..layers.grid import LayerGrid, placement
from ..layers.outputs import RECORD, Output, Publisher, is_underlay, latest
from ..layers.subject import Subject
from .evaluate import TITLES
from .otsu import OTSU, otsu_labels
from .results import labels_output

_WITH_REFERENCE = ["dice", "accuracy", "ari"]
_FUZZY = ["partition_coefficient", "xie_beni"]
_WITHOUT = ["calinski_harabasz", "davies_bouldin", *_FUZZY]


def _warm_up(run: Callable[..., object], image: Any, axes: str) -> None:
    """Segment a thumbnail, so that loading or compiling a method's kernels is not counted as its time."""
    if isinstance(image, np.ndarray):
        steps = [
            {"T": n, "C": 1, "S": 1}.get(letter, -(-n // 64))
            for n, letter in zip(image.shape, axes, strict=True)
        ]
        with contextlib.suppress(ValueError):  # The real run says what is wrong, if anything is.
            run(image[tuple(slice(None, None, step) for step in steps)])


def _segment(
    chosen: Specimen, subject: Subject, method: str, count: int | str, progress: Progress
) -> tuple[Output, dict[str, float]]:
    run: Callable[..., Any] = partial(engine.segment, n_clusters=count, method=method, **subject.geometry)
    _warm_up(partial(run, progress=part(progress, 0, 100)), chosen.data, chosen.axes)
    start = time.perf_counter()
    result = run(chosen.data, mask=chosen.mask, progress=part(progress, 0, 3))
    output = labels_output(method, subject, result, part(progress, 1, 3))
    return output, {"seconds": time.perf_counter() - start, "iterations": float(np.max(result.n_iter))}


def _threshold(
    chosen: Specimen, grid: LayerGrid, count: int, progress: Progress
) -> tuple[Output, dict[str, float]]:
    importlib.import_module("skimage.filters.thresholding")  # Not part of its time.
    start = time.perf_counter()
    labels = otsu_labels(chosen, count, progress)
    cost = {"seconds": time.perf_counter() - start, "iterations": np.nan}
    return Output(OTSU, "labels", over_channels(labels, grid), {"parameters": {"n_clusters": count}}), cost


class CompareMethods(Panel):
    """Makes a labels layer and a row of scores for each chosen method, at its defaults."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Compare")
        self.reference = reference_choice(self.viewer, "none")
        self.methods = MethodsChoice(**{OTSU: "Otsu's thresholds, as a baseline."})
        self.inputs = SubjectForm(self.viewer, self.reference)
        self.side_by_side = CheckBox(
            value=True,
            text="Side by side",
            tooltip="Give each method its own tile of the image.",
        )
        self.table = ResultsTable(self, "comparison", 19)
        self._shown: list[Layer] = []
        self._image: Any = None
        self.arrange([self.inputs.main, self.methods], [self.table, self.side_by_side, self.inputs.more])
        self.side_by_side.changed.connect(self._lay_out)
        self.viewer.layers.events.removed.connect(self._removed)

    def _removed(self, event: Any) -> None:
        self._shown = [layer for layer in self._shown if layer is not event.value]
        if event.value is self._image:
            self._image = None

    def prepare(self) -> Work:
        subject, methods, count = self.inputs.subject(), self.methods.required(), self.inputs.n_clusters
        reference = self.reference.value and Pixels.of(self.reference.value, subject.grid)
        metrics = (_WITH_REFERENCE if reference else []) + _WITHOUT
        publish = Publisher(self.viewer, subject.grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            chosen = subject.segmented(progress)
            image, mask, grid, classes = chosen.data, chosen.mask, subject.grid, count
            truth = reference and load_if_small(reference.labels(grid), progress)
            rows: list[dict[str, Any]] = []
            notes: list[str] = []
            for number, method in enumerate(methods):
                step = part(progress, number, len(methods))
                try:
                    if method == OTSU:
                        output, cost = _threshold(
                            chosen, grid, 2 if classes == "auto" else int(classes), step
                        )
                    else:
                        output, cost = _segment(chosen, subject, method, count, step)
                except (ValueError, MemoryError) as error:  # The other methods may still suit this image.
                    notes.append(f"Error: {method}: {describe(error)}")
                    continue
                if result := output.result:
                    classes = result.n_clusters if classes == "auto" else classes
                    notes += [f"{method}: {warning}" for warning in result.warnings[:1]]
                # A copy, so that no method's memberships stay in memory.
                scored = copy.copy(result) if result else Pixels("", output.data, False, (), "").labels(grid)
                wanted = [name for name in metrics if result or name not in _FUZZY]
                with reporting(part(step, 2, 3)):
                    scores = engine.evaluate(
                        scored,
                        truth,
                        mask=mask,
                        image=image,
                        metrics=wanted,
                        objects=False,
                        **subject.geometry,
                    )
                first, *others = ((TITLES[name], np.mean(scores.get(name, np.nan))) for name in metrics)
                rows.append({"method": method, **dict([first, *others[:1]]), **cost, **dict(others[1:])})
                rows[-1]["layer"] = grid.name
                output.style = {"colormap": class_colormap(transparent=True), "opacity": 1}
                output.outlined = True
                yield publish(output)
                columns = {name: [row[name] for row in rows] for name in rows[0]}
                yield partial(self.table.display, columns, {"mean Dice": "Dice"})
            if rows:
                yield partial(self._show, grid.layer, [row["method"] for row in rows])
            notes.sort(key=lambda note: not note.startswith("Error"))
            more = [f"…and {len(notes) - 3} more."] * (len(notes) > 3)  # The dock must stay on the screen.
            yield lambda: self.status.say("\n".join(notes[:3] + more))

        return work

    def _show(self, image: Layer, methods: list[str]) -> None:
        for layer in self._shown:  # Those of the last comparison would lie over the image's own tile.
            layer.visible = False
        found = (latest(self.viewer, image, method) for method in methods)
        self._shown = [layer for layer in found if layer is not None]
        self._image = image if image in self.viewer.layers else None
        for layer in self._shown:
            layer.visible = True
        self._lay_out()

    def _lay_out(self) -> None:
        """Give each method's outlines a tile and a copy of the image, or go back to the single view."""
        layers, image, shown = self.viewer.layers, self._image, self._shown
        self.viewer.canvas.grid.enabled = False
        for layer in list(filter(is_underlay, layers)):
            layers.remove(layer)
        tiled = bool(self.side_by_side.value and shown and image is not None)
        for layer in layers:
            layer.name_overlay.visible = tiled and layer in (image, *shown)
        if tiled:
            # napari fills its tiles with pairs of layers, from the top of the list.
            for layer in reversed(shown):
                self.viewer.add_layer(_underlay(image, layer.name))
                layers.move(layers.index(layer), len(layers))
            self.viewer.canvas.grid.update({"stride": -2, "shape": (-1, -1), "enabled": True})
        self.viewer.fit_to_view()


def _underlay(image: Image, name: str) -> Image:
    """Another layer on the same pixels, which follows the image's contrast."""
    style = ["colormap", "contrast_limits", "gamma"]
    options = {key: getattr(image, key) for key in [*style, "rgb", "multiscale"]} | placement(image)
    layer = Image(image.data, name=f"under {name}", metadata={RECORD: {"output": "underlay"}}, **options)
    link_layers([image, layer], style)
    return layer
