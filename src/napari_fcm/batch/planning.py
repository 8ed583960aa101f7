"""Compares a folder of results with what is asked, to tell what is left to do."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import __version__
from ..engine import DEFAULT_METHOD
from ..engine.messages import Message, Remedy, counted
from ..io.fingerprints import agree, fingerprint
from ..io.settings import Settings
from ..io.sources import Source
from .derivatives import derivative_names
from .items import Item
from .naming import OF_OBJECTS, output_name
from .records import Record, stamps
from .results import Results

_ELSEWHERE = Remedy("out", "with another folder")
_REMEDIES = Remedy("overwrite", "to replace it"), _ELSEWHERE


@dataclass(frozen=True)
class Task:
    """What is left to do for one image.

    Attributes
    ----------
    record : Record
        The record to extend.
    wanted, missing : dict
        The names of all outputs that are asked for, and of those that must be written, by kind.
    stale : list of str
        The earlier outputs to remove.
    object_class : int, optional
        The class that the experiment's clearest images take for their objects.
    settings : Settings
        As they apply to this image, once it has been read.
    """

    stem: str
    record: Record
    wanted: dict[str, str]
    missing: dict[str, str]
    stale: list[str]
    object_class: int | None = None
    settings: Settings = field(default_factory=Settings)


class Planner:
    """`request` and `objects` are as in a `Record`. `kinds` are the outputs wanted.

    With `bids`, new results get the names of a BIDS derivative.
    """

    def __init__(
        self,
        results: Results,
        request: dict[str, Any],
        objects: dict[str, Any] | None,
        kinds: list[str],
        overwrite: bool,
        bids: bool,
    ) -> None:
        self._results, self._request, self._objects = results, request, objects
        self._kinds, self._overwrite, self._bids = kinds, overwrite, bids
        # A mask may serve every image, and a file may hold many.
        self._fingerprint = functools.lru_cache(maxsize=16)(fingerprint)
        self._stems_by_file: dict[str, list[str]] = {}  # Of the results that are not this run's.

    def begin(self, stems: Mapping[Item, str], companions: Mapping[str, bool]) -> None:
        """Look over the folder, and refuse before any work if an image has a result of other settings.

        `companions` says whether this run has a mask, and priors.
        """
        results, unfinished = self._results, False
        self._stems_by_file = {}
        for stem in results.records.keys() - stems.values():
            for file in _image_files(results.records[stem]):
                self._stems_by_file.setdefault(file, []).append(stem)
        for item, stem in stems.items():
            record = self._earlier(stem)
            present = results.existing(record.outputs if record else ())
            unfinished |= not set(self._wanted(item, stem).values()) <= set(present)
            if record and present and not self._overwrite:
                changes = _changes(record.request, self._request)
                for role, given in companions.items():
                    if given != bool(record.inputs[role]):
                        changes.append(f"{role} was {'not ' * given}given")
                if record.names.get("objects") in present and self._objects:
                    changes += _changes(record.objects or {}, self._objects)
                if changes:
                    problem = f"{results.folder} has a result for {item.name} made with other settings"
                    raise ValueError(Message(f"{problem} ({', '.join(changes)})", *_REMEDIES))
        unlike = [record for record in results.whole().values() if not _is_comparable(record)]
        if unlike and unfinished and not self._overwrite:
            problem = (
                f"{results.folder} has {counted(len(unlike), 'result')} of napari-fcm {unlike[0].release}, "
                f"and {__version__} gives other numbers"
            )
            raise ValueError(Message(problem, Remedy("overwrite", "to start again"), _ELSEWHERE))

    def _earlier(self, stem: str) -> Record | None:
        """The record of an earlier result. That of an image which has only ever failed is none."""
        record = self._results.records.get(stem)
        return record if record and record.outputs else None

    def _wanted(self, item: Item, stem: str) -> dict[str, str]:
        """An earlier result keeps its kind of names, unless it is of another release and is made again."""
        earlier, bids = self._earlier(stem), self._bids
        if earlier and (earlier.release == __version__ or not self._overwrite):
            bids = earlier.has_bids_names
        if bids:
            return derivative_names(item, stem, self._kinds)
        return {kind: output_name(stem, kind, item.first.result_extension) for kind in self._kinds}

    def plan(
        self, item: Item, stem: str, sources: Mapping[str, Sequence[Source]], object_class: int | None = None
    ) -> Task:
        """With an `object_class`, the objects are made again from that class."""
        results, wanted, earlier = self._results, self._wanted(item, stem), self._earlier(stem)
        files = {role: [path for each in own for path in each.files] for role, own in sources.items()}
        dates = {role: stamps(paths) for role, paths in files.items() if paths}  # Before they are read.
        inputs = {
            role: self._fingerprint(*paths, earlier=earlier and earlier.inputs[role]) if paths else None
            for role, paths in files.items()
        }
        record = Record(item.key, item.name, self._request, inputs, dates, self._objects)
        record.columns = dict(item.columns)
        present = results.existing(sorted({*wanted.values(), *(earlier.outputs if earlier else ())}))
        outputs = {name: earlier.outputs[name] for name in present if earlier and name in earlier.outputs}
        for name in present:
            if results.is_input(results.folder / name) and name not in outputs:
                raise ValueError(Message(f"its result would replace the input {name}", _ELSEWHERE))
            if name not in outputs:
                problem = f"{results.folder / name} exists, with no record that napari-fcm wrote it"
                raise FileExistsError(
                    Message(problem, Remedy("out", "with another folder, or move that file"))
                )

        # Nothing is added to another release's result: it stands as it is, or is made again.
        general = _objection(earlier, record, self._overwrite or not set(wanted.values()) <= set(present))
        of_objects = {name for kind, name in (earlier.names if earlier else {}).items() if kind in OF_OBJECTS}
        other_objects = earlier and self._objects and _changes(earlier.objects or {}, self._objects)
        stale = {}
        for name, digest in outputs.items():
            if general:
                stale[name] = general
            elif name in of_objects and other_objects:
                stale[name] = "was made with other settings for the objects"
            elif name in wanted.values():
                outputs[name] = fingerprint(results.folder / name, earlier=digest)
                if not agree(outputs[name], digest):
                    stale[name] = "has been changed since it was written"
        if wanted["labels"] in stale or wanted["labels"] not in present:
            for part in self._parts_of(record):
                why = f"is an earlier result for {part.name}, which this image includes"
                stale |= dict.fromkeys(results.existing(reversed(part.outputs)), why)
        for name, why in stale.items():
            if results.is_input(results.folder / name):
                raise ValueError(Message(f"its result would replace the input {name}", _ELSEWHERE))
            if not self._overwrite:
                raise FileExistsError(Message(f"{results.folder / name} {why}", *_REMEDIES))
        if object_class is not None:
            stale |= dict.fromkeys(of_objects & set(present), "")
        if "objects" in wanted and (wanted["objects"] in stale or wanted["objects"] not in present):
            # The image's own settings tell how its objects were made.
            stale |= dict.fromkeys({wanted["settings"]} & set(present), "")

        if earlier and not general:
            kept = {name: digest for name, digest in outputs.items() if name not in stale}
            record = replace(
                record,
                outputs=kept,
                names={kind: name for kind, name in earlier.names.items() if name in kept},
                tables=dict(earlier.tables),
                warnings=earlier.warnings,
                release=earlier.release,
                object_classes=earlier.object_classes,
                vote=earlier.vote,
            )
            if self._objects is None and of_objects & set(kept):
                record.objects = earlier.objects
            elif self._objects is None:
                record.tables = record.tables_without_objects()
            elif object_class is None and of_objects & set(kept) and len(earlier.object_classes) == 1:
                object_class = earlier.object_classes[0]  # Added outlines must be of the same objects.
        missing = {kind: name for kind, name in wanted.items() if name not in record.outputs}
        return Task(stem, record, wanted, missing, list(stale), object_class)

    def _parts_of(self, record: Record) -> list[Record]:
        """The results of an image's channels, planes or series, from before they were joined or parted."""
        files = _image_files(record)
        stems = {stem for file in files for stem in self._stems_by_file.get(file, ())}
        series = self._request.get("--series")

        def overlaps(other: Record) -> bool:
            chosen = series is not None and (
                other.series == f"#{series}" or other.name.endswith(f" [{series}]")
            )
            return _image_files(other) <= files and (chosen or other.series in ("", record.series))

        return list(filter(overlaps, map(self._results.records.__getitem__, sorted(stems))))


def _image_files(record: Record) -> set[str]:
    return set(map(os.path.normpath, record.files.get("image", ())))


def _objection(earlier: Record | None, record: Record, redo: bool) -> str:
    """Why no earlier output can stand as part of this result, or ""."""
    if earlier is None:
        return ""
    if _changes(earlier.request, record.request):
        return "was made with other settings"
    for role, digest in record.inputs.items():
        if not agree(earlier.inputs[role], digest):
            return f"was made from another {role.removesuffix('s')}, or another version of it"
    return f"was made by napari-fcm {earlier.release}" if redo and earlier.release != __version__ else ""


def _changes(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The options that differ, in words. One that only one side has comes with another method or release."""
    changed = [name for name in now if earlier.get(name, now[name]) != now[name]]
    return [f"{name.lstrip('-')} was {earlier[name]}, now {now[name]}" for name in changed]


def _is_comparable(record: Record) -> bool:
    """A published method's labels are the same in every release. Nothing else need be."""
    is_published = record.request["method"] != DEFAULT_METHOD and not record.request["--model"]
    return record.release == __version__ or (is_published and record.objects is None)
