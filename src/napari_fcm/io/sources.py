"""Finds the images among files and folders."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .formats import FORMATS, identify, is_dicom, split_name

_HASHED_BYTES = 2**28
# Images that cannot be read here. Unlike notes and the like, they are missed if they go unmentioned.
_FOREIGN = re.compile(r"\.(czi|nd2|lif|lsm|stk|oi[bfr]|vsi|ims|svs|ndpi|bmp|mh[ad]|mg[hz]|mnc|mrc|img)", re.I)


@dataclass(frozen=True)
class Source:
    """One image on disk: a file, a zarr folder, or the files of a DICOM series.

    Attributes
    ----------
    name : str
        What to call it in messages and tables.
    stem, extension : str
        What to name its results after, and its key in `FORMATS`.
    """

    paths: tuple[Path, ...]
    name: str
    stem: str
    extension: str

    @classmethod
    def of(cls, path: Path, extension: str) -> "Source":
        return cls((path,), str(path), split_name(path.absolute())[0] or "image", extension)

    @property
    def key(self) -> str:
        """The same for every spelling of its path, and for a series that has gained files."""
        first = self.paths[0].resolve()
        return str(first if len(self.paths) == 1 else first.with_name(self.stem))

    @property
    def result_extension(self) -> str:
        return FORMATS[self.extension][1] if self.extension else ".tif"

    def fingerprint(self) -> str:
        paths = list(self.paths)
        if self.extension == ".nhdr":  # The pixels are in another file.
            paths += sorted(
                path for path in paths[0].parent.iterdir() if path.name.startswith(f"{self.stem}.")
            )
        return fingerprint(*paths)


def fingerprint(*paths: Path) -> str:
    """A digest of files' contents. For folders and very large files it is of their sizes and dates."""
    digest = hashlib.sha256()
    for path in paths:
        if path.is_file() and path.stat().st_size <= _HASHED_BYTES:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
            continue
        for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if each.is_file() and each.name != ".DS_Store":
                status = each.stat()
                digest.update(
                    os.fsencode(f"{each.relative_to(path)} {status.st_size} {status.st_mtime_ns}\n")
                )
    return digest.hexdigest()


def find_sources(
    paths: Iterable[Path], recursive: bool = False, ignore: Callable[[Path], bool] = lambda path: False
) -> tuple[list[Source], list[Path]]:
    """The images that `paths` name or hold, each once, and what else there may be of interest.

    The second list has the subfolders that were not searched, and the images of other formats.

    In a folder, hidden files, files of no image format and whatever `ignore` accepts are passed over. A
    path that is named but is no image is returned all the same, so that reading it reports why.
    """
    sources: list[Source] = []
    passed: list[Path] = []
    slices: dict[Path, dict[Path, None]] = defaultdict(dict)
    visited: set[Path] = set()

    def search(folder: Path) -> Iterator[tuple[Path, str]]:
        visited.add(folder.resolve())
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name == "__MACOSX" or ignore(path):
                continue
            if extension := identify(path):
                yield path, extension
            elif (path.is_dir() and not recursive) or (path.is_file() and _FOREIGN.fullmatch(path.suffix)):
                passed.append(path)
            elif path.is_dir() and path.resolve() not in visited:
                yield from search(path)

    for given in paths:
        extension = identify(given)
        for path, found in search(given) if given.is_dir() and not extension else [(given, extension)]:
            if is_dicom(found) and path.exists():
                slices[path.parent][path] = None
            else:
                sources.append(Source.of(path, found))
    for folder, files in slices.items():
        sources += _series(folder, list(files))
    unique: dict[str, Source] = {}
    for source in sources:
        unique.setdefault(source.key, source)
    return list(unique.values()), passed


def _series(folder: Path, files: list[Path]) -> Iterator[Source]:
    """A series is named after its folder and, if the folder holds several, after its number."""
    from .dicom import group_series

    groups = group_series(files)
    several = sum(len(paths) > 1 for _, paths in groups) > 1
    stems: list[str] = []
    for number, paths in groups:
        if len(paths) == 1:
            yield Source.of(paths[0], ".dcm")
            continue
        stem = folder.resolve().name + (f"_series{number if number.isdigit() else ''}" if several else "")
        stems.append(stem)
        stem += f"_{stems.count(stem)}" if stems.count(stem) > 1 else ""
        name = f"{folder} ({len(paths)} files from {paths[0].name})" if several else str(folder)
        yield Source(tuple(paths), name, stem, ".dcm")
