"""The list of the tables and pages that were written into a folder. Only those are replaced or removed."""

import contextlib
import json
import os
from collections.abc import Callable, Collection
from itertools import count
from pathlib import Path

from ..io.atomic import atomic, publish, staging
from ..io.fingerprints import fingerprint
from .records import RECORDS, LaterRecordError

VERSION = 1
# Releases before 0.3 listed only contents, and no names. Those vouch for a file under these names alone.
_USUAL_NAMES = ("measurements.csv", "objects.csv", "images.csv", "settings.json", "report.html")


class Ledger:
    """Change it only under the folder's lock. `is_input` tells the files that must never be replaced."""

    def __init__(self, folder: Path, is_input: Callable[[Path], bool] = lambda path: False) -> None:
        self._folder, self._is_input = folder, is_input
        self._path = folder / RECORDS / "written.ledger"

    def _read(self) -> dict[str, list[str]]:
        """Each name, with the contents that were last written under it."""
        try:
            stored = json.loads(self._path.read_bytes())
            version, files = stored["version"], dict(stored["files"])
        except (FileNotFoundError, ValueError, TypeError, KeyError):  # Then no file counts as ours.
            earlier = self._path.with_name("summaries.txt")
            digests = earlier.read_text("ascii", "replace").split() if earlier.exists() else []
            return dict.fromkeys(_USUAL_NAMES, digests) if digests else {}
        if version != VERSION:
            raise LaterRecordError(self._folder)
        return {name: digests for name, digests in files.items() if Path(name).name == name}

    def _save(self, files: dict[str, list[str]]) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with atomic(self._path) as draft:
            draft.write_text(json.dumps({"version": VERSION, "files": files}), "ascii")

    def is_own(self, name: str) -> bool:
        """Whether the file of this name was written here, and has not been edited since."""
        path = self._folder / name
        return path.is_file() and fingerprint(path) in self._read().get(name, ()) and not self._is_input(path)

    def publish(self, draft: Path, name: str) -> None:
        """Record a file, then move it into place. After a kill in between, the earlier one is still ours."""
        path = self._folder / name
        earlier = [fingerprint(path)] if self.is_own(name) else []
        self._save(self._read() | {name: [*earlier, fingerprint(draft)]})
        publish(draft, path)

    def write(self, name: str, write: Callable[[Path], object]) -> tuple[Path, str]:
        """Write a file under `name`, or under a numbered name if that is not ours to replace.

        Returns the path, and why it is not `name` if it is not.
        """
        with staging(self._folder) as stage:
            draft, wanted, why = stage / "partial", self._folder / name, ""
            write(draft)
            digest = fingerprint(draft)
            for number in count(1):
                path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
                taken = os.path.lexists(path)
                try:
                    if path.is_file() and fingerprint(path) == digest:
                        break
                    if not taken or self.is_own(path.name):
                        self.publish(draft, path.name)
                        break
                    why = why or "has been edited, or is not a result"
                except OSError:  # Windows neither replaces nor removes a file that Excel has open.
                    if not taken:
                        raise
                    why = why or "is open in another program, or read-only"
        return path, why

    def withdraw(self, patterns: Collection[str], keep: Collection[Path] = ()) -> None:
        """Remove our own files whose names match, unless someone has edited them or holds them open."""
        files = self._read()
        for name in list(files):
            path = self._folder / name
            if path not in keep and any(map(path.match, patterns)):
                with contextlib.suppress(OSError):
                    if self.is_own(name):
                        path.unlink()
                    del files[name]
        if files != self._read():
            self._save(files)
