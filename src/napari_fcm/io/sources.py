"""Finds the images among files and folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .formats import FORMATS, identify, is_dicom, list_files, list_series, read_image, split_name
from .formats.numbered import find_runs
from .image import ImageFile
from .paths import real_path

_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")
# Images that cannot be read here. Unlike notes and the like, they are missed if they go unmentioned.
_FOREIGN = re.compile(r"\.(oir|vsi|mrxs|zvi|dv|ics|lof|dm[34]|emd|gif|jp2|webp|mnc|img|rec)", re.I)


@dataclass(frozen=True)
class Source:
    """One image on disk: a file or one series of it, a zarr folder, a DICOM series, or numbered files.

    Attributes
    ----------
    name : str
        What to call it in messages and tables.
    stem, extension : str
        What to name its results after, and its key in `FORMATS`.
    series, series_name : int, str
        Which of its file's images it is, if there are several.
    stack : str, optional
        The axes along which its files are numbered.
    """

    paths: tuple[Path, ...]
    name: str
    stem: str
    extension: str
    series: int | None = None
    series_name: str = ""
    stack: str | None = None

    @classmethod
    def of(cls, path: Path, extension: str) -> "Source":
        return cls((path,), str(path), split_name(path.absolute())[0] or "image", extension)

    @property
    def key(self) -> str:
        """The same for every spelling of its path, and for a series that has gained files."""
        first = real_path(self.paths[0])
        stem = self.stem.removesuffix(_ending(self.series_name))
        if self.stack:  # Runs may share a stem, as a_z1.tif and a_z1.png do.
            stem += " " + re.sub(r"[0-9]+", "#", first.name)
        key = str(first if len(self.paths) == 1 else first.with_name(stem))
        return key if self.series is None else f"{key}#{self.series}"

    @property
    def result_extension(self) -> str:
        return FORMATS[self.extension].result if self.extension else ".tif"

    @property
    def files(self) -> list[Path]:
        """All that it consists of, such as a header's data file."""
        if is_dicom(self.extension):
            return list(self.paths)
        if self.extension.endswith(".zarr") and self.series is not None and not self.stack:
            from .formats.zarr import series_folder

            return [series_folder(self.paths[0], self.series)]
        return list(dict.fromkeys(file for path in self.paths for file in list_files(path)))

    def is_at(self, path: Path) -> bool:
        """Whether `path` names this image, by any of its files or as a DICOM series' folder."""
        return len(self.paths) > 1 or path in (*self.paths, *self.files)

    def read(self, **options: Any) -> ImageFile:
        """The image. The options are those of `read_image`."""
        if self.series is not None:
            options["series"] = self.series
        return read_image(self.paths, stack=self.stack, **options)

    def split(self, axes: str | None = None) -> list["Source"]:
        """A source for each of its series. One that cannot be read stays whole, so that reading says why.

        Volumes that were appended to a TIFF are one image if `axes` has a letter for that.
        """
        if self.series is not None:
            return [self]
        try:
            if len(self.paths) > 1 and not self.stack:  # DICOM files, which were already sorted into images.
                from .formats.dicom import is_concatenation

                names = list_series(self.paths) if is_concatenation(self.paths[0]) else [""]
            else:
                names = list_series(self.paths[0])
        except (ValueError, OSError, ImportError, MemoryError):
            return [self]
        if len(names) == 1 or (axes and self._is_one_image(axes)):
            return [self]
        return [
            replace(
                self, name=f"{self.name} [{name}]", stem=self.stem + _ending(name), series=i, series_name=name
            )
            for i, name in enumerate(names)
        ]

    def _is_one_image(self, axes: str) -> bool:
        try:
            self.read(axes=axes, lazy=True)
        except ValueError:
            return False
        return True


def _ending(series_name: str) -> str:
    """A series' name as the end of a file's name. The instrument's user typed it, so it may hold anything."""
    return series_name and "_" + (re.sub(r"[^\w-]+", "_", series_name).strip("_")[-48:] or "series")


def find_sources(
    paths: Iterable[Path],
    recursive: bool = False,
    ignore: Callable[[Path], bool] = lambda path: False,
    stack: str | None = None,
) -> tuple[list[Source], list[Path]]:
    """The images that `paths` name or hold, each once, and what else there may be of interest.

    The second list has the subfolders that were not searched, and the images of other formats.

    In a folder, hidden files, files of no image format and whatever `ignore` accepts are passed over. A
    path that is named but is no image is returned all the same, so that reading it reports why. With
    `stack`, numbered files are joined along those axes.
    """
    sources: list[Source] = []
    passed: list[Path] = []
    slices: dict[Path, dict[str, Path]] = defaultdict(dict)
    folders: dict[Path, Path] = {}  # Each folder of slices, as it was first spelled.
    visited: set[Path] = set()
    claimed: set[Path] = set()  # The other files of images that were found already.

    def search(folder: Path) -> Iterator[tuple[Path, str]]:
        visited.add(folder.resolve())
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS or ignore(path):
                continue
            if path.name.lower().endswith(".oif.files"):
                continue  # The planes of the file beside it.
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
                slices[folders.setdefault(real_path(path.parent), path.parent)].setdefault(path.name, path)
            elif path.resolve() not in claimed:
                parts = list_files(path)
                claimed.update(file.resolve() for file in parts)
                sources.append(Source.of(parts[0], identify(parts[0]) or found))
    passed = [path for path in passed if path.resolve() not in claimed]
    if stack:
        sources = _stacks(sources, stack.upper())
    for folder, files in slices.items():
        sources += _series(folder, list(files.values()))
    unique: dict[str, Source] = {}
    for source in sources:
        unique.setdefault(source.key, source)
    return list(unique.values()), passed


def _stacks(sources: list[Source], letters: str) -> list[Source]:
    by_path = {source.paths[0]: source for source in sources}
    stacks = []
    for run in find_runs(list(by_path), letters):
        paths = tuple(run.files.values())
        first = by_path[paths[0]]
        name = f"{paths[0].parent} ({len(paths)} files from {paths[0].name})"
        stacks.append(
            Source(paths, name, run.stem, first.extension, stack=letters) if len(paths) > 1 else first
        )
    return stacks


def _series(folder: Path, files: list[Path]) -> Iterator[Source]:
    """A series is named after its folder and, if the folder holds several, after its number."""
    from .formats.dicom import group_series

    groups = group_series(files)
    several = sum(len(paths) > 1 for _, paths in groups) > 1
    stems: list[str] = []
    for number, paths in groups:
        if len(paths) == 1:
            yield Source.of(paths[0], ".dcm")
            continue
        stem = real_path(folder).name + (f"_series{number if number.isdigit() else ''}" if several else "")
        stems.append(stem)
        stem += f"_{stems.count(stem)}" if stems.count(stem) > 1 else ""
        name = f"{folder} ({len(paths)} files from {paths[0].name})" if several else str(folder)
        yield Source(tuple(paths), name, stem, ".dcm")
