"""Scores a labels layer, against any other or on its own, and shows where two disagree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari.components import ViewerModel
from napari.utils.colormaps import DirectLabelColormap

from ... import engine
from ...engine.compute import reporting
from ..controls.fields import LayerChoice, LayersChoice, narrow
from ..controls.image_form import is_image, is_labels, mask_choice, reference_choice
from ..controls.labels_form import LabelledForm
from ..controls.panel import Fold, Panel, column
from ..controls.table import ResultsTable
from ..jobs import Progress, Work
from ..layers.arrays import Pixels, is_large, load_if_small, over_channels, store
from ..layers.outputs import Output, Publisher, origin_of, source_of
from ..layers.subject import read_mask

#: The engine's single-number scores, as tables name them.
TITLES = {
    "object_f1": "object F1",
    "object_precision": "object precision",
    "object_recall": "object recall",
    "splits": "splits",
    "merges": "merges",
    "true_objects": "reference objects",
    "found_objects": "objects",
    "accuracy": "accuracy",
    "ari": "adjusted Rand",
    "dice": "mean Dice",
    "jaccard": "mean Jaccard",
    "pri": "PRI",
    "bde": "BDE",
    "mae": "MAE",
    "partition_coefficient": "partition coefficient",
    "xie_beni": "Xie–Beni",
    "calinski_harabasz": "Calinski–Harabasz",
    "davies_bouldin": "Davies–Bouldin",
    "silhouette": "silhouette",
}


def titled(scores: Mapping[str, Any]) -> dict[str, float]:
    """One number for each score. Objects are not classes, so they get no Dice for each."""
    left_out = ("dice", "jaccard") if "object_f1" in scores else ()
    return {
        t: float(np.mean(scores[name]))
        for name, t in TITLES.items()
        if name in scores and name not in left_out
    }


def _confusion(scores: Mapping[str, Any]) -> dict[str, Any]:
    """A row for each class of the reference, with its overlaps and its pixels under each label."""
    if "object_f1" in scores or not isinstance(scores["confusion"], np.ndarray):
        return {}
    rows, counts = np.asarray(scores["confusion_rows"]), scores["confusion"]
    table: dict[str, Any] = {"reference": rows}
    for name in ("dice", "jaccard"):
        by_class = dict(zip(scores["classes"].tolist(), scores[name], strict=True))
        table[name.capitalize()] = np.array([by_class.get(row, np.nan) for row in rows.tolist()])
    return table | {f"as {label}": counts[:, k] for k, label in enumerate(scores["confusion_columns"])}


class Evaluate(Panel):
    """Gives every score that the chosen layers allow."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Evaluate")
        viewer = self.viewer
        self.reference = reference_choice(viewer, "none")
        self.inputs = LabelledForm(viewer, self.reference)
        self.mask = mask_choice(viewer)
        self.clean = LayerChoice(viewer, is_image, "Clean image", "The image without noise, for MAE.", "none")
        self.more_references = LayersChoice(
            viewer,
            lambda layer: is_labels(layer) and layer not in (self.reference.value, self.inputs.labels.value),
            "Further<br>references",
            "Accuracy, adjusted Rand, PRI and BDE are then means over the references.",
        )
        self.kind = narrow(
            ComboBox(
                label="Labels are",
                choices=[("(as they look)", None), ("classes", False), ("objects", True)],
                tooltip="Objects are scored by how many are found, split and merged.\n"
                "Unless you say, those of Split objects and layers of over 64 labels are taken for objects.",
            )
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
        self.inputs.image.changed.connect(self._suggest_clean)
        self._suggest_clean()

    def _suggest_clean(self) -> None:
        origin = origin_of(image := self.inputs.image.value)
        self.clean.suggest(source_of(image) if origin and origin.kind == "noisy" else None)

    def prepare(self) -> Work:
        chosen = self.inputs.snapshot()
        grid, publish = chosen.grid, Publisher(self.viewer, chosen.grid)
        layers = [
            layer for layer in (self.reference.value, *self.more_references.chosen()) if layer is not None
        ]
        references = [Pixels.of(layer, grid) for layer in layers]
        masking = self.mask.value and Pixels.of(self.mask.value, grid, one_frame=True)
        noiseless = self.clean.value and Pixels.of(self.clean.value, grid)
        if not references and not chosen.subject:
            raise ValueError("choose a reference, an image or both")
        if noiseless and not chosen.subject:
            raise ValueError("MAE needs the image as well as the clean image")
        # The run's centres belong to its own image, and to no other.
        own_image = self.inputs.image.value is source_of(grid.layer)
        ignore, objects = (0 if self.ignore_zero.value else None), self.kind.value
        origins = map(origin_of, [grid.layer, *layers])
        if objects is None and references and any(origin and origin.kind == "objects" for origin in origins):
            objects = True
        mark = references and self.show_disagreement.value

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                labels, specimen, result = chosen.read(progress)
                if chosen.subject:
                    specimen = specimen.segmented(chosen.subject.settings())
                image = specimen.data
                clean = None
                if noiseless and chosen.subject:
                    own = replace(chosen.subject, channels=(noiseless,))
                    # It has the image's channels, of which the same ones count, or only those.
                    picked = own.picked if own.n_channels == chosen.subject.n_channels else ()
                    clean = replace(own, picked=picked, given_names=()).segmented(progress).data
                truths = [load_if_small(reference.labels(grid), progress) for reference in references]
                mask = read_mask(masking, grid, progress)
                memberships = chosen.read_memberships(progress)
                if result and not (
                    own_image
                    and result.axes == specimen.axes.replace("S", "C")
                    and _same_channels(result, image)
                ):
                    result.centers = None
                scores = engine.evaluate(
                    result or labels,
                    truths or None,
                    mask=mask,
                    image=image,
                    memberships=memberships,
                    clean=clean,
                    metrics=None if is_large(labels) else "all",
                    axes=specimen.axes,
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
                        differs = store(differs, progress, pyramid=bool(chosen.labels.levels))
            values = {f"{t} ({grid.unit})" if t == "BDE" else t: v for t, v in titled(scores).items()}
            names = {"layer": grid.name, "reference": ", ".join(reference.name for reference in references)}
            table = {"score": list(values), "value": list(values.values())}
            table |= {title: [name] * len(values) for title, name in names.items() if name}
            confusion = _confusion(scores) if references else {}
            yield lambda: self.scores.display(table)
            yield lambda: self.confusion.display(confusion)
            if mark:
                # No colour stands out among objects of every colour, so all that agrees is dimmed.
                colours = {0: (0, 0, 0, 0.65), 1: "yellow", None: "transparent"}
                style = {"colormap": DirectLabelColormap(color_dict=colours), "opacity": 1}
                yield publish(
                    Output("disagreement", "labels", differs, {"reference": references[0].name}, style)
                )
            if references:
                yield lambda: self.status.say(f"{scores['pixels']:,} pixels compared.")

        return work


def _same_channels(result: Any, image: Any) -> bool:
    return "C" not in result.axes or result.centers.shape[-1] == image.shape[result.axes.index("C")]
