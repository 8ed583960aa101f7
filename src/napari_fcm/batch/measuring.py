"""Measures label images that were edited, or made by another program."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import engine
from ..engine.image import Image
from ..engine.messages import Message, Remedy
from ..engine.types import Labels
from ..io.atomic import staging
from ..io.fingerprints import is_unchanged
from ..io.grids import read_labels
from ..io.image import CHANNELS, ImageFile
from ..io.settings import Settings
from ..io.sources import Source, find_sources
from ..io.tables import Part, join_parts
from .companions import Companions
from .errors import explain
from .inputs import Inputs
from .items import Item
from .ledger import Ledger
from .log import Say
from .naming import OUTPUTS, output_name
from .outputs import write_objects
from .positives import find_cut
from .reading import Reading, labels_on, mask_on, size_notes
from .records import Record, read_records, recorded_outputs
from .selection import Selection
from .steps import HINTS, find_objects
from .tables import changes_in_words, class_table, object_table, removed_in_words

# What this program, Cellpose, BIDS and people add to an image's name.
_ENDING = re.compile(r"[_-](objects|labels?|cp_masks|masks?|d?seg)$")


def image_stem(stem: str) -> str:
    return _ENDING.sub("", stem)


def find_labels(paths: Sequence[Path], objects: bool, ignore: Sequence[Companions] = ()) -> list[Source]:
    """The label images that `paths` name or hold, without the images and other outputs beside them.

    Of an image's classes and its objects, one is taken.
    """
    found = find_sources(paths, ignore=lambda path: any(each.is_one(path) for each in ignore))[0]
    found += [  # The results in a BIDS derivative lie in subfolders.
        Source.of(path / name, ".nii.gz")
        for path in paths
        for record in read_records(path).values()
        for kind, name in record.names.items()
        if record.has_bids_names and kind in ("labels", "objects") and (path / name).exists()
    ]
    outputs_in = functools.cache(recorded_outputs)
    for index, source in enumerate(found):  # Whatever a result is called, it goes by its stem and its kind.
        folder, name = source.paths[0].parent, source.paths[0].name
        if known := outputs_in(folder).get(folder.resolve() / name):
            found[index] = replace(source, stem=f"{known[0]}_{known[1]}")
    stems = {(source.paths[0].parent, source.stem) for source in found}
    originals = {(folder, image_stem(stem)) for folder, stem in stems if _ENDING.search(stem)}
    loser, winner = ("_labels", "_objects") if objects else ("_objects", "_labels")

    def is_wanted(source: Source) -> bool:
        folder, stem = source.paths[0].parent, source.stem
        yields = stem.endswith(loser) and (folder, stem.removesuffix(loser) + winner) in stems
        is_other = yields or (folder, stem) in originals or stem.endswith(tuple(f"_{k}" for k in OUTPUTS))
        return not is_other or not set(source.files).isdisjoint(paths)

    if not (sources := list(filter(is_wanted, found))):
        raise ValueError(f"there is no image in {', '.join(map(str, paths))}")
    return sources


def read_alone(source: Source, axes: str | None) -> ImageFile:
    """Labels that come without their image."""
    labels = read_labels(source.paths)
    if axes:
        labels = labels.with_axes(axes)
    if labels.axes != labels.label_axes:  # Labels have no channels, whatever the file calls its planes.
        labels = labels.with_axes("".join("T" if letter in CHANNELS else letter for letter in labels.axes))
    return labels


class LabelFiles:
    """Label images, each with its image. They are split first if `settings` ask for objects."""

    def __init__(
        self,
        labels: Sequence[Path],
        image: Path | None,
        settings: Settings,
        select: Selection,
        reading: Reading,
        classes: bool,
        mask: Path | bool | None = None,
    ) -> None:
        self._masks = Companions(mask, "mask") if isinstance(mask, Path) else None
        self._unmasked = mask is False or classes  # The classes are 0 outside their mask.
        objects = not classes and settings.objects is None
        self._sources = find_labels(labels, objects, list(filter(None, [self._masks])))
        self._reading, self._classes, self._image = reading, classes, image
        # Nothing is segmented, so of the method's parameters only the hints about the objects matter.
        hints = {name: settings.parameters[name] for name in HINTS if settings.parameters.get(name)}
        self._settings = replace(settings, parameters=hints, model=None).checked()
        if settings.objects is None:
            self._settings = replace(self._settings, channels=())
        read = [*self._sources, *(self._masks.sources if self._masks else ())]
        self.files = {path for source in read for path in source.paths if path.exists()}
        self._inputs = (
            Inputs([image], select, reading, False, passed_over=list(self.files)) if image else None
        )
        self.files |= self._inputs.files if self._inputs else set()
        self._by_name: dict[str, list[Item]] = {}
        for item in self._inputs.items if self._inputs else ():
            for name in {item.key, *item.stems}:
                self._by_name.setdefault(name, []).append(item)

        @functools.cache
        def records_in(folder: Path) -> dict[str, Record]:
            return {stem: record for stem, _, record in recorded_outputs(folder).values()}

        self._records = {  # Those of a batch's own labels.
            source: record
            for source in self._sources
            if (record := records_in(source.paths[0].parent).get(image_stem(source.stem)))
        }
        self._made_from = {source: record.key for source, record in self._records.items()}

    def exports(self, folder: Path, kinds: Sequence[str]) -> dict[Source, dict[str, Path]]:
        """Where each label image's ROIs or GeoJSON will go. Files that are the user's own are refused."""
        stems = [source.stem.removesuffix("_objects") for source in self._sources]
        if kinds and len(set(map(str.casefold, stems))) < len(stems):
            raise ValueError("several label images have one name, and so would their outlines")
        exports = {
            source: {kind: folder / output_name(stem, kind, "") for kind in kinds}
            for source, stem in zip(self._sources, stems, strict=True)
        }
        written = {path.name: r.outputs[r.names[k]] for path, (_, k, r) in recorded_outputs(folder).items()}
        for path in (path for own in exports.values() for path in own.values() if path.exists()):
            if not Ledger(folder).is_own(path.name) and not is_unchanged(written.get(path.name), path):
                problem = f"{path} has been edited, or there is no record that napari-fcm wrote it"
                raise FileExistsError(Message(problem, Remedy("out", "in another folder, or move that file")))
        return exports

    def run(self, exports: Mapping[Source, dict[str, Path]], say: Say) -> tuple[dict[str, list[Any]], int]:
        """One table of all, and the number of files that failed."""
        parts = []
        for source in self._sources:
            try:
                parts.append(self._measure_and_export(source, exports[source], say))
            except Exception as error:  # As in a batch, one bad file does not stop the others.
                say("error", explain(error).about(f"Error: {source.name}"))
        failed = len(self._sources) - len(parts)
        if self._settings.positive and parts and not self._classes:
            try:
                cut = find_cut(self._settings.positive, [part.table for part in parts])
            except ValueError as error:  # The table is still of use.
                say("error", explain(error).about("Error"))
                return join_parts(parts), failed + 1
            parts = [p._replace(table=cut.mark(p.table)) if cut.column in p.table else p for p in parts]
            say("info", cut.in_words([part.table for part in parts]))
        return join_parts(parts), failed

    def _measure_and_export(self, source: Source, exports: dict[str, Path], say: Say) -> Part:
        if not exports:
            return self._measure(source, {}, say)
        folder = next(iter(exports.values())).parent
        with staging(folder) as stage:
            part = self._measure(source, {kind: stage / path.name for kind, path in exports.items()}, say)
            for path in exports.values():
                Ledger(folder).publish(stage / path.name, path.name)
        return part

    def _measure(self, source: Source, exports: dict[str, Path], say: Say) -> Part:
        def warn(note: str) -> None:
            say("warning", Message.of(note).about(source.name))

        about, columns, settings = {"file": source.name}, {}, self._settings
        if self._inputs is None:
            grid = read_alone(source, self._reading.axes)
            if self._reading.spacing:
                grid = grid.with_spacing(self._reading.spacing, self._reading.unit)
            for note in size_notes(grid):
                warn(note)
            labels = grid.data
            image = Image(None, grid.axes, grid.spacing, times=grid.frame_times, unit=grid.unit)
        else:
            item = self._item(source, self._inputs.items)
            image, _ = self._inputs.load(item, settings)
            for note in image.source.notes:
                say("warning", Message.of(note).about(item.name))
            grid, columns = image.source, dict(item.columns)
            labels, about["image"] = labels_on(grid, source, "file"), item.name
            if image.spacing is None and (own := read_alone(source, None)).axes == grid.label_axes:
                image = replace(image, spacing=own.spacing, unit=own.unit)
        if mask := self._mask_of(source):
            image = replace(image, mask=mask_on(grid, mask, warn))
        if self._classes:
            table = class_table(image, labels)
        elif settings.objects is None:
            table = object_table(image, labels, settings)
            _refuse_mask(labels, table)
            record = self._records.get(source)
            removed = record and removed_in_words(record.tables["images"] | {"removed_specks": 0})
            if removed and any(name.startswith(("cell_", "ring_")) for name in table):
                problem = f"filters removed objects from it ({removed}), so their neighbours' cells and rings"
                from_classes = Remedy("split", "and the batch's settings, to start from its classes")
                warn(Message(f"{problem} may be too large", from_classes))
            write_objects(labels, table, grid, exports)
        else:
            values = engine.measure_classes(labels, axes=grid.label_axes)["label"].tolist()
            if not settings.objects["classes"] and len(set(values)) == 1:  # A binary mask.
                settings = replace(settings, objects={**settings.objects, "classes": values[:1]})
            found = find_objects(image, labels, settings)
            table = found.table
            for note in found.warnings:
                warn(note)
            if changes := changes_in_words(found.removed):
                say("info", f"{source.name}: {changes}")
            write_objects(found.labels, table, grid, exports)
        return Part(about, columns, {name: column.tolist() for name, column in table.items()}, {})

    def _mask_of(self, source: Source) -> Source | None:
        """The mask that was given, or else the one that a batch made these labels with."""
        if self._masks:
            return self._masks.of([source], [image_stem(source.stem)])
        record = self._records.get(source)
        if self._unmasked or not (self._settings.masked or (record and record.inputs["mask"])):
            return None
        paths = list(map(Path, record.files.get("mask", ()))) if record else []
        if record and paths and all(map(Path.exists, paths)) and is_unchanged(record.inputs["mask"], *paths):
            return find_sources(paths)[0][0]
        remedies = Remedy("mask"), Remedy("no_mask", "to go without")
        raise ValueError(Message("it was made with a mask, which is not where it was", *remedies))

    def _item(self, source: Source, items: Sequence[Item]) -> Item:
        """The image that a batch made these labels from, or else the one that they are named after."""
        stem, made_from = image_stem(source.stem), self._made_from.get(source, "")
        named = (self._by_name.get(name) for name in (made_from, source.stem, stem))
        is_given = len(items) == 1 and self._image is not None and items[0].first.is_at(self._image)
        if not (found := items if is_given else next(filter(None, named), None)):
            raise ValueError(f"{self._image} has no image named {stem}")
        if len(found) > 1:
            raise ValueError(f"{found[0].name} and {found[1].name} could each be its image")
        # Labels may be measured in another stain's files, but not in an image that has its own.
        if made_from not in ("", found[0].key) and found[0].key in self._made_from.values():
            raise ValueError(f"it was made from {made_from}, and {found[0].name} has labels of its own")
        return found[0]


def _refuse_mask(labels: Labels, table: Mapping[str, np.ndarray]) -> None:
    """One label on many separate pieces is a mask, and nobody wants it measured as one object."""
    if len(set(table["label"].tolist())) == 1 and isinstance(labels, np.ndarray):
        from scipy import ndimage

        pieces = ndimage.label(labels, np.ones((3,) * labels.ndim))[1]
        if pieces > len(table["label"]):
            remedies = Remedy("split", "to measure each"), Remedy("classes", "to measure all together")
            raise ValueError(Message(f"its one label lies in {pieces} pieces", *remedies))
