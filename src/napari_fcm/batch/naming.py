"""Names for the results of each image."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from .items import Item

#: The outputs that can be asked for, besides the objects.
OUTPUTS = ("memberships", "fractions", "bias", "corrected", "overlay", "rois", "geojson")
OF_OBJECTS = ("objects", "rois", "geojson")
KINDS = ("settings", *OUTPUTS, "mask", "objects", "labels")  # In the order of their publication.
#: Windows takes a file for a device if its name is one of these up to the first dot.
DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³]) *", re.IGNORECASE)

_EXTENSIONS = {"settings": ".json", "overlay": ".png", "rois": ".zip", "geojson": ".geojson"}


def output_name(stem: str, kind: str, image_extension: str) -> str:
    word = "objects" if kind == "geojson" else kind
    return f"{stem}_{word}{_EXTENSIONS.get(kind, image_extension)}"


def assign_stems(items: Sequence[Item], earlier: Mapping[str, str], held: Collection[str]) -> dict[Item, str]:
    """A stem for each image, unique even where case is ignored, and the same on every run.

    `earlier` has the stems that are in use, by key. Those of other images are free unless their keys are
    `held`: an image that is no longer at its path may be one of these, moved.
    """
    known, keys = dict(earlier), {item.key for item in items}
    taken = {stem.casefold() for key, stem in known.items() if key in keys or key in held}
    spellings = [list(_spellings(item)) for item in items]
    claims = Counter(stem.casefold() for each in spellings for stem in set(each))
    stems = {}
    for item, each in zip(items, spellings, strict=True):
        if (key := item.key) not in known:
            own = [stem for stem in each if claims[stem.casefold()] == 1]
            numbered = (f"{each[0]}_{number}" for number in count(1))
            free = (stem for group in (own, numbered) for stem in group if stem.casefold() not in taken)
            known[key] = next(free)
            taken.add(known[key].casefold())
        stems[item] = known[key]
    return stems


def _spellings(item: Item) -> Iterator[str]:
    """The stem, then with the extension, then with ever more of the folders above it."""
    start, dot, rest = item.stem.partition(".")
    stem = f"{start}_{rest}" if dot and DEVICE.fullmatch(start) else item.stem
    yield stem
    kind = item.first.extension.replace(".", "_")
    yield stem + kind
    folders = [folder.name for folder in Path(item.key).parents if folder.name not in ("", item.stem)]
    for depth in range(1, min(len(folders), 3) + 1):
        yield "_".join([stem, *reversed(folders[:depth])])
        yield "_".join([stem, *reversed(folders[:depth])]) + kind
