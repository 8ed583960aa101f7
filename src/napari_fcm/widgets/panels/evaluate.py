"""Scores a labels layer, against any other or on its own, and shows where two disagree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.colormaps import DirectLabelColormap

from ... import engine
from ...engine.analysis.metrics import CLASS_SCORES, TITLES, score_title
from ...engine.compute import reporting
from ...engine.types import Progress
from ..controls.fields import Choice
from ..controls.image_form import is_image, is_labels, mask_choice, reference_choice
from ..controls.labels_form import LabelsForm, LabelsLayers
from ..controls.layer_fields import LayerChoice, LayersChoice, PerLayer
from ..controls.layout import Fold, column
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Work
from ..layers.arrays import array_on, is_large, over_channels, read_labels, read_mask, store
from ..layers.image_layers import ImageLayers
from ..layers.outputs import Output, Publisher, latest, origin_of, original_of, source_of


def _titled(scores: Mapping[str, Any], unit: str) -> dict[str, float]:
    """One number for each score. Objects are not classes, so they get none of the scores for each class."""
    left_out = CLASS_SCORES if "object_f1" in scores else ()
    shown = (name for name in TITLES if name in scores and name not in left_out)
    return {score_title(name, unit): float(np.mean(scores[name])) for name in shown}


def _confusion(scores: Mapping[str, Any]) -> dict[str, Any]:
    """A row for each class of the reference, with its own scores and its pixels under each label."""
    if "object_f1" in scores or not isinstance(scores["confusion"], np.ndarray):
        return {}
    rows, counts = np.asarray(scores["confusion_rows"]), scores["confusion"]
    table: dict[str, Any] = {"reference": rows}
    for name in filter(scores.__contains__, CLASS_SCORES):
        by_class = dict(zip(scores["classes"].tolist(), scores[name], strict=True))
        table[TITLES[name]] = np.array([by_class.get(row, np.nan) for row in rows.tolist()])
    return table | {f"as {label}": counts[:, k] for k, label in enumerate(scores["confusion_columns"])}


class Evaluate(Panel):
    """Gives every score that the chosen layers allow."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Evaluate")
        viewer = self.viewer
        self.reference = reference_choice(viewer, "none")
        self.inputs = LabelsForm(viewer, self.reference)
        self.mask = mask_choice(viewer)
        self.clean = LayerChoice(viewer, is_image, "Clean image", "The image without noise, for MAE.", "none")
        self.more_references = LayersChoice(
            viewer,
            lambda layer: is_labels(layer) and layer not in (self.reference.value, self.inputs.labels.value),
            "Further<br>references",
            "Accuracy, adjusted Rand, PRI and BDE are then means over the references.",
        )
        self.kind = Choice(
            label="Labels are",
            choices=[("(as they look)", None), ("classes", False), ("objects", True)],
            tooltip="Objects are scored by how many are found, split and merged.\n"
            "Unless you say, those of the step Objects and layers of over 64 labels are taken for objects.",
        )
        self.ignore_zero = CheckBox(
            text="Leave out the reference's 0",
            tooltip="For a reference in which 0 is outside, or not painted.",
        )
        self.show_disagreement = CheckBox(value=True, text="Show where they disagree")
        self.scores, self.confusion = ResultsTable(self, "scores", 11), ResultsTable(self, "confusion")
        more = column(self.kind, self.mask, self.clean, self.inputs.memberships, self.more_references)
        self.more = Fold("More inputs", more, self.ignore_zero, self.show_disagreement)
        self.arrange([self.inputs.main], [self.more, self.scores, self.confusion])
        for choice in (self.reference, self.inputs.labels):
            choice.changed.connect(self.more_references.reset_choices)
        # The truth and the mask stay chosen among the results of one image.
        own = self.reference, self.more_references, self.mask, self.ignore_zero
        self._per_layer = [
            PerLayer(self.inputs.labels, *own, owner=original_of),
            PerLayer(self.inputs.labels, self.kind),
            PerLayer(self.inputs.image, self.clean, defaults={self.clean: self._before_noise}),
        ]

    def _before_noise(self) -> list[Layer | None]:
        origin = origin_of(image := self.inputs.image.value)
        return [source_of(image)] if origin and origin.kind == "noisy" else []

    def prepare(self) -> Work:
        get_layers = self.inputs.getter()
        chosen = get_layers()
        work = self._evaluate(chosen, self.show_disagreement.value)

        def again() -> Work:
            is_shown = latest(self.viewer, self.inputs.labels.value, "disagreement") is not None
            return self._evaluate(get_layers(), is_shown and self.show_disagreement.value)

        self.follower.follow([*chosen.layers, *self._references(), self.mask.value, self.clean.value], again)
        return work

    def _references(self) -> list[Layer]:
        return [*self.reference.chosen(), *self.more_references.chosen()]

    def _evaluate(self, chosen: LabelsLayers, show_disagreement: bool) -> Work:
        grid, layers = chosen.grid, self._references()
        publish = Publisher(self.viewer, grid, [*layers, self.mask.value])
        references = [array_on(layer, grid) for layer in layers]
        masking = None if self.mask.value is None else array_on(self.mask.value, grid, one_frame=True)
        if not references and not chosen.image:
            raise ValueError("choose a reference, an image or both")
        noiseless = self._noiseless(chosen)
        # The run's centres belong to its own image, and to no other.
        own_image = self.inputs.image.value is source_of(grid.layer)
        ignore, objects = (0 if self.ignore_zero.value else None), self.kind.value
        origins = map(origin_of, [grid.layer, *layers])
        if objects is None and references and any(origin and origin.kind == "objects" for origin in origins):
            objects = True
        mark = references and show_disagreement

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                labels, image, result = chosen.read(progress)
                if chosen.image:
                    image = image.with_channels(chosen.image.picked)
                clean = noiseless and noiseless.read_segmented(progress).data
                truths = [read_labels(reference, grid, progress) for reference in references]
                mask = None if masking is None else read_mask(masking, grid, progress)
                memberships = chosen.read_memberships(progress)
                if result and not (own_image and _same_channels(result, image)):
                    result.centers = None
                scores = engine.evaluate(
                    result or labels,
                    truths or None,
                    mask=mask,
                    image=image.data,
                    memberships=memberships,
                    clean=clean,
                    metrics=None if is_large(labels) else "all",
                    axes=image.axes,
                    spacing=grid.spacing,
                    ignore=ignore,
                    objects=objects,
                )
                if mark:
                    differs = engine.disagreement(
                        result or labels, truths[0], ignore=ignore, mask=mask, axes=grid.label_axes
                    )
                    differs = over_channels(differs, grid)
                    if not isinstance(differs, np.ndarray):
                        differs = store(differs, progress, pyramid=grid.layer.multiscale)
            values = _titled(scores, grid.unit)
            names = {"layer": grid.name, "reference": ", ".join(layer.name for layer in layers)}
            table = {"score": list(values), "value": list(values.values())}
            table |= {title: [name] * len(values) for title, name in names.items() if name}
            confusion = _confusion(scores) if references else {}
            yield lambda: self.scores.display(table)
            yield lambda: self.confusion.display(confusion)
            if mark:
                # No colour stands out among objects of every colour, so all that agrees is dimmed.
                colours = {0: (0, 0, 0, 0.65), 1: "yellow", None: "transparent"}
                style = {"colormap": DirectLabelColormap(color_dict=colours), "opacity": 1}
                yield publish(Output("disagreement", "labels", differs, {"reference": layers[0].name}, style))
            yield publish.tidy(["disagreement"])
            yield lambda: self.status.say(f"{scores['pixels']:,} pixels compared." if references else "")

        return work

    def _noiseless(self, chosen: LabelsLayers) -> ImageLayers | None:
        """The clean image. It has either all channels of the image, or only those that were segmented."""
        if self.clean.value is None:
            return None
        if chosen.image is None:
            raise ValueError("MAE needs the image as well as the clean image")
        clean = ImageLayers.of(chosen.grid, [self.clean.value])
        return (
            replace(clean, picked=chosen.image.picked)
            if clean.n_channels == chosen.image.n_channels
            else clean
        )


def _same_channels(result: engine.Segmentation, image: engine.Image) -> bool:
    if result.axes != image.axes.replace("S", "C"):
        return False
    return "C" not in result.axes or result.centers.shape[-1] == image.layout.n_channels
