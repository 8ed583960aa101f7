"""A folder of results, and its records of what each was made from.

A record is published before its outputs, and holds their fingerprints. So whenever a run is killed, each
output is absent, or whole and accounted for. A file that does not match its record is not ours to replace.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..io.atomic import discard, publish, staging
from ..io.settings import write_json
from ..io.sources import Source, fingerprint
from ..io.tables import stack_tables

RECORDS = ".napari-fcm"


@dataclass
class Record:
    """How one image's results were made.

    Attributes
    ----------
    key, name : str
        The source's.
    request, inputs : dict
        The options, and the fingerprints of the image and the mask.
    outputs : dict
        Each file's name and fingerprint.
    """

    key: str
    name: str
    request: dict[str, Any]
    inputs: dict[str, str | None]
    object_class: int | None
    outputs: dict[str, str]
    tables: dict[str, dict[str, list[Any]]]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ledger = folder / RECORDS / "summaries.txt"
        self.records = self._read_records()

    def _read_records(self) -> dict[str, Record]:
        records = {}
        for path in sorted((self.folder / RECORDS).glob("*.json")):
            try:
                record = Record(**json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                continue  # Its outputs are then unaccounted for, and so are neither trusted nor replaced.
            if all(Path(name).name == name != ".." for name in record.outputs):
                records[path.stem] = record
        return records

    def existing(self, names: Sequence[str] | Mapping[str, str]) -> list[str]:
        return [name for name in names if os.path.lexists(self.folder / name)]

    def assign_stems(self, sources: Sequence[Source]) -> dict[Source, str]:
        """A stem for each source's results, unique even where case is ignored, and the same on every run."""
        known = {record.key: stem for stem, record in self.records.items()}
        keys = {source.key for source in sources}
        # The stem of an image that is no longer at its path is free: it may be one of these, moved.
        taken = {stem.casefold() for key, stem in known.items() if key in keys or _still_there(key)}
        spellings = [list(_spellings(source)) for source in sources]
        claims = Counter(stem.casefold() for each in spellings for stem in set(each))
        stems = {}
        for source, each in zip(sources, spellings, strict=True):
            if source.key not in known:
                own = [stem for stem in each if claims[stem.casefold()] == 1]
                numbered = (f"{source.stem}_{number}" for number in count(1))
                free = (stem for group in (own, numbered) for stem in group if stem.casefold() not in taken)
                known[source.key] = next(free)
                taken.add(known[source.key].casefold())
            stems[source] = known[source.key]
        return stems

    def publish(self, stem: str, record: Record, drafts: Mapping[str, Path], stale: Sequence[str]) -> None:
        """Replace `stale` outputs with `drafts`, which are by final name and in one staging folder."""
        stage = next(iter(drafts.values())).parent
        record.outputs |= {name: fingerprint(draft) for name, draft in drafts.items()}
        for name in stale:
            discard(self.folder / name, stage)
        self.keep(stem, record)
        for name, draft in drafts.items():
            publish(draft, self.folder / name)

    def keep(self, stem: str, record: Record) -> None:
        """Save a record, if it says anything new: a result that stands may have an input that has moved."""
        if record != self.records.get(stem):
            (self.folder / RECORDS).mkdir(exist_ok=True)
            write_json(self.folder / RECORDS / f"{stem}.json", vars(record))
            self.records[stem] = record

    def tables(self) -> dict[str, dict[str, list[Any]]]:
        """The rows of every whole result in the folder, whichever run made it, by name of table."""
        parts: dict[str, list[dict[str, list[Any]]]] = {}
        for stem, record in self._read_records().items():
            if not any(name.startswith(f"{stem}_labels.") for name in self.existing(record.outputs)):
                continue  # The labels are published last.
            for name, table in record.tables.items():
                about = {"file": record.name, "result": stem, "method": record.request["method"]}
                rows = len(table["label"])
                parts.setdefault(name, []).append(
                    {key: [value] * rows for key, value in about.items()} | table
                )
        return {name: stack_tables(tables) for name, tables in parts.items()}

    def _is_own_summary(self, path: Path) -> bool:
        return (
            path.is_file() and self._ledger.exists() and fingerprint(path) in self._ledger.read_text().split()
        )

    def withdraw_summaries(self, keep: Callable[[Path], bool]) -> None:
        """Remove an earlier run's tables and settings, which would pass for this one's if it were killed."""
        for pattern in "measurements*.csv", "objects*.csv", "settings*.json":
            for path in self.folder.glob(pattern):
                if self._is_own_summary(path) and not keep(path):
                    path.unlink(missing_ok=True)

    def summarise(self, name: str, write: Callable[[Path], None], keep: Callable[[Path], bool]) -> Path:
        """Write a file about the whole batch. If the user has edited or put one there, take another name."""
        with staging(self.folder) as stage:
            draft, wanted = stage / "partial", self.folder / name
            write(draft)
            digest = fingerprint(draft)
            for number in count(1):
                path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
                if path.is_file() and fingerprint(path) == digest:
                    break
                if not os.path.lexists(path) or (self._is_own_summary(path) and not keep(path)):
                    with self._ledger.open("a") as ledger:
                        ledger.write(digest + "\n")
                    publish(draft, path)
                    break
        return path


def _still_there(key: str) -> bool:
    """Whether a source's key is still on disk. A DICOM series' key is its stem inside its folder."""
    path = Path(key)
    is_series = re.fullmatch(re.escape(path.parent.name) + r"(_series\d*(_\d+)?)?", path.name)
    return (path.parent if is_series else path).exists()


def _spellings(source: Source) -> Iterator[str]:
    """The stem, then with the extension, then with ever more of the folders above it."""
    yield source.stem
    kind = source.extension.replace(".", "_")
    yield source.stem + kind
    folders = [folder.name for folder in Path(source.key).parents if folder.name not in ("", source.stem)]
    for depth in range(1, min(len(folders), 3) + 1):
        yield "_".join([source.stem, *reversed(folders[:depth])])
        yield "_".join([source.stem, *reversed(folders[:depth])]) + kind
