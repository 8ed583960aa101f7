"""A folder of results, which several runs may share.

A record is published before its outputs, and holds their fingerprints. So whenever a run is killed, each
output is absent, or whole and accounted for. A file that no record names is never replaced, and one that was
edited is never removed.

A run claims its images' stems before it starts, and holds a lock on the claim for as long as it lives. What
concerns the whole folder, the claims and the summaries, changes only under the folder's lock.
"""

import contextlib
import json
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from .. import __version__
from ..engine.messages import Message, Remedy
from ..io.atomic import discard, publish, staging, sweep, version_of
from ..io.fingerprints import fingerprint, is_unchanged
from ..io.paths import real_path
from .items import Item
from .ledger import Ledger
from .naming import assign_stems
from .records import RECORDS, Record, hidden_name, read_record, record_paths

_SUMMARIES = ("measurements*.csv", "objects*.csv", "images*.csv", "settings*.json", "report*.html")
_EDITED = "edited"  # The subfolder that receives results which the user has edited, when they are replaced.


class Results:
    """`is_input` tells the files that must never be replaced."""

    def __init__(self, folder: Path, is_input: Callable[[Path], bool]) -> None:
        self.folder, self.is_input = folder, is_input
        self.records: dict[str, Record] = {}
        self._hidden = folder / RECORDS
        self.ledger = Ledger(folder, is_input)
        self._read_at: dict[str, tuple[int, ...]] = {}
        self._withdrawn = False
        self._removing = threading.Lock()

    def locked(self) -> FileLock:
        return FileLock(self._hidden / "folder.lock")

    def refresh(self) -> None:
        """Read the records that other runs have written or changed."""
        records = {}
        for stem, path in record_paths(self.folder).items():
            is_known = self._read_at.get(stem) == (stamp := version_of(path))
            if record := self.records.get(stem) if is_known else read_record(path):
                records[stem], self._read_at[stem] = record, stamp
        self.records = records

    def existing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if os.path.lexists(self.folder / name)]

    def whole(self) -> dict[str, Record]:
        """The records of the results that have their labels, which are published last."""
        return {
            stem: record
            for stem, record in sorted(self.records.items())
            if "labels" in record.names and self.existing([record.names["labels"]])
        }

    @contextlib.contextmanager
    def claiming(self, items: Sequence[Item]) -> Iterator[dict[Item, str]]:
        """Give each image a stem that no other run will take. Refuse if one is at work on any of them."""
        self._hidden.mkdir(parents=True, exist_ok=True)
        claim = self._hidden / f"{uuid.uuid4().hex}.claim"
        alive = FileLock(claim.with_suffix(".lock"))
        try:
            with self.locked():
                claimed = self._live_claims()
                if busy := [item for item in items if item.key in claimed]:
                    problem = f"another run is writing the result of {busy[0].name} into {self.folder}"
                    raise FileExistsError(Message(problem, Remedy("out", "with another folder, or wait")))
                self.refresh()
                self._follow(items)
                taken = {stem.casefold() for stem in claimed.values()}
                known = {r.key: stem for stem, r in self.records.items() if stem.casefold() not in taken}
                held = {record.key for record in self.records.values() if record.is_in_place()}
                stems = assign_stems(items, known | claimed, held | set(claimed))
                alive.acquire()
                claim.write_text(json.dumps({item.key: stem for item, stem in stems.items()}), "ascii")
            sweep(self.folder)
            yield stems
        finally:
            with self.locked():
                alive.release()
                _remove(claim, claim.with_suffix(".lock"))

    def _follow(self, items: Sequence[Item]) -> None:
        """Give images their own records, if they were moved or copied together with this folder."""
        folder, keys = real_path(self.folder), {item.key for item in items}
        for stem, record in self.records.items():  # Earlier releases stored a path as it was typed.
            if record.release != __version__ and (key := str(real_path(Path(record.key)))) in keys:
                self.records[stem] = replace(record, key=key)
        known = {record.key for record in self.records.values()}
        others = {stem: record for stem, record in self.records.items() if record.key not in keys}
        for key in sorted(keys - known):
            project = next((each for each in Path(key).parents if folder.is_relative_to(each)), None)
            if project is None:  # On another drive.
                continue
            tail, found = os.sep + str(Path(key).relative_to(project)), []
            for stem in (stem for stem, record in others.items() if record.key.endswith(tail)):
                origin = Path(others[stem].key.removesuffix(tail) + os.sep, folder.relative_to(project))
                is_copy = origin != folder and os.path.lexists(origin / RECORDS / f"{hidden_name(stem)}.json")
                found += [stem] * (is_copy or not others[stem].is_in_place())
            if len(found) == 1:
                self.records[found[0]] = replace(others.pop(found[0]), key=key)

    def _live_claims(self) -> dict[str, str]:
        claimed: dict[str, str] = {}
        for claim in self._hidden.glob("*.claim"):
            try:
                with FileLock(claim.with_suffix(".lock"), timeout=0):
                    pass
            except Timeout:
                claimed |= json.loads(claim.read_bytes())
            else:  # Its run was killed.
                _remove(claim, claim.with_suffix(".lock"))
        return claimed

    def publish(
        self, stem: str, record: Record, drafts: Mapping[str, Path], stale: Sequence[str], preview: str | None
    ) -> list[Path]:
        """Replace `stale` outputs with `drafts`, which are by final name and in one staging folder.

        A stale output that the user has edited is moved, not removed. Returns where those went.
        """
        stage = next(iter(drafts.values())).parent
        record.outputs |= {name: fingerprint(draft) for name, draft in drafts.items()}
        if not self._withdrawn:  # An earlier run's tables would pass for this one's if it were killed.
            with self.locked():
                self.withdraw_summaries()
            self._withdrawn = True
        edited = []
        with self._removing:  # Two images can replace one earlier result, as two series of one file do.
            for name in stale:
                if self._is_as_written(stem, name):
                    discard(self.folder / name, stage)
                else:
                    edited.append(self._set_aside(self.folder / name))
        if preview is not None:
            (stage / "preview").write_text(preview, "ascii")
            (stage / "preview").replace(self._hidden / f"{hidden_name(stem)}.preview")
        self._save(stem, record, stage)
        for name, draft in drafts.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            publish(draft, self.folder / name)
        return edited

    def _is_as_written(self, stem: str, name: str) -> bool:
        own = self.records.get(stem)
        owners = [own] if own and name in own.outputs else list(self.records.values())
        path = self.folder / name
        return not os.path.lexists(path) or any(
            is_unchanged(each.outputs[name], path) for each in owners if name in each.outputs
        )

    def _set_aside(self, path: Path) -> Path:
        places = (self.folder / (_EDITED + f"-{number}" * (number > 1)) / path.name for number in count(1))
        place = next(each for each in places if not os.path.lexists(each) and not each.parent.is_file())
        place.parent.mkdir(exist_ok=True)
        return path.rename(place)

    def fail(self, stem: str, item: Item, why: str) -> Record:
        """Record why an image has no result, so that the tables of later runs still say it."""
        earlier = self.records.get(stem) or Record(item.key, item.name, {}, {})
        record = replace(earlier, key=item.key, name=item.name, columns=dict(item.columns), error=why)
        with contextlib.suppress(OSError):  # The disk may be full. This run reports the failure all the same.
            self.keep(stem, record)
        return record

    def keep(self, stem: str, record: Record) -> None:
        """Save a record, if it says anything new: a result that stands may have an input that has moved."""
        if record != self.records.get(stem):
            with staging(self.folder) as stage:
                self._save(stem, record, stage)

    def _save(self, stem: str, record: Record, stage: Path) -> None:
        path = self._hidden / f"{hidden_name(stem)}.json"
        (stage / "record").write_text(json.dumps(vars(record), separators=(",", ":")), "ascii")
        publish(stage / "record", path)
        self.records[stem], self._read_at[stem] = record, version_of(path)

    def preview(self, stem: str) -> str:
        """The picture that `publish` was given, or "" for a result of a release that drew none."""
        try:
            return (self._hidden / f"{hidden_name(stem)}.preview").read_text("ascii")
        except (OSError, ValueError):
            return ""

    def withdraw_summaries(self, keep: Sequence[Path] = ()) -> None:
        """Remove the tables, settings and page that runs wrote, if nobody has edited them."""
        self.ledger.withdraw(_SUMMARIES, keep)


def _remove(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()
