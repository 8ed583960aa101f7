"""Separates, counts and measures the objects of a class."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from magicgui.widgets import CheckBox, LineEdit, PushButton
from napari.components import ViewerModel

from ... import io
from ...batch import find_objects
from ...batch.steps import HINTS, REGIONS
from ...engine.analysis.measure import MEASURE_PARAMETERS
from ...engine.analysis.objects import SPLIT_PARAMETERS
from ...engine.types import Progress
from ..controls.fields import ParameterForm
from ..controls.labels_form import LabelsForm, LabelsLayers
from ..controls.layer_fields import PerLayer
from ..controls.layout import Fold, ask_path, column, row
from ..controls.panel import Panel
from ..controls.table import ResultsTable
from ..jobs import Work
from ..layers.arrays import array_on, over_channels, read_labels, store
from ..layers.channels import bids_suffixes, pattern_for
from ..layers.grid import LayerGrid
from ..layers.objects import Features, as_features, as_layer_data, go_to, region_output
from ..layers.outputs import RECORD, Output, Publisher, Workflow, origin_of, published
from ..layers.workflows import SETTINGS_FILES, saving, workflow_of
from ..reader import source_of
from ..warmup import await_kernels
from .counted_objects import CountedObjects, fingerprint, summary

_AS_THEY_ARE = "The labels are objects already"
_EXPORTS = {
    "rois": ("ImageJ ROIs…", "ImageJ ROI set (*.zip)", "RoiSet.zip"),
    "geojson": ("GeoJSON…", "GeoJSON for QuPath (*.geojson)", "objects.geojson"),
}


class SplitObjects(Panel):
    """Makes a layer with one label for each object, and a row for each in the layer's `features`."""

    kernels = "objects"
    remedies: ClassVar = {
        "channel_names": "type the channel names under Measurements",
        "object_class": "type the Class",
        **{p.name: f"set {p.name} {{value}} {{purpose}}" for p in (*SPLIT_PARAMETERS, *MEASURE_PARAMETERS)},
    }

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Split and count")
        self.classes = LineEdit(
            label="Class", tooltip="The objects' class, by number or name. To join several, type: 2, 3"
        )
        self.classes.native.setPlaceholderText("not the background")
        self.inputs = LabelsForm(self.viewer, self.classes, channels=True)
        self.parameters = ParameterForm(SPLIT_PARAMETERS)
        self.as_they_are = CheckBox(text=_AS_THEY_ARE, tooltip="Measure them as they are, and split nothing.")
        self.measurements = ParameterForm(MEASURE_PARAMETERS)
        self._shown: CountedObjects | None = None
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
        self._per_labels = PerLayer(
            self.inputs.labels, self.as_they_are, defaults={self.as_they_are: self._holds_objects}
        )
        self._fill_loaded()

    def forget_results(self) -> None:
        super().forget_results()
        self._shown = None

    def _holds_objects(self) -> bool:
        origin = origin_of(self.inputs.labels.value)
        return origin is not None and origin.kind in ("objects", *REGIONS)

    def _list_channels(self, *_: object) -> None:
        """Show what the channels are called, wherever one can be typed."""
        with contextlib.suppress(ValueError):  # Run says what is wrong.
            inputs = self.inputs.getter()().image
            names = ", ".join(inputs.names or map(str, range(inputs.n_channels))) if inputs else ""
            self.inputs.names.native.setPlaceholderText(names)
            for field in self.measurements:
                if field.name.endswith("_channel"):
                    field.native.setPlaceholderText(f"none, or: {names}" if names else "none")

    def _enable(self, as_they_are: bool) -> None:
        self.classes.enabled = self.parameters.enabled = not as_they_are
        self.run_button.text = "Measure objects" if as_they_are else "Split and count"

    def _fill_loaded(self, *_: object) -> None:
        """Labels from a settings file that was loaded in Segment bring the rest of that file along."""
        workflow = workflow_of(self.inputs.labels.value)
        if workflow is None or (loaded := workflow.loaded) is None:
            return
        if not self.inputs.names.value:
            self.inputs.show_channels(loaded.channel_names)
        if loaded is not self._loaded:
            self._loaded, options = loaded, dict(loaded.objects or {})
            self.classes.value = ", ".join(map(str, options.pop("classes", None) or ()))
            self.parameters.fill(options)
            self.measurements.fill(loaded.measurements)

    def _settings(self, chosen: LabelsLayers) -> io.Settings:
        words = [word.strip() for word in self.classes.value.split(",")]
        if all(each.isdecimal() for word in words for each in word.split()):
            words = " ".join(words).split()
        classes = [int(word) if word.isdecimal() else word for word in words if word]
        segmented = chosen.origin.result.parameters if chosen.origin and chosen.origin.result else {}
        return io.Settings(
            {name: segmented[name] for name in HINTS if name in segmented},
            channels=chosen.image.picked if chosen.image else (),
            objects={"classes": classes or None, **self.parameters.values()},
            measurements=self.measurements.values(),
        )

    def _workflow(self, chosen: LabelsLayers, settings: io.Settings) -> Workflow | None:
        """A batch can repeat the objects if it can repeat their labels, with the same image and axes."""
        workflow, inputs = workflow_of(chosen.grid.layer), chosen.image
        if not (workflow and inputs and chosen.origin and chosen.origin.source() is self.inputs.image.value):
            return None
        if any(layer() not in self.viewer.layers for layer in workflow.further):  # A segmented layer is gone.
            return None
        roles = chosen.grid.layer.metadata.get(RECORD, {}).get("roles", chosen.grid.roles)
        if LayerGrid.of(chosen.grid.layer, roles).axes != chosen.grid.axes:
            return None
        whole = replace(workflow.settings, objects=settings.objects, measurements=settings.measurements)
        return workflow._replace(
            settings=inputs.for_files(whole),
            pattern=pattern_for(inputs.channels),
            bids=bids_suffixes(inputs.channels),
            reading=inputs.grid.reading,
        )

    def prepare(self) -> Work:
        get_layers = self.inputs.getter()
        chosen = get_layers()
        grid, settings = chosen.grid, self._settings(chosen)
        if self.as_they_are.value:
            shown = CountedObjects(Features(grid.layer), get_layers, settings)
            self._follow(shown, chosen)
            return shown.measure(self, self.table)
        if self._holds_objects() and not self.classes.value.strip():
            raise ValueError(f"'{grid.name}' holds objects: choose Segment's labels, or tick {_AS_THEY_ARE}")
        workflow, publish = self._workflow(chosen, settings), Publisher(self.viewer, grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, self.kernels)
            split_from = fingerprint(chosen.labels)
            labels, image, result = chosen.read(progress)
            names = chosen.names_in(labels, result)
            found = find_objects(image, labels, settings, progress, names, to_edit=True)
            if isinstance(found.labels, np.ndarray):
                data = as_layer_data(found.labels, grid)
            else:
                data = store(over_channels(found.labels, grid), progress, pyramid=grid.layer.multiscale)
            options = dict(settings.objects or {}) | {"axes": image.axes, "spacing": grid.spacing}
            record = {"classes": found.classes, "parameters": options, "unit": grid.unit}
            features = {"features": as_features(found.table)}
            yield self.follower.stop
            for kind, region in found.regions.items():
                yield publish(region_output(kind, region, settings, grid))
            yield publish.tidy(REGIONS)
            yield publish(
                Output("objects", "labels", data, record, {"opacity": 0.7}, features, workflow=workflow)
            )

            def show() -> None:
                if chosen.names:  # Segment's classes would tint the image around the objects.
                    grid.layer.visible = False
                table = Features(publish.layers["objects"], found.table)
                regions = {kind: publish.layers[kind] for kind in found.regions}
                # The layers hold the large arrays from now on.
                kept = replace(found, labels=None, regions={})
                self._follow(CountedObjects(table, get_layers, settings, kept, regions, split_from), chosen)
                self.table.display_measurements(found.table, grid)
                self.status.say(
                    "\n".join([summary(found.table, found, names), *map(self.worded, found.warnings)])
                )

            yield show

        return work

    def _follow(self, shown: CountedObjects, chosen: LabelsLayers) -> None:
        self._shown, again = shown, partial(shown.measure, self, self.table)
        self.follower.follow([shown.layer, *chosen.layers], again, optional=shown.regions.values())

    def _objects(self) -> CountedObjects:
        if self._shown is None:
            raise ValueError("there are no objects yet: press Split and count")
        return self._shown

    def _go_to(self, values: Mapping[str, Any]) -> None:
        with self.reporting_errors():
            shown = self._objects()
            go_to(self.viewer, shown.layer, shown.get_layers().grid, values)

    def export(self, kind: str, path: str | Path) -> None:
        """Write the objects' outlines as they are now, as ``"rois"`` or ``"geojson"``."""
        with self.reporting_errors():
            shown = self._objects()
            grid, columns = shown.get_layers().grid, self.table.columns
            data, source = array_on(shown.layer, grid), source_of(grid)

            def work(progress: Progress) -> Iterator[Callable[[], object]]:
                objects = read_labels(data, grid, progress)
                if kind == "rois":
                    io.save_rois(path, objects, like=source)
                else:
                    io.save_geojson(path, objects, like=source, measurements=columns)
                yield lambda: self.status.say(f"Saved {Path(path).name}.")

            self.start(work)

    def save_settings(self, path: str | Path) -> None:
        """Save everything that led to the table."""
        with self.reporting_errors():
            self.start(partial(saving, path, self._shown_workflow(), self.status.say))

    def _shown_workflow(self) -> Workflow:
        if (workflow := workflow_of(self._objects().layer)) is None or workflow.settings.objects is None:
            raise ValueError(
                "a batch can repeat only objects that were split from Segment's labels, "
                "with the same image and axes"
            )
        return workflow

    def _ask_export(self, kind: str) -> None:
        if path := ask_path(self, "Export outlines", *_EXPORTS[kind][1:]):
            self.export(kind, path)

    def _ask_save(self) -> None:
        if path := ask_path(self, "Save settings", SETTINGS_FILES, "settings.json"):
            self.save_settings(path)

    def _open_batch(self) -> None:
        with self.reporting_errors():
            self._shown_workflow()  # Or Batch would offer to repeat some other layer.
            self.open_beside("Batch").source.suggest(self._objects().layer)
