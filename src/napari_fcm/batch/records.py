"""The record of what one image's results were made from, as it is stored beside them."""

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import __version__
from ..io.atomic import version_of
from ..io.fingerprints import is_unchanged
from ..io.migration import migrate
from ..io.settings import Settings, read_settings
from .naming import DEVICE

RECORDS = ".napari-fcm"
VERSION = 3

Columns = dict[str, list[Any]]


class LaterRecordError(ValueError):
    """A record that only a later release can read."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"{folder} has results of a later napari-fcm: upgrade it")


@dataclass
class Record:
    """How one image's results were made, or why it has none.

    Attributes
    ----------
    key, name : str
        The image's.
    request : dict
        The options that its labels depend on.
    inputs : dict
        The fingerprints of the image, the mask and the priors, by role.
    files : dict
        For each role, the paths that were fingerprinted, each with its size and date.
    objects : dict or None
        The options that its objects and their measurements depend on.
    outputs : dict
        Each file's path within the folder of results, and its fingerprint.
    names : dict
        Those paths by kind of output.
    vote : tuple, optional
        The class that this image alone would take for its objects, and how clearly, from 0 to 1.
    error : str
        Why the latest run on this image failed. Its earlier results, if any, then stay out of the tables.
    columns : dict
        What the image's path says about it.
    """

    key: str
    name: str
    request: dict[str, Any]
    inputs: dict[str, str | None]
    files: dict[str, dict[str, list[int] | None]] = field(default_factory=dict)
    objects: dict[str, Any] | None = None
    object_classes: list[int] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Columns] = field(default_factory=dict)
    columns: dict[str, str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    vote: tuple[int, float] | None = None
    error: str = ""
    release: str = __version__
    version: int = VERSION

    def is_in_place(self) -> bool:
        """Whether its image is still on disk. A DICOM series' key is its stem inside its folder."""
        path = Path(self.key)
        is_series = re.fullmatch(re.escape(path.parent.name) + r"(_series\d*(_\d+)?)?", path.name)
        places = [path.parent if is_series else path, *map(Path, self.files.get("image", ()))]
        return any(place.exists() for place in places)

    @property
    def has_bids_names(self) -> bool:
        return any("/" in name for name in self.outputs)

    @property
    def series(self) -> str:
        """Which of its file's images it is of, as the end of its key, if the file was taken apart."""
        return match[0] if (match := re.search(r"#\d+$", self.key)) else ""

    def tables_without_objects(self) -> dict[str, Columns]:
        counted = {
            k: v
            for k, v in self.tables["images"].items()
            if not k.startswith(("objects", "removed_", "filled_"))
        }
        return {"measurements": self.tables["measurements"], "images": counted}

    def changed_input(self) -> str:
        """The role of an input that is still at its path but is no longer what was read, or ""."""
        for role, files in self.files.items():
            now = stamps(map(Path, files))
            if now != files and None not in now.values():
                with contextlib.suppress(OSError):
                    if not is_unchanged(self.inputs[role], *map(Path, files)):
                        return role
        return ""


def stamps(paths: Iterable[Path]) -> dict[str, list[int] | None]:
    """Each path's size and date, which spare reading it again. A folder's own say nothing of its content."""
    found: dict[str, list[int] | None] = {}
    for path in paths:
        try:
            status = path.stat()
            newest = max(each.stat().st_mtime_ns for each in [path, *path.rglob("*")]) if path.is_dir() else 0
            found[str(path.absolute())] = [status.st_size, newest or status.st_mtime_ns]
        except OSError:
            found[str(path.absolute())] = None
    return found


def labels_identity(settings: Settings) -> dict[str, Any]:
    """What the labels and their table depend on, as it would come back from a record."""
    document = settings.document()
    return {
        **({"method": settings.model.method} if settings.model else {}),
        **document["parameters"],
        "--brain": settings.brain,
        "--channel": list(map(str, settings.some_channels)) or None,
        "--channel-names": document.get("channel_names"),
        "--model": _model_digest(document["model"]) if settings.model else None,
    }


def _model_digest(document: Mapping[str, Any]) -> str:
    # A number is the same whether a file spells it 2 or 2.0, and 0 or -0.0.
    spelled = json.loads(json.dumps(document), parse_int=float, parse_float=lambda text: float(text) + 0)
    return hashlib.sha256(json.dumps(spelled, sort_keys=True).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=1)
