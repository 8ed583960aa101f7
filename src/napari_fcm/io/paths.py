"""One spelling for each path, however it was typed."""

import functools
import os
import re
import unicodedata
from pathlib import Path


def composed(text: str) -> str:
    """macOS stores é as an e and an accent, while keyboards type it as one letter. This gives one letter."""
    return unicodedata.normalize("NFC", text)


def real_path(path: Path) -> Path:
    """The absolute path without links, spelled as it is on the disk.

    macOS opens ``Plate`` when ``plate`` is asked for, and `Path.resolve` does not correct the spelling there.
    """
    return _as_stored(path.resolve())


def _as_stored(path: Path) -> Path:
    return _as_stored(path.parent) / _stored_name(path) if path.name else path


def _stored_name(path: Path) -> str:
    try:
        names = _names_in(path.parent, path.parent.stat().st_mtime_ns).get(_folded(path.name), [])
        return names[0] if len(names) == 1 and names != [path.name] and path.exists() else path.name
    except OSError:  # The folder is not there, or may not be listed.
        return path.name


@functools.lru_cache(maxsize=64)
def _names_in(folder: Path, changed: int) -> dict[str, list[str]]:
    """A folder's names by their folded form. `changed` renews the cache when the folder changes."""
    names: dict[str, list[str]] = {}
    for name in os.listdir(folder):  # noqa: PTH208
        names.setdefault(_folded(name), []).append(name)
    return names


def _folded(name: str) -> str:
    return composed(name).casefold()


def natural(text: str) -> list[str | int]:
    """A key that sorts c2 before c10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]
