"""Which files a job takes, and how they make up its images."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..engine.messages import Message, Remedy, counted
from ..io.formats import is_dicom, split_name
from ..io.paths import natural
from ..io.sources import Source, find_sources
from . import bids
from .items import Item
from .patterns import Pattern


@dataclass(frozen=True)
class Selection:
    """Which of the files in a folder to take, and what their paths mean.

    Attributes
    ----------
    recursive : bool
        Search subfolders. A `pattern` that names folders implies it.
    pattern : str, optional
        Such as ``"{condition}/{well}_{channel}.tif"``. Files that do not match are passed over, those that
        differ only in ``{channel}`` are joined, and the other fields become columns.
    include, exclude : sequence of str
        Patterns with wildcards. A file is taken if it matches one of the first and none of the second.
    bids : sequence of str
        The suffixes to take from a BIDS dataset, such as ``["T1w", "FLAIR"]``. Several are joined.
    stack : str, optional
        Read each run of numbered files as one image, along these axes, such as ``"Z"`` or ``"TZ"``.
    """

    recursive: bool = False
    pattern: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    bids: Sequence[str] = ()
    stack: str | None = None


@dataclass
class Found:
    """The images of a job, and remarks on what was passed over, each with its level."""

    items: list[Item]
    remarks: list[tuple[str, str]]
    datasets: list[Path] = field(default_factory=list)


def find_items(
    inputs: Sequence[Path],
    select: Selection,
    ignore: Callable[[Path], bool] = lambda path: False,
    split: bool = True,
    axes: str | None = None,
) -> Found:
    """The images that `inputs` name or hold. With `split`, each position or scene of a file is one."""
    pattern = Pattern(select.pattern) if select.pattern else None
    include, exclude = ([Pattern(text) for text in texts] for texts in (select.include, select.exclude))
    recursive = select.recursive or any(each.has_folders for each in [*include, *filter(None, [pattern])])

    def passes(path: Path) -> bool:
        included = not include or any(each.matches(path) for each in include)
        return included and not any(each.matches(path) for each in exclude)

    def is_wanted(source: Source) -> bool:
        return passes(location(source))

    def is_no_input(path: Path) -> bool:
        """A stack is made of the files that pass the filters."""
        return ignore(path) or bool(select.stack and path.is_file() and not passes(path))

    datasets = [path for path in inputs if bids.is_dataset(path)]
    if select.bids or (len(datasets) == len(inputs) and not (recursive or pattern)):
        if pattern or select.stack:
            raise ValueError("BIDS names say which files belong together, so give no pattern and no stack")
        suffixes = select.bids or ["T1w"]
        items, doubts = bids.find_items(inputs, suffixes, is_wanted)
        found = Found(items, [("warning", doubt) for doubt in doubts])
        if absent := bids.subjects_without(inputs, suffixes, passes):
            text = f"passing over {counted(len(absent), 'subject')} with no {suffixes[0]} image"
            found.remarks.append(("warning", f"{text}, such as {absent[0]}"))
        found.datasets = list(dict.fromkeys(bids.dataset_of(path) for path in inputs))
        return found

    if datasets and not (recursive or pattern):
        raise ValueError(f"{datasets[0]} is a BIDS dataset, and other inputs are not: give it on its own")

    sources, passed = find_sources(inputs, recursive, is_no_input, stack=select.stack)
    remarks: list[tuple[str, str]] = []
    deeper = Remedy("recursive", "to search subfolders")
    if foreign := [path for path in passed if not path.is_dir()]:
        text = f"passing over {counted(len(foreign), 'image')} in another format, such as {foreign[0]}"
        remarks.append(("warning", f"{text}: convert such files to OME-TIFF or NIfTI"))
    if folders := len(passed) - len(foreign):
        remarks.append(("info", Message(f"Passing over {counted(folders, 'subfolder')}", deeper)))
    named = ", ".join(map(str, inputs))
    if not sources:
        problem = f"there is no image in {named}" + (f"; {remarks[0][1]}" if foreign else "")
        raise ValueError(Message(problem, deeper) if folders else problem)
    # A path that is not there is kept, to be reported.
    wanted = [source for source in sources if is_wanted(source) or not source.paths[0].exists()]
    if not wanted:
        raise ValueError(f"the filters leave none of the {counted(len(sources), 'image')} in {named}")
    if pattern is not None:
        others = [each for each in wanted if not pattern.matches(location(each)) and each.paths[0].exists()]
        if len(others) == len(wanted):
            raise ValueError(f"no image matches the pattern {pattern.text!r}; one is {others[0].name}")
        if others:
            images = counted(len(others), "image that does", "images that do")
            text = f"passing over {images} not match the pattern"
            remarks.append(("warning", f"{text}, such as {others[0].name}"))
        unmatched = {source.key for source in others}
        wanted = [source for source in wanted if source.key not in unmatched]
    parts = [part for source in wanted for part in (source.split(axes) if split else [source])]
    return Found(_join(parts, pattern), remarks)


def location(source: Source) -> Path:
    """The path that patterns are matched against: a file's, or the folder's of a DICOM series."""
    is_series = len(source.paths) > 1 and is_dicom(source.extension)
    return source.paths[0].parent if is_series else source.paths[0]


def _join(sources: Iterable[Source], pattern: Pattern | None) -> list[Item]:
    items: list[Item] = []
    groups: dict[tuple[Path, int | None], dict[str, Source]] = {}
    columns: dict[tuple[Path, int | None], dict[str, str]] = {}
    for source in sources:
        fields = (pattern and pattern.fields(location(source))) or {}
        if source.series is not None:
            fields["series"] = source.series_name or str(source.series)
        if pattern is None or "channel" not in fields:
            items.append(Item((source,), source.stem, columns=fields))
            continue
        key, channel = (pattern.without("channel", location(source)), source.series), fields.pop("channel")
        if (other := groups.setdefault(key, {}).setdefault(channel, source)) is not source:
            raise ValueError(f"{other.name} and {source.name} are both channel {channel} of one image")
        columns[key] = fields
    if pattern is None or not groups:
        return items
    names = pattern.choices["channel"] or sorted({n for group in groups.values() for n in group}, key=natural)
    for key, group in groups.items():
        present = tuple(group[name] for name in names if name in group)
        lacking = ", ".join(name for name in names if name not in group)
        stem = split_name(key[0])[0]
        if present[0].stack and key[1] is None:  # Its first file's number is no part of its name.
            stem = "".join(present[0].stem.rsplit(next(name for name in names if name in group), 1))
        stem = re.sub(r"([-_. ])\1+", r"\1", stem).strip("-_. ") or key[0].parent.name
        if key[1] is not None:
            stem += present[0].stem.removeprefix(split_name(present[0].paths[0])[0])
        fault = lacking and f"it has no file for channel {lacking}"
        items.append(Item(present, stem, tuple(names), columns[key], fault))
    return items
