"""Runs several methods on one image, and shows them side by side with their scores."""

import contextlib
import copy
import importlib
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.experimental import link_layers
from napari.layers import Image, Layer
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from ... import engine
from ...engine.analysis.metrics import score_title
from ...engine.compute import reporting
from ...engine.types import Array, Progress
from ..controls.fields import MethodsChoice
from ..controls.image_form import ImageForm, reference_choice
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Work, describe, part
from ..layers.arrays import array_on, over_channels, read_labels
from ..layers.colours import class_colormap
from ..layers.grid import LayerGrid, placement
from ..layers.image_layers import ImageLayers
from ..layers.outputs import Output, Publisher, add_temporary, is_temporary, origin_of
from .otsu import OTSU, otsu_labels
from .results import labels_output

_UNDERLAY = "underlay"
_WITH_REFERENCE = ["dice", "accuracy", "ari"]
_FUZZY = ["partition_coefficient", "xie_beni"]
_WITHOUT = ["calinski_harabasz", "davies_bouldin", *_FUZZY]


def _warm_up(run: Callable[..., object], image: Array, axes: str) -> None:
    """Segment a thumbnail, so that loading or compiling a method's kernels is not counted as its time."""
    if isinstance(image, np.ndarray):
        steps = [
            {"T": n, "C": 1, "S": 1}.get(letter, -(-n // 64))
            for n, letter in zip(image.shape, axes, strict=True)
        ]
        with contextlib.suppress(ValueError):  # The real run says what is wrong, if anything is.
            run(image[tuple(slice(None, None, step) for step in steps)])


def _segment(
    chosen: engine.Image, inputs: ImageLayers, method: str, count: int | str, progress: Progress
) -> tuple[Output, dict[str, float]]:
    run: Callable[..., engine.Segmentation] = partial(
        engine.segment, n_clusters=count, method=method, **inputs.geometry
    )
    _warm_up(partial(run, progress=part(progress, 0, 100)), chosen.data, chosen.axes)
    start = time.perf_counter()
    result = run(chosen.data, mask=chosen.mask, progress=part(progress, 0, 3))
    output = labels_output(method, inputs, result, part(progress, 1, 3))
    return output, {"seconds": time.perf_counter() - start, "iterations": float(np.max(result.n_iter))}


def _threshold(
    chosen: engine.Image, grid: LayerGrid, count: int, progress: Progress
) -> tuple[Output, dict[str, float]]:
    importlib.import_module("skimage.filters.thresholding")  # Not part of its time.
    start = time.perf_counter()
    labels = otsu_labels(chosen, count, progress)
    cost = {"seconds": time.perf_counter() - start, "iterations": np.nan}
    return Output(OTSU, "labels", over_channels(labels, grid), {"parameters": {"n_clusters": count}}), cost


def _scores(
    labels: engine.Segmentation | Array, truth: Array | None, image: engine.Image, cost: dict[str, float]
) -> dict[str, float]:
    """A row of the table. The two main scores come first, so that they are seen without scrolling."""
    metrics = (_WITH_REFERENCE if truth is not None else []) + _WITHOUT
    is_fuzzy = isinstance(labels, engine.Segmentation)
    scores = engine.evaluate(
        copy.copy(labels) if is_fuzzy else labels,  # A copy, so that no memberships stay in memory.
        truth,
        mask=image.mask,
        image=image.data,
        metrics=[name for name in metrics if is_fuzzy or name not in _FUZZY],
        objects=False,
        axes=image.axes,
        spacing=image.spacing,
    )
    values = [(score_title(name), float(np.mean(scores.get(name, np.nan)))) for name in metrics]
    return dict(values[:2]) | cost | dict(values[2:])


class CompareMethods(Panel):
    """Makes a labels layer and a row of scores for each chosen method, at its defaults."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Compare")
        self.reference = reference_choice(self.viewer, "none")
        self.methods = MethodsChoice(**{OTSU: "Otsu's thresholds, as a baseline."})
        self.inputs = ImageForm(self.viewer, self.reference)
        self.side_by_side = CheckBox(
            value=True,
            text="Side by side",
            tooltip="Give each method its own tile of the image.",
        )
        self.table = ResultsTable(self, "comparison", 19)
        self._shown: list[Layer] = []
        self._image: Layer | None = None
        self.arrange([self.inputs.main, self.methods], [self.table, self.side_by_side, self.inputs.more])
        self.side_by_side.changed.connect(self._lay_out)
        self.viewer.layers.events.removed.connect(self._removed)

    def _removed(self, event: Event) -> None:
        if event.value is self._image or event.value in self._shown:
            self._shown = [layer for layer in self._shown if layer is not event.value]
            self._image = None if event.value is self._image else self._image
            # Not at once, since napari may be in the middle of deleting several layers.
            QTimer.singleShot(0, self._lay_out_again)

    def _lay_out_again(self) -> None:
        if any(is_temporary(layer, _UNDERLAY) for layer in self.viewer.layers):
            self._lay_out()

    def prepare(self) -> Work:
        inputs, methods, count = self.inputs.layers(), self.methods.required(), self.inputs.n_clusters
        grid, reference = inputs.grid, self.reference.chosen()
        truths = [array_on(layer, grid) for layer in reference]
        publish = Publisher(self.viewer, grid, [*inputs.arrays, *reference])
        costs: dict[str, dict[str, float]] = {}

        def follow() -> None:
            again = partial(self._score_again, inputs, publish.layers, costs)
            self.follower.follow(reference, again, optional=publish.layers.values(), fixed=inputs.arrays)

        self.forget_results()
        follow()

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            image, classes = inputs.read_segmented(progress), count
            truth = read_labels(truths[0], grid, progress) if truths else None
            rows: dict[str, dict[str, float]] = {}
            notes: list[str] = []
            for number, method in enumerate(methods):
                step = part(progress, number, len(methods))
                try:
                    if method == OTSU:
                        output, cost = _threshold(image, grid, 2 if classes == "auto" else int(classes), step)
                    else:
                        output, cost = _segment(image, inputs, method, count, step)
                except (ValueError, MemoryError) as error:  # The other methods may still suit this image.
                    notes.append(f"Error: {method}: {self.worded(describe(error))}")
                    continue
                if result := output.result:
                    classes = result.n_clusters if classes == "auto" else classes
                    notes += [f"{method}: {self.worded(warning)}" for warning in result.warnings[:1]]
                with reporting(part(step, 2, 3)):
                    rows[method] = _scores(result or read_labels(output.data, grid, step), truth, image, cost)
                costs[method] = cost
                output.style = {"colormap": class_colormap(clear=1), "opacity": 1}
                output.outlined = True
                yield publish(output)
                yield partial(self._display, dict(rows), grid)
                yield follow
            yield lambda: self._show(grid.layer, list(publish.layers.values()))
            notes.sort(key=lambda note: not note.startswith("Error"))
            more = [f"…and {len(notes) - 3} more."] * (len(notes) > 3)  # The dock must stay on the screen.
            yield lambda: self.status.say("\n".join(notes[:3] + more))

        return work

    def _score_again(
        self, inputs: ImageLayers, layers: Mapping[str, Layer], costs: Mapping[str, dict[str, float]]
    ) -> Work:
        """Score the methods' layers as they are now, after an edit of one of them or of the reference."""
        grid = inputs.grid
        truths = [array_on(layer, grid) for layer in self.reference.chosen()]
        present = {method: layer for method, layer in layers.items() if layer in self.viewer.layers}
        arrays = {method: array_on(layer, grid) for method, layer in present.items()}

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            image, rows = inputs.read_segmented(progress), {}
            truth = read_labels(truths[0], grid, progress) if truths else None
            for method, data in arrays.items():
                origin = origin_of(present[method])
                result = origin.result if origin and origin.describes(data) else None
                with reporting(progress):
                    labels = result or read_labels(data, grid, progress)
                    rows[method] = _scores(labels, truth, image, costs[method])
            yield partial(self._display, rows, grid)

        return work

    def _display(self, rows: Mapping[str, Mapping[str, float]], grid: LayerGrid) -> None:
        scores = {name: [row[name] for row in rows.values()] for name in next(iter(rows.values()), ())}
        columns = {"method": list(rows), **scores, "layer": [grid.name] * len(rows)}
        self.table.display(columns if rows else {}, {"mean Dice": "Dice"})

    def _show(self, image: Layer, results: list[Layer]) -> None:
        for layer in self._shown:  # Those of the last comparison would lie over the image's own tile.
            layer.visible = False
        self._shown = [layer for layer in results if layer in self.viewer.layers]
        self._image = image if image in self.viewer.layers else None
        for layer in self._shown:
            layer.visible = True
        self._lay_out()

    def _lay_out(self) -> None:
        """Give each method's outlines a tile and a copy of the image, or go back to the single view."""
        layers, image, shown = self.viewer.layers, self._image, self._shown
        self.viewer.canvas.grid.enabled = False
        for layer in [layer for layer in layers if is_temporary(layer, _UNDERLAY)]:
            layers.remove(layer)
        tiled = bool(self.side_by_side.value and shown and image is not None)
        for layer in layers:
            layer.name_overlay.visible = tiled and layer in (image, *shown)
        if tiled:
            # napari fills its tiles with pairs of layers, from the top of the list.
            for layer in reversed(shown):
                add_temporary(self.viewer, _underlay(image, layer.name), _UNDERLAY)
                layers.move(layers.index(layer), len(layers))
            self.viewer.canvas.grid.update({"stride": -2, "shape": (-1, -1), "enabled": True})
        self.viewer.fit_to_view()


def _underlay(image: Image, name: str) -> Image:
    """Another layer on the same pixels, which follows the image's contrast."""
    style = ["colormap", "contrast_limits", "gamma"]
    options = {key: getattr(image, key) for key in [*style, "rgb", "multiscale"]} | placement(image)
    layer = Image(image.data, name=f"under {name}", **options)
    link_layers([image, layer], style)
    return layer
