"""Separates, counts and measures the objects of a class."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, LineEdit, PushButton
from napari.components import ViewerModel
from napari.layers import Layer

from ... import io
from ...batch import find_objects, object_table
from ...batch.steps import HINTS, FoundObjects, removed_in_words
from ...batch.wording import counted
from ...engine.analysis.measure import MEASURE_PARAMETERS
from ...engine.analysis.objects import SPLIT_PARAMETERS
from ..controls.edits import Follower
from ..controls.fields import ParameterForm
from ..controls.labels_form import LabelledForm, LabelledLayers
from ..controls.panel import Fold, Panel, ask_path, column, row
from ..controls.table import ResultsTable
from ..jobs import Progress, Work
from ..layers.arrays import Pixels, load_if_small, over_channels, store
from ..layers.channels import bids_suffixes, pattern_for
from ..layers.grid import LayerGrid
from ..layers.objects import Features, as_features, as_layer_data, go_to, region_output
from ..layers.outputs import RECORD, Output, Publisher, Recipe, latest, published
from ..layers.workflows import SETTINGS_FILES, recipe_of, saving
from ..reader import source_of
from ..warmup import await_kernels

_AS_THEY_ARE = "The labels are objects already"
_EXPORTS = {
    "rois": ("ImageJ ROIs…", "ImageJ ROI set (*.zip)", "RoiSet.zip"),
    "geojson": ("GeoJSON…", "GeoJSON for QuPath (*.geojson)", "objects.geojson"),
}


@dataclass(frozen=True)
class _Shown:
    """The objects behind the table, and what they were measured with."""

    features: Features
    chosen: LabelledLayers
    settings: io.Settings
    found: FoundObjects | None = None


class SplitObjects(Panel):
    """Makes a layer with one label for each object, and a row for each in the layer's `features`."""

    kernels = "objects"

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Split and count")
        self.classes = LineEdit(
            label="Class", tooltip="The objects' class, by number or name. To join several, type: 2, 3"
        )
        self.classes.native.setPlaceholderText("not the background")
        self.inputs = LabelledForm(self.viewer, self.classes, channels=True)
        self.parameters = ParameterForm(SPLIT_PARAMETERS)
        self.as_they_are = CheckBox(text=_AS_THEY_ARE, tooltip="Measure them as they are, and split nothing.")
        self.measurements = ParameterForm(MEASURE_PARAMETERS)
        self.follower = Follower(self)
        self._shown: _Shown | None = None
        self._loaded: io.Settings | None = None
        self.exports = {kind: PushButton(text=text) for kind, (text, *_) in _EXPORTS.items()}
        self.save_button = PushButton(
            text="Save settings…", tooltip="From the channel to the measurements, for a batch."
        )
        self.batch_button = PushButton(text="Run on a folder…", tooltip="Do the same to every image.")
        onward = row(self.save_button, self.batch_button)
        self.table = ResultsTable(self, "objects", exports=list(self.exports.values()), below=[onward])
        self.folds = {
            "objects": Fold("Sizes and splitting", self.parameters, self.as_they_are),
            "measurements": Fold("Measurements", column(self.inputs.names), self.measurements),
        }
        self.arrange([self.inputs.main], [*self.folds.values(), self.table], fill=True)
        for kind, button in self.exports.items():
            button.changed.connect(partial(self._ask_export, kind), max_args=0)
        self.save_button.changed.connect(self._ask_save)
        self.batch_button.changed.connect(self._open_batch)
        self.as_they_are.changed.connect(self._enable)
        self.table.row_chosen.connect(self._go_to)
        self.inputs.labels.changed.connect(self._fill_loaded)
        published(self.viewer).connect(self._fill_loaded, position="last")
        self.inputs.main.changed.connect(self._list_channels)
        self.inputs.names.changed.connect(self._list_channels)
        self.folds["measurements"].header.toggled.connect(self._list_channels)
        self.viewer.layers.events.removed.connect(self._removed)
        self._fill_loaded()

    def _removed(self, event: Any) -> None:
        if self._shown is not None and event.value is self._shown.features.layer:
            self._shown = None
            self.follower.follow(None)

    def _list_channels(self, *_: Any) -> None:
        """Show what the channels are called, wherever one can be typed."""
        with contextlib.suppress(ValueError):  # Run says what is wrong.
            subject = self.inputs.snapshot().subject
            names = ", ".join(subject.names or map(str, range(subject.n_channels))) if subject else ""
            self.inputs.names.native.setPlaceholderText(names)
            for field in self.measurements:
                if field.name.endswith("_channel"):
                    field.native.setPlaceholderText(f"none, or: {names}" if names else "none")

    def _enable(self, as_they_are: bool) -> None:
        self.classes.enabled = self.parameters.enabled = not as_they_are
        self.run_button.text = "Measure objects" if as_they_are else "Split and count"

    def _fill_loaded(self, *_: Any) -> None:
        """Labels from a settings file that was loaded in Segment bring the rest of that file along."""
        recipe = recipe_of(self.inputs.labels.value)
        if recipe is None or (loaded := recipe.loaded) is None or loaded is self._loaded:
            return
        self._loaded, options = loaded, dict(loaded.objects or {})
        self.classes.value = ", ".join(map(str, options.pop("classes", None) or ()))
        self.parameters.fill(options)
        self.measurements.fill(loaded.measurements)
        self.inputs.show_channels(loaded.channel_names)

    def _settings(self, chosen: LabelledLayers) -> io.Settings:
        words = [word.strip() for word in self.classes.value.split(",")]
        if all(each.isdecimal() for word in words for each in word.split()):
            words = " ".join(words).split()
        classes = [int(word) if word.isdecimal() else word for word in words if word]
        recipe = recipe_of(chosen.grid.layer)
        segmented = recipe.settings.parameters if recipe else {}
        return io.Settings(
            {name: segmented[name] for name in HINTS if name in segmented},
            channels=chosen.subject.picked if chosen.subject else (),
            objects={"classes": classes or None, **self.parameters.values()},
            measurements=self.measurements.values(),
        )

    def _recipe(self, chosen: LabelledLayers, settings: io.Settings) -> Recipe | None:
        """A batch can repeat the objects if it can repeat their labels, with the same image and axes."""
        recipe, subject = recipe_of(chosen.grid.layer), chosen.subject
        if not (recipe and subject and chosen.origin and chosen.origin.source() is self.inputs.image.value):
            return None
        if any(layer() is None for layer in recipe.further):  # It is no longer known what was segmented.
            return None
        roles = chosen.grid.layer.metadata.get(RECORD, {}).get("roles", chosen.grid.roles)
        if LayerGrid.of(chosen.grid.layer, roles).axes != chosen.grid.axes:
            return None
        whole = replace(recipe.settings, objects=settings.objects, measurements=settings.measurements)
        return recipe._replace(
            settings=subject.for_files(whole),
            pattern=pattern_for(subject.channels),
            bids=bids_suffixes(subject.channels),
            reading=subject.grid.reading,
        )

    def prepare(self) -> Work:
        chosen = self.inputs.snapshot()
        grid, settings = chosen.grid, self._settings(chosen)
        if self.as_they_are.value:
            self._follow(_Shown(Features(grid.layer), chosen, settings))
            return self._remeasure()
        if chosen.origin and chosen.origin.kind == "objects" and not self.classes.value.strip():
            raise ValueError(f"'{grid.name}' holds objects: choose Segment's labels, or tick {_AS_THEY_ARE}")
        recipe, publish = self._recipe(chosen, settings), Publisher(self.viewer, grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, self.kernels)
            labels, specimen, result = chosen.read(progress)
            names = chosen.names_in(labels, result)
            found = find_objects(specimen, labels, settings, progress, names, to_edit=True)
            classes, columns = found.classes, found.table
            if isinstance(found.labels, np.ndarray):
                levels = as_layer_data(found.labels, grid)
            else:
                levels = store(
                    over_channels(found.labels, grid), progress, pyramid=bool(chosen.labels.levels)
                )
            options = dict(settings.objects or {}) | {"axes": specimen.axes, "spacing": grid.spacing}
            record = {"classes": classes, "parameters": options, "unit": grid.unit}
            features = {"features": as_features(columns)}
            yield lambda: self.follower.follow(None)
            for kind, region in found.regions.items():
                yield publish(region_output(kind, region, settings, grid))
            if chosen.names:  # Segment's classes would tint the image around the objects.
                yield lambda: setattr(grid.layer, "visible", False)
            yield publish(
                Output("objects", "labels", levels, record, {"opacity": 0.7}, features, recipe=recipe)
            )
            yield lambda: self._follow(
                _Shown(Features(latest(self.viewer, grid.layer, "objects"), columns), chosen, settings, found)
            )
            yield lambda: self.table.display_measurements(columns, grid)
            yield lambda: self.status.say("\n".join([_summary(columns, found, names), *found.warnings]))

        return work

    def _follow(self, shown: _Shown) -> None:
        self._shown = shown
        self.follower.follow(shown.features.layer, self._remeasure)

    def _remeasure(self) -> Work:
        shown = self._shown
        assert shown is not None
        chosen = shown.chosen
        edited = Pixels.of(shown.features.layer, chosen.grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, self.kernels)
            labels, specimen, result = chosen.read(progress)
            objects = load_if_small(edited.labels(chosen.grid), progress)
            classes = None if shown.features.layer is chosen.grid.layer else labels
            names = None if classes is None else chosen.names_in(labels, result)
            removed = shown.found.removed_labels if shown.found else {}
            columns = object_table(specimen, objects, shown.settings, progress, classes, names, {}, removed)
            yield lambda: shown.features.update(columns)
            yield lambda: self.table.display_measurements(columns, chosen.grid, keep_view=True)
            yield lambda: self.status.say(_summary(columns, shown.found, names))

        return work

    def _layer(self) -> Layer:
        if self._shown is None or self._shown.features.layer not in self.viewer.layers:
            raise ValueError("the objects' layer is gone: split again")
        return self._shown.features.layer

    def _go_to(self, values: Mapping[str, Any]) -> None:
        with self.reporting_errors():
            layer = self._layer()
            assert self._shown is not None
            go_to(self.viewer, layer, self._shown.chosen.grid, values)

    def export(self, kind: str, path: str | Path) -> None:
        """Write the objects' outlines as they are now, as ``"rois"`` or ``"geojson"``."""
        with self.reporting_errors():
            layer = self._layer()
            assert self._shown is not None
            grid, columns = self._shown.chosen.grid, self.table.columns
            pixels, source = Pixels.of(layer, grid), source_of(grid)

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                objects = load_if_small(pixels.labels(grid), progress)
                if kind == "rois":
                    io.save_rois(path, objects, like=source)
                else:
                    io.save_geojson(path, objects, like=source, measurements=columns)
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def save_settings(self, path: str | Path) -> None:
        """Save everything that led to the table."""
        with self.reporting_errors():
            self.start(partial(saving, path, self._shown_recipe(), self.status.say))

    def _shown_recipe(self) -> Recipe:
        if (recipe := recipe_of(self._layer())) is None or recipe.settings.objects is None:
            raise ValueError(
                "a batch can repeat only objects that were split from Segment's labels, "
                "with the same image and axes"
            )
        return recipe

    def closed(self) -> None:
        super().closed()
        self.follower.follow(None)

    def _ask_export(self, kind: str) -> None:
        if path := ask_path(self, "Export outlines", *_EXPORTS[kind][1:]):
            self.export(kind, path)

    def _ask_save(self) -> None:
        if path := ask_path(self, "Save settings", SETTINGS_FILES, "settings.json"):
            self.save_settings(path)

    def _open_batch(self) -> None:
        with self.reporting_errors():
            self._shown_recipe()  # Or Batch would offer to repeat some other layer.
            self.open_beside("Batch").source.suggest(self._layer())


def _summary(columns: Mapping[str, Any], found: FoundObjects | None, names: Mapping[int, str] | None) -> str:
    classes = found.classes if found else None
    if classes == [] and not len(columns["label"]):
        return "0 objects: the labels hold nothing but background."
    count = len(columns["label"])
    cut, named = int(np.count_nonzero(columns["on_border"])), ""
    if "class" in columns and count:
        kinds = zip(*np.unique(columns["class"].astype(str), return_counts=True), strict=True)
        named = ": " + ", ".join(f"{n} {kind} ({n / count:.1%})" for kind, n in kinds)
    elif classes:
        named = " of " + " and ".join((names or {}).get(number, f"class {number}") for number in classes)
    summary = f"{counted(count, 'object')}{named}; {counted(cut, 'touches', 'touch')} the border."
    removed = removed_in_words(found.removed) if found else ""
    return f"{summary} Removed: {removed}." if removed else summary
