"""Finds the anatomical images of a BIDS dataset, and the files derived from each."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..engine.messages import Message, Remedy, counted
from ..io.formats import split_name
from ..io.sources import Source
from .items import Item
from .participants import Participants, read_participants

_NAME = re.compile(r"sub-[^_]+(_[a-zA-Z]+-[^_]+)*_[a-zA-Z0-9]+")
_EXTRACTED = re.compile(r"_desc-[a-zA-Z0-9]+Brain_mask\.")
_COLUMNS = {"sub": "subject", "ses": "session"}


def is_dataset(path: Path) -> bool:
    return (path / "dataset_description.json").is_file()


def dataset_of(path: Path) -> Path:
    """The dataset that `path` is, or lies in."""
    for folder in path, *path.absolute().parents:
        if is_dataset(folder):
            return folder
    raise ValueError(f"{path} is not in a BIDS dataset: no folder above it has a dataset_description.json")


def parse(stem: str) -> tuple[dict[str, str], str]:
    """A name's entities and suffix. A name of another kind has neither.

    Examples
    --------
    >>> parse("sub-01_desc-brain_mask")
    ({'sub': '01', 'desc': 'brain'}, 'mask')
    """
    if not _NAME.fullmatch(stem):
        return {}, ""
    *pairs, suffix = stem.split("_")
    return {key: value for key, _, value in (pair.partition("-") for pair in pairs)}, suffix


def _anatomical(path: Path) -> Iterable[Source]:
    """The NIfTI files of a dataset, or of one subject or session of it."""
    places = ["sub-*/anat", "sub-*/ses-*/anat"] if is_dataset(path) else ["anat", "ses-*/anat", "."]
    files = [path] if path.is_file() else [file for at in places for file in path.glob(f"{at}/sub-*.nii*")]
    for file in sorted(files):
        if (extension := split_name(file)[1]).startswith(".nii"):
            yield Source.of(file, extension)


def find_items(
    inputs: Sequence[Path], suffixes: Sequence[str], is_wanted: Callable[[Source], bool]
) -> tuple[list[Item], list[str]]:
    """An item for each image of the first suffix, joined with its session's images of the others.

    Also returns warnings about subjects whom participants.tsv does not list.
    """
    items: dict[str, Item] = {}
    seen: set[str] = set()
    unlisted: dict[Path, dict[str, None]] = {}
    for path in inputs:
        table = dataset_of(path) / "participants.tsv"
        participants = read_participants(table) if table.is_file() else {}
        sessions: dict[Path, list[Source]] = {}
        for source in filter(is_wanted, _anatomical(path)):
            entities, suffix = parse(source.stem)
            seen.add(suffix)
            if suffix in suffixes and entities.get("part", "mag") == "mag":
                sessions.setdefault(source.paths[0].parent, []).append(source)
        for sources in sessions.values():
            leaders = [source for source in sources if parse(source.stem)[1] == suffixes[0]]
            for leader in leaders or sources[:1]:  # A session without the first is reported, not left out.
                items.setdefault(leader.key, _item(leader, sources, suffixes, participants))
                if participants and (subject := parse(leader.stem)[0]["sub"]) not in participants:
                    unlisted.setdefault(table, {})[subject] = None
    if not items:
        problem = f"there is no anatomical {suffixes[0]} image in {inputs[0]}"
        if others := sorted(seen - {""}):
            problem = Message(f"{problem}; it has {', '.join(others)}", Remedy("bids", example=others[0]))
        raise ValueError(problem)
    return list(items.values()), [
        f"{table} has no row for {counted(len(subjects), 'subject')}, such as sub-{next(iter(subjects))}, "
        "so its columns are empty there"
        for table, subjects in unlisted.items()
    ]


def subjects_without(
    inputs: Sequence[Path], suffixes: Sequence[str], passes: Callable[[Path], bool]
) -> list[str]:
    """The subjects among the inputs who have none of these images, and so would go unnoticed."""
    folders = [
        each for path in inputs for each in (sorted(path.glob("sub-*")) if is_dataset(path) else [path])
    ]
    return [
        folder.name
        for folder in folders
        if folder.is_dir() and passes(folder / "anat" / f"{folder.name}_{suffixes[0]}.nii.gz")
        if not any(parse(source.stem)[1] in suffixes for source in _anatomical(folder))
    ]


def _item(leader: Source, session: list[Source], suffixes: Sequence[str], participants: Participants) -> Item:
    entities = parse(leader.stem)[0]
    columns = {_COLUMNS.get(key, key): value for key, value in entities.items()}
    row = participants.get(entities["sub"], {})
    described = {"participant_" * (name in columns) + name: value for name, value in row.items()}
    chosen, faults = [], []
    for suffix in suffixes:
        candidates = [source for source in session if parse(source.stem)[1] == suffix]
        candidates = [each for each in candidates if parse(each.stem)[0] == entities] or candidates
        chosen += candidates[:1]
        if not candidates:
            faults.append(f"its session has no {suffix} image")
        elif len(candidates) > 1:
            faults.append(f"{' and '.join(c.paths[0].name for c in candidates)} could each be its {suffix}")
    names = tuple(suffixes) if len(suffixes) > 1 else ()
    return Item(tuple(chosen), leader.stem, names, columns | described, "; ".join(faults))


class Derivatives:
    """The files of one suffix anywhere under some folders, to be matched with images by their entities."""

    def __init__(self, folders: Iterable[Path], suffix: str, extracted: bool = True) -> None:
        """`extracted` is as for `Companions`."""
        self._by_subject: dict[str, list[Source]] = {}
        self.sources = [
            Source.of(path, split_name(path)[1])
            for folder in folders
            for path in sorted(folder.rglob(f"sub-*_{suffix}.nii*"))
            if parse(split_name(path)[0])[1] == suffix
            and path.parent.name not in ("func", "dwi", "fmap", "perf")
            and (extracted or not _EXTRACTED.search(path.name))
        ]
        for source in self.sources:
            self._by_subject.setdefault(parse(source.stem)[0]["sub"], []).append(source)

    def of(self, stem: str, image: Path) -> list[Source]:
        """The best matches: of the whole brain, in the image's own space, and sharing most of its name."""
        wanted, suffix = parse(stem)
        matches: dict[int, list[Source]] = {}
        for source in self._by_subject.get(wanted.get("sub", ""), []):
            entities = parse(source.stem)[0]
            if (folder := source.paths[0].parent.parent.name).startswith("ses-"):
                entities.setdefault("ses", folder.removeprefix("ses-"))
            described = entities.pop("desc", "brain")
            as_saved = f"{wanted.get('desc', '')}{suffix}Brain"  # By a batch.
            is_brain = "brain" in (described.lower(), wanted.get("desc")) or described == as_saved
            is_brain = is_brain and entities.pop("label", "brain").lower() == "brain"
            if "space" not in wanted and entities.get("space") in ("orig", "individual", suffix):
                del entities["space"]
            if (
                is_brain
                and entities.items() <= wanted.items()
                and entities.get("space") == wanted.get("space")
            ):
                matches.setdefault(len(entities), []).append(source)
        best = matches[max(matches)] if matches else []
        if len(best) == 1:
            _require_one_scan(best[0], stem, image)
        return best


def _require_one_scan(mask: Source, stem: str, image: Path) -> None:
    """A head moves between sessions and runs, so a mask that leaves those out must fit only one scan."""
    (wanted, suffix), stated = parse(stem), parse(mask.stem)[0]
    in_session = f"ses-{wanted.get('ses')}" == mask.paths[0].parent.parent.name
    stated = {key: wanted[key] for key in wanted if key in stated or (key == "ses" and in_session)}
    subject = f"sub-{wanted['sub']}"
    top = next((folder for folder in image.absolute().parents if folder.name == subject), None)
    pattern = f"{glob.escape(subject)}_*{suffix}.nii*"
    for other in top.rglob(pattern) if top else image.parent.glob(pattern):
        entities = parse(split_name(other)[0])[0]
        differing = [key for key in ("ses", "run") if entities.get(key) != wanted.get(key)]
        if differing and stated.items() <= entities.items() and differing[0] in wanted:
            raise ValueError(
                f"{mask.name} could also belong to {other.name}: "
                f"add {differing[0]}-{wanted[differing[0]]} to the name of this image's mask"
            )
