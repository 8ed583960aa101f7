"""The steps Objects and Whole cells, and the table of objects."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from magicgui.widgets import CheckBox, PushButton
from napari.layers import Layer
from napari.utils.events import Event

from ... import io
from ...batch import find_objects
from ...batch.steps import HINTS, find_regions
from ...batch.tables import REGIONS
from ...engine.analysis.measure import MEASURE_PARAMETERS
from ...engine.analysis.objects import SPLIT_PARAMETERS
from ...engine.types import Progress
from ..controls.axes import grid_of
from ..controls.column_plot import ColumnPlot
from ..controls.corrections import CorrectionTools
from ..controls.fields import ChannelChoice, ParameterForm, text_field
from ..controls.image_form import channel_titles
from ..controls.labels_form import LabelsForm, LabelsLayers
from ..controls.layer_fields import PerLayer
from ..controls.layout import Fold, Note, column, with_path
from ..controls.panel import Panel, main_button
from ..controls.table import ResultsTable
from ..jobs import Work
from ..layers.arrays import array_on, over_channels, read_labels, store
from ..layers.channels import bids_suffixes, pattern_for
from ..layers.grid import LayerGrid
from ..layers.image_layers import ImageLayers
from ..layers.objects import Features, as_features, as_layer_data, go_to, region_output
from ..layers.outputs import RECORD, Output, Publisher, Workflow, latest, origin_of, published, uncover
from ..layers.workflows import workflow_of
from ..reader import source_of
from ..warmup import await_kernels, kernels_for
from .counted_objects import CountedObjects, fingerprint, summary
from .find.step import Find

_FILTERS = ("min_size", "max_size", "exclude_border")
_AROUND = ("cell", "ring")  # The measurements whose names start so belong to the step Whole cells.
_AS_THEY_ARE = "The labels are objects already"
_EXPORTS = {
    "rois": ("ImageJ ROIs…", "ImageJ ROI set (*.zip)", "RoiSet.zip"),
    "geojson": ("GeoJSON…", "GeoJSON for QuPath (*.geojson)", "objects.geojson"),
}


class SplitObjects(Panel):
    """Makes a layer with one label for each object, and a row for each in the layer's `features`."""

    remedies: ClassVar = {
        "channel_names": "type the Channel names under Table, More columns",
        "object_class": "type the Class",
        **{p.name: f"set {p.label} {{value}} {{purpose}}" for p in (*SPLIT_PARAMETERS, *MEASURE_PARAMETERS)},
    }

    def __init__(self, find: Find) -> None:
        super().__init__(find.viewer, "Count objects")
        self._find = find
        self.classes = text_field(
            "Class",
            "not the background",
            "The objects' class, by number or name. To join several, type: 2, 3",
        )
        self.inputs = LabelsForm(self.viewer, main_image=find.inputs.image)
        self.also_measure = column(self.inputs.measured)
        self.parameters = ParameterForm(SPLIT_PARAMETERS, _FILTERS.__contains__)
        self.as_they_are = CheckBox(text=_AS_THEY_ARE, tooltip="Measure them as they are, and split nothing.")
        ring_last = sorted(MEASURE_PARAMETERS, key=lambda parameter: parameter.name == "ring")
        self.measurements = ParameterForm(ring_last, lambda name: name.startswith(_AROUND))
        self.cells_note = Note()
        self.cells_button, self.measure_button = main_button("Find whole cells"), main_button("Measure")
        self.tools = CorrectionTools(self.viewer)
        self._shown: CountedObjects | None = None
        self._is_loaded = self._split_differs = self._measurements_differ = self._has_ended = False
        self._channels: list[str] = []
        self.exports = {kind: PushButton(text=text) for kind, (text, *_) in _EXPORTS.items()}
        self.table = ResultsTable(self, "objects", 4, exports=list(self.exports.values()))
        self.plot = ColumnPlot(self, self.table)
        self.folds = {
            "objects": Fold("Splitting", column(self.classes), self.parameters),
            "labels": Fold(
                "Labels from elsewhere", self.inputs.main, self.as_they_are, summary=self._foreign
            ),
        }
        self.as_step(self.inputs.main)
        self._per_labels = PerLayer(
            self.inputs.labels, self.as_they_are, defaults={self.as_they_are: self._holds_objects}
        )
        self._connect()
        if self.inputs.labels.value is None:
            self._follow_image()
        self._choose_labels()
        self.follow_inputs()

    def _connect(self) -> None:
        inputs, layers = self.inputs, self.viewer.layers.events
        for kind, button in self.exports.items():
            with_path(button, partial(self.export, kind), "Export outlines", *_EXPORTS[kind][1:])
        self.cells_button.changed.connect(self.find_cells)
        self.measure_button.changed.connect(self.measure)
        for field in self._channel_fields():
            field.changed.connect(self._show_channel)
        self.as_they_are.changed.connect(self._enable)
        self.table.row_chosen.connect(self._go_to)
        self._find.inputs.image.changed.connect(self._follow_image)
        self._find.inputs.main.changed.connect(self.follow_inputs)
        for event in (layers.inserted, layers.removed):
            event.connect(self.follow_inputs, position="last")
        for fields in (self.classes, self.parameters, self.parameters.apart, self.as_they_are, inputs.main):
            fields.changed.connect(lambda: setattr(self, "_split_differs", True))
        for options in (self.measurements, self.measurements.apart, inputs.measured, inputs.names):
            options.changed.connect(lambda: setattr(self, "_measurements_differ", True))
        for channels in (inputs.main, inputs.measured, inputs.names):
            channels.changed.connect(self.follow_inputs)
        published(self.viewer).connect(self._published)

    @property
    def layer(self) -> Layer | None:
        """The objects that the table shows."""
        return self._shown and self._shown.layer

    @property
    def is_outdated(self) -> bool:
        """Whether the table is missing, or was made with other settings than the panel shows."""
        changed = self._split_differs or self._measurements_differ or self.worker.busy or not self._has_ended
        return self._shown is None or changed or self.earlier_step() is not None

    def _choose_labels(self) -> None:
        """If none are chosen, take those of Find or, if there is no image to find any in, the topmost."""
        labels, has_image = self.inputs.labels, self._find.inputs.image.value is not None
        if labels.value is None:
            labels.suggest(self._find.output() if has_image else labels.choices[:2][-1])

    def earlier_step(self) -> Panel | None:
        self._choose_labels()
        is_own = self.inputs.labels.value is self._find.output()
        return self._find if is_own and self._find.is_outdated else None

    def forget_results(self) -> None:
        super().forget_results()
        self._shown = None
        self.tools.attach(None)

    def _published(self, event: Event) -> None:
        if event.value is self._find.output():
            self.inputs.labels.suggest(event.value)
        self._split_differs |= event.value is self.inputs.labels.value

    def _foreign(self) -> str:
        labels = self.inputs.labels
        return "" if labels.value in (None, self._find.output()) else f"In use: {labels.current_choice}"

    def _holds_objects(self) -> bool:
        origin = origin_of(self.inputs.labels.value)
        return origin is not None and origin.kind in ("objects", *REGIONS)

    def _follow_image(self) -> None:
        self.inputs.labels.value = self._find.output()
        self.inputs.image.suggest(self._find.inputs.image.value)

    def follow_inputs(self, *_: object) -> None:
        """Show the image's unit, and list its channels."""
        inputs = self.inputs
        if self.also_measure.native.parent() is not None:
            self.also_measure.native.setVisible(bool(inputs.measured.choices))
        with contextlib.suppress(ValueError):  # Run says what is wrong.
            self.parameters.calibrate(self._grid())
            image = self._image_layers()
            names = (image.names or list(map(str, range(image.n_channels)))) if image else []
            inputs.names.native.setPlaceholderText(", ".join(names))
            self._channels = names
            titles = (
                channel_titles(grid_of(image.channels[0], self.viewer)) if image and not image.names else []
            )
            for field in self._channel_fields():
                field.offer(dict(zip(names, titles if len(titles) == len(names) else names, strict=True)))

    def _grid(self) -> LayerGrid:
        return (self._find.inputs if self.inputs.labels.value is None else self.inputs).main.grid()

    def _image_layers(self) -> ImageLayers | None:
        return self.inputs.image_layers(self._grid(), workflow_of(self.inputs.labels.value))

    def _channel_fields(self) -> list[ChannelChoice]:
        return [field for field in self.measurements.fields.values() if isinstance(field, ChannelChoice)]

    def _show_channel(self, name: str | None) -> None:
        """Bring the layer of a channel into view, so that its cells or spots can be checked on it."""
        self.cells_note.say("")
        with contextlib.suppress(ValueError):  # There is no such layer.
            image, number = self._image_layers(), self._channels.index(name or "")
            if image and len(image.channels) == image.n_channels:
                uncover(self.viewer, image.channels[number])

    def _enable(self, as_they_are: bool) -> None:
        self.folds["objects"].enabled = self.parameters.apart.enabled = not as_they_are

    def fill(self, settings: io.Settings) -> None:
        """Show loaded settings."""
        self._is_loaded = settings.objects is not None or settings.positive is not None
        if self._is_loaded:
            options = dict(settings.objects or {})
            self.inputs.show_channels(settings.channel_names)
            self.classes.value = ", ".join(map(str, options.pop("classes", None) or ()))
            self.parameters.fill(options)
            self.measurements.fill(settings.checked().measurements)
        self.plot.fill(settings.positive)

    def addition_to(self, workflow: Workflow, grid: LayerGrid) -> Callable[[Workflow], Workflow]:
        """A function that adds this step's settings to those of Find, if the user has come this far."""
        is_counted = latest(self.viewer, self._find.output(), "objects") is not None
        if not (is_counted or self._is_loaded) or self.inputs.image.value is not grid.layer:
            return lambda workflow: workflow
        inputs = self.inputs.image_layers(grid, workflow)
        assert inputs is not None
        return partial(_with_objects, self._settings(None), inputs)

    def _settings(self, chosen: LabelsLayers | None) -> io.Settings:
        words = [word.strip() for word in self.classes.value.split(",")]
        if all(each.isdecimal() for word in words for each in word.split()):
            words = " ".join(words).split()
        classes = [int(word) if word.isdecimal() else word for word in words if word]
        segmented = (
            chosen.origin.result.parameters if chosen and chosen.origin and chosen.origin.result else {}
        )
        return io.Settings(
            {name: segmented[name] for name in HINTS if name in segmented},
            channels=chosen.image.picked if chosen and chosen.image else (),
            objects={"classes": classes or None, **self.parameters.values()},
            measurements=self.measurements.values(),
            positive=self.plot.positive,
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
        return _with_objects(settings, inputs, workflow)

    def find_cells(self) -> None:
        fields = self.measurements.fields
        # With neither, the user may want to take back the cells or rings that the table has.
        measured = self._shown.settings.measurements if self._shown else {}
        is_asked = any(fields[name].value or measured.get(name) for name in ("cell_channel", "ring"))
        self.cells_note.say("" if is_asked else "First choose a Cell stain, or give a Ring width.")
        if is_asked:
            self.measure()

    def measure(self) -> None:
        """Bring the table up to date. Objects that were edited are not split again unless they have to be."""
        self.run(prepare=partial(self.prepare, keep_edits=True))

    def prepare(self, keep_edits: bool = False) -> Work:
        self.follow_inputs()
        get_layers = self.inputs.getter()
        chosen = get_layers()
        grid, settings = chosen.grid, self._settings(chosen)
        for field in self._channel_fields():
            if field.value not in (None, *self._channels, *map(str, range(len(self._channels)))):
                raise ValueError(
                    f"this image has no channel {field.value!r}: choose another for {field.label}"
                )
        shown = None if self._split_differs else self._shown
        self._split_differs = self._measurements_differ = self._has_ended = False
        if self.as_they_are.value:
            shown = shown or CountedObjects(Features(grid.layer), get_layers, settings)
        if shown and (self.as_they_are.value or (keep_edits and shown.is_edited)):
            return self._measure_again(shown, get_layers, settings)
        if self._holds_objects() and not self.classes.value.strip():
            raise ValueError(f"'{grid.name}' holds objects: choose labels of classes, or tick {_AS_THEY_ARE}")
        workflow, publish = self._workflow(chosen, settings), Publisher(self.viewer, grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, *kernels_for(settings))
            split_from = fingerprint(chosen.labels)
            labels, image, result = chosen.read(progress)
            names = chosen.names_in(labels, result)
            found = find_objects(image, labels, settings, progress, names, to_edit=True, result=result)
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
                Output(
                    "objects",
                    "labels",
                    data,
                    record,
                    {"opacity": 0.7},
                    features | {"visible": True},
                    workflow=workflow,
                )
            )

            def show() -> None:
                if chosen.names:  # Find's classes would tint the image around the objects.
                    grid.layer.visible = False
                table = Features(publish.layers["objects"], found.table)
                regions = {kind: publish.layers[kind] for kind in found.regions}
                # The layers hold the large arrays from now on.
                kept = replace(found, labels=None, regions={})
                self._follow(CountedObjects(table, get_layers, settings, kept, regions, split_from), chosen)
                self.plot.display(table, found.table, grid)
                self.status.say(
                    "\n".join([summary(found.table, found, names), *map(self.worded, found.warnings)])
                )

            yield show

        return work

    def _measure_again(
        self, before: CountedObjects, get_layers: Callable[[], LabelsLayers], settings: io.Settings
    ) -> Work:
        """Measure objects with other settings. Their cells and spots stay, unless those settings changed."""
        chosen, wanted = get_layers(), dict(settings.measurements)
        grid, data = chosen.grid, array_on(before.layer, chosen.grid)
        changed = [name for name in wanted if wanted[name] != before.settings.measurements[name]]
        kept = {
            kind: layer
            for kind, layer in before.regions.items()
            if layer in self.viewer.layers and not any(name.startswith(kind[:-1]) for name in changed)
        }
        missing = replace(settings, measurements=wanted | {REGIONS[kind]: None for kind in kept})
        publish, workflow = Publisher(self.viewer, grid, kept.values()), self._workflow(chosen, settings)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, *kernels_for(settings))
            yield self.follower.stop
            if any(missing.measurements[option] for option in REGIONS.values()):
                image, objects = chosen.read(progress).image, read_labels(data, grid, progress)
                for kind, region in find_regions(image, objects, missing).items():
                    yield publish(region_output(kind, region, settings, grid))
            yield publish.tidy(REGIONS)

            def show() -> None:
                if before.found and (origin := origin_of(before.layer)):
                    origin.workflow = workflow
                now = replace(before, get_layers=get_layers, settings=settings, regions=kept | publish.layers)
                self._follow(now, chosen)
                self.go_on(partial(now.measure, self, self.plot))

            yield show

        return work

    def _follow(self, shown: CountedObjects, chosen: LabelsLayers) -> None:
        self._shown, again = shown, partial(shown.measure, self, self.plot)
        self._has_ended = True
        self.tools.attach(shown.layer, chosen.grid)
        self.follower.follow([shown.layer, *chosen.layers], again, optional=shown.regions.values())

    def _objects(self) -> CountedObjects:
        if self._shown is None:
            raise ValueError("there are no objects yet: press Count objects")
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


def _with_objects(settings: io.Settings, inputs: ImageLayers, workflow: Workflow) -> Workflow:
    """A workflow of Find, with the objects and measurements of `settings` on all channels of `inputs`."""
    whole = replace(
        workflow.settings,
        objects=settings.objects,
        measurements=settings.measurements,
        positive=settings.positive,
    )
    return workflow._replace(
        settings=inputs.for_files(whole),
        pattern=pattern_for(inputs.channels),
        bids=bids_suffixes(inputs.channels),
        reading=inputs.grid.reading,
    )