def _migrated_digest(settings: Path, version: tuple[int, ...]) -> dict[str, str]:
    """A model's digest changes with its format. This maps that of a saved model to today's."""
    model = json.loads(settings.read_bytes())["model"]
    return {_model_digest(model): labels_identity(read_settings(settings))["--model"]}


def objects_identity(settings: Settings) -> dict[str, Any] | None:
    document = settings.document()
    return None if settings.objects is None else document["objects"] | document["measurements"]


def read_record(path: Path) -> Record | None:
    """None for a damaged record. Its outputs are then unaccounted for: neither trusted nor replaced."""
    try:
        stored = json.loads(path.read_bytes())
        if stored.get("version", 1) > VERSION:
            raise LaterRecordError(path.parent.parent)
        record = Record(**stored) if "version" in stored else _from_version_1(stored)
        if stored.get("version", 1) < 3:
            record.names, record.version = _names_by_kind(record.outputs), VERSION
            # The folder's settings may have no model, or another.
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
                saved, digest = path.parent.parent / "settings.json", record.request["--model"]
                record.request["--model"] = digest and _migrated_digest(saved, version_of(saved))[digest]
        record.vote = record.vote and (record.vote[0], record.vote[1])  # JSON has only lists.
    except LaterRecordError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError, FileNotFoundError):
        return None
    paths = list(map(Path, record.outputs))
    return None if any(each.anchor or not each.parts or ".." in each.parts for each in paths) else record


def hidden_name(stem: str) -> str:
    """What the files about a result are called within `RECORDS`. Windows forbids such names as con.json."""
    return "~" * bool(DEVICE.fullmatch(stem.lstrip("~"))) + stem


def record_paths(folder: Path) -> dict[str, Path]:
    """The files of a folder's records, by stem."""
    paths = sorted((folder / RECORDS).glob("*.json"))  # A name with ~ comes last, and so counts.
    return {p.stem.removeprefix("~") if DEVICE.fullmatch(p.stem.lstrip("~")) else p.stem: p for p in paths}


def read_records(folder: Path) -> dict[str, Record]:
    """The records of a folder of results, by stem."""
    found = {stem: read_record(path) for stem, path in record_paths(folder).items()}
    return {stem: record for stem, record in found.items() if record}


def recorded_outputs(folder: Path) -> dict[Path, tuple[str, str, Record]]:
    """The results that batches wrote in `folder`, each with its stem, its kind and its record.

    Those of a BIDS derivative lie up to three folders below their records.
    """
    folder = folder.resolve()
    return {
        top / name: (stem, kind, record)
        for top in (folder, *folder.parents[: 3 * (folder.name == "anat")])
        for stem, record in read_records(top).items()
        for kind, name in record.names.items()
    }


def _names_by_kind(outputs: Iterable[str]) -> dict[str, str]:
    """Before version 3, only an output's name told its kind."""
    return {
        "geojson" if name.endswith(".geojson") else name.rpartition("_")[2].partition(".")[0]: name
        for name in outputs
    }


def _from_version_1(stored: Mapping[str, Any]) -> Record:
    """Release 0.1.0 wrote no version. Its warnings are only in the image's own settings file."""
    options = {name: value for name, value in stored["request"].items() if name.startswith("--")}
    parameters, notes = migrate({k: v for k, v in stored["request"].items() if k not in options})
    tables = dict(stored["tables"])
    objects = None
    if "objects" in tables:
        objects = {"classes": stored["object_class"] and [stored["object_class"]]}
    settings = Settings(parameters, objects=objects).checked()
    frames = sorted(set(tables["measurements"]["frame"]))
    tables["images"] = {"frame": frames}
    if objects:
        tables["images"]["objects"] = list(map(tables["objects"]["frame"].count, frames))
    is_one_file = not stored["key"].lower().endswith(".nhdr")
    return Record(
        stored["key"],
        stored["name"],
        labels_identity(settings) | options,
        {**stored["inputs"], "priors": None},
        {"image": {stored["key"]: None}} if is_one_file else {},
        objects_identity(settings),
        outputs=stored["outputs"],
        tables=tables,
        warnings=list(notes),
        release="0.1.0",
    )
