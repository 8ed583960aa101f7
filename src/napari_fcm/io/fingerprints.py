"""Tells whether a file or a folder still has the content that it had, even after it was copied."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

#: A larger file, like a folder, is read again only when its size or its date has changed.
_ALWAYS_READ = 2**28
_LEFT_BY_FILE_MANAGERS = (".DS_Store", "._", "Thumbs.db", "desktop.ini")


def fingerprint(*paths: Path, earlier: str | None = None) -> str:
    """A digest of the files' content. Compare two of them with `agree`.

    For folders and large files, a digest of the sizes and dates comes first, and a plus sign. If that part is
    the same in `earlier`, the files are not read.
    """
    quick = hashlib.sha256()
    for path in paths:
        if _is_small(path):
            quick.update(_digest(path))
            continue
        for file in _files(path):
            status = file.stat()
            quick.update(os.fsencode(f"{file.relative_to(path)} {status.st_size} {status.st_mtime_ns}\n"))
    if all(map(_is_small, paths)):
        return quick.hexdigest()
    if earlier and earlier.startswith(f"{quick.hexdigest()}+"):
        return earlier
    content = hashlib.sha256()
    for path in paths:
        for name, file in sorted((file.relative_to(path).as_posix(), file) for file in _files(path)):
            content.update(os.fsencode(name) + _digest(file))
    return f"{quick.hexdigest()}+{content.hexdigest()}"


def agree(one: str | None, other: str | None) -> bool:
    """Whether two fingerprints are of the same content. Releases before 0.3 stored only the first part."""
    return one == other or not set((one or "").split("+")).isdisjoint((other or "").split("+"))


def is_unchanged(earlier: str | None, *paths: Path) -> bool:
    return agree(earlier, fingerprint(*paths, earlier=earlier))


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _ALWAYS_READ


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield from filter(Path.is_file, [path])
        return
    for each in sorted(path.rglob("*")):
        if each.is_file() and not each.name.startswith(_LEFT_BY_FILE_MANAGERS):
            yield each


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
