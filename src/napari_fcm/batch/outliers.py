"""Says what was found in each image, and which images differ most from the rest."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..engine.messages import counted
from ..io.preview import BRAIN_MASK
from .records import Record
from .tables import removed_in_words, tissues_in_words

_UNUSUAL = 3.5  # Robust standard deviations from the median, at which a difference is worth a remark.
_LEAST_SPREAD = 0.05  # Of a logarithm: however alike the others are, a few percent is no difference.
_WARNED = 2.0  # A warning weighs as much as a difference of this many deviations.
# Options that describe the files, which may well differ. The objects' class is compared as it was found.
_OWN = ("axes", "spacing", "--axes", "--spacing", "--unit", "--series", "--channel-names", "classes")
_UNIT = "the unit"


class _Figure(NamedTuple):
    """A number about an image, its unit, and the amount that is as good as 0."""

    value: float
    unit: str
    floor: float

    def __str__(self) -> str:
        number = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{number} {self.unit}".strip().replace(" %", "%")


def _figures(record: Record) -> dict[str, _Figure]:
    figures = {}
    classes, objects = record.tables["measurements"], record.tables.get("objects")
    frames = len(record.tables["images"]["frame"])
    size = next(name for name in ("volume", "area", "length") if name in classes)
    unit = "".join(classes["unit"][:1])
    if objects is not None:
        for name, counts in record.tables["images"].items():
            if name.startswith("objects"):
                words = name.replace("_", ", ", 1) + " a frame" * (frames > 1)
                figures[words] = _Figure(sum(counts) / frames, "", 1)
        if np.isfinite(percent := record.tables["images"].get("positive_percent", ())).any():
            figures["positive"] = _Figure(float(np.nanmean(percent)), "%", 1)
        if objects[size]:
            figures[f"median {size}"] = _Figure(float(np.median(objects[size])), unit, 0)
            figures[f"largest {size}"] = _Figure(max(objects[size]), unit, 0)  # A clump, a fibre or a bubble.
    labels, pixels = np.array(classes["label"]), np.array(classes["pixels"], float)
    names = dict(zip(classes["label"], classes.get("class", ()), strict=False))
    for label in np.unique(labels).tolist():
        share = pixels[labels == label].sum() / max(pixels.sum(), 1)
        figures[names.get(label, f"class {label}")] = _Figure(100 * share, "%", 0.5)
    # A mask that failed, or a field that is half black.
    figures[f"labelled {size}"] = _Figure(sum(classes[size]) / frames, unit, 0)
    for name in classes:
        if name.startswith("mean_intensity") and pixels.any():
            mean = np.nansum(np.array(classes[name], float) * pixels) / pixels.sum()
            figures[name.replace("_", " ", 2)] = _Figure(float(mean), "", 0)
    return figures


def describe(record: Record) -> dict[str, str]:
    """The counts and shares of an image, in words."""
    figures = _figures(record).items()
    unsaid = ("mean intensity", "largest", "labelled area", "labelled length")
    facts = {name: str(each) for name, each in figures if not name.startswith(unsaid)}
    if "mask" in record.names:  # It is saved only for a brain.
        facts[BRAIN_MASK] = "given" if record.inputs["mask"] else "extracted"
    for name, volume in tissues_in_words(record.tables["measurements"]).items():
        facts[name] = f"{volume}, {facts[name]}"
    removed = removed_in_words(record.tables["images"])
    filled = sum(record.tables["images"].get("filled_pixels", ()))
    changes = {"removed": removed, "holes filled": counted(filled, "pixel") if filled else ""}
    return facts | {name: words for name, words in changes.items() if words}


def _kinds(records: Mapping[str, Record]) -> dict[str, dict[str, str]]:
    """What must be the same in all images if their numbers are to be compared, with each image's answer."""
    kinds: dict[str, dict[str, str]] = {}
    for stem, record in records.items():
        options = record.request | (record.objects or {})
        answers = {name: str(value) for name, value in options.items() if name not in _OWN}
        if record.objects and record.object_classes:
            answers["the objects' class"] = "+".join(map(str, record.object_classes))
        if units := record.tables["measurements"]["unit"]:
            answers[_UNIT] = units[0]
        for name, answer in answers.items():
            kinds.setdefault(name, {})[stem] = answer
    return kinds


def mixtures(records: Mapping[str, Record]) -> list[tuple[str, str]]:
    """The ways in which the images' numbers cannot be compared, each with its level."""
    remarks = []
    for name, own in _kinds(records).items():
        if len(counts := Counter(own.values()).most_common()) > 1:
            listed = ", ".join(f"{answer} for {counted(n, 'image')}" for answer, n in counts)
            # Every row states its unit.
            remarks.append(("info" if name == _UNIT else "warning", f"{name.lstrip('-')} is {listed}"))
    return remarks


def rank(records: Mapping[str, Record]) -> list[tuple[str, list[str]]]:
    """The stems, the most unusual first, each with the ways in which it stands out.

    Each figure is compared, as a logarithm, with its median over the images, in units of their spread.
    """
    scores = {stem: _WARNED * bool(record.warnings) for stem, record in records.items()}
    remarks: dict[str, list[tuple[float, str]]] = {stem: [] for stem in records}
    comparable: dict[tuple[str, str], dict[str, _Figure]] = {}
    for stem, record in records.items():
        for name, figure in _figures(record).items():
            comparable.setdefault((name, figure.unit), {})[stem] = figure
    for (name, _), having in comparable.items():
        values = np.array([each.value + each.floor for each in having.values()])
        if len(values) < 3 or not all(0 < value < math.inf for value in values):
            continue
        distances = np.abs(np.log(values) - np.median(np.log(values)))
        distances /= max(1.4826 * np.median(distances), _LEAST_SPREAD)
        typical = float(np.median([each.value for each in having.values()]))
        for (stem, figure), distance in zip(having.items(), distances.tolist(), strict=True):
            scores[stem] = max(scores[stem], distance)
            if distance > _UNUSUAL:
                remarks[stem].append(
                    (distance, f"{name} {figure}, typically {figure._replace(value=typical)}")
                )
    for words, own in _kinds(records).items():
        usual = Counter(own.values()).most_common(1)[0][0]
        for stem in (stem for stem in own if own[stem] != usual):
            scores[stem] = math.inf
            remarks[stem].append((math.inf, f"{words.lstrip('-')} is {own[stem]}, typically {usual}"))
    order = sorted(records, key=lambda stem: -scores[stem])
    return [(stem, [text for _, text in sorted(remarks[stem], reverse=True)[:3]]) for stem in order]
