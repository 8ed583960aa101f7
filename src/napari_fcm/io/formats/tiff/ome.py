"""The OME-XML of a TIFF, which may describe several files, and may be in another."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import TiffFile

from ....engine import units


@dataclass(frozen=True)
class Description:
    """`home` is the file that holds the `text`, and `files` are all of the set's, the first image's first."""

    text: str
    home: Path
    root: ElementTree.Element
    files: list[Path]

    @property
    def n_planes(self) -> int:
        sizes = [[int(each.get(f"Size{a}", 1)) for a in "ZCT"] for each in self.root.iterfind(".//{*}Pixels")]
        return max(map(math.prod, sizes), default=0)

    def images(self, count: int) -> list[ElementTree.Element]:
        """The elements of `count` series. tifffile passes over an image none of whose files is there."""
        found = self.root.findall("{*}Image")
        if len(found) != count:
            found = [
                image
                for image in found
                if image.find(".//{*}TiffData") is not None
                and any(file.is_file() for file in _files(image, self.root, self.home) or [self.home])
            ]
        return found if len(found) == count else []


def describe(tiff: TiffFile) -> Description | None:
    if not tiff.is_ome:
        return None
    home = own = Path(tiff.filehandle.path)
    try:
        root = ElementTree.fromstring(text := tiff.ome_metadata or "")
    except ElementTree.ParseError as error:
        raise ValueError(f"its OME-XML is damaged ({error})") from None
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        home = own.parent / pointer.get("MetadataFile", "")
        if not home.is_file():
            raise ValueError(f"its axes and calibration are in {home.name}, which is missing")
        if home.suffix.lower() in (".ome", ".xml"):
            text = home.read_text(encoding="utf-8")
        else:
            with TiffFile(home) as other:
                text = other.ome_metadata or ""
        root = ElementTree.fromstring(text)
    return Description(text, home, root, list(dict.fromkeys([*_files(root, root, home), own, home])))


def _files(element: ElementTree.Element, root: ElementTree.Element, home: Path) -> list[Path]:
    """The files that an element refers to. A renamed file is still recognised by its UUID."""
    names = dict.fromkeys(
        None if uuid.text == root.get("UUID") else uuid.get("FileName")
        for uuid in element.iterfind(".//{*}TiffData/{*}UUID")
    )
    return [home.parent / name if name else home for name in names]


def steps(image: ElementTree.Element) -> dict[str, tuple[Any, ...]]:
    pixels: Any = image.find("{*}Pixels")
    keys = {letter: (f"PhysicalSize{letter}", "µm") for letter in "ZYX"} | {"T": ("TimeIncrement", "s")}
    # These are OME's own symbols, which mean other things elsewhere.
    inches = {"li": 1 / 12, "pt": 1 / 72}
    found = {}
    for letter, (key, default) in keys.items():
        step, unit = pixels.get(key), pixels.get(f"{key}Unit", default)
        found[letter] = (float(step) * inches[unit], "inch") if step and unit in inches else (step, unit)
    return found


def channel_names(image: ElementTree.Element) -> list[str]:
    return [each.get("Name") or each.get("Fluor") or "" for each in image.iterfind("{*}Pixels/{*}Channel")]


def time_stamps(image: ElementTree.Element) -> list[float]:
    """When each frame's first plane was taken."""
    times: dict[int, float] = {}
    for plane in image.iterfind("{*}Pixels/{*}Plane[@DeltaT]"):
        frame, unit = int(plane.get("TheT", 0)), units.symbol(plane.get("DeltaTUnit", "s"))
        time = float(plane.attrib["DeltaT"]) * units.factor(unit, "s")
        times[frame] = min(time, times.get(frame, time))
    return [times[frame] for frame in sorted(times)]
